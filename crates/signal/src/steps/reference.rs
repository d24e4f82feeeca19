//! Measuring EEG channels against another reference.

use std::ops::Range;
use std::sync::Arc;

use forebay_core::signal::{Axes, Picks, Rows, Signal};
use forebay_core::{CompressedSize, Context, Error, Result};

use crate::reading::{len, with_floats, with_rows};

pub struct Referenced {
    pub source: Arc<dyn Signal>,
    /// The channels whose mean is subtracted.
    pub from: Arc<[usize]>,
}

impl Referenced {
    pub fn to_average(source: Arc<dyn Signal>) -> Result<Self> {
        let channels = &source.axes().channels;
        let from: Arc<[_]> = (0..channels.len()).filter(|&channel| channels[channel].is_good_eeg()).collect();
        if from.is_empty() {
            return Err(Error::usage("there is no good EEG channel to average. Leave out Reference."));
        }
        Ok(Self { source, from })
    }

    /// The channels to read for `channels`, in order.
    fn needed(&self, channels: &[usize]) -> Picks {
        let mut needed: Picks = channels.iter().chain(&*self.from).copied().collect();
        needed.sort_unstable();
        needed.dedup();
        needed
    }
}

impl Signal for Referenced {
    fn axes(&self) -> &Axes {
        self.source.axes()
    }

    fn read(&self, channels: &[usize], times: Range<u64>, mut to: Rows, cx: &mut Context) -> Result<()> {
        let (needed, len) = (self.needed(channels), len(&times));
        with_rows((&*self.source, &needed), times, cx, |rows, cx| {
            let values = |channel| &rows[needed.partition_point(|&other| other < channel) * len..][..len];
            with_floats(len, cx, |mean, _| {
                mean.fill(0.0);
                for &channel in &*self.from {
                    mean.iter_mut().zip(values(channel)).for_each(|(sum, value)| *sum += value);
                }
                mean.iter_mut().for_each(|sum| *sum /= self.from.len() as f64);
                for (row, &channel) in channels.iter().enumerate() {
                    if self.axes().channels[channel].is_good_eeg() {
                        to.at(row, 0).fill(values(channel).iter().zip(&*mean).map(|(value, mean)| value - mean));
                    } else {
                        to.at(row, 0).fill(values(channel).iter().copied());
                    }
                }
                Ok(())
            })
        })
    }

    fn source(&self) -> Option<&dyn Signal> {
        Some(&*self.source)
    }

    fn compressed(&self, channels: &[usize]) -> CompressedSize {
        self.source.compressed(&self.needed(channels))
    }
}
