//! The daemon's SCIF port, and the handshake on it.

use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use rustix::event::PollFlags;

use super::endpoint::Endpoint;
use super::library::{HOST, PortId, own_node};
use super::session::ScifSession;
use crate::link::ends::{Greeting, Listener, Session};
use crate::link::waiting::{await_input, poll};
use sys::error::{Error, ErrorKind, Result};

/// The host and seven cards.
const NODES: u16 = 8;

/// `None` on a machine with no SCIF.
pub fn listen(port: u16, backlog: u32) -> Result<Option<Box<dyn Listener>>> {
    match own_node() {
        None => Ok(None),
        Some(HOST) => match Endpoint::listen(port, backlog as _) {
            Ok((endpoint, _)) => Ok(Some(Box::new(endpoint))),
            Err(error) => Err(error.during(format!("scif_port_id {port}"))),
        },
        Some(node) => {
            let cause = format!("this is SCIF node {node}, and mpxyd must run on the host");
            Err(Error::new(ErrorKind::Unsupported, cause))
        }
    }
}

impl Listener for Endpoint {
    fn accept(&self) -> Result<Option<Greeting>> {
        if poll(self.as_fd(), PollFlags::IN, Duration::ZERO).is_empty() {
            return Ok(None);
        }
        let (operations, node) = self.accept_peer()?;
        Ok(Some(Box::new(move |deadline| {
            greet(operations, node, deadline).map_err(|error| error.during(format!("node {node}")))
        })))
    }
}

fn greet(operations: Endpoint, node: u16, deadline: Instant) -> Result<Box<dyn Session>> {
    let (mut port, mut filled) = ([0; 4], 0);
    while filled < port.len() {
        await_input(operations.as_fd(), deadline)?;
        filled += operations.receive(&mut port[filled..], 0)?;
    }
    let (Ok(port @ 1..), 0..NODES) = (u16::try_from(u32::from_le_bytes(port)), node) else {
        let cause = "its node or its port is out of range";
        return Err(Error::new(ErrorKind::Invalid, cause));
    };
    let client = PortId { node, port };
    let (events, windows) = (Endpoint::connect(client)?, Endpoint::connect(client)?);
    let session = ScifSession::new(client, [operations, events], windows)?;
    Ok(Box::new(session))
}
