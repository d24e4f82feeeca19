//! Cutting a JSON object into its members, and seeing of what sort each is. Values are checked by whoever parses them.

/// What a value is, as a bit.
pub mod sort {
    pub const FLAG: u8 = 1;
    pub const INTEGER: u8 = 2;
    pub const FLOAT: u8 = 4;
    pub const TEXT: u8 = 8;
    /// A list of integers, or an empty one.
    pub const INTEGERS: u8 = 16;
    pub const FLOATS: u8 = 32;
    pub const OTHER: u8 = 64;
}

/// An integer of fewer digits always fits an `int64`.
const DIGITS: usize = 19;

pub struct Member<'a> {
    /// With its quotes and escapes.
    pub key: &'a [u8],
    pub text: &'a [u8],
    /// Zero for `null`.
    pub sort: u8,
    /// The items of a list of numbers.
    pub len: usize,
}

/// The length of the string that `bytes` begin with.
#[inline]
fn string(bytes: &[u8]) -> Option<usize> {
    let mut at = 1;
    loop {
        at += memchr::memchr2(b'"', b'\\', bytes.get(at..)?)? + 1;
        if bytes[at - 1] == b'"' {
            return Some(at);
        }
        at += 1;
    }
}

/// The length of the list or object that `bytes` begin with, its sort and its items.
fn nested(bytes: &[u8]) -> Option<(usize, u8, usize)> {
    let (mut at, mut depth, mut digits, mut commas) = (1, 1, 0, 0);
    let mut own = if bytes[0] == b'[' { sort::INTEGERS } else { sort::OTHER };
    while depth > 0 {
        let byte = *bytes.get(at)?;
        if byte.is_ascii_digit() {
            (at, digits) = (at + 1, digits + 1);
            continue;
        }
        if digits >= DIGITS && own == sort::INTEGERS && byte != b'.' {
            let start = at - digits - usize::from(bytes[at - digits - 1] == b'-');
            own = if integer(&bytes[start..at]).is_some() { own } else { sort::OTHER };
        }
        match byte {
            b',' => commas += 1,
            b' ' | b'-' | b'+' | b'\t' => {}
            b']' | b'}' => depth -= 1,
            b'.' | b'e' | b'E' => own = own.max(sort::FLOATS),
            b'N' | b'I' if bytes[at..].starts_with(b"NaN") || bytes[at..].starts_with(b"Infinity") => {
                (own, at) = (own.max(sort::FLOATS), at + if byte == b'N' { 2 } else { 7 });
            }
            b'[' | b'{' => (depth, own) = (depth + 1, sort::OTHER),
            b'"' => (own, at) = (sort::OTHER, at + string(&bytes[at..])? - 1),
            _ => own = sort::OTHER,
        }
        (at, digits) = (at + 1, 0);
    }
    Some((at, own, commas + usize::from(!bytes[1..at - 1].trim_ascii().is_empty())))
}

pub fn integer(text: &[u8]) -> Option<i64> {
    str::from_utf8(text.trim_ascii()).ok()?.parse().ok()
}

/// Also what Python writes for those that are not finite.
pub fn float(text: &[u8]) -> Option<f64> {
    str::from_utf8(text.trim_ascii()).ok()?.parse().ok()
}

#[inline]
fn value(bytes: &[u8]) -> Option<(usize, u8, usize)> {
    match bytes.first()? {
        b'"' => return Some((string(bytes)?, sort::TEXT, 0)),
        b'[' | b'{' => return nested(bytes),
        _ => {}
    }
    let len = bytes.iter().position(|byte| matches!(byte, b',' | b'}' | b' ' | b'\t'))?;
    let own = match &bytes[..len] {
        b"null" => 0,
        b"true" | b"false" => sort::FLAG,
        text @ [.., b'0'..=b'9'] if text.iter().all(|byte| matches!(byte, b'0'..=b'9' | b'-')) => {
            if len < DIGITS || integer(text).is_some() { sort::INTEGER } else { sort::OTHER }
        }
        [b'0'..=b'9' | b'-', ..] | b"NaN" | b"Infinity" => sort::FLOAT,
        _ => return None,
    };
    Some((len, own, 0))
}

/// `line` without blanks or a byte order mark around it.
#[inline]
pub fn trimmed(line: &[u8]) -> &[u8] {
    line.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(line).trim_ascii()
}

/// Calls `each` with the members of the object that `line` is. `None` if it is none.
#[inline]
pub fn members<'a>(line: &'a [u8], mut each: impl FnMut(Member<'a>)) -> Option<()> {
    let mut rest = trimmed(line).strip_prefix(b"{")?.trim_ascii_start();
    while rest != b"}" {
        let len = string(rest).filter(|_| rest[0] == b'"')?;
        let key = rest.split_off(..len)?;
        rest = rest.trim_ascii_start().strip_prefix(b":")?.trim_ascii_start();
        let (end, sort, len) = value(rest)?;
        each(Member { key, text: rest.split_off(..end)?, sort, len });
        rest = rest.trim_ascii_start();
        rest = if rest == b"}" { rest } else { rest.strip_prefix(b",")?.trim_ascii_start() };
    }
    Some(())
}
