//! Image codecs and steps.
//!
//! A step does not touch pixels if it can help it: it adds to the plan of a deferred image. The plan then runs as
//! one stream of rows, from the decoder through the resampler into the sample's place in the batch.

mod codec;
mod example;
mod finish;
mod geometry;
mod lazy_image;
mod lazy_mask;
mod lines;
mod objects;
mod overlay;
mod positions;
mod raster;
mod resize;
mod sheet;
mod steps;
mod targets;
mod warp;

pub use codec::{Decode, Encode, encode_jpeg, encode_png};
pub use example::example_image;
pub use geometry::{Interpolation, PaddingMode};
pub use lines::DrawLines;
pub use objects::PlaceObjects;
pub use sheet::{contact_sheet, trace_sheet};
pub use steps::*;
pub use targets::{codecs_for, default_fields};
