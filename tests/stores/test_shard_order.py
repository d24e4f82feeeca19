"""`shuffle="shards"`."""

import hashlib
from itertools import chain

import forebay as fb
import forebay.torch
import numpy as np
import pytest
from helpers import counting, order


@pytest.fixture(scope="module")
def rows(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rows") / "rows"
    ds = fb.from_arrays(x=np.arange(20_011), wide=np.zeros((20_011, 2000), np.uint8))
    fb.convert(ds, folder, format="safetensors", shard_size=3000)
    return folder


def ranks(ds, world, batch, **options):
    return [fb.DataLoader(ds, batch, shuffle="shards", rank=rank, world_size=world, **options) for rank in range(world)]


@pytest.mark.parametrize(("world", "batch"), [(1, 60), (2, 30), (3, 20), (12, 5)])
def test_each_step_has_the_same_samples_on_any_number_of_ranks(rows, world, batch):
    ds = fb.open(rows, fields=["x", "wide"]).select("x")
    expected = order(ranks(ds, 1, 60)[0])
    assert sorted(expected) == list(range(20_011))
    steps = zip(*([own["x"].tolist() for own in loader] for loader in ranks(ds, world, batch)), strict=True)
    assert [sorted(chain(*step)) for step in steps] == [sorted(expected[at : at + 60]) for at in range(0, 20_011, 60)]


@pytest.mark.parametrize("length", [1, 2, 7, 100, 5000])
def test_small_data_comes_once_and_in_a_new_order(length):
    loaders = ranks(counting(length), 3, 4, even=False)
    first, second = ([order(loader) for loader in loaders] for _ in range(2))
    assert sorted(chain(*first)) == sorted(chain(*second)) == list(range(length))
    assert length < 100 or set(first[0]) != set(second[0])


def test_a_state_resumes_on_another_world_size(rows):
    ds, seen = fb.open(rows).select("x"), []
    for loader in ranks(ds, 4, 32):
        batches = iter(loader)
        seen += [x for _ in range(37) for x in next(batches)["x"].tolist()]
    state = loader.state_dict()
    for loader in ranks(ds, 3, 50):
        loader.load_state_dict(state)
        seen += order(loader)
    assert sorted(seen) == list(range(20_011))
    with pytest.raises(ValueError, match="order shards"):
        fb.DataLoader(ds, 4, shuffle="blocks").load_state_dict(state)


def test_the_order_is_frozen_and_the_same_under_pytorchs_face(rows):
    ds = fb.open(rows)
    own = order(fb.DataLoader(ds, 32, shuffle="shards", rank=1, world_size=4, seed=7))
    assert order(fb.torch.DataLoader(ds, 32, shuffle="shards", rank=1, world_size=4, seed=7)) == own
    assert hashlib.sha1(str(own).encode()).hexdigest()[:12] == "586c5046df4f"


def test_a_batch_of_all_ranks_draws_on_many_places(rows):
    first = order(ranks(fb.open(rows).select("x"), 1, 64)[0])[:64]
    assert len({x // 100 for x in first}) > 30


@pytest.mark.parametrize(("world", "batch"), [(8, 64), (6, 25), (2, 3)])
def test_a_rank_fetches_little_more_than_its_share(server, rows, world, batch):
    (server.bucket / "rows").symlink_to(rows)
    far, near = (ranks(fb.open(source), world, batch)[1] for source in ("s3://b/rows", rows))
    assert order(far) == order(near)
    assert server.bytes < 1.3 * 20_011 * 2008 / world
