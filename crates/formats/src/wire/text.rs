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

/// What programs write for a number that is missing.
const NO_NUMBER: [&str; 8] = ["na", "n/a", "#n/a", "nan", "null", "none", "-", "?"];

/// Whether a cell stands for a number that is missing, or that a spreadsheet could not work out.
pub fn is_no_number(cell: &str) -> bool {
    let is_failure = cell.starts_with('#') && cell.ends_with(['!', '?']);
    is_failure || NO_NUMBER.iter().any(|word| word.eq_ignore_ascii_case(cell))
}

/// Whether a cell is an identifier such as "007", or one too long for an integer. As a number it would lose digits.
pub fn is_code(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
        && (text.len() > 1 && text.starts_with('0') || text.parse::<i64>().is_err())
}

/// The cells of delimited text that begin with a quote and do not end with its partner: where each begins, and what
/// that quote would take in.
pub fn stray_quotes(text: &[u8], separator: u8) -> impl Iterator<Item = (usize, &[u8])> {
    let mut at = 0;
    std::iter::from_fn(move || {
        loop {
            let start = at + memchr::memchr(b'"', text.get(at..)?)?;
            at = start + 1;
            if start > 0 && ![separator, b'\n', b'\r'].contains(&text[start - 1]) {
                continue;
            }
            // Two quotes in a row close one part and open the next.
            at = start;
            while text.get(at) == Some(&b'"') {
                at = memchr::memchr(b'"', &text[at + 1..]).map_or(text.len() + 1, |len| at + len + 2);
            }
            let next = text.get(at..).map(|rest| rest.iter().find(|&&byte| byte != b' ').unwrap_or(&b'\n'));
            if !next.is_some_and(|next| [separator, b'\n', b'\r'].contains(next)) {
                return Some((start, &text[start..at.min(text.len())]));
            }
        }
    })
}

/// Whether quotes are part of the cells, as in the transcripts of Common Voice and LJSpeech. Commas and semicolons need
/// quoting too often for that.
pub fn has_plain_quotes(text: &[u8], separator: u8) -> bool {
    let is_in_row = |(start, _): (usize, &[u8])| {
        let line = &text[memchr::memrchr(b'\n', &text[..start]).map_or(0, |end| end + 1)..];
        line.iter().take_while(|&&byte| byte != b'\n').any(|&byte| byte == separator)
    };
    matches!(separator, b'\t' | b'|') && stray_quotes(text, separator).any(is_in_row)
}

/// The number of the first line with a stray quote that would take in the lines after it.
pub fn swallowing_quote(text: &[u8], separator: u8) -> Option<usize> {
    let (start, _) = stray_quotes(text, separator).find(|(_, taken)| taken.trim_ascii_end().contains(&b'\n'))?;
    Some(memchr::memchr_iter(b'\n', &text[..start]).count() + 1)
}
