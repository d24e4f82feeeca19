//! From a file's bytes to a sound, with the values and the length that libsndfile gives.

mod adpcm;
mod containers;
mod mp3;
mod mp4;
mod packets;
mod pcm;

use std::sync::Arc;

use forebay_core::{Bytes, Codec, Error, Result};

use crate::sound::Sound;

/// What the file holds, and where that starts after any ID3 tags.
fn recognise(bytes: &[u8]) -> Result<(Codec, usize)> {
    let mut start = 0;
    while let [b'I', b'D', b'3', _, _, flags, a, b, c, d, ..] = bytes[start..] {
        let len = [a, b, c, d].iter().fold(0, |len, byte| len << 7 | usize::from(byte & 0x7F));
        start = Some(start + 10 + len + usize::from(flags & 0x10 != 0) * 10)
            .filter(|&end| end <= bytes.len())
            .ok_or_else(cut_short)?;
    }
    let rest = &bytes[start..];
    match Codec::sniff(rest) {
        Some(codec) if codec.kind() == forebay_core::Kind::Audio => Ok((codec, start)),
        _ if rest.get(4..8) == Some(b"ftyp") => Ok((Codec::Mp4, start)),
        _ if rest.starts_with(b"\x1A\x45\xDF\xA3") => Err(unread("WebM or Matroska")),
        _ if rest.starts_with(b"\x30\x26\xB2\x75") => Err(unread("Windows Media")),
        _ if rest.is_empty() => Err(cut_short()),
        _ if mp3::is_within(rest) => Ok((Codec::Mp3, start)),
        _ => Err(Error::damaged("this is no WAV, FLAC, MP3, Ogg Vorbis, AIFF or AAC")),
    }
}

fn cut_short() -> Error {
    Error::damaged("the sound is cut short")
}

fn unread(codec: &str) -> Error {
    Error::format(format!(
        "this sound is {codec}, which Forebay does not decode. Convert it to FLAC, as with ffmpeg; or open it with \
         decode=False, and map() a decoder."
    ))
}

/// The rate, from the header alone.
pub fn rate(bytes: &[u8]) -> Result<u32> {
    match recognise(bytes)? {
        (codec @ (Codec::Wav | Codec::Aiff | Codec::Sphere), start) => {
            Ok(containers::parse(codec, &bytes[start..])?.rate)
        }
        (Codec::Mp3, start) => mp3::rate(&bytes[start..]),
        (codec, start) => packets::rate(codec, &bytes[start..]),
    }
}

pub fn open(bytes: Bytes) -> Result<Sound> {
    match recognise(&bytes)? {
        (codec @ (Codec::Wav | Codec::Aiff | Codec::Sphere), start) => {
            containers::parse(codec, &bytes[start..])?.into_sound(bytes, start)
        }
        (Codec::Mp3, start) => mp3::open(&bytes[start..]),
        (codec, start) => packets::open(codec, (Arc::new(bytes), start)),
    }
}
