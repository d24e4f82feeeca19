//! Permutation tests. Under any shuffle, t follows from one signed sum of a cell's values, so all shuffles of all cells
//! in a block are one product of matrices.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};

use forebay_core::fork::lock;
use forebay_core::random::Key;
use forebay_core::{Result, limits};
use multiversion::multiversion;
use ndarray::linalg::general_mat_mul;
use ndarray::{ArrayView2, ArrayViewMut2};

use super::moments::{Moments, Summary, count, t};
use super::{Answers, Table};

/// Correlations that differ by less than this are tied. Their rounding is far smaller.
const TIE: f64 = 1e-13;
/// Shuffles that are multiplied at once.
const TILE: usize = 128;

/// The subjects with a value in each of two groups; the second is 0 where there is one group.
type Sizes = (usize, usize);

/// The shuffles for each size of groups that missing values bring about.
pub struct Shuffles {
    count: usize,
    seed: u64,
    /// How many a cell without missing values has.
    most: usize,
    known: Mutex<HashMap<Sizes, Arc<[bool]>>>,
}

impl Shuffles {
    pub fn new(sizes: &[usize], count: usize, seed: u64) -> Result<Self> {
        let mut shuffles = Self { count, seed, most: 0, known: Mutex::default() };
        let sizes = (sizes[0], sizes.get(1).copied().unwrap_or(0));
        shuffles.most = shuffles.all(sizes).unwrap_or(count + 1);
        limits::check_room((shuffles.most as u64).saturating_mul((sizes.0 + sizes.1 + 16) as u64))?;
        Ok(shuffles)
    }

    /// How many there are in all, unless that is more than were asked for.
    fn all(&self, (first, second): Sizes) -> Option<usize> {
        let grow = |all: u128, i: usize| {
            let all = if second == 0 { 2 * all } else { all * (second + i) as u128 / i as u128 };
            (all <= self.count as u128).then_some(all)
        };
        (1..=first).try_fold(1, grow).map(|all| all as usize)
    }

    /// A row for each shuffle, the given arrangement first. It says whose values count as positive.
    pub fn get(&self, sizes: Sizes) -> Arc<[bool]> {
        lock(&self.known).entry(sizes).or_insert_with(|| self.make(sizes).into()).clone()
    }

    fn make(&self, sizes @ (first, second): Sizes) -> Vec<bool> {
        let mut row: Vec<_> = (0..first + second).map(|subject| subject < first).collect();
        let (mut rows, mut rng, all) = (row.clone(), Key::new(self.seed).rng(), self.all(sizes));
        for number in 1..all.unwrap_or(self.count + 1) {
            match (all, second) {
                (Some(_), 0) => row.iter_mut().enumerate().for_each(|(bit, own)| *own = number >> bit & 1 == 0),
                (Some(_), _) => previous_arrangement(&mut row),
                (None, 0) => row.fill_with(|| rng.bits() >> 63 == 0),
                (None, _) => rng.shuffle(&mut row),
            }
            rows.extend_from_slice(&row);
        }
        rows
    }
}

/// Rearranges `row` into the one before it in a dictionary.
fn previous_arrangement(row: &mut [bool]) {
    if let Some(last) = row.windows(2).rposition(|pair| pair == [true, false]) {
        row.swap(last, last + 1);
        row[last + 1..].sort_unstable_by(|a, b| b.cmp(a));
    }
}

/// One thread's work.
#[derive(Default)]
pub struct Permuting {
    /// For each shuffle, the largest |t| in the cells so far.
    largest: Vec<f64>,
    scaled: Vec<f64>,
    signs: Vec<f64>,
    products: Vec<f64>,
}

/// A cell that can be tested.
struct Member {
    cell: usize,
    /// Subtracting the first and multiplying by the second makes each signed sum a correlation.
    standard: (f64, f64),
}

fn standard(groups: &[Summary]) -> (f64, f64) {
    let n = count(groups) as f64;
    let (centre, weight) = match groups {
        [a, b] => ((a.n * a.mean + b.n * b.mean) / n, 4.0 * a.n * b.n / n),
        _ => (0.0, n),
    };
    let squares: f64 = groups.iter().map(|own| own.squares + own.n * (own.mean - centre).powi(2)).sum();
    (centre, 1.0 / (squares * weight).sqrt())
}

impl Permuting {
    pub fn test(&mut self, table: &Table, shuffles: &Shuffles, moments: &mut Moments, answers: &mut Answers) {
        moments.measure(table);
        let mut classes = BTreeMap::<Sizes, Vec<Member>>::new();
        for (cell, groups) in moments.cells().enumerate() {
            let t = t(groups, false);
            if t.is_some() {
                let sizes = (groups[0].n as usize, groups.get(1).map_or(0, |second| second.n as usize));
                classes.entry(sizes).or_default().push(Member { cell, standard: standard(groups) });
            }
            answers.set(cell, count(groups), t.map(|t| (t.value, 1.0, t.effect)));
        }
        self.largest.resize(shuffles.most, 0.0);
        for (sizes, members) in classes {
            self.scale(table, &members, sizes.0 + sizes.1);
            for (member, p) in members.iter().zip(self.shuffle(&shuffles.get(sizes), sizes, members.len())) {
                answers.p[member.cell] = p;
            }
        }
    }

    /// Lays out the `n` values that each of `members` has, a column each.
    fn scale(&mut self, table: &Table, members: &[Member], n: usize) {
        self.scaled.resize(n * members.len(), 0.0);
        for (column, &Member { cell, standard: (centre, factor) }) in members.iter().enumerate() {
            // What the centre lost to rounding is taken out too, or it would count as a difference between groups.
            let rest = if table.sizes.len() == 1 { 0.0 } else { table.column(cell).map(|own| own.0 - centre).sum() };
            table.column(cell).enumerate().for_each(|(row, (value, _))| {
                self.scaled[row * members.len() + column] = (value - centre - rest / n as f64) * factor;
            });
        }
    }

    /// The p of each of the `width` scaled columns: twice its smaller tail.
    fn shuffle(&mut self, shuffles: &[bool], (first, second): Sizes, width: usize) -> Vec<f64> {
        let (n, fits) = (first + second, "the buffers have these shapes");
        let (count, freedom) = (shuffles.len() / n, (n - 1 - second.min(1)) as f64);
        let scaled = ArrayView2::from_shape((n, width), &self.scaled).expect(fits);
        let (mut given, mut tails) = (Vec::new(), (vec![0; width], vec![0; width]));
        for (tile, rows) in shuffles.chunks(TILE * n).enumerate() {
            self.signs.clear();
            self.signs.extend(rows.iter().map(|&is_positive| if is_positive { 1.0 } else { -1.0 }));
            self.products.resize(TILE * width, 0.0);
            let (height, products) = (rows.len() / n, &mut self.products[..rows.len() / n * width]);
            let signs = ArrayView2::from_shape((height, n), &self.signs).expect(fits);
            general_mat_mul(
                1.0,
                &signs,
                &scaled,
                0.0,
                &mut ArrayViewMut2::from_shape((height, width), products).expect(fits),
            );
            if tile == 0 {
                given = self.products[..width].to_vec();
            }
            for (row, correlations) in self.products.chunks_exact(width).take(height).enumerate() {
                let r = (tally(correlations, &given, &mut tails.0, &mut tails.1) + TIE).min(1.0);
                let t = r * (freedom / (1.0 - r * r)).sqrt();
                // Cells with fewer subjects have fewer shuffles, which are then used in turn.
                self.largest[tile * TILE + row..].iter_mut().step_by(count).for_each(|own| *own = own.max(t));
            }
        }
        tails.0.iter().zip(tails.1).map(|(&low, high)| (2.0 * low.min(high) as f64 / count as f64).min(1.0)).collect()
    }
}

/// Counts the correlations that are as low and as high as the given ones, and returns the largest in size.
#[multiversion(targets("x86_64+avx2"))]
fn tally(correlations: &[f64], given: &[f64], low: &mut [u64], high: &mut [u64]) -> f64 {
    let mut largest = 0;
    for (((&r, &given), low), high) in correlations.iter().zip(given).zip(low).zip(high) {
        *low += u64::from(r <= given + TIE);
        *high += u64::from(r >= given - TIE);
        // As integers, since a maximum of floats is not vectorised.
        largest = largest.max(r.abs().to_bits() as i64);
    }
    f64::from_bits(largest as u64)
}

/// For each cell, the share of shuffles in which some cell's |t| is as large as its own; but at least its `p`.
pub fn max_t<'a>(threads: impl Iterator<Item = &'a Permuting>, statistic: &[f64], p: &[f64]) -> Vec<f64> {
    let mut largest = Vec::<f64>::new();
    for thread in threads {
        largest.resize(largest.len().max(thread.largest.len()), 0.0);
        largest.iter_mut().zip(&thread.largest).for_each(|(all, own)| *all = all.max(*own));
    }
    largest.sort_unstable_by(f64::total_cmp);
    let share = |t: f64| (largest.len() - largest.partition_point(|&own| own < t)) as f64 / largest.len() as f64;
    statistic.iter().zip(p).map(|(t, &p)| if p.is_nan() { p } else { share(t.abs() * (1.0 - 1e-11)).max(p) }).collect()
}
