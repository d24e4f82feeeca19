//! Records by sample, in one file that any number of threads and processes fill at once, with no lock.
//!
//! The file is a header, the offset of each sample's record, and the records. A writer takes room at the end, writes
//! there, and only then notes the offset, so a kill leaves at worst some unused room. Records are written by system
//! calls, for which a full disk is an error and not a signal, and are read through mappings.
#![allow(unsafe_code)]

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};

use forebay_core::storage::{Region, nameless_file};
use memmap2::{MmapOptions, MmapRaw};

use super::record::{self, ALIGN, Record};

/// The last byte is the version of the layout.
const MAGIC: &[u8; 8] = b"FBCACHE1";
/// The header is the magic, a digest and a count, and then this word, which says where the records end.
const END: usize = 4;
const TABLE: usize = 8;
/// The file is mapped in segments that double from this size on. No record lies in two.
const SEGMENT: u64 = 64 << 20;

pub struct Store {
    file: File,
    head: MmapRaw,
    segments: [OnceLock<Region>; 24],
    /// Where records may end.
    limit: u64,
    /// For a file that outlasts the process, a bit for each sample whose record this process has verified. After a
    /// crash of the machine, an offset may be on the disk and its record not.
    verified: Option<Vec<AtomicU64>>,
}

fn header(digest: u128, count: u64) -> Vec<u8> {
    [&MAGIC[..], &digest.to_ne_bytes(), &count.to_ne_bytes()].concat()
}

/// Where the records start.
fn start(count: u64) -> u64 {
    (8 * (TABLE as u64 + count)).next_multiple_of(ALIGN as u64)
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
    pub fn in_file((folder, name): (&Path, &str), digest: u128, count: u64, most_bytes: u64) -> io::Result<Self> {
        fs::create_dir_all(folder)?;
        // Without the lock, processes that start together would each make a file, which is only wasteful.
        let lock = File::open(folder)?;
        let _ = lock.lock();
        let file =
            open_current(&folder.join(name), digest, count).map_or_else(|| create((folder, name), digest, count), Ok);
        let _ = lock.unlock();
        let verified = (0..count.div_ceil(64)).map(|_| AtomicU64::new(0)).collect();
        Self::new(file?, count, most_bytes, Some(verified))
    }

    fn new(file: File, count: u64, most_bytes: u64, verified: Option<Vec<AtomicU64>>) -> io::Result<Self> {
        let head = MmapOptions::new().len(start(count) as usize).map_raw(&file)?;
        let store =
            Self { file, head, segments: Default::default(), limit: start(count).saturating_add(most_bytes), verified };
        store.words()[END].fetch_max(store.file.metadata()?.len().next_multiple_of(ALIGN as u64), Ordering::AcqRel);
        Ok(store)
    }

    fn words(&self) -> &[AtomicU64] {
        // SAFETY: the mapping is aligned, writable and within the file, and every process uses it only as atomics.
        unsafe { std::slice::from_raw_parts(self.head.as_mut_ptr().cast(), self.head.len() / 8) }
    }

    fn at(&self, offset: u64) -> Option<Record<'_>> {
        let (number, range) = segment(offset);
        let cell = self.segments.get(number)?;
        // Mapped outside the cell, in which a forked child could wait for ever.
        let region = cell.get().or_else(|| {
            // SAFETY: only records are read, which lie within the file and are never written again.
            let map = unsafe {
                MmapOptions::new().offset(range.start).len((range.end - range.start) as usize).map(&self.file)
            };
            map.ok().map(|map| cell.get_or_init(|| Region::lasting(map)))
        })?;
        Some(Record(region, (offset - range.start) as usize))
    }

    /// Where the record of sample `index` is said to be. It must not be read.
    #[inline]
    pub fn peek(&self, index: u64) -> Option<Record<'_>> {
        self.offset(index).and_then(|offset| self.at(offset))
    }

    fn offset(&self, index: u64) -> Option<u64> {
        Some(self.words()[TABLE + index as usize].load(Ordering::Acquire))
            .filter(|offset| (1..1 << 50).contains(offset))
    }

    /// The record of sample `index`, if it has a sound one.
    #[inline]
    pub fn get(&self, index: u64) -> Option<Record<'_>> {
        let unverified = self.verified.as_ref().map(|bits| (&bits[index as usize / 64], 1 << (index % 64)));
        let unverified = unverified.filter(|(bits, bit)| bits.load(Ordering::Acquire) & bit == 0);
        let offset = self.offset(index)?;
        let Some((bits, bit)) = unverified else { return self.at(offset) };
        let in_file =
            self.file.metadata().ok()?.len().checked_sub(offset).filter(|_| offset.is_multiple_of(ALIGN as u64))?;
        let found @ Record(region, start) = self.at(offset)?;
        let bytes = &region.resident()?[start..];
        record::is_sound(&bytes[..bytes.len().min(in_file as usize)], index).then(|| {
            bits.fetch_or(bit, Ordering::Release);
            found
        })
    }

    /// Keeps `record` for sample `index`. `None` if the bound leaves no room.
    pub fn put(&self, index: u64, record: &mut [u8]) -> io::Result<Option<Record<'_>>> {
        let len = record.len() as u64;
        let place = |mut offset: u64| {
            while offset + len > segment(offset).1.end {
                offset = segment(offset).1.end;
            }
            offset
        };
        let take = |end| Some(place(end) + len).filter(|&end| end <= self.limit);
        let Ok(offset) = self.words()[END].fetch_update(Ordering::AcqRel, Ordering::Acquire, take).map(place) else {
            return Ok(None);
        };
        if self.verified.is_some() {
            record::seal(record);
        }
        self.file.write_all_at(record, offset)?;
        self.words()[TABLE + index as usize].store(offset, Ordering::Release);
        Ok(self.at(offset))
    }
}

fn open_current(path: &Path, digest: u128, count: u64) -> Option<File> {
    let (file, mut found) = (File::options().read(true).write(true).open(path).ok()?, [0; 8 * (END + 1)]);
    file.read_exact_at(&mut found, 0).ok()?;
    let (len, end) = (file.metadata().ok()?.len(), u64::from_ne_bytes(*found.last_chunk()?));
    // Room that was taken and never written is a few records, not many gigabytes.
    let is_sound = len >= start(count) && end.is_multiple_of(ALIGN as u64) && end < len + (16 << 30);
    (found.starts_with(&header(digest, count)) && is_sound).then_some(file)
}

fn create((folder, name): (&Path, &str), digest: u128, count: u64) -> io::Result<File> {
    let draft = tempfile::Builder::new().permissions(fs::Permissions::from_mode(0o666)).tempfile_in(folder)?;
    // The table is written out, since a hole that cannot be filled would be a signal in the mapping.
    let zeros = vec![0; 1 << 20];
    for offset in (0..start(count)).step_by(zeros.len()) {
        draft.as_file().write_all_at(&zeros[..(start(count) - offset).min(zeros.len() as u64) as usize], offset)?;
    }
    draft.as_file().write_all_at(&header(digest, count), 0)?;
    Ok(draft.persist(folder.join(name))?)
}
