//! What a port can have.

use fabric::Limits;
use sys::error::{Error, ErrorKind, Result};

use crate::local::completions::QUEUE_BITS;
use crate::local::published::{KEY_BITS, QUEUE_NUMBER_BITS};
use crate::local::segments::MOST_SEGMENTS;
use crate::request::LONGEST_TRANSFER;

pub const LIMITS: Limits = Limits {
    domains: 1 << 20,
    regions: 1 << KEY_BITS,
    region_bytes: 1 << 56,
    windows: 1 << KEY_BITS,
    completion_queues: 1 << QUEUE_BITS,
    completion_depth: 1 << 22,
    queue_pairs: 1 << QUEUE_NUMBER_BITS,
    queue_depth: 1 << 14,
    segments: MOST_SEGMENTS as u32,
    read_segments: MOST_SEGMENTS as u32,
    message_bytes: LONGEST_TRANSFER,
    reads_in: 128,
    reads_out: 128,
    shared_queues: 1 << 16,
    shared_queue_depth: 1 << 16,
    shared_queue_segments: MOST_SEGMENTS as u32,
    atomics: true,
    deepens_queue_pairs: true,
};

pub fn within(what: &str, asked: u32, limit: u32) -> Result<()> {
    if asked <= limit {
        return Ok(());
    }
    Err(Error::new(
        ErrorKind::Invalid,
        format!("{what} of {asked} is above the limit of {limit}"),
    ))
}
