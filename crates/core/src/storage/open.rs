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

/// The last thing of one kind that a thread took from a cache. Its `Arc` is the thread's own, so that a run of
/// samples from one file touches neither a lock nor a count that other cores share.
pub(super) struct Last<T>(Option<(Key, Arc<T>)>);

impl<T> Last<T> {
    #[inline]
    pub fn get_or(&mut self, key: Key, fetch: impl FnOnce() -> Result<T>) -> Result<Arc<T>> {
        match &self.0 {
            Some((kept, value)) if *kept == key => Ok(value.clone()),
            _ => Ok(self.0.insert((key, Arc::new(fetch()?))).1.clone()),
        }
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
    pub(super) descriptor: Last<Region>,
    /// Several files that take no descriptor, for shuffles over shards.
    pub(super) resident: [Last<Region>; 32],
    pub(super) folder: Last<Arc<OwnedFd>>,
}
