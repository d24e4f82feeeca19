//! What is done to the bytes of a chunk.

use forebay_core::{Error, Result, limits};
use serde_json::Value as Json;

use super::metadata::unread;
use crate::wire::blosc;
use crate::wire::unpack::Packing;

#[derive(Clone, Copy)]
pub enum Codec {
    Packed(Packing),
    Blosc,
    /// The size, and then one block.
    Lz4,
    /// With the bytes of a number.
    Shuffle(usize),
    Crc32c,
}

impl Codec {
    pub fn parse(name: &str, settings: &Json) -> Result<Self> {
        Ok(match name {
            "gzip" => Self::Packed(Packing::Gzip),
            "zlib" => Self::Packed(Packing::Zlib),
            "zstd" => Self::Packed(Packing::Zstd),
            "bz2" => Self::Packed(Packing::Bzip2),
            "blosc" => Self::Blosc,
            "lz4" => Self::Lz4,
            "shuffle" => Self::Shuffle(settings["elementsize"].as_u64().unwrap_or(4).max(1) as usize),
            "crc32c" if settings["location"] != "start" => Self::Crc32c,
            _ => return Err(unread(format_args!("the codec {name:?}"))),
        })
    }

    /// What it was given, which was `size` bytes if that is known.
    pub fn undo(self, mut bytes: Vec<u8>, size: Option<u64>) -> Result<Vec<u8>> {
        match self {
            Self::Packed(packing) => packing.unpack(&bytes, size),
            Self::Blosc => blosc::unpack(&bytes, size),
            Self::Lz4 => {
                let bad = || Error::damaged("it cannot be unpacked as LZ4");
                let (len, block) =
                    bytes.split_first_chunk().map(|(len, rest)| (u32::from_le_bytes(*len), rest)).ok_or_else(bad)?;
                limits::check_unpacking(block.len() as u64, len.into())?;
                lz4_flex::block::decompress(block, len as usize).map_err(|_| bad())
            }
            Self::Shuffle(size) => {
                let mut plain = limits::zeros(bytes.len())?;
                blosc::unshuffle(&bytes, size, &mut plain);
                Ok(plain)
            }
            Self::Crc32c => {
                let is_sound =
                    bytes.split_last_chunk().is_some_and(|(own, sum)| crc_fast::crc32_iscsi(own).to_le_bytes() == *sum);
                bytes.truncate(bytes.len().saturating_sub(4));
                if is_sound { Ok(bytes) } else { Err(Error::damaged("it fails its checksum")) }
            }
        }
    }
}
