//! The members of a ZIP file, which is also what `.npz` and `.pt` files are.

use std::io;

use flate2::{Decompress, FlushDecompress, Status};
use forebay_core::storage::Region;
use forebay_core::{Error, Result};
use rawzip::{CompressionMethod, ReaderAt, ZipArchive, ZipFileHeaderRecord, ZipLocator};

/// Stored members of files up to this size have their checksum verified. Larger files are read in parts.
const VERIFIED: u64 = 256 << 10;
/// Deflate cannot shrink data by more than this.
const MOST_DEFLATION: u64 = 1032;

/// A file in an archive.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Member {
    header: u64,
    packed: u64,
    /// Its size when unpacked.
    pub size: u64,
    crc: u32,
    method: CompressionMethod,
}

struct Reader<'a>(&'a Region);

impl ReaderAt for Reader<'_> {
    fn read_at(&self, to: &mut [u8], offset: u64) -> io::Result<usize> {
        let len = self.0.size().saturating_sub(offset).min(to.len() as u64) as usize;
        self.0.read_at(offset.min(self.0.size()), &mut to[..len]).map(|()| len).map_err(io::Error::other)
    }
}

/// Whether a file begins as a ZIP file does.
pub fn recognises(head: &[u8]) -> bool {
    head.starts_with(b"PK\x03\x04") || head.starts_with(b"PK\x05\x06")
}

/// Calls `each` with the name of every file in the archive, and the member.
pub fn members(file: &Region, mut each: impl FnMut(&[u8], Member) -> Result<()>) -> Result<()> {
    let damaged = |error| Error::damaged(format_args!("the ZIP directory cannot be read ({error})"));
    let mut visit = |record: ZipFileHeaderRecord<'_>| {
        let member = Member {
            header: record.local_header_offset(),
            packed: record.compressed_size_hint(),
            size: record.uncompressed_size_hint(),
            crc: record.crc32(),
            method: record.compression_method(),
        };
        if record.flags().is_encrypted() {
            return Err(Error::format("the archive is encrypted. Unpack it, and pack it again without a password."));
        }
        if record.is_dir() { Ok(()) } else { each(record.file_path().as_ref(), member) }
    };
    if let Some(bytes) = file.resident() {
        let archive = ZipArchive::from_slice(bytes).map_err(damaged)?;
        let mut entries = archive.entries();
        while let Some(record) = entries.next_entry().map_err(damaged)? {
            visit(record)?;
        }
    } else {
        let mut buffer = vec![0; rawzip::RECOMMENDED_BUFFER_SIZE];
        let archive = ZipLocator::new().locate_in_reader(Reader(file), &mut buffer, file.size());
        let archive = archive.map_err(|(_, error)| damaged(error))?;
        let mut entries = archive.entries(&mut buffer);
        while let Some(record) = entries.next_entry().map_err(damaged)? {
            visit(record)?;
        }
    }
    Ok(())
}

impl Member {
    /// Where its packed bytes start.
    fn start(&self, file: &Region) -> Result<u64> {
        let mut header = [0; 30];
        file.read_at(self.header, &mut header)?;
        if !header.starts_with(b"PK\x03\x04") {
            return Err(Error::damaged("a member is not where the ZIP directory says"));
        }
        let length = |at: usize| u64::from(u16::from_le_bytes([header[at], header[at + 1]]));
        let start = self.header + 30 + length(26) + length(28);
        file.check(start, self.packed)?;
        Ok(start)
    }

    /// Where its bytes are in `file`, or `None` if they are deflated.
    pub fn stored_at(&self, file: &Region) -> Result<Option<u64>> {
        match self.method {
            CompressionMethod::STORE if self.packed == self.size => {
                let start = self.start(file)?;
                // PyTorch writes zero when told to skip checksums.
                if file.size() <= VERIFIED && self.crc != 0 {
                    self.verify(&file.get(start, self.size)?)?;
                }
                Ok(Some(start))
            }
            CompressionMethod::DEFLATE if self.size / MOST_DEFLATION <= self.packed.min(file.size()) => Ok(None),
            CompressionMethod::STORE | CompressionMethod::DEFLATE => Err(Error::damaged("a member's sizes disagree")),
            method => Err(Error::format(format!("a member is packed with {method}. Pack it stored or deflated."))),
        }
    }

    /// Up to `len` bytes from its start.
    pub fn head(&self, file: &Region, len: u64) -> Result<Vec<u8>> {
        let len = len.min(self.size);
        forebay_core::limits::HEADER_BYTES.check(len)?;
        if let Some(start) = self.stored_at(file)? {
            return Ok(file.get(start, len)?.into_owned());
        }
        let mut bytes = vec![0; len as usize];
        self.inflate(file, &mut bytes)?;
        Ok(bytes)
    }

    /// Fills `to` from the start of a deflated member. If that is all of it, the checksum is verified.
    pub fn inflate(&self, file: &Region, to: &mut [u8]) -> Result<()> {
        let (start, mut stream) = (self.start(file)?, Decompress::new(false));
        while stream.total_out() < to.len() as u64 {
            let (read, written) = (stream.total_in(), stream.total_out());
            let part = (self.packed - read).min((to.len() as u64).clamp(4096, 1 << 20));
            let status = stream
                .decompress(&file.get(start + read, part)?, &mut to[written as usize..], FlushDecompress::None)
                .map_err(|error| Error::damaged(format_args!("a member cannot be inflated ({error})")))?;
            let stuck = (stream.total_in(), stream.total_out()) == (read, written);
            if stuck || (status == Status::StreamEnd && stream.total_out() < to.len() as u64) {
                return Err(Error::damaged("a deflated member ends early"));
            }
        }
        if to.len() as u64 == self.size { self.verify(to) } else { Ok(()) }
    }

    fn verify(&self, bytes: &[u8]) -> Result<()> {
        if crc32fast::hash(bytes) == self.crc { Ok(()) } else { Err(Error::damaged("a member fails its checksum")) }
    }
}
