//! Staging on a disk: in a locked folder beside the destination, from which the output is moved in one step.

use std::collections::HashSet;
use std::ffi::OsString;
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use forebay_core::storage::local::{self, inside, remove};
use forebay_core::storage::{FileLock, Location, copy_permissions};
use forebay_core::{Error, ErrorKind, Result, optional};
use rustix::fs::{CWD, RenameFlags, renameat_with};

use super::{DRAFT, FINISHED, check_names, exists, noted};

const LOCK: &str = "lock";

/// The folder in which the output for `destination` grows.
pub fn folder_for(destination: &Path) -> Result<PathBuf> {
    let name = destination.file_name().ok_or_else(|| Error::usage("the destination has no name. Name a file."))?;
    Ok(destination.with_file_name(OsString::from_iter([".".as_ref(), name, ".partial".as_ref()])))
}

/// All below `path`, and then `path`.
pub fn walk(path: &Path) -> Result<Vec<PathBuf>> {
    let below = inside(path)?.iter().map(|inner| walk(inner)).collect::<Result<Vec<_>>>()?;
    Ok(below.into_iter().flatten().chain([path.to_owned()]).collect())
}

/// Whether `destination` is a folder with nothing in it.
pub fn is_empty_folder(destination: &Path) -> Result<bool> {
    Ok(Location::local(destination).list_some(1)?.is_some_and(|entries| entries.iter().next().is_none()))
}

/// The device and inode of each file that writing `destination` would replace.
pub fn at_risk(destination: &Path) -> Result<HashSet<(u64, u64)>> {
    let identity =
        |path: &PathBuf| local::stat(path).map(|found| Some((found.as_ref()?.dev(), found?.ino()))).transpose();
    walk(destination)?.iter().filter_map(identity).collect()
}

/// Fails unless what is at `destination` may be replaced.
pub fn check_free(destination: &Path, overwrite: bool) -> Result<()> {
    if local::stat_link(destination)?.is_none() || is_empty_folder(destination)? {
        return Ok(());
    }
    check_names(destination, inside(destination)?.iter().filter_map(|path| path.file_name()), overwrite)
}

/// Gives `new` the permissions of `old`. All within it get those of the first shard that they replace.
fn inherit(old: &Path, new: &Path) -> Result<()> {
    let is_shown = |path: &PathBuf| path.file_name().is_some_and(|name| !name.as_bytes().starts_with(b"."));
    let shard = inside(old)?.into_iter().filter(is_shown).min();
    let (is_file, inner) = (Location::local(old).is_file()?, inside(new)?);
    if let Some(shard) = shard.as_deref().or(is_file.then_some(old)) {
        inner.iter().try_for_each(|inner| inherit(shard, inner))?;
    }
    copy_permissions(old, new)?;
    // A file in the place of a folder is no more open than the folder, nor than its shards.
    let Some(shard) = shard.filter(|_| inner.is_empty()) else { return Ok(()) };
    let (own, theirs) = (local::metadata(new)?.mode(), local::metadata(&shard)?.mode());
    fs::set_permissions(new, Permissions::from_mode(own & theirs)).map_err(|error| Error::unwritable(error, old))
}

/// Removes a staging `folder` if all others have left it. One that a conversion holds has its lock in it, and stays.
pub fn leave(folder: &Path) {
    let _ = fs::remove_dir(folder);
}

/// One conversion's hold on the folder. When dropped, the folder goes too, unless it has finished shards.
pub struct Hold {
    folder: PathBuf,
    _lock: FileLock,
    process: u32,
}

impl Hold {
    /// Takes the folder for `destination`. Finished shards stay only if they were made by the same `plan`.
    pub fn take(destination: &Path, plan: &str) -> Result<Self> {
        let folder = folder_for(destination)?;
        let failed = |error| Error::unwritable(error, destination);
        let lock = loop {
            let made = fs::create_dir_all(folder.parent().unwrap_or(&folder)).and_then(|()| fs::create_dir(&folder));
            made.or_else(
                |error| if error.kind() == io::ErrorKind::AlreadyExists { Ok(()) } else { Err(failed(error)) },
            )?;
            match FileLock::now(&folder.join(LOCK)) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    let message = "another conversion is writing this. Wait for it, or choose another name.";
                    return Err(Error::new(ErrorKind::Exists, message).in_file(destination));
                }
                // Another conversion has just ended, and taken the folder away.
                Err(error)
                    if error.kind() == io::ErrorKind::NotFound
                        && !local::stat_link(&folder)?.is_some_and(|found| found.is_symlink()) => {}
                lock => break lock.map_err(failed)?,
            }
        };
        let staging = Self { folder, _lock: lock, process: std::process::id() };
        // The output is no more open while it grows than what it will replace.
        if let Some(old) = local::stat(destination)? {
            let closed = [0o070, 0o007].into_iter().filter(|class| old.mode() & class & 0o444 == 0).sum::<u32>();
            let own = local::metadata(&staging.folder)?.mode();
            if own & closed != 0 {
                fs::set_permissions(&staging.folder, Permissions::from_mode(own & !closed)).map_err(failed)?;
            }
        }
        let is_draft =
            |path: &&PathBuf| path.file_name().is_some_and(|name| name.as_bytes().starts_with(DRAFT.as_bytes()));
        // One that a worker of an earlier run still writes to does no harm.
        inside(&staging.folder)?.iter().filter(is_draft).for_each(|draft| _ = optional(|| remove(draft)));
        if staging.noted("plan")? != plan {
            remove(&staging.folder.join(FINISHED))?;
            staging.note("id", "")?;
            staging.note("plan", plan)?;
        }
        fs::create_dir_all(staging.folder.join(FINISHED)).map_err(failed)?;
        Ok(staging)
    }

    fn noted(&self, name: &str) -> Result<String> {
        noted(&Location::local(&self.folder), name)
    }

    pub fn note(&self, name: &str, text: &str) -> Result<()> {
        fs::write(self.folder.join(name), text).map_err(|error| Error::unwritable(error, &self.folder))
    }

    /// Removes the folder, unless it has finished shards to carry on from.
    fn clear(&self) -> Result<()> {
        if !self.noted("plan")?.is_empty() && !inside(&self.folder.join(FINISHED))?.is_empty() {
            return Ok(());
        }
        // Other ranks may still be writing. With this folder gone they can finish nothing, and remove their own drafts.
        let (finished, mut tries) = (self.folder.join(FINISHED), 0..100);
        while let Err(error) = remove(&finished) {
            tries.next().ok_or(error)?;
        }
        inside(&self.folder)?
            .iter()
            .filter(|path| !path.ends_with(LOCK))
            .for_each(|path| _ = optional(|| remove(path)));
        remove(&self.folder.join(LOCK)).map(|()| leave(&self.folder))
    }

    /// Moves `output`, which lies in the folder, to `destination`.
    pub fn publish(self, output: &Path, destination: &Path, overwrite: bool) -> Result<()> {
        check_free(destination, overwrite)?;
        inherit(destination, output)?;
        let (there, plan) = (local::stat_link(destination)?, self.noted("plan")?);
        let has_folder = there.as_ref().is_some_and(|there| there.is_dir()) || Location::local(output).is_folder()?;
        // What is replaced comes to lie where finished shards do, and must never pass for one.
        self.note("plan", "")?;
        let flags = if there.is_some() { RenameFlags::EXCHANGE } else { RenameFlags::NOREPLACE };
        let moved = match renameat_with(CWD, output, CWD, destination, flags) {
            Ok(()) => return Ok(()),
            Err(rustix::io::Errno::EXIST) => Err(exists(destination)),
            // Not every filesystem has those two. A plain rename replaces a file, but no folder.
            Err(_) if there.is_some() && has_folder => return self.swap(output, destination),
            Err(_) => fs::rename(output, destination).map_err(|error| Error::unwritable(error, destination)),
        };
        moved.inspect_err(|_| _ = self.note("plan", &plan))
    }

    /// Replaces `destination` in two steps. The old one waits beside the folder, where a failure cannot take it away.
    fn swap(&self, output: &Path, destination: &Path) -> Result<()> {
        let old = self.folder.with_extension("replaced");
        remove(&old)?;
        fs::rename(destination, &old)
            .and_then(|()| fs::rename(output, destination).inspect_err(|_| _ = fs::rename(&old, destination)))
            .map_err(|error| Error::unwritable(error, destination))?;
        optional(|| remove(&old));
        Ok(())
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        if self.process == std::process::id() {
            optional(|| self.clear());
        }
    }
}
