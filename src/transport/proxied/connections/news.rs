//! What the worker brings: the daemon's events, those of an own device, and the time.

use std::time::Instant;

use super::{GRACE, Manager};
use crate::transport::proxied::table::{Request, Stage};
use crate::transport::seam::{ConnectionRequest, Event, RequestId, SocketAddress};
use cm::CloseReason;
use fabric::Token;
use proxy::mix::{Closed, Handshake, Message, Op};
use sys::error::Result;
use sys::sleep::earliest;

impl Manager<'_> {
    /// An event about an endpoint that has gone, or has moved on, is ignored.
    pub fn on_event(&mut self, event: &Message) -> Result<()> {
        if event.op() == Op::Closed {
            let closed: Closed = event.body();
            if !matches!(self.stage_of(closed.context), None | Some(Stage::Idle)) {
                if self.shared.terms.extended {
                    (self.shared).with_requests(|it| it.forget_through(closed.last_request));
                }
                self.close(closed.context, closed.reason(), &[]);
            }
            return Ok(());
        }
        let step: Handshake = event.body();
        let serial = step.context;
        match (event.op(), self.stage_of(serial)) {
            (Op::Connect, _) => self.on_request(step)?,
            (Op::Reply, Some(Stage::Connecting)) => {
                self.on_reply(serial, &step.message(cm::Op::Rep)?);
            }
            (Op::Ready, Some(Stage::Accepted { peer })) => self.establish(serial, peer, &[]),
            (Op::RejectedByUser, Some(Stage::Connecting)) => {
                let rejection = step.message(cm::Op::RejUser)?;
                self.close(serial, CloseReason::RejectedByPeer, &rejection.private_data);
            }
            (Op::Reject, Some(Stage::Connecting)) => {
                self.close(serial, CloseReason::NoListener, &[]);
            }
            (_, None | Some(Stage::Idle)) => {}
            (Op::Reject | Op::RejectedByUser, _) => self.close(serial, CloseReason::Broken, &[]),
            _ => {}
        }
        Ok(())
    }

    fn stage_of(&self, serial: u64) -> Option<Stage> {
        Some(self.all.by_serial.get(&serial)?.stage)
    }

    fn on_request(&mut self, step: Handshake) -> Result<()> {
        let turned = step.message(cm::Op::Req)?;
        let (theirs, request) = (turned.turned(), Request { step, turned });
        if theirs.source.is_datagram() {
            self.refuse(&request, None);
            return Ok(());
        }
        let id = RequestId(self.shared.new_serial());
        let raised = ConnectionRequest {
            id,
            datagram: false,
            peer: self.address_of(&theirs),
            private_data: theirs.private_data.to_vec(),
        };
        self.all.requests.insert(id, request);
        (self.all.events).push(Event::Request(Token(step.listener), raised));
        Ok(())
    }

    fn on_reply(&mut self, serial: u64, reply: &cm::Message) {
        if let Err(error) = self.join(serial, reply) {
            log::error!("completing a connection: {error}");
            self.hang_up(serial);
            return self.close(serial, CloseReason::Broken, &[]);
        }
        self.tell(Op::Ready, serial);
        self.set_deadline(serial, None, CloseReason::TimedOut);
        self.establish(serial, self.address_of(reply), &reply.private_data);
    }

    fn establish(&mut self, serial: u64, peer: SocketAddress, data: &[u8]) {
        self.enter(serial, Stage::Connected);
        let endpoint = self.connection(serial).token;
        self.all.events.push(Event::Established {
            endpoint,
            peer,
            private_data: data.to_vec(),
        });
    }

    pub fn on_device_event(&mut self, event: fabric::Event) {
        use fabric::Event::*;
        match event {
            CompletionReady(queue) => self.all.events.push(Event::CompletionReady(queue)),
            CompletionOverflow(queue) => self.all.events.push(Event::CompletionOverflow(queue)),
            PortDown => self.all.events.push(Event::PortDown),
            DeviceFailed => self.fail_all(),
            QueuePairFailed(Token(serial)) => {
                if let Some(Stage::Accepted { .. } | Stage::Connected) = self.stage_of(serial) {
                    self.set_deadline(serial, Some(GRACE), CloseReason::Broken);
                }
            }
            Unreachable(..) | Resolved(..) | PortUp | PortChanged => log::debug!("{event:?}"),
        }
    }

    /// Ends the worker's turn: it takes the events, and learns when the next one is due.
    pub fn finish_turn(&mut self, now: Instant, events: &mut Vec<Event>) -> Option<Instant> {
        while let Some(&(_, serial)) = self.all.deadlines.first().filter(|(at, _)| *at <= now) {
            let (_, reason) = self.connection(serial).deadline.expect("it is listed");
            self.give_up(serial, reason);
        }
        self.warn_of_silence(now);
        if let Some(error) = self.shared.daemon.loss() {
            if !self.all.failed {
                log::error!("{error}; every connection of this IA is broken");
            }
            self.fail_all();
        }
        events.append(&mut self.all.events);
        // A cancelled deadline stays, so that those of later calls need no wake-up.
        let planned = self.all.next_turn.filter(|at| *at > now);
        self.all.next_turn = earliest(self.next_deadline(), planned);
        self.all.next_turn
    }

    fn warn_of_silence(&mut self, now: Instant) {
        while let Some(&(due, serial, to, qualifier)) = self.all.unanswered.front() {
            if self.stage_of(serial) == Some(Stage::Connecting) {
                if due > now {
                    return;
                }
                log::error!("{}", cm::silence_warning(to, qualifier));
            }
            self.all.unanswered.pop_front();
        }
    }

    fn fail_all(&mut self) {
        if !std::mem::replace(&mut self.all.failed, true) {
            self.all.events.push(Event::Failed);
        }
        self.all.requests.clear();
        for serial in Vec::from_iter(self.all.by_serial.keys().copied()) {
            if self.connection(serial).stage == Stage::Idle {
                // It has no connection to lose, but may have posted receives.
                (self.shared).with_requests(|requests| requests.end(serial, true));
                (self.connection(serial).own.iter()).for_each(|own| own.flush());
            } else {
                self.give_up(serial, CloseReason::Broken);
            }
        }
    }

    /// Ends a connection without the daemon's word.
    fn give_up(&mut self, serial: u64, reason: CloseReason) {
        let may_be_copying = self.connection(serial).stage != Stage::Connecting
            && self.shared.daemon.loss().is_none();
        self.hang_up(serial);
        // Our daemon flushes once it has let go of the buffers. The original's may never do so.
        match may_be_copying && self.shared.terms.extended {
            true => self.raise_end(serial, reason, &[]),
            false => self.close(serial, reason, &[]),
        }
    }
}
