//! What all of Forebay shares: values and their schema, errors, limits, storage, and the [`Source`], [`Output`] and
//! [`Step`] traits. Nothing here knows a file format.

mod buffer;
mod codec;
mod context;
mod dtype;
mod error;
mod fingerprint;
pub mod fork;
mod guard;
pub mod kinds;
pub mod limits;
mod nested;
pub mod objects;
mod pages;
pub mod parallel;
pub mod random;
mod schema;
pub mod signal;
mod source;
mod spans;
mod step;
pub mod storage;
mod value;
pub mod words;

pub use buffer::{Buffer, BufferPool};
pub use codec::Codec;
pub use context::{Context, Helpers, Reason, ScratchPool, Stage, StageTimes};
pub use dtype::DType;
pub use error::{Error, ErrorKind, Result, is_store_failure, listed, printable};
pub use fingerprint::{Fingerprint, checksum, digest};
pub use guard::{guarded, optional};
pub use nested::{Foreign, Nested, nested_number, pack_object, unpack_object};
pub use pages::{Address, MOST_SHARED};
pub use schema::{Color, Field, Kind, Schema};
pub use source::{Blob, Block, Collector, CompressedSize, Joined, Output, Renumbered, Selected, Slots, Source, gather};
pub use spans::Spans;
pub use step::{BatchStep, Step, Values};
pub use value::{Array, Bytes, Deferred, Shape, Value, byte_len, show_shape};
