//! From annotations to the boxes, keypoints and masks of an image.

mod outlines;

use std::sync::Arc;

use forebay_core::objects::{Object, Objects, Outline};
use forebay_core::random::Rng;
use forebay_core::{
    Array, Context, DType, Deferred, Error, Field, Kind, Result, Schema, Shape, Stage, Step, Value, Values, limits,
};

use crate::codec::{decode_as_stored, image_size, orientation};
use crate::geometry::Size;

/// Turns the [`Objects`] in its first field into boxes, and fills the keypoints and masks after it. A field of masks
/// comes as any value if outlines are to be drawn, or as an image file in which each object has its number from 1.
/// A field of bytes is the image, which gives the size.
#[derive(Debug)]
pub struct PlaceObjects;

/// The image as those saw it who marked the objects.
#[derive(Clone, Copy)]
struct Canvas {
    size: Size,
    /// How EXIF had turned it for them.
    orientation: u8,
    /// The pixels in one unit of x and of y.
    unit: (f64, f64),
}

impl Canvas {
    fn new(objects: &Objects, stored: Option<(Size, u8)>) -> std::result::Result<Self, String> {
        let (size, orientation) = match (stored, objects.size) {
            (None, None) => return Err("it gives no size, so the image must be among fields=".to_owned()),
            (None, Some(size)) => (size, 1),
            (Some((size, _)), told) if !objects.are_shares && told.is_none_or(|told| told == size) => (size, 1),
            (Some((size, orientation @ 5..)), told) if told.is_none_or(|told| told == (size.1, size.0)) => {
                ((size.1, size.0), orientation)
            }
            (Some(stored), None) => stored,
            (Some(((height, width), _)), Some(told)) => {
                return Err(format!("it gives the size {}x{} to an image of {width}x{height}", told.1, told.0));
            }
        };
        let unit = if objects.are_shares { (size.1 as f64, size.0 as f64) } else { (1.0, 1.0) };
        Ok(Self { size, orientation, unit })
    }

    fn stored_size(&self) -> Size {
        if self.orientation >= 5 { (self.size.1, self.size.0) } else { self.size }
    }

    /// Where a point lies among the stored pixels. Mirroring is about their edges, or with an `inset` of 1 their indices.
    fn stored(&self, (x, y): (f64, f64), inset: f64) -> (f64, f64) {
        let x = if matches!(self.orientation, 2 | 3 | 6 | 7) { self.size.1 as f64 - inset - x } else { x };
        let y = if matches!(self.orientation, 3 | 4 | 7 | 8) { self.size.0 as f64 - inset - y } else { y };
        if self.orientation >= 5 { (y, x) } else { (x, y) }
    }

    fn pixels(&self, x: f64, y: f64) -> (f64, f64) {
        (x * self.unit.0, y * self.unit.1)
    }

    fn corners(&self, [x1, y1, x2, y2]: [f64; 4]) -> [f32; 4] {
        let [a, b] = [self.pixels(x1, y1), self.pixels(x2, y2)].map(|corner| self.stored(corner, 0.0));
        [a.0.min(b.0), a.1.min(b.1), a.0.max(b.0), a.1.max(b.1)].map(|side| side as f32)
    }

    fn fault(&self, Object { entry, corners, outline, .. }: &Object) -> Option<String> {
        let ((x1, y1), (x2, y2)) = (self.pixels(corners[0], corners[1]), self.pixels(corners[2], corners[3]));
        let (height, width) = self.size;
        let misses =
            |low: f64, high: f64, len: usize| (high <= 0.0 && low < 0.0) || (low >= len as f64 && high > len as f64);
        // Tracing takes time for each pixel of an edge.
        let reach = 4.0 * height.max(width) as f64 + 1024.0;
        let is_near = |&[x, y]: &[f64; 2]| (x * self.unit.0).abs() <= reach && (y * self.unit.1).abs() <= reach;
        let fault = match outline {
            _ if !(x1 <= x2 && y1 <= y2 && ((x2 - x1 + y2 - y1) as f32).is_finite()) => {
                "has a box of no possible size".to_owned()
            }
            _ if misses(x1, x2, width) || misses(y1, y2, height) => {
                format!("lies outside its image of {width}x{height}")
            }
            Outline::Polygons(all) if !all.iter().flat_map(|own| own.as_chunks().0).all(is_near) => {
                format!("has a polygon far outside its image of {width}x{height}")
            }
            Outline::Runs(_, size) if *size != self.size => {
                format!("has a mask of {}x{} for an image of {width}x{height}", size.1, size.0)
            }
            _ => return None,
        };
        Some(format!("{entry} {fault}"))
    }
}

/// The index that a pixel is, or has in VOC's palette. That deals the bits out to red, green and blue, from the top.
fn number_of(pixel: &[u8]) -> Option<u8> {
    let &[red, green, blue, ..] = pixel else { return Some(pixel[0]) };
    let bit = |bit: usize| (pixel[bit % 3] >> (7 - bit / 3) & 1) << bit;
    ((red | green) & 31 == 0 && blue & 63 == 0).then(|| (0..8).map(bit).sum())
}

/// A plane for each object.
struct Masks {
    objects: Arc<Objects>,
    canvas: Canvas,
    /// An image file, in which each object has its number.
    numbered: Option<forebay_core::Bytes>,
}

impl Deferred for Masks {
    fn dtype(&self) -> DType {
        DType::U8
    }

    fn shape(&self) -> Shape {
        let (height, width) = self.canvas.stored_size();
        Shape::from_slice(&[self.objects.all.len(), height, width])
    }

    fn render(&self, to: &mut [u8], cx: &mut Context) -> Result<()> {
        let (canvas, (height, width)) = (self.canvas, self.canvas.stored_size());
        if let Some(file) = &self.numbered {
            let pixels = decode_as_stored(file, cx)?;
            if (pixels.dtype(), &pixels.shape()[..2]) != (DType::U8, &[height, width]) {
                let advice = "Save it as large as the image, in 8 bits.";
                return Err(Error::format(format!("the mask of its objects is {pixels:?}. {advice}")));
            }
            let numbers = pixels.bytes().chunks_exact(pixels.bytes().len() / (height * width)).map(number_of);
            let numbers = numbers.collect::<Option<Vec<_>>>().ok_or_else(|| {
                Error::format("the mask of its objects has other colours than VOC's. Save it with a palette.")
            })?;
            for (plane, number) in to.chunks_exact_mut(height * width).zip(1..) {
                plane.iter_mut().zip(&numbers).for_each(|(to, &own)| *to = u8::from(usize::from(own) == number));
            }
            return Ok(());
        }
        cx.timed(Stage::Decode, |_| {
            to.fill(0);
            for (plane, object) in to.chunks_exact_mut(height * width).zip(&self.objects.all) {
                let mut outline = object.outline.clone();
                if let Outline::Polygons(polygons) = &mut outline {
                    let points = polygons.iter_mut().flat_map(|polygon| polygon.as_chunks_mut().0);
                    points.for_each(|point: &mut [f64; 2]| *point = canvas.pixels(point[0], point[1]).into());
                }
                if canvas.orientation == 1 {
                    outlines::draw(&outline, canvas.size, |x, y| plane[y * width + x] = 1);
                    continue;
                }
                outlines::draw(&outline, canvas.size, |x, y| {
                    let (x, y) = canvas.stored((x as f64, y as f64), 1.0);
                    plane[y as usize * width + x as usize] = 1;
                });
            }
        });
        Ok(())
    }
}

impl Step for PlaceObjects {
    fn needs(&self, field: &Field) -> bool {
        field.kind == Kind::Bytes
    }

    fn targets(&self, _: &Schema) -> Result<Vec<usize>> {
        Err(Error::usage("name the fields of objects with on=."))
    }

    fn describe(&self, _: &mut Vec<Field>) -> Result<()> {
        Ok(())
    }

    fn apply(&self, fields: &[Field], values: &mut Values, _: &mut Rng, cx: &mut Context) -> Result<()> {
        let Value::Object(objects) = std::mem::take(&mut values[0]) else { return Ok(()) };
        let Ok(objects) = objects.downcast::<Objects>() else { return Ok(()) };
        let stored = match fields.iter().position(|field| field.kind == Kind::Bytes).map(|image| &values[image]) {
            Some(Value::Bytes(file)) => Some((image_size(file, cx)?, orientation(file))),
            _ => None,
        };
        let canvas = Canvas::new(&objects, stored);
        let faults = canvas.as_ref().map(|canvas| objects.all.iter().filter_map(|own| canvas.fault(own)).collect());
        objects.check(&faults.unwrap_or_else(|fault| vec![fault.clone()]))?;
        let (Ok(canvas), count) = (canvas, objects.all.len()) else { return Ok(()) };
        limits::PIXELS.check((canvas.size.0 as u64).saturating_mul(canvas.size.1 as u64))?;
        for (field, value) in fields.iter().zip(values.iter_mut()) {
            *value = match (field.kind, std::mem::take(value)) {
                (Kind::Boxes, _) => {
                    let boxes: Vec<_> = objects.all.iter().map(|object| canvas.corners(object.corners)).collect();
                    Value::Array(Array::of(DType::F32, &[count, 4], &boxes)?)
                }
                (Kind::Keypoints, _) => {
                    let points = field.shape[1].unwrap_or(0);
                    let mut all = limits::zeros::<[f32; 3]>(count * points)?;
                    for (to, object) in all.chunks_exact_mut(points).zip(&objects.all) {
                        for (to, &[x, y, visibility]) in to.iter_mut().zip(&object.keypoints) {
                            let point = canvas.pixels(x, y);
                            let (x, y) = if visibility > 0.0 { canvas.stored(point, 0.0) } else { point };
                            *to = [x as f32, y as f32, visibility as f32];
                        }
                    }
                    Value::Array(Array::of(DType::F32, &[count, points, 3], &all)?)
                }
                (Kind::Mask, Value::Missing) => Value::Missing,
                (Kind::Mask, given) => {
                    let numbered = if let Value::Bytes(file) = given { Some(file) } else { None };
                    Value::Deferred(Box::new(Masks { objects: objects.clone(), canvas, numbered }))
                }
                (_, image) => image,
            };
        }
        Ok(())
    }
}
