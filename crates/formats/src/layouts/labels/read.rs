//! From files, frames and stored fields to tables.

use std::sync::Arc;

use forebay_core::storage::{Location, Mode, StoredFile};
use forebay_core::{Array, Collector, Context, Error, Result, Selected, Source, Value, nested_number};

use super::names::NameIndex;
use super::sheet::{Sheet, blame};
use super::table::{Table, Written};
use super::{delimited, json};
use crate::formats::Format;
use crate::layouts::{Labels, Request};
use crate::listing::Tree;
use crate::parts::options::{ReadOptions, Unit};
use crate::parts::shards::Shards;
use crate::wire::text;

/// The table in a file of text.
pub fn parse(bytes: &[u8], names: &NameIndex) -> Result<Table> {
    let text = text::decode(bytes)?;
    // JSON under a comment or a code fence is refused as JSON, so that its lines are never taken for labels.
    let is_content = |line: &&str| !line.is_empty() && !line.starts_with("//") && !line.starts_with("```");
    let is_json = text.lines().map(str::trim).find(is_content).is_some_and(|line| line.starts_with(['{', '[']));
    if is_json { json::parse(&text, names) } else { delimited::parse(&text, names) }
}

/// The table that the user gave. A relative path may also be one within `tree`, or within the folder that was opened.
pub fn given(tree: Option<&dyn Tree>, names: &NameIndex, request: &Request) -> Result<Sheet> {
    let path = match &request.labels {
        Labels::Json(text) => {
            return Ok(Sheet::new(json::parse(text, names).map_err(|error| blame(None, error))?, None));
        }
        Labels::File(path) => path,
        Labels::Find | Labels::Ignore => unreachable!("no table is given"),
    };
    let plain = request.label_file.clone().unwrap_or_else(|| Location::local(path));
    let place = Location::first(
        [plain.clone()].into_iter().chain(request.top.iter().filter(|_| plain.is_on_disk()).map(|top| top.join(path))),
        Location::exists,
    )?;
    let member = tree.and_then(|tree| {
        Some((tree, (0..tree.count()).find(|&file| tree.name(file) == path.as_os_str().as_encoded_bytes())?))
    });
    let (path, table) = match (place, member) {
        (None, Some((tree, file))) => (tree.path(file), parse(&tree.peek(file)?.head(u64::MAX)?, names)),
        (place, _) => {
            (place.as_ref().unwrap_or(&plain).to_path_buf(), of_file(place.as_ref().unwrap_or(&plain), names))
        }
    };
    Ok(Sheet::new(table.map_err(|error| error.in_file(&path))?, Some(path)))
}

/// The table in a file of text, or the rows of one of arrays or records.
fn of_file(path: &Location, names: &NameIndex) -> Result<Table> {
    let file = StoredFile::open(path, Mode::Lazy)?.region()?;
    let Some(format) =
        Format::of_content(&file)?.filter(|format| format.is_tensors() || (format.is_packed() && !format.is_archive()))
    else {
        return parse(&file.head(u64::MAX)?, names);
    };
    let source =
        format.rows(&Shards::lone(path), &ReadOptions { unit: Some(Unit::Row), ..ReadOptions::default() })?.0.source;
    let mut table = of_source(&source, source.schema()?.names())?;
    table.header = table.header.filter(|header| header.len() > 1);
    Ok(table)
}

fn numbers(array: &Array) -> String {
    let text = |bytes| match nested_number(array.dtype(), bytes) {
        forebay_core::Nested::F64(number) => format!("{number:?}"),
        other => other.to_string(),
    };
    let mut items: Vec<_> = array.bytes().chunks(array.dtype().size()).map(text).collect();
    for &axis in array.shape().iter().rev() {
        items = items.chunks(axis.max(1)).map(|row| format!("[{}]", row.join(","))).collect();
    }
    items.concat()
}

/// The `fields` of every sample of `source`.
pub fn of_source<'a>(source: &Arc<dyn Source>, fields: impl Iterator<Item = &'a str>) -> Result<Table> {
    let source = Selected::named(source, fields.map(|name| (name, name)))?;
    let cell = |value: Value| match value {
        Value::Missing => Ok((String::new(), Written::Plain)),
        Value::Array(array) => {
            Ok((numbers(&array), if array.shape().is_empty() { Written::Plain } else { Written::Nested }))
        }
        Value::Text(text) => Ok((text, Written::Quoted)),
        Value::Json(text) => Ok((text, Written::Nested)),
        Value::Bytes(ref bytes) if let Ok(text) = str::from_utf8(bytes) => Ok((text.to_owned(), Written::Quoted)),
        Value::Object(ref object) if let Some(nested) = object.downcast_ref::<forebay_core::Nested>() => {
            Ok((nested.to_string(), Written::Nested))
        }
        other => {
            Err(Error::format(format!("a cell holds {other:?}, which is no label or name. Choose numbers or text.")))
        }
    };
    let mut table = Table::new(Some(source.schema()?.names().map(str::to_owned).collect()), None);
    Context::default().vouched(|cx| {
        (0..source.count()).try_for_each(|row| {
            table.push(
                row as usize + 1,
                Collector::read(&*source, row, cx)?.into_iter().map(cell).collect::<Result<Vec<_>>>()?,
            );
            Ok(())
        })
    })?;
    Ok(table)
}
