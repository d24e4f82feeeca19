//! `Example` and `SequenceExample`: named lists of bytes, floats or integers.

use forebay_core::storage::Region;
use forebay_core::{Blob, Context, DType, Error, Nested, Output, Result};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::wire::protobuf::{Wire, fields, varint};

/// The field of a record that holds Forebay's note. Other readers pass over a number that they do not know.
pub const NOTE: u64 = 18_018;

/// What a list holds. Each is the number of its field in a `Feature`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Items {
    Bytes = 1,
    Floats = 2,
    Integers = 3,
}

impl Items {
    pub fn dtype(self) -> Option<DType> {
        match self {
            Self::Bytes => None,
            Self::Floats => Some(DType::F32),
            Self::Integers => Some(DType::I64),
        }
    }
}

#[cold]
fn malformed() -> Error {
    Error::format("this is not an Example or a SequenceExample. Write the records with tf.train.Example.")
}

/// Calls `each` with the bytes of the fields `number` of `message`.
#[inline]
fn each_of<'a>(message: &'a [u8], number: u64, mut each: impl FnMut(&'a [u8]) -> Result<()>) -> Result<()> {
    fields(message).try_for_each(|field| match field.ok_or_else(malformed)? {
        (own, Wire::Bytes(bytes)) if own == number => each(bytes),
        _ => Ok(()),
    })
}

/// Calls `each` with every feature's name, whether it is a sequence, and its message.
#[inline]
pub fn features<'a>(record: &'a [u8], mut each: impl FnMut(&'a [u8], bool, &'a [u8]) -> Result<()>) -> Result<()> {
    for field in fields(record) {
        let (number @ (1 | 2), Wire::Bytes(map)) = field.ok_or_else(malformed)? else { continue };
        each_of(map, 1, |entry| {
            let (mut name, mut value): (&[u8], &[u8]) = (&[], &[]);
            for field in fields(entry) {
                match field.ok_or_else(malformed)? {
                    (1, Wire::Bytes(bytes)) => name = bytes,
                    (2, Wire::Bytes(bytes)) => value = bytes,
                    _ => {}
                }
            }
            each(name, number == 2, value)
        })?;
    }
    Ok(())
}

/// Forebay's note, if `record` has one.
pub fn note(record: &[u8]) -> Option<&[u8]> {
    fields(record).find_map(|field| if let (NOTE, Wire::Bytes(note)) = field? { Some(note) } else { None })
}

/// One feature's values.
#[derive(Clone, Copy)]
pub struct List<'a> {
    pub items: Items,
    message: &'a [u8],
}

impl<'a> List<'a> {
    /// `None` for a feature that has no kind, which stands for a missing value.
    #[inline]
    pub fn of(feature: &'a [u8]) -> Result<Option<Self>> {
        let mut list = None;
        for field in fields(feature) {
            if let (number @ 1..=3, Wire::Bytes(message)) = field.ok_or_else(malformed)? {
                list =
                    Some(Self { items: [Items::Bytes, Items::Floats, Items::Integers][number as usize - 1], message });
            }
        }
        Ok(list)
    }

    /// The steps of a sequence.
    pub fn steps(sequence: &'a [u8]) -> Result<Vec<Option<Self>>> {
        let mut steps = Vec::new();
        each_of(sequence, 1, |feature| Self::of(feature).map(|list| steps.push(list)))?;
        Ok(steps)
    }

    /// Calls `each` with a string of bytes, or with the bytes of some numbers.
    #[inline]
    fn pieces(self, mut each: impl FnMut(Piece<'a, '_>)) -> Result<()> {
        for field in fields(self.message) {
            match (self.items, field.ok_or_else(malformed)?) {
                (_, (2.., _)) => {}
                (Items::Bytes, (_, Wire::Bytes(bytes))) => each(Piece::Stored(bytes)),
                (Items::Floats, (_, Wire::Bytes(bytes) | Wire::Fixed(bytes))) if bytes.len() % 4 == 0 => {
                    each(Piece::Stored(bytes));
                }
                (Items::Integers, (_, Wire::Varint(number))) => each(Piece::Decoded(&number.to_le_bytes())),
                (Items::Integers, (_, Wire::Bytes(mut packed))) => {
                    while !packed.is_empty() {
                        each(Piece::Decoded(&varint(&mut packed).ok_or_else(malformed)?.to_le_bytes()));
                    }
                }
                _ => return Err(malformed()),
            }
        }
        Ok(())
    }

    /// The number of values.
    #[inline]
    pub fn count(self) -> Result<usize> {
        let mut count = 0;
        self.pieces(|piece| count += if self.items == Items::Floats { piece.bytes().len() / 4 } else { 1 })?;
        Ok(count)
    }

    /// Writes its numbers, which are as many as `to` has room for.
    #[inline]
    fn write(self, dtype: DType, mut to: &mut [u8]) -> Result<()> {
        self.pieces(|piece| {
            if let Some(to) = to.split_off_mut(..piece.bytes().len()) {
                to.copy_from_slice(piece.bytes());
                if cfg!(target_endian = "big") {
                    dtype.swap_bytes(to);
                }
            }
        })
    }

    /// Its values as a list; or, if `bare` and there is one, that value.
    fn nested(self, bare: bool) -> Result<Nested> {
        let mut values = Vec::new();
        self.pieces(|piece| match (self.items, piece.bytes()) {
            (Items::Bytes, bytes) => values.push(bytes.into()),
            (Items::Floats, bytes) => {
                values.extend(bytes.as_chunks().0.iter().map(|&x| Nested::from(f32::from_le_bytes(x))))
            }
            (Items::Integers, bytes) => {
                values.extend(bytes.as_chunks().0.iter().map(|&x| Nested::from(i64::from_le_bytes(x))))
            }
        })?;
        Ok(if bare && values.len() == 1 { values.swap_remove(0) } else { Nested::Array(values) })
    }

    /// Hands `out` its values. If `bare`, a lone one has no axis. The record was read from `region`.
    #[inline]
    pub fn deliver(
        self,
        bare: bool,
        (field, out): (usize, &mut dyn Output),
        region: &Region,
        cx: &mut Context,
    ) -> Result<()> {
        if let Some(dtype) = self.items.dtype() {
            let shape = [self.count()?];
            let shape = &shape[usize::from(bare && shape == [1])..];
            return out.fill(field, (dtype, shape), cx, |to, _| self.write(dtype, to));
        }
        let mut strings = SmallVec::<[&[u8]; 1]>::new();
        self.pieces(|piece| strings.extend(if let Piece::Stored(bytes) = piece { Some(bytes) } else { None }))?;
        match strings[..] {
            [bytes] if bare => out.blob(field, Blob::within(region, bytes), cx),
            _ => out.put(field, self.nested(false)?.into(), cx),
        }
    }

    /// Hands `out` a sequence: an array if its steps are numbers and of one length. If `bare`, that of 1 has no axis.
    pub fn deliver_steps(
        steps: &[Option<Self>],
        (items, bare): (Option<Items>, bool),
        (field, out): (usize, &mut dyn Output),
        cx: &mut Context,
    ) -> Result<()> {
        let lengths =
            steps.iter().map(|step| step.filter(|step| Some(step.items) == items).map(Self::count).transpose());
        let lengths = lengths.collect::<Result<Vec<_>>>()?;
        let first = lengths.first().copied().unwrap_or(Some(usize::from(bare)));
        let Some((dtype, len)) =
            items.and_then(Items::dtype).zip(first).filter(|_| lengths.iter().all(|len| *len == first))
        else {
            let steps = steps.iter().map(|step| step.map_or(Ok(Nested::Nil), |step| step.nested(bare)));
            return out.put(field, Nested::Array(steps.collect::<Result<_>>()?).into(), cx);
        };
        let shape = &[steps.len(), len][..if bare && len == 1 { 1 } else { 2 }];
        out.fill(field, (dtype, shape), cx, |to, _| {
            let rows = to.chunks_exact_mut((len * dtype.size()).max(1));
            rows.zip(steps.iter().flatten()).try_for_each(|(to, step)| step.write(dtype, to))
        })
    }
}

enum Piece<'a, 'b> {
    Stored(&'a [u8]),
    Decoded(&'b [u8]),
}

impl Piece<'_, '_> {
    #[inline]
    fn bytes(&self) -> &[u8] {
        match self {
            Self::Stored(bytes) => bytes,
            Self::Decoded(bytes) => bytes,
        }
    }
}
