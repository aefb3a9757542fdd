//! What the lower modules want of the engine. They leave it here, and call nothing above them.

use fabric::{Event, Route, Token};
use sys::error::Error;

bitflags::bitflags! {
    #[derive(Clone, Copy, Default)]
    pub struct Due: u8 {
        /// An armed completion queue has got a completion.
        const WAKE_WAITERS = 1;
        /// The port's thread has events to deliver, or work to do.
        const WAKE_THREAD = 2;
        /// Something waits of which there will be no signal, so the thread must look again soon.
        const TICK = 4;
        /// Something that a stalled request waits for has changed.
        const RETRY = 8;
        /// `refused` or `credited` holds something.
        const QUEUE_PAIRS = 16;
    }
}

/// A peer that is gone. Its queue pairs must fail.
pub struct Lost {
    pub port: u32,
    pub route: Route,
    pub error: Error,
}

#[derive(Default)]
pub struct News {
    pub lost: Vec<Lost>,
    pub due: Due,
    /// Queue pairs that have refused what arrived, and must now be flushed.
    pub refused: Vec<u32>,
    /// Queue pairs whose sender must be told that a shared receive has been set aside for it.
    pub credited: Vec<u32>,
    /// A peer has broken the protocol, and the thread must end its link.
    pub has_violation: bool,
    /// The watched completion queues that have got a completion.
    pub ready: Vec<Token>,
    pub events: Vec<Event>,
}

impl News {
    pub fn raise(&mut self, event: Event) {
        self.events.push(event);
        self.due |= Due::WAKE_THREAD;
    }

    pub fn note_credit(&mut self, queue_pair: u32) {
        self.credited.push(queue_pair);
        self.due |= Due::QUEUE_PAIRS;
    }
}
