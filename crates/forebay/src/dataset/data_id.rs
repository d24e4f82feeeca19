//! Telling one dataset from another of the same length, in any format and on any machine.
//!
//! Steps do not count, so that a run can resume with other augmentations. Saved states and converted datasets hold
//! fingerprints, so what is hashed here must not change: `tests/fixtures/loader_state_with_data.json` freezes it.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::sync::Arc;

use forebay_core::random::Key;
use forebay_core::signal::{Floats, Rows, Signal};
use forebay_core::{Collector, Context, ErrorKind, Result, Source, Value, checksum, pack_object, parallel};

use super::Dataset;

/// The samples are cut into this many stretches, each of which gives four hexadecimal digits.
const STRETCHES: u64 = 16;
/// The first samples of a stretch are read: this many, or until they have this many bytes.
const MOST_SAMPLES: usize = 16;
const MOST_BYTES: usize = 16 << 10;
/// The digits of a stretch with a bad sample. They agree with any, so that mending it spoils no state.
const UNKNOWN: &str = "????";
/// The positions at which a subset's indices are compared.
const PICKS: u64 = 4096;

/// What a dataset's samples were before any step or subset.
pub(crate) enum Root {
    /// Opened or wrapped data. A converted copy has the fingerprint of what it was made from.
    Stored(Arc<dyn Source>, Option<DataId>),
    /// Windows, their fields `recording`, `start` and `stop` alone, and the recordings.
    Windows(Arc<dyn Source>, Arc<dyn Source>, Dataset),
    Several(Vec<Arc<Root>>),
}

/// See the module. As text it is `samples` for all of a root, `samples:root:picks` for a part, and else `samples:`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DataId {
    samples: String,
    /// If the samples have one root: the digits of that and, unless they are all of it in order, of which they are.
    root: Option<(String, Option<String>)>,
}

impl DataId {
    /// What [`to_string`](ToString::to_string) gave.
    pub fn parse(text: &str) -> Option<Self> {
        let (samples, root) = match text.split(':').collect::<Vec<_>>()[..] {
            [samples] => (samples, Some((samples, None))),
            [samples, ""] => (samples, None),
            [samples, root, picks] => (samples, Some((root, Some(picks.to_owned())))),
            _ => return None,
        };
        let is_sound = |digits: &str| digits.len() as u64 == 4 * STRETCHES;
        (is_sound(samples) && root.as_ref().is_none_or(|(root, _)| is_sound(root)))
            .then(|| Self { samples: samples.to_owned(), root: root.map(|(root, picks)| (root.to_owned(), picks)) })
    }

    /// Whether the two stand for the same samples in the same order, as far as was looked.
    pub fn agrees(&self, other: &Self) -> bool {
        let alike = |a: &str, b: &str| {
            a.as_bytes()
                .chunks(4)
                .zip(b.as_bytes().chunks(4))
                .all(|(a, b)| a == b || [a, b].contains(&UNKNOWN.as_bytes()))
        };
        match (&self.root, &other.root) {
            (Some((root, picks)), Some((theirs, their_picks))) if alike(root, theirs) => picks == their_picks,
            _ => alike(&self.samples, &other.samples),
        }
    }
}

impl fmt::Display for DataId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.root {
            Some((root, Some(picks))) => write!(f, "{}:{root}:{picks}", self.samples),
            Some((_, None)) => f.write_str(&self.samples),
            None => write!(f, "{}:", self.samples),
        }
    }
}

fn address(source: &dyn Source) -> usize {
    std::ptr::from_ref(source).addr()
}

/// Where the `part`-th of `parts` equal parts of `count` things begins.
fn share(count: u64, part: u64, parts: u64) -> u64 {
    (u128::from(count) * u128::from(part) / u128::from(parts)) as u64
}

fn fold(numbers: impl IntoIterator<Item = u64>) -> u64 {
    numbers.into_iter().fold(Key::new(0), Key::then).rng().bits()
}

/// The roots of a dataset, by the address of their source.
struct Roots<'a>(HashMap<usize, (&'a dyn Source, &'a Root)>);

impl<'a> Roots<'a> {
    fn of(dataset: &'a Dataset) -> Self {
        let (mut roots, mut seen, mut left) = (HashMap::new(), HashSet::new(), Vec::from_iter(&dataset.lineage.root));
        while let Some(root) = left.pop() {
            match &**root {
                _ if !seen.insert(Arc::as_ptr(root)) => {}
                Root::Several(inner) => left.extend(inner),
                Root::Stored(source, _) => _ = roots.insert(address(&**source), (&**source, &**root)),
                Root::Windows(source, _, recordings) => {
                    roots.insert(address(&**source), (&**source, &**root));
                    left.extend(&recordings.lineage.root);
                }
            }
        }
        Self(roots)
    }

    /// The root of sample `index` of `source`, and its index there.
    fn find(&self, source: &dyn Source, index: u64) -> Option<((&'a dyn Source, &'a Root), u64)> {
        let mut way = std::iter::successors(Some((source, index)), |(source, index)| source.below(*index));
        way.find_map(|(source, index)| Some((*self.0.get(&address(source))?, index)))
    }

    /// A hash of sample `index` of `source` as it is in its root, and the bytes that were read for it.
    fn hash(&self, source: &dyn Source, index: u64, cx: &mut Context) -> Result<(u64, usize)> {
        let Some(((source, root), index)) = self.find(source, index) else { return Ok((0, 0)) };
        if let Root::Windows(_, places, recordings) = root {
            let number = |value: &Value| value.as_array().and_then(|array| array.dtype().read_integer(array.bytes()));
            let place: Vec<_> = Collector::read(&**places, index, cx)?.iter().filter_map(number).collect();
            let (recording, bytes) = self.hash(&*recordings.source, place[0] as u64, cx)?;
            return Ok((fold([recording, place[1] as u64, place[2] as u64]), bytes));
        }
        if let Some(signal) = source.signal(index, cx)? {
            return hash_signal(&*signal, cx);
        }
        // Neither the names of the fields nor their order count.
        let add = |(sum, bytes): (u64, usize), value| {
            hash_value(value).map(|(own, len)| (sum.wrapping_add(own), bytes + len))
        };
        Collector::read(source, index, cx)?.iter().try_fold((0, 0), add)
    }

    fn digits(&self, source: &dyn Source) -> Result<String> {
        let count = source.count();
        let of_stretch = |stretch: usize| {
            let indices = share(count, stretch as u64, STRETCHES)..share(count, stretch as u64 + 1, STRETCHES);
            let hash = Context::default().vouched(|cx| {
                let (mut hash, mut bytes) = (count, 0);
                for index in indices.take(MOST_SAMPLES) {
                    let (own, len) = self.hash(source, index, cx)?;
                    (hash, bytes) = (fold([hash, own]), bytes + len);
                    if bytes >= MOST_BYTES {
                        break;
                    }
                }
                Ok(hash)
            });
            match hash {
                Ok(hash) => Ok(format!("{:04x}", hash as u16)),
                Err(error) if error.kind() == ErrorKind::Unavailable => Err(error),
                Err(_) => Ok(UNKNOWN.to_owned()),
            }
        };
        Ok(parallel::map(0..STRETCHES as usize, of_stretch)?.concat())
    }
}

fn hash_value(value: &Value) -> Result<(u64, usize)> {
    let of = |bytes: &[u8], shape: &[usize]| {
        (fold(shape.iter().map(|&len| len as u64).chain([checksum(bytes)])), bytes.len())
    };
    Ok(match value {
        Value::Array(array) => of(array.bytes(), array.shape()),
        Value::Text(text) | Value::Json(text) => of(text.as_bytes(), &[]),
        Value::Bytes(bytes) => of(bytes, &[]),
        Value::Object(object) => of(&pack_object(&**object)?, &[]),
        Value::Missing | Value::Deferred(_) => (0, 0),
    })
}

/// Of a recording only a moment in the middle is read, as it is stored.
fn hash_signal(signal: &dyn Signal, cx: &mut Context) -> Result<(u64, usize)> {
    let stored = std::iter::successors(Some(signal), |signal| signal.source()).last().unwrap_or(signal);
    let len = stored.axes().n_times;
    let channels: Vec<_> =
        stored.axes().all().into_iter().filter(|&channel| stored.own_length(channel) == len).collect();
    let times = len / 2..len.min(len / 2 + 64);
    let width = (times.end - times.start) as usize;
    let mut values = vec![0f32; channels.len() * width];
    if !values.is_empty() {
        stored.read(&channels, times, Rows::new(Floats::Single(&mut values), width), cx)?;
    }
    Ok((fold(values.iter().map(|value| value.to_bits().into()).chain([len])), 4 * values.len()))
}

impl Dataset {
    /// Makes its samples their own root. `origin` is the fingerprint of what they were converted from.
    pub(super) fn rooted(mut self, origin: Option<&str>) -> Self {
        self.lineage.root = Some(Arc::new(Root::Stored(self.source.clone(), origin.and_then(DataId::parse))));
        self
    }

    /// What tells its samples from others. It reads a few of them.
    #[doc(hidden)]
    pub fn data_id(&self) -> Result<DataId> {
        self.patiently(|| self.read_data_id())
    }

    fn read_data_id(&self) -> Result<DataId> {
        forebay_core::storage::listen();
        let (roots, count) = (Roots::of(self), self.len().min(PICKS));
        let positions = (0..count).map(|pick| share(self.len() - 1, pick, (count - 1).max(1)));
        let picks: Vec<_> = positions.clone().filter_map(|position| roots.find(&*self.source, position)).collect();
        let only = picks.first().map(|(root, _)| *root);
        let Some((source, root)) =
            only.filter(|(only, _)| picks.iter().all(|((own, _), _)| address(*own) == address(*only)))
        else {
            return Ok(DataId { samples: roots.digits(&*self.source)?, root: None });
        };
        let origin = if let Root::Stored(_, origin) = root { origin.as_ref() } else { None };
        let indices = picks.iter().map(|(_, index)| *index);
        if source.count() == self.len() && indices.clone().eq(positions) {
            let own = || roots.digits(source).map(|all| DataId { samples: all.clone(), root: Some((all, None)) });
            return origin.cloned().map_or_else(own, Ok);
        }
        let all = match origin {
            Some(DataId { root: Some((all, None)), .. }) => all.clone(),
            _ => roots.digits(source)?,
        };
        Ok(DataId { samples: roots.digits(&*self.source)?, root: Some((all, Some(format!("{:016x}", fold(indices))))) })
    }
}
