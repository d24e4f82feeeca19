//! From a tree to its samples, in two steps. The first looks at every name, and its result can be kept.

use std::collections::HashSet;
use std::sync::Arc;

use forebay_core::storage::{FileList, Location};
use forebay_core::{Color, CompressedSize, Error, Result};
use serde::{Deserialize, Serialize};

use super::annotated::Sidecars;
use super::classes::Level;
use super::keyed::{self, Grouped};
use super::labels::{self, Labelled};
use super::{Classes, Ledger, Request};
use crate::formats::Format;
use crate::parts::account::Account;
use crate::parts::cells::{self, Hint};
use crate::parts::column::Column;
use crate::parts::manifest::{CellEncoding, Manifest};
use crate::parts::members::{Members, Role, Samples};
use crate::parts::opened::{Opened, Part};
use crate::parts::options::Unit;
use crate::parts::tensor;

/// What a tree's names say about its samples.
#[derive(Default, Serialize, Deserialize)]
pub struct Plan {
    /// The name of the format of the samples' files.
    format: String,
    /// The files of a sample, unless it is one tensor file.
    roles: Vec<Role>,
    manifest: Option<Manifest>,
    pub classes: Option<Vec<String>>,
    /// If the samples' files are images and annotations of objects in them.
    sidecars: Option<Sidecars>,
    /// Whether the first column is the label that folders gave.
    labels_by_folder: bool,
    pub account: Account,
}

pub struct Planned {
    pub plan: Plan,
    /// The files of each sample in turn.
    pub files: Vec<Option<usize>>,
    /// The fields that labels give.
    pub columns: Vec<Column>,
}

fn check_unit(request: &Request) -> Result<()> {
    match request.read.unit {
        Some(Unit::Row | Unit::Name) => {
            Err(Error::usage("rows= is for tensor files that lie by themselves. Leave it out."))
        }
        _ => Ok(()),
    }
}

/// Plans a sample for each of `files`.
pub fn of_files(format: Format, mut files: Vec<usize>, request: &Request, ledger: &mut Ledger) -> Result<Planned> {
    check_unit(request)?;
    let roles = Vec::from_iter(format.encoded_field().map(|name| Role::new(name, CellEncoding::Image)));
    let mut plan = Plan::new(format, roles);
    Level::of(ledger.tree, &files).sort(&mut files);
    let columns = plan.label(&mut files, request, ledger)?;
    ledger.take(files.iter().copied());
    Ok(Planned { plan, files: files.into_iter().map(Some).collect(), columns })
}

/// Plans a sample for each group.
pub fn of_groups(
    format: Format,
    Grouped { roles, files: all, strays }: Grouped,
    request: &Request,
    ledger: &mut Ledger,
) -> Result<Planned> {
    check_unit(request)?;
    let (tree, width, mut plan) = (ledger.tree, roles.len(), Plan::new(format, roles));
    // Each sample is sorted and labelled by its first file.
    let (mut leads, mut sample_of) = (Vec::new(), vec![0; tree.count()]);
    for (sample, lead) in all.chunks(width).filter_map(|files| files.iter().find_map(|&file| file)).enumerate() {
        sample_of[lead] = sample;
        leads.push(lead);
    }
    let has_label = plan.roles.iter().any(|role| role.name == "label");
    match tree.archive() {
        Some(Format::Tar) if format == Format::WebDataset => {}
        _ if has_label => tree.sort_naturally(&mut leads),
        _ => Level::of(tree, &leads).sort(&mut leads),
    }
    let columns =
        if !has_label || request.labels.is_given() { plan.label(&mut leads, request, ledger)? } else { Vec::new() };
    let files: Vec<_> = leads.iter().flat_map(|&lead| &all[sample_of[lead] * width..][..width]).copied().collect();
    ledger.take(files.iter().flatten().copied());
    ledger.leave_out(all.into_iter().flatten(), "the other files of a sample that is left out");
    leave_strays(&strays, ledger);
    Ok(Planned { plan, files, columns })
}

fn leave_strays(strays: &[(usize, bool)], ledger: &mut Ledger) {
    let advice = "With format=\"webdataset\", those that share a key with a sample are read.";
    ledger.leave_out_aloud(
        &Vec::from_iter(strays.iter().map(|stray| stray.0)),
        "no field that most samples have",
        advice,
    );
}

/// Plans the samples of archives that Forebay wrote.
pub fn noted_plan<'a>(
    notes: impl Iterator<Item = (&'a Manifest, &'a Location)>,
    ledger: &mut Ledger,
) -> Result<Planned> {
    let (Grouped { roles, files, strays }, manifest) = keyed::group_noted(ledger.tree, notes)?;
    ledger.account.readings.push("a sample for each key, as Forebay's note in the archive says".to_owned());
    ledger.take(files.iter().flatten().copied());
    leave_strays(&strays, ledger);
    Ok(Planned {
        plan: Plan { manifest: Some(manifest), ..Plan::new(Format::WebDataset, roles) },
        files,
        columns: Vec::new(),
    })
}

/// What a table or class folders give, and whether the label is the folders'. Drops from `files` those that the user
/// has left out.
pub fn labelled(files: &mut Vec<usize>, request: &Request, ledger: &mut Ledger) -> Result<(Labelled, bool)> {
    let (tree, all) = (ledger.tree, files.clone());
    let mut level = Level::of(tree, files);
    let may_be_classes = || {
        level.has_folders
            && request.classes != Classes::Ignore
            && (request.classes != Classes::Sorted || level.check(&all).is_ok())
    };
    let mut labelled = labels::of_tree(files, (&level, &may_be_classes), request, ledger)?;
    if labelled.has_label() || labels::says_unlabelled(tree, level.wrapper, request) {
        return Ok((labelled, false));
    }
    let mut deciding = &all[..];
    let within: Vec<_>;
    if files.len() < all.len() && level.has_folders && !may_be_classes() {
        // The table may pick one split from among several.
        level = Level::of(tree, files);
        let (wrapper, is_inside) = (level.wrapper, |file| level.folder(file).is_some());
        within = all.iter().copied().filter(|&file| tree.name(file).starts_with(wrapper) && is_inside(file)).collect();
        deciding = if files.iter().all(|&file| is_inside(file)) && !wrapper.is_empty() { &within } else { &[] };
    }
    let picked = files.clone();
    let from_folders =
        level.label((if deciding.is_empty() { &picked } else { deciding }, files), &request.classes, ledger)?;
    if files.len() < picked.len() && !labelled.columns.is_empty() {
        let kept: HashSet<_> = files.iter().collect();
        let rows: Vec<_> = (0..picked.len()).filter(|&row| kept.contains(&picked[row])).collect();
        labelled.columns.iter_mut().for_each(|column| column.pick(&rows));
    }
    let Some(mut from_folders) = from_folders else { return Ok((labelled, false)) };
    from_folders.columns.extend(labelled.columns);
    Ok((from_folders, true))
}

impl Plan {
    /// For samples with the files `roles`, or else with one tensor file of `format`.
    pub fn new(format: Format, roles: Vec<Role>) -> Self {
        Self { format: format.name().to_owned(), roles, ..Self::default() }
    }

    pub(super) fn annotated(format: Format, roles: Vec<Role>, sidecars: Sidecars) -> Self {
        Self { sidecars: Some(sidecars), ..Self::new(format, roles) }
    }

    /// Whether `root=` has chosen a split of annotated images, and names no folder.
    pub fn has_splits(&self) -> bool {
        self.sidecars.is_some()
    }

    /// The columns of what is [`labelled`].
    fn label(&mut self, files: &mut Vec<usize>, request: &Request, ledger: &mut Ledger) -> Result<Vec<Column>> {
        let (labelled, by_folder) = labelled(files, request, ledger)?;
        (self.classes, self.labels_by_folder) = (labelled.classes, by_folder);
        Ok(labelled.columns)
    }

    /// Whether a sample is one file of named arrays.
    pub fn is_of_tensors(&self) -> bool {
        self.roles.is_empty()
    }

    /// As [`assemble`](Self::assemble), for files that lie by themselves.
    pub fn assemble_loose(self, files: FileList, columns: Vec<Column>, request: &Request) -> Result<Opened> {
        let how = (Format::Folder, "each file of a sample is opened and read", CompressedSize::default());
        self.assemble(Arc::new(files), columns, how, request)
    }

    /// Opens the samples, given their files. `container` is the format to report for images.
    pub fn assemble(
        mut self,
        members: Arc<dyn Members>,
        mut columns: Vec<Column>,
        (container, access, compressed): (Format, &'static str, CompressedSize),
        request: &Request,
    ) -> Result<Opened> {
        let (format, options) = (self.format.parse::<Format>()?, &request.read);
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
        let mut opened = if let Some(sidecars) = self.sidecars.take() {
            let opened = sidecars.open(members, &self.roles, request)?;
            self.account.labels.extend(opened.account.labels.iter().cloned());
            Opened { compressed, access, ..opened }
        } else if self.is_of_tensors() {
            let (source, left_out) = tensor::open_files(members, format.as_tensors(), options)?;
            Opened { left_out, compressed, ..Opened::new(source, access) }
        } else {
            let origin = self.manifest.as_ref().and_then(|manifest| manifest.origin.clone());
            let opened =
                Opened { compressed, origin, ..Opened::new(Arc::new(Samples::new(members, &self.roles)?), access) };
            let hints = self.roles.iter().map(|role| (role.name.clone(), Hint::Known(role.encoding))).collect();
            cells::interpret(Part { opened, hints, manifest: self.manifest }, options)?
        };
        let is_mask = |name: &str| self.roles.iter().any(|role| role.is_mask && role.name == name);
        opened.encoded.iter_mut().filter(|field| is_mask(&field.name)).for_each(|field| field.color = Color::Mask);
        self.account.format = if format.encoded_field().is_some() || is_noted { container } else { format }.to_string();
        if self.labels_by_folder && opened.source.schema()?.position("label").is_ok() {
            // The files' own labels stand.
            columns.remove(0);
            self.classes = None;
            self.account.labels.pop();
        }
        opened.source = labels::join(&opened.source, columns)?;
        (opened.classes, opened.account) = (opened.classes.or(self.classes), self.account);
        if is_noted { labels::of_rows(opened, request) } else { Ok(opened) }
    }
}
