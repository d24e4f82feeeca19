//! The tables and summaries that lie with recordings.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| forebay_fuzz::sidecars(bytes));
