//! What an EVD holds.

use std::sync::Arc;

use super::handle::Handle;
use super::ia::AsyncError;
use super::shared_buffers::Claim;
use crate::transport::SocketAddress;
use dat_abi::*;
use fabric::Status;

pub enum Event {
    /// With the claim on a shared queue's buffer, which lasts until the consumer takes the event.
    Transfer(Transfer, Option<Claim>),
    Bind {
        rmr: usize,
        cookie: u64,
        status: DAT_DTO_COMPLETION_STATUS,
    },
    Request(Arc<dyn PendingRequest>),
    Connection(Connection),
    Exchange(Box<Exchange>),
    AsyncError(AsyncError),
    Software(usize),
    Collective(Collective),
}

impl From<Transfer> for Event {
    #[inline(always)]
    fn from(transfer: Transfer) -> Self {
        Self::Transfer(transfer, None)
    }
}

/// The end of an operation on a group.
pub struct Collective {
    pub kind: DAT_IB_EXT_TYPE,
    pub is_good: bool,
    /// `None` if its creation has failed.
    pub group: Option<Handle>,
    pub context: u64,
}

/// A connection request whose event has yet to be read.
pub trait PendingRequest: std::any::Any + Send + Sync {
    fn is_datagram(&self) -> bool;
    fn arrival(&self) -> DAT_CR_ARRIVAL_EVENT_DATA;
    /// Refuses it, since its event will never be read.
    fn abandon(&self);
}

#[derive(Clone, Copy)]
pub struct Transfer {
    pub ep: Handle,
    pub cookie: u64,
    pub status: DAT_DTO_COMPLETION_STATUS,
    pub length: u32,
    pub operation: DAT_DTOS,
    pub immediate: u32,
}

pub struct Connection {
    pub number: DAT_EVENT_NUMBER,
    pub ep: Handle,
    /// An address inside the EP.
    pub private_data: usize,
    pub private_data_size: usize,
}

/// The end of a UD endpoint's handshake.
pub struct Exchange {
    pub connection: Connection,
    pub kind: DAT_IB_EXT_TYPE,
    pub context: u64,
    pub peer: Option<Peer>,
}

pub struct Peer {
    pub address_handle: u32,
    pub queue_pair: u32,
    pub address: SocketAddress,
}

pub(super) fn status_code(status: Status) -> DAT_DTO_COMPLETION_STATUS {
    match status {
        Status::Success => DAT_DTO_SUCCESS,
        Status::Flushed => DAT_DTO_ERR_FLUSHED,
        Status::LocalLength => DAT_DTO_ERR_LOCAL_LENGTH,
        Status::LocalProtection => DAT_DTO_ERR_LOCAL_PROTECTION,
        Status::LocalOperation => DAT_DTO_ERR_LOCAL_EP,
        Status::RemoteAccess => DAT_DTO_ERR_REMOTE_ACCESS,
        Status::RemoteResponder => DAT_DTO_ERR_REMOTE_RESPONDER,
        Status::BadResponse => DAT_DTO_ERR_BAD_RESPONSE,
        Status::ReceiverNotReady => DAT_DTO_ERR_RECEIVER_NOT_READY,
        Status::BindFailed => DAT_RMR_OPERATION_FAILED,
        Status::Transport => DAT_DTO_ERR_TRANSPORT,
    }
}
