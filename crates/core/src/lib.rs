//! What all of Forebay shares: values and their schema, errors, limits, storage, and the [`Source`], [`Output`] and
//! [`Step`] traits. Nothing here knows a file format.

mod buffer;
mod codec;
mod context;
mod dtype;
mod error;
pub mod fork;
pub mod limits;
pub mod parallel;
pub mod random;
mod schema;
mod source;
mod step;
pub mod storage;
mod value;

pub use buffer::{Buffer, BufferPool};
pub use codec::Codec;
pub use context::{Context, Crew, Desks, Stage, StageTimes};
pub use dtype::DType;
pub use error::{Error, ErrorKind, Result, listed};
pub use schema::{Color, Field, Kind, Schema};
pub use source::{Collector, Output, Source};
pub use step::Step;
pub use value::{Array, Bytes, Deferred, Shape, Value, byte_len, show_shape};
