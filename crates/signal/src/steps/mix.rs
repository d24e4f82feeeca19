//! Channels that are weighted sums of others: chosen, renamed, subtracted or interpolated.

use std::ops::Range;
use std::sync::Arc;

use forebay_core::signal::{Axes, Channel, Picks, Rows, Signal};
use forebay_core::{CompressedSize, Context, Result};

use crate::reading::{with_floats, with_rows};
use crate::spans::len;

/// Channels of the source, each with its weight. Their sum is a channel; without any, it is zeros.
pub type Terms = Vec<(usize, f64)>;

/// What a step makes of one set of channels.
#[derive(Clone)]
pub struct Mix {
    channels: Arc<[Channel]>,
    terms: Arc<[Terms]>,
}

/// A channel with the values of the one at `position`.
pub fn copy(channel: Channel, position: usize) -> (Channel, Terms) {
    (channel, vec![(position, 1.0)])
}

impl FromIterator<(Channel, Terms)> for Mix {
    fn from_iter<I: IntoIterator<Item = (Channel, Terms)>>(rows: I) -> Self {
        let (channels, terms): (Vec<_>, Vec<_>) = rows.into_iter().unzip();
        Self { channels: channels.into(), terms: terms.into() }
    }
}

pub struct Mixed {
    source: Arc<dyn Signal>,
    terms: Arc<[Terms]>,
    axes: Axes,
}

impl Mixed {
    pub fn new(Mix { channels, terms }: Mix, source: Arc<dyn Signal>) -> Self {
        Self { axes: Axes { channels, ..*source.axes() }, terms, source }
    }

    /// The channels to read for `channels`, in order.
    fn needed(&self, channels: &[usize]) -> Picks {
        let mut needed: Picks = channels.iter().flat_map(|&channel| &self.terms[channel]).map(|term| term.0).collect();
        needed.sort_unstable();
        needed.dedup();
        needed
    }
}

impl Signal for Mixed {
    fn axes(&self) -> &Axes {
        &self.axes
    }

    fn read(&self, channels: &[usize], times: Range<u64>, mut to: Rows, cx: &mut Context) -> Result<()> {
        let copied = |&channel: &usize| if let [(own, 1.0)] = self.terms[channel][..] { Some(own) } else { None };
        if let Some(stored) = channels.iter().map(copied).collect::<Option<Picks>>() {
            return self.source.read(&stored, times, to, cx);
        }
        let (needed, len) = (self.needed(channels), len(&times));
        let mut add_up = |rows: &mut [f64], cx: &mut Context| {
            with_floats(len, cx, |sums, _| {
                for (row, &channel) in channels.iter().enumerate() {
                    sums.fill(0.0);
                    for &(term, weight) in &self.terms[channel] {
                        let values = &rows[needed.partition_point(|&other| other < term) * len..][..len];
                        sums.iter_mut().zip(values).for_each(|(sum, value)| *sum += weight * value);
                    }
                    to.at(row, 0).fill(sums.iter().copied());
                }
                Ok(())
            })
        };
        if needed.is_empty() { add_up(&mut [], cx) } else { with_rows((&*self.source, &needed), times, cx, add_up) }
    }

    fn source(&self) -> Option<&dyn Signal> {
        Some(&*self.source)
    }

    fn compressed(&self, channels: &[usize]) -> CompressedSize {
        self.source.compressed(&self.needed(channels))
    }
}
