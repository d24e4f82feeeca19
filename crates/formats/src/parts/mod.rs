//! What formats are made of.

pub mod account;
pub mod archive;
pub mod cells;
pub mod column;
pub mod features;
pub mod index_beside;
pub mod index_cache;
pub mod lines;
pub mod manifest;
pub mod members;
pub mod opened;
pub mod options;
pub mod pickled_cell;
pub mod recording;
pub mod shards;
pub mod sink;
pub mod spec;
pub mod stream;
pub mod table;
pub mod tensor;
