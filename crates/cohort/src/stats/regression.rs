//! Least squares for one predictor beside any covariates, and correlations, which are the case without.

use super::{Answer, Answers, Table, Test, tails};

/// What is left of a vector counts as nothing below this share of its length.
const COLLINEAR: f64 = 1e-10;

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// Takes the mean and each of the orthonormal `basis` out of `values`. Returns the length of the rest, if any is left.
fn residual(values: &mut [f64], basis: &[Vec<f64>]) -> Option<f64> {
    // Against one of them, equal values become exact zeros.
    let first = *values.first()?;
    values.iter_mut().for_each(|value| *value -= first);
    let (mean, before) = (values.iter().sum::<f64>() / values.len() as f64, dot(values, values).sqrt());
    values.iter_mut().for_each(|value| *value -= mean);
    for direction in basis {
        let part = dot(values, direction);
        values.iter_mut().zip(direction).for_each(|(value, own)| *value -= part * own);
    }
    Some(dot(values, values).sqrt()).filter(|&length| length > COLLINEAR * before)
}

/// Replaces `values` by their ranks. Ties share the mean of theirs.
fn rank(values: &mut [f64]) {
    let mut sorted = values.to_vec();
    sorted.sort_unstable_by(f64::total_cmp);
    for value in values {
        *value = (sorted.partition_point(|own| own < value) + sorted.partition_point(|own| own <= value)) as f64 / 2.0;
    }
}

/// The predictors for the subjects that a cell has. Neighbouring cells mostly have the same.
#[derive(Default)]
pub struct Regression {
    subjects: Vec<usize>,
    /// Orthonormal, without those that others determine.
    covariates: Vec<Vec<f64>>,
    /// What they leave of the predictor, and the length of that.
    predictor: Option<(Vec<f64>, f64)>,
}

impl Regression {
    fn prepare(&mut self, predictors: &[Vec<f64>], is_ranked: bool) {
        let of_subjects = |column: &Vec<f64>| self.subjects.iter().map(|&subject| column[subject]).collect::<Vec<_>>();
        self.covariates.clear();
        for mut covariate in predictors[1..].iter().map(of_subjects) {
            let unit = residual(&mut covariate, &self.covariates)
                .map(|length| covariate.iter().map(|own| own / length).collect());
            self.covariates.extend(unit);
        }
        let mut predictor = of_subjects(&predictors[0]);
        if is_ranked {
            rank(&mut predictor);
        }
        self.predictor = residual(&mut predictor, &self.covariates).map(|length| (predictor, length));
    }

    fn fit(&self, values: &mut [f64], test: Test) -> Answer {
        let (predictor, length) = self.predictor.as_ref()?;
        let freedom = values.len().checked_sub(self.covariates.len() + 2).filter(|&freedom| freedom > 0)? as f64;
        let spread = residual(values, &self.covariates)?;
        let slope = dot(values, predictor) / (length * length);
        let squares: f64 = values.iter().zip(predictor).map(|(value, own)| (value - slope * own).powi(2)).sum();
        let deviation = (squares / freedom).sqrt();
        let (t, r) = (slope * length / deviation, (slope * length / spread).clamp(-1.0, 1.0));
        let p = if t.is_infinite() { 0.0 } else { tails::student(t, freedom) };
        match test {
            Test::Ols => (squares.sqrt() > COLLINEAR * spread).then_some((t, p, slope / deviation)),
            _ => Some((r, p, r)),
        }
    }

    /// `predictors` has a value for each row of `table`: first the one to be tested, and then the covariates.
    pub fn test(&mut self, table: &Table, (test, predictors): (Test, &[Vec<f64>]), answers: &mut Answers) {
        let (mut subjects, mut values) = (Vec::new(), Vec::new());
        for cell in 0..table.width {
            subjects.clear();
            values.clear();
            for (subject, &value) in
                table.rows[cell..].iter().step_by(table.width).enumerate().filter(|(_, own)| !own.is_nan())
            {
                subjects.push(subject);
                values.push(value);
            }
            if subjects != self.subjects {
                self.subjects.clone_from(&subjects);
                self.prepare(predictors, test == Test::Spearman);
            }
            if test == Test::Spearman {
                rank(&mut values);
            }
            answers.set(cell, values.len(), self.fit(&mut values, test));
        }
    }
}
