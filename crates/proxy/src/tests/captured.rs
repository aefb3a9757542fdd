//! The ring traffic of dapl 2.1.10, replayed: ours must match it field for field.

use std::collections::HashMap;

use super::*;
use cm::captures::{self, CapturedMessage};

#[derive(Debug, PartialEq)]
struct Write {
    target: RemoteAddress,
    immediate: Immediate,
    bytes: Vec<u8>,
}

impl Write {
    fn captured(line: &CapturedMessage) -> Self {
        Self {
            target: RemoteAddress {
                address: line.number("addr"),
                key: Key(line.number("rkey") as u32),
            },
            immediate: Immediate::decode((line.number("imm") as u32).to_be()).unwrap(),
            bytes: line.bytes.clone(),
        }
    }

    fn of(post: Post<'_>) -> Self {
        Self {
            target: post.target,
            immediate: Immediate::decode(post.immediate.encode()).unwrap(),
            bytes: post.bytes.to_vec(),
        }
    }

    fn ring(&self) -> Ring {
        let stride = self.immediate.kind.stride();
        let mut start = self.target;
        start.address -= u64::from(self.immediate.slot) * u64::from(stride);
        Ring::new(start, stride, 512)
    }

    fn descriptor(&self) -> Descriptor {
        Descriptor::decode(self.bytes[..].try_into().unwrap()).unwrap()
    }

    /// Zeros the fields of a descriptor that are leftovers or opaque.
    fn tidied(mut self) -> Self {
        let descriptor = self.descriptor();
        let used = descriptor.inline_payload().map_or(0, <[u8]>::len);
        let leftovers = if descriptor.kind == Kind::Send {
            20..36
        } else {
            20..24
        };
        for range in [leftovers, 120..128, 160 + used..256] {
            self.bytes[range].fill(0);
        }
        self
    }
}

/// One direction of one connection.
#[derive(Default)]
struct Stream {
    by_daemon: bool,
    descriptors: Vec<Write>,
    entries: Vec<Write>,
}

fn streams_of(file: &str) -> impl Iterator<Item = Stream> {
    let mut streams: HashMap<Key, Stream> = HashMap::new();
    let mut ring_of_id = HashMap::new();
    for line in captures::read(file, "write_imm") {
        let write = Write::captured(&line);
        if write.immediate.kind == RingKind::Descriptors {
            ring_of_id.insert(write.descriptor().id, write.target.key);
            let stream = streams.entry(write.target.key).or_default();
            stream.by_daemon = line.sender == "daemon";
            stream.descriptors.push(write);
        } else {
            let id = u64::from_be_bytes(write.bytes[..8].try_into().unwrap());
            let stream = streams.get_mut(&ring_of_id[&id]).unwrap();
            stream.entries.push(write);
        }
    }
    streams.into_values()
}

fn streams() -> Vec<Stream> {
    let all: Vec<_> = captures::FILES.into_iter().flat_map(streams_of).collect();
    // One direction in the three captures with a host, and both between two cards.
    assert_eq!(all.len(), 5);
    all
}

#[test]
fn our_proxy_in_answers_the_captured_descriptors_with_the_captured_entries() {
    for stream in streams() {
        let mut receiver = Receiver::<()>::new(stream.descriptors[0].ring());
        receiver.answer_into(stream.entries[0].ring()).unwrap();
        let mut ours = Vec::new();
        for write in &stream.descriptors {
            let bytes = write.bytes[..].try_into().unwrap();
            receiver.accept(write.immediate.slot, bytes).unwrap();
            receiver.settle(Status::Success);
            let Ok(()) = receiver.answer(|post| {
                ours.push(Write::of(post));
                Ok::<_, Infallible>(())
            });
        }
        assert_eq!(ours, stream.entries);
    }
}

#[test]
fn our_senders_write_the_captured_descriptors() {
    for stream in streams() {
        let mut config = SenderConfig::host(512, false);
        let first = &stream.descriptors[0];
        let by_daemon = stream.by_daemon;
        if by_daemon {
            (config.origin, config.signal_rate) = (Origin::Daemon { eager: true }, 1);
        }
        let mut sender = Sender::new(first.ring(), stream.entries[0].ring(), config).unwrap();
        let mut entries = stream.entries.iter().peekable();
        for theirs in stream.descriptors {
            let captured = theirs.descriptor();
            let seen =
                |entry: &&Write| u32::from(entry.immediate.slot) <= captured.entries_consumed;
            while let Some(write) = entries.next_if(seen) {
                let entry = Entry::decode(write.bytes[..].try_into().unwrap());
                sender.take_entry(write.immediate.slot, &entry).unwrap();
                assert_eq!(sender.finished(), Some(((), Status::Success)));
                while sender.finished().is_some() {}
            }
            let transfer = Transfer {
                kind: captured.kind,
                flags: SendFlags::from_bits_truncate(captured.send_flags),
                length: captured.length(),
            };
            let payload = Payload {
                source: captured.sources[0].start,
                bytes: captured.inline_payload(),
                from_message: by_daemon,
                urgent: false,
            };
            let Ok(()) = sender.send(&transfer.cut(0, 1 << 17), payload, (), |post| {
                assert_eq!(Write::of(post).tidied(), theirs.tidied());
                Ok::<_, Infallible>(())
            });
        }
    }
}
