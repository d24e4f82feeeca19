//! The steps, and what they keep from one signal to the next.

mod design;
mod filter;
mod interpolate;
mod mix;
mod moving;
mod one_rate;
mod pick;
mod pointwise;
mod reference;
mod resample;
mod set_channels;
mod standardize;

use std::sync::Arc;

use forebay_core::signal::{Channel, ChannelKind, Signal, Whole};
use forebay_core::{Context, Error, Result};
pub use set_channels::{Montage, SetChannels, standard_positions};

use crate::Excerpt;
use crate::memo::Memo;

/// A step on signals. All leave the values of trigger channels alone.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Step {
    /// Only these channels, in this order and under these names. `Fp1` also finds `EEG FP1-REF`.
    Pick(Vec<String>),
    /// The same, but a channel that is not there is zeros, and is marked as bad.
    PickOrZeros(Vec<String>),
    /// Only the channels of these types.
    PickTypes(Vec<ChannelKind>),
    /// Changes what is known of the channels, and no value.
    SetChannels(SetChannels),
    /// Replaces the bad EEG channels by spherical splines through the good ones, as MNE does.
    Interpolate,
    /// Replaces the channels in these pairs by the first of each less the second.
    Bipolar(Vec<(String, String)>),
    /// Subtracts from each good EEG channel the mean of these channels or, if none is named, of them all.
    Reference(Vec<String>),
    /// MNE's default zero-phase FIR filter, which passes from the first frequency to the second, in hertz.
    Filter(Option<f64>, Option<f64>),
    /// MNE's default notch filter at these frequencies.
    Notch(Vec<f64>),
    /// MNE's polyphase resampling to this rate.
    Resample(f64),
    /// Multiplies.
    Scale(f64),
    /// Bounds the values from below and from above.
    Clip(f64, f64),
    /// Gives each channel mean 0 and standard deviation 1.
    Standardize,
    /// Braindecode's exponential moving standardisation.
    MovingStandardize {
        /// The weight of each new sample.
        factor: f64,
        /// This many samples at the start are standardised by their own mean and deviation.
        init_block_size: u64,
        /// The least deviation that is divided by.
        eps: f64,
    },
    /// Brings the channels of a format's signal to one rate.
    #[doc(hidden)]
    OneRate,
}

impl Step {
    /// Refuses arguments that make no sense, whatever the signal is.
    pub fn check(&self) -> Result<()> {
        let positive = |value: f64| value > 0.0 && value.is_finite();
        let distinct = |names: &[String]| (1..names.len()).all(|i| !names[..i].contains(&names[i]));
        let (is_fine, rule) = match self {
            Self::Pick(names) | Self::PickOrZeros(names) => {
                (!names.is_empty() && distinct(names), "Pick takes one or more different channels")
            }
            Self::PickTypes(kinds) => (!kinds.is_empty(), "Pick takes one or more types"),
            Self::Bipolar(pairs) => (
                !pairs.is_empty() && distinct(&pairs.iter().map(|(a, b)| format!("{a}-{b}")).collect::<Vec<_>>()),
                "Bipolar takes one or more different pairs",
            ),
            Self::Reference(names) => (distinct(names), "Reference takes different channels"),
            &Self::Filter(low, high) => (
                low.or(high).is_some()
                    && low.into_iter().chain(high).all(positive)
                    && low.zip(high).is_none_or(|(low, high)| low < high),
                "Filter takes 0 < low < high in hertz, one of which may be None. To take a band out, use Notch",
            ),
            Self::Notch(freqs) => (
                !freqs.is_empty() && freqs.iter().copied().all(positive),
                "Notch takes one or more positive frequencies",
            ),
            &Self::Resample(sfreq) => (positive(sfreq), "Resample takes a positive rate in hertz"),
            Self::Scale(factor) => (factor.is_finite(), "Scale takes a finite number"),
            Self::Clip(low, high) => (low <= high, "Clip takes low <= high"),
            &Self::MovingStandardize { factor, eps, .. } => (
                positive(factor) && factor <= 1.0 && positive(eps),
                "MovingStandardize takes a factor above 0 and up to 1, and a positive eps",
            ),
            Self::SetChannels(_) | Self::Interpolate | Self::Standardize | Self::OneRate => (true, ""),
        };
        if is_fine { Ok(()) } else { Err(Error::usage(format!("{rule}, not {self:?}."))) }
    }
}

/// A step with what it has worked out for the rates and the sets of channels that it has met.
pub struct Prepared {
    /// The step.
    pub step: Step,
    mixes: Memo<Arc<[Channel]>, mix::Mix>,
    references: Memo<Arc<[Channel]>, reference::Reference>,
    filters: Memo<f64, Arc<filter::Fir>>,
    kernels: Memo<u64, Arc<resample::Kernel>>,
}

impl Prepared {
    /// Checks `step`.
    pub fn new(step: Step) -> Result<Self> {
        step.check()?;
        Ok(Self {
            step,
            mixes: Memo::default(),
            references: Memo::default(),
            filters: Memo::default(),
            kernels: Memo::default(),
        })
    }

    /// The signal that the step makes of `source`. No sample is read yet.
    pub fn apply(&self, source: Arc<dyn Signal>, cx: &mut Context) -> Result<Arc<dyn Signal>> {
        let axes = source.axes();
        let mixed = |make: &dyn Fn(&[Channel]) -> Result<mix::Mix>| {
            let mix = self.mixes.get(&axes.channels, || make(&axes.channels))?;
            Ok::<_, Error>(Arc::new(mix::Mixed::new(mix, source.clone())))
        };
        let rate = || match axes.sfreq {
            sfreq if sfreq.is_nan() => Err(Error::usage(format!(
                "{:?} needs the rate, which plain arrays lack, and which is lost when a callable changes the length. \
                 Apply it to recordings or their windows.",
                self.step
            ))),
            sfreq => Ok(sfreq),
        };
        let fir = |design: &dyn Fn(f64) -> Result<Vec<f64>>| {
            let sfreq = rate()?;
            self.filters.get(&sfreq, || design(sfreq).map(|taps| Arc::new(filter::Fir::new(taps))))
        };
        Ok(match &self.step {
            Step::Pick(names) => mixed(&|channels| pick::by_name(names, channels, false))?,
            Step::PickOrZeros(names) => mixed(&|channels| pick::by_name(names, channels, true))?,
            Step::PickTypes(kinds) => mixed(&|channels| pick::by_kind(kinds, channels))?,
            Step::SetChannels(changes) => mixed(&|channels| changes.mix(channels))?,
            Step::Interpolate => mixed(&interpolate::mix)?,
            Step::Bipolar(pairs) => mixed(&|channels| pick::bipolar(pairs, channels))?,
            Step::Reference(names) => {
                let reference =
                    self.references.get(&axes.channels, || reference::Reference::of(names, &axes.channels))?;
                Arc::new(reference::Referenced::new(reference, source))
            }
            &Step::Filter(low, high) => {
                Arc::new(filter::Filtered::new(fir(&|sfreq| design::band_pass(low, high, sfreq))?, source))
            }
            Step::Notch(freqs) => Arc::new(filter::Filtered::new(fir(&|sfreq| design::notch(freqs, sfreq))?, source)),
            &Step::Resample(sfreq) if rate().map(|_| axes.has_rate(sfreq))? => source,
            &Step::Resample(sfreq) => Arc::new(resample::Resampled::new(source, sfreq, &self.kernels, cx)?),
            &Step::Scale(factor) => Arc::new(pointwise::Pointwise { source, change: move |x| x * factor }),
            &Step::Clip(low, high) => {
                Arc::new(pointwise::Pointwise { source, change: move |x: f64| x.clamp(low, high) })
            }
            Step::Standardize => Arc::new(standardize::Standardized::new(source)),
            &Step::MovingStandardize { factor, init_block_size, eps } => {
                Arc::new(moving::Moving::new(source, factor, init_block_size, eps))
            }
            Step::OneRate => one_rate::OneRate::of(source),
        })
    }

    /// As [`apply`](Self::apply). A window also stays a part of its [`Whole`], if the step is the same before and after
    /// cutting.
    pub fn apply_with_whole(&self, source: &Arc<dyn Signal>, cx: &mut Context) -> Result<Arc<dyn Signal>> {
        use Step::{Bipolar, Clip, Interpolate, Pick, PickOrZeros, PickTypes, Reference, Scale, SetChannels};
        let commutes = |whole: &Whole| match self.step {
            Pick(_) | PickOrZeros(_) | PickTypes(_) | SetChannels(_) | Interpolate | Bipolar(_) => true,
            Reference(_) | Scale(_) => true,
            Clip(..) => !whole.is_shifted,
            _ => false,
        };
        let result = self.apply(source.clone(), cx)?;
        let Some(whole) = source.whole().filter(commutes) else { return Ok(result) };
        Ok(Excerpt::within(&result, Whole { signal: self.apply(whole.signal, cx)?, ..whole }))
    }
}
