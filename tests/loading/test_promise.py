"""The same batches under any format, mode, threads and world size, and in every later release."""

import json

import forebay as fb
import numpy as np
import pytest
import safetensors.numpy
from forebay import vision as V
from helpers import MODES, TESTS, assert_same, counting, order, photo, save
from hypothesis import given, settings
from hypothesis import strategies as st

FIXTURES = TESTS / "fixtures"
PIXELS = np.stack([photo(12, 14, seed) for seed in range(23)])


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    root = tmp_path_factory.mktemp("stored")
    (root / "npy").mkdir()
    for i, pixels in enumerate(PIXELS):
        save(root / "png" / f"{i}.png", pixels)
        np.save(root / "npy" / f"{i}.npy", pixels)
    np.savez_compressed(root / "a.npz", data=PIXELS)
    safetensors.numpy.save_file({"data": PIXELS}, root / "a.safetensors")
    return root


def augmented(ds):
    steps = V.RandomResizedCrop(8), V.RandomHorizontalFlip(), V.ColorJitter(0.3), V.ToTensor(), V.RandomErasing()
    return ds.with_index().map(*steps)


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(
    name=st.sampled_from(["png", "npy", "a.npz", "a.safetensors"]),
    mode=st.sampled_from(MODES),
    workers=st.sampled_from([None, 0, 1, 5]),
    sizes=st.tuples(st.integers(1, 23), st.integers(1, 6), st.integers(1, 5)),
    options=st.fixed_dictionaries(
        {"seed": st.integers(0, 2**64 - 1), "shuffle": st.booleans(), "drop_last": st.booleans()}
    ),
    weighted=st.booleans(),
    epoch=st.integers(0, 3),
    stop=st.integers(0, 3),
)
def test_a_steps_samples_and_draws_depend_on_nothing_else(
    stored, name, mode, workers, sizes, options, weighted, epoch, stop
):
    length, batch, world = sizes
    options = {**options, "weights": np.arange(length) + 1 if weighted else None}
    reference = fb.DataLoader(augmented(fb.from_arrays(image=PIXELS[:length])), batch * world, num_workers=0, **options)
    reference.set_epoch(epoch)
    expected, states = [], [reference.state_dict()]
    for step in reference:
        expected.append(step)
        states.append(reference.state_dict())
    stop = min(stop, max(len(expected) - 1, 0))

    ds = augmented(fb.open(stored / name, mode=mode, fields={"image": "image" if name == "png" else "data"})[:length])
    ranks = []
    for rank in range(world):
        loader = fb.DataLoader(ds, batch, num_workers=workers, rank=rank, world_size=world, even=False, **options)
        loader.load_state_dict(states[stop])
        ranks.append(list(loader))
    assert len(ranks[0]) == len(expected) - stop
    for number, step in enumerate(expected[stop:]):
        for field in step:
            assert_same(np.concatenate([own[number][field] for own in ranks if number < len(own)]), step[field])


def test_a_state_of_version_1_resumes():
    saved = json.loads((FIXTURES / "loader_state_v1.json").read_text())
    loader = fb.DataLoader(counting(20), 3, shuffle=True, seed=5)
    loader.load_state_dict(saved["state"])
    assert order(loader) == saved["rest"]
