//! Threads that do slow jobs in order, so that the data thread need not.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;

use parking_lot::Mutex;

use super::config::Config;
use super::placement::{self, Placement};
use fabric::DeviceInfo;
use proxy::link::{Permit, Quota};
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

/// The endpoints that each device has room for, by its name.
#[derive(Default)]
pub struct EndpointQuotas(Mutex<HashMap<String, Arc<Quota>>>);

impl EndpointQuotas {
    pub fn take(&self, device: &DeviceInfo, user: u32) -> Result<Permit> {
        // An endpoint takes up to two queue pairs.
        let new = || Quota::new(device.limits.queue_pairs as usize / 2, "endpoints");
        (self.0.lock().entry(device.name.clone()).or_insert_with(new)).take(user)
    }
}

/// A node's three worker threads, and what their jobs need.
#[derive(Clone)]
pub struct Workers {
    pub config: Arc<Config>,
    pub placement: Arc<Placement>,
    pub endpoint_quotas: Arc<EndpointQuotas>,
    /// Opens devices and makes the pools of new clients, which can take long.
    pub opener: Worker,
    /// Makes queue pairs and their rings.
    pub builder: Worker,
    /// Deregisters and unmaps.
    pub sweeper: Worker,
}
