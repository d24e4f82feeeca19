//! Decoding some pages with the library, into a form in which any row is found at once.

use std::ops::Range;
use std::sync::Arc;

use ::parquet::basic::Compression;
use ::parquet::column::page::{Page as Unpacked, PageMetadata, PageReader};
use ::parquet::column::reader::{ColumnReader, ColumnReaderImpl, get_column_reader};
use ::parquet::data_type::{ByteArray, DataType, Int96};
use ::parquet::errors::{ParquetError, Result as Outcome};
use ::parquet::file::metadata::ColumnChunkMetaData;
use ::parquet::file::serialized_reader::SerializedPageReader;
use forebay_core::storage::Region;
use forebay_core::{DType, Error, Result, guarded, limits};

use super::leaf::{Item, Leaf};
use super::pages::Page;
use crate::parts::features::decimal;

pub enum Values {
    /// In the field's type.
    Numbers(Vec<u8>),
    Strings(Vec<ByteArray>),
}

/// The rows that begin in some pages.
pub struct Decoded {
    pub values: Values,
    pub defined: Vec<i16>,
    pub repeated: Vec<i16>,
    /// Where each row's levels and values start, and then where all end. Empty if each row is just one value.
    pub starts: Vec<(u32, u32)>,
    /// The memory that all this holds.
    pub bytes: u64,
}

/// Lends our bytes to the library.
pub struct Lent(pub forebay_core::Bytes);

impl AsRef<[u8]> for Lent {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

struct Queue(std::vec::IntoIter<Unpacked>);

impl Iterator for Queue {
    type Item = Outcome<Unpacked>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.next().map(Ok)
    }
}

impl PageReader for Queue {
    fn get_next_page(&mut self) -> Outcome<Option<Unpacked>> {
        Ok(self.0.next())
    }

    fn peek_next_page(&mut self) -> Outcome<Option<PageMetadata>> {
        let describe = |page: &Unpacked| PageMetadata {
            num_rows: None,
            num_levels: Some(page.num_values() as usize),
            is_dict: page.is_dictionary_page(),
        };
        Ok(self.0.as_slice().first().map(describe))
    }

    fn skip_next_page(&mut self) -> Outcome<()> {
        self.get_next_page().map(drop)
    }
}

fn failed(error: ParquetError) -> Error {
    Error::damaged(format_args!("a page cannot be decoded ({error})"))
}

/// Decompresses the pages in `range`, and verifies their checksums if they have any.
fn unpack(leaf: &Leaf, codec: Compression, file: &Region, range: Range<u64>) -> Result<Vec<Unpacked>> {
    let len = range.end - range.start;
    let bytes = Arc::new(bytes::Bytes::from_owner(Lent(file.slice(range.start, len)?.into_bytes()?)));
    let chunk =
        ColumnChunkMetaData::builder(leaf.column.clone()).set_compression(codec).set_total_compressed_size(len as i64);
    chunk.build().and_then(|chunk| SerializedPageReader::new(bytes, &chunk, 0, None)?.collect()).map_err(failed)
}

impl Decoded {
    /// Decodes `pages`, which follow one another.
    pub fn new(
        leaf: &Leaf,
        codec: Compression,
        file: &Region,
        (dictionary, pages): (Option<&Page>, &[Page]),
    ) -> Result<Self> {
        let dictionary = dictionary.filter(|_| pages.iter().any(|page| page.uses_dictionary));
        let levels: u64 = pages.iter().map(|page| page.levels).sum();
        let unpacked: u64 = pages.iter().chain(dictionary).map(|page| page.unpacked).sum();
        let packed = pages.iter().chain(dictionary).map(|page| page.range.end - page.range.start).sum();
        limits::check_unpacking(packed, unpacked.max(super::Chunk::decoded_bytes(leaf, levels, unpacked)))?;
        limits::BUFFER_BYTES.check(if levels < u32::MAX.into() { unpacked + levels * 48 } else { u64::MAX })?;
        let ranges = dictionary.map(|page| page.range.clone()).into_iter();
        let ranges =
            ranges.chain(pages.first().zip(pages.last()).map(|(first, last)| first.range.start..last.range.end));
        guarded(|| {
            let queue = ranges.map(|range| unpack(leaf, codec, file, range)).collect::<Result<Vec<_>>>()?.concat();
            let mut decoded = Self {
                values: Values::Numbers(Vec::new()),
                defined: Vec::new(),
                repeated: Vec::new(),
                starts: Vec::new(),
                bytes: 0,
            };
            let count =
                decoded.read(leaf, get_column_reader(leaf.column.clone(), Box::new(Queue(queue.into_iter()))))?;
            if count as u64 != levels {
                return Err(Error::damaged("a page has fewer values than its header says"));
            }
            let most = leaf.column.max_def_level();
            if leaf.is_blank && levels > 0 && (most == 0 || decoded.defined.contains(&most)) {
                return Err(Error::damaged("a page has values, where the footer says that all are null"));
            }
            decoded.find_rows(most);
            decoded.bytes = (2 * (decoded.defined.len() + decoded.repeated.len()) + 8 * decoded.starts.len()) as u64
                + match &decoded.values {
                    Values::Numbers(numbers) => numbers.len() as u64,
                    Values::Strings(strings) => unpacked + size_of_val(&strings[..]) as u64,
                };
            Ok(decoded)
        })
    }

    /// Reads all levels and values, and returns the number of levels.
    fn read(&mut self, leaf: &Leaf, reader: ColumnReader) -> Result<usize> {
        let mut levels = 0;
        let all = (&mut self.defined, &mut self.repeated, &mut levels);
        let size = leaf.item.dtype().map_or(0, |dtype| dtype.size());
        let integers = |numbers: &mut dyn Iterator<Item = i128>| -> Result<_> {
            Ok(match leaf.item {
                Item::ShortDecimal(scale) => {
                    Values::Numbers(numbers.flat_map(|n| (n as f64 / 10f64.powi(scale)).to_ne_bytes()).collect())
                }
                Item::LongDecimal(scale) => {
                    Values::Strings(numbers.map(|n| decimal(n, scale).into_bytes().into()).collect())
                }
                Item::Number(DType::Bool) => Values::Numbers(numbers.map(|n| u8::from(n != 0)).collect()),
                _ if size == 8 => {
                    let times =
                        numbers.map(|n| i64::try_from(n * i128::from(leaf.factor))).collect::<Result<Vec<_>, _>>();
                    copied(&times.map_err(|_| {
                        Error::format("a time does not fit an int64 in the column's unit. Leave it out with fields=.")
                    })?)
                }
                _ => Values::Numbers(numbers.flat_map(|n| n.to_le_bytes().into_iter().take(size)).collect()),
            })
        };
        let is_kept = |width: usize| leaf.is_as_stored() && size == width;
        let strings = |strings: Vec<ByteArray>| match leaf.item {
            Item::Number(_) => {
                Result::<_>::Ok(Values::Numbers(strings.iter().flat_map(|string| string.data()).copied().collect()))
            }
            Item::ShortDecimal(_) | Item::LongDecimal(_) => {
                let numbers = strings.iter().map(|string| big_endian(string.data())).collect::<Option<Vec<_>>>();
                let numbers =
                    numbers.ok_or_else(|| Error::format("a decimal has over 38 digits. Leave it out with fields=."))?;
                integers(&mut numbers.into_iter())
            }
            _ => Ok(Values::Strings(strings)),
        };
        fn copied<T: bytemuck::Pod>(numbers: &[T]) -> Values {
            Values::Numbers(bytemuck::cast_slice(numbers).to_vec())
        }
        self.values = match reader {
            ColumnReader::BoolColumnReader(reader) => {
                Values::Numbers(read(reader, all)?.into_iter().map(u8::from).collect())
            }
            ColumnReader::Int32ColumnReader(reader) if is_kept(4) => copied(&read(reader, all)?),
            ColumnReader::Int64ColumnReader(reader) if is_kept(8) => copied(&read(reader, all)?),
            ColumnReader::Int32ColumnReader(reader) => integers(&mut read(reader, all)?.into_iter().map(i128::from))?,
            ColumnReader::Int64ColumnReader(reader) => integers(&mut read(reader, all)?.into_iter().map(i128::from))?,
            ColumnReader::Int96ColumnReader(reader) => {
                // The library's count of nanoseconds wraps round beyond the year 2262.
                let nanos = |time: &Int96| {
                    let within = time.to_nanos().wrapping_sub(time.to_seconds().wrapping_mul(1_000_000_000));
                    i128::from(time.to_seconds()) * 1_000_000_000 + i128::from(within)
                };
                integers(&mut read(reader, all)?.iter().map(nanos))?
            }
            ColumnReader::FloatColumnReader(reader) => copied(&read(reader, all)?),
            ColumnReader::DoubleColumnReader(reader) => copied(&read(reader, all)?),
            ColumnReader::ByteArrayColumnReader(reader) => strings(read(reader, all)?)?,
            ColumnReader::FixedLenByteArrayColumnReader(reader) => {
                strings(read(reader, all)?.into_iter().map(Into::into).collect())?
            }
        };
        Ok(levels)
    }

    fn find_rows(&mut self, most_defined: i16) {
        let is_full = self.defined.iter().all(|&level| level == most_defined);
        if !is_full || !self.repeated.is_empty() {
            let mut values = 0;
            for (level, &defined) in self.defined.iter().enumerate() {
                if self.repeated.get(level).is_none_or(|&repeated| repeated == 0) {
                    self.starts.push((level as u32, values));
                }
                values += u32::from(defined == most_defined);
            }
            self.starts.push((self.defined.len() as u32, values));
        }
        // Most columns have no null, and most lists are flat. Their levels then say nothing more.
        if is_full && self.repeated.iter().all(|&level| level <= 1) {
            (self.defined, self.repeated) = Default::default();
        }
    }
}

fn read<T: DataType>(
    mut reader: ColumnReaderImpl<T>,
    (defined, repeated, levels): (&mut Vec<i16>, &mut Vec<i16>, &mut usize),
) -> Result<Vec<T::T>> {
    let mut values = Vec::new();
    (_, _, *levels) = reader.read_records(usize::MAX, Some(defined), Some(repeated), &mut values).map_err(failed)?;
    Ok(values)
}

fn big_endian(bytes: &[u8]) -> Option<i128> {
    let sign = if bytes.first().is_some_and(|&byte| byte >= 0x80) { -1 } else { 0 };
    bytes.iter().try_fold(sign, |number: i128, &byte| number.checked_mul(256)?.checked_add(byte.into()))
}
