//! Files of rows or records, one after another.

use std::sync::Arc;

use forebay_core::storage::Location;
use forebay_core::{CompressedSize, Error, Joined, Result, Schema, Selected, Spans, listed, parallel};

use super::cells;
use super::manifest::Manifest;
use super::opened::{Opened, Part};
use super::options::ReadOptions;

/// The files of one dataset.
pub struct Shards {
    pub paths: Vec<Location>,
    /// Whether they are all that a folder holds, so that none may be missing.
    pub are_all: bool,
}

impl Shards {
    pub fn lone(path: &Location) -> Self {
        Self { paths: vec![path.clone()], are_all: false }
    }

    /// Does `work` on each file, side by side.
    pub fn each<T: Send>(&self, work: impl Fn(&Location) -> Result<T> + Sync) -> Result<Vec<T>> {
        let work = |path: &Location| forebay_core::guarded(|| work(path)).map_err(|error| error.in_file(path));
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
        let notes = notes.flatten().zip(self.paths.iter().map(|path| &**path));
        Manifest::check_unmixed(notes.clone())?;
        if self.are_all {
            Manifest::check_complete(notes)?;
        }
        Ok(with.is_some())
    }

    /// The samples of `parts`, one from each shard, and how many each has.
    pub fn combine(&self, mut parts: Vec<Part>, options: &ReadOptions) -> Result<(Opened, Spans)> {
        let spans = Spans::of(parts.iter().map(|part| part.opened.source.count()));
        let opened = if self.check_notes(parts.iter().map(|part| part.manifest.as_ref()))? {
            let origin = Manifest::origin_of(parts.iter().filter_map(|part| part.manifest.as_ref()));
            // Each was written by itself, and may store a field in a form of its own.
            let interpret = |(part, path)| cells::interpret(part, options).map_err(|error| error.in_file(path));
            Opened { origin, ..self.join(parts.into_iter().zip(&self.paths).map(interpret).collect::<Result<_>>()?)? }
        } else {
            let hints = std::mem::take(&mut parts[0].hints);
            let opened = self.join(parts.into_iter().map(|part| part.opened).collect())?;
            cells::interpret(Part { opened, hints, manifest: None }, options)?
        };

        Ok((opened, spans))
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
            let decoding = |of: &Opened| of.encoded.iter().map(|p| (p.name.clone(), p.color)).collect::<Vec<_>>();
            if part.classes != all.classes || decoding(&part) != decoding(&all) {
                let message = format!("its classes or its images differ from those of {first}. Open them apart.");
                return Err(Error::shape(message).in_file(path));
            }
            for (image, own) in all.encoded.iter_mut().zip(part.encoded) {
                image.described.iter_mut().zip(own.described).for_each(|(field, own)| _ = field.widen(&own));
            }
            if all.compressed == CompressedSize::default() && part.compressed != all.compressed {
                all.access = part.access;
            }
            all.compressed = all.compressed.then(part.compressed);
            all.warnings.extend(part.warnings);
            all.has_other_order |= part.has_other_order;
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
