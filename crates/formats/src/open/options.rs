//! What a user can say about how to open a source. Formats and layouts are each told their part of it.

use std::fmt::Write;
use std::path::PathBuf;

use forebay_core::storage::{Mode, StorageOptions, url_scheme};
use forebay_core::{Color, DType, Error, Field, Result, Schema, listed};

use crate::formats::Format;
use crate::layouts::{Classes, Label, Labels, Match, Request};
use crate::parts::opened::Opened;
use crate::parts::options::{PerField, Planes, ReadOptions, Unit};
use crate::wire::text::quoted;

/// The options of `open`. Start from the default and set what is needed.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// The format, where the content leaves a doubt.
    pub format: Option<Format>,
    /// How stored bytes are reached.
    pub mode: Mode,
    /// The fields to keep, as (new name, stored name).
    pub fields: Option<Vec<(String, String)>>,
    /// A folder or group inside the source.
    pub root: Option<String>,
    /// Whether a sample is a row of a tensor file, or the whole file. By default a lone file gives rows.
    pub rows: Option<bool>,
    /// Whether a sample is each array or group at the top of a file of arrays, in place of either.
    pub by_name: bool,
    /// The type of headerless bytes.
    pub dtype: PerField<DType>,
    /// The shape of one headerless sample. One axis may be `None`, to be worked out from the size.
    pub shape: PerField<Vec<Option<usize>>>,
    /// Whether images are decoded, or left as bytes.
    pub decode: bool,
    /// Whether a JPEG that a resize shrinks a lot may be decoded at a fraction of its size, which changes values a little.
    pub scaled: bool,
    /// What images are decoded to.
    pub color: PerField<Color>,
    /// The order of a Caffe `Datum`'s planes, where its keys do not show it.
    pub planes: Option<Planes>,
    /// The label file.
    pub labels: Labels,
    /// The column that is the label.
    pub label: Label,
    /// Which row of the label file belongs to which sample.
    pub matching: Match,
    /// What separates several classes in one cell. An empty one says that a cell is always one class.
    pub label_separator: Option<String>,
    /// The numbering of classes.
    pub classes: Classes,
    /// The folder of the files that a table as the source names. By default the table's own.
    pub files: Option<PathBuf>,
    /// How to reach the store of a URL.
    pub storage: StorageOptions,
}

impl Default for Options {
    fn default() -> Self {
        let (format, mode, fields, root, rows, by_name, dtype, shape, scaled) = Default::default();
        let (color, planes, labels, label, matching, label_separator, classes, files) = Default::default();
        Self {
            format,
            mode,
            fields,
            root,
            rows,
            by_name,
            dtype,
            shape,
            decode: true,
            scaled,
            color,
            planes,
            labels,
            label,
            matching,
            label_separator,
            classes,
            files,
            storage: StorageOptions::default(),
        }
    }
}

impl Options {
    fn read(&self) -> ReadOptions {
        let Self { mode, fields, root, dtype, shape, planes, .. } = self.clone();
        let unit = self.rows.map(|rows| if rows { Unit::Row } else { Unit::File });
        let unit = if self.by_name { Some(Unit::Name) } else { unit };
        ReadOptions { mode, fields, root, unit, dtype, shape, keeps_encoded: !self.decode, planes }
    }

    /// What `setting` says of the field stored as `name`.
    pub fn setting<'a, T>(&self, setting: &'a PerField<T>, name: &str) -> Option<&'a T> {
        self.read().setting(setting, name)
    }

    /// These with no secret left in a URL, and what they ask of layouts.
    pub(super) fn request(&self, locate: super::Locate) -> Result<(Self, Request)> {
        let (mut shown, mut label_file) = (self.clone(), None);
        let files = self.files.as_deref().map(locate).transpose()?;
        if let Labels::File(path) = &mut shown.labels {
            let place = label_file.insert(locate(path)?);
            if url_scheme(path).is_some() {
                *path = place.to_path_buf();
            }
        }
        shown.files = files.as_ref().map(|files| files.to_path_buf());
        let Self { format, labels, label, matching, label_separator: separator, classes, .. } = shown.clone();
        if label == Label::Vector(Vec::new()) {
            return Err(Error::usage("label= is an empty list. Name at least one column, or pass False."));
        }
        let (mut read, classes) =
            (self.read(), if label == Label::Ignore && classes == Classes::Sorted { Classes::Ignore } else { classes });
        // By name, what `fields=` names is only known once every array has been seen.
        read.fields = read.fields.filter(|_| !self.by_name);
        let key = if let Match::Column(name) = &matching { Some(name) } else { None };
        let needed = label.columns().iter().chain(key).map(|name| (name.clone(), name.clone()));
        read.fields.iter_mut().for_each(|fields| fields.extend(needed.clone()));
        let (top, split) = (None, self.root.clone());
        Ok((
            shown,
            Request { format, labels, label_file, label, matching, separator, classes, files, top, split, read },
        ))
    }

    /// Makes a call that an error offers whole: `source` is spelt out if it can be, and these options are added.
    pub(super) fn complete(&self, call: &str, source: Option<&str>) -> String {
        let Some((arguments, comment)) = call
            .split_once(")  #")
            .map(|(own, rest)| (own, format!("  #{rest}")))
            .or(call.strip_suffix(')').map(|own| (own, String::new())))
        else {
            return call.to_owned();
        };
        let list = |names: &[String]| format!("[{}]", listed(names.iter().map(quoted), usize::MAX));
        let flag = |flag: bool| if flag { "True" } else { "False" }.to_owned();
        let label = match &self.label {
            Label::Find => None,
            Label::Column(name) => Some(quoted(name)),
            Label::Vector(names) => Some(list(names)),
            Label::Ignore => Some(flag(false)),
        };
        let labels = match &self.labels {
            Labels::Find => None,
            Labels::File(path) => Some(quoted(path)),
            Labels::Json(_) => Some("labels".to_owned()),
            Labels::Ignore => Some(flag(false)),
        };
        let classes = match &self.classes {
            Classes::Sorted => None,
            Classes::Fixed(names) => Some(if names.len() > 20 { "classes".to_owned() } else { list(names) }),
            other => Some(flag(*other == Classes::Folders)),
        };
        let matching = match &self.matching {
            Match::Find => None,
            Match::Column(name) => Some(quoted(name)),
            Match::Line => Some(quoted("line")),
        };
        let (rest, is_bare) = (arguments.strip_prefix("source"), arguments.contains("labels=False"));
        let told = [
            ("format", self.format.map(|format| quoted(format.name()))),
            // Another path is one within the root.
            ("root", self.root.as_ref().filter(|_| rest.is_some()).map(quoted)),
            ("rows", self.by_name.then(|| quoted("names")).or(self.rows.map(flag))),
            ("files", self.files.as_ref().map(quoted)),
            ("labels", labels),
            ("match", matching.filter(|_| !is_bare)),
            ("label", label.filter(|_| !is_bare)),
            (
                "label_separator",
                self.label_separator.as_ref().filter(|_| !is_bare && !arguments.contains("label=False")).map(quoted),
            ),
            ("classes", classes),
        ];
        let mut call =
            source.zip(rest).map_or_else(|| arguments.to_owned(), |(source, rest)| format!("{source}{rest}"));
        for (name, value) in told.into_iter().filter(|(name, _)| !arguments.contains(&format!(" {name}="))) {
            let _ = value.map(|value| write!(call, ", {name}={value}"));
        }
        format!("{call}){comment}")
    }

    /// Refuses those that name no field or would have no effect.
    pub(super) fn check(&self, opened: &mut Opened) -> Result<()> {
        let (schema, read) = (opened.source.schema()?, self.read());
        if let Some((_, name)) = self.fields.iter().flatten().find(|(_, stored)| schema.position(stored).is_err()) {
            return Err(Schema::no_such_field(name, schema.names().chain(opened.left_out.iter().map(String::as_str))));
        }
        read.check_names(&self.dtype, schema)?;
        read.check_names(&self.shape, schema)?;
        read.check_names(&self.color, schema)?;
        let format: Format = opened.format().parse()?;
        let is_table = matches!(format, Format::Table | Format::Csv);
        let idle = [
            (
                "root",
                self.root.is_some()
                    && (is_table || matches!(format, Format::Parquet | Format::TfRecord | Format::Coco)),
            ),
            ("planes", self.planes.is_some() && format != Format::Lmdb),
            ("rows", self.by_name && !format.is_tensors() && format != Format::Hdf5),
            ("files", self.files.is_some() && !is_table && format != Format::Coco),
            (
                "labels",
                self.labels.is_given() && (is_table || matches!(format, Format::Coco | Format::Yolo | Format::Voc)),
            ),
            ("match", self.matching != Match::Find && opened.account.tables.is_empty()),
        ];
        if let Some((name, _)) = idle.iter().find(|(_, is_idle)| *is_idle) {
            return Err(Error::usage(format!("{name}= does not apply to these {format} files. Leave it out.")));
        }
        if self.label_separator.is_some() && !opened.account.has_chosen_label {
            return Err(Error::usage("label_separator= was given, but no column is the label. Name one with label=."));
        }
        // A setting for all fields is for those that it fits.
        let misdescribed = |field: &&Field| {
            let applies = |is_for_all: bool| !is_for_all || opened.described.is_empty();
            let shape = read.setting(&self.shape, &field.name).filter(|_| applies(self.shape.is_for_all()));
            let dtype = read.setting(&self.dtype, &field.name).filter(|_| applies(self.dtype.is_for_all()));
            let fits = |told: &Vec<Option<usize>>| {
                told.len() == field.shape.len() && told.iter().zip(&field.shape).all(|(a, b)| a.is_none() || a == b)
            };
            let is_packed = format.is_packed() || format == Format::WebDataset;
            shape.is_some_and(|told| !fits(told)) || dtype.is_some_and(|&told| is_packed && field.dtype != Some(told))
        };
        if let Some(field) =
            schema.iter().filter(|field| read.keeps(&field.name)).find(misdescribed).filter(|_| format != Format::Bin)
        {
            return Err(Error::usage(format!(
                "the file holds {field}. dtype= and shape= describe headerless bytes and convert nothing: leave them out."
            )));
        }
        let Classes::Fixed(given) = &self.classes else { return Ok(()) };
        if let Some(stored) = opened.classes.as_ref().filter(|&stored| stored != given) {
            let stored = listed(stored, 5);
            return Err(Error::usage(format!(
                "the file numbers its classes itself, as [{stored}]. Leave out classes=."
            )));
        }
        let new_names = self.fields.iter().flatten().map(|(new, _)| new).chain(&opened.left_out);
        if opened.classes.is_none() && !schema.names().chain(new_names.map(String::as_str)).any(|name| name == "label")
        {
            return Err(Error::usage(
                "classes= was given, but no field, folder or label file gives a label. Pass labels=.",
            ));
        }
        opened.classes = Some(given.clone());
        Ok(())
    }
}
