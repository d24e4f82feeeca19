//! The table of codecs. Formats recognise encoded cells by it, and the crate of each kind decodes them.

use crate::Kind;

/// An encoding of one value as a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Codec {
    Jpeg,
    Png,
    WebP,
    Tiff,
    Bmp,
    Gif,
    Pnm,
    Wav,
    Flac,
    Mp3,
    Ogg,
    Aiff,
    Mp4,
    Adts,
    Sphere,
}

struct Row {
    codec: Codec,
    name: &'static str,
    kind: Kind,
    /// The first is the one to write.
    extensions: &'static [&'static str],
    /// Given a file's first bytes.
    recognises: fn(&[u8]) -> bool,
}

const fn image(codec: Codec, name: &'static str, extensions: &'static [&str], recognises: fn(&[u8]) -> bool) -> Row {
    Row { codec, name, kind: Kind::Image, extensions, recognises }
}

const fn sound(codec: Codec, name: &'static str, extensions: &'static [&str], recognises: fn(&[u8]) -> bool) -> Row {
    Row { codec, name, kind: Kind::Audio, extensions, recognises }
}

/// In the order of the variants.
const CODECS: [Row; 15] = [
    image(Codec::Jpeg, "JPEG", &["jpg", "jpeg", "jpe", "jfif"], |head| head.starts_with(b"\xFF\xD8\xFF")),
    image(Codec::Png, "PNG", &["png"], |head| head.starts_with(b"\x89PNG\r\n\x1A\n")),
    image(Codec::WebP, "WebP", &["webp"], |head| head.starts_with(b"RIFF") && head.get(8..12) == Some(b"WEBP")),
    image(Codec::Tiff, "TIFF", &["tiff", "tif"], |head| {
        matches!(head, [b'I', b'I', 42 | 43, 0, ..] | [b'M', b'M', 0, 42 | 43, ..])
    }),
    image(Codec::Bmp, "BMP", &["bmp"], |head| {
        head.starts_with(b"BM") && matches!(head.get(14..18), Some([12..=124, 0, 0, 0]))
    }),
    image(Codec::Gif, "GIF", &["gif"], |head| head.starts_with(b"GIF87a") || head.starts_with(b"GIF89a")),
    image(Codec::Pnm, "PNM", &["ppm", "pgm"], |head| {
        matches!(head, [b'P', b'1'..=b'6', b'\n' | b'\r' | b' ', b'0'..=b'9' | b'#' | b'\n', ..])
    }),
    sound(Codec::Wav, "WAV", &["wav", "wave"], |head| {
        matches!(head.first_chunk(), Some(b"RIFF" | b"RIFX" | b"RF64" | b"BW64")) && head.get(8..12) == Some(b"WAVE")
    }),
    sound(Codec::Flac, "FLAC", &["flac"], |head| head.starts_with(b"fLaC")),
    sound(Codec::Mp3, "MP3", &["mp3"], |head| match *head {
        [b'I', b'D', b'3', 2..=4, 0, ..] => true,
        [0xFF, 0xE2 | 0xE3 | 0xF2 | 0xF3 | 0xFA | 0xFB, rates @ 0x10..0xF0, ..] => rates & 12 != 12,
        _ => false,
    }),
    sound(Codec::Ogg, "Ogg", &["ogg", "oga", "opus"], |head| head.starts_with(b"OggS\0")),
    sound(Codec::Aiff, "AIFF", &["aiff", "aif", "aifc"], |head| {
        head.starts_with(b"FORM") && matches!(head.get(8..12), Some(b"AIFF" | b"AIFC"))
    }),
    sound(Codec::Mp4, "MP4", &["m4a"], |head| matches!(head.get(4..12), Some(b"ftypM4A " | b"ftypM4B "))),
    sound(Codec::Adts, "AAC", &["aac"], |head| matches!(*head, [0xFF, 0xF0 | 0xF1 | 0xF8 | 0xF9, 0x40..0x74, ..])),
    sound(Codec::Sphere, "SPHERE", &["sph"], |head| head.starts_with(b"NIST_1A\n")),
];

impl Codec {
    /// Recognises a file by its first bytes.
    #[inline]
    pub fn sniff(head: &[u8]) -> Option<Self> {
        CODECS.iter().find(|row| (row.recognises)(head)).map(|row| row.codec)
    }

    /// The codec that an extension suggests.
    pub fn of_extension(extension: &[u8]) -> Option<Self> {
        let fits = |row: &&Row| row.extensions.iter().any(|own| own.as_bytes().eq_ignore_ascii_case(extension));
        CODECS.iter().find(fits).map(|row| row.codec)
    }

    /// The name in messages.
    pub fn name(self) -> &'static str {
        CODECS[self as usize].name
    }

    /// The extension of the files that Forebay writes.
    pub fn extension(self) -> &'static str {
        CODECS[self as usize].extensions[0]
    }

    /// What its files decode to.
    pub fn kind(self) -> Kind {
        CODECS[self as usize].kind
    }
}
