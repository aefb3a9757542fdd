//! A proxy-in describes its ring of descriptors to a sender, and writes completion entries into ours.

#![no_main]

use daplomcm_fuzz::{Result, Unstructured, own_ring, peers_rings, scribble};
use fabric::SendFlags;
use proxy::{Entry, Immediate, Kind, Payload, RingKind, Sender, SenderConfig};
use proxy::{Transfer, segment_size};

fn play(input: &mut Unstructured<'_>) -> Result<()> {
    let (theirs, ours) = (peers_rings(input)?, own_ring(input, RingKind::Entries)?);
    let sender = Sender::new(
        theirs.descriptors,
        ours,
        SenderConfig::host(8, input.arbitrary()?),
    );
    let (Ok(mut sender), Some(segment)) = (sender, segment_size(input.arbitrary()?)) else {
        return Ok(());
    };
    let (mut bytes, mut entries, mut sent, mut finished) = ([0; Entry::SIZE], 0, 0, 0);
    while !input.is_empty() {
        if input.arbitrary()? && sender.room() > 0 {
            let transfer = Transfer {
                kind: Kind::Send,
                flags: SendFlags::from_bits_truncate(input.arbitrary()?),
                length: input.arbitrary::<u8>()?.into(),
            };
            let (cut, room) = (transfer.cut(0, segment), input.arbitrary::<bool>()?);
            let payload = Payload {
                bytes: Some(&[0; 255][..cut.length as usize]),
                ..Payload::default()
            };
            let posted = sender.send(&cut, payload, sent, |_| room.then_some(()).ok_or(()));
            sent += u32::from(posted.is_ok());
            continue;
        }
        scribble(input, &mut bytes)?;
        entries += 1;
        let immediate = Immediate::decode(input.arbitrary()?);
        let slot = immediate.map_or((entries % ours.slots()) as u16, |immediate| immediate.slot);
        if sender.take_entry(slot, &Entry::decode(bytes)).is_err() {
            break;
        }
        while let Some((tag, _)) = sender.finished() {
            assert_eq!(tag, finished);
            finished += 1;
        }
    }
    // Every segment comes back once, and in order.
    assert!(sender.abandon().eq(finished..sent));
    Ok(())
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let _ = play(&mut Unstructured::new(bytes));
});
