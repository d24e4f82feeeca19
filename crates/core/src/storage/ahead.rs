//! Getting bytes on their way before they are read: from a store or the disk into memory, and from there into the processor.

use std::ops::Range;

use super::{FileList, OpenedFile, Region, StoredFile};
use crate::{Context, parallel};

/// The bytes of a cache line.
const LINE: usize = 64;
/// Beyond this much of a sample, the processor notices by itself what comes next.
const FETCHED: usize = 8 << 10;
/// Reads that are no further apart become one.
const BRIDGED: u64 = 4 << 10;

/// Whether it pays to fetch a sample as one that is read once. AMD's processors gain by that, and Intel's lose.
#[inline]
fn fetches_once() -> bool {
    // Only AMD's have these instructions.
    #[cfg(target_arch = "x86_64")]
    return is_x86_feature_detected!("sse4a");
    #[cfg(not(target_arch = "x86_64"))]
    false
}

/// The fields of a sample that will be read. Those from the 64th on count as one.
#[derive(Clone, Copy)]
pub struct Wanted(u64);

impl Wanted {
    /// No field.
    pub const NONE: Self = Self(0);
    /// Every field.
    pub const ALL: Self = Self(u64::MAX);

    /// Whether `field` will be read.
    #[inline]
    pub fn has(self, field: usize) -> bool {
        self.0 >> field.min(63) & 1 == 1
    }

    /// Whether any of the first `count` fields will.
    #[inline]
    pub fn has_any(self, count: usize) -> bool {
        (self.0.trailing_zeros() as usize) < count.min(64)
    }

    /// These and `fields`.
    #[inline]
    #[must_use]
    pub fn with(self, fields: &[usize]) -> Self {
        Self(fields.iter().fold(self.0, |all, &field| all | 1 << field.min(63)))
    }

    /// These but for those of the first 63 that have a bit in `fields`.
    #[inline]
    #[must_use]
    pub fn without(self, fields: u64) -> Self {
        Self(self.0 & !(fields & u64::MAX >> 1))
    }

    /// The same fields in a source whose field `i` is `places[i]` here.
    #[inline]
    pub fn below(self, places: &[Option<usize>]) -> Self {
        let bit = |(field, place): (usize, &Option<usize>)| {
            u64::from(place.is_some_and(|place| self.has(place))) << field.min(63)
        };
        Self(places.iter().enumerate().map(bit).fold(0, |all, bit| all | bit))
    }
}

/// Memory that is read next. It is only an address, and is never read through.
#[derive(Clone, Copy, Default)]
pub struct Upcoming {
    start: usize,
    len: usize,
}

impl Upcoming {
    /// The start of `bytes`, whose pages the processor begins to look up.
    #[inline]
    fn of(bytes: &[u8]) -> Self {
        let own = Self { start: bytes.as_ptr().addr(), len: bytes.len().min(FETCHED) };
        fetch::<false>(own.start);
        fetch::<false>(own.start + own.len.saturating_sub(1));
        own
    }

    /// Has the processor fetch it.
    #[inline]
    pub fn fetch(self) {
        (self.start..self.start + self.len).step_by(LINE).for_each(fetch::<false>);
    }

    /// Has the processor fetch as much of it as it can without waiting, before work that reads no memory.
    #[inline]
    pub fn begin_fetching(&mut self) {
        let len = self.len.min(16 * LINE);
        Self { len, ..*self }.fetch();
        (self.start, self.len) = (self.start + len, self.len - len);
    }

    /// Copies `from`, and has the processor fetch a line of this for each that it copies. Asked for all at once, it
    /// would only wait.
    #[inline]
    pub(super) fn fetch_while_copying(&mut self, from: &[u8], to: &mut [u8]) {
        let shared = if from.len() < 4 * LINE { 0 } else { from.len().min(self.len) / LINE * LINE };
        let ((first, rest), (to_first, to_rest)) = (from.split_at(shared), to.split_at_mut(shared));
        let lines = to_first.as_chunks_mut::<LINE>().0.iter_mut().zip(first.as_chunks().0);
        let (steps, once) = (lines.zip((self.start..).step_by(LINE)), shared > 0 && fetches_once());
        for ((to, from), address) in steps {
            if once {
                fetch::<true>(address)
            } else {
                fetch::<false>(address)
            };
            *to = *from;
        }
        (self.start, self.len) = (self.start + shared, self.len - shared);
        to_rest.copy_from_slice(rest);
    }
}

/// Is told where the bytes of samples lie.
pub struct Ahead<'a>(Reach<'a>);

enum Reach<'a> {
    /// The largest part of one sample.
    Memory(Upcoming),
    /// With whole files, which are advised one by one.
    Disk(Reads<'a>, Vec<(&'a FileList, usize)>),
    Remote(Remote<'a>),
}

type Reads<'a> = Vec<(&'a StoredFile, Range<u64>)>;

#[derive(Default)]
struct Remote<'a> {
    reads: Reads<'a>,
    /// The bytes of whole files.
    loose: u64,
    may_read: bool,
    /// Whether a source has asked to read since this was last cleared.
    has_asked: bool,
}

/// Sorts `reads` by file and place, and joins those that are at most `gap` apart.
fn merge(reads: &mut Reads, gap: u64) {
    reads.sort_unstable_by_key(|(file, range)| (std::ptr::from_ref(*file), range.start));
    reads.dedup_by(|(file, range), (earlier_file, earlier)| {
        let joins = std::ptr::eq(*file, *earlier_file) && range.start <= earlier.end + gap;
        earlier.end = if joins { earlier.end.max(range.end) } else { earlier.end };
        joins
    });
}

impl<'a> Ahead<'a> {
    /// For a sample among the next few dozen. Has the processor look up the pages that `tell` names, and returns the
    /// largest part.
    #[inline]
    pub fn in_memory(tell: impl FnOnce(&mut Self)) -> Upcoming {
        let mut ahead = Self(Reach::Memory(Upcoming::default()));
        tell(&mut ahead);
        if let Reach::Memory(largest) = ahead.0 { largest } else { Upcoming::default() }
    }

    /// Has the system read what `tell` names of each of `samples`, in the order of the files and in whole multiples of
    /// `width`, and does not wait for that. Returns the files that it has opened, each with its place in `samples`.
    pub fn on_disk(width: u64, samples: &[u64], tell: impl Fn(u64, &mut Self)) -> Vec<(usize, OpenedFile)> {
        let (mut ahead, mut opened, cx) =
            (Self(Reach::Disk(Vec::new(), Vec::new())), Vec::new(), &mut Context::default());
        for (place, &sample) in samples.iter().enumerate() {
            tell(sample, &mut ahead);
            if let Reach::Disk(_, loose) = &mut ahead.0 {
                opened.extend(loose.drain(..).filter_map(|(files, index)| Some((place, files.advise(index, cx)?))));
            }
        }
        let Reach::Disk(mut reads, _) = ahead.0 else { return opened };
        reads.iter_mut().for_each(|(_, range)| *range = widened(range.clone(), width));
        merge(&mut reads, BRIDGED);
        for reads in reads.chunk_by(|a, b| std::ptr::eq(a.0, b.0)) {
            // A file that cannot be opened fails when it is read.
            let Ok(region) = reads[0].0.region() else { continue };
            reads.iter().for_each(|(_, range)| region.advise(range.clone()));
        }
        opened
    }

    /// Requests from remote stores what `tell` names of each of `samples`, and does not wait for that. A range far
    /// shorter than `width` comes with its neighbours. Returns the bytes that were named or, if more, requested.
    pub fn remote(width: u64, samples: &[u64], tell: impl Fn(u64, &mut Self) + Sync) -> u64 {
        let request = |samples: &[u64], may_read| {
            let mut ahead = Self(Reach::Remote(Remote { may_read, ..Remote::default() }));
            let is_unplaced = |&sample: &u64| {
                tell(sample, &mut ahead);
                if let Reach::Remote(remote) = &mut ahead.0 { std::mem::take(&mut remote.has_asked) } else { false }
            };
            let unplaced: Vec<_> = samples.iter().copied().filter(is_unplaced).collect();
            let Reach::Remote(Remote { mut reads, loose, .. }) = ahead.0 else { return (0, unplaced) };
            let named: u64 = reads.iter().map(|(_, range)| range.end - range.start).sum();
            let short = reads.iter_mut().filter(|(_, range)| range.end - range.start < width / 8);
            short.for_each(|(_, range)| *range = widened(range.clone(), width));
            merge(&mut reads, BRIDGED);
            let fetch = |(file, range): (&StoredFile, _)| Some(file.remote()?.fetch(range));
            (loose + named.max(reads.into_iter().filter_map(fetch).sum()), unplaced)
        };
        let (bytes, unplaced) = request(samples, false);
        let parts = unplaced.chunks(unplaced.len().div_ceil(parallel::REQUESTS).max(1));
        let later = parallel::remotely(true, || parallel::map(parts, |part| Ok(request(part, true).0)));
        bytes + later.iter().flatten().sum::<u64>()
    }

    /// Whether every part of a sample is worth naming, however many there are.
    #[inline]
    pub fn wants_all(&self) -> bool {
        !matches!(self.0, Reach::Memory(_))
    }

    /// Whether the bytes are far away, so that a block which other samples share is worth naming too.
    #[inline]
    pub fn is_remote(&self) -> bool {
        matches!(self.0, Reach::Remote(_))
    }

    /// Whether a source may read, to learn where a sample lies. If not, it may be asked again where waiting does no harm.
    #[inline]
    pub fn may_read(&mut self) -> bool {
        let Reach::Remote(remote) = &mut self.0 else { return self.wants_all() };
        remote.has_asked = true;
        remote.may_read
    }

    /// Names bytes of a region that is resident.
    #[inline]
    pub fn region(&mut self, region: &Region, offset: u64, len: u64) {
        let Reach::Memory(largest) = &mut self.0 else { return };
        if let Some(bytes) = region.resident().and_then(|all| all.get(offset as usize..)?.get(..len as usize)) {
            let own = Upcoming::of(bytes);
            *largest = if own.len > largest.len { own } else { *largest };
        }
    }

    /// Names bytes of a file.
    #[inline]
    pub fn file(&mut self, file: &'a StoredFile, offset: u64, len: u64) {
        match (&mut self.0, file.held()) {
            (Reach::Memory(_), Some(region)) => self.region(region, offset, len),
            (Reach::Disk(reads, _) | Reach::Remote(Remote { reads, .. }), _) if offset < file.size() => {
                reads.push((file, offset..offset.saturating_add(len).min(file.size())));
            }
            _ => {}
        }
    }

    /// Has `fetch` request something else from a remote store, and say how many bytes that is.
    pub fn fetch(&mut self, fetch: impl FnOnce() -> u64) {
        if let Reach::Remote(remote) = &mut self.0 {
            remote.loose += fetch();
        }
    }

    /// Names all of one of `files`.
    #[inline]
    pub fn loose(&mut self, files: &'a FileList, index: usize) {
        match &mut self.0 {
            Reach::Memory(_) => {}
            Reach::Disk(_, loose) => loose.push((files, index)),
            Reach::Remote(remote) => remote.loose += files.fetch(index),
        }
    }
}

/// Copies the rows `indices` of `all` end to end. Each is fetched while the one before is copied.
pub(crate) fn copy_rows(all: &[u8], row: usize, indices: &[u64], to: &mut [u8]) {
    /// The pages of a row are looked up this many rows before its turn.
    const LEAD: usize = 4;
    let bytes = |index: u64| &all[index as usize * row..][..row];
    let look_up = |place: usize| indices.get(place).map_or_else(Upcoming::default, |&index| Upcoming::of(bytes(index)));
    let mut coming: [_; LEAD] = std::array::from_fn(look_up);
    for (place, (to, &index)) in to.chunks_mut(row).zip(indices).enumerate() {
        std::mem::replace(&mut coming[place % LEAD], look_up(place + LEAD)).fetch();
        coming[(place + 1) % LEAD].fetch_while_copying(bytes(index), to);
    }
}

/// `range`, grown to whole multiples of `width`.
pub(crate) fn widened(range: Range<u64>, width: u64) -> Range<u64> {
    range.start / width * width..range.end.next_multiple_of(width)
}

/// Has the processor fetch the line at `address`. What is read `ONCE` does not displace the batch from its caches.
#[inline(always)]
#[allow(unsafe_code)]
fn fetch<const ONCE: bool>(address: usize) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has the instruction, and it never faults.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_NTA, _MM_HINT_T0, _mm_prefetch};
        let address = std::ptr::without_provenance(address);
        if ONCE { _mm_prefetch::<_MM_HINT_NTA>(address) } else { _mm_prefetch::<_MM_HINT_T0>(address) }
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: as above, and it changes nothing that a program can see.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
    let _ = address;
}

/// Has the processor fetch `values` into its cache.
#[inline]
pub fn prefetch<T>(values: &[T]) {
    Upcoming { start: values.as_ptr().addr(), len: size_of_val(values) }.fetch();
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copy_is_whole_whatever_is_fetched_beside_it() {
        let from: Vec<u8> = (0..1000u32).map(|i| (i * 7) as u8).collect();
        for (len, upcoming) in [(0, 64), (255, 500), (256, 0), (1000, 130), (1000, 4096), (320, 320)] {
            let mut to = vec![1; len];
            Upcoming { start: 64, len: upcoming }.fetch_while_copying(&from[..len], &mut to);
            assert_eq!(to, from[..len]);
        }
    }

    #[test]
    fn wanted_fields_follow_a_selection() {
        let below = Wanted(0b01).below(&[Some(1), None, Some(0)]);
        assert_eq!([0, 1, 2].map(|field| below.has(field)), [false, false, true]);
        assert!(below.has_any(3) && !below.has_any(2) && Wanted::ALL.has(100));
    }
}
