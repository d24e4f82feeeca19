//! Making arrays of different shapes alike.

use forebay_core::{DType, Error, Result};

/// The choices of [`Collate::PadWith`](super::Collate::PadWith).
#[derive(Clone, Copy, Debug)]
pub struct Padding {
    /// What is added.
    pub value: f64,
    /// The axes that vary grow to a multiple of this.
    pub multiple: usize,
    /// Whether it is added at the start of an axis.
    pub is_left: bool,
}

impl Default for Padding {
    fn default() -> Self {
        Self { value: 0.0, multiple: 1, is_left: false }
    }
}

impl PartialEq for Padding {
    fn eq(&self, other: &Self) -> bool {
        let parts = |own: &Self| (own.value.to_bits(), own.multiple, own.is_left);
        parts(self) == parts(other)
    }
}

impl Eq for Padding {}

impl Padding {
    /// The bytes of the value as a `dtype`, which must be able to hold it.
    pub(super) fn filler(&self, dtype: DType, field: &str) -> Result<Vec<u8>> {
        let mut bytes = vec![0; dtype.size()];
        let whole = self.value as i128;
        let fits = if dtype.is_float() {
            dtype.write_float(self.value, &mut bytes);
            dtype.read_float(&bytes).is_some_and(|own| own.is_finite() == self.value.is_finite())
        } else {
            bytes.copy_from_slice(&whole.to_le_bytes()[..dtype.size()]);
            let is_held = if dtype.is_integer() { dtype.read_integer(&bytes) == Some(whole) } else { whole == 0 };
            whole as f64 == self.value && (is_held || (dtype == DType::Bool && whole == 1))
        };
        let advice = "Pad with another value, or change the type with map().";
        let refused = || Error::usage(format!("{field:?} is of {dtype}, which cannot hold {}. {advice}", self.value));
        fits.then_some(bytes).ok_or_else(refused)
    }

    /// Copies an array into a corner of a larger one, and sets the rest to `filler`.
    pub(super) fn copy(&self, (from, shape): (&[u8], &[usize]), (to, padded): (&mut [u8], &[usize]), filler: &[u8]) {
        let step = if from.is_empty() { 0 } else { to.len() / padded[0] };
        let len = step * shape.first().unwrap_or(&0);
        let (first, second) = to.split_at_mut(if self.is_left { to.len() - len } else { len });
        let (own, rest) = if self.is_left { (second, first) } else { (first, second) };
        if own.len() == from.len() {
            own.copy_from_slice(from);
        } else {
            let parts = from.chunks_exact(from.len() / shape[0]).zip(own.chunks_exact_mut(step));
            parts.for_each(|(from, to)| self.copy((from, &shape[1..]), (to, &padded[1..]), filler));
        }
        if filler.iter().all(|&byte| byte == 0) {
            rest.fill(0);
        } else if !rest.is_empty() {
            rest[..filler.len()].copy_from_slice(filler);
            let mut done = filler.len();
            while done < rest.len() {
                rest.copy_within(..done.min(rest.len() - done), done);
                done *= 2;
            }
        }
    }
}
