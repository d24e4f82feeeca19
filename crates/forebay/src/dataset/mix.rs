//! Datasets, interleaved in given shares. Users' runs depend on the exact order.

use std::ops::Range;

use forebay_core::{Error, Result};

use super::fields::Added;
use super::subset::Indices;
use super::{Dataset, concat};
use crate::order::{Permutation, Purpose};

/// Which of several datasets, laid end to end, gives each sample of a mixture.
#[derive(Hash)]
pub(super) enum Mixture {
    /// These samples, pass after pass, each in an order of its own.
    One { samples: Range<u64>, number: u64, seed: u64 },
    /// The first gets `share` / 2^63 of the positions, as evenly as a line is drawn over pixels.
    Two { share: u64, halves: Box<[Mixture; 2]> },
}

impl Mixture {
    fn of(mut parts: Vec<(f64, Self)>) -> (f64, Self) {
        if parts.len() == 1 {
            return parts.remove(0);
        }
        let later = parts.split_off(parts.len() / 2);
        let [(own, first), (other, second)] = [parts, later].map(Self::of);
        let share = (own / (own + other) * (1u64 << 63) as f64) as u64;
        (own + other, Self::Two { share, halves: Box::new([first, second]) })
    }

    pub fn at(&self, position: u64) -> u64 {
        match self {
            Self::One { samples, number, seed } => {
                let len = samples.end - samples.start;
                let key = Purpose::Mixture.key(*seed, position / len).then(*number);
                samples.start + Permutation::network(len, key).at(position % len)
            }
            Self::Two { share, halves } => {
                let before = |position: u64| ((u128::from(position) * u128::from(*share) + (1 << 62)) >> 63) as u64;
                let own = before(position);
                if before(position + 1) > own { halves[0].at(own) } else { halves[1].at(position - own) }
            }
        }
    }
}

/// A dataset in which every stretch has `datasets` in the shares `weights`. Each goes through all its samples, in an
/// order that `seed` decides, before it repeats one. It adds the field `source`, and has `length` samples: by default
/// as many as all that have a weight.
pub fn mix(datasets: &[Dataset], weights: &[f64], length: Option<u64>, seed: u64) -> Result<Dataset> {
    if weights.len() != datasets.len() {
        let counts = format!("{} weights for {} datasets", weights.len(), datasets.len());
        return Err(Error::usage(format!("there are {counts}. Give one for each.")));
    }
    let sum: f64 = weights.iter().sum();
    if !(sum > 0.0 && sum.is_finite()) || weights.iter().any(|&weight| weight < 0.0) {
        return Err(Error::usage("the weights must be finite and not negative, and one must be above 0."));
    }
    let (mut marked, mut parts, mut start, mut total) = (Vec::new(), Vec::new(), 0, 0);
    for ((dataset, &weight), number) in datasets.iter().zip(weights).zip(0..) {
        if dataset.schema()?.position("source").is_ok() {
            let advice = "Leave it out with select(), or rename it with fields= when opening.";
            return Err(Error::usage(format!("mix() adds \"source\", which dataset {number} has already. {advice}")));
        }
        if weight > 0.0 && dataset.is_empty() {
            return Err(Error::usage(format!(
                "dataset {number} has no samples. Leave it out, or give it the weight 0."
            )));
        } else if weight > 0.0 {
            parts.push((weight, Mixture::One { samples: start..start + dataset.len(), number, seed }));
            total += dataset.len();
        }
        start += dataset.len();
        marked.push(dataset.map(Added::Source(number))?);
    }
    let count = Some(length.unwrap_or(total)).filter(|&count| count <= i64::MAX as u64);
    let count = count.ok_or_else(|| Error::usage("the length must be below 2**63."))?;
    Ok(concat(&marked)?.subset(Indices::Mixed(Mixture::of(parts).1, count)))
}
