//! Part of a file that several processes fill, mapped.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64};

use memmap2::{MmapOptions, MmapRaw};

use super::Storage;
use super::faults::Enrolled;
use crate::Result;

/// A mapping that may reach beyond the end of its file. Touching a page that is not there sets a flag, and fails the
/// [`guarded`](crate::guarded) work around it. The first field is dropped first, since it refers to the others.
pub struct SharedMapping {
    _enrolled: Enrolled,
    map: MmapRaw,
    _is_lost: Arc<AtomicBool>,
    /// Whether others can cut the file short.
    has_name: bool,
}

impl SharedMapping {
    /// Maps `range` of `file`, which begins with a page.
    pub fn new(
        (file, has_name): (&File, bool),
        range: Range<u64>,
        is_lost: &Arc<AtomicBool>,
        is_writable: bool,
    ) -> io::Result<Self> {
        let mut options = MmapOptions::new();
        options.offset(range.start).len((range.end - range.start) as usize);
        let map = if is_writable { options.map_raw(file) } else { options.map_raw_read_only(file) }?;
        let bytes = map.as_ptr()..map.as_ptr().wrapping_add(map.len());
        // SAFETY: both are kept beside the result, and neither moves with its owner.
        let enrolled = unsafe { Enrolled::new(bytes, is_writable, is_lost) }.ok_or(io::ErrorKind::OutOfMemory)?;
        Ok(Self { _enrolled: enrolled, map, _is_lost: is_lost.clone(), has_name })
    }

    /// A writable mapping as words, which is how all processes must use it.
    #[inline]
    pub fn words(&self) -> &[AtomicU64] {
        // SAFETY: the mapping is aligned, and lives as long as `self`.
        unsafe { std::slice::from_raw_parts(self.map.as_mut_ptr().cast(), self.map.len() / 8) }
    }

    fn bytes(&self) -> &[u8] {
        // SAFETY: the bytes are only copied or parsed with bounds checks, and what was read from a file that has been
        // cut short is thrown away.
        unsafe { std::slice::from_raw_parts(self.map.as_ptr(), self.map.len()) }
    }
}

impl Storage for SharedMapping {
    fn size(&self) -> u64 {
        self.map.len() as u64
    }

    fn read_at(&self, offset: u64, to: &mut [u8]) -> Result<()> {
        to.copy_from_slice(&self.bytes()[offset as usize..][..to.len()]);
        Ok(())
    }

    fn resident(&self) -> Option<&[u8]> {
        Some(self.bytes())
    }

    fn lends(&self) -> bool {
        true
    }

    fn is_mapped(&self) -> bool {
        self.has_name
    }
}
