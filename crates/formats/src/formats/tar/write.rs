//! Writing TAR, as WebDataset lays it out.

use forebay_core::storage::local::File;
use std::io;
use std::path::Path;

use ::tar::{Builder, Header};

use crate::parts::manifest::{self, Entry, Manifest};
use crate::parts::sink::{Compression, Row, Sink, content, member_name};
use crate::wire::gzip;

struct Writer {
    archive: Builder<gzip::Writer>,
    fields: Vec<Entry>,
    next: u64,
}

pub fn create(path: &Path, compression: Compression, manifest: &Manifest) -> io::Result<Box<dyn Sink>> {
    let archive = Builder::new(gzip::Writer::new(File::create(path)?, compression)?);
    Ok(Box::new(Writer { archive, fields: manifest.fields.clone(), next: manifest.first }))
}

fn add(archive: &mut Builder<gzip::Writer>, name: &str, bytes: &[u8]) -> io::Result<()> {
    let mut header = Header::new_ustar();
    header.set_size(bytes.len() as u64);
    header.set_mode(0o644);
    header.set_uid(0);
    header.set_gid(0);
    header.set_mtime(0);
    archive.append_data(&mut header, name, bytes)
}

impl Sink for Writer {
    fn append(&mut self, rows: Vec<Row>) -> io::Result<()> {
        for row in rows {
            for (entry, cell) in self.fields.iter().zip(&row) {
                if let Some(cell) = cell {
                    add(&mut self.archive, &member_name(entry, self.next, cell), &content(entry, cell))?;
                }
            }
            self.next += 1;
        }
        Ok(())
    }

    fn finish(mut self: Box<Self>, manifest: &Manifest) -> io::Result<()> {
        // WebDataset's readers pass over a name like this one.
        add(&mut self.archive, manifest::NAME, manifest.to_json().as_bytes())?;
        self.archive.into_inner()?.finish()
    }
}
