//! Writing HDF5: a dataset for each field, in one pass and in bounded memory, also for cells of varying length.

mod messages;

use forebay_core::storage::local::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

use forebay_core::{DType, parallel};
use messages::Child;

use crate::parts::manifest::{self, CellEncoding, Entry, Manifest};
use crate::parts::sink::{Compression, Extent, Flags, Row, Sink, Strip};

/// A chunk has as many rows as fit in this, and at least one. Small chunks keep an exact shuffle cheap.
const CHUNK_BYTES: usize = 64 << 10;
/// The least size of a heap's collection.
const COLLECTION_BYTES: usize = 4096;

pub fn holds(dtype: DType) -> bool {
    messages::number(dtype).is_some()
}

enum Data {
    /// The rows, or the references to the cells.
    Contiguous(Extent),
    /// The rows of a chunk, those not yet in one, and the chunks so far.
    Chunked(usize, Vec<u8>, Vec<Child>),
}

struct Column {
    /// Zero for cells of varying length.
    row_bytes: usize,
    data: Data,
    flags: Flags,
}

/// The end of the file, to which all is added whose size was not known at the start.
struct Tail {
    file: File,
    strip: Strip,
    /// The objects of the collection that comes next, and their count.
    collection: (Vec<u8>, u16),
}

impl Tail {
    /// Writes `bytes`, and returns their address.
    fn add(&mut self, bytes: &[u8]) -> io::Result<u64> {
        self.close_collection()?;
        let address = self.strip.end();
        self.strip.write(&self.file, bytes).map(|()| address)
    }

    /// Completes `extent`, here if it has no place yet. Returns where it lies.
    fn complete(&mut self, extent: Extent) -> io::Result<std::ops::Range<u64>> {
        let end = self.add(&[])?;
        let place = extent.finish(&self.file, end.next_multiple_of(64))?;
        if place.end > end {
            self.strip.flush(&self.file)?;
            self.strip = Strip::new(place.end, 1);
        }
        Ok(place)
    }

    /// Puts `cell` in a heap, and returns the reference to it.
    fn add_cell(&mut self, cell: &[u8]) -> io::Result<[u8; 16]> {
        let len = u32::try_from(cell.len()).map_err(|_| io::Error::other("HDF5 holds no cell of 4 GB or more"))?;
        // A large cell comes first in its collection, where it is found at once.
        if self.collection.0.len() + cell.len() + 32 > COLLECTION_BYTES {
            self.close_collection()?;
        }
        let (objects, count) = &mut self.collection;
        *count += 1;
        objects.extend([u64::from(*count), len.into()].map(u64::to_le_bytes).as_flattened());
        objects.extend_from_slice(cell);
        objects.resize(objects.len().next_multiple_of(8), 0);
        Ok((u128::from(len) | u128::from(self.strip.end()) << 32 | u128::from(*count) << 96).to_le_bytes())
    }

    fn close_collection(&mut self) -> io::Result<()> {
        let (objects, count @ 1..) = &mut self.collection else { return Ok(()) };
        let size = COLLECTION_BYTES.max(16 + objects.len());
        // Object 0 is the free space, where there is room for its header.
        objects.extend([0, (size - 16 - objects.len()) as u64].map(u64::to_le_bytes).as_flattened());
        objects.resize(size - 16, 0);
        self.strip.write(&self.file, &[&b"GCOL\x01\0\0\0"[..], &(size as u64).to_le_bytes()].concat())?;
        self.strip.write(&self.file, objects)?;
        objects.clear();
        *count = 0;
        Ok(())
    }
}

struct Writer {
    tail: Tail,
    compression: Compression,
    columns: Vec<Column>,
}

pub fn create(path: &Path, compression: Compression, manifest: &Manifest) -> io::Result<Box<dyn Sink>> {
    let (mut end, strips) = (messages::SUPERBLOCK_BYTES, manifest.fields.len() + 1);
    let column = |entry: &Entry| {
        let data = match entry.row_bytes() {
            bytes @ 1..0x7FFF_FFFF if compression != Compression::None => {
                Data::Chunked((CHUNK_BYTES / bytes).clamp(1, manifest.samples.max(1) as usize), Vec::new(), Vec::new())
            }
            _ if manifest.samples == Manifest::UNCOUNTED => Data::Contiguous(Extent::new(None, path, strips)?),
            bytes => {
                let start = end.next_multiple_of(64);
                end = start + manifest.samples * if bytes == 0 { 16 } else { bytes as u64 };
                Data::Contiguous(Extent::new(Some(start), path, strips)?)
            }
        };
        Ok(Column { row_bytes: entry.row_bytes(), data, flags: Flags::default() })
    };
    let columns = manifest.fields.iter().map(column).collect::<io::Result<_>>()?;
    let tail = Tail { file: File::create(path)?, strip: Strip::new(end, strips), collection: Default::default() };
    Ok(Box::new(Writer { tail, compression, columns }))
}

/// `None` where it would not shrink.
fn compress(chunk: &[u8], compression: Compression) -> Option<Vec<u8>> {
    if compression == Compression::Lzf {
        return lzf::compress(chunk).ok();
    }
    let mut packed = vec![0; chunk.len()];
    let len = libdeflater::Compressor::default().zlib_compress(chunk, &mut packed).ok()?;
    packed.truncate(len);
    Some(packed)
}

impl Writer {
    /// Writes the chunks that are full; at the end, the others too.
    fn write_chunks(&mut self, is_end: bool) -> io::Result<()> {
        for Column { row_bytes, data, .. } in &mut self.columns {
            let Data::Chunked(rows, pending, children) = data else { continue };
            if is_end {
                // HDF5 refuses a chunk that is larger than its dataset.
                *rows = if children.is_empty() { (*rows).min(pending.len() / *row_bytes).max(1) } else { *rows };
            }
            let (bytes, compression) = (*rows * *row_bytes, self.compression);
            if is_end {
                pending.resize(pending.len().next_multiple_of(bytes), 0);
            }
            let packed = parallel::map(pending.chunks_exact(bytes), |chunk| Ok((chunk, compress(chunk, compression))));
            for (chunk, packed) in packed.map_err(io::Error::other)? {
                let (stored, first_row) = (packed.as_deref().unwrap_or(chunk), (children.len() * *rows) as u64);
                children.push(Child {
                    first_row,
                    address: self.tail.add(stored)?,
                    size: stored.len() as u32,
                    is_unfiltered: packed.is_none(),
                });
            }
            pending.drain(..pending.len() / bytes * bytes);
        }
        Ok(())
    }
}

impl Sink for Writer {
    fn append(&mut self, rows: Vec<Row>) -> io::Result<()> {
        for (column, cell) in rows.iter().flat_map(|row| row.iter().enumerate()) {
            let (Column { row_bytes, data, flags }, cell) = (&mut self.columns[column], cell.as_deref());
            flags.push(cell.is_none());
            match (data, *row_bytes) {
                (Data::Contiguous(extent), 0) => {
                    let reference =
                        cell.filter(|cell| !cell.is_empty()).map_or(Ok([0; 16]), |cell| self.tail.add_cell(cell))?;
                    extent.write(&self.tail.file, Some(&reference), 0)?;
                }
                (Data::Contiguous(extent), bytes) => extent.write(&self.tail.file, cell, bytes)?,
                (Data::Chunked(_, pending, _), bytes) => match cell {
                    Some(cell) => pending.extend_from_slice(cell),
                    None => pending.resize(pending.len() + bytes, 0),
                },
            }
        }
        self.write_chunks(false)
    }

    fn finish(mut self: Box<Self>, manifest: &Manifest) -> io::Result<()> {
        self.write_chunks(true)?;
        let (Self { mut tail, compression, columns }, rows, mut links) = (*self, manifest.samples, Vec::new());
        for (entry, Column { data, flags, .. }) in manifest.fields.iter().zip(columns) {
            let (dtype, row) = entry.stored_layout().unzip();
            let shape: Vec<_> = [rows].into_iter().chain(row.into_iter().flatten().map(|len| len as u64)).collect();
            let layout = match data {
                Data::Contiguous(extent) => {
                    let place = tail.complete(extent)?;
                    messages::contiguous(place.start, place.end - place.start)
                }
                Data::Chunked(chunk_rows, _, children) => {
                    let extent = (shape.len(), (children.len() * chunk_rows) as u64);
                    let (index, root) = messages::chunk_index(children, extent, tail.add(&[])?);
                    tail.add(&index)?;
                    let chunk = [&[chunk_rows as u64], &shape[1..], &[dtype.map_or(1, DType::size) as u64]].concat();
                    messages::chunked(root, &chunk, compression)
                }
            };
            let kind = dtype.and_then(messages::number).unwrap_or_else(|| {
                messages::varying(matches!(entry.encoding, CellEncoding::Text | CellEncoding::Json))
            });
            links.push((entry.stored.clone(), tail.add(&messages::dataset(&shape, kind, layout))?));
            if entry.missing {
                let (kind, layout) = (
                    messages::number(DType::Bool).unwrap_or_default(),
                    messages::contiguous(tail.add(&flags.into_bytes())?, rows),
                );
                links.push((entry.flags_name(), tail.add(&messages::dataset(&[rows], kind, layout))?));
            }
        }
        let note = tail.add_cell(manifest.to_json().as_bytes())?;
        let root = tail.add(&messages::group(&links, (manifest::NAME, note)))?;
        tail.strip.flush(&tail.file)?;
        tail.file.write_all_at(&messages::superblock(root, tail.strip.end()), 0)
    }
}
