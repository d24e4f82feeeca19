//! The stores that one call reaches. Only roots that the user named are ever asked, whatever a file of data says.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use forebay_core::fork::{ForkSafe, set_once};
use forebay_core::storage::{Entries, EntryKind, Location, Region, Stamp, StorageOptions, Store};
use forebay_core::{Error, Result, digest};

use crate::bucket::Bucket;
use crate::cache::Cache;
use crate::failure::{Failure, Outcome};
use crate::network;
use crate::object::{Object, Opened};
use crate::services::{self, Entry, Version};
use crate::url::{self, Scheme, Url};

/// This much of a file that is one sample is fetched ahead of its turn.
const FETCHED: u64 = 64 << 20;
/// What any request counts for in the bytes that are fetched ahead.
const LEAST: u64 = 32 << 10;

/// Turns paths and URLs into locations.
pub struct Stores {
    options: StorageOptions,
    remembers: bool,
    /// Whose the options are: the first URL's.
    first: OnceLock<(Scheme, String)>,
    buckets: ForkSafe<HashMap<String, Arc<Bucket>>>,
    cache: OnceLock<Cache>,
    is_opening: AtomicBool,
    open_bytes: Arc<AtomicU64>,
}

impl Stores {
    /// For reading: each object stays the version that was first seen. Until [`settle`](Self::settle), what is denied
    /// around the data is taken to be absent.
    pub fn for_reading(options: &StorageOptions) -> Arc<Self> {
        Self::new(options, true)
    }

    /// For writing: every question is asked anew.
    pub fn for_writing(options: &StorageOptions) -> Arc<Self> {
        Self::new(options, false)
    }

    fn new(options: &StorageOptions, reads: bool) -> Arc<Self> {
        let (first, buckets, cache, open_bytes) = Default::default();
        Arc::new(Self {
            options: options.clone(),
            remembers: reads,
            first,
            buckets,
            cache,
            is_opening: reads.into(),
            open_bytes,
        })
    }

    /// Where `path` is: in a store if it is a URL, and else on the local disk.
    pub fn locate(self: &Arc<Self>, path: &Path) -> Result<Location> {
        let Some(url) = Url::parse(path)? else {
            let path = std::path::absolute(path).map_err(|_| Error::usage("the path is empty. Name a file or folder."));
            return path.map(Location::local);
        };
        if self.cache.get().is_none() {
            set_once(&self.cache, Cache::from_environment()?);
        }
        let known = self.buckets.lock().get(&url.root).cloned();
        let bucket = match known {
            Some(bucket) => bucket,
            None => {
                // A token for one service, or a header for one host, must not reach another.
                let (scheme, root) = set_once(&self.first, (url.scheme, url.root.clone()));
                let mut options = self.options.clone();
                options.settings.retain(|(name, _)| {
                    name == "retry_seconds" || *root == url.root || (*scheme == url.scheme && url.scheme != Scheme::Web)
                });
                let service = services::connect(&url, &options).map_err(|error| error.in_file(url.path()))?;
                let bucket = Arc::new(Bucket::new(service, url.root.clone(), self.remembers));
                self.buckets.lock().entry(url.root.clone()).or_insert(bucket).clone()
            }
        };
        bucket.service.name(&url)?;
        bucket.name(&url.key);
        Ok(Location::new(self.clone(), url.path()))
    }

    /// As [`locate`](Self::locate), for a place that is to be written.
    pub fn locate_output(self: &Arc<Self>, path: &Path) -> Result<Location> {
        match Url::parse(path)?.filter(|url| matches!(url.scheme, Scheme::Web | Scheme::Hub)) {
            Some(url) => services::read_only().map_err(|failure| failure.error(false).in_file(url.path())),
            None => self.locate(path),
        }
    }

    /// Says that opening is over.
    pub fn settle(&self) {
        self.is_opening.store(false, Relaxed);
    }

    /// The cache, if a URL was located.
    pub fn cache(&self) -> Option<&Cache> {
        self.cache.get()
    }

    /// The size of the objects that are open, as those are that hold many samples.
    pub fn open_bytes(&self) -> u64 {
        self.open_bytes.load(Relaxed)
    }

    fn find(&self, path: &Path) -> io::Result<(Arc<Bucket>, String)> {
        let (root, key) = url::split(path).ok_or(io::ErrorKind::NotFound)?;
        Ok((self.buckets.lock().get(&root).ok_or(io::ErrorKind::NotFound)?.clone(), key))
    }

    fn failed(&self, failure: Failure) -> io::Error {
        match failure {
            Failure::Absent => io::ErrorKind::NotFound.into(),
            failure => io::Error::other(failure.error(self.remembers && !self.is_opening.load(Relaxed))),
        }
    }

    /// What a look at `key` has found.
    fn found<T>(&self, outcome: Outcome<Option<T>>, is_harmless: impl Fn() -> bool) -> io::Result<T> {
        match outcome {
            Err(Failure::Denied(_) | Failure::Usage(_)) if self.is_opening.load(Relaxed) && is_harmless() => None,
            outcome => outcome.map_err(|failure| self.failed(failure))?,
        }
        .ok_or(io::ErrorKind::NotFound.into())
    }

    fn object(&self, (bucket, key): (Arc<Bucket>, String), version: Version) -> Option<Arc<Object>> {
        Some(Object::new(bucket, key, version, self.cache.get()?.clone()))
    }
}

impl Store for Stores {
    fn stat(&self, path: &Path) -> io::Result<(EntryKind, Stamp)> {
        let (bucket, key) = self.find(path)?;
        let ask = || {
            let (bucket, key) = (bucket.clone(), key.clone());
            network::wait(async move { bucket.stat(&key).await })
        };
        match self.found(bucket.recall(&key).map_or_else(ask, Ok), || bucket.is_beside_the_point(&key, false))? {
            Entry::Folder => Ok((EntryKind::Folder, Stamp::default())),
            Entry::File(Version { size, tag }) => {
                let mut stamp = Stamp::new(size, tag);
                stamp.identity = (digest(bucket.root.split_once(':').map(|(_, name)| name)), digest(&key));
                Ok((EntryKind::File, stamp))
            }
        }
    }

    fn list(&self, folder: &Path, most: usize) -> io::Result<Entries> {
        let (bucket, key) = self.find(folder)?;
        let (own, own_key) = (bucket.clone(), key.clone());
        let listing = network::wait(async move { own.list(&own_key, most).await });
        let (listing, mut entries) =
            (self.found(listing, || bucket.is_beside_the_point(&key, true))?, Entries::default());
        for (name, entry) in listing.iter().take(most) {
            entries.push(
                OsStr::from_bytes(name),
                if entry == Entry::Folder { EntryKind::Folder } else { EntryKind::File },
            );
        }
        Ok(entries)
    }

    fn read_at(&self, path: &Path, offset: u64, to: &mut [u8]) -> io::Result<()> {
        let bytes = self.version(path, self.stat(path)?.1).ok_or(io::ErrorKind::NotFound)?;
        bytes.check(offset, to.len() as u64).map_err(|_| io::ErrorKind::UnexpectedEof)?;
        bytes.read_at(offset, to).map_err(io::Error::other)
    }

    fn write(&self, path: &Path, content: &mut dyn Read) -> io::Result<()> {
        let (bucket, key) = self.find(path)?;
        bucket.service.clone().upload(&key, content)?.map_err(|failure| io::Error::other(failure.error(false)))
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        let (bucket, key) = self.find(path)?;
        network::wait(async move { bucket.service.remove(&key).await }).map_err(|failure| self.failed(failure))
    }

    fn copy(&self, from: &Path, to: &Path) -> io::Result<bool> {
        let ((bucket, from), (other, to)) = (self.find(from)?, self.find(to)?);
        let copy = async move { Ok(Arc::ptr_eq(&bucket, &other) && bucket.service.copy(&from, &to).await?) };
        network::wait(copy).map_err(|failure| io::Error::other(failure.error(false)))
    }

    fn version(&self, path: &Path, stamp: Stamp) -> Option<Region> {
        let object = self.object(self.find(path).ok()?, Version { size: stamp.size, tag: stamp.version() })?;
        Some(Region::new(Opened::new(object, self.open_bytes.clone())))
    }

    fn fetch(&self, path: &Path) -> u64 {
        let (Ok((bucket, key)), Some(cache)) = (self.find(path), self.cache.get().cloned()) else { return 0 };
        let known = bucket.recall(&key);
        let fetch = move |(bucket, key), entry| match entry {
            Some(Entry::File(version)) => {
                Object::new(bucket, key, version, cache).fetch(0..FETCHED);
                version.size.clamp(LEAST, FETCHED)
            }
            _ => 0,
        };
        if let Some(entry) = known {
            return fetch((bucket, key), entry);
        }
        // What fails here fails again when it is read.
        _ = network::spawn(async move {
            let entry = bucket.stat(&key).await.unwrap_or_default();
            fetch((bucket, key), entry);
        });
        16 * LEAST
    }
}
