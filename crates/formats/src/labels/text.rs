//! From the bytes that editors and spreadsheets save to text.

use encoding_rs::{Encoding, UTF_16BE, UTF_16LE, WINDOWS_1252};
use unicode_normalization::UnicodeNormalization;

/// `text` without the differences that people do not see or mean: letter case, and how Unicode composes a character.
pub fn fold(text: &str) -> String {
    if text.is_ascii() { text.to_ascii_lowercase() } else { text.nfkc().flat_map(char::to_lowercase).collect() }
}

/// Decodes UTF-8, UTF-16 or UTF-32, with or without a byte-order mark, and else Windows-1252. Lines end in `\n`.
pub fn decode(bytes: &[u8]) -> String {
    let utf32 = |bytes: &[u8], unit: fn([u8; 4]) -> u32| {
        bytes.as_chunks().0.iter().map(|&c| char::from_u32(unit(c)).unwrap_or(char::REPLACEMENT_CHARACTER)).collect()
    };
    let zeros_at = |parity| bytes.iter().take(200).skip(parity).step_by(2).filter(|&&byte| byte == 0).count();
    let with = |encoding: &'static Encoding| encoding.decode(bytes).0.into_owned();
    let text: String = match bytes {
        [0xFF, 0xFE, 0, 0, rest @ ..] => utf32(rest, u32::from_le_bytes),
        [0, 0, 0xFE, 0xFF, rest @ ..] => utf32(rest, u32::from_be_bytes),
        _ if Encoding::for_bom(bytes).is_some() => with(WINDOWS_1252),
        _ if zeros_at(1) * 8 > bytes.len().min(200) => with(UTF_16LE),
        _ if zeros_at(0) * 8 > bytes.len().min(200) => with(UTF_16BE),
        _ => str::from_utf8(bytes).map_or_else(|_| with(WINDOWS_1252), str::to_owned),
    };
    // Files that were joined keep their marks, and DOS tools end a file with Ctrl-Z.
    text.replace("\r\n", "\n").replace('\r', "\n").replace(['\u{FEFF}', '\u{1A}', '\0'], "")
}
