//! URLs, and the indexes that lie beside shards.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| forebay_fuzz::stores(bytes));
