//! Pixels as a file stores them, and their conversion to what the user asked for.

use forebay_core::{Array, Color, Context, DType, Error, Result};

use crate::geometry::Size;

pub const DEEP_WARNING: &str =
    "16-bit images keep only their high byte. Open them with color=\"keep\" for their full depth.";

/// Brightness, by Pillow's weights.
#[inline]
pub fn luma([r, g, b]: [u8; 3]) -> u8 {
    ((u32::from(r) * 19_595 + u32::from(g) * 38_470 + u32::from(b) * 7471 + 0x8000) >> 16) as u8
}

/// What the first channels of a pixel mean. Any after them, such as alpha, are dropped or kept as they are.
pub enum Model {
    Gray,
    Rgb,
    Cmyk,
    Palette(Box<[[u8; 3]; 256]>),
    /// Measurements, such as depths, for which no range says what is black and what is white.
    Numbers(DType),
}

impl Model {
    /// A palette of `colors`, and black after them.
    pub fn palette(colors: impl IntoIterator<Item = [u8; 3]>) -> Self {
        let mut palette = Box::new([[0; 3]; 256]);
        palette.iter_mut().zip(colors).for_each(|(entry, color)| *entry = color);
        Self::Palette(palette)
    }
}

/// How a row's bytes are pixels. Samples of under 8 bits have a byte each; those of 16 are in the machine's order.
pub struct Layout {
    pub model: Model,
    pub channels: usize,
    pub bits: u8,
}

impl Layout {
    /// Grey or RGB, with alpha if `channels` is even.
    pub fn direct(channels: usize, bits: u8) -> Self {
        Self { model: if channels < 3 { Model::Gray } else { Model::Rgb }, channels, bits }
    }

    pub fn pixel_bytes(&self) -> usize {
        self.channels * usize::from(self.bits.div_ceil(8))
    }

    /// What stretches a grey of under 8 bits to 255.
    fn stretch(&self) -> u8 {
        if self.bits < 8 && matches!(self.model, Model::Gray) { 255 / ((1 << self.bits) - 1) } else { 1 }
    }

    /// The first `width` pixels of `row` with `channels` 1 or 3: `row` itself if it is that already, else `line`.
    pub fn convert<'a>(&self, row: &'a [u8], width: usize, channels: usize, line: &'a mut Vec<u8>) -> &'a [u8] {
        #[inline(always)]
        fn each(row: &[u8], step: usize, channels: usize, line: &mut [u8], rgb: impl Fn(&[u8]) -> [u8; 3]) {
            if channels == 3 {
                line.as_chunks_mut().0.iter_mut().zip(row.chunks_exact(step)).for_each(|(to, pixel)| *to = rgb(pixel));
            } else {
                line.iter_mut().zip(row.chunks_exact(step)).for_each(|(to, pixel)| *to = luma(rgb(pixel)));
            }
        }
        if self.bits == 8 && self.channels == channels && !matches!(self.model, Model::Palette(_)) {
            return row;
        }
        line.resize(width * channels, 0);
        let (step, stretch) = (self.pixel_bytes(), self.stretch());
        let (size, high) = if self.bits == 16 { (2, usize::from(cfg!(target_endian = "little"))) } else { (1, 0) };
        let sample = |pixel: &[u8], channel: usize| pixel[channel * size + high];
        match &self.model {
            Model::Gray => each(row, step, channels, line, |pixel| [sample(pixel, 0).wrapping_mul(stretch); 3]),
            Model::Rgb => each(row, step, channels, line, |pixel| [0, 1, 2].map(|channel| sample(pixel, channel))),
            Model::Numbers(_) => unreachable!("numbers are refused before they are converted"),
            Model::Palette(colors) => each(row, step, channels, line, |pixel| colors[usize::from(pixel[0])]),
            Model::Cmyk => each(row, step, channels, line, |pixel| {
                let light = |channel| 255 - u32::from(sample(pixel, channel));
                [0, 1, 2].map(|channel| ((light(channel) * light(3) + 127) / 255) as u8)
            }),
        }
        line
    }
}

/// Gives each of the first `count` samples of `bits` in `row` a byte of its own.
pub fn unpack(row: &[u8], bits: u8, count: usize) -> impl Iterator<Item = u8> {
    let samples = move |&byte: &u8| (1..=8 / bits).map(move |i| (byte >> (8 - i * bits)) & (0xFF >> (8 - bits)));
    row.iter().flat_map(samples).take(count)
}

/// A whole decoded image.
pub struct Stored {
    pub size: Size,
    pub layout: Layout,
    pub pixels: Vec<u8>,
}

impl Stored {
    pub fn into_array(self, color: Color, cx: &mut Context) -> Result<Array> {
        let Self { size: (height, width), layout, pixels } = self;
        let dtype = match layout.model {
            Model::Numbers(dtype) if color == Color::Keep || (color == Color::Mask && dtype.is_integer()) => dtype,
            Model::Numbers(dtype) => {
                return Err(Error::format(format!(
                    "an image of {dtype} is not read as colours. Open it with color=\"keep\"."
                )));
            }
            _ if layout.bits == 16 => DType::U16,
            _ => DType::U8,
        };
        let shape = |channels| if channels == 1 { vec![height, width] } else { vec![height, width, channels] };
        if pixels.len() != height * width * layout.pixel_bytes() {
            return Err(Error::damaged("the image has other pixels than its header says"));
        }
        match color {
            Color::Rgb | Color::Gray => {
                if layout.bits == 16 {
                    cx.warn(DEEP_WARNING);
                }
                let (channels, mut line) = (if color == Color::Rgb { 3 } else { 1 }, Vec::new());
                Array::filled(DType::U8, &shape(channels), |to| {
                    for (to, row) in
                        to.chunks_exact_mut(width * channels).zip(pixels.chunks_exact(pixels.len() / height))
                    {
                        to.copy_from_slice(layout.convert(row, width, channels, &mut line));
                    }
                    Ok(())
                })
            }
            Color::Keep => Array::filled(dtype, &shape(layout.channels), |to| {
                let stretch = layout.stretch();
                to.iter_mut().zip(&pixels).for_each(|(to, byte)| *to = byte.wrapping_mul(stretch));
                Ok(())
            }),
            Color::Mask if layout.pixel_bytes() == dtype.size() => Array::of(dtype, &shape(1), &pixels),
            Color::Mask => Array::filled(dtype, &shape(1), |to| {
                let colors = if matches!(layout.model, Model::Rgb | Model::Cmyk) { 3 } else { 1 };
                for (to, pixel) in to.chunks_exact_mut(dtype.size()).zip(pixels.chunks_exact(layout.pixel_bytes())) {
                    to.copy_from_slice(&pixel[..to.len()]);
                    if pixel.chunks_exact(to.len()).take(colors).any(|sample| sample != to) {
                        let advice = "Save it with a palette or in grey, or open it with color=\"rgb\".";
                        return Err(Error::format(format!("this mask stores colours, not indices. {advice}")));
                    }
                }
                Ok(())
            }),
        }
    }
}
