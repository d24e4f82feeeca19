//! A cache that many threads share, bounded by the weight of what it holds.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use hashlink::LinkedHashMap;

use crate::Result;
use crate::fork::lock;
use crate::random::mix;

/// The number of an owner, and a number within it.
pub(super) type Key = (u64, u64);

/// Entries are spread over this many locks.
const SHARDS: usize = 32;

#[derive(Clone)]
enum State<T> {
    /// Locked while it is loaded, so that threads that need the same thing wait for one load.
    Loading(Arc<Mutex<Option<T>>>),
    Ready(T),
}

struct Entry<T> {
    state: State<T>,
    weight: u64,
    /// The count of loads when it was last used.
    used: u64,
}

type Entries<T> = LinkedHashMap<Key, Entry<T>>;

#[repr(align(64))]
struct Shard<T> {
    entries: Mutex<Entries<T>>,
    /// When the entry that it would give up first was used, so that eviction finds its shard without a lock.
    oldest: AtomicU64,
}

impl<T> Shard<T> {
    fn change<U>(&self, change: impl FnOnce(&mut Entries<T>) -> U) -> U {
        let mut entries = lock(&self.entries);
        let result = change(&mut entries);
        self.oldest
            .store(entries.values().find(|entry| entry.weight > 0).map_or(u64::MAX, |entry| entry.used), Relaxed);
        result
    }
}

/// Keeps the most recently used values up to a total weight, and always the last one.
pub(super) struct Cache<T> {
    shards: Box<[Shard<T>]>,
    pub capacity: AtomicU64,
    weight: AtomicU64,
    loads: AtomicU64,
}

impl<T: Clone> Cache<T> {
    pub fn new(capacity: u64) -> Self {
        Self {
            shards: (0..SHARDS).map(|_| Shard { entries: Mutex::default(), oldest: u64::MAX.into() }).collect(),
            capacity: capacity.into(),
            weight: 0.into(),
            loads: 0.into(),
        }
    }

    fn shard(&self, key: Key) -> &Shard<T> {
        &self.shards[mix(key.0.rotate_left(32) ^ key.1) as usize % SHARDS]
    }

    /// The value under `key`. `load` gives it, and its weight, if it is not there.
    pub fn get_or_load(&self, key: Key, load: impl FnOnce() -> Result<(T, u64)>) -> Result<T> {
        let used = self.loads.load(Relaxed);
        let state = self.shard(key).change(|entries| {
            if let Some(entry) = entries.to_back(&key) {
                entry.used = used;
                return entry.state.clone();
            }
            let state = State::Loading(Arc::default());
            entries.insert(key, Entry { state: state.clone(), weight: 0, used });
            state
        });
        let slot = match state {
            State::Ready(value) => return Ok(value),
            State::Loading(slot) => slot,
        };
        let mut slot = lock(&slot);
        if let Some(value) = &*slot {
            return Ok(value.clone());
        }
        let (value, weight) = load().inspect_err(|_| self.remove(key))?;
        *slot = Some(value.clone());
        drop(slot);
        self.insert(key, value.clone(), weight);
        Ok(value)
    }

    /// Keeps `value` in the place of whatever is under `key`.
    pub fn insert(&self, key: Key, value: T, weight: u64) {
        self.weight.fetch_add(weight, Relaxed);
        let entry = Entry { state: State::Ready(value), weight, used: self.loads.fetch_add(2, Relaxed) + 1 };
        self.release(self.shard(key).change(|entries| entries.insert(key, entry)));
        self.trim(key);
    }

    /// Drops an entry that has left its shard, which can take long enough to be done without the lock.
    fn release(&self, entry: Option<Entry<T>>) {
        self.weight.fetch_sub(entry.map_or(0, |entry| entry.weight), Relaxed);
    }

    /// The value under `key`, if it has finished loading.
    pub fn get(&self, key: Key) -> Option<T> {
        self.shard(key).change(|entries| {
            let entry = entries.to_back(&key)?;
            entry.used = self.loads.load(Relaxed);
            if let State::Ready(value) = &entry.state { Some(value.clone()) } else { None }
        })
    }

    /// `None` if there is nothing under `key`, and else whether it has finished loading.
    pub fn is_ready(&self, key: Key) -> Option<bool> {
        lock(&self.shard(key).entries).get(&key).map(|entry| matches!(entry.state, State::Ready(_)))
    }

    fn trim(&self, newest: Key) {
        // The shards that have turned out to hold nothing else.
        let mut spared = [false; SHARDS];
        while self.weight.load(Relaxed) > self.capacity.load(Relaxed) {
            let ages = (0..SHARDS).filter(|&own| !spared[own]).map(|own| (self.shards[own].oldest.load(Relaxed), own));
            let Some((_, own)) = ages.min().filter(|&(used, _)| used < u64::MAX) else { return };
            let evicted = self.shards[own].change(|entries| {
                let (&key, _) = entries.iter().find(|(key, entry)| entry.weight > 0 && **key != newest)?;
                entries.remove(&key)
            });
            spared[own] = evicted.is_none();
            self.release(evicted);
        }
    }

    pub fn remove(&self, key: Key) {
        self.release(self.shard(key).change(|entries| entries.remove(&key)));
    }

    /// Removes all that belongs to some owners.
    pub fn forget(&self, is_gone: impl Fn(u64) -> bool) {
        for shard in &self.shards {
            let keys: Vec<_> = lock(&shard.entries).keys().copied().filter(|key| is_gone(key.0)).collect();
            keys.into_iter().for_each(|key| self.remove(key));
        }
    }
}

/// A number that nothing else in this process has.
pub(super) fn new_owner() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NEXT.fetch_add(1, Relaxed)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_least_recently_used_goes_first_and_the_last_always_stays() {
        let cache = Cache::new(2);
        let mut loads = Vec::new();
        for (key, weight) in [(1, 1), (2, 1), (1, 1), (3, 1), (1, 1), (2, 1), (9, 5), (9, 5)] {
            let load = || {
                loads.push(key);
                Ok((key, weight))
            };
            assert_eq!(cache.get_or_load((0, key), load).unwrap(), key);
        }
        assert_eq!(loads, [1, 2, 3, 2, 9]);
    }

    #[test]
    fn threads_that_evict_at_once_keep_the_bound_and_the_count() {
        let cache = Cache::new(50);
        let read = |own: u64| (0..2000).for_each(|key| cache.insert((own % 4, key % 300), key, 1 + key % 3));
        std::thread::scope(|scope| (0..16).for_each(|own| drop(scope.spawn(move || read(own)))));
        let held = cache.shards.iter().map(|shard| lock(&shard.entries).values().map(|own| own.weight).sum::<u64>());
        let held = held.sum::<u64>();
        assert!((1..=50).contains(&held) && held == cache.weight.load(Relaxed), "{held}");
    }

    #[test]
    fn threads_that_need_one_value_wait_for_one_load() {
        let (cache, loads) = (Cache::new(100), AtomicU64::new(0));
        let load = |key| {
            std::thread::sleep(std::time::Duration::from_millis(1));
            Ok((key + loads.fetch_add(1, Relaxed) * 100, 1))
        };
        let read = || (0..20).for_each(|key| assert_eq!(cache.get_or_load((0, key), || load(key)).unwrap() % 100, key));
        std::thread::scope(|scope| (0..8).for_each(|_| drop(scope.spawn(read))));
        assert_eq!((loads.into_inner(), cache.weight.load(Relaxed)), (20, 20));
    }

    #[test]
    fn neither_a_failure_nor_an_owner_that_is_gone_is_kept() {
        let cache = Cache::new(100);
        assert!(cache.get_or_load((0, 0), || Err(crate::Error::format("no"))).is_err());
        assert_eq!(cache.is_ready((0, 0)), None);
        (0..2).for_each(|owner| assert_eq!(cache.get_or_load((owner, 0), || Ok((owner, 3))).unwrap(), owner));
        cache.forget(|owner| owner == 0);
        assert_eq!((cache.get((0, 0)), cache.get((1, 0)), cache.weight.load(Relaxed)), (None, Some(1), 3));
    }
}
