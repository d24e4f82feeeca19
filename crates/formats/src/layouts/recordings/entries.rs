//! The files of a corpus with their headers read, and which of them are recordings.

use std::collections::{HashMap, HashSet};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use forebay_core::storage::{Location, StoredFile};
use forebay_core::{Error, Result, guarded, listed, parallel};

use crate::formats::Format;
use crate::layouts::Ledger;
use crate::listing::Folder;
use crate::parts::recording::{Content, Opener, Parsed, Stored};
use crate::parts::spec::{self, Reader};
use crate::wire::names::split_extension;

/// Warnings of more kinds than this are only counted.
const MOST_WARNINGS: usize = 8;

/// One file of the tree, with its headers read.
pub struct Entry {
    pub file: usize,
    pub path: Location,
    pub parsed: Parsed,
}

impl Entry {
    pub fn recording(&mut self) -> Option<&mut Stored> {
        if let Content::Recording(stored) = &mut self.parsed.content { Some(stored) } else { None }
    }
}

pub fn parse(path: &Location, usual: Format, opener: &Opener) -> Result<Parsed> {
    let file = StoredFile::open(path, opener.mode)?;
    let bytes = file.for_scanning()?;
    let by_name = Format::of_extension(split_extension(path.as_os_str().as_bytes()).1);
    let format =
        Format::of_content(&bytes)?.into_iter().chain(by_name).find(|format| format.is_recording()).unwrap_or(usual);
    match format.spec().reader {
        Reader::Recording(parse) if bytes.size() > 0 && !bytes.head(32)?.starts_with(b"version https://git-lfs") => {
            parse(file, &bytes, opener)
        }
        _ => Err(spec::unknown(&bytes)),
    }
}

/// Reads the headers side by side. If some are bad, the error of the first names the others.
pub fn parse_all(tree: &Folder, (format, files): (Format, &[usize]), opener: &Opener) -> Result<Vec<Entry>> {
    let results = parallel::map(files, |&file| {
        let path = tree.location(file);
        let parsed = guarded(|| parse(&path, format, opener)).map_err(|error| error.in_file(&path));
        Ok(parsed.map(|parsed| Entry { file, path, parsed }))
    })?;
    let mut errors = results.iter().filter_map(|result| result.as_ref().err());
    if let Some(first) = errors.next().cloned() {
        let others: Vec<_> = errors.filter_map(Error::path).map(Path::display).collect();
        let advice = format!("These cannot be opened either: {}.", listed(&others, 20));
        return Err(if others.is_empty() { first } else { first.advise(&advice) });
    }
    results.into_iter().collect()
}

/// Leaves out the files that continue others.
pub fn drop_continuations(entries: &mut Vec<Entry>, ledger: &mut Ledger) {
    let later: HashSet<_> = entries.iter().flat_map(|entry| entry.parsed.companions.iter().cloned()).collect();
    entries.retain(|entry| !later.contains(&*entry.path));
    ledger.take_paths(&later);
}

/// Leaves out the files that hold no signal.
pub fn keep_recordings(entries: &mut Vec<Entry>, ledger: &mut Ledger) -> Result<()> {
    let other = |entry: &Entry| {
        if let Content::Other(what) = entry.parsed.content { Some((entry.path.clone(), what)) } else { None }
    };
    let others: Vec<_> = entries.iter().filter_map(other).collect();
    if let Some((path, what)) = others.first() {
        if ledger.tree.is_listed() || others.len() == entries.len() {
            return Err(
                Error::format(format!("the file holds {what}. Name files of recordings or epochs.")).in_file(path)
            );
        }
        ledger.account.warnings.push(format!(
            "{} files are left out, such as {}, which holds {what}.",
            others.len(),
            path.display()
        ));
        ledger.leave_out(
            entries.extract_if(.., |entry| other(entry).is_some()).map(|entry| entry.file),
            "they hold no recording",
        );
    }
    let is_epochs = |entry: &&Entry| matches!(entry.parsed.content, Content::Epochs(..));
    if let Some((epochs, raw)) = entries.iter().find(is_epochs).zip(entries.iter().find(|entry| !is_epochs(entry))) {
        return Err(Error::format(format!(
            "there are recordings here, such as {}, and epochs, such as {}. Choose one kind with a glob, such as \"**/*raw.fif\" or \"**/*epo.fif\".",
            raw.path.display(),
            epochs.path.display()
        )));
    }
    Ok(())
}

/// One warning for each that the files gave, however many gave it.
pub fn gathered(entries: &[Entry]) -> Vec<String> {
    let (mut kinds, mut known) = (Vec::<(&String, &Path, usize)>::new(), HashMap::new());
    for (entry, warning) in
        entries.iter().flat_map(|entry| entry.parsed.warnings.iter().map(move |warning| (entry, warning)))
    {
        let kind = *known.entry(warning).or_insert(kinds.len());
        match kinds.get_mut(kind) {
            Some((_, _, more)) => *more += 1,
            None => kinds.push((warning, &entry.path, 0)),
        }
    }
    // Warnings of one sort begin alike, and the first of each sort is never cut off.
    let mut sorts = HashSet::new();
    let is_shown = |(kind, (warning, ..)): &(usize, &(&String, &Path, usize))| {
        sorts.insert(warning.split(' ').take(3).collect::<String>()) || *kind < MOST_WARNINGS
    };
    let line = |(_, (warning, path, more)): (usize, &(&String, &Path, usize))| match more {
        0 => format!("{}: {warning}", path.display()),
        more => format!("{} and {more} more files: {warning}", path.display()),
    };
    let mut lines: Vec<_> = kinds.iter().enumerate().filter(is_shown).map(line).collect();
    let rest = kinds.len() - lines.len();
    lines.extend((rest > 0).then(|| format!("There are {rest} more such warnings. Open fewer files to see them.")));
    lines
}
