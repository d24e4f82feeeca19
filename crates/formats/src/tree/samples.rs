//! Samples whose fields are whole files: a picture each, or the files of one key.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use forebay_core::storage::{Ahead, Wanted};
use forebay_core::{Blob, Block, Context, Error, Field, Fingerprint, Kind, Output, Result, Schema, Source, Value};
use serde::{Deserialize, Serialize};

use super::Members;
use crate::manifest::CellEncoding;

/// One file of each sample.
#[derive(Clone, Serialize, Deserialize)]
pub struct Role {
    /// The name of its field.
    pub name: String,
    pub encoding: CellEncoding,
    /// Whether a sample may lack it.
    pub is_optional: bool,
    /// A file of a shard in which no sample has it.
    pub lacking_in: Option<String>,
}

impl Role {
    pub fn new(name: impl Into<String>, encoding: CellEncoding) -> Self {
        Self { name: name.into(), encoding, is_optional: false, lacking_in: None }
    }
}

/// Hands up the bytes of each sample's files, which follow one another in the members.
pub struct Samples {
    files: Arc<dyn Members>,
    /// Each role, and a size that its files have been within so far. Reading that much saves asking for the size.
    roles: Vec<(Role, AtomicU64)>,
    schema: Schema,
}

impl Samples {
    pub fn new(files: Arc<dyn Members>, roles: &[Role]) -> Result<Self> {
        let schema = Schema::new(roles.iter().map(|role| Field::new(&role.name, Kind::Bytes)).collect())?;
        Ok(Self { files, roles: roles.iter().map(|role| (role.clone(), 4096.into())).collect(), schema })
    }

    /// The first file that sample `index` has.
    fn first(&self, index: u64) -> Option<usize> {
        (index as usize * self.roles.len()..).take(self.roles.len()).find(|&file| self.files.has(file))
    }
}

impl Source for Samples {
    fn count(&self) -> u64 {
        (self.files.count() / self.roles.len()) as u64
    }

    fn schema(&self) -> Result<&Schema> {
        Ok(&self.schema)
    }

    fn read(&self, index: u64, out: &mut dyn Output, cx: &mut Context) -> Result<()> {
        for (field, (role, bound)) in self.roles.iter().enumerate() {
            let file = index as usize * self.roles.len() + field;
            if !out.wants(field) {
                continue;
            } else if self.files.has(file) {
                let expected = bound.load(Ordering::Relaxed);
                let bytes = self.files.region(file, expected, cx)?;
                if bytes.size() > expected && expected < 1 << 20 {
                    bound.store(bytes.size().min(1 << 20).next_power_of_two(), Ordering::Relaxed);
                }
                out.blob(field, Blob::of(&bytes), cx).map_err(|error| error.in_file(self.files.path(file)))?;
            } else if role.is_optional {
                out.put(field, Value::Missing, cx)?;
            } else {
                return Err(Error::format(format!(
                    "the member for {:?} is missing from this sample. Add it, or leave the field out with fields=.",
                    role.name
                )));
            }
        }
        Ok(())
    }

    fn fingerprint(&self, fingerprint: &mut Fingerprint) -> Result<()> {
        self.files.fingerprint(fingerprint)
    }

    fn byte_ranges<'a>(&'a self, index: u64, wanted: Wanted, ahead: &mut Ahead<'a>) {
        for field in (0..self.roles.len()).filter(|&field| wanted.has(field)) {
            self.files.byte_ranges(index as usize * self.roles.len() + field, ahead);
        }
    }

    fn origin(&self, index: u64) -> Option<PathBuf> {
        self.first(index).map(|file| self.files.path(file))
    }

    fn block(&self, index: u64) -> Result<Block> {
        Ok(self.first(index).and_then(|file| self.files.block(file)).unwrap_or(super::loose_block(index)))
    }
}
