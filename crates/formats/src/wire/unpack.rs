//! Bytes that are compressed as one piece.

use std::io::Read;

use forebay_core::{Error, Result, limits};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Packing {
    Gzip,
    Zlib,
    Zstd,
    Brotli,
    Bzip2,
    Lz4Frame,
    Snappy,
}

fn failed(packing: Packing, error: impl std::fmt::Display) -> Error {
    Error::damaged(format_args!("it cannot be unpacked as {packing:?} ({error})"))
}

impl Packing {
    /// What `packed` holds, which is `size` bytes if that is known.
    pub fn unpack(self, packed: &[u8], size: Option<u64>) -> Result<Vec<u8>> {
        size.map(|size| limits::check_unpacking(packed.len() as u64, size)).transpose()?;
        let mut reader: Box<dyn Read> = match self {
            Self::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(packed)),
            Self::Zlib => Box::new(flate2::bufread::ZlibDecoder::new(packed)),
            Self::Zstd if let Some(size) = size => {
                let mut bytes = limits::zeros(size as usize)?;
                let len = zstd::bulk::decompress_to_buffer(packed, &mut bytes).map_err(|error| failed(self, error))?;
                return if len == bytes.len() { Ok(bytes) } else { Err(failed(self, "it is too short")) };
            }
            Self::Zstd => Box::new(zstd::Decoder::with_buffer(packed).map_err(|error| failed(self, error))?),
            Self::Brotli => Box::new(brotli::Decompressor::new(packed, 64 << 10)),
            Self::Bzip2 => Box::new(bzip2::bufread::MultiBzDecoder::new(packed)),
            Self::Lz4Frame => Box::new(lz4_flex::frame::FrameDecoder::new(packed)),
            Self::Snappy => {
                let len = snap::raw::decompress_len(packed).map_err(|error| failed(self, error))?;
                limits::check_unpacking(packed.len() as u64, len as u64)?;
                let bytes = snap::raw::Decoder::new().decompress_vec(packed).map_err(|error| failed(self, error))?;
                Box::new(std::io::Cursor::new(bytes))
            }
        };
        // Memory grows with what is really there.
        let mut bytes = Vec::new();
        loop {
            let step = size.map_or(u64::MAX, |size| size + 1 - bytes.len() as u64).min(bytes.len().max(1 << 20) as u64);
            limits::check_unpacking(packed.len() as u64, bytes.len() as u64)?;
            let room = bytes.len() + step as usize;
            limits::make_room(&mut bytes, room)?;
            let read = reader.by_ref().take(step).read_to_end(&mut bytes).map_err(|error| failed(self, error))?;
            match size.map(|size| (bytes.len() as u64).cmp(&size)) {
                Some(std::cmp::Ordering::Greater) => return Err(failed(self, "it is too long")),
                Some(std::cmp::Ordering::Less) if (read as u64) < step => return Err(failed(self, "it is too short")),
                _ if (read as u64) < step => return Ok(bytes),
                _ => {}
            }
        }
    }
}
