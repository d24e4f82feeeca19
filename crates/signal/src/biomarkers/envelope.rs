//! The envelope: the size of the analytic signal, from a Fourier transform of the whole stretch.

use realfft::RealFftPlanner;
use realfft::num_complex::Complex64;

#[derive(Default)]
pub struct Hilbert {
    planner: RealFftPlanner<f64>,
    shifted: Vec<f64>,
    spectrum: Vec<Complex64>,
    spare: Vec<Complex64>,
}

impl Hilbert {
    /// Replaces `row` by its envelope.
    pub fn envelop(&mut self, row: &mut [f64]) {
        let Self { planner, shifted, spectrum, spare } = self;
        let size = row.len();
        let (forward, inverse) = (planner.plan_fft_forward(size), planner.plan_fft_inverse(size));
        shifted.clear();
        shifted.extend_from_slice(row);
        spectrum.resize(size / 2 + 1, Complex64::ZERO);
        spare.resize(forward.get_scratch_len().max(inverse.get_scratch_len()), Complex64::ZERO);
        forward.process_with_scratch(shifted, spectrum, spare).expect("the sizes are the plan's");
        for (bin, value) in spectrum.iter_mut().enumerate() {
            let has_phase = bin > 0 && 2 * bin < size;
            *value = if has_phase { Complex64::new(value.im, -value.re) / size as f64 } else { Complex64::ZERO };
        }
        inverse.process_with_scratch(spectrum, shifted, spare).expect("the sizes are the plan's, and the ends are 0");
        row.iter_mut()
            .zip(shifted)
            .for_each(|(value, shifted)| *value = (*value * *value + *shifted * *shifted).sqrt());
    }
}
