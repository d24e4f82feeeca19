"""Covariates, correlations, clusters and topomaps, against statsmodels, SciPy and MNE."""

import itertools
import pickle
import re
import runpy
import sys

import forebay as fb
import mne
import numpy as np
import pandas as pd
import pytest
import scipy.ndimage
import scipy.stats
from eeg import quietly, raw
from forebay import cohort
from forebay.cohort import _layout
from helpers import TESTS
from numpy.testing import assert_allclose

CAP = "Fp1 Fp2 F7 F3 Fz F4 F8 T7 C3 Cz C4 T8 P7 P3 Pz P4 P8 O1 O2".split()  # noqa: SIM905
CLUSTERS = {"test": "permutation", "correction": "cluster"}


def study():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {"group": ["a", "b"] * 15, "site": rng.choice(list("xyz"), 30), "age": rng.integers(20, 30, 30)}
    )
    table["born"] = 2020 - table.age
    values = 1e-10 * (rng.normal(100, 1, (30, 6)) + table.age.to_numpy()[:, None] / 9).round(1)
    values[:3, 1] = values[table.site == "z", 2] = np.nan
    return values, table, cohort.Cohort(values, {"subject": range(30), "cell": range(6)}, table)


@pytest.mark.parametrize("covariates", [[], ["age"], ["site", "age"], ["age", "born"]])
def test_covariates_are_allowed_for_as_statsmodels_does(covariates):
    from statsmodels.formula.api import ols

    values, table, c = study()
    formula = " + ".join(["y ~ first", *covariates])
    fits = [quietly(ols(formula, table.assign(y=y, first=1.0 * (table.group == "a")).dropna()).fit) for y in values.T]
    result = c.compare("group", test="ols", covariates=covariates, correction="fdr")
    expected = [
        [fit.tvalues["first"], fit.pvalues["first"], fit.params["first"] / fit.scale**0.5, fit.nobs] for fit in fits
    ]
    assert_allclose(np.transpose([result.statistic, result.p, result.effect, result.n]), expected, rtol=1e-7)
    assert_allclose(result.p_adjusted, scipy.stats.false_discovery_control(result.p))


@pytest.mark.parametrize("method", ["pearson", "spearman"])
def test_correlations_are_those_of_scipy(method):
    values, table, c = study()
    expected = [tuple(getattr(scipy.stats, f"{method}r")(table.age[y == y], y[y == y])) for y in values.T]
    result = c.correlate("age", method=method)
    assert_allclose(np.transpose([result.statistic, result.p]), expected, rtol=1e-8)


def test_subjects_without_a_covariate_are_left_out_and_constant_cells_are_nan():
    values = np.array([[1, 2, 3, 4, 5, 9], [0.1] * 6, [2, 4, 6, 8, 10, 0]]).T
    c = cohort.Cohort(values, {"subject": range(6), "cell": range(3)}, {"age": [1, 2, 3, 4, 5, None]})
    with pytest.warns(UserWarning, match="1 of 6 subjects lack 'age'|1 of 3 cells"):
        result = c.correlate("age")
    assert_allclose([result.statistic, result.p, result.n], [[1, np.nan, 1], [0, np.nan, 0], [5] * 3], atol=1e-12)


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda c: c.compare("group", covariates=["age"]), 'Pass test="ols"'),
        (lambda c: c.compare("group", test="ols", covariates="ward"), "cannot be told from"),
        (lambda c: c.compare("group", test="ols", covariates="subject"), "cannot be told from"),
        (lambda c: c.compare("group", test="ols", covariates="age"), "but also '89\\+'"),
        (lambda c: c.correlate("age"), "'89\\+'.*needs numbers"),
        (lambda c: c.compare("group", correction="cluster"), 'test="permutation"'),
        (lambda c: c.compare("group", threshold=2), 'correction="cluster"'),
        (lambda c: c.compare("group", **CLUSTERS), "'X' have no position"),
        (lambda c: c.compare("group", **CLUSTERS, adjacency=np.eye(3)), "a row and a column for each channel"),
        (lambda c: c.compare("group", **CLUSTERS, adjacency=np.eye(2), threshold=-2), "positive"),
        (lambda c: c.select(channel="X").compare("group").plot(kind="topomap"), 'needs the axis "channel"'),
    ],
)
def test_what_cannot_be_answered_is_refused(ask, message):
    table = {"group": list("aaabbb"), "ward": list("xxyzzz"), "age": [*"12345", "89+"]}
    c = cohort.Cohort(
        np.random.default_rng(0).normal(size=(6, 2)), {"subject": list("klmnop"), "channel": ["Cz", "X"]}, table
    )
    with pytest.raises(fb.ForebayError, match=message):
        ask(c)


def clusters_by_hand(t, threshold):
    labels, _ = scipy.ndimage.label(np.abs(t) > threshold)
    return np.where(labels, np.bincount(labels.ravel(), np.abs(t).ravel())[labels], 0)


@pytest.mark.parametrize("has_gaps", [False, True])
@pytest.mark.parametrize("paired", [False, True])
def test_clusters_are_judged_against_every_shuffle(paired, has_gaps):
    values = np.random.default_rng(1).normal(size=(8 if paired else 10, 5, 6))
    values[: None if paired else 5, 1:3, 2:5] += 1.5
    if has_gaps:
        values[0, 1] = values[6, 2, 3:] = np.nan
    axes = {"subject": range(len(values)), "frequency": range(5), "time": np.arange(6) / 10}
    if paired:
        c = cohort.Cohort(np.stack([values, 0 * values]), {"session": ["a", "b"]} | axes)
        result = c.paired("a", "b", **CLUSTERS)
        signs = (np.array(own)[:, None, None] for own in itertools.product([1, -1], repeat=8))
        tests = [scipy.stats.ttest_1samp(values * own, 0, nan_policy="omit") for own in signs]
    else:
        result = cohort.Cohort(values, axes, {"group": np.arange(10) // 5}).compare("group", **CLUSTERS)
        firsts = (np.isin(range(10), own) for own in itertools.combinations(range(10), 5))
        tests = [scipy.stats.ttest_ind(values[own], values[~own], nan_policy="omit") for own in firsts]
    masses = np.array([clusters_by_hand(own.statistic, scipy.stats.t.isf(0.025, own.df)) for own in tests])
    expected = (masses.max((1, 2))[:, None, None] >= masses[0] * (1 - 1e-9)).mean(0)
    assert expected.min() < 0.1
    assert_allclose(result.p_adjusted, expected)


@pytest.mark.parametrize("montage", ["colin27_1020", "biosemi64"])
def test_neighbours_and_clusters_are_those_of_mne(montage):
    names = CAP if montage == "colin27_1020" else mne.channels.make_standard_montage(montage).ch_names
    info = mne.create_info(names, 100, "eeg").set_montage(montage)
    adjacency = (
        mne.channels.find_ch_adjacency(info, "eeg")[0]
        if names is CAP
        else mne.channels.channels._compute_ch_adjacency(info, "eeg")[0]
    )
    values = scipy.ndimage.gaussian_filter1d(np.random.default_rng(2).normal(size=(24, 12, len(names))), 1, 1)
    values[:12, 3:8, 3:5] += 0.6
    places = None if names is CAP else {own["ch_name"]: own["loc"][:3] for own in info["chs"]}
    c = cohort.Cohort(
        values, {"subject": range(24), "time": range(12), "channel": names}, {"group": np.arange(24) // 12}, places
    )
    _, clusters, ps, _ = mne.stats.spatio_temporal_cluster_test(
        [values[:12], values[12:]],
        2.2,
        2000,
        adjacency=adjacency,
        seed=0,
        stat_fun=lambda a, b: abs(mne.stats.ttest_ind_no_p(a, b)),
    )
    expected = np.ones(values.shape[1:])
    for cluster, p in zip(clusters, ps, strict=True):
        expected[cluster] = p
    by_name = {name: np.array(names)[row > 0] for name, row in zip(names, adjacency.toarray(), strict=True)}
    forms = [adjacency, adjacency.toarray().tolist(), by_name, mne.stats.combine_adjacency(12, adjacency)]
    results = [
        c.compare("group", **CLUSTERS, threshold=2.2, adjacency=own, num_workers=n + 1).p_adjusted
        for n, own in enumerate(forms)
    ]
    assert_allclose(results[0], expected, atol=0.04)
    assert all(np.array_equal(results[0], own) for own in results)
    found = _layout.neighbours(c.select(subject=0, time=0)._axes, None, c._places)[0]
    theirs = [set(np.flatnonzero(row)) - {own} for own, row in enumerate(adjacency.toarray())]
    # Four electrodes on a circle can be joined in two ways.
    assert np.mean([len(set(a) & b) / len(b) for a, b in zip(found, theirs, strict=True)]) > (
        0.99 if names is CAP else 0.9
    )


def test_channels_in_a_line_are_a_chain():
    c = cohort.Cohort(np.zeros(4), {"channel": ["Pz", "Fz", "Oz", "Cz"]})
    assert _layout.neighbours(c._axes, None, {}) == [[[2, 3], [3], [0], [0, 1]]]


@pytest.mark.parametrize(("paired", "has_gaps"), [(False, False), (False, True), (True, False), (True, True)])
def test_under_the_null_one_study_in_twenty_finds_a_cluster(paired, has_gaps):
    rng, studies, found = np.random.default_rng(4), 1000, 0
    axes = {"subject": range(16), "session": ["a", "b"], "channel": CAP[:8], "time": range(10)}
    for seed in range(studies):
        values = scipy.ndimage.gaussian_filter(rng.exponential(size=(16, 2, 8, 10)), (0, 0, 1, 1))
        values[rng.integers(16, size=4 * has_gaps), :, rng.integers(8, size=4 * has_gaps)] = np.nan
        c, options = (
            cohort.Cohort(values, axes, {"group": np.arange(16) < 7}),
            CLUSTERS | {"permutations": 199, "seed": seed},
        )
        result = c.paired("a", "b", **options) if paired else c.select(session="a").compare("group", **options)
        found += result.p_adjusted.min() <= 0.05
    print(f"{found / studies:.3f}")
    assert scipy.stats.binomtest(int(found), studies, 0.05).pvalue > 0.005


def test_positions_reach_the_topomap_from_the_recordings_and_through_a_file(tmp_path):
    recordings = [raw(11, seed=seed) for seed in range(6)]
    for recording in recordings[:3]:
        recording._data[2] *= 9
    steps = fb.signal.SetChannels(montage="standard_1020"), fb.signal.SetChannels(rename={"C3": "left"})
    c = cohort.compute(fb.from_mne(recordings, subject=range(6), group=list("aaabbb")).map(*steps), "log_power")
    c.save(tmp_path / "c.safetensors")
    result = pickle.loads(pickle.dumps(cohort.open(tmp_path / "c.safetensors"))).compare("group", correction="holm")
    figure = result.plot(tmp_path / "heads.png", kind="topomap")
    assert [plot.get_title() for plot in figure.axes[:2]] == ["log_power, delta", "log_power, theta"]
    image, marked = figure.axes[2].images[0].get_array(), figure.axes[2].collections[1].get_offsets()
    row, column = np.unravel_index(image.argmax(), image.shape)
    assert len(marked) == 1 and marked[0, 0] < -0.2
    assert_allclose(np.array([column, row]) / 47.5 - 1, marked[0], atol=0.03)
    assert (tmp_path / "heads.png").stat().st_size > 10_000


def test_the_erp_example_finds_its_wave(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["erp.py", "--plot", str(tmp_path / "p300.png")])
    runpy.run_path(str(TESTS.parent / "examples/erp.py"), run_name="__main__")
    assert re.search(r"Pz at (2[6-9]|3[0-4])0 ms, in a cluster with p = 0.00", capsys.readouterr().out)
    assert (tmp_path / "p300.png").exists()
