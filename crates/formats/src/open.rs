//! From sources and options to a [`Source`].

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use forebay_core::storage::{Mode, StoredFile, disk};
use forebay_core::{Error, Field, Result, Schema};

use crate::opened::Opened;
use crate::paths::{self, Found, Named};
use crate::shards::Shards;
use crate::{Classes, Format, Options, npz, tree, tusimple};

/// Opens files, folders, globs and brace ranges. `listed` says that the user passed a list, even if of one.
pub fn open(sources: &[PathBuf], listed: bool, options: &Options) -> Result<Opened> {
    let (mut found, named) = paths::expand(sources, listed)?;
    let first = found[0].path.clone();
    let mut options = options.clone();
    let opened = forebay_core::guarded(|| checked(dispatch(&mut found, named, &mut options)?, &options));
    let place = if sources.len() == 1 && named != Named::Alone { &sources[0] } else { &first };
    opened.map_err(|error| error.in_file(place))
}

/// Opens what was found, and takes out of `options` a `root` that it has used up.
fn dispatch(found: &mut [Found], named: Named, options: &mut Options) -> Result<Opened> {
    let all_folders = found.iter().all(|found| found.is_folder);
    // Where it names no folder, it may name one inside each shard.
    if let Some(root) = options.root.clone().filter(|_| all_folders)
        && disk::exists(&found[0].path.join(root.trim_matches('/')))?
    {
        options.root = None;
        found.iter_mut().for_each(|found| found.path.push(root.trim_matches('/')));
    }
    if let Some(labels) = tusimple::find(found, options)? {
        return tusimple::open(&labels, options.root.take().as_deref(), options);
    }
    if named != Named::Alone || all_folders {
        return tree::open_on_disk(found, named, options);
    }
    let format = format_of(&found[0].path, options)?;
    if format.is_recording() {
        return tree::open_recording(found, format, options);
    }
    if format.is_packed() || (format != Format::Folder && options.rows != Some(false)) {
        return Shards::lone(&found[0].path, format).open(options);
    }
    options.format = Some(format);
    tree::open_on_disk(found, named, options)
}

fn format_of(path: &Path, options: &Options) -> Result<Format> {
    let file = StoredFile::open(path, Mode::Lazy)?.region()?;
    let by_name = Format::of_extension(paths::split_extension(path.as_os_str().as_bytes()).1);
    let by_content = match (Format::of_content(&file)?, by_name) {
        (Some(Format::Zip), Some(Format::Npz | Format::Pt)) => by_name,
        (Some(Format::Npz), name) if name != Some(Format::Npz) && npz::is_folder(&file, name == Some(Format::Zip))? => {
            Some(Format::Zip)
        }
        (by_content, _) => by_content,
    };
    let header = path.with_extension("vhdr");
    let unknown = || match disk::is_file(&header) {
        Ok(true) => {
            Error::format(format!("this is part of a BrainVision recording. Open its header, {}.", header.display()))
        }
        Ok(false) => Format::unknown(&file),
        Err(error) => error,
    };
    match options.format {
        Some(Format::WebDataset) if crate::zip::recognises(&file.head(4)?) => Ok(Format::Zip),
        Some(Format::WebDataset) => Ok(Format::Tar),
        Some(Format::Folder) => by_content.or(by_name).ok_or_else(unknown),
        // For an archive it may name the format of the members.
        Some(format)
            if !format.is_packed()
                && !format.is_recording()
                && format != Format::Bin
                && by_content == Some(Format::Tar) =>
        {
            Ok(Format::Tar)
        }
        Some(Format::Npy | Format::Safetensors) if by_content == Some(Format::Zip) => Ok(Format::Zip),
        Some(format) => Ok(format),
        // Headerless numbers can begin like a picture by chance.
        None if options.describes_bytes()
            && by_name == Some(Format::Bin)
            && by_content.is_some_and(|format| format == Format::Folder || format.is_recording()) =>
        {
            Ok(Format::Bin)
        }
        None => by_content.or(by_name).or(options.describes_bytes().then_some(Format::Bin)).ok_or_else(unknown),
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
    if options.root.is_some() && matches!(opened.format, Format::Parquet | Format::TfRecord) {
        return Err(Error::usage(format!("root= does not apply to {} files. Leave it out.", opened.format)));
    }
    if options.planes.is_some() && opened.format != Format::Lmdb {
        return Err(Error::usage("planes= is for Caffe's LMDB files. Leave it out."));
    }
    // A setting for all fields is for those that it fits.
    let misdescribed = |field: &&Field| {
        let applies = |is_for_all: bool| !is_for_all || opened.described.is_empty();
        let shape = options.setting(&options.shape, &field.name).filter(|_| applies(options.shape.is_for_all()));
        let dtype = options.setting(&options.dtype, &field.name).filter(|_| applies(options.dtype.is_for_all()));
        let fits = |told: &Vec<Option<usize>>| {
            told.len() == field.shape.len() && told.iter().zip(&field.shape).all(|(a, b)| a.is_none() || a == b)
        };
        let is_packed = opened.format.is_packed() || opened.format == Format::WebDataset;
        shape.is_some_and(|told| !fits(told)) || dtype.is_some_and(|&told| is_packed && field.dtype != Some(told))
    };
    if let Some(field) = schema
        .iter()
        .filter(|field| options.keeps(&field.name))
        .find(misdescribed)
        .filter(|_| opened.format != Format::Bin)
    {
        return Err(Error::usage(format!(
            "the file holds {field}. dtype= and shape= describe headerless bytes and convert nothing: leave them out."
        )));
    }
    if let (Classes::Fixed(given), Some(stored)) = (&options.classes, &opened.classes)
        && given != stored
    {
        let stored = forebay_core::listed(stored, 5);
        return Err(Error::usage(format!("the file numbers its classes itself, as [{stored}]. Leave out classes=.")));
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
