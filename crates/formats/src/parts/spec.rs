//! What a format says of itself.

use std::io;
use std::path::Path;

use forebay_core::storage::{Region, StoredFile};
use forebay_core::{DType, Error, Result};

use super::archive::Shard;
use super::manifest::{CellEncoding, Manifest};
use super::opened::Part;
use super::options::{ReadOptions, Unit};
use super::recording::{Opener, Parsed};
use super::shards::Shards;
use super::sink::{Compression, Sink};
use super::tensor::{Layout, Parse};

pub struct FormatSpec {
    /// What `format=` takes.
    pub name: &'static str,
    /// The first is the one to write.
    pub extensions: &'static [&'static str],
    /// Given a file's first 512 bytes, and the file.
    pub recognises: fn(&[u8], &Region) -> bool,
    /// Whether its files are also read under gzip, and then recognised by their first bytes alone.
    pub may_be_gzipped: bool,
    /// Whether such files are as often notes on a dataset as its data. They count only where nothing else does.
    pub is_secondary: bool,
    /// If its files come in pairs: the extensions of the one that is recognised, and of the other.
    pub companion: Option<(&'static str, &'static str)>,
    pub reader: Reader,
    pub writer: Option<Writer>,
    /// Writes an index beside a file, if opening one takes a pass over it.
    pub index: Option<fn(&StoredFile) -> Result<()>>,
}

/// What a file of a format holds, and how to get at it.
pub enum Reader {
    /// One value, for a codec.
    Encoded,
    /// Named arrays. `unit` says what a sample is where there are several such files, if that is settled.
    Tensors {
        parse: fn(&Region, &Parse) -> Result<Layout>,
        unit: fn(&Region) -> Option<Unit>,
    },
    /// Rows or records.
    Records(fn(&Shards, &ReadOptions) -> Result<Vec<Part>>),
    /// Files.
    Archive(fn(StoredFile) -> Result<Shard>),
    Recording(fn(StoredFile, &Region, &Opener) -> Result<Parsed>),
    /// Nothing: the name stands for a layout of other files.
    Layout,
}

pub struct Writer {
    pub create: fn(&Path, Compression, &Manifest) -> io::Result<Box<dyn Sink>>,
    /// By the names that `compression=` takes.
    pub compressions: &'static [(&'static str, Compression)],
    /// How arrays of one type and one shape without a zero are stored.
    pub encoding_of_arrays: fn(DType, &[usize]) -> CellEncoding,
    /// About the bytes that a cell of so many takes, before compression.
    pub stored_size: fn(u64) -> u64,
    /// A name that the format can hold, for a field.
    pub stored_name: fn(&str, CellEncoding) -> String,
    /// Whether a shard is a folder.
    pub is_folder: bool,
}

impl FormatSpec {
    /// Of a format that is not written.
    pub const fn new(
        (name, extensions): (&'static str, &'static [&'static str]),
        recognises: fn(&[u8], &Region) -> bool,
        reader: Reader,
    ) -> Self {
        Self {
            name,
            extensions,
            recognises,
            may_be_gzipped: false,
            is_secondary: false,
            companion: None,
            reader,
            writer: None,
            index: None,
        }
    }
}

impl Reader {
    /// For arrays of which a file is a sample, unless it is opened alone.
    pub const fn tensors(parse: fn(&Region, &Parse) -> Result<Layout>) -> Self {
        Self::Tensors { parse, unit: |_| Some(Unit::File) }
    }
}

impl Writer {
    /// Of a format that holds only bytes, under any name, and does not compress.
    pub const fn new(create: fn(&Path, Compression, &Manifest) -> io::Result<Box<dyn Sink>>) -> Self {
        Self {
            create,
            compressions: &[],
            encoding_of_arrays: |dtype, shape| match shape {
                [] if dtype.is_integer() && dtype != DType::Bool => CellEncoding::Integer,
                _ => CellEncoding::Npy,
            },
            stored_size: |len| len,
            stored_name: |name, _| name.to_owned(),
            is_folder: false,
        }
    }
}

/// The error for a file that shows no format.
pub fn unknown(file: &Region) -> Error {
    let head = file.head(32).unwrap_or_default();
    let packer = match *head {
        [] => return Error::damaged("the file is empty"),
        _ if head.starts_with(b"version https://git-lfs") => {
            return Error::format("this is a Git LFS pointer, not the data. Fetch it with \"git lfs pull\".");
        }
        [b'B', b'Z', b'h', ..] => "bzip2",
        [0xFD, b'7', b'z', b'X', b'Z', ..] => "xz",
        [0x28, 0xB5, 0x2F, 0xFD, ..] => "zstd",
        [0x1F, 0x8B, 8, ..] => {
            return Error::format(
                "this gzip file holds no TAR, TFRecord, FIF or IDX, or is damaged. Decompress it first.",
            );
        }
        _ => {
            let known = "an image, a sound, an archive, a tensor file, an EDF, FIF, BrainVision or EEGLAB recording, or an Arrow, HDF5, LMDB, Parquet or TFRecord file";
            let advice =
                "If it holds headerless numbers, pass dtype= and shape=. For other EEG formats, use fb.from_mne.";
            return Error::format(format!("this is not {known}. {advice}"));
        }
    };
    Error::format(format!("the file is compressed with {packer}, which has no random access. Decompress it first."))
}
