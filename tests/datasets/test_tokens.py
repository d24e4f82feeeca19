"""Sequences, packing, mixing and padding."""

import collections
import json
import pickle
import runpy

import datasets
import forebay as fb
import numpy as np
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest
import torch
from forebay.torch import DataLoader
from helpers import TESTS, counting, everything, megatron


def documents(count, low, high):
    """Each token is another."""
    ends = np.cumsum(np.random.default_rng(0).integers(low, high + 1, count))
    return [own.tolist() for own in np.split(np.arange(1, ends[-1] + 1), ends[:-1])]


def tokenize(sample):
    return {"input_ids": [int(word) for word in sample["text"].split()]}


def stored(folder, how, lists):
    table = pa.table({"id": range(len(lists)), "input_ids": lists})
    if how == "megatron":
        return fb.open(megatron(folder / "a", lists, dtype="int32"))
    if how == "callable":
        return fb.from_arrays(text=[" ".join(map(str, own)) for own in lists]).map(tokenize)
    if how == "converted":
        fb.convert(stored(folder, "callable", lists), path := folder / "a.parquet")
    elif how == "hugging_face":
        datasets.Dataset(table).save_to_disk(path := folder / "set", num_shards=3)
    elif how == "jsonl":
        (path := folder / "a.jsonl").write_text("".join(json.dumps(own) + "\n" for own in table.to_pylist()))
    else:
        (pq.write_table if how == "parquet" else pyarrow.feather.write_feather)(table, path := folder / f"a.{how}")
    return fb.open(path)


WAYS = ["megatron", "callable", "converted", "hugging_face", "jsonl", "parquet", "feather"]


def assert_sequences(ds, tokens, length):
    count = (len(tokens) - 1) // length
    (batch,) = fb.DataLoader(pickle.loads(pickle.dumps(ds)), count + 1)
    assert (list(batch), batch["input_ids"].dtype) == (["input_ids", "targets"], np.int64)
    np.testing.assert_array_equal(batch["input_ids"], tokens[: count * length].reshape(count, length))
    np.testing.assert_array_equal(batch["targets"], tokens[1 : count * length + 1].reshape(count, length))
    np.testing.assert_array_equal(ds.select("targets")[-1]["targets"], batch["targets"][-1])


@pytest.mark.parametrize("how", WAYS)
def test_sequences_over_documents(tmp_path, how):
    ds = stored(tmp_path, how, lists := documents(200, 0, 40))
    for length in (1, 7, 100):
        assert_sequences(ds.sequences(length), np.concatenate(lists), length)
    assert_sequences(ds[::-2].sequences(7), np.concatenate(lists[::-2]), 7)


@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", ">u2", "i4", "u4", "i8", "u8"])
def test_sequences_over_a_stream(tmp_path, mode, dtype):
    tokens = (np.arange(3001) * 37 % (2**20 if dtype[-1] in "48" else 2**16)).astype(dtype)
    for number, part in enumerate(np.split(tokens, [1000, 1003])):
        np.save(tmp_path / f"{number}.npy", part)
    ds = fb.concat([fb.open(tmp_path / f"{number}.npy", mode=mode) for number in range(3)])
    assert_sequences(ds.sequences(100), tokens, 100)
    assert_sequences(ds[5:2000].sequences(64), tokens[5:2000], 64)
    assert_sequences(ds[::3].sequences(64), tokens[::3], 64)
    assert (len(ds.sequences(3000)), len(ds.sequences(3001))) == (1, 0)


def test_bare_files_and_those_of_llm_c(tmp_path):
    tokens = np.arange(5000, dtype="u2")
    tokens.tofile(tmp_path / "train.bin")
    assert_sequences(fb.open(tmp_path / "train.bin", dtype="uint16", shape=()).sequences(64), tokens, 64)
    for name, head, dtype in [("gpt", [20240520, 1], "u2"), ("llama", [20240801, 7], "u4")]:
        for number, part in enumerate(np.split(tokens.astype(dtype), 2)):
            header = np.array([*head, len(part)] + [0] * 253, "i4")
            (tmp_path / f"{name}_{number}.bin").write_bytes(header.tobytes() + part.tobytes())
        assert_sequences(fb.open(tmp_path / f"{name}_*.bin").sequences(64), tokens, 64)


@pytest.mark.parametrize("how", WAYS)
def test_packing_loses_nothing(tmp_path, how):
    packed, found = stored(tmp_path, how, lists := documents(300, 0, 80)).pack(32, pad=-7), []
    (batch,) = fb.DataLoader(pickle.loads(pickle.dumps(packed)), len(packed))
    assert list(batch) == ["input_ids", "position_ids", "segment_ids", "labels"]
    for ids, positions, segments, labels in zip(*batch.values(), strict=True):
        parts = [ids[segments == number].tolist() for number in range(1, segments.max() + 1)]
        padding = [0] * (32 - sum(map(len, parts)))
        assert ids.tolist() == [token for part in parts for token in part] + [-7] * len(padding)
        assert positions.tolist() == [at for part in parts for at in range(len(part))] + padding
        assert labels.tolist() == [own for part in parts for own in (-100, *part[1:])] + [-100] * len(padding)
        found += parts
    assert sorted(found) == [own[at : at + 32] for own in lists for at in range(0, len(own), 32)]


@pytest.mark.parametrize(("low", "high"), [(1, 30), (25, 50), (5, 300)])
def test_packing_fills_its_rows(tmp_path, low, high):
    packed = stored(tmp_path, "megatron", lists := documents(30_000, low, high)).pack(256)
    assert sum(map(len, lists)) / (256 * len(packed)) > 0.985


def test_a_plan_is_kept_until_the_data_changes(tmp_path, cache_folder):
    def kept():
        return {path: path.stat().st_mtime_ns for path in cache_folder.rglob("indexes/*")}

    ds = stored(tmp_path, "megatron", documents(50, 1, 9))
    before, first, after = kept(), everything(ds.pack(16)), kept()
    assert len(after) == len(before) + 1
    assert (everything(fb.open(tmp_path / "a.idx").pack(16)), kept()) == (first, after)
    assert everything(ds[1:].pack(16)) != first
    assert len(stored(tmp_path, "megatron", [[1] * 16] * 50).pack(16)) == 50


def test_what_holds_no_tokens_is_refused():
    ds = fb.from_arrays(a=np.ones((4, 3), int), b=np.ones((4, 3), int), x=np.ones((4, 3)), label=np.arange(4))
    with pytest.raises(KeyError, match="on="):
        ds.pack(8)
    with pytest.raises(KeyError, match="on="):
        ds.select("x", "label").sequences(2)
    with pytest.raises(ValueError, match="whole numbers"):
        ds.sequences(8, on="x")
    with pytest.raises(ValueError, match="sequences"):
        ds.pack(8, on="label")
    with pytest.raises(ValueError, match="random"):
        ds.map(lambda ids, rng: ids[: rng.integers(3)], on="a").pack(8, on="a")
    assert len(ds.pack(8, on="b")) == 2


@pytest.mark.parametrize("weights", [(3, 1, 0), (0.2, 0.5, 0.3), (1, 1e-2, 2**0.5)])
def test_every_stretch_of_a_mixture_has_the_shares(weights):
    parts = [fb.from_arrays(i=np.arange(size)) for size in (7, 100, 1)]
    mixed = pickle.loads(pickle.dumps(fb.mix(parts, weights, length=5000)))
    sources, indices = mixed.array("source"), mixed.array("i")
    for number, (part, weight) in enumerate(zip(parts, weights, strict=True)):
        assert np.ptp(np.cumsum(sources == number) - np.arange(1, 5001) * weight / sum(weights)) <= 2
        own = indices[sources == number]
        passes = own[: len(own) // len(part) * len(part)].reshape(-1, len(part))
        assert (np.sort(passes) == np.arange(len(part))).all()
    assert fb.mix(parts, weights, length=5000, seed=1).array("i").tolist() != indices.tolist()


def test_a_mixture_takes_no_memory_and_keeps_its_order():
    mixed = fb.mix([counting(5), counting(1000)], [1, 3], length=10**15)
    assert collections.Counter(mixed[-400:].array("source")) == {0: 100, 1: 300}
    assert mixed[:8].array("x").tolist() == [425, 2, 249, 863, 25, 1, 66, 829]
    assert len(fb.mix([counting(5), counting(9)], [1, 3])) == 14


@pytest.mark.parametrize("weights", [[1], [0, 0], [-1, 2], [1, float("nan")]])
def test_bad_weights(weights):
    with pytest.raises(ValueError, match="weights"):
        fb.mix([counting(2), counting(3)], weights)


def test_ranks_and_resuming(tmp_path):
    ds = stored(tmp_path, "megatron", documents(400, 1, 30))
    mixed = fb.mix([ds[:100].pack(32), ds[100:].pack(32)], [1, 2])
    whole = [batch["labels"].tolist() for batch in fb.DataLoader(mixed, 8, shuffle=True, drop_last=True)]
    next(iter(first := fb.DataLoader(mixed, 8, shuffle=True, drop_last=True)))
    ranks = [fb.DataLoader(mixed, 4, shuffle=True, drop_last=True, rank=rank, world_size=2) for rank in range(2)]
    for rank in ranks:
        rank.load_state_dict(first.state_dict())
    resumed = [sorted(a["labels"].tolist() + b["labels"].tolist()) for a, b in zip(*ranks, strict=True)]
    assert resumed == list(map(sorted, whole[1:]))


@pytest.mark.parametrize("loader", [fb.DataLoader, DataLoader])
@pytest.mark.parametrize("way", ["jsonl", "callable", "converted"])
def test_padding_with_choices(tmp_path, loader, way):
    ds = stored(tmp_path, way, [[1, 2, 3], [], [4, 5, 6, 7, 8]])
    for how, expected in [
        (fb.Pad(), [[1, 2, 3, 0, 0], [0] * 5, [4, 5, 6, 7, 8]]),
        (fb.Pad(-100, 3), [[1, 2, 3, -100, -100, -100], [-100] * 6, [4, 5, 6, 7, 8, -100]]),
        (fb.Pad(9, side="left"), [[9, 9, 1, 2, 3], [9] * 5, [4, 5, 6, 7, 8]]),
    ]:
        (batch,) = loader(ds, 3, num_workers=1, collate={"input_ids": how})
        assert (batch["input_ids"].tolist(), batch["input_ids_length"].tolist()) == (expected, [3, 0, 5])
        assert isinstance(batch["input_ids"], torch.Tensor) == (loader is DataLoader)


def test_padding_leaves_fixed_axes_and_needs_a_value_that_fits():
    ds = counting(2).map(lambda s: {"x": np.ones((2, s["x"] + 1), "f4"), "u": np.ones(s["x"], "u2")}, run="thread")
    padded = fb.DataLoader(ds.select("x"), 2, collate={"x": fb.Pad(0.5, 4, "left")}).peek()["x"]
    assert padded.tolist() == [[[0.5, 0.5, 0.5, 1]] * 2, [[0.5, 0.5, 1, 1]] * 2]
    for value in (-100, 0.5, 70000):
        with pytest.raises(ValueError, match="cannot hold"):
            fb.DataLoader(ds, 2, collate={"u": fb.Pad(value)})


def test_the_example_learns(capsys):
    runpy.run_path(str(TESTS.parent / "examples/language_model.py"), run_name="__main__")
    assert float(capsys.readouterr().out.split()[-1]) < 1


@pytest.mark.parametrize("how", ["megatron", "hugging_face", "jsonl"])
def test_from_an_object_store(server, how):
    (folder := server.bucket / "data").mkdir()
    near = stored(folder, how, documents(200, 0, 40))
    far = fb.open("s3://b/data/set" if how == "hugging_face" else "s3://b/data")
    for cut in (fb.Dataset.pack, fb.Dataset.sequences):
        ours, theirs = (everything(fb.DataLoader(cut(own, 32), 8, shuffle=True)) for own in (far, near))
        assert ours == theirs != []
