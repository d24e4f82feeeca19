"""A job in which each rank writes its number of batches to one destination. One rank may fail."""

import os
import sys

import forebay as fb
import torch
import torch.distributed as dist

folder, rank = sys.argv[1], int(os.environ["RANK"])
dist.init_process_group("gloo", os.environ["MEETING"], rank=rank, world_size=int(os.environ["WORLD_SIZE"]))
for name, failing in {"first": 0, "last": 2, "whole": None}.items():
    try:
        with fb.Writer(f"{folder}/{name}", format="tar", shard_size=3) as out:
            for batch in range(rank):
                out.write(x=10 * rank + 2 * batch + torch.arange(2))
            if rank == failing:
                raise KeyError("out of memory")
        assert fb.open(f"{folder}/{name}").array("x").tolist() == [10, 11, 20, 21, 22, 23]
    except (KeyError, fb.WorkerError, OSError, ValueError):
        assert failing is not None
    dist.barrier()
if rank == 1:
    with fb.Writer(f"{folder}/alone.h5", alone=True) as out:
        out.write(x=[1])
dist.barrier()
