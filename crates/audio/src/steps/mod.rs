//! The steps. One on sounds takes fields of sound and then the fields of their rates, if there are such.

mod decode;
mod mel;
mod resample;
mod spectrogram;
mod spectrum_steps;
mod waveform;

pub use decode::{Decode, ReadRate};
use forebay_core::{Context, DType, Error, ErrorKind, Field, Kind, Result, Schema, Value, Values, listed};
pub use mel::MelSpectrogram;
pub use resample::Resample;
pub use spectrogram::{Normalized, Padding, Spectrogram};
pub use spectrum_steps::{AmplitudeToDb, FrequencyMasking, TimeMasking};
pub use waveform::{CenterCrop, Mono, RandomCrop};

use crate::sound::{Sound, holds_rate, rate_name};

fn require(holds: bool, complaint: &str) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::usage(complaint)) }
}

/// The one field of `kind`; or, if none says what it is, that called `audio` or the only one of floats with these axes.
fn only(schema: &Schema, kind: Kind, axes: std::ops::RangeInclusive<usize>) -> Result<usize> {
    let fits = |field: &Field| {
        field.kind == Kind::Array && field.dtype.is_some_and(DType::is_float) && axes.contains(&field.shape.len())
    };
    let tests: [&dyn Fn(&Field) -> bool; 3] =
        [&|field| field.kind == kind, &|field| fits(field) && field.name == "audio", &fits];
    let found = tests.iter().map(|test| (0..schema.len()).filter(|&own| test(&schema[own])).collect::<Vec<_>>());
    match found.into_iter().find(|found| !found.is_empty()).as_deref() {
        Some(&[only]) => Ok(only),
        _ => Err(Error::new(
            ErrorKind::Field,
            format!("no one field holds {}. Name one with on=; there are {}.", kind.name(), listed(schema.iter(), 8)),
        )),
    }
}

/// What the steps on sounds share of [`Step`](forebay_core::Step).
macro_rules! on_sounds {
    () => {
        fn targets(&self, schema: &forebay_core::Schema) -> forebay_core::Result<Vec<usize>> {
            super::only(schema, forebay_core::Kind::Audio, 1..=2).map(|field| vec![field])
        }

        fn companion(&self, schema: &forebay_core::Schema, field: usize) -> Option<usize> {
            crate::sound::rate_field(schema, &schema[field].name)
        }
    };
}
use on_sounds;

/// Describes each sound among `fields` anew, from its name, its channels and frames, and its rate.
fn describe(fields: &mut [Field], change: impl Fn(&str, [Option<usize>; 2], Option<u32>) -> Field) -> Result<()> {
    for field in fields.iter_mut().filter(|field| !holds_rate(field)) {
        let axes = match field.shape[..] {
            _ if field.kind == Kind::Spectrogram || !field.dtype.is_some_and(DType::is_float) => None,
            [frames] => Some([Some(1), frames]),
            [channels, frames] => Some([channels, frames]),
            _ => None,
        };
        let refused =
            || Error::usage(format!("this step takes sounds, which are floats of (channels, time), and not {field}."));
        *field = change(&field.name, axes.ok_or_else(refused)?, field.sample_rate);
    }
    Ok(())
}

/// Replaces each sound among `values`.
fn change_each(
    (fields, values): (&[Field], &mut Values),
    cx: &mut Context,
    mut change: impl FnMut(Sound) -> Result<Value>,
) -> Result<()> {
    for place in (0..fields.len()).filter(|&place| !holds_rate(&fields[place])) {
        let (name, called) = (&fields[place].name, |name: &str| fields.iter().position(|own| own.name == name));
        let rate = called(&rate_name(name)).or_else(|| called("sample_rate")).and_then(|own| values[own].as_array());
        let rate = rate.and_then(|rate| u32::try_from(rate.dtype().read_integer(rate.bytes())?).ok());
        if let Some(sound) = Sound::of(std::mem::take(&mut values[place]), (name, rate), cx)? {
            values[place] = change(sound)?;
        }
    }
    Ok(())
}
