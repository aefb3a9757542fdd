//! A thread that does jobs again and again until each is done. It starts with its first job.

use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::thread::JoinHandle;
use std::time::Duration;

use parking_lot::Mutex;
use sys::error::Result;
use sys::thread;

const SHORTEST_PAUSE: Duration = Duration::from_micros(100);
const LONGEST_PAUSE: Duration = Duration::from_millis(10);

/// Returns false when it is done.
type Job = Box<dyn FnMut() -> bool + Send>;

/// The thread ends when its sender is dropped.
#[derive(Default)]
pub struct Repeater(Mutex<Option<(Sender<Job>, JoinHandle<()>)>>);

impl Repeater {
    pub fn add(&self, job: Job) -> Result<()> {
        let mut running = self.0.lock();
        if running.is_none() {
            let (jobs, added) = channel();
            *running = Some((jobs, thread::spawn("dapl-disconnect", move || run(&added))?));
        }
        let (jobs, _) = running.as_ref().expect("it was just started");
        // It fails only after a job has panicked.
        let _ = jobs.send(job);
        Ok(())
    }
}

impl Drop for Repeater {
    fn drop(&mut self) {
        let (jobs, thread) = self.0.get_mut().take().unzip();
        drop(jobs);
        thread::join_if_another(thread);
    }
}

fn run(added: &Receiver<Job>) {
    let (mut jobs, mut pause) = (Vec::new(), SHORTEST_PAUSE);
    loop {
        let next = match jobs.is_empty() {
            true => added.recv().map_err(RecvTimeoutError::from),
            false => added.recv_timeout(pause),
        };
        pause = match next {
            Ok(job) => {
                jobs.extend([job].into_iter().chain(added.try_iter()));
                SHORTEST_PAUSE
            }
            Err(RecvTimeoutError::Timeout) => LONGEST_PAUSE.min(2 * pause),
            Err(RecvTimeoutError::Disconnected) => return,
        };
        jobs.retain_mut(|job| job());
    }
}
