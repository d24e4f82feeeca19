//! One pass over a stream, which reads headers and skips what lies between.

use forebay_core::storage::Region;
use forebay_core::{Result, limits};

use super::checkpoints::{Indexer, recognises};
use super::repack::{Repacker, is_zstd};

/// What is read at once among small records.
const AHEAD: usize = 256 << 10;
/// After a skip of this much, only the next header is worth reading.
const FAR: u64 = 32 << 10;

enum Input {
    Plain(Region),
    Compressed(Box<Indexer>),
    Zstd(Box<Repacker>),
}

pub struct Scanner {
    input: Input,
    buffer: Vec<u8>,
    /// The part of the buffer that is still to be scanned.
    start: usize,
    end: usize,
    /// Where in the stream `start` is.
    pub position: u64,
    skipped_far: bool,
}

impl Scanner {
    /// If the file `may_be_compressed`, its first bytes say whether it is.
    pub fn new(file: Region, may_be_compressed: bool) -> Result<Self> {
        let input = match &*file.head(if may_be_compressed { 4 } else { 0 })?.into_owned() {
            head if recognises(head) => Input::Compressed(Box::new(Indexer::new(file))),
            head if is_zstd(head) => Input::Zstd(Box::new(Repacker::new(file)?)),
            _ => Input::Plain(file),
        };
        Ok(Self { input, buffer: vec![0; AHEAD], start: 0, end: 0, position: 0, skipped_far: false })
    }

    /// Whether skipping is no cheaper than reading.
    pub fn reads_all(&self) -> bool {
        !matches!(self.input, Input::Plain(_))
    }

    /// The next `len` bytes, or fewer at the end.
    pub fn read(&mut self, len: u64) -> Result<&[u8]> {
        while ((self.end - self.start) as u64) < len {
            self.buffer.copy_within(self.start..self.end, 0);
            (self.start, self.end) = (0, self.end - self.start);
            if self.end == self.buffer.len() {
                // It grows with what is really there, whatever a header claims.
                limits::make_room(&mut self.buffer, self.end * 2)?;
                self.buffer.resize(self.end * 2, 0);
            }
            let room = &mut self.buffer[self.end..];
            let read = match &mut self.input {
                Input::Compressed(indexer) => indexer.read(room)?,
                Input::Zstd(repacker) => repacker.read(room)?,
                Input::Plain(file) => {
                    let offset = self.position + self.end as u64;
                    let wanted = if self.skipped_far { len.max(2048) } else { u64::MAX };
                    let read = wanted.min(room.len() as u64).min(file.size() - offset) as usize;
                    file.read_at(offset, &mut room[..read])?;
                    read
                }
            };
            if read == 0 {
                break;
            }
            self.end += read;
        }
        let taken = len.min((self.end - self.start) as u64) as usize;
        (self.start, self.position) = (self.start + taken, self.position + taken as u64);
        Ok(&self.buffer[self.start - taken..self.start])
    }

    /// Goes back by `len` of the bytes that were just read.
    pub fn unread(&mut self, len: usize) {
        (self.start, self.position) = (self.start - len, self.position - len as u64);
    }

    /// Passes over `len` bytes. False if the stream ends first.
    pub fn skip(&mut self, mut len: u64) -> Result<bool> {
        self.skipped_far = len >= FAR;
        if let Input::Plain(file) = &self.input {
            let is_there = len <= file.size() - self.position;
            len = len.min(file.size() - self.position);
            self.start += len.min((self.end - self.start) as u64) as usize;
            self.position += len;
            return Ok(is_there);
        }
        while len > 0 {
            let buffered = (self.end - self.start).max(1) as u64;
            match self.read(len.min(buffered))?.len() {
                0 => return Ok(false),
                read => len -= read as u64,
            }
        }
        Ok(true)
    }

    /// The two sections with the checkpoints, which are empty for a plain file.
    pub fn finish(mut self) -> Result<[Vec<u8>; 2]> {
        self.skip(u64::MAX)?;
        Ok(match self.input {
            Input::Compressed(indexer) => indexer.finish(),
            Input::Zstd(repacker) => repacker.finish(),
            Input::Plain(_) => Default::default(),
        })
    }
}
