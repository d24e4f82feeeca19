//! BrainVision headers, markers and data.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| forebay_fuzz::read_parts(&["a.vhdr", "a.vmrk", "a.eeg"], "a.vhdr", bytes));
