//! How samples lie together in storage.

/// Uncompressed samples count as one block while they lie within this many bytes. Orders depend on it.
const PLAIN: u64 = 1 << 20;

/// Storage that is best read as a whole.
#[derive(Clone, Copy, Debug)]
pub struct Block {
    /// The same for all samples of a source that lie in it.
    pub id: u64,
    /// At least this many samples lie in it, from the one asked about on, unless the source ends first.
    pub run: u64,
    /// Its size when unpacked.
    pub bytes: u64,
}

impl Block {
    /// The block of sample `index`, where uncompressed samples of about `sample_bytes` lie in order.
    pub fn plain(index: u64, sample_bytes: u64) -> Self {
        let samples = (PLAIN / sample_bytes.max(1)).max(1);
        Self { id: index / samples, run: samples - index % samples, bytes: samples * sample_bytes.max(1) }
    }

    /// The block of an uncompressed sample that starts at `offset`.
    pub fn at(offset: u64) -> Self {
        Self { id: offset / PLAIN, run: 1, bytes: PLAIN }
    }

    /// The same block, seen from a source of which its own is part `part`, with `left` samples from here on.
    #[must_use]
    pub fn within(self, part: usize, left: u64) -> Self {
        Self { id: crate::random::Key::new(part as u64).then(self.id).rng().bits(), run: self.run.min(left), ..self }
    }
}

/// How much of a source can be read only through the block cache.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CompressedSize {
    /// The bytes of all its blocks, unpacked.
    pub bytes: u64,
    /// The bytes of the blocks that one sample needs.
    pub widest: u64,
}

impl CompressedSize {
    /// That of the samples of both.
    #[must_use]
    pub fn then(self, other: Self) -> Self {
        Self { bytes: self.bytes.saturating_add(other.bytes), widest: self.widest.max(other.widest) }
    }

    /// That of the fields of both.
    #[must_use]
    pub fn beside(self, other: Self) -> Self {
        Self { widest: self.widest.saturating_add(other.widest), ..self.then(other) }
    }

    /// How many times the data is unpacked when `samples` are read at random through a cache of `capacity` bytes.
    pub fn waste(self, samples: u64, capacity: u64) -> f64 {
        let missed = self.bytes.saturating_sub(capacity) as f64 / self.bytes.max(1) as f64;
        samples as f64 * missed * self.widest as f64 / self.bytes.max(1) as f64
    }
}
