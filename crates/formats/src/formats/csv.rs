//! Delimited text of any size. One pass finds the rows, and the type that each column has throughout.

use std::borrow::Cow;
use std::sync::Arc;

use forebay_core::storage::{Region, StoredFile};
use forebay_core::words::Word;
use forebay_core::{Context, DType, Error, Field, Kind, Output, Result, Schema, Value, limits};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::parts::lines::{self, Parser};
use crate::parts::opened::{Opened, Part};
use crate::parts::options::ReadOptions;
use crate::parts::shards::Shards;
use crate::parts::stream::Stream;
use crate::parts::{index_cache, table};
use crate::wire::gzip::Scanner;
use crate::wire::text::{is_code, is_no_number, swallowing_quote};

/// What the start of a file shows.
#[derive(Clone, Hash)]
pub struct Dialect {
    pub separator: u8,
    pub has_plain_quotes: bool,
    /// `None` for a column that only counts the rows.
    pub names: Vec<Option<String>>,
    pub header: Option<Vec<String>>,
    /// The lines above the first row.
    pub skipped: usize,
}

type Cells<'a> = SmallVec<[Cow<'a, [u8]>; 16]>;

/// The cells of the row that `text` begins with, and its length. `None` if `text` ends within quotes.
#[inline]
fn split(text: &[u8], (separator, has_plain_quotes): (u8, bool)) -> Option<(Cells<'_>, usize)> {
    let (mut cells, mut at) = (Cells::new(), 0);
    loop {
        let blanks = text[at..].iter().take_while(|&&byte| byte == b' ').count();
        let mut quoted = None::<Vec<u8>>;
        at += blanks;
        while !has_plain_quotes && text.get(at) == Some(&b'"') {
            let len = memchr::memchr(b'"', &text[at + 1..])?;
            // Between two quoted parts stands a quote.
            let from = at + usize::from(quoted.is_none());
            quoted.get_or_insert_default().extend_from_slice(&text[from..at + 1 + len]);
            at += len + 2;
        }
        let end = memchr::memchr3(separator, b'\n', b'\r', &text[at..]).map_or(text.len(), |len| at + len);
        cells.push(quoted.map_or(text[at..end].into(), |own| [&own, &text[at..end]].concat().into()));
        at = end + 1;
        if text.get(end) != Some(&separator) {
            return Some((cells, at.min(text.len())));
        }
    }
}

/// How many cells of a column were of each sort.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Counts {
    integers: u64,
    /// With a decimal point, and with a comma that might group thousands.
    floats: [u64; 2],
    /// With a comma that cannot.
    settled: u64,
    flags: u64,
    codes: u64,
    others: u64,
}

fn float(text: &str) -> Option<f64> {
    text.parse().ok().or_else(|| text.replacen(',', ".", 1).parse().ok())
}

fn flag(text: &str) -> Option<bool> {
    ["false", "true"].iter().position(|word| word.eq_ignore_ascii_case(text)).map(|place| place == 1)
}

impl Counts {
    fn count(&mut self, cell: &[u8], separator: u8) {
        let text = if cell.len() < 400 { str::from_utf8(cell.trim_ascii()).unwrap_or("text") } else { "text" };
        *match text {
            _ if text.is_empty() || is_no_number(text) => return,
            _ if is_code(text) => &mut self.codes,
            _ if text.parse::<i64>().is_ok() => &mut self.integers,
            _ if text.parse::<f64>().is_ok() => &mut self.floats[0],
            // "1,234" alone could be a thousand or one.
            _ if separator != b',' && float(text).is_some() => match text.split_once(',') {
                Some((whole, rest)) if rest.len() == 3 && whole != "0" => &mut self.floats[1],
                _ => &mut self.settled,
            },
            _ if flag(text).is_some() => &mut self.flags,
            _ => &mut self.others,
        } += 1;
    }

    fn add(&mut self, other: &Self) {
        (self.integers, self.flags) = (self.integers + other.integers, self.flags + other.flags);
        (self.codes, self.others, self.settled) =
            (self.codes + other.codes, self.others + other.others, self.settled + other.settled);
        self.floats = [0, 1].map(|mark| self.floats[mark] + other.floats[mark]);
    }

    fn field(&self, name: &str) -> Result<Field> {
        let (commas, numbers) =
            (self.floats[1] + self.settled, self.integers + self.floats[0] + self.floats[1] + self.settled);
        let is_exempt = [Word::Id, Word::File, Word::Subject, Word::Prose].iter().any(|word| word.is_in(name));
        let dtype = match (self.others + self.flags, numbers) {
            (odd @ 1.., _) if odd * 10 <= numbers && !is_exempt => {
                return Err(Error::format(format!(
                    "in the column {name:?}, {odd} cells are no numbers, unlike the other {numbers}. Correct or empty \
                     them, or leave the column out with fields=."
                )));
            }
            _ if self.codes > 0 || (commas > 0 && (self.floats[0] > 0 || self.settled == 0)) => None,
            (0, 1..) => Some(if self.integers == numbers { DType::I64 } else { DType::F64 }),
            (1.., 0) if self.others == 0 => Some(DType::Bool),
            _ => None,
        };
        Ok(dtype.map_or_else(|| Field::new(name, Kind::Text), |dtype| Field::array(name, dtype, &[])))
    }
}

impl Dialect {
    /// Whether a line is blank, a comment, or the header again where files were joined.
    fn is_no_row(&self, cells: &Cells) -> bool {
        let first = crate::wire::json_line::trimmed(&cells[0]);
        let texts = || [first].into_iter().chain(cells[1..].iter().map(|cell| cell.trim_ascii()));
        let is_header = |header: &Vec<String>| header.len() > 1 && texts().eq(header.iter().map(String::as_bytes));
        first == b"#"
            || first.starts_with(b"# ")
            || texts().all(|text| matches!(text, b"" | b"\x1A"))
            || self.header.as_ref().is_some_and(is_header)
    }

    fn scan(&self, scanner: &mut Scanner) -> Result<Vec<Vec<u8>>> {
        let (mut starts, mut counts, mut skipped) = (Vec::new(), vec![Counts::default(); self.names.len()], 0);
        lines::in_pieces(scanner, |piece, position, is_last| {
            let mut at = if position == 0 && piece.starts_with(b"\xEF\xBB\xBF") { 3 } else { 0 };
            while skipped < self.skipped
                && let Some(len) = memchr::memchr2(b'\n', b'\r', &piece[at..])
            {
                (at, skipped) = (at + len + 1, skipped + usize::from(!piece[at + len..].starts_with(b"\r\n")));
            }
            while at < piece.len() && skipped == self.skipped {
                let row = starts.len() / 8;
                let unclosed =
                    || Error::format(format!("a quote in row {row} is never closed. Close it, or remove it."));
                let (cells, len) = match split(&piece[at..], (self.separator, self.has_plain_quotes)) {
                    Some((cells, len)) if is_last || at + len < piece.len() => (cells, len),
                    None if is_last => return Err(unclosed()),
                    _ => break,
                };
                let has_lines = |cell: &Cow<[u8]>| matches!(cell, Cow::Owned(own) if own.contains(&b'\n'));
                if cells.iter().any(has_lines) && swallowing_quote(&piece[at..at + len], self.separator).is_some() {
                    return Err(unclosed());
                }
                if !self.is_no_row(&cells) {
                    let room = starts.len() + 16;
                    limits::make_room(&mut starts, room)?;
                    starts.extend((position + at as u64).to_le_bytes());
                    counts.iter_mut().zip(&cells).for_each(|(counts, cell)| counts.count(cell, self.separator));
                }
                at += len;
            }
            Ok(at)
        })?;
        starts.extend(scanner.position.to_le_bytes());
        Ok(vec![starts, index_cache::to_json(&counts)])
    }
}

struct Rows {
    /// The separator, and whether quotes are plain.
    marks: (u8, bool),
    /// For each column, its field.
    places: Vec<Option<usize>>,
    schema: Schema,
}

impl Parser for Rows {
    fn schema(&self) -> &Schema {
        &self.schema
    }

    fn deliver(&self, text: &[u8], out: &mut dyn Output, cx: &mut Context) -> Result<()> {
        let (cells, _) = split(text, self.marks).unwrap_or_default();
        if cells.iter().skip(self.places.len()).any(|cell| !cell.trim_ascii().is_empty()) {
            let (own, width) = (cells.len(), self.places.len());
            return Err(Error::format(format!(
                "it has {own} cells in {width} columns. Put quotes around cells that hold the separator."
            )));
        }
        for (column, place) in self.places.iter().enumerate().filter_map(|(column, place)| Some((column, (*place)?))) {
            if !out.wants(place) {
                continue;
            }
            let not_text = |_| Error::format("this is not UTF-8 text. Save it as UTF-8.");
            let text = str::from_utf8(cells.get(column).map_or(b"", |cell| cell)).map_err(not_text)?.trim();
            let bytes = match self.schema[place].dtype {
                None if !text.is_empty() => {
                    out.put(place, Value::Text(text.replace("\r\n", "\n")), cx)?;
                    continue;
                }
                _ if is_no_number(text) => None,
                Some(DType::I64) => text.parse().ok().map(i64::to_ne_bytes),
                Some(DType::Bool) => flag(text).map(|flag| [flag.into(); 8]),
                _ => float(text).map(f64::to_ne_bytes),
            };
            match self.schema[place].dtype.zip(bytes) {
                Some((dtype, bytes)) => out.scalar(place, dtype, &bytes[..dtype.size()], cx)?,
                None => out.put(place, Value::Missing, cx)?,
            }
        }
        Ok(())
    }
}

/// Opens `shards`, whose dialects have the same names.
pub fn open(shards: &Shards, dialects: &[Dialect], options: &ReadOptions) -> Result<Vec<Part>> {
    let scan = |(path, dialect): (_, &Dialect)| {
        let (stream, sections) =
            Stream::of_text(StoredFile::open(path, options.mode)?, ("csv", dialect), |scanner| dialect.scan(scanner))?;
        let Ok([starts, counts]) = <[Region; 2]>::try_from(sections) else { return Err(index_cache::unsound()) };
        Ok((stream, starts, index_cache::from_json::<Vec<Counts>>(&counts)?))
    };
    let pairs = shards.paths.iter().zip(dialects);
    let scanned = forebay_core::parallel::map(pairs, |own| scan(own).map_err(|error| error.in_file(own.0)))?;
    let (mut fields, mut left_out, mut places) = (Vec::new(), Vec::new(), Vec::new());
    for (column, name) in dialects[0].names.iter().enumerate() {
        let mut counts = Counts::default();
        scanned.iter().for_each(|(.., own)| counts.add(&own[column]));
        places.push(name.as_ref().filter(|name| options.keeps(name)).map(|_| fields.len()));
        match name {
            Some(name) if options.keeps(name) => fields.push(counts.field(name)?),
            _ => left_out.extend(name.clone()),
        }
    }
    if fields.is_empty() {
        return Err(table::nothing_left(&left_out, options));
    }
    let schema = Schema::new(fields)?;
    let part = |((stream, starts, _), dialect): (_, &Dialect)| {
        let parser = Arc::new(Rows {
            marks: (dialect.separator, dialect.has_plain_quotes),
            places: places.clone(),
            schema: schema.clone(),
        });
        Opened { left_out: left_out.clone(), ..lines::open(stream, starts, parser) }.into()
    };
    Ok(scanned.into_iter().zip(dialects).map(part).collect())
}
