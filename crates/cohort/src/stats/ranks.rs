//! The tests on ranks. Each cell gets the exact or the asymptotic p that SciPy would choose for it.

use std::collections::HashMap;

use super::{Answer, Answers, Table, Test, tails};

#[derive(Default)]
pub struct Ranks {
    /// A cell's values, as keys that sort as they do, each with its group.
    keyed: Vec<(i64, usize)>,
    /// The count and the sum of ranks of each group.
    groups: Vec<(usize, f64)>,
    /// The cumulative distributions without ties: of U by the groups' sizes, and of signed ranks by (0, n).
    exact: HashMap<(usize, usize), Vec<f64>>,
}

fn key(value: f64) -> i64 {
    let bits = (value + 0.0).to_bits() as i64;
    bits ^ ((bits >> 63) as u64 >> 1) as i64
}

impl Ranks {
    pub fn test(&mut self, table: &Table, test: Test, answers: &mut Answers) {
        for cell in 0..table.width {
            self.keyed.clear();
            let (n, answer) = if test == Test::Wilcoxon {
                let signed = table.column(cell).filter(|(value, _)| *value != 0.0);
                signed.for_each(|(value, _)| self.keyed.push((key(value.abs()), usize::from(value < 0.0))));
                let n = table.column(cell).count();
                (n, self.wilcoxon(n))
            } else {
                table.column(cell).for_each(|(value, group)| self.keyed.push((key(value), group)));
                let ties = self.rank(table.sizes.len());
                let differ = self.keyed.first().zip(self.keyed.last()).is_some_and(|(low, high)| low.0 < high.0);
                let answer = match differ && self.groups.iter().all(|&(count, _)| count >= 2) {
                    true if test == Test::Kruskal => Some(self.kruskal(ties)),
                    true => Some(self.mann_whitney(ties)),
                    false => None,
                };
                (self.keyed.len(), answer)
            };
            answers.set(cell, n, answer);
        }
    }

    /// The runs of equal values, each with twice the mean of its ranks.
    fn runs(&self) -> impl Iterator<Item = (&[(i64, usize)], usize)> {
        self.keyed.chunk_by(|a, b| a.0 == b.0).scan(0, |before, run| {
            *before += run.len();
            Some((run, 2 * *before + 1 - run.len()))
        })
    }

    /// Sorts, and sums each group's ranks. Returns the sum of t³ - t over the runs of t equal values.
    fn rank(&mut self, groups: usize) -> f64 {
        self.keyed.sort_unstable_by_key(|&(key, _)| key);
        let (mut sums, mut ties) = (std::mem::take(&mut self.groups), 0.0);
        sums.clear();
        sums.resize(groups, (0, 0.0));
        for (run, doubled) in self.runs() {
            ties += (run.len() as f64).powi(3) - run.len() as f64;
            for &(_, group) in run {
                sums[group] = (sums[group].0 + 1, sums[group].1 + doubled as f64 / 2.0);
            }
        }
        self.groups = sums;
        ties
    }

    /// The statistic is the first group's U, and the effect the rank-biserial correlation.
    fn mann_whitney(&mut self, ties: f64) -> (f64, f64, f64) {
        let ((first, ranks), (second, _)) = (self.groups[0], self.groups[1]);
        let (pairs, n) = (first as f64 * second as f64, (first + second) as f64);
        let u = ranks - first as f64 * (first as f64 + 1.0) / 2.0;
        let sizes = (first.min(second), first.max(second));
        let p = if ties == 0.0 && sizes.0 <= 8 {
            2.0 * self.exact.entry(sizes).or_insert_with(|| lower_u(sizes))[u.min(pairs - u) as usize]
        } else {
            let deviation = (pairs / 12.0 * (n + 1.0 - ties / (n * (n - 1.0)))).sqrt();
            tails::normal(((u - pairs / 2.0).abs() - 0.5) / deviation)
        };
        (u, p.min(1.0), 2.0 * u / pairs - 1.0)
    }

    /// The effect is epsilon squared.
    fn kruskal(&self, ties: f64) -> (f64, f64, f64) {
        let n = self.keyed.len() as f64;
        let squares: f64 = self.groups.iter().map(|&(count, ranks)| ranks * ranks / count as f64).sum();
        let h = (12.0 / (n * (n + 1.0)) * squares - 3.0 * (n + 1.0)).max(0.0) / (1.0 - ties / (n.powi(3) - n));
        (h, tails::chi_squared(h, self.groups.len() - 1), h / (n - 1.0))
    }

    /// `given` counts the zeros too, which take no rank. The effect is the rank-biserial correlation.
    fn wilcoxon(&mut self, given: usize) -> Answer {
        let (ties, n) = (self.rank(2), self.keyed.len());
        if given < 2 || n == 0 {
            return None;
        }
        let (plus, minus) = (self.groups[0].1, self.groups[1].1);
        let (statistic, total) = (plus.min(minus), plus + minus);
        let p = if given <= 50 && ties == 0.0 && n == given {
            2.0 * self.exact.entry((0, n)).or_insert_with(|| signed_sums(1..=n))[statistic as usize]
        } else if given <= 13 {
            let doubled = self.runs().flat_map(|(run, doubled)| run.iter().map(move |_| doubled));
            2.0 * signed_sums(doubled)[(2.0 * statistic) as usize]
        } else {
            let variance = (2.0 * total * (2.0 * n as f64 + 1.0) - ties / 2.0) / 24.0;
            tails::normal((total / 2.0 - statistic) / variance.sqrt())
        };
        Some((statistic, p.min(1.0), (plus - minus) / total))
    }
}

fn cumulative(mut chances: Vec<f64>) -> Vec<f64> {
    (1..chances.len()).for_each(|i| chances[i] += chances[i - 1]);
    chances
}

/// The cumulative distribution of the sum of a random subset of `ranks`.
fn signed_sums(ranks: impl Iterator<Item = usize>) -> Vec<f64> {
    let mut chances = vec![1.0];
    for rank in ranks {
        chances.resize(chances.len() + rank, 0.0);
        for sum in (0..chances.len()).rev() {
            chances[sum] = (chances[sum] + sum.checked_sub(rank).map_or(0.0, |without| chances[without])) / 2.0;
        }
    }
    cumulative(chances)
}

/// The lower half of U's cumulative distribution. Its counts are the coefficients of a Gaussian binomial.
fn lower_u((few, many): (usize, usize)) -> Vec<f64> {
    let (mut counts, mut all) = (vec![0.0; few * many / 2 + 1], 1.0);
    counts[0] = 1.0;
    for i in 1..=few {
        (many + i..counts.len()).rev().for_each(|u| counts[u] -= counts[u - many - i]);
        (i..counts.len()).for_each(|u| counts[u] += counts[u - i]);
        all = all * (many + i) as f64 / i as f64;
    }
    cumulative(counts).into_iter().map(|count| count / all).collect()
}
