//! From a tree to its samples, in two steps. The first looks at every name, and its result can be kept.

use std::path::PathBuf;
use std::sync::Arc;

use forebay_core::{CompressedSize, Error, Result};
use serde::{Deserialize, Serialize};

use super::classes::{Layout, sort_naturally};
use super::family::{self, Family};
use super::keys::{self, Grouped};
use super::{Container, Members, Role, Samples, Tree};
use crate::cells::{self, Hint};
use crate::column::{Column, WithColumns};
use crate::labels::Labelled;
use crate::manifest::{CellEncoding, Manifest};
use crate::opened::{Opened, Part};
use crate::{Classes, Format, Labels, Options, labels, tensor};

/// What a tree's names say about its samples.
#[derive(Default, Serialize, Deserialize)]
pub struct Plan {
    /// The name of the format of the samples' files.
    format: String,
    /// The files of a sample, unless it is one tensor file.
    roles: Vec<Role>,
    manifest: Option<Manifest>,
    classes: Option<Vec<String>>,
    /// Whether the first column is the label that folders gave.
    labels_by_folder: bool,
    warnings: Vec<String>,
}

/// A plan, the files of each sample in turn, and the fields that labels give.
pub type Planned = (Plan, Vec<Option<usize>>, Vec<Column>);

/// Plans the samples of archives.
pub fn plan(tree: &dyn Tree, options: &Options) -> Result<Planned> {
    let mut warnings = Vec::new();
    let family = family::choose(tree, options, &mut warnings)?;
    of_family(tree, family, warnings, options)
}

pub(super) fn of_family(tree: &dyn Tree, family: Family, warnings: Vec<String>, options: &Options) -> Result<Planned> {
    if options.rows == Some(true) {
        return Err(Error::usage("rows=True is for tensor files that lie by themselves. Leave it out."));
    }
    match family {
        Family::Files(format, mut files) => {
            let roles =
                if format == Format::Folder { vec![Role::new("image", CellEncoding::Picture)] } else { Vec::new() };
            let mut plan = Plan { format: format.name().to_owned(), roles, warnings, ..Plan::default() };
            let layout = Layout::of(tree, &files);
            layout.sort(tree, &mut files);
            let columns = plan.label(tree, &layout, &mut files, options)?;
            Ok((plan, files.into_iter().map(Some).collect(), columns))
        }
        Family::Grouped(grouped) => of_groups(tree, grouped, warnings, options),
    }
}

fn of_groups(tree: &dyn Tree, grouped: Grouped, warnings: Vec<String>, options: &Options) -> Result<Planned> {
    let mut plan = Plan { warnings, ..Plan::default() };
    let (width, all) = (grouped.roles.len(), plan.take_roles(tree, grouped));
    // Each sample is sorted and labelled by its first file.
    let (mut leads, mut sample_of) = (Vec::new(), vec![0; tree.count()]);
    for (sample, lead) in all.chunks(width).filter_map(|files| files.iter().find_map(|&file| file)).enumerate() {
        sample_of[lead] = sample;
        leads.push(lead);
    }
    let (layout, has_label) = (Layout::of(tree, &leads), plan.roles.iter().any(|role| role.name == "label"));
    match tree.container() {
        Container::Archive(Format::Tar) => {}
        _ if has_label => sort_naturally(tree, &mut leads),
        _ => layout.sort(tree, &mut leads),
    }
    let labelled = !has_label || matches!(options.labels, Labels::File(_));
    let columns = if labelled { plan.label(tree, &layout, &mut leads, options)? } else { Vec::new() };
    let files = leads.iter().flat_map(|&lead| &all[sample_of[lead] * width..][..width]).copied().collect();
    Ok((plan, files, columns))
}

/// Plans the samples of archives that Forebay wrote.
pub fn noted_plan<'a>(tree: &dyn Tree, notes: impl Iterator<Item = (&'a Manifest, &'a PathBuf)>) -> Result<Planned> {
    let (grouped, manifest) = keys::group_noted(tree, notes)?;
    let mut plan = Plan { manifest: Some(manifest), ..Plan::default() };
    let files = plan.take_roles(tree, grouped);
    Ok((plan, files, Vec::new()))
}

/// What a label file or class folders give, and whether the label is the folders'. Drops from `files` those that lie
/// beside class folders.
pub fn labelled(
    tree: &dyn Tree,
    layout: &Layout,
    files: &mut Vec<usize>,
    options: &Options,
    warnings: &mut Vec<String>,
) -> Result<(Labelled, bool)> {
    let by_folder = layout.has_folders && options.classes != Classes::Ignore;
    let mut labelled = labels::of_tree(tree, files, (layout.wrapper, by_folder), options, warnings)?;
    if labelled.has_label() || labels::says_unlabelled(tree, layout.wrapper, options) {
        return Ok((labelled, false));
    }
    let count = files.len();
    let from_folders = layout.label(tree, files, options, warnings)?;
    if files.len() != count && !labelled.columns.is_empty() {
        labelled = labels::of_tree(tree, files, (layout.wrapper, true), options, &mut Vec::new())?;
    }
    let Some((column, classes)) = from_folders else { return Ok((labelled, false)) };
    labelled.columns.insert(0, column);
    Ok((Labelled { classes: Some(classes), ..labelled }, true))
}

impl Plan {
    fn take_roles(&mut self, tree: &dyn Tree, Grouped { roles, files, strays }: Grouped) -> Vec<Option<usize>> {
        if let Some(&first) = strays.first() {
            let (count, first) = (strays.len(), tree.path(first));
            self.warnings.push(format!(
                "{count} files, such as {}, are no field that most samples have, and are left out. \
                 With format=\"webdataset\", those that share a key with a sample are read.",
                first.display()
            ));
        }
        (self.format, self.roles) = (Format::WebDataset.name().to_owned(), roles);
        files
    }

    /// The columns of what is [`labelled`].
    fn label(
        &mut self,
        tree: &dyn Tree,
        layout: &Layout,
        files: &mut Vec<usize>,
        options: &Options,
    ) -> Result<Vec<Column>> {
        let (labelled, by_folder) = labelled(tree, layout, files, options, &mut self.warnings)?;
        (self.classes, self.labels_by_folder) = (labelled.classes, by_folder);
        Ok(labelled.columns)
    }

    /// Opens the samples, given their files. `container` is the format to report for pictures.
    pub fn assemble(
        mut self,
        members: Arc<dyn Members>,
        mut columns: Vec<Column>,
        (container, access, compressed): (Format, &'static str, CompressedSize),
        options: &Options,
    ) -> Result<Opened> {
        let format = self.format.parse()?;
        let lacking = self
            .roles
            .iter()
            .find_map(|role| Some((&role.name, role.lacking_in.as_ref().filter(|_| options.keeps(&role.name))?)));
        if let Some((name, file)) = lacking {
            let advice = "Pass fields= with those that all shards have.";
            return Err(
                Error::format(format!("no sample of this shard has {name:?}, as others do. {advice}")).in_file(file)
            );
        }
        let is_noted = self.manifest.is_some();
        let mut opened = if self.roles.is_empty() {
            let (source, left_out) = tensor::open_files(members, format, options)?;
            Opened { left_out, compressed, ..Opened::new(source, format, access) }
        } else {
            let reported = if format == Format::Folder || is_noted { container } else { format };
            let origin = self.manifest.as_ref().and_then(|manifest| manifest.origin.clone());
            let opened = Opened {
                compressed,
                origin,
                ..Opened::new(Arc::new(Samples::new(members, &self.roles)?), reported, access)
            };
            let hints = self.roles.iter().map(|role| (role.name.clone(), Hint::Known(role.encoding))).collect();
            cells::interpret(Part { opened, hints, manifest: self.manifest }, options)?
        };
        if self.labels_by_folder && opened.source.schema()?.position("label").is_ok() {
            // The files' own labels stand.
            columns.remove(0);
            self.classes = None;
        }
        opened.source = WithColumns::join(opened.source, columns, None)?;
        (opened.classes, opened.warnings) = (opened.classes.or(self.classes), self.warnings);
        match &options.labels {
            Labels::File(path) if is_noted => labels::attach_by_line(opened, path, options),
            _ => Ok(opened),
        }
    }
}
