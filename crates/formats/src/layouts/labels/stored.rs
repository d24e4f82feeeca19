//! Labels for the rows of a file, and from its own fields.

use std::sync::Arc;

use forebay_core::storage::Location;
use forebay_core::words::Word;
use forebay_core::{Collector, Context, Error, Field, Kind, Result, Schema, Selected, Source};

use super::cells::Cells;
use super::names::key;
use super::sheet::{Sheet, told};
use super::{ORIGINAL, Samples, encoding, fields, matching, read};
use crate::layouts::{Classes, Label, Match, Request};
use crate::parts::column::{Column, WithColumns};
use crate::parts::opened::Opened;

/// A column is prose, whatever it is called, if most of its first cells have more bytes than a class could.
const LOOKS: u64 = 32;
const LONGEST_CLASS: usize = 80;

/// `source` with `columns`. A field of its own that has the name of one gives way.
pub fn join(source: &Arc<dyn Source>, columns: Vec<Column>) -> Result<Arc<dyn Source>> {
    let schema = source.schema()?;
    let new = |name: &str| {
        if columns.iter().any(|column| column.field.name == name) {
            format!("{ORIGINAL}{name}")
        } else {
            name.to_owned()
        }
    };
    let names: Vec<_> = schema.names().map(new).collect();
    let source = if schema.is_empty() {
        source.clone()
    } else {
        Selected::named(source, names.iter().map(String::as_str).zip(schema.names()))?
    };
    WithColumns::join(source, columns, None)
}

/// A column of `sheet` and a field of `schema` that say the same thing of whose row it is.
fn shared_key<'s>(sheet: &Sheet, schema: &'s Schema, matching: &Match) -> Option<(usize, &'s str)> {
    let table = &sheet.table;
    let namesake = |column: usize| schema.names().find(|name| name.eq_ignore_ascii_case(table.title(column)));
    let own_key = || schema.names().find(|name| ["key", "name"].contains(name));
    match matching {
        Match::Line => None,
        Match::Column(_) => Some((sheet.names?, namesake(sheet.names?).or_else(own_key)?)),
        Match::Find => {
            let ids = sheet.ids();
            let is_name = |&&column: &&usize| !table.counts_rows(column) && !Word::Id.is_in(table.title(column));
            ids.iter()
                .find_map(|&column| Some((column, namesake(column)?)))
                .or_else(|| Some((*ids.iter().find(is_name)?, own_key()?)))
        }
    }
}

/// Gives the rows of `opened` the fields of the table that the user gave, if any.
pub fn of_rows(mut opened: Opened, request: &Request) -> Result<Opened> {
    if !request.labels.is_given() {
        return Ok(opened);
    }
    let mut samples = Samples {
        count: opened.source.count() as usize,
        has_other_order: opened.has_other_order,
        ..Samples::default()
    };
    let mut sheet = read::given(None, &samples.names, request)?;
    sheet.table.find_worded_header(&told(request));
    let path = sheet.path.clone();
    let labelled = || {
        let mut sheet = sheet.prepare(&samples, request)?;
        if let Some((column, field)) = shared_key(&sheet, opened.source.schema()?, &request.matching) {
            let keys: Vec<_> = read::of_source(&opened.source, [field].into_iter())?.down(0).map(key).collect();
            let cells: std::collections::HashSet<_> = sheet.table.down(column).map(key).collect();
            if keys.iter().any(|key| cells.contains(key)) {
                (sheet.names, samples.keys) = (Some(column), Some(keys));
            }
        }
        let matched = matching::matched(&sheet, &samples, &request.matching)?;
        if let Some(lacking) = matched.lacking(&samples) {
            return Err(Error::format(format!("{lacking}. Add them.")));
        }
        opened.warnings.extend(matched.unused(&sheet).map(|unused| format!("{}: {unused}.", sheet.describe())));
        let (rows, how) = (Vec::from_iter(matched.rows.iter().flatten().copied()), super::how(&sheet, &matched));
        let (names, places) = (Vec::from_iter(sheet.names), &Location::local("/"));
        fields::Rows { sheet: &sheet, rows: &rows, spare: &matched.spare, names: &names, may_be_lone: &|| true, places }
            .fields(&how, request, &mut opened.account)
    };
    let labelled = labelled().map_err(|error| super::sheet::blame(path.as_deref(), error))?;
    opened.account.tables.push(path.unwrap_or_default().to_string_lossy().into_owned());
    if labelled.has_label() {
        opened.classes = labelled.classes;
    }
    Ok(Opened { source: join(&opened.source, labelled.columns)?, ..opened })
}

/// Finds the label among the columns of the text at `path`, as in a table in memory. Only those that may be it are read.
pub fn of_columns(mut opened: Opened, path: &Location, request: &Request) -> Result<Opened> {
    let source = opened.source.clone();
    let schema = source.schema()?;
    let is_prose = |name: &str| {
        let Ok(column) = Selected::named(&source, [(name, name)]) else { return false };
        let size = |row| Collector::read(&*column, row, &mut Context::default()).map_or(0, |values| values[0].size());
        (0..source.count().min(LOOKS)).filter(|&row| size(row) > LONGEST_CLASS).count() as u64 * 2
            > source.count().min(LOOKS)
    };
    let may_be_label = |field: &&Field| match &request.label {
        Label::Find => {
            let is_coordinate =
                field.name.eq_ignore_ascii_case("y") && schema.names().any(|name| name.eq_ignore_ascii_case("x"));
            let is_plain = field.shape.is_empty() && field.kind != Kind::Json;
            is_plain && Word::Label.names(&field.name) && !is_coordinate && !is_prose(&field.name)
        }
        told => told.columns().contains(&field.name),
    };
    let candidates: Vec<_> = schema.iter().filter(may_be_label).collect();
    let is_done = |field: &&Field| field.name == "label" && field.dtype.is_some() && request.classes == Classes::Sorted;
    if candidates.is_empty()
        || request.labels.is_given()
        || (request.label == Label::Find && candidates.iter().any(is_done))
    {
        return Ok(opened);
    }
    let sheet =
        Sheet::new(read::of_source(&source, candidates.iter().map(|field| &*field.name))?, Some(path.to_path_buf()));
    let rows = fields::Rows {
        sheet: &sheet,
        rows: &sheet.table.rows,
        spare: &[],
        names: &[],
        may_be_lone: &|| false,
        places: &path.folder(),
    };
    let labelled = rows.fields(&format!("{} rows", source.count()), request, &mut opened.account)?;
    let gone: Vec<_> =
        candidates.iter().flat_map(|field| [field.name.clone(), format!("{ORIGINAL}{}", field.name)]).collect();
    let (first, joined) = (schema.len(), join(&source, labelled.columns)?);
    let kept = joined
        .schema()?
        .names()
        .enumerate()
        .filter(|&(place, name)| place >= first || !gone.iter().any(|own| own == name));
    Ok(Opened {
        source: Selected::named(&joined, kept.map(|(_, name)| (name, name)))?,
        classes: labelled.classes,
        ..opened
    })
}

/// Makes the label of the stored fields that the user has named, unless a table had those.
pub fn of_fields(mut opened: Opened, request: &Request) -> Result<Opened> {
    let source = opened.source.clone();
    let (schema, own) = (source.schema()?, ["label".to_owned()]);
    let without = |names: &[String]| {
        Selected::named(
            &source,
            schema.names().filter(|name| !names.iter().any(|own| own == name)).map(|name| (name, name)),
        )
    };
    let names = match &request.label {
        _ if opened.account.has_chosen_label => return Ok(opened),
        Label::Ignore if schema.position("label").is_ok() => {
            opened.left_out.push("label".to_owned());
            return Ok(Opened { source: without(&own)?, classes: None, ..opened });
        }
        Label::Find if request.separator.is_some() && schema.position("label").is_ok() => &own,
        Label::Ignore | Label::Find => return Ok(opened),
        told => told.columns(),
    };
    let fields = names.iter().map(|name| schema.position(name)).collect::<Result<Vec<_>>>()?;
    opened.account.labels.push(format!("the stored fields {}", forebay_core::listed(names, 10)));
    opened.account.has_chosen_label = true;
    let is_vector = matches!(request.label, Label::Vector(_));
    if !is_vector && request.separator.is_none() && !matches!(schema[fields[0]].kind, Kind::Text | Kind::Bytes) {
        let displaced = format!("{ORIGINAL}label");
        let new = |name| if names[0] == name { Some("label") } else { (name == "label").then_some(&*displaced) };
        opened.source = Selected::named(&source, schema.names().map(|name| (new(name).unwrap_or(name), name)))?;
        opened.classes = opened.classes.filter(|_| names[0] == "label").or(opened.field_classes.remove(&names[0]));
        return Ok(opened);
    }
    let table = read::of_source(&source, names.iter().map(String::as_str))?;
    let cells: Vec<_> = (0..names.len()).map(|column| Cells { table: &table, rows: &table.rows, column }).collect();
    let labelled = if is_vector { encoding::vector(&cells)? } else { encoding::label(cells[0], request, &Vec::new)? };
    let joined = join(&source, labelled.columns)?;
    let is_taken = |name: &str| {
        names.iter().any(|own| if own == "label" { name.strip_prefix(ORIGINAL) == Some(own) } else { name == own })
    };
    let source =
        Selected::named(&joined, joined.schema()?.names().filter(|name| !is_taken(name)).map(|name| (name, name)))?;
    Ok(Opened { source, classes: labelled.classes, ..opened })
}
