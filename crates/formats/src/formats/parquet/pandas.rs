//! What pandas notes of a frame's index.

use forebay_core::storage::Ahead;
use forebay_core::{Context, DType, Field, Output, Result};
use serde_json::Value as Json;

use super::leaf::Leaf;
use crate::parts::table::{Series, Stored};

/// The entries of `index_columns`.
pub struct Index(Vec<Json>);

/// An index that is stored as its first value and its step.
struct Range(i64, i64);

impl Index {
    pub fn parse(note: Option<&str>) -> Self {
        let note = note.and_then(|note| serde_json::from_str::<Json>(note).ok()).unwrap_or_default();
        Self(note["index_columns"].as_array().cloned().unwrap_or_default())
    }

    /// Whether `leaf` only numbers the rows of the frame that they were taken from.
    pub fn is_row_number(&self, leaf: &Leaf) -> bool {
        leaf.name.starts_with("__index_level_")
            && self.0.iter().any(|entry| *entry == leaf.name)
            && leaf.item.dtype().is_some_and(DType::is_integer)
            && leaf.meaning.what.is_empty()
    }

    /// A named index of evenly spaced numbers, if it is that of these `rows`.
    pub fn named_range(&self, rows: u64) -> Option<Stored> {
        let [range] = &self.0[..] else { return None };
        let (start, stop, step) = (range["start"].as_i64()?, range["stop"].as_i64()?, range["step"].as_i64()?);
        let len = (i128::from(stop) - i128::from(start) + i128::from(step) - i128::from(step.signum()))
            .checked_div(step.into())?;
        (len.max(0) == rows.into()).then_some(())?;
        let field = Field::array(range["name"].as_str()?, DType::I64, &[]);
        Some(Stored {
            field,
            rows: Some(rows),
            row_bytes: 0,
            compressed: Default::default(),
            series: Box::new(Range(start, step)),
        })
    }
}

impl Series for Range {
    fn deliver(&self, row: u64, field: usize, out: &mut dyn Output, cx: &mut Context) -> Result<()> {
        out.scalar(field, DType::I64, &self.0.wrapping_add(self.1.wrapping_mul(row as i64)).to_ne_bytes(), cx)
    }

    fn byte_ranges<'a>(&'a self, _row: u64, _ahead: &mut Ahead<'a>) {}
}
