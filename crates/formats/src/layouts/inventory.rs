//! The files of a tree, by what they are.

use std::collections::{BTreeMap, HashSet};

use forebay_core::{Error, Result, guarded, listed};

use super::{Ledger, Request};
use crate::formats::Format;
use crate::listing::{Folder, Tree};
use crate::parts::options::Unit;
use crate::parts::spec::Reader;
use crate::wire::names::{is_for_people, split_extension, split_folder, text_of};

/// Extensions of files that are never samples by themselves, so that they need no look.
const NOTES: [&str; 12] = ["txt", "csv", "tsv", "json", "jsonl", "md", "xml", "yaml", "yml", "py", "html", "log"];
/// Images that `ImageFolder` passes over as well. Leaving them out is worth a warning.
const OTHER_IMAGES: [&str; 7] = ["gif", "avif", "heic", "heif", "jxl", "jp2", "svg"];

/// Files of one kind are few if another has this many times as many.
const FEW: usize = 8;

fn is_one_of(extension: &[u8], list: &[&str]) -> bool {
    list.iter().any(|known| known.as_bytes().eq_ignore_ascii_case(extension))
}

pub struct Inventory<'a> {
    pub tree: &'a dyn Tree,
    /// The tree, unless it is of archives.
    pub folder: Option<&'a Folder>,
    pub request: &'a Request,
    /// The format that the user asks for among these files.
    pub told: Option<Format>,
    pub by_format: BTreeMap<Format, Vec<usize>>,
    pub others: Vec<usize>,
    /// Images that are not read.
    unread: Vec<usize>,
}

impl<'a> Inventory<'a> {
    pub fn take(tree: &'a dyn Tree, folder: Option<&'a Folder>, request: &'a Request) -> Result<Self> {
        let (by_format, others, unread) = Default::default();
        let mut this = Self { tree, folder, request, told: None, by_format, others, unread };
        this.sort()?;
        this.set_aside_few();
        let has_primary = this.by_format.keys().any(|format| !format.spec().is_secondary);
        let is_aside = |format: &Format| match folder {
            _ if request.format == Some(*format) && !format.is_recording() => false,
            None => format.spec().is_secondary || format.is_recording(),
            Some(_) => format.spec().is_secondary && has_primary,
        };
        this.others.extend(this.by_format.extract_if(.., |format, _| is_aside(format)).flat_map(|(_, files)| files));

        let archives =
            this.by_format.iter().filter(|(format, _)| format.is_archive()).max_by_key(|(_, files)| files.len());
        let archives = archives.filter(|(_, files)| folder.is_some() && files.len() >= this.most(false));
        let has_loose = this.most(false) > 0
            || (folder.is_some() && !this.by_format.keys().all(|format| format.spec().is_secondary));
        this.told = match request.format {
            // What the user said of the archives says nothing of their members.
            Some(format) if folder.is_none() && format.is_archive() => None,
            Some(Format::WebDataset | Format::Yolo | Format::Voc) => {
                archives.map(|(format, _)| *format).or(request.format)
            }
            Some(Format::Folder) if !this.by_format.contains_key(&Format::Folder) => None,
            None if request.read.describes_bytes() && (!has_loose || this.by_format.contains_key(&Format::Bin)) => {
                Some(Format::Bin)
            }
            told => told,
        };
        Ok(this)
    }

    /// A few covers among sounds, or a few sounds among samples of another kind, are no samples.
    fn set_aside_few(&mut self) {
        let count = |format| self.by_format.get(&format).map_or(0, Vec::len);
        let (sounds, images) = (count(Format::Audio), count(Format::Folder));
        let few = match self.request.format {
            None if images * FEW <= sounds => Format::Folder,
            None if sounds * FEW <= self.most(false) => Format::Audio,
            _ => return,
        };
        self.others.extend(self.by_format.remove(&few).into_iter().flatten());
    }

    fn sort(&mut self) -> Result<()> {
        let (tree, request, mut by_extension) = (self.tree, self.request, BTreeMap::<Vec<u8>, Vec<usize>>::new());
        for file in (0..tree.count()).filter(|&file| !tree.is_beside(file) && !is_bookkeeping(tree.name(file))) {
            by_extension.entry(split_extension(tree.name(file)).1.to_ascii_lowercase()).or_default().push(file);
        }
        // A file that cannot be looked at may be a sample, or a link to a whole class.
        let content = |file| match tree.peek(file) {
            Err(_) if is_for_people(tree.name(file)) => Ok(None),
            bytes => Format::of_content(&bytes?),
        };
        // One that is a damaged recording must fail, not vanish.
        let within_gzip = |&file: &usize| {
            let inner = split_extension(split_extension(tree.name(file)).0).1;
            let format = if inner == b"json" { Some(Format::Jsonl) } else { Format::of_extension(inner) };
            format.filter(|&format| {
                matches!(format, Format::Jsonl | Format::Mds) || format.spec().may_be_gzipped && format.is_recording()
            })
        };
        for (extension, files) in by_extension {
            let format = match Format::of_extension(&extension) {
                Some(Format::Bin) if !request.read.describes_bytes() && request.format != Some(Format::Bin) => {
                    content(files[0])?.or(Some(Format::Bin))
                }
                Some(format) => Some(format),
                None if is_one_of(&extension, &NOTES) => None,
                None if is_one_of(&extension, &OTHER_IMAGES) && !tree.is_listed() => {
                    self.unread.extend(&files);
                    None
                }
                None if matches!(&*extension, b"gz" | b"zst" | b"zstd")
                    && files.iter().any(|file| within_gzip(file).is_some()) =>
                {
                    files.iter().for_each(|file| self.files(within_gzip(file)).push(*file));
                    continue;
                }
                None if extension.is_empty() => {
                    files.into_iter().try_for_each(|file| content(file).map(|format| self.files(format).push(file)))?;
                    continue;
                }
                None => files.iter().take(3).find_map(|&file| content(file).transpose()).transpose()?,
            };
            self.files(format).extend(files);
        }
        // The other half of a pair is read with the first.
        let stem = |file: usize| (tree.shard(file), split_extension(tree.name(file)).0);
        let paired = self.by_format.iter().filter(|(format, _)| format.spec().companion.is_some());
        let stems: HashSet<_> = paired.flat_map(|(_, files)| files).map(|&file| stem(file)).collect();
        if !stems.is_empty() {
            self.files(Some(Format::Bin)).retain(|&file| !stems.contains(&stem(file)));
            self.by_format.retain(|_, files| !files.is_empty());
        }
        Ok(())
    }

    fn files(&mut self, format: Option<Format>) -> &mut Vec<usize> {
        format.map_or(&mut self.others, |format| self.by_format.entry(format).or_default())
    }

    /// The most files of one format that is `packed`, or that is not.
    pub fn most(&self, packed: bool) -> usize {
        let fitting =
            self.by_format.iter().filter(|(format, _)| format.is_packed() == packed && !format.is_recording());
        fitting.map(|(_, files)| files.len()).max().unwrap_or(0)
    }

    pub fn is_note(&self, file: usize) -> bool {
        is_one_of(split_extension(self.tree.name(file)).1, &NOTES)
    }

    /// Whether the user has left it open how files are grouped into samples.
    pub fn may_group(&self) -> bool {
        self.request.read.unit.is_none()
            && self.request.format.is_none_or(|own| self.folder.is_none() && own.is_archive())
    }

    /// The formats that `fit` among those that are there or asked for, each with the files to read as that.
    pub fn candidates(&self, fits: impl Fn(Format) -> bool) -> Result<Vec<(Format, Vec<usize>)>> {
        let formats: Vec<_> = self.told.map_or_else(|| self.by_format.keys().copied().collect(), |told| vec![told]);
        formats.into_iter().filter(|&format| fits(format)).map(|format| Ok((format, self.files_of(format)?))).collect()
    }

    /// The files that are recognised as `format`, and any others that must not be passed over.
    fn files_of(&self, format: Format) -> Result<Vec<usize>> {
        let (tree, others) = (self.tree, self.others.iter().copied());
        let recognised = self.by_format.get(&format).cloned();
        let mut files = recognised.unwrap_or_else(|| others.clone().filter(|&file| !self.is_note(file)).collect());
        if format.is_packed() {
            // A shard that is too damaged to be recognised must fail, not vanish.
            let pattern = |file| tree.name(file).iter().filter(|byte| !byte.is_ascii_digit()).collect::<Vec<_>>();
            let patterns: HashSet<_> = files.iter().copied().map(pattern).collect();
            files.extend(others.filter(|&file| patterns.contains(&pattern(file))));
        }
        if tree.is_listed() {
            // Each was asked for by name, so none is passed over: one that is no sample fails when it is read.
            files = (0..tree.count()).filter(|&file| !is_bookkeeping(tree.name(file))).collect();
        }
        if files.is_empty() {
            return Err(none_of(format));
        }
        files.sort_unstable();
        files.dedup();
        Ok(files)
    }

    /// What a sample of `files` is, if that is settled.
    pub fn unit(&self, format: Format, files: &[usize]) -> Result<Option<Unit>> {
        Ok(match format.spec().reader {
            Reader::Records(_) | Reader::Archive(_) => Some(Unit::Row),
            Reader::Tensors { unit, .. } if self.folder.is_some() => match self.request.read.unit {
                None => guarded(|| Ok(self.tree.peek(files[0]).map_or(Some(Unit::File), |file| unit(&file))))?,
                told => told,
            },
            _ => Some(Unit::File),
        })
    }

    /// Some words on `files`.
    pub fn describe(&self, files: &[usize]) -> String {
        format!("{} of them, such as {}", files.len(), text_of(self.tree.name(files[0])))
    }

    /// Says what is left out, once the samples are known.
    pub fn settle(&self, ledger: &mut Ledger) {
        let unread: Vec<_> = self.unread.iter().copied().filter(|&file| !ledger.is_settled(file)).collect();
        ledger.leave_out_aloud(&unread, "images of a kind that ImageFolder passes over too", "");
    }

    /// The error for files of which no layout makes anything.
    pub fn nothing(&self) -> Error {
        if let Some(format) = self.told {
            return none_of(format);
        } else if self.others.is_empty() {
            return Error::format("there are no files here. Check the path.");
        }
        let names = listed(self.others.iter().map(|&file| text_of(self.tree.name(file))), 3);
        Error::format(format!(
            "there are no images, sounds, tensor files, recordings or shards here, only {names}. For headerless numbers, pass \
             dtype= and shape=; for the files as they are, format=\"webdataset\"; for the rows of a table, open that."
        ))
    }
}

fn none_of(format: Format) -> Error {
    Error::format(format!("there is no {format} file here. Leave out format= to see what there is."))
}

/// Whether a file is one that LMDB or Spark keeps beside the data, and that looks like it.
fn is_bookkeeping(name: &[u8]) -> bool {
    let own = split_folder(name).1;
    matches!(own, b"lock.mdb" | b"_metadata" | b"_common_metadata" | b"_SUCCESS")
        || own.ends_with(b"-lock")
        || name.split(|&byte| byte == b'/').any(|part| matches!(part, b"_temporary" | b"_delta_log" | b"_change_data"))
}
