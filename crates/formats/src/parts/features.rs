//! What Arrow's and Hugging Face's metadata say of a column, in Parquet and in Arrow's own files.

use std::collections::BTreeMap;

use forebay_core::{Result, byte_len};
use serde_json::Value as Json;

use super::cells::Hint;
use super::manifest::CellEncoding;
use super::opened::Opened;
use super::options::ReadOptions;

/// The key under which Hugging Face's library describes the columns.
pub const HUGGING_FACE: &str = "huggingface";

/// The features in what that key holds.
pub fn parse(text: Option<&str>) -> Json {
    let all = text.and_then(|text| serde_json::from_str::<Json>(text).ok()).unwrap_or_default();
    all["info"]["features"].clone()
}

/// In words, the classes that the numbers of the field `name` stand for, at any depth.
pub fn classes_meant(features: &Json, name: &str) -> Option<String> {
    fn item(feature: &Json) -> &Json {
        feature.get("feature").filter(|_| feature["_type"].is_string()).or(feature.get(0)).map_or(feature, item)
    }
    let feature =
        features.get(name).map_or_else(|| name.split('/').fold(features, |outer, name| item(&outer[name])), item);
    feature["names"].is_array().then(|| format!("the classes {}", feature["names"]))
}

/// Gives `opened` the names of its classes, and returns which of its fields hold images or sounds.
pub fn apply(features: &Json, opened: &mut Opened, options: &ReadOptions) -> Result<Vec<(String, Hint)>> {
    let schema = opened.source.schema()?;
    let names = |name: &str| Some((name.to_owned(), serde_json::from_value(features[name]["names"].clone()).ok()?));
    let classes: BTreeMap<String, Vec<String>> = schema.names().filter_map(names).collect();
    let is_label = |name: &String| {
        let new = options.fields.iter().flatten().find(|(_, stored)| stored == name).map_or(name, |(new, _)| new);
        new == "label" || (classes.len() == 1 && schema.position("label").is_err())
    };
    let is_encoded = |name: &&str| features[name]["_type"] == "Image" || features[name]["_type"] == "Audio";
    let hints =
        schema.names().filter(is_encoded).map(|name| (name.to_owned(), Hint::Known(CellEncoding::Image))).collect();
    opened.classes = classes.iter().find(|(name, _)| is_label(name)).map(|(_, names)| names.clone());
    opened.field_classes = classes;
    Ok(hints)
}

/// A tensor that is stored as a flat list.
#[derive(Clone)]
pub struct Cell {
    /// In C order.
    pub stored: Vec<usize>,
    /// For each of its axes, the stored one.
    pub axes: Vec<usize>,
}

impl Cell {
    pub fn shape(&self) -> impl Iterator<Item = usize> {
        self.axes.iter().map(|&axis| self.stored[axis])
    }

    pub fn parse(metadata: &Json) -> Option<Self> {
        // Ray states just the shape.
        let stored: Vec<usize> = serde_json::from_value(metadata.get("shape").unwrap_or(metadata).clone()).ok()?;
        let axes: Option<Vec<usize>> = serde_json::from_value(metadata["permutation"].clone()).ok()?;
        let axes = axes.unwrap_or_else(|| (0..stored.len()).collect());
        let is_sound =
            stored.len() <= 64 && axes.len() == stored.len() && (0..axes.len()).all(|axis| axes.contains(&axis));
        (is_sound && byte_len(8, &stored).is_ok()).then_some(Self { stored, axes })
    }
}

/// A decimal as text.
pub fn decimal(number: i128, scale: i32) -> String {
    let scale = scale.clamp(0, 100) as usize;
    let digits = format!("{:0width$}", number.unsigned_abs(), width = scale + 1);
    let (whole, fraction) = digits.split_at(digits.len() - scale);
    format!("{}{whole}{}{fraction}", if number < 0 { "-" } else { "" }, if scale > 0 { "." } else { "" })
}
