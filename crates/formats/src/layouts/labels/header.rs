//! Where the header of a delimited table is, and which of its lines are no rows.

use forebay_core::words::Word;

use super::names::looks_like_file;
use super::table::{Row, Table, is_number};

/// A header is looked for in this many rows.
const TOP: usize = 20;

fn is_title(cell: &str) -> bool {
    [Word::Label, Word::File, Word::Id].iter().any(|word| word.names(cell))
}

impl Table {
    /// The rows that may be the header, with their places.
    fn top(&self) -> impl Iterator<Item = (usize, Row)> {
        let is_open = self.header.is_none() && self.separator.is_some();
        let above_files = move |&row: &Row| is_open && !self.texts(row).any(looks_like_file);
        self.rows.iter().copied().take(TOP).take_while(above_files).enumerate()
    }

    /// The cells of `row`, without the mark of a comment.
    fn titles(&self, row: Row) -> Vec<String> {
        let mark = usize::from(self.is_spaced() && self.text(row, 0) == "#");
        self.texts(row).skip(mark).map(|name| name.trim_start_matches(['#', ' ']).to_owned()).collect()
    }

    /// Whether a cell of `row` comes again in its column, as a class does and a title does not.
    fn recurs(&self, row: Row) -> bool {
        let again = |(column, cell): (usize, &str)| {
            !cell.is_empty() && self.down(column).filter(|other| *other == cell).nth(1).is_some()
        };
        self.texts(row).enumerate().any(again)
    }

    /// Makes row `at` the header, and drops it, what is above it, and its repetitions where files were joined.
    fn take_header(&mut self, at: usize) {
        let (row, mut header) = (self.rows[at], self.titles(self.rows[at]));
        self.rows.drain(..=at);
        self.retain(|table, other| row.width < 2 || !table.texts(other).eq(table.texts(row)));
        if self.lacks_first_title(&header, &self.rows) {
            header.insert(0, String::new());
        }
        self.header = Some(header);
    }

    /// Whether `header` has a title for every column of `rows` but the first, as R writes it.
    fn lacks_first_title(&self, header: &[String], rows: &[Row]) -> bool {
        matches!(self.separator, Some(b' ' | b'\t'))
            && header.len() > 1
            && !(Word::File.is_in(&header[0]) || Word::Id.is_in(&header[0]))
            && !rows.is_empty()
            && rows.iter().all(|row| row.width == header.len() + 1)
    }

    /// Takes the first row with a cell that passes `test` for the header.
    pub fn find_header_with(&mut self, test: impl Fn(&str) -> bool) {
        let is_header = |&row: &Row| self.titles(row).iter().any(|title| test(title));
        if let Some(at) =
            self.rows.iter().take(TOP).position(is_header).filter(|_| self.header.is_none() && self.separator.is_some())
        {
            self.take_header(at);
        }
    }

    /// Takes the row with the most words of a header for that. `told` are the columns that the user has named.
    pub fn find_worded_header(&mut self, told: &[&String]) {
        let words = |row: Row| self.titles(row).iter().filter(|cell| is_title(cell) || told.contains(cell)).count();
        let narrowest = self.rows.iter().skip(1).rev().take(TOP).map(|row| row.width).min().unwrap_or(1);
        let is_header = |&(at, row): &(usize, Row)| {
            let is_sentence =
                self.is_spaced() && self.rows.get(at + 1).is_some_and(|next| self.titles(row).len() > next.width);
            let is_full = (row.width > 1 || narrowest == 1) && !is_sentence && !is_number(self.text(row, 0));
            is_full && words(row) > 0 && (words(row) > 1 || !self.recurs(row))
        };
        if let Some((at, _)) = self.top().filter(is_header).min_by_key(|&(_, row)| std::cmp::Reverse(words(row))) {
            self.take_header(at);
        }
    }

    /// Takes the full row just above the first that `is_value` for the header.
    pub fn find_header_above(&mut self, is_value: impl Fn(&Self, Row) -> bool) {
        let Some(first) = self.rows.iter().take(TOP).position(|&row| is_value(self, row)) else { return };
        let Some((at, above)) = self.top().find(|(at, _)| at + 1 == first) else { return };
        let (titles, width) = (self.titles(above), self.rows[first].width);
        let is_full = titles.len() == width
            || (titles.len() > width && !self.is_spaced())
            || self.lacks_first_title(&titles, &self.rows[first..]);
        let is_named = match self.text(above, 0) {
            // pandas numbers the columns that have no names.
            "" => true,
            first => !first.starts_with('#') && !self.texts(above).all(is_number) && !self.recurs(above),
        };
        if is_full && is_named {
            self.take_header(at);
        }
    }

    /// Takes the first full row for the header, unless it is like those below. For a table that nothing is known of.
    pub fn find_plain_header(&mut self) {
        let width = self.rows.iter().rev().take(TOP).map(|row| row.width).max().unwrap_or(0);
        let first = self.top().find(|&(_, row)| row.width >= width && !self.text(row, 0).starts_with("# "));
        let is_header = |&(_, row): &(usize, Row)| {
            !self.recurs(row) && (self.text(row, 0).is_empty() || !self.texts(row).any(is_number))
        };
        if let Some((at, _)) = first.filter(is_header) {
            self.take_header(at);
        }
    }

    /// Drops comments, and a title above a column of numbers.
    pub fn drop_remarks(&mut self) {
        if self.separator.is_some() {
            self.retain(|table, row| table.text(row, 0) != "#" && !table.text(row, 0).starts_with("# "));
            let title = self.down(0).take_while(|cell| !is_number(cell)).count();
            if self.header.is_none()
                && title <= TOP
                && title * 2 <= self.rows.len()
                && self.down(0).skip(title).all(is_number)
            {
                self.rows.drain(..title);
            }
        }
    }
}
