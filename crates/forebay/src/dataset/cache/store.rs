//! Records by sample, in one file that any number of threads and processes fill at once, with no lock.
//!
//! The file is a header, the offset of each sample's record, and the records. A writer takes room at the end, writes
//! there, and only then notes the offset, so a kill leaves at worst some unused room. Records are written by system
//! calls, for which a full disk is an error and not a signal, and are read through mappings.
//!
//! A file in a folder can be cut short by anyone. What was read from it counts only if the mark at the end of the
//! furthest record in use is still there afterwards.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use forebay_core::fork::set_once;
use forebay_core::storage::{FileLock, Region, SharedMapping, Watched, local, nameless_file};
use forebay_core::{Error, ErrorKind, Result, guarded, limits};

use super::record::{self, ALIGN, MARK, Record};

/// The last byte is the version of the layout.
const MAGIC: &[u8; 8] = b"FBCACHE2";
/// The header is the magic, a digest and a count, and then this word, which says where the records end.
const END: usize = 4;
const TABLE: usize = 8;
/// The file is mapped in segments that double from this size on. No record lies in two.
const SEGMENT: u64 = 64 << 20;

pub struct Store {
    file: File,
    head: SharedMapping,
    segments: [OnceLock<Region>; 24],
    /// Where records may end.
    limit: u64,
    /// Whether the file has been cut short, or a page of it could not be read.
    is_lost: Arc<AtomicBool>,
    named: Option<Named>,
}

/// What a file in a folder needs besides.
struct Named {
    path: PathBuf,
    /// A bit for each sample whose record this process has verified. After a crash of the machine, an offset may be on
    /// the disk and its record not.
    verified: Vec<AtomicU64>,
    /// Where the furthest of those records ends.
    furthest: AtomicU64,
}

fn header(digest: u128, count: u64) -> Vec<u8> {
    [&MAGIC[..], &digest.to_ne_bytes(), &count.to_ne_bytes()].concat()
}

/// Where the records start, after a mark.
fn start(count: u64) -> u64 {
    count.saturating_add(TABLE as u64 + 1).min(1 << 59).saturating_mul(8).next_multiple_of(ALIGN as u64)
}

/// The segment that `offset` is in, and its range.
fn segment(offset: u64) -> (usize, std::ops::Range<u64>) {
    let number = (offset / SEGMENT + 1).ilog2();
    let start = SEGMENT * ((1 << number) - 1);
    (number as usize, start..start.saturating_add(SEGMENT << number))
}

impl Store {
    /// A store in memory, which forked processes share. So do all that name the same note and the same digest.
    pub fn in_memory(count: u64, most_bytes: u64, shared: Option<(PathBuf, u128)>) -> io::Result<Self> {
        let name = format!("forebay-cache-{:032x}", shared.as_ref().map_or(0, |(_, digest)| *digest));
        let create = || {
            let file = nameless_file(&name)?;
            file.set_len(start(count)).map(|()| file)
        };
        let file = shared.map_or_else(create, |(note, _)| super::ranks::share(&note, &name, create))?;
        Self::new(file, count, most_bytes, None)
    }

    /// The store in `folder` under `name`. One that was made for another `digest` is replaced.
    pub fn in_file((folder, name): (&Path, &str), digest: u128, count: u64, most_bytes: u64) -> Result<Self> {
        let verified = limits::collect((0..count.div_ceil(64)).map(|_| Ok(AtomicU64::new(0))))?;
        let named = Named { path: folder.join(name), verified, furthest: start(count).into() };
        let open = || {
            fs::create_dir_all(folder)?;
            // Without the lock, processes that start together would each make a file.
            let _lock = FileLock::wait(folder)?;
            let file =
                open_current(&named.path, digest, count).map_or_else(|| create((folder, name), digest, count), Ok)?;
            Self::new(file, count, most_bytes, Some(named))
        };
        guarded(|| open().map_err(|error| Error::unwritable(error, folder)))
    }

    /// Fails if the offsets of `count` records alone are too many for a file that is written out.
    pub fn check_count(count: u64) -> Result<()> {
        limits::BUFFER_BYTES.check(start(count)).map_err(|error| error.at(format_args!("a cache of {count} samples")))
    }

    fn new(file: File, count: u64, most_bytes: u64, named: Option<Named>) -> io::Result<Self> {
        let (is_lost, limit) = (Arc::default(), start(count).saturating_add(most_bytes));
        let head = SharedMapping::new((&file, named.is_some()), 0..start(count), &is_lost, true)?;
        head.words()[END].fetch_max(file.metadata()?.len().next_multiple_of(ALIGN as u64), Ordering::AcqRel);
        Ok(Self { file, head, segments: Default::default(), limit, is_lost, named })
    }

    /// Whether it outlasts the process, and others can change it.
    pub fn is_named(&self) -> bool {
        self.named.is_some()
    }

    /// Whether it is known that nothing more can be read from it.
    #[inline]
    pub fn is_lost(&self) -> bool {
        self.is_lost.load(Ordering::Acquire)
    }

    /// Whether all records that end by `end` are still there.
    fn reaches(&self, end: u64) -> bool {
        if !ends_in_mark(&self.file, end) {
            self.is_lost.store(true, Ordering::Release);
        }
        !self.is_lost()
    }

    /// Notes that a record which ends at `end` is in use. False if the earlier ones are no longer all there.
    fn rely_on(&self, end: u64) -> bool {
        let Some(Named { furthest, .. }) = &self.named else { return true };
        let further = |known| (end > known && self.reaches(known)).then_some(end);
        let _ = furthest.fetch_update(Ordering::AcqRel, Ordering::Acquire, further);
        !self.is_lost()
    }

    fn at(&self, offset: u64) -> Option<Record<'_>> {
        let (number, range) = segment(offset);
        let cell = self.segments.get(number)?;
        let region = cell.get().or_else(|| {
            let map = SharedMapping::new((&self.file, self.is_named()), range.clone(), &self.is_lost, false);
            map.ok().map(|map| set_once(cell, Region::new(map)))
        })?;
        Some(Record(region, (offset - range.start) as usize))
    }

    /// Where the record of sample `index` is said to be. It must not be read.
    #[inline]
    pub fn peek(&self, index: u64) -> Option<Record<'_>> {
        self.offset(index).and_then(|offset| self.at(offset))
    }

    fn offset(&self, index: u64) -> Option<u64> {
        Some(self.head.words()[TABLE + index as usize].load(Ordering::Acquire))
            .filter(|offset| (1..1 << 50).contains(offset))
    }

    /// The record of sample `index`, if it has a sound one.
    #[inline]
    pub fn get(&self, index: u64) -> Option<Record<'_>> {
        let unverified = self.named.as_ref().map(|named| (&named.verified[index as usize / 64], 1 << (index % 64)));
        let unverified = unverified.filter(|(bits, bit)| bits.load(Ordering::Acquire) & bit == 0);
        let offset = self.offset(index)?;
        let Some((bits, bit)) = unverified else { return self.at(offset) };
        let in_file =
            self.file.metadata().ok()?.len().checked_sub(offset).filter(|_| offset.is_multiple_of(ALIGN as u64))?;
        let found @ Record(region, start) = self.at(offset)?;
        let bytes = &region.resident()?[start..];
        let len = record::sound_length(&bytes[..bytes.len().min(in_file as usize)], index)?;
        self.rely_on(offset + len).then(|| {
            bits.fetch_or(bit, Ordering::Release);
            found
        })
    }

    /// Keeps `record` for sample `index`. `None` if the bound leaves no room.
    pub fn put(&self, index: u64, record: &mut [u8]) -> io::Result<Option<Record<'_>>> {
        let len = record.len() as u64;
        if self.look().is_err() {
            return Ok(None);
        }
        let place = |mut offset: u64| {
            while offset + len > segment(offset).1.end {
                offset = segment(offset).1.end;
            }
            offset
        };
        let take = |end| Some(place(end) + len).filter(|&end| end <= self.limit);
        let Ok(offset) = self.head.words()[END].fetch_update(Ordering::AcqRel, Ordering::Acquire, take).map(place)
        else {
            return Ok(None);
        };
        if self.is_named() {
            record::seal(record);
        }
        self.file.write_all_at(record, offset)?;
        self.head.words()[TABLE + index as usize].store(offset, Ordering::Release);
        Ok(self.at(offset).filter(|_| self.rely_on(offset + len)))
    }
}

impl Watched for Store {
    fn look(&self) -> Result<()> {
        match &self.named {
            Some(Named { path, furthest, .. }) if !self.reaches(furthest.load(Ordering::Acquire)) => {
                let message =
                    "this cache was cut short while it was read, or its disk fails. It is no longer used: read again.";
                Err(Error::new(ErrorKind::Unavailable, message).in_file(path))
            }
            _ => Ok(()),
        }
    }
}

fn ends_in_mark(file: &File, end: u64) -> bool {
    let mut found = [0; 8];
    local::retried(|| file.read_exact_at(&mut found, end - 8)).is_ok() && found == MARK
}

fn open_current(path: &Path, digest: u128, count: u64) -> Option<File> {
    let (file, mut found) = (File::options().read(true).write(true).open(path).ok()?, [0; 8 * (END + 1)]);
    file.read_exact_at(&mut found, 0).ok()?;
    let (len, end) = (file.metadata().ok()?.len(), u64::from_ne_bytes(*found.last_chunk()?));
    // Room that was taken and never written is a few records, not many gigabytes.
    let is_sound = ends_in_mark(&file, start(count)) && end.is_multiple_of(ALIGN as u64) && end < len + (16 << 30);
    (found.starts_with(&header(digest, count)) && is_sound).then_some(file)
}

fn create((folder, name): (&Path, &str), digest: u128, count: u64) -> io::Result<File> {
    let draft = tempfile::Builder::new().permissions(fs::Permissions::from_mode(0o666)).tempfile_in(folder)?;
    // The table is written out, since a hole that cannot be filled would be a signal in the mapping.
    let zeros = vec![0; 1 << 20];
    for offset in (0..start(count)).step_by(zeros.len()) {
        draft.as_file().write_all_at(&zeros[..(start(count) - offset).min(zeros.len() as u64) as usize], offset)?;
    }
    draft.as_file().write_all_at(&MARK, start(count) - 8)?;
    draft.as_file().write_all_at(&header(digest, count), 0)?;
    Ok(draft.persist(folder.join(name))?)
}
