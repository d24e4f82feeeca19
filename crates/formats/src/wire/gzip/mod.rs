//! Gzip, zlib and zstd streams: one pass over them, random access from checkpoints, and writing on several threads.

mod checkpoints;
mod inflate;
mod repack;
mod scanner;
mod write;

pub use checkpoints::{Checkpoints, inflated_head, recognises};
pub use repack::{head as zstd_head, is_zstd};
pub use scanner::Scanner;
use serde::{Deserialize, Serialize};
pub use write::Writer;

/// How a format compresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Compression {
    None,
    Gzip,
    Zlib,
    Lzma,
    Zstd,
    Lzf,
    Snappy,
    Lz4,
    Brotli,
}
