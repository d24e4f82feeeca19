//! The random numbers behind every order and every draw.
//!
//! Users' experiments depend on these exact streams, so the algorithms are frozen by golden tests.

const GAMMA: u64 = 0x9E37_79B9_7F4A_7C15;

/// Scrambles 64 bits, one to one (the finaliser of SplitMix64).
#[inline]
pub const fn mix(mut x: u64) -> u64 {
    x = (x ^ (x >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    x = (x ^ (x >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
    x ^ (x >> 31)
}

/// Maps uniform bits to a uniform number below `bound`.
#[inline]
pub const fn scale(bits: u64, bound: u64) -> u64 {
    ((bits as u128 * bound as u128) >> 64) as u64
}

/// Names a stream of random numbers by a path of integers, such as seed, epoch, position and step.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Key(u64);

impl Key {
    /// The key at the start of a path.
    pub const fn new(seed: u64) -> Self {
        Self(mix(seed.wrapping_add(GAMMA)))
    }

    /// The key one step further along.
    #[must_use]
    pub const fn then(self, part: u64) -> Self {
        Self(mix(self.0 ^ mix(part.wrapping_add(1).wrapping_mul(GAMMA))).wrapping_add(GAMMA))
    }

    /// The stream that this key names.
    pub const fn rng(self) -> Rng {
        Rng(self.0)
    }
}

/// A stream of random numbers: a counter, scrambled.
#[derive(Clone, Debug)]
pub struct Rng(u64);

impl Rng {
    /// 64 uniform bits.
    pub fn bits(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(GAMMA);
        mix(self.0)
    }

    /// A uniform integer below `bound`.
    pub fn below(&mut self, bound: u64) -> u64 {
        scale(self.bits(), bound)
    }

    /// A uniform number in `[0, 1)`.
    pub fn unit(&mut self) -> f64 {
        (self.bits() >> 11) as f64 / (1u64 << 53) as f64
    }

    /// A uniform number in `[low, high)`.
    pub fn between(&mut self, (low, high): (f64, f64)) -> f64 {
        low + (high - low) * self.unit()
    }

    /// A number from the standard normal distribution.
    pub fn normal(&mut self) -> f64 {
        (-2.0 * (1.0 - self.unit()).ln()).sqrt() * (std::f64::consts::TAU * self.unit()).cos()
    }

    /// Puts `items` in a uniformly drawn order.
    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        for i in (1..items.len()).rev() {
            items.swap(i, self.below(i as u64 + 1) as usize);
        }
    }
}
