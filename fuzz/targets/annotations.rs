//! The files of COCO, YOLO and VOC.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| forebay_fuzz::annotations(bytes));
