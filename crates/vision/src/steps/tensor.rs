//! From pixels to a network's input.

use forebay_core::random::Rng;
use forebay_core::{Array, Context, DType, Error, Field, Kind, Result, Schema, Stage, Step, Value, Values};

use super::{each_image, images, require};
use crate::finish::for_channel;
use crate::lazy_image::Subject;
use crate::raster::Raster;
use crate::targets;

/// Puts channels first and scales to 0 to 1.
#[derive(Clone, Debug)]
pub struct ToTensor {
    /// `float32`, `float16`, `bfloat16`, or `uint8`, which is not scaled.
    pub dtype: DType,
}

impl Default for ToTensor {
    fn default() -> Self {
        Self { dtype: DType::F32 }
    }
}

impl Step for ToTensor {
    fn targets(&self, schema: &Schema) -> Result<Vec<usize>> {
        targets::default_fields("ToTensor", schema, false)
    }

    fn check(&self) -> Result<()> {
        let known = matches!(self.dtype, DType::F32 | DType::F16 | DType::Bf16 | DType::U8);
        require(known, "ToTensor", "dtype must be float32, float16, bfloat16 or uint8")
    }

    fn describe(&self, fields: &mut Vec<Field>) -> Result<()> {
        for field in images("ToTensor", fields)? {
            require(!field.channels_first, "ToTensor", &format!("{field} has its channels first already"))?;
            field.shape = [targets::channels(field)].into_iter().chain(field.shape.iter().copied().take(2)).collect();
            (field.dtype, field.channels_first) = (Some(self.dtype), true);
        }
        Ok(())
    }

    fn apply(&self, fields: &[Field], values: &mut Values, _: &mut Rng, cx: &mut Context) -> Result<()> {
        for (_, value) in fields.iter().zip(values.iter_mut()).filter(|(field, _)| field.kind == Kind::Image) {
            // `fields` describes the results; what comes in has its channels last.
            if let Some(subject) = Subject::take(value, &Field::new("", Kind::Image), cx)? {
                *value = subject.into_tensor(self.dtype, cx)?.into_value();
            }
        }
        Ok(())
    }
}

/// Turns masks of integers into `int64`, which PyTorch's losses take.
#[derive(Clone, Debug)]
pub struct MasksToInt64;

impl Step for MasksToInt64 {
    fn needs(&self, _: &Field) -> bool {
        false
    }

    fn targets(&self, schema: &Schema) -> Result<Vec<usize>> {
        targets::default_fields("ToDtype", schema, true)
    }

    fn describe(&self, fields: &mut Vec<Field>) -> Result<()> {
        targets::mark("ToDtype", fields)?;
        for field in fields.iter_mut().filter(|field| field.kind == Kind::Mask) {
            require(field.dtype.is_some_and(DType::is_integer), "ToDtype", &format!("{field} holds no integers"))?;
            field.dtype = Some(DType::I64);
        }
        Ok(())
    }

    fn apply(&self, fields: &[Field], values: &mut Values, _: &mut Rng, cx: &mut Context) -> Result<()> {
        for (_, value) in fields.iter().zip(values.iter_mut()).filter(|(field, _)| field.kind == Kind::Mask) {
            let Value::Array(mask) = std::mem::take(value).resolve(cx)? else { continue };
            let (dtype, elements) = (mask.dtype(), mask.bytes().chunks_exact(mask.dtype().size()));
            let wide = |own: &[u8]| match dtype {
                DType::U8 => own[0].into(),
                _ => dtype.read_integer(own).unwrap_or(0) as i64,
            };
            *value = Value::Array(Array::filled(DType::I64, mask.shape(), |to| {
                to.as_chunks_mut().0.iter_mut().zip(elements).for_each(|(to, own)| *to = wide(own).to_ne_bytes());
                Ok(())
            })?);
        }
        Ok(())
    }
}

/// Subtracts a mean and divides by a deviation, channel by channel.
#[derive(Clone, Debug)]
pub struct Normalize {
    /// One, or one for each channel.
    pub mean: Vec<f64>,
    /// One, or one for each channel.
    pub std: Vec<f64>,
}

impl Normalize {
    fn normalise(&self, raster: Raster) -> Result<Raster> {
        let frame = raster.frame;
        if !frame.dtype.is_float() {
            return Err(Error::format(format!("Normalize needs floats, not {}. Put ToTensor before it.", frame.dtype)));
        }
        raster.edited(|pixels| {
            for (channel, plane) in pixels.chunks_exact_mut(pixels.len() / frame.channels).enumerate() {
                let (mean, std) = (for_channel(&self.mean, channel), for_channel(&self.std, channel));
                let narrow = |x: f32| (x - mean as f32) / std as f32;
                if frame.dtype == DType::F32 {
                    plane.as_chunks_mut().0.iter_mut().for_each(|x| *x = narrow(f32::from_ne_bytes(*x)).to_ne_bytes());
                    continue;
                }
                for element in plane.chunks_exact_mut(frame.dtype.size()) {
                    frame
                        .dtype
                        .write_float((frame.dtype.read_float(element).unwrap_or_default() - mean) / std, element);
                }
            }
        })
    }
}

impl Step for Normalize {
    fn targets(&self, schema: &Schema) -> Result<Vec<usize>> {
        targets::default_fields("Normalize", schema, false)
    }

    fn check(&self) -> Result<()> {
        let sound = |values: &[f64]| !values.is_empty() && values.iter().all(|value| value.is_finite());
        require(
            sound(&self.mean) && sound(&self.std) && !self.std.contains(&0.0),
            "Normalize",
            "mean and std must be numbers, and no std 0",
        )
    }

    fn describe(&self, fields: &mut Vec<Field>) -> Result<()> {
        for field in images("Normalize", fields)? {
            require(
                field.dtype.is_some_and(DType::is_float),
                "Normalize",
                &format!("{field} is not float: put ToTensor() before it"),
            )?;
            let fits = |values: &[f64]| {
                values.len() == 1 || targets::channels(field).is_none_or(|count| count == values.len())
            };
            require(
                fits(&self.mean) && fits(&self.std),
                "Normalize",
                &format!("mean and std need one value for each channel of {field}"),
            )?;
        }
        Ok(())
    }

    fn apply(&self, fields: &[Field], values: &mut Values, _: &mut Rng, cx: &mut Context) -> Result<()> {
        each_image((fields, values), cx, |mut subject, cx| {
            subject.frame().check_per_channel("Normalize's mean", &self.mean)?;
            subject.frame().check_per_channel("Normalize's std", &self.std)?;
            if let Subject::Planned(image) = &mut subject
                && image.erasures.is_empty()
                && let Some(tone) = &mut image.tone
            {
                tone.norms.push((self.mean[..].into(), self.std[..].into()));
                return Ok(subject);
            }
            let raster = subject.into_raster(cx)?;
            cx.timed(Stage::Steps, |_| self.normalise(raster)).map(Subject::Raster)
        })
    }
}
