//! CSV, TSV and their kin, whatever separates the cells.

use std::collections::HashMap;

use forebay_core::{Error, Result};
use serde_json::Value as Json;

use super::names::{NameIndex, looks_like_file};
use super::table::{Row, Table};

/// In the order of preference. A space stands for any run of blanks.
const SEPARATORS: [u8; 5] = [b'\t', b';', b',', b'|', b' '];

pub fn parse(text: &str, names: &NameIndex) -> Result<Table> {
    let (separator, skipped) = match text.lines().next().unwrap_or("").trim_matches('"').as_bytes() {
        // Excel's own hint.
        &[b's', b'e', b'p', b'=', separator] => (separator, 1),
        _ => (guess(text, names), 0),
    };
    let rows = split(text, separator)?.into_iter().skip(skipped).collect();
    Ok(Table { header: None, rows, typed: false, decimal_comma: separator != b',' })
}

/// The separator under which the most lines name a sample in one of several cells, or else have the same number of
/// cells.
fn guess(text: &str, names: &NameIndex) -> u8 {
    let lines: Vec<_> = text.lines().filter(|line| !line.trim().is_empty()).collect();
    let some = lines.iter().step_by(lines.len() / 1000 + 1).copied().collect::<Vec<_>>().join("\n");
    let score = |&separator: &u8| {
        let rows = split(&some, separator).unwrap_or_default();
        let several = || rows.iter().filter(|row| row.cells.len() > 1);
        let names_a_file = |cell: &str| looks_like_file(cell) && !cell.contains(['\t', ';']) && names.knows(cell);
        let naming = several().filter(|row| row.texts().any(|cell| names_a_file(&cell))).count();
        let mut widths = HashMap::<usize, usize>::new();
        // Blanks also separate the words of a label, so they only count beside a number or a sample's name.
        let plausible =
            |row: &&Row| separator != b' ' || row.text(0).parse::<f64>().is_ok() || names.knows(&row.text(0));
        several().filter(plausible).for_each(|row| *widths.entry(row.cells.len()).or_default() += 1);
        let even = widths.into_values().max().filter(|&even| even * 2 > rows.len()).unwrap_or(0);
        // A few more matches mean nothing: a title can split one way and not another.
        (naming * 2 > rows.len() || (naming > 0 && even > 0), even > 0)
    };
    SEPARATORS.iter().rev().max_by_key(|separator| score(separator)).copied().unwrap_or(b'\t')
}

/// The rows that are not blank, without their empty last cells.
fn split(text: &str, separator: u8) -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    let mut add = |line: usize, mut cells: Vec<&str>| {
        cells.truncate(cells.iter().rposition(|cell| !cell.trim().is_empty()).map_or(0, |last| last + 1));
        if !cells.is_empty() {
            rows.push(Row {
                line,
                cells: cells.into_iter().map(|cell| Json::String(unquoted(cell).to_owned())).collect(),
            });
        }
    };
    if separator == b' ' {
        text.lines().zip(1..).for_each(|(text, line)| add(line, words(text)));
    } else {
        let mut reader = csv::ReaderBuilder::new();
        for record in
            reader.delimiter(separator).has_headers(false).flexible(true).from_reader(text.as_bytes()).records()
        {
            let record = record.map_err(|error| Error::format(format!("the table cannot be parsed ({error}).")))?;
            // The reader's position is that of any blank lines before the record.
            let (line, byte) = record.position().map_or((0, 0), |at| (at.line() as usize, at.byte() as usize));
            let blank = text.as_bytes()[byte..].iter().take_while(|&&byte| byte == b'\n').count();
            add(line + blank, record.iter().collect());
        }
    }
    Ok(rows)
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
