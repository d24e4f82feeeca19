//! A sample is a row of a table, with the files that it names.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use forebay_core::storage::{FileList, Location, Mode, Names, StoredFile};
use forebay_core::words::Word;
use forebay_core::{Error, Result, listed};

use super::labels::{self, NameIndex, Rows, Sheet, Table, looks_like_file};
use super::{Match, Plan, Request};
use crate::formats::Format;
use crate::listing::{Folder, Places, Sources, Tree};
use crate::parts::account::Account;
use crate::parts::members::{Role, role_of};
use crate::parts::opened::Opened;
use crate::wire::names::{is_table, split_extension};
use crate::wire::text::quoted;

/// Unless the user names the folder of the files, they are looked for this many levels deep.
const DEPTH: usize = 4;
/// Whether the cells of a column are paths is seen from this many.
const LOOKS: usize = 16;

pub fn detect(sources: &Sources, request: &Request) -> Result<Option<Opened>> {
    let is_named = sources.found.iter().all(|found| !found.is_folder && is_table(found.path.as_os_str().as_bytes()));
    let first = &sources.found[0].path;
    let is_text = || Ok::<_, Error>(Format::of_content(&StoredFile::open(first, Mode::Lazy)?.region()?)?.is_none());
    let is_asked_for = matches!(request.format, Some(Format::Table | Format::Csv));
    if !(is_asked_for || (request.format.is_none() && is_named && !request.read.describes_bytes() && is_text()?)) {
        return Ok(None);
    }
    let read = |path: &Location| {
        let table = labels::parse(&path.read()?, &NameIndex::default()).map_err(|error| error.in_file(path))?;
        Ok::<_, Error>(with_header(table, request))
    };
    let mut table = read(first)?;
    for path in sources.found[1..].iter().map(|found| &found.path) {
        let other = read(path)?;
        if other.header != table.header {
            return Err(other_columns(first).in_file(path));
        }
        other.rows.iter().for_each(|&row| table.push(row.line, other.cells(row)));
    }
    let mut opened = open(&Sheet::new(table, Some(first.to_path_buf())), first.folder(), request)?;
    opened.account.used += sources.found.len();
    Ok(Some(opened))
}

/// Opens a frame, whose paths start from the working folder.
pub fn of_json(text: &str, request: &Request) -> Result<Opened> {
    let here = std::path::absolute(".").map_err(|error| Error::io(error, Path::new(".")))?;
    open(&Sheet::new(labels::parse_json(text, &NameIndex::default())?, None), Location::local(here), request)
}

pub fn other_columns(first: &Path) -> Error {
    Error::format(format!("its columns differ from those of {}. Open them apart.", first.display()))
}

/// Whether a column has paths, or ids of files below `folder`.
pub fn may_name_files(table: &Table, column: usize, folder: &Location) -> bool {
    let is_id = Word::File.is_in(table.title(column)) || Word::Id.is_in(table.title(column));
    let has_samples = || {
        let mut below = Below { root: folder, is_told: false, files: None };
        below.named(table, column).map_or(true, |files| files.is_some())
    };
    (table.names_files(column) && !table.down(column).take(LOOKS).any(|cell| cell.contains("://")))
        || (is_id && has_samples())
}

pub fn with_header(mut table: Table, request: &Request) -> Table {
    table.find_worded_header(&labels::told(request));
    table.find_plain_header();
    table.drop_remarks();
    table
}

/// The files below a folder that can be samples, listed when they are first needed.
struct Below<'a> {
    root: &'a Location,
    is_told: bool,
    files: Option<(Vec<PathBuf>, NameIndex)>,
}

impl Below<'_> {
    fn list(&self) -> Result<Vec<PathBuf>> {
        if self.is_told {
            let folder = Folder::list(&Sources::expand(std::slice::from_ref(self.root), false)?)?;
            return Ok((0..folder.count()).map(|file| folder.path(file)).collect());
        }
        let (mut level, mut files) = (vec![self.root.to_path_buf()], Vec::new());
        for _ in 0..DEPTH {
            for (path, is_folder) in std::mem::take(&mut level).iter().flat_map(|folder| self.root.entries(folder)) {
                if is_folder { &mut level } else { &mut files }.push(path);
            }
        }
        Ok(files)
    }

    /// The file that each row names in `column`, if most do name one.
    fn named(&mut self, table: &Table, column: usize) -> Result<Option<Vec<Option<PathBuf>>>> {
        let cells = || table.down(column).filter(|cell| !cell.is_empty());
        let path = |cell: &str| (**self.root).join(cell.replace('\\', "/"));
        let looks: Vec<_> = cells().step_by(table.rows.len().div_ceil(LOOKS)).collect();
        let are_there = looks.iter().map(|cell| self.root.at(path(cell)).is_file()).collect::<Result<Vec<_>>>()?;
        if table.names_files(column) && are_there.iter().filter(|&&is_there| is_there).count() * 2 > looks.len() {
            return Ok(Some(table.down(column).map(|cell| (!cell.is_empty()).then(|| path(cell))).collect()));
        }
        if self.files.is_none() {
            let mut files = self.list()?;
            files.retain(|path| looks_like_file(&path.to_string_lossy()));
            let depth =
                |path: &PathBuf| path.strip_prefix(self.root).map_or(0, |name| name.iter().count().saturating_sub(1));
            let index = NameIndex::new(files.iter().map(|path| (path.clone(), depth(path))));
            self.files = Some((files, index));
        }
        let Some((files, index)) = self
            .files
            .as_ref()
            .filter(|(_, index)| cells().filter(|cell| index.knows(cell)).count() * 2 > cells().count())
        else {
            return Ok(None);
        };
        let file = |&row| match (table.text(row, column), &index.find(table.text(row, column)).1[..]) {
            ("", _) => Ok(None),
            (_, &[file]) => Ok(Some(files[file].clone())),
            (cell, []) => Err(Error::format(format!(
                "{cell:?} on line {} names no file below {}. Add the file, or remove the row.",
                row.line,
                self.root.display()
            ))),
            (cell, several) => Err(Error::format(format!(
                "{cell:?} on line {} fits {}. Pass files= with the folder that is meant.",
                row.line,
                listed(several.iter().map(|&file| files[file].display()), 2)
            ))),
        };
        table.rows.iter().map(file).collect::<Result<_>>().map(Some)
    }
}

/// The columns that name files, with the file of each row.
fn file_columns(
    table: &Table,
    root: &Location,
    request: &Request,
    account: &mut Account,
) -> Result<Vec<(usize, Vec<Option<PathBuf>>)>> {
    let (mut below, mut found) = (Below { root, is_told: request.files.is_some(), files: None }, Vec::new());
    let has_paths =
        |&column: &usize| table.names_files(column) && !table.down(column).take(LOOKS).any(|cell| cell.contains("://"));
    let (paths, others): (Vec<_>, Vec<_>) = match &request.matching {
        Match::Column(name) => (vec![table.position(name).ok_or_else(|| labels::no_column(table, name))?], Vec::new()),
        _ => (0..table.width()).partition(has_paths),
    };
    for &column in &paths {
        match below.named(table, column)? {
            Some(files) => found.push((column, files)),
            None => account.warnings.push(format!(
                "The column {:?} stays text, since the files that it names are not below {}. Pass their folder as files=.",
                table.name(column), root.display())),
        }
    }
    // Ids without an extension count only where no column has paths. Each is then the same file, or one is meant.
    let is_id = |&column: &usize| {
        let title = table.title(column);
        let is_titled = Word::File.is_in(title) || Word::Id.is_in(title);
        !Word::Label.names(title)
            && (is_titled
                || (request.files.is_some()
                    && table.is_distinct(column)
                    && (!title.is_empty() || table.header.is_none())))
    };
    for column in others.into_iter().filter(is_id).filter(|_| paths.is_empty()) {
        let files = below.named(table, column)?.filter(|files| found.iter().all(|(_, earlier)| earlier != files));
        found.extend(files.map(|files| (column, files)));
    }
    if paths.is_empty() && found.len() > 1 {
        let calls =
            found.iter().map(|(column, _)| format!("\n  fb.open(source, match={})", quoted(table.name(*column))));
        return Err(Error::format(format!(
            "several columns have ids that name files. Choose one:{}",
            calls.collect::<String>()
        )));
    }
    if found.is_empty() && (request.files.is_some() || request.matching != Match::Find) {
        return Err(Error::format(format!("no column names files below {}. Check files= and match=.", root.display())));
    }
    Ok(found)
}

fn open(sheet: &Sheet, folder: Location, request: &Request) -> Result<Opened> {
    let (table, mut account) = (&sheet.table, Account::default());
    if table.rows.is_empty() || table.width() == 0 {
        return Err(Error::format("the table has no rows. Check how it was written."));
    }
    let root = request.files.clone().unwrap_or(folder.clone());
    let files = file_columns(table, &root, request, &mut account)?;
    let names: Vec<_> = files.iter().map(|(column, _)| *column).collect();
    let rows = Rows {
        sheet,
        rows: &table.rows,
        spare: &[],
        names: &names,
        may_be_lone: &|| !names.is_empty(),
        places: &folder,
    };
    let labelled = rows.fields(&format!("{} rows", table.rows.len()), request, &mut account)?;
    let titles = listed(names.iter().map(|&column| quoted(table.name(column))), 10);
    let with = if names.is_empty() {
        "no column names files".to_owned()
    } else {
        format!("with the files below {} that {titles} names", root.display())
    };
    account.readings.push(format!("a sample for each row of the table; {with}"));
    account.tables.push(sheet.describe());
    let opened = if files.is_empty() {
        let columns = labelled.columns.into_iter().map(|column| column.into_stored(table.rows.len() as u64));
        crate::parts::table::open(None, columns.collect(), "the table is in memory")?
    } else {
        let extension = |paths: &[Option<PathBuf>]| {
            paths
                .iter()
                .flatten()
                .next()
                .map_or(Vec::new(), |path| split_extension(path.as_os_str().as_bytes()).1.to_vec())
        };
        let format = Format::of_extension(&extension(&files[0].1)).unwrap_or(Format::Fif);
        if format.is_recording() {
            let labels = sheet.path.as_ref().map_or("source".to_owned(), quoted);
            return Err(Error::format(format!(
                "it names recordings. Open their folder, as in fb.open({}, labels={labels}).",
                quoted(&*root)
            )));
        }
        let role = |(column, paths): &(usize, Vec<Option<PathBuf>>)| {
            let name = if files.len() == 1 {
                format.encoded_field().unwrap_or("image").to_owned()
            } else {
                table.name(*column)
            };
            let is_mask = Word::Mask.is_in(&name) || Word::Truth.is_in(&name);
            Role { is_mask, is_optional: true, ..Role::new(name, role_of(&extension(paths)).1) }
        };
        let roles = if files.len() == 1 && format.is_tensors() { Vec::new() } else { files.iter().map(role).collect() };
        if roles.is_empty()
            && let Some(row) = files[0].1.iter().position(Option::is_none)
        {
            return Err(Error::format(format!(
                "line {} names no file. Add one, or remove the row.",
                table.rows[row].line
            )));
        }
        let paths = (0..table.rows.len()).flat_map(|row| files.iter().map(move |(_, paths)| &paths[row]));
        let name = |path: &'_ Option<PathBuf>| {
            path.as_ref()
                .map_or(Vec::new(), |path| path.strip_prefix(&root).unwrap_or(path).as_os_str().as_bytes().to_vec())
        };
        let mut members = Names::default();
        paths.for_each(|path| members.push(&[&name(path)]));
        account.used = files.iter().flat_map(|(_, paths)| paths).flatten().count();
        let members = Arc::new(FileList::open(root.clone(), members, request.read.mode)?);
        let how = (Format::Table, "each file of a sample is opened and read", Default::default());
        Plan::new(format, roles).assemble(members, labelled.columns, how, request)?
    };
    account.format =
        if files.is_empty() && table.separator.is_some() { Format::Csv } else { Format::Table }.to_string();
    Ok(Opened { account, classes: labelled.classes, ..opened })
}
