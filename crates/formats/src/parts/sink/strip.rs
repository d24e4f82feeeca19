//! Writing the columns of one file side by side, each at a place of its own.

use forebay_core::storage::local::File;
use std::io::{self, Seek, SeekFrom};
use std::os::unix::fs::FileExt;
use std::path::Path;

/// The buffers of all of a file's strips take about this much.
const BUFFERS: usize = 8 << 20;

/// Writes from some offset on, through a buffer.
pub struct Strip {
    /// Where the buffer's bytes go.
    offset: u64,
    buffer: Vec<u8>,
    capacity: usize,
}

impl Strip {
    /// One of about `strips`.
    pub fn new(offset: u64, strips: usize) -> Self {
        Self { offset, buffer: Vec::new(), capacity: (BUFFERS / strips.max(8)).max(4096) }
    }

    /// Where the next byte goes.
    pub fn end(&self) -> u64 {
        self.offset + self.buffer.len() as u64
    }

    pub fn write(&mut self, file: &File, bytes: &[u8]) -> io::Result<()> {
        if self.buffer.len() + bytes.len() > self.capacity {
            self.flush(file)?;
        }
        if bytes.len() <= self.capacity {
            self.buffer.extend_from_slice(bytes);
            return Ok(());
        }
        file.write_all_at(bytes, self.offset)?;
        self.offset += bytes.len() as u64;
        Ok(())
    }

    /// Writes `cell`, or `len` zeros in the place of one that is missing.
    pub fn write_cell(&mut self, file: &File, cell: Option<&[u8]>, len: usize) -> io::Result<()> {
        match cell {
            Some(cell) => self.write(file, cell),
            None => self.write(file, &vec![0; len]),
        }
    }

    pub fn flush(&mut self, file: &File) -> io::Result<()> {
        file.write_all_at(&self.buffer, self.offset)?;
        self.offset = self.end();
        self.buffer.clear();
        Ok(())
    }
}

/// The bytes of one column: in their place if that is known, and else in a file of their own until it is.
pub struct Extent {
    strip: Strip,
    start: u64,
    spill: Option<File>,
}

impl Extent {
    /// One of about `strips` of the file at `path`.
    pub fn new(start: Option<u64>, path: &Path, strips: usize) -> io::Result<Self> {
        let spill = start.is_none().then(|| tempfile::tempfile_in(path.parent().unwrap_or(path))).transpose()?;
        Ok(Self { strip: Strip::new(start.unwrap_or(0), strips), start: start.unwrap_or(0), spill })
    }

    pub fn size(&self) -> u64 {
        self.strip.end() - self.start
    }

    /// As [`Strip::write_cell`].
    pub fn write(&mut self, file: &File, cell: Option<&[u8]>, len: usize) -> io::Result<()> {
        self.strip.write_cell(self.spill.as_ref().unwrap_or(file), cell, len)
    }

    /// Completes it in `file`, at `end` if it had no place. Returns where it lies.
    pub fn finish(mut self, mut file: &File, end: u64) -> io::Result<std::ops::Range<u64>> {
        self.strip.flush(self.spill.as_ref().unwrap_or(file))?;
        let Some(mut spill) = self.spill else { return Ok(self.start..self.strip.end()) };
        file.seek(SeekFrom::Start(end))?;
        io::copy(&mut spill, &mut file).map(|len| end..end + len)
    }
}

/// A flag for each row that says whether its value is missing. It takes no memory while none is.
#[derive(Default)]
pub struct Flags {
    flags: Vec<u8>,
    rows: usize,
}

impl Flags {
    pub fn push(&mut self, is_missing: bool) {
        if is_missing {
            self.flags.resize(self.rows, 0);
            self.flags.push(1);
        }
        self.rows += 1;
    }

    pub fn into_bytes(mut self) -> Vec<u8> {
        self.flags.resize(self.rows, 0);
        self.flags
    }
}
