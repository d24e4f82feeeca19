//! Text that people type or export.

use std::borrow::Cow;

use forebay_core::{Error, Result};
use unicode_normalization::UnicodeNormalization;

/// `text` without the differences that people do not see or mean: letter case, and how Unicode composes a character.
pub fn fold(text: &str) -> String {
    if text.is_ascii() { text.to_ascii_lowercase() } else { text.nfkc().flat_map(char::to_lowercase).collect() }
}

/// `text` with its characters composed, as keyboards type them and unlike macOS's file names.
pub fn composed(text: Cow<'_, str>) -> Cow<'_, str> {
    if unicode_normalization::is_nfc(&text) { text } else { text.nfc().collect::<String>().into() }
}

/// Decodes UTF-8, or UTF-16 after its byte-order mark. Lines end in `\n`.
pub fn decode(bytes: &[u8]) -> Result<String> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    if is_malformed || text.trim_end_matches('\0').contains('\0') {
        return Err(Error::format("this is not UTF-8 text. Save it as UTF-8, which Excel calls \"CSV UTF-8\"."));
    }
    // Files that were joined keep their marks, and DOS tools end a file with Ctrl-Z.
    Ok(text.replace("\r\n", "\n").replace('\r', "\n").replace(['\u{FEFF}', '\u{1A}', '\0'], ""))
}

/// `text` as a string of Python, for a call that a message offers.
pub fn quoted(text: impl AsRef<std::ffi::OsStr>) -> String {
    serde_json::Value::from(text.as_ref().to_string_lossy()).to_string()
}
