//! One version of one object: its bytes from the cache or from the store, and what else is fetched on a miss.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread::ThreadId;

use forebay_core::fork::ForkSafe;
use forebay_core::storage::Storage;
use forebay_core::{Error, Result};

use crate::bucket::Bucket;
use crate::cache::{Cache, PAGE};
use crate::failure::Failure;
use crate::flights::{self, Flight, Target};
use crate::services::Version;

/// A miss fetches at least this much, since headers come in many small reads.
const LEAST: u64 = 16 << 10;
/// An object of this size comes whole, and a larger one in such blocks once it has missed often.
const BLOCK: u64 = 256 << 10;
/// A thread's miss that comes no further after its last is part of a pass over the object.
const GAP: u64 = 512 << 10;
/// What a pass or a large read has on its way at once.
const MOST: u64 = 16 << 20;

pub struct Object {
    target: Arc<Target>,
    misses: ForkSafe<Misses>,
}

#[derive(Default)]
struct Misses {
    count: u64,
    /// Who had the last one.
    thread: Option<ThreadId>,
    /// Where the last one's fetch ended, and how many in a row have each followed the one before.
    end: u64,
    in_a_row: u32,
}

impl Object {
    pub fn new(bucket: Arc<Bucket>, key: String, version: Version, cache: Cache) -> Arc<Self> {
        let name = format!("{:?}", (&bucket.root, bucket.service.identity(&key), &key, version.size, version.tag));
        let cached = cache.object(xxhash_rust::xxh3::xxh3_128(name.as_bytes()), version.size);
        Arc::new(Self { target: Arc::new(Target { bucket, key, version, cached }), misses: ForkSafe::default() })
    }

    /// The flights that bring what the cache lacks of `range`, in order, and the bytes of those that are new.
    /// What lies `at` is asked for at once, whatever the cache claims to have.
    fn request(&self, range: Range<u64>, at: Option<u64>) -> (Vec<Arc<Flight>>, u64) {
        let Target { bucket, version: Version { size, .. }, cached, .. } = &*self.target;
        if !bucket.service.has_ranges() {
            let is_missing = at.is_some() || !cached.missing(0..*size).is_empty();
            return flights::join_or_start(
                &self.target,
                (Vec::from_iter(is_missing.then_some(0..*size)), u64::MAX),
                at,
            );
        }
        let range = range.start / PAGE * PAGE..range.end.next_multiple_of(PAGE).min(*size);
        let missing = if at.is_some() { vec![range] } else { cached.missing(range) };
        flights::join_or_start(&self.target, (missing, cached.cache.largest_request()), at)
    }

    pub fn fetch(&self, range: Range<u64>) -> u64 {
        if range.start < range.end.min(self.target.version.size) { self.request(range, None).1 } else { 0 }
    }

    /// What to fetch for a read of `range`, whose start nobody has asked for.
    fn around(&self, range: Range<u64>) -> Range<u64> {
        let thread = std::thread::current().id();
        let (size, cache, misses) = (self.target.version.size, &self.target.cached.cache, &mut *self.misses.lock());
        let follows =
            misses.thread.replace(thread) == Some(thread) && (misses.end..misses.end + GAP).contains(&range.start);
        (misses.count, misses.in_a_row) = (misses.count + 1, if follows { misses.in_a_row + 1 } else { 0 });
        // By now all of it would have cost only a few times the requests that it has had.
        let is_busy = misses.count > 128 + size / BLOCK / 8 && size <= cache.room();
        let width = if size <= BLOCK || is_busy { BLOCK } else { LEAST };
        let ahead = ((LEAST << misses.in_a_row.min(16)) / 2).min(MOST).min(cache.ahead() / 4);
        misses.end = range.end.max(range.start + if follows { ahead } else { 0 }).next_multiple_of(width);
        range.start / width * width..misses.end
    }

    fn read_at(&self, mut offset: u64, mut to: &mut [u8]) -> Result<(), Failure> {
        let (mut coming, mut is_stuck) = (VecDeque::<Arc<Flight>>::new(), false);
        while !to.is_empty() {
            coming.retain(|flight| flight.range.end > offset);
            let read = match coming.pop_front_if(|flight| flight.range.contains(&offset)) {
                Some(flight) => flight.read_at(offset, to)?,
                None => self.target.cached.read_at(offset, to),
            };
            (offset, to) = (offset + read as u64, &mut std::mem::take(&mut to)[read..]);
            if read == 0 {
                let wanted = offset..offset + (to.len() as u64).min(MOST);
                let wanted = if flights::bringing(self.target.cached.id, offset).is_some() {
                    wanted
                } else {
                    self.around(wanted)
                };
                coming = self.request(wanted, is_stuck.then_some(offset)).0.into();
            }
            is_stuck = read == 0;
        }
        Ok(())
    }
}

/// An object that is counted while it is open.
pub struct Opened(Arc<Object>, Arc<AtomicU64>);

impl Opened {
    pub fn new(object: Arc<Object>, open_bytes: Arc<AtomicU64>) -> Self {
        open_bytes.fetch_add(object.target.version.size, Relaxed);
        Self(object, open_bytes)
    }
}

impl Drop for Opened {
    fn drop(&mut self) {
        self.1.fetch_sub(self.0.target.version.size, Relaxed);
    }
}

impl Storage for Opened {
    fn size(&self) -> u64 {
        self.0.target.version.size
    }

    fn read_at(&self, offset: u64, to: &mut [u8]) -> Result<()> {
        self.0.read_at(offset, to).map_err(|failure| {
            let failure = if failure == Failure::Absent { Failure::Changed } else { failure };
            let path = format!("{}/{}", self.0.target.bucket.root, self.0.target.key);
            Error::io(std::io::Error::other(failure.error(true)), path.as_ref())
        })
    }

    fn is_remote(&self) -> bool {
        true
    }

    fn fetch(&self, range: Range<u64>) -> u64 {
        self.0.fetch(range)
    }
}
