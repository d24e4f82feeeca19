//! From a row's levels and values to what the user gets.

use forebay_core::storage::Region;
use forebay_core::{Blob, Buffer, Context, Error, Nested, Output, Result, Shape, Value, nested_number};

use super::decode::{Decoded, Values};
use super::leaf::{Item, Leaf};
use crate::parts::tensor::{Element, Tensor};

impl Leaf {
    /// Hands `out` one value that is in no list, from the bytes that it has in a plain page.
    #[inline]
    pub fn deliver_value(&self, value: Blob, field: usize, out: &mut dyn Output, cx: &mut Context) -> Result<()> {
        match self.item {
            Item::Bytes | Item::Json => out.blob(field, value, cx),
            item => match item.dtype() {
                Some(dtype) => out.scalar(field, dtype, &value.head(dtype.size() as u64)?, cx),
                None => out.put(field, Value::text(value.get()?)?, cx),
            },
        }
    }
}

/// One row of a column of lists.
struct Lists<'a> {
    leaf: &'a Leaf,
    decoded: &'a Decoded,
    /// The levels that are left, and the next value.
    levels: std::ops::Range<usize>,
    value: usize,
}

impl Lists<'_> {
    fn defined(&self, level: usize) -> i16 {
        self.decoded.defined.get(level).copied().unwrap_or(self.leaf.column.max_def_level())
    }

    fn repeated(&self, level: usize) -> usize {
        self.decoded.repeated.get(level).map_or(1, |&repeated| repeated as usize)
    }

    /// Takes the list at `depth` that comes next, or the value if there is no list so deep.
    fn take(&mut self, depth: usize) -> Nested {
        let defined = self.defined(self.levels.start);
        match self.leaf.lists.get(depth) {
            Some(&has_element) if defined >= has_element => {
                let mut elements = vec![self.take(depth + 1)];
                while !self.levels.is_empty() && self.repeated(self.levels.start) == depth + 1 {
                    elements.push(self.take(depth + 1));
                }
                return Nested::Array(elements);
            }
            _ => self.levels.start += 1,
        }
        match self.leaf.lists.get(depth) {
            Some(&has_element) if defined + 1 == has_element => Nested::Array(Vec::new()),
            None if defined == self.leaf.column.max_def_level() => {
                self.value += 1;
                let bytes = self.decoded.value(self.leaf, self.value - 1).unwrap_or_default();
                match (self.leaf.item.dtype(), str::from_utf8(bytes)) {
                    (Some(dtype), _) => nested_number(dtype, bytes),
                    (None, Ok(text)) if self.leaf.item != Item::Bytes => text.into(),
                    _ => bytes.into(),
                }
            }
            _ => Nested::Nil,
        }
    }

    /// The shape of the row, if it has a value in every place of an array.
    fn shape(&self) -> Option<Shape> {
        let (count, rank) = (self.levels.len(), self.leaf.lists.len());
        let is_empty = count == 1 && self.defined(self.levels.start) + 1 == self.leaf.lists[0];
        if is_empty || (rank == 1 && self.decoded.defined.is_empty()) {
            return Some(Shape::from_elem(if is_empty { 0 } else { count }, rank));
        }
        // A null float is NaN, as it is in a batch.
        let may_be_null = self.leaf.item.dtype()?.is_float();
        let least = if may_be_null { self.leaf.lists[rank - 1] } else { self.leaf.column.max_def_level() };
        // The number of values in one element of the list at each depth.
        let step = |depth: usize| (1..count).find(|i| self.repeated(self.levels.start + i) <= depth).unwrap_or(count);
        let steps: Shape = (0..=rank).map(step).collect();
        let is_regular = |i: usize| {
            let level = self.levels.start + i;
            self.defined(level) >= least
                && (i == 0 || steps.iter().position(|&step| i.is_multiple_of(step)) == Some(self.repeated(level)))
        };
        let divides = steps.windows(2).all(|pair| pair[0].is_multiple_of(pair[1]));
        (divides && (0..count).all(is_regular)).then(|| steps.windows(2).map(|pair| pair[0] / pair[1]).collect())
    }
}

impl Decoded {
    #[inline]
    fn value(&self, leaf: &Leaf, value: usize) -> Option<&[u8]> {
        match &self.values {
            Values::Numbers(numbers) => numbers.chunks_exact(leaf.item.dtype()?.size()).nth(value),
            Values::Strings(strings) => strings.get(value).map(|string| string.data()),
        }
    }

    fn lists<'a>(&'a self, leaf: &'a Leaf, row: usize) -> Option<Lists<'a>> {
        let (&(level, value), &(end, _)) = self.starts.get(row).zip(self.starts.get(row + 1))?;
        Some(Lists { leaf, decoded: self, levels: level as usize..end as usize, value: value as usize })
    }

    /// The shape of `row` of a column of lists, if that row is an array.
    pub fn shape(&self, leaf: &Leaf, row: usize) -> Option<Shape> {
        self.lists(leaf, row)?.shape()
    }

    /// Hands `out` the value of `row`.
    #[inline]
    pub fn deliver(&self, leaf: &Leaf, row: usize, field: usize, out: &mut dyn Output, cx: &mut Context) -> Result<()> {
        let absent = || Error::damaged("a page has fewer rows than the footer says");
        if self.starts.is_empty() {
            return leaf.deliver_value(Blob::Memory(self.value(leaf, row).ok_or_else(absent)?), field, out, cx);
        }
        let (mut lists, most) = (self.lists(leaf, row).ok_or_else(absent)?, leaf.column.max_def_level());
        if leaf.lists.is_empty() {
            return match most - lists.defined(row) {
                0 => {
                    leaf.deliver_value(Blob::Memory(self.value(leaf, lists.value).ok_or_else(absent)?), field, out, cx)
                }
                1 if leaf.in_file_struct == Some(true) && leaf.column.self_type().is_optional() => Err(Error::format(
                    "it has only the path of its file. Write the Parquet with the bytes embedded, or open the files.",
                )),
                _ => out.put(field, Value::Missing, cx),
            };
        }
        let numbers = if let Values::Numbers(numbers) = &self.values { &numbers[..] } else { &[] };
        let (Some(dtype), Some(shape)) = (leaf.item.dtype(), lists.shape()) else {
            let value = Some(lists.take(0)).filter(|value| !value.is_nil());
            return out.put(field, value.map_or(Value::Missing, Into::into), cx);
        };
        let values = numbers
            .get(lists.value * dtype.size()..self.starts[row + 1].1 as usize * dtype.size())
            .ok_or_else(absent)?;
        let fill = |to: &mut [u8], _: &mut Context| {
            if to.len() == values.len() {
                to.copy_from_slice(values);
                return Ok(());
            }
            let mut values = values.chunks_exact(dtype.size());
            for (to, level) in to.chunks_exact_mut(dtype.size()).zip(lists.levels.clone()) {
                match (lists.defined(level) == most).then(|| values.next()).flatten() {
                    Some(value) => to.copy_from_slice(value),
                    None => dtype.write_float(f64::NAN, to),
                }
            }
            Ok(())
        };
        let Some(cell) = &leaf.cell else { return out.fill(field, (dtype, &shape), cx, fill) };
        let (outer, count) = (&shape[..shape.len() - 1], shape.iter().product::<usize>());
        let mut tensor = Tensor::dense("", Element::Number(dtype), &[outer, &cell.stored].concat(), 0)?;
        if count != tensor.shape.iter().product::<usize>() {
            return Err(Error::damaged("a tensor has another number of values than its shape says"));
        } else if cell.axes.is_sorted() {
            return out.fill(field, (dtype, &tensor.shape), cx, fill);
        }
        let mut stored = Buffer::zeroed(count * dtype.size())?;
        fill(&mut stored, cx)?;
        let axes = (0..outer.len()).chain(cell.axes.iter().map(|axis| outer.len() + axis));
        (tensor.shape, tensor.strides) = axes.map(|axis| (tensor.shape[axis], tensor.strides[axis])).unzip();
        tensor.deliver((&Region::passing(stored), None), field, out, cx)
    }
}
