//! Writing TFRecord: an `Example` for each sample.

use forebay_core::storage::local::File;
use std::io::{self, Write};
use std::path::Path;

use super::checksum;
use super::example::{Items, NOTE};
use crate::parts::manifest::{CellEncoding, Entry, Manifest};
use crate::parts::sink::{Compression, Row, Sink, integer};
use crate::wire::gzip;
use crate::wire::protobuf::{header, put_varint};

struct Writer {
    stream: gzip::Writer,
    fields: Vec<Entry>,
    /// The planned note, until the first record has taken it.
    planned: Option<String>,
    /// The newest record, held back in case it is the last.
    record: Vec<u8>,
}

pub fn create(path: &Path, compression: Compression, manifest: &Manifest) -> io::Result<Box<dyn Sink>> {
    let stream = gzip::Writer::new(File::create(path)?, compression)?;
    Ok(Box::new(Writer {
        stream,
        fields: manifest.fields.clone(),
        planned: Some(manifest.to_json()),
        record: Vec::new(),
    }))
}

/// What comes before `cell` in a feature's entry, and what is left of the cell to follow it.
fn feature<'a>(entry: &Entry, cell: Option<&'a [u8]>) -> (Vec<u8>, &'a [u8]) {
    let mut lead = Vec::new();
    let (items, rest) = match (cell, entry.encoding) {
        (None, _) => (None, &[][..]),
        (Some(cell), CellEncoding::Integer) => {
            put_varint(&mut lead, integer(entry, cell) as u64);
            (Some(Items::Integers), &[][..])
        }
        (Some(cell), CellEncoding::Native) => (Some(Items::Floats), cell),
        (Some(cell), _) => (Some(Items::Bytes), cell),
    };
    let wrap = |lead: Vec<u8>, number| [header(number, lead.len() + rest.len()), lead].concat();
    if let Some(items) = items {
        lead = wrap(wrap(lead, 1), items as u64);
    }
    (wrap([&header(1, entry.stored.len()), entry.stored.as_bytes(), &wrap(lead, 2)].concat(), 1), rest)
}

impl Writer {
    fn write_record(&mut self, note: Option<String>) -> io::Result<()> {
        if let Some(note) = note {
            self.record.extend(header(NOTE, note.len()).into_iter().chain(note.into_bytes()));
        }
        for part in [&(self.record.len() as u64).to_le_bytes()[..], &self.record] {
            self.stream.write_all(part)?;
            self.stream.write_all(&checksum(part))?;
        }
        self.record.clear();
        Ok(())
    }
}

impl Sink for Writer {
    fn append(&mut self, rows: Vec<Row>) -> io::Result<()> {
        for row in rows {
            if !self.record.is_empty() {
                let note = self.planned.take();
                self.write_record(note)?;
            }
            let features: Vec<_> =
                self.fields.iter().zip(&row).map(|(entry, cell)| feature(entry, cell.as_deref())).collect();
            self.record.extend(header(1, features.iter().map(|(lead, rest)| lead.len() + rest.len()).sum()));
            for (lead, rest) in features {
                self.record.extend(lead);
                self.record.extend_from_slice(rest);
            }
        }
        Ok(())
    }

    fn finish(mut self: Box<Self>, manifest: &Manifest) -> io::Result<()> {
        self.write_record(Some(manifest.to_json()))?;
        self.stream.finish()
    }
}
