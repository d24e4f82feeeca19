//! The table of formats, and how each is recognised.

use std::fmt;
use std::str::FromStr;

use forebay_core::storage::Region;
use forebay_core::{Codec, Error, Result, listed};

use crate::{npy, npz, pt, safetensors};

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
}

struct Row {
    format: Format,
    name: &'static str,
    extensions: &'static [&'static str],
    /// Given a file's first [`HEAD`] bytes, and the file.
    recognises: fn(&[u8], &Region) -> bool,
}

const HEAD: u64 = 32;

const TABLE: &[Row] = &[
    Row {
        format: Format::Folder,
        name: "folder",
        extensions: &["jpg", "jpeg", "jpe", "jfif", "png", "webp", "tif", "tiff", "bmp", "ppm", "pgm"],
        recognises: |head, _| Codec::sniff(head).is_some(),
    },
    Row { format: Format::Npy, name: "npy", extensions: &["npy"], recognises: npy::recognises },
    Row { format: Format::Pt, name: "pt", extensions: &["pt", "pth"], recognises: pt::recognises },
    Row { format: Format::Npz, name: "npz", extensions: &["npz"], recognises: npz::recognises },
    Row {
        format: Format::Safetensors,
        name: "safetensors",
        extensions: &["safetensors"],
        recognises: safetensors::recognises,
    },
    Row { format: Format::Bin, name: "bin", extensions: &["bin", "raw"], recognises: |_, _| false },
];

impl Format {
    /// The name that `format=` takes.
    pub fn name(self) -> &'static str {
        TABLE.iter().find(|row| row.format == self).map_or("", |row| row.name)
    }

    /// The format that a file's content shows.
    pub(crate) fn of_content(file: &Region) -> Result<Option<Self>> {
        let head = file.head(HEAD)?;
        Ok(TABLE.iter().find(|row| (row.recognises)(&head, file)).map(|row| row.format))
    }

    /// The format that an extension suggests.
    pub(crate) fn of_extension(extension: &[u8]) -> Option<Self> {
        let fits = |row: &&Row| row.extensions.iter().any(|known| known.as_bytes().eq_ignore_ascii_case(extension));
        TABLE.iter().find(fits).map(|row| row.format)
    }

    /// The error for a file that shows no format.
    pub(crate) fn unknown(file: &Region) -> Error {
        if file.size() == 0 {
            return Error::damaged("the file is empty");
        }
        let known = "a picture, npy, npz, pt or safetensors file";
        Error::format(format!("this is not {known}. If it holds headerless numbers, pass dtype= and shape=."))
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
