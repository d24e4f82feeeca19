//! Opening: a format's samples, with their images decoded and their fields chosen.

use std::path::Path;
use std::sync::Arc;

use forebay_core::storage::Mode;
use forebay_core::{Color, Context, Error, Fingerprint, Result, Value, digest, guarded};
use forebay_formats::{EncodedField, Lines, Opened, Options, Origin, PerField};
use forebay_vision::{Decode, DrawLines, PlaceObjects};

use super::signal::Signals;
use super::{Dataset, Lineage, Summary};

/// Images whose type depends on the file are described from this many.
const EXAMPLES: u64 = 8;

/// Opens a file, a folder, a glob or a brace range, in place.
pub fn open(source: impl AsRef<Path>) -> Result<Dataset> {
    open_with(&[source], &Options::default()).map(|(dataset, _)| dataset)
}

/// Opens `sources` as one dataset. Also returns warnings, such as of files that were left out.
pub fn open_with(sources: &[impl AsRef<Path>], options: &Options) -> Result<(Dataset, Vec<String>)> {
    open_origin(&Origin::local(sources, false)?, options)
}

/// As [`open_with`], for any store or for a frame.
pub fn open_origin(origin: &Origin, options: &Options) -> Result<(Dataset, Vec<String>)> {
    guarded(|| decoded(forebay_formats::open(origin, options)?, options))
}

fn decoded(opened: Opened, options: &Options) -> Result<(Dataset, Vec<String>)> {
    let (format, access, source) = (opened.format().to_owned(), access(&opened), opened.source.clone());
    let summarise = move || {
        let mut fingerprint = Fingerprint::default();
        source.fingerprint(&mut fingerprint)?;
        Ok(Summary {
            format: format.clone(),
            files: fingerprint.files,
            bytes: fingerprint.bytes,
            access: access.clone(),
        })
    };
    // The mode never changes a value.
    let mut deciding = options.clone();
    deciding.mode = Mode::Auto;
    let lineage = Lineage {
        explanation: Some(opened.explain().into()),
        classes: opened.classes.map(Into::into),
        summarise: Some(Arc::new(summarise)),
        compressed: opened.compressed,
        signals: if opened.are_recordings { Signals::Recordings } else { Signals::None },
        opened_with: digest(format!("{deciding:?}")),
        ..Lineage::default()
    };
    let mut dataset = Dataset { source: opened.source, lineage };

    if opened.encoded.is_empty() && !matches!(options.color, PerField::Unset) {
        return Err(Error::usage("color= is for encoded images, and there are none here. Leave it out."));
    }
    if opened.has_mixed_rates {
        dataset = dataset.map_signal(forebay_signal::Step::OneRate)?;
    }
    if let Some(names) = opened.channel_order {
        dataset = dataset.map_signal(forebay_signal::Step::Pick(names))?;
    }
    if let Some(Lines { name, over, size, thickness }) = opened.lines {
        dataset = dataset.map_on(DrawLines { size, thickness }, &[name].into_iter().chain(over).collect::<Vec<_>>())?;
    }
    if !opened.objects.is_empty() {
        dataset = dataset.map_on(PlaceObjects, &opened.objects)?;
    }
    for image in opened.encoded.iter().filter(|_| options.decode) {
        dataset = dataset.map_on(decoder(&dataset, image, options)?.scaled(options.scaled), &[&image.name])?;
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

pub(super) fn decoder(dataset: &Dataset, image: &EncodedField, options: &Options) -> Result<Decode> {
    // A colour for all images is not meant for their masks.
    let applies = image.color != Color::Mask || !options.color.is_for_all();
    let color = options.setting(&options.color, &image.name).filter(|_| applies).copied().unwrap_or(image.color);
    if let Some(field) = image.described.clone().filter(|_| color == image.color) {
        return Ok(Decode::described(color, field));
    }
    let (encoded, count) = (dataset.select(&[&image.name])?, dataset.len().min(EXAMPLES));
    let example = |i: u64| match encoded.values((i * encoded.len() / count).into(), &mut Context::default()).ok()?.pop()
    {
        Some(Value::Bytes(bytes)) => Some(bytes),
        _ => None,
    };
    Ok(Decode::new(color, (0..count).filter_map(example)))
}
