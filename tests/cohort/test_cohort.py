"""Making, viewing, reducing and saving cohorts."""

import itertools
import json
import pickle
import tracemalloc
from pathlib import Path

import forebay as fb
import numpy as np
import pandas as pd
import pytest
from eeg import quietly
from forebay import cohort
from forebay.cohort import Cohort
from helpers import TESTS, cut
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.numpy import load_file, save_file

AXES = {
    "subject": [f"s{i}" for i in range(7)],
    "session": ["rest", "task", "sleep"],
    "band": ["theta", "alpha"],
    "channel": ["Fz", "Cz", "Pz", "O1", "O2"],
}
SUBJECTS = {"group": ["patient", "control"] * 3 + ["patient"], "age": [30, 41, None, 25, 60, 33, 47]}
FIXTURE = TESTS / "fixtures/cohort-v1.safetensors"
same = np.testing.assert_array_equal


def numbers(dtype=np.float64, shape=(7, 3, 2, 5)):
    return np.random.default_rng(0).normal(size=shape).astype(dtype)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_an_array_is_wrapped_and_stays_its_owners(dtype):
    values = numbers(dtype)
    c = Cohort(values, axes=AXES, subjects=SUBJECTS)
    assert (c.shape, c.dtype, c.axes, c.subjects) == (values.shape, dtype, AXES, SUBJECTS)
    assert np.shares_memory(c.to_numpy(), values) and np.shares_memory(np.asarray(c), values)
    assert values.flags.writeable and not c.to_numpy().flags.writeable
    view = c.select(session="task", channel=["O2", "Pz", "Fz"]).where(group="control").to_numpy()
    assert np.shares_memory(view, values)
    same(view, values[1::2, 1, :, ::-2])


def test_selections_of_any_labels_copy_nothing():
    values = numbers()
    view = Cohort(values, AXES, SUBJECTS).select(channel=["O1", "Fz", "Cz"]).where(age=[25, 30, 47, 99])
    lazy = view.reduce(session="mean")
    values += 1
    same(view.to_numpy(), values[[0, 3, 6]][..., [3, 0, 1]])
    same(lazy.to_numpy(), view.to_numpy().mean(1))
    assert view.subjects == {"group": ["patient", "control", "patient"], "age": [30, 25, 47]}


def test_views_of_a_long_axis_allocate_a_few_bytes_a_label():
    c = Cohort(np.zeros((4, 2, 100_000)), {"subject": range(4), "session": [0, 1], "cell": np.arange(100_000)})
    cells = np.random.default_rng(0).permutation(100_000)[:50_000].tolist()
    tracemalloc.start()
    view = c.select(cell=cells).reduce(session="mean")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 12 * len(cells) and view.axes["cell"] == cells


@pytest.mark.parametrize("kind", [list, dict])
def test_arrays_of_subjects_and_sessions_are_wrapped_and_may_be_missing(kind):
    values = numbers()
    rows = [list(own) for own in values]
    rows[1], rows[2][0], rows[3], rows[4][1] = values[1], None, None, np.asfortranarray(values[4, 1].astype("f4"))
    if kind is dict:
        rows[2] = {"sleep": values[2, 2], "task": values[2, 1]}
        rows = {name: own for name, own in reversed(list(zip(AXES["subject"], rows, strict=True))) if own is not None}
    c = Cohort(rows, AXES)
    values[0] += 1
    values[2, 0], values[3], values[4, 1] = np.nan, np.nan, values[4, 1].astype("f4")
    same(c.to_numpy(), values)
    same(c.select(channel=["O2", "Cz", "Pz"], session="rest").to_numpy(), values[:, 0][..., [4, 1, 2]])


def test_other_numbers_are_converted_and_a_mask_means_missing():
    axes = {"subject": [1, 2], "x": [0.5, 1.5]}
    for values in ([[1, 2], [3, 4]], np.array([[1, 2], [3, 4]], ">f4"), np.array([[1, 2], [3, 4]], np.int8)):
        same(Cohort(values, axes).select(x=[1.5, 0.5]).pin().to_numpy(), [[2, 1], [4, 3]])
    same(Cohort(np.ma.masked_equal([[1, 2], [3, 4]], 2), axes).to_numpy(), [[1, np.nan], [3, 4]])
    same(Cohort([[1, None], [3, 4]], axes).to_numpy(), [[1, np.nan], [3, 4]])


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.data())
def test_any_chain_of_views_equals_numpy(data):
    order = data.draw(st.permutations(range(4)))
    values = numbers(data.draw(st.sampled_from(["f4", "f8"])), (7, 3, 40, 50))[:, ::-1]
    values = np.ascontiguousarray(values.transpose(order)).transpose(np.argsort(order))[..., ::-1]
    values[values > 1] = np.nan
    axes = {name: list(range(size)) for name, size in zip(AXES, values.shape, strict=True)}
    c, expected = Cohort(list(values) if data.draw(st.booleans()) else values, axes), values.astype(float)
    for _ in range(data.draw(st.integers(1, 4))):
        name = data.draw(st.sampled_from(list(c.axes)))
        axis, labels = list(c.axes).index(name), c.axes[name]
        some = st.lists(st.sampled_from(range(len(labels))), min_size=1, unique=True)
        way = data.draw(st.sampled_from(["one", "some", "mean", "median", "regions", "pin"]))
        if way == "pin":
            c = c.pin(data.draw(st.permutations(list(c.axes))))
        elif way in ("one", "some"):
            places = data.draw(some)
            c = c.select(**{name: labels[places[0]] if way == "one" else [labels[i] for i in places]})
            expected = expected.take(places[0] if way == "one" else places, axis)
        elif way == "regions":
            regions = data.draw(st.lists(some, min_size=1, max_size=3))
            c = c.reduce(**{name: ("median", {n: [labels[i] for i in own] for n, own in enumerate(regions)})})
            expected = np.stack([quietly(np.nanmedian, expected.take(own, axis), axis) for own in regions], axis)
        else:
            c, expected = c.reduce(**{name: way}), quietly(getattr(np, f"nan{way}"), expected, axis)
    assert c.shape == expected.shape
    np.testing.assert_allclose(c.to_numpy(), expected, rtol=0, atol=1e-13)


def test_differences_and_regions():
    values = numbers()
    c = Cohort(values, AXES).select(session=["sleep", "rest"])
    reduced = c.reduce(session="difference", channel={"back": ["O1", "O2"], "front": "Fz"})
    change = values[:, 2] - values[:, 0]
    same(reduced.to_numpy(), np.stack([change[..., 3:].mean(-1), change[..., 0]], -1))
    assert reduced.axes["channel"] == ["back", "front"]


def test_pin_makes_one_copy_in_the_layout_asked_for():
    values = numbers(np.float32)
    pinned = Cohort(values, AXES, SUBJECTS).pin(["channel", "band"])
    same(pinned.to_numpy(), values)
    assert (pinned.axes, pinned.subjects, pinned.dtype) == (AXES, SUBJECTS, np.float32)
    assert pinned.to_numpy().transpose(3, 2, 0, 1).flags.c_contiguous
    assert np.shares_memory(pinned.to_numpy(), pinned.to_numpy()) and not np.shares_memory(pinned.to_numpy(), values)


def test_subjects_are_matched_by_their_labels_where_a_table_has_them():
    frame = pd.DataFrame({"subject": AXES["subject"], **SUBJECTS}).convert_dtypes().sample(frac=1, random_state=0)
    by_key = {name: dict(zip(frame["subject"], frame[name], strict=True)) for name in SUBJECTS}
    for table in (frame, frame.set_index("subject"), by_key, frame.sort_index().drop(columns="subject")):
        assert Cohort(numbers(), AXES, table).subjects == SUBJECTS


def test_where_takes_functions_and_select_truth_values():
    c = Cohort(numbers(), AXES, SUBJECTS)
    assert c.where(age=lambda age: age > 40, group="patient").axes["subject"] == ["s4", "s6"]
    assert c.where(age=None).axes["subject"] == ["s2"]
    counted = Cohort(np.zeros(3), {"subject": [0, 1, 2]})
    assert counted.select(subject=np.array([True, False, True])).axes["subject"] == [0, 2]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda c: c.select(channel="o1"), "no channel 'o1'. Did you mean 'O1'"),
        (lambda c: c.select(channel=["Cz", "O1"]).select(channel=["O2"]), "no channel 'O2'.*There are: 'Cz', 'O1'"),
        (lambda c: c.select(chanel="O1"), "no axis 'chanel'. Did you mean 'channel'"),
        (lambda c: c.select(channel=["O1", "O1"]), "'O1' is chosen twice"),
        (lambda c: c.select(channel=[]), "no channel is chosen"),
        (lambda c: c.where(group="pateint"), "Did you mean 'patient'"),
        (lambda c: c.where(grop="patient"), "Did you mean 'group'"),
        (lambda c: c.where(group="control", age=30), "no subject has"),
        (lambda c: c.reduce(session="meen"), "Did you mean 'mean'"),
        (lambda c: c.reduce(session="difference"), "difference is of two labels"),
        (lambda c: c.pin(["subjects"]), "Did you mean 'subject'"),
        (lambda c: Cohort(numbers(), AXES | {"subject": list("abcdefa")}), "'a' more than once.*'session'"),
        (lambda c: Cohort(numbers(), AXES | {"band": 2}), "'band' needs a list"),
        (lambda c: Cohort(numbers()[1:], AXES), r"shape \(6, 3, 2, 5\)"),
        (lambda c: Cohort([*numbers()[1:], numbers()[0, :, :1]], AXES), r"values\['s6'\] has the shape"),
        (lambda c: Cohort(numbers(complex), AXES), "real numbers"),
        (lambda c: Cohort(numbers(), AXES, {"age": [1, 2]}), "2 values for 7 subjects"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(fb.ForebayError, match=message):
        call(Cohort(numbers(), AXES, SUBJECTS))


def test_xarray_shares_the_values_and_has_the_table():
    values = numbers()
    array = Cohort(values, AXES, SUBJECTS).to_xarray()
    assert np.shares_memory(array.values, values) and array.dims == tuple(AXES)
    same(array.sel(channel="O1").where(array.group == "control", drop=True), values[1::2, ..., 3])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_saved_cohort_opens_mapped_and_safetensors_reads_it(tmp_path, dtype):
    path, c = (
        tmp_path / "a.safetensors",
        Cohort(numbers(dtype, (7, 3, 2, 9000)), AXES | {"channel": range(9000)}, SUBJECTS),
    )
    one = c.select(subject="s1", session="rest", band="alpha", channel=5)
    for saved in (c, c.where(age=[30, 60, 47]).reduce(band="mean"), one):
        saved.save(path)
        for back in (cohort.open(path), pickle.loads(pickle.dumps(saved))):
            assert (back.axes, back.subjects, back.dtype) == (saved.axes, saved.subjects, saved.dtype)
            same(back.to_numpy(), saved.to_numpy())
        same(load_file(path)["values"], saved.to_numpy())
    c.save(path)
    opened = cohort.open(path)
    address = opened.to_numpy().ctypes.data
    spans = [
        line.split()[0].split("-")
        for line in Path("/proc/self/maps").read_text().splitlines()
        if line.endswith(str(path))
    ]
    assert any(int(start, 16) <= address < int(end, 16) for start, end in spans)
    opened.select(band="theta").save(path)
    same(opened.to_numpy(), c.to_numpy())
    assert list(tmp_path.iterdir()) == [path]


def test_version_1_opens():
    c = cohort.open(FIXTURE)
    assert c.axes == {"subject": ["a", "é", 3], "session": ["rest", "task"], "cell": [2, 4], "hertz": [0.5]}
    assert c.subjects == {"group": ["x", None, "y"], "age": [1.5, 2, True]}
    same(c.to_numpy().ravel(), np.array([*range(11), np.nan], np.float32))


def test_files_that_are_no_cohorts_and_places_that_cannot_be_written(tmp_path):
    path, c = tmp_path / "a.safetensors", Cohort(numbers(), AXES)
    notes = [None, "{", json.dumps({"version": 2}), json.dumps({"version": 1, "axes": {"x": [1]}, "subjects": {}})]
    for note, message in zip(notes, ["no saved cohort", "damaged", "Upgrade", "damaged"], strict=True):
        save_file({"values": numbers()}, path, note and {"forebay.cohort": note})
        with pytest.raises(fb.FormatError, match=f"a.safetensors: .*{message}"):
            cohort.open(path)
    c.save(path)
    cut(path, path.stat().st_size - 8)
    with pytest.raises(fb.FormatError, match=r"a\.safetensors"):
        cohort.open(path)
    with pytest.raises(FileNotFoundError):
        cohort.open(tmp_path / "b")
    with pytest.raises(OSError, match="no/a: cannot be written"):
        c.save(tmp_path / "no/a")
    with pytest.raises(ValueError, match="only text and numbers"):
        Cohort(np.zeros(4), {"subject": list(itertools.product("ab", "cd"))}).save(path)
