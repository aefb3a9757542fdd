//! The original's MIX messages, for tests.

use std::ops::Range;

use super::header::Direction;
use super::message::Message;

/// Every captured message, but for the bare port number that starts a link.
pub fn captured(files: &[&str]) -> Vec<(Direction, Message)> {
    let lines = files
        .iter()
        .flat_map(|file| cm::captures::read(file, "mix"));
    let decode = |line: cm::captures::CapturedMessage| {
        let direction = match (line.sender.as_str(), line.bytes[2]) {
            ("daemon", 2) => Direction::Reply,
            ("daemon", _) => Direction::Event,
            _ => Direction::Request,
        };
        let message = Message::decode(direction, &line.bytes).unwrap().unwrap();
        assert_eq!(message.bytes(), line.bytes);
        (direction, message)
    };
    (lines.filter(|line| line.bytes.len() != 4).map(decode)).collect()
}

/// The rest of the original's bytes are leftovers.
#[track_caller]
pub fn assert_same(ours: &Message, theirs: &Message, fields: &[Range<usize>]) {
    assert_eq!(ours.bytes().len(), theirs.bytes().len());
    let (op, version_op_and_flags) = (ours.op(), 0..3);
    for field in fields.iter().chain([&version_op_and_flags]) {
        let [ours, theirs] = [ours, theirs].map(|it| &it.bytes()[field.clone()]);
        assert_eq!(ours, theirs, "at {field:?} of {op:?}");
    }
}
