//! Chunked datasets. The chunks that hold the same rows make a band, which is unpacked as one block.

use std::sync::Arc;

use forebay_core::storage::{BlockCache, Blocks, Region};
use forebay_core::{Block, CompressedSize, Context, Error, Result, byte_len, limits};
use hdf5_reader::btree_v1::{self, BTreeV1Key};
use hdf5_reader::chunk_index::{self, ChunkEntry};
use hdf5_reader::messages::layout::ChunkIndexing;
use hdf5_reader::{Dataset, Hdf5File, extensible_array, fixed_array};

use super::filters::Filters;
use super::unreadable;

#[derive(Clone, Copy)]
struct Chunk {
    /// Its place in the grid, in C order.
    number: u64,
    offset: u64,
    size: u64,
    skipped: u32,
}

pub struct Chunks {
    /// The dataset's axes and a chunk's, each with the bytes of an element as a last one.
    shape: Vec<usize>,
    chunk: Vec<usize>,
    /// The chunks along each axis.
    grid: Vec<usize>,
    row_bytes: usize,
    chunk_bytes: usize,
    /// Those that were written, by number.
    stored: Vec<Chunk>,
    filters: Filters,
    /// What all other elements are. Empty for zeros.
    fill: Vec<u8>,
    bands: Blocks<Region>,
}

/// The entries of a dataset's index of chunks.
pub fn entries(
    (file, dataset): (&Hdf5File, &Dataset),
    (address, chunk, indexing): (u64, &[u32], Option<&ChunkIndexing>),
    element: usize,
) -> Result<Vec<ChunkEntry>> {
    let (storage, offsets, lengths) = (file.storage(), file.superblock().offset_size, file.superblock().length_size);
    let (shape, rank) = (dataset.shape(), chunk.len());
    // Indexes of a fixed size are laid out for the largest shape that the dataset may take.
    let largest = dataset.max_dims().filter(|largest| !largest.contains(&u64::MAX)).unwrap_or(shape);
    let of_leaf = |(key, address)| match key {
        BTreeV1Key::RawData { chunk_size, filter_mask, offsets } => {
            Some(ChunkEntry { address, size: chunk_size.into(), filter_mask, offsets })
        }
        BTreeV1Key::Group { .. } => None,
    };
    let entries = match indexing {
        None => btree_v1::collect_btree_v1_leaves_storage(
            storage,
            address,
            offsets,
            lengths,
            Some(rank as u32),
            chunk,
            None,
        )
        .map(|leaves| leaves.into_iter().filter_map(of_leaf).collect()),
        Some(&ChunkIndexing::SingleChunk { filtered_size, filters }) => {
            Ok(vec![chunk_index::single_chunk_entry(address, filtered_size, filters, rank)])
        }
        Some(ChunkIndexing::BTreeV2) => {
            chunk_index::collect_v2_chunk_entries_storage(storage, address, offsets, lengths, rank as u32, chunk, None)
        }
        Some(ChunkIndexing::Implicit) => {
            chunk_index::collect_implicit_chunk_entries(address, largest, chunk, element, None, storage.len())
        }
        Some(ChunkIndexing::FixedArray { .. }) => fixed_array::collect_fixed_array_chunk_entries_storage(
            storage, address, offsets, lengths, largest, chunk, None,
        ),
        Some(ChunkIndexing::ExtensibleArray { .. }) => {
            extensible_array::collect_extensible_array_chunk_entries_storage(
                storage,
                address,
                offsets,
                lengths,
                shape,
                dataset.max_dims(),
                chunk,
                None,
            )
        }
    };
    entries.map_err(unreadable)
}

impl Chunks {
    /// `shape` and `chunk` end in the bytes of an element. Addresses in `entries` count from `base`.
    pub fn new(
        (shape, chunk): (Vec<usize>, Vec<usize>),
        (entries, base): (Vec<ChunkEntry>, u64),
        filters: Filters,
        fill: Vec<u8>,
    ) -> Result<Self> {
        if chunk.len() != shape.len() || chunk.contains(&0) {
            return Err(Error::damaged("the shape of its chunks does not fit it"));
        }
        let grid: Vec<_> = shape.iter().zip(&chunk).map(|(len, step)| len.div_ceil(*step)).collect();
        let (row_bytes, chunk_bytes) = (byte_len(1, &shape[1..])?, byte_len(1, &chunk)?);
        byte_len(row_bytes.max(1), &chunk[..1])?;
        let mut stored = Vec::with_capacity(entries.len());
        // A dataset that was shrunk can keep chunks beyond its end.
        for entry in entries.iter().filter(|entry| entry.offsets.iter().zip(&shape).all(|(&at, &len)| at < len as u64))
        {
            let along = entry.offsets.iter().zip(&chunk).zip(&grid).take(shape.len() - 1);
            let number = along.fold(0, |number, ((at, &step), &count)| number * count as u64 + at / step as u64);
            let size = if filters.is_empty() { chunk_bytes as u64 } else { entry.size };
            stored.push(Chunk { number, offset: base.saturating_add(entry.address), size, skipped: entry.filter_mask });
        }
        stored.sort_unstable_by_key(|chunk| chunk.number);
        if stored.windows(2).any(|pair| pair[0].number == pair[1].number) {
            return Err(Error::damaged("its index lists a chunk twice"));
        }
        let fill = if fill.iter().all(|&byte| byte == 0) { Vec::new() } else { fill };
        Ok(Self { shape, chunk, grid, row_bytes, chunk_bytes, stored, filters, fill, bands: Blocks::default() })
    }

    fn has_whole_rows(&self) -> bool {
        self.chunk[1..] == self.shape[1..]
    }

    fn is_read_in_place(&self) -> bool {
        self.filters.is_empty() && self.has_whole_rows()
    }

    /// The rows of a band. A lone chunk may be far longer than the dataset.
    fn band_rows(&self) -> usize {
        if self.has_whole_rows() { self.chunk[0] } else { self.chunk[0].min(self.shape[0]) }
    }

    pub fn compressed(&self) -> CompressedSize {
        if self.is_read_in_place() || self.chunk[0] == 1 {
            return CompressedSize::default();
        }
        let widest = (self.band_rows() * self.row_bytes) as u64;
        CompressedSize { bytes: widest.saturating_mul(self.grid[0] as u64), widest }
    }

    pub fn block(&self, row: u64) -> Option<Block> {
        let (rows, bytes) = (self.chunk[0] as u64, self.compressed().widest);
        (bytes > 0).then_some(Block { id: row / rows, run: rows - row % rows, bytes })
    }

    /// The rows of its band from `row` on.
    pub fn rows_from(&self, row: u64) -> u64 {
        self.chunk[0] as u64 - row % self.chunk[0] as u64
    }

    /// The written chunks of `band`.
    #[inline]
    fn of_band(&self, band: u64) -> &[Chunk] {
        let count = self.grid[1..].iter().product::<usize>() as u64;
        if self.stored.len() as u64 == count * self.grid[0] as u64 {
            return &self.stored[(band * count) as usize..][..count as usize];
        }
        let start = |band: u64| self.stored.partition_point(|chunk| chunk.number < band * count);
        &self.stored[start(band)..start(band + 1)]
    }

    /// Where `row` is in the file, if it lies there as it is.
    #[inline]
    pub fn in_place(&self, row: u64) -> Option<u64> {
        let rows = self.chunk[0] as u64;
        let chunk = self.is_read_in_place().then(|| self.of_band(row / rows).first())??;
        Some(chunk.offset.saturating_add(row % rows * self.row_bytes as u64))
    }

    /// Calls `each` with the offset and the length of what is read for `row`: for no other, unless it `shares`.
    #[inline]
    pub fn places(&self, (row, shares): (u64, bool), mut each: impl FnMut(u64, u64)) {
        match self.in_place(row) {
            Some(offset) => each(offset, self.row_bytes as u64),
            None if self.chunk[0] == 1 || shares => {
                self.of_band(row / self.chunk[0] as u64).iter().for_each(|chunk| each(chunk.offset, chunk.size));
            }
            None => {}
        }
    }

    /// The band that holds `row`, and where that row is in it.
    pub fn band(&self, row: u64, file: &Region, cx: &mut Context) -> Result<(Arc<Region>, u64)> {
        let (band, within) = (row / self.chunk[0] as u64, row % self.chunk[0] as u64);
        let next = |band: u64| Some(band + 1).filter(|&next| next < self.grid[0] as u64);
        let unpack = |band, cx: &mut Context| {
            let chunks = self.of_band(band);
            let packed = chunks.iter().map(|chunk| chunk.size.min(file.size())).fold(0, u64::saturating_add);
            limits::check_unpacking(packed, (chunks.len() as u64).saturating_mul(self.chunk_bytes as u64))?;
            let mut bytes = BlockCache::buffer(cx, self.band_rows() * self.row_bytes)?;
            self.unpack(band, file, &mut bytes)?;
            let len = bytes.len() as u64;
            Ok((Region::passing(bytes), len))
        };
        // A band of one row serves no other sample.
        let bytes = if self.chunk[0] == 1 {
            Arc::new(unpack(band, cx)?.0)
        } else {
            self.bands.get_in_turn(band, next, cx, unpack)?
        };
        Ok((bytes, within * self.row_bytes as u64))
    }

    fn unpack(&self, band: u64, file: &Region, to: &mut [u8]) -> Result<()> {
        let chunks = self.of_band(band);
        chunks.iter().for_each(|chunk| _ = file.fetch(chunk.offset..chunk.offset.saturating_add(chunk.size)));
        let undo =
            |chunk: &Chunk, to: &mut [u8]| self.filters.undo(&file.get(chunk.offset, chunk.size)?, chunk.skipped, to);
        if let ([chunk], true) = (chunks, self.has_whole_rows()) {
            return undo(chunk, to);
        }
        if chunks.len() < self.grid[1..].iter().product() {
            match &self.fill[..] {
                [] => to.fill(0),
                fill => to.iter_mut().zip(fill.iter().cycle()).for_each(|(to, byte)| *to = *byte),
            }
        }
        let mut unpacked = forebay_core::Buffer::zeroed(if chunks.is_empty() { 0 } else { self.chunk_bytes })?;
        for chunk in chunks {
            undo(chunk, &mut unpacked)?;
            let (mut corner, mut rest) = (vec![0; self.shape.len()], chunk.number as usize);
            for axis in (1..self.shape.len()).rev() {
                (corner[axis], rest) = (rest % self.grid[axis] * self.chunk[axis], rest / self.grid[axis]);
            }
            // Inner axes that a chunk spans whole are copied as one.
            let split = (1..self.shape.len()).rfind(|&axis| self.chunk[axis] != self.shape[axis]).unwrap_or(1);
            let rows =
                unpacked.chunks_exact(self.chunk_bytes / self.chunk[0]).zip(to.chunks_exact_mut(self.row_bytes.max(1)));
            let axes: Vec<_> = (1..=split).map(|axis| (self.chunk[axis], self.shape[axis], corner[axis])).collect();
            Scatter::new(&axes, self.shape[split + 1..].iter().product()).copy(rows);
        }
        Ok(())
    }
}

/// The runs of bytes that one row of a chunk gives to one row of the dataset.
struct Scatter {
    /// Where each starts in the one and in the other.
    starts: Vec<(usize, usize)>,
    len: usize,
}

impl Scatter {
    /// For each axis: its length in the chunk and in the dataset, and where the chunk starts. A step of the last takes
    /// `unit` bytes.
    fn new(axes: &[(usize, usize, usize)], unit: usize) -> Self {
        let mut starts = vec![(0, 0)];
        let mut len = 0;
        for (axis, &(own, all, corner)) in axes.iter().enumerate() {
            len = own.min(all - corner);
            let steps = if axis + 1 == axes.len() { 1 } else { len };
            starts = starts
                .iter()
                .flat_map(|&(from, to)| (0..steps).map(move |i| (from * own + i, to * all + corner + i)))
                .collect();
        }
        Self { starts: starts.into_iter().map(|(from, to)| (from * unit, to * unit)).collect(), len: len * unit }
    }

    fn copy<'a>(&self, rows: impl Iterator<Item = (&'a [u8], &'a mut [u8])>) {
        #[inline(always)]
        fn row(starts: &[(usize, usize)], len: usize, from: &[u8], to: &mut [u8]) {
            starts.iter().for_each(|&(a, b)| to[b..][..len].copy_from_slice(&from[a..][..len]));
        }
        // Constant sizes turn each copy into one load and one store.
        for (from, to) in rows {
            match self.len {
                1 => row(&self.starts, 1, from, to),
                4 => row(&self.starts, 4, from, to),
                len => row(&self.starts, len, from, to),
            }
        }
    }
}
