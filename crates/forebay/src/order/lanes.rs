//! How `shuffle="shards"` gives each rank its own part of a window, with one order for any number of ranks.
//!
//! A window is cut into lanes of neighbouring samples. Positions visit the lanes in the order of their reversed bits, so
//! any run of positions is spread evenly over them. A step is sorted by lane and then cut among the ranks, and so each
//! rank keeps meeting the same few neighbouring lanes.

use forebay_core::random::Key;

use super::Permutation;

/// A lane has at least this many bytes, and this many samples.
const LEAST: (u64, u64) = (32 << 10, 8);

/// Two to the power of this many lanes.
#[derive(Clone, Copy)]
pub struct Lanes(u32);

impl Lanes {
    /// For windows of about this size.
    pub fn new(bytes: u64, samples: u64) -> Self {
        Self((bytes / LEAST.0).min(samples / LEAST.1).max(1).ilog2())
    }

    pub fn is_one(self) -> bool {
        self.0 == 0
    }

    /// The lane of a position in its window.
    #[inline]
    pub fn of(self, position: u64) -> u64 {
        position.reverse_bits().unbounded_shr(64 - self.0)
    }

    /// Which of a window's `len` samples stands at `position`.
    pub fn place(self, position: u64, len: u64, key: Key) -> u64 {
        let lane = self.of(position);
        // The positions below `len` that end in the same `bits` bits as `like`.
        let count = |like: u64, bits: u32| (len + (1 << bits) - 1 - like % (1 << bits)) >> bits;
        // Each earlier lane first differs in a bit that this position has set.
        let set = (0..self.0).filter(|bit| position >> bit & 1 == 1);
        let before: u64 = set.map(|bit| count(position ^ 1 << bit, bit + 1)).sum();
        let within = Permutation::network(count(position, self.0), key.then(lane)).at(position >> self.0);
        // The lanes start anywhere, or a rank would get the same samples of a small dataset in every epoch.
        (before + within + key.rng().below(len)) % len
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_window_is_permuted_and_a_lane_is_one_run() {
        for (bits, len) in [0, 1, 3, 6].into_iter().flat_map(|bits| [1, 5, 64, 100, 1001].map(|len| (bits, len))) {
            let (lanes, key) = (Lanes(bits), Key::new(len));
            let turn = key.rng().below(len);
            let mut places: Vec<_> = (0..len)
                .map(|position| ((lanes.place(position, len, key) + len - turn) % len, lanes.of(position)))
                .collect();
            places.sort_unstable();
            assert!(places.iter().map(|own| own.0).eq(0..len) && places.is_sorted_by_key(|own| own.1));
        }
    }
}
