//! The regions of one protection domain. Each posted segment is checked here, and given the link's name.

use std::collections::BTreeMap;

use parking_lot::Mutex;

use fabric::{Key, Memory, Segment};
use proxy::Daemon;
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

/// By local key.
#[derive(Default)]
pub struct LentRegions(Mutex<BTreeMap<u32, Lent>>);

impl LentRegions {
    pub fn insert(&self, key: Key, lent: Lent) {
        self.0.lock().insert(key.0, lent);
    }

    pub fn remove(&self, key: Key) -> Option<Lent> {
        self.0.lock().remove(&key.0)
    }

    /// Fills `into`, which is as long as the segments together. False if one fails our checks.
    pub fn gather(&self, segments: &[Segment], mut into: &mut [u8]) -> bool {
        let table = self.0.lock();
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
        daemon: &Daemon,
        mut segments: &[Segment],
        for_writing: bool,
        mut message: impl FnMut(&mut [Segment]) -> Message,
    ) {
        loop {
            let (some, rest) = segments.split_at(segments.len().min(MAX_SEGMENTS));
            let message = message(&mut self.translate(some, for_writing)[..some.len()]);
            if rest.is_empty() {
                return daemon.tell(&message);
            }
            daemon.tell(&message.with_flags(Flags::CONTINUED));
            segments = rest;
        }
    }

    /// The same for a receive of `queue`. No message is longer than `room`, which is all that a post
    /// can say, so a buffer loses nothing by being cut to that.
    pub fn post_receive(
        &self,
        daemon: &Daemon,
        (queue, flags): (u32, Flags),
        id: u64,
        segments: &[Segment],
        mut room: u32,
    ) {
        self.post(daemon, segments, true, |named| {
            for segment in &mut *named {
                segment.length = segment.length.min(room);
                room -= segment.length;
            }
            Message::request(Op::Receive, &Post::receive(queue, id, named)).with_flags(flags)
        });
    }

    /// There must be no more segments than fit.
    fn translate(&self, segments: &[Segment], for_writing: bool) -> Segments {
        let (table, mut named) = (self.0.lock(), Segments::default());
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
