use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use loom::thread::{spawn, yield_now};

use crate::dat::handle::{Kind, Object, Vacancies};
use crate::dat::outstanding::{Outstanding, Record};
use crate::dat::sync::AtomicU32;
use crate::dat::usage::{Usable, Use, Users};
use dat_abi::*;

fn record(cookie: u32) -> Record {
    Record::transfer(cookie.into(), DAT_DTO_SEND, cookie, false)
}

fn until<T>(attempt: impl Fn() -> Option<T>) -> T {
    loop {
        match attempt() {
            Some(value) => return value,
            None => yield_now(),
        }
    }
}

#[test]
fn a_record_is_reused_only_after_it_is_read() {
    loom::model(|| {
        let requests = Arc::new(Outstanding::new(1).unwrap());
        let theirs = requests.clone();
        let poster = spawn(move || {
            for sequence in 0..2 {
                assert_eq!(until(|| theirs.push(record(10 + sequence))), sequence);
            }
        });
        for sequence in 0..2 {
            let reaped = until(|| requests.reap(sequence));
            assert_eq!(reaped.cookie, u64::from(10 + sequence));
            assert_eq!(reaped.length, 10 + sequence);
        }
        poster.join().unwrap();
        assert_eq!(requests.outstanding(), 0);
    });
}

#[test]
fn a_refused_post_leaves_no_trace() {
    loom::model(|| {
        let requests = Arc::new(Outstanding::new(2).unwrap());
        requests.push(record(10));
        let theirs = requests.clone();
        let poster = spawn(move || {
            theirs.push(record(99)).unwrap();
            theirs.take_back();
            assert_eq!(theirs.push(record(11)), Some(1));
        });
        assert_eq!(requests.reap(0).unwrap().cookie, 10);
        poster.join().unwrap();
        assert_eq!(requests.reap(1).unwrap().cookie, 11);
        assert_eq!(requests.first_owed(requests.end()), None);
    });
}

#[derive(Default)]
struct Thing {
    users: Users,
    value: AtomicU32,
}

impl Object for Thing {
    const KIND: Kind = Kind::Pz;
}

impl Usable for Thing {
    fn users(&self) -> &Users {
        &self.users
    }
}

#[test]
fn an_object_is_either_used_or_retired() {
    loom::model(|| {
        let thing = Arc::new(Thing::default());
        let theirs = thing.clone();
        let user = spawn(move || Use::new(theirs).ok());
        let is_retired = thing.users.retire();
        assert_ne!(user.join().unwrap().is_some(), is_retired);
        assert!(thing.users.retire());
    });
}

#[test]
fn a_live_handle_leads_to_its_finished_object() {
    loom::model(|| {
        let handle = Vacancies::default().take(0);
        let thing = Arc::new(Thing::default());
        let theirs = thing.clone();
        let creator = spawn(move || {
            theirs.value.store(1, Relaxed);
            handle.fill(&theirs);
        });
        if let Some(pointer) = handle.peek::<Thing>() {
            assert_eq!(pointer, Arc::as_ptr(&thing));
            assert_eq!(thing.value.load(Relaxed), 1);
        }
        creator.join().unwrap();
    });
}

#[test]
fn of_two_threads_one_frees_a_handle() {
    loom::model(|| {
        let handle = Vacancies::default().take(0);
        handle.fill(&Arc::new(Thing::default()));
        let other = spawn(move || handle.vacate().is_some());
        assert_ne!(handle.vacate().is_some(), other.join().unwrap());
        assert!(handle.peek::<Thing>().is_none());
    });
}
