//! Writing Parquet: plain pages, which are read in place unless they are compressed.

use forebay_core::storage::local::File;
use std::io;
use std::path::Path;
use std::sync::Arc;

use ::parquet::basic::{self, LogicalType, Repetition, Type as Physical};
use ::parquet::column::writer::{ColumnWriter, ColumnWriterImpl};
use ::parquet::data_type::{ByteArray, DataType};
use ::parquet::errors::{ParquetError, Result as Outcome};
use ::parquet::file::metadata::KeyValue;
use ::parquet::file::properties::{EnabledStatistics, WriterProperties};
use ::parquet::file::writer::SerializedFileWriter;
use ::parquet::schema::types::Type;
use forebay_core::{Bytes, DType};
use serde_json::{Map, json};

use super::decode::Lent;
use crate::parts::features::HUGGING_FACE;
use crate::parts::manifest::{self, CellEncoding, Entry, Manifest};
use crate::parts::sink::{Compression, Row, Sink};

/// A row group is held in memory until it has this many bytes.
const GROUP_BYTES: usize = 32 << 20;
/// Small pages keep an exact shuffle of compressed files cheap.
const PAGE_BYTES: usize = 256 << 10;

pub fn holds(dtype: DType) -> bool {
    dtype.is_integer() || matches!(dtype, DType::F16 | DType::F32 | DType::F64)
}

struct Writer {
    file: SerializedFileWriter<File>,
    fields: Vec<Entry>,
    /// The rows of the next row group, and the memory that they take.
    pending: (Vec<Row>, usize),
}

/// Keeps the system's own error, such as that of a full disk.
fn failed(error: ParquetError) -> io::Error {
    match error {
        ParquetError::External(cause) => cause.downcast().map_or_else(io::Error::other, |cause| *cause),
        error => io::Error::other(error),
    }
}

fn node(entry: &Entry) -> Outcome<Arc<Type>> {
    let leaf = |name: &str, physical, logical, len: usize| {
        let leaf = Type::primitive_type_builder(name, physical)
            .with_repetition(Repetition::OPTIONAL)
            .with_logical_type(logical);
        leaf.with_length(i32::try_from(len)?).build().map(Arc::new)
    };
    let (physical, logical) = match (entry.encoding, entry.dtype()) {
        (CellEncoding::Image, _) => {
            let parts = vec![
                leaf("bytes", Physical::BYTE_ARRAY, None, 0)?,
                leaf("path", Physical::BYTE_ARRAY, Some(LogicalType::String), 0)?,
            ];
            return Type::group_type_builder(&entry.stored)
                .with_repetition(Repetition::OPTIONAL)
                .with_fields(parts)
                .build()
                .map(Arc::new);
        }
        (CellEncoding::Native, Some(DType::Bool)) => (Physical::BOOLEAN, None),
        (CellEncoding::Native, Some(DType::F16)) => (Physical::FIXED_LEN_BYTE_ARRAY, Some(LogicalType::Float16)),
        (CellEncoding::Native, Some(DType::F32)) => (Physical::FLOAT, None),
        (CellEncoding::Native, Some(DType::F64)) => (Physical::DOUBLE, None),
        (CellEncoding::Native, Some(dtype)) => {
            let physical = if dtype.size() == 8 { Physical::INT64 } else { Physical::INT32 };
            (physical, Some(LogicalType::integer(dtype.size() as i8 * 8, !dtype.name().starts_with('u'))))
        }
        (CellEncoding::Text | CellEncoding::Json, _) => (Physical::BYTE_ARRAY, Some(LogicalType::String)),
        // Hugging Face's library knows no binary of a fixed size.
        _ => (Physical::BYTE_ARRAY, None),
    };
    leaf(&entry.stored, physical, logical, if physical == Physical::FIXED_LEN_BYTE_ARRAY { 2 } else { 0 })
}

pub fn create(path: &Path, compression: Compression, manifest: &Manifest) -> io::Result<Box<dyn Sink>> {
    let nodes = manifest.fields.iter().map(node).collect::<Outcome<_>>().map_err(failed)?;
    let schema = Type::group_type_builder("schema").with_fields(nodes).build().map_err(failed)?;
    let codec = match compression {
        Compression::Snappy => basic::Compression::SNAPPY,
        Compression::Zstd => basic::Compression::ZSTD(Default::default()),
        Compression::Gzip => basic::Compression::GZIP(Default::default()),
        Compression::Lz4 => basic::Compression::LZ4_RAW,
        Compression::Brotli => basic::Compression::BROTLI(Default::default()),
        _ => basic::Compression::UNCOMPRESSED,
    };
    let properties = WriterProperties::builder()
        .set_compression(codec)
        .set_dictionary_enabled(false)
        .set_statistics_enabled(EnabledStatistics::None)
        .set_data_page_size_limit(PAGE_BYTES)
        .set_write_batch_size(8);
    let file = SerializedFileWriter::new(File::create(path)?, Arc::new(schema), Arc::new(properties.build()))
        .map_err(failed)?;
    Ok(Box::new(Writer { file, fields: manifest.fields.clone(), pending: Default::default() }))
}

fn put<T: DataType>(
    writer: &mut ColumnWriterImpl<T>,
    values: impl Iterator<Item = T::T>,
    defined: &[i16],
) -> Outcome<()> {
    writer.write_batch(&values.collect::<Vec<_>>(), Some(defined), None).map(drop)
}

impl Writer {
    fn write_group(&mut self) -> Outcome<()> {
        let (mut rows, _) = std::mem::take(&mut self.pending);
        let mut group = self.file.next_row_group()?;
        for (field, entry) in self.fields.iter().enumerate() {
            // An image's bytes lie in a struct, beside a path that is always null.
            let levels: &[i16] = if entry.encoding == CellEncoding::Image { &[2, 1] } else { &[1] };
            let present: Vec<_> = rows.iter().map(|row| row[field].is_some()).collect();
            for level in levels {
                let mut column =
                    group.next_column()?.ok_or_else(|| ParquetError::General("a column is missing".into()))?;
                let defined: Vec<_> = present.iter().map(|&is_there| level * i16::from(is_there)).collect();
                let (cells, dtype) =
                    (rows.iter_mut().filter_map(|row| row[field].take()), entry.dtype().unwrap_or(DType::U8));
                let integer = |cell: Bytes| dtype.read_integer(&cell).unwrap_or(0);
                let string = |cell| ByteArray::from(bytes::Bytes::from_owner(Lent(cell)));
                match column.untyped() {
                    ColumnWriter::BoolColumnWriter(writer) => {
                        put(writer, cells.map(|cell| integer(cell) != 0), &defined)
                    }
                    ColumnWriter::Int32ColumnWriter(writer) => {
                        put(writer, cells.map(|cell| integer(cell) as i32), &defined)
                    }
                    ColumnWriter::Int64ColumnWriter(writer) => {
                        put(writer, cells.map(|cell| integer(cell) as i64), &defined)
                    }
                    ColumnWriter::FloatColumnWriter(writer) => {
                        put(writer, cells.map(|cell| bytemuck::pod_read_unaligned(&cell)), &defined)
                    }
                    ColumnWriter::DoubleColumnWriter(writer) => {
                        put(writer, cells.map(|cell| bytemuck::pod_read_unaligned(&cell)), &defined)
                    }
                    ColumnWriter::ByteArrayColumnWriter(writer) => put(writer, cells.map(string), &defined),
                    ColumnWriter::FixedLenByteArrayColumnWriter(writer) => {
                        put(writer, cells.map(|cell| string(cell).into()), &defined)
                    }
                    ColumnWriter::Int96ColumnWriter(_) => unreachable!("no field is written so"),
                }?;
                column.close()?;
            }
        }
        group.close().map(drop)
    }
}

/// Tells Hugging Face's library which columns are images, and the names of the classes.
fn features(manifest: &Manifest) -> String {
    let feature = |entry: &Entry| match (entry.encoding, &manifest.classes) {
        (CellEncoding::Image, _) => Some((entry.stored.clone(), json!({"_type": "Image"}))),
        (CellEncoding::Native, Some(names)) if entry.name == "label" && entry.dtype() == Some(DType::I64) => {
            Some((entry.stored.clone(), json!({"names": names, "_type": "ClassLabel"})))
        }
        _ => None,
    };
    json!({"info": {"features": manifest.fields.iter().filter_map(feature).collect::<Map<_, _>>()}}).to_string()
}

impl Sink for Writer {
    fn append(&mut self, rows: Vec<Row>) -> io::Result<()> {
        for row in rows {
            if row.iter().flatten().any(|cell| cell.len() >= 1 << 30) {
                return Err(io::Error::other("Parquet holds no cell of 1 GB or more"));
            }
            self.pending.1 += row.iter().map(|cell| 96 + cell.as_ref().map_or(0, |cell| cell.len())).sum::<usize>();
            // A view is of memory that its owner may change once this returns.
            let owned = row.into_iter().map(|cell| cell.map(|cell| cell.into_buffer().map(Bytes::from)).transpose());
            self.pending.0.push(owned.collect::<Result<_, _>>().map_err(io::Error::other)?);
            if self.pending.1 >= GROUP_BYTES {
                self.write_group().map_err(failed)?;
            }
        }
        Ok(())
    }

    fn finish(mut self: Box<Self>, manifest: &Manifest) -> io::Result<()> {
        if !self.pending.0.is_empty() {
            self.write_group().map_err(failed)?;
        }
        self.file.append_key_value_metadata(KeyValue::new(manifest::NAME.to_owned(), manifest.to_json()));
        self.file.append_key_value_metadata(KeyValue::new(HUGGING_FACE.to_owned(), features(manifest)));
        self.file.close().map(drop).map_err(failed)
    }
}
