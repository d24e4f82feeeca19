//! Globs and brace ranges, over names of any bytes.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use forebay_core::storage::{EntryKind, Location};
use forebay_core::{Error, ErrorKind, Result};
use glob::Pattern;

use super::sources::{Found, broken_link, entered};
use crate::wire::names::{is_for_people, is_hidden, natural};

const MOST_EXPANSIONS: usize = 10_000_000;

/// Whether `path` has a character that means something in a glob.
pub fn is_glob(path: &Path) -> bool {
    path.as_os_str().as_bytes().iter().any(|byte| b"*?[".contains(byte))
}

/// One level of a glob.
enum Part<'a> {
    Name(&'a Path),
    Pattern(Pattern),
    /// `**`
    Folders,
}

/// What matches a glob, in natural order. The library's own search passes over names that are not UTF-8.
pub fn matches(pattern: &Location) -> Result<Vec<Found>> {
    // The folders that exist are taken literally, so that "run [1]/*.npy" works.
    let literal = Location::first(pattern.ancestors().map(|above| pattern.at(above)), Location::is_folder)?
        .unwrap_or(pattern.at("/"));
    let part = |name| match Path::new::<std::ffi::OsStr>(name) {
        name if name == "**" => Ok(Part::Folders),
        name if !is_glob(name) => Ok(Part::Name(name)),
        name => Pattern::new(&name.to_string_lossy())
            .map(Part::Pattern)
            .map_err(|error| Error::usage(format!("this is not a valid glob: {}.", error.msg)).in_file(pattern)),
    };
    let parts = pattern.strip_prefix(&literal).unwrap_or(pattern).iter().map(part).collect::<Result<Vec<_>>>()?;
    let mut found = Vec::new();
    descend(Found { path: literal, is_folder: true }, (&parts, &[]), &mut found)?;
    if found.is_empty() {
        return Err(Error::new(ErrorKind::NotFound, "no file matches. Check the pattern.").in_file(pattern));
    }
    found.sort_by(|a, b| natural(a.path.as_os_str().as_bytes(), b.path.as_os_str().as_bytes()));
    found.dedup_by(|a, b| *a.path == *b.path);
    Ok(found)
}

/// `above` has the folders that `**` has entered.
fn descend(at: Found, (parts, above): (&[Part], &[(u64, u64)]), found: &mut Vec<Found>) -> Result<()> {
    let [part, rest @ ..] = parts else {
        found.push(at);
        return Ok(());
    };
    match part {
        _ if !at.is_folder => Ok(()),
        Part::Name(name) => match at.path.join(name) {
            path if is_hidden(name.as_os_str().as_bytes()) || path.kind()?.is_none() => Ok(()),
            path => descend(Found { is_folder: path.is_folder()?, path }, (rest, above), found),
        },
        Part::Pattern(pattern) => {
            let inner = entries(&at.path, |name| pattern.matches(name), !rest.is_empty())?;
            inner.into_iter().try_for_each(|inner| descend(inner, (rest, above), found))
        }
        Part::Folders => {
            let within = entered(&at.path, above)?;
            for inner in entries(&at.path, |_| true, true)?.into_iter().filter(|inner| inner.is_folder) {
                found.extend(rest.is_empty().then(|| Found { path: inner.path.clone(), is_folder: true }));
                descend(inner, (parts, &within), found)?;
            }
            if rest.is_empty() { Ok(()) } else { descend(at, (rest, &[]), found) }
        }
    }
}

/// The entries whose names `fit`. If they `are_entered`, a broken link that is named like a folder is an error.
fn entries(folder: &Location, fits: impl Fn(&str) -> bool, are_entered: bool) -> Result<Vec<Found>> {
    let found = |(name, kind): (&std::ffi::OsStr, EntryKind)| match folder.join(name) {
        path if are_entered
            && kind == EntryKind::BrokenLink
            && path.extension().is_none()
            && !is_for_people(name.as_bytes()) =>
        {
            Err(broken_link(&path))
        }
        path => Ok(Found { path, is_folder: kind == EntryKind::Folder }),
    };
    let entries = folder.list()?;
    entries.iter().filter(|(name, _)| !is_hidden(name.as_bytes()) && fits(&name.to_string_lossy())).map(found).collect()
}

/// The paths that the braces in `pattern` stand for.
pub fn expand_braces(pattern: &Path) -> Result<Vec<PathBuf>> {
    // Each byte stands as the character of its number, which keeps any name whole.
    let text: String = pattern.as_os_str().as_bytes().iter().map(|&byte| char::from(byte)).collect();
    let path = |text: String| OsString::from_vec(text.chars().map(|c| c as u8).collect()).into();
    Ok(braces(&text).map_err(|error| error.in_file(pattern))?.into_iter().map(path).collect())
}

/// Expands `{000..127}` and `{a,b}` as a shell does.
fn braces(pattern: &str) -> Result<Vec<String>> {
    let (mut expanded, mut rest) = (vec![String::new()], pattern);
    while let Some((before, (inside, after))) = rest.split_once('{').and_then(|(a, b)| Some((a, b.split_once('}')?))) {
        let range =
            inside.split_once("..").and_then(|(a, b)| Some((a, a.parse::<u32>().ok()?, b.parse::<u32>().ok()?)));
        let count = range.map_or(inside.split(',').count(), |(_, first, last)| first.abs_diff(last) as usize + 1);
        if expanded.len().saturating_mul(count) > MOST_EXPANSIONS {
            return Err(Error::usage("the braces name over ten million files. Use a folder."));
        }
        let choices: Vec<String> = match range {
            Some((written, first, last)) => {
                let width = if written.starts_with('0') { written.len() } else { 0 };
                let number = |i| if first <= last { first + i } else { first - i };
                (0..=first.abs_diff(last)).map(|i| format!("{:0width$}", number(i))).collect()
            }
            None if inside.contains(',') => inside.split(',').map(str::to_owned).collect(),
            None => vec![format!("{{{inside}}}")],
        };
        expanded = expanded.iter().flat_map(|a| choices.iter().map(move |b| format!("{a}{before}{b}"))).collect();
        rest = after;
    }
    Ok(expanded.into_iter().map(|start| start + rest).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn braces_keep_their_padding_and_their_order() {
        assert_eq!(braces("a{08..10}{y,x}").unwrap(), ["a08y", "a08x", "a09y", "a09x", "a10y", "a10x"]);
        assert_eq!(braces("{10..9}-{plain}").unwrap(), ["10-{plain}", "9-{plain}"]);
    }
}
