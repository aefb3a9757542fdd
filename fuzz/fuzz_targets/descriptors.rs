//! A peer describes its ring of entries to proxy-in, and writes descriptors into ours.

#![no_main]

use daplomcm_fuzz::{Result, Unstructured, own_ring, peers_rings, scribble};
use fabric::Status;
use proxy::{Descriptor, Entry, Immediate, Receiver, RingKind};

fn play(input: &mut Unstructured<'_>) -> Result<()> {
    let ring = own_ring(input, RingKind::Descriptors)?;
    let mut receiver = Receiver::<()>::new(ring);
    let (mut bytes, mut arrived, mut answered) = ([0; Descriptor::SIZE], 0, 0);
    while !input.is_empty() {
        match input.int_in_range(0..=4)? {
            0 if answered == 0 => drop(receiver.answer_into(peers_rings(input)?.entries)),
            0 | 1 => {
                scribble(input, &mut bytes)?;
                check(bytes);
                let slot = match Immediate::decode(input.arbitrary()?) {
                    Ok(immediate) => immediate.slot,
                    Err(_) => ((arrived + 1) % ring.slots()) as u16,
                };
                if receiver.accept(slot, bytes).is_err() {
                    break;
                }
                arrived += 1;
            }
            2 if receiver.pending(0).is_some() => {
                receiver.settle(*input.choose(&[Status::Success, Status::RemoteAccess])?);
            }
            _ => {
                let room: bool = input.arbitrary()?;
                let _ = receiver.answer(|post| {
                    assert!(Entry::decode(post.bytes.try_into().unwrap()).slot() < ring.slots());
                    answered += u32::from(room);
                    room.then_some(()).ok_or(())
                });
            }
        }
        assert!(answered <= arrived);
        assert!(receiver.states().count() < ring.slots() as usize);
    }
    Ok(())
}

fn check(bytes: [u8; Descriptor::SIZE]) {
    if let Ok(descriptor) = Descriptor::decode(bytes) {
        let lengths = descriptor.filled_sources().map(|it| u64::from(it.length));
        let length: u64 = lengths.sum();
        assert_eq!(u64::from(descriptor.length()), length);
        let inline = descriptor.inline_payload();
        assert!(inline.is_none_or(|payload| payload.len() as u64 == length));
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let _ = play(&mut Unstructured::new(bytes));
});
