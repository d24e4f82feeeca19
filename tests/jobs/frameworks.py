"""Runs Lightning, Fabric, Accelerate and Transformers' Trainer, and writes down the batches that this rank saw."""

import json
import os
import sys
from pathlib import Path

import forebay as fb
import lightning
import numpy as np
import torch
import transformers
from accelerate import Accelerator
from forebay.torch import DataLoader

folder, rank, ranks = Path(sys.argv[1]), int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
seen = {}
QUIET = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False, "num_sanity_val_steps": 0}


def dataset(kind, length):
    x = np.arange(length, dtype=np.float32)[:, None]
    return fb.from_arrays(x=x) if kind == "forebay" else [{"x": own} for own in x]


def loader(kind, **options):
    torch.manual_seed(3 + rank)
    return DataLoader(dataset(kind, 24), 4 // ranks, shuffle=True, num_workers=0 if kind == "own" else None, **options)


def note(name, epoch, x):
    seen.setdefault(name, []).append([epoch, x.flatten().int().tolist()])


class Model(lightning.LightningModule):
    def __init__(self, name):
        super().__init__()
        self.layer, self.name = torch.nn.Linear(1, 1), name

    def training_step(self, batch):
        note(self.name, self.current_epoch, batch["x"])
        return self.layer(batch["x"]).sum()

    def validation_step(self, batch):
        note(self.name, 0, batch["x"])

    predict_step = validation_step

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 1e-3)


def trainer(*callbacks):
    options = {"accelerator": "cpu", "devices": ranks, "max_epochs": 3, "enable_checkpointing": bool(callbacks)}
    return lightning.Trainer(callbacks=list(callbacks), **options, **QUIET)


def with_lightning(kind):
    # The first loader is made before there is a process group, as it is in most scripts.
    batches, saved = loader(kind), folder / kind
    if ranks > 1 and not torch.distributed.is_initialized():
        torch.distributed.init_process_group("gloo", os.environ["MEETING"], rank=rank, world_size=ranks)
    saving = lightning.pytorch.callbacks.ModelCheckpoint(saved, "{step}", save_top_k=-1, every_n_train_steps=2)
    trainer(saving).fit(Model(f"{kind} whole"), batches)
    for step in (2, 6, 8):
        trainer().fit(Model(f"{kind} from {step}"), loader(kind), ckpt_path=saved / f"step={step}.ckpt")
    trainer().validate(Model(f"{kind} validated"), DataLoader(dataset(kind, 14), 3), verbose=False)
    trainer().predict(Model(f"{kind} predicted"), DataLoader(dataset(kind, 14), 3))
    (fabric := lightning.Fabric(accelerator="cpu", devices=ranks)).launch()
    batches = fabric.setup_dataloaders(loader(kind))
    for epoch in range(3):
        for batch in batches:
            note(f"{kind} fabric", epoch, batch["x"])


def with_accelerate(kind):
    accelerator = Accelerator(cpu=True)
    for name, (first, done) in {"accelerate": (0, 0), "accelerate from 8": (1, 2)}.items():
        batches = accelerator.prepare(loader(kind, seed=3))
        for epoch in range(first, 3):
            batches.set_epoch(epoch)
            for batch in accelerator.skip_first_batches(batches, done * (epoch == first)):
                note(f"{kind} {name}", epoch, batch["x"])
    for batch in accelerator.prepare(DataLoader(dataset(kind, 14), 3)):
        note(f"{kind} gathered", 0, accelerator.gather_for_metrics(batch)["x"][: None if rank == 0 else 0])


class Regression(torch.nn.Linear):
    def forward(self, x):
        note(self.name, 0, x)
        return {"loss": super().forward(x).sum()}


def with_transformers(kind):
    class Trainer(transformers.Trainer):
        def get_train_dataloader(self):
            return self.accelerator.prepare(DataLoader(self.train_dataset, 4 // ranks, shuffle=True))

    for name, checkpoint in {"trainer": None, "trainer from 8": str(folder / kind / "checkpoint-8")}.items():
        options = {"num_train_epochs": 3, "save_steps": 8, "use_cpu": True, "report_to": [], "disable_tqdm": True}
        (model := Regression(1, 1)).name = f"{kind} {name}"
        Trainer(model, transformers.TrainingArguments(folder / kind, **options), train_dataset=dataset(kind, 24)).train(
            checkpoint
        )


for job in (with_lightning, with_accelerate, with_transformers):
    job("forebay"), job("own")
(folder / f"{rank}.json").write_text(json.dumps(seen))
if ranks > 1:
    torch.distributed.destroy_process_group()
