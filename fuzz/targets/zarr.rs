//! A Zarr array's metadata and its first chunk.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| forebay_fuzz::read_parts(
    &["a.zarr/zarr.json", "a.zarr/c/0/0"],
    "a.zarr",
    bytes
));
