"""Tests on cohorts equal SciPy's."""

import csv

import forebay as fb
import matplotlib
import mne
import numpy as np
import pytest
from eeg import quietly
from forebay.cohort import Cohort
from scipy import stats

matplotlib.use("agg")
ARRAYS = ("statistic", "p", "p_adjusted", "effect", "n")
ORACLES = {
    "t": stats.ttest_ind,
    "welch": lambda a, b: stats.ttest_ind(a, b, equal_var=False),
    "mannwhitney": stats.mannwhitneyu,
    "anova": stats.f_oneway,
    "kruskal": stats.kruskal,
}


def drawn(shape, kind="plain", seed=0):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=shape)
    if kind != "plain":
        values[..., ::2] = np.round(values[..., ::2] * 2)
    if kind == "missing":
        values[rng.random(shape) < 0.15] = np.nan
    return values


def grouped(values, sizes):
    """The groups' members are interleaved, and their names do not come in order."""
    names = np.random.default_rng(1).permutation(np.repeat(np.arange(len(sizes)), sizes))
    c = Cohort(values, {"subject": range(len(values)), "cell": range(values.shape[1])}, {"group": names})
    return c, [values[names == name] for name in range(len(sizes))]


def in_pairs(values):
    return Cohort(values, {"subject": range(len(values)), "session": ["a", "b"], "cell": range(values.shape[2])})


def present(values):
    return values[~np.isnan(values)]


def assert_cell(result, cell, expected, rtol=1e-10):
    actual = result.statistic[cell], result.p[cell]
    np.testing.assert_allclose(
        actual, (expected.statistic, expected.pvalue), rtol=rtol, atol=1e-300 if actual[0] > 1e-9 else 1e-12
    )


def student(a, b):
    return stats.ttest_ind(a, b).statistic


@pytest.mark.parametrize("kind", ["plain", "ties", "missing"])
@pytest.mark.parametrize(
    "sizes", [(2, 3), (8, 8), (5, 40), (9, 9), (45, 45), (300, 700), (4, 6, 5), (20, 30, 9, 12, 40)]
)
@pytest.mark.parametrize("test", ORACLES)
def test_groups_are_compared_as_by_scipy(test, sizes, kind):
    if len(sizes) > 2 and test not in ("anova", "kruskal"):
        sizes = sizes[-2:]
    c, groups = grouped(values := drawn((sum(sizes), 22), kind), sizes)
    values += np.outer(np.array(c.subjects["group"]) == 0, np.arange(22) // 6)
    c, groups = grouped(values, sizes)
    result = quietly(c.compare, "group", test=test)
    for cell in range(22):
        own = [present(group[:, cell]) for group in groups]
        spreads = [np.concatenate(own)] if test in ("mannwhitney", "kruskal") else own
        assert result.n[cell] == sum(map(len, own))
        if min(map(len, own)) < 2 or not any(map(np.ptp, spreads)):
            assert np.isnan([result.statistic[cell], result.p[cell], result.effect[cell]]).all()
        else:
            assert_cell(result, cell, quietly(ORACLES[test], *own))


@pytest.mark.parametrize("kind", ["plain", "ties", "missing"])
@pytest.mark.parametrize("subjects", [3, 6, 13, 14, 50, 51, 400])
@pytest.mark.parametrize("test", ["t", "wilcoxon"])
def test_pairs_are_compared_as_by_scipy(test, subjects, kind):
    values = drawn((subjects, 2, 3 if subjects in (13, 14) else 12), kind)
    values[:, 0] += np.arange(values.shape[2]) // 4
    result = quietly(in_pairs(values).paired, "a", "b", test=test)
    for cell in range(values.shape[2]):
        own = present(values[:, 0, cell] - values[:, 1, cell])
        assert result.n[cell] == len(own)
        if len(own) < 2 or not (np.ptp(own) if test == "t" else own.any()):
            assert np.isnan(result.p[cell])
        else:
            assert_cell(result, cell, stats.ttest_1samp(own, 0) if test == "t" else quietly(stats.wilcoxon, own))


def test_effect_sizes():
    c, (a, b) = grouped(drawn((20, 5), "ties"), (8, 12))
    pooled = np.sqrt((7 * a.var(0, ddof=1) + 11 * b.var(0, ddof=1)) / 18)
    everyone = np.vstack([a, b])
    d = (a.mean(0) - b.mean(0)) / pooled
    expected = {
        "t": d,
        "welch": d,
        "permutation": d,
        "mannwhitney": np.sign(a[:, None] - b).mean((0, 1)),
        "anova": 1 - 18 * pooled**2 / (20 * everyone.var(0)),
        "kruskal": stats.kruskal(a, b).statistic / 19,
    }
    for test, effect in expected.items():
        np.testing.assert_allclose(c.compare("group", test=test).effect, effect, atol=1e-12)
    values = drawn((9, 2, 5))
    change = values[:, 0] - values[:, 1]
    np.testing.assert_allclose(in_pairs(values).paired("a", "b").effect, change.mean(0) / change.std(0, ddof=1))
    signed = (np.sign(change) * stats.rankdata(np.abs(change), axis=0)).sum(0) / 45
    np.testing.assert_allclose(in_pairs(values).paired("b", "a", test="wilcoxon").effect, -signed)


@pytest.mark.parametrize("kind", ["plain", "ties", "missing"])
def test_exhaustive_permutations_are_scipys(kind):
    c, groups = grouped(drawn((11, 10), kind), (4, 7))
    result = quietly(c.compare, "group", test="permutation")
    for cell in np.flatnonzero(~np.isnan(result.p)):
        own = [present(group[:, cell]) for group in groups]
        expected = stats.permutation_test(own, lambda a, b, axis: a.mean(axis) - b.mean(axis))
        assert (result.p[cell], result.statistic[cell]) == (expected.pvalue, pytest.approx(student(*own)))
    values = drawn((9, 2, 10), kind)
    paired = in_pairs(values).paired("a", "b", test="permutation", permutations=512)
    for cell in range(10):
        own = present(values[:, 0, cell] - values[:, 1, cell])
        assert paired.p[cell] == stats.permutation_test([own], np.mean, permutation_type="samples").pvalue
    assert np.isnan(result.p).sum() < 3


def test_maxt_is_mnes_and_the_largest_t_of_each_arrangement():
    values = drawn((10, 2, 600))
    values[:, 0, :50] += 2
    result = in_pairs(values).paired("a", "b", test="permutation", correction="maxt")
    t, p, _ = mne.stats.permutation_t_test(values[:, 0] - values[:, 1], "all", verbose=False)
    np.testing.assert_allclose(result.statistic, t)
    # MNE counts its own arrangement or not as its rounding falls.
    np.testing.assert_allclose(result.p_adjusted, p, atol=1.01 / 512)
    c, (a, b) = grouped(drawn((10, 300)), (5, 5))
    result = c.compare("group", test="permutation", correction="maxt")
    null = stats.permutation_test(
        (a, b), lambda a, b, axis: stats.ttest_ind(a, b, axis=axis).statistic
    ).null_distribution
    expected = (np.abs(null).max(1)[:, None] >= np.abs(result.statistic) - 1e-12).mean(0)
    np.testing.assert_array_equal(result.p_adjusted, expected)


def test_drawn_permutations_follow_the_seed_and_approach_the_t_test():
    values = drawn((60, 40))
    values[:3, ::3] = np.nan
    c, _ = grouped(values, (25, 35))
    first, again, other = (c.compare("group", test="permutation", seed=seed).p for seed in (0, 0, 1))
    assert (first == again).all() and (first != other).any()
    np.testing.assert_allclose(first, c.compare("group", test="t").p, atol=0.04)
    shifted = in_pairs(drawn((40, 2, 3)) + np.array([[9], [0]]))
    assert shifted.paired("a", "b", test="permutation", permutations=99).p.tolist() == [0.02] * 3


def test_the_draws_of_a_seed_are_frozen():
    values = np.sin(np.arange(30 * 2 * 2)).reshape(30, 2, 2) ** 3
    options = {"test": "permutation", "permutations": 999, "seed": 7}
    c = Cohort(values[:, 0], {"subject": range(30), "cell": [0, 1]}, {"group": [0] * 12 + [1] * 18})
    assert [*c.compare("group", **options).p, *in_pairs(values).paired("a", "b", **options).p] == [
        0.904,
        0.562,
        0.984,
        0.928,
    ]


@pytest.mark.parametrize("missing", [0, 0.1])
def test_maxt_holds_the_familywise_error(missing):
    rng, errors = np.random.default_rng(0), 0
    for seed in range(300):
        values = rng.normal(size=(24, 1)) + rng.normal(size=(24, 20))
        values[rng.random(values.shape) < missing] = np.nan
        result = grouped(values, (10, 14))[0].compare(
            "group", test="permutation", correction="maxt", permutations=199, seed=seed
        )
        errors += (result.p_adjusted <= 0.2).any()
    assert 35 <= errors <= 80


def test_corrections_pass_over_cells_without_a_p():
    values = drawn((12, 500), "ties")
    values[:, 7] = 0.1
    c, _ = grouped(values, (6, 6))
    values[np.array(c.subjects["group"]) == 0, 20:90] += 3
    with pytest.warns(UserWarning, match="1 of 500 cells cannot be tested.*cell=7"):
        results = {name: c.compare("group", correction=name) for name in ("fdr", "holm", "bonferroni", None)}
    p = present(results[None].p)
    holm = np.minimum(np.maximum.accumulate(np.sort(p) * np.arange(499, 0, -1)), 1)[np.argsort(np.argsort(p))]
    expected = stats.false_discovery_control(p), holm, mne.stats.bonferroni_correction(p)[1], p
    for result, own in zip(results.values(), expected, strict=True):
        np.testing.assert_allclose(result.p_adjusted, np.insert(own, 7, np.nan), rtol=1e-12)


@pytest.mark.parametrize("test", [*ORACLES, "permutation"])
def test_a_constant_cell_has_no_p_however_it_rounds(test):
    values = np.tile([0.1, 1e-11 / 3, 0, np.nan, np.inf], (14, 1))
    with pytest.warns(UserWarning, match="5 of 5 cells"):
        result = grouped(values, (7, 7))[0].compare("group", test=test, correction="fdr")
    assert np.isnan([result.statistic, result.p, result.p_adjusted, result.effect]).all()
    assert result.n.tolist() == [14, 14, 14, 0, 14]


@pytest.mark.parametrize("test", ["welch", "permutation"])
def test_an_offset_or_a_unit_changes_nothing(test):
    values = drawn((12, 9), "ties")[:, ::2]
    expected = grouped(values, (5, 7))[0].compare("group", test=test).p
    for changed in (values + 1e6, values * 1e-100):
        np.testing.assert_allclose(grouped(changed, (5, 7))[0].compare("group", test=test).p, expected, rtol=1e-8)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("test", [*ORACLES, "permutation", "wilcoxon"])
def test_views_pins_and_lazy_reductions_give_the_bits_of_an_eager_copy(test, dtype):
    values = drawn((20, 3, 5, 700), "missing").astype(dtype)
    axes = {"subject": range(20), "session": [0, 1, 2], "band": range(5), "cell": range(700)}
    table, cells = {"group": [0, 1] * 10, "site": [0] * 3 + [1] * 17}, np.random.default_rng(0).permutation(700)[:501]
    view = Cohort(values, axes, table).where(site=1).select(cell=cells).reduce(band="mean")
    copy = quietly(np.nanmean, values[3:, ..., cells].astype(float), 2)
    eager = Cohort(copy, view.axes, view.subjects)
    options = {"test": test, "correction": "maxt" if test == "permutation" else "fdr", "permutations": 200}

    def bits(c, workers):
        if test == "wilcoxon":
            result = quietly(c.paired, 2, 0, num_workers=workers, **options)
        else:
            result = quietly(c.reduce(session="median").compare, "group", num_workers=workers, **options)
        return [getattr(result, name).tobytes() for name in ARRAYS]

    parts = (
        Cohort(list(values[3:]), axes | {"subject": range(3, 20)}, view.subjects).select(cell=cells).reduce(band="mean")
    )
    for c, workers in ((view, 0), (view, 7), (view.pin(), 2), (view.pin(["cell"]), 3), (parts, None)):
        assert bits(c, workers) == bits(eager, 1)


@pytest.fixture
def small():
    axes = {"subject": range(7), "session": ["rest", "task"], "band": ["=1+1", "$a$"], "channel": ["-O1", 'é,"', 3]}
    table = {"group": list("bababab"), "site": list("xxyyzzw"), "kind": ["a", "b", "a", "b", None, "a", "b"]}
    return Cohort(drawn((7, 2, 2, 3)), axes, table)


def test_groups_are_sorted_or_named_and_subjects_without_one_are_left_out(small):
    rest = small.select(session="rest")
    result, turned = rest.compare("group"), rest.compare("group", groups=["b", "a"])
    assert (result.groups, turned.groups, list(result.axes)) == (["a", "b"], ["b", "a"], ["band", "channel"])
    np.testing.assert_array_equal(result.statistic, -turned.statistic)
    with pytest.warns(UserWarning, match="1 of 7 subjects have no 'kind'"):
        assert (rest.compare("kind").n == 6).all()
    assert rest.select(band="$a$", channel=3).compare("site", groups=["x", "z"]).n == 4


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda c: c.compare("group"), "repeated sessions are not subjects"),
        (lambda c: c.reduce(session="mean").compare("site"), "compares two groups, and 'site' has 4"),
        (lambda c: c.reduce(session="mean").compare("site", test="anova"), "site 'w' has one subject"),
        (lambda c: c.reduce(session="mean").where(group="a").compare("group"), "needs two groups"),
        (lambda c: c.reduce(session="mean").compare("group", test="wilcoxon"), r"for paired\(\)"),
        (lambda c: c.reduce(session="mean").compare("group", test="welsh"), "Did you mean 'welch'"),
        (lambda c: c.reduce(session="mean").compare("group", groups=["a", "c"]), "no group 'c'"),
        (lambda c: c.paired("rest", "task", correction="maxt"), 'test="permutation"'),
        (lambda c: c.paired("rest", "task", correction="FDR"), "Did you mean 'fdr'"),
        (lambda c: c.paired("rest", "task", test="welch"), r"for compare\(\)"),
        (lambda c: c.paired("rest", "rest"), "chosen twice"),
        (lambda c: c.paired("rest", "tusk"), "Did you mean 'task'"),
        (lambda c: c.select(subject=[1]).paired("rest", "task"), "has one subject"),
        (lambda c: c.select(subject=1).paired("rest", "task"), "no axis 'subject'"),
        (lambda c: c.paired("rest", "task", test="permutation", permutations=0), "at least 1"),
    ],
)
def test_a_test_that_does_not_fit_is_refused(small, call, message):
    with pytest.raises(fb.ForebayError, match=message):
        call(small)


def test_a_result_as_a_table_a_file_and_a_plot(small, tmp_path):
    result = small.paired("rest", "task", correction="holm")
    frame = result.to_pandas()
    assert list(frame) == ["band", "channel", *ARRAYS] and frame["channel"].tolist() == small.axes["channel"] * 2
    result.to_csv(tmp_path / "a.csv")
    with open(tmp_path / "a.csv", encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [(row["band"], row["channel"]) for row in rows[:3]] == [("'=1+1", "'-O1"), ("'=1+1", 'é,"'), ("'=1+1", "3")]
    for name in ARRAYS:
        assert [float(row[name]) for row in rows] == frame[name].tolist() == getattr(result, name).ravel().tolist()
    plot = result.plot(tmp_path / "a.png", alpha=1).axes[0]
    np.testing.assert_array_equal(plot.images[0].get_array(), result.effect)
    assert len(plot.collections[0].get_offsets()) == (result.p_adjusted < 1).sum()
    assert (tmp_path / "a.png").read_bytes()[1:4] == b"PNG" and "rest against task: t, holm" in repr(result)
    small.select(band="$a$", channel=3).paired("rest", "task").plot(tmp_path / "one.png")
