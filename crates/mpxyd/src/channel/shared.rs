//! What a client's channels share, and what the two directions of a channel report.

use std::sync::Arc;

use super::receives::SharedQueues;
use crate::client_link::ClientLink;
use crate::config::Config;
use crate::counters::Counters;
use crate::regions::Regions;
use crate::staging::Staging;
use fabric::{Access, PostError, Status};
use proxy::ProtocolViolation;

#[derive(Clone, Copy)]
pub enum Direction {
    Outbound,
    Inbound,
}

impl Direction {
    /// The rights of its pool: the peer reads the one, and our reads fill the other.
    pub fn access(self) -> Access {
        match self {
            Self::Outbound => Access::REMOTE_READ,
            Self::Inbound => Access::LOCAL_WRITE,
        }
    }
}

/// What the channels of one client share.
pub struct ClientResources {
    pub config: Arc<Config>,
    pub counters: Arc<Counters>,
    pub link: ClientLink,
    pub send_pool: Staging,
    pub receive_pool: Staging,
    pub regions: Regions,
    pub shared_queues: SharedQueues,
    /// The queue pairs for which a result buffer is to be made.
    pub wanting_results: Vec<u32>,
    /// `mcm_rr_signal_rate`, kept within what a send queue holds.
    pub read_signal_rate: u32,
    /// The requests and receives that are queued.
    pub backlog: usize,
    pub bytes_out: u64,
    pub bytes_in: u64,
}

impl ClientResources {
    pub fn staging(&mut self, direction: Direction) -> &mut Staging {
        match direction {
            Direction::Outbound => &mut self.send_pool,
            Direction::Inbound => &mut self.receive_pool,
        }
    }
}

/// What a channel needs after its turn, from the least pressing to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Activity {
    /// A request, a completion or free space will wake it.
    Waiting,
    /// It waits for a copy by the link.
    Copying,
    Ready,
}

#[derive(Clone, Copy, Debug, thiserror::Error)]
pub enum Failure {
    #[error(transparent)]
    ProtocolViolation(#[from] ProtocolViolation),
    #[error("the peer sent something that is for none of our rings")]
    StrayImmediate,
    #[error("a request was refused: {0}")]
    Post(PostError),
    #[error("a request failed with the status {0:?}")]
    Request(Status),
    #[error("the peer has died")]
    Death,
    /// It may have died, or its DREQ may be on its way.
    #[error("the peer does not answer")]
    Silence,
}

/// Whether all was posted. A full send queue is no failure, since a completion will bring a turn.
pub fn all_posted(outcome: Result<(), PostError>) -> Result<bool, Failure> {
    match outcome {
        Err(PostError::QueueFull) => Ok(false),
        outcome => outcome.map(|()| true).map_err(Failure::Post),
    }
}
