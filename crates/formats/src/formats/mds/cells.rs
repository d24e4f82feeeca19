//! The encodings of MDS.

use forebay_core::{Blob, Context, DType, Error, Field, Kind, Nested, Output, Result, Shape, Value, byte_len};

use crate::parts::cells::Hint;
use crate::parts::manifest::CellEncoding;
use crate::parts::pickled_cell::deliver_item;
use crate::wire::json_line::{float, integer};
use crate::wire::pickle::Pickle;

#[derive(Clone)]
pub enum Encoding {
    /// Bytes that other formats have too.
    Cell(Hint),
    /// Its type and its shape, where the cell does not say.
    Array(Option<DType>, Option<Shape>),
    /// A number as text.
    Digits(DType),
    /// Pillow's bare pixels.
    Pixels,
    /// Files, whose count comes after this many bytes.
    List(usize),
    Pickle,
}

fn bad() -> Error {
    Error::damaged("it does not fit its encoding")
}

fn word(bytes: &[u8], at: usize) -> Result<usize> {
    bytes.get(at..).and_then(<[u8]>::first_chunk).map(|&word| u32::from_le_bytes(word) as usize).ok_or_else(bad)
}

/// `field` as one `value` shows it, but for the lengths of its axes.
pub fn described(field: &Field, value: &Value) -> Field {
    let mut own = Field::describing(&field.name, value);
    own.shape.fill(None);
    // Channels tell an image from other arrays.
    if let (Some(DType::U8), Value::Array(array), [_, _, channels]) = (own.dtype, value, &mut own.shape[..]) {
        *channels = array.shape().last().copied().filter(|&len| len <= 4);
    }
    own
}

/// The type and shape of an array, and the bytes that stated them.
fn array_header(head: &[u8], dtype: Option<DType>) -> Option<(DType, Shape, usize)> {
    let mut rest = head;
    let of_code =
        |code: &u8| DType::from_name(&format!("{}{}", ["uint", "int", "float"].get(usize::from(code & 7))?, code & !7));
    let dtype = dtype.or_else(|| of_code(rest.split_off_first()?))?;
    let &axes = rest.split_off_first()?;
    let axis =
        |_| Some(rest.split_off(..1 << (axes & 3))?.iter().rev().fold(0, |all, &byte| all << 8 | usize::from(byte)));
    let shape = (0..axes >> 2).map(axis).collect::<Option<_>>()?;
    Some((dtype, shape, head.len() - rest.len()))
}

impl Encoding {
    pub fn parse(text: &str) -> Option<Self> {
        Some(match text.split(':').collect::<Vec<_>>()[..] {
            ["bytes"] => Self::Cell(Hint::Guess(CellEncoding::Bytes)),
            ["str" | "str_decimal"] => Self::Cell(Hint::Known(CellEncoding::Text)),
            ["json"] => Self::Cell(Hint::Known(CellEncoding::Json)),
            ["jpeg" | "png", ..] => Self::Cell(Hint::Known(CellEncoding::Image)),
            ["int"] => Self::Array(Some(DType::I64), Some(Shape::new())),
            ["str_int"] => Self::Digits(DType::I64),
            ["str_float"] => Self::Digits(DType::F64),
            ["pil"] => Self::Pixels,
            ["pkl"] => Self::Pickle,
            ["list[jpeg]" | "list[png]"] => Self::List(4),
            ["jpeg_array" | "jpegarray"] => Self::List(0),
            ["ndarray"] => Self::Array(None, None),
            ["ndarray", dtype] => Self::Array(Some(DType::from_name(dtype)?), None),
            ["ndarray", dtype, shape] => Self::Array(
                Some(DType::from_name(dtype)?),
                Some(shape.split(',').map(|axis| axis.trim().parse().ok()).collect::<Option<_>>()?),
            ),
            [dtype] => Self::Array(Some(DType::from_name(dtype)?), Some(Shape::new())),
            _ => return None,
        })
    }

    pub fn hint(&self) -> Option<Hint> {
        if let Self::Cell(hint) = self { Some(*hint) } else { None }
    }

    /// Of the kind `Object` where only a value tells.
    pub fn field(&self, name: &str) -> Field {
        match self {
            Self::Cell(_) => Field::new(name, Kind::Bytes),
            Self::Array(Some(dtype), Some(shape)) => Field::array(name, *dtype, shape),
            Self::Digits(dtype) => Field::array(name, *dtype, &[]),
            _ => Field::new(name, Kind::Object),
        }
    }

    pub fn deliver(
        &self,
        cell: Blob,
        (field, name): (usize, &str),
        out: &mut dyn Output,
        cx: &mut Context,
    ) -> Result<()> {
        let (dtype, shape, start) = match self {
            Self::Cell(_) => return out.blob(field, cell, cx),
            Self::Array(Some(dtype), Some(shape)) => (*dtype, shape.clone(), 0),
            Self::Array(dtype, _) => array_header(&cell.head(512)?, *dtype).ok_or_else(bad)?,
            Self::Digits(dtype) => {
                let bytes = if *dtype == DType::I64 {
                    integer(&cell.get()?).map(i64::to_ne_bytes)
                } else {
                    float(&cell.get()?).map(f64::to_ne_bytes)
                };
                let no_number = || Error::format(format!("it is no {dtype}. Leave it out with fields=."));
                return out.scalar(field, *dtype, &bytes.ok_or_else(no_number)?, cx);
            }
            Self::Pixels => {
                let head = cell.head(32)?;
                let mode = head.get(12..12 + word(&head, 8)?).ok_or_else(bad)?;
                let (dtype, channels) = match mode {
                    b"L" => (DType::U8, None),
                    b"LA" | b"RGB" | b"RGBA" => (DType::U8, Some(mode.len())),
                    b"I;16" => (DType::U16, None),
                    b"I" => (DType::I32, None),
                    b"F" => (DType::F32, None),
                    _ => {
                        return Err(Error::format(format!(
                            "it has Pillow's mode {}. Write it as RGB.",
                            String::from_utf8_lossy(mode)
                        )));
                    }
                };
                (dtype, [word(&head, 4)?, word(&head, 0)?].into_iter().chain(channels).collect(), 12 + mode.len())
            }
            Self::List(start) => {
                let bytes = cell.get()?;
                let count = word(&bytes, *start)?;
                let mut rest = bytes.get(start + 4 + 4 * count..).ok_or_else(bad)?;
                let file = |item: usize| {
                    Ok(Nested::from(rest.split_off(..word(&bytes, start + 4 + 4 * item)?).ok_or_else(bad)?))
                };
                return out.put(field, Nested::Array((0..count).map(file).collect::<Result<_>>()?).into(), cx);
            }
            Self::Pickle => {
                let (region, bytes) = (cell.to_region()?, cell.get()?);
                let pickle = Pickle::parse(&bytes)?;
                return deliver_item((&pickle, pickle.root), &region, (field, name), out, cx);
            }
        };
        if start as u64 + byte_len(dtype.size(), &shape)? as u64 != cell.size() {
            return Err(bad());
        }
        cell.after(start as u64).deliver_as((dtype, &shape), field, out, cx)
    }
}
