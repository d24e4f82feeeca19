//! A label file as rows of cells, and what its column names say.

use std::borrow::Cow;

use serde_json::Value as Json;

/// Names of the column that holds the label, the likeliest first.
const LABEL_WORDS: [&str; 14] = [
    "label",
    "labels",
    "target",
    "y",
    "labelid",
    "classid",
    "classidx",
    "classindex",
    "categoryid",
    "class",
    "cls",
    "category",
    "classname",
    "labelname",
];
const FILE_WORDS: [&str; 11] =
    ["file", "path", "name", "image", "img", "picture", "photo", "id", "key", "sample", "fname"];

/// One row.
pub struct Row {
    /// Its line in the file, or its place in a JSON list, from 1.
    pub line: usize,
    pub cells: Vec<Json>,
}

/// The rows of a label file. Those of a delimited file may still begin with a title and a header.
#[derive(Default)]
pub struct Table {
    /// The names of the columns, once known.
    pub header: Option<Vec<String>>,
    pub rows: Vec<Row>,
    /// Whether cells came with their types, as in JSON, or are all text.
    pub typed: bool,
    /// Whether a comma in a number can be its decimal mark.
    pub decimal_comma: bool,
}

impl Row {
    /// A cell as text; empty if there is none.
    pub fn text(&self, column: usize) -> Cow<'_, str> {
        match self.cells.get(column) {
            None | Some(Json::Null) => "".into(),
            Some(Json::String(text)) => text.into(),
            Some(other) => other.to_string().into(),
        }
    }

    /// The cells as text.
    pub fn texts(&self) -> impl Iterator<Item = Cow<'_, str>> {
        (0..self.cells.len()).map(|column| self.text(column))
    }
}

impl Table {
    /// The most cells in a row.
    pub fn width(&self) -> usize {
        self.rows.iter().map(|row| row.cells.len()).max().unwrap_or(0)
    }

    /// Makes row `at` the header, and drops it and what is above it.
    pub fn take_header(&mut self, at: usize) {
        self.header = Some(self.rows[at].texts().map(|name| name.trim_start_matches(['#', ' ']).to_owned()).collect());
        self.rows.drain(..=at);
    }

    /// Files that were joined repeat their header.
    pub fn drop_repeated_headers(&mut self) {
        if let Some(header) = self.header.as_ref().filter(|header| header.len() > 1) {
            self.rows.retain(|row| !row.texts().eq(header.iter().map(String::as_str)));
        }
    }

    /// The column that is named by the earliest of `words` that names one.
    pub fn column(&self, words: &[&str]) -> Option<usize> {
        words.iter().find_map(|word| self.header.as_ref()?.iter().position(|name| letters(name) == letters(word)))
    }

    /// The finite number in a cell.
    pub fn number(&self, cell: &str) -> Option<f64> {
        cell.replace(',', if self.decimal_comma { "." } else { "," })
            .parse()
            .ok()
            .filter(|number: &f64| number.is_finite())
    }
}

/// A column's name in lower case, without blanks and punctuation.
pub fn letters(name: &str) -> String {
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// How likely a column of this name holds the label: lower is likelier.
pub fn label_rank(name: &str) -> Option<usize> {
    let name = letters(name);
    LABEL_WORDS.iter().position(|word| *word == name)
}

/// Whether a column of this name says which sample a row is about.
pub fn is_file_word(name: &str) -> bool {
    let name = letters(name);
    let is_word = |name: &str| FILE_WORDS.contains(&name);
    is_word(&name) || FILE_WORDS.iter().any(|word| name.strip_prefix(word).is_some_and(is_word))
}
