//! Samples whose fields are whole files: an image each, or the files of one key.

use std::borrow::Cow;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use forebay_core::storage::{Ahead, FileList, Region, Wanted};
use forebay_core::{
    Blob, Block, Codec, Context, Error, Field, Fingerprint, Kind, Output, Result, Schema, Source, Value,
};
use serde::{Deserialize, Serialize};

use crate::parts::manifest::CellEncoding;

/// The files of a tree that hold samples, in the samples' order.
pub trait Members: Send + Sync {
    /// The number of places for a file.
    fn count(&self) -> usize;
    /// Whether a place has its file.
    fn has(&self, index: usize) -> bool;
    /// A file's full path.
    fn path(&self, index: usize) -> PathBuf;
    /// A file's bytes. `expected` is a guess at its size.
    fn region(&self, index: usize, expected: u64, cx: &mut Context) -> Result<Region>;
    /// Tells `fingerprint` of the files on disk.
    fn fingerprint(&self, fingerprint: &mut Fingerprint) -> Result<()>;
    /// Tells `ahead` where a file lies.
    fn byte_ranges<'a>(&'a self, index: usize, ahead: &mut Ahead<'a>);

    /// The block of an archive that a file lies in.
    fn block(&self, _index: usize) -> Option<Block> {
        None
    }

    /// The bytes of a file's path that name its archive, if it lies in one.
    fn archive_len(&self, _index: usize) -> Option<usize> {
        None
    }

    /// The members as loose files, if they are.
    fn as_files(&self) -> Option<&FileList> {
        None
    }
}

/// The block of a sample in files of its own. Neighbours in order tend to be neighbours on disk.
pub fn loose_block(index: u64) -> Block {
    Block::plain(index, 16 << 10)
}

impl Members for FileList {
    fn count(&self) -> usize {
        self.count()
    }

    fn has(&self, index: usize) -> bool {
        self.has(index)
    }

    fn path(&self, index: usize) -> PathBuf {
        self.path(index)
    }

    fn region(&self, index: usize, expected: u64, cx: &mut Context) -> Result<Region> {
        self.region(index, expected, cx)
    }

    fn byte_ranges<'a>(&'a self, index: usize, ahead: &mut Ahead<'a>) {
        ahead.loose(self, index);
    }

    fn as_files(&self) -> Option<&FileList> {
        Some(self)
    }

    fn fingerprint(&self, fingerprint: &mut Fingerprint) -> Result<()> {
        self.fingerprint(fingerprint)
    }
}

/// The field and the encoding that a suffix such as `left.png` stands for.
pub fn role_of(suffix: &[u8]) -> (Cow<'_, [u8]>, CellEncoding) {
    let suffix: Cow<[u8]> =
        if suffix.iter().any(u8::is_ascii_uppercase) { suffix.to_ascii_lowercase().into() } else { suffix.into() };
    let dot = suffix.iter().rposition(|&byte| byte == b'.');
    let extension = &suffix[dot.map_or(0, |dot| dot + 1)..];
    let kind = Codec::of_extension(extension).map(Codec::kind);
    let encoding = match extension {
        b"cls" => CellEncoding::Integer,
        b"txt" => CellEncoding::Text,
        b"json" => CellEncoding::Json,
        b"npy" => CellEncoding::Npy,
        _ if kind.is_some() => CellEncoding::Image,
        _ => CellEncoding::Bytes,
    };
    match (encoding, dot) {
        (CellEncoding::Image, None) => (kind.map_or("", Kind::name).as_bytes().into(), encoding),
        (CellEncoding::Image, Some(dot)) => (suffix[..dot].to_vec().into(), encoding),
        _ if *suffix == *b"cls" => (b"label".into(), encoding),
        _ => (suffix, encoding),
    }
}

/// One file of each sample.
#[derive(Clone, Serialize, Deserialize)]
pub struct Role {
    /// The name of its field.
    pub name: String,
    pub encoding: CellEncoding,
    /// Whether its images are masks.
    pub is_mask: bool,
    /// Whether a sample may lack it.
    pub is_optional: bool,
    /// A file of a shard in which no sample has it.
    pub lacking_in: Option<String>,
}

impl Role {
    pub fn new(name: impl Into<String>, encoding: CellEncoding) -> Self {
        Self { name: name.into(), encoding, is_mask: false, is_optional: false, lacking_in: None }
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

    fn archive_len(&self, index: u64) -> Option<usize> {
        self.files.archive_len(self.first(index)?)
    }

    fn block(&self, index: u64) -> Result<Block> {
        Ok(self.first(index).and_then(|file| self.files.block(file)).unwrap_or(loose_block(index)))
    }
}
