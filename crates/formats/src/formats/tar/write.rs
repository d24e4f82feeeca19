//! Writing TAR, as WebDataset lays it out.

use forebay_core::storage::local::File;
use std::io;
use std::path::Path;

use ::tar::{Builder, EntryType, Header};

use super::{BLOCK, entry, index};
use crate::parts::archive::Listing;
use crate::parts::manifest::{self, Entry, Manifest};
use crate::parts::sink::{Compression, Row, Sink, content, member_name};
use crate::wire::gzip;

struct Writer {
    archive: Builder<gzip::Writer>,
    fields: Vec<Entry>,
    next: u64,
    /// The members so far, unless the file is compressed.
    listing: Option<Listing>,
}

pub fn create(path: &Path, compression: Compression, manifest: &Manifest) -> io::Result<Box<dyn Sink>> {
    let archive = Builder::new(gzip::Writer::new(File::create(path)?, compression)?);
    let listing = (compression == Compression::None).then(Listing::default);
    Ok(Box::new(Writer { archive, fields: manifest.fields.clone(), next: manifest.first, listing }))
}

fn add(archive: &mut Builder<gzip::Writer>, (name, kind): (&str, EntryType), bytes: &[u8]) -> io::Result<Header> {
    let mut header = Header::new_ustar();
    header.set_entry_type(kind);
    header.set_size(bytes.len() as u64);
    header.set_mode(0o644);
    header.set_uid(0);
    header.set_gid(0);
    header.set_mtime(0);
    archive.append_data(&mut header, name, bytes).map(|()| header)
}

impl Sink for Writer {
    fn append(&mut self, rows: Vec<Row>) -> io::Result<()> {
        for row in rows {
            for (field, cell) in self.fields.iter().zip(&row) {
                if let Some(cell) = cell {
                    let (name, bytes) = (member_name(field, self.next, cell), content(field, cell));
                    let (header, size) =
                        (add(&mut self.archive, (&name, EntryType::Regular), &bytes)?, bytes.len() as u64);
                    let at = self.archive.get_ref().position - size.next_multiple_of(BLOCK) - BLOCK;
                    self.listing
                        .iter_mut()
                        .for_each(|all| all.push(name.as_bytes(), entry(at, size, header.as_bytes())));
                }
            }
            self.next += 1;
        }
        Ok(())
    }

    fn finish(mut self: Box<Self>, manifest: &Manifest) -> io::Result<()> {
        if let Some(listing) = &self.listing {
            let record = index::record(listing).map_err(io::Error::other)?;
            add(&mut self.archive, ("pax_global_header", EntryType::XGlobalHeader), &record)?;
        }
        // WebDataset's readers pass over a name like this one.
        add(&mut self.archive, (manifest::NAME, EntryType::Regular), manifest.to_json().as_bytes())?;
        self.archive.into_inner()?.finish()
    }
}
