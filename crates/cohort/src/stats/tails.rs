//! The upper tails of distributions.

use std::f64::consts::PI;

/// The chance that |t| is at least this.
pub fn student(t: f64, freedom: f64) -> f64 {
    fisher(t * t, 1.0, freedom)
}

/// The chance that F is at least this.
pub fn fisher(f: f64, between: f64, within: f64) -> f64 {
    let sum = within + between * f;
    incomplete_beta(within / 2.0, between / 2.0, (within / sum, between * f / sum))
}

/// The chance that |z| is at least this; 1 if it is negative.
pub fn normal(z: f64) -> f64 {
    libm::erfc(z / std::f64::consts::SQRT_2).clamp(0.0, 1.0)
}

/// The chance that chi squared is at least this. With whole degrees of freedom it is a finite sum.
pub fn chi_squared(x: f64, freedom: usize) -> f64 {
    if x <= 0.0 {
        return 1.0;
    }
    let (half, odd) = (x / 2.0, freedom % 2 == 1);
    let term = |power: f64| (power * half.ln() - half - libm::lgamma(power + 1.0)).exp();
    let sum: f64 = (0..freedom / 2).map(|k| term(k as f64 + if odd { 0.5 } else { 0.0 })).sum();
    (sum + if odd { normal(x.sqrt()) } else { 0.0 }).min(1.0)
}

/// 1 / B(a, b) times `exp(log_factor)`.
fn over_beta(a: f64, b: f64, log_factor: f64) -> f64 {
    if b == 0.5 && a >= 12.0 {
        // The series of ln Γ(a + 1/2) - ln Γ(a), which is quicker than those two, and loses nothing to their size.
        let s = 1.0 / (a * a);
        let series =
            (-1.0 / 8.0 + s * (1.0 / 192.0 + s * (-1.0 / 640.0 + s * (17.0 / 14336.0 - s * 31.0 / 18432.0)))) / a;
        return (a / PI).sqrt() * (log_factor + series).exp();
    }
    (log_factor + libm::lgamma(a + b) - libm::lgamma(a) - libm::lgamma(b)).exp()
}

/// The regularised incomplete beta function at `x`, where `y` is 1 - `x` without its rounding.
fn incomplete_beta(a: f64, b: f64, (x, y): (f64, f64)) -> f64 {
    let log = |x: f64, y: f64| if y < 0.01 { (-y).ln_1p() } else { x.ln() };
    let front = over_beta(a, b, a * log(x, y) + b * log(y, x));
    // Each fraction converges quickly on its side of the mean.
    if x * (a + b + 2.0) < a + 1.0 { front * fraction(a, b, x) / a } else { 1.0 - front * fraction(b, a, y) / b }
}

/// 1 / (1 + d1 / (1 + d2 / ...)), the continued fraction of Abramowitz and Stegun 26.5.8, by its forward recurrence.
fn fraction(a: f64, b: f64, x: f64) -> f64 {
    let (mut above, mut below) = ((1.0, 1.0), (1.0, 1.0 - (a + b) * x / (a + 1.0)));
    for m in (1..100_000).map(f64::from) {
        let middle = a + 2.0 * m;
        let scale = x / ((middle - 1.0) * middle * (middle + 1.0));
        let (even, odd) = (m * (b - m) * (middle + 1.0) * scale, -(a + m) * (a + b + m) * (middle - 1.0) * scale);
        let advance = |(earlier, last): (f64, f64)| {
            let next = last + even * earlier;
            (next, next + odd * last)
        };
        let before = (above.1, below.1);
        (above, below) = (advance(above), advance(below));
        let change = (above.1 * before.1 - before.0 * below.1).abs();
        if change <= 1e-14 * (above.1 * before.1).abs() || change.is_nan() {
            break;
        }
        if below.1.abs() < 1e-100 {
            (above, below) = ((above.0 * 1e100, above.1 * 1e100), (below.0 * 1e100, below.1 * 1e100));
        }
    }
    above.1 / below.1
}
