//! JSON and JSON Lines, in the shapes that label files take.

use forebay_core::{Error, Result};
use serde_json::{Map, Value as Json};

use super::table::{Row, Table, is_file_word, label_rank};

/// Keys under which a document keeps its list of labels.
const WRAPPERS: [&str; 6] = ["labels", "annotations", "samples", "data", "items", "records"];

pub fn parse(text: &str) -> Result<Table> {
    let documents = crate::nesting::json_documents(text)?.collect::<Result<Vec<_>, _>>();
    let documents =
        documents.map_err(|error| Error::format(format!("this is not valid JSON: {error}. Mend that place.")))?;
    Ok(match <[Json; 1]>::try_from(documents) {
        Ok([document]) => of_document(document),
        Err(lines) => of_items(lines),
    })
}

fn of_document(document: Json) -> Table {
    let mut object = match document {
        Json::Array(items) => return of_items(items),
        Json::Object(object) => object,
        _ => return Table::default(),
    };
    let names_files =
        |object: &Map<String, Json>, is: fn(&Json) -> bool| object.iter().any(|(k, v)| is_file_word(k) && is(v));
    let is_list_of_text = |value: &Json| value.get(0).is_some_and(Json::is_string);
    if names_files(&object, is_list_of_text) {
        // A list for each column.
        let header = object.keys().cloned().collect();
        let count = object.values().filter_map(Json::as_array).map(Vec::len).max().unwrap_or(0);
        let row = |i| object.values().map(|column| column.get(i).cloned().unwrap_or_default()).collect();
        return table(Some(header), (0..count).map(row));
    }
    if names_files(&object, Json::is_string) && object.iter().any(|(k, v)| label_rank(k).is_some() && !v.is_array()) {
        return of_items(vec![Json::Object(object)]);
    }
    let wraps =
        |key: &&&str| object.get(**key).is_some_and(|value| value.is_array() || value.is_object() || value.is_null());
    if let Some(inner) = WRAPPERS.iter().find(wraps).and_then(|key| object.shift_remove(*key)) {
        return of_document(inner);
    }
    // From each file's name to its label, or to its fields.
    let record = |(name, value)| {
        let mut record = Map::from_iter([(String::new(), Json::String(name))]);
        match value {
            Json::Object(fields) => record.extend(fields),
            label => drop(record.insert("label".to_owned(), label)),
        }
        Json::Object(record)
    };
    of_items(object.into_iter().map(record).collect())
}

/// Objects, lists of cells, or bare labels.
fn of_items(items: Vec<Json>) -> Table {
    if !items.iter().all(Json::is_object) {
        return table(
            None,
            items.into_iter().map(|item| if let Json::Array(cells) = item { cells } else { vec![item] }),
        );
    }
    let keys = items.iter().filter_map(Json::as_object).flat_map(Map::keys);
    let header: Map<_, _> = keys.map(|key| (key.clone(), Json::Null)).collect();
    let row = |mut item: Json| header.keys().map(|key| item.get_mut(key).map(Json::take).unwrap_or_default()).collect();
    table(Some(header.keys().cloned().collect()), items.into_iter().map(row))
}

fn table(header: Option<Vec<String>>, rows: impl Iterator<Item = Vec<Json>>) -> Table {
    Table {
        header,
        rows: rows.zip(1..).map(|(cells, line)| Row { line, cells }).collect(),
        typed: true,
        decimal_comma: false,
    }
}
