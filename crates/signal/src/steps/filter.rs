//! Zero-phase FIR filtering of any part of a signal, by Fourier transforms of that part and its margins.

use std::ops::Range;
use std::sync::Arc;

use forebay_core::signal::{Axes, Floats, Rows, Signal};
use forebay_core::storage::{BlockCache, Blocks};
use forebay_core::{Buffer, Context, Result, digest, limits, parallel};
use realfft::num_complex::Complex64;
use realfft::{ComplexToReal, RealFftPlanner, RealToComplex};

use crate::memo::{Memo, Memoized};
use crate::reading::with_margins;
use crate::spans::{common, len, stretches};

/// A part is filtered along with its neighbours if the filter is this many times as long. Read in order, that saves
/// nine tenths of the work or more; shuffled, it doubles it. Only the lengths decide, so that no order changes a value.
const LONG: usize = 20;
/// The most that one filter keeps of such blocks.
const MOST_KEPT: u64 = 256 << 20;

/// Symmetric taps, an odd number of them.
pub struct Fir {
    taps: Vec<f64>,
    transforms: Memo<usize, Arc<Transform>>,
    /// The last few blocks, by the bytes of one, and how many may be made at once. They are apart from the block cache,
    /// which would fill up with them.
    recent: Memo<u64, (Arc<BlockCache>, usize)>,
}

/// Circular filtering at one size.
struct Transform {
    forward: Arc<dyn RealToComplex<f64>>,
    inverse: Arc<dyn ComplexToReal<f64>>,
    /// Real, since the taps are symmetric. It includes the transforms' scale.
    gains: Vec<f64>,
}

#[derive(Default)]
struct Scratch {
    values: Vec<f64>,
    spectrum: Vec<Complex64>,
    spare: Vec<Complex64>,
}

impl Transform {
    fn new(taps: &[f64], size: usize) -> Self {
        let mut planner = RealFftPlanner::new();
        let (forward, inverse) = (planner.plan_fft_forward(size), planner.plan_fft_inverse(size));
        let (mut centred, mut spectrum) = (forward.make_input_vec(), forward.make_output_vec());
        centred[..taps.len()].copy_from_slice(taps);
        centred.rotate_left(taps.len() / 2);
        forward.process(&mut centred, &mut spectrum).expect("the sizes are the plan's");
        Self { forward, inverse, gains: spectrum.iter().map(|gain| gain.re / size as f64).collect() }
    }

    /// Filters `block`, padded with zeros, into `scratch.values`.
    fn run(&self, block: &[f64], Scratch { values, spectrum, spare }: &mut Scratch) {
        values.clear();
        values.extend_from_slice(block);
        values.resize(self.forward.len(), 0.0);
        spectrum.resize(self.gains.len(), Complex64::ZERO);
        spare.resize(self.forward.get_scratch_len().max(self.inverse.get_scratch_len()), Complex64::ZERO);
        self.forward.process_with_scratch(values, spectrum, spare).expect("the sizes are the plan's");
        spectrum.iter_mut().zip(&self.gains).for_each(|(bin, gain)| *bin *= gain);
        // This complains of NaN in the first or last bin, and still transforms.
        let _ = self.inverse.process_with_scratch(spectrum, values, spare);
    }
}

impl Fir {
    pub fn new(taps: Vec<f64>) -> Self {
        Self { taps, transforms: Memo::default(), recent: Memo::default() }
    }

    /// The transform for `len` results: of one block if that is not much longer than the filter.
    fn transform(&self, len: usize) -> Result<Arc<Transform>> {
        let least = (len + self.taps.len() - 1).min((4 * self.taps.len()).max(4096).next_power_of_two()).max(16);
        let power = least.next_power_of_two();
        let size = [power / 16 * 9, power / 4 * 3].into_iter().find(|&size| size >= least).unwrap_or(power);
        // The library's tables, the gains, and a thread's scratch memory.
        self.transforms
            .get(&size, || limits::check_room(80 * size as u64).map(|()| Arc::new(Transform::new(&self.taps, size))))
    }
}

pub struct Filtered {
    source: Arc<dyn Signal>,
    fir: Arc<Fir>,
    stretches: Memoized<Vec<Range<u64>>>,
    blocks: Blocks<Buffer>,
}

impl Filtered {
    pub fn new(fir: Arc<Fir>, source: Arc<dyn Signal>) -> Self {
        Self { source, fir, stretches: Memoized::default(), blocks: Blocks::default() }
    }

    /// Writes those of `times` that lie in the same block as the first, and returns where they end.
    fn filter_in_block(
        &self,
        channels: &[usize],
        (stretch, times): (&Range<u64>, Range<u64>),
        mut to: Rows,
        cx: &mut Context,
    ) -> Result<u64> {
        let taps = self.fir.taps.len();
        let size = (self.fir.transform(taps)?.forward.len() + 1 - taps) as u64;
        let bytes = 8 * size * channels.len() as u64;
        let (cache, ahead) = self.fir.recent.get(&bytes, || {
            let count = (MOST_KEPT / bytes.max(1)).clamp(1, 2 * parallel::cores().min(16) as u64 + 1);
            Ok((Arc::new(BlockCache::new(count * bytes + bytes / 2)), count as usize / 2))
        })?;
        // A block is known by its start, counted from a number that stands for its channels.
        let (origin, start) = (digest(channels) >> 1, times.start - (times.start - stretch.start) % size);
        let span = |number: u64| number - origin..stretch.end.min(number - origin + size);
        let outer = (cx.blocks.replace(cache), std::mem::replace(&mut cx.blocks_ahead, ahead));
        let load = |number, cx: &mut Context| {
            let (mut values, own) =
                (BlockCache::buffer(cx, bytes as usize)?, std::mem::replace(&mut cx.blocks, outer.0.clone()));
            let filtered = self.filter(
                channels,
                (stretch, span(number)),
                Rows::new(Floats::Double(bytemuck::cast_slice_mut(&mut values)), size as usize),
                cx,
            );
            cx.blocks = own;
            filtered.map(|()| (values, bytes))
        };
        let block = self.blocks.get_in_turn(
            origin + start,
            |number| (span(number).end < stretch.end).then_some(number + size),
            cx,
            load,
        );
        (cx.blocks, cx.blocks_ahead) = outer;
        let end = times.end.min(start + size);
        for (row, values) in bytemuck::cast_slice::<_, f64>(&block?).chunks_exact(size as usize).enumerate() {
            to.at(row, 0).fill(values[(times.start - start) as usize..(end - start) as usize].iter().copied());
        }
        Ok(end)
    }

    fn filter(
        &self,
        channels: &[usize],
        (stretch, times): (&Range<u64>, Range<u64>),
        mut to: Rows,
        cx: &mut Context,
    ) -> Result<()> {
        let (half, len) = (self.fir.taps.len() / 2, len(&times));
        let transform = self.fir.transform(len)?;
        let step = transform.forward.len() - 2 * half;
        let wanted = times.start as i64 - half as i64..(times.end + half as u64) as i64;
        // Turned about the last value, and zero where the stretch is too short for that.
        let extend = |inner: &dyn Fn(usize) -> Option<f64>, distance| {
            inner(0).zip(inner(distance)).map_or(0.0, |(end, mirrored)| 2.0 * end - mirrored)
        };
        with_margins((&*self.source, channels), (stretch, wanted), extend, cx, |rows, cx| {
            cx.with_own_scratch(|scratch: &mut Scratch, _| {
                for (row, values) in rows.chunks_exact(len + 2 * half).enumerate() {
                    if self.axes().is_trigger(channels[row]) {
                        to.at(row, 0).fill(values[half..][..len].iter().copied());
                        continue;
                    }
                    for start in (0..len).step_by(step) {
                        let count = step.min(len - start);
                        transform.run(&values[start..][..count + 2 * half], scratch);
                        to.at(row, start).fill(scratch.values[half..][..count].iter().copied());
                    }
                }
            });
            Ok(())
        })
    }
}

impl Signal for Filtered {
    fn axes(&self) -> &Axes {
        self.source.axes()
    }

    fn read(&self, channels: &[usize], times: Range<u64>, mut to: Rows, cx: &mut Context) -> Result<()> {
        let stretches = self.stretches.get(|| stretches(self, cx))?;
        let mut start = times.start;
        while start < times.end {
            let to = to.from(0, (start - times.start) as usize);
            let next = stretches.get(stretches.partition_point(|stretch| stretch.end <= start));
            start = match next.and_then(|stretch| Some((stretch, common(stretch, &(start..times.end))?))) {
                Some((stretch, part))
                    if part.start == start && LONG * len(&times) < self.fir.taps.len().min(len(stretch)) =>
                {
                    self.filter_in_block(channels, (stretch, part), to, cx)?
                }
                Some((stretch, part)) if part.start == start => {
                    self.filter(channels, (stretch, part.clone()), to, cx).map(|()| part.end)?
                }
                later => {
                    let end = later.map_or(times.end, |(_, part)| part.start);
                    self.source.read(channels, start..end, to, cx).map(|()| end)?
                }
            };
        }
        Ok(())
    }

    fn source(&self) -> Option<&dyn Signal> {
        Some(&*self.source)
    }
}
