//! The disk cache of fetched bytes, which the processes of one user share.
//!
//! It holds segments of objects, named by a digest of the object and its version. Nothing in it is trusted or needed:
//! each page is checked when it is read, and whatever fails is fetched again.

mod claims;
mod recent;
mod segment;
mod space;

use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

pub use claims::Claim;
use claims::Claims;
use forebay_core::storage::{cache_folder, local};
use forebay_core::{Error, Result, optional, parallel};
pub use segment::PAGE;
use segment::{SEGMENT, Segment};
use space::Space;

/// What a process keeps in memory where the disk cache is smaller than this, or fails.
pub const MEMORY: u64 = 64 << 20;
/// The most that one loader fetches ahead of its turn.
const AHEAD: u64 = 256 << 20;

/// A larger object is taken to hold many samples.
const SHARED: u64 = 1 << 20;
/// The page of a read of up to this many bytes is kept in memory.
const TINY: usize = 64;

/// The cache, as the environment describes it.
#[derive(Clone)]
pub struct Cache(Arc<Shared>);

struct Shared {
    /// `None` if there is no folder that only this user can enter.
    disk: Option<(Space, Claims)>,
    /// Whether the last attempt to keep bytes failed.
    is_failing: AtomicBool,
}

/// What the cache holds.
#[derive(Clone, Debug)]
pub struct Contents {
    /// Where it lies.
    pub folder: PathBuf,
    /// The size of its files.
    pub bytes: u64,
    /// What it may grow to.
    pub limit: u64,
}

fn limit_from_environment() -> Result<Option<u64>> {
    let text = std::env::var_os("FOREBAY_CACHE_BYTES").filter(|text| !text.is_empty());
    let parse = |text: std::ffi::OsString| {
        parse_size::parse_size(text.as_encoded_bytes().trim_ascii()).map_err(|_| {
            Error::usage(format!("FOREBAY_CACHE_BYTES is {text:?}. Set it to bytes, or to a size such as 200GB."))
        })
    };
    text.map(parse).transpose()
}

/// The folder, made if need be.
fn private_folder() -> Result<PathBuf> {
    let user = rustix::process::geteuid().as_raw();
    let above = cache_folder().and_then(|folder| std::path::absolute(folder).ok());
    let folder = above.ok_or_else(|| Error::usage("there is no cache folder. Set FOREBAY_CACHE_DIR."))?;
    let folder = folder.join(format!("objects-{user}"));
    local::create_private_folder(&folder).map_err(|error| Error::unwritable(error, &folder))?;
    match local::stat_link(&folder)? {
        Some(own) if own.uid() == user && own.mode() & 0o077 == 0 => Ok(folder),
        _ => Err(Error::usage("others can enter this folder. Remove it, or set FOREBAY_CACHE_DIR.").in_file(folder)),
    }
}

impl Contents {
    /// Looks at the cache, after emptying it if it `clears`. Processes that use it meanwhile fetch again.
    pub fn of_cache(clears: bool) -> Result<Self> {
        let space = Space::new(private_folder()?, limit_from_environment()?)?;
        let bytes = space.trim(if clears { 0 } else { u64::MAX })?;
        Ok(Self { folder: space.folder.clone(), bytes, limit: space.limit })
    }
}

impl Cache {
    pub(crate) fn from_environment() -> Result<Self> {
        Ok(Self::in_folder(optional(private_folder).as_deref(), limit_from_environment()?))
    }

    fn in_folder(folder: Option<&Path>, limit: Option<u64>) -> Self {
        let open = |folder: &Path| optional(|| Space::new(folder.to_owned(), limit)).zip(Claims::open(folder).ok());
        let disk = folder.filter(|_| limit != Some(0)).and_then(open);
        Self(Arc::new(Shared { disk, is_failing: false.into() }))
    }

    /// The bytes that stay in it, however many more pass through.
    pub fn room(&self) -> u64 {
        match &self.0.disk {
            Some((space, _)) if !self.0.is_failing.load(Relaxed) => space.room(),
            _ => 0,
        }
    }

    /// How far a reader may fetch ahead, and still find the bytes in their turn.
    pub fn ahead(&self) -> u64 {
        (self.room() / parallel::ranks_on_host() as u64 / 4).clamp(MEMORY / 4, AHEAD)
    }

    pub(crate) fn largest_request(&self) -> u64 {
        (self.ahead() / 16 / PAGE * PAGE).min(SEGMENT)
    }

    /// The place of the object that `id` names.
    pub(crate) fn object(&self, id: u128, size: u64) -> Cached {
        Cached { id, size, cache: self.clone() }
    }
}

/// What the cache has of one version of one object.
#[derive(Clone)]
pub struct Cached {
    pub id: u128,
    size: u64,
    pub cache: Cache,
}

impl Cached {
    /// The segments that `range` lies in, each with its part of it.
    fn segments(&self, range: Range<u64>) -> impl Iterator<Item = (Option<Segment<'_>>, Range<u64>)> {
        (range.start / SEGMENT..range.end.div_ceil(SEGMENT)).map(move |number| {
            let whole = number * SEGMENT..self.size.min((number + 1) * SEGMENT);
            let part = range.start.max(whole.start)..range.end.min(whole.end);
            (self.cache.0.disk.as_ref().map(|(space, _)| Segment::new(space, self.id, whole, self.size > SHARED)), part)
        })
    }

    /// The stretches of `range`, which is whole pages, that it lacks.
    pub fn missing(&self, range: Range<u64>) -> Vec<Range<u64>> {
        let mut missing = Vec::<Range<u64>>::new();
        for (segment, part) in self.segments(range) {
            let has = segment.and_then(|segment| segment.pages(part.clone()).ok()).unwrap_or_default();
            let starts = part.clone().step_by(PAGE as usize).enumerate();
            for (_, start) in starts.filter(|(page, _)| has.get(*page) != Some(&true)) {
                match missing.last_mut() {
                    Some(last) if last.end == start => last.end = part.end.min(start + PAGE),
                    _ => missing.push(start..part.end.min(start + PAGE)),
                }
            }
        }
        missing
    }

    /// Reads from `offset` on for as far as it can, and returns how far that was.
    pub fn read_at(&self, offset: u64, to: &mut [u8]) -> usize {
        let Some((space, _)) = self.cache.0.disk.as_ref().filter(|_| to.len() <= TINY) else {
            return self.read_stored(offset, to);
        };
        let (key, within) = ((space.user, self.id, offset / PAGE), (offset % PAGE) as usize);
        let len = to.len().min(PAGE as usize - within);
        let mut copy = |page: &[u8]| to[..len].copy_from_slice(&page[within..][..len]);
        if recent::pages().with(key, u64::MAX, |page| copy(page)).is_none() {
            let mut page = vec![0; PAGE.min(self.size - key.2 * PAGE) as usize];
            if self.read_stored(key.2 * PAGE, &mut page) < page.len() {
                return 0;
            }
            copy(&page);
            recent::pages().keep(key, u64::MAX, page.into());
        }
        len
    }

    fn read_stored(&self, offset: u64, to: &mut [u8]) -> usize {
        let Some((Some(segment), part)) = self.segments(offset..offset + to.len() as u64).next() else { return 0 };
        segment.read_at(offset, &mut to[..(part.end - part.start) as usize]).unwrap_or(0)
    }

    /// Keeps `bytes`, which are whole pages, and says whether they can be counted on for a while.
    pub fn put(&self, offset: u64, bytes: &[u8]) -> bool {
        let is_kept = self.segments(offset..offset + bytes.len() as u64).all(|(segment, part)| {
            let own = &bytes[(part.start - offset) as usize..(part.end - offset) as usize];
            segment.and_then(|segment| optional(|| segment.put(part.start, own))).is_some()
        });
        self.cache.0.is_failing.store(!is_kept, Relaxed);
        self.cache.room() >= MEMORY
    }

    /// Waits a while for other processes that are fetching some of `range`, and has them wait for this one.
    pub async fn claim(&self, range: &Range<u64>) -> Option<Claim<'_>> {
        self.cache.0.disk.as_ref()?.1.take(self.id, range.start / PAGE..range.end.div_ceil(PAGE)).await
    }
}

#[cfg(test)]
mod tests;
