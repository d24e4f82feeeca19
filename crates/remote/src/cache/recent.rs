//! What a process keeps of the segments that it reads again and again: descriptors, and pages with tiny values in them.
//! Each key has one place, where it pushes out whatever is there.

use std::fs::File;
use std::sync::{Arc, Mutex};

use forebay_core::fork::{PerProcess, lock};
use rustix::process::{Resource, getrlimit};

/// The user of the cache, an object, and the number of a segment or a page.
pub type Key = (u64, u128, u64);
type Place<T> = Mutex<Option<(Key, T)>>;

pub struct Recent<T>(Box<[Place<T>]>);

pub fn files() -> &'static Recent<Arc<File>> {
    static FILES: PerProcess<Recent<Arc<File>>> = PerProcess::new();
    FILES.get_or(|| Recent::new((getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX) / 8).clamp(1, 1024)))
}

pub fn pages() -> &'static Recent<Box<[u8]>> {
    static PAGES: PerProcess<Recent<Box<[u8]>>> = PerProcess::new();
    PAGES.get_or(|| Recent::new(4096))
}

impl<T> Recent<T> {
    fn new(places: u64) -> Self {
        Self((0..places).map(|_| Mutex::new(None)).collect())
    }

    /// Only the first `most` places are used.
    fn place(&self, (_, id, number): Key, most: u64) -> &Place<T> {
        &self.0[((id as u64).wrapping_add(number) % most.clamp(1, self.0.len() as u64)) as usize]
    }

    pub fn with<U>(&self, key: Key, most: u64, look: impl FnOnce(&T) -> U) -> Option<U> {
        lock(self.place(key, most)).as_ref().filter(|(own, _)| *own == key).map(|(_, value)| look(value))
    }

    pub fn keep(&self, key: Key, most: u64, value: T) {
        *lock(self.place(key, most)) = Some((key, value));
    }

    pub fn forget(&self, user: u64) {
        self.0.iter().for_each(|place| _ = lock(place).take_if(|(key, _)| key.0 == user));
    }
}
