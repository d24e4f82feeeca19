//! Files of rows or records, one after another.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use forebay_core::{CompressedSize, Error, Joined, Result, Schema, Selected, Spans, listed, parallel};

use crate::column::{Column, WithColumns};
use crate::manifest::Manifest;
use crate::opened::{Opened, Part};
use crate::{Format, Labels, Options, archive, cells, hdf5, labels, lmdb, parquet, tensor, tfrecord};

/// The files of one dataset.
pub struct Shards {
    pub paths: Vec<PathBuf>,
    pub format: Format,
    /// Whether they are all that a folder holds, so that none may be missing.
    pub are_all: bool,
    /// Fields with a value for each shard. One that the shards have themselves is passed over.
    pub columns: Vec<Column>,
    /// The names for a `label` among those.
    pub classes: Option<Vec<String>>,
}

impl Shards {
    pub fn lone(path: &Path, format: Format) -> Self {
        Self { paths: vec![path.to_owned()], format, are_all: false, columns: Vec::new(), classes: None }
    }

    /// Does `work` on each file, side by side.
    pub fn each<T: Send>(&self, work: impl Fn(&Path) -> Result<T> + Sync) -> Result<Vec<T>> {
        let work = |path: &PathBuf| forebay_core::guarded(|| work(path)).map_err(|error| error.in_file(path));
        parallel::map(&self.paths, work)
    }

    /// Checks the shards' notes, and returns whether they have any.
    pub fn check_notes<'a>(&self, notes: impl Iterator<Item = Option<&'a Manifest>> + Clone) -> Result<bool> {
        let (with, without) =
            (notes.clone().position(|note| note.is_some()), notes.clone().position(|note| note.is_none()));
        if let (Some(with), Some(without)) = (with, without) {
            let other = self.paths[with].display();
            let message =
                format!("Forebay did not write this shard, but wrote {other}. Open them apart, and concat().");
            return Err(Error::format(message).in_file(&self.paths[without]));
        }
        Manifest::check_unmixed(notes.clone().flatten().zip(self.paths.iter().map(PathBuf::as_path)))?;
        if self.are_all {
            Manifest::check_complete(notes.flatten())?;
        }
        Ok(with.is_some())
    }

    pub fn open(mut self, options: &Options) -> Result<Opened> {
        if self.format.is_archive() {
            return archive::open(&self, options);
        }
        if options.rows == Some(false) {
            return Err(Error::usage(format!("a sample of {} files is always a row. Leave out rows=.", self.format)));
        }
        let mut parts = match self.format {
            Format::Hdf5 => self.each(|path| hdf5::open(path, options)),
            Format::Lmdb => self.each(|path| lmdb::open(path, options)),
            Format::Parquet => parquet::open(&self, options),
            Format::TfRecord => tfrecord::open(&self, options),
            format => self.each(|path| tensor::open_rows(path, format, options)),
        }?;
        let spans = Spans::of(parts.iter().map(|part| part.opened.source.count()));
        let mut opened = if self.check_notes(parts.iter().map(|part| part.manifest.as_ref()))? {
            let origin = Manifest::origin_of(parts.iter().filter_map(|part| part.manifest.as_ref()));
            // Each was written by itself, and may store a field in a form of its own.
            let interpret = |(part, path)| cells::interpret(part, options).map_err(|error| error.in_file(path));
            Opened { origin, ..self.join(parts.into_iter().zip(&self.paths).map(interpret).collect::<Result<_>>()?)? }
        } else {
            let hints = std::mem::take(&mut parts[0].hints);
            let opened = self.join(parts.into_iter().map(|part| part.opened).collect())?;
            cells::interpret(Part { opened, hints, manifest: None }, options)?
        };

        let schema = opened.source.schema()?;
        self.columns.retain(|column| schema.position(&column.field.name).is_err());
        if self.columns.iter().any(|column| column.field.name == "label") {
            opened.classes = self.classes;
        }
        opened.source = WithColumns::join(opened.source, self.columns, Some(spans))?;
        match &options.labels {
            Labels::File(path) => labels::attach_by_line(opened, path, options),
            _ => Ok(opened),
        }
    }

    /// Joins the shards, which must agree in their fields and classes.
    fn join(&self, parts: Vec<Opened>) -> Result<Opened> {
        let (mut parts, mut sources) = (parts.into_iter().zip(&self.paths), Vec::new());
        let Some((mut all, first)) = parts.next() else { unreachable!("there is at least one shard") };
        let mut fields = all.source.schema()?.to_vec();
        let names: Vec<_> = fields.iter().map(|field| field.name.clone()).collect();
        for (part, path) in parts {
            let (own, first) = (part.source.schema()?, first.display());
            if own.len() != names.len() || names.iter().any(|name| own.position(name).is_err()) {
                let (own, names) = (listed(own.names(), 10), listed(&names, 10));
                let advice = "Pass fields= with those that all share.";
                let message = format!("this shard has the fields [{own}], and {first} has [{names}]. {advice}");
                return Err(Error::format(message).in_file(path));
            }
            let source = Selected::named(&part.source, names.iter().map(|name| (&**name, &**name)))?;
            for (field, own) in fields.iter_mut().zip(source.schema()?.iter()) {
                if !field.widen(own) {
                    let message = format!("this shard has rows of {own}, and {first} of {field}. Open them apart.");
                    return Err(Error::shape(message).in_file(path));
                }
            }
            if let Some(name) = names.iter().find(|&name| part.meanings.get(name) != all.meanings.get(name)) {
                let [own, other] =
                    [&part, &all].map(|of| of.meanings.get(name).map_or("plain numbers", String::as_str));
                let advice = "Open them apart, or leave it out with fields=.";
                let message = format!("{name:?} holds {own} in this shard, and {other} in {first}. {advice}");
                return Err(Error::shape(message).in_file(path));
            }
            let decoding = |of: &Opened| of.pictures.iter().map(|p| (p.name.clone(), p.color)).collect::<Vec<_>>();
            if part.classes != all.classes || decoding(&part) != decoding(&all) {
                let message = format!("its classes or its pictures differ from those of {first}. Open them apart.");
                return Err(Error::shape(message).in_file(path));
            }
            for (picture, own) in all.pictures.iter_mut().zip(part.pictures) {
                picture.described.iter_mut().zip(own.described).for_each(|(field, own)| _ = field.widen(&own));
            }
            if all.compressed == CompressedSize::default() && part.compressed != all.compressed {
                all.access = part.access;
            }
            all.compressed = all.compressed.then(part.compressed);
            all.warnings.extend(part.warnings);
            sources.push(source);
        }
        if !sources.is_empty() {
            sources.insert(0, all.source);
            all.source = Arc::new(Joined::new(sources, Schema::new(fields)?));
        }
        if all.source.count() >= 1 << 63 {
            return Err(Error::damaged("there are impossibly many rows"));
        }
        Ok(all)
    }
}
