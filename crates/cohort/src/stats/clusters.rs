//! Cluster correction (Maris and Oostenveld, 2007). Neighbouring cells whose |t| passes a threshold are a cluster, and
//! the sum of their |t| is compared with the largest such sum under each shuffle of the subjects.
//!
//! All cells share a shuffle, also where they lack some subjects, since clusters would otherwise fall apart.

use std::collections::HashMap;

use forebay_core::parallel::Team;
use forebay_core::{Error, Result, limits};
use ndarray::linalg::general_mat_mul;
use ndarray::{ArrayView2, ArrayViewMut2};

use super::tails;

/// The products of a thread's shuffles take about this many values.
const PRODUCTS: usize = 1 << 19;
/// Without a threshold, a cell joins a cluster if its own two-sided p is below this.
const USUAL_P: f64 = 0.05;

/// Which cells touch, and which count.
pub struct Clustering {
    /// For each axis of the cells, the neighbours of each position. Two cells touch if they differ along one axis
    /// only, and are neighbours there.
    pub neighbours: Vec<Vec<Vec<u32>>>,
    /// The |t| that a cell must pass.
    pub threshold: Option<f64>,
}

/// The cells that lack the same subjects.
struct Pattern {
    missing: Vec<usize>,
    n: f64,
    freedom: f64,
    threshold: f64,
}

/// The |t| with a two-sided p of `p`.
fn critical(p: f64, freedom: f64) -> f64 {
    let halve = |(low, high): (f64, f64), _| {
        let middle = (low + high) / 2.0;
        if tails::student(middle, freedom) > p { (middle, high) } else { (low, middle) }
    };
    (0..60).fold((0.0, 1e3), halve).1
}

/// The values of all cells, such that a signed sum over the subjects is nearly a correlation.
struct Map<'a> {
    /// A row for each subject. What is missing is 0, and so is a cell that cannot be tested.
    scaled: Vec<f64>,
    patterns: Vec<Pattern>,
    pattern_of: Vec<u32>,
    is_of_two_groups: bool,
    clustering: &'a Clustering,
}

/// One thread's work.
#[derive(Default)]
struct Desk {
    products: Vec<f64>,
    heights: Vec<f64>,
    above: Vec<u32>,
    members: Vec<u32>,
    /// The largest mass under each of its shuffles.
    largest: Vec<f64>,
}

impl<'a> Map<'a> {
    fn new(mut rows: Vec<f64>, p: &[f64], is_of_two_groups: bool, clustering: &'a Clustering) -> Self {
        let (cells, subjects) = (p.len(), rows.len() / p.len());
        let (mut patterns, mut known, mut pattern_of) = (Vec::new(), HashMap::new(), Vec::with_capacity(cells));
        for cell in 0..cells {
            let present = || rows[cell..].iter().step_by(cells).filter(|value| !value.is_nan());
            let missing: Vec<_> =
                (0..subjects).filter(|&own| rows[own * cells + cell].is_nan() && !p[cell].is_nan()).collect();
            let n = (subjects - missing.len()) as f64;
            let centre = if is_of_two_groups { present().sum::<f64>() / n } else { 0.0 };
            let scale = (n * present().map(|value| (value - centre).powi(2)).sum::<f64>()).sqrt();
            for value in rows[cell..].iter_mut().step_by(cells) {
                *value = if value.is_nan() || p[cell].is_nan() { 0.0 } else { (*value - centre) / scale };
            }
            pattern_of.push(*known.entry(missing).or_insert_with_key(|missing| {
                let freedom = n - 1.0 - f64::from(is_of_two_groups);
                let threshold = clustering.threshold.unwrap_or_else(|| critical(USUAL_P, freedom));
                patterns.push(Pattern { missing: missing.clone(), n, freedom, threshold });
                patterns.len() as u32 - 1
            }));
        }
        Self { scaled: rows, patterns, pattern_of, is_of_two_groups, clustering }
    }

    /// Gives `each` the mass and the cells of every cluster under each of `shuffles`, after the number of that.
    fn clusters(&self, shuffles: &[bool], desk: &mut Desk, mut each: impl FnMut(usize, f64, &[u32])) {
        let (cells, fits) = (self.pattern_of.len(), "the buffers have these shapes");
        let (subjects, Desk { products, heights, above, members, .. }) = (self.scaled.len() / cells, desk);
        let signs: Vec<_> = shuffles.iter().map(|&is_positive| if is_positive { 1.0 } else { -1.0 }).collect();
        let count = signs.len() / subjects;
        products.resize(count * cells, 0.0);
        heights.resize(cells, 0.0);
        general_mat_mul(
            1.0,
            &ArrayView2::from_shape((count, subjects), &signs).expect(fits),
            &ArrayView2::from_shape((subjects, cells), &self.scaled).expect(fits),
            0.0,
            &mut ArrayViewMut2::from_shape((count, cells), products).expect(fits),
        );
        for (number, (signs, sums)) in signs.chunks_exact(subjects).zip(products.chunks_exact(cells)).enumerate() {
            // For each pattern: the largest square that a sum can have, and the one at the threshold.
            let all: f64 = signs.iter().sum();
            let bounds = |Pattern { missing, n, freedom, threshold }: &Pattern| {
                let surplus =
                    if self.is_of_two_groups { all - missing.iter().map(|&own| signs[own]).sum::<f64>() } else { 0.0 };
                let most = 1.0 - (surplus / n).powi(2);
                (
                    most,
                    if surplus.abs() < *n {
                        most * threshold.powi(2) / (threshold.powi(2) + freedom)
                    } else {
                        f64::INFINITY
                    },
                )
            };
            let bounds: Vec<_> = self.patterns.iter().map(bounds).collect();
            above.clear();
            for (cell, (sum, &pattern)) in sums.iter().zip(&self.pattern_of).enumerate() {
                let (square, (most, least)) = (sum * sum, bounds[pattern as usize]);
                if square > least {
                    heights[cell] =
                        (self.patterns[pattern as usize].freedom * square / (most - square).max(0.0)).sqrt();
                    above.push(cell as u32);
                }
            }
            for &seed in above.iter() {
                if heights[seed as usize] > 0.0 {
                    let mass = self.flood(seed, heights, members);
                    each(number, mass, members);
                }
            }
        }
    }

    /// Finds the `members` of the cluster of `seed`, and takes them out of `heights`. Returns their mass.
    fn flood(&self, seed: u32, heights: &mut [f64], members: &mut Vec<u32>) -> f64 {
        members.clear();
        members.push(seed);
        let (mut mass, mut done) = (std::mem::take(&mut heights[seed as usize]), 0);
        while let Some(&cell) = members.get(done) {
            let mut stride = 1;
            for axis in self.clustering.neighbours.iter().rev() {
                let position = cell / stride % axis.len() as u32;
                for other in axis[position as usize].iter().map(|&other| cell - position * stride + other * stride) {
                    if heights[other as usize] > 0.0 {
                        mass += std::mem::take(&mut heights[other as usize]);
                        members.push(other);
                    }
                }
                stride *= axis.len() as u32;
            }
            done += 1;
        }
        mass
    }
}

impl Clustering {
    pub(super) fn check(&self, cells: usize) -> Result<()> {
        let is_sound =
            self.neighbours.iter().all(|axis| axis.iter().flatten().all(|&other| (other as usize) < axis.len()));
        let count =
            self.neighbours.iter().try_fold(1, |count: u32, axis| count.checked_mul(axis.len().try_into().ok()?));
        if !is_sound || count.is_none_or(|count| count as usize != cells) {
            return Err(Error::usage(format!(
                "these neighbours are not those of {cells} cells, or there are over 2^32."
            )));
        }
        match self.threshold {
            Some(t) if !(t > 0.0 && t < 1e100) => {
                Err(Error::usage(format!("threshold={t} must be a positive |t|, such as 2.")))
            }
            _ => Ok(()),
        }
    }

    /// The p of each cell's cluster: 1 outside any, and NaN where `p` is. `rows` has a row of all cells for each
    /// subject, and `shuffles` one of all subjects for each shuffle, the given arrangement first.
    pub(super) fn adjust(
        &self,
        (rows, p): (Vec<f64>, &[f64]),
        (shuffles, groups): (&[bool], usize),
        team: Team,
    ) -> Result<Vec<f64>> {
        let (subjects, map) = (rows.len() / p.len(), Map::new(rows, p, groups == 2, self));
        let together = (PRODUCTS / p.len()).clamp(8, 64);
        let desks = team.run(shuffles.chunks(together * subjects), |desk: &mut Desk, shuffles| {
            limits::make_room(&mut desk.products, together * p.len())?;
            let mut largest = vec![0.0_f64; shuffles.len() / subjects];
            map.clusters(shuffles, desk, |number, mass, _| largest[number] = largest[number].max(mass));
            desk.largest.extend(largest);
            Ok(())
        })?;
        let mut largest: Vec<_> = desks.into_iter().flat_map(|desk| desk.largest).collect();
        largest.sort_unstable_by(f64::total_cmp);
        let mut adjusted: Vec<_> = p.iter().map(|p| if p.is_nan() { f64::NAN } else { 1.0 }).collect();
        map.clusters(&shuffles[..subjects], &mut Desk::default(), |_, mass, members| {
            let as_large = largest.len() - largest.partition_point(|&own| own < mass * (1.0 - 1e-9));
            members.iter().for_each(|&cell| adjusted[cell as usize] = as_large.max(1) as f64 / largest.len() as f64);
        });
        Ok(adjusted)
    }
}
