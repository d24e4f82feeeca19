//! Questions to the filesystem. A call that fails is tried again, and is then an error: never "there is no such file".
#![expect(clippy::disallowed_methods, reason = "these are the calls that stand in for them")]

use std::ffi::OsStr;
use std::fs::Metadata;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::Names;
use crate::{Error, ErrorKind, Result, is_disk_failure};

/// The milliseconds before each further try.
const PAUSES: [u64; 3] = [0, 2, 30];

/// Makes a call that changes nothing, and again while the disk fails.
#[inline]
pub fn retried<T>(mut call: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    let mut pauses = PAUSES.into_iter().map(Duration::from_millis);
    loop {
        match call() {
            Err(error)
                if is_disk_failure(&error)
                    && let Some(pause) = pauses.next() =>
            {
                std::thread::sleep(pause)
            }
            outcome => return outcome,
        }
    }
}

/// The result of a call about `path`, or `None` if that leads to nothing.
fn if_there<T>(path: &Path, call: impl FnMut() -> io::Result<T>) -> Result<Option<T>> {
    use libc::{ELOOP, ENAMETOOLONG, ENOENT, ENOTDIR};
    match retried(call) {
        Ok(found) => Ok(Some(found)),
        Err(error) if matches!(error.raw_os_error(), Some(ENOENT | ENOTDIR | ELOOP | ENAMETOOLONG)) => Ok(None),
        Err(error) => Err(Error::io(error, path)),
    }
}

/// What `path` leads to, if anything.
pub fn stat(path: &Path) -> Result<Option<Metadata>> {
    if_there(path, || path.metadata())
}

/// As [`stat`], but a link stands for itself.
pub fn stat_link(path: &Path) -> Result<Option<Metadata>> {
    if_there(path, || path.symlink_metadata())
}

/// What `path` must lead to.
pub fn metadata(path: &Path) -> Result<Metadata> {
    retried(|| path.metadata()).map_err(|error| Error::io(error, path))
}

/// Whether `path` leads to anything.
pub fn exists(path: &Path) -> Result<bool> {
    Ok(stat(path)?.is_some())
}

/// Whether `path` leads to a file.
pub fn is_file(path: &Path) -> Result<bool> {
    Ok(stat(path)?.is_some_and(|found| found.is_file()))
}

/// Whether `path` leads to a folder.
pub fn is_folder(path: &Path) -> Result<bool> {
    Ok(stat(path)?.is_some_and(|found| found.is_dir()))
}

/// The first of `paths` that passes `test`.
pub fn first<P: AsRef<Path>>(
    paths: impl IntoIterator<Item = P>,
    test: impl Fn(&Path) -> Result<bool>,
) -> Result<Option<P>> {
    paths.into_iter().find_map(|path| test(path.as_ref()).map(|passes| passes.then_some(path)).transpose()).transpose()
}

/// `path` without links, if it leads to anything.
pub fn resolved(path: &Path) -> Result<Option<PathBuf>> {
    if_there(path, || path.canonicalize())
}

/// All of a small file.
pub fn read(path: &Path) -> Result<Vec<u8>> {
    retried(|| std::fs::read(path)).map_err(|error| Error::io(error, path))
}

/// Refuses a URL, which the system would take for a folder such as `s3:`. Python's `Path` drops the second slash.
pub fn check_local(path: &Path) -> Result<()> {
    const STORES: [&str; 14] =
        ["s3", "s3a", "gs", "gcs", "az", "abfs", "abfss", "hf", "hdfs", "http", "https", "ftp", "sftp", "file"];
    let text = path.to_string_lossy();
    let Some((scheme, rest)) = text.split_once(":/") else { return Ok(()) };
    let is_scheme = scheme.len() > 1 && scheme.chars().all(|c| c.is_ascii_alphanumeric() || "+-.:".contains(c));
    if is_scheme && (rest.starts_with('/') || STORES.contains(&&*scheme.to_lowercase())) {
        // The rest may hold a password or a signature.
        return Err(Error::usage(format!(
            "{scheme}://... is a URL, and Forebay reads and writes only local or mounted files. Name a local path."
        )));
    }
    Ok(())
}

/// What a name in a folder leads to.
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
    /// Each name, and what it leads to.
    pub fn iter(&self) -> impl Iterator<Item = (&OsStr, EntryKind)> + Clone {
        self.names.iter().map(OsStr::from_bytes).zip(self.kinds.iter().copied())
    }
}

/// The entries of `folder`. Links are followed.
pub fn list(folder: &Path) -> Result<Entries> {
    list_some(folder, usize::MAX)?.ok_or_else(|| Error::io(io::ErrorKind::NotFound, folder))
}

/// Up to `most` entries of `folder`, if there is such a folder.
pub fn list_some(folder: &Path, most: usize) -> Result<Option<Entries>> {
    let kind_of = |kind: std::fs::FileType| match kind {
        _ if kind.is_file() => EntryKind::File,
        _ if kind.is_dir() => EntryKind::Folder,
        _ if kind.is_symlink() => EntryKind::BrokenLink,
        _ => EntryKind::Other,
    };
    let read = || {
        folder.read_dir()?.take(most).try_fold(Entries::default(), |mut entries, entry| {
            let entry = entry?;
            entries.kinds.push(kind_of(entry.file_type()?));
            entries.names.push(&[entry.file_name().as_bytes()]);
            Ok(entries)
        })
    };
    let Some(mut entries) = if_there(folder, read)? else { return Ok(None) };
    for (name, kind) in entries.names.iter().zip(&mut entries.kinds).filter(|(_, kind)| **kind == EntryKind::BrokenLink)
    {
        match stat(&folder.join(OsStr::from_bytes(name))) {
            Ok(Some(target)) => *kind = kind_of(target.file_type()),
            Err(error) if error.kind() == ErrorKind::Unavailable => return Err(error),
            _ => {}
        }
    }
    Ok(Some(entries))
}
