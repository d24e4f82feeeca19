//! How much memory blocks get, how much is fetched around a remote sample, and what to say where that makes the order slow.

use std::collections::HashSet;

use forebay_core::storage::BlockCache;
use forebay_core::{CompressedSize, limits};
use forebay_remote::PAGE;

use super::LoaderOptions;
use crate::Dataset;
use crate::dataset::Remote;
use crate::order::Layout;

/// Reading in order, or by blocks, keeps no more than this unless it has to.
const STREAMING: u64 = 64 << 20;
/// Unpacking the data this many times is worth a warning.
const WASTEFUL: f64 = 3.0;

/// What is fetched around a small remote sample, where its neighbours will be of use.
const WIDE: u64 = 256 << 10;
const NARROW: u64 = 32 << 10;

pub struct Budget {
    /// The bytes of the loader's own block cache, if it is to have one.
    pub blocks: Option<u64>,
    /// How many blocks may be unpacked before they are needed.
    pub blocks_ahead: usize,
    /// The bytes that batches in flight may take.
    pub batches: Option<usize>,
    pub warning: Option<String>,
}

/// Whether neighbouring samples share their blocks, as they do unless they were picked or sorted anew.
fn lies_in_order(dataset: &Dataset) -> bool {
    let (CompressedSize { bytes, widest }, len) = (dataset.lineage.compressed, dataset.len());
    let some = len / 2..len.min(len / 2 + 256);
    let blocks: HashSet<_> = some
        .clone()
        .filter_map(|index| dataset.source.block(index).ok())
        .map(|block| (block.id, block.bytes))
        .collect();
    let expected = (bytes / len.max(1)).min(widest).saturating_mul(some.end - some.start);
    blocks.len() < 4
        || blocks.iter().map(|(_, bytes)| bytes).sum::<u64>() <= expected.saturating_add(widest).saturating_mul(4)
}

/// The size of the blocks in which small samples are fetched from a store, and a warning if they cannot be.
pub fn fetch_width(dataset: &Dataset, options: &LoaderOptions, has_layout: bool) -> (u64, Option<String>) {
    let Some(Remote { cache, bytes, samples }) = &dataset.lineage.remote else { return (0, None) };
    if has_layout || !options.is_random() {
        // Where ranks have stretches of their own, all that lies beyond their ends is wasted.
        return (if options.shuffle_shards { NARROW } else { WIDE }, None);
    }
    let (len, room) = (dataset.len() as f64, cache.room() as f64);
    let sample = *bytes as f64 / len.max(*samples as f64).max(1.0);
    let width = if *bytes <= cache.room().max(cache.ahead()) { WIDE } else { PAGE };
    let missed = (1.0 - room / (sample * len).max(1.0)).max(0.0);
    let factor = missed * (1.0 + PAGE as f64 / sample.max(1.0)).max(dataset.lineage.compressed.waste(dataset.len(), 0));
    let is_slow = factor >= WASTEFUL || (missed > 0.5 && sample < NARROW as f64);
    let warning = is_slow.then(|| {
        format!(
            "The data takes {:.0} MB, and the cache for it holds {:.0} MB, so an exact shuffle can fetch {:.1} times the \
             data in each epoch, in {:.0} requests. Pass shuffle=\"shards\", or raise FOREBAY_CACHE_BYTES.",
            (sample * len / 1e6).ceil(),
            room / 1e6,
            factor.max(1.0),
            missed * len
        )
    });
    (width, warning)
}

impl Budget {
    pub fn new(dataset: &Dataset, options: &LoaderOptions, layout: Option<&Layout>, threads: usize) -> Self {
        let compressed @ CompressedSize { bytes, widest } = dataset.lineage.compressed;
        if bytes == 0 {
            // A page here and there may still have to be decoded.
            let blocks = options.memory.map(|memory| STREAMING.max(memory as u64 / 4));
            return Self { blocks, blocks_ahead: 0, batches: options.memory, warning: None };
        }
        let is_random = options.is_random() || !lies_in_order(dataset);
        let needed =
            layout.map(Layout::window_bytes).or((!is_random).then_some(widest)).map(|needed| needed.min(bytes));
        let allowed =
            options.memory.map(|memory| (memory as u64 / 4 * 3).min(bytes.saturating_mul(2).saturating_add(1 << 20)));
        let ahead = if is_random || layout.is_some() {
            0
        } else {
            (threads as u64).saturating_sub(1).min((1 << 30) / widest.max(1))
        };
        let enough = needed
            .map(|needed| needed.saturating_add(widest.saturating_mul(ahead + 1)).saturating_mul(2).max(STREAMING));
        let capacity = allowed.into_iter().chain(enough).min().unwrap_or_else(|| limits::memory_share() / 4);
        // The blocks of one sample always fit, as one batch does.
        let capacity = capacity.max(widest.saturating_mul(2));
        let fits_anyway = options.memory.is_none() && bytes <= capacity.min(BlockCache::shared_capacity() / 2);
        let blocks = (!fits_anyway).then_some(capacity);

        let megabytes = |bytes: u64| bytes.div_ceil(1_000_000);
        let advice = |needed: u64| format!("memory=\"{}MB\"", megabytes(needed / 3 * 4 + needed / 16));
        let waste = match needed {
            None => compressed.waste(dataset.len(), capacity),
            Some(needed) => {
                compressed.waste(dataset.len(), (bytes as f64 * capacity as f64 / needed.max(1) as f64) as u64)
            }
        };
        let warning = (waste >= WASTEFUL).then(|| match needed {
            None => format!(
                "The data is compressed in blocks and takes {} MB unpacked, more than the block cache's {} MB, so this \
                 order unpacks about {waste:.0} times the data in each epoch. Pass shuffle=\"blocks\", or {}, or convert \
                 the data with no compression.",
                megabytes(bytes),
                megabytes(capacity),
                advice(bytes)
            ),
            Some(needed) => format!(
                "A window of blocks takes {} MB, more than memory= leaves for it, so each epoch unpacks about \
                 {waste:.0} times the data. Pass {} or more.",
                megabytes(needed),
                advice(needed)
            ),
        });
        Self {
            blocks,
            blocks_ahead: ahead.min((capacity / widest.max(1) / 2).saturating_sub(1)) as usize,
            batches: options.memory.map(|memory| memory.saturating_sub(blocks.unwrap_or(0) as usize).max(memory / 4)),
            warning,
        }
    }
}
