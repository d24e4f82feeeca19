//! The one error type. A message says what is wrong and what to do; the file and the sample are added on the way up.

use std::fmt::{self, Display};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// The result of anything in Forebay that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

type Cause = dyn std::error::Error + Send + Sync;

/// The kinds of failure that a caller may want to tell apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A source is damaged, unknown or ambiguous.
    Format,
    /// One sample cannot be read.
    Sample,
    /// Arrays that must agree in shape or type do not.
    Shape,
    /// A safety limit was passed.
    Limit,
    /// A path does not exist.
    NotFound,
    /// A destination is taken.
    Exists,
    /// The operating system refused.
    Io,
    /// A disk or a store failed, also when asked again. It says nothing of the data, so no sample is skipped for it.
    Unavailable,
    /// Forebay or one of its libraries panicked. No sample is skipped for that either.
    Bug,
    /// An index is out of range.
    Index,
    /// No field has that name.
    Field,
    /// The arguments make no sense.
    Usage,
    /// The caller's own code failed; [`Error::cause`] is what it raised.
    Callable,
    /// The caller asked to stop; [`Error::cause`] may say how.
    Interrupted,
    /// A worker process ended or took too long.
    Worker,
}

impl ErrorKind {
    /// Every kind, in the order of their discriminants.
    pub const ALL: [Self; 15] = {
        use ErrorKind::*;
        [
            Format,
            Sample,
            Shape,
            Limit,
            NotFound,
            Exists,
            Io,
            Unavailable,
            Bug,
            Index,
            Field,
            Usage,
            Callable,
            Interrupted,
            Worker,
        ]
    };
}

#[derive(Clone, Debug)]
struct Details {
    kind: ErrorKind,
    message: String,
    path: Option<PathBuf>,
    index: Option<u64>,
    cause: Option<Arc<Cause>>,
}

/// A failure, with the file and the sample where they are known.
#[derive(Clone, Debug)]
pub struct Error(Box<Details>);

impl Error {
    /// An error of any kind.
    #[cold]
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Box::new(Details { kind, message: printable(message.into()), path: None, index: None, cause: None }))
    }

    /// An [`ErrorKind::Format`] error.
    pub fn format(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Format, message)
    }

    /// An [`ErrorKind::Shape`] error.
    pub fn shape(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Shape, message)
    }

    /// An [`ErrorKind::Usage`] error.
    pub fn usage(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Usage, message)
    }

    /// A file whose bytes contradict its format.
    pub fn damaged(what: impl Display) -> Self {
        Self::format(format!("{what}. The file is damaged or incomplete: restore it from its source."))
    }

    /// What the operating system said about `path`. A disk's failure also fails the [`guarded`](crate::guarded) work
    /// around it, whatever becomes of this value.
    pub fn io(error: impl Into<io::Error>, path: &Path) -> Self {
        let error = match error.into().downcast::<Self>() {
            Ok(own) => return crate::guard::noted(own.in_file(path)),
            Err(error) => error,
        };
        let (kind, message) = match error.kind() {
            io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => {
                (ErrorKind::NotFound, "no such file or folder. Check the path.".to_owned())
            }
            _ if error.raw_os_error() == Some(libc::EMFILE) => {
                (ErrorKind::Unavailable, format!("cannot be opened: {error}. Raise the limit with \"ulimit -n\"."))
            }
            _ if is_store_failure(&error) => {
                (ErrorKind::Unavailable, format!("cannot be read: {error}. Check its disk, and try again."))
            }
            _ => (ErrorKind::Io, format!("cannot be read: {error}. Check the file and its permissions.")),
        };
        crate::guard::noted(Self::new(kind, message).caused_by(error).in_file(path))
    }

    /// What the operating system said to writing `path`.
    pub fn unwritable(error: impl Into<io::Error>, path: &Path) -> Self {
        let error = match error.into().downcast::<Self>() {
            Ok(own) => return own.in_file(path),
            Err(error) => error,
        };
        let message = format!("cannot be written: {error}. Check the folder, its permissions and its free space.");
        Self::new(ErrorKind::Io, message).caused_by(error).in_file(path)
    }

    /// Says where in the file it is, such as in which record or field.
    #[must_use]
    pub fn at(mut self, place: impl Display) -> Self {
        self.0.message = printable(format!("{place}: {}", self.0.message));
        self
    }

    /// Keeps the error that led to this one.
    #[must_use]
    pub fn caused_by(mut self, cause: impl std::error::Error + Send + Sync + 'static) -> Self {
        self.0.cause = Some(Arc::new(cause));
        self
    }

    /// Names the file, unless a more exact one is named already.
    #[must_use]
    pub fn in_file(mut self, path: impl AsRef<Path>) -> Self {
        self.0.path.get_or_insert_with(|| path.as_ref().to_owned());
        self
    }

    /// Makes this the failure of sample `index`, which lies in `path`.
    #[must_use]
    pub fn in_sample(mut self, index: u64, path: Option<PathBuf>) -> Self {
        use ErrorKind::{Format, Io, NotFound};
        if matches!(self.0.kind, Format | Io | NotFound) {
            self.0.kind = ErrorKind::Sample;
        }
        self.0.index = Some(index);
        self.0.path = self.0.path.take().or(path);
        self
    }

    /// Adds a sentence of advice.
    #[must_use]
    pub fn advise(mut self, advice: &str) -> Self {
        let (text, calls) = self.0.message.split_at(self.0.message.find(CALL).unwrap_or(self.0.message.len()));
        self.0.message = printable(if advice.starts_with(CALL) {
            format!("{text}{calls}{advice}")
        } else {
            format!("{text} {advice}{calls}")
        });
        self
    }

    /// Rewrites each call of `fb.open` that the message offers, given the text after its opening bracket.
    #[must_use]
    pub fn with_calls(mut self, rewrite: impl Fn(&str) -> String) -> Self {
        let mut parts = self.0.message.split(CALL);
        let first = parts.next().unwrap_or_default().to_owned();
        self.0.message = printable(parts.fold(first, |message, call| message + CALL + &rewrite(call)));
        self
    }

    /// What kind of failure this is.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The cause and the remedy, without the place.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// The file at fault.
    pub fn path(&self) -> Option<&Path> {
        self.0.path.as_deref()
    }

    /// The sample at fault.
    pub fn index(&self) -> Option<u64> {
        self.0.index
    }

    /// The error that led to this one.
    pub fn cause(&self) -> Option<&Cause> {
        self.0.cause.as_deref()
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.path().map(|path| printable(path.display().to_string())), self.index()) {
            (Some(path), Some(index)) => write!(f, "{path} (sample {index}): ")?,
            (Some(path), None) => write!(f, "{path}: ")?,
            (None, Some(index)) => write!(f, "sample {index}: ")?,
            (None, None) => {}
        }
        f.write_str(self.message())
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.cause().map(|cause| cause as _)
    }
}

/// Whether `error` comes from the store or the system, and is no fact about the file, as a missing permission is.
pub fn is_store_failure(error: &io::Error) -> bool {
    use libc::{EACCES, EINVAL, EISDIR, ELOOP, ENAMETOOLONG, ENOENT, ENOTDIR, EPERM, ESPIPE};
    let of_file = [ENOENT, ENOTDIR, EISDIR, EACCES, EPERM, ELOOP, ENAMETOOLONG, EINVAL, ESPIPE];
    error.raw_os_error().map_or(error.kind() == io::ErrorKind::TimedOut, |code| !of_file.contains(&code))
}

/// What a call that a message offers begins with.
const CALL: &str = "\n  fb.open(";

/// A message with escapes for whatever a terminal would obey. A line break stays only before a call that it offers.
pub fn printable(message: String) -> String {
    let steers = |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202E}' | '\u{2066}'..='\u{2069}');
    if !message.contains(steers) {
        return message;
    }
    let mut shown = String::with_capacity(message.len());
    for (at, c) in message.char_indices() {
        if steers(c) && !message[at..].starts_with(CALL) {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    shown
}

/// Joins the first `most` items for a message, and counts the rest.
pub fn listed<T: Display>(items: impl IntoIterator<Item = T>, most: usize) -> String {
    let mut items = items.into_iter();
    let shown = items.by_ref().take(most).map(|item| item.to_string()).collect::<Vec<_>>().join(", ");
    match items.count() {
        0 => shown,
        rest => format!("{shown} and {rest} more"),
    }
}
