//! Choosing the format to write, and what it asks of a conversion.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use forebay_core::{DType, Error, Result, listed};

use super::{Format, TABLE};
pub use crate::parts::manifest::{CellEncoding, Entry, Manifest};
pub use crate::parts::sink::{Compression, Row, Sink};
use crate::parts::spec::{FormatSpec, Writer};
pub use crate::parts::tensor::npy::header as npy_header;
use crate::wire::names::split_extension;

fn written() -> impl Iterator<Item = &'static FormatSpec> {
    TABLE.iter().map(|(_, spec)| spec).filter(|spec| spec.writer.is_some())
}

fn writer(format: Format) -> Result<&'static Writer> {
    format.spec().writer.as_ref().ok_or_else(|| {
        let formats = listed(written().map(|spec| spec.name), 10);
        Error::usage(format!("{format} is not written. The formats that are: {formats}."))
    })
}

/// The format and the compression to write `destination` in: those that were asked for, or else its extension's.
pub fn choose(destination: &Path, format: Option<Format>, compression: Option<&str>) -> Result<(Format, Compression)> {
    let name = destination.file_name().unwrap_or_default().as_bytes().to_ascii_lowercase();
    let (inner, ending) = match split_extension(&name) {
        (stem, b"gz") => (split_extension(stem).1, Some("gzip")),
        (stem, b"zz") => (split_extension(stem).1, Some("zlib")),
        (_, b"tgz") => (&b"tar"[..], Some("gzip")),
        (_, extension) => (extension, None),
    };
    let format = format.map(|format| if format == Format::WebDataset { Format::Tar } else { format });
    let format = format.or(Format::of_extension(inner)).ok_or_else(|| {
        let extensions = listed(written().map(|spec| format!(".{}", spec.extensions[0])), 10);
        Error::usage(format!("its name shows no format. Pass format=, or end it in one of {extensions}."))
    })?;
    let known = writer(format)?.compressions;
    if ending.is_some() && (!format.spec().may_be_gzipped || compression.is_some_and(|_| compression != ending)) {
        return Err(Error::usage(format!(
            "its extension promises a compression that this {format} file will not have. Rename it."
        )));
    }
    let asked = compression.or(ending).map(str::to_lowercase);
    let is_asked = |name: &str| asked.as_deref() == Some(name);
    if asked.is_none() || is_asked("none") || is_asked("stored") {
        return Ok((format, Compression::None));
    }
    let fits = |(name, own): &&(&str, Compression)| {
        is_asked(name) || (*own == Compression::Gzip && (is_asked("gzip") || is_asked("deflate")))
    };
    known.iter().find(fits).map(|(_, compression)| (format, *compression)).ok_or_else(|| {
        let choices = if known.is_empty() {
            "None".to_owned()
        } else {
            listed(known.iter().map(|(name, _)| format!("{name:?}")), 10)
        };
        Error::usage(format!(
            "{format} has no compression={:?}. Choose from {choices}.",
            asked.clone().unwrap_or_default()
        ))
    })
}

/// The name of one of several shards.
pub fn shard_name((format, compression): (Format, Compression), shard: u64, shards: u64) -> String {
    let ending = match compression {
        Compression::Gzip if format.spec().may_be_gzipped => ".gz",
        Compression::Zlib => ".zz",
        _ => "",
    };
    format!("part-{shard:05}-of-{shards:05}.{}{ending}", format.spec().extensions[0])
}

/// How `format` stores arrays that all have one `shape`.
pub fn encoding_of_arrays(format: Format, dtype: DType, shape: &[usize]) -> CellEncoding {
    let writer = format.spec().writer.as_ref().filter(|_| !shape.contains(&0));
    writer.map_or(CellEncoding::Npy, |writer| (writer.encoding_of_arrays)(dtype, shape))
}

/// About the bytes that a cell of `len` takes in `format`, before compression.
pub fn stored_size(format: Format, len: u64) -> u64 {
    format.spec().writer.as_ref().map_or(len, |writer| (writer.stored_size)(len))
}

/// Whether a shard of `format` is a folder.
pub fn is_folder(format: Format) -> bool {
    format.spec().writer.as_ref().is_some_and(|writer| writer.is_folder)
}

/// Gives each field a name that `format` can hold, and that no other has.
pub fn name_fields(format: Format, entries: &mut [Entry]) -> Result<()> {
    writer(format).map(|writer| crate::parts::sink::name_fields(entries, writer.stored_name))
}

/// Starts a shard at `path`.
pub fn create((format, compression): (Format, Compression), path: &Path, manifest: &Manifest) -> Result<Box<dyn Sink>> {
    (writer(format)?.create)(path, compression, manifest).map_err(|error| Error::unwritable(error, path))
}
