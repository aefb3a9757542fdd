//! A peer on the network sends us frames.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| soft::fuzz_frames(bytes));
