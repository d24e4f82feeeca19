//! Affine changes of geometry, with Pillow's sampling.

use forebay_core::{DType, Result};

use crate::geometry::{Fill, Interpolation, Size};
use crate::raster::{Frame, Raster};

/// For each pixel of the result, where it comes from.
#[derive(Clone, Copy)]
pub struct Warp<'a> {
    /// The rows that give the source's x and y from the result's (x, y, 1). Pixels have their centres at halves.
    pub matrix: [[f64; 3]; 2],
    pub size: Size,
    pub filter: Interpolation,
    pub fill: Fill<'a>,
}

/// A change as torchvision describes it. Angles are degrees, and pairs are (x, y).
#[derive(Clone, Copy)]
pub struct Affine {
    /// Clockwise.
    pub angle: f64,
    pub translate: (f64, f64),
    pub scale: f64,
    pub shear: (f64, f64),
    /// By default the middle.
    pub center: Option<(f64, f64)>,
}

impl Default for Affine {
    fn default() -> Self {
        Self { angle: 0.0, translate: (0.0, 0.0), scale: 1.0, shear: (0.0, 0.0), center: None }
    }
}

impl Affine {
    /// Its inverse, for an image of `size`.
    pub fn warp(self, size: Size, filter: Interpolation, fill: Fill<'_>) -> Warp<'_> {
        let (angle, across, down) = (self.angle.to_radians(), self.shear.0.to_radians(), self.shear.1.to_radians());
        let (a, c) = ((angle - down).cos() / down.cos(), (angle - down).sin() / down.cos());
        let (b, d) = (-(a * across.tan() + angle.sin()), angle.cos() - c * across.tan());
        let (x, y) = self.center.unwrap_or((size.1 as f64 / 2.0, size.0 as f64 / 2.0));
        let row = |factors: [f64; 2], centre: f64| {
            // The rounding makes right angles exact.
            let [p, q] = factors.map(|factor| (factor * 1e15).round() / 1e15 / self.scale);
            [p, q, centre - p * (x + self.translate.0) - q * (y + self.translate.1)]
        };
        Warp { matrix: [row([d, -b], x), row([-c, a], y)], size, filter, fill }
    }
}

impl Warp<'_> {
    /// The same with a result that is large enough for the whole of an image that is turned about its middle.
    pub fn expanded(self) -> Self {
        let (height, width) = (self.size.0 as f64, self.size.1 as f64);
        let [wide, tall] = self.matrix.map(|[p, q, r]| {
            let corners = [r, p * width + r, q * height + r, p * width + q * height + r];
            corners.into_iter().fold(f64::MIN, f64::max).ceil() - corners.into_iter().fold(f64::MAX, f64::min).floor()
        });
        self.grown((tall as usize, wide as usize))
    }

    /// Where the source's (x, y) comes to lie.
    pub fn forward(&self, (x, y): (f64, f64)) -> (f64, f64) {
        let [[a, b, e], [c, d, f]] = self.matrix;
        let (x, y, determinant) = (x - e, y - f, a * d - b * c);
        ((d * x - b * y) / determinant, (a * y - c * x) / determinant)
    }

    /// The same with a result of another size about the same middle.
    pub fn grown(mut self, size: Size) -> Self {
        let (left, top) = ((self.size.1 as f64 - size.1 as f64) / 2.0, (self.size.0 as f64 - size.0 as f64) / 2.0);
        self.matrix.iter_mut().for_each(|[p, q, r]| *r += *p * left + *q * top);
        Self { size, ..self }
    }

    /// Calls `each` with every `pixel` bytes of `to`, and the place in a source of `size` that they come from, if any.
    #[inline(always)]
    fn sweep(&self, size: Size, (to, pixel): (&mut [u8], usize), mut each: impl FnMut(&mut [u8], Option<(f64, f64)>)) {
        let (height, width) = (size.0 as f64, size.1 as f64);
        for (row, line) in to.chunks_exact_mut(self.size.1 * pixel).enumerate() {
            let [x0, y0] = self.matrix.map(|[_, q, r]| q * (row as f64 + 0.5) + r);
            let mut column = 0.5;
            for to in line.chunks_exact_mut(pixel) {
                let (x, y) = (self.matrix[0][0] * column + x0, self.matrix[1][0] * column + y0);
                each(to, (x >= 0.0 && x < width && y >= 0.0 && y < height).then_some((x, y)));
                column += 1.0;
            }
        }
    }

    #[inline(always)]
    fn nearest(&self, (plane, size): (&[u8], Size), (fill, pixel): (&[u8], usize), to: &mut [u8]) {
        self.sweep(size, (to, pixel), |to, place| {
            let at = place.map(|(x, y)| (y as u32 as usize * size.1 + x as u32 as usize) * pixel);
            to.copy_from_slice(at.map_or(&fill[..pixel], |at| &plane[at..][..pixel]));
        });
    }

    /// Blends `N` by `N` neighbours. `get` reads the element at an index, and `set` writes one of `bytes` bytes.
    #[inline(always)]
    fn blended<const N: usize>(
        &self,
        (size, channels, bytes): (Size, usize, usize),
        (get, set): (impl Fn(usize) -> f64, impl Fn(f64, &mut [u8])),
        (fill, to): (&[u8], &mut [u8]),
    ) {
        let around = |place: f64, len: usize| {
            // The place is not negative, so the cast rounds down.
            let next = (place + 0.5) as i32;
            let index = |i: usize| (next + i as i32 - N as i32 / 2).clamp(0, len as i32 - 1) as usize;
            (std::array::from_fn::<_, N, _>(index), place + 0.5 - f64::from(next))
        };
        self.sweep(size, (to, channels * bytes), |to, place| {
            let Some((x, y)) = place else { return to.copy_from_slice(&fill[..channels * bytes]) };
            let ((columns, right), (rows, down)) = (around(x, size.1), around(y, size.0));
            for channel in 0..channels {
                let line = |row: usize| {
                    between(&columns.map(|column| get((row * size.1 + column) * channels + channel)), right)
                };
                set(between(&rows.map(line), down), &mut to[channel * bytes..][..bytes]);
            }
        });
    }
}

/// The value at `t` from the first to the second of the two middle `values`: on a line for two, on a cubic for four.
#[inline(always)]
fn between(values: &[f64], t: f64) -> f64 {
    match *values {
        [a, b, c, d] => b + t * (c - a + t * (2.0 * (a - b) + c - d + t * (b - a - c + d))),
        _ => values[0] + (values[1] - values[0]) * t,
    }
}

impl Raster {
    /// `fills` has an element for each channel.
    pub fn warped(&self, warp: &Warp, fills: &[u8]) -> Result<Self> {
        let from = self.frame;
        forebay_core::limits::PIXELS.check((warp.size.0 as u64).saturating_mul(warp.size.1 as u64))?;
        if warp.filter != Interpolation::Nearest {
            self.check_numeric()?;
        }
        let (bytes, channels) = (from.dtype.size(), if from.planar { 1 } else { from.channels });
        let (pixel, size) = (bytes * channels, from.size);
        Self::filled(Frame { size: warp.size, ..from }, |to| {
            let planes = self.array.bytes().chunks_exact(size.0 * size.1 * pixel).zip(fills.chunks(pixel));
            for ((plane, fill), to) in planes.zip(to.chunks_exact_mut(warp.size.0 * warp.size.1 * pixel)) {
                let narrow = (|at: usize| f64::from(plane[at]), |value: f64, to: &mut [u8]| to[0] = value as u8);
                let get = |at: usize| from.dtype.read_float(&plane[at * bytes..]).unwrap_or_default();
                let any = (get, |value, to: &mut [u8]| from.write(value, to));
                // Constant sizes turn the loops over a pixel into straight code.
                match (warp.filter, from.dtype, pixel) {
                    (Interpolation::Nearest, _, 3) => warp.nearest((plane, size), (fill, 3), to),
                    (Interpolation::Nearest, _, 1) => warp.nearest((plane, size), (fill, 1), to),
                    (Interpolation::Nearest, ..) => warp.nearest((plane, size), (fill, pixel), to),
                    (Interpolation::Bilinear, DType::U8, 3) => warp.blended::<2>((size, 3, 1), narrow, (fill, to)),
                    (Interpolation::Bilinear, DType::U8, _) => {
                        warp.blended::<2>((size, channels, 1), narrow, (fill, to))
                    }
                    (Interpolation::Bilinear, ..) => warp.blended::<2>((size, channels, bytes), any, (fill, to)),
                    (_, DType::U8, _) => warp.blended::<4>((size, channels, 1), narrow, (fill, to)),
                    _ => warp.blended::<4>((size, channels, bytes), any, (fill, to)),
                }
            }
        })
    }
}
