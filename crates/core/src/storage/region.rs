//! A range of stored bytes.

use std::borrow::Cow;
use std::ops::{Deref, Range};
use std::sync::Arc;

use super::Storage;
use super::backends::Memory;
use crate::{Buffer, Bytes, Context, Error, Result};

/// Reads larger than this are cut into parts of this size, for idle threads to share.
const PART: usize = 2 << 20;
/// The system heeds no more of one piece of advice than its device takes at once.
const ADVISED: u64 = 512 << 10;

/// A range of some [`Storage`], which it keeps open. Every access is checked against the range.
#[derive(Clone)]
pub struct Region {
    storage: Arc<dyn Storage>,
    start: u64,
    size: u64,
}

impl Region {
    /// All of `storage`.
    pub fn new(storage: impl Storage + 'static) -> Self {
        Self { size: storage.size(), start: 0, storage: Arc::new(storage) }
    }

    /// Bytes that stay in memory anyway, and of which users may hold views.
    pub fn lasting(bytes: impl Deref<Target = [u8]> + Send + Sync + 'static) -> Self {
        Self::new(Memory { bytes, lends: true })
    }

    /// Bytes that are in memory only for the moment, and of which users get copies.
    pub fn passing(bytes: impl Deref<Target = [u8]> + Send + Sync + 'static) -> Self {
        Self::new(Memory { bytes, lends: false })
    }

    /// The number of bytes.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// Fails unless `len` bytes at `offset` are there.
    #[inline]
    pub fn check(&self, offset: u64, len: u64) -> Result<()> {
        let end = offset.saturating_add(len);
        if end <= self.size {
            return Ok(());
        }
        Err(Error::damaged(format_args!("the data ends after {} bytes, where {end} are needed", self.size)))
    }

    /// The `len` bytes at `offset`, as a region.
    pub fn slice(&self, offset: u64, len: u64) -> Result<Self> {
        self.check(offset, len)?;
        Ok(Self { storage: self.storage.clone(), start: self.start + offset, size: len })
    }

    /// The bytes, if they are in the address space.
    #[inline]
    pub fn resident(&self) -> Option<&[u8]> {
        Some(&self.storage.resident()?[self.start as usize..][..self.size as usize])
    }

    /// Has the system fetch what there is of `range` from the disk, and does not wait for that.
    pub(crate) fn advise(&self, range: Range<u64>) {
        let end = range.end.min(self.size);
        for start in (range.start..end).step_by(ADVISED as usize) {
            self.storage.advise(self.start + start, ADVISED.min(end - start));
        }
    }

    /// As [`Storage::is_remote`].
    pub fn is_remote(&self) -> bool {
        self.storage.is_remote()
    }

    /// As [`Storage::fetch`], for what there is of `range`.
    pub fn fetch(&self, range: Range<u64>) -> u64 {
        self.storage.fetch(self.start + range.start.min(self.size)..self.start + range.end.min(self.size))
    }

    pub(crate) fn is_mapped(&self) -> bool {
        self.storage.is_mapped()
    }

    /// Fills `to` from `offset`.
    #[inline]
    pub fn read_at(&self, offset: u64, to: &mut [u8]) -> Result<()> {
        self.check(offset, to.len() as u64)?;
        self.storage.read_at(self.start + offset, to)
    }

    /// As [`read_at`](Self::read_at), but idle threads share in a large read, and a small one fetches the next.
    #[inline]
    pub fn read_shared(&self, offset: u64, to: &mut [u8], cx: &mut Context) -> Result<()> {
        self.check(offset, to.len() as u64)?;
        if to.len() >= 2 * PART {
            let parts = to.chunks_mut(PART).enumerate();
            return cx.split(parts, |(i, part)| self.read_at(offset + (i * PART) as u64, part));
        }
        let Some(all) = self.storage.resident() else { return self.storage.read_at(self.start + offset, to) };
        cx.upcoming.fetch_while_copying(&all[(self.start + offset) as usize..][..to.len()], to);
        Ok(())
    }

    /// The `len` bytes at `offset`, for parsing.
    pub fn get(&self, offset: u64, len: u64) -> Result<Cow<'_, [u8]>> {
        self.check(offset, len)?;
        if let Some(bytes) = self.resident() {
            return Ok(Cow::Borrowed(&bytes[offset as usize..][..len as usize]));
        }
        let mut bytes = crate::limits::zeros(len as usize)?;
        self.read_at(offset, &mut bytes)?;
        Ok(Cow::Owned(bytes))
    }

    /// Up to `len` bytes from the start.
    pub fn head(&self, len: u64) -> Result<Cow<'_, [u8]>> {
        self.get(0, len.min(self.size))
    }

    /// A view that users may hold, if the storage lends one.
    pub fn lend(self) -> Option<Bytes> {
        self.storage.lends().then(|| Bytes::view(self))
    }

    /// A view that users may hold, or else a copy.
    pub fn lend_or_copy(self) -> Result<Bytes> {
        if self.storage.lends() { Ok(Bytes::view(self)) } else { self.copy() }
    }

    /// The bytes in memory, by the cheapest way. A small part of a passing block is copied, so as not to keep it all.
    pub fn into_bytes(self) -> Result<Bytes> {
        if self.resident().is_some() && (self.storage.lends() || self.size >= self.storage.size() / 2) {
            Ok(Bytes::view(self))
        } else {
            self.copy()
        }
    }

    fn copy(&self) -> Result<Bytes> {
        let mut buffer = Buffer::zeroed(self.size as usize)?;
        self.read_at(0, &mut buffer)?;
        Ok(buffer.into())
    }
}

/// Reads a region from its start. A failure is an [`Error`](crate::Error) within the `io::Error`.
pub struct Reader(Region, u64);

impl Reader {
    /// Wraps `region`.
    pub fn new(region: Region) -> Self {
        Self(region, 0)
    }
}

impl std::io::Read for Reader {
    fn read(&mut self, to: &mut [u8]) -> std::io::Result<usize> {
        let len = (self.0.size() - self.1).min(to.len() as u64);
        self.0.read_at(self.1, &mut to[..len as usize]).map_err(std::io::Error::other)?;
        self.1 += len;
        Ok(len as usize)
    }
}
