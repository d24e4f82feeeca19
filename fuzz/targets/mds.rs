//! Mosaic's shards.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| forebay_fuzz::read_as("shard.00000.mds", bytes));
