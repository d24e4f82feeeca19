//! Writing: what each format can hold, and the [`Sink`] that takes its cells.

mod names;
mod strip;

use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use forebay_core::{Bytes, DType, Error, Result, listed};
pub(crate) use names::member_name;
pub use names::name_fields;
use serde::{Deserialize, Serialize};
pub(crate) use strip::{Flags, Strip};

pub use crate::manifest::{CellEncoding, Entry, Manifest};
pub use crate::npy::header as npy_header;
use crate::paths::split_extension;
use crate::{Format, hdf5, lmdb, parquet, safetensors, tar, tfrecord, zip};

/// One sample: for each field its cell, in the field's [`CellEncoding`], unless it is missing. Numbers are their own bytes.
pub type Row = Vec<Option<Bytes>>;

/// One shard that is being written.
pub trait Sink {
    /// Adds samples.
    fn append(&mut self, rows: Vec<Row>) -> io::Result<()>;

    /// Ends the shard. The note is the planned one, with the shapes and the missing values that were seen.
    fn finish(self: Box<Self>, manifest: &Manifest) -> io::Result<()>;
}

/// How a format compresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Compression {
    None,
    Gzip,
    Zlib,
    Lzma,
    Zstd,
    Lzf,
    Snappy,
    Lz4,
    Brotli,
}

struct Target {
    format: Format,
    compressions: &'static [(&'static str, Compression)],
    create: fn(&Path, Compression, &Manifest) -> io::Result<Box<dyn Sink>>,
}

const GZIP: (&str, Compression) = ("gzip", Compression::Gzip);
const ZSTD: (&str, Compression) = ("zstd", Compression::Zstd);

const TARGETS: &[Target] = &[
    Target {
        format: Format::Zip,
        compressions: &[("deflate", Compression::Gzip), ("lzma", Compression::Lzma), ZSTD],
        create: zip::create,
    },
    Target { format: Format::Tar, compressions: &[GZIP], create: tar::create },
    Target { format: Format::Hdf5, compressions: &[GZIP, ("lzf", Compression::Lzf)], create: hdf5::create },
    Target { format: Format::Lmdb, compressions: &[], create: lmdb::create },
    Target {
        format: Format::Parquet,
        compressions: &[
            ("snappy", Compression::Snappy),
            ZSTD,
            GZIP,
            ("lz4", Compression::Lz4),
            ("brotli", Compression::Brotli),
        ],
        create: parquet::create,
    },
    Target { format: Format::TfRecord, compressions: &[GZIP, ("zlib", Compression::Zlib)], create: tfrecord::create },
    Target { format: Format::Safetensors, compressions: &[], create: safetensors::create },
];

fn target(format: Format) -> Result<&'static Target> {
    TARGETS.iter().find(|target| target.format == format).ok_or_else(|| {
        let formats = listed(TARGETS.iter().map(|target| target.format), 10);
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
        let extensions = listed(TARGETS.iter().map(|target| format!(".{}", target.format.extension())), 10);
        Error::usage(format!("its name shows no format. Pass format=, or end it in one of {extensions}."))
    })?;
    let known = target(format)?.compressions;
    if ending.is_some()
        && (!matches!(format, Format::Tar | Format::TfRecord) || compression.is_some_and(|_| compression != ending))
    {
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
    let ending = match (format, compression) {
        (Format::Tar | Format::TfRecord, Compression::Gzip) => ".gz",
        (Format::TfRecord, Compression::Zlib) => ".zz",
        _ => "",
    };
    format!("part-{shard:05}-of-{shards:05}.{}{ending}", format.extension())
}

/// How `format` stores arrays that all have one `shape`.
pub fn encoding_of_arrays(format: Format, dtype: DType, shape: &[usize]) -> CellEncoding {
    let is_integer = shape.is_empty() && dtype.is_integer();
    let is_native = match format {
        _ if shape.contains(&0) => return CellEncoding::Npy,
        Format::Hdf5 => hdf5::holds(dtype),
        Format::Safetensors => safetensors::holds(dtype),
        Format::Parquet => shape.is_empty() && parquet::holds(dtype),
        Format::TfRecord if is_integer => return CellEncoding::Integer,
        Format::TfRecord => shape.is_empty() && dtype == DType::F32,
        _ if is_integer && dtype != DType::Bool => return CellEncoding::Integer,
        _ => return CellEncoding::Npy,
    };
    if is_native { CellEncoding::Native } else { CellEncoding::Raw }
}

/// About the bytes that a cell of `len` takes in `format`, before compression.
pub fn stored_size(format: Format, len: u64) -> u64 {
    match format {
        Format::Tar => 512 + len.next_multiple_of(512),
        Format::Zip => len + 128,
        Format::Lmdb if len > 2000 => (len + 16).next_multiple_of(4096) + 32,
        Format::Lmdb | Format::TfRecord => len + 32,
        _ => len,
    }
}

/// Starts a shard at `path`.
pub fn create((format, compression): (Format, Compression), path: &Path, manifest: &Manifest) -> Result<Box<dyn Sink>> {
    (target(format)?.create)(path, compression, manifest).map_err(|error| Error::unwritable(error, path))
}

/// The number in a cell of [`CellEncoding::Integer`].
pub(crate) fn integer(entry: &Entry, cell: &[u8]) -> i128 {
    entry.dtype().and_then(|dtype| dtype.read_integer(cell)).unwrap_or(0)
}

/// A cell as the content of a file or an entry, in which an integer is its digits.
pub(crate) fn content<'a>(entry: &Entry, cell: &'a [u8]) -> std::borrow::Cow<'a, [u8]> {
    if entry.encoding == CellEncoding::Integer {
        integer(entry, cell).to_string().into_bytes().into()
    } else {
        cell.into()
    }
}
