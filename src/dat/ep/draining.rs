//! An endpoint's wait for its requests, in a graceful disconnect.

use std::time::{Duration, Instant};

use dat_abi::*;
use fabric::Token;
use sys::error::Result;

use super::endpoint::{Control, Drain, Ep};
use super::state::State;

/// A long transfer shows no progress until it ends, so the wait grows by its time at this speed.
const SLOWEST_BYTES_PER_SECOND: u64 = 10 << 20;

impl Ep {
    /// False if there is nothing to wait for. `look_after` sees to it that `keep_draining` is called.
    pub(in crate::dat) fn begin_draining(&self, look_after: impl FnOnce() -> Result<()>) -> bool {
        let control = &mut *self.control.lock();
        if self.reap(control)
            && control.state == State::Connected
            && !control.attributes.is_datagram()
            && let Some(requests) = control.requests().map(|it| &it.outstanding)
        {
            if let Err(error) = look_after() {
                log::error!("a graceful disconnect cannot wait for its requests: {error}");
                return false;
            }
            let (end, until) = (requests.end(), Instant::now());
            control.drain = Some(Drain {
                end,
                needs_marker: requests.ends_in_silence(end),
                outstanding: 0,
                until,
            });
            control.state = State::Draining;
        }
        let is_draining = control.state == State::Draining;
        self.counters.bump(DCNT_EP_DISCONNECT, is_draining.into());
        is_draining
    }

    /// The marker has completed, and so has all that came before it.
    pub(in crate::dat) fn drained(&self, token: Token) {
        let mut control = self.control.lock();
        if control.state == State::Draining && control.is_current(token) {
            self.end_draining(&mut control);
        }
    }

    fn end_draining(&self, control: &mut Control) {
        self.reap(control);
        if control.state == State::Draining {
            control.state = State::DisconnectPending;
            (control.channel.iter()).for_each(|channel| channel.endpoint.disconnect());
        }
    }

    /// False once the wait is over.
    pub(in crate::dat) fn keep_draining(&self) -> bool {
        let control = &mut *self.control.lock();
        let (State::Draining, Some(drain), Some(channel)) =
            (control.state, &mut control.drain, &control.channel)
        else {
            return false;
        };
        let requests = &(channel.requests.as_ref().expect("it had requests")).outstanding;
        drain.needs_marker = drain.needs_marker && !channel.post_marker();
        let (now, outstanding) = (Instant::now(), requests.outstanding_before(drain.end));
        if std::mem::replace(&mut drain.outstanding, outstanding) != outstanding {
            let transfer = requests.bytes_before_completion() / SLOWEST_BYTES_PER_SECOND;
            drain.until = now + self.ia.adapter.disconnect_time + Duration::from_secs(transfer);
        }
        if outstanding > 0 {
            if now < drain.until {
                return true;
            }
            log::warn!(
                "a graceful disconnect of EP {:p} gives up on {outstanding} requests, of which none \
                 has completed within DAPL_DISCONNECT_TIME",
                self.handle.raw()
            );
        }
        self.end_draining(control);
        false
    }
}
