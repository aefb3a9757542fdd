//! The steps of one operation on one rank.
//!
//! Sends and receives that follow each other are a *round*, and run at the same time. Any other
//! step waits for all before it. A round has at most one send to each rank, and one receive from
//! it. Each send is matched by the peer's next receive from this rank, even if it is empty.

use crate::buffer::Buffer;
use crate::call::Outline;
use crate::topology::Rank;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Area {
    Source,
    Target,
    Scratch,
}

/// Part of one of an operation's three buffers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    area: Area,
    offset: usize,
    pub length: usize,
}

impl Span {
    pub const EMPTY: Self = Self::whole(Area::Scratch, 0);

    const fn whole(area: Area, length: usize) -> Self {
        Self {
            area,
            offset: 0,
            length,
        }
    }

    pub fn source(length: usize) -> Self {
        Self::whole(Area::Source, length)
    }

    pub fn target(length: usize) -> Self {
        Self::whole(Area::Target, length)
    }

    /// An empty part may have any offset.
    pub fn part(self, (offset, length): (usize, usize)) -> Self {
        if length == 0 {
            return Self::EMPTY;
        }
        assert!(offset + length <= self.length);
        Self {
            area: self.area,
            offset: self.offset + offset,
            length,
        }
    }

    pub fn between(self, start: usize, end: usize) -> Self {
        self.part((start, end - start))
    }

    /// `buffers` are the source, the target and the scratch memory.
    #[inline]
    pub fn within(self, buffers: &[Buffer; 3]) -> Buffer {
        buffers[self.area as usize].part(self.offset, self.length)
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Step {
    Send(Rank, Span),
    Receive(Rank, Span),
    /// Ends a round.
    Wait,
    Copy {
        to: Span,
        from: Span,
    },
    Combine {
        to: Span,
        left: Span,
        right: Span,
    },
    /// `from` is a matrix of equal parts.
    Transpose {
        to: Span,
        from: Span,
        rows: usize,
        columns: usize,
    },
    /// Scratch memory must not carry old bytes to a peer.
    Clear(Span),
    StateSize {
        at: Span,
        size: u64,
    },
    /// It is a mismatch if the sender has stated another.
    CheckSize {
        at: Span,
        size: u64,
        sender: Rank,
    },
}

/// The room for a stated size.
pub const SIZE_BYTES: usize = size_of::<u64>();

/// Of the source and the target, where this rank has them. They are exactly what the call needs.
pub type Lengths = (Option<usize>, Option<usize>);

#[derive(Default)]
pub struct Plan {
    pub steps: Vec<Step>,
    pub scratch_bytes: usize,
    pub signature: u64,
    /// The call that it was made for, if another can be just the same.
    pub(super) made_for: Option<(Outline, Lengths)>,
    /// For the use of whoever makes the plan, so that it need not allocate.
    pub(super) spare_numbers: Vec<usize>,
}

impl Plan {
    pub fn clear(&mut self) {
        self.steps.clear();
        self.scratch_bytes = 0;
    }

    pub(super) fn scratch(&mut self, length: usize) -> Span {
        const CACHE_LINE: usize = 64;
        let offset = self.scratch_bytes.next_multiple_of(CACHE_LINE);
        self.scratch_bytes = offset + length;
        Span {
            area: Area::Scratch,
            offset,
            length,
        }
    }

    pub(super) fn send(&mut self, to: Rank, span: Span) {
        self.steps.push(Step::Send(to, span));
    }

    pub(super) fn receive(&mut self, from: Rank, span: Span) {
        self.steps.push(Step::Receive(from, span));
    }

    pub(super) fn wait(&mut self) {
        if let Some(Step::Send(..) | Step::Receive(..)) = self.steps.last() {
            self.steps.push(Step::Wait);
        }
    }

    /// A round of one send and one receive.
    pub(super) fn exchange(&mut self, (to, sent): (Rank, Span), (from, received): (Rank, Span)) {
        self.send(to, sent);
        self.receive(from, received);
        self.wait();
    }

    pub(super) fn copy(&mut self, to: Span, from: Span) {
        self.wait();
        if to != from && to.length > 0 {
            self.steps.push(Step::Copy { to, from });
        }
    }

    pub(super) fn combine(&mut self, to: Span, left: Span, right: Span) {
        self.steps.push(Step::Combine { to, left, right });
    }

    pub(super) fn transpose(&mut self, to: Span, from: Span, rows: usize, columns: usize) {
        self.steps.push(Step::Transpose {
            to,
            from,
            rows,
            columns,
        });
    }
}
