//! From what the user typed (paths, globs and brace ranges) to what exists.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::path::{Path, PathBuf};

use forebay_core::storage::disk;
use forebay_core::{Error, Result};

use crate::patterns::{expand_braces, is_glob, matches};

/// How the paths were named, which decides their order and whether a file is a sample or holds rows.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Named {
    /// One path.
    Alone,
    /// One glob.
    Matched,
    /// A list or a brace range, whose order is the user's.
    Listed,
}

/// A file or folder that exists.
pub struct Found {
    pub path: PathBuf,
    pub is_folder: bool,
}

/// Expands `sources`. `listed` says that the user passed a list, even if of one.
pub fn expand(sources: &[PathBuf], listed: bool) -> Result<(Vec<Found>, Named)> {
    let mut found = Vec::new();
    let mut named = if listed || sources.len() > 1 { Named::Listed } else { Named::Alone };
    for source in sources {
        disk::check_local(source)?;
        let source =
            std::path::absolute(source).map_err(|_| Error::usage("the path is empty. Name a file or folder."))?;
        // A name that exists is never a pattern, whatever brackets it has.
        if disk::exists(&source)? {
            found.push(examine(source)?);
            continue;
        }
        let patterns = expand_braces(&source)?;
        if patterns != [source] {
            named = Named::Listed;
        }
        for pattern in patterns {
            if !is_glob(&pattern) || disk::exists(&pattern)? {
                found.push(examine(pattern)?);
                continue;
            }
            found.extend(matches(&pattern)?);
            if named == Named::Alone {
                named = Named::Matched;
            }
        }
    }
    if found.is_empty() {
        return Err(Error::usage("the list of sources is empty. Name at least one file or folder."));
    }
    Ok((found, named))
}

fn examine(path: PathBuf) -> Result<Found> {
    let metadata = disk::metadata(&path)?;
    if !metadata.is_dir() && !metadata.is_file() {
        return Err(Error::format("this is a pipe or a device. Save its data to a file first.").in_file(path));
    }
    Ok(Found { path, is_folder: metadata.is_dir() })
}

/// The error for a link that a search would follow for ever.
pub fn looping(link: &Path) -> Error {
    Error::format("this link leads back to a folder that holds it. Remove the link.").in_file(link)
}

/// The error for a link that leads to nothing, where there may have been samples.
pub fn broken_link(link: &Path) -> Error {
    Error::format("this link leads to nothing that can be read. Restore what it stood for, or remove it.").in_file(link)
}

/// Whether a file is named as those are that only tell people about a dataset.
pub fn is_for_people(name: &[u8]) -> bool {
    let own = split_folder(name).1.to_ascii_lowercase();
    let word = own.split(|byte| !byte.is_ascii_alphabetic()).next().unwrap_or_default();
    matches!(word, b"readme" | b"license" | b"licence" | b"copying" | b"notice" | b"citation" | b"changelog")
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
