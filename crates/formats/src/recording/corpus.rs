//! From the files of a tree to recordings: which count, in what order, and what describes them.

use std::collections::{HashMap, HashSet};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use forebay_core::signal::Signal;
use forebay_core::storage::{Mode, StoredFile};
use forebay_core::{Error, Kind, Result, guarded, listed, parallel};

use super::source::Recordings;
use super::{Content, Opener, Parsed, Sidecar};
use crate::column::{Column, WithColumns};
use crate::labels::{self, Labelled};
use crate::paths::split_extension;
use crate::tree::{self, Layout, Tree};
use crate::{Classes, Format, Labels, Opened, Options, bids, brainvision, edf, fif, tuh};

/// With more files than this, `auto` reads. A shuffle would otherwise map and unmap a file for most windows.
const MOST_MAPPED: usize = 8192;
/// Warnings of more kinds than this are only counted.
const MOST_WARNINGS: usize = 8;

/// One file of the tree, with its headers read.
struct Entry {
    file: usize,
    path: PathBuf,
    parsed: Parsed,
}

/// What the names of the files follow.
#[derive(Clone, Copy, PartialEq)]
enum Naming {
    Free,
    Bids,
    Tuh,
}

fn parse(path: &Path, usual: Format, opener: &Opener) -> Result<Parsed> {
    let file = StoredFile::open(path, opener.mode)?;
    let bytes = file.for_scanning()?;
    let by_name = Format::of_extension(split_extension(path.as_os_str().as_bytes()).1);
    match Format::of_content(&bytes)?.into_iter().chain(by_name).find(|format| format.is_recording()).unwrap_or(usual) {
        _ if bytes.head(32)?.is_empty() || bytes.head(32)?.starts_with(b"version https://git-lfs") => {
            Err(Format::unknown(&bytes))
        }
        Format::Fif => fif::parse(file, opener),
        Format::BrainVision => brainvision::parse(file, &bytes, opener),
        _ => edf::parse(file, &bytes, opener),
    }
}

/// Reads the headers side by side. If some are bad, the error of the first names the others.
fn parse_all(tree: &dyn Tree, (format, files): (Format, &[usize]), mode: Mode) -> Result<Vec<Entry>> {
    let mode = if mode == Mode::Auto && files.len() > MOST_MAPPED { Mode::Lazy } else { mode };
    let opener = Opener { mode, known: Default::default() };
    let results = parallel::map(files, |&file| {
        let path = tree.path(file);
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
fn keep_recordings(entries: &mut Vec<Entry>, is_listed: bool, warnings: &mut Vec<String>) -> Result<()> {
    let later: HashSet<_> = entries.iter().flat_map(|entry| entry.parsed.later_parts.iter().cloned()).collect();
    entries.retain(|entry| !later.contains(&entry.path));
    attach_annotation_files(entries)?;
    let other = |entry: &Entry| {
        if let Content::Other(what) = entry.parsed.content { Some((entry.path.clone(), what)) } else { None }
    };
    let others: Vec<_> = entries.iter().filter_map(other).collect();
    if let Some((path, what)) = others.first() {
        if is_listed || others.len() == entries.len() {
            return Err(
                Error::format(format!("the file holds {what}. Name files of recordings or epochs.")).in_file(path)
            );
        }
        warnings.push(format!("{} files are left out, such as {}, which holds {what}.", others.len(), path.display()));
        entries.retain(|entry| other(entry).is_none());
    }
    let is_epochs = |entry: &&Entry| matches!(entry.parsed.content, Content::Epochs(_));
    if let Some((epochs, raw)) = entries.iter().find(is_epochs).zip(entries.iter().find(|entry| !is_epochs(entry))) {
        return Err(Error::format(format!(
            "there are recordings here, such as {}, and epochs, such as {}. Choose one kind with a glob:\n  \
             fb.open(folder + \"/**/*raw.fif\")\n  fb.open(folder + \"/**/*epo.fif\")",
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
    tree: &dyn Tree,
    entries: &mut Vec<Entry>,
    naming: Naming,
    options: &Options,
    warnings: &mut Vec<String>,
) -> Result<Labelled> {
    let paths: Vec<_> = entries.iter().map(|entry| entry.path.as_path()).collect();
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
        && let Some(path) = bids::participants(&paths)?.filter(|path| options.labels != Labels::File(path.clone()))
    {
        tables.extend(people.participants(&path, warnings)?);
    }
    if let Labels::File(path) = &options.labels
        && let Some(labelled) = people.labelled(path, &options)?
    {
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
    let layout = Layout::of(tree, &files);
    tables.push(tree::labelled(tree, &layout, &mut files, &options, warnings)?.0);
    let kept: HashSet<_> = files.into_iter().collect();
    entries.retain(|entry| kept.contains(&entry.file));
    let classes = tables.iter().rev().find(|table| table.has_label()).and_then(|table| table.classes.clone());
    for column in tables.into_iter().flat_map(|table| table.columns) {
        match own.iter_mut().find(|earlier| earlier.field.name == column.field.name) {
            Some(earlier) => *earlier = column,
            None => own.push(column),
        }
    }
    Ok(Labelled { columns: own, classes })
}

fn naming(tree: &dyn Tree, files: &mut Vec<usize>, options: &Options) -> Result<Naming> {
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
pub fn open(tree: &dyn Tree, (format, mut files): (Format, Vec<usize>), options: &Options) -> Result<Opened> {
    let unused = [
        (options.describes_bytes(), "dtype= and shape="),
        (options.rows.is_some(), "rows="),
        (!options.decode, "decode="),
    ];
    if let Some((_, name)) = unused.iter().find(|(is_given, _)| *is_given) {
        return Err(Error::usage(format!(
            "a sample of {format} files is always a recording, in volts. Leave out {name}."
        )));
    }
    if let Some(root) = &options.root {
        return Err(Error::usage(format!("there is no folder {root:?} here. Leave out root=.")));
    }
    let naming = naming(tree, &mut files, options)?;
    tree::sort_naturally(tree, &mut files);
    let (mut entries, mut warnings) = (parse_all(tree, (format, &files), options.mode)?, Vec::new());
    keep_recordings(&mut entries, tree.is_listed(), &mut warnings)?;
    if naming == Naming::Tuh && !tree.is_listed() {
        entries
            .sort_by_cached_key(|entry| (tuh::order(&entry.path, entry.parsed.identity.as_ref()), entry.path.clone()));
    }
    warnings.extend(gathered(&entries));
    let Labelled { mut columns, mut classes } = describe(tree, &mut entries, naming, options, &mut warnings)?;

    let (mut signals, mut events, mut first_epoch) = (Vec::new(), Vec::new(), None);
    for Entry { path, parsed, .. } in entries {
        let own = match parsed.content {
            Content::Recording(mut stored) if naming == Naming::Bids => {
                stored.sidecar = bids::events(&path)?.map(Box::new).or(stored.sidecar);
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
        signals
            .push((Some(path), own.into_iter().map(|stored| Arc::new(stored) as Arc<dyn Signal>).collect::<Vec<_>>()));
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
    let access =
        if compressed.bytes > 0 { crate::stream::INFLATING } else { "any stretch of a recording is read by itself" };
    let format = if naming == Naming::Tuh { Format::Tuh } else { format };
    Ok(Opened { classes, compressed, warnings, has_mixed_rates, ..Opened::new(source, format, access) })
}
