//! From the files of a tree to recordings: which count, in what order, and what describes them.

mod bids;
mod entries;
mod epochs;
mod hypnograms;
mod neighbours;
mod seizures;
mod tuh;

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use entries::Entry;
use forebay_core::signal::Signal;
use forebay_core::storage::Mode;
use forebay_core::{Error, Result};
use neighbours::Neighbours;
use serde_json::Value as Json;

use super::labels::{self, Labelled};
use super::{Built, Classes, Evidence, Inventory, Labels, Ledger, Reading, Request, plan};
use crate::formats::Format;
use crate::listing::{Folder, Tree};
use crate::parts::column::{Column, WithColumns};
use crate::parts::opened::Opened;
use crate::parts::recording::{Content, Opener, Recordings, Stored};
use crate::wire::names::split_extension;

/// With more files than this, `auto` reads. A shuffle would otherwise map and unmap a file for most windows.
const MOST_MAPPED: usize = 8192;

/// What the names of the files follow.
#[derive(Clone, Copy, PartialEq)]
enum Naming {
    Free,
    Bids,
    Tuh,
    ChbMit,
}

/// The raw data of a BIDS dataset is one corpus in any mix of formats, unless a recording is there in two of them.
fn join_bids_formats(tree: &dyn Tree, found: &mut Vec<(Format, Vec<usize>)>) {
    let mut all: Vec<_> = found.iter().flat_map(|(_, files)| files).copied().collect();
    all.sort_unstable();
    let Some((raw, _)) = (found.len() > 1).then(|| bids::sort(tree, &all)).flatten() else { return };
    let distinct: HashSet<_> = raw.iter().map(|&file| split_extension(tree.name(file)).0).collect();
    let count = |files: &[usize]| files.iter().filter(|file| raw.binary_search(file).is_ok()).count();
    if let Some(&(format, _)) =
        found.iter().max_by_key(|(_, files)| count(files)).filter(|_| distinct.len() == raw.len())
    {
        *found = vec![(format, all)];
    }
}

pub fn detect<'a>(inventory: &'a Inventory<'a>) -> Result<Vec<Reading<'a>>> {
    let Inventory { tree, by_format, request, .. } = inventory;
    let told = inventory.told.map(|format| if format == Format::Tuh { Format::Edf } else { format });
    let Some(folder) = inventory.folder else {
        let packed = Error::format("recordings are not read from an archive. Unpack it first.");
        return if told.is_some_and(Format::is_recording) { Err(packed) } else { Ok(Vec::new()) };
    };
    let fits = |format: &Format| format.is_recording() && told.is_none_or(|told| told == *format);
    let mut found: Vec<_> =
        by_format.iter().filter(|(format, _)| fits(format)).map(|(format, files)| (*format, files.clone())).collect();
    join_bids_formats(*tree, &mut found);
    let count: usize = found.iter().map(|(_, files)| files.len()).sum();
    let is_bids = || (0..tree.count()).any(|file| tree.name(file) == b"dataset_description.json");
    let are_most = count > inventory.most(true).max(inventory.most(false)) || is_bids();
    if tree.is_listed()
        && let Some(format) = told.or(found.first().map(|own| own.0)).filter(fits)
    {
        // A shell's `*` also lists the other files of a recording, and tables.
        let is_companion = |&file: &usize| {
            let extension = split_extension(tree.name(file)).1.to_ascii_lowercase();
            inventory.is_note(file)
                || (by_format.contains_key(&Format::BrainVision) && matches!(&*extension, b"eeg" | b"dat" | b"vmrk"))
                || matches!(&*extension, b"fdt" | b"csv_bi" | b"seizures")
        };
        let files: Vec<_> = (0..tree.count()).filter(|file| !is_companion(file)).collect();
        found = (!files.is_empty()).then_some((format, files)).into_iter().collect();
    }
    let reading = |(format, files): (Format, Vec<usize>)| Reading {
        evidence: if are_most { Evidence::Recordings } else { Evidence::Kind },
        sample: format!("a sample for each {format} recording: {}", inventory.describe(&files)),
        choice: Some(format!("format=\"{format}\"")),
        build: Box::new(move |ledger| Ok(Built::Opened(open(folder, (format, files), request, ledger)?.into()))),
    };
    Ok(found.into_iter().map(reading).collect())
}

/// The fields that names, folders and tables give. Drops from `entries` any that lie beside class folders.
fn describe(
    tree: &Folder,
    entries: &mut Vec<Entry>,
    naming: Naming,
    options: &Request,
    ledger: &mut Ledger,
) -> Result<Labelled> {
    let paths: Vec<_> = entries.iter().map(|entry| &*entry.path).collect();
    let mut files: Vec<_> = entries.iter().map(|entry| entry.file).collect();
    let (mut own, subjects) = match naming {
        Naming::Tuh => tuh::describe(entries.iter().map(|entry| (&*entry.path, entry.parsed.identity.as_ref()))),
        Naming::Bids => bids::describe(&paths),
        Naming::ChbMit => seizures::describe(&paths),
        Naming::Free => (hypnograms::describe(&paths), Vec::new()),
    };
    // What tells recordings apart is never replaced by what a table says of their subject.
    let names = own.iter().map(|column| column.field.name.as_str());
    let taken: Vec<_> =
        names.filter(|name| naming != Naming::Tuh || matches!(*name, "subject" | "session" | "segment")).collect();
    let people = labels::People { tree, files: &files, subjects: &subjects, taken: &taken };
    let mut options = options.clone();
    let mut tables = Vec::new();
    if options.labels != Labels::Ignore
        && let Some(path) =
            bids::participants(tree.root(), &paths)?.filter(|path| options.labels != Labels::File(path.to_path_buf()))
    {
        tables.extend(people.participants(&path, ledger)?);
    }
    if let Some(labelled) = people.labelled(&options, ledger)? {
        tables.push(labelled);
        options.labels = Labels::Ignore;
    }
    // Folders then stand for subjects, and the tables beside them have been read.
    if naming != Naming::Free || !tables.is_empty() {
        if options.classes == Classes::Sorted || options.labels == Labels::Ignore {
            options.classes = Classes::Ignore;
        }
        if options.labels == Labels::Find && naming != Naming::Tuh {
            options.labels = Labels::Ignore;
        }
    }
    let last = plan::labelled(&mut files, &options, ledger)?.0;
    if files.len() < entries.len() {
        // The fields so far have a value for those that are left out too.
        let kept: HashSet<_> = files.into_iter().collect();
        let rows: Vec<_> = (0..entries.len()).filter(|&row| kept.contains(&entries[row].file)).collect();
        own.iter_mut()
            .chain(tables.iter_mut().flat_map(|table| &mut table.columns))
            .for_each(|column| column.pick(&rows));
        entries.retain(|entry| kept.contains(&entry.file));
    }
    tables.push(last);
    let classes = tables.iter().rev().find(|table| table.has_label()).and_then(|table| table.classes.clone());
    for column in tables.into_iter().flat_map(|table| table.columns) {
        match own.iter_mut().find(|earlier| earlier.field.name == column.field.name) {
            Some(earlier) => *earlier = column,
            None => own.push(column),
        }
    }
    Ok(Labelled { columns: own, classes })
}

/// Leaves in `files` only the raw data, if they are a BIDS dataset.
fn naming(files: &mut Vec<usize>, options: &Request, ledger: &mut Ledger) -> Result<Naming> {
    let tree = ledger.tree;
    let stranger = files.iter().find(|&&file| !tuh::is_name(&tree.path(file)));
    match (options.format, stranger) {
        (None | Some(Format::Tuh), None) => Ok(Naming::Tuh),
        (Some(Format::Tuh), Some(&file)) => {
            let message = "its name is not like aaaaaabc_s001_t000.edf, as TUH's are. Leave out format=.";
            Err(Error::format(message).in_file(tree.path(file)))
        }
        _ if files.iter().all(|&file| seizures::case(&tree.path(file)).is_some()) => Ok(Naming::ChbMit),
        _ if let Some((raw, strays)) = bids::sort(tree, files) => {
            ledger.leave_out_aloud(&strays, "not named and placed as BIDS asks", "Open them by their names.");
            *files = raw;
            Ok(Naming::Bids)
        }
        _ => Ok(Naming::Free),
    }
}

/// The recordings in `files`, each with what the files that lie with it say.
fn read(tree: &Folder, files: (Format, &[usize]), mode: Mode, ledger: &mut Ledger) -> Result<Vec<Entry>> {
    let opener = Opener::new(if mode == Mode::Auto && files.1.len() > MOST_MAPPED { Mode::Lazy } else { mode });
    let mut entries = entries::parse_all(tree, files, &opener)?;
    entries::drop_continuations(&mut entries, ledger);
    hypnograms::attach(&mut entries, ledger)?;
    entries::keep_recordings(&mut entries, ledger)?;
    let neighbours = Neighbours::list(tree.root(), entries.iter().flat_map(|entry| bids::levels(&entry.path)))?;
    let listed = files.1.iter().map(|&file| tree.path(file)).collect();
    hypnograms::attach_unlisted(&mut entries, &listed, &neighbours, &opener)?;
    let mut used = bids::attach(&mut entries, &neighbours, &opener)?;
    seizures::attach(&mut entries, &neighbours)?;
    for stored in entries.iter_mut().filter_map(Entry::recording) {
        // A table of events replaces only the recording's own annotations.
        stored.sidecars.sort_by_key(|sidecar| !sidecar.replaces);
        used.extend(stored.sidecars.iter().map(|sidecar| sidecar.file.path().to_path_buf()));
    }
    ledger.take_paths(&used.into_iter().collect());
    Ok(entries)
}

/// Opens `files`, which are mostly of `format`.
pub fn open(
    tree: &Folder,
    (format, mut files): (Format, Vec<usize>),
    request: &Request,
    ledger: &mut Ledger,
) -> Result<Opened> {
    let options = &request.read;
    let unused = [
        (options.describes_bytes(), "dtype= and shape="),
        (options.unit.is_some(), "rows="),
        (options.keeps_encoded, "decode="),
    ];
    if let Some((_, name)) = unused.iter().find(|(is_given, _)| *is_given) {
        return Err(Error::usage(format!(
            "a sample of {format} files is always a recording, in volts. Leave out {name}."
        )));
    }
    if let Some(root) = &options.root {
        return Err(Error::usage(format!("there is no folder {root:?} here. Leave out root=.")));
    }
    let (all, naming) = (files.clone(), naming(&mut files, request, ledger)?);
    ledger.tree.sort_naturally(&mut files);
    let mut entries = read(tree, (format, &files), options.mode, ledger)?;
    if naming == Naming::Tuh && !tree.is_listed() {
        entries.sort_by_cached_key(|entry| {
            (tuh::order(&entry.path, entry.parsed.identity.as_ref()), entry.path.to_path_buf())
        });
    }
    let mut warnings = entries::gathered(&entries);
    let Labelled { mut columns, mut classes } = describe(tree, &mut entries, naming, request, ledger)?;
    ledger.take(entries.iter().map(|entry| entry.file));
    ledger.leave_out(all, "not the raw data of the BIDS dataset");

    let channel_order = epochs::channel_order(&entries, &mut warnings)?;
    let of_epochs = epochs::fields(&entries, &mut warnings).map_or(Vec::new(), |own| {
        classes = own.classes;
        own.columns
    });
    let signals = |Entry { path, parsed, .. }| {
        let signal = |stored: Stored| Arc::new(stored) as Arc<dyn Signal>;
        let own = match parsed.content {
            Content::Recording(stored) => vec![signal(*stored)],
            Content::Epochs(epochs, _) => epochs.into_iter().map(|epoch| signal(epoch.stored)).collect(),
            Content::Other(_) => Vec::new(),
        };
        (Some(path.to_path_buf()), own)
    };
    let signals: Vec<_> = entries.into_iter().map(signals).collect();
    let is_mixed = |signal: &Arc<dyn Signal>| {
        signal.axes().all().iter().any(|&own| signal.own_length(own) != signal.axes().n_times)
    };
    let has_mixed_rates = signals.iter().flat_map(|(_, own)| own).any(is_mixed);
    let recordings = Recordings::new(signals)?;
    let (compressed, runs) = (recordings.compressed(), recordings.files.clone());
    for Column { field, .. } in &mut columns {
        if field.name == "signal" || of_epochs.iter().any(|own| own.field.name == field.name) {
            field.name.insert_str(0, "recording_");
        }
    }
    let source = WithColumns::join(WithColumns::join(Arc::new(recordings), of_epochs, None)?, columns, Some(runs))?;
    let access = if compressed.bytes > 0 {
        if format == Format::Eeglab {
            "a compressed recording is unpacked whole into the block cache"
        } else {
            crate::parts::stream::INFLATING
        }
    } else {
        "any stretch of a recording is read by itself"
    };
    ledger.account.format = if naming == Naming::Tuh { Format::Tuh } else { format }.to_string();
    let scheme = [(Naming::Tuh, "TUH"), (Naming::Bids, "BIDS"), (Naming::ChbMit, "CHB-MIT")]
        .into_iter()
        .find(|own| own.0 == naming);
    ledger.account.labels.extend(scheme.map(|(_, scheme)| format!("fields from the {scheme} names of the files")));
    let opened = Opened::new(source, access);
    Ok(Opened { classes, compressed, warnings, has_mixed_rates, channel_order, are_recordings: true, ..opened })
}

/// Signals that lie in memory, each with the file that it came from. For epochs, `events` has the name and the code of
/// each. `fields` is a JSON object with a list of values for each further field.
pub fn from_signals(
    signals: Vec<(Option<PathBuf>, Arc<dyn Signal>)>,
    events: &[(&str, Option<i64>)],
    fields: &str,
) -> Result<Opened> {
    let fields: serde_json::Map<String, Json> =
        serde_json::from_str(fields).map_err(|error| Error::usage(error.to_string()))?;
    let column = |(name, cells): (String, Json)| match cells {
        Json::Array(cells) if cells.len() == signals.len() => Ok(labels::column(&name, &cells)),
        _ => Err(Error::usage(format!("{name}= must have one value for each of the {} recordings.", signals.len()))),
    };
    let mut warnings = Vec::new();
    let Labelled { mut columns, mut classes } =
        if events.is_empty() { Labelled::default() } else { epochs::labelled(events, &mut warnings) };
    classes = classes.filter(|_| !fields.contains_key("label"));
    columns.retain(|column| !fields.contains_key(&column.field.name));
    columns.extend(fields.into_iter().map(column).collect::<Result<Vec<_>>>()?);
    let recordings = Recordings::new(signals.into_iter().map(|(path, signal)| (path, vec![signal])).collect())?;
    Ok(Opened { classes, warnings, ..Opened::new(WithColumns::join(Arc::new(recordings), columns, None)?, "") })
}
