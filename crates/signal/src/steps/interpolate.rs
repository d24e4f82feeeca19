//! Bad EEG channels from the good ones, by spherical splines (Perrin and others, 1989), with MNE's constants.

use std::f64::consts::PI;

use forebay_core::signal::{Channel, ChannelKind};
use forebay_core::{Error, Result, listed};

use super::mix::{Mix, copy};

const STIFFNESS: i32 = 4;
const LEGENDRE_TERMS: u8 = 50;
const REGULARISATION: f64 = 1e-5;

type Point = [f64; 3];

fn dot(a: Point, b: Point) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// Solves a square system. Each row has its right-hand sides after its factors, and the result has a row for each
/// unknown. `None` if there is no one solution.
fn solve(mut rows: Vec<Vec<f64>>) -> Option<Vec<Vec<f64>>> {
    let size = rows.len();
    for column in 0..size {
        let largest = (column..size).max_by(|&a, &b| rows[a][column].abs().total_cmp(&rows[b][column].abs()))?;
        rows.swap(column, largest);
        let scale = Some(rows[column][column]).filter(|scale| scale.abs() > 1e-12)?;
        let pivot: Vec<_> = rows[column].iter().map(|value| value / scale).collect();
        for row in &mut rows {
            let factor = row[column];
            row.iter_mut().zip(&pivot).for_each(|(value, pivot)| *value -= factor * pivot);
        }
        rows[column] = pivot;
    }
    Some(rows.into_iter().map(|row| row[size..].to_vec()).collect())
}

/// The centre of the sphere that fits `points` best. Those on the face are left out, if enough remain.
fn centre(points: &[Point]) -> Option<Point> {
    let on_skull: Vec<_> = points.iter().copied().filter(|&[_, y, z]| !(z < -1e-6 && y > 1e-6)).collect();
    let points = if on_skull.len() < 4 { points } else { &on_skull };
    let mut normal = vec![vec![0.0; 5]; 4];
    for &point @ [x, y, z] in points {
        let terms = [2.0 * x, 2.0 * y, 2.0 * z, 1.0, dot(point, point)];
        for (row, factor) in normal.iter_mut().zip(terms) {
            row.iter_mut().zip(terms).for_each(|(sum, term)| *sum += factor * term);
        }
    }
    solve(normal).map(|solved| std::array::from_fn(|axis| solved[axis][0]))
}

/// The spline between two points of the unit sphere.
fn spline(a: Point, b: Point) -> f64 {
    let cosine = dot(a, b);
    let (mut earlier, mut legendre, mut sum) = (1.0, cosine, 0.0);
    for n in (1..=LEGENDRE_TERMS).map(f64::from) {
        sum += (2.0 * n + 1.0) / (n * (n + 1.0)).powi(STIFFNESS) * legendre;
        (earlier, legendre) = (legendre, ((2.0 * n + 1.0) * cosine * legendre - n * earlier) / (n + 1.0));
    }
    sum / (4.0 * PI)
}

/// A row for each of `good`, with its weight in each of `bad`.
fn weights(good: &[Point], bad: &[Point]) -> Option<Vec<Vec<f64>>> {
    let centre = centre(&[good, bad].concat())?;
    let on_sphere = |point: &Point| {
        let point: Point = std::array::from_fn(|axis| point[axis] - centre[axis]);
        point.map(|own| own / dot(point, point).sqrt())
    };
    let [good, bad]: [Vec<_>; 2] = [good, bad].map(|points| points.iter().map(on_sphere).collect());
    let row = |(number, &own): (usize, &Point)| {
        let splines = |points: &[Point]| points.iter().map(|&other| spline(own, other)).collect();
        let mut row = [splines(&good), vec![1.0], splines(&bad)].concat();
        row[number] += REGULARISATION;
        row
    };
    // The weights of a channel add up to 1.
    let sums = [vec![1.0; good.len()], vec![0.0], vec![1.0; bad.len()]].concat();
    solve(good.iter().enumerate().map(row).chain([sums]).collect())
}

pub fn mix(channels: &[Channel]) -> Result<Mix> {
    let mut rows: Vec<_> = channels.iter().cloned().zip(0..).map(|(channel, own)| copy(channel, own)).collect();
    let eeg = || (0..channels.len()).filter(|&own| channels[own].kind == ChannelKind::EEG);
    let placed = |is_bad: bool| -> (Vec<_>, Vec<_>) {
        let chosen = eeg().filter(|&own| channels[own].is_bad == is_bad);
        chosen.filter_map(|own| Some((own, channels[own].position?.metres()))).unzip()
    };
    let unplaced = eeg().map(|own| &channels[own]).filter(|own| own.is_bad && own.position.is_none());
    let unplaced = listed(unplaced.map(|channel| format!("{:?}", channel.name)), 6);
    if !unplaced.is_empty() {
        return Err(Error::usage(format!(
            "the bad channels {unplaced} have no position. Put SetChannels(montage=\"standard_1020\"), or their own \
             positions, before Interpolate."
        )));
    }
    let ((good, from), (bad, to)) = (placed(false), placed(true));
    if !bad.is_empty() {
        let weights = (good.len() >= 3).then(|| weights(&from, &to)).flatten().ok_or_else(|| {
            Error::usage(format!(
                "{} good EEG channels have a position. They are too few to interpolate from, or lie in one plane. Put \
                 Interpolate before Pick, or leave the recording out.",
                good.len()
            ))
        })?;
        for (number, own) in bad.into_iter().enumerate() {
            rows[own].0.is_bad = false;
            rows[own].1 = good.iter().zip(&weights).map(|(&source, row)| (source, row[number])).collect();
        }
    }
    Ok(rows.into_iter().collect())
}
