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
    /// The pairs on shared queues, by number.
    pairs: HashMap<u32, Progress>,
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
            pairs: HashMap::new(),
            sends_the_event,
        };
        Self {
            state: Mutex::new(state),
            changed: Condvar::new(),
        }
    }

    pub fn add(&self, pair: u32) {
        self.state.lock().pairs.insert(pair, Progress::Receiving);
    }

    pub fn remove(&self, pair: u32) {
        self.state.lock().pairs.remove(&pair);
    }

    pub fn note_flush(&self, pair: u32) {
        if let Some(progress @ Progress::Receiving) = self.state.lock().pairs.get_mut(&pair) {
            *progress = Progress::FlushedAt(Instant::now());
        }
    }

    pub fn note_event(&self, pair: u32) {
        let mut state = self.state.lock();
        state.sends_the_event = true;
        if let Some(progress) = state.pairs.get_mut(&pair) {
            *progress = Progress::Reached;
        }
        self.changed.notify_all();
    }

    /// For a pair that has been flushed. The device's owner must be free to take the event.
    pub fn wait(&self, pair: u32) {
        let mut state = self.state.lock();
        while let Some(&Progress::FlushedAt(flushed)) = state.pairs.get(&pair) {
            let patience = if state.sends_the_event {
                PATIENCE
            } else {
                GRACE
            };
            if flushed.elapsed() >= patience {
                if std::mem::take(&mut state.sends_the_event) {
                    log::debug!("queue pair {pair:#x} has not reported its last receive");
                }
                return;
            }
            self.changed.wait_until(&mut state, flushed + patience);
        }
    }
}
