//! Some of the samples.

use std::ops::Range;
use std::sync::Arc;

use forebay_core::{Array, Block, Context, Fingerprint, Output, Result, Schema, Slots, Source, Spans, limits};
use smallvec::SmallVec;

use super::Dataset;
use super::mix::Mixture;
use crate::order::Permutation;

/// The indices that a subset stands for.
#[derive(Hash)]
pub(super) enum Indices {
    Stepped {
        start: u64,
        step: i64,
        count: u64,
    },
    Listed(Vec<u64>),
    /// Runs of neighbours: their lengths, and the first index of each.
    Runs(Spans, Vec<u64>),
    /// Those at some positions of a permutation.
    Permuted(Permutation, Range<u64>),
    /// The first so many of a mixture.
    Mixed(Mixture, u64),
}

/// Indices that are being gathered, as runs of neighbours. All windows of a recording so take the memory of one.
#[derive(Default)]
pub(super) struct Gathered(Vec<Range<u64>>);

impl Gathered {
    pub fn push(&mut self, index: u64) -> Result<()> {
        match self.0.last_mut() {
            Some(last) if last.end == index => last.end += 1,
            _ => limits::push(&mut self.0, index..index + 1)?,
        }
        Ok(())
    }

    pub fn count(&self) -> u64 {
        self.0.iter().map(|run| run.end - run.start).sum()
    }

    pub fn iter(&self) -> impl Iterator<Item = u64> {
        self.0.iter().cloned().flatten()
    }

    pub fn add(&mut self, other: Self) -> Result<()> {
        other.0.into_iter().try_for_each(|run| limits::push(&mut self.0, run))
    }

    /// The indices in rising order, in the form that takes less memory.
    pub fn finish(mut self) -> Result<Indices> {
        limits::check_room(2 * size_of_val(&self.0[..]) as u64)?;
        self.0.sort_unstable_by_key(|run| run.start);
        if self.count() <= 2 * self.0.len() as u64 {
            return Ok(Indices::Listed(self.0.into_iter().flatten().collect()));
        }
        Ok(Indices::Runs(
            Spans::of(self.0.iter().map(|run| run.end - run.start)),
            self.0.iter().map(|run| run.start).collect(),
        ))
    }
}

struct Subset {
    source: Arc<dyn Source>,
    indices: Indices,
}

impl Dataset {
    pub(super) fn subset(&self, indices: Indices) -> Self {
        let mut subset = self.with(Subset { source: self.source.clone(), indices });
        subset.lineage.signals = self.lineage.signals.of_subset();
        subset
    }

    /// The `count` samples from `start` on, `step` apart.
    pub fn slice(&self, start: u64, step: i64, count: u64) -> Result<Self> {
        if count > 0 {
            let last = i128::from(start) + i128::from(count - 1) * i128::from(step);
            // Here a negative index must not count from the end.
            self.checked(start.into()).and(self.checked(if last < 0 {
                last - i128::from(self.len())
            } else {
                last
            }))?;
        }
        Ok(self.subset(Indices::Stepped { start: if count > 0 { start } else { 0 }, step, count }))
    }

    /// The samples at `indices`, in that order. Negative ones count from the end.
    pub fn take(&self, indices: &[i64]) -> Result<Self> {
        Ok(self.subset(Indices::Listed(limits::collect(indices.iter().map(|&index| self.checked(index.into())))?)))
    }
}

impl Subset {
    #[inline]
    fn at(&self, index: u64) -> u64 {
        match &self.indices {
            Indices::Stepped { start, step, .. } => start.wrapping_add_signed(index as i64 * step),
            Indices::Listed(indices) => indices[index as usize],
            Indices::Runs(spans, firsts) => {
                let (run, within) = spans.locate(index);
                firsts[run] + within
            }
            Indices::Permuted(permutation, positions) => permutation.at(positions.start + index),
            Indices::Mixed(mixture, _) => mixture.at(index),
        }
    }
}

impl Source for Subset {
    fn count(&self) -> u64 {
        match &self.indices {
            Indices::Stepped { count, .. } | Indices::Mixed(_, count) => *count,
            Indices::Listed(indices) => indices.len() as u64,
            Indices::Runs(spans, _) => spans.total(),
            Indices::Permuted(_, positions) => positions.end - positions.start,
        }
    }

    fn schema(&self) -> Result<&Schema> {
        self.source.schema()
    }

    fn read(&self, index: u64, out: &mut dyn Output, cx: &mut Context) -> Result<()> {
        self.source.read(self.at(index), out, cx)
    }

    fn read_many(&self, indices: &[u64], field: usize, out: &mut dyn Slots, cx: &mut Context) -> Result<bool> {
        self.source.read_many(
            &indices.iter().map(|&index| self.at(index)).collect::<SmallVec<[_; 64]>>(),
            field,
            out,
            cx,
        )
    }

    fn read_run(&self, rows: Range<u64>, field: usize, out: &mut dyn Output, cx: &mut Context) -> Result<u64> {
        let Indices::Stepped { start, step: 1, .. } = self.indices else { return Ok(0) };
        self.source.read_run(start + rows.start..start + rows.end, field, out, cx)
    }

    fn fingerprint(&self, fingerprint: &mut Fingerprint) -> Result<()> {
        fingerprint.step(&self.indices);
        self.source.fingerprint(fingerprint)
    }

    fn below(&self, index: u64) -> Option<(&dyn Source, u64)> {
        Some((&*self.source, self.at(index)))
    }

    fn block(&self, index: u64) -> Result<Block> {
        let block = self.source.block(self.at(index))?;
        Ok(if matches!(self.indices, Indices::Stepped { step: 1, .. }) { block } else { Block { run: 1, ..block } })
    }

    fn column(&self, field: usize, cx: &mut Context) -> Result<Option<Array>> {
        let Indices::Stepped { start, step: 1, count } = self.indices else { return Ok(None) };
        Ok(self.source.column(field, cx)?.and_then(|all| all.view_rows(start as usize..(start + count) as usize)))
    }
}
