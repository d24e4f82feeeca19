//! Samples in frames, each of which holds one number of every channel.

use std::ops::Range;

use bytemuck::{Pod, bytes_of, pod_read_unaligned};
use forebay_core::signal::{Picks, Rows};
use forebay_core::storage::prefetch;
use forebay_core::{Context, Result, Spans};
use wide::{f32x4, i16x8};

use super::decode::{Calibration, Encoding, decode};
use crate::parts::stream::Stream;

/// Frames are turned into rows this many at a time, or as many as have `READ` bytes.
const TILE: usize = 256;
const READ: usize = 128 << 10;
/// The bytes of a row of a tile: no power of two, or the rows would compete for the same places in the cache.
const ROW: usize = TILE * 8 + 64;
/// The bytes of a vector register.
const VECTOR: usize = 16;

/// Buffers of frames that are all alike and evenly spaced.
pub struct Buffers {
    /// Which of the recording's files they lie in.
    pub file: usize,
    pub start: u64,
    /// The bytes from the start of one to that of the next.
    pub pitch: u64,
    pub count: u64,
    /// The frames in each.
    pub frames: u64,
    /// `None` for zeros that are not stored.
    pub encoding: Option<Encoding>,
}

pub struct Interleaved {
    runs: Vec<Buffers>,
    /// The frames of each run.
    pub spans: Spans,
}

/// Neighbouring channels of some frames, a row for each.
type Tile = [[u8; ROW]; 8];

/// Copies the `N` channels that start `offset` bytes into each frame to `tile`, in squares of `N` frames. Returns the
/// number of frames that it did.
#[inline(always)]
fn turn_squares<V: Pod, const N: usize>(
    (frames, frame, offset): (&[u8], usize, usize),
    transpose: impl Fn([V; N]) -> [V; N],
    tile: &mut Tile,
) -> usize {
    for (square, column) in frames.chunks_exact(frame * N).zip((0..TILE * 8).step_by(VECTOR)) {
        let turned = transpose(std::array::from_fn(|i| pod_read_unaligned(&square[i * frame + offset..][..VECTOR])));
        tile.iter_mut()
            .zip(&turned)
            .for_each(|(row, vector)| row[column..][..VECTOR].copy_from_slice(bytes_of(vector)));
    }
    frames.len() / (frame * N) * N
}

/// Copies `channels`, with numbers of `SIZE` bytes, from `frames` of `frame` bytes to the rows of `tile`.
fn turn<const SIZE: usize>((frames, frame): (&[u8], usize), channels: Range<usize>, tile: &mut Tile) {
    let place = (frames, frame, channels.start * SIZE);
    let done = match (SIZE, channels.len()) {
        (2, 8) => turn_squares(place, i16x8::transpose, tile),
        (4, 4) => turn_squares(place, f32x4::transpose, tile),
        _ => 0,
    };
    for (row, channel) in tile.iter_mut().zip(channels) {
        for (to, frame) in
            row.as_chunks_mut::<SIZE>().0[done..].iter_mut().zip(frames[done * frame..].chunks_exact(frame))
        {
            *to = frame.as_chunks().0[channel];
        }
    }
}

struct Scratch {
    bytes: Vec<u8>,
    tile: Tile,
}

impl Default for Scratch {
    fn default() -> Self {
        Self { bytes: Vec::new(), tile: [[0; ROW]; 8] }
    }
}

/// Writes `channels` of `frames`. `rows` are their positions in `channels`, in the order of the frame. Meanwhile
/// the bytes that come `next` are fetched, which nothing has done for the first.
fn spread(
    (frames, next, is_first): (&[u8], &[u8], bool),
    (encoding, calibrations): (Encoding, &[Calibration]),
    (channels, rows): (&[usize], &[usize]),
    tile: &mut Tile,
    mut to: Rows,
) {
    #[cfg(target_arch = "x86_64")]
    if to.single().is_some_and(|to| super::avx2::spread((frames, next), (encoding, calibrations), (channels, rows), to))
    {
        return;
    }
    prefetch(if is_first { frames } else { &[] });
    let (size, all) = (encoding.size(), calibrations.len());
    let (width, frame, mut turned) = (if size == 8 { 1 } else { all.min(VECTOR / size) }, all * size, 0..0);
    let mut next = next.chunks(next.len().div_ceil(rows.len()).max(1));
    for (i, (row, channel)) in rows.iter().map(|&row| (row, channels[row])).enumerate() {
        prefetch(next.next().unwrap_or_default());
        rows.get(i + 1).inspect(|&&later| to.prefetch(later, 0, frames.len() / frame));
        if !turned.contains(&channel) {
            turned = channel.min(all - width)..(channel + width).min(all);
            match size {
                2 => turn::<2>((frames, frame), turned.clone(), tile),
                4 => turn::<4>((frames, frame), turned.clone(), tile),
                _ => turn::<8>((frames, frame), turned.clone(), tile),
            }
        }
        decode(&tile[channel - turned.start][..frames.len() / all], encoding, calibrations[channel], to.at(row, 0));
    }
}

impl Interleaved {
    /// Calls `each` with the file, the offset and the length of what holds `times`.
    pub fn places(&self, times: Range<u64>, channels: u64, mut each: impl FnMut(usize, u64, u64)) {
        for run in self.spans.locate(times.start).0..=self.spans.locate(times.end - 1).0 {
            let (Buffers { file, start, pitch, frames, encoding, .. }, own) = (&self.runs[run], self.spans.range(run));
            let Some(frame) = encoding.filter(|_| !own.is_empty()).map(|own| own.size() as u64 * channels) else {
                continue;
            };
            let place = |time: u64| start + (time - own.start) / frames * pitch + (time - own.start) % frames * frame;
            let (first, last) = (place(times.start.max(own.start)), place(times.end.min(own.end) - 1));
            each(*file, first, last + frame - first);
        }
    }

    /// No run has numbers of three bytes.
    pub fn new(runs: Vec<Buffers>) -> Self {
        Self { spans: Spans::of(runs.iter().map(|run| run.count.saturating_mul(run.frames))), runs }
    }

    pub fn read(
        &self,
        (files, calibrations): (&[Stream], &[Calibration]),
        channels: &[usize],
        times: Range<u64>,
        mut to: Rows,
        cx: &mut Context,
    ) -> Result<()> {
        let mut rows: Picks = (0..channels.len()).collect();
        rows.sort_unstable_by_key(|&row| channels[row]);
        cx.with_own_scratch(|Scratch { bytes, tile }: &mut Scratch, cx| {
            let mut time = times.start;
            while time < times.end {
                let (run, within) = self.spans.locate(time);
                let Buffers { file, start, pitch, frames, encoding, .. } = self.runs[run];
                let (mut to, left) =
                    (to.from(0, (time - times.start) as usize), (frames - within % frames).min(times.end - time));
                let Some(encoding) = encoding else {
                    rows.iter().for_each(|&row| to.at(row, 0).fill((0..left).map(|_| 0.0)));
                    time += left;
                    continue;
                };
                let frame = calibrations.len() * encoding.size();
                let count = (left as usize).min((READ / frame).max(8));
                let (offset, len) = (start + within / frames * pitch + within % frames * frame as u64, count * frame);
                files[file].with((offset, len as u64), cx, |region, offset, cx| {
                    region.check(offset, len as u64)?;
                    cx.advise(region, offset, len as u64);
                    let stored = match region.resident() {
                        Some(all) => &all[offset as usize..],
                        None => {
                            bytes.resize(bytes.len().max(len), 0);
                            region.read_at(offset, &mut bytes[..len]).map(|()| &bytes[..len])?
                        }
                    };
                    // The next buffer usually follows at once.
                    let wanted = &stored[..stored.len().min((times.end - time) as usize * frame)];
                    for (frames, column) in stored[..len].chunks(TILE * frame).zip((0..).step_by(TILE)) {
                        let next = &wanted[column * frame + frames.len()..];
                        let frames =
                            (frames, &next[..next.len().min(TILE * frame)], time == times.start && column == 0);
                        spread(frames, (encoding, calibrations), (channels, &rows), tile, to.from(0, column));
                    }
                    Ok(())
                })?;
                time += count as u64;
            }
            Ok(())
        })
    }
}
