//! Whole pages of memory: this process's own, or such that its worker processes can write to.

use std::fs::File;
use std::ops::{Deref, DerefMut};
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use memmap2::{MmapMut, MmapOptions};

use crate::storage::nameless_file;
use crate::{Result, fork, limits};

/// From this size on, huge pages save more in faults than they waste.
pub const HUGE: usize = 4 << 20;
/// The most shared buffers. Each takes a descriptor, so a caller that keeps all its batches gets private memory beyond this many.
pub const MOST_SHARED: usize = 256;

static SHARED: AtomicUsize = AtomicUsize::new(0);

/// Where another process finds shared pages: their owner, its descriptor, the inode and the length.
pub type Address = [u64; 4];

pub struct Pages {
    map: MmapMut,
    shared: Option<Shared>,
}

/// A file in memory, which the size of `/dev/shm` does not bound.
struct Shared {
    file: File,
    address: Address,
    /// The [forks](fork::count) when its present use began.
    forks: u64,
}

impl Pages {
    pub fn private(len: usize) -> Result<Self> {
        limits::BUFFER_BYTES.check(len as u64)?;
        let map = MmapMut::map_anon(len).map_err(|_| limits::no_memory(len as u64))?;
        #[cfg(target_os = "linux")]
        if len >= HUGE {
            let _ = map.advise(memmap2::Advice::HugePage);
        }
        Ok(Self { map, shared: None })
    }

    /// Private pages, where shared ones cannot be had.
    pub fn shared(len: usize) -> Result<Self> {
        limits::BUFFER_BYTES.check(len as u64)?;
        let make = || {
            let file = nameless_file("forebay-batch").ok()?;
            file.set_len(len as u64).ok()?;
            let address = [std::process::id().into(), file.as_raw_fd() as u64, file.metadata().ok()?.ino(), len as u64];
            let map = map(&file, &MmapOptions::new())?;
            SHARED.fetch_add(1, Relaxed);
            Some(Self { map, shared: Some(Shared { file, address, forks: fork::count() }) })
        };
        (SHARED.load(Relaxed) < MOST_SHARED).then(make).flatten().map_or_else(|| Self::private(len), Ok)
    }

    /// Another process's pages, if the system lets this one see them.
    pub fn attach([process, descriptor, inode, len]: Address) -> Option<Self> {
        let file = File::options().read(true).write(true).open(format!("/proc/{process}/fd/{descriptor}")).ok()?;
        file.metadata().ok().filter(|found| (found.ino(), found.len()) == (inode, len))?;
        Some(Self { map: map(&file, MmapOptions::new().populate())?, shared: None })
    }

    pub fn address(&self) -> Option<Address> {
        self.shared.as_ref().map(|shared| shared.address)
    }

    /// Notes that a new use begins.
    pub fn renew(&mut self) {
        self.shared.iter_mut().for_each(|shared| shared.forks = fork::count());
    }

    /// False if a fork during this use has left them to two processes, of which the other may still read them.
    pub fn is_reusable(&self) -> bool {
        self.shared.as_ref().is_none_or(Shared::is_alone)
    }
}

#[allow(unsafe_code)]
fn map(file: &File, options: &MmapOptions) -> Option<MmapMut> {
    // SAFETY: only the owner cuts the file, once it is done with it. A worker writes only to ranges that the owner has
    // lent it, and the owner leaves those alone until the worker has answered or ended.
    unsafe { options.map_mut(file) }.ok()
}

impl Shared {
    fn is_alone(&self) -> bool {
        self.forks == fork::count()
    }
}

impl Drop for Shared {
    /// Workers keep their mappings, which must not keep the memory.
    fn drop(&mut self) {
        SHARED.fetch_sub(1, Relaxed);
        if self.is_alone() {
            let _ = self.file.set_len(0);
        }
    }
}

impl Deref for Pages {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.map
    }
}

impl DerefMut for Pages {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.map
    }
}
