//! Places for bytes, and the locations within them.

use std::ffi::OsStr;
use std::io::{self, Read};
use std::ops::Deref;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::local::{LocalDisk, if_there, retried};
use super::watch::changed;
use super::{Names, Region, Stamp, Storage};
use crate::{Error, Result};

/// A place for bytes. It tries each call once: a [`Location`] retries, and tells a failure from an absent file.
pub trait Store: Send + Sync {
    /// What `path` leads to. Where that is nothing, the error is `NotFound`.
    fn stat(&self, path: &Path) -> io::Result<(EntryKind, Stamp)>;

    /// Up to `most` entries of `folder`, in any order.
    fn list(&self, folder: &Path, most: usize) -> io::Result<Entries>;

    /// Fills `to` from `offset` of a file. Where the file ends first, the error is `UnexpectedEof`.
    fn read_at(&self, path: &Path, offset: u64, to: &mut [u8]) -> io::Result<()>;

    /// Makes `content` the file at `path`, whole or not at all.
    fn write(&self, path: &Path, content: &mut dyn Read) -> io::Result<()>;
}

/// What a name leads to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EntryKind {
    /// A file.
    File,
    /// A folder.
    Folder,
    /// Nothing that can be reached.
    BrokenLink,
    /// A pipe, a socket or a device.
    Other,
}

/// The entries of a folder, in no order.
#[derive(Default)]
pub struct Entries {
    names: Names,
    kinds: Vec<EntryKind>,
}

impl Entries {
    /// Adds one.
    pub fn push(&mut self, name: &OsStr, kind: EntryKind) {
        self.names.push(&[name.as_bytes()]);
        self.kinds.push(kind);
    }

    /// Each name, and what it leads to.
    pub fn iter(&self) -> impl Iterator<Item = (&OsStr, EntryKind)> + Clone {
        self.names.iter().map(OsStr::from_bytes).zip(self.kinds.iter().copied())
    }
}

/// A path in a store.
#[derive(Clone)]
pub struct Location {
    /// `None` for the local disk, whose files can also be mapped and read through descriptors.
    store: Option<Arc<dyn Store>>,
    path: PathBuf,
}

impl Location {
    /// `path` on the local disk.
    pub fn local(path: impl Into<PathBuf>) -> Self {
        Self { store: None, path: path.into() }
    }

    /// `path` in `store`.
    pub fn new(store: Arc<dyn Store>, path: impl Into<PathBuf>) -> Self {
        Self { store: Some(store), path: path.into() }
    }

    fn store(&self) -> &dyn Store {
        self.store.as_deref().unwrap_or(&LocalDisk)
    }

    pub(super) fn is_on_disk(&self) -> bool {
        self.store.is_none()
    }

    /// Whether it is known to be on a filesystem of this machine.
    pub fn is_local(&self) -> bool {
        self.is_on_disk() && super::is_local(&self.path)
    }

    /// Whether the times of folders here are known to show when a name in them has changed.
    pub fn has_folder_times(&self) -> bool {
        self.is_on_disk() && super::has_folder_times(&self.path)
    }

    /// Another path in the same store.
    #[must_use]
    pub fn at(&self, path: impl Into<PathBuf>) -> Self {
        Self { store: self.store.clone(), path: path.into() }
    }

    /// As [`Path::join`].
    #[must_use]
    pub fn join(&self, name: impl AsRef<Path>) -> Self {
        self.at(self.path.join(name))
    }

    /// As [`Path::with_file_name`].
    #[must_use]
    pub fn with_file_name(&self, name: impl AsRef<OsStr>) -> Self {
        self.at(self.path.with_file_name(name))
    }

    /// As [`Path::with_extension`].
    #[must_use]
    pub fn with_extension(&self, extension: impl AsRef<OsStr>) -> Self {
        self.at(self.path.with_extension(extension))
    }

    /// The folder that holds it.
    #[must_use]
    pub fn folder(&self) -> Self {
        self.at(self.path.parent().unwrap_or(&self.path))
    }

    /// What it leads to, if there is such a name.
    pub fn stat(&self) -> Result<Option<(EntryKind, Stamp)>> {
        if_there(&self.path, || self.store().stat(&self.path))
    }

    /// As [`stat`](Self::stat), without the stamp.
    pub fn kind(&self) -> Result<Option<EntryKind>> {
        Ok(self.stat()?.map(|(kind, _)| kind))
    }

    /// The stamp of what it leads to, if it leads to anything.
    pub fn stamp(&self) -> Result<Option<Stamp>> {
        Ok(self.stat()?.filter(|(kind, _)| *kind != EntryKind::BrokenLink).map(|(_, stamp)| stamp))
    }

    /// The stamp of what it must lead to.
    pub fn present(&self) -> Result<Stamp> {
        self.stamp()?.ok_or_else(|| Error::io(io::ErrorKind::NotFound, &self.path))
    }

    /// Whether it leads to anything.
    pub fn exists(&self) -> Result<bool> {
        Ok(self.stamp()?.is_some())
    }

    /// Whether it leads to a file.
    pub fn is_file(&self) -> Result<bool> {
        Ok(self.kind()? == Some(EntryKind::File))
    }

    /// Whether it leads to a folder.
    pub fn is_folder(&self) -> Result<bool> {
        Ok(self.kind()? == Some(EntryKind::Folder))
    }

    /// The first of `places` that passes `test`.
    pub fn first(places: impl IntoIterator<Item = Self>, test: impl Fn(&Self) -> Result<bool>) -> Result<Option<Self>> {
        places.into_iter().find_map(|place| test(&place).map(|passes| passes.then_some(place)).transpose()).transpose()
    }

    /// The entries of the folder. Links are followed.
    pub fn list(&self) -> Result<Entries> {
        self.list_some(usize::MAX)?.ok_or_else(|| Error::io(io::ErrorKind::NotFound, &self.path))
    }

    /// Up to `most` entries, if there is such a folder.
    pub fn list_some(&self, most: usize) -> Result<Option<Entries>> {
        if_there(&self.path, || self.store().list(&self.path, most))
    }

    /// The file, which has `size` bytes. Each read asks the store.
    pub(super) fn ranges(&self, size: u64) -> Region {
        Region::new(Ranges(self.clone(), size))
    }

    /// All of a file.
    pub fn read(&self) -> Result<Vec<u8>> {
        Ok(self.ranges(self.present()?.size).head(u64::MAX)?.into_owned())
    }

    /// Makes `bytes` the file, whole or not at all.
    pub fn write(&self, bytes: &[u8]) -> Result<()> {
        retried(|| self.store().write(&self.path, &mut { bytes })).map_err(|error| Error::unwritable(error, &self.path))
    }
}

impl Deref for Location {
    type Target = Path;

    fn deref(&self) -> &Path {
        &self.path
    }
}

impl AsRef<Path> for Location {
    fn as_ref(&self) -> &Path {
        &self.path
    }
}

struct Ranges(Location, u64);

impl Storage for Ranges {
    fn size(&self) -> u64 {
        self.1
    }

    fn read_at(&self, offset: u64, to: &mut [u8]) -> Result<()> {
        retried(|| self.0.store().read_at(&self.0, offset, to)).map_err(|error| match error.kind() {
            io::ErrorKind::UnexpectedEof => changed(&self.0),
            _ => Error::io(error, &self.0),
        })
    }
}
