//! Keeps sounds of different rates out of one loader's batches.

use forebay_core::fork::ForkSafe;
use forebay_core::{Context, DType, Error, Field, Kind, Result, digest};

use super::{Collate, Column, LoaderOptions};
use crate::Dataset;

/// The first rate that each field of sound had.
#[derive(Default)]
pub struct Rates {
    /// Whether the rates that native steps note are the final ones, which a callable may change.
    are_noted: bool,
    first: ForkSafe<Vec<(u64, u32, String)>>,
}

impl Rates {
    /// `None` if there are no sounds, or they are listed.
    pub fn of(dataset: &Dataset, options: &LoaderOptions) -> Result<Option<Self>> {
        let are_noted = dataset.lineage.callables == 0;
        let may_be_sound = |field: &Field| {
            matches!(field.kind, Kind::Audio | Kind::Spectrogram)
                || (!are_noted && field.dtype.is_some_and(DType::is_float) && !field.shape.is_empty())
        };
        let is_joined = |field: &Field| may_be_sound(field) && options.collation(field) != Collate::List;
        let applies = dataset.lineage.has_sound && dataset.schema()?.iter().any(is_joined);
        Ok(applies.then(|| Self { are_noted, ..Self::default() }))
    }

    fn check(&self, (field, rate): (u64, u32), describe: impl Fn() -> String) -> Result<()> {
        let mut first = self.first.lock();
        match first.iter().find(|(own, ..)| *own == field) {
            None => first.push((field, rate, describe())),
            Some((_, usual, _)) if *usual == rate => {}
            Some((_, usual, other)) => {
                return Err(Error::shape(format!(
                    "the sounds differ in rate: {other} has {usual} Hz, and {} has {rate} Hz. Put \
                     fb.audio.Resample({usual}) first in map(). A function that resamples must set \"sample_rate\".",
                    describe()
                )));
            }
        }
        Ok(())
    }

    /// Checks the sounds of the sample that was just read.
    pub fn check_noted(&self, cx: &mut Context, describe: impl Fn() -> String) -> Result<()> {
        cx.rates.drain(..).filter(|_| self.are_noted).try_for_each(|noted| self.check(noted, &describe))
    }

    /// Checks the fields of rates, which tell of sounds that came from a cache or a callable.
    pub fn check_columns(&self, columns: &[(String, Column)], describe: impl Fn(usize) -> String) -> Result<()> {
        for (name, column) in columns.iter().filter(|(name, _)| name.ends_with("sample_rate")) {
            let Column::Stacked(rates) = column else { continue };
            for (row, bytes) in rates.bytes().chunks(rates.dtype().size()).enumerate() {
                // A missing sound has the rate 0.
                if let Some(rate @ 1..) = rates.dtype().read_integer(bytes).filter(|_| rates.shape().len() == 1) {
                    self.check((digest(name), rate as u32), || describe(row))?;
                }
            }
        }
        Ok(())
    }
}
