//! Picture files, one sample each.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use forebay_core::{Context, Field, Kind, Output, Result, Schema, Source, Value};

use crate::tree::Members;

/// Hands up each file's bytes as the field `image`.
pub struct Pictures {
    files: Arc<dyn Members>,
    schema: Schema,
    /// A size that files have been within so far; reading that much at once saves asking for each one's size.
    expected: AtomicU64,
}

impl Pictures {
    pub fn new(files: Arc<dyn Members>) -> Result<Self> {
        Ok(Self { files, schema: Schema::new(vec![Field::new("image", Kind::Bytes)])?, expected: 4096.into() })
    }
}

impl Source for Pictures {
    fn count(&self) -> u64 {
        self.files.count() as u64
    }

    fn schema(&self) -> Result<&Schema> {
        Ok(&self.schema)
    }

    fn read(&self, index: u64, out: &mut dyn Output, cx: &mut Context) -> Result<()> {
        if !out.wants(0) {
            return Ok(());
        }
        let expected = self.expected.load(Ordering::Relaxed);
        let file = self.files.region(index as usize, expected, cx)?;
        if file.size() > expected && expected < 1 << 20 {
            self.expected.store(file.size().min(1 << 20).next_power_of_two(), Ordering::Relaxed);
        }
        out.put(0, Value::Bytes(file.into_bytes()?), cx)
    }

    fn origin(&self, index: u64) -> Option<PathBuf> {
        Some(self.files.path(index as usize))
    }
}
