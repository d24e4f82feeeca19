//! What a layout is told about the samples and their labels.

use std::path::PathBuf;
use std::sync::Arc;

use forebay_core::storage::Location;

use crate::formats::Format;
use crate::parts::options::ReadOptions;

/// Where labels come from, besides folder names.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum Labels {
    /// From a label file beside the samples, if there is one.
    #[default]
    Find,
    /// From this CSV, TSV, JSON or JSON Lines file.
    File(PathBuf),
    /// From this JSON, which stands for a frame.
    #[doc(hidden)]
    Json(Arc<str>),
    /// From no file.
    Ignore,
}

/// How classes are numbered.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum Classes {
    /// By their sorted names.
    #[default]
    Sorted,
    /// By their place in this list.
    Fixed(Vec<String>),
    /// By their sorted names, and folders are classes whatever they are called.
    Folders,
    /// Folder names are not classes.
    Ignore,
}

/// Which column becomes the field `label`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum Label {
    /// The one that its name or its place shows to be the label, if any.
    #[default]
    Find,
    /// This one.
    Column(String),
    /// These, as a `float32` vector.
    Vector(Vec<String>),
    /// None.
    Ignore,
}

/// Which row of a table belongs to which sample.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum Match {
    /// By the column that names the samples, or by line if there is no column of names or ids.
    #[default]
    Find,
    /// By this column.
    Column(String),
    /// Rows and samples are in the same order.
    Line,
}

/// As the options of the same names.
#[derive(Clone, Default)]
pub struct Request {
    pub format: Option<Format>,
    pub labels: Labels,
    /// Where the file that `labels` names is, unless that is meant to lie among the samples.
    pub label_file: Option<Location>,
    pub label: Label,
    pub matching: Match,
    pub separator: Option<String>,
    pub classes: Classes,
    pub files: Option<Location>,
    /// The one folder or archive that the user named, within which label files are looked for.
    pub top: Option<Location>,
    /// `root=`, unless it has named a folder. "." is all splits.
    pub split: Option<String>,
    pub read: ReadOptions,
}

impl Labels {
    /// Whether the user has given a table.
    pub(crate) fn is_given(&self) -> bool {
        matches!(self, Self::File(_) | Self::Json(_))
    }
}

impl Label {
    /// The columns that the user has named.
    pub(crate) fn columns(&self) -> &[String] {
        match self {
            Self::Column(name) => std::slice::from_ref(name),
            Self::Vector(names) => names,
            Self::Find | Self::Ignore => &[],
        }
    }
}

impl Request {
    /// What decides which files of a tree are samples, in which order, and with which labels.
    pub fn for_plan(&self) -> String {
        let Self { format, labels, label, matching, separator, classes, top, split, read, files: _, label_file: _ } =
            self;
        let read = (&read.root, &read.fields, read.unit, read.describes_bytes());
        format!("{:?}", (format, labels, label, matching, separator, classes, top.as_deref(), split, read))
    }
}
