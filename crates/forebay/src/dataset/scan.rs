//! Passes over a whole dataset.

use std::ops::Range;

use forebay_core::storage::BlockCache;
use forebay_core::{Array, Context, DType, Error, Output, Result, Value, byte_len, guarded, parallel};

use super::{Dataset, Interrupt};
use crate::loader::{Batches, Collate, Column, Loader, LoaderOptions};

impl Dataset {
    /// All of `field`: a view if it is stored as one array, and else a copy.
    pub fn array(&self, field: &str) -> Result<Column> {
        self.array_until(field, &|| Ok(()))
    }

    #[doc(hidden)]
    pub fn array_until(&self, field: &str, interrupt: Interrupt) -> Result<Column> {
        let (schema, position) = (self.schema()?, self.schema()?.position(field)?);
        if let Some(view) = Context::default().vouched(|cx| self.source.column(position, cx))? {
            return Ok(Column::Stacked(view));
        }
        let mut options = LoaderOptions::new(self.len().max(1) as usize);
        options.seed = self.fresh_seed()?;
        let batch = Loader::new(self.select(&[field])?, options)?.iter().next_until(interrupt)?;
        match (batch.and_then(|mut batch| batch.columns.pop()), schema[position].dtype) {
            (Some((_, column)), _) => Ok(column),
            (None, None) => Ok(Column::Listed(Vec::new())),
            (None, Some(dtype)) => {
                let shape: Vec<_> =
                    [0].into_iter().chain(schema[position].shape.iter().map(|axis| axis.unwrap_or(0))).collect();
                Array::filled(dtype, &shape, |_| Ok(())).map(Column::Stacked)
            }
        }
    }

    /// One pass over `fields`, each as a list, `rows` samples at a time.
    #[doc(hidden)]
    pub fn listed(&self, fields: &[impl AsRef<str>], rows: usize) -> Result<Batches> {
        let mut options = LoaderOptions::new(rows);
        options.collate_others = Collate::List;
        Ok(Loader::new(self.select(fields)?, options)?.iter())
    }

    /// Calls `each` with every sample's values of `fields`, in order.
    pub(super) fn scan(
        &self,
        fields: &[&str],
        interrupt: Interrupt,
        mut each: impl FnMut(&[&Value]) -> Result<()>,
    ) -> Result<()> {
        let (mut batches, mut row) = (self.listed(fields, 4096)?, 0);
        while let Some(batch) = batches.next_until(interrupt)? {
            let columns: Vec<_> = fields.iter().filter_map(|field| batch.list(field)).collect();
            let mut values = Vec::new();
            for i in 0..batch.len() {
                values.clear();
                values.extend(columns.iter().map(|column| &column[i]));
                each(&values).map_err(|error| self.blame(error, row))?;
                row += 1;
            }
            interrupt()?;
        }
        Ok(())
    }

    /// Reads every byte of the samples `indices`, on several threads, and returns the errors of the bad ones.
    pub fn check(&self, indices: Range<u64>) -> Result<Vec<Error>> {
        self.schema()?;
        let indices = indices.start..indices.end.min(self.len());
        // Each run unpacks its first block anew, so compressed data has few.
        let runs = if self.lineage.compressed.bytes > 0 { parallel::cores() as u64 } else { 64 };
        let run = indices.end.saturating_sub(indices.start).div_ceil(runs).max(1);
        let starts: Vec<_> = indices.clone().step_by(run as usize).collect();
        let check = |start| {
            let (mut out, mut cx) = (Discard(Vec::new()), Context::default());
            cx.blocks = Some(BlockCache::new(self.lineage.compressed.widest.saturating_mul(4)).into());
            cx.vouched(|cx| {
                let read = |index| {
                    let read =
                        || self.source.read(index, &mut out, cx).and_then(|()| self.check_annotations(index, cx));
                    guarded(read).err().map(|error| self.blame(error, index))
                };
                Ok((start..indices.end.min(start + run)).filter_map(read).collect::<Vec<_>>())
            })
        };
        Ok(self.patiently(|| parallel::map(starts, check))?.concat())
    }
}

/// Has everything read and decoded, into one buffer.
struct Discard(Vec<u8>);

impl Output for Discard {
    fn wants(&self, _: usize) -> bool {
        true
    }

    fn slot(&mut self, _: usize, dtype: DType, shape: &[usize]) -> Result<Option<&mut [u8]>> {
        let len = byte_len(dtype.size(), shape)?;
        forebay_core::limits::make_room(&mut self.0, len)?;
        self.0.resize(len, 0);
        Ok(Some(&mut self.0))
    }

    fn put(&mut self, _: usize, value: Value, cx: &mut Context) -> Result<()> {
        value.resolve(cx).map(drop)
    }
}
