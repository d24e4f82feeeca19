//! The hidden folder beside the destination in which the output grows, and from which it is moved in one step.

use std::collections::HashSet;
use std::ffi::OsString;
use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use forebay_core::{Error, ErrorKind, Result};
use rustix::fs::{CWD, RenameFlags, renameat_with};

const DRAFT: &str = "draft-";

/// The folder of the shards that are whole.
pub fn finished(staging: &Path) -> PathBuf {
    staging.join("finished")
}

fn remove(path: &Path) -> io::Result<()> {
    match path.symlink_metadata() {
        Ok(found) if found.is_dir() => fs::remove_dir_all(path),
        Ok(_) => fs::remove_file(path),
        Err(_) => Ok(()),
    }
}

/// `path` and all below it.
pub fn walk(path: &Path) -> Vec<PathBuf> {
    let inner = path.symlink_metadata().is_ok_and(|found| found.is_dir()).then(|| path.read_dir().ok()).flatten();
    inner.into_iter().flatten().flatten().flat_map(|entry| walk(&entry.path())).chain([path.to_owned()]).collect()
}

fn exists(destination: &Path) -> Error {
    Error::new(ErrorKind::Exists, "this exists. Choose another name, or pass overwrite=True.").in_file(destination)
}

/// Whether `destination` is a folder with nothing in it.
pub fn is_empty_folder(destination: &Path) -> bool {
    destination.read_dir().is_ok_and(|mut entries| entries.next().is_none())
}

/// The device and inode of each file that writing `destination` would replace.
pub fn at_risk(destination: &Path) -> HashSet<(u64, u64)> {
    walk(destination).iter().filter_map(|path| path.metadata().ok()).map(|found| (found.dev(), found.ino())).collect()
}

/// Fails unless what is at `destination` may be replaced.
pub fn check_free(destination: &Path, overwrite: bool) -> Result<()> {
    if destination.symlink_metadata().is_err() || is_empty_folder(destination) {
        return Ok(());
    }
    let is_ours =
        |name: &[u8]| name.starts_with(b"part-") || name.starts_with(b".") || matches!(name, b"data.mdb" | b"lock.mdb");
    match destination.read_dir().into_iter().flatten().flatten().find(|entry| !is_ours(entry.file_name().as_bytes())) {
        _ if !overwrite => Err(exists(destination)),
        None => Ok(()),
        Some(other) => {
            let message = format!(
                "this folder holds more than shards, such as {:?}. Choose another name, or remove it yourself.",
                other.file_name()
            );
            Err(Error::new(ErrorKind::Exists, message).in_file(destination))
        }
    }
}

/// One conversion's hold on the folder. When dropped, the folder goes too, unless it has finished shards.
pub struct Staging {
    pub folder: PathBuf,
    lock: File,
    process: u32,
}

impl Staging {
    /// Takes the folder for `destination`. Finished shards stay only if they were made by the same `plan`.
    pub fn take(destination: &Path, plan: &str) -> Result<Self> {
        let name = destination.file_name().ok_or_else(|| Error::usage("the destination has no name. Name a file."))?;
        let folder = destination.with_file_name(OsString::from_iter([".".as_ref(), name, ".partial".as_ref()]));
        let failed = |error| Error::unwritable(error, destination);
        let lock = fs::create_dir_all(&folder).and_then(|()| File::create(folder.join("lock"))).map_err(failed)?;
        // Some network filesystems have no locks.
        if let Err(TryLockError::WouldBlock) = lock.try_lock() {
            let message = "another conversion is writing this. Wait for it, or choose another name.";
            return Err(Error::new(ErrorKind::Exists, message).in_file(destination));
        }
        let staging = Self { folder, lock, process: std::process::id() };
        staging.remove_drafts();
        if !staging.says("plan", plan) {
            remove(&finished(&staging.folder)).map_err(failed)?;
            staging.note("plan", plan)?;
        }
        fs::create_dir_all(finished(&staging.folder)).map_err(failed)?;
        Ok(staging)
    }

    pub fn says(&self, name: &str, text: &str) -> bool {
        fs::read(self.folder.join(name)).is_ok_and(|found| found == text.as_bytes())
    }

    pub fn note(&self, name: &str, text: &str) -> Result<()> {
        fs::write(self.folder.join(name), text).map_err(|error| Error::unwritable(error, &self.folder))
    }

    /// Removes the finished shard `name`. It is moved first, so that a kill leaves no part of it.
    pub fn discard(&self, name: &str) -> Result<()> {
        let (shard, draft) = (finished(&self.folder).join(name), Draft::new(&self.folder)?);
        fs::rename(&shard, draft.path()).map_err(|error| Error::unwritable(error, &shard))
    }

    fn remove_drafts(&self) {
        let entries = self.folder.read_dir().into_iter().flatten().flatten();
        entries
            .filter(|entry| entry.file_name().as_bytes().starts_with(DRAFT.as_bytes()))
            .for_each(|entry| _ = remove(&entry.path()));
    }

    /// Moves `output`, which lies in the folder, to `destination`.
    pub fn publish(self, output: &Path, destination: &Path, overwrite: bool) -> Result<()> {
        check_free(destination, overwrite)?;
        // What is replaced comes to lie where finished shards do, and must never pass for one.
        self.note("plan", "")?;
        let is_there = destination.symlink_metadata().is_ok();
        let flags = if is_there { RenameFlags::EXCHANGE } else { RenameFlags::NOREPLACE };
        let moved = match renameat_with(CWD, output, CWD, destination, flags) {
            Ok(()) => Ok(()),
            Err(rustix::io::Errno::EXIST) => return Err(exists(destination)),
            // Not every filesystem has those two. A plain rename replaces a file, but no folder.
            Err(_) if is_there && (destination.is_dir() || output.is_dir()) => {
                let old = self.folder.join("replaced");
                remove(&old)
                    .and_then(|()| fs::rename(destination, &old))
                    .and_then(|()| fs::rename(output, destination).inspect_err(|_| _ = fs::rename(&old, destination)))
            }
            Err(_) => fs::rename(output, destination),
        };
        moved.map_err(|error| Error::unwritable(error, destination))?;
        let _ = remove(&self.folder);
        Ok(())
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        if self.process != std::process::id() {
            return;
        }
        if is_empty_folder(&finished(&self.folder)) || !finished(&self.folder).exists() {
            let _ = remove(&self.folder);
        }
        // Closing is not enough, if a child that was forked meanwhile shares the descriptor.
        let _ = self.lock.unlock();
    }
}

/// A place for a shard that is being written, which is removed unless it is finished.
pub struct Draft {
    folder: tempfile::TempDir,
    staging: PathBuf,
}

impl Draft {
    pub fn new(staging: &Path) -> Result<Self> {
        let folder = tempfile::Builder::new().prefix(DRAFT).tempdir_in(staging);
        Ok(Self { folder: folder.map_err(|error| Error::unwritable(error, staging))?, staging: staging.to_owned() })
    }

    pub fn path(&self) -> PathBuf {
        self.folder.path().join("shard")
    }

    pub fn finish(self, name: &str) -> Result<()> {
        let target = finished(&self.staging).join(name);
        let synced = walk(&self.path()).iter().try_for_each(|path| File::open(path)?.sync_all());
        // A cluster may run one task twice.
        let moved = synced.and_then(|()| if target.exists() { Ok(()) } else { fs::rename(self.path(), &target) });
        moved.map_err(|error| Error::unwritable(error, &target))
    }
}
