//! Writing: the [`Sink`] that takes a format's cells.

mod names;
mod strip;

use std::io;

use forebay_core::Bytes;
pub use names::{member_name, name_fields, role_name};
pub use strip::{Extent, Flags, Strip};

use crate::parts::manifest::{CellEncoding, Entry, Manifest};
pub use crate::wire::gzip::Compression;

/// One sample: for each field its cell, in the field's [`CellEncoding`], unless it is missing. Numbers are their own bytes.
pub type Row = Vec<Option<Bytes>>;

/// One shard that is being written.
pub trait Sink: Send {
    /// Adds samples.
    fn append(&mut self, rows: Vec<Row>) -> io::Result<()>;

    /// Ends the shard. The note is the planned one, with the count, the shapes and the missing values that were seen.
    fn finish(self: Box<Self>, manifest: &Manifest) -> io::Result<()>;
}

/// The number in a cell of [`CellEncoding::Integer`].
pub fn integer(entry: &Entry, cell: &[u8]) -> i128 {
    entry.dtype().and_then(|dtype| dtype.read_integer(cell)).unwrap_or(0)
}

/// A cell as the content of a file or an entry, in which an integer is its digits.
pub fn content<'a>(entry: &Entry, cell: &'a [u8]) -> std::borrow::Cow<'a, [u8]> {
    if entry.encoding == CellEncoding::Integer {
        integer(entry, cell).to_string().into_bytes().into()
    } else {
        cell.into()
    }
}
