//! zlib's inflate, with the calls that let it stop at a block and start again there. No safe crate offers them.
#![allow(unsafe_code)]

use std::ffi::c_int;

use forebay_core::{Error, Result};
use libz_rs_sys as z;

/// Deflate refers back at most this far.
const WINDOW: usize = 32 << 10;

/// Boxed, because zlib's state may point back at it.
pub struct Inflater(Box<z::z_stream>);

/// What one call did.
pub struct Progress {
    pub read: usize,
    pub written: usize,
    pub is_end: bool,
    /// If a block starts here: how many bits of the last byte that was read belong to it.
    pub boundary: Option<u8>,
}

fn checked(status: c_int) -> Result<c_int> {
    match status {
        z::Z_OK | z::Z_STREAM_END | z::Z_BUF_ERROR => Ok(status),
        _ => Err(Error::damaged("the compressed stream is not valid, or fails its checksum")),
    }
}

impl Inflater {
    fn new(window_bits: c_int) -> Result<Self> {
        let mut stream = Box::<z::z_stream>::default();
        let size = size_of::<z::z_stream>() as c_int;
        // SAFETY: the stream is a fresh default, and the version and size are this library's.
        checked(unsafe { z::inflateInit2_(&mut *stream, window_bits, z::zlibVersion(), size) })?;
        Ok(Self(stream))
    }

    /// Starts at a gzip or zlib header, and verifies the checksum at the end.
    pub fn wrapped() -> Result<Self> {
        Self::new(32 + 15)
    }

    /// Starts at a block whose first `bits` are the high ones of `byte`, after the bytes `window`.
    pub fn resumed(bits: u8, byte: u8, window: &[u8]) -> Result<Self> {
        let mut inflater = Self::new(-15)?;
        if bits > 0 {
            // SAFETY: the stream is initialised.
            checked(unsafe { z::inflatePrime(&mut *inflater.0, bits.into(), (byte >> (8 - bits.min(7))).into()) })?;
        }
        // SAFETY: the stream is initialised, and zlib copies the bytes, of which it is told no more than there are.
        checked(unsafe { z::inflateSetDictionary(&mut *inflater.0, window.as_ptr(), window.len().min(WINDOW) as _) })?;
        Ok(inflater)
    }

    /// Inflates until `from` or `to` is used up, or a block ends.
    pub fn run(&mut self, from: &[u8], to: &mut [u8]) -> Result<Progress> {
        let (stream, most) = (&mut *self.0, 1 << 30);
        let (offered, room) = (from.len().min(most), to.len().min(most));
        (stream.next_in, stream.avail_in) = (from.as_ptr(), offered as _);
        (stream.next_out, stream.avail_out) = (to.as_mut_ptr(), room as _);
        // SAFETY: the stream is initialised, and both pointers are valid for their lengths during this call.
        let status = checked(unsafe { z::inflate(stream, z::Z_BLOCK) })?;
        Ok(Progress {
            read: offered - stream.avail_in as usize,
            written: room - stream.avail_out as usize,
            is_end: status == z::Z_STREAM_END,
            boundary: (stream.data_type & 0xC0 == 0x80).then_some((stream.data_type & 7) as u8),
        })
    }

    /// The last bytes that were inflated, to which later ones may refer.
    pub fn window(&mut self) -> Result<Vec<u8>> {
        let (mut window, mut len) = (vec![0; WINDOW], 0);
        // SAFETY: the stream is initialised, and the buffer has room for the largest window.
        checked(unsafe { z::inflateGetDictionary(&*self.0, window.as_mut_ptr(), &mut len) })?;
        window.truncate(len as usize);
        Ok(window)
    }
}

impl Drop for Inflater {
    fn drop(&mut self) {
        // SAFETY: the stream is initialised, and is not used again.
        unsafe { z::inflateEnd(&mut *self.0) };
    }
}
