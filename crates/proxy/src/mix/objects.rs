//! The bodies that make and free a client's objects.

use super::layout::layouts;

layouts! {
    pub struct Domain: 16 {
        /// Echoed.
        pub context: u64,
        /// The daemon's, and not 0.
        pub handle: u64,
    }

    /// A completion queue.
    pub struct Queue: 52 {
        /// The client's in the request, and given back in events. The daemon's in the reply.
        pub context: u64,
        pub depth: u32,
        pub id: u32,
        pub unused: [u8; 36],
    }

    pub struct Region: 44 {
        pub context: u64,
        /// The daemon's. For MFO it is the region's key.
        pub id: u32,
        pub length: u32,
        /// The bits of [`Access`](fabric::Access), if the message names a domain.
        pub rights: u32,
        /// The key of an MXS client's own device. 0 for MFO.
        pub remote_key: u32,
        /// The start, as peers name it.
        pub address: u64,
        /// The link's name for the region's first page, and the start within that.
        pub window: u64,
        pub window_offset: u32,
    }

    pub(super) struct OldRegion: 24 {
        pub id: u32,
        pub length: u32,
        pub window: u64,
        pub context: u64,
    }

    pub struct QueuePair: 136 {
        pub send: QueuePairSide,
        pub receive: QueuePairSide,
        pub pool_offset: u64,
        pub slots_offset: u64,
        pub pool_length: u32,
        pub segment_size: u32,
        /// In the reply: the daemon's slots for requests, less one.
        pub last_slot: u32,
        /// In the reply: the longest send that carries its data.
        pub inline_threshold: u32,
    }

    pub struct QueuePairSide: 52 {
        /// The verbs type.
        pub kind: u8,
        pub state: u8,
        pub current_state: u8,
        pub signals_all: u8,
        /// In the request's receive side: the number of an MSS client's own queue pair.
        pub number: u32,
        pub qkey: u32,
        pub send_depth: u32,
        pub receive_depth: u32,
        pub send_segments: u32,
        pub receive_segments: u32,
        pub max_inline: u32,
        /// In the reply's send side: the id of the queue pair. In the receive side of a request that
        /// is in a domain: the shared queue that it receives from, or 0.
        pub id: u32,
        /// Read from the send side. 0 is none.
        pub send_queue: u32,
        /// Read from the receive side. 0 is none.
        pub receive_queue: u32,
        pub context: u64,
    }

    /// The window of the client's tail in a request, and that of the send ring in a reply.
    pub struct Ring: 8 {
        pub window: u64,
    }
}

impl Region {
    /// The link's name for the first byte, unless that wraps.
    pub fn start(&self) -> Option<u64> {
        self.window.checked_add(self.window_offset.into())
    }
}

impl From<OldRegion> for Region {
    fn from(old: OldRegion) -> Self {
        Self {
            context: old.context,
            id: old.id,
            length: old.length,
            window: old.window,
            ..Self::default()
        }
    }
}
