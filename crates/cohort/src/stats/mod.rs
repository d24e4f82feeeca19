//! Tests between groups of subjects, one for each cell. A thread takes a block of cells, with a row for each subject.

mod clusters;
mod corrections;
mod moments;
mod permutation;
mod ranks;
mod regression;
mod tails;

pub use clusters::Clustering;
pub use corrections::Correction;
use forebay_core::parallel::Team;
use forebay_core::{Error, Result, byte_len};

use crate::Values;
use crate::blocks::{Side, blocks, size};
use crate::values::Spare;

/// A test, which means what its [`Design`] lets it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Test {
    /// Student's t, for one group or two.
    T,
    /// Welch's t, for two groups.
    Welch,
    /// One-way analysis of variance.
    Anova,
    /// The Mann-Whitney U test, for two groups.
    MannWhitney,
    /// The Kruskal-Wallis H test.
    Kruskal,
    /// Wilcoxon's signed-rank test, for one group.
    Wilcoxon,
    /// The t of the first predictor in a linear model of them all, for one group.
    Ols,
    /// Pearson's correlation with the one predictor, for one group.
    Pearson,
    /// The same of ranks.
    Spearman,
    /// Student's t against its values under flipped signs, for one group, or under swapped members, for two.
    Permutation {
        /// How many are drawn. If there are no more than this in all, each is taken once.
        count: usize,
        /// Decides the draws.
        seed: u64,
    },
}

/// Who is compared with whom. One group is compared with zero.
pub struct Design<'a> {
    /// The axis of the subjects.
    pub axis: usize,
    /// Their positions along it, group by group.
    pub groups: &'a [&'a [u32]],
    /// Columns with a number for each of those subjects, for the tests that take any.
    pub predictors: &'a [Vec<f64>],
}

/// What to work out for each cell.
pub struct Question<'a> {
    /// The groups.
    pub design: Design<'a>,
    /// The test.
    pub test: Test,
    /// The correction for the number of cells.
    pub correction: Option<Correction>,
    /// For the correction by clusters.
    pub clustering: Option<&'a Clustering>,
}

/// A value for each cell, in C order. All but `n` are NaN where the cell cannot be tested.
pub struct Outcome {
    /// The test's statistic.
    pub statistic: Vec<f64>,
    /// Two-sided.
    pub p: Vec<f64>,
    /// Empty without a correction.
    pub p_adjusted: Vec<f64>,
    /// The size of the effect.
    pub effect: Vec<f64>,
    /// The subjects with a value.
    pub n: Vec<i64>,
}

/// Values of some cells.
struct Table<'a> {
    /// A row for each subject, group after group.
    rows: &'a [f64],
    width: usize,
    /// The rows of each group.
    sizes: &'a [usize],
}

impl Table<'_> {
    fn groups(&self) -> impl Iterator<Item = &[f64]> {
        let mut rest = self.rows;
        self.sizes.iter().filter_map(move |size| rest.split_off(..size * self.width))
    }

    /// The values of `cell` that are not missing, each with the number of its group.
    fn column(&self, cell: usize) -> impl Iterator<Item = (f64, usize)> {
        let groups = self.groups().enumerate();
        groups.flat_map(move |(group, rows)| {
            rows[cell..].iter().step_by(self.width).filter(|value| !value.is_nan()).map(move |&value| (value, group))
        })
    }
}

/// The part of an [`Outcome`] that belongs to a [`Table`].
struct Answers<'a> {
    statistic: &'a mut [f64],
    p: &'a mut [f64],
    effect: &'a mut [f64],
    n: &'a mut [i64],
}

/// Statistic, p and effect, if the cell can be tested.
type Answer = Option<(f64, f64, f64)>;

impl Answers<'_> {
    fn set(&mut self, cell: usize, n: usize, answer: Answer) {
        let answer = answer.filter(|(statistic, p, _)| statistic.is_finite() && !p.is_nan());
        (self.statistic[cell], self.p[cell], self.effect[cell]) = answer.unwrap_or((f64::NAN, f64::NAN, f64::NAN));
        self.n[cell] = n as i64;
    }

    fn split_off(&mut self, cells: usize) -> Option<Self> {
        Some(Self {
            statistic: self.statistic.split_off_mut(..cells)?,
            p: self.p.split_off_mut(..cells)?,
            effect: self.effect.split_off_mut(..cells)?,
            n: self.n.split_off_mut(..cells)?,
        })
    }
}

#[derive(Default)]
struct Desk {
    spare: Spare,
    moments: moments::Moments,
    ranks: ranks::Ranks,
    permuting: permutation::Permuting,
    regression: regression::Regression,
}

impl Question<'_> {
    fn check(&self) -> Result<()> {
        let fits = match (self.test, self.design.groups.len()) {
            (Test::T | Test::Permutation { .. }, groups) => matches!(groups, 1 | 2),
            (Test::Welch | Test::MannWhitney, groups) => groups == 2,
            (Test::Anova | Test::Kruskal, groups) => groups >= 2,
            (Test::Wilcoxon, groups) => groups == 1,
            (Test::Ols | Test::Pearson | Test::Spearman, groups) => {
                let Design { groups: all, predictors, .. } = self.design;
                groups == 1 && !predictors.is_empty() && predictors.iter().all(|column| column.len() == all[0].len())
            }
        };
        let can_correct = (self.correction == Some(Correction::Cluster)) == self.clustering.is_some()
            && (!matches!(self.correction, Some(Correction::MaxT | Correction::Cluster))
                || matches!(self.test, Test::Permutation { .. }));
        if fits && can_correct && self.design.groups.iter().all(|group| group.len() >= 2) {
            return Ok(());
        }
        Err(Error::usage(format!("{:?} does not fit these groups, or this correction.", self.test)))
    }
}

/// Answers `question` for every cell. The result does not depend on the team.
pub fn run(values: &Values, question: &Question, team: Team) -> Result<Outcome> {
    question.check()?;
    let (Design { axis, groups, predictors }, test) = (&question.design, question.test);
    let subjects: Side = (*axis, values.check(*axis, &groups.concat())?);
    let sizes: Vec<_> = groups.iter().map(|group| group.len()).collect();
    let order: Vec<_> = (0..values.shape().len()).filter(|own| own != axis).collect();
    let cells = byte_len(40, &order.iter().map(|&own| values.shape()[own]).collect::<Vec<_>>())? / 40;
    forebay_core::limits::check_room(40 * cells as u64)?;
    question.clustering.map_or(Ok(()), |clustering| clustering.check(cells))?;
    let shuffles = match test {
        Test::Permutation { count, seed } => Some(permutation::Shuffles::new(&sizes, count, seed)?),
        _ => None,
    };

    let floats = || vec![0.0; cells];
    let (mut statistic, mut p, mut effect, mut n) = (floats(), floats(), floats(), vec![0; cells]);
    let mut rest = Answers { statistic: &mut statistic, p: &mut p, effect: &mut effect, n: &mut n };
    let widest = ((1 << 16) / subjects.1.len()).clamp(8, if shuffles.is_some() { 256 } else { 1024 }) / 8 * 8;
    let tasks = blocks(values.shape(), &order, widest).map(|block| (rest.split_off(size(&block)), block));
    let scratch_pool = team.run(tasks, |desk: &mut Desk, (answers, mut block)| {
        let (mut answers, width) = (answers.expect("the blocks tile the cells"), size(&block));
        block.insert(0, subjects.clone());
        desk.spare.with(size(&block), |rows, spare| {
            values.fill(&block, rows, spare);
            let table = Table { rows, width, sizes: &sizes };
            match (test, &shuffles) {
                (_, Some(shuffles)) => desk.permuting.test(&table, shuffles, &mut desk.moments, &mut answers),
                (Test::MannWhitney | Test::Kruskal | Test::Wilcoxon, _) => desk.ranks.test(&table, test, &mut answers),
                (Test::Ols | Test::Pearson | Test::Spearman, _) => {
                    desk.regression.test(&table, (test, predictors), &mut answers)
                }
                _ => desk.moments.test(&table, test, &mut answers),
            }
        });
        Ok(())
    })?;

    let p_adjusted = match question.correction {
        None => Vec::new(),
        Some(Correction::MaxT) => permutation::max_t(scratch_pool.iter().map(|desk| &desk.permuting), &statistic, &p),
        _ if let Some((clustering, shuffles)) = question.clustering.zip(shuffles) => {
            // A cluster may reach over all cells, so they are held at once.
            let mut block = blocks(values.shape(), &order, usize::MAX).next().unwrap_or_default();
            block.insert(0, subjects);
            let mut rows = forebay_core::limits::zeros(size(&block))?;
            values.fill(&block, &mut rows, &mut Spare::default());
            let shuffles = shuffles.get((sizes[0], sizes.get(1).copied().unwrap_or(0)));
            clustering.adjust((rows, &p), (&shuffles, sizes.len()), team)?
        }
        Some(correction) => corrections::adjust(&p, correction),
    };
    Ok(Outcome { statistic, p, p_adjusted, effect, n })
}
