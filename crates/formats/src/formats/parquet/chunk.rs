//! One column of one row group, cut into the least runs of pages that can be decoded by themselves.

use std::ops::Range;
use std::sync::OnceLock;

use ::parquet::basic::{Compression, Type as Physical};
use forebay_core::fork::set_once;
use forebay_core::storage::Region;
use forebay_core::{Error, Result, Spans, limits, parallel};

use super::decode::Decoded;
use super::leaf::Leaf;
use super::levels;
use super::pages::{self, Page};
use crate::wire::thrift;

/// Small pages are decoded together, up to this many bytes. Orders depend on it, and on the next.
const LEAST_RUN: u64 = 128 << 10;
/// Where only decoding tells which rows of lists a page holds, a smaller chunk is one run, and a larger has runs of a
/// quarter of this.
pub const WHOLE_CHUNK: u64 = 16 << 20;

/// What the footer says of a chunk.
pub struct Chunk {
    pub range: Range<u64>,
    pub codec: Compression,
    pub rows: u64,
    pub levels: u64,
    pub unpacked: u64,
    pub runs: OnceLock<Runs>,
    /// Where its offset index lies, if it has one and the file is remote.
    pub index: Option<Range<u64>>,
    /// A run for each page in that index, which spares asking for every page's header.
    pub indexed: OnceLock<Option<Box<Runs>>>,
}

/// Where the values of an uncompressed, plain page without nulls lie in the file.
pub enum Places {
    /// From this offset on, each of one width.
    Fixed(u64, u64),
    /// The start of each one's length, counted from this offset, and then the end of the last.
    Varying(u64, Vec<u32>),
}

impl Places {
    /// The offset and the length of value `row`.
    #[inline]
    pub fn of(&self, row: u64) -> (u64, u64) {
        match self {
            Self::Fixed(start, width) => (start + row * width, *width),
            Self::Varying(start, at) => {
                (start + u64::from(at[row as usize]) + 4, u64::from(at[row as usize + 1] - at[row as usize]) - 4)
            }
        }
    }

    fn find(leaf: &Leaf, page: &Page, file: &Region) -> Result<Option<Self>> {
        if !page.is_plain {
            return Ok(None);
        }
        let body = file.slice(page.body, page.range.end - page.body)?;
        if let Some(crc) = page.crc.filter(|&crc| body.head(u64::MAX).is_ok_and(|body| crc32fast::hash(&body) != crc)) {
            return Err(Error::damaged(format_args!(
                "the page at byte {} fails its checksum {crc:08x}",
                page.range.start
            )));
        }
        let length = |bytes: &[u8]| Some(u64::from(u32::from_le_bytes(*bytes.first_chunk()?)));
        let start = match page.level_bytes {
            None if leaf.column.max_def_level() > 0 => length(&body.head(4)?).map_or(u64::MAX, |len| 4 + len),
            stated => stated.unwrap_or(0),
        };
        let Some(len) = body.size().checked_sub(start) else { return Ok(None) };
        // Some writers pad a page, so its size does not show that it has no null.
        let defined = body.head(start)?;
        let defined = defined.get(if page.level_bytes.is_none() { 4 } else { 0 }..).unwrap_or_default();
        if levels::are_all(defined, leaf.column.max_def_level(), page.levels) != Some(true) {
            return Ok(None);
        }
        if let Some(width) = leaf.width() {
            return Ok((len >= page.levels * width && width > 0).then_some(Self::Fixed(page.body + start, width)));
        }
        let (values, mut at, mut end) = (body.get(start, len)?, vec![0], 0);
        while at.len() as u64 <= page.levels
            && let Some(own) = values.get(end as usize..).and_then(length)
        {
            end += 4 + own;
            at.push(end as u32);
        }
        Ok((end <= len && at.len() as u64 == page.levels + 1).then_some(Self::Varying(page.body + start, at)))
    }
}

pub struct Run {
    pub pages: Range<usize>,
    /// About how much memory it takes when decoded.
    pub bytes: u64,
    /// Unless it has to be decoded: where its values are, once a look at it has shown that it has no null.
    places: Option<OnceLock<Option<Places>>>,
}

pub struct Runs {
    pub dictionary: Option<Page>,
    pub pages: Vec<Page>,
    pub runs: Vec<Run>,
    pub rows: Spans,
}

impl Runs {
    /// Where the values of `run` are, if they can be read in place.
    #[inline]
    pub fn places(&self, run: usize, leaf: &Leaf, file: &Region) -> Result<Option<&Places>> {
        let Run { places: Some(places), pages, .. } = &self.runs[run] else { return Ok(None) };
        match places.get() {
            Some(places) => Ok(places.as_ref()),
            None => Ok(set_once(places, Places::find(leaf, &*self.pages[pages.start].read(file)?, file)?).as_ref()),
        }
    }

    /// As [`places`](Self::places), but only if they are known by now.
    #[inline]
    pub fn known_places(&self, run: usize) -> Option<&Places> {
        self.runs[run].places.as_ref()?.get()?.as_ref()
    }

    pub fn is_in_place(&self) -> bool {
        self.runs.last().is_some_and(|run| run.places.is_some())
    }
}

impl Chunk {
    /// About how much memory `levels` values take, which have `unpacked` bytes in their pages.
    pub fn decoded_bytes(leaf: &Leaf, levels: u64, unpacked: u64) -> u64 {
        leaf.item.dtype().map_or(unpacked.saturating_add(levels.saturating_mul(32)), |dtype| {
            levels.saturating_mul(dtype.size() as u64)
        })
    }

    /// The runs to read by.
    #[inline]
    pub fn runs(&self, leaf: &Leaf, file: impl Fn() -> Result<Region>) -> Result<&Runs> {
        if self.index.is_some() && self.indexed.get().is_none() {
            set_once(&self.indexed, self.by_index(leaf, &file()?)?.map(Box::new));
        }
        self.indexed.get().and_then(Option::as_deref).map_or_else(|| self.stored_runs(leaf, file), Ok)
    }

    /// Those, if they are known by now.
    #[inline]
    pub fn known_runs(&self) -> Option<&Runs> {
        self.indexed.get().and_then(Option::as_deref).or(self.runs.get())
    }

    fn locations(&self, file: &Region) -> Result<Vec<[u64; 3]>> {
        let is_sound = |index: &&Range<u64>| index.start < index.end && index.end <= file.size();
        let Some(index) = self.index.as_ref().filter(is_sound) else { return Ok(Vec::new()) };
        limits::HEADER_BYTES.check(index.end - index.start)?;
        Ok(thrift::page_locations(&file.get(index.start, index.end - index.start)?).unwrap_or_default())
    }

    /// `None` unless the index shows data pages alone, end to end, with one value in each row.
    #[cold]
    fn by_index(&self, leaf: &Leaf, file: &Region) -> Result<Option<Runs>> {
        let (locations, mut pages) = (self.locations(file)?, Vec::new());
        let ends = locations.iter().skip(1).map(|next| (next[0], next[2])).chain([(self.range.end, self.rows)]);
        let growth = self.unpacked as f64 / (self.range.end - self.range.start) as f64;
        for (&[start, size, first], (end, next)) in locations.iter().zip(ends) {
            if size == 0 || start + size != end || next <= first {
                return Ok(None);
            }
            pages.push(Page::unread(start..end, next - first, (size as f64 * growth) as u64));
        }
        if !leaf.lists.is_empty() || !matches!(locations[..], [[start, _, 0], ..] if start == self.range.start) {
            return Ok(None);
        }
        let run = |(place, page): (usize, &Page)| Run {
            pages: place..place + 1,
            bytes: Self::decoded_bytes(leaf, page.levels, page.unpacked),
            places: self.is_direct(leaf).then(OnceLock::new),
        };
        let (runs, rows) =
            (pages.iter().enumerate().map(run).collect(), Spans::of(pages.iter().map(|page| page.levels)));
        Ok(Some(Runs { dictionary: None, pages, runs, rows }))
    }

    /// Whether its plain pages hold values as they are delivered.
    fn is_direct(&self, leaf: &Leaf) -> bool {
        self.codec == Compression::UNCOMPRESSED
            && leaf.lists.is_empty()
            && leaf.is_as_stored()
            && !matches!(leaf.column.physical_type(), Physical::BOOLEAN | Physical::INT96)
    }

    /// The runs that the pages' headers give, which are the same wherever the file lies.
    #[inline]
    pub fn stored_runs(&self, leaf: &Leaf, file: impl FnOnce() -> Result<Region>) -> Result<&Runs> {
        match self.runs.get() {
            Some(runs) => Ok(runs),
            None => self.cut(leaf, &file()?).map(|runs| set_once(&self.runs, runs)),
        }
    }

    /// For each page, the rows that begin in it, and whether it begins with one. `None` where it is not worth knowing.
    fn count_rows(
        &self,
        leaf: &Leaf,
        file: &Region,
        dictionary: Option<&Page>,
        pages: &[Page],
    ) -> Result<Option<Vec<(u64, bool)>>> {
        let stated =
            pages.iter().map(|page| Some((if leaf.lists.is_empty() { page.levels } else { page.rows? }, true)));
        let stated = stated.collect::<Option<Vec<_>>>();
        if stated.is_some() || Self::decoded_bytes(leaf, self.levels, self.unpacked) <= WHOLE_CHUNK {
            return Ok(stated);
        }
        let count = |page| {
            let starts = Decoded::new(leaf, self.codec, file, (dictionary, page))?.starts;
            Ok((starts.len().saturating_sub(1) as u64, starts.first().is_some_and(|start| start.0 == 0)))
        };
        parallel::map(pages.chunks(1), count).map(Some)
    }

    #[cold]
    fn cut(&self, leaf: &Leaf, file: &Region) -> Result<Runs> {
        self.locations(file)?.iter().for_each(|&[start, ..]| _ = file.fetch(start..start + 256));
        let (dictionary, pages) = pages::list(file, self.range.clone(), self.levels)?;
        let counts = self.count_rows(leaf, file, dictionary.as_ref(), &pages)?;
        let least = if counts.iter().flatten().all(|(_, is_clean)| *is_clean) { LEAST_RUN } else { WHOLE_CHUNK / 4 };
        let is_direct = self.is_direct(leaf);
        let (mut runs, mut rows) = (Vec::<Run>::new(), Vec::new());
        for (place, page) in pages.iter().enumerate() {
            let (count, is_clean) =
                counts.as_ref().map_or((if place == 0 { self.rows } else { 0 }, true), |counts| counts[place]);
            let (bytes, in_place) = (Self::decoded_bytes(leaf, page.levels, page.unpacked), is_direct && page.is_plain);
            // Each run decodes the dictionary anew, so it is at least as large.
            let shared = dictionary.as_ref().filter(|_| page.uses_dictionary).map_or(0, |page| page.unpacked);
            match runs.last_mut().zip(rows.last_mut()) {
                Some((run, rows))
                    if !in_place && run.places.is_none() && (count == 0 || run.bytes < least.max(2 * shared)) =>
                {
                    (run.pages.end, run.bytes, *rows) = (place + 1, run.bytes + bytes, *rows + count);
                }
                last => {
                    // The last row of the run before ends in this page.
                    last.filter(|_| !is_clean).into_iter().for_each(|(run, _)| run.pages.end = place + 1);
                    let bytes = bytes + if leaf.item.dtype().is_none() { shared } else { 0 };
                    runs.push(Run { pages: place..place + 1, bytes, places: in_place.then(OnceLock::new) });
                    rows.push(count);
                }
            }
        }
        let rows = Spans::of(rows);
        if rows.total() != self.rows {
            return Err(Error::damaged(format_args!(
                "its pages hold {} rows, where the footer says {}",
                rows.total(),
                self.rows
            )));
        }
        Ok(Runs { dictionary, pages, runs, rows })
    }
}
