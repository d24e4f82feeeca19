//! A sample is an image and its mask, whose names differ only in words such as `images` and `masks`.

use std::collections::HashMap;

use forebay_core::words::{Word, parts};
use forebay_core::{Error, Result};

use super::keyed::Grouped;
use super::{Built, Evidence, Inventory, Reading, plan};
use crate::formats::Format;
use crate::listing::Tree;
use crate::parts::manifest::CellEncoding;
use crate::parts::members::Role;
use crate::wire::names::{split_extension, split_folder, text_of};

/// Whether there are masks is seen from this many names.
const LOOKS: usize = 2048;

/// The number of words in `name` that say it is a mask, and the words that say neither that nor the opposite.
fn read(name: &[u8]) -> (usize, String) {
    let (name, mut marks) = (String::from_utf8_lossy(split_extension(name).0), 0);
    let is_kept = |word: &&str| {
        let is_mask = Word::Mask.is(word) || Word::Truth.is(word);
        marks += usize::from(is_mask);
        !is_mask && !Word::Image.is(word)
    };
    let key = parts(&name).filter(is_kept).collect::<Vec<_>>().join("/").to_lowercase();
    (marks, key)
}

/// Whether the two can be an image and its mask, and are not of two classes such as `face` and `face_mask`.
fn is_pair(tree: &dyn Tree, image: usize, mask: usize) -> bool {
    let [(own, _), (folder, name)] = [image, mask].map(|file| split_folder(tree.name(file)));
    let own_words = text_of(own);
    own == folder
        || own.is_empty()
        || folder.starts_with(&[own, b"/"].concat())
        || read(name).0 > 0
        || Word::Image.is_in(&own_words)
        || Word::Split.is_in(&own_words)
}

pub fn detect<'a>(inventory: &'a Inventory<'a>) -> Result<Vec<Reading<'a>>> {
    let (tree, mut formats) = (inventory.tree, inventory.by_format.iter());
    let (Some((&format, files)), None) = (formats.next(), formats.next()) else { return Ok(Vec::new()) };
    let encoding = match format {
        _ if !inventory.may_group() || tree.is_listed() => return Ok(Vec::new()),
        Format::Folder => CellEncoding::Image,
        Format::Npy => CellEncoding::Npy,
        _ => return Ok(Vec::new()),
    };
    // An odd step, since images and masks may take turns.
    let mut marks = files.iter().step_by((files.len() / LOOKS) | 1).map(|&file| read(tree.name(file)).0);
    let Some(first) = marks.next().filter(|&first| marks.any(|other| other != first)) else { return Ok(Vec::new()) };

    let (mut by_key, mut least) = (HashMap::<_, Vec<_>>::new(), first);
    for &file in files {
        let (marks, key) = read(tree.name(file));
        least = least.min(marks);
        by_key.entry((tree.shard(file), key)).or_default().push((marks, file));
    }
    let marked = by_key.values().flatten().filter(|(marks, _)| *marks > least).count();
    let (mut pairs, mut single) = (Vec::new(), Vec::new());
    for mut own in by_key.into_values() {
        own.sort_unstable();
        match own[..] {
            [(fewer, image), (more, mask)] if fewer < more && is_pair(tree, image, mask) => pairs.push([image, mask]),
            _ => single.extend(own.iter().map(|(_, file)| *file)),
        }
    }
    pairs.sort_unstable();
    let Some(&[image, mask]) = pairs.first().filter(|_| pairs.len() * 2 >= marked) else { return Ok(Vec::new()) };
    let example = format!("{} and {}", text_of(tree.name(image)), text_of(tree.name(mask)));
    let sample =
        format!("a sample for each image with its mask, by their names: {} pairs, such as {example}", pairs.len());
    let build = move |ledger: &mut super::Ledger| {
        if let Some(&odd) = single.iter().min() {
            let [own, other] = [image, mask].map(|file| split_folder(tree.name(file)).0);
            let alone = (!other.starts_with(&[own, b"/"].concat()) && own != other && !own.is_empty())
                .then(|| tree.call_for(image, own));
            return Err(Error::format(format!(
                "the files pair up as images and masks, such as {example}, but {} do not, such as {}. Give each one \
                 partner, or choose:{}\n  fb.open(source, format=\"{format}\", classes=False)  # every file as a sample",
                single.len(),
                text_of(tree.name(odd)),
                alone.map_or(String::new(), |call| format!("\n  fb.open({call})  # the images of one folder"))
            )));
        }
        let roles = vec![Role::new("image", encoding), Role { is_mask: true, ..Role::new("mask", encoding) }];
        let grouped = Grouped { roles, files: pairs.into_iter().flatten().map(Some).collect(), strays: Vec::new() };
        plan::of_groups(format, grouped, inventory.request, ledger).map(Built::Files)
    };
    Ok(vec![Reading { evidence: Evidence::Names, sample, choice: Some(String::new()), build: Box::new(build) }])
}
