//! The warning for an IA that advertises RDMA reads, and meets a peer that does not.

use std::sync::Once;

use cm::Reads;

/// `peer` is a REQ or a REP. A process warns once.
pub fn check(peer: &cm::Message) {
    static WARNED: Once = Once::new();
    let (who, other_step) = match (peer.takes_reads(), peer.reads) {
        (true, Reads::Advertised) => return,
        (true, _) => (
            "has RDMA read turned off",
            "remove read=off from the peer's dat.conf, which proxied ranks do not need, or ",
        ),
        (false, _) => ("runs the original MCM provider or is on a card", ""),
    };
    WARNED.call_once(|| {
        log::error!(
            "a peer {who}, and does not advertise DAT_IB_RDMA_READ as this IA does; if the program \
             needs both ends to agree, as Intel MPI does, {other_step}set DAPL_MCM_RDMA_READ=0 for \
             the whole job"
        );
    });
}
