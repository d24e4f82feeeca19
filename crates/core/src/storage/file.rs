//! A file that holds many samples.

use std::fs::{File, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::backends::{Descriptor, changed};
use super::open::{Open, Owner};
use super::{Lead, Mode, Region, is_local};
use crate::{Context, Error, Result, Survey};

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
    stamp: Stamp,
    access: Access,
}

/// What tells one state of a file from another without reading it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Stamp {
    /// The file's size in bytes.
    pub size: u64,
    modified: (i64, i64),
    /// Unlike `modified`, no program can set it back. A new link or mode changes it too.
    changed: (i64, i64),
    /// Its device and inode. They are no part of its state, since they can differ from mount to mount.
    pub(crate) identity: (u64, u64),
}

impl From<Metadata> for Stamp {
    fn from(of: Metadata) -> Self {
        let (modified, changed) = ((of.mtime(), of.mtime_nsec()), (of.ctime(), of.ctime_nsec()));
        Self { size: of.len(), modified, changed, identity: (of.dev(), of.ino()) }
    }
}

impl Stamp {
    /// When anything about the file last changed, to the second.
    pub fn changed(&self) -> SystemTime {
        SystemTime::UNIX_EPOCH + Duration::from_secs(self.changed.0.clamp(0, 1 << 40) as u64)
    }
}

impl std::hash::Hash for Stamp {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        (self.size, self.modified, self.changed).hash(state);
    }
}

impl StoredFile {
    /// Notes the file's size and age; under [`Mode::Eager`], reads it.
    pub fn open(path: &Path, mode: Mode) -> Result<Self> {
        let stamp = path.metadata().map_err(|error| Error::io(error, path))?.into();
        let mut file = Self { owner: Owner::new(false), path: path.to_owned(), stamp, access: Access::Read };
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
        let now = Stamp::from(file.metadata().map_err(failed)?);
        if (now.size, now.modified) != (self.stamp.size, self.stamp.modified) {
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
        self.stamp.size
    }

    /// Tells `survey` of the file as it was when opened.
    pub fn survey(&self, survey: &mut Survey) {
        survey.step(&self.path);
        survey.file(&self.path, self.stamp);
    }

    /// Its bytes, without a thread's [`Context`].
    pub fn region(&self) -> Result<Region> {
        let key = (self.owner.id, 0);
        match &self.access {
            Access::Loaded(region) => Ok(region.clone()),
            Access::Mapped => Open::get().mappings.get_or_load(key, || Ok((self.reopen()?.into_mapping()?, 1))),
            Access::Read => Open::get().descriptors.get_or_load(key, || Ok((Region::new(self.reopen()?), 1))),
        }
    }

    /// Lends `work` its bytes.
    #[inline]
    pub fn with<T>(&self, cx: &mut Context, work: impl FnOnce(&Region, &mut Context) -> Result<T>) -> Result<T> {
        let key = (self.owner.id, 0);
        let slot = if let Access::Read = self.access { 0 } else { 1 + key.0 as usize % (cx.recent.files.len() - 1) };
        let region = cx.recent.files[slot].take_or(key, || self.region())?;
        let result = work(&region, cx);
        cx.recent.files[slot].keep(key, region);
        result
    }

    /// Its bytes for one pass from end to end, which should leave no mapped page behind.
    pub fn for_scanning(&self) -> Result<Region> {
        if let Access::Loaded(region) = &self.access { Ok(region.clone()) } else { self.reopen().map(Region::new) }
    }

    /// As [`Region::expect`]. A file that cannot be opened fails when it is read.
    #[inline]
    pub fn expect(&self, offset: u64, len: usize, lead: Lead, cx: &mut Context) {
        if !matches!(self.access, Access::Read) {
            let _ = self.with(cx, |region, _| {
                region.expect(offset, len, lead);
                Ok(())
            });
        }
    }
}
