//! Opening: a format's samples, with their pictures decoded and their fields chosen.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use forebay_core::storage::Mode;
use forebay_core::{Color, Context, Error, Fingerprint, Result, Value, digest, guarded};
use forebay_formats::{Lines, Opened, Options, PerField, Picture};
use forebay_vision::{Decode, DrawLines};

use super::signal::Signals;
use super::{Dataset, Lineage, Summary};

/// Pictures whose type depends on the file are described from this many.
const EXAMPLES: u64 = 8;

/// Opens a file, a folder, a glob or a brace range, in place.
pub fn open(source: impl AsRef<Path>) -> Result<Dataset> {
    open_with(&[source], &Options::default()).map(|(dataset, _)| dataset)
}

/// Opens `sources` as one dataset. Also returns warnings, such as of files that were left out.
pub fn open_with(sources: &[impl AsRef<Path>], options: &Options) -> Result<(Dataset, Vec<String>)> {
    open_sources(&sources.iter().map(|source| source.as_ref().to_owned()).collect::<Vec<_>>(), false, options)
}

/// As [`open_with`]. `listed` says that even a single source was given as a list.
pub fn open_sources(sources: &[PathBuf], listed: bool, options: &Options) -> Result<(Dataset, Vec<String>)> {
    guarded(|| decoded(forebay_formats::open(sources, listed, options)?, options))
}

fn decoded(opened: Opened, options: &Options) -> Result<(Dataset, Vec<String>)> {
    let (format, access, source) = (opened.format, access(&opened), opened.source.clone());
    let summarise = move || {
        let mut fingerprint = Fingerprint::default();
        source.fingerprint(&mut fingerprint)?;
        Ok(Summary {
            format: format.to_string(),
            files: fingerprint.files,
            bytes: fingerprint.bytes,
            access: access.clone(),
        })
    };
    // The mode never changes a value.
    let mut deciding = options.clone();
    deciding.mode = Mode::Auto;
    let lineage = Lineage {
        classes: opened.classes.map(Into::into),
        summarise: Some(Arc::new(summarise)),
        compressed: opened.compressed,
        signals: if format.is_recording() { Signals::Recordings } else { Signals::None },
        opened_with: digest(format!("{deciding:?}")),
        ..Lineage::default()
    };
    let mut dataset = Dataset { source: opened.source, lineage };

    if opened.pictures.is_empty() && !matches!(options.color, PerField::Unset) {
        return Err(Error::usage("color= is for encoded pictures, and there are none here. Leave it out."));
    }
    if opened.has_mixed_rates {
        dataset = dataset.map_signal(forebay_signal::Step::OneRate)?;
    }
    if let Some(Lines { name, over, size, thickness }) = opened.lines {
        dataset = dataset.map_on(DrawLines { size, thickness }, &[name].into_iter().chain(over).collect::<Vec<_>>())?;
    }
    for picture in opened.pictures.iter().filter(|_| options.decode) {
        dataset = dataset.map_on(decoder(&dataset, picture, options)?.scaled(options.scaled), &[&picture.name])?;
    }
    if let Some(fields) = &options.fields {
        dataset = dataset.renamed(fields.iter().map(|(new, stored)| (new.as_str(), stored.as_str())))?;
    }
    Ok((dataset.rooted(opened.origin.as_deref()), opened.warnings.into_iter().map(forebay_core::printable).collect()))
}

/// What reading one sample takes.
fn access(Opened { access, compressed, source, .. }: &Opened) -> String {
    let factor = compressed.waste(source.count(), 0);
    if factor < 3.0 {
        return (*access).to_owned();
    }
    let megabytes = compressed.bytes as f64 / 1e6;
    format!(
        "{access}; some fields are unpacked {factor:.0} samples at a time, so unless their {megabytes:.1} MB fit in \
         memory, use shuffle=\"blocks\""
    )
}

fn decoder(dataset: &Dataset, picture: &Picture, options: &Options) -> Result<Decode> {
    // A colour for all pictures is not meant for their masks.
    let applies = picture.color != Color::Mask || !options.color.is_for_all();
    let color = options.setting(&options.color, &picture.name).filter(|_| applies).copied().unwrap_or(picture.color);
    if let Some(field) = picture.described.clone().filter(|_| color == picture.color) {
        return Ok(Decode::described(color, field));
    }
    let (encoded, count) = (dataset.select(&[&picture.name])?, dataset.len().min(EXAMPLES));
    let example = |i: u64| match encoded.values((i * encoded.len() / count).into(), &mut Context::default()).ok()?.pop()
    {
        Some(Value::Bytes(bytes)) => Some(bytes),
        _ => None,
    };
    Ok(Decode::new(color, (0..count).filter_map(example)))
}
