//! Which file beside the samples has their labels.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use forebay_core::words::Word;
use forebay_core::{Error, Result, listed};

use super::sheet::{Sheet, is_called};
use super::table::is_number;
use super::{Samples, or_without, read};
use crate::layouts::{Classes, Ledger, Request};
use crate::listing::Tree;
use crate::wire::names::{is_for_people, is_table, split_folder};
use crate::wire::text::quoted;

/// Where more tables than this lie apart from the samples, they describe single samples or shards.
const MOST_APART: usize = 256;

/// A file that may be a table about the samples.
pub struct Candidate {
    pub path: PathBuf,
    /// Its place in the tree, unless it lies around that.
    pub file: Option<usize>,
    /// Whether it lies in a folder that holds all samples of its shard.
    is_beside: bool,
}

/// What speaks for a table. A later one outweighs an earlier.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Evidence {
    /// It has a line of numbers for each sample.
    Count,
    /// It or a column is named like labels.
    Word,
    /// It names the samples, and says something of them.
    Names,
}

/// Whether a file is named like labels.
pub fn is_named_so(path: &Path) -> bool {
    is_called(path, Word::Label) && !is_called(path, Word::Template)
}

pub fn is_named_as_table(path: &Path) -> bool {
    is_named_so(path) || is_called(path, Word::Table)
}

/// The tables in the folders that wrap `files`, others that are named as tables, and those between the tree and the top.
pub fn candidates(
    tree: &dyn Tree,
    (files, wrapper): (&[usize], &[u8]),
    may_be_classes: &dyn Fn() -> bool,
    request: &Request,
) -> Vec<Candidate> {
    let is_read = |name: &[u8]| is_table(name) && !is_for_people(name);
    let candidate = |file: usize| {
        let name = tree.name(file);
        let is_beside = wrapper.starts_with(&name[..name.len() - split_folder(name).1.len()]);
        let path = tree.path(file);
        (is_beside || is_named_as_table(&path)).then_some(Candidate { path, file: Some(file), is_beside })
    };
    // Captions that lie beside each sample are no tables.
    let stem = |file: usize| crate::wire::names::split_extension(split_folder(tree.name(file)).1).0;
    let mut tables: Vec<_> = (0..tree.count()).filter(|&file| is_read(tree.name(file))).collect();
    if !tables.is_empty() {
        let stems: HashSet<_> = tables.iter().map(|&file| stem(file)).collect();
        let shared: HashSet<_> = files.iter().map(|&file| stem(file)).filter(|own| stems.contains(own)).collect();
        tables.retain(|&file| !shared.contains(stem(file)));
    }
    let (mut found, mut apart): (Vec<_>, Vec<_>) =
        tables.into_iter().filter_map(candidate).partition(|own| own.is_beside);
    // The tables of splits must not make one dataset of them.
    if apart.iter().any(|own| own.file.is_some_and(|file| tree.name(file).starts_with(wrapper)))
        && request.classes != Classes::Ignore
        && !may_be_classes()
    {
        apart.retain(|own| own.file.is_some_and(|file| !tree.name(file).starts_with(wrapper)));
    }
    let root = tree.path_of(files[0], b"");
    let above =
        root.ancestors().skip(1).take_while(|folder| request.top.as_ref().is_some_and(|top| folder.starts_with(top)));
    let around = above.flat_map(|folder| tree.places().entries(folder)).filter(|(path, is_folder)| {
        !is_folder && is_read(path.as_os_str().as_encoded_bytes()) && !is_called(path, Word::Summary)
    });
    apart.extend(around.map(|(path, _)| Candidate { path, file: None, is_beside: false }));
    found.extend(if apart.len() <= MOST_APART { apart } else { Vec::new() });
    found
}

/// What speaks for `sheet`, or else why it is left out.
fn weigh(
    sheet: &Sheet,
    own: &Candidate,
    samples: &Samples,
    may_be_classes: &dyn Fn() -> bool,
) -> Result<Evidence, &'static str> {
    let (table, rows) = (&sheet.table, sheet.table.rows.len());
    if sheet.named > 0 {
        let says_more = table.width() - 1
            > sheet.ids().into_iter().filter(|&column| table.title(column).is_empty()).count()
            && table.rows.iter().filter(|row| row.width > 1).count() * 2 > rows;
        // A note may mention a file or two.
        let is_about =
            (own.file.is_some() && is_named_as_table(&own.path)) || sheet.named * 2 > samples.count.min(rows);
        return match (says_more, is_about) {
            (false, _) => Err("a list of names, which picks its samples if it is passed as labels="),
            (true, false) => Err("a table that names few of the samples"),
            (true, true) => Ok(Evidence::Names),
        };
    }
    let columns = || 0..table.width();
    let has_label = columns().any(|column| Word::Label.names(table.title(column))) && table.separator.is_some();
    let names_others = is_named_as_table(&own.path) && rows > 1 && columns().any(|column| table.names_files(column));
    let has_words = columns().any(|column| !table.down(column).any(is_number));
    let lists_classes = rows < samples.count
        && (may_be_classes() || (has_words && !names_others && columns().all(|column| table.is_distinct(column))));
    match () {
        _ if !own.is_beside || rows == 0 => Err("a table that names none of the samples"),
        _ if is_named_so(&own.path) || has_label || names_others => {
            if lists_classes {
                Err("a list of classes, by its length")
            } else {
                Ok(Evidence::Word)
            }
        }
        _ if rows == samples.count && rows > 1 && table.down(0).all(is_number) && !may_be_classes() => {
            Ok(Evidence::Count)
        }
        _ => Err("a table that names none of the samples"),
    }
}

/// Whether most of the first lines of a file that cannot be parsed name a sample.
fn mentions_samples(bytes: &[u8], samples: &Samples) -> bool {
    let text = String::from_utf8_lossy(&bytes[..bytes.len().min(16 << 10)]).replace('\0', "");
    let names_one =
        |line: &&str| line.split([',', ';', '\t', '|', ' ', '"', '\u{FFFD}']).any(|word| samples.names.knows(word));
    text.lines().filter(names_one).count() * 2 > text.lines().count()
}

/// The tables with the best evidence.
pub(super) fn best(
    candidates: Vec<Candidate>,
    (samples, may_be_classes): (&Samples, &dyn Fn() -> bool),
    request: &Request,
    ledger: &mut Ledger,
) -> Result<Vec<(Candidate, Sheet)>> {
    let (tree, mut found) = (ledger.tree, Vec::new());
    for own in candidates {
        if is_called(&own.path, Word::Template) {
            ledger.leave_out(own.file, "a template for answers, by its name");
            continue;
        }
        let bytes = own
            .file
            .map_or_else(|| tree.places().read(&own.path), |file| Ok(tree.peek(file)?.head(u64::MAX)?.into_owned()))?;
        let table = match read::parse(&bytes, &samples.names) {
            Ok(table) => table,
            Err(error) if (own.is_beside && is_named_as_table(&own.path)) || mentions_samples(&bytes, samples) => {
                return Err(or_without(error.in_file(&own.path)));
            }
            Err(_) => {
                ledger.leave_out(own.file, "no table");
                continue;
            }
        };
        match Sheet::new(table, Some(own.path.clone())).prepare(samples, request) {
            Err(error) if error.kind() == forebay_core::ErrorKind::Usage => {
                ledger.leave_out(own.file, "a table without the column of match=")
            }
            Err(error) => return Err(or_without(error.in_file(&own.path))),
            Ok(sheet) => match weigh(&sheet, &own, samples, may_be_classes) {
                Ok(evidence) => found.push(((evidence, own.file.is_some()), own, sheet)),
                Err(reason) => ledger.leave_out(own.file, reason),
            },
        }
    }
    let has_told = |sheet: &Sheet| request.label.columns().iter().all(|name| sheet.table.position(name).is_some());
    let Some(best) = found.iter().map(|(evidence, _, sheet)| (has_told(sheet), *evidence)).max() else {
        return Ok(Vec::new());
    };
    let worse = found.extract_if(.., |(evidence, _, sheet)| (has_told(sheet), *evidence) < best);
    ledger.leave_out(worse.filter_map(|(_, own, _)| own.file), "another table fits the samples better");
    found.sort_by(|a, b| a.1.path.cmp(&b.1.path));
    let found: Vec<_> = found.into_iter().map(|(_, own, sheet)| (own, sheet)).collect();
    if best.1.0 == Evidence::Count && request.label.columns().is_empty() {
        return Err(undecided("this has a line for each sample, but nothing shows that it holds their labels", &found)
            .in_file(&found[0].0.path));
    }
    Ok(found)
}

fn undecided(why: &str, found: &[(Candidate, Sheet)]) -> Error {
    let calls = found.iter().take(8).map(|(own, _)| format!("\n  fb.open(source, labels={})", quoted(&own.path)));
    or_without(Error::format(format!("{why}. Choose one:{}", calls.collect::<String>())))
}

/// The places in `files` of the samples that each of several tables is about: those of its shard, within its folder.
pub fn scopes(tree: &dyn Tree, files: &[usize], found: &[(Candidate, Sheet)]) -> Result<Vec<Vec<usize>>> {
    let names = listed(found.iter().map(|(own, _)| own.path.file_name().unwrap_or_default().display()), 5);
    let several = || undecided(&format!("several files could hold the labels: {names}"), found);
    let place = |(number, (own, _)): (usize, &(Candidate, Sheet))| {
        own.file.map(|file| ((tree.shard(file), split_folder(tree.name(file)).0), number))
    };
    let places: HashMap<_, _> = found.iter().enumerate().filter_map(place).collect();
    let mut scopes = vec![Vec::new(); found.len()];
    for (sample, &file) in files.iter().enumerate() {
        let folders = std::iter::successors(Some(split_folder(tree.name(file)).0), |folder| {
            (!folder.is_empty()).then(|| split_folder(folder).0)
        });
        let mut tables = folders.filter_map(|folder| places.get(&(tree.shard(file), folder)));
        match (tables.next(), tables.next()) {
            (Some(&table), None) => scopes[table].push(sample),
            (None, _) if places.len() == found.len() && found.iter().all(|(own, _)| own.is_beside) => {
                return Err(or_without(Error::format(format!(
                    "other shards have a label file, but not that of {}. Add it.",
                    tree.path(file).display()
                ))));
            }
            _ => return Err(several()),
        }
    }
    if scopes.iter().any(Vec::is_empty) { Err(several()) } else { Ok(scopes) }
}
