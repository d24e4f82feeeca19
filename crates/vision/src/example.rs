//! Made-up images, for trying Forebay without data.

use forebay_core::random::Key;
use forebay_core::{Array, DType, Result};

/// An image of `size` with the smooth areas, edges and grain of a photo. Its stripes slant by `class`.
pub fn example_image((height, width): (usize, usize), class: usize, seed: u64) -> Result<Array> {
    let mut rng = Key::new(seed).rng();
    let tint = [(); 3].map(|()| rng.between((70.0, 180.0)) as f32);
    let (slant, pitch) = ((class as f32 * 0.7).sin_cos(), rng.between((0.05, 0.3)) as f32);
    let disc = [height, width, height / 3].map(|most| rng.below(most as u64 + 1) as f32);
    Array::filled(DType::U8, &[height, width, 3], |pixels| {
        for (i, pixel) in pixels.as_chunks_mut::<3>().0.iter_mut().enumerate() {
            let (y, x) = ((i / width) as f32, (i % width) as f32);
            let stripes = 35.0 * ((y * slant.0 + x * slant.1) * pitch).sin();
            let inside = (y - disc[0]).powi(2) + (x - disc[1]).powi(2) < disc[2].powi(2);
            let grain = rng.below(13) as f32;
            *pixel = tint.map(|tint| (if inside { 250.0 - tint } else { tint + stripes } + grain) as u8);
        }
        Ok(())
    })
}
