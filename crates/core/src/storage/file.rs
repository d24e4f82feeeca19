//! A file that holds many samples.

use std::fs::{File, Metadata};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use super::backends::{Descriptor, changed};
use super::cache::{Open, Owner};
use super::{BlockCache, Mode, Region, is_local};
use crate::{Context, Error, Result};

/// Such a file is read again and again, so mapping it pays from a small size on.
const MAP_FROM: u64 = 64 << 10;

enum Access {
    Read,
    Mapped,
    Loaded(Region),
}

/// A file that is read again and again. It is open only while the process's bounds allow, and reopened when needed.
pub struct StoredFile {
    owner: Owner,
    path: PathBuf,
    stamp: (u64, Option<SystemTime>),
    access: Access,
}

fn stamp(metadata: &Metadata) -> (u64, Option<SystemTime>) {
    (metadata.len(), metadata.modified().ok())
}

impl StoredFile {
    /// Notes the file's size and age; under [`Mode::Eager`], reads it.
    pub fn open(path: &Path, mode: Mode) -> Result<Self> {
        let stamp = stamp(&path.metadata().map_err(|error| Error::io(error, path))?);
        let mut file = Self { owner: Owner::new(1), path: path.to_owned(), stamp, access: Access::Read };
        file.access = match mode {
            Mode::Eager => Access::Loaded(file.reopen()?.into_memory()?),
            Mode::Mmap => Access::Mapped,
            Mode::Auto if file.size() >= MAP_FROM && is_local(path) => Access::Mapped,
            Mode::Auto | Mode::Lazy => Access::Read,
        };
        Ok(file)
    }

    fn reopen(&self) -> Result<Descriptor> {
        let failed = |error| Error::io(error, &self.path);
        let file = File::open(&self.path).map_err(failed)?;
        if stamp(&file.metadata().map_err(failed)?) != self.stamp {
            return Err(changed(&self.path));
        }
        Ok(Descriptor { file, size: self.size(), path: self.path.clone() })
    }

    /// Where the file is.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Its size in bytes.
    pub fn size(&self) -> u64 {
        self.stamp.0
    }

    /// Its bytes.
    #[inline]
    pub fn region(&self, cx: &mut Context) -> Result<Arc<Region>> {
        let key = (self.owner.id, 0);
        cx.recent.file.get_or(key, || match &self.access {
            Access::Loaded(region) => Ok(region.clone()),
            Access::Mapped => Open::get().mappings.get_or_load(key, 1, || self.reopen()?.into_mapping()),
            Access::Read => Open::get().descriptors.get_or_load(key, 1, || Ok(Region::new(self.reopen()?))),
        })
    }

    /// Block `number` of the file, `bytes` long. `unpack` makes it from the file's bytes, unless it is cached.
    pub fn block(
        &self,
        (number, bytes): (u64, u64),
        cx: &mut Context,
        unpack: impl FnOnce(&Region) -> Result<Region>,
    ) -> Result<Arc<Region>> {
        let key = (self.owner.id, number);
        let mut last = std::mem::take(&mut cx.recent.block);
        let block = last.get_or(key, || {
            let file = self.region(cx)?;
            BlockCache::get(cx, key, bytes, || unpack(&file))
        });
        cx.recent.block = last;
        block
    }
}
