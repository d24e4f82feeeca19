//! Sound: its codecs, and steps with torchaudio's meanings. Nothing here knows files.
//!
//! A sound passes from step to step unread. So a crop that comes last still decodes only what it needs.

mod codec;
mod sound;
mod steps;

pub use steps::{
    AmplitudeToDb, CenterCrop, Decode, FrequencyMasking, MelSpectrogram, Mono, Normalized, Padding, RandomCrop,
    ReadRate, Resample, Spectrogram, TimeMasking,
};
