//! Dealing the samples out at random.

use std::collections::BTreeMap;

use forebay_core::random::{Key, Rng};
use forebay_core::{Error, Result, Value};

use super::signal::Owners;
use super::subset::{Gathered, Indices};
use super::{Cell, Dataset, Interrupt};
use crate::order::{Permutation, Purpose};

/// The sizes of the parts of a split.
#[derive(Clone, Debug)]
pub enum Shares {
    /// Fractions that add up to 1.
    Fractions(Vec<f64>),
    /// Numbers of samples that add up to all.
    Counts(Vec<u64>),
}

/// Which samples land in one part.
#[derive(Clone, Copy, Debug)]
pub enum Together<'a> {
    /// For recordings and their windows, those of one subject or, where that is not known, of one recording.
    Subject,
    /// Those that share a value of this field.
    Field(&'a str),
    /// None need.
    Nothing,
}

impl Shares {
    /// The counts for `len` samples. Those left by rounding down go to the largest remainders.
    fn counts(&self, len: u64) -> Result<Vec<u64>> {
        match self {
            Self::Counts(counts) if counts.iter().map(|&count| u128::from(count)).sum::<u128>() == len.into() => {
                Ok(counts.clone())
            }
            Self::Fractions(shares)
                if shares.iter().all(|&s| s >= 0.0) && (shares.iter().sum::<f64>() - 1.0).abs() < 1e-6 =>
            {
                let total: f64 = shares.iter().sum();
                let exact: Vec<_> = shares.iter().map(|share| share / total * len as f64).collect();
                let mut counts: Vec<_> = exact.iter().map(|&exact| exact as u64).collect();
                let mut parts: Vec<_> = (0..counts.len()).collect();
                parts.sort_by(|&a, &b| exact[b].fract().total_cmp(&exact[a].fract()));
                let left = len.saturating_sub(counts.iter().sum());
                parts.into_iter().cycle().take(left as usize).for_each(|part| counts[part] += 1);
                Ok(counts)
            }
            _ => {
                Err(Error::usage(format!("a split takes fractions that add up to 1, or counts that add up to {len}.")))
            }
        }
    }
}

/// The part that is furthest behind its share, given how much of its own goal each has.
fn neediest(counts: &[u64], load: impl Fn(usize) -> f64) -> usize {
    (0..counts.len()).filter(|&part| counts[part] > 0).min_by(|&a, &b| load(a).total_cmp(&load(b))).unwrap_or(0)
}

/// Deals out class after class, so that each stretch of samples has the parts in their shares.
fn deal_classes(mut classes: Vec<Vec<u64>>, counts: &[u64], rng: &mut Rng) -> Result<Vec<Gathered>> {
    rng.shuffle(&mut classes);
    classes.iter_mut().for_each(|class| rng.shuffle(class));
    let (mut parts, len) = (vec![Vec::new(); counts.len()], counts.iter().sum::<u64>() as f64);
    for (index, dealt) in classes.into_iter().flatten().zip(1u64..) {
        let surplus = |part: usize| parts[part].len() as f64 - counts[part] as f64 * dealt as f64 / len;
        let part =
            neediest(counts, |part| if parts[part].len() as u64 == counts[part] { f64::MAX } else { surplus(part) });
        parts[part].push(index);
    }
    let gather = |mut indices: Vec<u64>| {
        indices.sort_unstable();
        indices.into_iter().try_fold(Gathered::default(), |mut all, index| all.push(index).map(|()| all))
    };
    parts.into_iter().map(gather).collect()
}

/// Samples that stay together, and how many of them each class has.
#[derive(Default)]
struct Group {
    indices: Gathered,
    classes: BTreeMap<usize, u64>,
}

/// Gives each group to the part that lacks its classes most, and at least one group to each part.
fn deal_groups(groups: Vec<Group>, classes: usize, counts: &[u64]) -> Result<Vec<Gathered>> {
    let mut parts: Vec<_> = counts.iter().map(|_| (Gathered::default(), vec![0; classes], false)).collect();
    for (left, group) in (1..groups.len() + 1).rev().zip(groups) {
        let must_fill = (0..parts.len()).filter(|&part| counts[part] > 0 && !parts[part].2).count() >= left;
        let load = |part: usize| {
            let own = group
                .classes
                .iter()
                .map(|(&class, &count)| count as f64 * (parts[part].1[class] as f64 + count as f64 / 2.0));
            if must_fill && parts[part].2 { f64::MAX } else { own.sum::<f64>() / counts[part] as f64 }
        };
        let part = neediest(counts, load);
        group.classes.iter().for_each(|(&class, count)| parts[part].1[class] += count);
        parts[part].0.add(group.indices)?;
        parts[part].2 = true;
    }
    Ok(parts.into_iter().map(|(indices, ..)| indices).collect())
}

impl Dataset {
    /// Deals the samples out at random. With `by`, all that share a value of that field land in one part. Without,
    /// the recordings and windows of one subject do.
    pub fn split(&self, shares: &Shares, by: Option<&str>, seed: u64) -> Result<Vec<Self>> {
        self.split_until(shares, (by.map_or(Together::Subject, Together::Field), None), seed, &|| Ok(()))
    }

    /// The samples of each value of `by` or of each owner, and the number of classes among them.
    fn groups(
        &self,
        (by, mut owners): (Option<&str>, Option<Owners>),
        stratify: Option<&str>,
        interrupt: Interrupt,
    ) -> Result<(Vec<Group>, usize)> {
        let (mut groups, mut classes, mut index) = (BTreeMap::<Cell, Group>::new(), BTreeMap::new(), 0);
        let mut add = |values: &[&Value]| {
            let key = owners.as_mut().map_or_else(|| Cell::of(values[0]), |owners| owners.of(index))?;
            let (group, next) = (groups.entry(key).or_default(), classes.len());
            if let Some(class) = values.last().filter(|_| stratify.is_some()) {
                *group.classes.entry(*classes.entry(Cell::of(class)?).or_insert(next)).or_default() += 1;
            }
            index += 1;
            group.indices.push(index - 1)
        };
        let mut fields: Vec<_> = by.into_iter().chain(stratify).collect();
        fields.dedup();
        match fields.is_empty() {
            true => (0..self.len())
                .try_for_each(|index| add(&[]).and_then(|()| if index % 4096 == 0 { interrupt() } else { Ok(()) }))?,
            false => self.scan(&fields, interrupt, add)?,
        }
        Ok((groups.into_values().collect(), classes.len()))
    }

    /// As [`split`](Self::split). With `stratify`, each value of that field keeps its share in each part.
    #[doc(hidden)]
    pub fn split_until(
        &self,
        shares: &Shares,
        (together, stratify): (Together, Option<&str>),
        seed: u64,
        interrupt: Interrupt,
    ) -> Result<Vec<Self>> {
        let (counts, key) = (shares.counts(self.len())?, Purpose::Split.key(seed, 0));
        let grouped = match together {
            Together::Field(by) => Some(self.groups((Some(by), None), stratify, interrupt)?),
            Together::Subject if let Some(owners) = self.owners()? => {
                Some(self.groups((None, Some(owners)), stratify, interrupt)?)
                    .filter(|(groups, _)| (groups.len() as u64) < self.len())
            }
            _ => None,
        };
        let Some((groups, classes)) = grouped else { return self.deal_samples(&counts, stratify, key, interrupt) };
        let (found, wanted) = (groups.len(), counts.iter().filter(|&&count| count > 0).count());
        let others = "To put a subject into several parts, name other groups with by=, or pass by=False for none.";
        if found < wanted {
            return Err(Error::usage(match together {
                Together::Field(by) => format!("{by:?} has {found} values, too few for {wanted} parts. Ask for fewer."),
                _ => format!("the samples are of {found} subjects or recordings, too few for {wanted} parts. {others}"),
            }));
        }
        let parts = self.deal_whole((groups, stratify.map(|_| classes)), &counts, key)?;
        if let (Together::Subject, Shares::Counts(_)) = (together, shares)
            && !parts.iter().map(Self::len).eq(counts.iter().copied())
        {
            return Err(Error::usage(format!(
                "whole subjects do not make parts of the sizes {counts:?}. Pass fractions. {others}"
            )));
        }
        Ok(parts)
    }

    fn deal_samples(
        &self,
        counts: &[u64],
        stratify: Option<&str>,
        key: Key,
        interrupt: Interrupt,
    ) -> Result<Vec<Self>> {
        if stratify.is_some() {
            let classes = self.groups((stratify, None), None, interrupt)?.0;
            let classes = classes.into_iter().map(|class| class.indices.iter().collect()).collect();
            return self.parts(deal_classes(classes, counts, &mut key.rng())?);
        }
        let (permutation, mut end) = (Permutation::new(self.len(), key), 0);
        let part = |&count: &u64| {
            end += count;
            self.subset(Indices::Permuted(permutation.clone(), end - count..end))
        };
        Ok(counts.iter().map(part).collect())
    }

    fn parts(&self, parts: Vec<Gathered>) -> Result<Vec<Self>> {
        parts.into_iter().map(|part| Ok(self.subset(part.finish()?))).collect()
    }

    /// Deals out groups, with regard to their classes if the number of those is given.
    fn deal_whole(
        &self,
        (mut groups, classes): (Vec<Group>, Option<usize>),
        counts: &[u64],
        key: Key,
    ) -> Result<Vec<Self>> {
        key.rng().shuffle(&mut groups);
        if let Some(classes) = classes {
            return self.parts(deal_groups(groups, classes, counts)?);
        }
        let mut parts_left = counts.iter().filter(|&&count| count > 0).count();
        // Each part takes groups while that brings it nearer to its goal, but one at least, and leaves one for each
        // part after it.
        let (mut goal, mut dealt) = (0, 0);
        let deal = |count: u64| {
            let (mut indices, before) = (Gathered::default(), dealt);
            (goal, parts_left) = (goal + count, parts_left - usize::from(count > 0));
            while count > 0
                && groups.len() > parts_left
                && let Some(group) =
                    groups.pop_if(|group| dealt == before || 2 * dealt + group.indices.count() <= 2 * goal)
            {
                dealt += group.indices.count();
                indices.add(group.indices)?;
            }
            Ok(self.subset(indices.finish()?))
        };
        counts.iter().copied().map(deal).collect()
    }
}
