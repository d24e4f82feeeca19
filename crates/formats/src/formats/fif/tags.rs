//! The tags of a FIF file, and the blocks that they form.

use crate::wire::u64s;
use forebay_core::signal::Floats;
use forebay_core::storage::{Region, StoredFile};
use forebay_core::{Context, Error, Result, limits};

use crate::parts::index_cache;
use crate::parts::recording::{Calibration, Encoding, decode};
use crate::parts::stream::{Indexing, Stream};
use crate::wire::gzip::Scanner;

const FILE_ID: i32 = 100;
const DIRECTORY_POINTER: i32 = 101;
const DIRECTORY: i32 = 102;
const BLOCK_START: i32 = 104;
const BLOCK_END: i32 = 105;
/// Set in the type of a matrix, whose axes follow its numbers.
pub const MATRIX: i32 = 1 << 30;
/// A tag begins with its kind, its type, its size and where the next one is.
const HEAD: u64 = 16;

#[derive(Clone, Copy)]
pub struct Tag {
    pub kind: i32,
    pub dtype: i32,
    /// Where its data is.
    pub offset: u64,
    pub size: u64,
}

impl Tag {
    /// How its numbers are stored.
    pub fn encoding(&self) -> Result<Encoding> {
        match self.dtype & !MATRIX {
            2 | 16 => Ok(Encoding::I16Be),
            3 => Ok(Encoding::I32Be),
            4 => Ok(Encoding::F32Be),
            5 => Ok(Encoding::F64Be),
            20 | 21 => {
                Err(Error::format("its samples are complex, and a signal is real. Save their magnitude or real part."))
            }
            other => {
                Err(Error::damaged(format_args!("tag {} has the type {other}, which is not one of numbers", self.kind)))
            }
        }
    }
}

pub fn recognises(head: &[u8]) -> bool {
    head.starts_with(&[0, 0, 0, FILE_ID as u8, 0, 0, 0, 31, 0, 0, 0, 20])
}

fn words(bytes: &[u8]) -> Option<[i32; 4]> {
    let words: &[[u8; 4]; 4] = bytes.as_chunks().0.first_chunk()?;
    Some(words.map(i32::from_be_bytes))
}

/// Follows the tags of a file of `size` bytes, as far as they are whole. `head` reads at an offset.
fn follow(size: u64, mut head: impl FnMut(u64) -> Result<Option<[i32; 4]>>) -> Result<Vec<Tag>> {
    let (mut tags, mut position, mut jumps) = (Vec::new(), 0, std::collections::HashSet::new());
    while position + HEAD <= size
        && let Some([kind, dtype, len, next]) = head(position)?
    {
        if len < 0 || (next > 0 && !jumps.insert(next)) {
            return Err(Error::damaged(format_args!("the tag at byte {position} has a wrong size or link")));
        }
        // What was set aside for a recording that never went on is zeros.
        if kind == 0 && len == 0 {
            break;
        }
        tags.push(Tag { kind, dtype, offset: position + HEAD, size: len as u64 });
        position = match next {
            0 => position + HEAD + len as u64,
            1.. => next as u64,
            _ => break,
        };
    }
    Ok(tags)
}

/// The tags that the file's directory lists, if it has a sound one.
fn listed(file: &Region) -> Option<Vec<Tag>> {
    let [kind, _, _, _] = words(&file.get(36, HEAD).ok()?)?;
    let position = u64::try_from(i32::from_be_bytes(*file.get(36 + HEAD, 4).ok()?.first_chunk()?)).ok()?;
    let [found, _, size, _] = words(&file.get(position, HEAD).ok()?)?;
    let entries =
        (kind == DIRECTORY_POINTER && found == DIRECTORY).then(|| file.get(position + HEAD, size as u64).ok())??;
    let tag = |[kind, dtype, size, at]: [i32; 4]| {
        Some(Tag { kind, dtype, offset: u64::try_from(at).ok()? + HEAD, size: size.try_into().ok()? })
    };
    entries.chunks_exact(HEAD as usize).filter_map(words).filter(|entry| entry[0] != -1).map(tag).collect()
}

/// The tags of a compressed file, as a section of its kept index.
fn scan(scanner: &mut Scanner) -> Result<Vec<Vec<u8>>> {
    let tags = follow(u64::MAX, |position| {
        let ahead = position.checked_sub(scanner.position);
        scanner.skip(ahead.ok_or_else(|| Error::format("its tags link backwards. Decompress it first."))?)?;
        Ok(words(scanner.read(HEAD)?))
    })?;
    Ok(vec![u64s::pack(tags.iter().flat_map(|tag| [tag.kind as u64, tag.dtype as u64, tag.offset, tag.size]))])
}

/// Tags that belong together. Those of blocks within it are not among them.
pub struct Block {
    kind: i32,
    /// The block that it lies in.
    parent: usize,
    pub tags: Vec<Tag>,
}

impl Block {
    pub fn all(&self, kind: i32) -> impl Iterator<Item = Tag> {
        self.tags.iter().copied().filter(move |tag| tag.kind == kind)
    }

    pub fn find(&self, kind: i32) -> Option<Tag> {
        self.all(kind).next()
    }
}

/// One open file.
pub struct Fif {
    pub stream: Stream,
    /// The file, unless it is compressed.
    plain: Option<Region>,
    /// The first is what lies in no block.
    blocks: Vec<Block>,
    /// Whether it ends within a block.
    pub is_unfinished: bool,
}

impl Fif {
    pub fn open(file: StoredFile) -> Result<Self> {
        let bytes = file.for_scanning()?;
        let (stream, plain, mut tags) = if recognises(&bytes.head(HEAD)?) {
            let tags =
                listed(&bytes).map_or_else(|| follow(bytes.size(), |at| Ok(words(&bytes.get(at, HEAD)?))), Ok)?;
            (Stream::plain(file), Some(bytes), tags)
        } else if crate::wire::gzip::inflated_head(&bytes, HEAD as usize).is_some_and(|head| recognises(&head)) {
            let (stream, sections) =
                Stream::open(file, &Indexing::by_scan("fif", recognises, |scanner, _| scan(scanner)))?;
            let section = sections.first().ok_or_else(index_cache::unsound)?;
            let tag =
                |[kind, dtype, offset, size]: [u64; 4]| Tag { kind: kind as i32, dtype: dtype as i32, offset, size };
            (stream, None, (0..section.size() as usize / 32).map(|i| tag(u64s::at(section, i * 4))).collect())
        } else {
            return Err(Error::damaged("it does not begin with the tag that identifies a FIF file"));
        };
        tags.retain(|tag| tag.offset + tag.size <= stream.size());
        let mut fif =
            Self { stream, plain, blocks: vec![Block { kind: 0, parent: 0, tags: Vec::new() }], is_unfinished: false };
        let mut current = 0;
        for tag in tags {
            match tag.kind {
                BLOCK_START => {
                    fif.blocks.push(Block { kind: fif.number(tag)? as i32, parent: current, tags: Vec::new() });
                    current = fif.blocks.len() - 1;
                }
                BLOCK_END => current = fif.blocks[current].parent,
                _ => fif.blocks[current].tags.push(tag),
            }
        }
        fif.is_unfinished = current != 0;
        Ok(fif)
    }

    /// The blocks of `kind`, at any depth.
    pub fn blocks(&self, kind: i32) -> impl Iterator<Item = &Block> {
        self.blocks.iter().filter(move |block| block.kind == kind)
    }

    /// The blocks of `kind` that lie directly in one of the kind `parent`.
    pub fn within(&self, parent: i32, kind: i32) -> impl Iterator<Item = &Block> {
        self.blocks(kind).filter(move |block| self.blocks[block.parent].kind == parent)
    }

    /// Whether it has no block at all.
    pub fn is_empty(&self) -> bool {
        self.blocks.len() == 1
    }

    /// The tag that identifies the file.
    pub fn id(&self) -> Option<Tag> {
        self.blocks[0].find(FILE_ID)
    }

    pub fn bytes(&self, tag: Tag) -> Result<Vec<u8>> {
        limits::HEADER_BYTES.check(tag.size)?;
        let copy = |region: &Region, offset| Ok(region.get(offset, tag.size)?.into_owned());
        match &self.plain {
            Some(file) => copy(file, tag.offset),
            None => self
                .stream
                .with((tag.offset, tag.size), &mut Context::default(), |region, offset, _| copy(region, offset)),
        }
    }

    /// The numbers of a tag. One that is a structure counts as integers.
    pub fn numbers(&self, tag: Tag) -> Result<Vec<f64>> {
        let (encoding, bytes) = (tag.encoding().unwrap_or(Encoding::I32Be), self.bytes(tag)?);
        let mut numbers = vec![0.0; bytes.len() / encoding.size()];
        decode(&bytes, encoding, Calibration::times(1.0), Floats::Double(&mut numbers));
        Ok(numbers)
    }

    pub fn number(&self, tag: Tag) -> Result<f64> {
        let first = self.numbers(tag)?.first().copied();
        first.ok_or_else(|| Error::damaged(format_args!("the tag at byte {} holds no number", tag.offset - HEAD)))
    }

    /// Text is Latin-1, with other characters written as in `&#x4e2d;`.
    pub fn text(&self, tag: Tag) -> Result<String> {
        let text: String = self.bytes(tag)?.into_iter().map(char::from).collect();
        let mut parts = text.split("&#");
        let unescaped = |part: &str| {
            let character = part.split_once(';').and_then(|(code, rest)| {
                let code = code.strip_prefix('x').map_or_else(|| code.parse(), |hex| u32::from_str_radix(hex, 16));
                Some(format!("{}{rest}", char::from_u32(code.ok()?)?))
            });
            character.unwrap_or_else(|| format!("&#{part}"))
        };
        Ok(parts.next().unwrap_or("").to_owned() + &parts.map(unescaped).collect::<String>())
    }

    /// Names with colons between them.
    pub fn names(&self, tag: Option<Tag>) -> Result<Vec<String>> {
        let Some(tag) = tag.filter(|tag| tag.size > 0) else { return Ok(Vec::new()) };
        Ok(self.text(tag)?.split(':').map(|name| name.replace("{COLON}", ":")).collect())
    }
}
