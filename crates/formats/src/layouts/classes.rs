//! The order of a tree's samples, and whether a level of its folders is their classes.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use forebay_core::words::{Word, parts};
use forebay_core::{Error, Result, listed};

use super::labels::Labelled;
use super::{Classes, Ledger, splits};
use crate::listing::Tree;
use crate::parts::column::Column;
use crate::wire::names::{split_extension, split_folder, text_of};
use crate::wire::text::{composed, quoted};

const ALL: &str = "\n  fb.open(source, classes=False)  # all samples, without labels from folders";
const ANYWAY: &str = "\n  fb.open(source, classes=True)  # these folders as the classes";

/// The first level of folders that tells samples apart.
pub struct Level<'t> {
    tree: &'t dyn Tree,
    /// The lone folders around all samples, with a final `/` unless empty.
    pub wrapper: &'t [u8],
    /// Whether some samples are in folders below the wrapper.
    pub has_folders: bool,
}

fn first_folder(name: &[u8]) -> Option<(&[u8], &[u8])> {
    name.iter().position(|&byte| byte == b'/').map(|at| (&name[..at], &name[at + 1..]))
}

/// Whether `name` is such as `fold1`, `patient_007` or `images_001`.
fn is_numbered_part(name: &str) -> bool {
    let divides = |word: &str| [Word::Group, Word::Subject, Word::Image].iter().any(|own| own.is(word));
    let is_number = |word: &str| word.bytes().all(|byte| byte.is_ascii_digit());
    parts(name).zip(parts(name).skip(1)).any(|(word, next)| divides(word) && is_number(next))
}

impl<'t> Level<'t> {
    pub fn of(tree: &'t dyn Tree, files: &[usize]) -> Self {
        let first = tree.name(files[0]);
        let shared = |name: &[u8]| name.iter().zip(first).take_while(|(a, b)| a == b).count();
        let common = files.iter().map(|&file| shared(tree.name(file))).min().unwrap_or(0);
        let wrapper = &first[..first[..common].iter().rposition(|&byte| byte == b'/').map_or(0, |at| at + 1)];
        Self { tree, wrapper, has_folders: files.iter().any(|&file| tree.name(file)[wrapper.len()..].contains(&b'/')) }
    }

    /// The folder of this level that `name` is in, and the rest of the name.
    fn split<'n>(&self, name: &'n [u8]) -> Option<(&'n [u8], &'n [u8])> {
        first_folder(name.strip_prefix(self.wrapper)?)
    }

    /// The folder of this level that `file` is in.
    pub fn folder(&self, file: usize) -> Option<&'t [u8]> {
        self.split(self.tree.name(file)).map(|(folder, _)| folder)
    }

    /// Each folder, with the first of `files` in it.
    fn folders(&self, files: &[usize]) -> BTreeMap<&'t [u8], usize> {
        let runs = files.chunk_by(|&a, &b| self.folder(a) == self.folder(b)).rev();
        runs.filter_map(|run| Some((self.folder(run[0])?, run[0]))).collect()
    }

    /// Sorts as torchvision's `ImageFolder` does where there are folders, and else naturally.
    pub fn sort(&self, files: &mut [usize]) {
        if self.tree.is_listed() || !self.has_folders {
            return self.tree.sort_naturally(files);
        }
        let folder = |&file: &usize| split_folder(self.tree.name(file)).0;
        let mut runs: Vec<_> = files
            .chunk_by(|a, b| folder(a) == folder(b))
            .map(|run| ((self.folder(run[0]), folder(&run[0])), run))
            .collect();
        runs.sort_unstable_by_key(|(key, _)| *key);
        let mut sorted = Vec::with_capacity(files.len());
        for runs in runs.chunk_by(|a, b| a.0 == b.0) {
            let start = sorted.len();
            sorted.extend(
                runs.iter().flat_map(|(_, run)| *run).map(|&file| (split_folder(self.tree.name(file)).1, file)),
            );
            sorted[start..].sort_unstable();
        }
        files.iter_mut().zip(sorted).for_each(|(file, key)| *file = key.1);
    }

    /// Fails where something shows that the folders of `files` may be no classes.
    pub fn check(&self, files: &[usize]) -> Result<()> {
        let (tree, folders) = (self.tree, self.folders(files));
        let names: Vec<_> = folders.keys().map(|name| text_of(name)).collect();
        let call = |(folder, &file): (&&[u8], &usize)| {
            format!("\n  fb.open({})", tree.call_for(file, &[self.wrapper, folder].concat()))
        };
        let refuse = |what: &str, calls: &str| {
            Err(Error::format(format!("the folders {} {what}. Choose one:{calls}{ALL}{ANYWAY}", listed(&names, 6))))
        };
        let each = || folders.iter().take(6).map(call).collect::<String>();

        let named: Vec<_> =
            names.iter().map(|name| splits::words(name)).filter(|(split, _)| !split.is_empty()).collect();
        // "train" alone among others is the vehicle, and so is "freight_train" beside "toy_train".
        let differ =
            named.iter().any(|(split, _)| *split != named[0].0) || named.iter().all(|(_, rest)| rest.is_empty());
        if named.len() * 2 > names.len() && differ {
            return refuse("are splits, not classes", &each());
        }
        let is_mask = |name: &String| Word::Mask.is_in(name) || Word::Truth.is_in(name);
        if names.iter().any(is_mask)
            && names.iter().any(|name| Word::Image.is_in(name) && !is_mask(name))
            && names.len() <= 6
        {
            let images = folders.iter().zip(&names).filter(|(_, name)| !is_mask(name)).map(|(folder, _)| call(folder));
            return refuse("hold images and masks whose names do not pair up", &images.collect::<String>());
        }
        // Such buckets take their names from the first digits of the files' numbers.
        let is_bucket = |(folder, &file): (&&[u8], &usize)| {
            let stem = split_extension(split_folder(tree.name(file)).1).0;
            let number = &stem[stem.iter().take_while(|byte| byte.is_ascii_alphabetic()).count()..];
            folder.len() >= 3
                && number.len() > folder.len()
                && number.starts_with(folder)
                && number.iter().all(u8::is_ascii_digit)
        };
        let shared = self.shared_below(files, folders.len());
        let lower = (shared.len() > 1 && tree.archive().is_none()).then(|| {
            format!(
                "\n  fb.open({})  # the folders within them as the classes",
                quoted(tree.path_of(files[0], self.wrapper).join("*"))
            )
        });
        if names.iter().filter(|name| is_numbered_part(name)).count() * 2 > names.len() || folders.iter().all(is_bucket)
        {
            return refuse("only divide the samples, by their names", &lower.unwrap_or_default());
        }
        if shared.len() > 1 {
            let what = format!("each hold the folders {}, so either level may be the classes", listed(shared, 4));
            return refuse(&what, &lower.unwrap_or_else(each));
        }
        let loose: Vec<_> = files.iter().filter(|&&file| self.folder(file).is_none()).collect();
        let Some(&&first) = loose.first() else { return Ok(()) };
        let (count, first) = (loose.len(), tree.path(first));
        Err(Error::format(format!(
            "{count} samples, such as {}, lie beside the folders, so those may not be classes. Choose one:{ALL}{ANYWAY}, and only what is in them",
            first.display()
        )))
    }

    /// The names of the next level that most of the `count` folders have, and that could be those of classes.
    fn shared_below(&self, files: &[usize], count: usize) -> Vec<String> {
        let pair = |&file: &usize| {
            self.split(self.tree.name(file)).map(|(own, rest)| (own, first_folder(rest).map(|(inner, _)| inner)))
        };
        let pairs: BTreeSet<_> = files.chunk_by(|a, b| pair(a) == pair(b)).filter_map(|run| pair(&run[0])).collect();
        let mut counts = BTreeMap::<_, usize>::new();
        pairs.iter().for_each(|(_, inner)| *counts.entry(*inner).or_default() += 1);
        let shared =
            counts.iter().filter(|(_, own)| **own > 1 && **own * 2 > count).filter_map(|(inner, _)| inner.map(text_of));
        let may_be_class = |name: &String| !is_numbered_part(name) && !Word::Split.is(name) && !Word::Image.is(name);
        // Samples that lie directly in the folders show that the level below is no class.
        shared.filter(may_be_class).filter(|_| !counts.contains_key(&None)).collect()
    }

    /// The labels that folders give. `all` are the files that decide the classes, and `files` the samples among them,
    /// from which those beside the folders are dropped.
    pub fn label(
        &self,
        (all, files): (&[usize], &mut Vec<usize>),
        classes: &Classes,
        ledger: &mut Ledger,
    ) -> Result<Option<Labelled>> {
        let tree = self.tree;
        if *classes == Classes::Ignore || !self.has_folders {
            return Ok(self.lone_class(files, classes));
        }
        if *classes == Classes::Sorted {
            match self.check(all) {
                Err(_) if tree.is_listed() => return Ok(None),
                checked => checked?,
            }
        }
        let loose: Vec<_> = files.extract_if(.., |file| self.folder(*file).is_none()).collect();
        ledger.leave_out_aloud(&loose, "beside the class folders", "classes=False opens them all.");
        let folders = self.folders(all);
        let names = if let Classes::Fixed(names) = classes {
            names.clone()
        } else {
            let empty = tree.empty_folders().iter().filter_map(|folder| Some(self.split(folder)?.0));
            let mut own: BTreeSet<_> = folders.keys().copied().chain(empty).map(<[u8]>::to_vec).collect();
            splits::unite(&mut own, self.sibling_folders(all, self.wrapper));
            own.iter().map(|name| text_of(name)).collect()
        };
        // A name that is there to the letter counts before one that is only composed alike.
        let plain = names.iter().map(|name| composed(name.into())).zip(0..);
        let numbers: HashMap<_, i64> = plain.chain(names.iter().map(Into::into).zip(0..)).collect();
        let number_of = |name: &[u8]| {
            let name = text_of(name);
            let number = numbers.get(&*name).or_else(|| numbers.get(&composed((&name).into())));
            number
                .copied()
                .ok_or_else(|| Error::usage(format!("the folder {name:?} is not in classes=. Add it to the list.")))
        };
        let mut labels = Vec::with_capacity(files.len());
        for run in files.chunk_by(|&a, &b| self.folder(a) == self.folder(b)) {
            labels.resize(labels.len() + run.len(), Some(number_of(self.folder(run[0]).unwrap_or_default())?));
        }
        let more = names.len() - folders.len().min(names.len());
        let more = if more > 0 { format!(", and {more} more classes that have no sample here") } else { String::new() };
        ledger.account.labels.push(format!("the names of {} class folders{more}", folders.len()));
        Ok(Some(Labelled { columns: vec![Column::integers("label", labels)], classes: Some(names) }))
    }

    fn sibling_folders(&self, files: &[usize], wrapper: &[u8]) -> Vec<BTreeSet<Vec<u8>>> {
        let tree = self.tree;
        if tree.is_listed() || tree.shard(0) != tree.shard(tree.count() - 1) {
            return Vec::new();
        }
        splits::sibling_folders(tree.places(), &tree.path_of(files[0], wrapper))
    }

    /// With one class there is nothing to tell it from a wrapper, except the user's list or the other splits.
    fn lone_class(&self, files: &[usize], classes: &Classes) -> Option<Labelled> {
        let path = self.tree.path(files[0]);
        let own = path.parent()?.file_name()?.as_encoded_bytes();
        let names = match classes {
            Classes::Ignore => return None,
            Classes::Fixed(names) => names.clone(),
            _ if Word::Image.is_in(&text_of(own)) => return None,
            _ => {
                let above = self.wrapper.strip_suffix(b"/")?.strip_suffix(own)?;
                let mut names = BTreeSet::from([own.to_vec()]);
                splits::unite(&mut names, self.sibling_folders(files, above));
                (names.len() > 1).then(|| names.iter().map(|name| text_of(name)).collect())?
            }
        };
        let label = names.iter().position(|name| composed(name.into()) == composed(text_of(own).into()))?;
        Some(Labelled {
            columns: vec![Column::integers("label", files.iter().map(|_| Some(label as i64)))],
            classes: Some(names),
        })
    }
}
