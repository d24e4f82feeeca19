//! The hidden folder in which an output grows, so that it appears at its destination whole or not at all.

mod disk;
mod store;

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs::File;
use std::path::{Path, PathBuf};

use forebay_core::storage::{Location, Mode, StorageOptions, local};
use forebay_core::{Error, ErrorKind, Result, checksum, optional, parallel};
use forebay_formats::{Options, Origin};
use forebay_remote::Stores;

use crate::Dataset;
use crate::dataset::open_in;

const DRAFT: &str = "draft-";
/// The folder of the shards that are whole.
const FINISHED: &str = "finished";

/// Where an output is to be.
#[derive(Clone)]
pub struct Destination {
    /// On a disk a link is followed, so that the output lands where it leads.
    pub place: Location,
    /// As the user gave it, which may hold a secret.
    typed: PathBuf,
    storage: StorageOptions,
}

fn exists(destination: &Path) -> Error {
    Error::new(ErrorKind::Exists, "this exists. Choose another name, or pass overwrite=True.").in_file(destination)
}

/// Fails unless a destination that exists, and holds `names`, may be replaced.
fn check_names<'a>(destination: &Path, mut names: impl Iterator<Item = &'a OsStr>, overwrite: bool) -> Result<()> {
    let is_ours =
        |name: &[u8]| name.starts_with(b"part-") || name.starts_with(b".") || matches!(name, b"data.mdb" | b"lock.mdb");
    match names.find(|name| !is_ours(name.as_encoded_bytes())) {
        _ if !overwrite => Err(exists(destination)),
        None => Ok(()),
        Some(other) => {
            let message = format!(
                "this folder holds more than shards, such as {other:?}. Choose another name, or remove it yourself."
            );
            Err(Error::new(ErrorKind::Exists, message).in_file(destination))
        }
    }
}

/// What was noted in a staging `folder` under `name`, or else nothing.
pub fn noted(folder: &Location, name: &str) -> Result<String> {
    let note = folder.join(name);
    Ok(if note.exists()? { String::from_utf8_lossy(&note.read()?).into_owned() } else { String::new() })
}

/// Where the shard `name` lies in a staging `folder` once it is whole.
pub fn finished(folder: &Location, name: &str) -> Location {
    folder.join(FINISHED).join(name)
}

impl Destination {
    pub fn new(typed: &Path, storage: &StorageOptions) -> Result<Self> {
        if typed.as_os_str().is_empty() {
            return Err(Error::usage("the destination is empty. Name a file."));
        }
        let mut place = Stores::for_writing(storage).locate_output(typed)?;
        if place.is_on_disk() {
            place = place.at(local::resolved(&place)?.unwrap_or_else(|| place.components().collect()));
        }
        Ok(Self { place, typed: typed.to_owned(), storage: storage.clone() })
    }

    /// Whether a lone shard goes inside it: an empty folder, or a whole bucket.
    pub fn awaits_shards(&self) -> Result<bool> {
        if self.place.is_on_disk() { disk::is_empty_folder(&self.place) } else { Ok(self.place.iter().count() <= 2) }
    }

    /// The staging folder for `plan`. In a store it lies within an output that `is_folder`, since a user often may
    /// write nowhere else.
    pub fn folder_for(&self, plan: &str, is_folder: bool) -> Result<Location> {
        let is_within = is_folder && !self.place.is_on_disk();
        let folder =
            if is_within { self.place.join(".partial") } else { self.place.at(disk::folder_for(&self.place)?) };
        Ok(if folder.is_on_disk() { folder } else { folder.join(format!("{:016x}", checksum(plan.as_bytes()))) })
    }

    /// The identity of each file that writing it would replace.
    pub fn at_risk(&self) -> Result<HashSet<(u64, u64)>> {
        if self.place.is_on_disk() {
            return disk::at_risk(&self.place);
        }
        let stamps = store::each(&store::at_risk(&self.place)?, Location::stamp)?;
        Ok(stamps.into_iter().flatten().map(|stamp| stamp.identity).collect())
    }

    /// Fails unless what is there may be replaced.
    pub fn check_free(&self, overwrite: bool) -> Result<()> {
        if self.place.is_on_disk() {
            disk::check_free(&self.place, overwrite)
        } else {
            store::check_free(&self.place, overwrite)
        }
    }

    /// Opens a shard that was written for it.
    pub fn open(&self, shard: &Path) -> Result<Dataset> {
        let (stores, mut options) = (Stores::for_reading(&self.storage), Options::default());
        options.mode = Mode::Lazy;
        stores.locate(&self.typed)?;
        open_in(&stores, &Origin::Paths(vec![shard.to_owned()], false), &options).map(|(dataset, _)| dataset)
    }
}

/// One conversion's staging folder.
pub struct Staging {
    pub folder: Location,
    /// `None` in a store.
    hold: Option<disk::Hold>,
    process: u32,
}

impl Staging {
    /// Takes the folder for `destination`. Finished shards stay only if they were made by the same `plan`.
    pub fn take(destination: &Destination, plan: &str, is_folder: bool) -> Result<Self> {
        let hold = destination.place.is_on_disk().then(|| disk::Hold::take(&destination.place, plan)).transpose()?;
        Ok(Self { folder: destination.folder_for(plan, is_folder)?, hold, process: std::process::id() })
    }

    pub fn note(&self, name: &str, text: &str) -> Result<()> {
        self.hold.as_ref().map_or_else(|| self.folder.join(name).write(text.as_bytes()), |hold| hold.note(name, text))
    }

    /// The names of the shards that are whole.
    pub fn finished(&self) -> Result<HashSet<String>> {
        let entries = self.folder.join(FINISHED).list_some(usize::MAX)?.unwrap_or_default();
        Ok(entries.iter().map(|(name, _)| name.to_string_lossy().into_owned()).collect())
    }

    /// The files of the finished shard `name`.
    pub fn files(&self, name: &str) -> Result<Vec<Location>> {
        let shard = finished(&self.folder, name);
        if shard.is_file()? { Ok(vec![shard]) } else { store::below(&shard, |_| true) }
    }

    /// Removes the finished shard `name`. On a disk it is moved first, so that a kill leaves no part of it.
    pub fn discard(&self, name: &str) -> Result<()> {
        if self.hold.is_none() {
            return self.files(name)?.iter().try_for_each(Location::remove);
        }
        let (shard, draft) = (finished(&self.folder, name), Draft::new(&self.folder)?);
        local::rename(&shard, &draft.path()).map_err(|error| Error::unwritable(error, &shard))
    }

    /// Removes all that is in it, if dropping it would not.
    pub fn abandon(self) {
        if !self.folder.is_on_disk() && self.process == std::process::id() {
            optional(|| store::remove_below(&self.folder));
        }
    }

    /// Moves the finished `shards`, each with its name here and there, into `destination`. Unless that `is_folder`, the
    /// one shard takes its place.
    pub fn publish(
        &mut self,
        shards: &[(String, String)],
        (destination, is_folder): (&Location, bool),
        overwrite: bool,
    ) -> Result<()> {
        let Some(hold) = self.hold.take() else {
            let moves =
                moves_of(self, shards, |name| if is_folder { destination.join(name) } else { destination.clone() })?;
            store::publish(&moves, destination, overwrite)?;
            // What earlier runs have left goes too.
            optional(|| store::remove_below(&self.folder.folder()));
            return Ok(());
        };
        for (from, to) in shards.iter().filter(|(from, to)| from != to) {
            let [from, to] = [from, to].map(|name| finished(&self.folder, name));
            local::rename(&from, &to).map_err(|error| Error::unwritable(error, &from))?;
        }
        let output = if is_folder { self.folder.join(FINISHED) } else { finished(&self.folder, &shards[0].1) };
        hold.publish(&output, destination, overwrite)
    }
}

/// Each object of `shards`, and where it goes, given the `place` of a shard.
fn moves_of(
    staging: &Staging,
    shards: &[(String, String)],
    place: impl Fn(&str) -> Location + Sync,
) -> Result<Vec<(Location, Location)>> {
    let moves = |(from, to): &(String, String)| {
        let (shard, to) = (finished(&staging.folder, from), place(to));
        let within = |file: Location| match file.strip_prefix(&shard).ok().filter(|rest| rest.iter().count() > 0) {
            Some(rest) => (file.clone(), to.join(rest)),
            None => (file, to.clone()),
        };
        let files: Vec<_> = staging.files(from)?.into_iter().map(within).collect();
        if files.is_empty() { Err(Error::io(std::io::ErrorKind::NotFound, &shard)) } else { Ok(files) }
    };
    Ok(parallel::remotely(true, || parallel::map(shards, moves))?.concat())
}

/// A place on a disk for a shard that is being written, which is removed unless it is finished.
pub struct Draft {
    folder: tempfile::TempDir,
    /// Dropped after `folder`.
    staging: Visit,
}

/// The use of a staging folder, whose holder may give it up meanwhile. The last to leave then removes it.
struct Visit(Location);

impl Drop for Visit {
    fn drop(&mut self) {
        if self.0.is_on_disk() {
            disk::leave(&self.0);
        }
    }
}

impl Draft {
    pub fn new(staging: &Location) -> Result<Self> {
        let (mut builder, above) =
            (tempfile::Builder::new(), if staging.is_on_disk() { staging.to_path_buf() } else { std::env::temp_dir() });
        if !staging.is_on_disk() {
            builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        }
        let folder = builder.prefix(DRAFT).tempdir_in(&above).map_err(|error| Error::unwritable(error, &above))?;
        Ok(Self { folder, staging: Visit(staging.clone()) })
    }

    pub fn path(&self) -> PathBuf {
        self.folder.path().join("shard")
    }

    pub fn finish(self, name: &str) -> Result<()> {
        let target = finished(&self.staging.0, name);
        if !target.is_on_disk() {
            // A shard must come in one piece, and LMDB makes its other file anew.
            let data = Location::local(self.path()).is_folder()?.then_some("data.mdb");
            return data
                .map_or_else(|| target.upload(&self.path()), |data| target.join(data).upload(&self.path().join(data)));
        }
        let synced = disk::walk(&self.path())?.iter().try_for_each(|path| File::open(path)?.sync_all());
        // A cluster may run one task twice.
        let is_done = target.exists()?;
        let moved = synced.and_then(|()| if is_done { Ok(()) } else { local::rename(&self.path(), &target) });
        moved.map_err(|error| Error::unwritable(error, &target))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_stays_of_a_folder_that_is_given_up_while_others_write() {
        let above = tempfile::tempdir().unwrap();
        let destination = Destination::new(&above.path().join("out"), &StorageOptions::default()).unwrap();
        for _ in 0..200 {
            let staging = Staging::take(&destination, "", true).unwrap();
            let (folder, begun) = (staging.folder.clone(), std::sync::Barrier::new(3));
            let write = || {
                begun.wait();
                for _ in 0..5 {
                    let Ok(draft) = Draft::new(&folder) else { return };
                    let _ = std::fs::write(draft.path(), "shard");
                }
            };
            std::thread::scope(|scope| {
                (0..2).for_each(|_| drop(scope.spawn(write)));
                begun.wait();
                staging.abandon();
            });
            assert_eq!(local::inside(above.path()).unwrap(), Vec::<PathBuf>::new());
        }
    }
}
