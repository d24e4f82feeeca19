//! From sources and options to a [`Source`].

use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::Arc;

use forebay_core::storage::{Mode, StoredFile};
use forebay_core::{Context, Error, Field, Result, Schema, Source};

use crate::paths::{self, Named};
use crate::tree::{self, Disk};
use crate::{Classes, Format, Options, tensor};

/// What opening found.
pub struct Opened {
    /// The samples, under their stored field names. Pictures are still encoded.
    pub source: Arc<dyn Source>,
    /// The format.
    pub format: Format,
    /// The names of the classes, if labels have names.
    pub classes: Option<Vec<String>>,
    /// The fields that hold encoded pictures.
    pub pictures: Vec<usize>,
    /// Stored fields that `fields=` left out.
    pub left_out: Vec<String>,
    /// Counts the files and their bytes, which for a folder takes a look at each file.
    pub measure: Box<dyn Fn() -> Result<(u64, u64)> + Send + Sync>,
    /// What reading one sample takes, in words.
    pub access: String,
    /// Whether samples come out of the block cache.
    pub uses_blocks: bool,
    /// What the user should hear of.
    pub warnings: Vec<String>,
}

/// Opens files, folders, globs and brace ranges. `listed` says that the user passed a list, even if of one.
pub fn open(sources: &[PathBuf], listed: bool, options: &Options) -> Result<Opened> {
    let (mut found, named) = paths::expand(sources, listed)?;
    let first = found[0].path.clone();
    let mut options = options.clone();
    let opened = if named == Named::Alone && !found[0].is_folder {
        let file = StoredFile::open(&first, Mode::Lazy)?;
        let format = format_of(&file, &options).map_err(|error| error.in_file(&first))?;
        options.format = Some(format);
        if format == Format::Folder || options.rows == Some(false) {
            tree::open(&Disk::list(&found, named)?, &options)
        } else {
            tensor::open_rows(std::slice::from_ref(&first), format, None, &options)
        }
    } else {
        if found.iter().all(|found| found.is_folder)
            && let Some(root) = options.root.take()
        {
            found.iter_mut().for_each(|found| found.path.push(root.trim_matches('/')));
        }
        tree::open(&Disk::list(&found, named)?, &options)
    };
    let place = if sources.len() == 1 && named != Named::Alone { &sources[0] } else { &first };
    opened.and_then(|opened| checked(opened, &options)).map_err(|error| error.in_file(place))
}

fn format_of(file: &StoredFile, options: &Options) -> Result<Format> {
    let region = file.region(&mut Context::default())?;
    let by_name = Format::of_extension(paths::split_extension(file.path().as_os_str().as_bytes()).1);
    let by_content = Format::of_content(&region)?;
    match options.format {
        Some(Format::Folder) => by_content.or(by_name).ok_or_else(|| Format::unknown(&region)),
        Some(format) => Ok(format),
        // Headerless numbers can begin like a picture by chance.
        None if options.describes_bytes() && by_name == Some(Format::Bin) && by_content == Some(Format::Folder) => {
            Ok(Format::Bin)
        }
        None => {
            let headerless = options.describes_bytes().then_some(Format::Bin);
            by_content.or(by_name).or(headerless).ok_or_else(|| Format::unknown(&region))
        }
    }
}

/// Refuses options that name no field or would have no effect.
fn checked(mut opened: Opened, options: &Options) -> Result<Opened> {
    let schema = opened.source.schema()?;
    if let Some((_, name)) = options.fields.iter().flatten().find(|(_, stored)| schema.position(stored).is_err()) {
        return Err(Schema::no_such_field(name, schema.names().chain(opened.left_out.iter().map(String::as_str))));
    }
    options.check_names(&options.dtype, schema)?;
    options.check_names(&options.shape, schema)?;
    options.check_names(&options.color, schema)?;
    let misdescribed = |field: &Field| {
        let told = options.setting(&options.shape, &field.name);
        let fits = |told: &Vec<_>| {
            told.len() == field.shape.len()
                && told.iter().zip(&field.shape).all(|(a, b): (&Option<_>, _)| a.is_none() || a == b)
        };
        told.is_some_and(|told| !fits(told))
    };
    if opened.format == Format::Folder && (options.describes_bytes() || options.root.is_some()) {
        return Err(Error::usage("dtype=, shape= and root= do not apply to picture files. Leave them out."));
    }
    if let Some(field) = schema.iter().find(|field| opened.format != Format::Bin && misdescribed(field)) {
        return Err(Error::usage(format!(
            "the file holds {field}. shape= describes headerless bytes and reshapes nothing: leave it out."
        )));
    }
    if let (Classes::Fixed(classes), None) = (&options.classes, &opened.classes) {
        let renamed = options.fields.iter().flatten().any(|(new, _)| new == "label");
        if schema.position("label").is_err() && !renamed && !opened.left_out.iter().any(|name| name == "label") {
            return Err(Error::usage(
                "classes= was given, but no field, folder or label file gives a label. Pass labels=.",
            ));
        }
        opened.classes = Some(classes.clone());
    }
    Ok(opened)
}
