//! The warning for an IA that advertises RDMA reads, and meets a peer that does not.

use std::sync::Once;

/// `peer` is an MCM REQ or REP. A process warns once.
pub fn check(peer: &cm::Message) {
    static WARNED: Once = Once::new();
    if !peer.takes_reads() {
        WARNED.call_once(|| {
            log::error!(
                "a peer runs the original MCM provider or is on a card, and does not advertise \
                 DAT_IB_RDMA_READ as this IA does; if the program needs both ends to agree, as \
                 Intel MPI does, set DAPL_MCM_RDMA_READ=0"
            );
        });
    }
}
