//! The bounds on the descriptors and mappings that stay open.

use std::os::fd::OwnedFd;
use std::sync::Arc;

use rustix::process::{Resource, getrlimit};

use super::Region;
use super::cache::{Cache, Key, new_owner};
use crate::Result;
use crate::fork::PerProcess;

/// What this process keeps open, over all its datasets.
pub(super) struct Open {
    pub descriptors: Cache<Region>,
    pub mappings: Cache<Region>,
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
            open.mappings.forget(self.id);
            open.folders.remove((self.id, 0));
        } else {
            open.mappings.remove((self.id, 0));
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
    /// One file that takes a descriptor, and then several that take none, for shuffles over shards.
    pub(super) files: [Last<Region>; 32],
    pub(super) folder: Last<Arc<OwnedFd>>,
}
