//! What a column's numbers stand for, which Parquet's own types, Arrow's schema and Hugging Face's features each tell
//! a part of.

use ::parquet::basic::{ConvertedType, LogicalType, TimeUnit, Type as Physical};
use ::parquet::schema::types::ColumnDescPtr;
use arrow_ipc::Field as ArrowField;
use base64::prelude::{BASE64_STANDARD, Engine};
use forebay_core::{DType, Error, Result};
use serde_json::Value as Json;

use super::leaf::{Item, Leaf};
use crate::parts::features::{self, Cell};

/// What the numbers of a column stand for.
#[derive(Clone, Default, PartialEq)]
pub struct Meaning {
    /// In words. Empty for plain values.
    pub what: String,
    /// For timestamps, whether they are in UTC, if the file says.
    pub is_utc: Option<bool>,
    /// For times, how many make a second.
    pub per_second: Option<i64>,
}

impl Meaning {
    fn time(what: &str, is_utc: Option<bool>, per_second: i64) -> Self {
        Self { what: what.to_owned(), is_utc, per_second: Some(per_second) }
    }

    pub fn of(column: &ColumnDescPtr) -> Self {
        let per_second = |unit: &TimeUnit| match unit {
            TimeUnit::MILLIS => 1000,
            TimeUnit::MICROS => 1_000_000,
            TimeUnit::NANOS => 1_000_000_000,
        };
        match (column.logical_type_ref(), column.converted_type()) {
            (Some(LogicalType::Timestamp(own)), _) => {
                Self::time("timestamps", Some(own.is_adjusted_to_u_t_c), per_second(&own.unit))
            }
            (Some(LogicalType::Time(own)), _) => Self::time("times of day", None, per_second(&own.unit)),
            (_, ConvertedType::TIMESTAMP_MILLIS) => Self::time("timestamps", None, 1000),
            (_, ConvertedType::TIMESTAMP_MICROS) => Self::time("timestamps", None, 1_000_000),
            (_, ConvertedType::TIME_MILLIS) => Self::time("times of day", None, 1000),
            (_, ConvertedType::TIME_MICROS) => Self::time("times of day", None, 1_000_000),
            (_, ConvertedType::DATE) => Self { what: "dates".to_owned(), ..Self::default() },
            _ if column.physical_type() == Physical::INT96 => Self::time("timestamps", None, 1_000_000_000),
            _ => Self::default(),
        }
    }

    /// In words, without the unit.
    pub fn describe(&self) -> Option<String> {
        let zone = self.is_utc.map_or("", |is_utc| if is_utc { " in UTC" } else { " without a time zone" });
        (!self.what.is_empty()).then(|| format!("{}{zone}", self.what))
    }
}

/// Adds what Hugging Face's `features` say: the names of classes, at any depth.
pub fn add_features(leaves: &mut [Leaf], features: &Json) {
    for leaf in leaves {
        leaf.meaning.what =
            features::classes_meant(features, &leaf.name).unwrap_or(std::mem::take(&mut leaf.meaning.what));
    }
}

/// Adds what the `ARROW:schema` of the footer says: durations, and the extension types.
pub fn add_arrow(leaves: &mut [Leaf], encoded: &str) -> Result<()> {
    // The library refuses a deeper schema, which no extension type needs.
    if leaves.iter().any(|leaf| leaf.column.path().parts().len() > 48) {
        return Ok(());
    }
    let bad = || Error::damaged("the Arrow schema in its footer cannot be read");
    let bytes = BASE64_STANDARD.decode(encoded.trim()).map_err(|_| bad())?;
    let message = bytes.strip_prefix(&[0xFF; 4]).unwrap_or(&bytes).get(4..).ok_or_else(bad)?;
    let schema =
        arrow_ipc::root_as_message(message).ok().and_then(|message| message.header_as_schema()).ok_or_else(bad)?;
    // Programs that change a file's columns can leave the description as it was, so names decide.
    let mut columns = leaves.chunk_by_mut(|a, b| a.column.path().parts()[0] == b.column.path().parts()[0]);
    let fields: std::collections::HashMap<_, _> =
        schema.fields().iter().flatten().map(|own| (own.name(), own)).collect();
    columns.try_for_each(|leaves| match fields.get(&Some(&*leaves[0].column.path().parts()[0])) {
        Some(&field) if width(field) == leaves.len() => add_field(leaves, field),
        _ => Ok(()),
    })
}

/// The number of leaves in `field`.
fn width(field: ArrowField) -> usize {
    field.children().iter().flatten().map(width).sum::<usize>().max(1)
}

fn add_field(mut leaves: &mut [Leaf], field: ArrowField) -> Result<()> {
    let noted = |key| field.custom_metadata()?.iter().find(|pair| pair.key() == Some(key))?.value();
    let metadata = noted("ARROW:extension:metadata").unwrap_or_default();
    if let [leaf] = leaves {
        match noted("ARROW:extension:name") {
            Some("arrow.fixed_shape_tensor" | "ray.data.arrow_tensor" | "ray.data.arrow_tensor_v2")
                if !leaf.lists.is_empty() && leaf.item.dtype().is_some() =>
            {
                // Where the shape is a pickle, the values are still right as the flat list that they are.
                leaf.cell = serde_json::from_str(metadata).ok().as_ref().and_then(Cell::parse);
            }
            Some("arrow.bool8") if leaf.item == Item::Number(DType::I8) => leaf.item = Item::Number(DType::Bool),
            Some("pandas.period") => leaf.meaning.what = format!("periods of {metadata}"),
            _ => {}
        }
        if let Some(duration) = field.type_as_duration().filter(|_| leaf.meaning.what.is_empty()) {
            leaf.meaning = Meaning::time("durations", None, 1000i64.pow(duration.unit().0.clamp(0, 3) as u32));
        }
    }
    field
        .children()
        .iter()
        .flatten()
        .try_for_each(|child| leaves.split_off_mut(..width(child)).map_or(Ok(()), |own| add_field(own, child)))
}
