//! Where a signal is read to: a batch's `float32`, or the `float64` that steps compute in.

/// Floats of either width.
pub enum Floats<'a> {
    /// The final result.
    Single(&'a mut [f32]),
    /// The input of a step.
    Double(&'a mut [f64]),
}

impl Floats<'_> {
    /// Writes `values` from the start.
    #[inline(always)]
    pub fn fill(self, values: impl Iterator<Item = f64>) {
        match self {
            Self::Single(to) => to.iter_mut().zip(values).for_each(|(to, value)| *to = value as f32),
            Self::Double(to) => to.iter_mut().zip(values).for_each(|(to, value)| *to = value),
        }
    }
}

/// Rows of floats, a fixed distance apart.
pub struct Rows<'a> {
    floats: Floats<'a>,
    stride: usize,
}

impl<'a> Rows<'a> {
    /// Rows that start every `stride` floats.
    pub fn new(floats: Floats<'a>, stride: usize) -> Self {
        Self { floats, stride }
    }

    /// All floats and the distance between rows, if they are the final result.
    #[inline]
    pub fn single(&mut self) -> Option<(&mut [f32], usize)> {
        if let Floats::Single(all) = &mut self.floats { Some((all, self.stride)) } else { None }
    }

    /// The floats from a column of a row on.
    #[inline]
    pub fn at(&mut self, row: usize, column: usize) -> Floats<'_> {
        let start = row * self.stride + column;
        match &mut self.floats {
            Floats::Single(all) => Floats::Single(&mut all[start..]),
            Floats::Double(all) => Floats::Double(&mut all[start..]),
        }
    }

    /// Has the processor fetch the start of a result that is written next. A batch's rows are too short for it to notice.
    #[inline]
    pub fn prefetch(&mut self, row: usize, column: usize, len: usize) {
        if let Floats::Single(floats) = self.at(row, column) {
            crate::storage::prefetch(&floats[..len.min(256).min(floats.len())]);
        }
    }

    /// The part below and to the right of a row and a column.
    #[inline]
    pub fn from(&mut self, row: usize, column: usize) -> Rows<'_> {
        Rows { stride: self.stride, floats: self.at(row, column) }
    }
}
