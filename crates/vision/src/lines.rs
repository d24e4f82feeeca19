//! Drawing lines into a mask.

use forebay_core::random::Rng;
use forebay_core::{
    Array, Context, DType, Deferred, Error, Field, Kind, Result, Schema, Shape, Stage, Step, Value, Values,
};

use crate::codec::image_size;
use crate::geometry::Size;

/// Turns `float32` rows of (value, x, y) into a mask, in which points that follow one another with one value are
/// joined. It works on that field, and on one of encoded images whose size the mask is to take.
#[derive(Debug)]
pub struct DrawLines {
    /// The height and width where there is no image.
    pub size: Size,
    /// The thickness of a line, in pixels.
    pub thickness: f32,
}

struct Drawing {
    points: Array,
    size: Size,
    radius: f32,
}

impl Deferred for Drawing {
    fn dtype(&self) -> DType {
        DType::U8
    }

    fn shape(&self) -> Shape {
        Shape::from_slice(&[self.size.0, self.size.1])
    }

    fn render(&self, to: &mut [u8], cx: &mut Context) -> Result<()> {
        cx.timed(Stage::Steps, |_| {
            to.fill(0);
            let points: Vec<[f32; 3]> = bytemuck::pod_collect_to_vec(self.points.bytes());
            for (place, &[value, x, y]) in points.iter().enumerate() {
                let next =
                    points.get(place + 1).filter(|next| next[0] == value).map_or((x, y), |next| (next[1], next[2]));
                self.draw(((x, y), next), value as u8, to);
            }
        });
        Ok(())
    }
}

impl Drawing {
    /// Sets each pixel whose centre is within the radius of the segment.
    fn draw(&self, (from, to): ((f32, f32), (f32, f32)), value: u8, mask: &mut [u8]) {
        let (dx, dy) = (to.0 - from.0, to.1 - from.1);
        let length = (dx * dx + dy * dy).max(f32::MIN_POSITIVE);
        let around = |a: f32, b: f32, len: usize| {
            (a.min(b) - self.radius) as usize..((a.max(b) + self.radius + 1.0) as usize).min(len)
        };
        for y in around(from.1, to.1, self.size.0) {
            for x in around(from.0, to.0, self.size.1) {
                let (px, py) = (x as f32 - from.0, y as f32 - from.1);
                let along = ((px * dx + py * dy) / length).clamp(0.0, 1.0);
                if (px - along * dx).powi(2) + (py - along * dy).powi(2) <= self.radius * self.radius {
                    mask[y * self.size.1 + x] = value;
                }
            }
        }
    }
}

impl Step for DrawLines {
    fn targets(&self, _: &Schema) -> Result<Vec<usize>> {
        Err(Error::usage("name the field of lines with on=."))
    }

    fn describe(&self, fields: &mut Vec<Field>) -> Result<()> {
        let known = (fields.len() == 1).then_some(self.size).unzip();
        (fields[0].kind, fields[0].dtype, fields[0].shape) = (Kind::Mask, Some(DType::U8), vec![known.0, known.1]);
        Ok(())
    }

    fn apply(&self, _: &[Field], values: &mut Values, _: &mut Rng, cx: &mut Context) -> Result<()> {
        let size = if let Some(Value::Bytes(image)) = values.get(1) { image_size(image, cx)? } else { self.size };
        if let Value::Array(points) = std::mem::take(&mut values[0]) {
            values[0] = Value::Deferred(Box::new(Drawing { points, size, radius: self.thickness / 2.0 }));
        }
        Ok(())
    }
}
