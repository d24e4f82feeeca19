//! The rows of an array. The chunks that hold the same rows make a band, which is unpacked as one block.

use std::ops::Range;
use std::sync::Arc;

use forebay_core::storage::{Ahead, BlockCache, Blocks, EntryKind, Location, Region};
use forebay_core::{
    Block, CompressedSize, Context, Error, Field, Fingerprint, Kind, Output, Result, Value, byte_len, limits,
};

use super::codecs::Codec;
use super::metadata::Metadata;
use crate::parts::table::{Series, Stored};
use crate::parts::tensor::{Element, Tensor};

/// A shard, and its index.
type Shard = Option<(Region, Vec<u8>)>;

struct Chunks {
    folder: Location,
    metadata: Metadata,
    /// A band as it is kept. `None` for texts of any length.
    band: Option<Tensor>,
    /// The chunks along each axis.
    grid: Vec<usize>,
    band_bytes: u64,
    bands: Blocks<Region>,
    texts: Blocks<Vec<String>>,
    shards: Blocks<Shard>,
}

pub fn column(name: &str, folder: Location, metadata: Metadata) -> Result<Stored> {
    let Metadata { shape, chunk, element, is_swapped, .. } = &metadata;
    let size = element.as_ref().map_or(64, Element::size);
    byte_len(size, shape).and(byte_len(size, chunk))?;
    let rows = shape.first().zip(chunk.first()).map(|(all, own)| *own.min(all));
    let band_shape: Vec<_> = rows.into_iter().chain(shape.iter().skip(1).copied()).collect();
    let band = element.clone().map(|element| Tensor::dense(name, element, &band_shape, 0)).transpose()?;
    let band = band.map(|band| Tensor { swapped: *is_swapped && size > 1, ..band });
    let field = band.as_ref().map_or_else(|| Field::new(name, Kind::Text), |band| band.field(shape.len().min(1)));
    let grid: Vec<_> = shape.iter().zip(chunk).map(|(all, own)| all.div_ceil(*own)).collect();
    let (band_bytes, rows) = (byte_len(size, &band_shape)? as u64, rows.unwrap_or(1) as u64);
    // A band of one row serves no other sample.
    let compressed =
        (rows > 1).then(|| CompressedSize { bytes: band_bytes.saturating_mul(grid[0] as u64), widest: band_bytes });
    let (count, (bands, texts, shards)) = (shape.first().map(|&rows| rows as u64), Default::default());
    let series = Box::new(Chunks { folder, metadata, band, grid, band_bytes, bands, texts, shards });
    Ok(Stored {
        field,
        rows: count,
        row_bytes: band_bytes / rows.max(1),
        compressed: compressed.unwrap_or_default(),
        series,
    })
}

/// Copies a box of `lens` between two arrays, each with its strides.
fn copy_box(lens: &[usize], size: usize, (from, theirs): (&[u8], &[usize]), (to, ours): (&mut [u8], &[usize])) {
    match lens {
        [] => to[..size].copy_from_slice(&from[..size]),
        [len] if theirs[0] == size && ours[0] == size => to[..len * size].copy_from_slice(&from[..len * size]),
        [len] if size == 1 && theirs[0] > 0 => to
            .iter_mut()
            .step_by(ours[0])
            .zip(from.iter().step_by(theirs[0]))
            .take(*len)
            .for_each(|(to, from)| *to = *from),
        [len, rest @ ..] => {
            (0..*len).for_each(|at| {
                copy_box(rest, size, (&from[at * theirs[0]..], &theirs[1..]), (&mut to[at * ours[0]..], &ours[1..]))
            });
        }
    }
}

impl Chunks {
    fn rows(&self) -> u64 {
        self.metadata.chunk.first().map_or(1, |&rows| rows as u64)
    }

    /// The places in the grid of the chunks of `band`.
    fn of_band(&self, band: u64) -> impl Iterator<Item = Vec<usize>> {
        (0..self.grid.iter().skip(1).product()).map(move |mut number: usize| {
            let mut place = vec![band as usize; self.grid.len()];
            for (at, count) in place.iter_mut().zip(&self.grid).skip(1).rev() {
                (*at, number) = (number % count, number / count);
            }
            place
        })
    }

    fn file(&self, place: &[usize]) -> Location {
        let (lead, separator) = &self.metadata.naming;
        let parts: Vec<_> = Some(lead.clone())
            .filter(|lead| !lead.is_empty())
            .into_iter()
            .chain(place.iter().map(usize::to_string))
            .collect();
        self.folder.join(if parts.is_empty() { "0".to_owned() } else { parts.join(separator) })
    }

    /// The file of a chunk, and its stored bytes unless it was never written.
    fn stored(&self, place: &[usize], cx: &mut Context) -> (Location, Result<Option<Region>>) {
        let Some(sharding) = &self.metadata.sharding else { return (self.file(place), self.file(place).bytes()) };
        let outer: Vec<_> = place.iter().zip(&sharding.chunks).map(|(at, count)| at / count).collect();
        let within = place.iter().zip(&sharding.chunks).fold(0, |number, (at, count)| number * count + at % count);
        let (number, path) =
            (outer.iter().zip(&self.grid).fold(0, |number, (at, count)| number * count + at), self.file(&outer));
        let load = |_: &mut Context| {
            let Some(file) = path.bytes()? else { return Ok((None, 0)) };
            let len = byte_len(16, &sharding.chunks)? as u64 + 4 * u64::from(sharding.has_checksum);
            let index =
                file.get(if sharding.is_at_start { 0 } else { file.size().saturating_sub(len) }, len)?.into_owned();
            Ok((Some((file, if sharding.has_checksum { Codec::Crc32c.undo(index, None)? } else { index })), len))
        };
        let bytes = self.shards.get(number as u64, cx, load).and_then(|shard| {
            let Some((file, index)) = &*shard else { return Ok(None) };
            let [start, len] = [0, 1].map(|word| u64::from_le_bytes(index.as_chunks().0[2 * within + word]));
            (start != u64::MAX || len != u64::MAX).then(|| file.slice(start, len)).transpose()
        });
        (path, bytes)
    }

    fn unpacked(&self, place: &[usize], size: Option<u64>, cx: &mut Context) -> Result<Option<Vec<u8>>> {
        let (path, stored) = self.stored(place, cx);
        let unpack = |stored: Region| {
            limits::BUFFER_BYTES.check(stored.size())?;
            let mut codecs = self.metadata.codecs.iter().enumerate().rev();
            let bytes = codecs.try_fold(stored.head(u64::MAX)?.into_owned(), |bytes, (at, codec)| {
                codec.undo(bytes, size.filter(|_| at == 0))
            })?;
            if size.is_none_or(|size| size == bytes.len() as u64) {
                Ok(bytes)
            } else {
                Err(Error::damaged("the chunk has another size than its shape"))
            }
        };
        stored.and_then(|stored| stored.map(unpack).transpose()).map_err(|error| error.in_file(path))
    }

    fn unpack_band(&self, tensor: &Tensor, band: u64, cx: &mut Context) -> Result<Region> {
        let (Metadata { shape, chunk, order, fill, .. }, size) = (&self.metadata, tensor.element.size());
        let (mut theirs, mut step) = (vec![0; chunk.len()], size);
        order.iter().rev().for_each(|&axis| (theirs[axis], step) = (step, step * chunk[axis]));
        let ours: Vec<_> = tensor.strides.iter().map(|&stride| stride as usize).collect();
        let mut bytes = None;
        self.fetch(band, cx);
        for place in self.of_band(band) {
            let unpacked = match self.unpacked(&place, Some(step as u64), cx)? {
                Some(whole) if theirs == ours && self.grid.iter().skip(1).all(|&count| count == 1) => {
                    return Ok(Region::passing(whole));
                }
                unpacked => unpacked,
            };
            let to = match &mut bytes {
                Some(bytes) => bytes,
                None => bytes.insert(BlockCache::buffer(cx, self.band_bytes as usize)?),
            };
            let lens: Vec<_> =
                (0..place.len()).map(|axis| chunk[axis].min(shape[axis] - place[axis] * chunk[axis])).collect();
            let start: usize = (1..place.len()).map(|axis| place[axis] * chunk[axis] * ours[axis]).sum();
            let still = vec![0; place.len()];
            match &unpacked {
                Some(from) => copy_box(&lens, size, (from, &theirs), (&mut to[start..], &ours)),
                None => copy_box(&lens, size, (fill, &still), (&mut to[start..], &ours)),
            }
        }
        Ok(bytes.map_or_else(|| Region::passing(Vec::new()), Region::passing))
    }

    /// Has the chunks of `band` requested, if they are remote. Returns their bytes.
    fn fetch(&self, band: u64, cx: &mut Context) -> u64 {
        let fetch = |place: Vec<usize>| match self.metadata.sharding {
            None => self.file(&place).fetch(),
            Some(_) => self
                .stored(&place, cx)
                .1
                .ok()
                .flatten()
                .map_or(0, |bytes| bytes.fetch(0..bytes.size()).max(bytes.size())),
        };
        if self.folder.is_on_disk() { 0 } else { self.of_band(band).map(fetch).sum() }
    }

    /// The band that holds `row`, and where that row is in it.
    fn band(&self, tensor: &Tensor, row: u64, cx: &mut Context) -> Result<(Arc<Region>, u64)> {
        let (band, within) =
            (row / self.rows(), row % self.rows() * tensor.strides.first().map_or(0, |&stride| stride as u64));
        let unpack = |band, cx: &mut Context| self.unpack_band(tensor, band, cx).map(|bytes| (bytes, self.band_bytes));
        let next = |band: u64| Some(band + 1).filter(|&next| next < self.grid[0] as u64);
        Ok((
            if self.rows() == 1 {
                Arc::new(unpack(band, cx)?.0)
            } else {
                self.bands.get_in_turn(band, next, cx, unpack)?
            },
            within,
        ))
    }

    fn text(&self, row: u64, cx: &mut Context) -> Result<String> {
        let (band, bad) = (row / self.rows(), || Error::damaged("the texts of a chunk do not fit it"));
        let load = |cx: &mut Context| {
            let bytes = self.unpacked(&vec![band as usize; self.grid.len()], None, cx)?.unwrap_or_default();
            let (mut rest, mut texts) = (bytes.get(4..).unwrap_or_default(), Vec::new());
            while let Some((&len, after)) = rest.split_first_chunk() {
                let text;
                (text, rest) = after.split_at_checked(u32::from_le_bytes(len) as usize).ok_or_else(bad)?;
                texts.push(str::from_utf8(text).map_err(|_| bad())?.to_owned());
            }
            let len = (bytes.len() + 32 * texts.len()) as u64;
            if bytes.is_empty() || texts.len() as u64 == self.rows() { Ok((texts, len)) } else { Err(bad()) }
        };
        let text = self.texts.get(band, cx, load)?.get((row % self.rows()) as usize).cloned();
        Ok(text.unwrap_or_else(|| String::from_utf8_lossy(&self.metadata.fill).into_owned()))
    }
}

/// Tells `fingerprint` of every file below `folder`.
fn survey(folder: &Location, depth: u64, fingerprint: &mut Fingerprint) -> Result<()> {
    limits::NESTING.check(depth)?;
    let (entries, is_local) = (folder.list()?, folder.is_local());
    let mut entries: Vec<_> = entries.iter().collect();
    entries.sort_unstable_by_key(|(name, _)| *name);
    entries.into_iter().try_for_each(|(name, kind)| match folder.join(name) {
        inner if kind == EntryKind::Folder => survey(&inner, depth + 1, fingerprint),
        inner => inner.stamp().map(|stamp| fingerprint.file(&inner, stamp.unwrap_or_default(), is_local)),
    })
}

impl Series for Chunks {
    fn deliver(&self, row: u64, field: usize, out: &mut dyn Output, cx: &mut Context) -> Result<()> {
        let Some(tensor) = &self.band else { return out.put(field, Value::Text(self.text(row, cx)?), cx) };
        let (band, offset) = self.band(tensor, row, cx)?;
        tensor.deliver_from((&band, offset), tensor.shape.len().min(1), field, out, cx)
    }

    fn deliver_run(&self, rows: Range<u64>, out: &mut dyn Output, cx: &mut Context) -> Result<u64> {
        let Some(tensor @ &Tensor { element: Element::Number(dtype), swapped: false, .. }) =
            self.band.as_ref().filter(|own| own.shape.len() == 1)
        else {
            return Ok(0);
        };
        let ((band, offset), len) =
            (self.band(tensor, rows.start, cx)?, (rows.end - rows.start).min(self.rows() - rows.start % self.rows()));
        out.stored(0, (dtype, &[len as usize]), (&band, offset), cx).map(|()| len)
    }

    fn byte_ranges<'a>(&'a self, row: u64, ahead: &mut Ahead<'a>) {
        if ahead.is_remote() && !self.folder.is_on_disk() && (self.metadata.sharding.is_none() || ahead.may_read()) {
            ahead.fetch(|| self.fetch(row / self.rows(), &mut Context::default()));
        }
    }

    fn block(&self, row: u64) -> Result<Option<Block>> {
        Ok((self.rows() > 1).then(|| Block {
            id: row / self.rows(),
            run: self.rows() - row % self.rows(),
            bytes: self.band_bytes,
        }))
    }

    fn fingerprint(&self, fingerprint: &mut Fingerprint) -> Result<()> {
        fingerprint.step(&*self.folder);
        match survey(&self.folder, 0, fingerprint) {
            // A web server does not say which chunks it has.
            Err(error) if error.kind() == forebay_core::ErrorKind::Usage => fingerprint.is_opaque = true,
            surveyed => surveyed?,
        }
        Ok(())
    }
}
