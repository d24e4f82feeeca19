"""A DDP job for torchrun. It logs each step's samples and draws, saves after each, and can be killed at one."""

import json
import os
import signal
import sys
from pathlib import Path

import forebay as fb
import torch
import torch.distributed as dist
from forebay import vision as V
from forebay.torch import DataLoader

data, folder, fatal = sys.argv[1], Path(sys.argv[2]), int(sys.argv[3])
rank, ranks = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
dist.init_process_group("gloo", os.environ["MEETING"], rank=rank, world_size=ranks)
torch.manual_seed(5 + rank)
ds = fb.open(data).map(V.Resize(4)).cache(folder / "cache").map(V.RandomCrop(2), V.ToTensor()).with_index()
loader = DataLoader(ds, 6 // ranks, shuffle=True)
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(12, 1))
first = 0
if (folder / "state").exists():
    loader.load_state_dict(state := json.loads((folder / "state").read_text()))
    first = state["epoch"]
for epoch in range(first, 2):
    loader.sampler.set_epoch(epoch)
    for batch in loader:
        model(batch["image"].flatten(1)).sum().backward()
        dist.all_gather_object(step := [None] * ranks, (batch["index"].tolist(), batch["image"].flatten(1).tolist()))
        if rank == 0:
            with (folder / "log").open("a") as log:
                print(json.dumps([[one for own in step for one in own[part]] for part in (0, 1)]), file=log)
            (folder / "state").write_text(json.dumps(loader.state_dict()))
        dist.barrier()
        if loader.stats()["batches"] == fatal:
            os.kill(os.getpid(), signal.SIGKILL)
dist.destroy_process_group()
