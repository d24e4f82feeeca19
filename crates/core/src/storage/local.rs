//! The local disk: as a [`Store`], and for the writers that need its locks, modes and renames. A call that fails is
//! tried again, and is then an error: never "there is no such file".
#![expect(clippy::disallowed_methods, reason = "these are the calls that stand in for them")]

pub use std::fs::File;
use std::fs::{FileType, Metadata};
use std::io::{self, Read};
use std::os::unix::fs::{DirBuilderExt, FileExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::{Entries, EntryKind, Location, Stamp, Store};
use crate::{Error, Result, is_store_failure};

/// The milliseconds before each further try.
const PAUSES: [u64; 3] = [0, 2, 30];

/// Makes a call that changes nothing, and again while the disk fails.
#[inline]
pub fn retried<T>(mut call: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    let mut pauses = PAUSES.into_iter().map(Duration::from_millis);
    loop {
        match call() {
            Err(error)
                if is_store_failure(&error)
                    && let Some(pause) = pauses.next() =>
            {
                std::thread::sleep(pause)
            }
            outcome => return outcome,
        }
    }
}

/// The result of a call about `path`, or `None` if that leads to nothing.
pub(super) fn if_there<T>(path: &Path, call: impl FnMut() -> io::Result<T>) -> Result<Option<T>> {
    match retried(call) {
        Ok(found) => Ok(Some(found)),
        Err(error) if is_absent(&error) => Ok(None),
        Err(error) => Err(Error::io(error, path)),
    }
}

fn is_absent(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::NotFound
        || matches!(error.raw_os_error(), Some(libc::ENOTDIR | libc::ELOOP | libc::ENAMETOOLONG))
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

/// `path` without links, if it leads to anything.
pub fn resolved(path: &Path) -> Result<Option<PathBuf>> {
    if_there(path, || path.canonicalize())
}

/// The paths in `path`, if that is a folder and no link.
pub fn inside(path: &Path) -> Result<Vec<PathBuf>> {
    let entries =
        stat_link(path)?.is_some_and(|found| found.is_dir()).then(|| Location::local(path).list()).transpose()?;
    Ok(entries.iter().flat_map(|entries| entries.iter().map(|(name, _)| path.join(name))).collect())
}

/// Makes a folder, and those above it.
pub fn create_folder(path: &Path) -> io::Result<()> {
    std::fs::create_dir_all(path)
}

/// Removes whatever is at `path`. A link stands for itself.
pub fn remove(path: &Path) -> Result<()> {
    let Some(found) = stat_link(path)? else { return Ok(()) };
    if found.is_dir() { std::fs::remove_dir_all(path) } else { std::fs::remove_file(path) }
        .map_err(|error| Error::unwritable(error, path))
}

/// Moves a file or a folder, in place of any file at `to`.
pub fn rename(from: &Path, to: &Path) -> io::Result<()> {
    std::fs::rename(from, to)
}

/// Refuses a URL, which the system would take for a folder such as `s3:`. Only its scheme is shown, since the rest
/// may hold a password or a signature.
pub fn check_local(path: &Path) -> Result<()> {
    super::url_scheme(path).map_or(Ok(()), |scheme| {
        Err(Error::usage(format!("{scheme}://... is a URL, and this must be on a local or mounted disk. Name a path.")))
    })
}

/// Makes a folder, and those above it, for this user alone.
pub fn create_private_folder(path: &Path) -> io::Result<()> {
    std::fs::DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// The filesystems of this machine.
pub struct LocalDisk;

fn kind_of(kind: FileType) -> EntryKind {
    match kind {
        _ if kind.is_file() => EntryKind::File,
        _ if kind.is_dir() => EntryKind::Folder,
        _ if kind.is_symlink() => EntryKind::BrokenLink,
        _ => EntryKind::Other,
    }
}

impl Store for LocalDisk {
    fn stat(&self, path: &Path) -> io::Result<(EntryKind, Stamp)> {
        let found =
            path.metadata().or_else(|error| if is_absent(&error) { path.symlink_metadata() } else { Err(error) })?;
        Ok((kind_of(found.file_type()), found.into()))
    }

    fn list(&self, folder: &Path, most: usize) -> io::Result<Entries> {
        folder.read_dir()?.take(most).try_fold(Entries::default(), |mut entries, entry| {
            let entry = entry?;
            let kind = match entry.file_type()? {
                kind if !kind.is_symlink() => kind,
                link => match retried(|| entry.path().metadata()) {
                    Err(error) if is_store_failure(&error) => return Err(error),
                    target => target.map_or(link, |target| target.file_type()),
                },
            };
            entries.push(&entry.file_name(), kind_of(kind));
            Ok(entries)
        })
    }

    fn read_at(&self, path: &Path, offset: u64, to: &mut [u8]) -> io::Result<()> {
        File::from(rustix::fs::open(path, super::open::READ, rustix::fs::Mode::empty())?).read_exact_at(to, offset)
    }

    fn write(&self, path: &Path, content: &mut dyn Read) -> io::Result<()> {
        let folder = path.parent().unwrap_or(path);
        create_folder(folder)?;
        let mut draft = tempfile::Builder::new().permissions(PermissionsExt::from_mode(0o666)).tempfile_in(folder)?;
        io::copy(content, &mut draft)?;
        draft.persist(path).map(drop).map_err(|error| error.error)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        std::fs::remove_file(path)
    }
}
