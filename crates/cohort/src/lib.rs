//! Values of many subjects, viewed and reduced without a copy, and statistics that read them block by block.
//! Axes and positions are numbers here; their labels belong to the caller.

mod blocks;
mod stats;
mod values;

pub use stats::{Clustering, Correction, Design, Outcome, Question, Test, run};
pub use values::{Part, Reduction, Values};
