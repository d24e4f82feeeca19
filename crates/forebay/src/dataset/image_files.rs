//! Images that another library has listed and labelled, and that it reads where the engine would not read them alike.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use forebay_core::storage::Location;
use forebay_core::{
    Buffer, Color, Context, DType, ErrorKind, Field, Fingerprint, Kind, Output, Result, Schema, Source, Value,
};
use forebay_vision::Decode;

use super::Dataset;

type Read = dyn Fn(&Path) -> Result<Vec<u8>> + Send + Sync;

struct Files {
    samples: Arc<[(PathBuf, i64)]>,
    read: Box<Read>,
    schema: Schema,
}

struct OrElse(Arc<dyn Source>, Arc<dyn Source>);

impl Dataset {
    /// `image` and `label` of each sample, twice: from its file, and from what `recode` makes of that.
    #[doc(hidden)]
    pub fn image_files(samples: Vec<(PathBuf, i64)>, recode: Box<Read>) -> Result<(Self, Self)> {
        let samples: Arc<[_]> = samples.into();
        let make = |read| {
            let schema = Schema::new(vec![Field::new("image", Kind::Bytes), Field::array("label", DType::I64, &[])])?;
            let files = Self::from_source(Arc::new(Files { samples: samples.clone(), read, schema }));
            files.map_on(Decode::new(Color::Rgb, std::iter::empty()), &["image"])
        };
        Ok((make(Box::new(|path: &Path| Location::local(path).read()))?, make(recode)?))
    }

    /// Takes a sample from `other`, which has the same fields, where it cannot be read or only with a warning.
    #[doc(hidden)]
    pub fn or_else(&self, other: &Self) -> Self {
        self.with(OrElse(self.source.clone(), other.source.clone()))
    }
}

impl Source for Files {
    fn count(&self) -> u64 {
        self.samples.len() as u64
    }

    fn schema(&self) -> Result<&Schema> {
        Ok(&self.schema)
    }

    fn read(&self, index: u64, out: &mut dyn Output, cx: &mut Context) -> Result<()> {
        let (path, label) = &self.samples[index as usize];
        if out.wants(0) {
            out.put(0, Value::Bytes(Buffer::copy_of(&(self.read)(path)?)?.into()), cx)?;
        }
        if out.wants(1) { out.scalar(1, DType::I64, &label.to_ne_bytes(), cx) } else { Ok(()) }
    }

    fn fingerprint(&self, fingerprint: &mut Fingerprint) -> Result<()> {
        fingerprint.is_opaque = true;
        Ok(())
    }

    fn origin(&self, index: u64) -> Option<PathBuf> {
        Some(self.samples[index as usize].0.clone())
    }
}

impl Source for OrElse {
    fn count(&self) -> u64 {
        self.0.count()
    }

    fn schema(&self) -> Result<&Schema> {
        self.0.schema()
    }

    fn read(&self, index: u64, out: &mut dyn Output, cx: &mut Context) -> Result<()> {
        use ErrorKind::{Format, Io, Limit, NotFound};
        let earlier = std::mem::take(&mut cx.warnings);
        let first = self.0.read(index, out, cx);
        let has_warned = !std::mem::replace(&mut cx.warnings, earlier).is_empty();
        match first {
            Err(error) if matches!(error.kind(), Format | Io | Limit | NotFound) => self.1.read(index, out, cx),
            Ok(()) if has_warned => self.1.read(index, out, cx),
            first => first,
        }
    }

    fn fingerprint(&self, fingerprint: &mut Fingerprint) -> Result<()> {
        self.0.fingerprint(fingerprint)
    }

    fn below(&self, index: u64) -> Option<(&dyn Source, u64)> {
        Some((&*self.0, index))
    }
}
