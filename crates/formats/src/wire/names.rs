//! The names of files, as bytes with `/` between their parts.

use std::borrow::Cow;
use std::cmp::Ordering;

use forebay_core::words::{self, Word};

/// Whether a file is named as those are that only tell people about a dataset.
pub fn is_for_people(name: &[u8]) -> bool {
    words::parts(&String::from_utf8_lossy(split_folder(name).1)).next().is_some_and(|word| Word::Notice.is(word))
}

/// Whether a file's extension is that of a table of text.
pub fn is_table(name: &[u8]) -> bool {
    let extension = split_extension(name).1;
    ["csv", "tsv", "txt", "json", "jsonl", "ndjson"]
        .iter()
        .any(|known| known.as_bytes().eq_ignore_ascii_case(extension))
}

/// Whether a file or folder is one that systems and tools leave behind.
pub fn is_hidden(name: &[u8]) -> bool {
    name.starts_with(b".") || matches!(name, b"__MACOSX" | b"lost+found")
}

/// A `/`-separated name without empty parts, `.` and `..`.
pub fn normalised(name: &[u8]) -> Cow<'_, [u8]> {
    let parts = || name.split(|&byte| byte == b'/');
    if !parts().any(|part| matches!(part, b"" | b"." | b"..")) {
        return name.into();
    }
    let mut kept = Vec::new();
    for part in parts() {
        match part {
            b"" | b"." => {}
            b".." => drop(kept.pop()),
            part => kept.push(part),
        }
    }
    kept.join(&b'/').into()
}

/// A name as text. Bytes that are not UTF-8 become escapes, so that different names stay different.
pub fn text_of(name: &[u8]) -> String {
    name.utf8_chunks().map(|chunk| format!("{}{}", chunk.valid(), chunk.invalid().escape_ascii())).collect()
}

/// A part of a URL, with `%20` and the like as the bytes that they stand for.
pub fn percent_decoded(text: &[u8]) -> Vec<u8> {
    percent_encoding::percent_decode(text).collect()
}

/// Splits a `/`-separated name into its folder and its last part.
pub fn split_folder(name: &[u8]) -> (&[u8], &[u8]) {
    name.iter().rposition(|&byte| byte == b'/').map_or((&[], name), |at| (&name[..at], &name[at + 1..]))
}

/// Splits a name at the last dot of its last part.
pub fn split_extension(name: &[u8]) -> (&[u8], &[u8]) {
    match name.iter().rposition(|&byte| byte == b'.' || byte == b'/') {
        Some(at) if name[at] == b'.' => (&name[..at], &name[at + 1..]),
        _ => (name, &[]),
    }
}

/// Orders names as people do: 2 before 10.
pub fn natural(a: &[u8], b: &[u8]) -> Ordering {
    fn number(name: &[u8]) -> (&[u8], &[u8]) {
        let (digits, rest) = name.split_at(name.iter().take_while(|byte| byte.is_ascii_digit()).count());
        (&digits[digits.iter().take_while(|&&digit| digit == b'0').count()..], rest)
    }
    let (mut x, mut y) = (a, b);
    while let (Some(p), Some(q)) = (x.first(), y.first()) {
        let order;
        if p.is_ascii_digit() && q.is_ascii_digit() {
            let ((m, rest_x), (n, rest_y)) = (number(x), number(y));
            (order, x, y) = ((m.len(), m).cmp(&(n.len(), n)), rest_x, rest_y);
        } else {
            (order, x, y) = (p.cmp(q), &x[1..], &y[1..]);
        }
        if order.is_ne() {
            return order;
        }
    }
    x.len().cmp(&y.len()).then_with(|| a.cmp(b))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn natural_order_compares_numbers_by_value() {
        let mut names = ["b1", "a10", "a02", "a2", "a2b", "a", "a1"];
        names.sort_by(|a, b| natural(a.as_bytes(), b.as_bytes()));
        assert_eq!(names, ["a", "a1", "a02", "a2", "a2b", "a10", "b1"]);
    }
}
