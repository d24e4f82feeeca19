"""`shuffle="blocks"`, and what an exact shuffle says of compressed data."""

import json
import warnings

import forebay as fb
import h5py
import numpy as np
import pytest
from helpers import TESTS, order, run_python

COUNT, CHUNK = 20_000, 100


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """80 MB, in which each sample's `x` is its index."""
    folder = tmp_path_factory.mktemp("blocks")
    with h5py.File(folder / "a.h5", "w") as file:
        file["x"] = np.arange(COUNT)
        wide = np.arange(COUNT, dtype="i4")[:, None].repeat(1000, 1)
        file.create_dataset("wide", data=wide, chunks=(CHUNK, 1000), compression="gzip", compression_opts=1)
    for name, compression in {
        "a.tar": "gzip",
        "a.parquet": "snappy",
        "a.tfrecord": "gzip",
        "a.safetensors": None,
        "a.zip": None,
    }.items():
        fb.convert(folder / "a.h5", folder / name, compression=compression, shard_size=12_000)
    return folder


def blocks(ds, batch_size=500, **options):
    return fb.DataLoader(ds, batch_size, shuffle="blocks", **options)


@pytest.mark.parametrize("name", ["a.h5", "a.tar", "a.parquet", "a.tfrecord", "a.safetensors", "a.zip"])
def test_an_epoch_is_a_permutation_that_stays_in_few_blocks_at_a_time(folder, name):
    loader, seen = blocks(fb.open(folder / name), memory="64MB"), []
    for batch in loader:
        assert (batch["wide"] == batch["x"][:, None]).all()
        seen += batch["x"].tolist()
    assert sorted(seen) == list(range(COUNT))
    assert 10 < len({x // CHUNK for x in seen[:1000]}) < 100
    assert np.mean(np.abs(np.diff(seen)) == 1) < 0.01
    assert order(loader) != seen


@pytest.mark.parametrize("name", ["a.h5", "a.tar", "a.parquet", "a.tfrecord"])
def test_threads_that_unpack_ahead_deliver_in_order(folder, name):
    firsts = [batch["wide"][:, -1].copy() for batch in fb.DataLoader(fb.open(folder / name), 300, num_workers=5)]
    assert np.concatenate(firsts).tolist() == list(range(COUNT))


def test_the_order_depends_on_no_setting_of_the_machine(folder):
    ds = fb.open(folder / "a.h5").select("x")
    expected = order(blocks(ds))
    assert expected[::2500] == json.loads((TESTS / "fixtures/blocks_order.json").read_text())
    assert order(blocks(fb.open(folder / "a.h5", mode="lazy").select("x"), 77, num_workers=0, memory="1GB")) == expected
    assert order(blocks(ds, seed=1)) != expected
    ranks = [blocks(ds, 250, rank=rank, world_size=2, num_workers=3) for rank in range(2)]
    assert [x for step in zip(*ranks, strict=True) for batch in step for x in batch["x"]] == expected


def test_a_state_resumes_only_on_the_same_layout(folder):
    ds = fb.open(folder / "a.h5").select("x")
    first, second = blocks(ds), blocks(ds, 300)
    next(iter(first))
    second.load_state_dict(first.state_dict())
    assert order(second) == order(blocks(ds))[500:]
    for other in (blocks(fb.open(folder / "a.parquet")), fb.DataLoader(ds, shuffle=True)):
        with pytest.raises(ValueError, match="order"):
            other.load_state_dict(first.state_dict())


def test_subsets_keep_their_blocks(folder):
    ds = fb.open(folder / "a.h5").select("x")
    for part in (ds.split([0.9, 0.1])[0], ds[::-2], fb.concat([ds[150:9000], ds[:0], ds[9000:]])):
        seen = order(blocks(part))
        assert sorted(seen) == sorted(part.array("x"))
        assert len({x // CHUNK for x in seen[:1000]}) < 80
    assert order(blocks(ds[:0])) == []
    assert sorted(order(blocks(fb.from_arrays(x=np.arange(9))))) == list(range(9))


def test_an_order_that_unpacks_the_data_many_times_says_so(folder):
    ds = fb.open(folder / "a.h5")
    for costly, options in [(ds, {"shuffle": True}), (ds, {"weights": np.ones(COUNT)}), (ds.split([0.9, 0.1])[0], {})]:
        with pytest.warns(UserWarning, match=r'about \d\d times.*shuffle="blocks".*memory=.*convert') as caught:
            fb.DataLoader(costly, 8, memory="20MB", **options).peek()
        assert len(caught) == 1
    with pytest.warns(UserWarning, match=r'window.*memory="2\dMB"'):
        blocks(ds, memory="8MB")
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        fb.DataLoader(ds, 8, shuffle=True)
        fb.DataLoader(ds, 8, memory="8MB")
        fb.DataLoader(fb.open(folder / "a.safetensors"), 8, shuffle=True, memory="8MB")


@pytest.mark.parametrize("name", ["a.h5", "a.tar", "a.parquet"])
def test_memory_bounds_the_blocks(folder, name):
    script = """
        import resource, sys, numpy, forebay as fb
        peak = lambda: resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
        ds = fb.open(sys.argv[1], mode="lazy")
        before = peak()
        for batch in fb.DataLoader(ds, 64, shuffle="blocks", memory="28MB", num_workers=2):
            pass
        print(peak() - before)
    """
    assert int(run_python(script, folder / name)) < 50


def test_weights_say_that_they_override_blocks():
    with pytest.warns(UserWarning, match="nothing is read by blocks"):
        fb.DataLoader(fb.from_arrays(x=np.arange(4)), 2, shuffle="blocks", weights=[1, 1, 1, 1])
