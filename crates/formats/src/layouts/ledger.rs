//! What becomes of each file of a tree. One that no layout speaks of is still accounted for.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use crate::formats::Format;
use crate::listing::Tree;
use crate::parts::account::Account;
use crate::wire::names::{split_extension, text_of};

pub struct Ledger<'t> {
    pub tree: &'t dyn Tree,
    is_settled: Vec<bool>,
    pub account: Account,
}

impl<'t> Ledger<'t> {
    pub fn new(tree: &'t dyn Tree) -> Self {
        Self { tree, is_settled: vec![false; tree.count()], account: Account::default() }
    }

    pub fn is_settled(&self, file: usize) -> bool {
        self.is_settled[file]
    }

    /// Notes that `files` are read, unless they have been left out.
    pub fn take(&mut self, files: impl IntoIterator<Item = usize>) {
        for file in files {
            self.account.used += usize::from(!std::mem::replace(&mut self.is_settled[file], true));
        }
    }

    /// As [`take`](Self::take), for those files that are at `paths`.
    pub fn take_paths(&mut self, paths: &HashSet<PathBuf>) {
        let files =
            (0..self.tree.count()).filter(|&file| !self.is_settled[file] && paths.contains(&self.tree.path(file)));
        self.take(files.collect::<Vec<_>>());
    }

    /// Notes that a table is matched to the samples: the file at `path`, or a frame.
    pub fn take_table(&mut self, path: Option<&Path>) {
        let is_it = |&file: &usize| {
            !self.is_settled[file]
                && path
                    .and_then(Path::file_name)
                    .is_some_and(|name| self.tree.name(file).ends_with(name.as_encoded_bytes()))
                && Some(&*self.tree.path(file)) == path
        };
        self.take((0..self.tree.count()).find(is_it));
        self.account.tables.push(path.map_or(String::new(), |path| path.to_string_lossy().into_owned()));
    }

    pub fn leave_out(&mut self, files: impl IntoIterator<Item = usize>, reason: &str) {
        for file in files.into_iter().filter(|&file| !std::mem::replace(&mut self.is_settled[file], true)) {
            self.account.leave_out(|| text_of(self.tree.name(file)), reason);
        }
    }

    /// As [`leave_out`](Self::leave_out), with a warning that ends in `advice`.
    pub fn leave_out_aloud(&mut self, files: &[usize], reason: &str, advice: &str) {
        if let Some(&first) = files.first() {
            let (count, first) = (files.len(), self.tree.path(first));
            self.account.warnings.push(
                format!("{count} files are left out ({reason}), such as {}. {advice}", first.display())
                    .trim_end()
                    .to_owned(),
            );
            self.leave_out(files.iter().copied(), reason);
        }
    }

    pub fn close(mut self) -> Account {
        let tree = self.tree;
        for file in (0..tree.count()).filter(|&file| !tree.is_beside(file)) {
            match Format::of_extension(split_extension(tree.name(file)).1) {
                _ if self.is_settled[file] => {}
                Some(Format::Folder) => self.leave_out([file], "images, and the samples are of another kind"),
                Some(format) => self.leave_out([file], &format!("{format} files, and the samples are of another kind")),
                None => self.leave_out([file], "neither samples nor a table beside them"),
            }
        }
        tree.hidden().iter().for_each(|name| self.account.leave_out(|| text_of(name), "hidden, or no plain file"));
        self.account
    }
}
