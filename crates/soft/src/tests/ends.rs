//! What the cases do with the two ends.

use std::time::{Duration, Instant};

use fabric::{Completion, CompletionQueue};

use crate::testing::End;

/// Services the ports until the queue has a completion.
pub fn next(ends: &[End], queue: &dyn CompletionQueue) -> Completion {
    let start = Instant::now();
    loop {
        if let Some(completion) = queue.poll() {
            return completion;
        }
        assert!(
            start.elapsed() < Duration::from_secs(30),
            "no completion came"
        );
        for end in ends {
            end.service();
        }
    }
}

pub fn fill(end: &End, offset: usize, length: usize, seed: usize) -> Vec<u8> {
    let bytes: Vec<u8> = (0..length)
        .map(|index| ((index + seed) % 251) as u8 + 1)
        .collect();
    end.buffer.write(offset, &bytes);
    bytes
}

pub fn holds(end: &End, offset: usize, expected: &[u8]) -> bool {
    let mut actual = vec![0; expected.len()];
    end.buffer.read(offset, &mut actual);
    actual == expected
}
