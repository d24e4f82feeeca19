//! Opening: a format's samples, with their pictures decoded and their fields chosen.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use forebay_core::{Context, Error, Result, Value};
use forebay_formats::{Options, PerField};
use forebay_vision::Decode;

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
    let opened = forebay_formats::open(sources, listed, options)?;
    let (format, access, measure) = (opened.format, opened.access, opened.measure);
    let summarise = move || {
        measure().map(|(files, bytes)| Summary { format: format.to_string(), files, bytes, access: access.clone() })
    };
    let lineage = Lineage {
        classes: opened.classes.map(Into::into),
        summarise: Some(Arc::new(summarise)),
        uses_blocks: opened.uses_blocks,
        ..Lineage::default()
    };
    let mut dataset = Dataset { source: opened.source, lineage };

    if opened.pictures.is_empty() && !matches!(options.color, PerField::Unset) {
        return Err(Error::usage("color= is for encoded pictures, and there are none here. Leave it out."));
    }
    for field in opened.pictures.into_iter().filter(|_| options.decode) {
        let name = dataset.schema()?[field].name.clone();
        let color = options.setting(&options.color, &name).copied().unwrap_or_default();
        let (encoded, count) = (dataset.select(&[&name])?, dataset.len().min(EXAMPLES));
        let example =
            |i: u64| match encoded.values((i * encoded.len() / count).into(), &mut Context::default()).ok()?.pop() {
                Some(Value::Bytes(bytes)) => Some(bytes),
                _ => None,
            };
        dataset = dataset.map_on(Decode::new(color, (0..count).filter_map(example)), &[&name])?;
    }
    if let Some(fields) = &options.fields {
        dataset = dataset.renamed(fields.iter().map(|(new, stored)| (new.as_str(), stored.as_str())))?;
    }
    Ok((dataset, opened.warnings))
}
