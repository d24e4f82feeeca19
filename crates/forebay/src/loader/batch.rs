//! What a loader delivers.

use std::borrow::Cow;

use forebay_core::{Array, Error, StageTimes, Value};

/// One field of several samples.
#[derive(Debug)]
pub enum Column {
    /// Along a new first axis.
    Stacked(Array),
    /// One by one.
    Listed(Vec<Value>),
}

/// One rank's samples of one step. Its memory is the holder's own until it is dropped.
#[derive(Debug)]
#[non_exhaustive]
pub struct Batch {
    /// The fields in the dataset's order, and then the lengths of those that were padded.
    pub columns: Vec<(String, Column)>,
    /// Why samples were replaced, for each that this loader has not reported before.
    pub skipped: Vec<Error>,
    /// What the user should hear of.
    pub warnings: Vec<Cow<'static, str>>,
    pub(super) samples: usize,
    pub(super) times: StageTimes,
}

impl Batch {
    /// The number of samples, which is never 0.
    #[allow(clippy::len_without_is_empty)]
    pub fn len(&self) -> usize {
        self.samples
    }

    fn column(&self, field: &str) -> Option<&Column> {
        self.columns.iter().find(|(name, _)| name == field).map(|(_, column)| column)
    }

    /// The field, if it is stacked.
    pub fn array(&self, field: &str) -> Option<&Array> {
        if let Column::Stacked(array) = self.column(field)? { Some(array) } else { None }
    }

    /// The field, if it is a list.
    pub fn list(&self, field: &str) -> Option<&[Value]> {
        if let Column::Listed(values) = self.column(field)? { Some(values) } else { None }
    }

    pub(super) fn bytes(&self) -> usize {
        let of_column = |(_, column): &(String, Column)| match column {
            Column::Stacked(array) => array.bytes().len(),
            Column::Listed(values) => values.iter().map(|value| size_of::<Value>() + value.size()).sum(),
        };
        self.columns.iter().map(of_column).sum()
    }
}
