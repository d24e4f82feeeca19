//! From the files of a tree to recordings: which count, in what order, and what describes them.

mod bids;
mod tuh;

use std::collections::{HashMap, HashSet};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use forebay_core::signal::Signal;
use forebay_core::storage::{Location, Mode, StoredFile};
use forebay_core::{Error, Kind, Result, Source, guarded, listed, parallel};
use serde_json::Value as Json;

use super::labels::{self, Labelled};
use super::{Built, Classes, Evidence, Inventory, Labels, Ledger, Reading, Request, plan};
use crate::formats::{Format, edf};
use crate::listing::{Folder, Tree};
use crate::parts::column::{Column, WithColumns};
use crate::parts::opened::Opened;
use crate::parts::recording::{Content, Opener, Parsed, Recordings, Sidecar};
use crate::parts::spec::{self, Reader};
use crate::wire::names::split_extension;

/// With more files than this, `auto` reads. A shuffle would otherwise map and unmap a file for most windows.
const MOST_MAPPED: usize = 8192;
/// Warnings of more kinds than this are only counted.
const MOST_WARNINGS: usize = 8;

/// One file of the tree, with its headers read.
struct Entry {
    file: usize,
    path: Location,
    parsed: Parsed,
}

/// What the names of the files follow.
#[derive(Clone, Copy, PartialEq)]
enum Naming {
    Free,
    Bids,
    Tuh,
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
    let count: usize = found.iter().map(|(_, files)| files.len()).sum();
    let is_bids = || (0..tree.count()).any(|file| tree.name(file) == b"dataset_description.json");
    let are_most = count > inventory.most(true).max(inventory.most(false)) || is_bids();
    if tree.is_listed()
        && let Some(format) = told.or(found.first().map(|own| own.0)).filter(fits)
    {
        // A shell's `*` also lists the other files of a BrainVision recording, and tables.
        let is_companion = |&file: &usize| {
            let extension = split_extension(tree.name(file)).1.to_ascii_lowercase();
            inventory.is_note(file)
                || (by_format.contains_key(&Format::BrainVision) && matches!(&*extension, b"eeg" | b"dat" | b"vmrk"))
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

fn parse(path: &Location, usual: Format, opener: &Opener) -> Result<Parsed> {
    let file = StoredFile::open(path, opener.mode)?;
    let bytes = file.for_scanning()?;
    let by_name = Format::of_extension(split_extension(path.as_os_str().as_bytes()).1);
    let format =
        Format::of_content(&bytes)?.into_iter().chain(by_name).find(|format| format.is_recording()).unwrap_or(usual);
    match format.spec().reader {
        Reader::Recording(parse) if bytes.size() > 0 && !bytes.head(32)?.starts_with(b"version https://git-lfs") => {
            parse(file, &bytes, opener)
        }
        _ => Err(spec::unknown(&bytes)),
    }
}

/// Reads the headers side by side. If some are bad, the error of the first names the others.
fn parse_all(tree: &Folder, (format, files): (Format, &[usize]), mode: Mode) -> Result<Vec<Entry>> {
    let mode = if mode == Mode::Auto && files.len() > MOST_MAPPED { Mode::Lazy } else { mode };
    let opener = Opener::new(mode);
    let results = parallel::map(files, |&file| {
        let path = tree.location(file);
        let parsed = guarded(|| parse(&path, format, &opener)).map_err(|error| error.in_file(&path));
        Ok(parsed.map(|parsed| Entry { file, path, parsed }))
    })?;
    let mut errors = results.iter().filter_map(|result| result.as_ref().err());
    if let Some(first) = errors.next().cloned() {
        let others: Vec<_> = errors.filter_map(Error::path).map(Path::display).collect();
        let advice = format!("These cannot be opened either: {}.", listed(&others, 20));
        return Err(if others.is_empty() { first } else { first.advise(&advice) });
    }
    results.into_iter().collect()
}

/// Gives each EDF of annotations alone, such as a hypnogram, to the recording beside it that starts at the same time.
fn attach_annotation_files(entries: &mut Vec<Entry>) -> Result<()> {
    let is_notes =
        |entry: &mut Entry| matches!(&entry.parsed.content, Content::Recording(own) if own.axes().channels.is_empty());
    if entries.iter_mut().all(is_notes) {
        return Ok(());
    }
    for mut notes in entries.extract_if(.., is_notes).collect::<Vec<_>>() {
        let start = |entry: &Entry| entry.parsed.identity.as_ref().map(|identity| identity.start);
        let shared = |entry: &Entry| {
            let [a, b] = [&entry.path, &notes.path].map(|path| path.as_os_str().as_bytes());
            a.iter().zip(b).take_while(|(a, b)| a == b).count()
        };
        let fits = |entry: &&mut Entry| start(entry) == start(&notes) && entry.path.parent() == notes.path.parent();
        let mut fitting: Vec<_> = entries.iter_mut().filter(fits).collect();
        let best = fitting.iter().map(|entry| shared(entry)).max();
        fitting.retain(|entry| Some(shared(entry)) == best);
        match &mut fitting[..] {
            [Entry { parsed: Parsed { content: Content::Recording(stored), .. }, .. }] if stored.sidecar.is_none() => {
                let file = StoredFile::open(&notes.path, Mode::Lazy)?;
                stored.sidecar = Some(Box::new(Sidecar { file, parse: edf::annotations_of }));
            }
            _ => {
                notes.parsed.content =
                    Content::Other("annotations, and no one recording beside it starts at their time");
                entries.push(notes);
            }
        }
    }
    Ok(())
}

/// Leaves out the files that continue others, and those that hold no signal.
fn keep_recordings(entries: &mut Vec<Entry>, ledger: &mut Ledger) -> Result<()> {
    let later: HashSet<_> = entries.iter().flat_map(|entry| entry.parsed.companions.iter().cloned()).collect();
    entries.retain(|entry| !later.contains(&*entry.path));
    ledger.take_paths(&later);
    let all: Vec<_> = entries.iter().map(|entry| entry.file).collect();
    attach_annotation_files(entries)?;
    let kept: HashSet<_> = entries.iter().map(|entry| entry.file).collect();
    ledger.take(all.into_iter().filter(|file| !kept.contains(file)));
    let other = |entry: &Entry| {
        if let Content::Other(what) = entry.parsed.content { Some((entry.path.clone(), what)) } else { None }
    };
    let others: Vec<_> = entries.iter().filter_map(other).collect();
    if let Some((path, what)) = others.first() {
        if ledger.tree.is_listed() || others.len() == entries.len() {
            return Err(
                Error::format(format!("the file holds {what}. Name files of recordings or epochs.")).in_file(path)
            );
        }
        ledger.account.warnings.push(format!(
            "{} files are left out, such as {}, which holds {what}.",
            others.len(),
            path.display()
        ));
        ledger.leave_out(
            entries.extract_if(.., |entry| other(entry).is_some()).map(|entry| entry.file),
            "they hold no recording",
        );
    }
    let is_epochs = |entry: &&Entry| matches!(entry.parsed.content, Content::Epochs(_));
    if let Some((epochs, raw)) = entries.iter().find(is_epochs).zip(entries.iter().find(|entry| !is_epochs(entry))) {
        return Err(Error::format(format!(
            "there are recordings here, such as {}, and epochs, such as {}. Choose one kind with a glob, such as \"**/*raw.fif\" or \"**/*epo.fif\".",
            raw.path.display(),
            epochs.path.display()
        )));
    }
    Ok(())
}

/// One warning for each that the files gave, however many gave it.
fn gathered(entries: &[Entry]) -> Vec<String> {
    let (mut kinds, mut known) = (Vec::<(&String, &Path, usize)>::new(), HashMap::new());
    for (entry, warning) in
        entries.iter().flat_map(|entry| entry.parsed.warnings.iter().map(move |warning| (entry, warning)))
    {
        let kind = *known.entry(warning).or_insert(kinds.len());
        match kinds.get_mut(kind) {
            Some((_, _, more)) => *more += 1,
            None => kinds.push((warning, &entry.path, 0)),
        }
    }
    // Warnings of one sort begin alike, and the first of each sort is never cut off.
    let mut sorts = HashSet::new();
    let is_shown = |(kind, (warning, ..)): &(usize, &(&String, &Path, usize))| {
        sorts.insert(warning.split(' ').take(3).collect::<String>()) || *kind < MOST_WARNINGS
    };
    let line = |(_, (warning, path, more)): (usize, &(&String, &Path, usize))| match more {
        0 => format!("{}: {warning}", path.display()),
        more => format!("{} and {more} more files: {warning}", path.display()),
    };
    let mut lines: Vec<_> = kinds.iter().enumerate().filter(is_shown).map(line).collect();
    let rest = kinds.len() - lines.len();
    lines.extend((rest > 0).then(|| format!("There are {rest} more such warnings. Open fewer files to see them.")));
    lines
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
        Naming::Free => (Vec::new(), Vec::new()),
    };
    let people = labels::People { tree, files: &files, subjects: &subjects };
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

fn naming(tree: &dyn Tree, files: &mut Vec<usize>, options: &Request) -> Result<Naming> {
    let stranger = files.iter().find(|&&file| !tuh::is_name(&tree.path(file)));
    match (options.format, stranger) {
        (None | Some(Format::Tuh), None) => Ok(Naming::Tuh),
        (Some(Format::Tuh), Some(&file)) => {
            let message = "its name is not like aaaaaabc_s001_t000.edf, as TUH's are. Leave out format=.";
            Err(Error::format(message).in_file(tree.path(file)))
        }
        _ => Ok(if bids::keep_raw(tree, files) { Naming::Bids } else { Naming::Free }),
    }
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
    let (all, naming) = (files.clone(), naming(tree, &mut files, request)?);
    ledger.tree.sort_naturally(&mut files);
    let mut entries = parse_all(tree, (format, &files), options.mode)?;
    keep_recordings(&mut entries, ledger)?;
    if naming == Naming::Tuh && !tree.is_listed() {
        entries.sort_by_cached_key(|entry| {
            (tuh::order(&entry.path, entry.parsed.identity.as_ref()), entry.path.to_path_buf())
        });
    }
    let (mut warnings, mut sidecars) = (gathered(&entries), HashSet::new());
    let Labelled { mut columns, mut classes } = describe(tree, &mut entries, naming, request, ledger)?;
    ledger.take(entries.iter().map(|entry| entry.file));
    ledger.leave_out(all, "not the raw data of the BIDS dataset");

    let (mut signals, mut events, mut first_epoch) = (Vec::new(), Vec::new(), None);
    for Entry { path, parsed, .. } in entries {
        let own = match parsed.content {
            Content::Recording(mut stored) if naming == Naming::Bids => {
                let events = bids::events(&path)?;
                sidecars.extend(events.iter().map(|events| events.file.path().to_path_buf()));
                stored.sidecar = events.map(Box::new).or(stored.sidecar);
                vec![*stored]
            }
            Content::Recording(stored) => vec![*stored],
            Content::Epochs(epochs) => {
                // They are batched as they are, without a call of `windows` that would compare them.
                if let Some(axes) = epochs.first().map(|epoch| epoch.0.axes())
                    && let first = first_epoch.get_or_insert_with(|| axes.clone())
                    && !(first.has_rate(axes.sfreq) && first.names().eq(axes.names()))
                    && !warnings.last().is_some_and(|last| last.ends_with("Pick and Resample."))
                {
                    let advice = "Make them alike with Pick and Resample.";
                    warnings.push(format!(
                        "{}: its rate or its channels differ from the first file's. {advice}",
                        path.display()
                    ));
                }
                let stored = |(stored, code, name)| {
                    events.push((code, name));
                    stored
                };
                epochs.into_iter().map(stored).collect()
            }
            Content::Other(_) => continue,
        };
        signals.push((
            Some(path.to_path_buf()),
            own.into_iter().map(|stored| Arc::new(stored) as Arc<dyn Signal>).collect::<Vec<_>>(),
        ));
    }
    let is_mixed = |signal: &Arc<dyn Signal>| {
        signal.axes().all().iter().any(|&own| signal.own_length(own) != signal.axes().n_times)
    };
    let has_mixed_rates = signals.iter().flat_map(|(_, own)| own).any(is_mixed);
    let recordings = Recordings::new(signals)?;
    let (compressed, runs, mut of_epochs) = (recordings.compressed(), recordings.files.clone(), Vec::new());
    if first_epoch.is_some() {
        let names: Vec<_> = events.iter().map(|(_, name)| Some(name)).collect();
        of_epochs = vec![
            Column::integers("label", events.iter().map(|(code, _)| Some(*code))),
            Column::strings("event", Kind::Text, &names),
        ];
        classes = None;
    }
    for Column { field, .. } in &mut columns {
        if field.name == "signal" || of_epochs.iter().any(|own| own.field.name == field.name) {
            field.name.insert_str(0, "recording_");
        }
    }
    let source = WithColumns::join(WithColumns::join(Arc::new(recordings), of_epochs, None)?, columns, Some(runs))?;
    let access = if compressed.bytes > 0 {
        crate::parts::stream::INFLATING
    } else {
        "any stretch of a recording is read by itself"
    };
    ledger.take_paths(&sidecars);
    ledger.account.format = if naming == Naming::Tuh { Format::Tuh } else { format }.to_string();
    ledger.account.labels.extend(
        (naming != Naming::Free).then(|| {
            format!("fields from the {} names of the files", if naming == Naming::Tuh { "TUH" } else { "BIDS" })
        }),
    );
    Ok(Opened { classes, compressed, warnings, has_mixed_rates, are_recordings: true, ..Opened::new(source, access) })
}

/// Signals that lie in memory, each with the file that it came from. `fields` is a JSON object with a list of values
/// for each further field.
pub fn from_signals(signals: Vec<(Option<PathBuf>, Arc<dyn Signal>)>, fields: &str) -> Result<Arc<dyn Source>> {
    let fields: serde_json::Map<String, Json> =
        serde_json::from_str(fields).map_err(|error| Error::usage(error.to_string()))?;
    let column = |(name, cells): (String, Json)| match cells {
        Json::Array(cells) if cells.len() == signals.len() => Ok(labels::column(&name, &cells)),
        _ => Err(Error::usage(format!("{name}= must have one value for each of the {} recordings.", signals.len()))),
    };
    let columns = fields.into_iter().map(column).collect::<Result<_>>()?;
    let recordings = Recordings::new(signals.into_iter().map(|(path, signal)| (path, vec![signal])).collect())?;
    WithColumns::join(Arc::new(recordings), columns, None)
}
