//! Forebay's file formats. A format recognises its files, finds the bytes of each sample, and may write them; it
//! knows nothing of threads, order or pixels.

// The formats.
mod bids;
mod bin;
mod brainvision;
mod edf;
mod fif;
mod hdf5;
mod lmdb;
mod npy;
mod npz;
mod parquet;
mod pt;
mod safetensors;
mod tar;
mod tfrecord;
mod tuh;
mod tusimple;
mod zip;

// What they share.
mod archive;
mod cells;
mod column;
mod format;
mod kept;
mod labels;
mod manifest;
mod nesting;
mod open;
mod opened;
mod options;
mod paths;
mod patterns;
mod pickle;
mod protobuf;
mod recording;
mod shards;
mod stream;
mod table;
mod tensor;
mod tree;
pub mod write;

pub use format::Format;
pub use npy::parse_element;
pub use open::open;
pub use opened::{Lines, Opened, Picture};
pub use options::{Classes, Labels, Options, PerField, Planes};
pub use recording::from_signals;
pub use tensor::{Element, MemoryArray, from_arrays};
