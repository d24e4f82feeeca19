//! Forebay's file formats, and how files become a dataset. Nothing here knows threads, order or pixels.
//!
//! Each of these modules uses only those before it.

mod wire;

mod parts;

mod formats;

mod listing;

mod layouts;

mod open;

pub use formats::{Format, write};
pub use layouts::{Classes, Label, Labels, Match, from_signals};
pub use listing::UNFINISHED;
pub use open::{Locate, Options, Origin, index, open};
pub use parts::index_cache::IndexCache;
pub use parts::opened::{EncodedField, Lines, Opened};
pub use parts::options::{PerField, Planes};
pub use parts::tensor::npy::parse_element;
pub use parts::tensor::{Element, MemoryArray, from_arrays};
pub use wire::u64s;
