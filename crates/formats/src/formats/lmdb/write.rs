//! Writing LMDB: a folder, with keys such as `image-000000001` and `label-000000001`.
#![allow(unsafe_code)]

use std::io;
use std::path::Path;

use heed::types::Bytes;
use heed::{CommitOrAbort, Database, Env, EnvFlags, EnvOpenOptions};

use super::COUNT_KEY;
use crate::parts::manifest::{self, Entry, Manifest};
use crate::parts::sink::{Compression, Row, Sink, content};

struct Writer {
    environment: Env,
    fields: Vec<Entry>,
    written: u64,
}

fn failed(error: heed::Error) -> io::Error {
    if let heed::Error::Io(error) = error { error } else { io::Error::other(error.to_string()) }
}

pub fn create(path: &Path, _: Compression, manifest: &Manifest) -> io::Result<Box<dyn Sink>> {
    forebay_core::storage::local::create_folder(path)?;
    // SAFETY: the folder is new and nothing else uses it, so it needs no lock. It is synced before it is renamed.
    let environment = unsafe { EnvOpenOptions::new().flags(EnvFlags::NO_LOCK | EnvFlags::NO_SYNC).open(path) };
    Ok(Box::new(Writer { environment: environment.map_err(failed)?, fields: manifest.fields.clone(), written: 0 }))
}

impl Writer {
    fn put(&self, entries: &[(Vec<u8>, impl AsRef<[u8]>)]) -> heed::Result<()> {
        let bytes: usize = entries.iter().map(|(key, value)| key.len() + value.as_ref().len() + 64).sum();
        let room =
            self.environment.real_disk_size()? as usize + 4 * bytes + (16 << 20) * self.fields.len().div_ceil(64);
        // SAFETY: no transaction is open.
        unsafe { self.environment.resize(room.next_multiple_of(1 << 20)) }?;
        let put = self.environment.create_databases_and_commit(self.environment.write_txn()?, |opener, transaction| {
            let database: Database<Bytes, Bytes> = opener.create_database(transaction, None)?;
            entries.iter().try_for_each(|(key, value)| database.put(transaction, key, value.as_ref()))?;
            Ok(CommitOrAbort::<(), ()>::Commit(()))
        });
        put.map(drop)
    }
}

impl Sink for Writer {
    fn append(&mut self, rows: Vec<Row>) -> io::Result<()> {
        let mut entries = Vec::new();
        for (field, entry) in self.fields.iter().enumerate() {
            let cells =
                rows.iter().zip(self.written + 1..).filter_map(|(row, number)| Some((number, row[field].as_ref()?)));
            entries
                .extend(cells.map(|(number, cell)| {
                    (format!("{}-{number:09}", entry.stored).into_bytes(), content(entry, cell))
                }));
        }
        self.written += rows.len() as u64;
        self.put(&entries).map_err(failed)
    }

    fn finish(self: Box<Self>, manifest: &Manifest) -> io::Result<()> {
        let notes = [(COUNT_KEY.to_vec(), self.written.to_string()), (manifest::NAME.into(), manifest.to_json())];
        self.put(&notes).map_err(failed)
    }
}
