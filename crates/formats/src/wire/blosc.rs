//! The chunks of Blosc 1: blocks that are each shuffled, and compressed whole or by the bytes of their numbers.

use forebay_core::{Error, Result, limits};

use super::unpack::Packing;

const HEADER: usize = 16;

fn word(bytes: &[u8], at: usize) -> Option<usize> {
    Some(u32::from_le_bytes(*bytes.get(at..)?.first_chunk()?) as usize)
}

/// Undoes a shuffle, which puts the first bytes of all numbers first.
pub fn unshuffle(from: &[u8], size: usize, to: &mut [u8]) {
    #[inline(always)]
    fn deal(from: &[u8], size: usize, to: &mut [u8]) {
        let count = from.len() / size;
        for (number, to) in to.chunks_exact_mut(size).enumerate() {
            to.iter_mut().enumerate().for_each(|(byte, to)| *to = from[byte * count + number]);
        }
        to[count * size..].copy_from_slice(&from[count * size..]);
    }
    match size {
        2 => deal(from, 2, to),
        4 => deal(from, 4, to),
        _ => deal(from, size, to),
    }
}

/// The same for bits. A block whose numbers are no multiple of eight is not shuffled.
fn unshuffle_bits(from: &[u8], size: usize, to: &mut [u8]) {
    let count = from.len() / size;
    to.copy_from_slice(from);
    for (group, byte) in (0..if count.is_multiple_of(8) { count / 8 } else { 0 })
        .flat_map(|group| (0..size).map(move |byte| (group, byte)))
    {
        let mut square = u64::from_le_bytes(std::array::from_fn(|bit| from[(byte * 8 + bit) * (count / 8) + group]));
        for (shift, mask) in [(7, 0x00AA_00AA_00AA_00AA), (14, 0x0000_CCCC_0000_CCCC), (28, 0x0000_0000_F0F0_F0F0u64)] {
            let swapped = (square ^ square >> shift) & mask;
            square ^= swapped ^ swapped << shift;
        }
        square
            .to_le_bytes()
            .into_iter()
            .enumerate()
            .for_each(|(number, own)| to[(group * 8 + number) * size + byte] = own);
    }
}

/// Blosc's own compression, after FastLZ.
fn blosclz(mut from: &[u8], to: &mut [u8]) -> Option<()> {
    let (mut control, mut at) = (usize::from(from.split_off_first()? & 31), 0);
    loop {
        let mut next = || from.split_off_first().map(|&byte| usize::from(byte));
        if control >= 32 {
            let mut len = (control >> 5) + 2;
            while control >> 5 == 7 && {
                let more = next()?;
                len += more;
                more == 255
            } {}
            let distance = match (control & 31) << 8 | next()? {
                0x1FFF => 0x1FFF + (next()? << 8 | next()?),
                near => near,
            };
            (distance < at && at + len <= to.len())
                .then(|| (at..at + len).for_each(|own| to[own] = to[own - distance - 1]))?;
            at += len;
        } else {
            to.get_mut(at..=at + control)?.copy_from_slice(from.split_off(..=control)?);
            at += control + 1;
        }
        let Some(&byte) = from.split_off_first() else { return (at == to.len()).then_some(()) };
        control = byte.into();
    }
}

fn unpack_part(codec: u8, from: &[u8], to: &mut [u8]) -> Option<()> {
    let packing = match codec {
        _ if from.len() == to.len() => {
            to.copy_from_slice(from);
            return Some(());
        }
        0 => return blosclz(from, to),
        1 => return (lz4_flex::block::decompress_into(from, to).ok()? == to.len()).then_some(()),
        2 => Packing::Snappy,
        3 => Packing::Zlib,
        4 => Packing::Zstd,
        _ => return None,
    };
    packing.unpack(from, Some(to.len() as u64)).map(|bytes| to.copy_from_slice(&bytes)).ok()
}

fn unpack_blocks(packed: &[u8], to: &mut [u8]) -> Option<()> {
    let (flags, size, block) = (packed[2], usize::from(packed[3]).max(1), word(packed, 8).filter(|&len| len > 0)?);
    if flags & 2 != 0 {
        return packed.get(HEADER..HEADER + to.len()).map(|from| to.copy_from_slice(from));
    }
    let mut shuffled = vec![0; block.min(to.len())];
    for (number, to) in to.chunks_mut(block).enumerate() {
        let (mut rest, shuffled) = (packed.get(word(packed, HEADER + 4 * number)?..)?, &mut shuffled[..to.len()]);
        let is_split = flags & 0x10 == 0 && size <= 16 && block / size >= 128 && to.len() == block;
        for part in shuffled.chunks_mut(if is_split { block / size } else { block }) {
            let len = word(rest, 0)?;
            unpack_part(flags >> 5, &rest.split_off(..4 + len)?[4..], part)?;
        }
        match flags & 5 {
            0 => to.copy_from_slice(shuffled),
            4 => unshuffle_bits(shuffled, size, to),
            _ => unshuffle(shuffled, size, to),
        }
    }
    Some(())
}

/// What `packed` holds, which is `size` bytes if that is known.
pub fn unpack(packed: &[u8], size: Option<u64>) -> Result<Vec<u8>> {
    let bad = || Error::damaged("it cannot be unpacked as Blosc");
    let is_sound = |&len: &usize| {
        word(packed, 12) == Some(packed.len()) && packed[0] <= 2 && size.is_none_or(|size| size == len as u64)
    };
    let len = word(packed, 4).filter(is_sound).ok_or_else(bad)?;
    limits::check_unpacking(packed.len() as u64, len as u64)?;
    let mut bytes = limits::zeros(len)?;
    unpack_blocks(packed, &mut bytes).map(|()| bytes).ok_or_else(bad)
}
