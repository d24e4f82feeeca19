//! Which files of a tree are its samples.

use std::collections::{BTreeMap, HashSet};

use forebay_core::{Error, Result, listed};

use super::Tree;
use crate::paths::{split_extension, split_folder};
use crate::{Format, Options};

/// Extensions of files that are never samples by themselves, so that they need no look.
const NOTES: [&str; 12] = ["txt", "csv", "tsv", "json", "jsonl", "md", "xml", "yaml", "yml", "py", "html", "log"];
/// Pictures that `ImageFolder` passes over as well. Leaving them out is worth a warning.
const OTHER_PICTURES: [&str; 7] = ["gif", "avif", "heic", "heif", "jxl", "jp2", "svg"];

fn is_one_of(extension: &[u8], list: &[&str]) -> bool {
    list.iter().any(|known| known.as_bytes() == extension)
}

/// The format of the tree's samples, and the files that hold them.
pub fn choose(tree: &dyn Tree, options: &Options, warnings: &mut Vec<String>) -> Result<(Format, Vec<usize>)> {
    let mut by_extension = BTreeMap::<Vec<u8>, Vec<usize>>::new();
    for file in (0..tree.count()).filter(|&file| !tree.is_beside(file)) {
        by_extension.entry(split_extension(tree.name(file)).1.to_ascii_lowercase()).or_default().push(file);
    }
    let content = |file| tree.peek(file).and_then(|bytes| Format::of_content(&bytes)).ok().flatten();
    let (mut families, mut others) = (BTreeMap::<Format, Vec<usize>>::new(), Vec::new());
    for (extension, files) in by_extension {
        let format = match Format::of_extension(&extension) {
            Some(Format::Bin) if !options.describes_bytes() && options.format != Some(Format::Bin) => {
                content(files[0]).or(Some(Format::Bin))
            }
            Some(format) => Some(format),
            None if is_one_of(&extension, &NOTES) => None,
            None if is_one_of(&extension, &OTHER_PICTURES) && !tree.is_listed() => {
                let (count, first) = (files.len(), tree.path(files[0]));
                let extension = String::from_utf8_lossy(&extension);
                warnings.push(format!("{count} .{extension} files are left out, such as {}.", first.display()));
                None
            }
            None if extension.is_empty() => {
                for file in files {
                    content(file).map_or(&mut others, |format| families.entry(format).or_default()).push(file);
                }
                continue;
            }
            None => files.iter().take(3).find_map(|&file| content(file)),
        };
        format.map_or(&mut others, |format| families.entry(format).or_default()).extend(files);
    }

    let told = options.format.filter(|&format| format != Format::Folder || families.contains_key(&format));
    let headerless = options.describes_bytes() && (families.is_empty() || families.contains_key(&Format::Bin));
    let format = match told.or(headerless.then_some(Format::Bin)) {
        Some(format) => format,
        None => only(tree, &families, &others)?,
    };
    let mut files = match families.remove(&format) {
        Some(files) => files,
        None => {
            let is_note = |&file: &usize| is_one_of(&split_extension(tree.name(file)).1.to_ascii_lowercase(), &NOTES);
            let (notes, unknown) = std::mem::take(&mut others).into_iter().partition(is_note);
            others = notes;
            unknown
        }
    };
    if tree.is_listed() {
        // Each was asked for by name, so none is passed over: one that is no sample fails when it is read.
        files = (0..tree.count()).collect();
    } else if files.is_empty() {
        return Err(Error::format(format!("there is no {format} file here. Leave out format= to see what there is.")));
    } else if options.format.is_none() {
        refuse_companions(tree, format, &files, &others)?;
    }
    files.sort_unstable();
    Ok((format, files))
}

/// The one family that there is.
fn only(tree: &dyn Tree, families: &BTreeMap<Format, Vec<usize>>, others: &[usize]) -> Result<Format> {
    match families.keys().collect::<Vec<_>>()[..] {
        [&format] => Ok(format),
        [] if others.is_empty() => Err(Error::format("there are no files here. Check the path.")),
        [] => {
            let names = listed(others.iter().map(|&file| String::from_utf8_lossy(tree.name(file))), 3);
            Err(Error::format(format!(
                "there are no pictures or tensor files here, only {names}. For headerless numbers, pass dtype= and shape=."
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

/// Samples that each have a caption or a class in a file of the same name are not complete without it.
fn refuse_companions(tree: &dyn Tree, format: Format, files: &[usize], others: &[usize]) -> Result<()> {
    if others.len() < 2 || others.len() * 2 <= files.len() {
        return Ok(());
    }
    let key = |file| {
        let (folder, name) = split_folder(tree.name(file));
        (folder, name.split(|&byte| byte == b'.').next())
    };
    let keys: HashSet<_> = files.iter().map(|&file| key(file)).collect();
    let companions: Vec<_> = others.iter().filter(|&&file| keys.contains(&key(file))).collect();
    if companions.len() < 2 || companions.len() * 2 <= files.len() {
        return Ok(());
    }
    let first = String::from_utf8_lossy(tree.name(*companions[0]));
    Err(Error::format(format!(
        "the samples have companion files, such as {first}, which are not read. \
         To open the samples without them: fb.open(source, format=\"{format}\")"
    )))
}
