//! The order of a tree's samples, and the classes that its folders name.

use std::collections::{BTreeSet, HashMap};

use forebay_core::{Error, Result, listed};

use super::Tree;
use crate::column::Column;
use crate::paths::{natural, split_folder, text_of};
use crate::{Classes, Options};

const SPLITS: [&str; 10] =
    ["train", "training", "val", "valid", "validation", "dev", "eval", "test", "testing", "unlabeled"];

/// Whether `name` is that of a split, such as `train`.
pub fn is_split(name: &[u8]) -> bool {
    SPLITS.iter().any(|split| split.as_bytes().eq_ignore_ascii_case(name))
}

/// Where in a tree the classes would be.
pub struct Layout<'t> {
    /// The lone folders around all samples, with a final `/` unless empty.
    pub wrapper: &'t [u8],
    /// Whether some samples are in folders below the wrapper.
    pub has_folders: bool,
}

/// Sorts shard after shard, and within one with 2 before 10.
pub fn sort_naturally(tree: &dyn Tree, files: &mut [usize]) {
    let mut keyed: Vec<_> = files.iter().map(|&file| (tree.shard(file), tree.name(file), file)).collect();
    keyed.sort_unstable_by(|a, b| a.0.cmp(&b.0).then_with(|| natural(a.1, b.1)));
    files.iter_mut().zip(keyed).for_each(|(file, key)| *file = key.2);
}

impl<'t> Layout<'t> {
    pub fn of(tree: &'t dyn Tree, files: &[usize]) -> Self {
        let first = tree.name(files[0]);
        let shared = |name: &[u8]| name.iter().zip(first).take_while(|(a, b)| a == b).count();
        let common = files.iter().map(|&file| shared(tree.name(file))).min().unwrap_or(0);
        let wrapper = &first[..first[..common].iter().rposition(|&byte| byte == b'/').map_or(0, |at| at + 1)];
        Self { wrapper, has_folders: files.iter().any(|&file| tree.name(file)[wrapper.len()..].contains(&b'/')) }
    }

    /// The folder below the wrapper that `name` is in.
    fn class<'n>(&self, name: &'n [u8]) -> Option<&'n [u8]> {
        let below = name.strip_prefix(self.wrapper)?;
        Some(&below[..below.iter().position(|&byte| byte == b'/')?])
    }

    /// Sorts as torchvision's `ImageFolder` does where there are folders, and else naturally.
    pub fn sort(&self, tree: &dyn Tree, files: &mut [usize]) {
        if tree.is_listed() || !self.has_folders {
            return sort_naturally(tree, files);
        }
        let key = |&file: &usize| (self.class(tree.name(file)), split_folder(tree.name(file)), file);
        let mut keyed: Vec<_> = files.iter().map(key).collect();
        keyed.sort_unstable();
        files.iter_mut().zip(keyed).for_each(|(file, key)| *file = key.2);
    }

    /// The labels that folders give, and the classes. Drops from `files` the few that lie beside the class folders.
    pub fn label(
        &self,
        tree: &dyn Tree,
        files: &mut Vec<usize>,
        options: &Options,
        warnings: &mut Vec<String>,
    ) -> Result<Option<(Column, Vec<String>)>> {
        if !self.has_folders {
            // With one class there is nothing to tell it from a wrapper, except the user's list.
            let Classes::Fixed(classes) = &options.classes else { return Ok(None) };
            let folder =
                tree.path(files[0]).parent().and_then(|folder| Some(text_of(folder.file_name()?.as_encoded_bytes())));
            let Some(label) = classes.iter().position(|class| Some(class) == folder.as_ref()) else { return Ok(None) };
            return Ok(Some((Column::integers("label", files.iter().map(|_| Some(label as i64))), classes.clone())));
        }
        let found: BTreeSet<_> = files.iter().filter_map(|&file| self.class(tree.name(file))).collect();
        let splits = found.iter().filter(|name| is_split(name)).count();
        let loose: Vec<_> = files.iter().copied().filter(|&file| self.class(tree.name(file)).is_none()).collect();
        let classes = match &options.classes {
            Classes::Ignore => return Ok(None),
            Classes::Sorted if tree.is_listed() && (splits * 2 > found.len() || !loose.is_empty()) => return Ok(None),
            // "train" alone among others is the vehicle.
            Classes::Sorted if splits * 2 > found.len() => return Err(self.splits_error(tree, files, &found)),
            Classes::Sorted => {
                let empty = tree.empty_folders().iter().filter_map(|folder| self.class(folder));
                found.iter().copied().chain(empty).collect::<BTreeSet<_>>().into_iter().map(text_of).collect()
            }
            Classes::Fixed(classes) => classes.clone(),
        };
        if let Some(&first) = loose.first() {
            let (count, first) = (loose.len(), tree.path(first));
            let beside = format!("{count} samples, such as {}, lie beside the folders", first.display());
            if found.len() < 2 || count * 2 >= files.len() || tree.is_listed() {
                return Err(Error::format(format!(
                    "{beside}, so the folders may not be classes. Choose one:\n  \
                     fb.open(source, classes=False)  # all samples, without labels\n  \
                     fb.open(source + \"/*/*\")  # those in the folders"
                )));
            }
            warnings.push(format!("{beside} of the classes and are left out. classes=False opens them all."));
            files.retain(|&file| self.class(tree.name(file)).is_some());
        }

        let numbers: HashMap<_, _> = classes.iter().zip(0..).collect();
        let number_of = |name| match numbers.get(&text_of(name)) {
            Some(&number) => Ok((name, number)),
            None => {
                Err(Error::usage(format!("the folder {:?} is not in classes=. Add it to the list.", text_of(name))))
            }
        };
        let labels = found.iter().copied().map(number_of).collect::<Result<HashMap<_, i64>>>()?;
        let label = |&file: &usize| self.class(tree.name(file)).map(|class| labels[class]);
        Ok(Some((Column::integers("label", files.iter().map(label)), classes)))
    }

    fn splits_error(&self, tree: &dyn Tree, files: &[usize], found: &BTreeSet<&[u8]>) -> Error {
        let call = |split: &&[u8]| {
            let &file = files.iter().find(|&&file| self.class(tree.name(file)) == Some(split))?;
            Some(format!("\n  {}", tree.call_for(file, &[self.wrapper, split].concat())))
        };
        let names = listed(found.iter().map(|name| String::from_utf8_lossy(name)), 6);
        let calls: String = found.iter().filter_map(call).collect();
        Error::format(format!(
            "the folders {names} are splits, not classes. Open each by itself, or pass classes=False for all:{calls}"
        ))
    }
}
