//! Places for bytes, and the locations within them.

use std::ffi::OsStr;
use std::io::{self, Read};
use std::ops::Deref;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::local::{LocalDisk, if_there, retried};
use super::watch::changed;
use super::{Names, Reader, Region, Stamp, Storage};
use crate::{Error, Result};

/// A place for bytes. It tries each call once: a [`Location`] retries, and tells a failure from an absent file. A
/// store that has done its own retrying fails with an [`Error`] inside the `io::Error`.
pub trait Store: Send + Sync {
    /// What `path` leads to. Where that is nothing, the error is `NotFound`.
    fn stat(&self, path: &Path) -> io::Result<(EntryKind, Stamp)>;

    /// Up to `most` entries of `folder`, in any order.
    fn list(&self, folder: &Path, most: usize) -> io::Result<Entries>;

    /// Fills `to` from `offset` of a file. Where the file ends first, the error is `UnexpectedEof`.
    fn read_at(&self, path: &Path, offset: u64, to: &mut [u8]) -> io::Result<()>;

    /// Makes `content` the file at `path`, whole or not at all.
    fn write(&self, path: &Path, content: &mut dyn Read) -> io::Result<()>;

    /// Removes a file.
    fn remove(&self, path: &Path) -> io::Result<()>;

    /// Copies a file without its bytes coming here, and says whether it could.
    fn copy(&self, _from: &Path, _to: &Path) -> io::Result<bool> {
        Ok(false)
    }

    /// The bytes of the version of a file that has `stamp`, if the store can keep to one version.
    fn version(&self, _path: &Path, _stamp: Stamp) -> Option<Region> {
        None
    }

    /// Requests the start of a file from a remote store, and does not wait for it. Returns about how many bytes that is.
    fn fetch(&self, _path: &Path) -> u64 {
        0
    }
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

    /// Whether it is a path of the operating system's.
    pub fn is_on_disk(&self) -> bool {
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

    /// The folder that holds all in its store: `/`, or the start of a URL.
    #[must_use]
    pub fn top(&self) -> Self {
        self.at(super::url_scheme(&self.path).map_or("/".to_owned(), |scheme| format!("{scheme}://")))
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

    /// Makes the local file `from` this one, whole or not at all.
    pub fn upload(&self, from: &Path) -> Result<()> {
        let write = || self.store().write(&self.path, &mut std::fs::File::open(from)?);
        retried(write).map_err(|error| Error::unwritable(error, &self.path))
    }

    /// The file that has `stamp`, read through the store.
    pub(super) fn ranges(&self, stamp: Stamp) -> Region {
        self.store().version(&self.path, stamp).unwrap_or_else(|| Region::new(Ranges(self.clone(), stamp.size)))
    }

    /// As [`Store::fetch`].
    pub fn fetch(&self) -> u64 {
        self.store().fetch(&self.path)
    }

    /// The file as it is now, of which nothing is read yet. `None` if there is none.
    pub fn bytes(&self) -> Result<Option<Region>> {
        Ok(self.stat()?.filter(|(kind, _)| *kind != EntryKind::Folder).map(|(_, stamp)| self.ranges(stamp)))
    }

    /// All of a file.
    pub fn read(&self) -> Result<Vec<u8>> {
        Ok(self.ranges(self.present()?).head(u64::MAX)?.into_owned())
    }

    /// Removes the file, if it is there.
    pub fn remove(&self) -> Result<()> {
        if_there(&self.path, || self.store().remove(&self.path)).map(drop)
    }

    /// Makes this a copy of the file `from`, whole or not at all.
    pub fn copy_from(&self, from: &Self) -> Result<()> {
        let failed = |error| Error::unwritable(error, &self.path);
        let is_same_store = self.store.as_ref().zip(from.store.as_ref()).is_some_and(|(a, b)| Arc::ptr_eq(a, b));
        if is_same_store && retried(|| self.store().copy(from, self)).map_err(failed)? {
            return Ok(());
        }
        let bytes = from.ranges(from.present()?);
        retried(|| self.store().write(&self.path, &mut Reader::new(bytes.clone()))).map_err(failed)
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
