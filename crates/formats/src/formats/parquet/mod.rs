//! Parquet. Plain, uncompressed pages are read in place; all others are decoded into the block cache.

mod agreement;
mod chunk;
mod column;
mod decode;
mod leaf;
mod levels;
mod meaning;
mod pages;
mod pandas;
mod rows;
mod write;

use crate::parts::sink::Compression;
use crate::parts::spec::{FormatSpec, Reader, Writer};
use crate::wire::thrift;
use std::sync::Arc;

use ::parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};
use agreement::Agreement;
use chunk::Chunk;
use column::Column;
use forebay_core::storage::{Location, Region, StoredFile};
use forebay_core::{Error, Result, Spans, guarded, limits, parallel};
use leaf::{Item, Leaf};

use crate::parts::cells::Hint;
use crate::parts::manifest::{self, CellEncoding, Manifest};
use crate::parts::opened::Part;
use crate::parts::options::ReadOptions;
use crate::parts::shards::Shards;
use crate::parts::{features, table};

pub const SPEC: FormatSpec = FormatSpec {
    writer: Some(Writer {
        compressions: &[
            ("snappy", Compression::Snappy),
            ("zstd", Compression::Zstd),
            ("gzip", Compression::Gzip),
            ("lz4", Compression::Lz4),
            ("brotli", Compression::Brotli),
        ],
        encoding_of_arrays: |dtype, shape| {
            if shape.is_empty() && write::holds(dtype) { CellEncoding::Native } else { CellEncoding::Raw }
        },
        ..Writer::new(write::create)
    }),
    ..FormatSpec::new(("parquet", &["parquet", "pq"]), |head, _| recognises(head), Reader::Records(open))
};

fn recognises(head: &[u8]) -> bool {
    head.starts_with(b"PAR1") || head.starts_with(b"PARE")
}

fn footer(file: &Region) -> Result<ParquetMetaData> {
    let len = match *file.get(file.size().saturating_sub(8), file.size().min(8))? {
        [a, b, c, d, b'P', b'A', b'R', b'1'] => u64::from(u32::from_le_bytes([a, b, c, d])),
        [.., b'P', b'A', b'R', b'E'] => return Err(Error::format("the file is encrypted. Write it again without.")),
        _ if !recognises(&file.head(4)?) => return Err(crate::parts::spec::unknown(file)),
        _ => return Err(Error::damaged("the file does not end in a Parquet footer")),
    };
    let start = file.size().checked_sub(len + 8).ok_or_else(|| Error::damaged("the footer is longer than the file"))?;
    limits::HEADER_BYTES.check(len)?;
    let bytes = file.get(start, len)?;
    // The library would follow any depth, until its stack overflows.
    let depth = thrift::schema_depth(&bytes).ok_or_else(|| Error::damaged("the footer's schema cannot be read"))?;
    limits::NESTING.check(depth)?;
    ParquetMetaDataReader::decode_metadata(&bytes)
        .map_err(|error| Error::damaged(format_args!("the footer cannot be read ({error})")))
}

/// Opens the shards. Those that state a column otherwise than the rest are opened again, to agree with them.
fn open(shards: &Shards, options: &ReadOptions) -> Result<Vec<Part>> {
    let opened = shards.each(|path| open_shard(path, options, &Agreement::default()))?;
    let agreement = Agreement::of(opened.iter().flat_map(|(_, leaves)| leaves));
    let again = parallel::map(opened.iter().zip(&shards.paths).collect::<Vec<_>>(), |((_, leaves), path)| {
        let differs = leaves.iter().any(|leaf| agreement.adapted(leaf).is_some());
        differs
            .then(|| guarded(|| open_shard(path, options, &agreement)))
            .transpose()
            .map_err(|error| error.in_file(path))
    })?;
    Ok(opened.into_iter().zip(again).map(|(first, again)| again.unwrap_or(first).0).collect())
}

/// Whether the footer's statistics show that column `number` is null throughout.
fn is_blank(footer: &ParquetMetaData, number: usize) -> bool {
    let mut chunks =
        footer.row_groups().iter().map(|group| group.column(number)).filter(|chunk| chunk.num_values() > 0);
    chunks.all(|chunk| chunk.statistics().and_then(|known| known.null_count_opt()) == Some(chunk.num_values() as u64))
}

/// A shard, and the leaves that it reads.
fn open_shard(path: &Location, options: &ReadOptions, agreement: &Agreement) -> Result<(Part, Vec<Leaf>)> {
    let file = Arc::new(StoredFile::open(path, options.mode)?);
    let bytes = file.for_scanning()?;
    let footer = footer(&bytes)?;
    let noted =
        |key: &str| footer.file_metadata().key_value_metadata()?.iter().find(|pair| pair.key == key)?.value.as_deref();
    let manifest = noted(manifest::NAME).map(|note| Manifest::parse(note.as_bytes())).transpose()?;
    let features = &features::parse(noted(features::HUGGING_FACE));
    let groups = Arc::new(Spans::of(footer.row_groups().iter().map(|group| group.num_rows() as u64)));
    if groups.total() != footer.file_metadata().num_rows() as u64 {
        return Err(Error::damaged("the row groups do not add up to the file's rows"));
    }

    let mut leaves = leaf::leaves(footer.file_metadata().schema_descr());
    meaning::add_features(&mut leaves, features);
    noted("ARROW:schema").map(|schema| meaning::add_arrow(&mut leaves, schema)).transpose()?;
    let index = pandas::Index::parse(noted("pandas"));
    let range =
        index.named_range(groups.total()).filter(|range| leaves.iter().all(|leaf| leaf.name != range.field.name));
    let adapt = |(number, mut leaf): (usize, Leaf)| {
        leaf.is_blank |= manifest.is_none() && is_blank(&footer, number);
        let adapted =
            agreement.adapted(&leaf).map(|all| all.into_iter().map(|(leaf, lead)| (leaf, lead.field())).collect());
        adapted
            .unwrap_or_else(|| vec![(leaf.clone(), leaf.field())])
            .into_iter()
            .map(move |(leaf, field)| (number, leaf, field))
    };

    let (mut columns, mut hints, mut left_out, mut read) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for (number, leaf, field) in leaves.into_iter().enumerate().flat_map(adapt) {
        let is_asked_for = options.fields.is_some() && options.keeps(&leaf.name);
        let is_aside = leaf.in_file_struct == Some(false) || index.is_row_number(&leaf);
        if !is_asked_for && (is_aside || (options.fields.is_some() && manifest.is_none())) {
            left_out.push(leaf.name);
            continue;
        }
        hints.extend((leaf.item == Item::Json).then(|| (leaf.name.clone(), Hint::Known(CellEncoding::Json))));
        let column = Column::new(leaf.clone(), number, &footer, (file.clone(), groups.clone()));
        let column = column.and_then(|column| column.into_stored(&bytes));
        let column = column.map_err(|error| error.at(format_args!("{:?}", leaf.name)))?;
        let is_other =
            leaf.is_blank && (column.field.kind, column.field.shape.len()) != (field.kind, field.shape.len());
        columns.push(if is_other { table::Stored { field, ..column } } else { column });
        read.push(leaf);
    }
    match range {
        Some(range) if options.keeps(&range.field.name) => columns.push(range),
        range => left_out.extend(range.map(|range| range.field.name)),
    }
    if columns.is_empty() {
        return Err(table::nothing_left(&left_out, options));
    }
    let is_packed =
        columns.iter().max_by_key(|column| column.row_bytes).is_some_and(|column| column.compressed.bytes > 0);
    let access = match is_packed {
        true => "the pages that hold a sample's row are decoded whole into the block cache",
        false => "one read for each field of a sample",
    };
    let mut opened = table::open(Some(file), columns, access)?;
    hints.extend(features::apply(features, &mut opened, options)?);
    opened.left_out = left_out;
    opened.meanings = read.iter().filter_map(|leaf| Some((leaf.name.clone(), leaf.meaning.describe()?))).collect();
    Ok((Part { opened, hints, manifest }, read))
}
