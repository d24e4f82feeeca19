//! JSON and JSON Lines, in the shapes that tables take.

use std::borrow::Cow;
use std::collections::HashMap;

use forebay_core::words::Word;
use forebay_core::{Error, Result};
use serde_json::{Map, Value as Json};

use super::names::{NameIndex, looks_like_file};
use super::table::{Table, Written};
use crate::wire::nesting::json_documents;

type Object = Map<String, Json>;

/// Python writes these as numbers, though JSON has none such. They are parsed as strings that begin with a zero.
const NOT_FINITE: [&str; 3] = ["NaN", "Infinity", "-Infinity"];

fn stand_in(word: &str) -> String {
    format!("\"\\u0000{word}\"")
}

fn with_stand_ins(text: &str) -> Cow<'_, str> {
    if !NOT_FINITE[..2].iter().any(|word| text.contains(word)) {
        return text.into();
    }
    let (mut valid, mut chars, mut in_string) = (String::with_capacity(text.len()), text.chars(), false);
    loop {
        if let Some(word) = NOT_FINITE.iter().find(|word| !in_string && chars.as_str().starts_with(**word)) {
            valid.push_str(&stand_in(word));
            chars = chars.as_str()[word.len()..].chars();
        }
        let Some(c) = chars.next() else { return valid.into() };
        valid.push(c);
        in_string ^= c == '"';
        valid.extend((c == '\\').then(|| chars.next()).flatten());
    }
}

/// A value as a cell.
pub fn cell(value: &Json) -> (Cow<'_, str>, Written) {
    match value {
        Json::Null => ("".into(), Written::Plain),
        Json::String(text) => match text.strip_prefix('\0') {
            Some(word) => (if word == "NaN" { "" } else { word }.into(), Written::Plain),
            None => (text.into(), Written::Quoted),
        },
        Json::Array(_) | Json::Object(_) => (
            NOT_FINITE.iter().fold(value.to_string(), |text, word| text.replace(&stand_in(word), word)).into(),
            Written::Nested,
        ),
        _ => (value.to_string().into(), Written::Plain),
    }
}

pub fn parse(text: &str, names: &NameIndex) -> Result<Table> {
    let text = with_stand_ins(text);
    let unsound = |error| Error::format(format!("this is not valid JSON: {error}. Mend that place."));
    let mut documents = json_documents(&text)?.map(|document| document.map_err(unsound)).peekable();
    match documents.next().transpose()? {
        Some(only) if documents.peek().is_none() => of_document(only, names),
        first => of_items(first.map(Ok).into_iter().chain(documents)),
    }
}

fn of_document(document: Json, names: &NameIndex) -> Result<Table> {
    let mut object = match document {
        Json::Array(items) => return of_items(items.into_iter().map(Ok)),
        Json::Object(object) => object,
        _ => return Ok(Table::default()),
    };
    let list = |key: &str| object.get(key).and_then(Json::as_array);
    if let (Some(titles), Some(rows)) = (list("columns"), list("data")) {
        // What pandas calls "split".
        let header = titles.iter().map(|name| cell(name).0.into_owned()).collect();
        return Ok(table(Some(header), rows.iter().map(|row| row.as_array().into_iter().flatten())));
    }
    if let (Some(images), Some(annotations)) = (list("images"), list("annotations"))
        && images.first().is_some_and(Json::is_object)
    {
        return of_coco(images, annotations, list("categories").map_or(&[], Vec::as_slice));
    }
    let titles = || object.iter().filter(|(key, _)| Word::File.names(key) || Word::Id.names(key));
    let count = titles().find_map(|(_, column)| column.as_array().filter(|cells| !cells.iter().any(Json::is_object)));
    let len = |column: &Json| column.as_array().map(Vec::len);
    let is_column = |(key, column): (&String, &Json), count| {
        len(column) == Some(count) && !looks_like_file(key) && !names.knows(key)
    };
    let is_wrapper = object.len() == 1 && object.keys().all(|key| Word::Label.is(key) || Word::Rows.is(key));
    let shared = object
        .values()
        .next()
        .and_then(len)
        .filter(|&count| !is_wrapper && object.iter().all(|own| is_column(own, count)));
    if let Some(count) = count.map(Vec::len).or(shared) {
        if let Some((key, _)) =
            object.iter().find(|(_, column)| column.as_array().is_some_and(|cells| cells.len() != count))
        {
            return Err(Error::format(format!(
                "the list {key:?} has not {count} items, as that of the names has. Make them alike."
            )));
        }
        object.retain(|_, column| column.is_array());
        let rows = (0..count).map(|row| object.values().map(move |column| &column[row]));
        return Ok(table(Some(object.keys().cloned().collect()), rows));
    }
    if titles().any(|(_, name)| name.is_string())
        && object.iter().any(|(key, label)| Word::Label.names(key) && !label.is_array())
    {
        return of_items([Ok(Json::Object(object))].into_iter());
    }
    if titles().next().is_some()
        && let Some(Json::Object(first)) = object.values().next()
        && object.values().all(Json::is_object)
    {
        // What pandas writes by default: each column by the rows' numbers.
        let rows = first.keys().map(|row| object.values().map(move |column| &column[row]));
        return Ok(table(Some(object.keys().cloned().collect()), rows));
    }
    let wraps = |(key, value): &(&String, &Json)| {
        (Word::Label.is(key) || Word::Rows.is(key)) && (value.is_array() || value.is_object() || value.is_null())
    };
    if let Some(key) =
        object.iter().filter(wraps).max_by_key(|(key, _)| Word::Label.is(key)).map(|(key, _)| key.clone())
    {
        return of_document(object[&key].take(), names);
    }
    // From each file's name to its fields, or to its label.
    of_items(object.into_iter().map(|(name, value)| {
        Ok(match value {
            Json::Object(fields) => Json::Object([(String::new(), name.into())].into_iter().chain(fields).collect()),
            label => Json::Array(vec![name.into(), label]),
        })
    }))
}

/// A row for each image, with its one annotation.
fn of_coco(images: &[Json], annotations: &[Json], categories: &[Json]) -> Result<Table> {
    let mut by_image = HashMap::<_, Vec<_>>::new();
    annotations.iter().for_each(|annotation| by_image.entry(&annotation["image_id"]).or_default().push(annotation));
    let names: HashMap<_, _> = categories.iter().map(|category| (&category["id"], &category["name"])).collect();
    of_items(images.iter().map(|image| {
        let own = by_image.get(&image["id"]).map_or(&[][..], Vec::as_slice);
        let [Json::Object(annotation)] = own else {
            return Err(Error::format(format!(
                "these are COCO's annotations, of which {} has {}. Open this file as the source, with files= for the folder of the images.",
                image["file_name"],
                own.len()
            )));
        };
        let mut row = Object::from_iter([("file_name".to_owned(), image["file_name"].clone())]);
        row.extend(annotation.clone().into_iter().filter(|(key, _)| !["id", "image_id"].contains(&&**key)));
        row.extend(names.get(&own[0]["category_id"]).map(|&name| ("category".to_owned(), name.clone())));
        Ok(Json::Object(row))
    }))
}

/// Objects, lists of cells, or bare labels.
fn of_items(items: impl Iterator<Item = Result<Json>>) -> Result<Table> {
    let (mut table, mut keys) = (Table::default(), Object::new());
    for (item, line) in items.zip(1..) {
        let item = item?;
        if line > 1 && item.is_object() != table.header.is_some() {
            return Err(Error::format(format!("of items 1 and {line}, only one is an object. Write them alike.")));
        }
        match &item {
            Json::Object(fields) => {
                let header = table.header.get_or_insert_default();
                header.extend(fields.keys().filter(|key| !keys.contains_key(*key)).cloned());
                keys.extend(header[keys.len()..].iter().map(|key| (key.clone(), Json::Null)));
                forebay_core::limits::BUFFER_BYTES.check((keys.len() * line) as u64 * 9)?;
                table.push(line, keys.keys().map(|key| cell(&item[key])));
            }
            Json::Array(cells) => table.push(line, cells.iter().map(cell)),
            _ => table.push(line, [cell(&item)]),
        }
    }
    Ok(table)
}

pub fn table<'a>(header: Option<Vec<String>>, rows: impl Iterator<Item = impl IntoIterator<Item = &'a Json>>) -> Table {
    let mut table = Table::new(header, None);
    rows.zip(1..).for_each(|(cells, line)| table.push(line, cells.into_iter().map(cell)));
    table
}
