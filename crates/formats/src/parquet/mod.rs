//! Parquet. Plain, uncompressed pages are read in place; all others are decoded into the block cache.

mod chunk;
mod decode;
mod leaf;
mod pages;
mod rows;
mod thrift;
mod write;

use std::path::Path;
use std::sync::{Arc, OnceLock};

use ::parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};
use chunk::{Chunk, Runs};
use decode::Decoded;
use forebay_core::storage::{Ahead, Blocks, Region, StoredFile};
use forebay_core::{Blob, Block, Context, Error, Output, Packing, Result, Spans, limits};
use leaf::{Item, Leaf};
use serde_json::Value as Json;
pub use write::{create, holds};

use crate::cells::Hint;
use crate::manifest::{self, Form, Manifest};
use crate::opened::Part;
use crate::table::{self, Series, Stored};
use crate::{Format, Options};

/// The key under which Hugging Face's library describes the columns.
const HUGGING_FACE: &str = "huggingface";

pub fn recognises(head: &[u8]) -> bool {
    head.starts_with(b"PAR1") || head.starts_with(b"PARE")
}

fn footer(file: &Region) -> Result<ParquetMetaData> {
    let len = match *file.get(file.size().saturating_sub(8), file.size().min(8))? {
        [a, b, c, d, b'P', b'A', b'R', b'1'] => u64::from(u32::from_le_bytes([a, b, c, d])),
        [.., b'P', b'A', b'R', b'E'] => return Err(Error::format("the file is encrypted. Write it again without.")),
        _ if !recognises(&file.head(4)?) => return Err(Format::unknown(file)),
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

pub fn open(path: &Path, options: &Options) -> Result<Part> {
    let file = Arc::new(StoredFile::open(path, options.mode)?);
    let bytes = file.for_scanning()?;
    let footer = footer(&bytes)?;
    let noted =
        |key: &str| footer.file_metadata().key_value_metadata()?.iter().find(|pair| pair.key == key)?.value.as_deref();
    let manifest = noted(manifest::NAME).map(|note| Manifest::parse(note.as_bytes())).transpose()?;
    let features = noted(HUGGING_FACE).and_then(|text| serde_json::from_str::<Json>(text).ok()).unwrap_or_default();
    let features = &features["info"]["features"];
    let groups = Arc::new(Spans::of(footer.row_groups().iter().map(|group| group.num_rows() as u64)));
    if groups.total() != footer.file_metadata().num_rows() as u64 {
        return Err(Error::damaged("the row groups do not add up to the file's rows"));
    }

    let (mut columns, mut hints, mut left_out, mut classes) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for (number, leaf) in leaf::leaves(footer.file_metadata().schema_descr()).into_iter().enumerate() {
        let is_asked_for = options.fields.is_some() && options.keeps(&leaf.name);
        if !is_asked_for && (leaf.in_file_struct == Some(false) || (options.fields.is_some() && manifest.is_none())) {
            left_out.push(leaf.name);
            continue;
        }
        let feature = &features[&leaf.name];
        match leaf.item {
            Item::Json => hints.push((leaf.name.clone(), Hint::Known(Form::Json))),
            _ if feature["_type"] == "Image" => hints.push((leaf.name.clone(), Hint::Known(Form::Picture))),
            _ => {}
        }
        if let Ok(names) = serde_json::from_value::<Vec<String>>(feature["names"].clone()) {
            let new_name = options.fields.iter().flatten().find(|(_, stored)| *stored == leaf.name).map(|(new, _)| new);
            classes.push((new_name.unwrap_or(&leaf.name) == "label", names));
        }
        let name = leaf.name.clone();
        let column = Column::new(leaf, number, &footer, (file.clone(), groups.clone()))
            .and_then(|column| column.into_stored(&bytes));
        columns.push(column.map_err(|error| error.at(format_args!("{name:?}")))?);
    }
    if columns.is_empty() {
        return Err(table::nothing_left(&left_out, options));
    }
    let is_packed = columns.iter().max_by_key(|column| column.row_bytes).is_some_and(|column| column.packing.bytes > 0);
    let access = match is_packed {
        true => "the pages that hold a sample's row are decoded whole into the block cache",
        false => "one read for each field of a sample",
    };
    let mut opened = table::open(Some(file), columns, Format::Parquet, access)?;
    let is_only = classes.len() == 1 && opened.source.schema()?.position("label").is_err();
    opened.classes = classes.into_iter().find(|(is_label, _)| *is_label || is_only).map(|(_, names)| names);
    opened.left_out = left_out;
    Ok(Part { opened, hints, manifest })
}

struct Column {
    file: Arc<StoredFile>,
    leaf: Leaf,
    groups: Arc<Spans>,
    chunks: Vec<Chunk>,
    decoded: Blocks<Decoded>,
}

impl Column {
    fn new(
        leaf: Leaf,
        number: usize,
        footer: &ParquetMetaData,
        (file, groups): (Arc<StoredFile>, Arc<Spans>),
    ) -> Result<Self> {
        let chunk = |group: &::parquet::file::metadata::RowGroupMetaData| {
            let chunk = group.column(number);
            if chunk.file_path().is_some() {
                return Err(Error::format("this file only describes others. Open the folder that holds them."));
            }
            let start =
                chunk.dictionary_page_offset().filter(|&offset| offset > 0).unwrap_or(chunk.data_page_offset()) as u64;
            let range = start..start.saturating_add(chunk.compressed_size() as u64);
            if range.end > file.size() {
                return Err(Error::damaged("a row group lies beyond the end of the file"));
            }
            let (rows, levels, unpacked) =
                (group.num_rows() as u64, chunk.num_values() as u64, chunk.uncompressed_size() as u64);
            Ok(Chunk { range, codec: chunk.compression(), rows, levels, unpacked, runs: OnceLock::new() })
        };
        let chunks = footer.row_groups().iter().map(chunk).collect::<Result<_>>()?;
        Ok(Self { file, leaf, groups, chunks, decoded: Blocks::default() })
    }

    /// Describes the column by its first chunk. A bad one fails when it is read, where it can be skipped.
    fn into_stored(self, file: &Region) -> Result<Stored> {
        let (mut field, rows) = (self.leaf.field(), self.groups.total());
        let sizes = self.chunks.iter().map(|chunk| Chunk::decoded_bytes(&self.leaf, chunk.levels, chunk.unpacked));
        let bytes = sizes.clone().fold(0, u64::saturating_add);
        let first = self.chunks.iter().find(|chunk| chunk.rows > 0);
        let mut packing = Packing { bytes, widest: sizes.max().unwrap_or(0).min(chunk::WHOLE_CHUNK) };
        if let Some(chunk) = first.filter(|_| self.leaf.lists.is_empty()) {
            let runs = chunk.runs(&self.leaf, || Ok(file.clone())).ok();
            packing.widest = runs.and_then(|runs| runs.runs.iter().map(|run| run.bytes).max()).unwrap_or(0);
            packing = if runs.is_some_and(Runs::is_in_place) { Packing::default() } else { packing };
        } else if let Some(shape) =
            first.filter(|_| field.dtype.is_some()).and_then(|chunk| self.common_shape(chunk, file))
        {
            field.shape = shape.into_iter().map(Some).collect();
        }
        Ok(Stored { field, rows: Some(rows), row_bytes: bytes / rows.max(1), packing, series: Box::new(self) })
    }

    /// The shape of the lists in the first page, if they have one, and if the counts of all chunks fit it.
    fn common_shape(&self, chunk: &Chunk, file: &Region) -> Option<forebay_core::Shape> {
        let len = chunk.levels / chunk.rows;
        self.chunks.iter().all(|chunk| chunk.rows.checked_mul(len) == Some(chunk.levels)).then_some(())?;
        let (dictionary, pages) = pages::list(file, chunk.range.clone(), chunk.levels).ok()?;
        let page = Decoded::new(&self.leaf, chunk.codec, file, (dictionary.as_ref(), pages.get(..1)?)).ok()?;
        let shape = page.shape(&self.leaf, 0).filter(|shape| shape.iter().product::<usize>() as u64 == len)?;
        (1..(pages[0].levels / len) as usize)
            .all(|row| page.shape(&self.leaf, row).as_ref() == Some(&shape))
            .then_some(shape)
    }

    #[inline]
    fn runs(&self, group: usize) -> Result<&Runs> {
        self.chunks[group].runs(&self.leaf, || self.file.for_scanning())
    }

    /// The block after `number`, if that has to be decoded too.
    fn next_block(&self, number: u64) -> Option<u64> {
        let (group, run) = block_place(number);
        let (group, run) = if run + 1 < self.runs(group).ok()?.runs.len() { (group, run + 1) } else { (group + 1, 0) };
        let runs = (group < self.chunks.len()).then(|| self.runs(group).ok())??;
        (run < runs.runs.len() && !runs.is_in_place()).then(|| block_number(group, run))
    }

    fn decode(&self, number: u64, file: &Region) -> Result<(Decoded, u64)> {
        let (group, run) = block_place(number);
        let Runs { dictionary, pages, runs, .. } = self.runs(group)?;
        let decoded = Decoded::new(
            &self.leaf,
            self.chunks[group].codec,
            file,
            (dictionary.as_ref(), &pages[runs[run].pages.clone()]),
        )?;
        let bytes = decoded.bytes;
        Ok((decoded, bytes))
    }

    /// The row group of `row`, its runs, the run that holds the row, and its place in that.
    #[inline]
    fn locate(&self, row: u64) -> Result<(usize, &Runs, usize, u64)> {
        let (group, row) = self.groups.locate(row);
        let runs = self.runs(group)?;
        let (run, row) = runs.rows.locate(row);
        Ok((group, runs, run, row))
    }
}

fn block_number(group: usize, run: usize) -> u64 {
    (group as u64) << 32 | run as u64
}

fn block_place(number: u64) -> (usize, usize) {
    ((number >> 32) as usize, number as u32 as usize)
}

impl Series for Column {
    fn deliver(&self, row: u64, field: usize, out: &mut dyn Output, cx: &mut Context) -> Result<()> {
        let (group, runs, run, row) = self.locate(row)?;
        self.file.with(cx, |file, cx| {
            if let Some((offset, len)) = runs.places(run, &self.leaf, file)?.map(|places| places.of(row)) {
                return self.leaf.deliver_value(Blob::Stored(file, offset, len), field, out, cx);
            }
            let next = |number| self.next_block(number);
            let decoded =
                self.decoded.get_in_turn(block_number(group, run), next, cx, |number, _| self.decode(number, file))?;
            decoded.deliver(&self.leaf, row as usize, field, out, cx)
        })
    }

    fn expect<'a>(&'a self, row: u64, ahead: &mut Ahead<'a>) {
        let (group, row) = self.groups.locate(row);
        if let Some(runs) = self.chunks[group].runs.get()
            && let (run, row) = runs.rows.locate(row)
            && let Some((offset, len)) = runs.known_places(run).map(|places| places.of(row))
        {
            ahead.file(&self.file, offset, len);
        }
    }

    fn block(&self, row: u64) -> Result<Option<Block>> {
        let (group, runs, run, within) = self.locate(row)?;
        let rows = runs.rows.range(run);
        Ok(Some(Block {
            id: block_number(group, run),
            run: rows.end - rows.start - within,
            bytes: runs.runs[run].bytes,
        }))
    }
}
