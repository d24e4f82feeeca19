//! Measuring EEG channels against another reference.

use std::ops::Range;
use std::sync::Arc;

use forebay_core::signal::{Axes, Channel, ChannelKind, Picks, Rows, Signal};
use forebay_core::{CompressedSize, Context, Error, Result};

use super::pick;
use crate::reading::{with_floats, with_rows};
use crate::spans::len;

/// What a reference is for one set of channels.
#[derive(Clone)]
pub struct Reference {
    /// The channels whose mean is subtracted.
    from: Arc<[usize]>,
    /// The good channels of this kind are changed.
    kind: ChannelKind,
}

impl Reference {
    /// To the mean of `names`, or without any to the average. As in MNE, EEG goes before electrodes within the skull.
    pub fn of(names: &[String], channels: &[Channel]) -> Result<Self> {
        let mut kinds = ["eeg", "ecog", "seeg", "dbs"].into_iter().filter_map(ChannelKind::named);
        let kind = kinds.find(|&kind| channels.iter().any(|own| own.kind == kind)).unwrap_or(ChannelKind::EEG);
        let good: Arc<[_]> =
            (0..channels.len()).filter(|&own| channels[own].kind == kind && !channels[own].is_bad).collect();
        if good.is_empty() {
            return Err(Error::usage(
                "there is no good EEG channel to refer. Give the types with SetChannels, or leave out Reference.",
            ));
        }
        let named: Arc<[_]> = pick::positions(names, channels, false)?.into_iter().flatten().collect();
        if let Some(bad) = named.iter().map(|&own| &channels[own]).find(|channel| channel.is_bad) {
            return Err(Error::usage(format!(
                "the reference {:?} is marked as bad, and would spoil every channel. Put Interpolate first, or choose another.",
                bad.name
            )));
        }
        Ok(Self { from: if named.is_empty() { good } else { named }, kind })
    }
}

pub struct Referenced {
    source: Arc<dyn Signal>,
    from: Arc<[usize]>,
    kind: ChannelKind,
}

impl Referenced {
    pub fn new(Reference { from, kind }: Reference, source: Arc<dyn Signal>) -> Self {
        Self { source, from, kind }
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
                    let own = &self.axes().channels[channel];
                    if own.kind == self.kind && !own.is_bad {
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
