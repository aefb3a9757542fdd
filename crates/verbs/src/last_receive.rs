//! The event "last WQE reached": a queue pair in the error state has completed every receive that
//! it took from its shared queue. Destroyed before that, it would lose them.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

const PATIENCE: Duration = Duration::from_secs(2);
/// For a device that does not send the event.
const GRACE: Duration = Duration::from_millis(10);

pub struct LastReceives {
    state: Mutex<State>,
    changed: Condvar,
}

struct State {
    /// The queue pairs on shared queues, by number.
    queue_pairs: HashMap<u32, Progress>,
    sends_the_event: bool,
}

#[derive(Clone, Copy)]
enum Progress {
    Receiving,
    FlushedAt(Instant),
    Reached,
}

impl LastReceives {
    /// `sends_the_event` is a first guess, which the device's behaviour corrects.
    pub fn new(sends_the_event: bool) -> Self {
        let state = State {
            queue_pairs: HashMap::new(),
            sends_the_event,
        };
        Self {
            state: Mutex::new(state),
            changed: Condvar::new(),
        }
    }

    pub fn add(&self, qp: u32) {
        self.state
            .lock()
            .queue_pairs
            .insert(qp, Progress::Receiving);
    }

    pub fn remove(&self, qp: u32) {
        self.state.lock().queue_pairs.remove(&qp);
    }

    pub fn note_flush(&self, qp: u32) {
        if let Some(progress @ Progress::Receiving) = self.state.lock().queue_pairs.get_mut(&qp) {
            *progress = Progress::FlushedAt(Instant::now());
        }
    }

    pub fn note_event(&self, qp: u32) {
        let mut state = self.state.lock();
        state.sends_the_event = true;
        if let Some(progress) = state.queue_pairs.get_mut(&qp) {
            *progress = Progress::Reached;
        }
        self.changed.notify_all();
    }

    /// For a queue pair that has been flushed. The device's owner must be free to take the event.
    pub fn wait(&self, qp: u32) {
        let mut state = self.state.lock();
        while let Some(&Progress::FlushedAt(flushed)) = state.queue_pairs.get(&qp) {
            let patience = if state.sends_the_event {
                PATIENCE
            } else {
                GRACE
            };
            if flushed.elapsed() >= patience {
                if std::mem::take(&mut state.sends_the_event) {
                    log::debug!("queue pair {qp:#x} has not reported its last receive");
                }
                return;
            }
            self.changed.wait_until(&mut state, flushed + patience);
        }
    }
}
