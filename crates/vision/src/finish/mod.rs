//! The last pass: flips, converts and normalises each row on its way into the result.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
mod formula;
#[cfg(target_arch = "aarch64")]
mod neon;

#[cfg(target_arch = "x86_64")]
use avx2 as kernels;
use forebay_core::DType;
#[cfg(target_arch = "aarch64")]
use neon as kernels;
use smallvec::SmallVec;

use crate::geometry::Size;

/// A result of this size has left the processor's caches by the time that its batch is read.
const STREAMED: usize = 2 << 20;

/// A value for each channel, or one for all.
pub type PerChannel = SmallVec<[f64; 4]>;

/// The value in `values` for `channel`.
pub fn for_channel(values: &[f64], channel: usize) -> f64 {
    values[channel.min(values.len() - 1)]
}

/// The conversion to (channels, height, width).
#[derive(Clone, PartialEq)]
pub struct Tone {
    pub dtype: DType,
    /// Means and deviations, to be applied in turn.
    pub norms: SmallVec<[(PerChannel, PerChannel); 1]>,
}

/// What each byte of each channel becomes. A table is exact, and serves every type.
#[derive(Default)]
pub struct Tables {
    made_for: Option<(Tone, usize)>,
    bits: Vec<[u32; 256]>,
    /// A faster way to the same bits, for the usual case.
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    formula: Option<formula::Formula>,
}

impl Tables {
    fn of(&mut self, tone: &Tone, channels: usize) -> &Self {
        if self.made_for.as_ref().is_none_or(|made| (&made.0, made.1) != (tone, channels)) {
            let entry = |channel: usize, byte: usize| {
                let normalise = |x: f32, (mean, std): &(PerChannel, PerChannel)| {
                    (x - for_channel(mean, channel) as f32) / for_channel(std, channel) as f32
                };
                let x = tone.norms.iter().fold(byte as f32 / 255.0, normalise);
                match tone.dtype {
                    DType::F16 => half::f16::from_f32(x).to_bits().into(),
                    DType::Bf16 => half::bf16::from_f32(x).to_bits().into(),
                    DType::F32 => x.to_bits(),
                    _ => byte as u32,
                }
            };
            self.bits = (0..channels).map(|channel| std::array::from_fn(|byte| entry(channel, byte))).collect();
            self.made_for = Some((tone.clone(), channels));
            #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
            {
                let norm = |channel| {
                    tone.norms.first().map_or((0.0, 1.0), |(mean, std)| {
                        (for_channel(mean, channel) as f32, for_channel(std, channel) as f32)
                    })
                };
                self.formula =
                    formula::Formula::matching([0, 1, 2].map(norm), &self.bits).filter(|_| tone.dtype == DType::F32);
            }
        }
        self
    }
}

/// Writes rows, top to bottom, into a result.
pub struct Finisher<'a> {
    to: &'a mut [u8],
    size: Size,
    channels: usize,
    /// The bytes of an element, and the tables, if the result has its channels first.
    planar: Option<(usize, &'a Tables)>,
    flip: (bool, bool),
    mirrored: Vec<u8>,
    rows: usize,
}

impl<'a> Finisher<'a> {
    /// `flip` is (vertical, horizontal).
    pub fn new(
        to: &'a mut [u8],
        (size, channels): (Size, usize),
        flip: (bool, bool),
        tone: Option<(&Tone, &'a mut Tables)>,
    ) -> Self {
        let planar = tone.map(|(tone, tables)| (tone.dtype.size(), tables.of(tone, channels)));
        let mirrored = vec![0; if flip.1 && planar.is_some() { size.1 * channels } else { 0 }];
        Self { to, size, channels, planar, flip, mirrored, rows: 0 }
    }

    /// Whether every row has come.
    pub fn is_complete(&self) -> bool {
        self.rows == self.size.0
    }

    /// Takes the next row, which may have more bytes after it.
    pub fn push(&mut self, row: &[u8]) {
        let (height, width) = self.size;
        let mut row = &row[..width * self.channels];
        let y = if self.flip.0 { height - 1 - self.rows } else { self.rows };
        self.rows += 1;
        let Some((element, tables)) = self.planar else {
            let to = &mut self.to[y * row.len()..][..row.len()];
            return if self.flip.1 { mirror(row, self.channels, to) } else { to.copy_from_slice(row) };
        };
        if self.flip.1 {
            mirror(row, self.channels, &mut self.mirrored);
            row = &self.mirrored;
        }
        let (plane_bytes, line) = (height * width * element, y * width * element..(y + 1) * width * element);
        #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
        let done = 0;
        #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
        let done = tables.formula.map_or(0, |formula| {
            let streams = self.to.len() >= STREAMED;
            let mut planes = self.to.chunks_exact_mut(plane_bytes);
            let lines = std::array::from_fn(|_| planes.next().map_or(&mut [][..], |plane| &mut plane[line.clone()]));
            formula.apply(row, lines, streams)
        });
        let lines =
            self.to.chunks_exact_mut(plane_bytes).map(|plane| &mut plane[line.start + done * element..line.end]);
        let (row, tables) = (&row[done * self.channels..], &tables.bits);
        match element {
            1 => look_up(row, tables, lines, |bits| [bits as u8]),
            2 => look_up(row, tables, lines, |bits| (bits as u16).to_ne_bytes()),
            _ => look_up(row, tables, lines, u32::to_ne_bytes),
        }
    }
}

#[cfg(target_arch = "x86_64")]
impl Drop for Finisher<'_> {
    fn drop(&mut self) {
        if self.to.len() >= STREAMED {
            avx2::fence();
        }
    }
}

fn mirror(row: &[u8], channels: usize, to: &mut [u8]) {
    #[inline(always)]
    fn by(row: &[u8], channels: usize, to: &mut [u8]) {
        to.chunks_exact_mut(channels)
            .zip(row.rchunks_exact(channels))
            .for_each(|(to, pixel)| to.copy_from_slice(pixel));
    }
    match channels {
        1 => by(row, 1, to),
        3 => by(row, 3, to),
        _ => by(row, channels, to),
    }
}

#[inline(always)]
fn look_up<'a, const N: usize>(
    row: &[u8],
    tables: &[[u32; 256]],
    lines: impl Iterator<Item = &'a mut [u8]>,
    bytes: impl Fn(u32) -> [u8; N],
) {
    let mut lines = lines.map(|line| line.as_chunks_mut::<N>().0);
    if let [red, green, blue] = tables
        && let (Some(r), Some(g), Some(b)) = (lines.next(), lines.next(), lines.next())
    {
        for (((pixel, r), g), b) in row.as_chunks::<3>().0.iter().zip(r).zip(g).zip(b) {
            (*r, *g, *b) =
                (bytes(red[pixel[0] as usize]), bytes(green[pixel[1] as usize]), bytes(blue[pixel[2] as usize]));
        }
        return;
    }
    for (channel, (line, table)) in lines.zip(tables).enumerate() {
        line.iter_mut()
            .zip(row.chunks_exact(tables.len()))
            .for_each(|(to, pixel)| *to = bytes(table[pixel[channel] as usize]));
    }
}

#[cfg(test)]
mod tests {
    use smallvec::smallvec;

    use super::*;

    #[test]
    fn vectors_serve_the_usual_normalisation() {
        let norms = smallvec![(smallvec![0.485, 0.456, 0.406], smallvec![0.229, 0.224, 0.225])];
        let mut tables = Tables::default();
        assert_eq!(tables.of(&Tone { dtype: DType::F32, norms }, 3).formula.is_some(), kernels::are_there());
    }
}
