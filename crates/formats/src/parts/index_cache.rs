//! Indexes that are slow to build, kept in the user's cache folder.
//!
//! An index is some sections of bytes. It is used only if its files are unchanged and every section has its checksum;
//! otherwise, and wherever the folder fails, it is simply built again.

use std::fs::Permissions;
use std::hash::Hash;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use forebay_core::storage::{FileLock, Location, Mode, Region, StoredFile, cache_folder, local};
use forebay_core::{Error, Fingerprint, Result, checksum, guarded, optional};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// The last byte is the version of the layout, and of what any format puts in its sections.
const MAGIC: &[u8; 8] = b"FBINDEX6";
/// This much of each end of a file is compared too, since a quick rewrite can leave its times as they were.
const PROBE: u64 = 16 << 10;
/// An index that was neither written nor read for this long is removed.
const STALE: Duration = Duration::from_secs(90 * 24 * 3600);

/// The place of one index.
pub struct IndexCache {
    path: Option<PathBuf>,
    digest: u128,
}

impl IndexCache {
    /// The index of `files` that `what` names.
    pub fn of<'a>(what: impl Hash, files: impl IntoIterator<Item = &'a StoredFile>) -> Result<Self> {
        let mut fingerprint = Fingerprint::default();
        fingerprint.step(what);
        for file in files {
            file.fingerprint(&mut fingerprint);
            let (bytes, len) = (file.for_scanning()?, if file.remote().is_some() { 0 } else { PROBE.min(file.size()) });
            fingerprint.content((bytes.get(0, len)?, bytes.get(file.size() - len, len)?));
        }
        Ok(Self::new(&fingerprint))
    }

    /// The index of whatever `fingerprint` was told of. Of what no fingerprint can follow, none is kept.
    pub fn new(fingerprint: &Fingerprint) -> Self {
        let folder = cache_folder().filter(|_| !fingerprint.is_opaque);
        Self {
            path: folder.map(|folder| folder.join(format!("indexes/{:032x}", fingerprint.recipe()))),
            digest: fingerprint.digest(),
        }
    }

    /// The sections, which are resident, if they are kept and sound.
    pub fn load(&self) -> Option<Vec<Region>> {
        let path = self.path.as_ref()?;
        optional(|| {
            let file = StoredFile::open(&Location::local(path), Mode::Auto)?.region()?;
            let file =
                if file.resident().is_some() { file } else { Region::passing(file.head(u64::MAX)?.into_owned()) };
            Ok(unpack(&file, MAGIC, self.digest))
        })?
    }

    /// The sections, from `build` unless they are kept. Of processes that ask at once, one builds.
    pub fn get_or_build(&self, build: impl FnOnce() -> Result<Vec<Vec<u8>>>) -> Result<Vec<Region>> {
        if let Some(sections) = self.load() {
            return Ok(sections);
        }
        let draft = self.path.as_deref().and_then(|path| Draft::lock(path).ok());
        if let Some(sections) = self.load() {
            return Ok(sections);
        }
        // Nothing is kept that was built around a failure of the disk.
        let sections = guarded(build)?;
        let kept = draft.and_then(|draft| draft.publish(self.digest, &sections).ok()).and_then(|()| self.load());
        Ok(kept.unwrap_or_else(|| sections.into_iter().map(Region::passing).collect()))
    }

    /// Keeps `sections` in the place of any that are there, if it can.
    pub fn replace(&self, sections: &[Vec<u8>]) {
        let _ = self.path.as_deref().map(|path| Draft::lock(path)?.publish(self.digest, sections));
    }
}

/// What comes before the bytes of `sections` in a file.
pub fn header(magic: &[u8; 8], digest: u128, sections: &[Vec<u8>]) -> Vec<u8> {
    let sums = sections.iter().flat_map(|section| [section.len() as u64, checksum(section)]);
    let words = std::iter::once(sections.len() as u64).chain(sums).flat_map(u64::to_le_bytes);
    magic.iter().copied().chain(digest.to_le_bytes()).chain(words).collect()
}

/// The sections of a resident file, if it has this [`header`] and is sound.
pub fn unpack(file: &Region, magic: &[u8; 8], digest: u128) -> Option<Vec<Region>> {
    let words = file.resident()?.strip_prefix(magic)?.strip_prefix(&digest.to_le_bytes())?.as_chunks().0;
    let mut words = words.iter().map(|&word| u64::from_le_bytes(word));
    let count = words.next()?;
    let mut offset = count.checked_mul(16)?.checked_add(32)?;
    let section = |_| {
        let (len, sum) = (words.next()?, words.next()?);
        let section = file.slice(offset, len).ok()?;
        offset += len;
        (checksum(section.resident()?) == sum).then_some(section)
    };
    let sections = (0..count).map(section).collect::<Option<_>>()?;
    (offset == file.size()).then_some(sections)
}

/// The file that an index is written to. Whoever holds its lock builds.
struct Draft<'a> {
    lock: FileLock,
    path: PathBuf,
    target: &'a Path,
    is_published: bool,
}

impl<'a> Draft<'a> {
    fn lock(target: &'a Path) -> io::Result<Self> {
        let path = target.with_extension("draft");
        local::create_private_folder(target.parent().unwrap_or(target))?;
        let lock = FileLock::wait(&path)?;
        // It may hold names and labels from a private store. Some filesystems have no permissions.
        _ = lock.file().set_permissions(Permissions::from_mode(0o600));
        Ok(Self { lock, path, target, is_published: false })
    }

    fn publish(mut self, digest: u128, sections: &[Vec<u8>]) -> io::Result<()> {
        let mut file = self.lock.file();
        file.set_len(0)?;
        file.write_all(&header(MAGIC, digest, sections))?;
        sections.iter().try_for_each(|section| file.write_all(section))?;
        local::rename(&self.path, self.target)?;
        self.is_published = true;
        if digest.is_multiple_of(256) {
            optional(|| remove_stale(self.target.parent().unwrap_or(self.target)));
        }
        Ok(())
    }
}

impl Drop for Draft<'_> {
    fn drop(&mut self) {
        if !self.is_published {
            optional(|| local::remove(&self.path));
        }
    }
}

fn remove_stale(folder: &Path) -> Result<()> {
    let is_old = |time: io::Result<SystemTime>| time.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > STALE));
    for path in local::inside(folder)? {
        if local::stat(&path)?.is_some_and(|file| is_old(file.accessed()) && is_old(file.modified())) {
            local::remove(&path)?;
        }
    }
    Ok(())
}

/// A small section.
pub fn to_json(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).unwrap_or_default()
}

/// What [`to_json`] made.
pub fn from_json<T: DeserializeOwned>(section: &Region) -> Result<T> {
    serde_json::from_slice(section.resident().unwrap_or_default()).map_err(|_| unsound())
}

/// The error for sections that have their checksums and still make no sense.
pub fn unsound() -> Error {
    Error::format(
        "its index cannot be read. Remove the folder \"forebay/indexes\" from your cache folder, and any hidden \
         \".forebay-index\" file beside it.",
    )
}
