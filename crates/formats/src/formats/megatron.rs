//! Megatron's tokens: a `.bin` of all of them, and an `.idx` of where each sequence lies. A sample is a document.

use std::path::PathBuf;
use std::sync::Arc;

use forebay_core::storage::{Ahead, Location, Region, StoredFile, Wanted};
use forebay_core::{Block, Context, DType, Error, Field, Fingerprint, Output, Result, Schema, Source};

use crate::parts::opened::{Opened, Part};
use crate::parts::options::ReadOptions;
use crate::parts::spec::{FormatSpec, Reader};

pub const SPEC: FormatSpec = FormatSpec {
    companion: Some(("idx", "bin")),
    ..FormatSpec::new(
        ("megatron", &[]),
        |head, _| head.starts_with(MAGIC),
        Reader::Records(|shards, options| shards.each(|path| open(path, options))),
    )
};

const MAGIC: &[u8] = b"MMIDIDX\0\0";
const HEADER: u64 = 34;
/// By their codes, from 1.
const TYPES: [DType; 8] =
    [DType::U8, DType::I8, DType::I16, DType::I32, DType::I64, DType::F64, DType::F32, DType::U16];

struct Documents {
    index: StoredFile,
    tokens: StoredFile,
    dtype: DType,
    sequences: u64,
    /// `None` where each sequence is one.
    documents: Option<u64>,
    schema: Schema,
}

/// The unsigned number of `N` bytes at `at`.
#[inline]
fn number<const N: usize>(file: &Region, at: u64) -> Result<u64> {
    let mut bytes = [0; 8];
    file.read_at(at, &mut bytes[..N]).map(|()| u64::from_le_bytes(bytes))
}

fn open(path: &Location, options: &ReadOptions) -> Result<Part> {
    let index = StoredFile::open(path, options.mode)?;
    let bytes = index.for_scanning()?;
    let dtype = TYPES.get((number::<1>(&bytes, 17)? as usize).wrapping_sub(1)).copied();
    let dtype = dtype.filter(|_| bytes.head(10).is_ok_and(|head| *head == [MAGIC, &[1]].concat()));
    let dtype = dtype.ok_or_else(|| Error::damaged("this is no index of Megatron's of version 1"))?;
    let (sequences, bounds) = (number::<8>(&bytes, 18)?, number::<8>(&bytes, 26)?);
    let end = u128::from(HEADER) + 12 * u128::from(sequences) + 8 * u128::from(bounds);
    let spare = u128::from(index.size()).checked_sub(end).ok_or_else(|| Error::damaged("the index is cut short"))?;
    let tokens = StoredFile::open(&path.with_extension("bin"), options.mode)
        .map_err(|error| error.in_file(path.with_extension("bin")))?;
    // Some tools leave the bounds of documents unfinished.
    let has_documents = bounds > 1 && bounds - 1 != sequences && number::<8>(&bytes, end as u64 - 8)? == sequences;
    let schema = Schema::new(vec![Field::varying("tokens", dtype, vec![None])])?;
    let own = Documents { index, tokens, dtype, sequences, documents: has_documents.then(|| bounds - 1), schema };
    if sequences > 0
        && own.sequence(&bytes, sequences - 1).map(|(start, len)| start.saturating_add(len))? > own.tokens.size()
    {
        return Err(Error::damaged("it is shorter than its index says").in_file(own.tokens.path()));
    }
    let warnings = (spare > 0).then(|| format!("{} has a mode for each sequence, which is not read.", path.display()));
    let opened = Opened::new(Arc::new(own), "one read of the index and one of the tokens for each sample");
    Ok(Opened { warnings: warnings.into_iter().collect(), ..opened }.into())
}

impl Documents {
    /// Its offset and its bytes.
    #[inline]
    fn sequence(&self, index: &Region, sequence: u64) -> Result<(u64, u64)> {
        let len = number::<4>(index, HEADER + 4 * sequence)? * self.dtype.size() as u64;
        Ok((number::<8>(index, HEADER + 4 * self.sequences + 8 * sequence)?, len))
    }

    #[inline]
    fn place(&self, index: &Region, document: u64) -> Result<(u64, u64)> {
        if self.documents.is_none() {
            return self.sequence(index, document);
        }
        let bound = |document: u64| number::<8>(index, HEADER + 12 * self.sequences + 8 * document);
        let (first, end, mut whole) = (bound(document)?, bound(document + 1)?, None::<(u64, u64)>);
        if first > end || end > self.sequences {
            return Err(Error::damaged("the bounds of its documents are out of order"));
        }
        for sequence in first..end {
            let (own, len) = self.sequence(index, sequence)?;
            let (start, all) = whole.get_or_insert((own, 0));
            (start.checked_add(*all) == Some(own))
                .then(|| *all += len)
                .ok_or_else(|| Error::damaged("a document's sequences lie apart"))?;
        }
        Ok(whole.unwrap_or_default())
    }
}

impl Source for Documents {
    fn count(&self) -> u64 {
        self.documents.unwrap_or(self.sequences)
    }

    fn schema(&self) -> Result<&Schema> {
        Ok(&self.schema)
    }

    fn read(&self, document: u64, out: &mut dyn Output, cx: &mut Context) -> Result<()> {
        if !out.wants(0) {
            return Ok(());
        }
        let (start, len) = self.index.with(cx, |index, _| self.place(index, document))?;
        self.tokens.with(cx, |file, cx| {
            file.check(start, len)?;
            out.stored(0, (self.dtype, &[len as usize / self.dtype.size()]), (file, start), cx)
        })
    }

    fn fingerprint(&self, fingerprint: &mut Fingerprint) -> Result<()> {
        [&self.index, &self.tokens].into_iter().for_each(|file| file.fingerprint(fingerprint));
        Ok(())
    }

    fn byte_ranges<'a>(&'a self, document: u64, wanted: Wanted, ahead: &mut Ahead<'a>) {
        if wanted.has(0)
            && ahead.may_read()
            && let Ok((start, len)) = self.index.region().and_then(|index| self.place(&index, document))
        {
            ahead.file(&self.tokens, start, len);
        }
    }

    fn origin(&self, _document: u64) -> Option<PathBuf> {
        Some(self.tokens.path().to_path_buf())
    }

    fn block(&self, document: u64) -> Result<Block> {
        Ok(Block::plain(document, self.tokens.size() / self.count()))
    }
}
