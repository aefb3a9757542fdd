//! What a running daemon says about itself, for `dapl-info proxy`.
//!
//! The reply's header has a length for its id, and that many bytes of JSON follow it.

use serde::{Deserialize, Serialize};

use super::header::Malformed;
use super::message::Message;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Report {
    pub version: String,
    pub process_id: u32,
    pub uptime_seconds: u64,
    pub ports: Vec<PortReport>,
}

/// One open port of one node.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PortReport {
    pub device: String,
    pub port: u8,
    /// The SCIF node. `None` is the Unix clients.
    pub node: Option<u16>,
    pub clients: Vec<ClientReport>,
    /// By their `MCM_*` names.
    pub counters: Vec<(String, u64)>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClientReport {
    /// As the client gave it, so in its own PID namespace.
    pub process_id: u32,
    pub role: String,
    pub queue_pairs: u32,
    pub connections: u32,
    pub regions: u32,
    /// How much of each pool is in use.
    pub send_pool_bytes: u64,
    pub receive_pool_bytes: u64,
    /// Of the client's sends and writes, and of those that were delivered to it.
    pub bytes_out: u64,
    pub bytes_in: u64,
    pub unfinished: Vec<Unfinished>,
    /// The daemon leaves it 0. Only two reports can show it.
    pub stalled_requests: u64,
}

/// The requests of one queue pair that the peer has not finished.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Unfinished {
    pub queue_pair: u32,
    pub requests: u64,
    /// It grows while they move.
    pub segments_finished: u64,
}

impl Report {
    const MAX_LEN: usize = 16 << 20;

    /// The whole reply.
    pub fn answering(&self, request: &Message) -> Vec<u8> {
        let text = serde_json::to_vec(self).expect("a report holds only text and numbers");
        [request.reply(&()).with_id(text.len() as u32).bytes(), &text].concat()
    }

    /// How many bytes follow the reply's header.
    pub fn length(reply: &Message) -> Result<usize, Malformed> {
        let length = Some(reply.id() as usize).filter(|length| *length <= Self::MAX_LEN);
        length.ok_or(Malformed::Report)
    }

    pub fn decode(text: &[u8]) -> Result<Self, Malformed> {
        serde_json::from_slice(text).map_err(|_| Malformed::Report)
    }
}
