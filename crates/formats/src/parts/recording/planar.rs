//! Samples in records, each of which holds a stretch of one channel after another.

use std::ops::Range;
use std::sync::Arc;

use forebay_core::signal::{Picks, Rows};
use forebay_core::storage::{Region, prefetch};
use forebay_core::{Context, Result};

use super::decode::{Calibration, Encoding, decode};
use crate::parts::stream::Stream;

/// Bytes that are not needed are read along, up to this many, since that costs less than another call.
const BRIDGED: u64 = 1 << 10;
/// Pieces are gathered into one read up to this size, which the processor still caches when they are decoded.
const READ: u64 = 256 << 10;

/// One channel's part of each record.
#[derive(Clone, Copy)]
pub struct Lane {
    /// In bytes.
    pub offset: u64,
    pub samples: u64,
}

pub struct Planar {
    /// Which of the recording's files it lies in.
    pub file: usize,
    /// Where the first record starts.
    pub start: u64,
    /// The bytes of a record.
    pub pitch: u64,
    pub records: u64,
    pub lanes: Arc<[Lane]>,
    pub encoding: Encoding,
}

/// Neighbouring numbers of one channel.
struct Piece {
    bytes: Range<u64>,
    row: usize,
    column: usize,
}

impl Planar {
    /// Calls `each` with the file, the offset and the length of what holds `times`, out of `all`.
    pub fn places(&self, times: Range<u64>, all: u64, mut each: impl FnMut(usize, u64, u64)) {
        let (per_record, size) = ((all / self.records.max(1)).max(1), self.encoding.size() as u64);
        let records = times.start / per_record..times.end.div_ceil(per_record);
        if self.records > 1 {
            return each(
                self.file,
                self.start + records.start * self.pitch,
                (records.end - records.start) * self.pitch,
            );
        }
        let len = (times.end - times.start) * size;
        self.lanes.iter().for_each(|lane| each(self.file, self.start + lane.offset + times.start * size, len));
    }

    /// The lanes of a single record.
    pub fn even_lanes(channels: usize, samples: u64, encoding: Encoding) -> Arc<[Lane]> {
        (0..channels as u64)
            .map(|channel| Lane { offset: channel * samples * encoding.size() as u64, samples })
            .collect()
    }

    /// `channels` all have one rate.
    pub fn read(
        &self,
        (files, calibrations): (&[Stream], &[Calibration]),
        channels: &[usize],
        times: Range<u64>,
        mut to: Rows,
        cx: &mut Context,
    ) -> Result<()> {
        let (samples, size) = (self.lanes[channels[0]].samples, self.encoding.size() as u64);
        let records = times.start / samples..times.end.div_ceil(samples);
        let mut rows: Picks = (0..channels.len()).collect();
        rows.sort_unstable_by_key(|&row| channels[row]);
        // In the order of the file, counted from the first of these records.
        let pieces = records.clone().flat_map(|record| {
            let own = times.start.max(record * samples)..times.end.min((record + 1) * samples);
            let start = (record - records.start) * self.pitch + (own.start - record * samples) * size;
            let (len, column) = ((own.end - own.start) * size, (own.start - times.start) as usize);
            rows.iter().map(move |&row| {
                let start = start + self.lanes[channels[row]].offset;
                Piece { bytes: start..start + len, row, column }
            })
        });
        let write = |piece: &Piece, bytes: &[u8], first: u64, to: &mut Rows| {
            let bytes = &bytes[(piece.bytes.start - first) as usize..(piece.bytes.end - first) as usize];
            decode(bytes, self.encoding, calibrations[channels[piece.row]], to.at(piece.row, piece.column));
        };
        let place = (self.start + records.start * self.pitch, (records.end - records.start) * self.pitch);
        files[self.file].with(place, cx, |region, offset, cx| {
            region.check(offset, place.1)?;
            cx.advise(region, offset, place.1);
            let Some(bytes) = region.resident().map(|all| &all[offset as usize..]) else {
                return read_pieces(
                    (region, offset),
                    pieces,
                    |piece, bytes, first| write(piece, bytes, first, &mut to),
                    cx,
                );
            };
            // Each piece is fetched while the one before it is decoded.
            let mut waiting = None;
            pieces.for_each(|piece| {
                let stored = &bytes[piece.bytes.start as usize..piece.bytes.end as usize];
                prefetch(&stored[..stored.len().min(1024)]);
                to.prefetch(piece.row, piece.column, stored.len() / 2);
                waiting.replace(piece).inspect(|earlier| write(earlier, bytes, 0, &mut to));
            });
            waiting.inspect(|last| write(last, bytes, 0, &mut to));
            Ok(())
        })
    }
}

/// Reads `pieces` with few calls, and gives `write` each with some bytes that hold it, and the offset of those.
fn read_pieces(
    (region, offset): (&Region, u64),
    pieces: impl Iterator<Item = Piece>,
    mut write: impl FnMut(&Piece, &[u8], u64),
    cx: &mut Context,
) -> Result<()> {
    cx.with_own_scratch(|(bytes, group): &mut (Vec<u8>, Vec<Piece>), _| {
        let mut pieces = pieces.peekable();
        while let Some(first) = pieces.next() {
            let Range { start, mut end } = first.bytes;
            group.clear();
            group.push(first);
            while let Some(piece) = pieces.next_if(|next| next.bytes.start <= end + BRIDGED && end - start < READ) {
                end = piece.bytes.end;
                group.push(piece);
            }
            bytes.resize(bytes.len().max((end - start) as usize), 0);
            region.read_at(offset + start, &mut bytes[..(end - start) as usize])?;
            group.iter().for_each(|piece| write(piece, bytes, start));
        }
        Ok(())
    })
}
