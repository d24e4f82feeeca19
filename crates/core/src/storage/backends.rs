//! Two ways to hold a file: by a descriptor, or in memory.

use std::fs::File;
use std::io::ErrorKind::UnexpectedEof;
use std::ops::Deref;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use super::local::retried;
use super::watch::changed;
use super::{Region, Storage};
use crate::{Buffer, Error, Result};

/// An open file.
pub(super) struct Descriptor {
    pub file: File,
    pub size: u64,
    pub path: PathBuf,
}

/// All of `file`, in memory.
pub(super) fn loaded(file: &Region) -> Result<Region> {
    const PART: usize = 32 << 20;
    let mut bytes = Buffer::zeroed(file.size() as usize)?;
    crate::parallel::map(bytes.chunks_mut(PART).enumerate(), |(i, to)| file.read_at((i * PART) as u64, to))?;
    Ok(Region::lasting(bytes))
}

impl Storage for Descriptor {
    fn size(&self) -> u64 {
        self.size
    }

    fn read_at(&self, offset: u64, to: &mut [u8]) -> Result<()> {
        retried(|| self.file.read_exact_at(to, offset)).map_err(|error| match error.kind() {
            UnexpectedEof => changed(&self.path),
            _ => Error::io(error, &self.path),
        })
    }

    fn advise(&self, offset: u64, len: u64) {
        advise(&self.file, offset, len);
    }
}

/// As [`Storage::advise`].
pub(super) fn advise(file: &File, offset: u64, len: u64) {
    #[cfg(target_os = "linux")]
    let _ = rustix::fs::fadvise(file, offset, std::num::NonZero::new(len), rustix::fs::Advice::WillNeed);
    #[cfg(not(target_os = "linux"))]
    let _ = (file, offset, len);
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
