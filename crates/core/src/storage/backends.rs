//! The three ways to hold a file: by a descriptor, mapped, or in memory.

use std::fs::File;
use std::io::ErrorKind::UnexpectedEof;
use std::ops::Deref;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};

use memmap2::{Mmap, MmapOptions};

use super::{Region, Storage};
use crate::{Buffer, Error, Result};

/// Half of Linux's default bound on a process's mappings. Views that users hold count, so past it files are read.
const MOST_MAPPINGS: usize = 32_768;
static MAPPINGS: AtomicUsize = AtomicUsize::new(0);

/// The error for a file that is no longer the one that was opened.
pub(super) fn changed(path: &Path) -> Error {
    Error::format("the file has changed since it was opened. Open the dataset again.").in_file(path)
}

/// An open file.
pub(super) struct Descriptor {
    pub file: File,
    pub size: u64,
    pub path: PathBuf,
}

impl Descriptor {
    /// Maps the file and closes it. Where that is not possible, its bytes are lent from memory, or it stays open.
    #[allow(unsafe_code)]
    pub fn into_mapping(self) -> Result<Region> {
        if self.size > 0 && MAPPINGS.load(Ordering::Relaxed) < MOST_MAPPINGS {
            // SAFETY: the mapping is read-only, and its bytes are only copied or parsed with bounds checks. That the
            // file is not rewritten meanwhile is the condition of mapping it, which the docs state.
            if let Ok(map) = unsafe { MmapOptions::new().len(self.size as usize).map(&self.file) } {
                MAPPINGS.fetch_add(1, Ordering::Relaxed);
                return Ok(Region::new(Memory { bytes: Mapping(map), lends: true }));
            }
        }
        if self.size <= 1 << 20 { self.into_memory() } else { Ok(Region::new(self)) }
    }

    /// Reads the file and closes it.
    pub fn into_memory(self) -> Result<Region> {
        const PART: usize = 32 << 20;
        let mut bytes = Buffer::zeroed(self.size as usize).map_err(|error| error.in_file(&self.path))?;
        crate::parallel::map(bytes.chunks_mut(PART).enumerate(), |(i, to)| self.read_at((i * PART) as u64, to))?;
        Ok(Region::new(Memory { bytes, lends: true }))
    }
}

impl Storage for Descriptor {
    fn size(&self) -> u64 {
        self.size
    }

    fn read_at(&self, offset: u64, to: &mut [u8]) -> Result<()> {
        self.file.read_exact_at(to, offset).map_err(|error| match error.kind() {
            UnexpectedEof => changed(&self.path),
            _ => Error::io(error, &self.path),
        })
    }
}

struct Mapping(Mmap);

impl Deref for Mapping {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        MAPPINGS.fetch_sub(1, Ordering::Relaxed);
    }
}

/// Bytes in the address space.
pub(super) struct Memory<T> {
    pub bytes: T,
    pub lends: bool,
}

impl<T: Deref<Target = [u8]> + Send + Sync> Storage for Memory<T> {
    fn size(&self) -> u64 {
        self.bytes.len() as u64
    }

    fn read_at(&self, offset: u64, to: &mut [u8]) -> Result<()> {
        to.copy_from_slice(&self.bytes[offset as usize..][..to.len()]);
        Ok(())
    }

    fn resident(&self) -> Option<&[u8]> {
        Some(&self.bytes)
    }

    fn lends(&self) -> bool {
        self.lends
    }
}
