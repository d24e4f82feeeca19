//! JPEG, whose crops must be those of the whole.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| forebay_fuzz::jpeg(bytes));
