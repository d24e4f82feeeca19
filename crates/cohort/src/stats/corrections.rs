//! Corrections for the number of tests. Cells without a p do not count.

/// A way to allow for many tests.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Correction {
    /// Benjamini and Hochberg's false discovery rate.
    Fdr,
    /// Holm's step-down method.
    Holm,
    /// Bonferroni's.
    Bonferroni,
    /// Against the largest |t| of each permutation.
    MaxT,
    /// Against the heaviest cluster of each permutation.
    Cluster,
}

/// For the corrections that need only `p`.
pub fn adjust(p: &[f64], correction: Correction) -> Vec<f64> {
    let tests = p.iter().filter(|p| !p.is_nan()).count() as f64;
    if correction == Correction::Bonferroni {
        return p.iter().map(|p| (p * tests).clamp(0.0, 1.0)).collect();
    }
    // The bits of floats that are not negative sort as they do.
    let mut sorted = Vec::with_capacity(tests as usize);
    sorted.extend(p.iter().enumerate().filter(|(_, p)| !p.is_nan()).map(|(cell, p)| (p.to_bits(), cell)));
    sorted.sort_unstable_by_key(|&(bits, _)| bits);
    let ranked = sorted.iter().enumerate().map(|(rank, &(bits, cell))| (rank as f64, f64::from_bits(bits), cell));
    let mut adjusted = vec![f64::NAN; p.len()];
    if correction == Correction::Holm {
        let mut most = 0.0_f64;
        for (rank, p, cell) in ranked {
            most = most.max(p * (tests - rank)).min(1.0);
            adjusted[cell] = most;
        }
    } else {
        let mut least = 1.0_f64;
        for (rank, p, cell) in ranked.rev() {
            least = least.min(p * (tests / (rank + 1.0)));
            adjusted[cell] = least;
        }
    }
    adjusted
}
