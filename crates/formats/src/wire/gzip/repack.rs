//! A zstd stream cannot be entered on the way. So its index holds all of it again, in spans that are each compressed
//! by themselves.

use std::io::{self, Read};

use forebay_core::storage::{Reader, Region};
use forebay_core::{Error, Result, limits};

use super::checkpoints::{REPACKED, WORDS};
use crate::wire::u64s;

/// Orders depend on it.
const SPAN: usize = 256 << 10;

pub fn is_zstd(head: &[u8]) -> bool {
    matches!(head, [0x28, 0xB5, 0x2F, 0xFD, ..] | [0x50..=0x5F, 0x2A, 0x4D, 0x18, ..])
}

pub struct Repacker {
    decoder: zstd::Decoder<'static, io::BufReader<Reader>>,
    size: u64,
    /// The last span, and how much of it has been read.
    span: (Vec<u8>, usize),
    points: Vec<[u64; WORDS]>,
    packed: Vec<u8>,
}

fn failed(error: io::Error) -> Error {
    error.downcast().unwrap_or_else(|error| Error::damaged(format_args!("it cannot be unpacked as zstd ({error})")))
}

impl Repacker {
    pub fn new(file: Region) -> Result<Self> {
        let (size, mut decoder) = (file.size(), zstd::Decoder::new(Reader::new(file)).map_err(failed)?);
        // As "zstd --long" needs.
        decoder.window_log_max(31).map_err(failed)?;
        Ok(Self { decoder, size, span: Default::default(), points: Vec::new(), packed: Vec::new() })
    }

    /// Fills some of `to`, and returns how much. Zero is the end.
    pub fn read(&mut self, to: &mut [u8]) -> Result<usize> {
        let (span, read) = &mut self.span;
        if *read == span.len() {
            *read = 0;
            span.clear();
            if self.decoder.by_ref().take(SPAN as u64).read_to_end(span).map_err(failed)? > 0 {
                limits::check_unpacking(self.size, (self.points.len() * SPAN) as u64)?;
                let (packed, len) = (zstd::bulk::compress(span, 1).map_err(failed)?, self.packed.len());
                limits::make_room(&mut self.packed, len + packed.len())?;
                self.packed.extend(packed);
                self.points.push([REPACKED, self.packed.len() as u64, span.len() as u64, 0]);
            }
        }
        let len = (&span[*read..]).read(to).map_err(failed)?;
        *read += len;
        Ok(len)
    }

    pub fn finish(self) -> [Vec<u8>; 2] {
        [u64s::pack(self.points.into_iter().flatten()), self.packed]
    }
}

/// Up to `len` bytes from the start of what a zstd file holds.
pub fn head(file: &Region, len: usize) -> Result<Vec<u8>> {
    let mut head = Vec::new();
    Repacker::new(file.clone())?.decoder.take(len as u64).read_to_end(&mut head).map_err(failed).map(|_| head)
}
