//! A byte stream through shared memory, with one writer and one reader.
//!
//! Each end keeps its own position privately and takes the other's only as a count, which it
//! clamps. So a client that scribbles here can only garble its own messages.

use std::cell::UnsafeCell;
use std::ptr;
use std::sync::atomic::Ordering::{Acquire, Release};

use sys::sync::{AtomicU32, Padded};

/// `BYTES` is a power of 2.
#[repr(C)]
pub struct Stream<const BYTES: usize> {
    written: Padded<AtomicU32>,
    read: Padded<AtomicU32>,
    bytes: UnsafeCell<[u8; BYTES]>,
}

// SAFETY: the bytes are only copied, and any value of them is valid.
unsafe impl<const BYTES: usize> Sync for Stream<BYTES> {}

#[derive(Default)]
pub struct Writer {
    position: u32,
    /// Known room, which saves a look at the reader's cache line.
    room: usize,
}

#[derive(Default)]
pub struct Reader {
    position: u32,
}

impl<const BYTES: usize> Stream<BYTES> {
    /// Writes as much as there is room for.
    pub fn write(&self, writer: &mut Writer, bytes: &[u8]) -> usize {
        if writer.room < bytes.len() {
            let unread = writer.position.wrapping_sub(self.read.load(Acquire));
            writer.room = BYTES.saturating_sub(unread as usize);
        }
        let length = bytes.len().min(writer.room);
        if length > 0 {
            for (ring, part) in self.spans(writer.position, length) {
                let part = &bytes[part];
                // SAFETY: `spans` stays inside the ring, into which no slice points.
                unsafe { ptr::copy_nonoverlapping(part.as_ptr(), ring, part.len()) };
            }
            writer.room -= length;
            writer.position = writer.position.wrapping_add(length as u32);
            self.written.store(writer.position, Release);
        }
        length
    }

    /// Reads as much as has been written.
    pub fn read(&self, reader: &mut Reader, into: &mut [u8]) -> usize {
        let unread = self.written.load(Acquire).wrapping_sub(reader.position);
        let length = into.len().min(unread as usize).min(BYTES);
        if length > 0 {
            for (ring, part) in self.spans(reader.position, length) {
                let part = &mut into[part];
                // SAFETY: `spans` stays inside the ring, into which no slice points.
                unsafe { ptr::copy_nonoverlapping(ring, part.as_mut_ptr(), part.len()) };
            }
            reader.position = reader.position.wrapping_add(length as u32);
            self.read.store(reader.position, Release);
        }
        length
    }

    /// The places of at most `BYTES` bytes, before and after the wrap.
    fn spans(&self, position: u32, length: usize) -> [(*mut u8, std::ops::Range<usize>); 2] {
        let (start, offset) = (self.bytes.get().cast::<u8>(), position as usize % BYTES);
        let first = length.min(BYTES - offset);
        [
            (start.wrapping_add(offset), 0..first),
            (start, first..length),
        ]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stream<const BYTES: usize>() -> Stream<BYTES> {
        Stream {
            written: Padded::default(),
            read: Padded::default(),
            bytes: UnsafeCell::new([0; BYTES]),
        }
    }

    #[cfg(not(loom))]
    #[test]
    fn wild_positions_move_no_more_than_the_ring_holds() {
        let (stream, mut bytes) = (stream::<8>(), [0; 64]);
        for wild in [9, 1 << 31, u32::MAX] {
            stream.written.store(wild, Release);
            assert_eq!(stream.read(&mut Reader::default(), &mut bytes), 8);
            stream.read.store(wild, Release);
            assert!(stream.write(&mut Writer::default(), &bytes) <= 8);
        }
    }

    #[cfg(loom)]
    mod doorbell {
        use loom::sync::Arc;

        use super::*;
        use sys::sync::WaitFlag;

        #[test]
        fn loom_a_sleeping_daemon_finds_the_request_or_is_rung() {
            loom::model(|| {
                let shared = Arc::new((stream::<4>(), WaitFlag::default()));
                let client = shared.clone();
                let client = loom::thread::spawn(move || {
                    let mut writer = Writer::default();
                    [1, 2].map(|byte| client.0.write(&mut writer, &[byte]) == 1 && client.1.lower())
                });
                let (mut reader, mut bytes) = (Reader::default(), [0; 2]);
                let mut taken = shared.0.read(&mut reader, &mut bytes);
                shared.1.raise();
                taken += shared.0.read(&mut reader, &mut bytes[taken..]);
                assert_eq!(bytes[..taken], [1, 2][..taken]);
                assert!(client.join().unwrap().contains(&true) || taken == 2);
            });
        }

        #[test]
        fn loom_a_daemon_with_a_full_stream_finds_room_or_is_rung() {
            loom::model(|| {
                let shared = Arc::new((stream::<2>(), WaitFlag::default()));
                let mut writer = Writer::default();
                assert_eq!(shared.0.write(&mut writer, &[1, 2, 3]), 2);
                let client = shared.clone();
                let client = loom::thread::spawn(move || {
                    client.0.read(&mut Reader::default(), &mut [0]) == 1 && client.1.lower()
                });
                shared.1.raise();
                let written = shared.0.write(&mut writer, &[3]);
                assert!(client.join().unwrap() || written == 1);
            });
        }
    }
}
