//! From a cell of a known form to its value.

use std::sync::OnceLock;

use forebay_core::fork::set_once;
use forebay_core::storage::Region;
use forebay_core::{
    Blob, Context, DType, Error, Field, Output, Result, Shape, Value, byte_len, show_shape, unpack_object,
};
use serde::de::IgnoredAny;

use crate::parts::manifest::CellEncoding;
use crate::parts::tensor::npy;
use crate::parts::tensor::npz;
use crate::parts::tensor::{Element, Tensor};
use crate::wire::nesting;

/// The first `.npy` cell that was a plain array. Most others have the same header, and need no parsing.
struct Template {
    header: Vec<u8>,
    size: u64,
    dtype: DType,
    shape: Shape,
}

/// Reads the cells of one field.
pub struct Reader {
    pub encoding: CellEncoding,
    pub field: Field,
    /// For `Raw`: the shape with 1 for an axis that is open, and its bytes.
    unit: (Shape, u64),
    template: OnceLock<Template>,
}

impl Reader {
    pub fn new(encoding: CellEncoding, field: Field) -> Result<Self> {
        let shape: Shape = field.shape.iter().map(|axis| axis.unwrap_or(1)).collect();
        let bytes = byte_len(field.dtype.map_or(1, DType::size), &shape)? as u64;
        Ok(Self { unit: (shape, bytes), ..Self::plain(encoding, field) })
    }

    /// A reader of any form but `Raw`.
    pub fn plain(encoding: CellEncoding, field: Field) -> Self {
        Self { encoding, field, unit: Default::default(), template: OnceLock::new() }
    }

    /// Whether it gives anything other than what the format hands up.
    pub fn changes(&self) -> bool {
        !matches!(self.encoding, CellEncoding::Native | CellEncoding::Bytes | CellEncoding::Image)
    }

    #[inline]
    pub fn deliver(&self, cell: Blob, field: usize, out: &mut dyn Output, cx: &mut Context) -> Result<()> {
        match self.encoding {
            CellEncoding::Raw => cell.deliver_as((self.dtype(), &self.raw_shape(cell.size())?), field, out, cx),
            CellEncoding::Npy => self.deliver_npy(cell, field, out, cx),
            CellEncoding::Npz => {
                let file = cell.to_region()?;
                self.only(npz::parse(&file)?.tensors)?.deliver_whole(&file, field, out, cx)
            }
            CellEncoding::Integer => self.deliver_integer(integer(&cell.head(4096)?)?, field, out, cx),
            CellEncoding::Text => out.put(field, Value::text(cell.get()?)?, cx),
            CellEncoding::Json => out.put(field, json(&cell.get()?)?, cx),
            CellEncoding::Object => out.put(field, unpack_object(&cell.get()?)?, cx),
            CellEncoding::Native | CellEncoding::Bytes | CellEncoding::Image => out.blob(field, cell, cx),
        }
    }

    fn dtype(&self) -> DType {
        self.field.dtype.unwrap_or(DType::U8)
    }

    /// The shape of a raw cell of `size` bytes.
    #[inline]
    pub fn raw_shape(&self, size: u64) -> Result<Shape> {
        let (mut shape, unit) = (Shape::from_slice(&self.unit.0), self.unit.1);
        match self.field.shape.iter().position(Option::is_none) {
            None if size == unit => {}
            Some(open) if unit > 0 && size.is_multiple_of(unit) => shape[open] = (size / unit) as usize,
            open => {
                let need = if open.is_some() { "a multiple of" } else { "exactly" };
                let (dtype, known) = (self.dtype(), show_shape(self.field.shape.iter().flatten()));
                return Err(Error::format(format!(
                    "there are {size} bytes, but {dtype} {known} needs {need} {unit}. Check dtype= and shape=."
                )));
            }
        }
        Ok(shape)
    }

    pub fn deliver_integer(&self, number: i128, field: usize, out: &mut dyn Output, cx: &mut Context) -> Result<()> {
        let dtype = self.dtype();
        let mut bytes = number.to_le_bytes();
        let bytes = &mut bytes[..dtype.size().min(16)];
        if cfg!(target_endian = "big") {
            bytes.reverse();
        }
        // A format with only signed integers holds a large `uint64` as a negative number.
        if dtype.read_integer(bytes) != Some(number) && !(dtype == DType::U64 && i64::try_from(number).is_ok()) {
            return Err(Error::format(format!("{number} does not fit {dtype}. Mend it, or leave the field out.")));
        }
        out.scalar(field, dtype, bytes, cx)
    }

    fn deliver_npy(&self, cell: Blob, field: usize, out: &mut dyn Output, cx: &mut Context) -> Result<()> {
        if let Some(Template { header, size, dtype, shape }) = self.template.get()
            && cell.size() == *size
            && *cell.head(header.len() as u64)? == **header
        {
            return cell.after(header.len() as u64).deliver_as((*dtype, shape), field, out, cx);
        }
        let file: Region = cell.to_region()?;
        let tensor = self.only(npy::parse(&file)?.tensors)?;
        if let Element::Number(dtype) = tensor.element
            && self.template.get().is_none()
            && tensor.is_plain(0)
            && tensor.offset + byte_len(dtype.size(), &tensor.shape)? as u64 == cell.size()
        {
            let header = cell.head(tensor.offset)?.into_owned();
            set_once(&self.template, Template { header, size: cell.size(), dtype, shape: tensor.shape.clone() });
        }
        tensor.deliver_whole(&file, field, out, cx)
    }

    /// The one array of a cell.
    pub fn only(&self, tensors: Vec<Tensor>) -> Result<Tensor> {
        let advice = "Pass decode=False to get its bytes.";
        let Ok([mut tensor]) = <[Tensor; 1]>::try_from(tensors) else {
            return Err(Error::format(format!("it holds several arrays. {advice}")));
        };
        match (&tensor.element, self.field.dtype) {
            (Element::Refused(why), _) => return Err(Error::format(format!("it {why}"))),
            // NumPy's format has no name for types such as bfloat16.
            (&Element::Void(size), Some(dtype)) if dtype.size() == size => tensor.element = Element::Number(dtype),
            (Element::Void(_), _) => return Err(Error::format(format!("its elements have no type. {advice}"))),
            _ => {}
        }
        Ok(tensor)
    }
}

fn without_mark(text: &[u8]) -> &[u8] {
    text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text)
}

pub fn integer(cell: &[u8]) -> Result<i128> {
    str::from_utf8(without_mark(cell)).ok().and_then(|text| text.trim().parse().ok()).ok_or_else(|| {
        let text = String::from_utf8_lossy(&cell[..cell.len().min(40)]);
        Error::format(format!("{text:?} is not an integer. Mend it, or leave the field out with fields=."))
    })
}

fn json(cell: &[u8]) -> Result<Value> {
    let Value::Text(text) = Value::text(without_mark(cell))? else { unreachable!("text is text") };
    nesting::check_json(cell)?;
    // Python writes and reads these three, though JSON has no such numbers.
    let plain = || text.replace("NaN", "0").replace("Infinity", "0");
    match serde_json::from_str::<IgnoredAny>(&text).or_else(|_| serde_json::from_str(&plain())) {
        Ok(IgnoredAny) => Ok(Value::Json(text)),
        Err(error) => Err(Error::format(format!("this is not valid JSON: {error}. Mend it, or leave the field out."))),
    }
}
