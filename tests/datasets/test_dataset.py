import gc
import pickle
import weakref

import forebay as fb
import numpy as np
import pytest
import torch
from forebay import vision as V
from helpers import assert_same, counting, numbered, numbers, order


def xs(ds):
    return ds.array("x").tolist()


@pytest.mark.parametrize(
    "view",
    [
        lambda a: a,
        lambda a: a[::-2, ::-1],
        lambda a: a.T,
        lambda a: a.astype(">i4"),
        lambda a: np.broadcast_to(a[0], (3, 4, 5)),
    ],
)
def test_from_arrays_takes_any_strides_without_copying(view):
    array = view(np.arange(120).reshape(6, 4, 5))
    ds = fb.from_arrays(x=array)
    assert_same(ds.array("x"), array)
    if array.flags.writeable:
        array[1] = -1
        assert (ds[1]["x"] == -1).all()


def test_from_arrays_takes_lists_tensors_and_text_and_refuses_the_rest():
    ds = fb.from_arrays(x=torch.arange(2), y=[0.5, 1.5], name=np.array(["a", "bc"], object))
    assert ds[1] == {"x": 1, "y": 1.5, "name": "bc"} and isinstance(ds[1]["x"], np.int64)
    assert ds.array("name").tolist() == ["a", "bc"]
    for arrays in [{}, {"x": 1}, {"x": [1], "y": [1, 2]}, {"x": [[1], [1, 2]]}, {"x": [object()]}]:
        with pytest.raises(fb.ForebayError):
            fb.from_arrays(**arrays)


@pytest.mark.parametrize("part", [slice(2, 7), slice(None, None, -3), slice(-4, 99), slice(5, 2), slice(-99, None, -1)])
def test_slices_are_pythons(part):
    assert xs(counting(10)[part]) == list(range(10))[part]
    assert xs(counting(10)[1:][part]) == list(range(1, 10))[part]


def test_indices():
    ds = counting(5)
    assert (ds[-1]["x"], ds[np.uint8(2)]["x"], ds[torch.tensor(3)]["x"]) == (4, 2, 3)
    assert xs(ds.take([4, 4, -5])) == [4, 4, 0] and xs(ds.take(np.arange(5) > 2)) == [3, 4] and xs(ds.take([])) == []
    for bad in (lambda: ds[5], lambda: ds[-6], lambda: ds[10**40], lambda: ds.take([-6]), lambda: ds.take([0.5])):
        with pytest.raises(IndexError):
            bad()


def test_select_tuples_and_with_index():
    ds = fb.from_arrays(a=[1, 2, 3], b=[4, 5, 6])
    assert ds.select("b")[0] == {"b": 4}
    assert ds.tuples("b", "a", "b")[1:].with_index()[0] == (5, 2, 5, 0)
    assert ds.with_index("i").take([2])[0]["i"] == 2
    assert ds.tuples("b", "a").map(lambda a: -a, on="a")[0] == (4, -1)
    assert ds.tuples("b", "a").map(lambda s: {"c": s["a"] + s["b"]})[0] == (5,)
    with pytest.raises(KeyError, match='"a", "b"'):
        ds.select("c")
    with pytest.raises(ValueError, match='named "a"'):
        ds.with_index("a")


def test_fields_that_are_not_asked_for_are_not_read(tmp_path):
    ds = fb.open(numbered(tmp_path, ["cat/0.png", "dog/0.png"])).map(V.ToTensor())
    (tmp_path / "cat/0.png").unlink()
    assert ds.array("label").tolist() == [0, 1] and ds.select("label")[0] == {"label": 0}
    assert len(ds.where(label="dog")) == 1


def test_where():
    ds = fb.from_arrays(
        x=range(4), who=["a", "b", "a", "c"], dose=np.float32([0.1, 2, 0.1, np.nan]), ill=[True, True, False, False]
    )
    assert xs(ds.where(who="a")) == xs(ds.where(dose=0.1)) == [0, 2]
    assert xs(ds.where(who=["b", "c"], ill=True)) == xs(ds.where(dose=2)) == xs(ds.where(x=np.int8(1))) == [1]
    assert (xs(ds.where(dose=None)), xs(ds.where(who="z"))) == ([3], [])
    with pytest.raises(ValueError, match="never equals"):
        ds.where(x="1")


@pytest.mark.parametrize(
    ("length", "shares", "sizes"),
    [(10, [0.7, 0.2, 0.1], [7, 2, 1]), (5001, [0.5, 0, 0.5], [2501, 0, 2500]), (5, [3, 2], [3, 2])],
)
def test_split_is_a_seeded_partition(length, shares, sizes):
    parts = [xs(part) for part in counting(length).split(shares)]
    assert list(map(len, parts)) == sizes and sorted(x for part in parts for x in part) == list(range(length))
    assert parts[0] == xs(counting(length).split(shares)[0]) != xs(counting(length).split(shares, seed=1)[0])
    with pytest.raises(ValueError, match="add up"):
        counting(length).split([0.5, 0.4])


@pytest.mark.parametrize("seed", range(5))
def test_split_keeps_groups_whole_and_no_part_empty(seed):
    subjects = np.random.default_rng(seed).integers(20, size=1000)
    ds = fb.from_arrays(x=np.arange(1000), subject=subjects.astype(str))
    parts = ds.split([0.7, 0.29, 0.01], by="subject", seed=seed)
    groups = [set(part.array("subject")) for part in parts]
    assert sum(map(len, groups)) == len(set.union(*groups)) == 20 and all(groups)
    assert sum(map(len, parts)) == 1000 and abs(len(parts[0]) - 700) < 50


def test_concat(tmp_path):
    joined = fb.concat(
        [fb.from_arrays(x=[[1]], y=[2]), fb.from_arrays(y=[4], x=[[3]])[:0], fb.from_arrays(y=[6], x=[[5, 5]])]
    )
    assert (joined.schema["x"].shape, joined.array("y").tolist(), joined[1]["x"].tolist()) == ((None,), [2, 6], [5, 5])
    for other in (fb.from_arrays(z=[1]), fb.from_arrays(x=[1.5])):
        with pytest.raises(fb.ShapeError):
            fb.concat([counting(2), other])
    a, b = (fb.open(numbered(tmp_path / name, [f"{name}/0.png", "z/0.png"])) for name in "ab")
    assert fb.concat([a, a]).classes == ["a", "z"]
    with pytest.raises(fb.ShapeError, match="classes="):
        fb.concat([a, b])


def test_callables_get_samples_or_values_of_their_own():
    def change(sample):
        sample["x"] *= 2
        return {
            "x": sample["x"],
            "text": "a",
            "thing": {1},
            "half": 0 if sample["x"][0] == 0 else 0.5,
            "t": torch.ones(2),
        }

    array = np.arange(4).reshape(2, 2)
    ds = fb.from_arrays(x=array, dropped=[0, 0]).map(change).map(lambda x: x.T + 1, on="x")
    batch = fb.DataLoader(ds, 2).peek()
    assert (batch["x"].tolist(), batch["text"], batch["thing"]) == ([[1, 3], [5, 7]], ["a", "a"], [{1}, {1}])
    assert (batch["half"].tolist(), batch["t"].dtype, array.sum()) == ([0, 0.5], np.float32, 6)
    assert [field.kind for field in ds.schema.values()] == ["array", "text", "object", "array", "array"]


def test_callables_that_return_the_wrong_thing():
    with pytest.raises(ValueError, match="as a dict"):
        counting(2).map(lambda sample: sample["x"])[0]
    with pytest.raises(fb.ShapeError, match="same keys"):
        counting(2).map(lambda sample: {f"x{sample['x']}": 0})[1]
    with pytest.raises(TypeError, match="not a step"):
        counting(2).map(V.ToTensor)


def test_rng_is_fresh_when_indexed_and_reproducible_under_a_loader():
    ds = fb.from_arrays(x=np.zeros(6), y=np.zeros(6)).map(lambda x, rng: rng.random(), on=["x", "y"])
    assert ds[0]["x"] != ds[0]["x"] and len(set(ds[0].values())) == 1
    loader = fb.DataLoader(ds, 4)
    first, second = order(loader), order(loader)
    assert first == order(fb.DataLoader(ds, 1, num_workers=0)) and len({*first, *second}) == 12


def test_a_callable_that_holds_its_loader_is_collected():
    class Module:
        def step(self, sample):
            return sample

    module = Module()
    module.loader = fb.DataLoader(counting(3).map(module.step))
    assert order(module.loader) == [0, 1, 2]
    module = weakref.ref(module)
    gc.collect()
    assert module() is None


def test_a_pickle_holds_the_recipe_and_notices_changed_data(tmp_path, mode, monkeypatch):
    numbered(tmp_path / "data", [f"{name}/{i}.png" for name in "ab" for i in range(5)])
    monkeypatch.chdir(tmp_path)
    ds = fb.open("data", mode=mode).with_index().where(label="b")[::-1].split([0.8, 0.2])[0].take([0, 2, 3])
    ds = fb.concat([ds, ds]).map(V.Resize(2)).map(np.copy, on="image").select("image", "index")
    monkeypatch.chdir("/")
    pickled = pickle.dumps(ds)
    assert numbers(pickle.loads(pickled)) == numbers(ds) and len(pickled) < 2000
    (tmp_path / "data/a/0.png").unlink()
    with pytest.raises(fb.FormatError, match="had 10 samples"):
        pickle.loads(pickled)
