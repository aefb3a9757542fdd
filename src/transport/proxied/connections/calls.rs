//! What endpoints ask of the daemon.

use std::net::Ipv4Addr;
use std::time::{Duration, Instant};

use super::{GRACE, Manager};
use crate::transport::direct::addressing::remote_of;
use crate::transport::proxied::table::{Connection, Request, Stage};
use crate::transport::seam::{Destination, RequestId};
use cm::{Address, CloseReason, Remote, Side};
use fabric::{Gid, Route};
use proxy::mix::{Handshake, Message, Op, Status};
use sys::error::{Error, ErrorKind, Result};

impl Manager<'_> {
    pub fn add(&mut self, serial: u64, connection: Connection) {
        self.all.by_serial.insert(serial, connection);
    }

    /// Ends a connection with no event.
    pub fn remove(&mut self, serial: u64) {
        self.hang_up(serial);
        self.enter(serial, Stage::Closed);
        self.set_deadline(serial, None, CloseReason::Disconnected);
        self.all.by_serial.remove(&serial);
    }

    pub fn connect(
        &mut self,
        serial: u64,
        to: Destination,
        qualifier: u16,
        private_data: &[u8],
        timeout: Option<Duration>,
    ) -> Result<()> {
        let (shared, private_data) = (self.shared, self.private_data(private_data)?);
        let device = &shared.terms.description.device;
        let route = match remote_of(to, device)? {
            Remote::Known(route) => route,
            Remote::LookUp(address) => self.look_up(address)?,
        };
        let request = cm::Message {
            op: cm::Op::Req,
            destination_port: qualifier.into(),
            destination_queue_pair: route.management_queue_pair,
            source_id: std::process::id(),
            reads_in: self.connection(serial).reads_in,
            mtu: Some(device.mtu),
            source: Side {
                receive: self.own_address(serial).unwrap_or_default(),
                send: Address::default(),
            },
            // The peer's role is in a part of its address that consumers may drop.
            destination: Side::both(Address::of_port(route, None)),
            private_data,
            segment_bits: cm::DEFAULT_SEGMENT_BITS,
            is_marked: shared.terms.extended,
            reads: cm::Reads::served(shared.terms.description.advertises_read),
            ..cm::Message::default()
        };
        let is_look_up = route.management_queue_pair == 0;
        let step = Handshake {
            // The daemon repeats a look-up for as long as we wait.
            listener: (timeout.filter(|_| is_look_up)).map_or(0, |it| it.as_micros() as u64),
            context: serial,
            queue_pair: self.connection(serial).queue_pair,
            ..Handshake::carrying(&request)
        };
        let reply = shared.daemon.ask(&Message::request(Op::Connect, &step))?;
        if reply.status() == Status::Unreachable {
            log::error!("cannot connect: mpxyd cannot reach the peer; see its log");
            self.close(serial, CloseReason::Unreachable, &[]);
            return Ok(());
        }
        reply.status().check(Op::Connect)?;
        self.connection(serial).id = reply.body::<Handshake>().id;
        self.enter(serial, Stage::Connecting);
        self.set_deadline(serial, timeout, CloseReason::TimedOut);
        let due = Instant::now() + cm::SILENCE;
        self.all
            .unanswered
            .push_back((due, serial, route, qualifier));
        Ok(())
    }

    /// A route with no queue pair, which asks the daemon to find the listener.
    fn look_up(&self, address: Ipv4Addr) -> Result<Route> {
        if !self.shared.terms.extended {
            let cause =
                "over SCIF a peer needs the address from its dat_ia_query, not an IP address";
            return Err(Error::new(ErrorKind::BadAddress, cause));
        }
        Ok(Route {
            gid: Gid::from_ipv4(address),
            ..Route::default()
        })
    }

    fn private_data(&self, bytes: &[u8]) -> Result<Vec<u8>> {
        let limit = self.shared.terms.description.private_data_limit;
        let too_long = || format!("MCM carries {limit} bytes of private data");
        ((bytes.len() <= limit).then(|| bytes.into()))
            .ok_or_else(|| Error::new(ErrorKind::Invalid, too_long()))
    }

    pub fn accept(&mut self, serial: u64, id: RequestId, private_data: &[u8]) -> Result<()> {
        let private_data = self.private_data(private_data)?;
        let Some(request) = self.all.requests.remove(&id) else {
            self.close(serial, CloseReason::Broken, &[]);
            return Ok(());
        };
        let theirs = request.turned.turned();
        let mtu = match self.join(serial, &theirs) {
            Ok(mtu) => mtu,
            Err(error) => {
                self.refuse(&request, None);
                if error.kind != ErrorKind::Unreachable {
                    // `Invalid` would say that the request can still be answered.
                    return Err(Error::new(ErrorKind::Failed, error.to_string()));
                }
                log::debug!("accepting a connection: {error}");
                self.close(serial, CloseReason::Broken, &[]);
                return Ok(());
            }
        };
        let mut reply = cm::Message {
            op: cm::Op::Rep,
            reads_in: self.connection(serial).reads_in,
            mtu: Some(mtu),
            private_data,
            // The original's daemon would pass it on as its own.
            is_marked: self.shared.terms.extended,
            reads: cm::Reads::served(self.shared.terms.description.advertises_read),
            ..request.turned
        };
        reply.source.receive = self.own_address(serial).unwrap_or(reply.source.receive);
        let step = Handshake {
            listener: serial,
            queue_pair: self.connection(serial).queue_pair,
            embedded: Handshake::carrying(&reply).embedded,
            ..request.step
        };
        self.connection(serial).id = step.id;
        let peer = self.address_of(&theirs);
        self.enter(serial, Stage::Accepted { peer });
        self.shared
            .daemon
            .tell(&Message::request(Op::Accept, &step));
        Ok(())
    }

    pub fn reject(&mut self, id: RequestId, private_data: Option<&[u8]>) {
        if let Some(request) = self.all.requests.remove(&id) {
            self.refuse(&request, private_data);
        }
    }

    pub(super) fn refuse(&self, request: &Request, private_data: Option<&[u8]>) {
        let refusal = cm::Message {
            op: private_data.map_or(cm::Op::RejCm, |_| cm::Op::RejUser),
            private_data: (self.private_data(private_data.unwrap_or_default())).unwrap_or_default(),
            ..request.turned.clone()
        };
        let step = Handshake {
            embedded: Handshake::carrying(&refusal).embedded,
            ..request.step
        };
        self.shared
            .daemon
            .tell(&Message::request(Op::Reject, &step));
    }

    pub fn disconnect(&mut self, serial: u64) {
        let stage = self.connection(serial).stage;
        self.hang_up(serial);
        match stage {
            // No data moves before our RTU, so the daemon has no buffer in use.
            Stage::Idle | Stage::Connecting => self.close(serial, CloseReason::Disconnected, &[]),
            Stage::Accepted { .. } => {
                self.set_deadline(serial, Some(GRACE), CloseReason::Disconnected);
            }
            Stage::Connected | Stage::Disconnecting | Stage::Closed => {}
        }
        (self.connection(serial).own.iter()).for_each(|own| own.flush());
    }
}
