//! A thread that does jobs again and again until each is done. It starts with its first job.

use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use sys::error::Result;
use sys::thread;

const SHORTEST_PAUSE: Duration = Duration::from_micros(100);
const LONGEST_PAUSE: Duration = Duration::from_millis(10);

/// Returns false when it is done.
type Job = Box<dyn FnMut() -> bool + Send>;

#[derive(Default)]
pub struct Repeater {
    shared: Arc<(Mutex<Work>, Condvar)>,
    thread: Mutex<Option<JoinHandle<()>>>,
}

#[derive(Default)]
struct Work {
    added: Vec<Job>,
    is_stopping: bool,
}

impl Repeater {
    pub fn add(&self, job: Job) -> Result<()> {
        let mut thread = self.thread.lock();
        if thread.is_none() {
            let shared = self.shared.clone();
            *thread = Some(thread::spawn("dapl-disconnect", move || {
                run(&shared.0, &shared.1)
            })?);
        }
        self.shared.0.lock().added.push(job);
        self.shared.1.notify_one();
        Ok(())
    }
}

impl Drop for Repeater {
    fn drop(&mut self) {
        self.shared.0.lock().is_stopping = true;
        self.shared.1.notify_one();
        thread::join_if_another(self.thread.get_mut().take());
    }
}

fn run(work: &Mutex<Work>, news: &Condvar) {
    let (mut jobs, mut pause) = (Vec::<Job>::new(), SHORTEST_PAUSE);
    loop {
        let mut work = work.lock();
        if work.added.is_empty() && !work.is_stopping {
            match jobs.is_empty() {
                true => news.wait(&mut work),
                false => _ = news.wait_for(&mut work, pause),
            }
        }
        if work.is_stopping {
            return;
        }
        pause = if work.added.is_empty() {
            LONGEST_PAUSE.min(2 * pause)
        } else {
            SHORTEST_PAUSE
        };
        jobs.append(&mut work.added);
        drop(work);
        jobs.retain_mut(|job| job());
    }
}
