//! Trees of files: which are samples, in what order, and with which labels.

mod classes;
mod disk;
mod family;

use std::path::PathBuf;
use std::sync::Arc;

pub use disk::Disk;
use forebay_core::storage::{FileList, Mode, Region};
use forebay_core::{Context, Error, Result, Source};

use crate::column::WithColumns;
use crate::pictures::Pictures;
use crate::{Classes, Format, Labels, Opened, Options, labels, tensor};

/// Named files in one or more shards. A file is known by its position.
pub trait Tree: Sync {
    /// The number of files.
    fn count(&self) -> usize;
    /// A file's `/`-separated name within its shard.
    fn name(&self, file: usize) -> &[u8];
    /// The shard that a file is in.
    fn shard(&self, file: usize) -> usize;
    /// A file's full path.
    fn path(&self, file: usize) -> PathBuf;
    /// A file's bytes, for a look while opening.
    fn peek(&self, file: usize) -> Result<Region>;
    /// Folders with no file in them, named as files are.
    fn empty_folders(&self) -> &[Vec<u8>];
    /// Whether the user named the files one by one. Their order then stands, and nothing beside them is looked at.
    fn is_listed(&self) -> bool;
    /// Whether this file is only in the tree because it lies beside those that the user named.
    fn is_beside(&self, file: usize) -> bool;
    /// Keeps `files`, in that order, for reading.
    fn keep(&self, files: &[usize], mode: Mode) -> Result<Arc<dyn Members>>;
}

/// The files of a tree that hold samples.
pub trait Members: Send + Sync {
    /// The number of files.
    fn count(&self) -> usize;
    /// A file's full path.
    fn path(&self, index: usize) -> PathBuf;
    /// A file's bytes. `expected` is a guess at its size.
    fn region(&self, index: usize, expected: u64, cx: &mut Context) -> Result<Region>;
    /// The members as loose files, if they are.
    fn as_files(&self) -> Option<&FileList>;
    /// The number of files on disk, and their bytes.
    fn measure(&self) -> Result<(u64, u64)>;
}

/// Opens the samples of `tree`.
pub fn open(tree: &dyn Tree, options: &Options) -> Result<Opened> {
    let mut warnings = Vec::new();
    let (format, mut files) = family::choose(tree, options, &mut warnings)?;
    let layout = classes::Layout::of(tree, &files);
    if options.rows == Some(true) {
        return open_rows(tree, (format, files, warnings), &layout, options);
    }
    let folders_name_classes = layout.has_folders && options.classes != Classes::Ignore;
    layout.sort(tree, &mut files);
    let mut labelled = labels::of_tree(tree, &files, (layout.wrapper, folders_name_classes), options, &mut warnings)?;
    if !labelled.has_label() {
        let before = files.clone();
        let from_folders = layout.label(tree, &mut files, options, &mut warnings)?;
        if files != before {
            labelled = labels::of_tree(tree, &files, (layout.wrapper, true), options, &mut Vec::new())?;
        }
        if let Some((column, classes)) = from_folders {
            labelled.columns.insert(0, column);
            (labelled.classes, labelled.from_folders) = (Some(classes), true);
        }
    }

    let members = tree.keep(&files, options.mode)?;
    let (source, left_out): (Arc<dyn Source>, _) = match format {
        Format::Folder => (Arc::new(Pictures::new(members.clone())?), Vec::new()),
        _ => tensor::open_files(members.clone(), format, options)?,
    };
    if labelled.from_folders && source.schema()?.position("label").is_ok() {
        // The files' own labels stand.
        labelled.columns.remove(0);
        labelled.classes = None;
    }
    Ok(Opened {
        source: WithColumns::join(source, labelled.columns, None)?,
        format,
        classes: labelled.classes,
        pictures: if format == Format::Folder { vec![0] } else { Vec::new() },
        left_out,
        measure: Box::new(move || members.measure()),
        access: "one file is opened and read for each sample".to_owned(),
        uses_blocks: false,
        warnings,
    })
}

/// Opens `files` as shards of rows, each of which has the class of its file's folder.
fn open_rows(
    tree: &dyn Tree,
    (format, mut files, mut warnings): (Format, Vec<usize>, Vec<String>),
    layout: &classes::Layout,
    options: &Options,
) -> Result<Opened> {
    if format == Format::Folder {
        return Err(Error::usage("rows=True is for tensor files, and these are pictures. Leave it out."));
    }
    classes::sort_naturally(tree, &mut files);
    let by_folder = layout.has_folders && !matches!(options.labels, Labels::File(_));
    let folders = if by_folder { layout.label(tree, &mut files, options, &mut warnings)? } else { None };
    let paths: Vec<_> = files.iter().map(|&file| tree.path(file)).collect();
    let mut opened = tensor::open_rows(&paths, format, folders, options)?;
    opened.warnings.extend(warnings);
    Ok(opened)
}
