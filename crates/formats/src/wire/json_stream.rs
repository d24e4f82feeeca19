//! One pass over a JSON object whose lists may be larger than the memory, item by item.

use forebay_core::storage::Region;
use forebay_core::{Error, Result, limits};
use serde::Deserialize;
use serde::de::IgnoredAny;

/// The bytes that are read at a time.
const WINDOW: usize = 1 << 20;

pub struct JsonStream<'a> {
    file: &'a Region,
    window: Vec<u8>,
    /// Where the window begins in the file, and how much of it is done.
    start: u64,
    done: usize,
}

/// The value at the start of `bytes`, and its length.
pub fn leading<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> serde_json::Result<(T, usize)> {
    let mut values = serde_json::Deserializer::from_slice(bytes).into_iter();
    values.next().unwrap_or_else(|| serde_json::from_slice(b"")).map(|value| (value, values.byte_offset()))
}

impl<'a> JsonStream<'a> {
    pub fn new(file: &'a Region) -> Result<Self> {
        let start = if *file.head(3)? == *"\u{FEFF}".as_bytes() { 3 } else { 0 };
        Ok(Self { file, window: Vec::new(), start, done: 0 })
    }

    /// Where the next byte lies.
    pub fn offset(&self) -> u64 {
        self.start + self.done as u64
    }

    fn invalid(&self, why: impl std::fmt::Display) -> Error {
        Error::format(format!("the JSON at byte {} cannot be read: {why}. Mend that place.", self.offset()))
    }

    /// Reads on. False at the end.
    fn refill(&mut self) -> Result<bool> {
        self.window.drain(..self.done);
        (self.start, self.done) = (self.offset(), 0);
        let (held, end) = (self.window.len(), self.start + self.window.len() as u64);
        let more = (self.file.size() - end).min(held.max(WINDOW) as u64) as usize;
        limits::HEADER_BYTES.check(held as u64)?;
        limits::resize(&mut self.window, held + more, 0)?;
        self.file.read_at(end, &mut self.window[held..]).map(|()| more > 0)
    }

    /// The next byte that is no space.
    pub fn peek(&mut self) -> Result<Option<u8>> {
        loop {
            self.done += self.window[self.done..].iter().take_while(|byte| byte.is_ascii_whitespace()).count();
            if self.done < self.window.len() || !self.refill()? {
                return Ok(self.window.get(self.done).copied());
            }
        }
    }

    fn take(&mut self, byte: u8) -> Result<bool> {
        let is_next = self.peek()? == Some(byte);
        self.done += usize::from(is_next);
        Ok(is_next)
    }

    fn expect(&mut self, byte: u8) -> Result<()> {
        if self.take(byte)? { Ok(()) } else { Err(self.invalid(format_args!("expected `{}`", char::from(byte)))) }
    }

    /// The next value, as `parse` makes it of the bytes that begin with it, and its length. See [`leading`].
    pub fn value<T>(&mut self, parse: impl Fn(&[u8]) -> serde_json::Result<(T, usize)>) -> Result<(T, usize)> {
        self.peek()?;
        loop {
            let (parsed, left) = (parse(&self.window[self.done..]), self.window.len() - self.done);
            // A number that ends with the window may go on, so an error near there may not be one.
            let is_cut =
                parsed.as_ref().map_or_else(|error| error.is_eof() || left < WINDOW / 2, |(_, len)| *len == left);
            if !(is_cut && self.refill()?) {
                let why = |error: serde_json::Error| error.to_string().split(" at line ").next().map(str::to_owned);
                let (value, len) = parsed.map_err(|error| self.invalid(why(error).unwrap_or_default()))?;
                self.done += len;
                return Ok((value, len));
            }
        }
    }

    fn sequence(&mut self, [open, close]: [u8; 2], mut each: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        self.expect(open)?;
        let mut is_first = true;
        while !self.take(close)? {
            if !std::mem::take(&mut is_first) {
                self.expect(b',')?;
            }
            self.peek()?;
            each(self)?;
        }
        Ok(())
    }

    /// Calls `each`, which must take one value, for each item of the list that comes next.
    pub fn items(&mut self, each: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        self.sequence(*b"[]", each)
    }

    /// The same for each entry of an object, with its key.
    pub fn entries(&mut self, mut each: impl FnMut(&str, &mut Self) -> Result<()>) -> Result<()> {
        self.sequence(*b"{}", |stream| {
            let (key, _): (String, _) = stream.value(|bytes| leading(bytes))?;
            stream.expect(b':').and_then(|()| each(&key, stream))
        })
    }

    /// Passes over the next value.
    pub fn skip(&mut self) -> Result<()> {
        let one = |stream: &mut Self| stream.value(|bytes| leading::<IgnoredAny>(bytes)).map(drop);
        if self.peek()? == Some(b'[') { self.items(one) } else { one(self) }
    }
}
