//! From the cells of a column to a typed field.

use forebay_core::words::Word;
use forebay_core::{DType, Error, Kind, Result};

use super::table::{Row, Table, Written, is_number};
use crate::parts::column::Column;
use crate::wire::text::{fold, is_code, is_no_number};

/// Whether a cell says that there is no value, as BIDS writes it.
pub fn is_blank(cell: &str) -> bool {
    cell.is_empty() || cell.eq_ignore_ascii_case("n/a")
}

/// One column's cells in some rows.
#[derive(Clone, Copy)]
pub struct Cells<'t> {
    pub table: &'t Table,
    pub rows: &'t [Row],
    pub column: usize,
}

impl<'t> Cells<'t> {
    /// `None` where empty.
    pub fn texts(self) -> impl Iterator<Item = Option<&'t str>> + Clone {
        self.rows.iter().map(move |&row| Some(self.table.text(row, self.column)).filter(|text| !text.is_empty()))
    }

    pub fn has(self, written: Written) -> bool {
        self.table.separator.is_none() && self.rows.iter().any(|&row| self.table.written(row, self.column) == written)
    }

    /// Every cell as `parse` reads it, if it reads all that are not missing, and at least one.
    fn parsed<T>(self, parse: impl Fn(&str) -> Option<T>) -> Option<Vec<Option<T>>> {
        let cell = |text: Option<&str>| {
            text.filter(|text| !is_no_number(text)).map_or(Some(None), |text| parse(text).map(Some))
        };
        self.texts().map(cell).collect::<Option<Vec<_>>>().filter(|cells| cells.iter().any(Option::is_some))
    }

    pub fn floats(self) -> Option<Vec<Option<f64>>> {
        // "1,234" alone could be a thousand or one. A cell such as "1,5" settles it.
        let settles = |text: &str| text.split_once(',').is_some_and(|(a, b)| b.len() != 3 || a == "0");
        let comma = self.table.has_decimal_commas() && self.texts().flatten().any(settles);
        self.parsed(|text| {
            if !comma && let Ok(number) = text.parse() {
                return Some(number);
            }
            let text = fold(text).replace('\u{2212}', "-");
            let (whole, fraction) = match (text.rfind(','), text.rfind('.')) {
                (Some(at), point) if comma && point < Some(at) => (&text[..at], &text[at + 1..]),
                // Among decimal commas, "1.234" may be a thousand.
                (None, Some(_)) if comma => return None,
                (_, Some(at)) if !text[..at].contains('.') => (&text[..at], &text[at + 1..]),
                _ => return text.parse().ok(),
            };
            // Marks before the decimal one group the digits in threes.
            let groups = || whole.split([',', '.', ' ', '\'']);
            let text = format!("{}.{fraction}", groups().collect::<String>());
            text.parse().ok().filter(|_| groups().skip(1).all(|group| group.len() == 3))
        })
    }

    fn flags(self) -> Option<Vec<Option<bool>>> {
        self.parsed(|text| text.to_ascii_lowercase().parse().ok())
    }

    /// Integers, also if written as 1.0 or as true.
    pub fn whole_numbers(self) -> Option<Vec<Option<i64>>> {
        let whole =
            |x: Option<f64>| x.map_or(Some(None), |x| (x.fract() == 0.0 && x.abs() < 9e15).then_some(Some(x as i64)));
        self.parsed(|text| text.parse().ok())
            .or_else(|| self.floats()?.into_iter().map(whole).collect())
            .or_else(|| Some(self.flags()?.into_iter().map(|flag| flag.map(i64::from)).collect()))
    }

    /// As [`field`](Self::field), but whole numbers of which some are missing are floats, which a batch can hold.
    pub fn batchable_field(self, name: &str) -> Column {
        let column = self.field(name);
        let lacks = |floats: &Vec<Option<f64>>| column.field.dtype == Some(DType::I64) && floats.contains(&None);
        self.floats().filter(lacks).map_or(column, |floats| Column::floats(name, &floats))
    }

    pub fn field(self, name: &str) -> Column {
        if self.has(Written::Nested) {
            let json = |(&row, text): (&Row, Option<&str>)| match self.table.written(row, self.column) {
                Written::Quoted => Some(serde_json::Value::from(text.unwrap_or("")).to_string()),
                _ => text.map(str::to_owned),
            };
            let as_json =
                || Column::strings(name, Kind::Json, &self.rows.iter().zip(self.texts()).map(json).collect::<Vec<_>>());
            return self.vectors(name).unwrap_or_else(as_json);
        }
        let numbers = || {
            let integers = self.parsed(|text| text.parse().ok()).map(|integers| Column::integers(name, integers));
            integers
                .or_else(|| Some(Column::floats(name, &self.floats()?)))
                .or_else(|| Some(Column::flags(name, self.flags()?)))
        };
        let is_text = self.has(Written::Quoted) || self.texts().flatten().any(is_code);
        (!is_text)
            .then(numbers)
            .flatten()
            .unwrap_or_else(|| Column::strings(name, Kind::Text, &self.texts().collect::<Vec<_>>()))
    }

    /// As [`field`](Self::field), unless a slip of the hand would turn a column of numbers into text.
    pub fn checked_field(self, name: &str) -> Result<Column> {
        let column = self.field(name);
        let are_codes = [Word::Id, Word::File, Word::Subject, Word::Prose].iter().any(|word| word.is_in(name));
        if column.field.kind != Kind::Text || are_codes || self.table.separator.is_none() {
            return Ok(column);
        }
        let odd = || {
            self.texts()
                .enumerate()
                .filter(|(_, text)| text.is_some_and(|text| !is_number(text) && !is_no_number(text)))
        };
        let numbers = self.texts().flatten().filter(|text| is_number(text)).count();
        match odd().next() {
            Some((row, _)) if odd().count() * 10 <= numbers => Err(self.bad_cell(row,
                "is no number, unlike nearly all others there. Correct or empty it, or leave the column out with fields=.")),
            _ => Ok(column),
        }
    }

    /// Lists of numbers that are all as long.
    fn vectors(self, name: &str) -> Option<Column> {
        let items = |text: Option<&'t str>| Some(text?.strip_prefix('[')?.strip_suffix(']')?.split_terminator(','));
        let len = items(self.texts().next()?)?.count();
        let all = |number: fn(&str) -> Option<[u8; 8]>| {
            let cell = |text| {
                Some(Some(
                    items(text)?.map(number).collect::<Option<Vec<_>>>().filter(|own| own.len() == len)?.concat(),
                ))
            };
            self.texts().map(cell).collect::<Option<Vec<_>>>()
        };
        let integers = all(|item| item.parse().ok().map(i64::to_ne_bytes)).map(|cells| (DType::I64, cells));
        let (dtype, cells) =
            integers.or_else(|| Some((DType::F64, all(|item| item.parse().ok().map(f64::to_ne_bytes))?)))?;
        Some(Column::numbers(name, dtype, &[len], &cells))
    }

    /// The error for the cell in the `row`-th of its rows.
    pub fn bad_cell(self, row: usize, complaint: &str) -> Error {
        let (row, name) = (self.rows[row], self.table.name(self.column));
        Error::format(format!(
            "in the column {name:?}, {:?} on line {} {complaint}",
            self.table.text(row, self.column),
            row.line
        ))
    }
}
