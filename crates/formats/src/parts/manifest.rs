//! The note that each converted shard carries: what its format cannot say about the fields and the classes.
//!
//! Users store these files, so every version stays readable.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;

use forebay_core::{DType, Error, Field, Kind, Result, listed};
use serde::{Deserialize, Serialize};

/// The name that the note goes by, in formats whose entries have names.
pub const NAME: &str = "__forebay__";
const VERSION: u32 = 1;

/// How the values of a field are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum CellEncoding {
    /// Numbers of one shape, in the format's own types.
    Native,
    /// One integer, as an `int64` or in decimal digits.
    Integer,
    /// Numbers of one shape, as bare bytes.
    Raw,
    /// An `.npy` file.
    Npy,
    /// An `.npz` file of one array.
    Npz,
    /// A file of an image or a sound.
    #[serde(rename = "picture")]
    Image,
    /// UTF-8.
    Text,
    /// A JSON document.
    Json,
    /// MessagePack.
    Object,
    /// Bytes.
    Bytes,
}

/// One field.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Entry {
    /// Its name.
    pub name: String,
    /// The name that the format knows it by.
    pub stored: String,
    /// How it is stored.
    #[serde(rename = "form")]
    pub encoding: CellEncoding,
    kind: String,
    dtype: Option<String>,
    /// Its axes.
    pub shape: Vec<Option<usize>>,
    channels_first: bool,
    coordinates: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    per_object: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    inert: bool,
    /// What an image is decoded to.
    pub color: Option<String>,
    /// Whether some samples have no value.
    pub missing: bool,
}

impl Entry {
    /// Describes `field`, stored under its own name.
    pub fn new(field: &Field, encoding: CellEncoding) -> Self {
        Self {
            name: field.name.clone(),
            stored: field.name.clone(),
            encoding,
            kind: field.kind.name().to_owned(),
            dtype: field.dtype.map(|dtype| dtype.name().to_owned()),
            shape: field.shape.clone(),
            channels_first: field.channels_first,
            coordinates: field.is_coordinates,
            per_object: field.is_per_object,
            inert: field.is_inert,
            color: None,
            missing: false,
        }
    }

    /// The type of its numbers.
    pub fn dtype(&self) -> Option<DType> {
        DType::from_name(self.dtype.as_ref()?)
    }

    /// The field that it describes.
    pub fn field(&self) -> Field {
        let mut field = Field::new(&self.name, Kind::from_name(&self.kind).unwrap_or(Kind::Object));
        (field.dtype, field.shape) = (self.dtype(), self.shape.clone());
        (field.channels_first, field.is_coordinates) = (self.channels_first, self.coordinates);
        (field.is_per_object, field.is_inert) = (self.per_object, self.inert);
        field
    }

    /// The type and the shape, where all values take as many bytes.
    fn fixed(&self) -> Option<(DType, Vec<usize>)> {
        let shape = self.shape.iter().copied().collect::<Option<_>>();
        self.dtype().zip(shape).filter(|_| matches!(self.encoding, CellEncoding::Native | CellEncoding::Raw))
    }

    /// The bytes of each value, where all take as many, and else zero.
    pub(crate) fn row_bytes(&self) -> usize {
        self.fixed().map_or(0, |(dtype, shape)| dtype.size() * shape.iter().product::<usize>())
    }

    /// The type and the shape of a row in a format of arrays, unless the values are cells.
    pub(crate) fn stored_layout(&self) -> Option<(DType, Vec<usize>)> {
        self.fixed()
            .map(|own| if self.encoding == CellEncoding::Raw { (DType::U8, vec![self.row_bytes()]) } else { own })
    }

    /// The name of the offsets of the cells, in safetensors.
    pub(crate) fn offsets_name(&self) -> String {
        format!("{}.offsets", self.stored)
    }

    /// The name of the flags that say where values are missing, in formats that cannot leave one out.
    pub(crate) fn flags_name(&self) -> String {
        format!("{}.missing", self.stored)
    }
}

/// One shard's note.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Manifest {
    version: u32,
    /// Its number.
    pub shard: u64,
    /// The number of shards; 0 if that was not known when it was written, so that only its file's name says.
    pub shards: u64,
    /// The index of its first sample among all.
    pub first: u64,
    /// Its samples.
    pub samples: u64,
    /// The names of the classes.
    pub classes: Option<Vec<String>>,
    /// The fields.
    pub fields: Vec<Entry>,
    /// What the shards of one conversion share, and no others. A lone file has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub conversion: Option<String>,
    /// The fingerprint of the dataset that was converted, by which a loader's state knows its copy.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub origin: Option<String>,
}

impl Manifest {
    /// The samples of a shard that is begun before their number is known.
    pub const UNCOUNTED: u64 = u64::MAX;

    /// The note of a dataset that is one shard.
    pub fn new(samples: u64, classes: Option<Vec<String>>, fields: Vec<Entry>) -> Self {
        Self {
            version: VERSION,
            shard: 0,
            shards: 1,
            first: 0,
            samples,
            classes,
            fields,
            conversion: None,
            origin: None,
        }
    }

    pub(crate) fn parse(text: &[u8]) -> Result<Self> {
        let damaged = |error| Error::damaged(format_args!("Forebay's note on the fields cannot be read ({error})"));
        let note: serde_json::Value = serde_json::from_slice(text).map_err(damaged)?;
        if let Some(version) = note["version"].as_u64().filter(|&version| version > VERSION.into()) {
            return Err(Error::format(format!("it was written in version {version} of the layout. Upgrade Forebay.")));
        }
        serde_json::from_value(note).map_err(damaged)
    }

    pub(crate) fn to_json(&self) -> String {
        serde_json::json!(self).to_string()
    }

    /// Fails if the file has fewer samples than were written to it.
    pub(crate) fn check_count(&self, found: u64) -> Result<()> {
        if found >= self.samples {
            return Ok(());
        } else if self.samples == Self::UNCOUNTED {
            return Err(Error::damaged(format_args!("record {found} is missing: the file is cut short")));
        }
        Err(Error::damaged(format_args!("record {found} is missing: {} were written", self.samples)))
    }

    /// Whether the two can be shards of one conversion. Where neither says which that is, their places must fit.
    fn goes_with(&self, other: &Self) -> bool {
        let (before, after) = if self.shard < other.shard { (self, other) } else { (other, self) };
        if self.shards == 0 || other.shards == 0 {
            return self.conversion == other.conversion && (self.shard, self.first) != (other.shard, other.first);
        }
        (self.shards, &self.conversion) == (other.shards, &other.conversion)
            && before.shard < after.shard
            && Some(before.first) == before.shard.checked_mul(before.samples)
            && Some(after.first) == after.shard.checked_mul(before.samples)
            && (after.samples == before.samples || (after.samples < before.samples && after.shard + 1 == after.shards))
    }

    /// Fails if a folder has shards of one conversion and anything else that Forebay wrote.
    pub(crate) fn check_unmixed<'a, 'p>(notes: impl Iterator<Item = (&'a Self, &'p Path)>) -> Result<()> {
        let mut folders = HashMap::<_, BTreeMap<_, _>>::new();
        for (note, path) in notes {
            // An LMDB is a folder by itself.
            let path = path.parent().filter(|_| path.ends_with("data.mdb")).unwrap_or(path);
            folders.entry(path.parent()).or_default().insert(((note.shard, note.first), path), note);
        }
        for notes in folders.values().filter(|notes| notes.values().any(|note| note.shards != 1)) {
            let mut pairs = notes.iter().zip(notes.iter().skip(1));
            if let Some((((_, one), _), ((_, other), _))) = pairs.find(|((_, one), (_, other))| !one.goes_with(other)) {
                let advice = "Remove what is left over, or open them apart and concat().";
                let message = format!("this and {} are not two shards of one conversion. {advice}", one.display());
                return Err(Error::format(message).in_file(other));
            }
        }
        Ok(())
    }

    /// Fails if only some of the shards that were written together are there.
    pub(crate) fn check_complete<'a, 'p>(notes: impl Iterator<Item = (&'a Self, &'p Path)>) -> Result<()> {
        let named = |path: &Path| {
            let name = path.iter().rev().take(2).find_map(|name| name.to_str()?.strip_prefix("part-"))?;
            let (shard, shards) = name.split('.').next()?.split_once("-of-")?;
            shard.parse::<u64>().ok().zip(shards.parse::<u64>().ok())
        };
        let mut conversions = BTreeMap::<_, BTreeSet<_>>::new();
        for (note, path) in notes {
            let (shard, shards) = named(path).filter(|_| note.shards == 0).unwrap_or((note.shard, note.shards));
            conversions.entry((shards, &note.conversion)).or_default().insert(shard);
        }
        for ((shards, _), present) in conversions {
            let missing = listed((0..shards).filter(|shard| !present.contains(shard)).take(1000), 10);
            if !missing.is_empty() {
                return Err(Error::format(format!(
                    "of {shards} shards, these are missing: {missing}. Restore them, or open the others by a glob or a list."
                )));
            }
        }
        Ok(())
    }

    /// The `origin` of these shards, if they are all of one conversion, in its order.
    pub(crate) fn origin_of<'a>(notes: impl Iterator<Item = &'a Self> + Clone) -> Option<String> {
        let first = notes.clone().next()?;
        let places = (0..first.shards).map(|shard| (shard, &first.conversion));
        first.origin.clone().filter(|_| notes.map(|note| (note.shard, &note.conversion)).eq(places))
    }
}
