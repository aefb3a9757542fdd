//! What a rank asks for. Sizes are in bytes.

use std::hash::{Hash, Hasher};

use crate::digest::Digest;
use crate::reduction::Reduction;
use crate::topology::Rank;

/// Where each rank's part lies in a buffer.
#[derive(Clone, Copy)]
pub enum Parts<'a> {
    /// Of this size, one after the other.
    Equal(usize),
    /// An offset and a size for each rank. It is empty on a rank that has no such buffer.
    Listed(&'a [(usize, usize)]),
}

impl Parts<'_> {
    /// The offset and the size.
    pub fn of(self, rank: Rank) -> (usize, usize) {
        match self {
            Self::Equal(size) => (rank * size, size),
            Self::Listed(list) => list[rank],
        }
    }

    /// How long the buffer must be.
    pub fn extent(self, ranks: usize) -> usize {
        match self {
            Self::Equal(size) => ranks * size,
            Self::Listed(list) => {
                let ends = list.iter().filter(|it| it.1 > 0).map(|it| it.0 + it.1);
                ends.max().unwrap_or(0)
            }
        }
    }
}

/// An operation reads a *source* buffer and writes a *target*. In place, it has only the target,
/// except that the root of a scatter has only the source.
#[derive(Clone, Copy)]
pub enum Call<'a> {
    Barrier,
    /// The target, from this root.
    Broadcast(Rank),
    Scatter(Rank, Parts<'a>),
    Gather(Rank, Parts<'a>),
    Allgather(Parts<'a>),
    /// The parts of the source, and those of the target.
    Alltoall(Parts<'a>, Parts<'a>),
    Reduce(Rank, Reduction),
    Allreduce(Reduction),
    /// The parts follow each other in the source.
    ReduceScatter(Parts<'a>, Reduction),
    Scan(Reduction),
}

/// The operation with its reduction, the root, and the size that all ranks must agree on.
pub(crate) type Outline = (usize, Rank, usize);

impl Call<'_> {
    #[inline]
    pub(crate) fn has_list(self) -> bool {
        let is_listed = |parts| matches!(parts, Parts::Listed(_));
        match self {
            Self::Scatter(_, it) | Self::Gather(_, it) | Self::Allgather(it) => is_listed(it),
            Self::ReduceScatter(it, _) => is_listed(it),
            Self::Alltoall(sent, received) => is_listed(sent) || is_listed(received),
            _ => false,
        }
    }

    #[inline]
    pub(crate) fn reduction(self) -> Option<Reduction> {
        match self {
            Self::Reduce(_, it) | Self::Allreduce(it) | Self::ReduceScatter(_, it) => Some(it),
            Self::Scan(it) => Some(it),
            _ => None,
        }
    }

    /// `vector_bytes` is the size of a broadcast or a reduction.
    #[inline]
    pub(crate) fn outline(self, vector_bytes: usize) -> Outline {
        let common = |parts| match parts {
            Parts::Equal(size) => size,
            Parts::Listed(_) => usize::MAX,
        };
        let (kind, root, size) = match self {
            Self::Barrier => (0, 0, 0),
            Self::Broadcast(root) => (1, root, vector_bytes),
            Self::Scatter(root, parts) => (2, root, common(parts)),
            Self::Gather(root, parts) => (3, root, common(parts)),
            Self::Allgather(parts) => (4, 0, common(parts)),
            Self::Alltoall(_, parts) => (5, 0, common(parts)),
            Self::Reduce(root, _) => (6, root, vector_bytes),
            Self::Allreduce(_) => (7, 0, vector_bytes),
            Self::ReduceScatter(..) => (8, 0, vector_bytes),
            Self::Scan(_) => (9, 0, vector_bytes),
        };
        let reduction = self.reduction().map_or(0, |it| it.number as usize);
        (kind | reduction << 8, root, size)
    }

    /// Covers all that decides who sends to whom, but for sizes that only two ranks know. Those are
    /// checked as they arrive, so ranks with one signature cannot deadlock.
    pub(crate) fn signature(self, vector_bytes: usize) -> u64 {
        let mut digest = Digest::default();
        self.outline(vector_bytes).hash(&mut digest);
        if let Self::Allgather(Parts::Listed(list)) | Self::ReduceScatter(Parts::Listed(list), _) =
            self
        {
            list.iter().for_each(|it| digest.write_usize(it.1));
        }
        digest.finish()
    }
}
