//! RGB bytes to planes of `float32` by arithmetic, which vectors can do where they cannot look up a table.
//!
//! The values must be the table's, to the bit. Each division is a product with a reciprocal in two parts, and a formula
//! is used only after it has reproduced all of the table.

use super::kernels;

/// For each channel: the mean, and the reciprocal of the deviation.
#[derive(Clone, Copy)]
pub struct Formula(Norms);

pub type Norms = [(f32, [f32; 2]); 3];

/// `1 / x`, and what rounding took from it.
pub const fn reciprocal(x: f32) -> [f32; 2] {
    let exact = 1.0 / x as f64;
    [exact as f32, (exact - exact as f32 as f64) as f32]
}

impl Formula {
    /// The formula for `(byte / 255 - mean) / deviation`, if this processor has it and it gives `tables`.
    pub fn matching(norms: [(f32, f32); 3], tables: &[[u32; 256]]) -> Option<Self> {
        kernels::are_there().then_some(())?;
        let formula = Self(norms.map(|(mean, deviation)| (mean, reciprocal(deviation))));
        let (row, mut lines): (Vec<u8>, _) = ((0..=255).flat_map(|byte| [byte; 3]).collect(), [[0; 4 * 256]; 3]);
        let [red, green, blue] = &mut lines;
        formula.apply(&row, [red, green, blue], false);
        (lines.as_flattened() == bytemuck::cast_slice(tables.as_flattened())).then_some(formula)
    }

    /// Converts the whole groups of sixteen pixels in `row`, and returns how many pixels those are.
    ///
    /// With `streams`, lines that are whole cache lines go straight to memory, which saves reading them first.
    /// A fence must then come before they are used.
    #[allow(unsafe_code)]
    pub fn apply(&self, row: &[u8], lines: [&mut [u8]; 3], streams: bool) -> usize {
        // SAFETY: a formula exists only where the processor has the instructions.
        unsafe { kernels::convert(self.0, row, lines, streams) };
        row.len() / 48 * 16
    }
}
