//! The ways of samples into a batch.

use std::borrow::Cow;

use forebay_core::storage::Touched;
use forebay_core::{Context, DType, Error, Output, Result, Slots, StageTimes, Value, limits};

use super::Collate;
use super::grid::Claim;

/// What threads have made of their rows, besides what they wrote into the grid.
#[derive(Default)]
pub struct PartialBatch {
    /// Field, row and value.
    pub loose: Vec<(usize, usize, Value)>,
    /// Their bytes, as far as the reservation lacks them.
    pub uncounted: usize,
    /// Row, and why a sample was skipped there.
    pub skipped: Vec<(usize, Error)>,
    /// Row, and the substitute that it holds.
    pub substitutes: Vec<(usize, u64)>,
    /// The first row that failed, and why.
    pub failure: Option<(usize, Error)>,
    pub warnings: Vec<Cow<'static, str>>,
    pub times: StageTimes,
    pub touched: Touched,
}

impl PartialBatch {
    pub fn add(&mut self, other: Self) {
        let len = self.loose.len() + other.loose.len();
        match limits::make_room(&mut self.loose, len) {
            Ok(()) => self.loose.extend(other.loose),
            Err(error) => _ = self.failure.get_or_insert((usize::MAX, error)),
        }
        self.skipped.extend(other.skipped);
        self.substitutes.extend(other.substitutes);
        self.failure = self.failure.take().into_iter().chain(other.failure).min_by_key(|(row, _)| *row);
        self.warnings.extend(other.warnings);
        self.touched.add(other.touched);
        self.times.iter_mut().zip(other.times).for_each(|(sum, time)| *sum += time);
    }
}

/// Where one sample goes.
pub struct Row<'a, 'g> {
    pub claim: &'a mut Claim<'g>,
    pub row: usize,
    pub collate: &'a [Collate],
    pub partial: &'a mut PartialBatch,
    /// A bit for each of the first 64 fields that has been written for the whole run.
    pub done: u64,
}

impl Output for Row<'_, '_> {
    #[inline]
    fn wants(&self, field: usize) -> bool {
        field >= 64 || self.done >> field & 1 == 0
    }

    #[inline]
    fn slot(&mut self, field: usize, dtype: DType, shape: &[usize]) -> Result<Option<&mut [u8]>> {
        if self.collate[field] == Collate::Stack {
            self.claim.slot(self.row..self.row + 1, field, dtype, shape)
        } else {
            Ok(None)
        }
    }

    fn put(&mut self, field: usize, value: Value, cx: &mut Context) -> Result<()> {
        if value.write_to(self, field, cx)? {
            return Ok(());
        }
        let value = match value.resolve(cx)? {
            // Padding copies it anyway; in a list it must be the caller's own.
            Value::Array(array) if self.collate[field].padding().is_none() => Value::Array(array.into_owned()?),
            Value::Bytes(bytes) => Value::Bytes(bytes.detached()?),
            list if self.collate[field].padding().is_some() => list.whole_numbers()?.map_or(list, Value::Array),
            value => value,
        };
        self.partial.uncounted += size_of::<Value>() + value.size();
        if self.partial.uncounted >= 256 << 10 {
            self.claim.reservation().grow_loosely(std::mem::take(&mut self.partial.uncounted))?;
        }
        limits::push(&mut self.partial.loose, (field, self.row, value))
    }
}

/// Where one field of a run of samples goes.
pub struct Rows<'a, 'g>(pub &'a mut Claim<'g>, pub usize);

impl Slots for Rows<'_, '_> {
    fn slots(&mut self, dtype: DType, shape: &[usize]) -> Result<Option<&mut [u8]>> {
        self.0.slot(self.0.rows(), self.1, dtype, shape)
    }
}
