//! Forebay's file formats. A format recognises its files and finds the bytes of each sample; it knows nothing of
//! threads, order or pixels.

mod bin;
mod column;
mod format;
mod labels;
mod npy;
mod npz;
mod open;
mod options;
mod paths;
mod pickle;
mod pictures;
mod pt;
mod safetensors;
mod tensor;
mod tree;
mod zip_index;

pub use format::Format;
pub use npy::parse_element;
pub use open::{Opened, open};
pub use options::{Classes, Labels, Options, PerField};
pub use tensor::{Element, MemoryArray, from_arrays};
