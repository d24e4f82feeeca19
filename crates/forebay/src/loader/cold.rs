//! Noticing that reads reach the disk. Only then is it worth a system call to announce each beforehand.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use forebay_core::limits;
use forebay_core::storage::StoredFile;

use super::growth::Usage;

/// The process's counts are looked at no more often.
const PERIOD: Duration = Duration::from_millis(5);
/// Reads count as warm after this many looks that found no new one.
const QUIET: u8 = 4;
/// Just the pages that a sample lies in.
const NARROW: u64 = 4 << 10;
/// With their neighbours, which takes a disk that seeks or counts its requests hardly longer.
const WIDE: u64 = 256 << 10;
/// The bytes a second that wide reads are taken to bring.
const BANDWIDTH: f64 = 1e9;

/// The multiple of bytes that the disk is asked for, or zero while nothing is announced.
pub struct Cold(Option<AtomicU64>);

/// What [`Cold`] is worked out from.
#[derive(Default)]
pub struct Gauge {
    /// When it was last looked at, and the process's reads by then.
    last: Option<(Instant, i64)>,
    quiet: u8,
    /// For how long reads have reached the disk.
    reading: Duration,
    /// What the page cache can hold, once that is needed.
    room: Option<u64>,
}

impl Cold {
    /// The first batches are taken to be cold. Nothing is announced unless the samples lie `on_disk`.
    pub fn new(on_disk: bool) -> Self {
        Self(on_disk.then(|| NARROW.into()))
    }

    #[inline]
    pub fn width(&self) -> Option<u64> {
        Some(self.0.as_ref()?.load(Ordering::Relaxed)).filter(|&width| width > 0)
    }

    pub fn measure(&self, gauge: &mut Gauge) {
        let Some(shown) = self.0.as_ref().filter(|_| gauge.last.is_none_or(|(at, _)| at.elapsed() >= PERIOD)) else {
            return;
        };
        let reads = Usage::now().reads;
        let Some((at, before)) = gauge.last.replace((Instant::now(), reads)) else { return };
        gauge.quiet = if reads == before { gauge.quiet.saturating_add(1) } else { 0 };
        gauge.reading += if reads == before { Duration::ZERO } else { at.elapsed() };
        // Neighbours are of use only if they stay in memory until their turn. Even then a short job is better off
        // without them, so they come once it has taken as long as reading everything would have.
        let bytes = StoredFile::all_bytes();
        let is_wide = gauge.reading.as_secs_f64() * BANDWIDTH > bytes as f64
            && bytes <= *gauge.room.get_or_insert_with(|| limits::host_memory() / 2);
        let width = if is_wide { WIDE } else { NARROW };
        shown.store(if gauge.quiet < QUIET { width } else { 0 }, Ordering::Relaxed);
    }
}
