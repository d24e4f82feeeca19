//! Finding TuSimple's label files, and the folder that their paths start from.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use forebay_core::storage::{Location, Mode, StoredFile};
use forebay_core::{Error, Result, listed};

use crate::formats::Format;
use crate::layouts::{Labels, Request};
use crate::listing::Found;
use crate::wire::names::{natural, split_extension};
use crate::wire::text::quoted;

/// Where the lists of images and masks are usually kept.
const LIST_FOLDERS: [&str; 3] = ["", "list", "seg_label/list"];
/// A folder with more entries than this is no TuSimple's root.
const MOST_ENTRIES: usize = 1024;

/// Label files of one kind.
pub struct LabelFiles {
    pub paths: Vec<Location>,
    /// Whether they list images and masks, and are not JSON.
    pub are_lists: bool,
    /// The folder that the user named, if one.
    pub folder: Option<Location>,
}

pub fn is_image(word: &str) -> bool {
    Format::of_extension(split_extension(word.as_bytes()).1) == Some(Format::Folder)
}

/// Whether a file is a list, or JSON with lanes. `None` if it is neither.
fn is_list(path: &Location) -> Result<Option<bool>> {
    let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
    if !["json", "jsonl", "txt"].iter().any(|known| extension == *known) || !path.is_file()? {
        return Ok(None);
    }
    let file = StoredFile::open(path, Mode::Lazy)?.region()?;
    let head = file.head(64 << 10)?;
    let text = encoding_rs::UTF_8.decode(&head).0;
    let is_listed = |line: &str| line.split([' ', '\t', ',']).filter(|word| is_image(word)).count() >= 2;
    if text.contains("\"lanes\"") && text.contains("\"h_samples\"") {
        return Ok(Some(false));
    }
    Ok((extension == "txt" && text.lines().find(|line| !line.trim().is_empty()).is_some_and(is_listed)).then_some(true))
}

/// The label files in `folder` whose names `fit`.
fn within(folder: &Location, fit: impl Fn(&str) -> bool, are_lists: bool) -> Result<Vec<Location>> {
    let (entries, mut paths) = (folder.list_some(MOST_ENTRIES)?.unwrap_or_default(), Vec::new());
    for name in entries.iter().filter_map(|(name, _)| name.to_str()).filter(|name| !name.starts_with('.') && fit(name))
    {
        paths.extend((is_list(&folder.join(name))? == Some(are_lists)).then(|| folder.join(name)));
    }
    paths.sort_by(|a, b| natural(a.as_os_str().as_bytes(), b.as_os_str().as_bytes()));
    Ok(paths)
}

fn choose(paths: &[Location]) -> Error {
    let calls = listed(paths.iter().map(|path| format!("\n  fb.open({})", quoted(&**path))), 10).replace(", \n", "\n");
    Error::format(format!("these labels are of different splits. Open each by itself, or some as a list:{calls}"))
}

fn in_folder(folder: &Location, is_told: bool) -> Result<Option<LabelFiles>> {
    let any_name = is_told || folder.join("clips").is_folder()?;
    // The file of tasks has the test frames without their lanes.
    let fit = |name: &str| !name.contains("tasks") && (any_name || name.contains("label"));
    let (mut paths, mut are_lists) = (within(folder, fit, false)?, false);
    let is_test = |path: &&Location| path.file_name().is_some_and(|name| name.as_bytes().starts_with(b"test"));
    if (1..paths.len()).contains(&paths.iter().filter(is_test).count()) || folder.join("train_set/clips").is_folder()? {
        paths.extend(Location::first([folder.join("train_set")], Location::is_folder)?);
        return Err(choose(&paths));
    }
    if paths.is_empty() {
        let lists =
            LIST_FOLDERS.iter().map(|inner| within(&folder.join(inner), |name| name.ends_with("_gt.txt"), true));
        (paths, are_lists) = (lists.collect::<Result<Vec<_>>>()?.concat(), true);
        match paths.iter().find(|path| path.ends_with("train_val_gt.txt")) {
            Some(all) => paths = vec![all.clone()],
            None if paths.len() > 1 => return Err(choose(&paths)),
            None => {}
        }
    }
    Ok((!paths.is_empty()).then(|| LabelFiles { paths, are_lists, folder: Some(folder.clone()) }))
}

/// The label files, if what the user named is TuSimple.
pub fn find(found: &[Found], options: &Request) -> Result<Option<LabelFiles>> {
    let is_told = options.format == Some(Format::TuSimple);
    let files = match (found, &options.labels) {
        _ if (options.format.is_some() || options.files.is_some()) && !is_told => None,
        ([Found { path: folder, is_folder: true }], Labels::File(_)) if let Some(path) = &options.label_file => {
            let files = |are_lists| LabelFiles { paths: vec![path.clone()], are_lists, folder: Some(folder.clone()) };
            is_list(path)?
                .filter(|&is_list| is_told || !is_list || path.as_os_str().as_bytes().ends_with(b"_gt.txt"))
                .map(files)
        }
        ([Found { is_folder: true, .. }], Labels::Ignore | Labels::Json(_)) if !is_told => None,
        ([Found { path, is_folder: true }], _) => in_folder(path, is_told)?,
        _ => {
            let kind =
                is_list(&found[0].path)?.or(is_told.then(|| found[0].path.extension().is_some_and(|end| end == "txt")));
            kind.map(|are_lists| LabelFiles {
                paths: found.iter().map(|found| found.path.clone()).collect(),
                are_lists,
                folder: None,
            })
        }
    };
    if files.is_none() && is_told {
        return Err(Error::format(
            "there is no label_data_*.json or train_val_gt.txt here. Open the label file itself.",
        ));
    }
    Ok(files)
}

impl LabelFiles {
    /// The folder that paths such as `examples` start from, and whether any of them is there.
    pub fn root<'a>(
        &self,
        told: Option<&str>,
        examples: impl Iterator<Item = &'a Path> + Clone,
    ) -> Result<(Location, bool)> {
        let own = self.folder.clone().unwrap_or_else(|| self.paths[0].folder());
        let candidates: Vec<_> = match told {
            Some(root) => vec![own.join(root)],
            None => own
                .ancestors()
                .take(4)
                .map(|above| own.at(above))
                .chain(["test_set", "train_set"].map(|inner| own.join(inner)))
                .collect(),
        };
        let holds = |root: &Location| {
            Ok(Location::first(examples.clone().map(|example| root.join(example)), Location::exists)?.is_some())
        };
        Ok(Location::first(candidates.clone(), holds)?.map_or((candidates[0].clone(), false), |root| (root, true)))
    }
}
