//! Which input pixels each output pixel blends, and how much of each. The positions and kernels are Pillow's.

use std::f64::consts::PI;

use forebay_core::{Result, limits};

use crate::geometry::{Interpolation, Scale};

impl Interpolation {
    fn reach(self) -> f64 {
        match self {
            Self::Nearest | Self::Box => 0.5,
            Self::Bilinear | Self::Hamming => 1.0,
            Self::Bicubic => 2.0,
            Self::Lanczos => 3.0,
        }
    }

    /// The kernel at `x`. Without antialiasing PyTorch's cubic is a sharper one than Pillow's.
    #[inline]
    fn at(self, x: f64, antialias: bool) -> f64 {
        let sinc = |x: f64| if x == 0.0 { 1.0 } else { (PI * x).sin() / (PI * x) };
        let (d, a) = (x.abs(), if antialias { -0.5 } else { -0.75 });
        match self {
            Self::Nearest | Self::Box => f64::from(x > -0.5 && x <= 0.5),
            _ if d >= self.reach() => 0.0,
            Self::Bilinear => 1.0 - d,
            Self::Hamming => sinc(d) * (0.54 + 0.46 * (PI * d).cos()),
            Self::Bicubic if d < 1.0 => ((a + 2.0) * d - (a + 3.0)) * d * d + 1.0,
            Self::Bicubic => (((d - 5.0) * d + 8.0) * d - 4.0) * a,
            Self::Lanczos => sinc(d) * sinc(d / 3.0),
        }
    }
}

/// The input pixel nearest to the centre of each of `to` output pixels. Adding up steps breaks ties as Pillow does.
pub fn nearest(from: usize, to: usize) -> impl Iterator<Item = usize> {
    let step = from as f64 / to as f64;
    std::iter::successors(Some(step / 2.0), move |at| Some(at + step))
        .map(move |at| (at as usize).min(from - 1))
        .take(to)
}

/// What is resized along one axis: a stretch of some pixels, which need not begin or end between two.
#[derive(Clone, Copy)]
pub struct Extent {
    pub pixels: usize,
    start: f64,
    len: f64,
}

impl Extent {
    /// `len` pixels from `start` on, once each `factor` pixels have become one.
    pub fn reduced(start: usize, len: usize, factor: usize) -> Self {
        let (lead, part) = (start % factor, |count: usize| count as f64 / factor as f64);
        Self { pixels: (lead + len).div_ceil(factor), start: part(lead), len: part(len) }
    }
}

impl From<usize> for Extent {
    fn from(pixels: usize) -> Self {
        Self::reduced(0, pixels, 1)
    }
}

/// The blends along one axis.
#[derive(Default)]
pub struct Weights {
    /// For each output pixel, its first input pixel and how many it blends.
    pub spans: Vec<(usize, usize)>,
    /// The room that each output pixel has in `exact` and `fixed`: a multiple of four, filled up with zeros.
    pub taps: usize,
    pub exact: Vec<f64>,
    /// `exact`, times two to the power of `shift`.
    pub fixed: Vec<i16>,
    pub shift: u32,
}

impl Weights {
    /// Works out the output pixels `outputs` of a resize of `extent` to `to` pixels.
    pub fn set(
        &mut self,
        (extent, to): (Extent, usize),
        outputs: impl ExactSizeIterator<Item = usize>,
        scale: &Scale,
    ) -> Result<()> {
        let (from, ratio) = (extent.pixels, extent.len / to as f64);
        let stretch = if scale.antialias { ratio.max(1.0) } else { 1.0 };
        let reach = scale.filter.reach() * stretch;
        self.spans.clear();
        self.exact.clear();
        self.fixed.clear();
        let is_picked = scale.filter == Interpolation::Nearest || from == to;
        self.taps = if is_picked { 4 } else { ((2.0 * reach).ceil() as usize).min(from).next_multiple_of(4) };
        limits::make_room(&mut self.spans, outputs.len())?;
        limits::make_room(&mut self.exact, outputs.len().saturating_mul(self.taps))?;
        limits::make_room(&mut self.fixed, outputs.len() * self.taps)?;
        if is_picked {
            let mut picks = Vec::new();
            limits::make_room(&mut picks, to)?;
            picks.extend(nearest(from, to));
            self.spans.extend(outputs.map(|output| (picks[output], 1)));
            self.exact.extend(self.spans.iter().flat_map(|_| [1.0, 0.0, 0.0, 0.0]));
        } else {
            for output in outputs {
                let centre = extent.start + (output as f64 + 0.5) * ratio;
                let (low, high) = ((centre - reach + 0.5).floor() as isize, (centre + reach + 0.5) as isize);
                let first = low.clamp(0, from as isize - 1);
                let count = ((high.min(from as isize) - first).max(1) as usize).min(self.taps);
                let start = self.exact.len();
                self.exact.resize(start + self.taps, 0.0);
                let weights = &mut self.exact[start..][..count];
                // Pillow leaves out what lies beyond the edge; PyTorch without antialiasing repeats the edge.
                for at in if scale.antialias { first..first + count as isize } else { low..high } {
                    let weight = scale.filter.at((at as f64 - centre + 0.5) / stretch, scale.antialias);
                    weights[(at - first).clamp(0, count as isize - 1) as usize] += weight;
                }
                let inverse = 1.0 / weights.iter().sum::<f64>();
                weights.iter_mut().for_each(|weight| *weight *= inverse);
                self.spans.push((first as usize, count));
            }
        }
        // No weight reaches 2 / stretch. The shift must not depend on `outputs`, or a crop would change the rounding.
        self.shift =
            if scale.filter == Interpolation::Nearest { 14 } else { (14 + (stretch as usize).ilog2()).min(22) };
        let unit = f64::from(1 << self.shift);
        self.fixed.extend(self.exact.iter().map(|weight| (weight * unit + 0.5f64.copysign(*weight)) as i16));
        Ok(())
    }

    /// Makes the spans count from the first input pixel in use. Returns that pixel, and how many are in use.
    pub fn trim(&mut self) -> (usize, usize) {
        let first = self.spans.iter().map(|span| span.0).min().unwrap_or(0);
        self.spans.iter_mut().for_each(|span| span.0 -= first);
        (first, self.spans.iter().map(|(start, count)| start + count).max().unwrap_or(0))
    }

    /// The fixed-point weights of output pixel `output`, with the zeros after them.
    pub fn of(&self, output: usize) -> &[i16] {
        &self.fixed[output * self.taps..][..self.taps]
    }
}
