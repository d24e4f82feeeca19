//! Numbers that sum up each channel of a recording, band by band.

mod dfa;
mod envelope;
mod welch;

use std::ops::Range;
use std::sync::Arc;

use forebay_core::signal::{Floats, Rows, Signal};
use forebay_core::{Context, Error, Result, limits};

use crate::reading::{len, stretches, with_rows};
use crate::{Prepared, Step};

/// What is measured.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Biomarker {
    /// The band's part of Welch's spectrum, summed.
    Power,
    /// Its decimal logarithm.
    LogPower,
    /// Its share of the whole spectrum.
    RelativePower,
    /// Where in the band the spectrum is highest.
    PeakFrequency,
    /// The mean of the band's envelope.
    Amplitude,
    /// The exponent of the envelope's detrended fluctuations.
    Dfa,
}

/// Hertz from the first up to the second. `None` is the signal as it is.
pub type Band = Option<(f64, f64)>;

/// Biomarkers, and what they have worked out for the rates that they have met.
pub struct Biomarkers {
    wanted: Vec<Biomarker>,
    bands: Vec<(Band, Option<Prepared>)>,
    welch_seconds: f64,
    dfa_seconds: (f64, f64),
    plans: welch::Plans,
}

/// The channels that one subject's signals have, and the stretches that are measured.
pub struct Session<'a> {
    /// A recording, or windows of one, all with the same axes but for their length.
    pub signals: &'a [Arc<dyn Signal>],
    /// The channels to measure.
    pub channels: &'a [usize],
}

impl Biomarkers {
    /// `welch_seconds` is the length of a segment, and `dfa_seconds` those of the shortest and the longest window.
    pub fn new(wanted: Vec<Biomarker>, bands: &[Band], welch_seconds: f64, dfa_seconds: (f64, f64)) -> Result<Self> {
        let filter =
            |(low, high): (f64, f64)| Prepared::new(Step::Filter(Some(low).filter(|&low| low > 0.0), Some(high)));
        let bands = bands.iter().map(|&band| Ok((band, band.map(filter).transpose()?))).collect::<Result<_>>()?;
        Ok(Self { wanted, bands, welch_seconds, dfa_seconds, plans: welch::Plans::default() })
    }

    fn in_band(&self, band: usize, signal: &Arc<dyn Signal>, cx: &mut Context) -> Result<Arc<dyn Signal>> {
        self.bands[band].1.as_ref().map_or_else(|| Ok(signal.clone()), |filter| filter.apply(signal.clone(), cx))
    }

    /// All of `channels`, filtered to the band of that number, row after row.
    pub fn filtered(
        &self,
        band: usize,
        signal: &Arc<dyn Signal>,
        channels: &[usize],
        cx: &mut Context,
    ) -> Result<Vec<f64>> {
        let (signal, times) = (self.in_band(band, signal, cx)?, signal.axes().n_times);
        // With the Fourier transform that a row's envelope takes.
        limits::check_room(times.saturating_mul(8 * channels.len() as u64 + 128))?;
        let mut values = vec![0.0; channels.len() * times as usize];
        let mut rows = Rows::new(Floats::Double(&mut values), times as usize);
        for piece in signal.axes().pieces(0..times) {
            signal.read(channels, piece.clone(), rows.from(0, piece.start as usize), cx)?;
        }
        Ok(values)
    }

    /// The values, as (biomarkers, bands, channels), and which channels are flat or not finite. Those get NaN, and so
    /// does a biomarker for which the signals are too short.
    pub fn measure(&self, session: &Session, cx: &mut Context) -> Result<(Vec<f64>, Vec<bool>)> {
        use Biomarker::{Amplitude, Dfa};
        let (sfreq, width) = (session.signals[0].axes().sfreq, session.channels.len());
        if sfreq.is_nan() {
            return Err(Error::usage("biomarkers need the rate, which is lost when a callable changes the length."));
        }
        let wants = |biomarker| self.wanted.contains(&biomarker);
        let is_spectral = self.wanted.iter().any(|biomarker| !matches!(biomarker, Amplitude | Dfa));
        let mut spectra =
            is_spectral.then(|| welch::Spectra::new(&self.plans, self.welch_seconds, sfreq, width)).transpose()?;
        let bins = |(band, _): &(Band, _)| spectra.as_ref().map_or(Ok(0..0), |spectra| spectra.bins(*band));
        let bins = self.bands.iter().map(bins).collect::<Result<Vec<_>>>()?;
        let is_unfit = scan_channels(session, spectra.as_mut(), cx)?;
        if spectra.as_ref().is_some_and(welch::Spectra::is_empty) {
            cx.warn(format!(
                "it is shorter than welch_seconds={}, so what needs its spectrum is NaN.",
                self.welch_seconds
            ));
        }

        let mut values = vec![f64::NAN; self.wanted.len() * self.bands.len() * width];
        let mut hilbert = envelope::Hilbert::default();
        for (band, bins) in bins.into_iter().enumerate() {
            let mut amplitudes = wants(Amplitude).then(|| vec![(0.0, 0); width]);
            let mut fluctuations =
                wants(Dfa).then(|| dfa::Fluctuations::new(self.dfa_seconds, sfreq, width)).transpose()?;
            if wants(Amplitude) || wants(Dfa) {
                let is_raw = self.bands[band].0.is_none();
                self.each_row(band, session, cx, |channel, row| {
                    let mut fluctuate = |row: &[f64]| fluctuations.iter_mut().for_each(|own| own.add(channel, row));
                    if is_raw {
                        fluctuate(row);
                    }
                    if !is_raw || amplitudes.is_some() {
                        hilbert.envelop(row);
                    }
                    if !is_raw {
                        fluctuate(row);
                    }
                    if let Some((sum, count)) = amplitudes.as_mut().map(|all| &mut all[channel]) {
                        (*sum, *count) = (*sum + row.iter().sum::<f64>(), *count + row.len());
                    }
                })?;
            }
            if fluctuations.as_ref().is_some_and(dfa::Fluctuations::is_too_short) {
                cx.warn(format!("it is too short for dfa_seconds={:?}, so its dfa is NaN.", self.dfa_seconds));
            }
            for (number, &biomarker) in self.wanted.iter().enumerate() {
                let row = &mut values[(number * self.bands.len() + band) * width..][..width];
                for (channel, value) in row.iter_mut().enumerate().filter(|(channel, _)| !is_unfit[*channel]) {
                    let found = match biomarker {
                        Amplitude => amplitudes.as_ref().map(|all| all[channel].0 / all[channel].1 as f64),
                        Dfa => fluctuations.as_ref().map(|all| all.exponent(channel)),
                        spectral => spectra.as_ref().and_then(|all| all.value(spectral, channel, bins.clone())),
                    };
                    *value = found.unwrap_or(f64::NAN);
                }
            }
        }
        Ok((values, is_unfit))
    }

    /// Gives `work` each whole stretch of each channel in turn, filtered to the band.
    fn each_row(
        &self,
        band: usize,
        session: &Session,
        cx: &mut Context,
        mut work: impl FnMut(usize, &mut [f64]),
    ) -> Result<()> {
        for signal in session.signals {
            let signal = self.in_band(band, signal, cx)?;
            for stretch in stretches(&*signal, cx)? {
                let together = ((1 << 19) / len(&stretch)).max(1);
                for (group, channels) in session.channels.chunks(together).enumerate() {
                    with_rows((&*signal, channels), stretch.clone(), cx, |rows, _| {
                        let rows = rows.chunks_exact_mut(len(&stretch)).enumerate();
                        rows.for_each(|(row, values)| work(group * together + row, values));
                        Ok(())
                    })?;
                }
            }
        }
        Ok(())
    }
}

/// Reads all once, piece by piece, for the spectra. Returns which channels are flat or not finite.
fn scan_channels(session: &Session, mut spectra: Option<&mut welch::Spectra>, cx: &mut Context) -> Result<Vec<bool>> {
    let width = session.channels.len();
    let (mut varies, mut is_finite) = (vec![false; width], vec![true; width]);
    let (size, hop) = spectra.as_ref().map_or((1, 1), |spectra| spectra.segment());
    let step = ((1 << 16) / width.max(1) / hop).max(8) * hop;
    for signal in session.signals {
        for Range { start, end } in stretches(&**signal, cx)? {
            for from in (start..end).step_by(step) {
                let piece = from..end.min(from + (step + size - hop).max(step + 1) as u64);
                with_rows((&**signal, session.channels), piece.clone(), cx, |rows, _| {
                    for (channel, row) in rows.chunks_exact(len(&piece)).enumerate() {
                        varies[channel] = varies[channel] || row.iter().any(|&value| value != row[0]);
                        is_finite[channel] &= row.iter().fold(true, |all, value| all & value.is_finite());
                        spectra.iter_mut().for_each(|spectra| spectra.add(channel, row));
                    }
                    Ok(())
                })?;
            }
        }
    }
    Ok(varies.into_iter().zip(is_finite).map(|(varies, is_finite)| !(varies && is_finite)).collect())
}
