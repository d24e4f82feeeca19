//! Numbers that sum up each channel of a recording, band by band.

mod dfa;
mod envelope;
mod welch;

use std::ops::Range;
use std::sync::Arc;

use forebay_core::signal::{Floats, Rows, Signal, Whole};
use forebay_core::{Context, Error, Result, limits};

use crate::reading::with_rows;
use crate::spans::{Span, clean, len, union, within};
use crate::{Excerpt, Prepared, Step};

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

/// A clean stretch that is filtered by itself, and the parts of it that are measured.
type Stretch = (Arc<dyn Signal>, Vec<Span>);

impl Biomarkers {
    /// `welch_seconds` is the length of a segment, and `dfa_seconds` those of the shortest and the longest window.
    pub fn new(wanted: Vec<Biomarker>, bands: &[Band], welch_seconds: f64, dfa_seconds: (f64, f64)) -> Result<Self> {
        let filter =
            |(low, high): (f64, f64)| Prepared::new(Step::Filter(Some(low).filter(|&low| low > 0.0), Some(high)));
        let bands = bands.iter().map(|&band| Ok((band, band.map(filter).transpose()?))).collect::<Result<_>>()?;
        Ok(Self { wanted, bands, welch_seconds, dfa_seconds, plans: welch::Plans::default() })
    }

    /// What is clean of `signals`, filtered to the band. Windows are filtered with what lies around them, since the
    /// ends of each would otherwise count for much of it.
    fn in_band(&self, band: usize, signals: &[Arc<dyn Signal>], cx: &mut Context) -> Result<Vec<Stretch>> {
        let (band, filter) = &self.bands[band];
        let is_same = |whole: &Whole| !whole.is_shifted || band.is_some_and(|(low, _)| low > 0.0);
        let place = |signal: &Arc<dyn Signal>| {
            signal.whole().filter(is_same).map(|whole| (whole.signal, whole.start..whole.start + signal.axes().n_times))
        };
        let sources = match signals.iter().map(place).collect::<Option<Vec<_>>>() {
            Some(places) => vec![(places[0].0.clone(), union(places.into_iter().map(|(_, times)| times)))],
            None => signals.iter().map(|signal| (signal.clone(), union(Some(0..signal.axes().n_times)))).collect(),
        };
        let mut found = Vec::new();
        for (source, wanted) in sources {
            for times in clean(&*source, cx)? {
                let parts: Vec<_> =
                    within(&wanted, &times).map(|part| part.start - times.start..part.end - times.start).collect();
                if !parts.is_empty() {
                    let own = Excerpt::of(&source, times, None);
                    found.push((filter.as_ref().map_or(Ok(own.clone()), |filter| filter.apply(own, cx))?, parts));
                }
            }
        }
        Ok(found)
    }

    /// The clean samples of `channels`, filtered to the band of that number, row after row.
    pub fn filtered(
        &self,
        band: usize,
        signal: &Arc<dyn Signal>,
        channels: &[usize],
        cx: &mut Context,
    ) -> Result<Vec<f64>> {
        let stretches = self.in_band(band, std::slice::from_ref(signal), cx)?;
        let times: usize = stretches.iter().flat_map(|(_, parts)| parts).map(len).sum();
        // With the Fourier transform that a row's envelope takes.
        limits::check_room((times as u64).saturating_mul(8 * channels.len() as u64 + 128))?;
        let (mut values, mut done) = (vec![0.0; channels.len() * times], 0);
        let mut rows = Rows::new(Floats::Double(&mut values), times);
        for (stretch, parts) in stretches {
            for piece in parts.into_iter().flat_map(|part| stretch.axes().pieces(part)) {
                stretch.read(channels, piece.clone(), rows.from(0, done), cx)?;
                done += len(&piece);
            }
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
        let mut values = vec![f64::NAN; self.wanted.len() * self.bands.len() * width];
        let Some(is_unfit) = scan_channels(session, spectra.as_mut(), cx)? else {
            cx.warn("all of it is annotated as bad, so its values are NaN.".to_owned());
            return Ok((values, vec![false; width]));
        };
        if spectra.as_ref().is_some_and(welch::Spectra::is_empty) {
            cx.warn(format!(
                "what is clean of it is shorter than welch_seconds={}, so what needs its spectrum is NaN.",
                self.welch_seconds
            ));
        }

        let mut hilbert = envelope::Hilbert::default();
        for (band, bins) in bins.into_iter().enumerate() {
            let mut amplitudes = wants(Amplitude).then(|| vec![(0.0, 0); width]);
            let mut fluctuations =
                wants(Dfa).then(|| dfa::Fluctuations::new(self.dfa_seconds, sfreq, width)).transpose()?;
            if wants(Amplitude) || wants(Dfa) {
                let is_raw = self.bands[band].0.is_none();
                self.each_row(band, session, cx, |channel, row, parts| {
                    let parts = || parts.iter().map(|part| part.start as usize..part.end as usize);
                    let mut fluctuate = |row: &[f64]| {
                        fluctuations.iter_mut().for_each(|own| parts().for_each(|part| own.add(channel, &row[part])));
                    };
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
                        for part in parts() {
                            (*count, *sum) = (*count + part.len(), *sum + row[part].iter().sum::<f64>());
                        }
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

    /// Gives `work` each stretch of each channel in turn, filtered to the band, and the parts of it that count.
    fn each_row(
        &self,
        band: usize,
        session: &Session,
        cx: &mut Context,
        mut work: impl FnMut(usize, &mut [f64], &[Span]),
    ) -> Result<()> {
        for (stretch, parts) in self.in_band(band, session.signals, cx)? {
            let times = 0..stretch.axes().n_times;
            let together = ((1 << 19) / len(&times)).max(1);
            for (group, channels) in session.channels.chunks(together).enumerate() {
                with_rows((&*stretch, channels), times.clone(), cx, |rows, _| {
                    let rows = rows.chunks_exact_mut(len(&times)).enumerate();
                    rows.for_each(|(row, values)| work(group * together + row, values, &parts));
                    Ok(())
                })?;
            }
        }
        Ok(())
    }
}

/// Reads what is clean once, piece by piece, for the spectra. Returns which channels are flat or not finite, unless
/// nothing is clean.
fn scan_channels(
    session: &Session,
    mut spectra: Option<&mut welch::Spectra>,
    cx: &mut Context,
) -> Result<Option<Vec<bool>>> {
    let width = session.channels.len();
    let (mut varies, mut is_finite, mut has_clean) = (vec![false; width], vec![true; width], false);
    let (size, hop) = spectra.as_ref().map_or((1, 1), |spectra| spectra.segment());
    let step = ((1 << 16) / width.max(1) / hop).max(8) * hop;
    for signal in session.signals {
        for Range { start, end } in clean(&**signal, cx)? {
            has_clean = true;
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
    Ok(has_clean.then(|| varies.into_iter().zip(is_finite).map(|(varies, is_finite)| !(varies && is_finite)).collect()))
}
