//! One leaf through all row groups, as the rows of a field.

use std::borrow::Cow;
use std::sync::{Arc, OnceLock};

use ::parquet::file::metadata::ParquetMetaData;
use forebay_core::storage::{Ahead, Blocks, Region, StoredFile};
use forebay_core::{Blob, Block, CompressedSize, Context, Error, Output, Result, Spans};

use super::chunk::{self, Chunk, Runs};
use super::decode::Decoded;
use super::leaf::Leaf;
use super::pages;
use crate::parts::table::{Series, Stored};

pub struct Column {
    file: Arc<StoredFile>,
    leaf: Leaf,
    groups: Arc<Spans>,
    chunks: Vec<Chunk>,
    decoded: Blocks<Decoded>,
}

impl Column {
    pub fn new(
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
            let index =
                chunk.offset_index_offset().zip(chunk.offset_index_length()).filter(|_| file.remote().is_some());
            let index = index.map(|(start, len)| start as u64..(start as u64).saturating_add(len as u64));
            let (codec, runs, indexed) = (chunk.compression(), OnceLock::new(), OnceLock::new());
            Ok(Chunk { range, codec, rows, levels, unpacked, runs, index, indexed })
        };
        let chunks = footer.row_groups().iter().map(chunk).collect::<Result<_>>()?;
        Ok(Self { file, leaf, groups, chunks, decoded: Blocks::default() })
    }

    /// Describes the column by its first chunk. A bad one fails when it is read, where it can be skipped.
    pub fn into_stored(self, file: &Region) -> Result<Stored> {
        let (mut field, rows) = (self.leaf.field(), self.groups.total());
        let sizes = self.chunks.iter().map(|chunk| Chunk::decoded_bytes(&self.leaf, chunk.levels, chunk.unpacked));
        let bytes = sizes.clone().fold(0, u64::saturating_add);
        let first = self.chunks.iter().find(|chunk| chunk.rows > 0);
        let mut compressed = CompressedSize { bytes, widest: sizes.max().unwrap_or(0).min(chunk::WHOLE_CHUNK) };
        if let Some(chunk) = first.filter(|_| self.leaf.lists.is_empty()) {
            let runs = chunk.runs(&self.leaf, || Ok(file.clone())).ok();
            compressed.widest = runs.and_then(|runs| runs.runs.iter().map(|run| run.bytes).max()).unwrap_or(0);
            compressed = if runs.is_some_and(Runs::is_in_place) { CompressedSize::default() } else { compressed };
        } else if let Some(shape) =
            first.filter(|_| field.dtype.is_some()).and_then(|chunk| self.common_shape(chunk, file))
        {
            let outer = shape.len() - usize::from(self.leaf.cell.is_some());
            field.shape.iter_mut().zip(&shape[..outer]).for_each(|(axis, &len)| *axis = Some(len));
        }
        Ok(Stored { field, rows: Some(rows), row_bytes: bytes / rows.max(1), compressed, series: Box::new(self) })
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
        let pages = &pages[runs[run].pages.clone()];
        pages.iter().chain(dictionary).for_each(|page| _ = file.fetch(page.range.clone()));
        let pages = pages.iter().map(|page| page.read(file).map(Cow::into_owned)).collect::<Result<Vec<_>>>()?;
        let decoded = Decoded::new(&self.leaf, self.chunks[group].codec, file, (dictionary.as_ref(), &pages))?;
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

    fn byte_ranges<'a>(&'a self, row: u64, ahead: &mut Ahead<'a>) {
        let (group, row) = self.groups.locate(row);
        let (chunk, is_remote) = (&self.chunks[group], ahead.is_remote() && self.file.remote().is_some());
        let runs = chunk.known_runs().or_else(|| (is_remote && ahead.may_read()).then(|| self.runs(group).ok())?);
        let Some((runs, (run, row))) = runs.map(|runs| (runs, runs.rows.locate(row))) else { return };
        if let Some((offset, len)) = runs.known_places(run).map(|places| places.of(row)) {
            ahead.file(&self.file, offset, len);
        } else if is_remote {
            let pages = runs.pages[runs.runs[run].pages.clone()].iter().chain(&runs.dictionary);
            pages.for_each(|page| ahead.file(&self.file, page.range.start, page.range.end - page.range.start));
        }
    }

    fn block(&self, row: u64) -> Result<Option<Block>> {
        let (group, row) = self.groups.locate(row);
        let runs = self.chunks[group].stored_runs(&self.leaf, || self.file.for_scanning())?;
        let (run, within) = runs.rows.locate(row);
        let rows = runs.rows.range(run);
        Ok(Some(Block {
            id: block_number(group, run),
            run: rows.end - rows.start - within,
            bytes: runs.runs[run].bytes,
        }))
    }
}
