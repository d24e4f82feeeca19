//! Files that are one run of bytes with no index, such as TAR and TFRecord. Each may be compressed as a whole.

use std::borrow::Cow;

use forebay_core::storage::{Ahead, BlockCache, Blocks, Region, StoredFile};
use forebay_core::{Block, CompressedSize, Context, Result, limits};

use crate::parts::index_beside;
use crate::parts::index_cache::{self, IndexCache};
use crate::wire::gzip::{self, Checkpoints, Scanner};

/// What reading one sample of a compressed stream takes.
pub const INFLATING: &str = "the megabyte or more of the gzip stream around a sample is inflated into the block cache";

/// A smaller text is scanned sooner than its index is looked up.
const KEPT_FROM: u64 = 256 << 10;

/// Text can begin as zlib does, so that does not count.
pub fn is_packed_text(head: &[u8]) -> bool {
    head.starts_with(b"\x1F\x8B") || gzip::is_zstd(head)
}

/// Up to `len` bytes from the start of a text, which may be compressed.
pub fn text_head(file: &Region, len: usize) -> Result<Vec<u8>> {
    match &*file.head(4)? {
        head if gzip::is_zstd(head) => gzip::zstd_head(file, len),
        head if is_packed_text(head) => Ok(gzip::inflated_head(file, len).unwrap_or_default()),
        _ => Ok(file.head(len as u64)?.into_owned()),
    }
}

/// Gives all that is packed in a file.
pub type Unpack = dyn Fn(&Region) -> Result<Vec<u8>> + Send + Sync;

/// The bytes of a file, as they are once inflated.
pub struct Stream {
    pub file: StoredFile,
    checkpoints: Option<Checkpoints>,
    /// For bytes that can only be had all at once: their number, and how.
    packed: Option<(u64, Box<Unpack>)>,
    blocks: Blocks<Region>,
}

type Sections = Vec<Vec<u8>>;
/// Makes an index in one pass. It is told whether that is to lie beside the file.
type Scan = fn(&mut Scanner, bool) -> Result<Sections>;

/// How a format finds its samples in a stream.
pub struct Indexing {
    pub format: &'static str,
    /// Recognises its uncompressed files, whose first bytes can be anything.
    pub is_plain: fn(&[u8]) -> bool,
    pub scan: Scan,
    /// The sections, if an uncompressed file holds them. It is asked only where a pass would be slow.
    pub within: fn(&Region) -> Result<Option<Sections>>,
}

impl Indexing {
    /// For a format whose files never hold an index.
    pub const fn by_scan(format: &'static str, is_plain: fn(&[u8]) -> bool, scan: Scan) -> Self {
        Self { format, is_plain, scan, within: |_| Ok(None) }
    }

    fn build(&self, file: &StoredFile, lies_beside: bool) -> Result<Sections> {
        let bytes = file.for_scanning()?;
        let is_plain = (self.is_plain)(&bytes.head(512)?);
        if bytes.is_remote()
            && is_plain
            && let Some(sections) = (self.within)(&bytes)?
        {
            return Ok([sections, vec![Vec::new(); 2]].concat());
        }
        let mut scanner = Scanner::new(bytes, !is_plain)?;
        let mut sections = (self.scan)(&mut scanner, lies_beside)?;
        sections.extend(scanner.finish()?);
        Ok(sections)
    }

    pub fn write_beside(&self, file: &StoredFile) -> Result<()> {
        index_beside::write(self.format, file, &self.build(file, true)?)
    }
}

impl Stream {
    /// Opens `file` with the sections of its index, which is built unless it lies beside the file or is kept.
    pub fn open(file: StoredFile, indexing: &Indexing) -> Result<(Self, Vec<Region>)> {
        let sections = match index_beside::read(indexing.format, &file)? {
            Some(sections) => sections,
            None => IndexCache::of(indexing.format, [&file])?.get_or_build(|| indexing.build(&file, false))?,
        };
        Self::with_index(file, sections)
    }

    /// The same for text, whose index is only ever kept. `what` is all that `scan` depends on.
    pub fn of_text(
        file: StoredFile,
        what: impl std::hash::Hash,
        scan: impl FnOnce(&mut Scanner) -> Result<Sections>,
    ) -> Result<(Self, Vec<Region>)> {
        let build = || {
            let bytes = file.for_scanning()?;
            let mut scanner = Scanner::new(bytes.clone(), is_packed_text(&bytes.head(4)?))?;
            Ok(scan(&mut scanner)?.into_iter().chain(scanner.finish()?).collect::<Sections>())
        };
        let sections = match file.size() {
            ..KEPT_FROM => build()?.into_iter().map(Region::passing).collect(),
            _ => IndexCache::of(what, [&file])?.get_or_build(build)?,
        };
        Self::with_index(file, sections)
    }

    fn with_index(file: StoredFile, mut sections: Vec<Region>) -> Result<(Self, Vec<Region>)> {
        let (windows, points) = sections.pop().zip(sections.pop()).ok_or_else(index_cache::unsound)?;
        Ok((Self { checkpoints: Checkpoints::new(points, windows), ..Self::plain(file) }, sections))
    }

    /// A file that is known not to be compressed as a whole.
    pub fn plain(file: StoredFile) -> Self {
        Self { file, checkpoints: None, packed: None, blocks: Blocks::default() }
    }

    /// The `size` bytes that `unpack` gives, as one block.
    pub fn packed(file: StoredFile, size: u64, unpack: Box<Unpack>) -> Self {
        Self { packed: Some((size, unpack)), ..Self::plain(file) }
    }

    pub fn size(&self) -> u64 {
        self.checkpoints.as_ref().map_or(self.file.size(), |checkpoints| checkpoints.spans.total())
    }

    pub fn compressed(&self) -> CompressedSize {
        let Some(Checkpoints { spans, .. }) = &self.checkpoints else {
            let bytes = self.packed.as_ref().map_or(0, |(size, _)| *size);
            return CompressedSize { bytes, widest: bytes };
        };
        let widest = (0..spans.parts()).map(|span| spans.length(span)).max();
        CompressedSize { bytes: spans.total(), widest: widest.unwrap_or(0) }
    }

    /// The block of a sample that starts at `offset`.
    pub fn block(&self, offset: u64) -> Block {
        match &self.checkpoints {
            Some(Checkpoints { spans, .. }) if offset < spans.total() => {
                let (span, _) = spans.locate(offset);
                Block { id: span as u64, run: 1, bytes: spans.length(span) }
            }
            _ => Block::at(offset),
        }
    }

    #[inline]
    pub fn byte_ranges<'a>(&'a self, offset: u64, len: u64, ahead: &mut Ahead<'a>) {
        match &self.checkpoints {
            None if self.packed.is_some() => ahead.file(&self.file, 0, if ahead.is_remote() { u64::MAX } else { 0 }),
            None => ahead.file(&self.file, offset, len),
            Some(checkpoints) if ahead.is_remote() && offset < checkpoints.spans.total() => {
                let last = offset.saturating_add(len).min(checkpoints.spans.total()).max(offset + 1) - 1;
                let [first, last] =
                    [offset, last].map(|at| checkpoints.packed(checkpoints.spans.locate(at).0, self.file.size()));
                ahead.file(&self.file, first.start, last.end.saturating_sub(first.start));
            }
            Some(_) => {}
        }
    }

    /// Gives `work` a region that holds the `len` bytes at `offset`, and where in it they start.
    #[inline]
    pub fn with<T>(
        &self,
        (offset, len): (u64, u64),
        cx: &mut Context,
        work: impl FnOnce(&Region, u64, &mut Context) -> Result<T>,
    ) -> Result<T> {
        if let Some((size, unpack)) = &self.packed {
            self.file.note(cx)?;
            let all = self.blocks.get(0, cx, |_| Ok((Region::passing(unpack(&self.file.for_scanning()?)?), *size)))?;
            return work(&all, offset, cx);
        }
        let Some(checkpoints) = self.checkpoints.as_ref().filter(|_| len > 0) else {
            return self.file.with(cx, |file, cx| work(file, if len > 0 { offset } else { 0 }, cx));
        };
        self.file.note(cx)?;
        let mut joined = Vec::new();
        while (joined.len() as u64) < len {
            let position = offset + joined.len() as u64;
            if position >= checkpoints.spans.total() {
                return Err(index_cache::unsound());
            }
            let (span, within) = checkpoints.spans.locate(position);
            let next = |span: u64| Some(span + 1).filter(|&next| next < checkpoints.spans.parts() as u64);
            let block = self.blocks.get_in_turn(span as u64, next, cx, |span, cx| {
                let span = span as usize;
                let len = checkpoints.spans.length(span);
                let mut bytes = BlockCache::buffer(cx, len as usize)?;
                checkpoints.inflate(span, &self.file.region()?, &mut bytes)?;
                Ok((Region::passing(bytes), len))
            })?;
            if joined.is_empty() && within + len <= block.size() {
                return work(&block, within, cx);
            }
            let part: Cow<[u8]> = block.get(within, (block.size() - within).min(len - joined.len() as u64))?;
            limits::make_room(&mut joined, (position - offset) as usize + part.len())?;
            joined.extend_from_slice(&part);
        }
        work(&Region::passing(joined), 0, cx)
    }
}
