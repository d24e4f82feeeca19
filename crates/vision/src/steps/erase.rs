//! Erasing.

use forebay_core::random::{Key, Rng};
use forebay_core::{Context, Field, Result, Schema, Stage, Step, Values};

use super::resize::{draw_place, draw_sides};
use super::{check_probability, check_range, each_image, images, require};
use crate::lazy_image::Subject;
use crate::raster::Erasure;
use crate::targets;

/// Paints over a random rectangle.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RandomErasing {
    /// The probability of erasing.
    pub p: f64,
    /// The range of the rectangle's share of the area.
    pub scale: (f64, f64),
    /// The range of its height over its width.
    pub ratio: (f64, f64),
    /// The paint: one value, or one for each channel. `None` is noise: normal for floats, uniform for integers.
    pub value: Option<Vec<f64>>,
}

impl Default for RandomErasing {
    fn default() -> Self {
        Self { p: 0.5, scale: (0.02, 0.33), ratio: (0.3, 3.3), value: Some(vec![0.0]) }
    }
}

impl Step for RandomErasing {
    fn is_random(&self) -> bool {
        true
    }

    fn targets(&self, schema: &Schema) -> Result<Vec<usize>> {
        targets::default_fields("RandomErasing", schema, false)
    }

    fn check(&self) -> Result<()> {
        check_probability("RandomErasing", self.p)?;
        check_range("RandomErasing", "scale", self.scale, 0.0)?;
        check_range("RandomErasing", "ratio", self.ratio, f64::MIN_POSITIVE)?;
        require(self.scale.1 <= 1.0, "RandomErasing", "scale must be at most 1")?;
        require(self.value.as_ref().is_none_or(|value| !value.is_empty()), "RandomErasing", "value needs a number")
    }

    fn describe(&self, fields: &mut Vec<Field>) -> Result<()> {
        images("RandomErasing", fields).map(drop)
    }

    fn apply(&self, fields: &[Field], values: &mut Values, rng: &mut Rng, cx: &mut Context) -> Result<()> {
        if rng.unit() >= self.p {
            return Ok(());
        }
        each_image((fields, values), cx, |subject, cx| {
            let (frame, mut rng) = (subject.frame(), rng.clone());
            let mut tries = (0..10).map(|_| draw_sides(frame.size.0 * frame.size.1, self.scale, self.ratio, &mut rng));
            let Some(size) = tries.find(|size| size.0 < frame.size.0 && size.1 < frame.size.1) else {
                return Ok(subject);
            };
            frame.check_per_channel("RandomErasing's value", self.value.as_deref().unwrap_or(&[0.0]))?;
            let rect = draw_place(frame.size, size, &mut rng);
            let erasure = Erasure { rect, paint: self.value.as_deref().map(Into::into).ok_or(Key::new(rng.bits())) };
            match subject {
                Subject::Planned(mut image) => {
                    image.erasures.push(erasure);
                    Ok(Subject::Planned(image))
                }
                Subject::Raster(raster) => {
                    raster.check_numeric()?;
                    cx.timed(Stage::Steps, |_| raster.edited(|pixels| erasure.apply(&frame, pixels)))
                        .map(Subject::Raster)
                }
            }
        })
    }
}
