//! The entries of a COCO file, in the spellings that tools give them.

use std::fmt;

use forebay_core::objects::Outline;
use serde::de::{self, Deserializer, Visitor};
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;
use serde_json::value::RawValue;

/// An id. Numbers are the same in quotes and with a point.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(untagged)]
pub enum Id {
    Number(i64),
    Text(Box<str>),
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::Text(text) => text.fmt(f),
        }
    }
}

impl Id {
    pub fn of(text: &str) -> Self {
        let number = text.parse::<i64>().ok().filter(|number| number.to_string() == text);
        number.map_or_else(|| Self::Text(text.into()), Self::Number)
    }

    pub fn number(&self) -> Option<i64> {
        if let Self::Number(number) = self { Some(*number) } else { None }
    }
}

struct IdVisitor;

impl Visitor<'_> for IdVisitor {
    type Value = Id;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an id")
    }

    fn visit_i64<E>(self, number: i64) -> Result<Id, E> {
        Ok(Id::Number(number))
    }

    fn visit_u64<E>(self, number: u64) -> Result<Id, E> {
        Ok(i64::try_from(number).map_or_else(|_| Id::Text(number.to_string().into()), Id::Number))
    }

    fn visit_f64<E>(self, number: f64) -> Result<Id, E> {
        Ok(Id::of(&number.to_string()))
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Id, E> {
        Ok(Id::of(text))
    }
}

impl<'de> Deserialize<'de> for Id {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(IdVisitor)
    }
}

#[derive(Deserialize)]
pub struct Image {
    pub id: Id,
    file_name: Option<String>,
    /// LVIS has no other name.
    coco_url: Option<String>,
    pub height: Option<Id>,
    pub width: Option<Id>,
}

impl Image {
    pub fn name(&self) -> Option<String> {
        let end_of = |url: &str| url.rmatch_indices('/').nth(1).map(|(at, _)| url[at + 1..].to_owned());
        self.file_name.as_ref().map(|name| name.replace('\\', "/")).or_else(|| end_of(self.coco_url.as_ref()?))
    }
}

#[derive(Serialize, Deserialize)]
pub struct Category {
    pub id: Id,
    pub name: Option<Id>,
}

/// An annotation, whose lists are parsed only when they are needed.
#[derive(Deserialize)]
pub struct Annotation<'a> {
    pub id: Option<Id>,
    pub image_id: Option<Id>,
    pub category_id: Option<Id>,
    #[serde(borrow)]
    pub bbox: Option<&'a RawValue>,
    #[serde(borrow)]
    pub segmentation: Option<&'a RawValue>,
    #[serde(borrow)]
    pub keypoints: Option<&'a RawValue>,
    #[serde(borrow)]
    pub caption: Option<&'a RawValue>,
    #[serde(borrow)]
    pub iscrowd: Option<&'a RawValue>,
    #[serde(borrow)]
    pub area: Option<&'a RawValue>,
}

/// `value`, unless it is empty.
pub fn filled(value: Option<&RawValue>) -> Option<&str> {
    value
        .map(RawValue::get)
        .filter(|text| !text.bytes().all(|byte| byte.is_ascii_whitespace() || b"[]{}\"".contains(&byte)))
}

fn number(value: &Json) -> Option<f64> {
    value.as_f64().or(value.as_bool().map(f64::from)).or_else(|| value.as_str()?.trim().parse().ok())
}

/// The numbers in a JSON list or a list of lists, or a lone one.
pub fn numbers(text: &str) -> Option<Vec<f64>> {
    serde_json::from_str(text).ok().or_else(|| {
        let value: Json = serde_json::from_str(text).ok()?;
        items(&value).iter().flat_map(items).map(number).collect()
    })
}

fn items(value: &Json) -> &[Json] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

/// Runs from their text: five bits to a character, lowest first, and from the fourth on as a difference to the last but one.
fn unpacked(text: &str) -> Option<Vec<u32>> {
    let (mut runs, mut value, mut bits) = (Vec::<u32>::new(), 0_i64, 0);
    for byte in text.bytes() {
        let code = byte.checked_sub(48).filter(|&code| code < 64 && bits < 40)?;
        (value, bits) = (value | i64::from(code & 31) << bits, bits + 5);
        if code & 32 == 0 {
            let signed = value << (64 - bits) >> (64 - bits);
            let earlier = if runs.len() > 2 { runs[runs.len() - 2] } else { 0 };
            runs.push((signed + i64::from(earlier)).try_into().ok()?);
            (value, bits) = (0, 0);
        }
    }
    (bits == 0).then_some(runs)
}

/// A `segmentation`: polygons, one polygon, or runs as numbers or as text.
pub fn outline(text: &str) -> Option<Outline> {
    if let Ok(polygons) = serde_json::from_str(text) {
        return Some(Outline::Polygons(polygons));
    }
    let value: Json = serde_json::from_str(text).ok()?;
    let [first @ Json::Object(_)] = items(&value) else {
        return value
            .as_array()?
            .iter()
            .map(number)
            .collect::<Option<_>>()
            .map(|polygon| Outline::Polygons(vec![polygon]));
    };
    let count = |value: &Json| {
        number(value).filter(|count| count.fract() == 0.0 && (0.0..4e9).contains(count)).map(|count| count as u32)
    };
    let runs = match &first["counts"] {
        Json::String(text) => unpacked(text)?,
        counts => counts.as_array()?.iter().map(count).collect::<Option<_>>()?,
    };
    let size = (count(&first["size"][0])? as usize, count(&first["size"][1])? as usize);
    let is_whole = size.0 > 0 && runs.iter().map(|&run| run as usize).sum::<usize>() == size.0 * size.1;
    is_whole.then_some(Outline::Runs(runs, size))
}

/// Points that have the same box around them as `outline`.
pub fn extremes(outline: &Outline) -> Vec<(f64, f64)> {
    match outline {
        Outline::Absent => Vec::new(),
        Outline::Polygons(all) => all.iter().flat_map(|polygon| polygon.as_chunks().0).map(|&[x, y]| (x, y)).collect(),
        Outline::Runs(runs, (height, _)) => {
            let (mut points, mut end) = (Vec::new(), 0);
            for &[gap, len] in runs.as_chunks().0 {
                let start = end + gap as usize;
                end = start + len as usize;
                if len > 0 {
                    let (left, right) = (start / height, (end - 1) / height);
                    let (top, bottom) =
                        if left == right { (start % height, (end - 1) % height + 1) } else { (0, *height) };
                    points.extend([(left as f64, top as f64), ((right + 1) as f64, bottom as f64)]);
                }
            }
            points
        }
    }
}
