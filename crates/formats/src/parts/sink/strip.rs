//! Writing the columns of one file side by side, each at a place of its own.

use forebay_core::storage::local::File;
use std::io;
use std::os::unix::fs::FileExt;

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
