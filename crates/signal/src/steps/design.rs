//! The taps of MNE's default FIR filters: sums of Hamming-windowed low-passes, one for each transition.

use std::f64::consts::PI;

use forebay_core::{Error, Result};

/// A Hamming window needs this many periods of a transition's width.
const LENGTH_FACTOR: f64 = 3.3;
const MOST_TAPS: f64 = (1 << 24) as f64;

/// Where the gain changes between 0 and 1, in hertz.
struct Transition {
    from: f64,
    to: f64,
    rises: bool,
}

pub fn sinc(x: f64) -> f64 {
    if x == 0.0 { 1.0 } else { (PI * x).sin() / (PI * x) }
}

fn below_nyquist(frequency: f64, sfreq: f64) -> Result<()> {
    if frequency < sfreq / 2.0 {
        return Ok(());
    }
    Err(Error::usage(format!(
        "a filter that reaches {frequency} Hz needs a rate above {} Hz, and this is {sfreq} Hz. Choose a lower \
         frequency, or filter before Resample.",
        2.0 * frequency
    )))
}

pub fn band_pass(low: Option<f64>, high: Option<f64>, sfreq: f64) -> Result<Vec<f64>> {
    low.into_iter().chain(high).try_for_each(|frequency| below_nyquist(frequency, sfreq))?;
    let low = low.map(|low| (low, (0.25 * low).max(2.0).min(low)));
    let high = high.map(|high| (high, (0.25 * high).max(2.0).min(sfreq / 2.0 - high)));
    let narrowest = low.iter().chain(&high).map(|(_, width)| *width).fold(f64::INFINITY, f64::min);
    let rising = low.map(|(low, width)| Transition { from: low - width, to: low, rises: true });
    let falling = high.map(|(high, width)| Transition { from: high, to: high + width, rises: false });
    taps(&rising.into_iter().chain(falling).collect::<Vec<_>>(), narrowest, sfreq)
}

pub fn notch(freqs: &[f64], sfreq: f64) -> Result<Vec<f64>> {
    const WIDTH: f64 = 0.5;
    let mut freqs = freqs.to_vec();
    freqs.sort_by(f64::total_cmp);
    let mut transitions = Vec::<Transition>::new();
    for freq in freqs {
        let (from, to) = (freq - freq / 400.0 - WIDTH, freq + freq / 400.0 + WIDTH);
        below_nyquist(to, sfreq)?;
        if from <= transitions.last().map_or(0.0, |last| last.to) {
            let advice = "Keep them more than a hertz and a half apart.";
            return Err(Error::usage(format!("the notch at {freq} Hz runs into another, or into 0 Hz. {advice}")));
        }
        transitions.push(Transition { from, to: from + WIDTH, rises: false });
        transitions.push(Transition { from: to - WIDTH, to, rises: true });
    }
    taps(&transitions, WIDTH, sfreq)
}

/// `transitions` are in order, and there is at least one.
fn taps(transitions: &[Transition], narrowest: f64, sfreq: f64) -> Result<Vec<f64>> {
    let len = (LENGTH_FACTOR / narrowest * sfreq).ceil();
    if len > MOST_TAPS {
        let advice = "Keep further from 0 Hz and from half the rate.";
        return Err(Error::usage(format!("this filter would be {:.0} seconds long. {advice}", len / sfreq)));
    }
    forebay_core::limits::check_room(16 * len as u64)?;
    let middle = len as usize / 2;
    let mut taps = vec![0.0; 2 * middle + 1];
    taps[middle] = f64::from(transitions.last().is_some_and(|last| last.rises));
    for &Transition { from, to, rises } in transitions {
        let (from, to) = (from / (sfreq / 2.0), to / (sfreq / 2.0));
        let half = ((LENGTH_FACTOR / ((to - from) / 2.0)).round_ties_even() as usize / 2).clamp(1, middle);
        let tap = |i: usize| {
            let offset = i as f64 - half as f64;
            sinc((from + to) / 2.0 * offset) * (0.54 + 0.46 * (PI * offset / half as f64).cos())
        };
        let low_pass: Vec<_> = (0..=2 * half).map(tap).collect();
        let scale = if rises { -1.0 } else { 1.0 } / low_pass.iter().sum::<f64>();
        taps[middle - half..].iter_mut().zip(low_pass).for_each(|(sum, tap)| *sum += tap * scale);
    }
    Ok(taps)
}
