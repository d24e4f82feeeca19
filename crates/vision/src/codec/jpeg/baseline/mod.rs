//! Baseline JPEG, of which only the blocks and the coefficients that show in the result are worked out.
//!
//! Other decoders work out every coefficient, which is most of their time.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
pub mod cropped;
mod header;
mod huffman;
mod plane;
pub mod reduced;
mod scan;

pub use header::Header;

use crate::geometry::Size;

/// The vertical and horizontal frequency of each coefficient, in the order of the file.
fn zigzag() -> impl Iterator<Item = Size> {
    let diagonal = |sum: usize| (0..=sum).map(move |i| if sum % 2 == 1 { (i, sum - i) } else { (sum - i, i) });
    (0..15).flat_map(diagonal).filter(|&(v, u)| v < 8 && u < 8)
}
