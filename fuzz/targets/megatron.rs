//! Megatron's index and its tokens.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| forebay_fuzz::read_parts(&["a.idx", "a.bin"], "a.idx", bytes));
