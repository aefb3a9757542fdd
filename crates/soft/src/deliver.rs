//! Acting on one inbound entry of a reliable queue pair.

use super::engine::{Engine, Port};
use super::layout::Gate;
use super::pair::Partial;
use super::progress::Drainer;
use super::receives::Receive;
use super::regions::{Regions, ZoneId};
use super::ring::{Arrived, Breach, Kind};
use super::segments::{scatter, with_pieces};
use fabric::{Access, Arrival, Completion, Segment, Service, Status};

const NO_CREDIT: Breach = Breach("a message with no receive posted");

/// Bytes on their way into a receive.
pub struct Filling<'a> {
    pub port: &'a Port,
    pub drainer: Drainer,
    pub from: *const u8,
    pub length: usize,
}

impl Filling<'_> {
    #[inline]
    pub fn fill(
        &self,
        regions: &Regions,
        zone: ZoneId,
        segments: &[Segment],
        offset: usize,
    ) -> Status {
        if !regions.allows_list(zone, segments, Access::LOCAL_WRITE) {
            return Status::LocalProtection;
        }
        if self.drainer == Drainer::Consumer {
            // SAFETY: the segments were just checked, and the ring has checked the payload.
            unsafe { scatter(segments, offset, self.length, self.from) };
            return Status::Success;
        }
        // SAFETY: as above.
        let read =
            |pieces: &[libc::iovec]| unsafe { self.port.own_memory.read(pieces, self.from as u64) };
        with_pieces(segments, offset, self.length, read)
            .map_or(Status::LocalProtection, |()| Status::Success)
    }
}

impl Engine {
    #[inline]
    pub fn deliver(
        &mut self,
        from: u32,
        arrived: &Arrived<'_>,
        drainer: Drainer,
    ) -> Result<(), Breach> {
        let (entry, number) = (&arrived.entry, arrived.entry.queue_pair);
        let filling = Filling {
            port: self.port(),
            drainer,
            from: arrived.payload,
            length: arrived.length,
        };
        if entry.kind == Kind::Datagram {
            self.deliver_datagram(entry, &filling);
            return Ok(());
        }
        let Some(pair) = self.queues.pair(number).filter(|pair| pair.hears(from)) else {
            self.discard(arrived);
            return Ok(());
        };
        if pair.partial.is_some() != (entry.kind == Kind::More) {
            return Err(Breach("the parts of a send out of order"));
        }
        let length = entry.extent as u32 as usize;
        match entry.kind {
            Kind::Send => {
                if let Some(peer) = self.links.peer(pair.far.link) {
                    peer.heard = entry.note();
                }
                self.begin_send(number, length, &filling)
            }
            Kind::HalfWrite | Kind::HalfSend | Kind::HalfRead => self.copy_half(arrived, drainer),
            Kind::FetchAndAdd | Kind::CompareAndSwap => self.take_atomic(arrived, drainer),
            Kind::More => self.continue_send(number, &filling),
            Kind::Pushed => self.take_for(number, Arrival::Message, length, 0),
            Kind::Written => {
                self.take_for(number, Arrival::WriteWithImmediate, length, entry.immediate)
            }
            Kind::Write => {
                self.take_write(arrived, drainer);
                Ok(())
            }
            Kind::TurnWanted | Kind::Datagram => {
                self.put_in_line(number);
                Ok(())
            }
        }
    }

    /// An entry for a pair that has closed.
    #[cold]
    fn discard(&mut self, arrived: &Arrived<'_>) {
        arrived.offer.void();
        if matches!(arrived.entry.kind, Kind::Send | Kind::Written) {
            self.ask_for_recount(arrived.entry.key);
        }
    }

    /// Takes the next receive of a pair, and lets `fill` use its segments.
    #[inline]
    pub fn take_receive<T>(
        &mut self,
        number: u32,
        fill: impl FnOnce(&Regions, ZoneId, Receive, &[Segment]) -> T,
    ) -> Option<(Receive, T)> {
        let pair = self.queues.pair(number)?;
        let (source, receives) = match pair.shared_queue {
            None => (number, &mut pair.receives),
            Some(shared) => (shared, self.queues.shared(shared)?),
        };
        let zone = receives.zone;
        let (receive, segments) = receives.take(self.port.home.tables.queue(source))?;
        Some((receive, fill(&self.regions, zone, receive, segments)))
    }

    #[inline]
    fn begin_send(
        &mut self,
        number: u32,
        length: usize,
        filling: &Filling<'_>,
    ) -> Result<(), Breach> {
        if filling.length != length {
            return self.begin_long_send(number, length, filling);
        }
        let (receive, status) = self
            .take_receive(number, |regions, zone, receive, segments| {
                match receive.judge(length) {
                    Status::Success => filling.fill(regions, zone, segments, 0),
                    failure => failure,
                }
            })
            .ok_or(NO_CREDIT)?;
        self.complete_receive(number, receive.id, status, Arrival::Message, length, 0);
        Ok(())
    }

    fn begin_long_send(
        &mut self,
        number: u32,
        length: usize,
        filling: &Filling<'_>,
    ) -> Result<(), Breach> {
        let pair = self.queues.pair(number).expect("`deliver` found it");
        let mut kept = std::mem::take(&mut pair.partial_segments);
        let taken = self.take_receive(number, |_, zone, _, segments| {
            kept.clear();
            kept.extend_from_slice(segments);
            zone
        });
        let pair = self.queues.pair(number).expect("`deliver` found it");
        pair.partial_segments = kept;
        let (receive, zone) = taken.ok_or(NO_CREDIT)?;
        pair.partial = Some(Partial {
            receive,
            zone,
            length,
            filled: 0,
        });
        self.continue_send(number, filling)
    }

    fn continue_send(&mut self, number: u32, filling: &Filling<'_>) -> Result<(), Breach> {
        let pair = self.queues.pair(number).expect("`deliver` found it");
        let partial = pair.partial.as_mut().expect("`deliver` checked it");
        if filling.length > partial.length - partial.filled {
            return Err(Breach("a send longer than it said"));
        }
        let status = match partial.receive.judge(partial.length) {
            Status::Success => filling.fill(
                &self.regions,
                partial.zone,
                &pair.partial_segments,
                partial.filled,
            ),
            failure => failure,
        };
        partial.filled += filling.length;
        if status != Status::Success || partial.filled == partial.length {
            let (id, length) = (partial.receive.id, partial.length);
            pair.partial = None;
            self.complete_receive(number, id, status, Arrival::Message, length, 0);
        }
        Ok(())
    }

    /// Completes a receive for data that is already in place.
    fn take_for(
        &mut self,
        number: u32,
        arrival: Arrival,
        length: usize,
        immediate: u32,
    ) -> Result<(), Breach> {
        let (receive, ()) = self
            .take_receive(number, |_, _, _, _| ())
            .ok_or(NO_CREDIT)?;
        let status = receive.judge(if arrival == Arrival::Message {
            length
        } else {
            0
        });
        self.complete_receive(number, receive.id, status, arrival, length, immediate);
        Ok(())
    }

    #[cold]
    pub fn refuse(&mut self, number: u32, gate: Gate) {
        self.note_failure(number);
        self.shut_gate(number, gate);
        self.flush_pair(number, Status::Flushed);
    }

    #[inline]
    pub fn complete_receive(
        &mut self,
        number: u32,
        id: u64,
        status: Status,
        arrival: Arrival,
        length: usize,
        immediate: u32,
    ) {
        let pair = self
            .queues
            .pair(number)
            .expect("its receive was just taken");
        let completion = Completion {
            id,
            status,
            arrival,
            length: length as u32,
            immediate,
            queue_pair: number,
        };
        self.completions.push(pair.receive_queue, completion);
        if status == Status::Success {
            pair.count_deliveries(self.port.home.tables.queue(number), 1);
        } else if pair.service == Service::Reliable {
            self.refuse(number, Gate::Refused);
        }
    }
}
