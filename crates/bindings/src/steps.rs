//! Native steps. Their arguments come in the plain form that `forebay.vision` and `forebay.signal` put them in.

use std::sync::Arc;

use forebay::vision::{self, Interpolation, PaddingMode};
use forebay::{Error, signal};
use pyo3::prelude::*;

use crate::choice::choice;
use crate::errors::OrRaise;
use crate::open::dtype;

#[pyclass(frozen, module = "forebay._native")]
pub struct Step(pub Native);

pub enum Native {
    Sample(Arc<dyn forebay_core::Step>),
    Signal(signal::Step),
    Batch(Arc<dyn forebay::BatchStep>),
}

impl Step {
    pub fn for_images(&self, taker: &str) -> forebay::Result<Arc<dyn forebay::Step>> {
        match &self.0 {
            Native::Sample(own) => Ok(own.clone()),
            Native::Signal(own) => Err(Error::usage(format!("{taker} takes steps on images, not {own:?}."))),
            Native::Batch(_) => {
                Err(Error::usage("MixUp and CutMix need a whole batch. Pass them to the loader as batch_steps=."))
            }
        }
    }

    pub fn for_batches(&self) -> forebay::Result<Arc<dyn forebay::BatchStep>> {
        match &self.0 {
            Native::Batch(own) => Ok(own.clone()),
            _ => Err(Error::usage(
                "batch_steps= takes MixUp, CutMix or a RandomChoice of those. Other steps go in map().",
            )),
        }
    }
}

type Size = (usize, usize);
type Range = (f64, f64);

pub fn step(py: Python<'_>, step: impl forebay_core::Step + 'static) -> PyResult<Step> {
    step.check().or_raise(py)?;
    Ok(Step(Native::Sample(Arc::new(step))))
}

fn signal_step(py: Python<'_>, step: signal::Step) -> PyResult<Step> {
    step.check().or_raise(py)?;
    Ok(Step(Native::Signal(step)))
}

fn interpolation(py: Python<'_>, name: &str) -> PyResult<Interpolation> {
    use Interpolation::{Bicubic, Bilinear, Box, Hamming, Lanczos, Nearest};
    let smooth =
        [("bilinear", Bilinear), ("bicubic", Bicubic), ("box", Box), ("hamming", Hamming), ("lanczos", Lanczos)];
    choice("interpolation", name, &[&[("nearest", Nearest), ("nearest-exact", Nearest)], &smooth[..]].concat())
        .or_raise(py)
}

fn padding_mode(py: Python<'_>, name: &str) -> PyResult<PaddingMode> {
    use PaddingMode::{Constant, Edge, Reflect, Symmetric};
    let modes = [("constant", Constant), ("edge", Edge), ("reflect", Reflect), ("symmetric", Symmetric)];
    choice("padding_mode", name, &modes).or_raise(py)
}

/// Metres, by the name of a channel.
type Positions = Vec<(String, [f64; 3])>;

/// For images, and for masks.
type Fill = (Vec<f64>, f64);

/// The name of an interpolation, and the fill.
type Sampling = (String, Fill);

fn sampled(py: Python<'_>, (filter, (fill, mask_fill)): Sampling) -> PyResult<vision::Sampling> {
    Ok(vision::Sampling { interpolation: interpolation(py, &filter)?, fill, mask_fill })
}

/// The name of an interpolation, `antialias` and `mask_corners`.
type Resampling = (String, bool, bool);

fn resampled(py: Python<'_>, (filter, antialias, mask_corners): Resampling) -> PyResult<vision::Resampling> {
    Ok(vision::Resampling { interpolation: interpolation(py, &filter)?, antialias, mask_corners })
}

#[pymethods]
impl Step {
    #[staticmethod]
    fn pad(py: Python<'_>, padding: [usize; 4], fill: Fill, mode: &str) -> PyResult<Self> {
        step(py, vision::Pad { padding, fill: fill.0, mask_fill: fill.1, padding_mode: padding_mode(py, mode)? })
    }

    #[staticmethod]
    fn random_zoom_out(py: Python<'_>, fill: Fill, side_range: Range, p: f64) -> PyResult<Self> {
        let mut zoom = vision::RandomZoomOut::default();
        ((zoom.fill, zoom.mask_fill), zoom.side_range, zoom.p) = (fill, side_range, p);
        step(py, zoom)
    }

    #[staticmethod]
    fn random_iou_crop(py: Python<'_>, scale: Range, ratio: Range, options: Vec<f64>, trials: usize) -> PyResult<Self> {
        let mut crop = vision::RandomIoUCrop::default();
        (crop.scale, crop.ratio, crop.sampler_options, crop.trials) = (scale, ratio, options, trials);
        step(py, crop)
    }

    #[staticmethod]
    fn sanitize_bounding_boxes(py: Python<'_>, min_size: f64, min_area: f64) -> PyResult<Self> {
        step(py, vision::SanitizeBoundingBoxes { min_size, min_area })
    }

    #[staticmethod]
    fn scale_jitter(py: Python<'_>, target_size: Size, scale_range: Range, how: Resampling) -> PyResult<Self> {
        step(py, vision::ScaleJitter { target_size, scale_range, resampling: resampled(py, how)? })
    }

    #[staticmethod]
    fn random_resize(py: Python<'_>, min_size: usize, max_size: usize, how: Resampling) -> PyResult<Self> {
        step(py, vision::RandomResize { min_size, max_size, resampling: resampled(py, how)? })
    }

    #[staticmethod]
    fn random_shortest_size(
        py: Python<'_>,
        min_size: Vec<usize>,
        max_size: Option<usize>,
        how: Resampling,
    ) -> PyResult<Self> {
        step(py, vision::RandomShortestSize { min_size, max_size, resampling: resampled(py, how)? })
    }

    #[staticmethod]
    fn letterbox(py: Python<'_>, size: Size, fill: Fill, how: Resampling) -> PyResult<Self> {
        let mut letterbox = vision::Letterbox::new(size);
        ((letterbox.fill, letterbox.mask_fill), letterbox.resampling) = (fill, resampled(py, how)?);
        step(py, letterbox)
    }

    #[staticmethod]
    fn random_solarize(py: Python<'_>, threshold: f64, p: f64) -> PyResult<Self> {
        step(py, vision::RandomSolarize { threshold, p })
    }

    #[staticmethod]
    fn random_photometric_distort(py: Python<'_>, ranges: [Range; 4], p: f64) -> PyResult<Self> {
        let [brightness, contrast, saturation, hue] = ranges.map(Some);
        step(
            py,
            vision::RandomPhotometricDistort {
                jitter: vision::ColorJitter { brightness, contrast, saturation, hue },
                p,
            },
        )
    }

    #[staticmethod]
    fn masks_to_int64(py: Python<'_>) -> PyResult<Self> {
        step(py, forebay_vision::MasksToInt64)
    }

    #[staticmethod]
    fn mix(cuts: bool, alpha: f64, num_classes: Option<usize>) -> Self {
        Self(Native::Batch(match cuts {
            true => Arc::new(vision::CutMix { alpha, num_classes }),
            false => Arc::new(vision::MixUp { alpha, num_classes }),
        }))
    }

    #[staticmethod]
    fn random_choice(py: Python<'_>, steps: Vec<PyRef<'_, Self>>, p: Vec<f64>) -> PyResult<Self> {
        if let Ok(all) = steps.iter().map(|own| own.for_batches()).collect() {
            return Ok(Self(Native::Batch(Arc::new(vision::RandomChoice::new(all, p).or_raise(py)?))));
        }
        let all = steps.iter().map(|own| own.for_images("RandomChoice")).collect::<Result<_, _>>();
        step(py, all.and_then(|all| vision::RandomChoice::new(all, p)).or_raise(py)?)
    }

    #[staticmethod]
    fn random_rotation(
        py: Python<'_>,
        degrees: Range,
        expand: bool,
        center: Option<Range>,
        sampling: Sampling,
    ) -> PyResult<Self> {
        let mut turn = vision::RandomRotation::default();
        (turn.degrees, turn.expand, turn.center, turn.sampling) = (degrees, expand, center, sampled(py, sampling)?);
        step(py, turn)
    }

    #[staticmethod]
    fn random_affine(
        py: Python<'_>,
        degrees: Range,
        translate: Range,
        scale: Option<Range>,
        shear: [Range; 2],
        center: Option<Range>,
        sampling: Sampling,
    ) -> PyResult<Self> {
        let mut change = vision::RandomAffine::default();
        (change.degrees, change.translate, change.scale, change.shear) = (degrees, translate, scale, shear);
        (change.center, change.sampling) = (center, sampled(py, sampling)?);
        step(py, change)
    }

    #[staticmethod]
    fn gaussian_blur(py: Python<'_>, kernel_size: Size, sigma: Range) -> PyResult<Self> {
        step(py, vision::GaussianBlur { kernel_size, sigma })
    }

    #[staticmethod]
    fn random_grayscale(py: Python<'_>, p: f64) -> PyResult<Self> {
        step(py, vision::RandomGrayscale { p })
    }

    #[staticmethod]
    fn random_apply(py: Python<'_>, steps: Vec<PyRef<'_, Self>>, p: f64) -> PyResult<Self> {
        let add =
            |all: vision::RandomApply, own: &PyRef<Self>| own.for_images("RandomApply").map(|own| all.then_shared(own));
        step(py, steps.iter().try_fold(vision::RandomApply::new(p), add).or_raise(py)?)
    }

    #[staticmethod]
    fn rand_augment(
        py: Python<'_>,
        num_ops: usize,
        magnitude: usize,
        bins: usize,
        sampling: Sampling,
    ) -> PyResult<Self> {
        step(py, vision::RandAugment { num_ops, magnitude, num_magnitude_bins: bins, sampling: sampled(py, sampling)? })
    }

    #[staticmethod]
    fn trivial_augment_wide(py: Python<'_>, bins: usize, sampling: Sampling) -> PyResult<Self> {
        step(py, vision::TrivialAugmentWide { num_magnitude_bins: bins, sampling: sampled(py, sampling)? })
    }

    #[staticmethod]
    fn resize(
        py: Python<'_>,
        size: Vec<usize>,
        max_size: Option<usize>,
        filter: &str,
        antialias: bool,
        mask_corners: bool,
    ) -> PyResult<Self> {
        let mut resize = match (&size[..], max_size) {
            (&[side], _) => vision::Resize::shorter_side(side, max_size),
            (&[height, width], None) => vision::Resize::exactly((height, width)),
            _ => {
                return Err(Error::usage("Resize takes (height, width), or one size and maybe max_size.")).or_raise(py);
            }
        };
        (resize.interpolation, resize.antialias, resize.mask_corners) =
            (interpolation(py, filter)?, antialias, mask_corners);
        step(py, resize)
    }

    #[staticmethod]
    fn center_crop(py: Python<'_>, size: Size) -> PyResult<Self> {
        step(py, vision::CenterCrop { size })
    }

    #[staticmethod]
    fn random_crop(
        py: Python<'_>,
        size: Size,
        padding: [usize; 4],
        if_needed: bool,
        fill: Fill,
        mode: &str,
    ) -> PyResult<Self> {
        let mut crop = vision::RandomCrop::new(size);
        (crop.padding, crop.pad_if_needed, (crop.fill, crop.mask_fill)) = (padding, if_needed, fill);
        crop.padding_mode = padding_mode(py, mode)?;
        step(py, crop)
    }

    #[staticmethod]
    fn random_resized_crop(
        py: Python<'_>,
        size: Size,
        scale: Range,
        ratio: Range,
        filter: &str,
        antialias: bool,
        mask_corners: bool,
    ) -> PyResult<Self> {
        let mut crop = vision::RandomResizedCrop::new(size);
        (crop.scale, crop.ratio, crop.interpolation, crop.antialias) =
            (scale, ratio, interpolation(py, filter)?, antialias);
        crop.mask_corners = mask_corners;
        step(py, crop)
    }

    #[staticmethod]
    fn flip(py: Python<'_>, horizontal: bool, p: f64) -> PyResult<Self> {
        if horizontal {
            step(py, vision::RandomHorizontalFlip { p })
        } else {
            step(py, vision::RandomVerticalFlip { p })
        }
    }

    #[staticmethod]
    fn color_jitter(
        py: Python<'_>,
        brightness: Option<Range>,
        contrast: Option<Range>,
        saturation: Option<Range>,
        hue: Option<Range>,
    ) -> PyResult<Self> {
        step(py, vision::ColorJitter { brightness, contrast, saturation, hue })
    }

    #[staticmethod]
    fn grayscale(py: Python<'_>, num_output_channels: usize) -> PyResult<Self> {
        step(py, vision::Grayscale { num_output_channels })
    }

    #[staticmethod]
    fn random_erasing(py: Python<'_>, p: f64, scale: Range, ratio: Range, value: Option<Vec<f64>>) -> PyResult<Self> {
        let mut erasing = vision::RandomErasing::default();
        (erasing.p, erasing.scale, erasing.ratio, erasing.value) = (p, scale, ratio, value);
        step(py, erasing)
    }

    #[staticmethod]
    fn to_tensor(py: Python<'_>, name: &str) -> PyResult<Self> {
        step(py, vision::ToTensor { dtype: dtype(name).or_raise(py)? })
    }

    #[staticmethod]
    fn normalize(py: Python<'_>, mean: Vec<f64>, std: Vec<f64>) -> PyResult<Self> {
        step(py, vision::Normalize { mean, std })
    }

    #[staticmethod]
    fn pick(py: Python<'_>, channels: Vec<String>, may_lack: bool) -> PyResult<Self> {
        signal_step(py, if may_lack { signal::Step::PickOrZeros(channels) } else { signal::Step::Pick(channels) })
    }

    #[staticmethod]
    fn pick_types(py: Python<'_>, types: Vec<String>) -> PyResult<Self> {
        let kinds = types.iter().map(|name| signal::ChannelKind::parse(name)).collect::<Result<_, _>>();
        signal_step(py, signal::Step::PickTypes(kinds.or_raise(py)?))
    }

    /// `montage` is whether to use the standard one, and otherwise any positions.
    #[staticmethod]
    fn set_channels(
        py: Python<'_>,
        types: Vec<(String, String)>,
        bads: Vec<String>,
        rename: Vec<(String, String)>,
        montage: (bool, Option<Positions>),
    ) -> PyResult<Self> {
        let typed = |(name, kind): (String, String)| signal::ChannelKind::parse(&kind).map(|kind| (name, kind));
        let mut changes = signal::SetChannels::default();
        changes.types = types.into_iter().map(typed).collect::<Result<_, _>>().or_raise(py)?;
        changes.montage = montage.0.then_some(signal::Montage::Standard).or(montage.1.map(signal::Montage::Given));
        (changes.bads, changes.rename) = (bads, rename);
        signal_step(py, signal::Step::SetChannels(changes))
    }

    #[staticmethod]
    fn interpolate(py: Python<'_>) -> PyResult<Self> {
        signal_step(py, signal::Step::Interpolate)
    }

    #[staticmethod]
    fn bipolar(py: Python<'_>, pairs: Vec<(String, String)>) -> PyResult<Self> {
        signal_step(py, signal::Step::Bipolar(pairs))
    }

    #[staticmethod]
    fn reference(py: Python<'_>, channels: Vec<String>) -> PyResult<Self> {
        signal_step(py, signal::Step::Reference(channels))
    }

    #[staticmethod]
    fn filter(py: Python<'_>, low: Option<f64>, high: Option<f64>) -> PyResult<Self> {
        signal_step(py, signal::Step::Filter(low, high))
    }

    #[staticmethod]
    fn notch(py: Python<'_>, freqs: Vec<f64>) -> PyResult<Self> {
        signal_step(py, signal::Step::Notch(freqs))
    }

    #[staticmethod]
    fn resample(py: Python<'_>, sfreq: f64) -> PyResult<Self> {
        signal_step(py, signal::Step::Resample(sfreq))
    }

    #[staticmethod]
    fn scale(py: Python<'_>, factor: f64) -> PyResult<Self> {
        signal_step(py, signal::Step::Scale(factor))
    }

    #[staticmethod]
    fn clip(py: Python<'_>, low: f64, high: f64) -> PyResult<Self> {
        signal_step(py, signal::Step::Clip(low, high))
    }

    #[staticmethod]
    fn standardize(py: Python<'_>) -> PyResult<Self> {
        signal_step(py, signal::Step::Standardize)
    }

    #[staticmethod]
    fn moving_standardize(py: Python<'_>, factor: f64, init_block_size: u64, eps: f64) -> PyResult<Self> {
        signal_step(py, signal::Step::MovingStandardize { factor, init_block_size, eps })
    }
}
