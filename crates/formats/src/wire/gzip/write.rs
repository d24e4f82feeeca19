//! Writing a stream, plain or compressed as a whole by several threads.

use forebay_core::storage::local::File;
use std::io::{self, Write};

use flate2::{Compress, FlushCompress};
use forebay_core::{Error, parallel};

use super::Compression;

/// Pieces of this size are deflated apart, and together make one stream.
const PIECE: usize = 256 << 10;

pub struct Writer {
    file: File,
    compression: Compression,
    pending: Vec<u8>,
    /// The bytes that are gathered before they are written.
    gathered: usize,
    /// The bytes that it has been given.
    pub position: u64,
    crc: flate2::Crc,
    adler: libdeflater::Adler32,
}

impl Writer {
    pub fn new(mut file: File, compression: Compression) -> io::Result<Self> {
        let header: &[u8] = match compression {
            Compression::Gzip => &[0x1F, 0x8B, 8, 0, 0, 0, 0, 0, 0, 0xFF],
            Compression::Zlib => &[0x78, 0x9C],
            _ => &[],
        };
        file.write_all(header)?;
        let gathered = if header.is_empty() { 1 << 20 } else { PIECE * parallel::cores().clamp(16, 128) };
        let (crc, adler) = (flate2::Crc::new(), libdeflater::Adler32::new());
        Ok(Self { file, compression, pending: Vec::new(), gathered, position: 0, crc, adler })
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.flush()?;
        // An empty last block, and the checksum.
        let trailer = match self.compression {
            Compression::Gzip => {
                [&[3, 0][..], &self.crc.sum().to_le_bytes(), &self.crc.amount().to_le_bytes()].concat()
            }
            Compression::Zlib => [&[3, 0][..], &self.adler.sum().to_be_bytes()].concat(),
            _ => Vec::new(),
        };
        self.file.write_all(&trailer)
    }
}

fn deflate(piece: &[u8]) -> forebay_core::Result<Vec<u8>> {
    let mut packed = Vec::with_capacity(piece.len() + piece.len() / 4 + 1024);
    let mut deflater = Compress::new(flate2::Compression::default(), false);
    match deflater.compress_vec(piece, &mut packed, FlushCompress::Sync) {
        Ok(_) if packed.len() < packed.capacity() && deflater.total_in() == piece.len() as u64 => Ok(packed),
        _ => Err(Error::format("the data cannot be deflated. Please report this.")),
    }
}

impl Write for Writer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let taken = bytes.len().min(self.gathered - self.pending.len());
        self.pending.extend_from_slice(&bytes[..taken]);
        self.position += taken as u64;
        if self.pending.len() == self.gathered {
            self.flush()?;
        }
        Ok(taken)
    }

    fn flush(&mut self) -> io::Result<()> {
        if self.compression == Compression::None {
            self.file.write_all(&self.pending)?;
        } else {
            match self.compression {
                Compression::Gzip => self.crc.update(&self.pending),
                _ => self.adler.update(&self.pending),
            }
            let pieces = parallel::map(self.pending.chunks(PIECE), deflate).map_err(io::Error::other)?;
            pieces.iter().try_for_each(|piece| self.file.write_all(piece))?;
        }
        self.pending.clear();
        Ok(())
    }
}
