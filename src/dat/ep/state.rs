//! The states of an endpoint.

use dat_abi::*;

use crate::dat::refusal::Refusal;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum State {
    #[default]
    Unconnected,
    Reserved,
    PassivePending,
    TentativePending,
    ActivePending,
    CompletionPending,
    Connected,
    /// A graceful disconnect waits for the requests.
    Draining,
    DisconnectPending,
    Disconnected,
    Freed,
}

impl State {
    /// The state as DAT has it, and the subtype that names it in a refusal.
    pub fn codes(self) -> (DAT_EP_STATE, DAT_RETURN_SUBTYPE) {
        match self {
            Self::Unconnected => (DAT_EP_STATE_UNCONNECTED, DAT_INVALID_STATE_EP_UNCONNECTED),
            Self::Reserved => (DAT_EP_STATE_RESERVED, DAT_INVALID_STATE_EP_RESERVED),
            Self::PassivePending => (
                DAT_EP_STATE_PASSIVE_CONNECTION_PENDING,
                DAT_INVALID_STATE_EP_PASSCONNPENDING,
            ),
            Self::TentativePending => (
                DAT_EP_STATE_TENTATIVE_CONNECTION_PENDING,
                DAT_INVALID_STATE_EP_TENTCONNPENDING,
            ),
            Self::ActivePending => (
                DAT_EP_STATE_ACTIVE_CONNECTION_PENDING,
                DAT_INVALID_STATE_EP_ACTCONNPENDING,
            ),
            Self::CompletionPending => (
                DAT_EP_STATE_COMPLETION_PENDING,
                DAT_INVALID_STATE_EP_COMPLPENDING,
            ),
            Self::Connected => (DAT_EP_STATE_CONNECTED, DAT_INVALID_STATE_EP_CONNECTED),
            Self::Draining | Self::DisconnectPending => (
                DAT_EP_STATE_DISCONNECT_PENDING,
                DAT_INVALID_STATE_EP_DISCPENDING,
            ),
            Self::Disconnected | Self::Freed => {
                (DAT_EP_STATE_DISCONNECTED, DAT_INVALID_STATE_EP_DISCONNECTED)
            }
        }
    }

    pub fn refusal(self) -> Refusal {
        let cause = format!("the EP is in the state {self:?}");
        Refusal::state(self.codes().1, cause)
    }

    pub fn is_shaking_hands(self) -> bool {
        matches!(self, Self::ActivePending | Self::CompletionPending)
    }

    /// It is kept for a service point's request.
    pub fn is_promised(self) -> bool {
        matches!(
            self,
            Self::Reserved | Self::PassivePending | Self::TentativePending
        )
    }
}
