//! What the library drops of an object's header.

use hdf5_reader::Hdf5File;
use hdf5_reader::error::Result;
use hdf5_reader::io::Cursor;

const LAYOUT: u64 = 8;
const CONTINUATION: u64 = 16;

/// Whether the dataset at `address` stores the chunks that reach beyond its end without its filters. The library must
/// have parsed the header, which shows that its continuations end.
pub fn has_unfiltered_edges(file: &Hdf5File, address: u64) -> Result<bool> {
    let (storage, offsets, lengths) = (file.storage(), file.superblock().offset_size, file.superblock().length_size);
    let number = |at: u64, len: usize| Cursor::new(storage.read_range(at, len)?.as_ref()).read_uvar(len);
    // The bytes of a message's type, those between its size and its body, and those around a continuation.
    let ((kind_bytes, rest, frame), first) = match *storage.read_range(address, 6)?.as_ref() {
        [b'O', b'H', b'D', b'R', _, flags] => {
            let has = |bit: u8| u64::from(flags & bit != 0);
            let (at, len) = (address + 6 + 16 * has(0x20) + 4 * has(0x10), 1 << (flags & 3));
            ((1, 1 + 2 * has(4), 4), (at + len as u64, number(at, len)?))
        }
        _ => ((2, 4, 0), (address + 16, number(address + 8, 4)?)),
    };
    let mut blocks = vec![first];
    while let Some((start, len)) = blocks.pop() {
        let bytes = storage.read_range(start, len as usize)?;
        let mut block = Cursor::new(bytes.as_ref());
        while block.position() + kind_bytes as u64 + 2 + rest <= len {
            let (kind, size) = (block.read_uvar(kind_bytes)?, block.read_u16_le()?);
            block.skip(rest as usize)?;
            let body = block.read_bytes(size.into())?;
            if kind == LAYOUT {
                return Ok(matches!(body, [4..=255, 2, flags, ..] if flags & 1 != 0));
            } else if kind == CONTINUATION {
                let mut body = Cursor::new(body);
                let (start, len) = (body.read_uvar(offsets.into())?, body.read_uvar(lengths.into())?);
                blocks.push((start.saturating_add(frame), len.saturating_sub(2 * frame)));
            }
        }
    }
    Ok(false)
}
