//! Finding the images of a YOLO dataset, and the label file of each.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use forebay_core::storage::{FileList, Location};
use forebay_core::words::Word;
use forebay_core::{Error, Result, listed};

use super::description::{Description, is_list_of_names, is_yaml};
use super::numbers;
use crate::formats::Format;
use crate::layouts::annotated::{Sidecars, choose_split, insert_once, key_of, roles};
use crate::layouts::{Built, Evidence, Inventory, Labels, Ledger, Plan, Planned, Reading, Request};
use crate::listing::{Folder, Sources, Tree};
use crate::parts::opened::Opened;
use crate::wire::names::{is_for_people, natural, split_extension, text_of};
use crate::wire::text;

/// Whether text files are YOLO's is seen from this many.
const LOOKS: usize = 32;

/// Where the last folder called `word` begins in `name`.
fn folder_in(name: &[u8], word: &str) -> Option<usize> {
    let is_there = |&at: &usize| {
        (at == 0 || name[at - 1] == b'/')
            && name[at..]
                .split_at_checked(word.len())
                .is_some_and(|(own, rest)| own.eq_ignore_ascii_case(word.as_bytes()) && rest.starts_with(b"/"))
    };
    (0..name.len()).rfind(is_there)
}

/// What an image and its label file share: the name without the extension, and without the folder `word`.
fn key(name: &[u8], word: &str) -> String {
    key_of(&folder_in(name, word).map_or(name.to_vec(), |at| [&name[..at], &name[at + word.len() + 1..]].concat()))
}

fn is_image(name: &[u8]) -> bool {
    Format::of_extension(split_extension(name).1) == Some(Format::Folder)
}

fn is_label(name: &[u8]) -> bool {
    split_extension(name).1.eq_ignore_ascii_case(b"txt") && !is_list_of_names(Path::new(OsStr::from_bytes(name)))
}

/// Whether a label file that no image has is one all the same, and no note or list.
fn is_stray(name: &[u8]) -> bool {
    let stem = text_of(split_extension(crate::wire::names::split_folder(name).1).0);
    folder_in(name, "labels").is_some() && !is_for_people(name) && !Word::Split.is(&stem)
}

/// Each image with its label file, and then the label files that have none. A file is its shard and its name.
fn pair<'a>(
    images: &[usize],
    labels: &[usize],
    file: impl Fn(usize) -> (usize, &'a [u8]),
) -> Result<Vec<[Option<usize>; 2]>> {
    let (mut by_key, name) = (BTreeMap::new(), |own| text_of(file(own).1));
    labels
        .iter()
        .try_for_each(|&own| insert_once(&mut by_key, (file(own).0, key(file(own).1, "labels")), own, name))?;
    let label_of = |image| by_key.get(&(file(image).0, key(file(image).1, "images"))).copied();
    let mut pairs: Vec<_> = images.iter().map(|&image| [Some(image), label_of(image)]).collect();
    let mut owners = BTreeMap::new();
    pairs
        .iter()
        .filter_map(|&[image, label]| label.zip(image))
        .try_for_each(|(label, image)| insert_once(&mut owners, label, image, name))?;
    pairs.extend(
        by_key
            .values()
            .filter(|&own| !owners.contains_key(own) && is_stray(file(*own).1))
            .map(|&own| [None, Some(own)]),
    );
    Ok(pairs)
}

fn is_split(own: &str, told: &str) -> bool {
    let short = |name: &str| {
        if name.to_lowercase().starts_with("val") && Word::Split.is(name) {
            "val".to_owned()
        } else {
            name.to_lowercase()
        }
    };
    short(own) == short(told)
}

/// The split that the folder above or below `images` or `labels` names.
fn split_of(name: &[u8]) -> Option<String> {
    let at = folder_in(name, "images").or_else(|| folder_in(name, "labels")).unwrap_or(0);
    let below = name[at..].split(|&byte| byte == b'/').rev().skip(1).collect::<Vec<_>>();
    let above = name[..at].rsplit(|&byte| byte == b'/').nth(1);
    below.into_iter().rev().take(2).chain(above).map(text_of).find(|folder| Word::Split.is_in(folder))
}

/// A folder or an archive of `images` and `labels`.
pub fn in_listing<'a>(inventory: &'a Inventory<'a>) -> Result<Vec<Reading<'a>>> {
    let (tree, request) = (inventory.tree, inventory.request);
    let is_told = request.format == Some(Format::Yolo);
    let (Some(images), true) =
        (inventory.by_format.get(&Format::Folder), is_told || inventory.may_group() && request.labels == Labels::Find)
    else {
        return Ok(Vec::new());
    };
    // Unless the user says so, text beside an image is a caption.
    let is_in = |file, word| is_told || folder_in(tree.name(file), word).is_some();
    let mut labels: Vec<_> =
        inventory.others.iter().copied().filter(|&file| is_label(tree.name(file)) && is_in(file, "labels")).collect();
    let mut shown = false;
    // The files of images without objects are empty, and show nothing.
    let texts = labels.iter().map(|&file| Ok(encoding_rs::UTF_8.decode(&tree.peek(file)?.head(4096)?).0.into_owned()));
    for text in
        texts.filter(|text: &Result<String>| !text.as_ref().is_ok_and(|text| text.trim().is_empty())).take(LOOKS)
    {
        shown |= text?.lines().any(|line| numbers(line).is_some_and(|(_, coordinates)| coordinates.len() >= 4));
    }
    if !(shown || is_told) {
        return Ok(Vec::new());
    }
    let mut images: Vec<_> = images.iter().copied().filter(|&file| is_in(file, "images")).collect();
    let keys: BTreeSet<_> = labels.iter().map(|&file| key(tree.name(file), "labels")).collect();
    if !images.iter().any(|&file| keys.contains(&key(tree.name(file), "images"))) {
        return Ok(Vec::new());
    }
    let build = move |ledger: &mut Ledger| {
        let splits: BTreeSet<_> = images.iter().filter_map(|&file| split_of(tree.name(file))).collect();
        let all = "\n  fb.open(source, root=\".\")  # all together";
        match request.split.as_deref() {
            None if splits.len() > 1 => return Err(choose_split("it has several splits", splits.iter(), all)),
            None | Some(".") => {}
            Some(told) if !splits.iter().any(|own| is_split(own, told)) => {
                return Err(choose_split(&format!("it has no split {told:?}"), splits.iter(), all));
            }
            Some(told) => {
                let is_other = |file: &mut usize| !split_of(tree.name(*file)).is_some_and(|own| is_split(&own, told));
                ledger
                    .leave_out(images.extract_if(.., is_other).chain(labels.extract_if(.., is_other)), "another split");
            }
        }
        tree.sort_naturally(&mut images);
        let files = pair(&images, &labels, |file| (tree.shard(file), tree.name(file)))?.concat();
        ledger.take(files.iter().flatten().copied());
        let (image, label) = (images[0], labels.first().copied().unwrap_or(images[0]));
        let top = tree.path_of(image, &tree.name(image)[..folder_in(tree.name(image), "images").unwrap_or(0)]);
        let description = Description::find(tree.places(), [tree.path(label).with_file_name(""), top])?;
        ledger.take_paths(&description.file.iter().map(Into::into).collect());
        Ok(Built::Files(Planned {
            plan: Plan::annotated(Format::Yolo, roles(), Sidecars::Yolo(description)),
            files,
            columns: Vec::new(),
        }))
    };
    let sample = "a sample for each image, with the objects in the label file of its name".to_owned();
    Ok(vec![Reading {
        evidence: Evidence::Annotations,
        sample,
        choice: Some("format=\"yolo\"".to_owned()),
        build: Box::new(build),
    }])
}

/// Where a path of a description leads. Exports keep the paths of the machine that made them, or one `..` too many.
fn resolve(yaml: &Location, description: &Description, path: &str) -> Result<Location> {
    let (folder, start) = (yaml.folder(), description.path.as_deref().unwrap_or(""));
    let parts: Vec<_> = path.split('/').collect();
    let ends = (0..parts.len())
        .take_while(|&skipped| skipped + 2 <= parts.len() || parts[..skipped].iter().all(|&part| part == ".."));
    let ends = ends.map(|skipped| folder.join(parts[skipped..].join("/")));
    let last = Path::new(start).file_name().map(|name| folder.join(name).join(path));
    let found = Location::first([folder.join(start).join(path)].into_iter().chain(ends).chain(last), Location::exists)?;
    let found = found.ok_or_else(|| Error::format(format!("{path:?} is not there. Mend that path, or \"path\".")))?;
    let name = found.as_os_str().as_bytes();
    // The slashes that begin a path or end a scheme stay.
    let first = name.iter().position(|&byte| byte == b'/').unwrap_or(0);
    let (start, rest) = name.split_at(first + name[first..].iter().take_while(|&&byte| byte == b'/').count());
    Ok(found.at(OsStr::from_bytes(&[start, &*crate::wire::names::normalised(rest)].concat())))
}

fn files_below(folder: &Location, fits: fn(&[u8]) -> bool) -> Result<Vec<PathBuf>> {
    let tree = Folder::list(&Sources::expand(std::slice::from_ref(folder), false)?)?;
    let mut paths: Vec<_> =
        (0..tree.count()).filter(|&file| fits(tree.name(file))).map(|file| tree.path(file)).collect();
    paths.sort_by(|a, b| natural(a.as_os_str().as_bytes(), b.as_os_str().as_bytes()));
    Ok(paths)
}

/// The images and the label files that a folder or a list of a split gives.
fn files_of(place: &Location, (yaml, description): (&Location, &Description)) -> Result<[Vec<PathBuf>; 2]> {
    let labels_for = |path: &Path| {
        let name = path.as_os_str().as_bytes();
        let swapped =
            folder_in(name, "images").map_or(name.to_vec(), |at| [&name[..at], b"labels", &name[at + 6..]].concat());
        place.at(OsStr::from_bytes(&swapped))
    };
    if place.is_folder()? {
        let labels =
            Location::first([labels_for(&place.join("")), place.clone(), place.join("labels")], Location::is_folder)?;
        return Ok([files_below(place, is_image)?, labels.map_or(Ok(Vec::new()), |own| files_below(&own, is_label))?]);
    }
    let text = text::decode(&place.read()?).map_err(|error| error.in_file(place))?;
    let (mut images, mut labels) = (Vec::new(), Vec::new());
    for line in text.lines().map(|line| line.trim().replace('\\', "/")).filter(|line| !line.is_empty()) {
        let beside = place.folder().join(line.trim_start_matches("./"));
        let image = if beside.is_file()? { beside } else { resolve(yaml, description, &line).unwrap_or(beside) };
        let label = labels_for(&image).with_extension("txt");
        labels.extend(label.is_file()?.then(|| label.to_path_buf()));
        images.push(image.to_path_buf());
    }
    Ok([images, labels])
}

/// A `data.yaml`.
pub fn declared(sources: &Sources, request: &Request) -> Result<Option<Opened>> {
    let is_free = request.format.is_none_or(|format| format == Format::Yolo);
    let Some(yaml) = sources.alone().filter(|found| !found.is_folder && is_free && is_yaml(&found.path)) else {
        return Ok(None);
    };
    let (yaml, unfit) =
        (&yaml.path, || Error::format("this YAML file has no \"names\" or \"nc\", as YOLO's has. Add the classes."));
    let description = Description::parse(&yaml.read()?, yaml)?.ok_or_else(unfit)?;
    let splits = &description.splits;
    let (split, places) = match &request.read.root {
        _ if splits.is_empty() => {
            return Err(Error::format("it names no images. Add a line such as \"train: images/train\"."));
        }
        None => splits.iter().next().filter(|_| splits.len() == 1).ok_or("it has several splits".to_owned()),
        Some(told) => splits.iter().find(|(own, _)| is_split(own, told)).ok_or(format!("it has no split {told:?}")),
    }
    .map_err(|problem| choose_split(&problem, splits.keys(), ""))?;
    let (mut images, mut labels) = (Vec::new(), Vec::new());
    for path in places {
        let [own_images, own_labels] = files_of(&resolve(yaml, &description, path)?, (yaml, &description))?;
        images.extend(own_images);
        labels.extend(own_labels);
    }
    if images.is_empty() {
        return Err(Error::format(format!("there is no image in {}. Mend that path.", listed(places, 3))));
    }
    labels.sort_unstable();
    labels.dedup();
    let (count, paths) = (images.len(), [images, labels].concat());
    let (name, all) = (|file: usize| paths[file].as_os_str().as_bytes(), (0..paths.len()).collect::<Vec<_>>());
    let files = pair(&all[..count], &all[count..], |file| (0, name(file)))?.concat();
    let root = yaml.top();
    let below = |file: usize| paths[file].strip_prefix(&root).unwrap_or(&paths[file]).as_os_str().as_bytes();
    let names = files.iter().map(|file| file.map_or(&[][..], below)).collect();
    let reading =
        format!("a sample for each image of the split {split:?}, with the objects in the label file of its name");
    let mut plan = Plan::annotated(Format::Yolo, roles(), Sidecars::Yolo(description));
    (plan.account.readings, plan.account.used) = (vec![reading], files.iter().flatten().count() + 1);
    plan.assemble_loose(FileList::open(root, names, request.read.mode)?, Vec::new(), request).map(Some)
}
