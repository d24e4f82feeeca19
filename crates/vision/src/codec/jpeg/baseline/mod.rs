//! Baseline JPEG, of which only the blocks and the coefficients that show in the result are worked out.
//!
//! Other decoders work out every coefficient, which is most of their time.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
pub mod cropped;
mod header;
mod huffman;
#[cfg(target_arch = "aarch64")]
mod neon;
mod plane;
pub mod reduced;
mod scan;

#[cfg(target_arch = "x86_64")]
use avx2 as kernels;
pub use header::Header;
#[cfg(target_arch = "aarch64")]
use neon as kernels;

use crate::geometry::Size;

/// The vertical and horizontal frequency of each coefficient, in the order of the file.
fn zigzag() -> impl Iterator<Item = Size> {
    let diagonal = |sum: usize| (0..=sum).map(move |i| if sum % 2 == 1 { (i, sum - i) } else { (sum - i, i) });
    (0..15).flat_map(diagonal).filter(|&(v, u)| v < 8 && u < 8)
}
