//! A thread that does slow jobs in order, so that the data thread need not.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc;
use std::thread::JoinHandle;

use super::placement;
use sys::error::Result;
use sys::thread;

type Job = Box<dyn FnOnce() + Send>;

pub fn spawn_pinned(
    name: &str,
    cpu: Option<usize>,
    work: impl FnOnce() + Send + 'static,
) -> Result<JoinHandle<()>> {
    log::debug!(target: "threads", "starting {name}");
    thread::spawn(name, move || {
        if let Some(cpu) = cpu {
            placement::pin(cpu);
        }
        // Clients learn of a daemon that has died, but would wait for ever for one thread.
        if catch_unwind(AssertUnwindSafe(work)).is_err() {
            log::error!("a thread has panicked, so the daemon stops");
            std::process::abort();
        }
    })
}

/// The thread ends after its last job, once every clone is dropped.
#[derive(Clone)]
pub struct Worker(mpsc::Sender<Job>);

impl Worker {
    pub fn spawn(name: &str, cpu: Option<usize>) -> Result<Self> {
        let (jobs, queue) = mpsc::channel::<Job>();
        spawn_pinned(name, cpu, || queue.into_iter().for_each(|job| job()))?;
        Ok(Self(jobs))
    }

    pub fn run(&self, job: impl FnOnce() + Send + 'static) {
        // This fails only after a panic, which stops the daemon.
        let _ = self.0.send(Box::new(job));
    }

    pub fn dispose(&self, garbage: impl Send + 'static) {
        self.run(move || drop(garbage));
    }
}
