//! One leaf through all batches, as the rows of a field.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use forebay_core::storage::{Ahead, Blocks, Region, StoredFile};
use forebay_core::{
    Blob, Block, CompressedSize, Context, DType, Error, Field, Kind, Nested, Output, Result, Shape, Spans, Value,
    limits, nested_number,
};
use serde_json::Value as Json;

use super::batches::{Batch, Batches};
use super::schema::{Layout, Leaf, Node};
use crate::parts::features::decimal;
use crate::parts::table::{Series, Stored};
use crate::parts::tensor::{Element, Tensor};

/// What the columns of a file share.
pub struct Shared {
    pub file: Arc<StoredFile>,
    pub batches: Batches,
    pub rows: Spans,
    pub is_swapped: bool,
    /// By where they lie in the file.
    pub unpacked: Blocks<Region>,
}

pub struct Column {
    pub leaf: Leaf,
    pub shared: Arc<Shared>,
}

/// Some bytes of a buffer: in the file, unless they had to be unpacked.
struct Place {
    unpacked: Option<Arc<Region>>,
    offset: u64,
    len: u64,
}

/// One value that is no list.
enum Item {
    Missing,
    /// Numbers, which may be an array.
    Numbers(DType, Shape, Place),
    /// With whether they are text.
    Bytes(Place, bool),
    Flag(bool),
    Float(f64),
    Text(String),
}

/// Reads within one batch.
#[derive(Clone, Copy)]
struct Reader<'a> {
    shared: &'a Shared,
    file: &'a Region,
    batch: &'a Batch,
}

fn misfit() -> Error {
    Error::damaged("its buffers do not fit its type")
}

impl Node {
    fn buffer(&self, batch: &Batch, number: usize) -> Option<(u64, u64)> {
        batch.buffers.get(batch.variadic.get(self.views)?.checked_add(self.buffer + number)?).copied()
    }
}

impl<'a> Reader<'a> {
    fn region<'p>(&self, place: &'p Place) -> &'p Region
    where
        'a: 'p,
    {
        place.unpacked.as_deref().unwrap_or(self.file)
    }

    /// The `items` of `size` bytes in buffer `number` of `node`.
    #[inline]
    fn place(&self, (node, number): (&Node, usize), items: Range<u64>, size: u64, cx: &mut Context) -> Result<Place> {
        let ((mut start, mut all), mut unpacked) = (node.buffer(self.batch, number).ok_or_else(misfit)?, None);
        if let Some(packing) = self.batch.packing.filter(|_| all > 0) {
            let unpack = |_: &mut Context| {
                let stored = self.file.get(start, all)?;
                let bytes = match stored
                    .split_first_chunk()
                    .map(|(size, rest)| (u64::from_le_bytes(*size), rest))
                    .ok_or_else(misfit)?
                {
                    (u64::MAX, rest) => rest.to_vec(),
                    (size, rest) => packing.unpack(rest, Some(size))?,
                };
                let len = bytes.len() as u64;
                Ok((Region::passing(bytes), len))
            };
            let bytes = self.shared.unpacked.get(start, cx, unpack)?;
            (start, all, unpacked) = (0, bytes.size(), Some(bytes));
        }
        let end =
            items.end.checked_mul(size).filter(|&end| end <= all && items.start <= items.end).ok_or_else(misfit)?;
        Ok(Place { unpacked, offset: start.saturating_add(items.start * size), len: end - items.start * size })
    }

    fn with<T>(&self, place: Place, look: impl FnOnce(&[u8]) -> T) -> Result<T> {
        self.region(&place).get(place.offset, place.len).map(|bytes| look(&bytes))
    }

    /// A signed integer of up to 16 bytes.
    #[inline]
    fn integer(&self, bytes: &[u8]) -> i128 {
        let add = |(all, shift): (i128, u32), &byte: &u8| (all | i128::from(byte) << shift, shift + 8);
        let (all, bits) =
            if self.shared.is_swapped { bytes.iter().rev().fold((0, 0), add) } else { bytes.iter().fold((0, 0), add) };
        all << (128 - bits) >> (128 - bits)
    }

    fn bits(&self, buffer: (&Node, usize), items: Range<u64>, cx: &mut Context) -> Result<Vec<bool>> {
        let place = self.place(buffer, items.start / 8..items.end.div_ceil(8), 1, cx)?;
        self.with(place, |bytes| {
            items.clone().map(|at| bytes[(at / 8 - items.start / 8) as usize] >> (at % 8) & 1 == 1).collect()
        })
    }

    #[inline]
    fn has_null(&self, node: &Node, items: Range<u64>, cx: &mut Context) -> Result<bool> {
        let &(_, has_nulls) =
            self.batch.nodes.get(node.number).filter(|(len, _)| items.end <= *len).ok_or_else(misfit)?;
        Ok(matches!(node.layout, Layout::Null)
            || (has_nulls && !items.is_empty() && self.bits((node, 0), items, cx)?.contains(&false)))
    }

    /// What the lists or strings `items` hold between them, and the length of each if that is the same.
    #[inline]
    fn within(&self, node: &Node, items: Range<u64>, cx: &mut Context) -> Result<(Range<u64>, Option<u64>)> {
        match node.layout {
            Layout::FixedList(len) => Ok((items.start.saturating_mul(len)..items.end.saturating_mul(len), Some(len))),
            _ if items.is_empty() => Ok((0..0, Some(0))),
            Layout::List(width) | Layout::Strings(width, _) => {
                let place = self.place((node, 1), items.start..items.end + 1, width, cx)?;
                let found = self.with(place, |bytes| {
                    let offset = |item: u64| self.integer(&bytes[(item * width) as usize..][..width as usize]) as u64;
                    let (first, count, len) = (offset(0), items.end - items.start, offset(1).wrapping_sub(offset(0)));
                    (
                        first..offset(count),
                        (1..count).all(|item| offset(item + 1).wrapping_sub(offset(item)) == len).then_some(len),
                    )
                })?;
                if found.0.start <= found.0.end { Ok(found) } else { Err(misfit()) }
            }
            _ => Ok((items, None)),
        }
    }

    /// Item `at` of a leaf, which is not null.
    fn item(&self, node: &Node, at: u64, cx: &mut Context) -> Result<Item> {
        let one = |size: u64, cx: &mut Context| self.place((node, 1), at..at + 1, size, cx);
        Ok(match node.layout {
            Layout::Bits => Item::Flag(self.bits((node, 1), at..at + 1, cx)?[0]),
            Layout::Numbers(dtype) => Item::Numbers(dtype, Shape::new(), one(dtype.size() as u64, cx)?),
            Layout::FixedBytes(len) => Item::Bytes(one(len, cx)?, false),
            Layout::Strings(_, is_text) => {
                Item::Bytes(self.place((node, 2), self.within(node, at..at + 1, cx)?.0, 1, cx)?, is_text)
            }
            Layout::Decimals { width, scale, is_short } => {
                match self.with(one(width, cx)?, |bytes| self.integer(bytes))? {
                    number if is_short => Item::Float(number as f64 / 10f64.powi(scale)),
                    number => Item::Text(decimal(number, scale)),
                }
            }
            Layout::Views(is_text) => {
                let words = |view: &[u8]| [0, 8, 12].map(|at| u64::from(self.integer(&view[at..at + 4]) as u32));
                let place = match self.with(one(16, cx)?, words)? {
                    [len @ ..=12, ..] => self.place((node, 1), at * 16 + 4..at * 16 + 4 + len, 1, cx)?,
                    [len, buffer, start] => self.place((node, 2 + buffer as usize), start..start + len, 1, cx)?,
                };
                Item::Bytes(place, is_text)
            }
            Layout::Dictionary(id, index, ref values) => {
                let size = index.size() as u64;
                let mut at =
                    self.with(one(size, cx)?, |bytes| self.integer(bytes) as u64)? & u64::MAX >> (64 - 8 * size);
                let mut parts = self
                    .batch
                    .dictionaries
                    .get(&id)
                    .into_iter()
                    .flatten()
                    .map(|&own| &self.shared.batches.dictionaries[own]);
                let batch =
                    parts.find(|part| at.checked_sub(part.rows).map(|rest| at = rest).is_none()).ok_or_else(misfit)?;
                let reader = Self { batch, ..*self };
                if reader.has_null(values, at..at + 1, cx)? { Item::Missing } else { reader.item(values, at, cx)? }
            }
            _ => Item::Missing,
        })
    }

    /// The value in `row`, unless that is lists which make no array of numbers.
    #[inline]
    fn locate(&self, path: &[Node], row: u64, cx: &mut Context) -> Result<Option<Item>> {
        let (mut items, mut shape) = (row..row + 1, Shape::new());
        for node in path {
            if self.has_null(node, items.clone(), cx)? {
                return Ok(shape.is_empty().then_some(Item::Missing));
            }
            match node.layout {
                Layout::Struct => {}
                Layout::List(_) | Layout::FixedList(_) => {
                    let (within, Some(len)) = self.within(node, items, cx)? else { return Ok(None) };
                    items = within;
                    shape.push(len as usize);
                }
                Layout::Numbers(dtype) => {
                    return Ok(Some(Item::Numbers(
                        dtype,
                        shape,
                        self.place((node, 1), items, dtype.size() as u64, cx)?,
                    )));
                }
                Layout::Bits if !shape.is_empty() => {
                    let bytes: Vec<u8> = self.bits((node, 1), items, cx)?.into_iter().map(u8::from).collect();
                    let place =
                        Place { offset: 0, len: bytes.len() as u64, unpacked: Some(Region::passing(bytes).into()) };
                    return Ok(Some(Item::Numbers(DType::Bool, shape, place)));
                }
                _ => return shape.is_empty().then(|| self.item(node, row, cx)).transpose(),
            }
        }
        Ok(None)
    }

    fn nested(&self, path: &[Node], at: u64, cx: &mut Context) -> Result<Nested> {
        let ([node, rest @ ..], one) = (path, at..at + 1) else { return Ok(Nested::Nil) };
        let item = match node.layout {
            _ if self.has_null(node, one.clone(), cx)? => Item::Missing,
            Layout::Struct => return self.nested(rest, at, cx),
            Layout::List(_) | Layout::FixedList(_) => {
                let items = self.within(node, one, cx)?.0;
                limits::BUFFER_BYTES.check((items.end - items.start).saturating_mul(size_of::<Nested>() as u64))?;
                return limits::collect(items.map(|at| self.nested(rest, at, cx))).map(Nested::Array);
            }
            _ => self.item(node, at, cx)?,
        };
        Ok(match item {
            Item::Missing => Nested::Nil,
            Item::Flag(flag) => flag.into(),
            Item::Float(number) => number.into(),
            Item::Text(text) => text.into(),
            Item::Numbers(dtype, _, place) => {
                let mut bytes = self.with(place, <[u8]>::to_vec)?;
                self.shared.is_swapped.then(|| dtype.swap_bytes(&mut bytes));
                nested_number(dtype, &bytes)
            }
            Item::Bytes(place, true) => String::from_utf8(self.with(place, <[u8]>::to_vec)?)
                .map_err(|_| Error::damaged("a text is not UTF-8"))?
                .into(),
            Item::Bytes(place, false) => self.with(place, <[u8]>::to_vec)?.into(),
        })
    }
}

impl Column {
    fn field(&self, feature: &Json) -> Result<Field> {
        let (Leaf { name, path, cell, .. }, mut shape) = (&self.leaf, Vec::new());
        let mut layouts = path
            .iter()
            .map(|node| if let Layout::Dictionary(.., values) = &node.layout { &values.layout } else { &node.layout });
        let last = layouts.next_back();
        layouts.for_each(|layout| match layout {
            Layout::List(_) => shape.push(None),
            Layout::FixedList(len) => shape.push(Some(*len as usize)),
            _ => {}
        });
        // Hugging Face's arrays are lists whose lengths it knows.
        let stated = serde_json::from_value::<Vec<Option<usize>>>(feature["shape"].clone()).ok();
        shape = stated.filter(|stated| stated.len() == shape.len()).unwrap_or(shape);
        if let Some(cell) = cell.as_ref().filter(|_| shape.pop().is_some()) {
            shape.extend(cell.shape().map(Some));
        }
        let is_direct =
            !matches!(path.last().map(|node| &node.layout), Some(Layout::Dictionary(..) | Layout::Decimals { .. }));
        Ok(match last {
            Some(Layout::Refused(what)) => {
                return Err(Error::format(format!("it holds {what}, which are not read. Leave it out with fields=.")));
            }
            _ if !is_direct && !shape.is_empty() => Field::new(name, Kind::Object),
            Some(&Layout::Numbers(dtype)) => Field::varying(name, dtype, shape),
            Some(Layout::Bits) => Field::varying(name, DType::Bool, shape),
            _ if !shape.is_empty() => Field::new(name, Kind::Object),
            Some(Layout::Decimals { is_short: true, .. }) => Field::array(name, DType::F64, &[]),
            Some(Layout::Strings(_, true) | Layout::Views(true) | Layout::Decimals { .. }) => {
                Field::new(name, Kind::Text)
            }
            Some(Layout::Null) => Field::new(name, Kind::Object),
            _ => Field::new(name, Kind::Bytes),
        })
    }

    /// Its buffers in `batch`.
    fn buffers(&self, batch: &Batch) -> impl Iterator<Item = (u64, u64)> {
        let count = |node: &Node| match node.layout {
            Layout::Null | Layout::Refused(_) => 0,
            Layout::Struct | Layout::FixedList(_) => 1,
            Layout::Strings(..) => 3,
            Layout::Views(_) => {
                2 + batch
                    .variadic
                    .get(node.views..node.views + 2)
                    .map_or(0, |ends| ends[1] - ends[0])
                    .min(batch.buffers.len())
            }
            _ => 2,
        };
        self.leaf.path.iter().flat_map(move |node| (0..count(node)).filter_map(|number| node.buffer(batch, number)))
    }

    /// `feature` is what Hugging Face's library says of it. The first batch stands for all in its size.
    pub fn into_stored(self, feature: &Json) -> Result<Stored> {
        let (field, Shared { file, batches, rows, .. }) = (self.field(feature)?, &*self.shared);
        let (mut row_bytes, mut compressed) = (0, CompressedSize::default());
        if let Some(first) = batches.records.iter().find(|batch| batch.rows > 0) {
            let file = file.for_scanning()?;
            let size = |(start, len): (u64, u64)| {
                let stated = first
                    .packing
                    .filter(|_| len > 8)
                    .and_then(|_| Some(u64::from_le_bytes(*file.get(start, 8).ok()?.first_chunk()?)));
                stated.filter(|&size| size < 1 << 48).unwrap_or(len)
            };
            row_bytes = self.buffers(first).map(size).fold(0, u64::saturating_add).div_ceil(first.rows);
            let most = batches.records.iter().filter(|batch| batch.packing.is_some()).map(|batch| batch.rows).max();
            let sized = |most: u64| CompressedSize {
                bytes: row_bytes.saturating_mul(rows.total()),
                widest: row_bytes.saturating_mul(most),
            };
            compressed = most.map(sized).unwrap_or_default();
        }
        Ok(Stored { field, rows: Some(rows.total()), row_bytes, compressed, series: Box::new(self) })
    }

    fn reader<'a>(&'a self, row: u64, file: &'a Region) -> (Reader<'a>, u64) {
        let (batch, row) = self.shared.rows.locate(row);
        (Reader { shared: &self.shared, file, batch: &self.shared.batches.records[batch] }, row)
    }

    /// Numbers in another byte order, or whose last list is a tensor.
    #[cold]
    fn rearranged(&self, dtype: DType, shape: &[usize]) -> Result<Tensor> {
        let last = shape.len().saturating_sub(1);
        let cell = self.leaf.cell.as_ref().filter(|cell| shape.last() == Some(&cell.stored.iter().product()));
        let stored = cell.map_or(shape.to_vec(), |cell| [&shape[..last], &cell.stored].concat());
        let mut tensor = Tensor::dense("", Element::Number(dtype), &stored, 0)?;
        let strides = tensor.strides.clone();
        for (axis, &own) in cell.iter().flat_map(|cell| cell.axes.iter().enumerate()) {
            (tensor.shape[last + axis], tensor.strides[last + axis]) = (stored[last + own], strides[last + own]);
        }
        Ok(Tensor { swapped: self.shared.is_swapped && dtype.size() > 1, ..tensor })
    }
}

impl Series for Column {
    fn deliver(&self, row: u64, field: usize, out: &mut dyn Output, cx: &mut Context) -> Result<()> {
        self.shared.file.with(cx, |file, cx| {
            let (reader, row) = self.reader(row, file);
            match reader.locate(&self.leaf.path, row, cx)? {
                None => out.put(field, reader.nested(&self.leaf.path, row, cx)?.into(), cx),
                Some(Item::Missing) => out.put(field, Value::Missing, cx),
                Some(Item::Flag(flag)) => out.scalar(field, DType::Bool, &[flag.into()], cx),
                Some(Item::Float(number)) => out.scalar(field, DType::F64, &number.to_ne_bytes(), cx),
                Some(Item::Text(text)) => out.put(field, Value::Text(text), cx),
                Some(Item::Bytes(place, true)) => out.put(
                    field,
                    Value::text(reader.region(&place).get(place.offset, place.len).map(Cow::into_owned)?)?,
                    cx,
                ),
                Some(Item::Bytes(place, false)) => {
                    out.blob(field, Blob::Stored(reader.region(&place), place.offset, place.len), cx)
                }
                Some(Item::Numbers(dtype, shape, place)) if self.shared.is_swapped || self.leaf.cell.is_some() => {
                    reader.region(&place).check(place.offset, place.len)?;
                    self.rearranged(dtype, &shape)?.deliver_from(
                        (reader.region(&place), place.offset),
                        0,
                        field,
                        out,
                        cx,
                    )
                }
                Some(Item::Numbers(dtype, shape, place)) => {
                    out.stored(field, (dtype, &shape), (reader.region(&place), place.offset), cx)
                }
            }
        })
    }

    fn byte_ranges<'a>(&'a self, row: u64, ahead: &mut Ahead<'a>) {
        let Shared { file, batches, rows, .. } = &*self.shared;
        if !ahead.wants_all() {
            return;
        }
        let batch = &batches.records[rows.locate(row).0];
        let is_fixed = |node: &Node| {
            let has_nulls = batch.nodes.get(node.number).is_some_and(|(_, has_nulls)| *has_nulls);
            !has_nulls
                && matches!(
                    node.layout,
                    Layout::Struct | Layout::FixedList(_) | Layout::Numbers(_) | Layout::FixedBytes(_)
                )
        };
        if batch.packing.is_some() {
            self.buffers(batch)
                .for_each(|(start, len)| ahead.file(file, start, if ahead.is_remote() { len } else { 0 }));
        } else if (self.leaf.path.iter().all(is_fixed) || ahead.may_read())
            && let Ok(bytes) = file.region()
            && let (reader, row) = self.reader(row, &bytes)
            && let Ok(Some(Item::Numbers(.., place) | Item::Bytes(place, _))) =
                reader.locate(&self.leaf.path, row, &mut Context::default())
            && place.unpacked.is_none()
        {
            ahead.file(file, place.offset, place.len);
        }
    }

    fn block(&self, row: u64) -> Result<Option<Block>> {
        let (number, within) = self.shared.rows.locate(row);
        let batch = &self.shared.batches.records[number];
        // What it takes when unpacked is not known without a read.
        let bytes = || self.buffers(batch).map(|(_, len)| len.saturating_mul(3)).fold(0, u64::saturating_add);
        Ok(batch.packing.map(|_| Block { id: number as u64, run: batch.rows - within, bytes: bytes() }))
    }
}
