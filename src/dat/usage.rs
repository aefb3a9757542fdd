//! Counts who depends on an object, so that it cannot be freed under them.

use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Acquire};

use super::handle::Object;
use super::refusal::Outcome;
use super::sync::AtomicUsize;

const RETIRED: usize = 1 << (usize::BITS - 1);

#[derive(Default)]
pub struct Users(AtomicUsize);

impl Users {
    /// True if there are none. From then on there can be none.
    pub fn retire(&self) -> bool {
        let swapped = self.0.compare_exchange(0, RETIRED, AcqRel, Acquire);
        swapped.err().is_none_or(|users| users >= RETIRED)
    }
}

pub trait Usable: Object {
    fn users(&self) -> &Users;
}

pub struct Use<T: Usable>(Arc<T>);

impl<T: Usable> Use<T> {
    pub fn new(object: Arc<T>) -> Outcome<Self> {
        let before = object.users().0.fetch_add(1, AcqRel);
        let counted = Self(object);
        if before >= RETIRED {
            return Err(T::KIND.invalid());
        }
        Ok(counted)
    }
}

impl<T: Usable> Drop for Use<T> {
    fn drop(&mut self) {
        self.0.users().0.fetch_sub(1, AcqRel);
    }
}

impl<T: Usable> Deref for Use<T> {
    type Target = Arc<T>;

    fn deref(&self) -> &Arc<T> {
        &self.0
    }
}
