//! One file of the cache: a table with an entry for each page of a stretch of an object, and then those pages that have
//! come, in any order. An entry is where its page lies and a checksum, or zero. So a file's size is what it holds.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Arc;

use forebay_core::storage::local;
use forebay_core::{Error, Result, optional};
use xxhash_rust::xxh3::xxh3_64;

use super::recent;
use super::space::Space;

/// The least that is fetched and kept.
pub const PAGE: u64 = 4 << 10;
pub const SEGMENT: u64 = 4 << 20;
/// The low bits of an entry are the place.
const PLACES: u64 = 1 << 24;
/// Parts of pages are read through a buffer of this many.
const BUFFERED: usize = 2;

pub struct Segment<'a> {
    space: &'a Space,
    /// Its stretch of the object.
    range: Range<u64>,
    id: u128,
    /// Whether it is worth keeping open.
    is_shared: bool,
}

impl<'a> Segment<'a> {
    pub fn new(space: &'a Space, id: u128, range: Range<u64>, is_shared: bool) -> Self {
        Self { space, range, id, is_shared }
    }

    fn path(&self) -> PathBuf {
        self.space.path(self.id, self.range.start / SEGMENT)
    }

    /// The result of `work` on the file. One that was kept open may have been replaced, so only a result that `is_whole`
    /// is taken from that.
    fn with_file<T>(
        &self,
        mut work: impl FnMut(&File) -> io::Result<T>,
        is_whole: impl Fn(&T) -> bool,
    ) -> io::Result<T> {
        // Files that were removed take room for as long as they are open.
        let (key, most) = ((self.space.user, self.id, self.range.start / SEGMENT), self.space.limit / SEGMENT / 16);
        let kept = recent::files().with(key, most, Arc::clone).filter(|_| self.is_shared);
        if let Some(result) = kept.and_then(|file| work(&file).ok()).filter(is_whole) {
            return Ok(result);
        }
        let file = Arc::new(File::open(self.path())?);
        if self.is_shared && most > 0 {
            recent::files().keep(key, most, file.clone());
        }
        work(&file)
    }

    /// Where the entry for the page at `offset` lies.
    fn entry_at(&self, offset: u64) -> u64 {
        (offset - self.range.start).div_ceil(PAGE) * 8
    }

    fn entry(&self, offset: u64, page: &[u8], place: u64) -> u64 {
        let sum = forebay_core::random::mix(xxh3_64(page) ^ self.id as u64 ^ offset);
        sum / PLACES * PLACES + place
    }

    fn entries(&self, file: &File, range: Range<u64>) -> io::Result<Vec<u64>> {
        let mut bytes = vec![0; (self.entry_at(range.end) - self.entry_at(range.start)) as usize];
        file.read_exact_at(&mut bytes, self.entry_at(range.start))?;
        Ok(bytes.as_chunks().0.iter().map(|&entry| u64::from_le_bytes(entry)).collect())
    }

    /// Whether it has each page of `range`.
    pub fn pages(&self, range: Range<u64>) -> io::Result<Vec<bool>> {
        let entries = self.with_file(|file| self.entries(file, range.clone()), |entries| !entries.contains(&0))?;
        Ok(entries.into_iter().map(|entry| entry != 0).collect())
    }

    /// Reads up to the first page that it lacks. A damaged file is removed.
    pub fn read_at(&self, offset: u64, to: &mut [u8]) -> io::Result<usize> {
        let len = to.len();
        self.with_file(|file| self.read_from(file, offset, to), |&read| read == len)
    }

    fn read_from(&self, file: &File, offset: u64, to: &mut [u8]) -> io::Result<usize> {
        let (first, mut done) = (offset / PAGE * PAGE, 0);
        let entries = self.entries(file, first..offset + to.len() as u64)?;
        while done < to.len() {
            let at = offset + done as u64;
            let (start, left) = (at / PAGE * PAGE, &mut to[done..]);
            let entries = &entries[((start - first) / PAGE) as usize..];
            let Some(run) = entries.chunk_by(|a, b| a % PLACES + PAGE == b % PLACES).next().filter(|run| run[0] != 0)
            else {
                break;
            };
            let len = (run.len() as u64 * PAGE).min(self.range.end - start) as usize;
            let whole = if len <= left.len() { len } else { left.len() / PAGE as usize * PAGE as usize };
            let read = if at == start && whole > 0 {
                self.read_pages(file, start, run, &mut left[..whole]).then_some(whole)
            } else {
                let (pages, skipped) = (&mut [0; BUFFERED * PAGE as usize], (at - start) as usize);
                let wanted = (skipped + left.len()).next_multiple_of(PAGE as usize);
                let pages = &mut pages[..len.min(wanted).min(BUFFERED * PAGE as usize)];
                let len = left.len().min(pages.len() - skipped);
                let is_sound = self.read_pages(file, start, run, pages);
                left[..len].copy_from_slice(&pages[skipped..][..len]);
                is_sound.then_some(len)
            };
            let Some(read) = read else {
                optional(|| local::remove(&self.path()));
                break;
            };
            done += read;
        }
        Ok(done)
    }

    /// Reads pages that lie end to end, and says whether they are sound.
    fn read_pages(&self, file: &File, start: u64, entries: &[u64], to: &mut [u8]) -> bool {
        file.read_exact_at(to, entries[0] % PLACES).is_ok()
            && (to.chunks(PAGE as usize).zip(entries).zip(0..))
                .all(|((page, &entry), number)| entry == self.entry(start + number * PAGE, page, entry % PLACES))
    }

    /// Adds whole pages. Their entries come last, so a writer that is killed leaves only unused room.
    pub fn put(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        let (table, len) = (self.entry_at(self.range.end), bytes.len() as u64);
        let Some((file, place)) = self.space.extend(&self.path(), table, len)? else { return Ok(()) };
        if place + len > PLACES {
            return local::remove(&self.path());
        }
        let entry = |(page, number): (_, u64)| self.entry(offset + number * PAGE, page, place + number * PAGE);
        let entries: Vec<u8> = bytes.chunks(PAGE as usize).zip(0..).map(entry).flat_map(u64::to_le_bytes).collect();
        let written = file.write_all_at(bytes, place).and_then(|()| file.write_all_at(&entries, self.entry_at(offset)));
        written.map_err(|error| {
            // On a full disk, each further try would leave more unused room.
            optional(|| local::remove(&self.path()));
            Error::unwritable(error, &self.path())
        })
    }
}
