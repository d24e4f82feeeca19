"""Subsets by a function, and splits that keep the shares of classes."""

import pickle

import forebay as fb
import numpy as np
import pytest
from helpers import flat, pack


def test_a_filter_gets_the_sample_or_the_fields_that_it_names():
    ds = fb.from_arrays(x=np.arange(1000), y=np.arange(1000) % 7)
    subsets = [
        ds.filter(lambda sample: sample["y"] == 3 and sample["x"] > 900),
        ds.tuples("y", "x").filter(lambda sample: sample[0] == 3 and sample[1] > 900),
        ds.filter(lambda y, x: y == 3 and x > 900, on=["y", "x"]),
        ds.where(y=3, x=lambda x: x > 900),
    ]
    for subset in subsets:
        assert pickle.loads(pickle.dumps(subset)).array("x").tolist() == list(range(906, 1000, 7))
    assert len(ds.filter(lambda x: False, on="x").filter(bool)) == 0
    with pytest.raises(ZeroDivisionError):
        ds.filter(lambda x: 1 / int(x), on="x")


def test_a_test_reads_no_other_field_and_passes_no_gap(tmp_path):
    pack(
        tmp_path,
        {"a.png": b"bad", "b.png": flat(1), "c.png": flat(2), "all.csv": b"file,age,site\na,70,1\nb,,1\nc,50,1"},
    )
    assert fb.open(tmp_path).where(age=lambda age: age > 60).array("age").tolist() == [70]


@pytest.mark.parametrize("seed", range(5))
def test_each_class_keeps_its_share(seed):
    labels = np.random.default_rng(seed).choice(5, 1003, p=[0.6, 0.3, 0.07, 0.02, 0.01])
    ds, shares = fb.from_arrays(label=labels).with_index(), [0.7, 0.2, 0.1]
    parts = ds.split(shares, stratify="label", seed=seed)
    assert list(map(len, parts)) == list(map(len, ds.split(shares)))
    assert sorted(np.concatenate([part.array("index") for part in parts])) == list(range(1003))
    for part, share in zip(parts, shares, strict=True):
        assert np.abs(np.bincount(part.array("label"), minlength=5) - share * np.bincount(labels)).max() < 1.5
    assert (
        list(pickle.loads(pickle.dumps(parts[2])))
        == list(parts[2])
        != list(ds.split(shares, stratify="label", seed=9)[2])
    )


@pytest.mark.parametrize("seed", range(5))
def test_groups_stay_whole_while_classes_keep_their_shares(seed):
    subjects = np.repeat(np.arange(50), 4)
    train, test = fb.from_arrays(subject=subjects, label=subjects < 10).split(
        [0.8, 0.2], by="subject", stratify="label", seed=seed
    )
    assert not set(train.array("subject")) & set(test.array("subject"))
    assert (len(test), test.array("label").sum(), len(train)) == (40, 8, 160)
    few = fb.from_arrays(subject=np.arange(60) // 20, label=np.zeros(60, int))
    assert list(map(len, few.split([0.9, 0.05, 0.05], by="subject", stratify="label", seed=seed))) == [20, 20, 20]


@pytest.mark.parametrize("width", [1, 3, 8, 300])
def test_tiny_fields_that_are_read_for_a_run_are_those_of_their_samples(tmp_path, width):
    x = np.random.default_rng(0).integers(256, size=(70_000, width), dtype=np.uint8)
    np.save(tmp_path / "x.npy", x)
    ds = fb.open(tmp_path / "x.npy", labels=np.arange(70_000)).split([0.9, 0.1])[0].with_index()
    for batch in fb.DataLoader(ds, 4096, shuffle=True):
        np.testing.assert_array_equal(batch["data"], x[batch["label"]])
        assert ds[batch["index"][-1]]["label"] == batch["label"][-1]
