//! Stores for tests: one in memory, and one that makes another slow or failing.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use super::{Entries, EntryKind, Stamp, Store};
use crate::fork::lock;

/// Files in memory. As in an object store, a folder is there for as long as a file is below it.
#[derive(Default)]
pub struct MemoryStore(Mutex<BTreeMap<PathBuf, Vec<u8>>>);

impl Store for MemoryStore {
    fn stat(&self, path: &Path) -> io::Result<(EntryKind, Stamp)> {
        match lock(&self.0).range(path.to_owned()..).next() {
            Some((name, bytes)) if name == path => {
                Ok((EntryKind::File, Stamp::new(bytes.len() as u64, crate::checksum(bytes))))
            }
            Some((name, _)) if name.starts_with(path) => Ok((EntryKind::Folder, Stamp::default())),
            _ => Err(io::ErrorKind::NotFound.into()),
        }
    }

    fn list(&self, folder: &Path, most: usize) -> io::Result<Entries> {
        let (files, mut entries) = (lock(&self.0), Entries::default());
        let below = files.keys().filter_map(|name| name.strip_prefix(folder).ok());
        let kind = |name: &Path| if name.iter().count() > 1 { EntryKind::Folder } else { EntryKind::File };
        let found: BTreeMap<_, _> = below.filter_map(|name| Some((name.iter().next()?, kind(name)))).collect();
        found.iter().take(most).for_each(|(name, &kind)| entries.push(name, kind));
        if found.is_empty() { Err(io::ErrorKind::NotFound.into()) } else { Ok(entries) }
    }

    fn read_at(&self, path: &Path, offset: u64, to: &mut [u8]) -> io::Result<()> {
        lock(&self.0)
            .get(path)
            .ok_or(io::ErrorKind::NotFound)?
            .get(offset as usize..)
            .unwrap_or_default()
            .read_exact(to)
    }

    fn write(&self, path: &Path, content: &mut dyn Read) -> io::Result<()> {
        let mut bytes = Vec::new();
        content.read_to_end(&mut bytes)?;
        lock(&self.0).insert(path.to_owned(), bytes);
        Ok(())
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        lock(&self.0).remove(path).map(drop).ok_or(io::ErrorKind::NotFound.into())
    }
}

/// Another store, whose calls each take `delay`, and time out where `fails` says so of their number.
pub struct FaultyStore<S> {
    store: S,
    delay: Duration,
    fails: Box<dyn Fn(u64) -> bool + Send + Sync>,
    calls: AtomicU64,
}

impl<S> FaultyStore<S> {
    /// See the type.
    pub fn new(store: S, delay: Duration, fails: impl Fn(u64) -> bool + Send + Sync + 'static) -> Self {
        Self { store, delay, fails: Box::new(fails), calls: 0.into() }
    }

    fn reach(&self) -> io::Result<&S> {
        std::thread::sleep(self.delay);
        if (self.fails)(self.calls.fetch_add(1, Relaxed)) {
            Err(io::ErrorKind::TimedOut.into())
        } else {
            Ok(&self.store)
        }
    }
}

impl<S: Store> Store for FaultyStore<S> {
    fn stat(&self, path: &Path) -> io::Result<(EntryKind, Stamp)> {
        self.reach()?.stat(path)
    }

    fn list(&self, folder: &Path, most: usize) -> io::Result<Entries> {
        self.reach()?.list(folder, most)
    }

    fn read_at(&self, path: &Path, offset: u64, to: &mut [u8]) -> io::Result<()> {
        self.reach()?.read_at(path, offset, to)
    }

    fn write(&self, path: &Path, content: &mut dyn Read) -> io::Result<()> {
        self.reach()?.write(path, content)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.reach()?.remove(path)
    }
}
