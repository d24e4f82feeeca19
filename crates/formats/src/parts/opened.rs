//! What opening finds: in one shard, and in all.

use crate::parts::account::Account;
use std::collections::BTreeMap;
use std::sync::Arc;

use forebay_core::{Color, CompressedSize, Field, Source};

use crate::parts::cells::Hint;
use crate::parts::manifest::Manifest;

/// A field of encoded images.
#[derive(Clone)]
pub struct EncodedField {
    /// Its name.
    pub name: String,
    /// What it is decoded to, unless the user says.
    pub color: Color,
    /// The field that this gives, if the file says.
    pub described: Option<Field>,
}

/// What opening found.
pub struct Opened {
    /// The samples, under their stored field names. Images are still encoded.
    pub source: Arc<dyn Source>,
    /// Whether they are recordings.
    pub are_recordings: bool,
    /// How they were arrived at.
    pub(crate) account: Account,
    /// Whether their keys hold numbers that are in another order than they are.
    pub(crate) has_other_order: bool,
    /// The names of the classes, if labels have names.
    pub classes: Option<Vec<String>>,
    /// The same for other fields that the user may make the label.
    pub(crate) field_classes: BTreeMap<String, Vec<String>>,
    /// The fields that hold encoded images.
    pub encoded: Vec<EncodedField>,
    /// Lines that are still to be drawn.
    pub lines: Option<Lines>,
    /// The fields for the step that places objects in their image, if there are any.
    pub objects: Vec<String>,
    /// Whether some recordings have channels that are still to be brought to one rate.
    pub has_mixed_rates: bool,
    /// The order that saved epochs are still to be brought into, if they have the same channels in several.
    pub channel_order: Option<Vec<String>>,
    /// Stored fields that `fields=` left out.
    pub left_out: Vec<String>,
    /// The fields whose bytes `dtype=` and `shape=` described.
    pub(crate) described: Vec<String>,
    /// What the numbers of some fields stand for, in words. Shards must agree in it.
    pub(crate) meanings: BTreeMap<String, String>,
    /// What reading one sample takes, in words.
    pub access: &'static str,
    /// What comes out of the block cache.
    pub compressed: CompressedSize,
    /// What the user should hear of.
    pub warnings: Vec<String>,
    /// If this is all of a conversion, the fingerprint of what was converted.
    pub origin: Option<String>,
}

/// A field that holds `float32` rows of (value, x, y), to be joined up and drawn as a mask.
pub struct Lines {
    /// Its name.
    pub name: &'static str,
    /// The field of encoded images whose size the mask takes, if there are images.
    pub over: Option<&'static str>,
    /// Its height and width otherwise.
    pub size: (usize, usize),
    /// The thickness of a line, in pixels.
    pub thickness: f32,
}

impl Opened {
    /// The name of the format.
    pub fn format(&self) -> &str {
        &self.account.format
    }

    /// What was opened and why, and what was left out, for people.
    pub fn explain(&self) -> String {
        self.account.describe(self.source.count(), &self.left_out, &self.warnings)
    }

    pub(crate) fn new(source: Arc<dyn Source>, access: &'static str) -> Self {
        Self {
            source,
            are_recordings: false,
            account: Account::default(),
            has_other_order: false,
            classes: None,
            field_classes: BTreeMap::new(),
            encoded: Vec::new(),
            lines: None,
            objects: Vec::new(),
            has_mixed_rates: false,
            channel_order: None,
            left_out: Vec::new(),
            described: Vec::new(),
            meanings: BTreeMap::new(),
            access,
            compressed: CompressedSize::default(),
            warnings: Vec::new(),
            origin: None,
        }
    }
}

/// Samples as a format stores them, before their cells of bytes are given a meaning.
pub struct Part {
    pub opened: Opened,
    /// What is known of fields of bytes. Of the others, the content decides.
    pub hints: Vec<(String, Hint)>,
    /// What Forebay noted when it wrote them.
    pub manifest: Option<Manifest>,
}

impl From<Opened> for Part {
    fn from(opened: Opened) -> Self {
        Self { opened, hints: Vec::new(), manifest: None }
    }
}
