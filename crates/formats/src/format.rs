//! The table of formats, and how each is recognised.

use std::fmt;
use std::str::FromStr;

use forebay_core::storage::Region;
use forebay_core::{Codec, Error, Result, listed};

use crate::{brainvision, edf, fif, hdf5, lmdb, npy, npz, parquet, pt, safetensors, stream, tar, tfrecord, zip};

/// A way to store samples.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Format {
    /// Picture files.
    Folder,
    /// NumPy's `.npy`.
    Npy,
    /// NumPy's `.npz`.
    Npz,
    /// What `torch.save` writes.
    Pt,
    /// Safetensors.
    Safetensors,
    /// Headerless numbers.
    Bin,
    /// Files in ZIP archives.
    Zip,
    /// Files in TAR archives.
    Tar,
    /// Files that share a key, in a TAR, a ZIP or a folder.
    WebDataset,
    /// HDF5.
    Hdf5,
    /// LMDB.
    Lmdb,
    /// Parquet.
    Parquet,
    /// TFRecord.
    TfRecord,
    /// TuSimple's lane labels and their frames.
    TuSimple,
    /// EDF and BDF recordings, with their "+" variants.
    Edf,
    /// MNE's raw data and epochs.
    Fif,
    /// BrainVision recordings.
    BrainVision,
    /// The EDF files of the Temple University Hospital corpora.
    Tuh,
}

struct Row {
    format: Format,
    name: &'static str,
    extensions: &'static [&'static str],
    /// Given a file's first [`HEAD`] bytes, and the file.
    recognises: fn(&[u8], &Region) -> bool,
}

const HEAD: u64 = 512;

const fn row(
    (format, name): (Format, &'static str),
    extensions: &'static [&'static str],
    recognises: fn(&[u8], &Region) -> bool,
) -> Row {
    Row { format, name, extensions, recognises }
}

const PICTURES: &[&str] = &["jpg", "jpeg", "jpe", "jfif", "png", "webp", "tif", "tiff", "bmp", "ppm", "pgm"];

/// Formats that a checksum proves come first, since their first bytes can be anything. The first three may be
/// compressed as a whole.
const TABLE: &[Row] = &[
    row((Format::Tar, "tar"), &["tar", "tgz"], |head, _| tar::recognises(head)),
    row((Format::TfRecord, "tfrecord"), &["tfrecord", "tfrecords", "tfrec"], |head, _| tfrecord::recognises(head)),
    row((Format::Fif, "fif"), &["fif"], |head, _| fif::recognises(head)),
    row((Format::Edf, "edf"), &["edf", "bdf"], |head, _| edf::recognises(head)),
    row((Format::BrainVision, "brainvision"), &["vhdr"], |head, _| brainvision::recognises(head)),
    row((Format::Folder, "folder"), PICTURES, |head, _| Codec::sniff(head).is_some()),
    row((Format::Npy, "npy"), &["npy"], npy::recognises),
    row((Format::Pt, "pt"), &["pt", "pth"], pt::recognises),
    row((Format::Npz, "npz"), &["npz"], npz::recognises),
    row((Format::Zip, "zip"), &["zip"], |head, _| zip::recognises(head)),
    row((Format::Safetensors, "safetensors"), &["safetensors"], safetensors::recognises),
    row((Format::Parquet, "parquet"), &["parquet", "pq"], |head, _| parquet::recognises(head)),
    row((Format::Lmdb, "lmdb"), &["lmdb", "mdb"], |head, _| lmdb::recognises(head)),
    row((Format::Hdf5, "hdf5"), &["h5", "hdf5", "hdf"], hdf5::recognises),
    row((Format::Bin, "bin"), &["bin", "raw"], |_, _| false),
    row((Format::WebDataset, "webdataset"), &[], |_, _| false),
    row((Format::TuSimple, "tusimple"), &[], |_, _| false),
    row((Format::Tuh, "tuh"), &[], |_, _| false),
];

impl Format {
    /// The name that `format=` takes.
    pub fn name(self) -> &'static str {
        TABLE.iter().find(|row| row.format == self).map_or("", |row| row.name)
    }

    /// The usual extension of its files.
    pub(crate) fn extension(self) -> &'static str {
        TABLE.iter().find(|row| row.format == self).and_then(|row| row.extensions.first()).unwrap_or(&"")
    }

    /// Whether it holds files.
    pub(crate) fn is_archive(self) -> bool {
        matches!(self, Self::Zip | Self::Tar)
    }

    /// Whether one of its files always holds many samples.
    pub(crate) fn is_packed(self) -> bool {
        self.is_archive() || matches!(self, Self::Hdf5 | Self::Lmdb | Self::Parquet | Self::TfRecord)
    }

    /// Whether its files are recordings of signals.
    #[doc(hidden)]
    pub fn is_recording(self) -> bool {
        matches!(self, Self::Edf | Self::Fif | Self::BrainVision | Self::Tuh)
    }

    /// The format that a file's content shows.
    pub(crate) fn of_content(file: &Region) -> Result<Option<Self>> {
        let head = file.head(HEAD)?;
        let plain = TABLE.iter().find(|row| (row.recognises)(&head, file));
        let within_gzip = || {
            let head = stream::inflated_head(file, HEAD as usize)?;
            TABLE.iter().take(3).find(|row| (row.recognises)(&head, file))
        };
        Ok(plain.or_else(within_gzip).map(|row| row.format))
    }

    /// The format that an extension suggests.
    pub(crate) fn of_extension(extension: &[u8]) -> Option<Self> {
        let fits = |row: &&Row| row.extensions.iter().any(|known| known.as_bytes().eq_ignore_ascii_case(extension));
        TABLE.iter().find(fits).map(|row| row.format)
    }

    /// The error for a file that shows no format.
    pub(crate) fn unknown(file: &Region) -> Error {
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
                    "this gzip file holds no TAR, TFRecord or FIF, or is damaged. Decompress it first.",
                );
            }
            _ => {
                let known = "a picture, an archive, a tensor file, an EDF, FIF or BrainVision recording, or an HDF5, LMDB, Parquet or TFRecord file";
                let advice =
                    "If it holds headerless numbers, pass dtype= and shape=. For other EEG formats, use fb.from_mne.";
                return Error::format(format!("this is not {known}. {advice}"));
            }
        };
        Error::format(format!("the file is compressed with {packer}, which has no random access. Decompress it first."))
    }
}

impl FromStr for Format {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        TABLE.iter().find(|row| row.name == name).map(|row| row.format).ok_or_else(|| {
            let names = listed(TABLE.iter().map(|row| row.name), usize::MAX);
            Error::usage(format!("format={name:?} is unknown. The formats are {names}."))
        })
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
