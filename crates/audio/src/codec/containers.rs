//! The headers of WAV, AIFF and NIST SPHERE.

use std::ops::Range;

use forebay_core::{Codec, Error, Result};

use super::pcm::{Encoding, Stored};
use super::{cut_short, unread};

/// What programs that write to a pipe give as the size of the data.
const UNKNOWN_SIZES: [u64; 5] = [0xFFFF_FFFF, 0x8000_0000, 0x7FFF_FFFF, 0x7FFF_F000, 0x7FFF_FFDB];

pub fn parse(codec: Codec, bytes: &[u8]) -> Result<Stored> {
    match codec {
        Codec::Wav => wav(bytes),
        Codec::Aiff => aiff(bytes),
        _ => sphere(bytes),
    }
}

/// The unsigned number in `range`.
fn number(bytes: &[u8], range: Range<usize>, is_big: bool) -> Result<u64> {
    let (bytes, add) = (bytes.get(range).ok_or_else(cut_short)?, |all: u64, &byte: &u8| all << 8 | u64::from(byte));
    Ok(if is_big { bytes.iter().fold(0, add) } else { bytes.iter().rev().fold(0, add) })
}

/// Where the first chunk called `name` starts, and the size that it claims.
fn chunk(bytes: &[u8], name: &[u8; 4], is_big: bool) -> Result<(usize, u64)> {
    let mut at = 12;
    loop {
        let size = number(bytes, at + 4..at + 8, is_big)?;
        if bytes[at..at + 4] == *name {
            return Ok((at + 8, size));
        }
        at += 8 + size as usize;
        // Not every writer pads a chunk of an odd size.
        at += usize::from(size % 2 == 1 && bytes.get(at).is_none_or(|byte| !byte.is_ascii_graphic()));
    }
}

fn within(bytes: &[u8], start: usize, size: u64) -> Result<Range<usize>> {
    let end = (start as u64).checked_add(size).filter(|&end| end <= bytes.len() as u64);
    end.map(|end| start..end as usize).ok_or_else(cut_short)
}

fn wav(bytes: &[u8]) -> Result<Stored> {
    let is_big = bytes.starts_with(b"RIFX");
    let (format, format_size) = chunk(bytes, b"fmt ", is_big)?;
    let field = |at: usize, len: usize| number(bytes, format + at..format + at + len, is_big);
    let (channels, block, bits) = (field(2, 2)? as usize, field(12, 2)? as usize, field(14, 2)? as usize);
    let tag = if field(0, 2)? == 0xFFFE && format_size >= 40 { field(24, 4)? } else { field(0, 2)? };
    let width =
        Some(block / channels.max(1)).filter(|&width| width * 8 >= bits && width <= 8).unwrap_or(bits.div_ceil(8));
    let encoding = match (tag, width) {
        (1, 1) => Encoding::Unsigned,
        (1, 2..=4) => Encoding::Signed(width),
        (3, 4 | 8) => Encoding::Float(width),
        (6, _) => Encoding::ALaw,
        (7, _) => Encoding::MuLaw,
        (2, _) => Encoding::MsAdpcm(block),
        (0x11, _) => Encoding::ImaAdpcm(block),
        (0x31, _) => return Err(unread("GSM in WAV")),
        (0x55, _) => return Err(unread("MP3 in WAV")),
        _ => return Err(unread(&format!("WAV of the kind {tag:#06x} with {bits} bits"))),
    };
    let (start, size) = chunk(bytes, b"data", is_big)?;
    let rest = (bytes.len() - start) as u64;
    let size = match size {
        0xFFFF_FFFF if !bytes.starts_with(b"RIF") => {
            chunk(bytes, b"ds64", false).and_then(|(at, _)| number(bytes, at + 8..at + 16, false))?
        }
        0 if number(bytes, 4..8, is_big)? <= start as u64 - 8 => rest,
        size if UNKNOWN_SIZES.contains(&size) => size.min(rest),
        size => size,
    };
    Ok(Stored { encoding, is_big, channels, rate: field(4, 4)? as u32, data: within(bytes, start, size)? })
}

fn aiff(bytes: &[u8]) -> Result<Stored> {
    let ((common, _), (sound, _)) = (chunk(bytes, b"COMM", true)?, chunk(bytes, b"SSND", true)?);
    let field = |at: usize, len: usize| number(bytes, common + at..common + at + len, true);
    let (channels, frames, width) = (field(0, 2)? as usize, field(2, 4)?, field(6, 2)?.div_ceil(8) as usize);
    // A float of 80 bits.
    let rate = field(10, 8)? as f64 * 2f64.powi(field(8, 2)? as i32 - 16383 - 63);
    let kind = if &bytes[8..12] == b"AIFC" { (field(18, 4)? as u32).to_be_bytes() } else { *b"NONE" };
    let encoding = match &kind.to_ascii_lowercase()[..] {
        b"none" | b"twos" | b"sowt" | b"in24" | b"in32" | b"42ni" | b"23ni" if (1..=4).contains(&width) => {
            Encoding::Signed(width)
        }
        b"raw " => Encoding::Unsigned,
        b"fl32" => Encoding::Float(4),
        b"fl64" => Encoding::Float(8),
        b"ulaw" => Encoding::MuLaw,
        b"alaw" => Encoding::ALaw,
        _ => return Err(unread(&format!("AIFF of the kind {:?}", String::from_utf8_lossy(&kind)))),
    };
    let start = sound + 8 + number(bytes, sound..sound + 4, true)? as usize;
    let data = within(bytes, start, frames * (channels * encoding.width()) as u64)?;
    Ok(Stored { encoding, is_big: !matches!(&kind, b"sowt" | b"42ni" | b"23ni"), channels, rate: rate as u32, data })
}

fn sphere(bytes: &[u8]) -> Result<Stored> {
    let bad = || Error::damaged("its SPHERE header is not valid");
    let start = str::from_utf8(bytes.get(8..16).ok_or_else(cut_short)?).ok().and_then(|text| text.trim().parse().ok());
    let start: usize = start.ok_or_else(bad)?;
    let header = String::from_utf8_lossy(bytes.get(..start).ok_or_else(cut_short)?);
    let text = |name: &str| {
        header.lines().find_map(|line| Some(line.strip_prefix(name)?.strip_prefix(" -")?.split_once(' ')?.1.trim()))
    };
    let number = |name| text(name).and_then(|text| text.parse::<u32>().ok()).ok_or_else(bad);
    let encoding = match (text("sample_coding").unwrap_or("pcm"), number("sample_n_bytes").unwrap_or(1)) {
        ("pcm", width @ 1..=4) => Encoding::Signed(width as usize),
        ("ulaw" | "mu-law", _) => Encoding::MuLaw,
        ("alaw", _) => Encoding::ALaw,
        (other, _) => return Err(unread(&format!("SPHERE of the kind {other:?}"))),
    };
    let (channels, is_big) = (number("channel_count")? as usize, text("sample_byte_format") == Some("10"));
    let size = u64::from(number("sample_count")?).saturating_mul((channels * encoding.width()) as u64);
    Ok(Stored { encoding, is_big, channels, rate: number("sample_rate")?, data: within(bytes, start, size)? })
}
