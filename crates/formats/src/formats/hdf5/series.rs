//! Reading the rows of a dataset, or of one part of a compound one.

use std::ops::Range;
use std::sync::Arc;

use forebay_core::storage::{Ahead, Region, StoredFile};
use forebay_core::{Array, Blob, Block, Context, DType, Nested, Output, Result, byte_len};
use hdf5_reader::messages::datatype::StringPadding;

use super::chunks::Chunks;
use super::heap::Heaps;
use super::types::Item;
use crate::parts::table::Series;
use crate::parts::tensor::Tensor;

/// Where a dataset's rows are.
pub enum Rows {
    /// One after another, from this offset.
    Contiguous(u64),
    /// In its header.
    Compact(Region),
    Chunked(Chunks),
}

pub struct Column {
    pub file: Arc<StoredFile>,
    pub heaps: Arc<Heaps>,
    pub rows: Arc<Rows>,
    /// The number of rows, and the bytes of one with all its parts.
    pub size: (u64, u64),
    pub item: Item,
    /// The part's place in one row. What is not a number has its bytes as a last axis.
    pub tensor: Tensor,
}

impl Column {
    /// Gives `work` the file, a region that holds `row`, and where the row starts in it.
    #[inline]
    fn with_row<T>(
        &self,
        row: u64,
        cx: &mut Context,
        work: impl FnOnce(&Region, (&Region, u64), &mut Context) -> Result<T>,
    ) -> Result<T> {
        self.file.with(cx, |file, cx| match &*self.rows {
            Rows::Contiguous(offset) => work(file, (file, offset + row * self.size.1), cx),
            Rows::Compact(bytes) => work(file, (bytes, row * self.size.1), cx),
            Rows::Chunked(chunks) => match chunks.in_place(row) {
                Some(offset) => file.check(offset, self.size.1).and_then(|()| work(file, (file, offset), cx)),
                None => {
                    let (band, offset) = chunks.band(row, file, cx)?;
                    work(file, (&band, offset), cx)
                }
            },
        })
    }

    /// The bytes that one element stands for.
    fn cell<'a>(&self, element: &'a [u8], file: &'a Region, cx: &mut Context) -> Result<Blob<'a>> {
        let trimmed = |pad: u8| &element[..element.iter().rposition(|&byte| byte != pad).map_or(0, |last| last + 1)];
        let size = match self.item {
            Item::Padded(_, StringPadding::NullTerminate) => {
                return Ok(Blob::Memory(element.split(|&byte| byte == 0).next().unwrap_or_default()));
            }
            Item::Padded(_, StringPadding::NullPad) => return Ok(Blob::Memory(trimmed(0))),
            Item::Padded(_, StringPadding::SpacePad) => return Ok(Blob::Memory(trimmed(b' '))),
            Item::Opaque(_) | Item::Number(..) => return Ok(Blob::Memory(element)),
            Item::String => 1,
            Item::Sequence(dtype, _) => dtype.size(),
        };
        self.heaps.find(element, size, file, cx).map(|(offset, len)| Blob::Stored(file, offset, len))
    }

    /// Elements of `shape`, which ends in the bytes of one, as lists.
    fn nested(&self, (elements, shape): (&[u8], &[usize]), file: &Region, cx: &mut Context) -> Result<Nested> {
        if let [len, inner @ ..] = shape
            && !inner.is_empty()
        {
            let parts = elements.chunks_exact((elements.len() / len.max(&1)).max(1));
            return parts.map(|part| self.nested((part, inner), file, cx)).collect::<Result<_>>().map(Nested::Array);
        }
        let mut bytes = self.cell(elements, file, cx)?.get()?.into_owned();
        Ok(match self.item {
            Item::Sequence(dtype, is_swapped) => {
                if is_swapped {
                    dtype.swap_bytes(&mut bytes);
                }
                Nested::Array(
                    bytes.chunks(dtype.size()).map(|number| forebay_core::nested_number(dtype, number)).collect(),
                )
            }
            Item::Opaque(_) => bytes.into(),
            _ => String::from_utf8(bytes).map_or_else(|error| error.into_bytes().into(), Nested::from),
        })
    }
}

impl Series for Column {
    fn deliver(&self, row: u64, field: usize, out: &mut dyn Output, cx: &mut Context) -> Result<()> {
        self.with_row(row, cx, |file, (region, start), cx| {
            let offset = start + self.tensor.offset;
            if let Item::Number(..) = self.item {
                return self.tensor.deliver_from((region, offset), 0, field, out, cx);
            }
            let elements = self.tensor.gathered((region, offset), 0)?;
            if self.tensor.shape.len() > 1 {
                return out.put(field, self.nested((&elements, &self.tensor.shape), file, cx)?.into(), cx);
            }
            match (self.item, self.cell(&elements, file, cx)?) {
                (Item::Sequence(dtype, is_swapped), cell) if dtype != DType::U8 => {
                    let shape = [cell.size() as usize / dtype.size()];
                    if !is_swapped {
                        return cell.deliver_as((dtype, &shape), field, out, cx);
                    }
                    out.fill(field, (dtype, &shape), cx, |to, _| {
                        to.copy_from_slice(&cell.get()?);
                        dtype.swap_bytes(to);
                        Ok(())
                    })
                }
                (_, cell) => out.blob(field, cell, cx),
            }
        })
    }

    fn deliver_run(&self, rows: Range<u64>, out: &mut dyn Output, cx: &mut Context) -> Result<u64> {
        let Item::Number(dtype, false) = self.item else { return Ok(0) };
        let together = if let Rows::Chunked(chunks) = &*self.rows { chunks.rows_from(rows.start) } else { u64::MAX };
        let len = if self.size.1 == dtype.size() as u64 { together.min(rows.end - rows.start) } else { return Ok(0) };
        self.with_row(rows.start, cx, |_, place, cx| out.stored(0, (dtype, &[len as usize]), place, cx)).map(|()| len)
    }

    fn byte_ranges<'a>(&'a self, row: u64, ahead: &mut Ahead<'a>) {
        match &*self.rows {
            Rows::Contiguous(offset) => ahead.file(&self.file, offset + row * self.size.1, self.size.1),
            Rows::Chunked(chunks) => {
                chunks.places((row, ahead.is_remote()), |offset, len| ahead.file(&self.file, offset, len))
            }
            Rows::Compact(_) => {}
        }
        // What varies in length lies in a heap, and only its place is in the row.
        if matches!(self.item, Item::String | Item::Sequence(..)) && ahead.is_remote() && ahead.may_read() {
            let place = self.with_row(row, &mut Context::default(), |file, (region, start), cx| {
                let element = self.tensor.gathered((region, start + self.tensor.offset), 0)?;
                Ok(if let Blob::Stored(_, offset, len) = self.cell(&element, file, cx)? {
                    (offset, len)
                } else {
                    (0, 0)
                })
            });
            place.into_iter().for_each(|(offset, len)| ahead.file(&self.file, offset, len));
        }
    }

    fn block(&self, row: u64) -> Result<Option<Block>> {
        Ok(if let Rows::Chunked(chunks) = &*self.rows { chunks.block(row) } else { None })
    }

    fn whole(&self, cx: &mut Context) -> Result<Option<Array>> {
        let (&Rows::Contiguous(offset), Item::Number(dtype, _)) = (&*self.rows, self.item) else { return Ok(None) };
        if !self.tensor.is_plain(0) || byte_len(dtype.size(), &self.tensor.shape)? as u64 != self.size.1 {
            return Ok(None);
        }
        let shape = [&[self.size.0 as usize], &self.tensor.shape[..]].concat();
        let bytes = self.file.with(cx, |file, _| file.slice(offset, self.size.0 * self.size.1))?;
        bytes.lend().map(|bytes| Array::new(dtype, &shape, bytes)).transpose()
    }
}
