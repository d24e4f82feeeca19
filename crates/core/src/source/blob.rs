//! The bytes of one cell, on their way up from a format.

use std::borrow::Cow;

use crate::storage::Region;
use crate::{Buffer, Bytes, Context, DType, Output, Result};

/// Bytes that have not been copied yet.
#[derive(Clone, Copy)]
pub enum Blob<'a> {
    /// A region, an offset and a length.
    Stored(&'a Region, u64, u64),
    /// Bytes that are in memory for the moment.
    Memory(&'a [u8]),
}

impl<'a> Blob<'a> {
    /// All of `region`.
    pub fn of(region: &'a Region) -> Self {
        Self::Stored(region, 0, region.size())
    }

    /// `part` of something that was read from `region`: as a place there, unless it had to be copied out.
    #[inline]
    pub fn within(region: &'a Region, part: &'a [u8]) -> Self {
        match region.resident() {
            Some(all) if all.as_ptr_range().contains(&part.as_ptr()) => {
                Self::Stored(region, (part.as_ptr().addr() - all.as_ptr().addr()) as u64, part.len() as u64)
            }
            _ => Self::Memory(part),
        }
    }

    /// The number of bytes.
    #[inline]
    pub fn size(self) -> u64 {
        match self {
            Self::Stored(_, _, len) => len,
            Self::Memory(bytes) => bytes.len() as u64,
        }
    }

    /// All but the first `len` bytes, which are there.
    #[must_use]
    pub fn after(self, len: u64) -> Self {
        match self {
            Self::Stored(region, offset, all) => Self::Stored(region, offset + len, all - len),
            Self::Memory(bytes) => Self::Memory(&bytes[len as usize..]),
        }
    }

    /// Up to `len` bytes from the start.
    pub fn head(self, len: u64) -> Result<Cow<'a, [u8]>> {
        match self {
            Self::Stored(region, offset, all) => region.get(offset, len.min(all)),
            Self::Memory(bytes) => Ok(Cow::Borrowed(&bytes[..len.min(self.size()) as usize])),
        }
    }

    /// The bytes, for parsing.
    pub fn get(self) -> Result<Cow<'a, [u8]>> {
        self.head(u64::MAX)
    }

    /// The bytes as a region.
    pub fn to_region(self) -> Result<Region> {
        match self {
            Self::Stored(region, offset, len) => region.slice(offset, len),
            Self::Memory(bytes) => Ok(Region::passing(bytes.to_vec())),
        }
    }

    /// The bytes as a value's.
    pub fn to_bytes(self) -> Result<Bytes> {
        match self {
            Self::Stored(region, offset, len) => region.slice(offset, len)?.into_bytes(),
            Self::Memory(bytes) => Buffer::copy_of(bytes).map(Into::into),
        }
    }

    /// Hands `out` the bytes as an array, which must be exactly as large.
    #[inline]
    pub fn deliver_as(
        self,
        layout: (DType, &[usize]),
        field: usize,
        out: &mut dyn Output,
        cx: &mut Context,
    ) -> Result<()> {
        match self {
            Self::Stored(region, offset, _) => out.stored(field, layout, (region, offset), cx),
            Self::Memory(bytes) => out.fill(field, layout, cx, |to, _| {
                to.copy_from_slice(bytes);
                Ok(())
            }),
        }
    }
}
