//! What a UD endpoint keeps of its handshakes.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use crate::dat::adapter::Adapter;
use crate::dat::event::Peer;
use crate::dat::exposed::Exposed;
use crate::transport::{DatagramPeer, ExchangeId, SocketAddress};

#[derive(Default)]
pub struct Peers {
    /// Under way.
    pub handshakes: usize,
    /// One address handle for each peer port. They last as long as the endpoint.
    address_handles: HashMap<SocketAddress, u32>,
    /// Each finished handshake with its private data, by the context of its event.
    pub exchanges: HashMap<u64, (ExchangeId, Exposed)>,
}

impl Peers {
    /// `None` if the IA has no room for another address handle.
    pub fn learn(&mut self, adapter: &Adapter, peer: DatagramPeer) -> Option<Peer> {
        let address_handle = match self.address_handles.entry(peer.address) {
            Entry::Occupied(known) => *known.get(),
            Entry::Vacant(new) => *new.insert(adapter.address_handles.write().insert(peer.handle)?),
        };
        Some(Peer {
            address_handle,
            queue_pair: peer.queue_pair,
            address: peer.address,
        })
    }

    pub(super) fn forget(&mut self, adapter: &Adapter) {
        for key in std::mem::take(self).address_handles.into_values() {
            adapter.address_handles.write().remove(key);
        }
    }
}
