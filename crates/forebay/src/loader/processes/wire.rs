//! What a loader and its worker processes say to each other. Both ends are the same build, on one host.

use std::any::Any;
use std::ffi::OsStr;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use forebay_core::{Array, Buffer, DType, Error, ErrorKind, Result, Shape, Value};

/// An object or an exception of the caller's language, as its [`Pickler`] wrote it in a worker.
#[derive(Debug)]
pub struct Pickled(pub Vec<u8>);

impl std::fmt::Display for Pickled {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("an exception in a worker process")
    }
}

impl std::error::Error for Pickled {}

/// Turns what only the caller's language knows into bytes.
pub trait Pickler {
    /// What a [`Value::Object`] holds.
    fn object(&self, object: &(dyn Any + Send + Sync)) -> Result<Vec<u8>>;
    /// The exception that caused `error`, if one did.
    fn cause(&self, error: &Error) -> Option<Vec<u8>>;
}

/// Words and runs of bytes, after a word with their length.
pub struct Message(Vec<u8>);

impl Message {
    pub fn new() -> Self {
        Self(vec![0; 8])
    }

    pub fn words(&mut self, words: impl IntoIterator<Item = u64>) {
        words.into_iter().for_each(|word| self.0.extend(word.to_ne_bytes()));
    }

    pub fn bytes(&mut self, bytes: &[u8]) {
        self.words([bytes.len() as u64]);
        self.0.extend(bytes);
    }

    pub fn layout(&mut self, dtype: DType, shape: &[usize]) {
        self.words([dtype as usize, shape.len()].iter().chain(shape).map(|&word| word as u64));
    }

    pub fn value(&mut self, value: &Value, pickler: &dyn Pickler) -> Result<()> {
        let pickled;
        let (tag, bytes): (u64, &[u8]) = match value {
            Value::Missing | Value::Deferred(_) => (0, &[]),
            Value::Array(array) => (1, array.bytes()),
            Value::Text(text) => (2, text.as_bytes()),
            Value::Bytes(bytes) => (3, bytes),
            Value::Json(text) => (4, text.as_bytes()),
            // Padding must be able to look into it.
            Value::Object(_) if let Some(numbers) = value.whole_numbers()? => {
                pickled = numbers.bytes().to_vec();
                (6, &pickled)
            }
            Value::Object(object) => {
                pickled = pickler.object(&**object)?;
                (5, &pickled)
            }
        };
        self.words([tag]);
        self.bytes(bytes);
        value.as_array().inspect(|array| self.layout(array.dtype(), array.shape()));
        Ok(())
    }

    pub fn error(&mut self, error: &Error, pickler: &dyn Pickler) {
        let code = error.cause().and_then(|cause| cause.downcast_ref::<io::Error>()?.raw_os_error());
        self.words([error.kind() as u64, code.unwrap_or(0) as u64]);
        self.bytes(error.message().as_bytes());
        self.bytes(error.path().map_or(&[], |path| path.as_os_str().as_bytes()));
        self.bytes(&pickler.cause(error).unwrap_or_default());
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn truncate(&mut self, len: usize) {
        self.0.truncate(len);
    }

    pub fn send(mut self, mut socket: &UnixStream) -> io::Result<()> {
        let len = self.0.len() as u64 - 8;
        self.0[..8].copy_from_slice(&len.to_ne_bytes());
        socket.write_all(&self.0)
    }
}

/// The next message's bytes.
pub fn receive(mut from: impl io::Read) -> io::Result<Vec<u8>> {
    let mut len = [0; 8];
    from.read_exact(&mut len)?;
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(u64::from_ne_bytes(len) as usize)?;
    bytes.resize(u64::from_ne_bytes(len) as usize, 0);
    from.read_exact(&mut bytes).map(|()| bytes)
}

/// Takes a [`Message`] apart, in the order in which it was made.
pub struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    pub fn word(&mut self) -> u64 {
        let (word, rest) = self.0.split_first_chunk().expect("a whole message");
        self.0 = rest;
        u64::from_ne_bytes(*word)
    }

    fn bytes(&mut self) -> &'a [u8] {
        let len = self.word() as usize;
        self.0.split_off(..len).expect("a whole message")
    }

    pub fn text(&mut self) -> String {
        String::from_utf8_lossy(self.bytes()).into_owned()
    }

    pub fn layout(&mut self) -> (DType, Shape) {
        (DType::ALL[self.word() as usize], (0..self.word()).map(|_| self.word() as usize).collect())
    }

    pub fn value(&mut self) -> Result<Value> {
        Ok(match self.word() {
            1 => {
                let (bytes, (dtype, shape)) = (self.bytes(), self.layout());
                Value::Array(Array::new(dtype, &shape, Buffer::copy_of(bytes)?)?)
            }
            2 => Value::Text(self.text()),
            3 => Value::Bytes(Buffer::copy_of(self.bytes())?.into()),
            4 => Value::Json(self.text()),
            5 => Value::Object(Arc::new(Pickled(self.bytes().to_vec()))),
            6 => {
                self.bytes().as_chunks().0.iter().map(|&own| i64::from_ne_bytes(own)).collect::<crate::Nested>().into()
            }
            _ => (self.bytes(), Value::Missing).1,
        })
    }

    pub fn error(&mut self) -> Error {
        let (kind, code) = (ErrorKind::ALL[self.word() as usize], self.word() as i32);
        let (error, path, cause) = (Error::new(kind, self.text()), self.bytes(), self.bytes());
        let error = if path.is_empty() { error } else { error.in_file(OsStr::from_bytes(path)) };
        match (cause, code) {
            ([], 0) => error,
            ([], _) => error.caused_by(io::Error::from_raw_os_error(code)),
            _ => error.caused_by(Pickled(cause.to_vec())),
        }
    }
}
