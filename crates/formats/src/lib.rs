//! Forebay's file formats. A format recognises its files, finds the bytes of each sample, and may write them; it
//! knows nothing of threads, order or pixels.

// The formats.
mod bin;
mod hdf5;
mod lmdb;
mod npy;
mod npz;
mod parquet;
mod pt;
mod safetensors;
mod tar;
mod tfrecord;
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
mod open;
mod opened;
mod options;
mod paths;
mod pickle;
mod protobuf;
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
pub use options::{Classes, Labels, Options, PerField};
pub use tensor::{Element, MemoryArray, from_arrays};
