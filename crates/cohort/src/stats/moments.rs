//! The tests that need only each group's count, mean and spread.

use multiversion::multiversion;

use super::{Answer, Answers, Table, Test, tails};

/// Cells that are worked on side by side.
const LANES: usize = 8;

/// One group's values in one cell.
#[derive(Clone, Copy, Default)]
pub struct Summary {
    pub n: f64,
    pub mean: f64,
    /// The sum of squared deviations: exactly 0 if all values are equal.
    pub squares: f64,
}

/// The summary of each group in each cell of a table.
#[derive(Default)]
pub struct Moments {
    groups: usize,
    summaries: Vec<Summary>,
}

impl Moments {
    pub fn measure(&mut self, table: &Table) {
        self.groups = table.sizes.len();
        self.summaries.resize(table.width * self.groups, Summary::default());
        for (group, rows) in table.groups().enumerate() {
            summarise(rows, table.width, &mut self.summaries[group..], self.groups);
        }
    }

    /// The groups of each cell.
    pub fn cells(&self) -> impl Iterator<Item = &[Summary]> {
        self.summaries.chunks_exact(self.groups)
    }

    pub fn test(&mut self, table: &Table, test: Test, answers: &mut Answers) {
        self.measure(table);
        for (cell, groups) in self.cells().enumerate() {
            let answer = if test == Test::Anova {
                anova(groups)
            } else {
                t(groups, test == Test::Welch).map(|t| (t.value, tails::student(t.value, t.freedom), t.effect))
            };
            answers.set(cell, count(groups), answer);
        }
    }
}

pub fn count(groups: &[Summary]) -> usize {
    groups.iter().map(|group| group.n as usize).sum()
}

#[multiversion(targets("x86_64+avx2"))]
fn summarise(rows: &[f64], width: usize, to: &mut [Summary], step: usize) {
    let whole = width / LANES * LANES;
    for start in (0..whole).step_by(LANES) {
        for (lane, summary) in columns::<LANES>(rows, width, start).into_iter().enumerate() {
            to[(start + lane) * step] = summary;
        }
    }
    for cell in whole..width {
        [to[cell * step]] = columns(rows, width, cell);
    }
}

/// The summaries of `N` columns from `start` on. Each is worked out alike, whatever `N` is.
#[inline(always)]
fn columns<const N: usize>(rows: &[f64], width: usize, start: usize) -> [Summary; N] {
    let rows = || rows.chunks_exact(width).filter_map(|row| row[start..].first_chunk::<N>());
    let (mut n, mut sum, mut low, mut high) = ([0.0; N], [0.0; N], [f64::INFINITY; N], [f64::NEG_INFINITY; N]);
    for row in rows() {
        for (i, &value) in row.iter().enumerate() {
            n[i] += if value.is_nan() { 0.0 } else { 1.0 };
            sum[i] += if value.is_nan() { 0.0 } else { value };
            low[i] = if value < low[i] { value } else { low[i] };
            high[i] = if value > high[i] { value } else { high[i] };
        }
    }
    // A rounded mean would give equal values a spread, and so a p.
    let mean: [f64; N] = std::array::from_fn(|i| if low[i] == high[i] { low[i] } else { sum[i] / n[i] });
    let mut squares = [0.0; N];
    for row in rows() {
        for (i, &value) in row.iter().enumerate() {
            squares[i] += if value.is_nan() { 0.0 } else { (value - mean[i]) * (value - mean[i]) };
        }
    }
    std::array::from_fn(|i| Summary { n: n[i], mean: mean[i], squares: squares[i] })
}

/// The variance within groups and its degrees of freedom, if each has two values and they are not all constant.
fn within(groups: &[Summary]) -> Option<(f64, f64)> {
    let (squares, freedom) = groups.iter().fold((0.0, 0.0), |sum, own| (sum.0 + own.squares, sum.1 + own.n - 1.0));
    let can_test = groups.iter().all(|group| group.n >= 2.0) && squares > 0.0 && f64::is_finite(squares);
    can_test.then(|| (squares / freedom, freedom))
}

pub struct T {
    pub value: f64,
    pub freedom: f64,
    /// Cohen's d, by the pooled deviation.
    pub effect: f64,
}

/// The t of one group against zero, or of the first of two against the second.
pub fn t(groups: &[Summary], is_welch: bool) -> Option<T> {
    let (variance, freedom) = within(groups)?;
    let (difference, error, freedom) = match groups {
        [a, b] if is_welch => {
            let (va, vb) = (a.squares / (a.n * (a.n - 1.0)), b.squares / (b.n * (b.n - 1.0)));
            let share = va / (va + vb);
            (a.mean - b.mean, va + vb, 1.0 / (share.powi(2) / (a.n - 1.0) + (1.0 - share).powi(2) / (b.n - 1.0)))
        }
        [a, b] => (a.mean - b.mean, variance * (a.n + b.n) / (a.n * b.n), freedom),
        _ => (groups[0].mean, variance / groups[0].n, freedom),
    };
    Some(T { value: difference / error.sqrt(), freedom, effect: difference / variance.sqrt() })
}

/// The effect is eta squared.
fn anova(groups: &[Summary]) -> Answer {
    let (variance, freedom) = within(groups)?;
    let mean = groups.iter().map(|group| group.n * group.mean).sum::<f64>() / count(groups) as f64;
    let between: f64 = groups.iter().map(|group| group.n * (group.mean - mean).powi(2)).sum();
    let others = (groups.len() - 1) as f64;
    let f = between / others / variance;
    Some((f, tails::fisher(f, others, freedom), between / (between + variance * freedom)))
}
