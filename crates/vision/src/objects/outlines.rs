//! Drawing outlines, to the same pixels as pycocotools.

use forebay_core::objects::Outline;

use crate::geometry::Size;

/// Polygons are traced on a grid that is finer by this factor.
const FINE: i64 = 5;

/// The points of the fine grid along the edge from `from` to `to`, one for each step on its longer axis.
fn edge(from: (i64, i64), to: (i64, i64)) -> impl Iterator<Item = (i64, i64)> {
    let is_steep = (to.0 - from.0).abs() < (to.1 - from.1).abs();
    let turned = move |(x, y)| if is_steep { (y, x) } else { (x, y) };
    let (from, to) = (turned(from), turned(to));
    // Both directions must round alike, so the line starts at its lower end.
    let (low, high, steps) = (from.min(to), from.max(to), (to.0 - from.0).abs());
    let slope = (high.1 - low.1) as f64 / steps.max(1) as f64;
    (0..=steps).map(move |step| {
        let along = if from == low { step } else { steps - step };
        turned((low.0 + along, (low.1 as f64 + slope * along as f64 + 0.5) as i64))
    })
}

/// The pixels, counted column by column, at which one passes into or out of `polygon`.
fn crossings(polygon: &[f64], (height, width): Size) -> Vec<usize> {
    let fine = |coordinate: f64| (FINE as f64 * coordinate + 0.5) as i64;
    let corners = polygon.as_chunks().0.iter().map(|&[x, y]| (fine(x), fine(y)));
    let points = corners.clone().zip(corners.cycle().skip(1)).flat_map(|(from, to)| edge(from, to));
    let (mut found, mut last) = (Vec::new(), None::<(i64, i64)>);
    for (x, y) in points {
        if let Some((last_x, last_y)) = last.replace((x, y)).filter(|last| last.0 != x) {
            // The middle of a column lies between its fine columns 2 and 3.
            let left = if x < last_x { x } else { x - 1 };
            if left % FINE == 2 && left / FINE < width as i64 {
                let row = (y.min(last_y) + 2).div_euclid(FINE).clamp(0, height as i64);
                found.push((left / FINE) as usize * height + row as usize);
            }
        }
    }
    found.sort_unstable();
    found
}

/// Calls `set` with the x and y of each pixel of `outline` in an image of `size`.
pub fn draw(outline: &Outline, size @ (height, width): Size, mut set: impl FnMut(usize, usize)) {
    let mut between = |changes: &[usize]| {
        for run in changes.chunks(2) {
            let (mut x, mut y) = (run[0] / height, run[0] % height);
            for _ in run[0]..run.get(1).map_or(height * width, |&end| end.min(height * width)) {
                set(x, y);
                (x, y) = if y + 1 == height { (x + 1, 0) } else { (x, y + 1) };
            }
        }
    };
    match outline {
        Outline::Absent => {}
        Outline::Polygons(polygons) => polygons.iter().for_each(|polygon| between(&crossings(polygon, size))),
        Outline::Runs(runs, _) => {
            let ends = runs.iter().scan(0, |end, &run| {
                *end += run as usize;
                Some(*end)
            });
            between(&ends.collect::<Vec<_>>());
        }
    }
}
