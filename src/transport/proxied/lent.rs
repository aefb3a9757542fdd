//! The regions of one protection domain. Each posted segment is checked here, and given the link's name.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::shared::Shared;
use fabric::{Memory, Segment};
use proxy::link::Window;
use proxy::mix::{Flags, MAX_SEGMENTS, Message, Op, Post, Segments};

/// What a link calls no memory at all. A segment that fails our checks is posted with this address,
/// so that its request fails in its turn and breaks the connection, as on an adapter.
const NOWHERE: u64 = 1 << 61;

pub struct Lent {
    pub memory: Memory,
    pub writable: bool,
    pub window: Window,
}

pub struct LentRegions {
    pub shared: Arc<Shared>,
    pub by_local_key: Mutex<BTreeMap<u32, Lent>>,
}

impl LentRegions {
    /// Fills `into`, which is as long as the segments together. False if one fails our checks.
    pub fn gather(&self, segments: &[Segment], mut into: &mut [u8]) -> bool {
        let table = self.by_local_key.lock();
        let mut filled = segments.iter().filter(|segment| segment.length > 0);
        filled.all(|segment| {
            let part = into.split_off_mut(..segment.length as usize);
            let source = table.get(&{ segment.key.0 }).zip(part);
            source.is_some_and(|(lent, part)| lent.memory.read(segment.address, part))
        })
    }

    /// Tells the daemon of one request, with a message for every few segments. `message` is given
    /// their names.
    pub fn post(
        &self,
        mut segments: &[Segment],
        for_writing: bool,
        mut message: impl FnMut(&mut [Segment]) -> Message,
    ) {
        loop {
            let (some, rest) = segments.split_at(segments.len().min(MAX_SEGMENTS));
            let message = message(&mut self.translate(some, for_writing)[..some.len()]);
            if rest.is_empty() {
                return self.shared.daemon.tell(&message);
            }
            self.shared
                .daemon
                .tell(&message.with_flags(Flags::CONTINUED));
            segments = rest;
        }
    }

    /// The same for a receive of `queue`. No message is longer than a post can say, so a buffer
    /// loses nothing by being cut to that.
    pub fn post_receive(&self, queue: u32, flags: Flags, id: u64, segments: &[Segment]) {
        let mut room = match self.shared.terms.extended {
            true => u32::MAX,
            false => i32::MAX as u32,
        };
        self.post(segments, true, |named| {
            for segment in &mut *named {
                segment.length = segment.length.min(room);
                room -= segment.length;
            }
            Message::request(Op::Receive, &Post::receive(queue, id, named)).with_flags(flags)
        });
    }

    /// There must be no more segments than fit.
    fn translate(&self, segments: &[Segment], for_writing: bool) -> Segments {
        let (table, mut named) = (self.by_local_key.lock(), Segments::default());
        for (named, segment) in named.iter_mut().zip(segments) {
            let lent = table.get(&{ segment.key.0 });
            let lent = lent.filter(|lent| lent.writable || !for_writing);
            let found = lent.and_then(|lent| {
                let offset = lent
                    .memory
                    .offset_of(segment.address, segment.length.into())?;
                Some(lent.window.start() + offset)
            });
            named.address = found.unwrap_or(NOWHERE);
            named.length = segment.length;
        }
        named
    }
}
