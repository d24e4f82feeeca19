//! Writing one shard, and checking one against the dataset.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use forebay_core::fork::lock;
use forebay_core::storage::Location;
use forebay_core::{Codec, Error, Result, Value, pack_object};
use forebay_formats::write::{self, Entry, Row};

use super::cells::Cells;
use super::plan::Plan;
use super::staging::{self, Destination};
use crate::{Batches, Collate, Column, Dataset, Loader, LoaderOptions, Sampler};

/// Is told how many more samples are done, which is negative when a shard starts anew. An error stops the work.
pub type Progress<'a> = &'a dyn Fn(i64) -> Result<()>;

/// Work on the shards of one plan.
pub struct Shards<'a> {
    pub dataset: &'a Dataset,
    pub plan: &'a Plan,
    pub destination: &'a Destination,
    /// The staging folder.
    pub folder: &'a Location,
    /// The threads that read for one shard.
    pub threads: usize,
}

struct InOrder(Range<u64>);

impl Sampler for InOrder {
    fn take(&mut self, count: usize) -> Result<Vec<i64>> {
        Ok(self.0.by_ref().take(count).map(|index| index as i64).collect())
    }
}

/// Each column of the next batch, as a list.
fn next(batches: &mut Batches, progress: Progress) -> Result<Option<Vec<Vec<Value>>>> {
    let list = |(_, column)| if let Column::Listed(values) = column { values } else { Vec::new() };
    Ok(batches.next_until(&|| progress(0))?.map(|batch| batch.columns.into_iter().map(list).collect()))
}

fn is_same(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Missing, Value::Missing) => true,
        (Value::Array(a), Value::Array(b)) => (a.dtype(), a.shape(), a.bytes()) == (b.dtype(), b.shape(), b.bytes()),
        (Value::Text(a), Value::Text(b)) | (Value::Json(a), Value::Json(b)) => a == b,
        (Value::Bytes(a), Value::Bytes(b)) => **a == **b,
        (Value::Object(a), Value::Object(b)) => {
            pack_object(&**a).is_ok_and(|a| pack_object(&**b).is_ok_and(|b| a == b))
        }
        _ => false,
    }
}

impl Shards<'_> {
    fn batches(&self, dataset: Dataset, range: Range<u64>, batch_size: usize) -> Result<Batches> {
        let mut options = LoaderOptions::new(batch_size);
        (options.num_workers, options.prefetch_factor) =
            (Some(self.threads), Some(if dataset.lineage.remote.is_some() { 4 } else { 2 }));
        (options.collate_others, options.advice) = (Collate::List, "Run \"forebay check\" to list bad files.");
        Ok(Loader::new(dataset, options)?.iter_sampled(Box::new(InOrder(range))))
    }

    /// Writes `shard`. It is among the finished ones only when it is whole and on the disk.
    pub fn write(&self, shard: u64, progress: Progress) -> Result<()> {
        let mut entries = self.plan.manifest.fields.clone();
        let names = entries.iter().map(|entry| &entry.name);
        if !self.dataset.schema()?.names().eq(names) || self.dataset.len() != self.plan.manifest.samples {
            return Err(Error::format("the data has changed since the conversion began. Run it again."));
        }
        loop {
            let (cells, mut written) = (Arc::new(Cells::new(self.dataset, self.plan, entries.clone())?), 0);
            let draft = staging::Draft::new(self.folder)?;
            let result = self.write_as(shard, (&cells, &entries), &draft.path(), &mut |count| {
                written += count;
                progress(count)
            });
            let seen = lock(&cells.seen).clone();
            // Arrays that seemed to have one shape have turned out to vary.
            if result.is_ok() || seen.iter().zip(&entries).all(|(seen, entry)| seen.encoding == entry.encoding) {
                return result.and_then(|()| draft.finish(&self.plan.name(shard)?));
            }
            progress(-written)?;
            entries = seen;
        }
    }

    fn write_as(
        &self,
        shard: u64,
        (cells, entries): (&Arc<Cells>, &[Entry]),
        path: &Path,
        progress: &mut dyn FnMut(i64) -> Result<()>,
    ) -> Result<()> {
        let (range, mut manifest) = (self.plan.range(shard), self.plan.manifest.clone());
        (manifest.shard, manifest.shards, manifest.fields) = (shard, self.plan.shards(), entries.to_vec());
        (manifest.first, manifest.samples) = (range.start, range.end - range.start);
        let mut sink = write::create(self.plan.target()?, path, &manifest)?;
        let dataset = Dataset { source: cells.clone(), lineage: self.dataset.lineage.clone() };
        let (mut batches, progress) =
            (self.batches(dataset, range, self.plan.batch_size())?, std::cell::RefCell::new(progress));
        let progress = |count| progress.borrow_mut()(count);
        let failed = |error| Error::unwritable(error, path).advise("A rerun carries on from the finished shards.");
        while let Some(columns) = next(&mut batches, &progress)? {
            let mut rows: Vec<Row> = columns[0].iter().map(|_| Vec::with_capacity(columns.len())).collect();
            for (value, row) in columns.into_iter().flat_map(|column| column.into_iter().zip(0..)) {
                rows[row].push(if let Value::Bytes(cell) = value { Some(cell) } else { None });
            }
            let count = rows.len() as i64;
            sink.append(rows).map_err(failed)?;
            progress(count)?;
        }
        manifest.fields.clone_from(&lock(&cells.seen));
        sink.finish(&manifest).map_err(failed)
    }

    /// Fails unless the finished `shard` opens with the dataset's fields, classes and values.
    pub fn verify(&self, shard: u64, progress: Progress) -> Result<()> {
        let (path, range) = (staging::finished(self.folder, &self.plan.name(shard)?), self.plan.range(shard));
        let differs = |what: &str| {
            Error::format(format!("{what} differs from the dataset's. Check the disk, and convert again."))
                .in_file(&path)
        };
        let (written, mut expected) = (self.destination.open(&path)?, self.dataset.clone());
        let names: Vec<_> = self.dataset.schema()?.names().collect();
        if written.len() != range.end - range.start
            || written.classes() != expected.classes()
            || !written.schema()?.names().eq(names.iter().copied())
        {
            return Err(differs("its length, its fields or its classes"));
        }
        for (codec, encoder) in (0..names.len()).filter_map(|field| self.plan.encoder(field)) {
            if codec == Codec::Jpeg {
                expected = expected.map(encoder)?;
            }
        }
        // Decoded images are far larger than their cells.
        let has_images = self.plan.manifest.fields.iter().any(|entry| entry.color.is_some());
        let batch_size = (self.plan.batch_size() / if has_images { 16 } else { 1 }).max(self.threads);
        let mut ours = self.batches(expected, range.clone(), batch_size)?;
        let (mut theirs, mut index) = (self.batches(written, 0..range.end - range.start, batch_size)?, range.start);
        while let Some((ours, theirs)) = next(&mut ours, progress)?.zip(next(&mut theirs, progress)?) {
            for (name, (ours, theirs)) in names.iter().zip(ours.iter().zip(&theirs)) {
                if let Some(row) = ours.iter().zip(theirs).position(|(a, b)| !is_same(a, b)) {
                    return Err(differs(&format!("{name:?} of sample {}", index + row as u64)));
                }
            }
            index += ours[0].len() as u64;
            progress(ours[0].len() as i64)?;
        }
        Ok(())
    }
}
