//! What JSON Lines and CSV share: a row is a stretch of text, found by an index of where each starts.

use std::path::PathBuf;
use std::sync::Arc;

use forebay_core::storage::{Ahead, Region, Wanted};
use forebay_core::{Block, Context, Fingerprint, Output, Result, Schema, Source};

use super::opened::Opened;
use super::stream::Stream;
use crate::wire::gzip::Scanner;
use crate::wire::u64s;

/// Text is indexed in pieces of this size.
const PIECE: u64 = 8 << 20;

/// Gives `take` one piece of the text after another, with its position and whether it is the last. That returns how
/// much it has used, and gets the rest again with the next.
pub fn in_pieces(scanner: &mut Scanner, mut take: impl FnMut(&[u8], u64, bool) -> Result<usize>) -> Result<()> {
    let mut len = PIECE;
    loop {
        let position = scanner.position;
        let piece = scanner.read(len)?;
        let (read, is_last) = (piece.len(), (piece.len() as u64) < len);
        let used = take(piece, position, is_last)?;
        if is_last {
            return Ok(());
        }
        scanner.unread(read - used);
        len = if used == 0 { 2 * len } else { PIECE };
    }
}

/// How the text of a row becomes its fields.
pub trait Parser: Send + Sync {
    fn schema(&self) -> &Schema;
    fn deliver(&self, text: &[u8], out: &mut dyn Output, cx: &mut Context) -> Result<()>;
}

struct Lines {
    stream: Stream,
    /// Where each row starts, and where the last ends.
    starts: Region,
    parser: Arc<dyn Parser>,
}

pub fn open(stream: Stream, starts: Region, parser: Arc<dyn Parser>) -> Opened {
    let compressed = stream.compressed();
    let access = match compressed.bytes {
        0 => "one read for each sample, which is then parsed",
        _ => "the stretch of the compressed stream around a sample is unpacked into the block cache",
    };
    Opened { compressed, ..Opened::new(Arc::new(Lines { stream, starts, parser }), access) }
}

impl Lines {
    fn place(&self, row: u64) -> (u64, u64) {
        let [start, end] = u64s::at(&self.starts, row as usize);
        (start, end - start)
    }
}

impl Source for Lines {
    fn count(&self) -> u64 {
        self.starts.size() / 8 - 1
    }

    fn schema(&self) -> Result<&Schema> {
        Ok(self.parser.schema())
    }

    fn read(&self, row: u64, out: &mut dyn Output, cx: &mut Context) -> Result<()> {
        let (start, len) = self.place(row);
        let read =
            self.stream.with((start, len), cx, |region, at, cx| self.parser.deliver(&region.get(at, len)?, out, cx));
        read.map_err(|error| error.at(format_args!("row {row}")))
    }

    fn fingerprint(&self, fingerprint: &mut Fingerprint) -> Result<()> {
        self.stream.file.fingerprint(fingerprint);
        fingerprint.step(self.parser.schema().iter().map(ToString::to_string).collect::<Vec<_>>());
        Ok(())
    }

    fn byte_ranges<'a>(&'a self, row: u64, wanted: Wanted, ahead: &mut Ahead<'a>) {
        if wanted.has_any(self.parser.schema().len()) {
            let (start, len) = self.place(row);
            self.stream.byte_ranges(start, len, ahead);
        }
    }

    fn origin(&self, _row: u64) -> Option<PathBuf> {
        Some(self.stream.file.path().to_path_buf())
    }

    fn block(&self, row: u64) -> Result<Block> {
        Ok(self.stream.block(self.place(row).0))
    }
}
