//! Which sample a cell names.

use std::collections::HashMap;
use std::path::PathBuf;

use smallvec::SmallVec;

use crate::formats::Format;
use crate::listing::Tree;
use crate::wire::names::{split_extension, text_of};
use crate::wire::text::fold;

/// How well a cell fits a sample. Better fits compare greater.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Fit {
    /// The folders that agree, counted from the file.
    folders: usize,
    extension: bool,
    /// Whether the name agrees to the letter.
    exact: bool,
    /// Whether the cell also names, rightly, a folder that holds the whole tree.
    pub anchored: bool,
    /// Whether it names another folder there: the data was moved, or the row is about another split.
    pub astray: bool,
}

struct Sample {
    /// The full path.
    path: String,
    /// The folders between the tree's root and the file.
    depth: usize,
}

/// The samples, by the last parts of their names.
#[derive(Default)]
pub struct NameIndex {
    samples: Vec<Sample>,
    /// By `stem`, and by `folder/stem`, both [loosely](loose) written.
    by_key: HashMap<String, SmallVec<[u32; 2]>>,
}

/// Whether a cell ends in the extension of a sample file.
pub fn looks_like_file(cell: &str) -> bool {
    let cell = cell.trim();
    let format = Format::of_extension(split_extension(cell.as_bytes()).1);
    cell.ends_with(".fif.gz") || format.is_some_and(|format| !format.is_packed())
}

/// A name without what typing and spreadsheets lose: letter case, and the zeros before a number.
pub fn loose(name: &str) -> String {
    if name.bytes().all(|byte| byte.is_ascii_digit()) { name.trim_start_matches('0').to_owned() } else { fold(name) }
}

fn stem(name: &str) -> &str {
    let name = name.strip_suffix(".gz").filter(|name| name.ends_with(".fif")).unwrap_or(name);
    name.rsplit_once('.').map_or(name, |(stem, _)| stem)
}

/// What a cell and a stored key must agree in.
pub fn key(cell: &str) -> String {
    let cell = cell.trim();
    let whole = cell.strip_suffix(".0").filter(|whole| whole.bytes().all(|byte| byte.is_ascii_digit()));
    loose(whole.unwrap_or(if looks_like_file(cell) { stem(cell) } else { cell }))
}

impl NameIndex {
    pub fn of(tree: &dyn Tree, files: &[usize]) -> Self {
        let depth = |file| tree.name(file).iter().filter(|&&byte| byte == b'/').count();
        Self::new(files.iter().map(|&file| (tree.path(file), depth(file))))
    }

    /// Given each file's path, and the number of folders between the root and it.
    pub fn new(files: impl ExactSizeIterator<Item = (PathBuf, usize)>) -> Self {
        let mut index = Self { samples: Vec::with_capacity(files.len()), by_key: HashMap::with_capacity(files.len()) };
        for (sample, (path, depth)) in (0..).zip(files) {
            let path = path.into_os_string().into_string().unwrap_or_else(|path| text_of(path.as_encoded_bytes()));
            let mut parts = path.rsplit('/');
            let key = loose(stem(parts.next().unwrap_or("")));
            if let Some(folder) = parts.next().filter(|_| depth > 0) {
                index.by_key.entry(format!("{}/{key}", fold(folder))).or_default().push(sample);
            }
            index.by_key.entry(key).or_default().push(sample);
            index.samples.push(Sample { path, depth });
        }
        index
    }

    /// Whether `cell` names any sample.
    pub fn knows(&self, cell: &str) -> bool {
        !self.find(cell).1.is_empty()
    }

    /// The samples that `cell` fits best, and how well.
    pub fn find(&self, cell: &str) -> (Fit, SmallVec<[usize; 2]>) {
        let mut best = (Fit::default(), SmallVec::new());
        let parts: SmallVec<[_; 4]> =
            cell.trim().rsplit(['/', '\\']).filter(|part| !["", ".", ".."].contains(part)).collect();
        let Some((&name, folders)) = parts.split_first() else { return best };
        let lookup = |stem: &str| {
            let in_folder = folders.first().map(|folder| format!("{}/{}", fold(folder), loose(stem)));
            in_folder.and_then(|key| self.by_key.get(&key)).or_else(|| self.by_key.get(&loose(stem)))
        };
        // "0.5" is a number, not the file 0 with the extension 5.
        let has_extension = name.rsplit_once('.').is_some_and(|(_, end)| end.starts_with(char::is_alphabetic));
        let candidates = has_extension.then(|| lookup(stem(name))).flatten().or_else(|| lookup(name));
        // A column with a gap is one of floats to pandas.
        let candidates = candidates.or_else(|| lookup(name.strip_suffix(".0")?));
        for sample in candidates.into_iter().flatten().map(|&sample| sample as usize) {
            let Sample { path, depth } = &self.samples[sample];
            let mut own = path.rsplit('/');
            let own_name = own.next().unwrap_or("");
            let agreeing = folders.iter().zip(own).take_while(|(a, b)| fold(a) == fold(b)).count();
            if agreeing < folders.len().min(*depth) {
                continue;
            }
            let fit = Fit {
                folders: agreeing,
                extension: name.eq_ignore_ascii_case(own_name),
                exact: name == own_name || name == stem(own_name),
                anchored: agreeing > *depth,
                astray: agreeing == *depth && folders.len() > *depth,
            };
            if best.1.is_empty() || fit > best.0 {
                best = (fit, SmallVec::new());
            }
            if fit == best.0 {
                best.1.push(sample);
            }
        }
        best
    }
}
