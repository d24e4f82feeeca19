//! Tables of `u64`s, in bytes.

use forebay_core::storage::Region;

/// Little-endian, one after another.
pub fn pack(words: impl IntoIterator<Item = u64>) -> Vec<u8> {
    words.into_iter().flat_map(u64::to_le_bytes).collect()
}

/// The `N` words from word `first` on, in what [`pack`] made.
#[inline]
pub fn at<const N: usize>(section: &Region, first: usize) -> [u64; N] {
    let words = &section.resident().unwrap_or_default().as_chunks().0[first..][..N];
    std::array::from_fn(|i| u64::from_le_bytes(words[i]))
}
