//! The bodies of connection management.

use super::header::Malformed;
use super::layout::layouts;
use cm::{CloseReason, wire};

/// The DAT event numbers. The original sends only `DISCONNECTED` and `TIMED_OUT`.
const ENDINGS: [(u32, CloseReason); 4] = [
    (0x4005, CloseReason::Disconnected),
    (0x4006, CloseReason::Broken),
    (0x4007, CloseReason::TimedOut),
    (0x4008, CloseReason::Unreachable),
];

layouts! {
    pub struct Listen: 12 {
        pub context: u64,
        pub port: u16,
        /// Ignored.
        pub backlog: u16,
    }

    /// A step of a connection, in either direction.
    pub struct Handshake: 280 {
        /// The listener's context in a `Connect` event. In `Accept`, the client's context for the
        /// connection. In a `Connect` request for a look-up, its timeout in microseconds, or 0.
        pub listener: u64,
        /// The client's context for the connection. The daemon's in a `Connect` event or reply.
        pub context: u64,
        /// The daemon's id for the connection.
        pub id: u32,
        pub queue_pair: u32,
        pub embedded: [u8; wire::MAX_LEN],
    }

    pub struct Closed: 28 {
        pub context: u64,
        /// The id of the last request that the daemon took. Over SCIF, it is the queue pair's context.
        pub last_request: u64,
        pub id: u32,
        pub queue_pair: u32,
        pub event: u32,
    }
}

impl Handshake {
    pub fn carrying(message: &cm::Message) -> Self {
        Self {
            embedded: wire::encode_mcm(message),
            ..Self::default()
        }
    }

    /// The embedded message, read as the `op` that the MIX op implies.
    pub fn message(&self, op: cm::Op) -> Result<cm::Message, Malformed> {
        Ok(wire::decode_embedded(&self.embedded, op)?)
    }

    /// Whether a `Reject` request is the provider's refusal. The original's are all the user's.
    pub fn is_providers_refusal(&self) -> bool {
        self.embedded[2..4] == (cm::Op::RejCm as u16).to_be_bytes()
    }
}

impl Closed {
    /// A reason that has no number of its own is told as a disconnect.
    pub fn new(context: u64, id: u32, reason: CloseReason) -> Self {
        let ending = ENDINGS.iter().find(|(_, own)| *own == reason);
        Self {
            context,
            id,
            event: ending.unwrap_or(&ENDINGS[0]).0,
            ..Self::default()
        }
    }

    pub fn reason(&self) -> CloseReason {
        let ending = ENDINGS.iter().find(|(event, _)| *event == self.event);
        ending.map_or(CloseReason::Broken, |(_, reason)| *reason)
    }
}
