//! From a tensor's description to its values.

use forebay_core::storage::Region;
use forebay_core::{Buffer, Context, Error, Output, Result, Value, byte_len};
use serde_json::Value as Json;

use super::{Element, Place, Tensor};

/// Reading this many more bytes costs about as much as one more system call.
const CALL_BYTES: i128 = 4096;
/// The most that is read at once to pick scattered elements from.
const MOST_SPAN: i128 = 8 << 20;

/// The bytes that a non-empty array touches, relative to its first element.
pub fn span(size: usize, shape: &[usize], strides: &[i64]) -> (i128, i128) {
    shape.iter().zip(strides).fold((0, size as i128), |(low, high), (&len, &stride)| {
        let reach = (len as i128 - 1) * i128::from(stride);
        (low.saturating_add(reach.min(0)), high.saturating_add(reach.max(0)))
    })
}

/// Splits off the inner axes that have no gaps: returns how many axes remain, and the bytes of each gapless run.
#[inline]
fn runs(size: usize, shape: &[usize], strides: &[i64]) -> (usize, usize) {
    let (mut outer, mut run) = (shape.len(), size);
    while outer > 0 && (shape[outer - 1] == 1 || strides[outer - 1] == run as i64) {
        outer -= 1;
        run *= shape[outer];
    }
    (outer, run)
}

/// Calls `line` for each part of `to` that the last axis covers, with the offset of its first run.
fn lines(
    (shape, strides): (&[usize], &[i64]),
    offset: i64,
    to: &mut [u8],
    line: &mut impl FnMut(i64, &mut [u8]) -> Result<()>,
) -> Result<()> {
    if shape.len() == 1 {
        return line(offset, to);
    }
    let mut parts = to.chunks_exact_mut(to.len() / shape[0]).zip(0..);
    parts.try_for_each(|(part, i)| lines((&shape[1..], &strides[1..]), offset + i * strides[0], part, line))
}

/// Copies an array of any strides into `to`, in C order. It is known to lie within `region`.
fn gather(
    region: &Region,
    offset: u64,
    size: usize,
    (shape, strides): (&[usize], &[i64]),
    to: &mut [u8],
) -> Result<()> {
    #[inline(always)]
    fn pick(from: &[u8], (offset, stride): (i64, i64), run: usize, to: &mut [u8]) {
        for (to, i) in to.chunks_exact_mut(run).zip(0..) {
            to.copy_from_slice(&from[(offset + i * stride) as usize..][..run]);
        }
    }
    if to.is_empty() {
        return Ok(());
    }
    let (outer, run) = runs(size, shape, strides);
    if outer == 0 {
        return region.read_at(offset, to);
    }
    let (low, high) = span(size, shape, strides);
    let (axes, stride) = ((&shape[..outer], &strides[..outer]), strides[outer - 1]);
    let worth_reading = ((to.len() / run) as i128 * CALL_BYTES).min(MOST_SPAN).max(to.len() as i128 * 2);
    if region.resident().is_none() && high - low > worth_reading {
        return lines(axes, offset as i64, to, &mut |offset, to| {
            to.chunks_exact_mut(run).zip(0..).try_for_each(|(to, i)| region.read_at((offset + i * stride) as u64, to))
        });
    }
    let from = region.get((i128::from(offset) + low) as u64, (high - low) as u64)?;
    lines(axes, -low as i64, to, &mut |offset, to| {
        // Constant sizes turn each copy into one load and one store.
        match run {
            1 => pick(&from, (offset, stride), 1, to),
            2 => pick(&from, (offset, stride), 2, to),
            4 => pick(&from, (offset, stride), 4, to),
            8 => pick(&from, (offset, stride), 8, to),
            _ => pick(&from, (offset, stride), run, to),
        }
        Ok(())
    })
}

impl Tensor {
    /// Whether the axes after the first `skipped` can be read without gaps or swapping.
    #[inline]
    pub fn is_plain(&self, skipped: usize) -> bool {
        !self.swapped && runs(self.element.size(), &self.shape[skipped..], &self.strides[skipped..]).0 == 0
    }

    /// Hands `out` one row of the tensor, or all of it. `region` is its [`Place`](super::Place).
    #[inline]
    pub fn deliver(
        &self,
        (region, row): (&Region, Option<u64>),
        field: usize,
        out: &mut dyn Output,
        cx: &mut Context,
    ) -> Result<()> {
        let offset = row.map_or(self.offset, |row| self.offset.wrapping_add_signed(row as i64 * self.strides[0]));
        self.deliver_from((region, offset), usize::from(row.is_some()), field, out, cx)
    }

    /// Hands `out` the axes after the first `skipped`, whose first element is at `offset` of `region`.
    #[inline]
    pub fn deliver_from(
        &self,
        (region, offset): (&Region, u64),
        skipped: usize,
        field: usize,
        out: &mut dyn Output,
        cx: &mut Context,
    ) -> Result<()> {
        let axes @ (shape, _) = (&self.shape[skipped..], &self.strides[skipped..]);
        let offset = if shape.contains(&0) { 0 } else { offset };
        match self.element {
            Element::Number(dtype) if self.is_plain(skipped) => out.stored(field, (dtype, shape), (region, offset), cx),
            Element::Number(dtype) => out.fill(field, (dtype, shape), cx, |to, _| {
                gather(region, offset, dtype.size(), axes, to)?;
                if self.swapped {
                    dtype.swap_bytes(to);
                }
                Ok(())
            }),
            Element::Nothing => out.put(field, Value::Missing, cx),
            _ => out.put(field, self.strings(&self.gathered((region, offset), skipped)?, shape)?, cx),
        }
    }

    /// The bytes of what [`deliver_from`](Self::deliver_from) would hand out, in C order.
    pub fn gathered(&self, (region, offset): (&Region, u64), skipped: usize) -> Result<Buffer> {
        let axes @ (shape, _) = (&self.shape[skipped..], &self.strides[skipped..]);
        let mut bytes = Buffer::zeroed(byte_len(self.element.size(), shape)?)?;
        gather(region, offset, self.element.size(), axes, &mut bytes).map(|()| bytes)
    }

    /// Hands `out` all of a tensor of `file`.
    pub fn deliver_whole(&self, file: &Region, field: usize, out: &mut dyn Output, cx: &mut Context) -> Result<()> {
        match &self.place {
            Place::File => self.deliver((file, None), field, out, cx),
            Place::Memory(region) => self.deliver((region, None), field, out, cx),
            Place::Packed(member) => self.deliver((&member.unpacked(file)?, None), field, out, cx),
            Place::Listed(_) => unreachable!("lists are only taken apart for rows"),
        }
    }

    /// One string, or several as nested JSON lists.
    fn strings(&self, cells: &[u8], shape: &[usize]) -> Result<Value> {
        Ok(match (&self.element, shape) {
            (Element::Bytes(_), []) => Value::Bytes(Buffer::copy_of(unpadded(cells))?.into()),
            (Element::Blob(_), []) => Value::Bytes(Buffer::copy_of(cells)?.into()),
            (_, []) => Value::Text(self.text(cells)?),
            _ if cells.is_empty() && shape[0] > 0 => return Err(Error::damaged("an array of text holds no bytes")),
            _ => Value::Json(self.nested(cells, shape)?.to_string()),
        })
    }

    fn nested(&self, cells: &[u8], shape: &[usize]) -> Result<Json> {
        match shape {
            [] => self.text(cells).map(Json::String),
            [0, ..] => Ok(Json::Array(Vec::new())),
            [len, rest @ ..] => cells.chunks(cells.len() / len).map(|part| self.nested(part, rest)).collect(),
        }
    }

    fn text(&self, cell: &[u8]) -> Result<String> {
        let text = if let Element::Utf32(_) = self.element {
            let units = cell.as_chunks::<4>().0.iter().map(|&unit| u32::from_ne_bytes(unit));
            let units = units.map(|unit| if self.swapped { unit.swap_bytes() } else { unit });
            units.map(char::from_u32).collect::<Option<String>>().map(|text| text.trim_end_matches('\0').to_owned())
        } else {
            String::from_utf8(unpadded(cell).to_vec()).ok()
        };
        text.ok_or_else(|| Error::format(format!("{:?} is not valid text. Leave it out with fields=.", self.name)))
    }
}

fn unpadded(cell: &[u8]) -> &[u8] {
    &cell[..cell.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)]
}
