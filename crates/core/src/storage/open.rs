//! The bounds on the descriptors and mappings that stay open.

use std::fs::File;
use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use rustix::fs::OFlags;
use rustix::io::Errno;
use rustix::process::{Resource, getrlimit};

use super::Region;
use super::cache::{Cache, Key, new_owner};
use super::watch::Watch;
use crate::Result;
use crate::fork::PerProcess;

/// Opening a named pipe must not wait for a writer.
pub(super) const READ: OFlags = OFlags::RDONLY.union(OFlags::CLOEXEC).union(OFlags::NONBLOCK);

/// What this process keeps open, over all its datasets.
pub(super) struct Open {
    pub descriptors: Cache<Region>,
    /// Of files that are one sample each.
    pub mappings: Cache<(Region, Arc<Watch>)>,
    pub folders: Cache<Arc<OwnedFd>>,
}

static OPEN: PerProcess<Open> = PerProcess::new();

impl Open {
    pub fn get() -> &'static Self {
        OPEN.get_or(|| {
            // Most descriptors are left to the program, which needs them for sockets, logs and checkpoints.
            let share = (getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX) / 4).min(4096);
            Self { descriptors: Cache::new(share), mappings: Cache::new(16_384), folders: Cache::new(share / 4) }
        })
    }
}

/// Opens a file. While the process has no descriptor left, gives up those that are kept, and waits for other threads
/// to close theirs, for about two seconds.
#[inline]
pub(super) fn patiently(open: impl Fn() -> Result<OwnedFd, Errno>) -> std::io::Result<OwnedFd> {
    let mut pauses = (0..64).map(Duration::from_millis);
    super::local::retried(|| {
        loop {
            match open() {
                Err(Errno::MFILE | Errno::NFILE) if let Some(pause) = pauses.next() => {
                    Open::get().descriptors.forget(|_| true);
                    std::thread::sleep(pause);
                }
                opened => return Ok(opened?),
            }
        }
    })
}

/// A file of a [`FileList`](super::FileList) that was opened to be fetched, and stays open until it is read.
pub struct OpenedFile {
    pub(super) key: Key,
    pub(super) file: File,
}

impl OpenedFile {
    /// `None` if descriptors get scarce. The system gives out the lowest number that is free, so that tells how many
    /// are in use; and `select` fails on those from 1,024 on.
    pub(super) fn keep(key: Key, file: File) -> Option<Self> {
        let most = (2 * Open::get().descriptors.capacity.load(Relaxed)).min(900);
        let number = u64::try_from(file.as_raw_fd()).ok().filter(|&number| number < most)?;
        // Each doubling of the table of descriptors, from 64 on, stalls all threads for milliseconds. Once is enough.
        static HAS_GROWN: AtomicBool = AtomicBool::new(false);
        if number >= 63 && !HAS_GROWN.swap(true, Relaxed) {
            drop(rustix::io::fcntl_dupfd_cloexec(&file, most as i32));
        }
        Some(Self { key, file })
    }
}

/// Something whose files are in the caches until it is dropped.
pub(super) struct Owner {
    pub id: u64,
    has_many: bool,
}

impl Owner {
    pub fn new(has_many: bool) -> Self {
        Self { id: new_owner(), has_many }
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        let Some(open) = OPEN.peek() else { return };
        if self.has_many {
            open.mappings.forget(|owner| owner == self.id);
            open.folders.remove((self.id, 0));
        } else {
            open.descriptors.remove((self.id, 0));
        }
    }
}

/// The last thing of one kind that a thread took from a cache, so that a run of samples from one file touches neither
/// a lock nor a count. Even a count of its own would have the thread wait for its stores to reach memory.
pub(super) struct Last<T>(Option<(Key, T)>);

impl<T> Last<T> {
    /// Takes the thing under `key`, to be [put back](Self::keep) after use.
    #[inline]
    pub fn take_or(&mut self, key: Key, fetch: impl FnOnce() -> Result<T>) -> Result<T> {
        self.0.take().filter(|(kept, _)| *kept == key).map_or_else(fetch, |(_, value)| Ok(value))
    }

    #[inline]
    pub fn keep(&mut self, key: Key, value: T) {
        self.0 = Some((key, value));
    }
}

impl<T> Default for Last<T> {
    fn default() -> Self {
        Self(None)
    }
}

/// What a thread used last.
#[derive(Default)]
pub(crate) struct Recent {
    pub(super) file: Last<Region>,
    pub(super) folder: Last<Arc<OwnedFd>>,
}
