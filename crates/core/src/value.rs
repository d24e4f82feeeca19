//! The values in a sample.

use std::any::Any;
use std::fmt::{self, Display};
use std::ops::{Deref, Range};
use std::sync::Arc;

use smallvec::SmallVec;

use crate::storage::Region;
use crate::{Buffer, Context, DType, Error, Output, Result};

/// The axes of an array.
pub type Shape = SmallVec<[usize; 4]>;

/// Writes a shape as Python does.
pub fn show_shape<T: Display>(axes: impl IntoIterator<Item = T>) -> String {
    let axes: Vec<_> = axes.into_iter().map(|axis| axis.to_string()).collect();
    format!("({}{})", axes.join(", "), if axes.len() == 1 { "," } else { "" })
}

/// The bytes in an array with elements of `size` bytes. Shapes come from files, so this checks for overflow.
pub fn byte_len(size: usize, shape: &[usize]) -> Result<usize> {
    let counted = shape.iter().try_fold(size, |bytes, &axis| bytes.checked_mul(axis.max(1)));
    match counted.filter(|&bytes| isize::try_from(bytes).is_ok()) {
        Some(bytes) => Ok(if shape.contains(&0) { 0 } else { bytes }),
        None => Err(Error::damaged(format_args!("no array can have the shape {}", show_shape(shape)))),
    }
}

/// Bytes in memory: either the holder's own, or a read-only view of stored data that keeps it alive.
pub struct Bytes(Held);

enum Held {
    Own(Buffer),
    /// The region is resident.
    View(Region),
}

impl Bytes {
    pub(crate) fn view(region: Region) -> Self {
        Self(Held::View(region))
    }

    /// The bytes for writing, unless they are a view.
    pub fn as_mut(&mut self) -> Option<&mut [u8]> {
        match &mut self.0 {
            Held::Own(buffer) => Some(buffer),
            Held::View(_) => None,
        }
    }

    /// The same bytes, copied if they would change with a file.
    pub fn detached(self) -> Result<Self> {
        match &self.0 {
            Held::View(region) if region.is_mapped() => Buffer::copy_of(&self).map(Into::into),
            _ => Ok(self),
        }
    }

    /// The bytes as a buffer of the caller's own, copied only if they are a view.
    pub fn into_buffer(self) -> Result<Buffer> {
        match self.0 {
            Held::Own(buffer) => Ok(buffer),
            Held::View(_) => Buffer::copy_of(&self),
        }
    }
}

impl From<Buffer> for Bytes {
    fn from(buffer: Buffer) -> Self {
        Self(Held::Own(buffer))
    }
}

impl Deref for Bytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match &self.0 {
            Held::Own(buffer) => buffer,
            Held::View(region) => region.resident().unwrap_or_default(),
        }
    }
}

/// Numbers in C order and the machine's byte order.
pub struct Array {
    dtype: DType,
    shape: Shape,
    bytes: Bytes,
}

impl Array {
    /// Wraps `bytes`, which must be exactly as many as the shape needs.
    pub fn new(dtype: DType, shape: &[usize], bytes: impl Into<Bytes>) -> Result<Self> {
        let bytes = bytes.into();
        if byte_len(dtype.size(), shape)? != bytes.len() {
            return Err(Error::shape(format!("{} bytes are not {dtype} {}.", bytes.len(), show_shape(shape))));
        }
        Ok(Self { dtype, shape: shape.into(), bytes })
    }

    /// A new array, whose bytes are zero until `fill` writes them.
    pub fn filled(dtype: DType, shape: &[usize], fill: impl FnOnce(&mut [u8]) -> Result<()>) -> Result<Self> {
        let mut buffer = Buffer::zeroed(byte_len(dtype.size(), shape)?)?;
        fill(&mut buffer)?;
        Ok(Self { dtype, shape: shape.into(), bytes: buffer.into() })
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The axes.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The elements' bytes.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The elements as `T`, if the size and alignment fit. A batch is always aligned.
    pub fn as_slice<T: bytemuck::Pod>(&self) -> Option<&[T]> {
        bytemuck::try_cast_slice(&self.bytes).ok().filter(|_| size_of::<T>() == self.dtype.size())
    }

    /// Gives up the bytes.
    pub fn into_bytes(self) -> Bytes {
        self.bytes
    }

    /// The same array, copied if it is a view.
    pub fn into_owned(self) -> Result<Self> {
        Ok(Self { bytes: self.bytes.into_buffer()?.into(), ..self })
    }

    /// The same array as a view, of which [`view_rows`](Self::view_rows) gives more without a copy.
    pub fn into_shared(self) -> Self {
        match self.bytes.0 {
            Held::Own(buffer) => Self { bytes: Bytes::view(Region::lasting(buffer)), ..self },
            Held::View(_) => self,
        }
    }

    /// An array of `items`, which must be as many as the shape needs.
    pub fn of<T: bytemuck::Pod>(dtype: DType, shape: &[usize], items: &[T]) -> Result<Self> {
        Self::new(dtype, shape, Buffer::copy_of(bytemuck::cast_slice(items))?)
    }

    /// Some rows of a view, as a view. `None` for an array that owns its bytes.
    pub fn view_rows(&self, rows: Range<usize>) -> Option<Self> {
        let Held::View(region) = &self.bytes.0 else { return None };
        let row = (self.bytes.len() / (*self.shape.first()?).max(1)) as u64;
        let region = region.slice(rows.start as u64 * row, rows.len() as u64 * row).ok()?;
        let mut shape = self.shape.clone();
        shape[0] = rows.len();
        Some(Self { dtype: self.dtype, shape, bytes: Bytes::view(region) })
    }
}

impl fmt::Debug for Array {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.dtype, show_shape(&self.shape))
    }
}

/// An array that is described but not yet computed.
///
/// This is how steps fuse: each adds to the description, and the work is done once, into the sample's place in the
/// batch.
pub trait Deferred: Any + Send + Sync {
    /// The type of the result.
    fn dtype(&self) -> DType;
    /// The shape of the result.
    fn shape(&self) -> Shape;
    /// Writes every byte of the result into `to`.
    fn render(&self, to: &mut [u8], cx: &mut Context) -> Result<()>;
}

impl dyn Deferred {
    /// Computes the result into memory of its own.
    pub fn to_array(&self, cx: &mut Context) -> Result<Array> {
        Array::filled(self.dtype(), &self.shape(), |to| self.render(to, cx))
    }
}

/// One field of one sample.
#[derive(Default)]
pub enum Value {
    /// Nothing is stored.
    #[default]
    Missing,
    /// Numbers, or one number.
    Array(Array),
    /// A string.
    Text(String),
    /// Uninterpreted or still encoded bytes.
    Bytes(Bytes),
    /// The text of a JSON document.
    Json(String),
    /// Lists or maps that are none of the above, or what a callable returned.
    Object(Arc<dyn Any + Send + Sync>),
    /// An array still to be computed. It passes between steps and never reaches a user.
    Deferred(Box<dyn Deferred>),
}

impl Value {
    /// One number of `dtype`, from its bytes.
    pub fn scalar(dtype: DType, bytes: &[u8]) -> Result<Self> {
        Ok(Self::Array(Array::new(dtype, &[], Buffer::copy_of(bytes)?)?))
    }

    /// Text, from bytes that must be UTF-8.
    pub fn text(bytes: impl Into<Vec<u8>>) -> Result<Self> {
        let advice = "Store it as UTF-8, or leave it out with fields=.";
        String::from_utf8(bytes.into())
            .map(Self::Text)
            .map_err(|_| Error::format(format!("this is not text. {advice}")))
    }

    /// The value, computed if it was deferred.
    pub fn resolve(self, cx: &mut Context) -> Result<Self> {
        match self {
            Self::Deferred(deferred) => deferred.to_array(cx).map(Self::Array),
            value => Ok(value),
        }
    }

    /// Another value like it. An array becomes a view that both share.
    pub fn share(&mut self, cx: &mut Context) -> Result<Self> {
        *self = match std::mem::take(self).resolve(cx)? {
            Self::Array(array) => Self::Array(array.into_shared()),
            value => value,
        };
        self.duplicate()
    }

    /// Another value like one that is not deferred. Only views and objects are not copied.
    pub fn duplicate(&self) -> Result<Self> {
        let again = |bytes: &Bytes| match &bytes.0 {
            Held::View(region) => Ok(Bytes::view(region.clone())),
            Held::Own(buffer) => Buffer::copy_of(buffer).map(Bytes::from),
        };
        Ok(match self {
            Self::Missing | Self::Deferred(_) => Self::Missing,
            Self::Array(array) => Self::Array(Array::new(array.dtype, &array.shape, again(&array.bytes)?)?),
            Self::Text(text) => Self::Text(text.clone()),
            Self::Json(text) => Self::Json(text.clone()),
            Self::Bytes(bytes) => Self::Bytes(again(bytes)?),
            Self::Object(object) => Self::Object(object.clone()),
        })
    }

    /// Writes an array to its slot in `out`, and says whether there was one.
    #[inline]
    pub fn write_to(&self, out: &mut impl Output, field: usize, cx: &mut Context) -> Result<bool> {
        match self {
            Self::Deferred(array) if let Some(slot) = out.slot(field, array.dtype(), &array.shape())? => {
                array.render(slot, cx)?
            }
            Self::Array(array) if let Some(slot) = out.slot(field, array.dtype(), array.shape())? => {
                slot.copy_from_slice(array.bytes())
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// The bytes that it holds, as far as that is known.
    pub fn size(&self) -> usize {
        match self {
            Self::Array(array) => array.bytes().len(),
            Self::Text(text) | Self::Json(text) => text.len(),
            Self::Bytes(bytes) => bytes.len(),
            Self::Object(object) => object.downcast_ref().map_or(0, crate::nested::size),
            Self::Missing | Self::Deferred(_) => 0,
        }
    }

    /// The value as an array, if it is one.
    pub fn as_array(&self) -> Option<&Array> {
        match self {
            Self::Array(array) => Some(array),
            _ => None,
        }
    }
}

impl fmt::Debug for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Missing => f.write_str("no value"),
            Self::Array(array) => array.fmt(f),
            Self::Deferred(array) => write!(f, "{} {}", array.dtype(), show_shape(array.shape())),
            Self::Text(_) => f.write_str("text"),
            Self::Bytes(_) => f.write_str("bytes"),
            Self::Json(_) => f.write_str("JSON"),
            Self::Object(_) => f.write_str("an object"),
        }
    }
}
