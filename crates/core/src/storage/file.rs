//! A file that holds many samples.

use std::fs::File;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use super::backends::{Descriptor, loaded};
use super::mapping::Mapping;
use super::open::{Open, Owner, READ, patiently};
use super::watch::{Stamp, Watch};
use super::{Location, Mode, Region};
use crate::fork::set_once;
use crate::{Context, Error, Fingerprint, Result};

/// Such a file is read again and again, so mapping it pays from a small size on.
const MAP_FROM: u64 = 64 << 10;

static ALL_BYTES: AtomicU64 = AtomicU64::new(0);

/// A file that is read again and again. Its descriptor is kept only while the process's bounds allow.
pub struct StoredFile {
    owner: Owner,
    watch: Arc<Watch>,
    /// Its bytes in memory, or its mapping from the first read on.
    held: OnceLock<Region>,
    /// Its bytes, if it is not on the local disk and they are not held.
    stored: Option<Region>,
    is_loaded: bool,
    /// Cleared where mapping fails.
    may_map: AtomicBool,
}

impl StoredFile {
    /// Notes the file's size and age; under [`Mode::Eager`], reads it.
    pub fn open(path: &Location, mode: Mode) -> Result<Self> {
        let stamp = path.present()?;
        let watch = Watch::new(path.clone(), stamp, path.is_local());
        let may_map = (mode == Mode::Mmap && path.is_on_disk())
            || (mode == Mode::Auto && stamp.size >= MAP_FROM && watch.is_local);
        let (owner, is_loaded) = (Owner::new(false), mode == Mode::Eager);
        ALL_BYTES.fetch_add(stamp.size, Relaxed);
        let stored = (!path.is_on_disk()).then(|| path.ranges(stamp));
        let mut file = Self { owner, watch, held: OnceLock::new(), stored, is_loaded, may_map: may_map.into() };
        if is_loaded {
            file.held = loaded(&file.reopen()?).map_err(|error| error.in_file(path))?.into();
            file.stored = None;
            file.watch.look()?;
        }
        Ok(file)
    }

    /// The size of all such files that this process has open.
    pub fn all_bytes() -> u64 {
        ALL_BYTES.load(Relaxed)
    }

    fn reopen(&self) -> Result<Region> {
        self.stored.clone().map_or_else(|| self.descriptor().map(Region::new), Ok)
    }

    fn descriptor(&self) -> Result<Descriptor> {
        let path = &**self.path();
        let file = patiently(|| rustix::fs::open(path, READ, rustix::fs::Mode::empty()));
        let file = File::from(file.map_err(|error| Error::io(error, path))?);
        self.watch.compare(Some(Stamp::of(&file).map_err(|error| Error::io(error, path))?))?;
        Ok(Descriptor { file, size: self.size(), path: path.to_owned() })
    }

    /// Where the file is.
    pub fn path(&self) -> &Location {
        &self.watch.path
    }

    /// Its size in bytes.
    #[inline]
    pub fn size(&self) -> u64 {
        self.watch.stamp.size
    }

    /// Tells `fingerprint` of the file as it was when opened.
    pub fn fingerprint(&self, fingerprint: &mut Fingerprint) {
        fingerprint.step(&**self.path());
        fingerprint.file(self.path(), self.watch.stamp, self.watch.is_local);
    }

    /// Its bytes, if they are in the address space by now.
    #[inline]
    pub(super) fn held(&self) -> Option<&Region> {
        self.held.get()
    }

    /// Its bytes, if reading them takes a network.
    pub fn remote(&self) -> Option<&Region> {
        self.stored.as_ref().filter(|bytes| bytes.is_remote())
    }

    /// Its bytes, for opening it. Samples are read [`with`](Self::with) it, or after it has been [noted](Self::note).
    pub fn region(&self) -> Result<Region> {
        if self.held().is_none() && self.may_map.load(Relaxed) {
            match Mapping::new(&self.descriptor()?.file, &self.watch) {
                Some(mapping) => _ = set_once(&self.held, Region::new(mapping)),
                None => self.may_map.store(false, Relaxed),
            }
        }
        match self.held().or(self.stored.as_ref()) {
            Some(region) => Ok(region.clone()),
            None => Open::get().descriptors.get_or_load((self.owner.id, 0), || Ok((self.reopen()?, 1))),
        }
    }

    /// Says that the work at hand depends on the file's being unchanged. Fails if it is known not to be.
    #[inline]
    pub fn note(&self, cx: &mut Context) -> Result<()> {
        if self.is_loaded { Ok(()) } else { cx.touched.note(&self.watch) }
    }

    /// Lends `work` its bytes.
    #[inline]
    pub fn with<T>(&self, cx: &mut Context, work: impl FnOnce(&Region, &mut Context) -> Result<T>) -> Result<T> {
        self.note(cx)?;
        if let Some(region) = self.held() {
            return work(region, cx);
        }
        let key = (self.owner.id, 0);
        let region = cx.recent.file.take_or(key, || self.region())?;
        let result = work(&region, cx);
        cx.recent.file.keep(key, region);
        result
    }

    /// Its bytes for one pass from end to end, which should leave no mapped page behind.
    pub fn for_scanning(&self) -> Result<Region> {
        if self.is_loaded { self.region() } else { self.reopen() }
    }
}

impl Drop for StoredFile {
    fn drop(&mut self) {
        ALL_BYTES.fetch_sub(self.size(), Relaxed);
    }
}
