import re
import runpy
import sys

import forebay as fb
import numpy as np
import pytest
import torch
from forebay import vision as V
from forebay.torch import DataLoader
from helpers import TESTS, counting, numbered, order, run_python


def test_batches_are_tensors_over_the_engines_memory():
    ds = fb.from_arrays(x=np.arange(6.0).reshape(3, 2), name=["a", "b", "c"], y=[1, 2, 3]).tuples("x", "name", "y")
    x, name, y = DataLoader(ds, 2, collate={"y": "list"}, persistent_workers=True).peek()
    assert (x.tolist(), name, torch.stack(y).tolist()) == ([[0, 1], [2, 3]], ["a", "b"], [1, 2])
    assert not x.untyped_storage().resizable()  # PyTorch's own memory would be


def test_the_seed_follows_manual_seed_unless_told():
    torch.manual_seed(11)
    assert order(DataLoader(counting(30), 4, shuffle=True)) == order(fb.DataLoader(counting(30), shuffle=True, seed=11))
    assert order(DataLoader(counting(30), 4, shuffle=True, seed=0)) == order(fb.DataLoader(counting(30), shuffle=True))


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_a_dataset_works_under_pytorchs_own_loader(tmp_path, start):
    ds = fb.open(numbered(tmp_path, [f"{i % 2}/{i}.png" for i in range(8)]))
    ds = ds.map(V.ToTensor(), V.RandomErasing(1, (0.2, 0.3), value="random")).tuples("image", "label")
    batches = list(torch.utils.data.DataLoader(ds.take([0, 0, 7, 7]), 1, num_workers=2, multiprocessing_context=start))
    assert [label.item() for _, label in batches] == [0, 0, 1, 1]
    assert not torch.equal(batches[0][0], batches[1][0])  # the workers draw apart


def test_rank_world_size_and_seed_come_from_torch_distributed(tmp_path):
    script = """
    import os, sys, numpy as np, torch, torch.distributed as dist, forebay as fb
    from forebay.torch import DataLoader
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    child = os.fork()
    rank = int(child == 0)
    dist.init_process_group("gloo", init_method=f"file://{sys.argv[1]}", rank=rank, world_size=2)
    torch.manual_seed(40 + rank)
    steps, loader = [None, None], DataLoader(fb.from_arrays(x=np.arange(12)), 2, shuffle=True)
    dist.all_gather_object(steps, [batch["x"].tolist() for batch in loader])
    dist.destroy_process_group()
    if child:
        os.waitpid(child, 0)
        print([x for a, b in zip(*steps) for x in a + b], flush=True)
    os._exit(0)
    """
    assert run_python(script, tmp_path / "store") == str(order(fb.DataLoader(counting(12), shuffle=True, seed=40)))


@pytest.mark.parametrize(
    "name",
    ["classifier.py", "eeg.py", "seizures.py", "sleep.py", "segmenter.py", "detector.py", "latents.py", "keywords.py"],
)
def test_the_example_learns(monkeypatch, capsys, name):
    monkeypatch.setattr(sys, "argv", [name])
    runpy.run_path(str(TESTS.parent / "examples" / name), run_name="__main__")
    assert float(re.findall(r"(?:accuracy|shapes|found) (\d+)%", capsys.readouterr().out)[-1]) > 85
