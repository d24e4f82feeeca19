//! A mapped file.
#![allow(unsafe_code)]

use std::fs::File;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use memmap2::{Advice, Mmap, MmapOptions};
use rustix::process::{Resource, getrlimit};

use super::Storage;
use super::faults::Enrolled;
use super::watch::Watch;
use crate::Result;

static MAPPED_BYTES: AtomicU64 = AtomicU64::new(0);

/// The first field is dropped first, since it refers to the other two.
pub(super) struct Mapping {
    _enrolled: Enrolled,
    map: Mmap,
    _watch: Arc<Watch>,
}

impl Mapping {
    /// `None` where the file cannot be mapped, or the process has mapped enough.
    pub fn new(file: &File, watch: &Arc<Watch>) -> Option<Self> {
        // Under a bound on the address space, most of it is left for memory.
        let (size, room) = (watch.stamp.size, getrlimit(Resource::As).current.map_or(u64::MAX, |most| most / 4));
        (size > 0 && MAPPED_BYTES.load(Ordering::Relaxed).saturating_add(size) <= room).then_some(())?;
        // SAFETY: the mapping is read-only, and its bytes are only copied or parsed with bounds checks. What is read
        // while the file changes is thrown away, once its `Watch` has been looked at.
        let map = unsafe { MmapOptions::new().len(size as usize).map(file) }.ok()?;
        // SAFETY: both are kept beside the result, and neither moves with its owner.
        let enrolled = unsafe { Enrolled::new(map.as_ptr_range(), false, &watch.is_bad) }?;
        MAPPED_BYTES.fetch_add(size, Ordering::Relaxed);
        Some(Self { _enrolled: enrolled, map, _watch: watch.clone() })
    }
}

impl Storage for Mapping {
    fn size(&self) -> u64 {
        self.map.len() as u64
    }

    fn read_at(&self, offset: u64, to: &mut [u8]) -> Result<()> {
        to.copy_from_slice(&self.map[offset as usize..][..to.len()]);
        Ok(())
    }

    fn resident(&self) -> Option<&[u8]> {
        Some(&self.map)
    }

    fn lends(&self) -> bool {
        true
    }

    fn is_mapped(&self) -> bool {
        true
    }

    fn advise(&self, offset: u64, len: u64) {
        let _ = self.map.advise_range(Advice::WillNeed, offset as usize, len as usize);
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        MAPPED_BYTES.fetch_sub(self.size(), Ordering::Relaxed);
    }
}
