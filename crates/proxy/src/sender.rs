//! The sending half: slots, credits, and which descriptors ask for an entry.

use super::descriptor::{Descriptor, Flags, INLINE_LIMIT, Source};
use super::entry::Entry;
use super::outstanding::Outstanding;
use super::ring::{Immediate, Post, ProtocolViolation, Ring, RingKind};
use super::transfer::{Cut, Kind};
use fabric::{RemoteAddress, SendFlags, Status};

const VERBS_INLINE: u32 = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    Host,
    /// An eager daemon has completed a request by the time that its entry comes.
    Daemon {
        eager: bool,
    },
}

#[derive(Clone, Copy, Debug)]
pub struct SenderConfig {
    pub origin: Origin,
    /// A slot whose number is a multiple of this asks for an entry. Not 0.
    pub signal_rate: u32,
    pub inline: bool,
    /// The slots of the sender's outbox, a power of two. Fewer than this are ever in flight.
    pub slots: u32,
    /// The peer is not the original: it takes a send in segments, and tells of its client's death.
    pub peer_is_ours: bool,
}

impl SenderConfig {
    pub fn host(slots: u32, peer_is_ours: bool) -> Self {
        Self {
            origin: Origin::Host,
            signal_rate: 5,
            inline: true,
            slots,
            peer_is_ours,
        }
    }
}

/// Where a segment's bytes are.
#[derive(Clone, Copy, Debug, Default)]
pub struct Payload<'a> {
    /// Readable by the peer until the segment is answered, even if it goes inline: the original
    /// before 2.1.7 always reads, and so does a daemon with `proxy_inline 0`. For a read or an
    /// atomic, the peer writes the result here.
    pub source: RemoteAddress,
    /// A copy of the bytes. It is used if the sender [`inlines`](Sender::inlines) that many.
    pub bytes: Option<&'a [u8]>,
    /// The daemon's client passed the bytes inside its message.
    pub from_message: bool,
    /// The sender may not go on until this segment is answered, so it must ask for an entry.
    pub urgent: bool,
}

/// Keeps a `T` for each segment in flight, and gives it back when the segment is answered.
pub struct Sender<T> {
    config: SenderConfig,
    descriptors: Ring,
    entries: Ring,
    window: usize,
    entries_consumed: u16,
    in_flight: Outstanding<T>,
    /// How many of the oldest in flight are answered, and the status of the last of them.
    answered: (usize, Status),
    peer_has_died: bool,
}

impl<T> Sender<T> {
    /// `descriptors` is the peer's ring, and `entries` our own.
    pub fn new(
        descriptors: Ring,
        entries: Ring,
        config: SenderConfig,
    ) -> Result<Self, ProtocolViolation> {
        let descriptors = descriptors.checked(RingKind::Descriptors)?;
        // Credit for entries travels only in descriptors. Staying within the entry ring too means
        // that proxy-in can answer all that is in flight without another one.
        let window = descriptors.slots().min(entries.slots()).min(config.slots) as usize - 1;
        Ok(Self {
            config,
            descriptors,
            entries,
            window,
            entries_consumed: 0,
            in_flight: Outstanding::with_capacity(window),
            answered: (0, Status::Success),
            peer_has_died: false,
        })
    }

    /// How many segments can be sent now.
    pub fn room(&self) -> usize {
        self.window - self.in_flight.len()
    }

    /// Whether every segment has been answered.
    pub fn is_idle(&self) -> bool {
        self.in_flight.is_empty()
    }

    /// Whether a transfer of this kind may be cut into segments.
    pub fn cuts(&self, kind: Kind) -> bool {
        kind != Kind::Send || self.config.peer_is_ours
    }

    /// Whether an entry has said so after the last segment that was sent.
    pub fn peer_has_died(&self) -> bool {
        self.peer_has_died
    }

    pub fn next_slot(&self) -> u16 {
        self.descriptors.after(self.in_flight.upcoming() as u16)
    }

    pub fn inlines(&self, length: u32) -> bool {
        (self.config.inline || length == 0)
            && (length as usize) < INLINE_LIMIT
            && usize::from(self.descriptors.stride()) >= Descriptor::SIZE
    }

    /// Whether `cut`, sent next, asks for an entry even if it is not urgent.
    pub fn signals(&self, cut: &Cut) -> bool {
        let awaited = match self.config.origin {
            Origin::Host => cut.flags.contains(SendFlags::SIGNALLED),
            Origin::Daemon { .. } => cut.last,
        };
        awaited
            || cut.kind.has_result()
            || u32::from(self.next_slot()).is_multiple_of(self.config.signal_rate)
            || self.room() == 1
    }

    /// Hands the descriptor of `cut` to `post`. If that fails, nothing has changed, and the tag comes
    /// back. Panics if there is no [`room`](Self::room).
    pub fn send<E>(
        &mut self,
        cut: &Cut,
        payload: Payload<'_>,
        tag: T,
        post: impl FnOnce(Post<'_>) -> Result<(), E>,
    ) -> Result<(), (E, T)> {
        assert!(self.room() > 0);
        let slot = self.next_slot();
        let descriptor = self.describe(cut, payload);
        let length = Descriptor::SIZE.min(self.descriptors.stride().into());
        let kind = RingKind::Descriptors;
        let posted = post(Post {
            bytes: &descriptor.encode()[..length],
            target: self.descriptors.slot(slot),
            immediate: Immediate { kind, slot },
            outbox_slot: slot,
            signalled: self.config.origin != Origin::Host
                || descriptor.flags.contains(Flags::PROXY_SIGNAL),
        });
        if let Err(error) = posted {
            return Err((error, tag));
        }
        self.in_flight.push(tag);
        Ok(())
    }

    fn describe(&self, cut: &Cut, payload: Payload<'_>) -> Descriptor {
        let signalled = payload.urgent || self.signals(cut);
        let mut awaited = cut.flags.contains(SendFlags::SIGNALLED);
        let mut send_flags = cut.flags.bits();
        let mut flags = Flags::PROXY_IN;
        match self.config.origin {
            Origin::Host => flags |= Flags::DIRECT,
            Origin::Daemon { eager } => {
                flags |= Flags::STAGED;
                awaited &= !eager;
                if signalled {
                    send_flags |= SendFlags::SIGNALLED.bits();
                }
            }
        }
        if payload.from_message {
            flags |= Flags::FROM_MESSAGE;
            send_flags |= VERBS_INLINE;
        }
        flags.set(Flags::CONSUMER_SIGNAL, awaited);
        flags.set(Flags::PROXY_SIGNAL, signalled);
        flags.set(Flags::FIRST, cut.offset == 0);
        flags.set(Flags::LAST, cut.last);
        flags.set(Flags::CONTINUED, cut.kind == Kind::Send && !cut.last);

        let mut inline = [0; INLINE_LIMIT];
        if self.inlines(cut.length)
            && !cut.kind.has_result()
            && let Some(bytes) = payload.bytes.or((cut.length == 0).then_some(&[]))
        {
            inline[..bytes.len()].copy_from_slice(bytes);
            flags |= Flags::INLINE;
        }
        let mut sources = [Source::default(); 4];
        sources[0] = Source {
            start: payload.source,
            length: cut.length,
        };
        Descriptor {
            kind: cut.kind,
            send_flags,
            sources,
            id: u64::from(self.next_slot()) + 1,
            entries_consumed: self.entries_consumed.into(),
            flags,
            payload: inline,
        }
    }

    /// Takes the entry that arrived in `slot` of our ring. Call [`finished`](Self::finished) until
    /// it gives `None` before the next. An entry for a slot that is not in flight finishes nothing.
    pub fn take_entry(&mut self, slot: u16, entry: &Entry) -> Result<(), ProtocolViolation> {
        self.entries.advance(&mut self.entries_consumed, slot)?;
        let is_unasked = self.config.peer_is_ours && entry.slot() == u32::from(self.next_slot());
        if is_unasked && entry.status() == Status::Transport {
            self.answered = (self.in_flight.len(), Status::Success);
            self.peer_has_died = true;
        } else if entry.slot() < self.descriptors.slots() {
            // The first segment goes into slot 1.
            let number = u64::from(entry.slot()).wrapping_sub(1);
            let count = self
                .in_flight
                .covered_by(number, self.descriptors.mask().into());
            self.answered = (count, entry.status());
        }
        Ok(())
    }

    /// The oldest segment, if it is answered. Segments before the one that an entry names have
    /// succeeded. A failure ends the connection.
    pub fn finished(&mut self) -> Option<(T, Status)> {
        let (count, last) = &mut self.answered;
        *count = count.checked_sub(1)?;
        let status = if *count == 0 { *last } else { Status::Success };
        Some((self.in_flight.pop()?, status))
    }

    /// Gives up all that is in flight, oldest first, when the connection has ended.
    pub fn abandon(&mut self) -> impl Iterator<Item = T> {
        self.answered.0 = 0;
        self.in_flight.take(self.in_flight.len())
    }
}
