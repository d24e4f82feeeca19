//! From what the user typed (paths, globs and brace ranges) to what exists.

use std::path::Path;

use forebay_core::storage::{EntryKind, Location};
use forebay_core::{Error, Result, parallel};

use super::patterns::{expand_braces, is_glob, matches};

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
    pub path: Location,
    pub is_folder: bool,
}

/// At least one file or folder.
pub struct Sources {
    pub found: Vec<Found>,
    pub named: Named,
}

impl Sources {
    /// Expands `sources`, which are absolute. `is_list` says that the user passed a list, even if of one.
    pub fn expand(sources: &[Location], is_list: bool) -> Result<Self> {
        let mut found = Vec::new();
        let mut named = if is_list || sources.len() > 1 { Named::Listed } else { Named::Alone };
        for examined in examine_all(sources) {
            // A name that exists is never a pattern, whatever brackets it has.
            let (source, own) = examined?;
            if let Some(own) = own {
                found.push(own);
                continue;
            }
            let patterns = expand_braces(source)?;
            if patterns != [&**source] {
                named = Named::Listed;
            }
            for examined in examine_all(&patterns.into_iter().map(|pattern| source.at(pattern)).collect::<Vec<_>>()) {
                match examined? {
                    (_, Some(own)) => found.push(own),
                    (pattern, None) if !is_glob(pattern) => {
                        return Err(Error::io(std::io::ErrorKind::NotFound, pattern));
                    }
                    (pattern, None) => {
                        found.extend(matches(pattern)?);
                        named = if named == Named::Alone { Named::Matched } else { named };
                    }
                }
            }
        }
        if found.is_empty() {
            return Err(Error::usage("the list of sources is empty. Name at least one file or folder."));
        }
        Ok(Self { found, named })
    }

    /// The one path, if the user named just that.
    pub fn alone(&self) -> Option<&Found> {
        self.found.first().filter(|_| self.named == Named::Alone)
    }

    pub fn are_folders(&self) -> bool {
        self.found.iter().all(|found| found.is_folder)
    }
}

/// What each of `paths` leads to. Many are asked about at once, but not all, since the first may end the search.
fn examine_all(paths: &[Location]) -> impl Iterator<Item = Result<(&Location, Option<Found>)>> {
    paths.chunks(1024).flat_map(|some| match parallel::map(some, |path| Ok((path, examine(path)?))) {
        Ok(examined) => examined.into_iter().map(Ok).collect(),
        Err(error) => vec![Err(error)],
    })
}

fn examine(path: &Location) -> Result<Option<Found>> {
    match path.kind()? {
        None | Some(EntryKind::BrokenLink) => Ok(None),
        Some(EntryKind::Other) => {
            Err(Error::format("this is a pipe or a device. Save its data to a file first.").in_file(path))
        }
        Some(kind) => Ok(Some(Found { path: path.clone(), is_folder: kind == EntryKind::Folder })),
    }
}

/// The error for a link that a search would follow for ever.
fn looping(link: &Path) -> Error {
    Error::format("this link leads back to a folder that holds it. Remove the link.").in_file(link)
}

/// The error for a link that leads to nothing, where there may have been samples.
pub fn broken_link(link: &Path) -> Error {
    Error::format("this link leads to nothing that can be read. Restore what it stood for, or remove it.").in_file(link)
}

/// The identities of the folders down to `folder`, given those `above` it. One that comes again is a loop of links.
pub fn entered(folder: &Location, above: &[(u64, u64)]) -> Result<Vec<(u64, u64)>> {
    match folder.present()?.identity {
        (0, 0) => Ok(Vec::new()),
        identity if above.contains(&identity) => Err(looping(folder)),
        identity => Ok([above, &[identity]].concat()),
    }
}
