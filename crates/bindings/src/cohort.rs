//! A cohort's values, and the tests on them.

use std::path::PathBuf;

use forebay_cohort::{Clustering, Correction, Design, Outcome, Part, Question, Reduction, Test};
use forebay_core::parallel::Team;
use numpy::{IntoPyArray, PyArray1, PyArrayDescrMethods, PyReadonlyArray1, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::prelude::*;

use crate::arrays;
use crate::choice::choice;
use crate::errors::{OrRaise, interrupt};

type Positions<'py> = PyReadonlyArray1<'py, u32>;

#[pyclass(frozen, module = "forebay._native")]
pub struct Values(forebay_cohort::Values);

/// The arguments of a test, in plain form.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Arguments {
    test: String,
    correction: Option<String>,
    permutations: usize,
    seed: u64,
    threads: Option<usize>,
    predictors: Vec<Vec<f64>>,
    neighbours: Option<Vec<Vec<Vec<u32>>>>,
    threshold: Option<f64>,
}

impl Arguments {
    fn question<'a>(&self, design: Design<'a>, clustering: Option<&'a Clustering>) -> forebay::Result<Question<'a>> {
        let tests = [
            ("t", Test::T),
            ("welch", Test::Welch),
            ("anova", Test::Anova),
            ("mannwhitney", Test::MannWhitney),
            ("kruskal", Test::Kruskal),
            ("wilcoxon", Test::Wilcoxon),
            ("ols", Test::Ols),
            ("pearson", Test::Pearson),
            ("spearman", Test::Spearman),
            ("permutation", Test::Permutation { count: self.permutations, seed: self.seed }),
        ];
        let corrections = [
            ("fdr", Correction::Fdr),
            ("holm", Correction::Holm),
            ("bonferroni", Correction::Bonferroni),
            ("maxt", Correction::MaxT),
            ("cluster", Correction::Cluster),
        ];
        let correction = self.correction.as_ref().map(|name| choice("correction", name, &corrections)).transpose()?;
        Ok(Question { design, test: choice("test", &self.test, &tests)?, correction, clustering })
    }
}

fn slices<'a>(groups: &'a [Positions]) -> PyResult<Vec<&'a [u32]>> {
    groups.iter().map(|group| Ok(group.as_slice()?)).collect()
}

/// Statistic, p, adjusted p and effect; and n.
type Answers<'py> = ([Bound<'py, PyArray1<f64>>; 4], Bound<'py, PyArray1<i64>>);

#[pymethods]
impl Values {
    /// The parts are `float32` or `float64`, in the machine's byte order.
    #[new]
    fn new(
        py: Python<'_>,
        shape: Vec<usize>,
        outer: usize,
        parts: Vec<Option<Bound<'_, PyUntypedArray>>>,
    ) -> PyResult<Self> {
        let part = |array: Bound<'_, PyUntypedArray>| {
            let (memory, offset) = arrays::borrow(&array);
            let (strides, is_double) = (array.strides().to_vec(), array.dtype().itemsize() == 8);
            Ok(Part { bytes: memory.lend_or_copy()?, offset: offset as usize, strides, is_double })
        };
        let parts = parts.into_iter().map(|array| array.map(part).transpose()).collect::<forebay::Result<_>>();
        forebay_cohort::Values::stored(shape, outer, parts.or_raise(py)?).map(Self).or_raise(py)
    }

    fn dtype(&self) -> &str {
        self.0.dtype().name()
    }

    fn take(&self, axis: usize, positions: Positions) -> PyResult<Self> {
        self.0.take(axis, positions.as_slice()?).map(Self).or_raise(positions.py())
    }

    fn reduce(&self, py: Python<'_>, axis: usize, groups: Vec<Positions>, how: &str) -> PyResult<Self> {
        let known = [("mean", Reduction::Mean), ("median", Reduction::Median), ("difference", Reduction::Difference)];
        self.0.reduce(axis, &slices(&groups)?, choice("reduce", how, &known).or_raise(py)?).map(Self).or_raise(py)
    }

    fn copy<'py>(&self, py: Python<'py>, order: Vec<usize>) -> PyResult<Bound<'py, PyAny>> {
        arrays::to_numpy(py, py.detach(|| self.0.to_array(&order, Team::new(None, &interrupt))).or_raise(py)?)
    }

    fn write(&self, py: Python<'_>, path: PathBuf, offset: u64) -> PyResult<()> {
        py.detach(|| self.0.write(&path, offset, Team::new(None, &interrupt))).or_raise(py)
    }

    fn test<'py>(
        &self,
        py: Python<'py>,
        axis: usize,
        groups: Vec<Positions>,
        mut given: Arguments,
    ) -> PyResult<Answers<'py>> {
        let groups = slices(&groups)?;
        let clustering =
            given.neighbours.take().map(|neighbours| Clustering { neighbours, threshold: given.threshold });
        let design = Design { axis, groups: &groups, predictors: &given.predictors };
        let question = given.question(design, clustering.as_ref()).or_raise(py)?;
        let run = || forebay_cohort::run(&self.0, &question, Team::new(given.threads, &interrupt));
        let Outcome { statistic, p, p_adjusted, effect, n } = py.detach(run).or_raise(py)?;
        Ok(([statistic, p, p_adjusted, effect].map(|values| values.into_pyarray(py)), n.into_pyarray(py)))
    }
}

/// Whether a column of this title says whose each row is.
#[pyfunction]
pub fn names_subjects(title: &str) -> bool {
    forebay_core::words::Word::Subject.names(title)
}
