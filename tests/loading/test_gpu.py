"""Pinned memory and copies to a GPU: their order and lifetimes against a stand-in, and on CUDA where there is one."""

import pickle
import time
import weakref
from collections import OrderedDict, UserDict
from dataclasses import make_dataclass

import forebay as fb
import numpy as np
import pytest
import torch
from forebay._loading import _transport
from forebay.torch import DataLoader

VALUES = np.arange(200 * 500, dtype=np.float32).reshape(200, 500)
DS = fb.from_arrays(x=VALUES, y=np.arange(200), name=["a"] * 200)
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")


class Copy:
    """It reads its source only when it ends, as late as a real one may."""

    def __init__(self, cuda, batch):
        self.pairs, self.has_ended = [], False
        self.batch = _transport.each_tensor(self.target, batch)
        assert all(cuda.is_pinned(source) for source, _ in self.pairs)

    def target(self, tensor):
        self.pairs.append((weakref.ref(tensor), torch.full_like(tensor, -1)))
        return self.pairs[-1][1]

    def query(self):
        return self.has_ended

    def synchronize(self):
        for source, target in [] if self.has_ended else self.pairs:
            assert source() is not None, "the source was given up before its copy ended"
            target.copy_(source())
        self.has_ended = True


class Cuda:
    def __init__(self):
        self.spans, self.copies, self.handed, self.staged = [], [], [], 0

    def allocate(self, size):
        memory = torch.empty(size, dtype=torch.uint8)
        self.spans.append(weakref.ref(memory.untyped_storage()))
        return memory

    def alive(self):
        return [storage for span in self.spans if (storage := span()) is not None]

    def is_pinned(self, source):
        return any(source().untyped_storage() is storage for storage in self.alive())

    def pin(self, tensor):
        self.staged += 1
        return self.allocate(tensor.nbytes).view(tensor.dtype).view(tensor.shape).copy_(tensor)

    def copy(self, batch):
        self.copies.append(copy := Copy(self, batch))
        return copy.batch, copy

    def hand_over(self, batch, event):
        self.handed.append(event)


@pytest.fixture
def cuda(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    made = Cuda()
    monkeypatch.setattr(_transport, "Cuda", lambda device: made)
    return made


def test_batches_are_made_directly_in_pinned_memory_of_which_little_is_held(cuda):
    loader = DataLoader(DS, 4, shuffle=True, pin_memory=True, prefetch_factor=2)
    for batch in loader:
        assert cuda.is_pinned(lambda batch=batch: batch["x"]) and len(cuda.alive()) <= 14
    staged, kept = cuda.staged, list(loader)
    assert cuda.staged == staged < 14
    for batch in kept:
        np.testing.assert_array_equal(batch["x"], VALUES[batch["y"]])
    del loader, kept, batch
    time.sleep(0.1)
    fb.from_arrays(x=[1])[0]  # the engine lets go of Python's objects at its next call
    assert not cuda.alive()


def test_a_copy_starts_ahead_of_need_and_its_source_outlasts_it(cuda):
    loader, kept = DataLoader(DS, 10, device="cuda"), []
    for number, batch in enumerate(loader, 1):
        assert cuda.handed[-1].batch is batch and loader.state_dict()["position"] == 10 * number
        kept.append((batch, len(cuda.copies) - number))
        if number > 3:
            cuda.copies[number - 4].synchronize()
        time.sleep(0.01)
    assert {ahead for _, ahead in kept} == {0, 1} and all(copy.has_ended for copy in cuda.copies)
    np.testing.assert_array_equal(torch.cat([batch["x"] for batch, _ in kept]), VALUES)
    assert loader.state_dict()["finished"] and kept[0][0]["name"] == ["a"] * 10


def test_a_batch_that_was_copied_and_not_delivered_is_not_counted(cuda):
    loader = DataLoader(DS, 10, device="cuda")
    batches = iter(loader)
    while len(cuda.copies) <= len(cuda.handed):
        next(batches)
        time.sleep(0.01)
    del batches
    assert all(copy.has_ended for copy in cuda.copies)
    assert pickle.loads(pickle.dumps(loader)).state_dict()["position"] == 10 * len(cuda.handed)


def test_an_error_comes_when_its_batch_is_due(cuda):
    def check(y):
        return y if y != 55 else 1 / 0

    batches = iter(DataLoader(DS.map(check, on="y", run="thread"), 10, device="cuda"))
    for _ in range(5):
        time.sleep(0.02)
        next(batches)
    with pytest.raises(ZeroDivisionError):
        next(batches)
    batches._batches.close()  # the collector would clear the stand-in's weak references first


def test_without_a_gpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(ValueError, match="needs a GPU"):
        iter(DataLoader(DS, device="cuda"))
    with pytest.warns(UserWarning, match="no effect"):
        assert DataLoader(DS, 2, pin_memory=True, device="cpu").peek()["y"].tolist() == [0, 1]
    assert DataLoader(DS.tuples("x"), device="meta").peek()[0].is_meta


@pytest.mark.parametrize("kind", [OrderedDict, UserDict, make_dataclass("Batch", ["x"], frozen=True)])
def test_tensors_move_within_what_a_collate_fn_returns(kind):
    batch = DataLoader(DS, device="meta", collate_fn=lambda _: kind(x=[torch.zeros(1)])).peek()
    assert type(batch) is kind and (batch.x if hasattr(batch, "x") else batch["x"])[0].is_meta


@needs_cuda
@pytest.mark.parametrize("options", [{"device": "cuda"}, {"device": "cuda", "pin_memory": False}, {"pin_memory": True}])
def test_values_reach_a_busy_gpu(options):
    kept, busy = [], torch.ones(4096, 4096, device="cuda")
    for batch in DataLoader(DS, 4, **options):
        assert batch["x"].is_cuda if "device" in options else batch["x"].is_pinned()
        busy @ busy
        kept.append(batch["x"].to("cuda", non_blocking=True) + 0)
    np.testing.assert_array_equal(torch.cat(kept).cpu(), VALUES)
