//! A peer on `shm` writes over the rings and tables that it shares with us.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| soft::fuzz(bytes));
