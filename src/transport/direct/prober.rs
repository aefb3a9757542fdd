//! Posts the probes that the machine asks for, and collects their answers.
//!
//! MCM's receiving queue pair has an idle send queue, which completes on a queue of ours. UCM's one
//! queue pair completes on the consumer's EVD, which hands the answer back.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::queues::Queues;
use crate::transport::seam::{Event, OwnCompletions, PROBE_BIT};
use cm::Probe;
use fabric::{CompletionQueue, Device, Status, Token};
use sys::error::Result;

/// For a device whose queues cannot grow. An endpoint takes one entry.
const QUEUE_DEPTH: u32 = 4096;

pub struct Prober {
    pub queue: Arc<dyn CompletionQueue>,
    /// By the endpoint's token. An EVD takes this lock under its own.
    probes: Mutex<HashMap<Token, Probe>>,
}

impl Prober {
    pub const TOKEN: Token = Token(u64::MAX - 2);

    pub fn new(device: &dyn Device) -> Result<Self> {
        let depth = QUEUE_DEPTH.min(device.info().limits.completion_depth);
        Ok(Self {
            queue: device.create_completion_queue(depth, Self::TOKEN)?,
            probes: Mutex::default(),
        })
    }

    /// See [`Probe::advance`].
    pub fn advance(&self, queues: &Queues, events: &mut Vec<Event>) -> bool {
        let config = &queues.config;
        let mut probes = self.probes.lock();
        let probe = probes.entry(config.token).or_default();
        let mut id = queues.serial;
        if queues.probes_on_request_queue() {
            id = config.internal_id | PROBE_BIT;
            // The consumer may never poll.
            events.extend((*probe == Probe::Posted).then(|| Event::Completed {
                queue: config.request_queue_token,
                completions: OwnCompletions::default(),
            }));
        }
        probe.advance(|| queues.receive().post_send(&Probe::request(id)).is_ok())
    }

    /// The next probe on our own queue that has ended: its endpoint's serial, and whether it was
    /// answered.
    pub fn poll(&self) -> Option<(u64, bool)> {
        let completion = self.queue.poll_unasked()?;
        Some((completion.id, completion.status == Status::Success))
    }

    pub fn answered(&self, endpoint: Token) {
        (self.probes.lock().entry(endpoint)).and_modify(|probe| *probe = Probe::Answered);
    }

    pub fn forget(&self, endpoint: Token) {
        self.probes.lock().remove(&endpoint);
    }
}
