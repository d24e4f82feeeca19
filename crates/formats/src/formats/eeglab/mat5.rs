//! MAT-files of level 5, which MATLAB calls versions 6 and 7: tagged elements, of which each variable may be compressed.

use forebay_core::storage::Region;
use forebay_core::{DType, Error, Result, limits};

use super::matlab::{self, Budget, Matrix, Place, Record, SAMPLES, Value};
use crate::wire::gzip::Scanner;

const HEADER: u64 = 128;
const MATRIX: u32 = 14;
const COMPRESSED: u32 = 15;
/// The classes of arrays.
const CELL: u8 = 1;
const STRUCTURE: u8 = 2;
const CHARACTERS: u8 = 4;
const NUMBERS: std::ops::RangeInclusive<u8> = 6..=15;
const IS_COMPLEX: u32 = 0x800;

fn cut_short() -> Error {
    Error::damaged("one of its variables ends too soon")
}

fn dtype(kind: u32) -> Result<DType> {
    use DType::{F32, F64, I8, I16, I32, I64, U8, U16, U32, U64};
    Ok(match kind {
        1 => I8,
        2 | 16 => U8,
        3 => I16,
        4 | 17 => U16,
        5 => I32,
        6 | 18 => U32,
        7 => F32,
        9 => F64,
        12 => I64,
        13 => U64,
        _ => return Err(Error::damaged(format_args!("it has numbers of the unknown type {kind}"))),
    })
}

fn word(bytes: &[u8], is_big_endian: bool) -> Result<u32> {
    let bytes = *bytes.first_chunk().ok_or_else(cut_short)?;
    Ok(if is_big_endian { u32::from_be_bytes(bytes) } else { u32::from_le_bytes(bytes) })
}

/// The `len` bytes at `offset` of a compressed variable.
fn inflated(variable: Region, offset: u64, len: u64) -> Result<Vec<u8>> {
    let (mut scanner, mut bytes) = (Scanner::new(variable, true)?, limits::zeros(len as usize)?);
    scanner.skip(offset)?;
    for piece in bytes.chunks_mut(1 << 17) {
        piece.copy_from_slice(scanner.read(piece.len() as u64)?.get(..piece.len()).ok_or_else(cut_short)?);
    }
    // The checksum is at the end.
    scanner.finish().map(|_| bytes)
}

/// Reads one variable.
struct Reader<'a> {
    scanner: Scanner,
    /// Where the scanner's bytes lie in the file, and how many they are.
    place: (u64, u64),
    is_big_endian: bool,
    budget: &'a mut Budget,
}

impl Reader<'_> {
    fn word(&mut self) -> Result<u32> {
        word(self.scanner.read(4)?, self.is_big_endian)
    }

    fn skip_to(&mut self, end: u64) -> Result<()> {
        let left = end.checked_sub(self.scanner.position).ok_or_else(cut_short)?;
        if self.scanner.skip(left)? { Ok(()) } else { Err(cut_short()) }
    }

    /// The type and the length of the next element, and where it ends. A small one has both in one word.
    fn tag(&mut self) -> Result<(u32, u64, u64)> {
        let first = self.word()?;
        let (kind, len, room) = match first >> 16 {
            0 => self.word().map(|len| (first, u64::from(len), u64::from(len).next_multiple_of(8)))?,
            len => (first & 0xFFFF, len.min(4).into(), 4),
        };
        Ok((kind, len, self.scanner.position + room))
    }

    /// The type and the bytes of the next element.
    fn element(&mut self) -> Result<(u32, Vec<u8>)> {
        let (kind, len, end) = self.tag()?;
        limits::HEADER_BYTES.check(len)?;
        let bytes = self.scanner.read(len)?.to_vec();
        self.skip_to(end).map(|()| (kind, bytes))
    }

    fn words(&mut self) -> Result<Vec<u32>> {
        self.element()?.1.chunks(4).map(|bytes| word(bytes, self.is_big_endian)).collect()
    }

    /// The next array, with the name of its `field` or else its own. A variable is read no further than needed.
    fn array(&mut self, field: Option<&str>, depth: u64) -> Result<(String, Value)> {
        limits::NESTING.check(depth)?;
        let ((kind, len, end), mut name, mut value) = (self.tag()?, field.unwrap_or("").to_owned(), Value::Nothing);
        if kind != MATRIX {
            return Err(Error::damaged(format_args!("it has an element of the type {kind} where an array belongs")));
        }
        if len > 0 && field.is_none_or(matlab::is_wanted) {
            let flags = self.words()?.first().copied().unwrap_or(0);
            // Objects have no axes here.
            if flags as u8 <= *NUMBERS.end() {
                let (shape, own) = (self.words()?.into_iter().map(u64::from).collect(), self.element()?.1);
                name = field.map_or_else(|| String::from_utf8_lossy(&own).into_owned(), str::to_owned);
                if matlab::is_wanted(&name) {
                    value = self.value((&name, flags, shape), depth)?;
                }
            }
        }
        field.map_or(Ok(()), |_| self.skip_to(end)).map(|()| (name, value))
    }

    fn value(&mut self, (name, flags, shape): (&str, u32, Vec<u64>), depth: u64) -> Result<Value> {
        let (count, is_big_endian) =
            (shape.iter().fold(1, |count: u64, &axis| count.saturating_mul(axis)), self.is_big_endian);
        self.budget.spend(0)?;
        match flags as u8 {
            _ if count == 0 || flags & IS_COMPLEX != 0 => Ok(Value::Nothing),
            CELL if count == 1 => Ok(self.array(Some(name), depth + 1)?.1),
            STRUCTURE => self.records(count, depth).map(Value::Records),
            CHARACTERS => {
                let (kind, bytes) = self.element()?;
                self.budget.spend(bytes.len() as u64)?;
                Ok(matlab::text((dtype(kind)?, is_big_endian), &bytes))
            }
            class if NUMBERS.contains(&class) => {
                let (kind, len, _) = self.tag()?;
                let (dtype, offset, (start, stored)) = (dtype(kind)?, self.scanner.position, self.place);
                if name != SAMPLES {
                    return Ok(matlab::first_number((dtype, is_big_endian), self.scanner.read(len.min(8))?));
                } else if len != count.saturating_mul(dtype.size() as u64)
                    || !(self.scanner.reads_all() || offset + len <= stored)
                {
                    return Err(cut_short());
                }
                limits::check_unpacking(stored, len)?;
                let unpack = move |file: &Region| inflated(file.slice(start, stored)?, offset, len);
                let place =
                    if self.scanner.reads_all() { Place::Packed(Box::new(unpack)) } else { Place::At(start + offset) };
                Ok(Value::Matrix(Matrix { dtype, is_big_endian, shape, place }.into()))
            }
            _ => Ok(Value::Nothing),
        }
    }

    fn records(&mut self, count: u64, depth: u64) -> Result<Vec<Record>> {
        let (width, names) = (self.words()?.first().copied().unwrap_or(0).max(1), self.element()?.1);
        let name = |padded: &[u8]| {
            String::from_utf8_lossy(padded.split(|&byte| byte == 0).next().unwrap_or(padded)).into_owned()
        };
        self.budget.spend(names.len() as u64 / u64::from(width) * 32)?;
        let (names, mut records) = (names.chunks(width as usize).map(name).collect::<Vec<_>>(), Vec::new());
        for _ in 0..if names.is_empty() { 0 } else { count } {
            let mut record = Record::default();
            for name in &names {
                record
                    .0
                    .extend(Some(self.array(Some(name), depth + 1)?).filter(|(_, own)| !matches!(own, Value::Nothing)));
            }
            self.budget.spend(0).map(|()| records.push(record))?;
        }
        Ok(records)
    }
}

/// The variables of `file`.
pub fn read(file: &Region) -> Result<Record> {
    let is_big_endian = match file.head(HEADER)?.get(126..) {
        Some(b"IM") => false,
        Some(b"MI") => true,
        _ => {
            return Err(Error::format(
                "this is no MAT-file, as the .set of EEGLAB is. Save it again with pop_saveset.",
            ));
        }
    };
    let (mut variables, mut budget, mut start) = (Record::default(), Budget::default(), HEADER);
    while start + 8 <= file.size() {
        let tag = file.get(start, 8)?;
        let (is_compressed, len) =
            (word(&tag, is_big_endian)? == COMPRESSED, u64::from(word(&tag[4..], is_big_endian)?));
        let place = if is_compressed { (start + 8, len) } else { (start, len + 8) };
        let scanner = Scanner::new(file.slice(place.0, place.1)?, is_compressed)?;
        // Each takes a scanner's buffer, and so some time.
        budget.spend(16 << 10)?;
        variables.0.push(Reader { scanner, place, is_big_endian, budget: &mut budget }.array(None, 0)?);
        start += 8 + if is_compressed { len } else { len.next_multiple_of(8) };
    }
    Ok(variables)
}
