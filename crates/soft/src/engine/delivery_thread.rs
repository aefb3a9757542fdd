//! The thread that empties the rings for a consumer that makes no call.
//!
//! Only the target's process can store the end of a write exactly once, so a silent target needs a
//! thread for each write. Waking one on another busy core takes an interrupt and a preemption, and
//! at worst a scheduler tick. So this thread does nothing else, and moves to the core of the peer
//! that keeps calling it: the peer lends it that core for a few microseconds, and the target's own
//! threads are not disturbed. For a stream of writes it goes back to its own cores, where one wake-up
//! serves many. A port starts it at the first call.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::thread::JoinHandle;

use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

use super::lock::Shared;
use crate::local::delivery::Caller;
use crate::shm::doorbell::DeliveryDoorbell;
use sys::error::Result;
use sys::sync::{sleep_on, wake_all_on};
use sys::thread;

pub struct DeliveryThread {
    shared: Arc<Shared>,
    is_stopping: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl DeliveryThread {
    pub fn start(shared: &Arc<Shared>) -> Result<Self> {
        let is_stopping = Arc::new(AtomicBool::new(false));
        let its_own = (shared.clone(), is_stopping.clone());
        let thread = thread::spawn("dapl-delivery", move || run(&its_own.0, &its_own.1))?;
        Ok(Self {
            shared: shared.clone(),
            is_stopping,
            thread: Some(thread),
        })
    }
}

impl Drop for DeliveryThread {
    fn drop(&mut self) {
        self.is_stopping.store(true, Relaxed);
        let calls = &self.shared.port.doorbell().delivery.calls;
        calls.fetch_add(1, Release);
        wake_all_on(calls);
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

fn run(shared: &Shared, is_stopping: &AtomicBool) {
    thread::ask_for_short_slices(true);
    let doorbell = &*shared.port.doorbell().delivery;
    doorbell.is_running.store(1, Relaxed);
    let (mut last_caller, mut chosen, own_cores) =
        (0, 0, sched_getaffinity(None).unwrap_or_default());
    loop {
        let calls = doorbell.calls.load(Acquire);
        if is_stopping.load(Relaxed) {
            return;
        }
        shared.lock().deliver(Caller::Library);
        // Not under the lock: a lender takes its core back at once, and may then spin for a whole time slice.
        if doorbell.lender.lower() {
            wake_all_on(doorbell.lender.word());
        }
        // Callers that take turns would only make it move to and fro.
        let caller = doorbell.caller_cpu.load(Relaxed);
        if std::mem::replace(&mut last_caller, caller) == caller && caller != chosen {
            chosen = caller;
            move_to(doorbell, caller, &own_cores);
        }
        sleep_on(&doorbell.calls, calls, None);
    }
}

/// A core that this process may not use is refused, and then the thread stays where it is.
fn move_to(doorbell: &DeliveryDoorbell, caller: u32, own_cores: &CpuSet) {
    let mut cores = CpuSet::new();
    match (caller as usize).checked_sub(1) {
        None => cores = *own_cores,
        Some(cpu) if cpu < CpuSet::MAX_CPU => cores.set(cpu),
        Some(_) => return,
    }
    if sched_setaffinity(None, &cores).is_ok() {
        doorbell.thread_cpu.store(caller, Relaxed);
    }
}
