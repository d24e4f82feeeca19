//! From what the user typed (paths, globs and brace ranges) to what exists.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use forebay_core::{Error, ErrorKind, Result};

const MOST_EXPANSIONS: usize = 10_000_000;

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
        let source =
            std::path::absolute(source).map_err(|_| Error::usage("the path is empty. Name a file or folder."))?;
        // A name that exists is never a pattern, whatever brackets it has.
        let Some(pattern) = source.to_str().filter(|_| !source.exists()) else {
            found.push(examine(source)?);
            continue;
        };
        let patterns = braces(pattern)?;
        if patterns != [pattern] {
            named = Named::Listed;
        }
        for pattern in patterns {
            if !pattern.contains(['*', '?', '[']) || Path::new(&pattern).exists() {
                found.push(examine(pattern.into())?);
                continue;
            }
            found.extend(matches(Path::new(&pattern))?);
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
    let metadata = path.metadata().map_err(|error| Error::io(error, &path))?;
    if !metadata.is_dir() && !metadata.is_file() {
        return Err(Error::format("this is a pipe or a device. Save its data to a file first.").in_file(path));
    }
    Ok(Found { path, is_folder: metadata.is_dir() })
}

fn matches(pattern: &Path) -> Result<Vec<Found>> {
    // The folders that exist are taken literally, so that "run [1]/*.npy" works.
    let literal = pattern.ancestors().find(|folder| folder.is_dir()).unwrap_or(Path::new("/"));
    let rest = pattern.strip_prefix(literal).unwrap_or(pattern);
    let escaped = Path::new(&glob::Pattern::escape(&literal.to_string_lossy())).join(rest);
    let paths = glob::glob(&escaped.to_string_lossy())
        .map_err(|error| Error::usage(format!("this is not a valid glob: {}.", error.msg)).in_file(pattern))?;
    let mut found = Vec::new();
    for path in paths {
        let path = path.map_err(|error| Error::io(error.error().kind(), error.path()))?;
        let below = path.strip_prefix(literal).unwrap_or(&path);
        if !below.iter().any(|part| is_hidden(part.as_bytes())) {
            found.push(Found { is_folder: path.is_dir(), path });
        }
    }
    if found.is_empty() {
        return Err(Error::new(ErrorKind::NotFound, "no file matches. Check the pattern.").in_file(pattern));
    }
    found.sort_by(|a, b| natural(a.path.as_os_str().as_bytes(), b.path.as_os_str().as_bytes()));
    Ok(found)
}

/// Expands `{000..127}` and `{a,b}` as a shell does.
fn braces(pattern: &str) -> Result<Vec<String>> {
    let (mut expanded, mut rest) = (vec![String::new()], pattern);
    while let Some((before, (inside, after))) = rest.split_once('{').and_then(|(a, b)| Some((a, b.split_once('}')?))) {
        let range =
            inside.split_once("..").and_then(|(a, b)| Some((a, a.parse::<u32>().ok()?, b.parse::<u32>().ok()?)));
        let count = range.map_or(inside.split(',').count(), |(_, first, last)| first.abs_diff(last) as usize + 1);
        if expanded.len().saturating_mul(count) > MOST_EXPANSIONS {
            return Err(Error::usage("the braces name over ten million files. Use a folder.").in_file(pattern));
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

/// Whether a file or folder is one that systems and tools leave behind.
pub fn is_hidden(name: &[u8]) -> bool {
    name.starts_with(b".") || name == b"__MACOSX"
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
    fn braces_keep_their_padding_and_their_order() {
        assert_eq!(braces("a{08..10}{y,x}").unwrap(), ["a08y", "a08x", "a09y", "a09x", "a10y", "a10x"]);
        assert_eq!(braces("{10..9}-{plain}").unwrap(), ["10-{plain}", "9-{plain}"]);
    }

    #[test]
    fn natural_order_compares_numbers_by_value() {
        let mut names = ["b1", "a10", "a02", "a2", "a2b", "a", "a1"];
        names.sort_by(|a, b| natural(a.as_bytes(), b.as_bytes()));
        assert_eq!(names, ["a", "a1", "a02", "a2", "a2b", "a10", "b1"]);
    }
}
