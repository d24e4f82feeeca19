//! Which files of a tree are its samples.

use std::collections::{BTreeMap, HashSet};

use forebay_core::{Error, Result, listed};

use super::keys::{self, Grouped};
use super::{Container, Tree};
use crate::paths::{is_for_people, split_extension, split_folder};
use crate::{Format, Options};

/// Extensions of files that are never samples by themselves, so that they need no look.
const NOTES: [&str; 12] = ["txt", "csv", "tsv", "json", "jsonl", "md", "xml", "yaml", "yml", "py", "html", "log"];
/// Pictures that `ImageFolder` passes over as well. Leaving them out is worth a warning.
const OTHER_PICTURES: [&str; 7] = ["gif", "avif", "heic", "heif", "jxl", "jp2", "svg"];

fn is_one_of(extension: &[u8], list: &[&str]) -> bool {
    list.iter().any(|known| known.as_bytes() == extension)
}

/// The files that hold a tree's samples.
pub enum Family {
    /// Files of one format, each of which is a sample or a shard.
    Files(Format, Vec<usize>),
    /// Files that share keys.
    Grouped(Grouped),
}

/// A tree's files, by what they are.
#[derive(Default)]
struct Sorted {
    families: BTreeMap<Format, Vec<usize>>,
    others: Vec<usize>,
    /// What to say of those that are left out.
    warnings: Vec<String>,
}

impl Sorted {
    /// A few archives or tables among many samples are not the dataset.
    fn leave_out_packed(&mut self, tree: &dyn Tree) {
        for (format, files) in self.families.extract_if(.., |format, _| format.is_packed()) {
            let (count, first) = (files.len(), tree.path(files[0]));
            let advice = match tree.container() {
                Container::Disk => format!("format=\"{format}\" opens them"),
                _ => "Unpack the archive to open them".to_owned(),
            };
            self.warnings.push(format!("{count} {format} files are left out, such as {}. {advice}.", first.display()));
            self.others.extend(files);
        }
    }
}

pub fn choose(tree: &dyn Tree, options: &Options, warnings: &mut Vec<String>) -> Result<Family> {
    let on_disk = tree.container() == Container::Disk;
    // What the user said of the archives says nothing of their members.
    let told = options.format.filter(|format| on_disk || !format.is_archive());
    let mut sorted = sort(tree, options)?;
    if let Some(recordings) = take_recordings(tree, &mut sorted, told)? {
        return Ok(recordings);
    }
    let (packed, loose): (Vec<_>, Vec<_>) = sorted.families.iter().partition(|(format, _)| format.is_packed());
    let most = |families: &[(&Format, &Vec<usize>)]| families.iter().map(|(_, files)| files.len()).max().unwrap_or(0);
    let (most_packed, most_loose) = (most(&packed), most(&loose));
    let archives = packed.iter().filter(|(format, _)| format.is_archive()).max_by_key(|(_, files)| files.len());
    let archives = archives.filter(|(_, files)| on_disk && files.len() >= most_loose).map(|(format, _)| **format);
    let told = match told {
        Some(Format::WebDataset) => archives.or(told),
        Some(Format::Folder) if !sorted.families.contains_key(&Format::Folder) => None,
        told => told,
    };
    let holds_shards = on_disk && most_packed >= most_loose.max(1);
    if told.is_none() && !holds_shards {
        sorted.leave_out_packed(tree);
    }

    // An archive of files that have no format of their own still has a sample for each key.
    let must_group =
        told == Some(Format::WebDataset) || (!on_disk && sorted.families.is_empty() && !options.describes_bytes());
    let may_group = options.format.is_none() || (!on_disk && options.format.is_some_and(Format::is_archive));
    let has_suffixes = || {
        sorted.others.len() > 1 - usize::from(!on_disk)
            || sorted.families.len() > 1
            || (0..tree.count()).any(|file| split_folder(split_extension(tree.name(file)).0).1.contains(&b'.'))
    };
    if (must_group || (may_group && !holds_shards && options.rows.is_none() && has_suffixes()))
        && let Some(grouped) = keys::group(tree, must_group)?
    {
        if tree.container() == Container::Archive(Format::Tar) && options.format.is_none() {
            keys::refuse_repeated_keys(tree, &grouped)?;
        }
        return Ok(Family::Grouped(grouped));
    }
    if told == Some(Format::WebDataset) {
        return Err(Error::format("no suffix recurs among the files here. Leave out format= to see what there is."));
    }

    let Sorted { mut families, others, warnings: left_out } = sorted;
    warnings.extend(left_out);
    let headerless = options.describes_bytes() && (families.is_empty() || families.contains_key(&Format::Bin));
    let format = match told.or(headerless.then_some(Format::Bin)) {
        Some(format) => format,
        None => only(tree, &families, &others)?,
    };
    Ok(Family::Files(format, files_of(format, tree, families.remove(&format), &others)?))
}

/// The files to read as `format`: those `recognised` as such, and any `others` that must not be passed over.
fn files_of(format: Format, tree: &dyn Tree, recognised: Option<Vec<usize>>, others: &[usize]) -> Result<Vec<usize>> {
    let is_note = |&file: &usize| is_one_of(&split_extension(tree.name(file)).1.to_ascii_lowercase(), &NOTES);
    let mut files = recognised.unwrap_or_else(|| others.iter().copied().filter(|file| !is_note(file)).collect());
    if format.is_packed() {
        // A shard that is too damaged to be recognised must fail, not vanish.
        let pattern =
            |&file: &usize| tree.name(file).iter().filter(|byte| !byte.is_ascii_digit()).copied().collect::<Vec<_>>();
        let patterns: HashSet<_> = files.iter().map(pattern).collect();
        files.extend(others.iter().filter(|file| patterns.contains(&pattern(file))));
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

/// The recordings, if they are the samples. Otherwise they count as other files.
fn take_recordings(tree: &dyn Tree, sorted: &mut Sorted, told: Option<Format>) -> Result<Option<Family>> {
    let mut recordings: BTreeMap<_, _> = sorted.families.extract_if(.., |format, _| format.is_recording()).collect();
    let count: usize = recordings.values().map(Vec::len).sum();
    // A BIDS dataset can have any number of stimuli and results beside them.
    let is_bids = || (0..tree.count()).any(|file| tree.name(file) == b"dataset_description.json");
    let are_most = || count > 0 && (sorted.families.values().all(|files| files.len() < count) || is_bids());
    let (on_disk, is_told) = (tree.container() == Container::Disk, told.is_some_and(Format::is_recording));
    if is_told && !on_disk {
        return Err(Error::format("recordings are not read from an archive. Unpack it first."));
    }
    if !on_disk || !told.map_or_else(are_most, Format::is_recording) {
        for (format, files) in recordings {
            let (count, first) = (files.len(), tree.path(files[0]));
            let warning = format!(
                "{count} recordings are left out, such as {}. format=\"{format}\" opens them.",
                first.display()
            );
            sorted.warnings.extend((on_disk && told.is_none()).then_some(warning));
            sorted.others.extend(files);
        }
        return Ok(None);
    }
    let told = told.map(|format| if format == Format::Tuh { Format::Edf } else { format });
    if tree.is_listed() {
        // A shell's `*` also lists the other files of a BrainVision recording, and tables.
        let is_companion = |&file: &usize| {
            let extension = split_extension(tree.name(file)).1.to_ascii_lowercase();
            is_one_of(&extension, &NOTES)
                || (recordings.contains_key(&Format::BrainVision) && is_one_of(&extension, &["eeg", "dat", "vmrk"]))
        };
        let files: Vec<_> = (0..tree.count()).filter(|file| !is_companion(file)).collect();
        recordings = [(told.or(recordings.keys().next().copied()).unwrap_or(Format::Edf), files)].into();
    }
    let format = told.map_or_else(|| only(tree, &recordings, &[]), Ok)?;
    let mut files = recordings.remove(&format).filter(|files| !files.is_empty()).ok_or_else(|| none_of(format))?;
    files.sort_unstable();
    Ok(Some(Family::Files(format, files)))
}

fn none_of(format: Format) -> Error {
    Error::format(format!("there is no {format} file here. Leave out format= to see what there is."))
}

fn sort(tree: &dyn Tree, options: &Options) -> Result<Sorted> {
    let mut by_extension = BTreeMap::<Vec<u8>, Vec<usize>>::new();
    for file in (0..tree.count()).filter(|&file| !tree.is_beside(file) && !is_bookkeeping(tree.name(file))) {
        by_extension.entry(split_extension(tree.name(file)).1.to_ascii_lowercase()).or_default().push(file);
    }
    // A file that cannot be looked at may be a sample, or a link to a whole class.
    let content = |file| match tree.peek(file) {
        Err(_) if is_for_people(tree.name(file)) => Ok(None),
        bytes => Format::of_content(&bytes?),
    };
    let is_packed_fif = |&file: &usize| tree.name(file).to_ascii_lowercase().ends_with(b".fif.gz");
    let Sorted { mut families, mut others, mut warnings } = Sorted::default();
    for (extension, files) in by_extension {
        let format = match Format::of_extension(&extension) {
            Some(Format::Bin) if !options.describes_bytes() && options.format != Some(Format::Bin) => {
                content(files[0])?.or(Some(Format::Bin))
            }
            Some(format) => Some(format),
            None if is_one_of(&extension, &NOTES) => None,
            None if is_one_of(&extension, &OTHER_PICTURES) && !tree.is_listed() => {
                let (count, first) = (files.len(), tree.path(files[0]));
                let extension = String::from_utf8_lossy(&extension);
                warnings.push(format!("{count} .{extension} files are left out, such as {}.", first.display()));
                None
            }
            // Each may be anything, and one that is a damaged recording must fail, not vanish.
            None if extension == b"gz" && files.iter().any(is_packed_fif) => {
                let (fif, rest): (Vec<_>, Vec<_>) = files.into_iter().partition(is_packed_fif);
                families.entry(Format::Fif).or_default().extend(fif);
                others.extend(rest);
                continue;
            }
            None if extension.is_empty() => {
                for file in files {
                    content(file)?.map_or(&mut others, |format| families.entry(format).or_default()).push(file);
                }
                continue;
            }
            None => files.iter().take(3).find_map(|&file| content(file).transpose()).transpose()?,
        };
        format.map_or(&mut others, |format| families.entry(format).or_default()).extend(files);
    }
    Ok(Sorted { families, others, warnings })
}

/// Whether a file is one that LMDB or Spark keeps beside the data, and that looks like it.
fn is_bookkeeping(name: &[u8]) -> bool {
    let own = split_folder(name).1;
    matches!(own, b"lock.mdb" | b"_metadata" | b"_common_metadata" | b"_SUCCESS")
        || own.ends_with(b"-lock")
        || name.split(|&byte| byte == b'/').any(|part| matches!(part, b"_temporary" | b"_delta_log" | b"_change_data"))
}

/// The one family that there is.
fn only(tree: &dyn Tree, families: &BTreeMap<Format, Vec<usize>>, others: &[usize]) -> Result<Format> {
    match families.keys().collect::<Vec<_>>()[..] {
        [&format] => Ok(format),
        [] if others.is_empty() => Err(Error::format("there are no files here. Check the path.")),
        [] => {
            let names = listed(others.iter().map(|&file| String::from_utf8_lossy(tree.name(file))), 3);
            Err(Error::format(format!(
                "there are no pictures, tensor files, recordings or shards here, only {names}. For headerless numbers, pass dtype= \
                 and shape=; for the files as they are, format=\"webdataset\"."
            )))
        }
        _ => {
            let calls = families.iter().map(|(format, files)| {
                let (count, first) = (files.len(), String::from_utf8_lossy(tree.name(files[0])));
                format!("\n  fb.open(source, format=\"{format}\")  # {count} files, such as {first}")
            });
            Err(Error::format(format!("this can be read in several ways. Choose one:{}", calls.collect::<String>())))
        }
    }
}
