//! Masks, boxes and keypoints, drawn over the small image on a contact sheet.

use forebay_core::{Array, Kind};

use crate::geometry::Size;

/// Colours that are told apart easily.
const PALETTE: [[u8; 3]; 8] = [
    [255, 48, 48],
    [0, 220, 70],
    [40, 110, 255],
    [255, 220, 0],
    [255, 0, 220],
    [0, 225, 230],
    [255, 135, 0],
    [160, 70, 255],
];

/// RGB pixels of `size` that show an image of size `from`.
pub struct Tile<'a> {
    pub pixels: &'a mut [u8],
    pub size: Size,
    pub from: Size,
}

fn number(array: &Array, at: usize) -> f64 {
    array.dtype().read_float(&array.bytes()[at * array.dtype().size()..]).unwrap_or(0.0)
}

impl Tile<'_> {
    /// Draws `array`. A mask is not stretched, so that one of another size is seen not to fit.
    pub fn draw(&mut self, kind: Kind, array: &Array) {
        match (kind, array.shape()) {
            (Kind::Mask, &[height, width] | &[height, width, 1]) => {
                self.tint((height, width), |at| {
                    Some(number(array, at) as usize).filter(|&class| class > 0).map(|class| class - 1)
                });
            }
            (Kind::Mask, &[planes, height, width]) => {
                self.tint((height, width), |at| {
                    (0..planes).rfind(|plane| number(array, plane * height * width + at) != 0.0)
                });
            }
            (Kind::Boxes, &[count, 4]) => {
                for object in 0..count {
                    let [x1, y1, x2, y2] = std::array::from_fn(|side| number(array, 4 * object + side));
                    let ((left, top), (right, bottom)) = (self.place(x1, y1), self.place(x2, y2));
                    let edges = (left..=right).flat_map(|x| [(x, top), (x, bottom)]);
                    let edges = edges.chain((top..=bottom).flat_map(|y| [(left, y), (right, y)]));
                    edges.filter(|_| x2 > x1 && y2 > y1).for_each(|point| self.set(point, object));
                }
            }
            (Kind::Keypoints, &[count, points, 3]) => {
                for point in (0..count * points).filter(|point| number(array, 3 * point + 2) > 0.0) {
                    let (x, y) = self.place(number(array, 3 * point), number(array, 3 * point + 1));
                    (0..9).for_each(|at| {
                        self.set(((x + at % 3).saturating_sub(1), (y + at / 3).saturating_sub(1)), point / points)
                    });
                }
            }
            _ => {}
        }
    }

    /// The pixel that shows a point of the image, or the nearest.
    fn place(&self, x: f64, y: f64) -> (usize, usize) {
        let axis = |at: f64, len: usize, from: usize| ((at * len as f64 / from as f64) as usize).min(len - 1);
        (axis(x, self.size.1, self.from.1), axis(y, self.size.0, self.from.0))
    }

    fn set(&mut self, (x, y): (usize, usize), color: usize) {
        if x < self.size.1 && y < self.size.0 {
            self.pixels[(y * self.size.1 + x) * 3..][..3].copy_from_slice(&PALETTE[color % PALETTE.len()]);
        }
    }

    /// Blends in the colour that `color` gives each pixel of a mask of this size.
    fn tint(&mut self, (height, width): Size, color: impl Fn(usize) -> Option<usize>) {
        let source = |at: usize, len: usize, from: usize| (2 * at + 1) * from / (2 * len);
        for (at, pixel) in self.pixels.as_chunks_mut::<3>().0.iter_mut().enumerate() {
            let (y, x) = (
                source(at / self.size.1, self.size.0, self.from.0),
                source(at % self.size.1, self.size.1, self.from.1),
            );
            if let Some(color) = (y < height && x < width).then(|| color(y * width + x)).flatten() {
                *pixel =
                    std::array::from_fn(|channel| pixel[channel].midpoint(PALETTE[color % PALETTE.len()][channel]));
            }
        }
    }
}
