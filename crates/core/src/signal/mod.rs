//! Channels over time, read in parts. Formats hand signals up, steps wrap them, and windows are parts of them.

mod channel;
mod memory;
mod rows;
mod timeline;

use std::ops::Range;
use std::sync::Arc;

pub use channel::{Channel, ChannelKind, Finder, Position, electrode};
pub use memory::InMemory;
pub use rows::{Floats, Rows};
use smallvec::SmallVec;
pub use timeline::{Annotation, Segment, Timeline};

use crate::storage::Ahead;
use crate::{CompressedSize, Context, DType, Deferred, Fingerprint, Result, Shape, Value};

/// Positions of channels.
pub type Picks = SmallVec<[usize; 64]>;

/// The rows and columns of a signal.
#[derive(Clone, Debug, PartialEq)]
pub struct Axes {
    /// The rows.
    pub channels: Arc<[Channel]>,
    /// The samples in a second; NaN if that is not known.
    pub sfreq: f64,
    /// The number of columns.
    pub n_times: u64,
}

impl Axes {
    /// (channels, times).
    pub fn shape(&self) -> [usize; 2] {
        [self.channels.len(), self.n_times as usize]
    }

    /// The position of every channel.
    pub fn all(&self) -> Picks {
        (0..self.channels.len()).collect()
    }

    /// The names of the channels.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.channels.iter().map(|channel| channel.name.as_str())
    }

    /// Whether it has the channels of `other` and no more, in any order.
    pub fn has_channels_of(&self, other: &Self) -> bool {
        self.channels.len() == other.channels.len() && other.names().all(|name| self.names().any(|own| own == name))
    }

    /// Whether `channel` holds codes, which steps leave alone.
    pub fn is_trigger(&self, channel: usize) -> bool {
        self.channels[channel].kind == ChannelKind::STIM
    }

    /// The channels that it is a recording of: its EEG, or else those of the brain, or else all but triggers.
    pub fn main_channels(&self) -> Picks {
        let least = self.channels.iter().map(|channel| channel.kind.rank()).min();
        let is_main = |&channel: &usize| Some(self.channels[channel].kind.rank()) == least && !self.is_trigger(channel);
        (0..self.channels.len()).filter(is_main).collect()
    }

    /// Whether its rate is `sfreq`, allowing for files that store it in single precision.
    pub fn has_rate(&self, sfreq: f64) -> bool {
        (self.sfreq - sfreq).abs() <= 1e-6 * self.sfreq
    }

    /// `times` in pieces, each of which is little enough to be worked on at once.
    pub fn pieces(&self, times: Range<u64>) -> impl Iterator<Item = Range<u64>> + use<> {
        let len = ((1 << 18) / self.channels.len().max(1)).max(8192);
        times.clone().step_by(len).map(move |start| start..times.end.min(start + len as u64))
    }
}

/// Channels over time, any part of which can be read without the rest.
pub trait Signal: Send + Sync {
    /// Its rows and columns.
    fn axes(&self) -> &Axes;

    /// Writes `times`, which are in range and not empty, of each of `channels` into a row of `to`.
    fn read(&self, channels: &[usize], times: Range<u64>, to: Rows, cx: &mut Context) -> Result<()>;

    /// The signal that it is made from. Those that follow ask that, unless overridden.
    fn source(&self) -> Option<&dyn Signal> {
        None
    }

    /// Its annotations in order, in seconds of stored time. This can take a pass over the file.
    fn annotations(&self, cx: &mut Context) -> Result<&[Annotation]> {
        self.source().map_or(Ok(&[]), |source| source.annotations(cx))
    }

    /// Tells `ahead` about where `times` of all channels are stored.
    fn byte_ranges<'a>(&'a self, times: Range<u64>, ahead: &mut Ahead<'a>) {
        let Some(source) = self.source() else { return };
        let ratio = source.axes().n_times as f64 / self.axes().n_times as f64;
        source.byte_ranges((times.start as f64 * ratio) as u64..(times.end as f64 * ratio).ceil() as u64, ahead);
    }

    /// The stretches between its gaps.
    fn segments(&self, cx: &mut Context) -> Result<Vec<Segment>> {
        self.source().map_or_else(|| Ok(vec![Segment::whole(self.axes().n_times)]), |source| source.segments(cx))
    }

    /// What reading `channels` takes from the block cache.
    fn compressed(&self, channels: &[usize]) -> CompressedSize {
        self.source().map_or_else(CompressedSize::default, |source| source.compressed(channels))
    }

    /// The samples that `channel` has at its own rate. One that differs from the axes is read by itself, and in its
    /// own samples. Only a format's signal has such channels.
    fn own_length(&self, _channel: usize) -> u64 {
        self.axes().n_times
    }

    /// What it was cut out of, if it still has the same values as that.
    fn whole(&self) -> Option<Whole> {
        None
    }

    /// Tells `fingerprint` of the stored data, if this is a format's signal.
    fn fingerprint(&self, _survey: &mut Fingerprint) {}
}

/// The signal around a window.
#[derive(Clone)]
pub struct Whole {
    /// That signal.
    pub signal: Arc<dyn Signal>,
    /// Where the window starts in it.
    pub start: u64,
    /// Whether the window differs from it by a baseline.
    pub is_shifted: bool,
}

/// Where a sample was cut out.
#[derive(Clone)]
pub struct Window {
    /// The number of its recording.
    pub recording: u64,
    /// Its samples there.
    pub times: Range<u64>,
    /// One more than that of the window before it, unless something is left out between them.
    pub ordinal: u64,
    /// The windows before it in its trial.
    pub in_trial: u64,
}

/// A signal as the value of a field: `float32` (channels, times), yet to be read.
pub struct Trace(pub Arc<dyn Signal>);

impl From<Trace> for Value {
    fn from(trace: Trace) -> Self {
        Self::Deferred(Box::new(trace))
    }
}

impl Trace {
    fn read(&self, to: &mut [f32], cx: &mut Context) -> Result<()> {
        let axes = self.0.axes();
        let (mut rows, all) = (Rows::new(Floats::Single(to), axes.n_times as usize), axes.all());
        axes.pieces(0..axes.n_times)
            .try_for_each(|times| self.0.read(&all, times.clone(), rows.from(0, times.start as usize), cx))
    }
}

impl Deferred for Trace {
    fn dtype(&self) -> DType {
        DType::F32
    }

    fn shape(&self) -> Shape {
        Shape::from_slice(&self.0.axes().shape())
    }

    fn render(&self, to: &mut [u8], cx: &mut Context) -> Result<()> {
        if to.is_empty() {
            return Ok(());
        }
        if let Ok(floats) = bytemuck::try_cast_slice_mut(to) {
            return self.read(floats, cx);
        }
        let mut aligned = vec![0.0; to.len() / 4];
        self.read(&mut aligned, cx)?;
        to.copy_from_slice(bytemuck::cast_slice(&aligned));
        Ok(())
    }
}
