"""Trains torchvision's FCOS, with a tiny backbone, on a COCO file that it makes up.

python examples/detector.py
"""

import json
import tempfile
from pathlib import Path

import forebay as fb
import numpy as np
import torch
from forebay import vision as V
from forebay.torch import DataLoader
from PIL import Image
from torch import nn
from torchvision.models.detection import FCOS
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.ops import box_iou

COLORS = {"red": (200, 60, 60), "blue": (60, 90, 220)}
SIZE = 48


def make_coco(folder: Path) -> Path:
    rng, images, annotations = np.random.default_rng(0), [], []
    for id in range(240):
        pixels, category = rng.integers(60, 140, (48, 64, 3), np.uint8), id % len(COLORS)
        (x, y), (width, height) = rng.integers(0, (36, 20)).tolist(), rng.integers(18, 28, 2).tolist()
        pixels[y : y + height, x : x + width] = list(COLORS.values())[category]
        Image.fromarray(pixels).save(folder / f"{id}.png")
        images.append({"id": id, "file_name": f"{id}.png", "height": 48, "width": 64})
        annotations.append({"id": id, "image_id": id, "category_id": category + 1, "bbox": [x, y, width, height]})
    categories = [{"id": id, "name": name} for id, name in enumerate(COLORS, 1)]
    (folder / "instances.json").write_text(
        json.dumps({"images": images, "annotations": annotations, "categories": categories})
    )
    return folder / "instances.json"


def detector(classes: int) -> nn.Module:
    widths = (3, 16), (16, 32), (32, 32)
    backbone = nn.Sequential(
        *(own for a, b in widths for own in (nn.Conv2d(a, b, 3, 2, 1), nn.BatchNorm2d(b), nn.ReLU()))
    )
    vars(backbone)["out_channels"] = 32
    anchors = AnchorGenerator(((8,),), ((1.0,),))
    model: nn.Module = FCOS(backbone, classes, SIZE, SIZE, anchor_generator=anchors, size_divisible=8)
    return model


def train(path: Path) -> None:
    torch.manual_seed(0)
    ds = fb.open(path).tuples("image", "boxes", "labels")
    training, held_out = ds.split([0.8, 0.2])
    finish = V.Letterbox(SIZE), V.SanitizeBoundingBoxes(), V.ToTensor()
    loader = DataLoader(training.map(V.RandomIoUCrop(0.8), V.RandomHorizontalFlip(), *finish), 8, shuffle=True)

    # FCOS has no class for the background. For Faster R-CNN or SSD, add 1 to the labels and to the classes.
    model = detector(len(ds.classes or ()))
    optimiser = torch.optim.Adam(model.parameters(), 0.002)
    for epoch in range(6):
        model.train()
        for images, boxes, labels in loader:
            targets = [{"boxes": own, "labels": named} for own, named in zip(boxes, labels, strict=True)]
            optimiser.zero_grad()
            torch.autograd.backward(torch.stack(list(model(list(images), targets).values())).sum())
            optimiser.step()
        images, boxes, labels = DataLoader(held_out.map(*finish), len(held_out)).peek()
        right = sum(
            bool(((box_iou(found["boxes"][:1], own) > 0.5) & (found["labels"][:1] == named)).any())
            for found, own, named in zip(model.eval()(list(images)), boxes, labels, strict=True)
        )
        print(f"epoch {epoch}: objects found {right / len(held_out):.0%}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        train(make_coco(Path(scratch)))
