//! Resizes an image while its rows stream by, so that a thread holds a few rows and never a whole image.
//!
//! As in Pillow, one axis is resized and then the other, with rounding to bytes in between.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "aarch64")]
mod neon;
mod weights;

#[cfg(target_arch = "x86_64")]
use avx2 as kernels;
use forebay_core::{Result, limits};
#[cfg(target_arch = "aarch64")]
use neon as kernels;
pub use weights::{Extent, Weights, nearest};

use crate::geometry::{Rect, Scale};

/// Kernels may read and write this far past the end of a row.
const SLACK: usize = 64;

/// A resize in progress. It keeps its memory from image to image.
#[derive(Default)]
pub struct Resizer {
    across: Across,
    down: Weights,
    down_first: bool,
    /// The bytes in use of a row before it is resized across, and after.
    row_bytes: (usize, usize),
    /// Room for one such row each, with all that a kernel may touch after it.
    before: Vec<u8>,
    after: Vec<u8>,
    /// The last rows that came to be blended down: a power of two of them, and `down.taps` at least.
    ring: Vec<u8>,
    starts: Vec<usize>,
    received: usize,
    sent: usize,
}

impl Resizer {
    /// Prepares to make `window` of the result of `scale`, mirrored if `flip`. Returns the part of the input it needs.
    pub fn start(
        &mut self,
        from: (Extent, Extent),
        channels: usize,
        scale: &Scale,
        window: Rect,
        flip: bool,
    ) -> Result<Rect> {
        let column = |x| window.left + if flip { window.width - 1 - x } else { x };
        self.across.weights.set((from.1, scale.to.1), (0..window.width).map(column), scale)?;
        self.down.set((from.0, scale.to.0), window.top..window.top + window.height, scale)?;
        let ((left, width), (top, height)) = (self.across.weights.trim(), self.down.trim());
        limits::check_room(16 * self.across.weights.fixed.len() as u64 * u64::from(channels == 3))?;
        self.across.prepare(channels);
        // The order shows where a filter overshoots and is clipped in between. This is the choice of Pillow 13.
        let from = (from.0.pixels, from.1.pixels);
        self.down_first = from.0 > scale.to.0 && from.0 + 2 * scale.to.1 > scale.to.0 + 2 * from.1;
        (self.row_bytes, self.received, self.sent) = ((width * channels, window.width * channels), 0, 0);
        limits::resize(&mut self.before, (width + self.across.weights.taps) * channels + SLACK, 0)?;
        limits::resize(&mut self.after, self.row_bytes.1 + SLACK, 0)?;
        let rows = self.stride().saturating_mul(self.down.taps.next_power_of_two());
        limits::resize(&mut self.ring, rows, 0)?;
        limits::make_room(&mut self.starts, self.down.taps)?;
        Ok(Rect { top, left, height, width })
    }

    fn stride(&self) -> usize {
        if self.down_first { self.before.len() } else { self.after.len() }
    }

    /// Takes the next input row, which may have more bytes after it, and emits the output rows that it completes.
    pub fn push(&mut self, row: &[u8], emit: &mut dyn FnMut(&[u8])) {
        let (stride, mask, used) = (self.stride(), self.down.taps.next_power_of_two() - 1, &row[..self.row_bytes.0]);
        let slot = &mut self.ring[(self.received & mask) * stride..][..stride];
        match self.down.spans.get(self.sent) {
            Some(&(first, _)) if self.received < first => {}
            _ if self.down_first => slot[..used.len()].copy_from_slice(used),
            _ if row.len() >= self.before.len() => self.across.run(row, slot),
            _ => {
                self.before[..used.len()].copy_from_slice(used);
                self.across.run(&self.before, slot);
            }
        }
        self.received += 1;
        while let Some(&(first, count)) = self.down.spans.get(self.sent).filter(|span| span.0 + span.1 <= self.received)
        {
            self.starts.clear();
            self.starts.extend((first..first + count.next_multiple_of(2)).map(|row| (row & mask) * stride));
            let blended = if self.down_first { &mut self.before } else { &mut self.after };
            down(&self.ring, &self.starts, (self.down.of(self.sent), self.down.shift), blended);
            if self.down_first {
                self.across.run(&self.before, &mut self.after);
            }
            emit(&self.after[..self.row_bytes.1]);
            self.sent += 1;
        }
    }
}

fn to_byte(sum: i32, shift: u32) -> u8 {
    ((sum + (1 << (shift - 1))) >> shift).clamp(0, 255) as u8
}

/// The weights across a row, in every form that a kernel needs.
#[derive(Default)]
struct Across {
    weights: Weights,
    channels: usize,
    #[cfg(target_arch = "x86_64")]
    rgb: avx2::RgbPlan,
}

impl Across {
    /// To be called once `weights` are set.
    fn prepare(&mut self, channels: usize) {
        self.channels = channels;
        #[cfg(target_arch = "x86_64")]
        if channels == 3 {
            self.rgb.set(&self.weights);
        }
    }

    fn run(&self, row: &[u8], to: &mut [u8]) {
        match self.channels {
            #[cfg(target_arch = "x86_64")]
            3 if self.rgb.run(row, to) => {}
            1 => across_plain(&self.weights, 1, row, to),
            #[cfg(target_arch = "aarch64")]
            3 => neon::across_rgb(&self.weights, row, to),
            #[cfg(not(target_arch = "aarch64"))]
            3 => across_plain(&self.weights, 3, row, to),
            channels => across_plain(&self.weights, channels, row, to),
        }
    }
}

#[inline(always)]
fn across_plain(weights: &Weights, channels: usize, row: &[u8], to: &mut [u8]) {
    for (output, &(first, count)) in weights.spans.iter().enumerate() {
        let pixels = row[first * channels..][..count * channels].chunks_exact(channels);
        for channel in 0..channels {
            let terms =
                pixels.clone().zip(weights.of(output)).map(|(pixel, &w)| i32::from(pixel[channel]) * i32::from(w));
            to[output * channels + channel] = to_byte(terms.sum(), weights.shift);
        }
    }
}

/// Blends the rows of `ring` at `starts`, an even number of them, into `to`, whose last [`SLACK`] bytes are spare.
fn down(ring: &[u8], starts: &[usize], weights: (&[i16], u32), to: &mut [u8]) {
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    if kernels::down(ring, starts, weights, to) {
        return;
    }
    down_plain(ring, starts, weights, to);
}

fn down_plain(ring: &[u8], starts: &[usize], (weights, shift): (&[i16], u32), to: &mut [u8]) {
    for (block, to) in to.as_chunks_mut::<32>().0.iter_mut().enumerate() {
        let mut sums = [0; 32];
        for (start, &weight) in starts.iter().zip(weights) {
            let bytes = &ring[start + block * 32..][..32];
            sums.iter_mut().zip(bytes).for_each(|(sum, &byte)| *sum += i32::from(byte) * i32::from(weight));
        }
        *to = sums.map(|sum| to_byte(sum, shift));
    }
}

#[cfg(test)]
mod tests {
    use forebay_core::random::Key;

    use super::*;
    use crate::Interpolation;

    #[test]
    fn every_processor_gives_the_same_bytes() {
        let mut rng = Key::new(1).rng();
        let bytes: Vec<u8> = (0..8192).map(|_| rng.bits() as u8).collect();
        for (from, to) in [(500, 224), (31, 100), (700, 9), (2, 17), (90, 100)] {
            let mut weights = Weights::default();
            weights
                .set(
                    (from.into(), to),
                    0..to,
                    &Scale { to: (1, to), filter: Interpolation::Bicubic, antialias: true, mask_corners: false },
                )
                .unwrap();
            let (mut chosen, mut plain) = (vec![0; to * 3 + SLACK], vec![0; to * 3 + SLACK]);
            let mut across = Across { weights, ..Across::default() };
            across.prepare(3);
            across.run(&bytes, &mut chosen);
            let weights = across.weights;
            across_plain(&weights, 3, &bytes, &mut plain);
            assert_eq!(chosen[..to * 3], plain[..to * 3]);

            let starts: Vec<_> = (0..weights.taps).map(|row| row * 7).collect();
            down(&bytes, &starts, (weights.of(1), weights.shift), &mut chosen);
            down_plain(&bytes, &starts, (weights.of(1), weights.shift), &mut plain);
            assert_eq!(chosen[..to * 3], plain[..to * 3]);
        }
    }
}
