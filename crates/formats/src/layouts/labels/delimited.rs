//! CSV, TSV and their kin, whatever separates the cells.

use std::collections::HashMap;

use forebay_core::{Error, Result};

use super::names::{NameIndex, looks_like_file};
use super::table::{Row, Table, Written, is_number};
use crate::wire::text::{has_plain_quotes, swallowing_quote};

/// In the order of preference. A space stands for any run of blanks.
const SEPARATORS: [u8; 5] = [b'\t', b';', b',', b'|', b' '];

pub fn parse(text: &str, names: &NameIndex) -> Result<Table> {
    let (separator, skipped) = match text.lines().next().unwrap_or("").trim_matches('"').as_bytes() {
        // Excel's own hint.
        &[b's', b'e', b'p', b'=', separator] => (separator, 1),
        _ => (guess(text, names), 0),
    };
    if separator != b' '
        && !has_plain_quotes(text.as_bytes(), separator)
        && let Some(line) = swallowing_quote(text.as_bytes(), separator)
    {
        return Err(Error::format(format!("a quote in line {line} is never closed. Close it, or remove it.")));
    }
    let mut table = split(text, separator)?;
    table.rows.drain(..skipped);
    Ok(table)
}

/// The separator under which the most lines name a sample in one of several cells, or else have the same number of
/// cells.
fn guess(text: &str, names: &NameIndex) -> u8 {
    let lines: Vec<_> = text.lines().filter(|line| !line.trim().is_empty()).collect();
    let some = lines.iter().step_by(lines.len() / 1000 + 1).copied().collect::<Vec<_>>().join("\n");
    let score = |&separator: &u8| {
        let table = split(&some, separator).unwrap_or_default();
        let (rows, several) = (&table.rows, || table.rows.iter().filter(|row| row.width > 1));
        let names_a_file = |cell: &str| looks_like_file(cell) && !cell.contains(['\t', ';']) && names.knows(cell);
        let naming = several().filter(|&&row| table.texts(row).any(names_a_file)).count();
        let mut widths = HashMap::<usize, usize>::new();
        // Blanks also separate the words of a label, so they only count beside a number or a name.
        let leads = |cell: &str| is_number(cell) || looks_like_file(cell) || names.knows(cell);
        let plausible = |row: &&Row| separator != b' ' || leads(table.text(**row, 0));
        // Such lines are as long as the names of their classes.
        let width = |row: &Row| if separator == b' ' { 2 } else { row.width };
        several().filter(plausible).for_each(|row| *widths.entry(width(row)).or_default() += 1);
        let even = widths.into_values().max().filter(|&even| even * 2 > rows.len()).unwrap_or(0);
        // A few more matches mean nothing: a title can split one way and not another.
        (naming * 2 > rows.len() || (naming > 0 && even > 0), even > 0)
    };
    SEPARATORS.iter().rev().max_by_key(|separator| score(separator)).copied().unwrap_or(b'\t')
}

/// The rows that are not blank, without their empty last cells.
fn split(text: &str, separator: u8) -> Result<Table> {
    let mut table = Table::new(None, Some(separator));
    let mut add = |line: usize, cells: Vec<&str>| {
        if let Some(last) = cells.iter().rposition(|cell| !cell.trim().is_empty()) {
            table.push(line, cells[..=last].iter().map(|cell| (unquoted(cell), Written::Plain)));
        }
    };
    if separator == b' ' {
        text.lines().zip(1..).for_each(|(text, line)| add(line, words(text)));
    } else {
        let mut reader = csv::ReaderBuilder::new()
            .delimiter(separator)
            .quoting(!has_plain_quotes(text.as_bytes(), separator))
            .has_headers(false)
            .flexible(true)
            .from_reader(text.as_bytes());
        let (mut record, unsound) =
            (csv::StringRecord::new(), |error| Error::format(format!("the table cannot be parsed ({error}).")));
        while reader.read_record(&mut record).map_err(unsound)? {
            // The reader's position is that of any blank lines before the record.
            let (line, byte) = record.position().map_or((0, 0), |at| (at.line() as usize, at.byte() as usize));
            let blank = text.as_bytes()[byte..].iter().take_while(|&&byte| byte == b'\n').count();
            add(line + blank, record.iter().collect());
        }
    }
    Ok(table)
}

/// A cell without the blanks around it, and without quotes that came after such blanks.
fn unquoted(cell: &str) -> &str {
    let inner = cell.trim();
    let quoted = inner.strip_prefix('"').and_then(|inner| inner.strip_suffix('"'));
    quoted.filter(|inner| cell.starts_with(' ') && !inner.contains('"')).unwrap_or(inner)
}

/// Splits at blanks, except within quotes and within a file name at the start of the line.
fn words(line: &str) -> Vec<&str> {
    let (mut words, mut rest) = (Vec::new(), line.trim());
    let starts_with_number = rest.split_whitespace().next().is_some_and(|word| word.parse::<f64>().is_ok());
    let mut ends = rest.match_indices(char::is_whitespace).map(|(at, _)| at);
    if let Some(end) = ends.find(|&end| looks_like_file(&rest[..end])).filter(|_| !starts_with_number) {
        words.push(&rest[..end]);
        rest = rest[end..].trim_start();
    }
    while !rest.is_empty() {
        let quoted = rest.strip_prefix('"').and_then(|rest| rest.split_once('"'));
        let (word, after) = quoted.or_else(|| rest.split_once(char::is_whitespace)).unwrap_or((rest, ""));
        words.push(word);
        rest = after.trim_start();
    }
    words
}
