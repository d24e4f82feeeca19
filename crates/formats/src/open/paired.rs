//! A folder or a glob for each field, whose files are paired by the part of their paths that varies.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use forebay_core::storage::{Ahead, FileList, Location, Region};
use forebay_core::words::{Word, parts};
use forebay_core::{Block, CompressedSize, Context, Error, Fingerprint, Result, listed};
use glob::{MatchOptions, Pattern};

use super::archives::Unread;
use super::detect::format_of;
use crate::formats::Format;
use crate::layouts::{Classes, Labels, Ledger, Plan, Request, labelled};
use crate::listing::{ArchiveTree, Folder, Sources, Tree};
use crate::parts::manifest::CellEncoding;
use crate::parts::members::{Members, Role, role_of};
use crate::parts::opened::Opened;
use crate::parts::shards::Shards;
use crate::wire::names::{is_for_people, normalised, split_extension, text_of};
use crate::wire::text::{composed, fold};

/// Where the files of one field are.
enum Place {
    Loose(Box<Folder>),
    /// Archives, and a folder or a glob within them.
    Packed(Unread, String),
}

/// The files of one field.
struct Side<'a> {
    name: &'a str,
    tree: &'a dyn Tree,
    files: Vec<usize>,
    encoding: CellEncoding,
}

/// A path that may go on inside an archive, after `::` or a `/`, cut there.
fn cut(path: &Location) -> Result<(Location, String)> {
    let bytes = path.as_os_str().as_bytes();
    if path.exists()? {
        return Ok((path.clone(), String::new()));
    } else if let Some(at) = memchr::memmem::find(bytes, b"::") {
        return Ok((path.at(OsStr::from_bytes(&bytes[..at])), text_of(&normalised(&bytes[at + 2..]))));
    }
    let archive =
        Location::first(path.ancestors().map(|above| path.at(above)), Location::is_file)?.unwrap_or(path.clone());
    let inner = text_of(&normalised(path.strip_prefix(&archive).unwrap_or(path).as_os_str().as_bytes()));
    Ok((archive, inner))
}

impl Place {
    fn find(path: &Location, request: &Request) -> Result<Self> {
        let (outer, inner) = cut(path)?;
        let sources = Sources::expand(&[outer], false)?;
        let first = Some(&sources.found[0]).filter(|found| !found.is_folder);
        match first.and_then(|found| format_of(&found.path, request).ok()).filter(|format| format.is_archive()) {
            Some(format) => {
                let shards =
                    Shards { paths: sources.found.into_iter().map(|found| found.path).collect(), are_all: false };
                Ok(Self::Packed(Unread::open(format, &shards, request)?, inner))
            }
            None if inner.is_empty() => Folder::list(&sources).map(|folder| Self::Loose(folder.into())),
            None => {
                Err(Error::format("this is no ZIP or TAR archive. Check the path.").in_file(&sources.found[0].path))
            }
        }
    }
}

impl<'a> Side<'a> {
    /// The files that lie in or match `inner`, and are of the kind that most of those are.
    fn new(name: &'a str, tree: &'a dyn Tree, inner: &str, ledger: &mut Ledger) -> Result<Self> {
        let (pattern, exact) =
            (Pattern::new(inner).ok(), MatchOptions { require_literal_separator: true, ..MatchOptions::new() });
        let fits = |path: &Path| {
            path == Path::new(inner) || pattern.as_ref().is_some_and(|own| own.matches_path_with(path, exact))
        };
        let mut kinds = BTreeMap::<_, Vec<_>>::new();
        for file in (0..tree.count()).filter(|&file| !tree.is_beside(file)) {
            let own = tree.name(file);
            if !Path::new(OsStr::from_bytes(own)).ancestors().any(fits) {
                ledger.leave_out([file], "not asked for");
            } else if !is_for_people(own) {
                let extension = split_extension(own).1.to_ascii_lowercase();
                let is_image = role_of(&extension).1 == CellEncoding::Image;
                kinds.entry(if is_image { b"png".to_vec() } else { extension }).or_default().push(file);
            }
        }
        let rank =
            |(extension, files): &(Vec<u8>, Vec<usize>)| (Format::of_extension(extension).is_some(), files.len());
        let none = || Error::format(format!("there are no files for {name:?}. Check its path."));
        let (extension, files) = kinds.into_iter().max_by_key(rank).ok_or_else(none)?;
        let encoding = match (Format::of_extension(&extension), role_of(&extension).1) {
            (Some(Format::Npz), _) => CellEncoding::Npz,
            (Some(format), CellEncoding::Bytes) if format != Format::Bin => {
                let advice = "Pair images, .npy files, text or JSON.";
                return Err(Error::format(format!(
                    "{name:?} has {format} files, which may hold several fields. {advice}"
                )));
            }
            (_, encoding) => encoding,
        };
        Ok(Self { name, tree, files, encoding })
    }

    /// Each file's path without the extension, and without the folders that all are in.
    fn paths(&self) -> Vec<String> {
        let path = |&file: &usize| {
            composed(text_of(split_extension(self.tree.path(file).as_os_str().as_bytes()).0).into()).into_owned()
        };
        let name = |&file: &usize| composed(text_of(split_extension(self.tree.name(file)).0).into()).into_owned();
        // Which archive holds a member says nothing of what it is paired with.
        let all: Vec<_> = if self.tree.archive().is_some() {
            self.files.iter().map(name).collect()
        } else {
            self.files.iter().map(path).collect()
        };
        let words: Vec<Vec<_>> = all.iter().map(|path| path.split('/').collect()).collect();
        let lead = shared(&words, |own, at| own[..own.len() - 1].get(at));
        words.iter().map(|own| own[lead..].join("/")).collect()
    }

    /// The words of each file's path between those that all begin and end with.
    fn varying(&self) -> Vec<String> {
        let paths = self.paths();
        let words: Vec<Vec<_>> = paths.iter().map(|path| parts(path).collect()).collect();
        let lead = shared(&words, |own, at| own.get(at));
        let tail = shared(&words, |own, at| own[lead..].iter().rev().nth(at));
        words.iter().map(|own| fold(&own[lead..own.len() - tail].join("/"))).collect()
    }
}

/// For how many places from 0 on `word` gives the same for all of `lists`.
fn shared<'w>(lists: &[Vec<&'w str>], word: impl for<'l> Fn(&'l [&'w str], usize) -> Option<&'l &'w str>) -> usize {
    (0..)
        .take_while(|&at| word(&lists[0], at).is_some_and(|first| lists.iter().all(|own| word(own, at) == Some(first))))
        .count()
}

/// For each side, its files by what they are paired by: their paths if those agree, and else the words that vary.
fn keys(sides: &[Side]) -> Result<Vec<HashMap<String, usize>>> {
    let mut all: Vec<_> = sides.iter().map(Side::paths).collect();
    let first: HashSet<_> = all[0].iter().collect();
    if !all[1..].iter().all(|own| own.iter().any(|key| first.contains(key))) {
        all = sides.iter().map(Side::varying).collect();
    }
    let by_key = |(side, keys): (&Side, Vec<String>)| {
        let mut files = HashMap::new();
        for (key, &file) in keys.into_iter().zip(&side.files) {
            if let Some(other) = files.insert(key, file) {
                let [a, b] = [other, file].map(|file| side.tree.path(file));
                let advice = "Remove one, or name the files by a glob.";
                return Err(Error::format(format!(
                    "{} and {} would have the same partner. {advice}",
                    a.display(),
                    b.display()
                )));
            }
        }
        Ok(files)
    };
    sides.iter().zip(all).map(by_key).collect()
}

/// The error for `files` of `side`, which have no partner in `other`.
fn unpaired(side: &Side, mut files: Vec<usize>, other: &Side) -> Error {
    side.tree.sort_naturally(&mut files);
    let names = listed(files.iter().map(|&file| text_of(side.tree.name(file))), 5);
    Error::format(format!(
        "of the files for {:?}, these have no partner for {:?}: {names}. Add the partners, name the files by a glob, or \
         pass the list of those to take as labels=.",
        side.name, other.name
    ))
    .in_file(side.tree.path(files[0]))
}

/// The same place in each of several lists of members, in turn.
struct Zipped(Vec<Arc<dyn Members>>);

impl Zipped {
    fn at(&self, index: usize) -> (&dyn Members, usize) {
        (&*self.0[index % self.0.len()], index / self.0.len())
    }
}

impl Members for Zipped {
    fn count(&self) -> usize {
        self.0.len() * self.0[0].count()
    }

    fn has(&self, _: usize) -> bool {
        true
    }

    fn path(&self, index: usize) -> PathBuf {
        self.at(index).0.path(self.at(index).1)
    }

    fn region(&self, index: usize, expected: u64, cx: &mut Context) -> Result<Region> {
        self.at(index).0.region(self.at(index).1, expected, cx)
    }

    fn fingerprint(&self, fingerprint: &mut Fingerprint) -> Result<()> {
        self.0.iter().try_for_each(|members| members.fingerprint(fingerprint))
    }

    fn byte_ranges<'a>(&'a self, index: usize, ahead: &mut Ahead<'a>) {
        self.at(index).0.byte_ranges(self.at(index).1, ahead);
    }

    fn block(&self, index: usize) -> Option<Block> {
        self.at(index).0.block(self.at(index).1)
    }

    fn archive_len(&self, index: usize) -> Option<usize> {
        self.at(index).0.archive_len(self.at(index).1)
    }
}

/// Leaves out of each side the files of another that lies wholly within it, as `*_mask.png` does within `*.png`.
fn separate(sides: &mut [Side]) {
    let paths: Vec<HashSet<_>> =
        sides.iter().map(|side| side.files.iter().map(|&file| side.tree.path(file)).collect()).collect();
    for (side, own) in sides.iter_mut().zip(&paths) {
        let inner: Vec<_> = paths.iter().filter(|other| other.len() < own.len() && other.is_subset(own)).collect();
        let kept: Vec<_> = side
            .files
            .iter()
            .copied()
            .filter(|&file| !inner.iter().any(|other| other.contains(&side.tree.path(file))))
            .collect();
        side.files = if kept.is_empty() { std::mem::take(&mut side.files) } else { kept };
    }
}

/// For each side, its file for each of `leads`. Unless the user has picked those, no file may be left over.
fn partners(sides: &[Side], leads: &[usize]) -> Result<Vec<Vec<usize>>> {
    let keys = keys(sides)?;
    let key_of: HashMap<_, _> = keys[0].iter().map(|(key, &file)| (file, key)).collect();
    let of_side = |(side, own): (&Side, &HashMap<String, usize>)| {
        let single: Vec<_> = leads.iter().copied().filter(|lead| !own.contains_key(key_of[lead])).collect();
        let spare: Vec<_> = own.iter().filter(|(key, _)| !keys[0].contains_key(*key)).map(|(_, &file)| file).collect();
        match (single.is_empty(), spare.is_empty() || leads.len() < keys[0].len()) {
            (false, _) => Err(unpaired(&sides[0], single, side)),
            (_, false) => Err(unpaired(side, spare, &sides[0])),
            _ => Ok(leads.iter().map(|lead| own[key_of[lead]]).collect()),
        }
    };
    sides.iter().zip(&keys).map(of_side).collect()
}

pub fn open(fields: &[(String, Location)], request: &Request) -> Result<Opened> {
    if fields.is_empty() || request.format.is_some() || request.read.root.is_some() || request.read.unit.is_some() {
        return Err(Error::usage(
            "a dict as the source needs a path for each field, and takes no format=, root= or rows=.",
        ));
    }
    let mut request = request.clone();
    request.labels = if request.labels.is_given() { request.labels } else { Labels::Ignore };
    if request.classes == Classes::Sorted && !request.labels.is_given() {
        request.classes = Classes::Ignore;
    }
    let places = fields.iter().map(|(_, path)| Place::find(path, &request)).collect::<Result<Vec<_>>>()?;
    let list = |place| match place {
        &Place::Loose(_) => Ok(None),
        Place::Packed(unread, _) => unread.list(None, &request).map(Some),
    };
    let listings: Vec<Option<ArchiveTree>> = places.iter().map(list).collect::<Result<_>>()?;
    let (mut sides, mut ledgers) = (Vec::new(), Vec::new());
    for (((name, path), place), listing) in fields.iter().zip(&places).zip(&listings) {
        let (tree, inner): (&dyn Tree, &str) = match (place, listing) {
            (Place::Packed(_, inner), Some(tree)) => (tree, inner),
            (Place::Loose(folder), _) => (&**folder, ""),
            _ => unreachable!("archives are listed"),
        };
        let mut ledger = Ledger::new(tree);
        sides.push(Side::new(name, tree, inner, &mut ledger).map_err(|error| error.in_file(path))?);
        ledgers.push(ledger);
    }
    separate(&mut sides);

    let mut leads = sides[0].files.clone();
    sides[0].tree.sort_naturally(&mut leads);
    let (labelled, _) = labelled(&mut leads, &request, &mut ledgers[0])?;
    let files = partners(&sides, &leads)?;
    let role = |side: &Side| {
        let is_mask = [Word::Mask, Word::Truth, Word::Depth].iter().any(|word| word.is_in(side.name));
        Role { is_mask, ..Role::new(side.name, side.encoding) }
    };
    let mut plan = Plan::new(Format::Folder, sides.iter().map(role).collect());
    plan.classes = labelled.classes;
    let example =
        listed(sides.iter().zip(&files).filter_map(|(side, files)| Some(text_of(side.tree.name(*files.first()?)))), 8);
    plan.account.readings.push(format!("a sample for each set of files whose paths vary alike, such as {example}"));
    for ((mut ledger, files), side) in ledgers.into_iter().zip(&files).zip(&sides) {
        ledger.take(files.iter().copied());
        ledger.leave_out(side.files.iter().copied(), "the other files of a sample that is left out");
        plan.account.add(ledger.close());
    }

    let table = |((place, listing), files): ((&Place, &Option<ArchiveTree>), &Vec<usize>)| match (place, listing) {
        (Place::Packed(unread, _), Some(tree)) => unread.table(tree, files.iter().copied().map(Some)),
        _ => Vec::new(),
    };
    let tables: Vec<_> = places.iter().zip(&listings).zip(&files).map(table).collect();
    drop(listings);
    let (mut members, mut compressed) = (Vec::<Arc<dyn Members>>::new(), CompressedSize::default());
    for ((place, table), files) in places.into_iter().zip(tables).zip(files) {
        members.push(match place {
            Place::Packed(unread, _) => {
                compressed = compressed.then(unread.compressed());
                unread.members(Region::passing(table))
            }
            Place::Loose(folder) => {
                let names = files.into_iter().map(|file| folder.full_name(file)).collect();
                Arc::new(FileList::open(folder.root().clone(), names, request.read.mode)?)
            }
        });
    }
    let how = (Format::Folder, "each file of a sample is opened and read", compressed);
    plan.assemble(Arc::new(Zipped(members)), labelled.columns, how, &request)
}
