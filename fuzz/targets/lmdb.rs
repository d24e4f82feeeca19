//! LMDB files, and the pickles and messages in them.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| forebay_fuzz::read_as("a.mdb", bytes));
