//! Loads machine-learning data where it lies.
//!
//! ```no_run
//! use forebay::vision::{RandomResizedCrop, ToTensor};
//! use forebay::{Loader, LoaderOptions};
//!
//! let photos = forebay::open("imagenet/train")?.map(RandomResizedCrop::new((224, 224)))?.map(ToTensor::default())?;
//! let mut options = LoaderOptions::new(256);
//! options.shuffle = true;
//! for batch in &Loader::new(photos, options)? {
//!     let batch = batch?;
//!     let pixels: &[f32] = batch.array("image").and_then(|images| images.as_slice()).unwrap();
//! }
//! # Ok::<_, forebay::Error>(())
//! ```
//!
//! What this documentation shows is supported. The crates below this one, and hidden items, serve the Python package
//! and may change.

mod convert;
mod dataset;
mod loader;
mod order;

#[doc(hidden)]
pub use convert::{Conversion, Part, Writer, Written};
pub use convert::{ConvertOptions, Encoding, ShardSize, convert};
pub use dataset::{CacheOptions, Cell, Dataset, Declared, Sample, Shares, Summary, concat, mix, open, open_with};
#[doc(hidden)]
pub use dataset::{DataId, Draws, Interrupt, Together, index, open_origin, open_through};
pub use forebay_core::Context;
pub use forebay_core::random::Rng;
pub use forebay_core::storage::{Mode, StorageOptions};
pub use forebay_core::{
    Array, BatchStep, Color, DType, Error, ErrorKind, Field, Kind, Nested, Result, Schema, Stage, Step, Value, Values,
};
pub use forebay_formats::{Classes, Format, Label, Labels, Match, Options, PerField, Planes};
#[doc(hidden)]
pub use forebay_remote as remote;
#[doc(hidden)]
pub use loader::{BATCH_STRIDE, Pickled, Pickler, Planned, Processes, serve};
pub use loader::{Batch, Batches, Collate, Column, Loader, LoaderOptions, Padding, Sampler, State, Stats};

/// Steps for sound, with torchaudio's meanings.
pub mod audio {
    pub use forebay_audio::{
        AmplitudeToDb, CenterCrop, FrequencyMasking, MelSpectrogram, Mono, Normalized, Padding, RandomCrop, Resample,
        Spectrogram, TimeMasking,
    };
}

/// Steps for recordings, and the ways to cut them into windows.
pub mod signal {
    pub use forebay_core::signal::ChannelKind;
    pub use forebay_signal::{Epochs, Events, Montage, SetChannels, Step, Windows};
}

/// Steps for images, with torchvision's names and meanings.
pub mod vision {
    pub use forebay_vision::{
        CenterCrop, ColorJitter, CutMix, GaussianBlur, Grayscale, Interpolation, Letterbox, MixUp, Normalize, Pad,
        PaddingMode, RandAugment, RandomAffine, RandomApply, RandomChoice, RandomCrop, RandomErasing, RandomGrayscale,
        RandomHorizontalFlip, RandomIoUCrop, RandomPhotometricDistort, RandomResize, RandomResizedCrop, RandomRotation,
        RandomShortestSize, RandomSolarize, RandomVerticalFlip, RandomZoomOut, Resampling, Resize, Sampling,
        SanitizeBoundingBoxes, ScaleJitter, ToTensor, TrivialAugmentWide,
    };
}
