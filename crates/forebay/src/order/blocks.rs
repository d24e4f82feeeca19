//! The orders of `shuffle="blocks"` and `"shards"`: storage blocks in a random order, and samples in a random order within each window
//! of blocks. It depends on where samples are stored, and on nothing about the machine.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use forebay_core::random::Key;
use forebay_core::{Result, Source, Spans};

use super::Permutation;
use super::lanes::Lanes;

/// A window is this share of the data, within the bounds below, and always some blocks.
const SHARE: u64 = 64;
const WINDOW_BYTES: (u64, u64) = (16 << 20, 256 << 20);
const LEAST_BLOCKS: u64 = 4;
/// The same under `shuffle="shards"`, where all ranks share a window, and blocks are joined into stretches.
const SHARDS_SHARE: u64 = 16;
const SHARDS_WINDOW_BYTES: (u64, u64) = (8 << 20, 1 << 30);
const STRETCH_BYTES: u64 = 4 << 20;

/// Which samples lie in which block.
pub struct Layout {
    /// Runs of samples that follow one another, block after block: their lengths, and the first index of each.
    runs: Spans,
    firsts: Vec<u64>,
    /// The samples of each block, and its bytes.
    blocks: Spans,
    bytes: Vec<u64>,
    windows: u64,
    /// For `shuffle="shards"`, the parts into which each window is cut.
    lanes: Option<Lanes>,
}

impl Layout {
    pub fn of(source: &dyn Source) -> Result<Self> {
        // A block's number, a first index and a length.
        let mut runs = Vec::<(usize, u64, u64)>::new();
        let (mut numbers, mut bytes, mut samples) = (HashMap::new(), Vec::new(), Vec::new());
        let (mut index, mut last) = (0, None);
        while index < source.count() {
            let block = source.block(index).map_err(|error| error.in_sample(index, source.origin(index)))?;
            let len = block.run.clamp(1, source.count() - index);
            if last.replace(block.id) != Some(block.id) {
                runs.push((*numbers.entry(block.id).or_insert(bytes.len()), index, 0));
            }
            let run = runs.len() - 1;
            if runs[run].0 == bytes.len() {
                bytes.push(block.bytes.max(1));
                samples.push(0);
            }
            runs[run].2 += len;
            samples[runs[run].0] += len;
            index += len;
        }
        runs.sort_unstable();
        let total = bytes.iter().copied().fold(0, u64::saturating_add);
        let window = (total / SHARE).clamp(WINDOW_BYTES.0, WINDOW_BYTES.1);
        Ok(Self {
            runs: Spans::of(runs.iter().map(|run| run.2)),
            firsts: runs.iter().map(|run| run.1).collect(),
            blocks: Spans::of(samples),
            windows: total.div_ceil(window).min(bytes.len() as u64 / LEAST_BLOCKS).max(1),
            bytes,
            lanes: None,
        })
    }

    /// That of `shuffle="shards"`, whose blocks are longer stretches, and whose windows are cut into lanes.
    pub fn for_shards(self) -> Self {
        let window = (self.total() / SHARDS_SHARE).clamp(SHARDS_WINDOW_BYTES.0, SHARDS_WINDOW_BYTES.1);
        let (least, mut bytes, mut samples) = ((window / 64).min(STRETCH_BYTES), Vec::<u64>::new(), Vec::new());
        for (block, &own) in self.bytes.iter().enumerate() {
            match bytes.last_mut().zip(samples.last_mut()).filter(|(bytes, _)| **bytes < least) {
                Some((bytes, samples)) => {
                    (*bytes, *samples) = (bytes.saturating_add(own), *samples + self.blocks.length(block))
                }
                None => {
                    bytes.push(own);
                    samples.push(self.blocks.length(block));
                }
            }
        }
        let windows = (self.total() / window).min(bytes.len() as u64 / LEAST_BLOCKS).max(1);
        let lanes = Some(Lanes::new(self.total() / windows, self.blocks.total() / windows));
        Self { blocks: Spans::of(samples), bytes, windows, lanes, ..self }
    }

    fn total(&self) -> u64 {
        self.bytes.iter().copied().fold(0, u64::saturating_add)
    }

    /// About the bytes of one window.
    pub fn window_bytes(&self) -> u64 {
        self.total() / self.windows + if self.windows > 1 { self.total() / self.bytes.len() as u64 } else { 0 }
    }

    /// A number that differs between layouts that give different orders. Saved states hold it.
    pub fn digest(&self) -> u64 {
        let runs = (0..self.firsts.len()).flat_map(|run| [self.firsts[run], self.runs.range(run).end]);
        let blocks = (0..self.bytes.len()).flat_map(|block| [self.bytes[block], self.blocks.range(block).end]);
        runs.chain(blocks).fold(Key::new(0), Key::then).rng().bits()
    }
}

/// One epoch's order.
pub struct Windows {
    layout: Arc<Layout>,
    /// The blocks in this epoch's order, and their samples.
    order: Vec<usize>,
    blocks: Spans,
    windows: Spans,
    key: Key,
    /// Where one window holds everything.
    whole: Option<Permutation>,
}

impl Windows {
    pub fn new(layout: Arc<Layout>, key: Key) -> Self {
        let mut order: Vec<_> = (0..layout.bytes.len()).collect();
        key.rng().shuffle(&mut order);
        let samples = |&block: &usize| layout.blocks.range(block).end - layout.blocks.range(block).start;
        let (mut windows, mut before, total) = (vec![0; layout.windows as usize], 0u128, u128::from(layout.total()));
        for block in &order {
            let window = (before * u128::from(layout.windows) / total).min((layout.windows - 1).into());
            windows[window as usize] += samples(block);
            before += u128::from(layout.bytes[*block]);
        }
        let whole = (layout.windows == 1 && layout.lanes.is_none_or(Lanes::is_one))
            .then(|| Permutation::new(layout.blocks.total(), key.then(0)));
        Self { blocks: Spans::of(order.iter().map(samples)), windows: Spans::of(windows), order, key, whole, layout }
    }

    /// Under `shuffle="shards"`, the lane of each position of a `step`, and the position.
    pub fn dealt(&self, step: Range<u64>) -> Option<Vec<(u64, u64)>> {
        let lanes = self.layout.lanes?;
        Some(step.map(|position| (lanes.of(self.windows.locate(position).1), position)).collect())
    }

    #[inline]
    pub fn at(&self, position: u64) -> u64 {
        let (window, within) = self.windows.locate(position);
        let range = self.windows.range(window);
        let (len, key) = (range.end - range.start, self.key.then(window as u64));
        let within = match (&self.whole, self.layout.lanes) {
            (Some(permutation), _) => permutation.at(within),
            (None, Some(lanes)) => lanes.place(within, len, key),
            (None, None) => Permutation::network(len, key).at(within),
        };
        let (place, within) = self.blocks.locate(range.start + within);
        let (run, within) = self.layout.runs.locate(self.layout.blocks.range(self.order[place]).start + within);
        self.layout.firsts[run] + within
    }
}
