//! Which sample stands at which position of an epoch: a pure function of the seed, the epoch and the position.
//!
//! Users' experiments depend on these exact orders, so they are frozen by golden tests.

mod blocks;
mod lanes;

use std::ops::Range;
use std::sync::Arc;

pub use blocks::{Layout, Windows};
use forebay_core::random::{Key, mix, scale};
use forebay_core::{Error, Result};

/// The uses of a seed. Each has a stream of its own.
#[derive(Clone, Copy)]
pub enum Purpose {
    Shuffle = 0,
    Draws = 1,
    Weights = 2,
    Substitutes = 3,
    Split = 4,
    Blocks = 5,
    Batches = 6,
    Mixture = 7,
}

impl Purpose {
    pub fn key(self, seed: u64, epoch: u64) -> Key {
        Key::new(seed).then(self as u64).then(epoch)
    }
}

/// Up to this length a permutation is a table, because a Feistel network on few values is not uniform.
const TABLE: u64 = 4096;

/// A uniformly drawn permutation, in constant memory.
#[derive(Clone, Hash)]
pub enum Permutation {
    Table(Arc<[u16]>),
    /// A Feistel network on pairs of digits in the bases `sides`, whose product is just over `len`.
    Network {
        len: u64,
        sides: (u64, u64),
        keys: [u64; 8],
    },
}

impl Permutation {
    pub fn new(len: u64, key: Key) -> Self {
        if len > TABLE {
            return Self::network(len, key);
        }
        let mut table: Vec<_> = (0..len as u16).collect();
        key.rng().shuffle(&mut table);
        Self::Table(table.into())
    }

    /// One that costs nothing to make, and is only nearly uniform on few values. `len` is not 0.
    #[inline]
    pub fn network(len: u64, key: Key) -> Self {
        let (mut rng, side) = (key.rng(), len.isqrt());
        Self::Network { len, sides: (len.div_ceil(side), side), keys: std::array::from_fn(|_| rng.bits()) }
    }

    #[inline]
    pub fn at(&self, position: u64) -> u64 {
        self.at_each([position])[0]
    }

    /// Several at once, whose long chains of products then overlap in the processor.
    #[inline]
    fn at_each<const N: usize>(&self, positions: [u64; N]) -> [u64; N] {
        let (len, (tall, wide), keys) = match self {
            Self::Table(table) => return positions.map(|position| table[position as usize].into()),
            Self::Network { len, sides, keys } => (*len, *sides, keys),
        };
        let add = |digit: u64, other: u64, key: u64, base: u64| {
            let sum = digit + scale(mix(other ^ key), base);
            sum.min(sum.wrapping_sub(base))
        };
        let mut digits = positions.map(|position| (position / wide, position % wide));
        for [first, second] in keys.as_chunks().0 {
            digits.iter_mut().for_each(|(high, low)| *high = add(*high, *low, *first, tall));
            digits.iter_mut().for_each(|(high, low)| *low = add(*low, *high, *second, wide));
        }
        // The few values past `len` go round again, which keeps this a permutation.
        digits.map(|(high, low)| high * wide + low).map(|index| if index < len { index } else { self.again(index) })
    }

    #[cold]
    fn again(&self, index: u64) -> u64 {
        self.at(index)
    }
}

/// The running sums of `weights`.
pub fn running_sums(mut weights: Vec<f64>, len: u64) -> Result<Arc<Vec<f64>>> {
    if weights.len() as u64 != len {
        return Err(Error::usage(format!("there are {} weights for {len} samples. Give one for each.", weights.len())));
    }
    let mut sum = 0.0;
    for (index, weight) in weights.iter_mut().enumerate() {
        if !(0.0..f64::INFINITY).contains(weight) {
            return Err(Error::usage(format!("weight {index} is {weight}. Weights must be finite and not negative.")));
        }
        sum += *weight;
        *weight = sum;
    }
    if len > 0 && !sum.is_normal() {
        return Err(Error::usage(format!("the weights add up to {sum}. Give some sample a positive, finite weight.")));
    }
    Ok(Arc::new(weights))
}

/// One epoch's order.
pub enum Order {
    Stored,
    Shuffled(Permutation),
    Blocks(Windows),
    /// Drawn with replacement, by the running sums of the weights.
    Weighted(Arc<Vec<f64>>, Key),
}

impl Order {
    /// Fills `indices` with the samples from position `first` on.
    pub fn fill(&self, first: u64, indices: &mut [u64]) {
        indices.iter_mut().zip(first..).for_each(|(index, position)| *index = position);
        let rest = match self {
            Self::Shuffled(permutation) => {
                let (groups, rest) = indices.as_chunks_mut::<4>();
                groups.iter_mut().for_each(|group| *group = permutation.at_each(*group));
                rest
            }
            _ => indices,
        };
        rest.iter_mut().for_each(|index| *index = self.at(*index));
    }

    /// The samples of the rank that has the part `own` of a `step`, unless they are those at its positions.
    pub fn share(&self, step: Range<u64>, own: Range<u64>) -> Option<Vec<u64>> {
        let Self::Blocks(windows) = self else { return None };
        let mut dealt = windows.dealt(Some(step.clone()).filter(|step| *step != own)?)?;
        let (before, len) = ((own.start - step.start) as usize, (own.end - own.start) as usize);
        dealt.select_nth_unstable(before);
        dealt[before..].select_nth_unstable(len - 1);
        let own = &mut dealt[before..][..len];
        own.sort_unstable_by_key(|(_, position)| *position);
        Some(own.iter().map(|(_, position)| windows.at(*position)).collect())
    }

    #[inline]
    pub fn at(&self, position: u64) -> u64 {
        match self {
            Self::Stored => position,
            Self::Shuffled(permutation) => permutation.at(position),
            Self::Blocks(windows) => windows.at(position),
            Self::Weighted(sums, key) => {
                let total = sums[sums.len() - 1];
                let drawn = (key.then(position).rng().unit() * total).min(total.next_down());
                sums.partition_point(|&sum| sum <= drawn) as u64
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_length_gives_a_permutation() {
        for len in [0, 1, 2, 3, TABLE, TABLE + 1, 4225, 10_007, 65_537] {
            let permutation = Permutation::new(len, Key::new(len));
            let mut seen: Vec<_> = (0..len).map(|position| permutation.at(position)).collect();
            seen.sort_unstable();
            assert!(seen.into_iter().eq(0..len), "length {len}");
        }
    }

    /// Positions that share a digit are where a weak network would show.
    #[test]
    fn pairs_of_positions_land_independently() {
        const LEN: u64 = 5000;
        for gap in [1, 70] {
            let (mut places, mut distances) = ([0.0; 100], [0.0; 100]);
            for seed in 0..50_000 {
                let permutation = Permutation::new(LEN, Key::new(seed));
                let (a, b) = (permutation.at(0), permutation.at(gap));
                places[(a * 10 / LEN * 10 + b * 10 / LEN) as usize] += 1.0;
                distances[((a + LEN - b) % 100) as usize] += 1.0;
            }
            for counts in [places, distances] {
                let chi_squared: f64 = counts.iter().map(|count: &f64| (count - 500.0).powi(2) / 500.0).sum();
                assert!(chi_squared < 160.0, "gap {gap}: {chi_squared} with 99 degrees of freedom");
            }
        }
    }

    #[test]
    fn a_run_of_positions_is_each_by_itself() {
        let order = Order::Shuffled(Permutation::new(1_000_000_007, Key::new(1)));
        let mut indices = [0; 11];
        order.fill(999_999_990, &mut indices);
        assert!(indices.into_iter().eq((999_999_990..1_000_000_001).map(|position| order.at(position))));
    }

    #[test]
    fn weights_are_shares_and_zero_is_never_drawn() {
        let (order, mut counts) =
            (Order::Weighted(running_sums(vec![0.0, 1.0, 0.0, 3.0, 0.0], 5).unwrap(), Key::new(0)), [0u32; 5]);
        (0..40_000).for_each(|position| counts[order.at(position) as usize] += 1);
        assert!(matches!(counts, [0, 9600..10_400, 0, _, 0]), "{counts:?}");
        assert!(
            [vec![0.0], vec![-1.0], vec![f64::NAN], vec![]]
                .into_iter()
                .all(|weights| running_sums(weights, 1).is_err())
        );
    }
}
