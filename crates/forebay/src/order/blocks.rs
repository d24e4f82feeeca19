//! The order of `shuffle="blocks"`: storage blocks in a random order, and samples in a random order within each window
//! of blocks. It depends on where samples are stored, and on nothing about the machine.

use std::collections::HashMap;
use std::sync::Arc;

use forebay_core::random::Key;
use forebay_core::{Result, Source, Spans};

use super::Permutation;

/// A window is this share of the data, within the bounds below, and always some blocks.
const SHARE: u64 = 64;
const WINDOW_BYTES: (u64, u64) = (16 << 20, 256 << 20);
const LEAST_BLOCKS: u64 = 4;

/// Which samples lie in which block.
pub struct Layout {
    /// Runs of samples that follow one another, block after block: their lengths, and the first index of each.
    runs: Spans,
    firsts: Vec<u64>,
    /// The samples of each block, and its bytes.
    blocks: Spans,
    bytes: Vec<u64>,
    windows: u64,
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
        })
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
        let whole = (layout.windows == 1).then(|| Permutation::new(layout.blocks.total(), key.then(0)));
        Self { blocks: Spans::of(order.iter().map(samples)), windows: Spans::of(windows), order, key, whole, layout }
    }

    #[inline]
    pub fn at(&self, position: u64) -> u64 {
        let (window, within) = self.windows.locate(position);
        let range = self.windows.range(window);
        let within = match &self.whole {
            Some(permutation) => permutation.at(within),
            None => Permutation::network(range.end - range.start, self.key.then(window as u64)).at(within),
        };
        let (place, within) = self.blocks.locate(range.start + within);
        let (run, within) = self.layout.runs.locate(self.layout.blocks.range(self.order[place]).start + within);
        self.layout.firsts[run] + within
    }
}
