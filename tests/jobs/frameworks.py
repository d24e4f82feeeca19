"""Trains with Accelerate and with Lightning, and writes down the batches that this rank saw."""

import json
import os
import sys
from pathlib import Path

import forebay as fb
import lightning
import numpy as np
import torch
from accelerate import Accelerator
from forebay.torch import DataLoader

folder, rank, ranks = Path(sys.argv[1]), int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
seen = {}


def loader():
    torch.manual_seed(3 + rank)
    return DataLoader(fb.from_arrays(x=np.arange(22, dtype=np.float32)[:, None]).tuples(), 4 // ranks, shuffle=True)


class Model(lightning.LightningModule):
    def __init__(self, name):
        super().__init__()
        self.layer, self.seen = torch.nn.Linear(1, 1), seen.setdefault(name, [])

    def training_step(self, batch):
        self.seen.append([self.current_epoch, batch[0].flatten().int().tolist()])
        return self.layer(batch[0]).sum()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 1e-3)


def fit(name, *callbacks, checkpoint=None):
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    options = {"accelerator": "cpu", "devices": ranks, "max_epochs": 3, "enable_checkpointing": bool(callbacks)}
    # The first loader is made before there is a process group, as it is in most scripts.
    batches = loader()
    if ranks > 1 and not torch.distributed.is_initialized():
        torch.distributed.init_process_group("gloo", os.environ["MEETING"], rank=rank, world_size=ranks)
    lightning.Trainer(callbacks=list(callbacks), **options, **quiet).fit(Model(name), batches, ckpt_path=checkpoint)


fit("whole", lightning.pytorch.callbacks.ModelCheckpoint(folder, "{step}", save_top_k=-1, every_n_train_steps=2))
for step in (2, 6, 8):
    fit(f"from {step}", checkpoint=folder / f"step={step}.ckpt")

accelerator, model = Accelerator(cpu=True), torch.nn.Linear(1, 1)
model, optimizer, batches = accelerator.prepare(model, torch.optim.SGD(model.parameters(), 1e-3), loader())
for epoch in range(3):
    for (x,) in batches:
        accelerator.backward(model(x).sum())
        optimizer.step()
        seen.setdefault("accelerate", []).append([epoch, x.flatten().int().tolist()])
(folder / f"{rank}.json").write_text(json.dumps(seen))
accelerator.end_training()
