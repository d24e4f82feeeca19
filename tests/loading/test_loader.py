import json
import pickle
import threading
import time
from collections import Counter

import forebay as fb
import numpy as np
import pytest
from helpers import assert_same, counting, numbered, order
from scipy.stats import chisquare


def batches(loader):
    return [batch["x"].tolist() for batch in loader]


def test_batches_keep_the_stored_order_and_len_is_exact():
    assert batches(fb.DataLoader(counting(5), 2)) == [[0, 1], [2, 3], [4]]
    for length, drop_last, count in [(5, False, 3), (5, True, 2), (1, True, 0), (0, False, 0)]:
        loader = fb.DataLoader(counting(length), 2, shuffle=True, drop_last=drop_last)
        assert len(loader) == len(batches(loader)) == count


def test_every_permutation_is_equally_likely():
    loader = fb.DataLoader(counting(4), 4, shuffle=True, num_workers=0)
    seen = Counter(tuple(order(loader)) for _ in range(4800))
    assert len(seen) == 24 and chisquare(list(seen.values())).pvalue > 1e-4


def test_only_a_delivered_batch_claims_an_epoch():
    reference = fb.DataLoader(counting(50), 10, shuffle=True)
    epochs = [batches(reference) for _ in range(4)]
    loader = fb.DataLoader(counting(50), 10, shuffle=True)
    early, late = iter(loader), iter(loader)
    assert loader.peek()["x"].tolist() == epochs[0][0]
    assert next(late)["x"].tolist() == epochs[0][0]
    assert (batches(early), batches(late), batches(loader)) == (epochs[1], epochs[0][1:], epochs[2])
    loader.set_epoch(1)
    assert batches(loader) == epochs[1] != epochs[2]


def test_a_held_batch_never_changes_and_is_writable():
    array = np.arange(40, dtype=np.float32).repeat(20_000).reshape(40, -1)
    loader = fb.DataLoader(fb.from_arrays(x=array), 2)
    held = [batch["x"][1:, 5:] for batch in loader][::3]
    for batch in loader:
        batch["x"][:] = -1
    del loader
    assert_same(np.concatenate(held), array[1::6, 5:])


@pytest.mark.parametrize(
    ("length", "even", "last"),
    [
        (11, True, [[6, 7], [8, 9], [10]]),
        (10, True, [[6, 7], [8], [9]]),
        (8, True, [[6], [7], [6]]),
        (8, False, [[6], [7], None]),
    ],
)
def test_the_last_step_is_spread_over_the_ranks(length, even, last):
    loaders = [fb.DataLoader(counting(length), 2, rank=rank, world_size=3, even=even) for rank in range(3)]
    expected = [[[2 * rank, 2 * rank + 1]] + [tail] * bool(tail) for rank, tail in enumerate(last)]
    assert [len(loader) for loader in loaders] == list(map(len, expected))
    assert [batches(loader) for loader in loaders] == expected
    assert loaders[0].state_dict() == loaders[2].state_dict()


def saved_after(loader, count):
    epoch = iter(loader)
    for _ in range(count):
        next(epoch)
    return json.loads(json.dumps(loader.state_dict()))


def test_resume_on_fewer_ranks_continues_the_same_order():
    def loader(size=1, **options):
        return fb.DataLoader(counting(50), size, shuffle=True, seed=2**64 - 1, **options)

    whole = loader()
    _, second, third = order(whole), order(whole), order(whole)
    stopped = loader(4, rank=2, world_size=3)
    order(stopped)
    state, resumed = saved_after(stopped, 2), loader(7)
    resumed.load_state_dict(state)
    assert resumed.state_dict() == state and state["position"] == 24
    resumed.set_epoch(1)
    assert (len(resumed), order(resumed), len(resumed), order(resumed)) == (4, second[24:], 8, third)
    resumed.load_state_dict(state)
    resumed.set_epoch(2)
    assert order(resumed) == third


@pytest.mark.parametrize("options", [{"shuffle": True}, {"shuffle": True, "drop_last": True}, {"sampler": range(10)}])
def test_a_state_saved_at_the_last_batch_does_not_repeat_the_epoch(options):
    first, resumed = (fb.DataLoader(counting(10), 4, **options) for _ in range(2))
    state = saved_after(first, len(first))
    resumed.load_state_dict(state)
    assert order(resumed) == order(first) != []
    resumed.load_state_dict(state)
    resumed.set_epoch(0)
    assert (len(resumed), order(resumed)) == (0, [])


def test_a_state_of_another_loader_is_refused():
    state = saved_after(fb.DataLoader(counting(9), 2, shuffle=True), 1)
    for length, options, cause in [
        (8, {"shuffle": True}, "length"),
        (9, {"shuffle": True, "seed": 1}, "seed"),
        (9, {}, "shuffle"),
    ]:
        with pytest.raises(ValueError, match=cause):
            fb.DataLoader(counting(length), **options).load_state_dict(state)
    for bad in [{}, None, {**state, "position": 99}, {**state, "epoch": "1"}, {**state, "version": 2}]:
        with pytest.raises(ValueError):
            fb.DataLoader(counting(9), shuffle=True).load_state_dict(bad)


def test_a_loader_can_be_pickled_between_epochs():
    loader = fb.DataLoader(counting(20), 3, shuffle=True)
    order(loader)
    assert order(pickle.loads(pickle.dumps(loader))) == order(loader)


def test_a_sampler_is_not_sharded_and_is_replayed():
    def loader(**options):
        return fb.DataLoader(counting(9), 2, sampler=[8, 1, 1, 3, -1], **{"rank": 1, "world_size": 2, **options})

    assert (len(loader()), batches(loader()), batches(loader(drop_last=True))) == (
        3,
        [[8, 1], [1, 3], [8]],
        [[8, 1], [1, 3]],
    )
    state, resumed = saved_after(loader(), 1), loader()
    resumed.load_state_dict(state)
    assert (len(resumed), order(resumed)) == (2, [1, 3, 8])
    with pytest.raises(ValueError, match="world_size"):
        loader(world_size=3).load_state_dict(state)


def test_samplers_that_are_endless_read_once_or_wrong():
    loader = fb.DataLoader(counting(3), 2, sampler=(i % 3 for i in range(10**18)))
    assert loader.peek()["x"].tolist() == next(iter(loader))["x"].tolist() == [0, 1]
    epoch = iter(fb.DataLoader(counting(3), 1, sampler=[0, 3]))
    assert next(epoch)["x"] == 0
    with pytest.raises(IndexError):
        next(epoch)


def test_weights_draw_with_replacement():
    weights = np.tile([0, 1, 3, 0], 2500)
    drawn = np.array(order(fb.DataLoader(counting(10_000), 500, weights=weights)))
    assert len(drawn) == 10_000 and set(drawn % 4) == {1, 2} and 0.73 < (drawn % 4 == 2).mean() < 0.77


def ragged(tmp_path, shapes):
    for i, shape in enumerate(shapes):
        np.savez(tmp_path / f"{i}.npz", audio=np.full(shape, i + 1, np.int16), n=i)
    return fb.open(tmp_path)


def test_unequal_shapes_are_an_error_with_the_samples_and_remedies(tmp_path):
    with pytest.raises(fb.ShapeError, match=r'\(2,\) in sample 0 .*0\.npz.*\(3,\) in sample 2 .*"pad".*"list"'):
        list(fb.DataLoader(ragged(tmp_path, [2, 2, 3]), 3))


def test_padding_lists_and_collate_fn(tmp_path):
    ds = ragged(tmp_path, [(2, 1), (2, 3), (2, 0)])
    audio, n, lengths = fb.DataLoader(ds.tuples("audio", "n"), 3, collate={"audio": "pad"}).peek()
    assert audio.tolist() == [[[1, 0, 0]] * 2, [[2, 2, 2]] * 2, [[0, 0, 0]] * 2]
    assert (n.tolist(), lengths.tolist()) == ([0, 1, 2], [1, 3, 0])
    assert fb.DataLoader(ds, 1, collate={"audio": "pad"}).peek()["audio_length"].tolist() == [1]
    assert [a.shape[1] for a in fb.DataLoader(ds, 3, collate={"audio": "list"}).peek()["audio"]] == [1, 3, 0]
    assert list(fb.DataLoader(ds.tuples("n"), 2, collate_fn=lambda samples: samples)) == [[(0,), (1,)], [(2,)]]


def test_padding_leaves_nothing_of_a_reused_buffer():
    ds = counting(30).map(lambda x: np.ones(40_000 - 1000 * (x % 7)), on="x")
    for batch in fb.DataLoader(ds, 3, collate={"x": "pad"}):
        assert_same(batch["x"].sum(axis=1).astype(int), batch["x_length"])


def test_a_missing_float_is_nan_and_a_missing_integer_an_error():
    floats = counting(4).map(lambda x: x / 2 if x < 1 else None, on="x")
    np.testing.assert_array_equal(order(fb.DataLoader(floats, 2)), [0, np.nan, np.nan, np.nan])
    with pytest.raises(fb.ShapeError, match=r'no value in sample 1.*"list"'):
        list(fb.DataLoader(counting(2).map(lambda x: None if x else x, on="x"), 2))


@pytest.fixture
def damaged(tmp_path):
    numbered(tmp_path, [f"{i}.png" for i in range(20)])
    (tmp_path / "3.png").write_bytes(b"")
    numbered(tmp_path, ["11.png"])
    good = (tmp_path / "11.png").read_bytes()
    (tmp_path / "11.png").write_bytes(good[:19] + b"\x09" + good[20:])  # another width, which fails its checksum
    return fb.open(tmp_path).with_index("x")


def test_a_bad_sample_raises_in_its_turn(damaged):
    epoch = iter(fb.DataLoader(damaged, 2))
    assert next(epoch)["x"].tolist() == [0, 1]
    with pytest.raises(fb.SampleError, match=r'3\.png \(sample 3\).*empty.*on_error="skip"') as raised:
        next(epoch)
    again = pickle.loads(pickle.dumps(raised.value))
    assert (again.index, again.path[-5:]) == (3, "3.png")
    assert next(epoch)["x"].tolist() == [4, 5]


def test_skipping_substitutes_the_same_samples_under_any_threads(damaged):
    orders = []
    for size, workers in [(1, 0), (11, 1), (20, 4)]:
        loader = fb.DataLoader(damaged, size, num_workers=workers, on_error="skip")
        with pytest.warns(UserWarning, match="Skipped"):
            delivered = list(loader)
        assert [error.index for error in loader.errors] == [3, 11]
        assert all(batch["image"][:, 0, 0, 0].tolist() == batch["x"].tolist() for batch in delivered)
        orders.append(order(delivered))
    assert orders[0] == orders[1] == orders[2]
    assert [i for i, x in enumerate(orders[0]) if i != x] == [3, 11]


@pytest.mark.filterwarnings("ignore:Skipped")
def test_skipping_gives_up(damaged):
    with pytest.raises(fb.LimitError, match="error_budget"):
        list(fb.DataLoader(damaged, 4, on_error="skip", error_budget=1))
    with pytest.raises(fb.LimitError, match="all bad"):
        list(fb.DataLoader(damaged.take([3, 11]), on_error="skip"))


def test_a_callables_exception_stays_itself_or_is_skipped():
    ds = counting(8).map(lambda x: x + 0 // (int(x) - 5), on="x")
    with pytest.raises(ZeroDivisionError) as raised:
        list(fb.DataLoader(ds, 2))
    assert raised.value.__notes__ == ["In sample 5"]
    loader = fb.DataLoader(ds, 2, on_error="skip")
    with pytest.warns(UserWarning):
        assert 5 not in order(loader)
    assert isinstance(loader.errors[0].__cause__, ZeroDivisionError)
    with pytest.raises(RuntimeError, match="StopIteration"):
        list(fb.DataLoader(counting(3).map(lambda x: next(iter([])) if x else x, on="x")))


@pytest.mark.parametrize(
    ("options", "ahead"),
    [({"prefetch_factor": 3}, 3), ({"memory": "25kB"}, 2), ({"memory": 1}, 1), ({"num_workers": 0}, 0)],
)
def test_fetching_ahead_is_bounded(options, ahead):
    seen = set()
    ds = counting(100).map(lambda x: seen.add(int(x)) or np.zeros(1250), on="x", run="thread")
    epoch = iter(fb.DataLoader(ds, **{"num_workers": 4, **options}))
    next(epoch)
    deadline = time.monotonic() + 30
    while len(seen) <= ahead and time.monotonic() < deadline:
        time.sleep(0.01)
    time.sleep(0.2)
    assert seen == set(range(1 + ahead))


def test_workers_are_threads_and_zero_is_the_callers_own():
    ds = counting(8).map(lambda x: threading.get_ident(), on="x", run="thread")
    assert set(order(fb.DataLoader(ds, 2, num_workers=0))) == {threading.get_ident()}
    meeting = threading.Barrier(3, timeout=30)
    met = counting(3).map(
        lambda x: x if threading.current_thread() is threading.main_thread() else meeting.wait(), on="x", run="thread"
    )
    assert sorted(order(fb.DataLoader(met, 3, num_workers=3))) == [0, 1, 2]


def test_stats_name_a_slow_callable():
    loader = fb.DataLoader(counting(20).map(lambda x: time.sleep(0.01) or x, on="x"), 5)
    list(loader)
    stats = json.loads(json.dumps(loader.stats()))
    assert (stats["batches"], stats["samples"], stats["bottleneck"]) == (4, 20, "callable")
    assert "callables" in stats["advice"] and stats["stage_seconds"]["callable"] >= 0.2


@pytest.mark.parametrize(
    "options",
    [
        {"batch_size": 0},
        {"num_workers": -1},
        {"rank": 1},
        {"shuffle": "yes"},
        {"on_error": "ignore"},
        {"memory": "lots"},
        {"sampler": [0], "shuffle": True},
        {"weights": [1]},
        {"weights": [0, 0]},
        {"weights": [1, np.nan]},
        {"collate": {"y": "pad"}},
        {"collate": {"x": "pad"}},
    ],
    ids=str,
)
def test_wrong_options_are_refused_at_once(options):
    with pytest.raises(ValueError):
        fb.DataLoader(counting(2), **options)
