//! Windows of signals, steps on them, and their biomarkers.
//!
//! Each step wraps a [`Signal`](forebay_core::signal::Signal) in another, and
//! reads only what the part that is asked for depends on. Nothing here knows a file.

mod biomarkers;
mod excerpt;
mod memo;
mod reading;
mod spans;
mod steps;
mod windows;

pub use biomarkers::{Band, Biomarker, Biomarkers, Session};
pub use excerpt::Excerpt;
pub use steps::{Montage, Prepared, SetChannels, Step, standard_positions};
pub use windows::{Cut, Cutter, Epochs, Events, Labels, Run, Windows, check_alike};
