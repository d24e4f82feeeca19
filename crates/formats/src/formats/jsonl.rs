//! JSON Lines: an object on each line. One pass finds the lines, and the type that each key has throughout.

use std::sync::Arc;

use forebay_core::storage::{Region, StoredFile};
use forebay_core::{Blob, Context, DType, Error, Field, Kind, Output, Result, Schema, Value, parallel};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::parts::cells::Hint;
use crate::parts::lines::{self, Parser};
use crate::parts::manifest::CellEncoding;
use crate::parts::opened::{Opened, Part};
use crate::parts::options::ReadOptions;
use crate::parts::shards::Shards;
use crate::parts::spec::{FormatSpec, Reader};
use crate::parts::stream::Stream;
use crate::parts::{index_cache, table};
use crate::wire::gzip::Scanner;
use crate::wire::json_line::{Member, float, integer, members, sort, trimmed};

pub const SPEC: FormatSpec = FormatSpec {
    is_secondary: true,
    ..FormatSpec::new(("jsonl", &["jsonl", "ndjson"]), |_, _| false, Reader::Records(open))
};

const MOST_KEYS: usize = 4096;
/// One thread looks at about this much at a time.
const PART: usize = 1 << 20;

/// What the values of one key have been.
#[derive(Clone, Serialize, Deserialize)]
struct Key {
    name: String,
    sorts: u8,
    /// The least and the most items of its lists.
    lens: (usize, usize),
}

/// In the order in which they first came.
#[derive(Default, Serialize, Deserialize)]
struct Keys(Vec<Key>);

impl Keys {
    /// The place of `key`, which is likely to be `guess`.
    #[inline]
    fn find(&self, key: &[u8], guess: usize) -> std::result::Result<usize, Option<String>> {
        let plain = &key[1..key.len() - 1];
        if self.0.get(guess).is_some_and(|own| own.name.as_bytes() == plain) && !plain.contains(&b'\\') {
            return Ok(guess);
        }
        let name: String = serde_json::from_slice(key).map_err(|_| None)?;
        self.0.iter().position(|own| own.name == name).ok_or(Some(name))
    }

    fn note(&mut self, place: std::result::Result<usize, String>, sorts: u8, lens: (usize, usize)) -> usize {
        let place = place.unwrap_or_else(|name| {
            self.0.push(Key { name, sorts: 0, lens: (usize::MAX, 0) });
            self.0.len() - 1
        });
        let own = &mut self.0[place];
        (own.sorts, own.lens) = (own.sorts | sorts, (own.lens.0.min(lens.0), own.lens.1.max(lens.1)));
        place
    }

    fn add(&mut self, other: Self) -> Result<()> {
        for Key { name, sorts, lens } in other.0 {
            self.note(self.0.iter().position(|own| own.name == name).ok_or(name), sorts, lens);
        }
        let too_many =
            || Error::format(format!("its lines have over {MOST_KEYS} different keys. Put those under one key."));
        if self.0.len() > MOST_KEYS { Err(too_many()) } else { Ok(()) }
    }

    /// A bad line fails when it is read, where it can be skipped.
    fn learn(&mut self, line: &[u8]) {
        let mut found = SmallVec::<[Member; 16]>::new();
        members(line, |member| found.push(member)).unwrap_or_else(|| found.clear());
        let mut guess = 0;
        for Member { key, sort, len, .. } in found {
            let place = match self.find(key, guess) {
                Ok(place) => Ok(place),
                Err(Some(name)) if self.0.len() <= MOST_KEYS => Err(name),
                Err(_) => return,
            };
            guess = self.note(place, sort, if sort == 0 { (usize::MAX, 0) } else { (len, len) }) + 1;
        }
    }
}

fn scan(scanner: &mut Scanner) -> Result<Vec<Vec<u8>>> {
    let (mut starts, mut keys) = (Vec::new(), Keys::default());
    lines::in_pieces(scanner, |piece, position, is_last| {
        let used = if is_last { piece.len() } else { memchr::memrchr(b'\n', piece).map_or(0, |at| at + 1) };
        let line_after = |at: usize| memchr::memchr(b'\n', &piece[at..used]).map_or(used, |end| at + end + 1);
        let mut cuts = vec![0];
        while let Some(&last) = cuts.last().filter(|&&last| last < used) {
            cuts.push(line_after(used.min(last + PART)));
        }
        let look = |part: &[usize]| {
            let (mut at, mut starts, mut keys) = (part[0], Vec::new(), Keys::default());
            while at < part[1] {
                let line = &piece[at..line_after(at)];
                if !trimmed(line).is_empty() {
                    starts.extend((position + at as u64).to_le_bytes());
                    keys.learn(line);
                }
                at += line.len();
            }
            Ok((starts, keys))
        };
        for (own_starts, own_keys) in parallel::map(cuts.windows(2), look)? {
            let len = starts.len() + own_starts.len() + 8;
            forebay_core::limits::make_room(&mut starts, len)?;
            starts.extend(own_starts);
            keys.add(own_keys)?;
        }
        Ok(used)
    })?;
    starts.extend(scanner.position.to_le_bytes());
    Ok(vec![starts, index_cache::to_json(&keys)])
}

struct Objects {
    keys: Keys,
    /// For each key, its field.
    places: Vec<Option<usize>>,
    schema: Schema,
}

impl Key {
    /// What is neither numbers nor text stays JSON, for now as bytes.
    fn field(&self) -> Field {
        let (name, axis) = (&self.name, || vec![Some(self.lens.0).filter(|&len| len == self.lens.1)]);
        match self.sorts {
            sort::FLAG => Field::array(name, DType::Bool, &[]),
            sort::INTEGER => Field::array(name, DType::I64, &[]),
            0 | sort::TEXT => Field::new(name, Kind::Text),
            sort::INTEGERS => Field::varying(name, DType::I64, axis()),
            sorts if sorts & !(sort::INTEGER | sort::FLOAT) == 0 => Field::array(name, DType::F64, &[]),
            sorts if sorts & !(sort::INTEGERS | sort::FLOATS) == 0 => Field::varying(name, DType::F64, axis()),
            _ => Field::new(name, Kind::Bytes),
        }
    }
}

fn invalid() -> Error {
    Error::format("this line is no valid object of JSON. Mend it, or remove it.")
}

fn deliver(member: &Member, (place, field): (usize, &Field), out: &mut dyn Output, cx: &mut Context) -> Result<()> {
    let &Member { text, sort, len, .. } = member;
    let number = |text| {
        if field.dtype == Some(DType::I64) {
            integer(text).map(i64::to_ne_bytes)
        } else {
            float(text).map(f64::to_ne_bytes)
        }
    };
    match (field.kind, field.dtype) {
        _ if sort == 0 => out.put(place, Value::Missing, cx),
        (Kind::Text, _) => out.put(place, Value::Text(serde_json::from_slice(text).map_err(|_| invalid())?), cx),
        (_, None) => out.blob(place, Blob::Memory(text), cx),
        (_, Some(DType::Bool)) => out.scalar(place, DType::Bool, &[u8::from(text == b"true")], cx),
        (_, Some(dtype)) if field.shape.is_empty() => out.scalar(place, dtype, &number(text).ok_or_else(invalid)?, cx),
        (_, Some(dtype)) => out.fill(place, (dtype, &[len]), cx, |to, _| {
            let mut pairs = to.as_chunks_mut().0.iter_mut().zip(text[1..text.len() - 1].split(|&byte| byte == b','));
            pairs.try_for_each(|(to, item)| number(item).map(|own| *to = own)).ok_or_else(invalid)
        }),
    }
}

impl Parser for Objects {
    fn schema(&self) -> &Schema {
        &self.schema
    }

    fn deliver(&self, line: &[u8], out: &mut dyn Output, cx: &mut Context) -> Result<()> {
        let mut found: SmallVec<[Option<Member>; 16]> = self.schema.iter().map(|_| None).collect();
        let (mut guess, mut is_known) = (0, true);
        let keep = |member| match self.keys.find((&member as &Member).key, guess) {
            Ok(key) => {
                self.places[key].into_iter().zip([member]).for_each(|(place, member)| found[place] = Some(member));
                guess = key + 1;
            }
            Err(_) => is_known = false,
        };
        members(line, keep).filter(|()| is_known).ok_or_else(invalid)?;
        found.iter().enumerate().try_for_each(|(place, member)| match member {
            _ if !out.wants(place) => Ok(()),
            Some(member) => deliver(member, (place, &self.schema[place]), out, cx),
            None => out.put(place, Value::Missing, cx),
        })
    }
}

fn open(shards: &Shards, options: &ReadOptions) -> Result<Vec<Part>> {
    let scanned = shards.each(|path| {
        let (stream, sections) = Stream::of_text(StoredFile::open(path, options.mode)?, "jsonl", scan)?;
        let Ok([starts, keys]) = <[Region; 2]>::try_from(sections) else { return Err(index_cache::unsound()) };
        Ok(((stream, starts), index_cache::from_json::<Keys>(&keys)?))
    })?;
    let ((files, all), mut keys): ((Vec<_>, Vec<_>), _) = (scanned.into_iter().unzip(), Keys::default());
    all.into_iter().try_for_each(|own| keys.add(own))?;
    let (mut fields, mut left_out, mut places) = (Vec::new(), Vec::new(), Vec::new());
    for key in &keys.0 {
        places.push(options.keeps(&key.name).then_some(fields.len()));
        if options.keeps(&key.name) { fields.push(key.field()) } else { left_out.push(key.name.clone()) }
    }
    if keys.0.is_empty() {
        return Err(Error::format("no line has an object of JSON with a key. Check how it was written."));
    } else if fields.is_empty() {
        return Err(table::nothing_left(&left_out, options));
    }
    let hints: Vec<_> = fields.iter().map(|field| (field.name.clone(), Hint::Known(CellEncoding::Json))).collect();
    let parser = Arc::new(Objects { keys, places, schema: Schema::new(fields)? });
    let part = |(stream, starts)| {
        let opened = Opened { left_out: left_out.clone(), ..lines::open(stream, starts, parser.clone()) };
        Part { opened, hints: hints.clone(), manifest: None }
    };
    Ok(files.into_iter().map(part).collect())
}
