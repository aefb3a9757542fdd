//! How long a post spins for a peer that is about to answer, and when it calls the peer's thread.

use std::time::{Duration, Instant};

use super::peer::Peer;
use super::port::Port;
use crate::request::Wait;

/// About what it costs to have the peer's delivery thread make a store.
const STORE_PATIENCE: Duration = Duration::from_micros(5);
/// A peer that consumes nothing for this long is not polling.
const RING_PATIENCE: Duration = Duration::from_micros(20);
/// Longer than the peer needs for a half that it has claimed, unless it has lost its core.
const COPY_PATIENCE: Duration = Duration::from_micros(500);

/// How often a wait looks for its answer between readings of the clock.
const LOOKS: u32 = 32;

/// What to do about requests that wait.
#[derive(PartialEq, Eq)]
pub enum Advice {
    /// Deliver what has arrived, since the peer may be waiting for us too. Then try them again.
    Retry,
    /// The same with no delivery, which would wake the peer on a core that it has lent to our thread.
    RetryAtOnce,
    /// Try them once more, and then call [`Patience::give_up`]. The peer will signal from now on.
    LastTry,
    Stop,
}

/// One wait for a peer to consume more of its ring.
pub struct Patience {
    wait: Wait,
    consumed: u64,
    since: Option<Instant>,
    /// Its consumer is expected to act.
    is_polled: bool,
    /// Its thread is to be called, and then has been.
    calls: u8,
}

impl Patience {
    /// `consumed` is what the peer had consumed before the try that ended in `wait`. `is_store` says
    /// that the oldest request is one for which the peer has not been woken.
    #[inline]
    pub fn advise(
        current: &mut Option<Self>,
        (wait, consumed): (Option<Wait>, u64),
        is_store: bool,
        (port, peer): (&Port, &mut Peer),
    ) -> Advice {
        if let Some(over) = current.take_if(|it| it.consumed != consumed || wait != Some(it.wait))
            && over.calls == 0
        {
            peer.note_answer();
        }
        let Some(wait @ (Wait::Peer | Wait::Half)) = wait else {
            return Advice::Stop;
        };
        let this = current.get_or_insert_with(|| Self {
            wait,
            consumed,
            since: None,
            is_polled: wait == Wait::Peer && !peer.is_stuck() && peer.is_worth_waiting_for(),
            calls: 0,
        });
        if wait == Wait::Half {
            return match this.spin(port, peer, COPY_PATIENCE) {
                true => Advice::Retry,
                false => Advice::Stop,
            };
        }
        if this.calls == 2 || peer.is_stuck() || peer.stores_beside_us() {
            peer.outbound.ring().awaited.raise();
            return Advice::LastTry;
        }
        if this.calls == 1 {
            if peer.call_for_delivery() {
                peer.lend_core(consumed, port.doorbell());
            }
            this.calls = 2;
            return Advice::RetryAtOnce;
        }
        let longest = if is_store {
            STORE_PATIENCE
        } else {
            RING_PATIENCE
        };
        if !this.is_polled || !this.spin(port, peer, longest) {
            if this.is_polled {
                peer.note_miss();
            }
            // Not before we have delivered, since the peer may be about to sleep for us too.
            this.calls = 1;
        }
        Advice::Retry
    }

    /// Spins until something changes, or for a moment. False once that has gone on for `longest`.
    #[inline]
    fn spin(&mut self, port: &Port, peer: &mut Peer, longest: Duration) -> bool {
        for _ in 0..if self.wait == Wait::Peer { LOOKS } else { 1 } {
            if peer.outbound.refresh() != self.consumed {
                return true;
            }
            if !port.is_quiet_on_shm() {
                break;
            }
            std::hint::spin_loop();
        }
        self.since.get_or_insert_with(Instant::now).elapsed() <= longest
    }

    pub fn give_up(self, peer: &mut Peer) {
        peer.give_up_at(self.consumed);
    }
}
