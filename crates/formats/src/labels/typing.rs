//! From the cells of a label file to typed fields.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap};

use forebay_core::{DType, Error, Kind, Result};
use serde_json::Value as Json;

use super::matching::Matched;
use super::table::{Row, Table, label_rank};
use super::text::fold;
use super::{Labelled, Samples};
use crate::column::Column;
use crate::{Classes, Options};

/// What programs write for a number that is missing.
const NO_NUMBER: [&str; 8] = ["na", "n/a", "#n/a", "nan", "null", "none", "-", "?"];
/// Names of a column that is prose, however often it repeats.
const PROSE: [&str; 6] = ["caption", "text", "prompt", "description", "sentence", "split"];

/// One column's cells.
struct Cells<'t> {
    table: &'t Table,
    column: usize,
    /// `None` where empty.
    texts: Vec<Option<Cow<'t, str>>>,
}

/// Whether a cell says that there is no value, as BIDS writes it.
pub fn is_blank(cell: &str) -> bool {
    cell.is_empty() || cell.eq_ignore_ascii_case("n/a")
}

/// A field with these values, typed as a column of a label file is.
pub fn column(name: &str, cells: Vec<Json>) -> Column {
    let rows = cells.into_iter().map(|cell| Row { line: 0, cells: vec![cell] }).collect();
    Cells::of(&Table { rows, typed: true, ..Table::default() }, 0).batchable_field(name)
}

/// Turns every column but the names into a field, none of which is taken for the label.
pub fn described(matched: &Matched) -> Result<Vec<Column>> {
    Ok(titled(matched)?.iter().map(|(name, cells)| cells.batchable_field(name)).collect())
}

/// Every column but the names, with its title.
fn titled(Matched { table, name_column }: &Matched) -> Result<Vec<(String, Cells<'_>)>> {
    let title = |column: usize| match &table.header {
        Some(header) => header.get(column).cloned().filter(|name| !name.is_empty()),
        None => Some(format!("column{}", column + 1)),
    };
    if let Some(header) = &table.header
        && let Some(row) = table.rows.iter().find(|row| row.cells.len() > header.len())
    {
        let (line, cells, names) = (row.line, row.cells.len(), header.len());
        return Err(Error::format(format!(
            "line {line} has {cells} cells under {names} column names. Put quotes around cells that hold the separator."
        )));
    }
    let width = table.header.as_ref().map_or(table.width(), Vec::len);
    Ok((0..width).filter(|&c| Some(c) != *name_column).filter_map(|c| Some((title(c)?, Cells::of(table, c)))).collect())
}

/// Turns every column but the names into a field.
pub fn columns(matched: &Matched, samples: &Samples, options: &Options) -> Result<Labelled> {
    let kept = titled(matched)?;
    let label = match &matched.table.header {
        None => Some(0),
        Some(_) => (0..kept.len()).filter_map(|i| Some((label_rank(&kept[i].0)?, i))).min().map(|(_, i)| i),
    };

    let mut labelled = Labelled::default();
    let lone_classes = match &kept[..] {
        [(name, cells)] => {
            !samples.folders_name_classes && !PROSE.contains(&&*name.to_lowercase()) && cells.are_classes()
        }
        _ => false,
    };
    if let Some((_, cells)) = label.or(lone_classes.then_some(0)).and_then(|i| kept.get(i)) {
        let (column, classes) = cells.label(&options.classes)?;
        labelled.columns.push(column);
        labelled.classes = classes;
    }
    for (_, (name, cells)) in kept.iter().enumerate().filter(|(i, _)| Some(*i) != label) {
        labelled.columns.push(cells.field(name));
    }
    Ok(labelled)
}

impl<'t> Cells<'t> {
    fn of(table: &'t Table, column: usize) -> Self {
        let texts = table.rows.iter().map(|row| Some(row.text(column)).filter(|text| !text.is_empty())).collect();
        Self { table, column, texts }
    }

    fn values(&self) -> impl Iterator<Item = &'t Json> + use<'t> {
        let column = self.column;
        self.table.rows.iter().map(move |row| row.cells.get(column).unwrap_or(&Json::Null))
    }

    /// Every cell as `parse` reads it, if it reads all that are not missing, and at least one.
    fn parsed<T>(&self, parse: impl Fn(&str) -> Option<T>) -> Option<Vec<Option<T>>> {
        let cell = |text: &Option<Cow<str>>| match text {
            Some(text) if !NO_NUMBER.iter().any(|word| word.eq_ignore_ascii_case(text)) => parse(text).map(Some),
            _ => Some(None),
        };
        self.texts.iter().map(cell).collect::<Option<Vec<_>>>().filter(|cells| cells.iter().any(Option::is_some))
    }

    fn floats(&self) -> Option<Vec<Option<f64>>> {
        // "1,234" alone could be a thousand or one. A cell such as "1,5" settles it.
        let settles = |text: &Cow<str>| text.split_once(',').is_some_and(|(a, b)| b.len() != 3 || a == "0");
        let comma = self.table.decimal_comma && self.texts.iter().flatten().any(settles);
        self.parsed(|text| {
            let text = fold(text).replace('\u{2212}', "-");
            let (whole, fraction) = match (text.rfind(','), text.rfind('.')) {
                (Some(at), point) if comma && point < Some(at) => (&text[..at], &text[at + 1..]),
                // Among decimal commas, "1.234" may be a thousand.
                (None, Some(_)) if comma => return None,
                (_, Some(at)) if !text[..at].contains('.') => (&text[..at], &text[at + 1..]),
                _ => return text.parse().ok().filter(|_| text.contains(|c: char| c.is_ascii_digit())),
            };
            // Marks before the decimal one group the digits in threes.
            let groups = || whole.split([',', '.', ' ', '\'']);
            let text = format!("{}.{fraction}", groups().collect::<String>());
            text.parse().ok().filter(|_| groups().skip(1).all(|group| group.len() == 3))
        })
    }

    fn flags(&self) -> Option<Vec<Option<bool>>> {
        self.parsed(|text| text.to_ascii_lowercase().parse().ok())
    }

    /// Integers, also if written as 1.0 or as true.
    fn whole_numbers(&self) -> Option<Vec<Option<i64>>> {
        let whole =
            |x: Option<f64>| x.map_or(Some(None), |x| (x.fract() == 0.0 && x.abs() < 9e15).then_some(Some(x as i64)));
        self.parsed(|text| text.parse().ok())
            .or_else(|| self.floats()?.into_iter().map(whole).collect())
            .or_else(|| Some(self.flags()?.into_iter().map(|flag| flag.map(i64::from)).collect()))
    }

    /// Whether these are integers, or words that repeat.
    fn are_classes(&self) -> bool {
        let distinct = self.texts.iter().collect::<BTreeSet<_>>().len();
        let words = self.floats().is_none() && self.values().all(|value| !value.is_array() && !value.is_object());
        self.whole_numbers().is_some() || (words && distinct < self.texts.len())
    }

    /// As [`field`](Self::field), but whole numbers of which some are missing are floats, which a batch can hold.
    fn batchable_field(&self, name: &str) -> Column {
        let column = self.field(name);
        let lacks = |floats: &Vec<Option<f64>>| column.field.dtype == Some(DType::I64) && floats.contains(&None);
        self.floats().filter(lacks).map_or(column, |floats| Column::floats(name, &floats))
    }

    fn field(&self, name: &str) -> Column {
        if self.values().any(|value| value.is_array() || value.is_object()) {
            let json: Vec<_> = self.values().map(|value| (!value.is_null()).then(|| value.to_string())).collect();
            return self.vectors(name).unwrap_or_else(|| Column::strings(name, Kind::Json, &json));
        }
        // An identifier such as "007", or one too long for an integer, is text: as a number it would lose digits.
        let is_code = |text: &Cow<str>| {
            text.bytes().all(|byte| byte.is_ascii_digit())
                && (text.len() > 1 && text.starts_with('0') || text.parse::<i64>().is_err())
        };
        let is_text =
            (self.table.typed && self.values().any(Json::is_string)) || self.texts.iter().flatten().any(is_code);
        if is_text {
            Column::strings(name, Kind::Text, &self.texts)
        } else if let Some(integers) = self.parsed(|text| text.parse().ok()) {
            Column::integers(name, integers)
        } else if let Some(floats) = self.floats() {
            Column::floats(name, &floats)
        } else if let Some(flags) = self.flags() {
            Column::flags(name, flags)
        } else {
            Column::strings(name, Kind::Text, &self.texts)
        }
    }

    /// JSON lists of numbers that are all as long.
    fn vectors(&self, name: &str) -> Option<Column> {
        let len = self.values().next()?.as_array()?.len();
        let all = |number: fn(&Json) -> Option<[u8; 8]>| {
            let cell = |value: &Json| {
                let numbers = value.as_array().filter(|list| list.len() == len)?.iter().map(number);
                Some(Some(numbers.collect::<Option<Vec<_>>>()?.concat()))
            };
            self.values().map(cell).collect::<Option<Vec<_>>>()
        };
        let integers = all(|n| n.as_i64().map(i64::to_ne_bytes)).map(|cells| (DType::I64, cells));
        let (dtype, cells) = integers.or_else(|| Some((DType::F64, all(|n| n.as_f64().map(f64::to_ne_bytes))?)))?;
        Some(Column::numbers(name, dtype, &[len], &cells))
    }

    /// The field `label`, and the names of the classes if it has any.
    fn label(&self, classes: &Classes) -> Result<(Column, Option<Vec<String>>)> {
        if self.values().any(|value| value.is_array() || value.is_object()) {
            return Ok((self.field("label"), None));
        }
        let fixed = if let Classes::Fixed(classes) = classes { Some(classes) } else { None };
        let by_name =
            fixed.is_some_and(|fixed| self.texts.iter().flatten().all(|text| fixed.iter().any(|c| c == text)));
        match self.whole_numbers() {
            Some(integers) if !by_name => {
                let outside =
                    |label: &Option<i64>| label.zip(fixed).is_some_and(|(label, fixed)| label >= fixed.len() as i64);
                if let Some(row) = integers.iter().position(outside) {
                    return Err(self.bad_cell(row, "is past the end of classes=. Add the missing names."));
                }
                return Ok((Column::integers("label", integers), fixed.cloned()));
            }
            None if fixed.is_none() && self.floats().is_some() => return Ok((self.field("label"), None)),
            _ => {}
        }

        let names = fixed.cloned().map_or_else(|| self.class_names(), Ok)?;
        let numbers: HashMap<_, i64> = names.iter().map(String::as_str).zip(0..).collect();
        let number = |(row, text): (usize, &Option<Cow<str>>)| match text {
            Some(text) => {
                numbers.get(&**text).map(|&n| Some(n)).ok_or_else(|| self.bad_cell(row, "is not in classes=. Add it."))
            }
            None => Ok(None),
        };
        let labels = self.texts.iter().enumerate().map(number).collect::<Result<Vec<_>>>()?;
        Ok((Column::integers("label", labels), Some(names)))
    }

    /// The sorted class names. A slip of the hand must not become a class and renumber the others.
    fn class_names(&self) -> Result<Vec<String>> {
        const OR_LIST: &str = "Correct it, or if it is a class of its own, pass all the names as classes=.";
        let cells = || self.texts.iter().enumerate().filter_map(|(row, text)| Some((row, &**text.as_ref()?)));
        let words: Vec<_> = cells().filter(|(_, text)| !text.parse().is_ok_and(f64::is_finite)).collect();
        if let Some(&(row, _)) = words.first().filter(|_| words.len() * 3 < cells().count()) {
            return Err(self.bad_cell(row, &format!("is no number, unlike most labels. {OR_LIST}")));
        }
        let mut spellings = HashMap::new();
        for (row, text) in cells() {
            let first = *spellings.entry(fold(text.trim().trim_end_matches('.'))).or_insert(text);
            // Single letters differ by case on purpose, as in data sets of handwriting.
            if first != text && text.chars().count() > 1 {
                return Err(self.bad_cell(row, &format!("is also written {first:?}. {OR_LIST}")));
            }
        }
        Ok(cells().map(|(_, text)| text).collect::<BTreeSet<_>>().into_iter().map(str::to_owned).collect())
    }

    fn bad_cell(&self, row: usize, complaint: &str) -> Error {
        let row = &self.table.rows[row];
        Error::format(format!("the label {:?} on line {} {complaint}", row.text(self.column), row.line))
    }
}
