//! Where samples come from, and where they go.

mod blob;
mod block;
mod joined;
mod selected;

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

pub use blob::Blob;
pub use block::{Block, CompressedSize};
pub use joined::Joined;
pub use selected::{Renumbered, Selected};

use crate::signal::{Signal, Window};
use crate::storage::{Ahead, Region, Wanted, copy_rows};
use crate::{Array, Context, DType, Fingerprint, Result, Schema, Value, byte_len};

/// Samples by index. Formats, subsets and steps are all sources, so they stack in any order.
pub trait Source: Send + Sync {
    /// The number of samples.
    fn count(&self) -> u64;

    /// The fields. This can fail only after a callable, whose fields are learnt by calling it.
    fn schema(&self) -> Result<&Schema>;

    /// Hands `out` each field that it [wants](Output::wants) of sample `index`, which is in range.
    fn read(&self, index: u64, out: &mut dyn Output, cx: &mut Context) -> Result<()>;

    /// Writes `field` of all of `indices` at once, if that is quicker than sample by sample, and says whether it has.
    fn read_many(&self, indices: &[u64], field: usize, out: &mut dyn Slots, cx: &mut Context) -> Result<bool> {
        let Some(all) = self.column(field, cx)? else { return Ok(false) };
        gather(all.bytes(), (all.dtype(), &all.shape()[1..]), indices, out)
    }

    /// Hands `out` a field of numbers for the first of `rows` and some that follow, as one array, if they are stored so.
    /// That array is its field 0. Returns how many rows those are.
    fn read_run(&self, _rows: Range<u64>, _field: usize, _out: &mut dyn Output, _cx: &mut Context) -> Result<u64> {
        Ok(0)
    }

    /// Tells `fingerprint` whatever decides the values.
    fn fingerprint(&self, fingerprint: &mut Fingerprint) -> Result<()>;

    /// The source that sample `index` is made from, and its index there. Those that follow ask it, unless overridden.
    fn below(&self, _index: u64) -> Option<(&dyn Source, u64)> {
        None
    }

    /// Tells `ahead` where the `wanted` fields of sample `index` lie, as far as that is known without reading.
    fn byte_ranges<'a>(&'a self, index: u64, wanted: Wanted, ahead: &mut Ahead<'a>) {
        if let Some((source, index)) = self.below(index) {
            source.byte_ranges(index, wanted, ahead);
        }
    }

    /// The file that sample `index` lies in.
    fn origin(&self, index: u64) -> Option<PathBuf> {
        self.below(index).and_then(|(source, index)| source.origin(index))
    }

    /// If that file is a member of an archive, the bytes of its path that name the archive.
    fn archive_len(&self, index: u64) -> Option<usize> {
        self.below(index).and_then(|(source, index)| source.archive_len(index))
    }

    /// The block that sample `index` lies in. A source that reorders samples must correct its run.
    fn block(&self, index: u64) -> Result<Block> {
        self.below(index).map_or(Ok(Block::plain(index, 4096)), |(source, index)| source.block(index))
    }

    /// The [signal field](crate::Field::is_signal) of sample `index`, for reading in parts. A source that changes
    /// that field must override this.
    fn signal(&self, index: u64, cx: &mut Context) -> Result<Option<Arc<dyn Signal>>> {
        self.below(index).map_or(Ok(None), |(source, index)| source.signal(index, cx))
    }

    /// Where sample `index` was cut out, if it is a window.
    fn window(&self, index: u64) -> Option<Window> {
        self.below(index).and_then(|(source, index)| source.window(index))
    }

    /// All of `field` as one view, if that is how it is stored.
    fn column(&self, _field: usize, _cx: &mut Context) -> Result<Option<Array>> {
        Ok(None)
    }
}

/// The final places of one field of several samples.
pub trait Slots {
    /// Those places, end to end, if they are for such arrays. Whoever gets them must write all, or fail.
    fn slots(&mut self, dtype: DType, shape: &[usize]) -> Result<Option<&mut [u8]>>;
}

/// Copies the rows `indices` of `all` to their places, as [`Source::read_many`] does.
pub fn gather(all: &[u8], (dtype, shape): (DType, &[usize]), indices: &[u64], out: &mut dyn Slots) -> Result<bool> {
    fn of_size<const N: usize>(all: &[u8], indices: &[u64], to: &mut [u8]) {
        to.as_chunks_mut::<N>()
            .0
            .iter_mut()
            .zip(indices)
            .for_each(|(to, &index)| *to = all.as_chunks().0[index as usize]);
    }
    let Some(to) = out.slots(dtype, shape)? else { return Ok(false) };
    match byte_len(dtype.size(), shape)? {
        0 => {}
        1 => of_size::<1>(all, indices, to),
        4 => of_size::<4>(all, indices, to),
        8 => of_size::<8>(all, indices, to),
        row => copy_rows(all, row, indices, to),
    }
    Ok(true)
}

/// Receives the fields of one sample.
pub trait Output {
    /// Whether `field` is needed. One that is not is never read.
    fn wants(&self, field: usize) -> bool;

    /// Whether an image that [can be had so](crate::Field::encoded) is wanted as its stored bytes.
    fn wants_encoded(&self, _field: usize) -> bool {
        false
    }

    /// The final place for an array, if there is one. Whoever gets it must write all of it, or else deliver the
    /// field again or fail the sample.
    fn slot(&mut self, _field: usize, _dtype: DType, _shape: &[usize]) -> Result<Option<&mut [u8]>> {
        Ok(None)
    }

    /// Is asked about a stored list of `len` numbers that has no slot. If it answers, it gets just that part, and
    /// nothing for an empty one.
    fn part(&mut self, _field: usize, _len: u64) -> Option<Range<u64>> {
        None
    }

    /// Takes a value that was not written to a slot.
    fn put(&mut self, field: usize, value: Value, cx: &mut Context) -> Result<()>;

    /// Takes bytes. An output that knows them to be an array can spare them a copy.
    fn blob(&mut self, field: usize, blob: Blob, cx: &mut Context) -> Result<()> {
        self.put(field, Value::Bytes(blob.to_bytes()?), cx)
    }
}

impl dyn Output + '_ {
    /// Delivers the array that `fill` writes, in its final place if there is one.
    #[inline]
    pub fn fill(
        &mut self,
        field: usize,
        (dtype, shape): (DType, &[usize]),
        cx: &mut Context,
        fill: impl FnOnce(&mut [u8], &mut Context) -> Result<()>,
    ) -> Result<()> {
        if let Some(slot) = self.slot(field, dtype, shape)? {
            return fill(slot, cx);
        }
        let array = Array::filled(dtype, shape, |to| fill(to, cx))?;
        self.put(field, Value::Array(array), cx)
    }

    /// Delivers one number, from its bytes.
    pub fn scalar(&mut self, field: usize, dtype: DType, bytes: &[u8], cx: &mut Context) -> Result<()> {
        Blob::Memory(bytes).deliver_as((dtype, &[]), field, self, cx)
    }

    /// Delivers the array that lies at `offset` of `region`: by one copy to its final place, or else as a view where
    /// the storage lends one.
    #[inline]
    pub fn stored(
        &mut self,
        field: usize,
        (dtype, shape): (DType, &[usize]),
        (region, offset): (&Region, u64),
        cx: &mut Context,
    ) -> Result<()> {
        if let Some(slot) = self.slot(field, dtype, shape)? {
            return region.read_shared(offset, slot, cx);
        }
        if let &[len] = shape
            && let Some(part) = self.part(field, len as u64)
        {
            if part.is_empty() {
                return Ok(());
            }
            let (size, len) = (dtype.size() as u64, part.end - part.start);
            let bytes = region.slice(offset + part.start * size, len * size)?.lend_or_copy()?;
            return self.put(field, Value::Array(Array::new(dtype, &[len as usize], bytes)?), cx);
        }
        let bytes = region.slice(offset, byte_len(dtype.size(), shape)? as u64)?.lend_or_copy()?;
        self.put(field, Value::Array(Array::new(dtype, shape, bytes)?), cx)
    }
}

/// An output that keeps finished values.
pub struct Collector(pub Vec<Value>);

impl Collector {
    /// Reads every field of sample `index`.
    pub fn read(source: &dyn Source, index: u64, cx: &mut Context) -> Result<Vec<Value>> {
        let mut out = Self(source.schema()?.iter().map(|_| Value::Missing).collect());
        source.read(index, &mut out, cx)?;
        Ok(out.0)
    }
}

impl Output for Collector {
    fn wants(&self, _field: usize) -> bool {
        true
    }

    fn put(&mut self, field: usize, value: Value, cx: &mut Context) -> Result<()> {
        self.0[field] = value.resolve(cx)?;
        Ok(())
    }
}
