//! ZIP and TAR files, plain or under gzip.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| forebay_fuzz::read_as("a.tar", bytes));
