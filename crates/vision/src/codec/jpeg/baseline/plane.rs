//! One component's pixels for a row of units, straight from the coefficients that are slow enough to show in them.

use std::array::from_fn;
use std::f64::consts::{FRAC_1_SQRT_2, PI};
use std::sync::OnceLock;

use forebay_core::fork::set_once;

use super::header::Component;
use super::huffman::{Bits, Table};
use super::zigzag;
use crate::geometry::Size;

/// A wave of this frequency across a block, averaged over each of `count` pixels.
fn wave(frequency: usize, count: usize) -> Vec<f32> {
    static WAVES: OnceLock<[[f32; 8]; 8]> = OnceLock::new();
    let waves = WAVES.get().unwrap_or_else(|| {
        let cosine = |f: usize, x: usize| (((2 * x + 1) * f) as f64 * PI / 16.0).cos();
        set_once(&WAVES, from_fn(|f| from_fn(|x| (if f == 0 { FRAC_1_SQRT_2 } else { cosine(f, x) } / 2.0) as f32)))
    });
    waves[frequency].chunks(8 / count).map(|part| part.iter().sum::<f32>() / part.len() as f32).collect()
}

#[derive(Default)]
pub struct Plane {
    /// Around zero, in rows of `stride`.
    pixels: Vec<f32>,
    stride: usize,
    /// The blocks of a unit.
    blocks: Size,
    /// The pixels of a block.
    block: Size,
    /// For each coefficient, what one step of it adds to them.
    patterns: Vec<f32>,
    /// The last coefficient that adds anything.
    last: usize,
    tables: [Table; 2],
    /// The first coefficient of the block before.
    level: i32,
}

impl Plane {
    /// Starts on an image that is `columns` units wide. In each, these `blocks` make the pixels of a `unit`.
    pub fn start(&mut self, component: &Component, blocks: Size, unit: Size, columns: usize) {
        let block = (unit.0 / blocks.0, unit.1 / blocks.1);
        (self.blocks, self.block, self.stride) = (blocks, block, columns * unit.1);
        self.pixels.resize(unit.0 * self.stride, 0.0);
        self.tables[0].load(component.dc, false);
        self.tables[1].load(component.ac, true);
        self.patterns.clear();
        self.patterns.resize(64 * block.0 * block.1, 0.0);
        let waves = |count| (0..count).map(|frequency| wave(frequency, count)).collect::<Vec<_>>();
        let (down, across) = (waves(block.0), waves(block.1));
        for (k, (pattern, (v, u))) in self.patterns.chunks_mut(block.0 * block.1).zip(zigzag()).enumerate() {
            if let (Some(down), Some(across)) = (down.get(v), across.get(u)) {
                let step = f32::from(component.steps[k]);
                let values = down.iter().flat_map(|y| across.iter().map(move |x| step * y * x));
                pattern.iter_mut().zip(values).for_each(|(to, value)| *to = value);
                self.last = k;
            }
        }
    }

    pub fn restart(&mut self) {
        self.level = 0;
    }

    pub fn row(&self, y: usize) -> &[f32] {
        &self.pixels[y * self.stride..][..self.stride]
    }

    /// Reads its blocks of the unit in `column`, or passes over them.
    #[inline]
    pub fn take_unit(&mut self, bits: &mut Bits, column: usize, is_wanted: bool) {
        let (high, wide) = self.blocks;
        for y in 0..high {
            for x in column * wide..(column + 1) * wide {
                if is_wanted { self.read(bits, (y, x)) } else { self.skip(bits) }
            }
        }
    }

    #[inline]
    fn skip(&mut self, bits: &mut Bits) {
        self.level = self.level.wrapping_add(bits.block(&self.tables, 0, |_, _| {}));
    }

    /// Reads a block to a place that is counted in blocks.
    #[inline]
    fn read(&mut self, bits: &mut Bits, place: Size) {
        match self.block {
            (1, 1) => self.read_as::<1, 1>(bits, place),
            (1, _) => self.read_as::<2, 2>(bits, place),
            (2, 1) => self.read_as::<1, 2>(bits, place),
            (2, 2) => self.read_as::<2, 4>(bits, place),
            (2, _) => self.read_as::<4, 8>(bits, place),
            (4, 2) => self.read_as::<2, 8>(bits, place),
            (4, 4) => self.read_as::<4, 16>(bits, place),
            (4, _) => self.read_as::<8, 32>(bits, place),
            (_, 4) => self.read_as::<4, 32>(bits, place),
            _ => self.read_as::<8, 64>(bits, place),
        }
    }

    #[inline(always)]
    fn read_as<const WIDTH: usize, const AREA: usize>(&mut self, bits: &mut Bits, (y, x): Size) {
        let (patterns, mut sum) = (&self.patterns.as_chunks::<AREA>().0[..64], [0.0; AREA]);
        let mut add = |k: usize, value: i32| {
            sum.iter_mut().zip(&patterns[k % 64]).for_each(|(sum, pattern)| *sum += value as f32 * pattern);
        };
        self.level = self.level.wrapping_add(bits.block(&self.tables, if AREA == 1 { 0 } else { self.last }, &mut add));
        add(0, self.level);
        for (row, values) in (y * AREA / WIDTH..).zip(sum.as_chunks::<WIDTH>().0) {
            self.pixels[row * self.stride + x * WIDTH..][..WIDTH].copy_from_slice(values);
        }
    }
}
