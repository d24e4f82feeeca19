//! One cached sample as bytes.
//!
//! A record is words: a checksum of the rest, its length, its sample, and for each field the offset of its value, or
//! zero. A value is a tag with a type and a rank, its length, its axes, and then its bytes, aligned for any type.
//! The last word is [`MARK`].

use forebay_core::storage::Region;
use forebay_core::{
    Blob, Context, DType, Error, Output, Result, Shape, Source, Value, byte_len, checksum, limits, pack_object,
    unpack_object,
};

pub const ALIGN: usize = 16;
/// None of its bytes is zero, so it is gone once the file has been cut anywhere before its end, even if it grew again.
pub const MARK: [u8; 8] = *b"FBRECORD";
const FIELDS_FROM: usize = 3;

const MISSING: u8 = 0;
const ARRAY: u8 = 1;
const TEXT: u8 = 2;
const BYTES: u8 = 3;
const JSON: u8 = 4;
const OBJECT: u8 = 5;

/// Takes the fields of one sample.
struct Builder<'a> {
    bytes: Vec<u8>,
    wanted: &'a dyn Fn(usize) -> bool,
}

impl Builder<'_> {
    fn set(&mut self, word: usize, value: u64) {
        self.bytes[8 * word..][..8].copy_from_slice(&value.to_ne_bytes());
    }

    /// Adds a value, and gives the room for its `len` bytes.
    fn add(&mut self, field: usize, tag: u8, (dtype, shape): (DType, &[usize]), len: usize) -> Result<&mut [u8]> {
        self.set(FIELDS_FROM + field, self.bytes.len() as u64);
        self.bytes.extend([tag, dtype as u8, shape.len() as u8, 0, 0, 0, 0, 0]);
        self.bytes.extend([len].iter().chain(shape).flat_map(|&word| (word as u64).to_ne_bytes()));
        let start = self.bytes.len().next_multiple_of(ALIGN);
        let end = (start + len).next_multiple_of(ALIGN);
        limits::make_room(&mut self.bytes, end)?;
        self.bytes.resize(end, 0);
        Ok(&mut self.bytes[start..][..len])
    }
}

impl Output for Builder<'_> {
    fn wants(&self, field: usize) -> bool {
        (self.wanted)(field)
    }

    fn slot(&mut self, field: usize, dtype: DType, shape: &[usize]) -> Result<Option<&mut [u8]>> {
        self.add(field, ARRAY, (dtype, shape), byte_len(dtype.size(), shape)?).map(Some)
    }

    fn put(&mut self, field: usize, value: Value, cx: &mut Context) -> Result<()> {
        let mut add =
            |tag, layout, bytes: &[u8]| self.add(field, tag, layout, bytes.len()).map(|to| to.copy_from_slice(bytes));
        let plain = (DType::U8, &[][..]);
        match &value {
            Value::Missing => add(MISSING, plain, &[]),
            Value::Array(array) => add(ARRAY, (array.dtype(), array.shape()), array.bytes()),
            Value::Text(text) => add(TEXT, plain, text.as_bytes()),
            Value::Bytes(bytes) => add(BYTES, plain, bytes),
            Value::Json(text) => add(JSON, plain, text.as_bytes()),
            Value::Object(object) => add(OBJECT, plain, &pack_object(&**object)?),
            Value::Deferred(array) => {
                let out: &mut dyn Output = self;
                out.fill(field, (array.dtype(), &array.shape()), cx, |to, cx| array.render(to, cx))
            }
        }
    }
}

/// Reads the `wanted` fields of sample `index`, as a record that still lacks its checksum.
pub fn build(source: &dyn Source, index: u64, wanted: &dyn Fn(usize) -> bool, cx: &mut Context) -> Result<Vec<u8>> {
    let mut builder =
        Builder { bytes: vec![0; (8 * (FIELDS_FROM + source.schema()?.len())).next_multiple_of(ALIGN)], wanted };
    source.read(index, &mut builder, cx)?;
    let end = builder.bytes.len();
    limits::make_room(&mut builder.bytes, end + ALIGN)?;
    builder.bytes.extend([MARK; ALIGN / 8].as_flattened());
    builder.set(1, builder.bytes.len() as u64);
    builder.set(2, index);
    Ok(builder.bytes)
}

pub fn seal(record: &mut [u8]) {
    let sum = checksum(&record[8..]);
    record[..8].copy_from_slice(&sum.to_ne_bytes());
}

#[inline]
fn word(bytes: &[u8], at: usize) -> Option<u64> {
    Some(u64::from_ne_bytes(*bytes.get(at..)?.first_chunk()?))
}

/// The length of the record that `bytes` begin with, if it is a whole one of sample `index`.
pub fn sound_length(bytes: &[u8], index: u64) -> Option<u64> {
    let len = word(bytes, 8).filter(|_| word(bytes, 16) == Some(index))?;
    (word(bytes, 0) == Some(checksum(bytes.get(8..len as usize)?))).then_some(len)
}

/// A record that is known to be sound: a region that is resident, and an offset in it.
#[derive(Clone, Copy)]
pub struct Record<'a>(pub &'a Region, pub usize);

impl Record<'_> {
    /// Where the value of `field` is in the region.
    #[inline]
    fn place(self, field: usize) -> Option<usize> {
        let offset = word(self.0.resident()?, self.1 + 8 * (FIELDS_FROM + field))?;
        (offset > 0).then_some(self.1 + offset as usize)
    }

    #[inline]
    pub fn has(self, field: usize) -> bool {
        self.place(field).is_some()
    }

    #[inline]
    pub fn deliver(self, field: usize, out: &mut dyn Output, cx: &mut Context) -> Result<()> {
        let parse = || {
            let (bytes, at) = (self.0.resident()?, self.place(field)?);
            let [tag, dtype, rank, ..] = word(bytes, at)?.to_ne_bytes();
            let shape: Option<Shape> =
                (0..usize::from(rank)).map(|axis| Some(word(bytes, at + 16 + 8 * axis)? as usize)).collect();
            let start = (at + 16 + 8 * usize::from(rank)).next_multiple_of(ALIGN);
            Some((
                tag,
                *DType::ALL.get(usize::from(dtype))?,
                shape?,
                Blob::Stored(self.0, start as u64, word(bytes, at + 8)?),
            ))
        };
        let (tag, dtype, shape, value) =
            parse().ok_or_else(|| Error::format("the cache changed while in use. Remove its file."))?;
        let text = || value.get().map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        match tag {
            ARRAY => value.deliver_as((dtype, &shape), field, out, cx),
            TEXT => out.put(field, Value::Text(text()?), cx),
            BYTES => out.blob(field, value, cx),
            JSON => out.put(field, Value::Json(text()?), cx),
            OBJECT => out.put(field, unpack_object(&value.get()?)?, cx),
            _ => out.put(field, Value::Missing, cx),
        }
    }
}
