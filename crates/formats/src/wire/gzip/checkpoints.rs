//! Random access to gzip and zlib streams. One pass notes, every megabyte or so, what is needed to start there.

use crate::wire::u64s;
use forebay_core::storage::Region;
use forebay_core::{Error, Result, Spans, limits};

use super::inflate::Inflater;

/// The least distance between checkpoints. Orders depend on it.
const SPAN: u64 = 1 << 20;
/// Large files have wider spans, so that the windows take no more than a few hundred megabytes.
const MOST_SPANS: u64 = 4096;
/// A checkpoint is its position in the file in bits, the end of its window, and its span's length and checksum.
pub const WORDS: usize = 4;
/// In the place of a position, says that the window is the span itself, under zstd.
pub const REPACKED: u64 = u64::MAX;

pub fn recognises(head: &[u8]) -> bool {
    match *head {
        [0x1F, 0x8B, 8, ..] => true,
        [method, flags, ..] => method & 0x8F == 8 && u16::from_be_bytes([method, flags]).is_multiple_of(31),
        _ => false,
    }
}

/// Up to `len` bytes from the start of what a compressed file holds.
pub fn inflated_head(file: &Region, len: usize) -> Option<Vec<u8>> {
    let packed = recognises(&file.head(3).ok()?).then(|| file.head(len.max(16 << 10) as u64).ok())??;
    let (mut inflater, mut head, mut read, mut written) = (Inflater::wrapped().ok()?, vec![0; len], 0, 0);
    while written < len
        && let Ok(progress) = inflater.run(&packed[read..], &mut head[written..])
        && progress.read + progress.written > 0
    {
        (read, written) = (read + progress.read, written + progress.written);
    }
    head.truncate(written);
    Some(head)
}

/// Inflates a file from end to end, and notes checkpoints on the way.
pub struct Indexer {
    file: Region,
    /// `None` between the members of a gzip file.
    inflater: Option<Inflater>,
    /// Compressed bytes from `position` on, after the first `used`.
    input: (Vec<u8>, usize),
    position: u64,
    inflated: u64,
    points: Vec<[u64; WORDS]>,
    needs_point: bool,
    windows: Vec<u8>,
    sum: crc32fast::Hasher,
}

impl Indexer {
    pub fn new(file: Region) -> Self {
        let (input, points, windows) = Default::default();
        let sum = Default::default();
        Self { file, inflater: None, input, position: 0, inflated: 0, points, needs_point: true, windows, sum }
    }

    /// Fills some of `to`, and returns how much. Zero is the end.
    pub fn read(&mut self, to: &mut [u8]) -> Result<usize> {
        loop {
            if self.input.1 == self.input.0.len() {
                let len = (self.file.size() - self.position).min(256 << 10);
                self.input = (self.file.get(self.position, len)?.into_owned(), 0);
            }
            let input = &self.input.0[self.input.1..];
            let Some(inflater) = &mut self.inflater else {
                match input.iter().take_while(|&&byte| byte == 0).count() {
                    0 if input.is_empty() => return Ok(0),
                    0 => (self.inflater, self.needs_point) = (Some(Inflater::wrapped()?), true),
                    padding => (self.input.1, self.position) = (self.input.1 + padding, self.position + padding as u64),
                }
                continue;
            };
            let progress = inflater.run(input, to)?;
            if input.is_empty() && progress.written == 0 && !progress.is_end {
                return Err(Error::damaged("the compressed stream ends early"));
            }
            (self.input.1, self.position) = (self.input.1 + progress.read, self.position + progress.read as u64);
            self.inflated += progress.written as u64;
            limits::check_unpacking(self.position, self.inflated)?;
            if let Some([_, _, len, sum]) = self.points.last_mut().filter(|_| progress.written > 0) {
                self.sum.update(&to[..progress.written]);
                (*len, *sum) = (*len + progress.written as u64, self.sum.clone().finalize().into());
                self.needs_point |= *len >= SPAN.max(self.file.size() / MOST_SPANS);
            }
            if progress.is_end {
                self.inflater = None;
            } else if let Some(bits) = progress.boundary.filter(|_| self.needs_point) {
                self.windows.extend(inflater.window()?);
                self.points.push([self.position * 8 - u64::from(bits), self.windows.len() as u64, 0, 0]);
                (self.needs_point, self.sum) = (false, Default::default());
            }
            if progress.written > 0 {
                return Ok(progress.written);
            }
        }
    }

    /// The sections for [`Checkpoints::new`].
    pub fn finish(self) -> [Vec<u8>; 2] {
        [u64s::pack(self.points.into_iter().flatten()), self.windows]
    }
}

/// The places where inflating can start.
pub struct Checkpoints {
    /// The inflated bytes from each to the next.
    pub spans: Spans,
    points: Region,
    windows: Region,
}

impl Checkpoints {
    /// `None` for a file that is not compressed.
    pub fn new(points: Region, windows: Region) -> Option<Self> {
        let count = points.size() as usize / (8 * WORDS);
        let spans = Spans::of((0..count).map(|span| u64s::at::<WORDS>(&points, span * WORDS)[2]));
        (count > 0).then_some(Self { spans, points, windows })
    }

    /// Where `span` lies in a file of `size` bytes.
    pub fn packed(&self, span: usize, size: u64) -> std::ops::Range<u64> {
        let bit = |span| u64s::at::<WORDS>(&self.points, span * WORDS)[0];
        if bit(span) == REPACKED {
            return 0..0;
        }
        bit(span) / 8..if span + 1 < self.spans.parts() { bit(span + 1).div_ceil(8) } else { size }
    }

    /// Fills `to` with the bytes of `span`.
    pub fn inflate(&self, span: usize, file: &Region, to: &mut [u8]) -> Result<()> {
        let point = |span| u64s::at::<WORDS>(&self.points, span * WORDS);
        let [bit, window_end, _, sum] = point(span);
        let window_start = span.checked_sub(1).map_or(0, |previous| point(previous)[1]);
        if bit == REPACKED {
            let read = zstd::bulk::decompress_to_buffer(
                &self.windows.get(window_start, window_end.wrapping_sub(window_start))?,
                to,
            );
            return read
                .ok()
                .filter(|&len| len == to.len())
                .map(drop)
                .ok_or_else(|| Error::damaged("its index is not sound"));
        }
        let len = self.packed(span, file.size()).end.saturating_sub(bit / 8);
        let (packed, bits) = (file.get(bit / 8, len)?, (bit.wrapping_neg() % 8) as u8);
        let window = self.windows.get(window_start, window_end.wrapping_sub(window_start))?;
        let mut inflater = Inflater::resumed(bits, packed.first().copied().unwrap_or(0), &window)?;
        let (mut read, mut written, mut stalls) = (usize::from(bits > 0), 0, 0);
        while written < to.len() && stalls < 8 {
            let progress = inflater.run(&packed[read..], &mut to[written..])?;
            (read, written) = (read + progress.read, written + progress.written);
            // The few bits that zlib holds can be whole empty blocks.
            stalls = if progress.read + progress.written == 0 { stalls + 1 } else { 0 };
        }
        if written == to.len() && u64::from(crc32fast::hash(to)) == sum {
            return Ok(());
        }
        Err(Error::damaged("the compressed stream fails its checksum"))
    }
}
