//! The bounds on what stays open: descriptors and mappings by number, decompressed blocks by bytes.

use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use hashlink::LinkedHashMap;
use rustix::process::{Resource, getrlimit};

use super::Region;
use crate::fork::{PerProcess, lock};
use crate::{Context, Result, limits};

/// The number of an [`Owner`], and a number within it.
pub(super) type Key = (u64, u64);

struct Entry<T> {
    weight: u64,
    /// Locked while it is loaded, so that threads that need the same thing wait for one load.
    value: Arc<Mutex<Option<T>>>,
}

struct Shard<T> {
    entries: LinkedHashMap<Key, Entry<T>>,
    weight: u64,
}

/// Keeps the most recently used values up to a total weight, and always the last one.
pub(super) struct Cache<T> {
    shards: Box<[Mutex<Shard<T>>]>,
    shard_capacity: u64,
}

impl<T: Clone> Cache<T> {
    fn new(capacity: u64, shards: u64) -> Self {
        let empty = |_| Mutex::new(Shard { entries: LinkedHashMap::new(), weight: 0 });
        Self { shards: (0..shards).map(empty).collect(), shard_capacity: capacity / shards }
    }

    fn shard(&self, key: Key) -> &Mutex<Shard<T>> {
        &self.shards[key.0.wrapping_add(key.1) as usize % self.shards.len()]
    }

    pub fn get_or_load(&self, key: Key, weight: u64, load: impl FnOnce() -> Result<T>) -> Result<T> {
        let mut evicted = Vec::new();
        let mut shard = lock(self.shard(key));
        let value = match shard.entries.to_back(&key) {
            Some(entry) => entry.value.clone(),
            None => {
                shard.weight += weight;
                while shard.weight > self.shard_capacity
                    && let Some((_, oldest)) = shard.entries.pop_front()
                {
                    shard.weight -= oldest.weight;
                    evicted.push(oldest);
                }
                let value = Arc::new(Mutex::new(None));
                shard.entries.insert(key, Entry { weight, value: value.clone() });
                value
            }
        };
        drop(shard);
        drop(evicted);
        let mut value = lock(&value);
        match &*value {
            Some(value) => Ok(value.clone()),
            None => Ok(value.insert(load()?).clone()),
        }
    }

    fn forget(&self, owner: u64, count: u64) {
        let remove = |shard: &mut Shard<T>, key| shard.weight -= shard.entries.remove(&key).map_or(0, |e| e.weight);
        if count == 1 {
            return remove(&mut lock(self.shard((owner, 0))), (owner, 0));
        }
        for shard in &self.shards {
            let mut shard = lock(shard);
            let keys: Vec<_> = shard.entries.keys().copied().filter(|key| key.0 == owner).collect();
            keys.into_iter().for_each(|key| remove(&mut shard, key));
        }
    }
}

/// What this process keeps open, over all its datasets.
pub(super) struct Open {
    pub descriptors: Cache<Region>,
    pub mappings: Cache<Region>,
    pub folders: Cache<Arc<OwnedFd>>,
    blocks: BlockCache,
}

static OPEN: PerProcess<Open> = PerProcess::new();

impl Open {
    pub fn get() -> &'static Self {
        OPEN.get_or(|| {
            // Most descriptors are left to the program, which needs them for sockets, logs and checkpoints.
            let share = (getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX) / 4).min(4096);
            Self {
                descriptors: Cache::new(share, (share / 16).clamp(1, 64)),
                mappings: Cache::new(16_384, 64),
                folders: Cache::new(share / 4, 1),
                blocks: BlockCache::new(limits::physical_memory() / 4),
            }
        })
    }
}

/// Something whose files are in the caches until it is dropped.
pub(super) struct Owner {
    pub id: u64,
    files: u64,
}

impl Owner {
    pub fn new(files: u64) -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self { id: NEXT.fetch_add(1, Ordering::Relaxed), files }
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        let Some(open) = OPEN.peek() else { return };
        open.descriptors.forget(self.id, self.files);
        open.mappings.forget(self.id, self.files);
        open.folders.forget(self.id, 1);
        if let Some(blocks) = open.blocks.cache.peek() {
            blocks.forget(self.id, u64::MAX);
        }
    }
}

/// Decompressed blocks, bounded in bytes.
pub struct BlockCache {
    cache: PerProcess<Cache<Region>>,
    bytes: u64,
}

impl BlockCache {
    /// A cache of at most `bytes`, or of one block if that is more.
    pub fn new(bytes: u64) -> Self {
        Self { cache: PerProcess::new(), bytes }
    }

    /// The bytes that the cache in use under `cx` may hold.
    pub fn capacity(cx: &Context) -> u64 {
        Self::of(cx).bytes
    }

    fn of(cx: &Context) -> &Self {
        cx.blocks.as_deref().unwrap_or(&Open::get().blocks)
    }

    pub(super) fn get(cx: &Context, key: Key, bytes: u64, load: impl FnOnce() -> Result<Region>) -> Result<Region> {
        let blocks = Self::of(cx);
        blocks.cache.get_or(|| Cache::new(blocks.bytes, 1)).get_or_load(key, bytes, load)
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
    pub(super) file: Last<Region>,
    pub(super) block: Last<Region>,
    pub(super) folder: Last<Arc<OwnedFd>>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_least_recently_used_goes_first_and_the_last_always_stays() {
        let cache = Cache::new(2, 1);
        let mut loads = Vec::new();
        for (key, weight) in [(1, 1), (2, 1), (1, 1), (3, 1), (1, 1), (2, 1), (9, 5), (9, 5)] {
            let load = || {
                loads.push(key);
                Ok(key)
            };
            assert_eq!(cache.get_or_load((0, key), weight, load).unwrap(), key);
        }
        assert_eq!(loads, [1, 2, 3, 2, 9]);
    }
}
