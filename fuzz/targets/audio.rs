//! Sounds of every codec.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| forebay_fuzz::read_as("a.wav", bytes));
