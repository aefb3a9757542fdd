//! Any bytes as the MIX stream from a client to the daemon, or back.

#![no_main]

use fabric::Segment;
use proxy::mix::*;

/// Reads the body as every kind, since any bytes must be safe as any of them.
fn examine(message: &Message) {
    let _ = (message.status(), message.domain(), message.region().start());
    let post: Post = message.body();
    let _ = post.transfer();
    if let Ok(segments) = post.segments() {
        assert_eq!(Segment::total(segments), u64::from(post.length));
    }
    if let Some(data) = message.inline_data() {
        assert!(data.len() <= INLINE_BYTES && data.len() == post.length as usize);
    }
    for completed in message.body::<Completions>().entries().unwrap_or_default() {
        completed.completion();
    }
    let _ = message.body::<Handshake>().message(cm::Op::Req);
    message.body::<Closed>().reason();
    message.body::<PathAttributes>().settings();
    let open: Open = message.body();
    let _ = (open.name(), open.address());
    let _ = (message.body::<DeviceAttributes>()).describe(&message.body(), &open);
    let _ = Report::length(message);
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let _ = Report::decode(bytes);
    for direction in [Direction::Request, Direction::Reply, Direction::Event] {
        let mut stream = bytes;
        while let Ok(Some(message)) = Message::decode(direction, stream) {
            let (taken, rest) = stream.split_at(Message::needed(direction, stream).unwrap());
            assert_eq!(message.bytes(), taken);
            // A reader that has a part of it asks for more, and never for too much.
            let part = &taken[..taken.len() * 2 / 3];
            let needed = Message::needed(direction, part).unwrap();
            assert!(part.len() < needed && needed <= taken.len());
            examine(&message);
            stream = rest;
        }
    }
});
