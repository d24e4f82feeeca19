//! What the keys of a database say: which entries are bookkeeping, and which are the fields of one sample.

use std::collections::BTreeMap;

use crate::wire::pickle::Pickle;

/// Keys under which writers state the number of samples.
pub const COUNTS: [&[u8]; 5] = [b"num-samples", b"num_samples", b"nSamples", b"length", b"__len__"];
/// Keys that writers use for the database as a whole.
const BOOKKEEPING: [&[u8]; 6] =
    [crate::parts::manifest::NAME.as_bytes(), b"__len__", b"__length__", b"__keys__", b"__meta__", b"__metadata__"];
/// With more keys than this beside the numbered ones, those are no notes.
const MOST_NOTES: usize = 16;

/// The entries of samples, by their places among the keys.
pub enum Entries<'a> {
    /// Each is a sample.
    Each(Vec<usize>),
    /// Each is a field of a sample: its name, and the sample's number.
    Numbered(Vec<(usize, &'a str, u64)>),
}

/// A key's name and number, if it is like `image-000000001`.
fn numbered(key: &[u8]) -> Option<(&str, u64)> {
    let (name, digits) = str::from_utf8(key).ok()?.rsplit_once(['-', '_'])?;
    Some((name, digits.parse().ok().filter(|_| digits.bytes().all(|digit| digit.is_ascii_digit()))?))
}

/// The number in an entry, as digits or as a pickle.
pub fn count(value: &[u8]) -> Option<u64> {
    let pickled = || Pickle::parse(value).ok().and_then(|pickle| u64::try_from(pickle.int(pickle.root)?).ok());
    (value.len() <= 64)
        .then(|| str::from_utf8(value).ok().and_then(|text| text.trim().parse().ok()).or_else(pickled))?
}

/// Whether `key` is as Caffe's `convert_imageset` writes them, which reads images with OpenCV.
pub fn is_caffes(key: &[u8]) -> bool {
    let is_image = |name| forebay_core::Codec::of_extension(crate::wire::names::split_extension(name).1).is_some();
    matches!(key.split_at_checked(8), Some((number, [b'_', name @ ..])) if number.iter().all(u8::is_ascii_digit) && is_image(name))
}

/// Sorts `keys` into the entries of samples, and notes that the user should hear of. `stated` is a key among
/// [`COUNTS`], with its value.
pub fn sort<'a>(keys: &[&'a [u8]], stated: Option<(&[u8], u64)>, is_ours: bool) -> (Entries<'a>, Vec<usize>) {
    let is_count = |entry: &usize| stated.is_some_and(|(key, _)| key == keys[*entry]);
    let rest = (0..keys.len()).filter(|entry| !BOOKKEEPING.contains(&keys[*entry]));
    let (counts, mut rest): (Vec<_>, Vec<_>) = rest.partition(is_count);
    let is_digits = |entry: &usize| keys[*entry].iter().all(u8::is_ascii_digit);
    let fields: Vec<_> =
        rest.iter().filter_map(|&entry| numbered(keys[entry]).map(|(name, number)| (entry, name, number))).collect();
    let are_few = |notes: usize| notes <= MOST_NOTES && notes * 2 <= rest.len();
    if are_few(rest.len() - fields.len()) && (is_ours || are_fields(keys, &fields, stated.map(|(_, count)| count))) {
        rest.retain(|&entry| numbered(keys[entry]).is_none());
        return (Entries::Numbered(fields), rest);
    }
    // Among names, "__background__" and "length" are names too. Among numbers they are not.
    let is_marked = |entry: &usize| keys[*entry].starts_with(b"__") && keys[*entry].ends_with(b"__");
    let others = || rest.iter().filter(|entry| !is_marked(entry));
    let notes =
        if others().all(is_digits) { rest.extract_if(.., |entry| is_marked(entry)).collect() } else { Vec::new() };
    if stated.is_some_and(|(key, count)| key != COUNTS[0] && count != rest.len() as u64)
        && fields.len() < rest.len()
        && !rest.iter().all(is_digits)
    {
        rest.extend(counts);
        rest.sort_unstable();
    }
    if rest.iter().all(is_digits) {
        rest.sort_by(|&a, &b| crate::wire::names::natural(keys[a], keys[b]));
    }
    (Entries::Each(rest), notes)
}

/// Whether names with numbers are those of fields, and not of samples as `cat-1` and `dog-7` are.
fn are_fields(keys: &[&[u8]], fields: &[(usize, &str, u64)], stated: Option<u64>) -> bool {
    let mut numbers = BTreeMap::<&str, Vec<u64>>::new();
    fields.iter().for_each(|&(_, name, number)| numbers.entry(name).or_default().push(number));
    let most = numbers.values().map(|own| own.len() as u64).max();
    let has_label = numbers.keys().any(|name| ["label", "labels"].contains(&&*name.to_lowercase()));
    // The "%s-%09d" of the text recognition datasets.
    let is_padded = |&(entry, name, _): &(usize, &str, u64)| {
        keys[entry].len() == name.len() + 10 && keys[entry][name.len()] == b'-' && !name.ends_with(char::is_numeric)
    };
    let are_alike = || numbers.values().all(|own| Some(own) == numbers.values().next()) && fields.iter().all(is_padded);
    (numbers.contains_key("image") && stated.is_some())
        || (numbers.len() > 1 && (has_label || stated == most || are_alike()))
}
