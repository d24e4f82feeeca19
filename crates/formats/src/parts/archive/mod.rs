//! The members of ZIP and TAR files.

mod extraction;
mod listing;
mod shard;

pub use extraction::{Extracted, extract};
pub use listing::{Entry, Listing};
pub use shard::Shard;
