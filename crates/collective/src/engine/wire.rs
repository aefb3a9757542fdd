//! What an engine needs of its connections.

use super::frame::HEADER_BYTES;
use crate::buffer::Buffer;
use crate::topology::Rank;

/// Why a group can go no further.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    #[error("rank {0} has died, has failed or has freed the group")]
    Lost(Rank),
    #[error("rank {0} has called another operation, or given another size, root or reduction")]
    Mismatch(Rank),
    #[error("rank {0} has broken the protocol")]
    Violation(Rank),
    /// Something is wrong on this rank.
    #[error("{0}")]
    Local(String),
}

/// A reliable, ordered connection to each rank, made when it is first sent to. Where a call
/// returns false it has done nothing, and is tried again later.
pub trait Wire {
    /// The payload is copied.
    fn send(
        &mut self,
        to: Rank,
        header: &[u8; HEADER_BYTES],
        payload: Buffer,
    ) -> Result<bool, Fault>;
    /// Lets that rank write one buffer, and returns the key.
    fn expose(&mut self, to: Rank, buffer: Buffer) -> Result<u32, Fault>;
    fn conceal(&mut self, from: Rank);
    /// A later frame arrives after the data.
    fn write(&mut self, to: Rank, buffer: Buffer, address: u64, key: u32) -> Result<bool, Fault>;
    fn is_writing(&self, to: Rank) -> bool;
    /// All that was sent will arrive, even if this process ends now.
    fn is_idle(&self) -> bool;
}
