//! What all tensor formats share. Each only says where its [`Tensor`]s are; the sources here read them as rows or as
//! whole files.

mod cells;
mod files;
mod lists;
mod memory;
pub mod npy;
pub mod npz;
pub mod pickled;
mod read;
mod rows;

use crate::parts::spec::{FormatSpec, Reader};
use std::sync::Arc;

pub use files::open_files;
use forebay_core::storage::Region;
use forebay_core::{DType, Error, Field, Kind, Result, Schema, Shape, byte_len, listed, show_shape};
pub use lists::Lists;
pub use memory::{MemoryArray, from_arrays};
pub use rows::open_rows;
use smallvec::SmallVec;

use crate::parts::cells::Hint;
use crate::parts::manifest::{CellEncoding, Manifest};
use crate::parts::options::ReadOptions;
use crate::wire::zip::Member;

/// The name of an array that has none of its own.
pub const BARE: &str = "data";

/// What one element of a tensor is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Element {
    /// A number.
    Number(DType),
    /// Text in this many bytes of UTF-32, padded with zeros.
    Utf32(usize),
    /// Text in this many bytes of UTF-8, padded with zeros.
    Utf8(usize),
    /// This many bytes, padded with zeros.
    Bytes(usize),
    /// Exactly this many bytes.
    Blob(usize),
    /// This many bytes of a type that the file does not name.
    Void(usize),
    /// No value.
    Nothing,
    /// Something that is not read, and why. It is an error only if its field is kept.
    Refused(Arc<str>),
}

impl Element {
    pub(crate) fn size(&self) -> usize {
        match *self {
            Self::Number(dtype) => dtype.size(),
            Self::Utf32(size) | Self::Utf8(size) | Self::Bytes(size) | Self::Blob(size) | Self::Void(size) => size,
            Self::Nothing | Self::Refused(_) => 0,
        }
    }
}

/// What a tensor's offset counts from.
#[derive(Clone)]
pub enum Place {
    /// The file.
    File,
    /// A member of the file, once unpacked.
    Packed(Member),
    /// Bytes that were parsed out of the file, or that never were in one.
    Memory(Region),
    /// Nothing: each row is an item of a Python list, with a place of its own.
    Listed(Arc<lists::Listed>),
}

/// Strides, in bytes.
pub type Strides = SmallVec<[i64; 4]>;

/// A named array, and where its elements lie.
#[derive(Clone)]
pub struct Tensor {
    pub name: String,
    pub element: Element,
    /// Whether its byte order is not the machine's.
    pub swapped: bool,
    pub shape: Shape,
    pub strides: Strides,
    pub place: Place,
    pub offset: u64,
    /// A plain Python value beside the tensors, such as an epoch number. Rows pass over it.
    pub is_note: bool,
}

/// The tensors of one file.
pub struct Layout {
    pub tensors: Vec<Tensor>,
    /// The length of a header that alone decides the layout: a file of the same size and header needs no parsing.
    pub header: Option<u64>,
    /// The pickle, if it was parsed for this file.
    pub pickle: Option<Arc<pickled::Parsed>>,
    /// Forebay's note, if it wrote the file.
    pub manifest: Option<Manifest>,
    /// The Python lists whose items are among the tensors.
    pub lists: Lists,
}

impl Layout {
    pub fn new(tensors: Vec<Tensor>, header: Option<u64>) -> Self {
        Self { tensors, header, pickle: None, manifest: None, lists: Lists::new() }
    }
}

/// The strides of an array without gaps, whose size is known not to overflow.
pub fn dense_strides(size: usize, shape: &[usize], fortran: bool) -> Strides {
    let mut strides: Strides = shape.iter().map(|_| 0).collect();
    let mut stride = size as i64;
    for step in 0..shape.len() {
        let axis = if fortran { step } else { shape.len() - 1 - step };
        strides[axis] = stride;
        stride *= shape[axis].max(1) as i64;
    }
    strides
}

impl Tensor {
    /// A tensor in C order and the machine's byte order, at `offset` of the file.
    pub fn dense(name: impl Into<String>, element: Element, shape: &[usize], offset: u64) -> Result<Self> {
        byte_len(element.size().max(1), shape)?;
        let strides = dense_strides(element.size(), shape, false);
        let (name, shape) = (name.into(), shape.into());
        Ok(Self { name, element, swapped: false, shape, strides, place: Place::File, offset, is_note: false })
    }

    /// A field that is an error to keep, for the reason given.
    pub fn refused(name: impl Into<String>, why: &str) -> Result<Self> {
        Self::dense(name, Element::Refused(why.into()), &[], 0)
    }

    /// Fails unless every element lies within the first `size` bytes of its place.
    pub fn check_within(&self, size: u64) -> Result<()> {
        if self.shape.contains(&0) || self.element.size() == 0 {
            return Ok(());
        }
        let (low, high) = read::span(self.element.size(), &self.shape, &self.strides);
        let (low, high) = (low.saturating_add(self.offset.into()), high.saturating_add(self.offset.into()));
        if low >= 0 && high <= size.into() {
            return Ok(());
        }
        let (name, shape) = (&self.name, show_shape(&self.shape));
        Err(Error::damaged(format_args!("{name:?} {shape} needs {high} bytes, but the data ends after {size}")))
    }

    /// Where its last byte ends.
    pub fn end(&self) -> u64 {
        self.offset
            + if self.shape.contains(&0) {
                0
            } else {
                read::span(self.element.size(), &self.shape, &self.strides).1 as u64
            }
    }

    /// The field that this gives, without its first `skipped` axes.
    pub fn field(&self, skipped: usize) -> Field {
        let shape = &self.shape[skipped..];
        match self.element {
            Element::Number(dtype) => Field::array(&self.name, dtype, shape),
            Element::Nothing | Element::Refused(_) => Field::new(&self.name, Kind::Object),
            Element::Blob(_) | Element::Void(_) => Field::new(&self.name, Kind::Bytes),
            _ if !shape.is_empty() => Field::new(&self.name, Kind::Json),
            Element::Bytes(_) => Field::new(&self.name, Kind::Bytes),
            Element::Utf32(_) | Element::Utf8(_) => Field::new(&self.name, Kind::Text),
        }
    }
}

/// What a format is given beside the file.
pub struct Parse<'a> {
    pub options: &'a ReadOptions,
    /// Whether the file is to give rows.
    pub rows: bool,
    /// The pickle of a like file.
    pub known: Option<&'a pickled::Parsed>,
}

/// The format that files are named as.
#[derive(Clone, Copy)]
pub struct TensorFormat {
    pub spec: &'static FormatSpec,
    /// The format of a file by its content, for one whose name misleads.
    pub sniff: fn(&Region) -> Result<Option<&'static FormatSpec>>,
}

/// Finds the tensors of `file` that lie below `root=`.
fn parse(file: &Region, format: TensorFormat, how: &Parse) -> Result<Layout> {
    let parse_as = |spec: &FormatSpec| match spec.reader {
        Reader::Tensors { parse, .. } if file.size() > 0 => Some(parse(file, how)),
        _ => None,
    };
    let named = parse_as(format.spec).unwrap_or_else(|| Err(crate::parts::spec::unknown(file)));
    let mut layout = named.or_else(|error| {
        (format.sniff)(file)?.filter(|other| other.name != format.spec.name).and_then(parse_as).unwrap_or(Err(error))
    })?;
    if let Some(root) = &how.options.root {
        let prefix = format!("{}/", root.trim_matches('/'));
        if !layout.tensors.iter().any(|tensor| tensor.name.starts_with(&prefix)) {
            let names = listed(layout.tensors.iter().map(|tensor| &tensor.name), 10);
            return Err(Error::usage(format!("nothing lies below root={root:?}. The file holds {names}.")));
        }
        layout.tensors.retain(|tensor| tensor.name.starts_with(&prefix));
        layout.tensors.iter_mut().for_each(|tensor| drop(tensor.name.drain(..prefix.len())));
        let below = |(list, len): (String, _)| Some((list.strip_prefix(&prefix)?.to_owned(), len));
        layout.lists = layout.lists.into_iter().filter_map(below).collect();
    }
    Ok(layout)
}

/// Drops the tensors that `fields=` leaves out and returns their names. What is kept must be readable.
fn select(tensors: &mut Vec<Tensor>, options: &ReadOptions) -> Result<Vec<String>> {
    let left_out = tensors.extract_if(.., |tensor| !options.keeps(&tensor.name)).map(|tensor| tensor.name).collect();
    for tensor in tensors {
        let name = &tensor.name;
        let told = options.setting(&options.dtype, name).copied();
        match (&tensor.element, told) {
            (Element::Refused(why), _) => return Err(Error::format(format!("{name:?} {why}"))),
            (&Element::Void(size), Some(dtype)) if dtype.size() == size => tensor.element = Element::Number(dtype),
            (Element::Void(size), _) => {
                let advice = "Say what they are, as in dtype=\"bfloat16\".";
                return Err(Error::format(format!("{name:?} has elements of {size} bytes and no type. {advice}")));
            }
            (&Element::Number(stored), Some(dtype)) if stored != dtype => {
                let advice = "dtype= describes headerless bytes and converts nothing: leave it out.";
                return Err(Error::usage(format!("{name:?} is stored as {stored} in this file. {advice}")));
            }
            _ => {}
        }
    }
    Ok(left_out)
}

/// Says that the strings of bytes among `fields` are just that.
pub fn as_bytes<'a>(fields: impl Iterator<Item = &'a Field>) -> Vec<(String, Hint)> {
    fields
        .filter(|field| field.kind == Kind::Bytes)
        .map(|field| (field.name.clone(), Hint::Known(CellEncoding::Bytes)))
        .collect()
}

/// Puts `tensors` in the order of `schema`. They must have the same names.
fn align(tensors: &mut [Tensor], schema: &Schema) -> Result<()> {
    if tensors.iter().map(|tensor| tensor.name.as_str()).eq(schema.names()) {
        return Ok(());
    }
    tensors.sort_by_cached_key(|tensor| schema.position(&tensor.name).ok());
    if tensors.iter().map(|tensor| tensor.name.as_str()).eq(schema.names()) {
        return Ok(());
    }
    let (here, there) = (listed(tensors.iter().map(|tensor| &tensor.name), 10), listed(schema.names(), 10));
    Err(Error::format(format!(
        "this file holds the fields [{here}], where others hold [{there}]. Pass fields= with those that all share."
    )))
}
