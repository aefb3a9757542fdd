//! What the state machine counts, under the names of the library and of the daemon.

use super::message::Op;

/// A count for each kind of message.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct ByOp([u64; Op::Withdrawal as usize]);

impl ByOp {
    pub fn count(&mut self, op: Op) {
        self.0[op as usize - 1] += 1;
    }

    fn of(&self, op: Op) -> u64 {
        self.0[op as usize - 1]
    }

    fn total(&self) -> u64 {
        self.0.iter().sum()
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Counters {
    /// Every message, whether or not it is also `resent` or `repeated`.
    pub(super) sent: ByOp,
    pub(super) received: ByOp,
    pub(super) resent: ByOp,
    pub(super) repeated: ByOp,
    pub(super) listens: u64,
    pub(super) accepts: u64,
    pub(super) active_established: u64,
    pub(super) passive_established: u64,
    pub(super) datagram_requests_sent: u64,
    pub(super) datagram_requests_received: u64,
    pub(super) datagram_peers_resolved: u64,
    pub(super) disconnects: u64,
    pub(super) timeouts: u64,
    pub(super) failures: u64,
    pub(super) table_full: u64,
    pub(super) malformed: u64,
    pub(super) unmatched: u64,
    pub(super) out_of_turn: u64,
}

impl Counters {
    pub fn of_library(&self) -> Vec<(&'static str, u64)> {
        let rows = self.table().into_iter().filter(|row| !row.0.is_empty());
        rows.map(|(name, _, count)| (name, count)).collect()
    }

    pub fn of_daemon(&self) -> Vec<(&'static str, u64)> {
        let rows = self.table().into_iter().filter(|row| !row.1.is_empty());
        rows.map(|(_, name, count)| (name, count)).collect()
    }

    /// Each count with its name in the library and in the daemon, which is empty where one lacks it.
    #[rustfmt::skip]
    fn table(&self) -> Vec<(&'static str, &'static str, u64)> {
        let (sent, received) = (|op| self.sent.of(op), |op| self.received.of(op));
        let (resent, repeated) = (|op| self.resent.of(op), |op| self.repeated.of(op));
        let established = self.active_established + self.passive_established;
        vec![
            ("DCNT_IA_CM_LISTEN",          "",                            self.listens),
            ("",                           "MCM_CM_CONN_EVENT",           established),
            ("",                           "MCM_CM_DISC_EVENT",           self.disconnects),
            ("",                           "MCM_CM_TIMEOUT_EVENT",        self.timeouts),
            ("",                           "MCM_CM_ERR_EVENT",            self.failures),
            ("",                           "MCM_CM_MSG_OUT",              self.sent.total()),
            ("",                           "MCM_CM_MSG_IN",               self.received.total() + self.malformed),
            ("DCNT_IA_CM_REQ_TX",          "MCM_CM_REQ_OUT",              sent(Op::Req)),
            ("DCNT_IA_CM_REQ_RX",          "MCM_CM_REQ_IN",               received(Op::Req)),
            ("",                           "MCM_CM_REQ_ACCEPT",           self.accepts),
            ("DCNT_IA_CM_REP_TX",          "MCM_CM_REP_OUT",              sent(Op::Rep)),
            ("DCNT_IA_CM_REP_RX",          "MCM_CM_REP_IN",               received(Op::Rep)),
            ("DCNT_IA_CM_RTU_TX",          "MCM_CM_RTU_OUT",              sent(Op::Rtu)),
            ("DCNT_IA_CM_RTU_RX",          "MCM_CM_RTU_IN",               received(Op::Rtu)),
            ("",                           "MCM_CM_REJ_OUT",              sent(Op::RejCm)),
            ("",                           "MCM_CM_REJ_IN",               received(Op::RejCm)),
            ("DCNT_IA_CM_USER_REJ_TX",     "MCM_CM_REJ_USER_OUT",         sent(Op::RejUser)),
            ("DCNT_IA_CM_USER_REJ_RX",     "MCM_CM_REJ_USER_IN",          received(Op::RejUser)),
            ("DCNT_IA_CM_ACTIVE_EST",      "MCM_CM_ACTIVE_EST",           self.active_established),
            ("DCNT_IA_CM_PASSIVE_EST",     "MCM_CM_PASSIVE_EST",          self.passive_established),
            ("DCNT_IA_CM_AH_REQ_TX",       "",                            self.datagram_requests_sent),
            ("DCNT_IA_CM_AH_REQ_RX",       "",                            self.datagram_requests_received),
            ("DCNT_IA_CM_AH_RESOLVED",     "",                            self.datagram_peers_resolved),
            ("DCNT_IA_CM_DREQ_TX",         "MCM_CM_DREQ_OUT",             sent(Op::Dreq)),
            ("DCNT_IA_CM_DREQ_RX",         "MCM_CM_DREQ_IN",              received(Op::Dreq)),
            ("",                           "MCM_CM_DREQ_DUP",             repeated(Op::Dreq)),
            ("DCNT_IA_CM_DREP_TX",         "MCM_CM_DREP_OUT",             sent(Op::Drep)),
            ("DCNT_IA_CM_DREP_RX",         "MCM_CM_DREP_IN",              received(Op::Drep)),
            ("DCNT_IA_CM_ERR",             "MCM_CM_ERR",                  self.malformed),
            ("DCNT_IA_CM_ERR_REQ_FULLQ",   "MCM_CM_ERR_REQ_FULLQ",        self.table_full),
            ("DCNT_IA_CM_ERR_REQ_DUP",     "MCM_CM_ERR_REQ_DUP",          repeated(Op::Req)),
            ("DCNT_IA_CM_ERR_REQ_RETRY",   "MCM_CM_ERR_REQ_RETRY",        resent(Op::Req)),
            ("DCNT_IA_CM_ERR_REP_DUP",     "MCM_CM_ERR_REP_DUP",          repeated(Op::Rep)),
            ("DCNT_IA_CM_ERR_REP_RETRY",   "MCM_CM_ERR_REP_RETRY",        resent(Op::Rep)),
            ("DCNT_IA_CM_ERR_RTU_DUP",     "MCM_CM_ERR_RTU_DUP",          repeated(Op::Rtu)),
            ("DCNT_IA_CM_ERR_RTU_RETRY",   "MCM_CM_ERR_RTU_RETRY",        resent(Op::Rtu)),
            ("DCNT_IA_CM_ERR_REFUSED",     "MCM_CM_ERR_REFUSED",          received(Op::RejCm)),
            ("DCNT_IA_CM_ERR_RESET",       "MCM_CM_ERR_RESET",            self.failures),
            ("DCNT_IA_CM_ERR_TIMEOUT",     "MCM_CM_ERR_TIMEOUT",          self.timeouts),
            ("DCNT_IA_CM_ERR_REJ_TX",      "MCM_CM_ERR_REJ_TX",           sent(Op::RejCm)),
            ("DCNT_IA_CM_ERR_REJ_RX",      "MCM_CM_ERR_REJ_RX",           received(Op::RejCm)),
            ("DCNT_IA_CM_ERR_DREQ_DUP",    "MCM_CM_ERR_DREQ_DUP",         repeated(Op::Dreq)),
            ("DCNT_IA_CM_ERR_DREQ_RETRY",  "MCM_CM_ERR_DREQ_RETRY",       resent(Op::Dreq)),
            ("DCNT_IA_CM_ERR_DREP_DUP",    "MCM_CM_ERR_DREP_DUP",         repeated(Op::Drep)),
            ("DCNT_IA_CM_ERR_DREP_RETRY",  "MCM_CM_ERR_DREP_RETRY",       resent(Op::Drep)),
            ("DCNT_IA_CM_ERR_UNEXPECTED",  "",                            self.unmatched + self.out_of_turn),
            ("",                           "MCM_CM_ERR_UNEXPECTED_STATE", self.out_of_turn),
            ("",                           "MCM_CM_ERR_UNEXPECTED_MSG",   self.unmatched),
        ]
    }
}
