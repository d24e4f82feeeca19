//! Tables of text that name no files, which are read in place by an index of their rows. A small CSV is read into
//! memory instead, where more of what people type is understood.

use std::os::unix::ffi::OsStrExt;

use forebay_core::storage::{Location, Mode, StoredFile};
use forebay_core::{Error, Result};

use super::labels::{self, NameIndex, Table};
use super::{Match, Request, shards, table};
use crate::formats::Format;
use crate::formats::csv::{self, Dialect};
use crate::listing::Sources;
use crate::parts::opened::Opened;
use crate::parts::shards::Shards;
use crate::parts::stream::{is_packed_text, text_head};
use crate::wire::json_line::{members, trimmed};
use crate::wire::names::{is_table, split_extension};
use crate::wire::text::has_plain_quotes;

/// This much of a file shows how it is written.
const HEAD: usize = 256 << 10;
/// Delimited files of up to this size in all are read into memory.
const IN_MEMORY: u64 = 16 << 20;

/// The name without the extension of a compression.
fn plain_name(path: &Location) -> &[u8] {
    let (name, (stem, extension)) = (path.as_os_str().as_bytes(), split_extension(path.as_os_str().as_bytes()));
    if matches!(extension, b"gz" | b"zst" | b"zstd") { stem } else { name }
}

/// The whole lines that a file begins with, and whether it is compressed.
fn head(path: &Location) -> Result<(Vec<u8>, bool)> {
    let file = StoredFile::open(path, Mode::Lazy)?.region()?;
    let mut len = HEAD;
    loop {
        let mut text = text_head(&file, len)?;
        match memchr::memrchr(b'\n', &text) {
            _ if text.len() < len => {}
            Some(end) => text.truncate(end + 1),
            None if len < HEAD << 10 && text.starts_with(b"{\"") && !plain_name(path).ends_with(b".json") => {
                len *= 4;
                continue;
            }
            None => text.clear(),
        }
        return Ok((text, is_packed_text(&file.head(4)?)));
    }
}

/// `text` without a last row that it ends within, as far as its quotes show.
fn whole_rows(text: &[u8]) -> &[u8] {
    let lines = text.split_inclusive(|&byte| byte == b'\n').scan((0, 0), |(end, quotes), line| {
        (*end, *quotes) = (*end + line.len(), *quotes + memchr::memchr_iter(b'"', line).count());
        Some((*end, *quotes))
    });
    let end = lines.filter(|(end, quotes)| quotes % 2 == 0 && *end > HEAD / 8).last();
    &text[..end.map_or(text.len(), |(end, _)| end)]
}

fn dialect(table: &Table, text: &[u8]) -> Option<Dialect> {
    let is_counter = |column| table.header.is_some() && table.title(column).is_empty() && table.counts_rows(column);
    let separator = table.separator.filter(|_| !table.is_spaced())?;
    Some(Dialect {
        separator,
        has_plain_quotes: has_plain_quotes(whole_rows(text), separator),
        names: (0..table.width()).map(|column| (!is_counter(column)).then(|| table.name(column))).collect(),
        header: table.header.clone(),
        skipped: table.rows.first()?.line - 1,
    })
}

pub fn detect(sources: &Sources, request: &Request) -> Result<Option<Opened>> {
    let is_told = matches!(request.format, Some(Format::Jsonl | Format::Csv));
    let is_free = request.format.is_none()
        && request.files.is_none()
        && request.matching == Match::Find
        && !request.read.describes_bytes();
    let fits = |path: &Location| is_told || (is_free && is_table(plain_name(path)));
    if !sources.found.iter().all(|found| !found.is_folder && fits(&found.path)) {
        return Ok(None);
    }
    let shards = Shards { paths: sources.found.iter().map(|found| found.path.clone()).collect(), are_all: false };
    let (first, parse) = (&shards.paths[0], |text: &[u8]| {
        labels::parse(text, &NameIndex::default()).map(|own| table::with_header(own, request))
    });
    let (text, is_packed) = head(first)?;
    let mut lines = text.split(|&byte| byte == b'\n').filter(|line| !trimmed(line).is_empty());
    let has_object = lines.next().is_some_and(|line| members(line, |_| ()).is_some());
    let is_named = Format::of_extension(split_extension(plain_name(first)).1) == Some(Format::Jsonl);
    let is_jsonl = request
        .format
        .map_or(has_object && (is_named || is_packed || lines.next().is_some()), |own| own == Format::Jsonl);
    // A bad line fails when it is read.
    let sound = || {
        text.split_inclusive(|&byte| byte == b'\n')
            .filter(|line| members(line, |_| ()).is_some())
            .flatten()
            .copied()
            .collect::<Vec<_>>()
    };
    let table = if is_jsonl { parse(&sound()) } else { parse(whole_rows(&text)) }.unwrap_or_default();
    if !is_told && !is_packed && (0..table.width()).any(|column| table::may_name_files(&table, column, &first.folder()))
    {
        return Ok(None);
    }
    let mut opened = if is_jsonl {
        shards::open(Format::Jsonl, &shards, Default::default(), request)?
    } else {
        let size: u64 = shards.each(|path| Ok(path.present()?.size))?.into_iter().sum();
        if !is_packed && (size <= IN_MEMORY || dialect(&table, &text).is_none() || text.contains(&0)) {
            return Ok(None);
        }
        let unclear =
            || Error::format("its start shows no rows of UTF-8 with one separator. Decompress it, or check it.");
        let dialects = shards.each(|path| {
            let text = head(path)?.0;
            dialect(&parse(whole_rows(&text))?, &text).ok_or_else(unclear)
        })?;
        if let Some(odd) = dialects.iter().position(|own| own.names != dialects[0].names) {
            return Err(table::other_columns(first).in_file(&shards.paths[odd]));
        }
        let mut opened = shards.combine(csv::open(&shards, &dialects, &request.read)?, &request.read)?.0;
        opened.account.format = Format::Csv.to_string();
        labels::of_columns(opened, first, request)?
    };
    opened.account.used = shards.paths.len();
    opened.account.readings.push("a sample for each row, found by an index of their offsets".to_owned());
    Ok(Some(opened))
}
