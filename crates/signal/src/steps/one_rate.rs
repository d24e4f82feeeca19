//! Channels that are stored at other rates than their recording's.
//!
//! MNE stretches each by a Fourier transform of the whole channel, in which every result depends on every sample. So
//! such a channel is worked out whole, and kept in the block cache.

use std::ops::Range;
use std::sync::Arc;

use forebay_core::signal::{Axes, Floats, Picks, Rows, Signal};
use forebay_core::storage::Blocks;
use forebay_core::{CompressedSize, Context, Result, limits};
use realfft::RealFftPlanner;
use realfft::num_complex::Complex64;

use crate::reading::with_rows;
use crate::spans::len;

pub struct OneRate {
    source: Arc<dyn Signal>,
    stretched: Blocks<Vec<f32>>,
}

impl OneRate {
    pub fn of(source: Arc<dyn Signal>) -> Arc<dyn Signal> {
        let Axes { channels, n_times, .. } = source.axes();
        if (0..channels.len()).all(|channel| source.own_length(channel) == *n_times) {
            return source;
        }
        Arc::new(Self { source, stretched: Blocks::default() })
    }

    fn is_odd(&self, channel: usize) -> bool {
        self.source.own_length(channel) != self.axes().n_times
    }

    fn stretch(&self, channel: usize, cx: &mut Context) -> Result<Vec<f32>> {
        let (old, new) = (self.source.own_length(channel) as usize, self.axes().n_times as usize);
        limits::check_room((new as u64).saturating_mul(96))?;
        let (mut planner, mut values) = (RealFftPlanner::new(), vec![0.0; old]);
        self.source.read(&[channel], 0..old as u64, Rows::new(Floats::Double(&mut values), old), cx)?;
        let mut spectrum = vec![Complex64::ZERO; new / 2 + 1];
        planner
            .plan_fft_forward(old)
            .process(&mut values, &mut spectrum[..=old / 2])
            .expect("the sizes are the plan's");
        if old.is_multiple_of(2) {
            // What was the highest frequency now has a mirror image.
            spectrum[old / 2] *= 0.5;
        }
        values.resize(new, 0.0);
        // This complains if the last bin is not real, and still transforms.
        let _ = planner.plan_fft_inverse(new).process(&mut spectrum, &mut values);
        Ok(values.iter().map(|value| (value / old as f64) as f32).collect())
    }

    /// Each code of a trigger channel holds until the next.
    fn hold(&self, channel: usize, times: Range<u64>, to: Floats, cx: &mut Context) -> Result<()> {
        let (old, new) = (u128::from(self.source.own_length(channel)), u128::from(self.axes().n_times));
        let own = |time: u64| (u128::from(time) * old / new) as u64;
        let first = own(times.start);
        with_rows((&*self.source, &[channel]), first..own(times.end - 1) + 1, cx, |codes, _| {
            to.fill(times.map(|time| codes[(own(time) - first) as usize]));
            Ok(())
        })
    }
}

impl Signal for OneRate {
    fn axes(&self) -> &Axes {
        self.source.axes()
    }

    fn read(&self, channels: &[usize], times: Range<u64>, mut to: Rows, cx: &mut Context) -> Result<()> {
        let mut row = 0;
        for group in channels.chunk_by(|&a, &b| !self.is_odd(a) && !self.is_odd(b)) {
            match group[0] {
                channel if !self.is_odd(channel) => self.source.read(group, times.clone(), to.from(row, 0), cx)?,
                channel if self.axes().is_trigger(channel) => self.hold(channel, times.clone(), to.at(row, 0), cx)?,
                channel => {
                    let load = |cx: &mut Context| Ok((self.stretch(channel, cx)?, 4 * self.axes().n_times));
                    let whole = self.stretched.get(channel as u64, cx, load)?;
                    to.at(row, 0).fill(whole[times.start as usize..][..len(&times)].iter().map(|&value| value.into()));
                }
            }
            row += group.len();
        }
        Ok(())
    }

    fn source(&self) -> Option<&dyn Signal> {
        Some(&*self.source)
    }

    fn compressed(&self, channels: &[usize]) -> CompressedSize {
        let stretched: Picks = channels
            .iter()
            .copied()
            .filter(|&channel| self.is_odd(channel) && !self.axes().is_trigger(channel))
            .collect();
        let bytes = 4 * self.axes().n_times * stretched.len() as u64;
        CompressedSize { bytes, widest: bytes }
    }
}
