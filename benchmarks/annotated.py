"""Measures annotated images, views and the writer, and prints a table for each part.

    python benchmarks/annotated.py [segmentation] [ssd] [simclr] [coco] [writer] [--data FOLDER]

The first three run one Compose of torchvision's v2, here and in PyTorch's loader. That gets its best of 0, 2 and 4
workers, and of Pillow's images and tensors.

segmentation: JPEGs of 1024x512 with PNG masks; a random scale, a crop to 512, a flip, and normalising.
ssd: COCO's boxes on JPEGs of 640x480, under the `ssd` recipe of torchvision's references.
simclr: two of SimCLR's views at 224, of JPEGs of 500x375.
coco: opening a file of 120,000 images and 860,000 polygons, beside pycocotools. That needs 3 GB.
writer: 1 GB of latents of 8 KB to safetensors, beside the same bytes to one file. Both end with an fsync.
"""

from __future__ import annotations

import contextlib
import json
import os
import shutil
import statistics
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import forebay as fb
import numpy as np
from measuring import chosen, in_fresh_process, prepared, status
from workloads import MEAN, STD, write_images

BATCH = 16


def write_coco(path: Path, names: list[str], objects: int) -> None:
    """Polygons of about as many points as COCO's, in images of 640x480."""
    rng = np.random.default_rng(0)
    images = [{"id": 3 * id, "file_name": name, "height": 480, "width": 640} for id, name in enumerate(names)]
    categories = [{"id": id, "name": f"class {id}"} for id in range(1, 81)]
    with path.open("w") as file:
        file.write(json.dumps({"images": images, "categories": categories})[:-1] + ', "annotations": [')
        for id in range(objects):
            corner, size = rng.uniform(0, (440, 280)), rng.uniform(20, 200, 2)
            points = (corner + rng.random((rng.integers(8, 50), 2)) * size).round(2)
            annotation = {"segmentation": [points.ravel().tolist()], "area": size.prod(), "iscrowd": 0, "id": id}
            annotation |= {"image_id": 3 * int(rng.integers(len(names))), "category_id": 1 + id % 80}
            file.write(", " * (id > 0) + json.dumps(annotation | {"bbox": np.r_[corner, size].round(2).tolist()}))
        file.write("]}")


def write_segmentation(folder: Path) -> None:
    from PIL import Image

    (folder / "images").mkdir()
    write_images(160, (512, 1024), ".jpg", folder / "images")
    for path in (folder / "images").rglob("*.jpg"):
        mask = folder / "masks" / path.relative_to(folder / "images").with_suffix(".png")
        mask.parent.mkdir(parents=True, exist_ok=True)
        coarse = Image.open(path).convert("L").resize((16, 8)).resize((1024, 512), Image.Resampling.BICUBIC)
        coarse.point(lambda level: level // 13).save(mask)


def write_detection(folder: Path) -> None:
    write_images(320, (480, 640), ".jpg", folder)
    write_coco(folder / "instances.json", sorted(str(own.relative_to(folder)) for own in folder.rglob("*.jpg")), 2300)


def recipe(name: str, *, on_tensors: bool) -> Any:
    import torch
    from PIL import Image
    from torchvision import tv_tensors
    from torchvision.transforms import v2

    grey = 123, 117, 104
    steps = {
        "segmentation": [v2.RandomResize(512, 1024), v2.RandomCrop(512), v2.RandomHorizontalFlip()],
        "ssd": [
            v2.RandomPhotometricDistort(),
            v2.RandomZoomOut({tv_tensors.Image: grey, Image.Image: grey, "others": 0}),
            v2.RandomIoUCrop(),
            v2.RandomHorizontalFlip(),
        ],
        "simclr": [
            v2.RandomResizedCrop(224),
            v2.RandomHorizontalFlip(),
            v2.RandomApply([v2.ColorJitter(0.8, 0.8, 0.8, 0.2)], 0.8),
            v2.RandomGrayscale(0.2),
            v2.RandomApply([v2.GaussianBlur(23)], 0.5),
        ],
    }[name]
    last = [v2.SanitizeBoundingBoxes(), v2.ToPureTensor()] if name == "ssd" else [v2.Normalize(MEAN, STD)]
    return v2.Compose([*[v2.ToImage()] * on_tensors, *steps, v2.ToImage(), v2.ToDtype(torch.float32, True), *last])


def ours(name: str, folder: Path) -> Iterable[Any]:
    from forebay.torch import DataLoader

    steps = recipe(name, on_tensors=False)
    if name == "segmentation":
        return DataLoader(fb.open({"image": folder / "images", "mask": folder / "masks"}).map(steps), BATCH, True)
    if name == "simclr":
        return DataLoader(fb.open(folder, classes=False).views(image=steps, second=steps), BATCH, True)
    ds = fb.open(folder / "instances.json", fields=["image", "boxes", "labels"])
    return DataLoader(ds.map(steps), BATCH, True, collate={"image": "list"})


def theirs(name: str, folder: Path, workers: int, on_tensors: bool) -> Iterable[Any]:
    from PIL import Image
    from torch.utils.data import DataLoader, Dataset
    from torchvision import datasets, tv_tensors

    steps, paths = recipe(name, on_tensors=on_tensors), sorted(folder.rglob("*.jpg"))

    class Files(Dataset[Any]):
        def __len__(self) -> int:
            return len(paths)

        def __getitem__(self, index: int) -> Any:
            image = Image.open(paths[index]).convert("RGB")
            if name == "simclr":
                return {"image": steps(image), "second": steps(image)}
            mask = Image.open(folder / "masks" / paths[index].relative_to(folder / "images").with_suffix(".png"))
            return steps({"image": image, "mask": tv_tensors.Mask(mask)})

    def listed(samples: list[Any]) -> Any:
        return {"image": [image for image, _ in samples], "targets": [target for _, target in samples]}

    options: dict[str, Any] = {"num_workers": workers, "persistent_workers": workers > 0}
    options |= {"multiprocessing_context": "fork"} if workers else {}
    if name != "ssd":
        return DataLoader(Files(), BATCH, True, **options)
    coco = datasets.CocoDetection(folder, folder / "instances.json", transforms=steps)
    coco.ids = [id for id in coco.ids if coco.coco.imgToAnns[id]]
    wrapped = datasets.wrap_dataset_for_transforms_v2(coco, ["boxes", "labels"])
    return DataLoader(wrapped, BATCH, True, collate_fn=listed, **options)


def rate(make: Callable[[], Iterable[Any]]) -> float:
    """Samples a second, after an epoch to warm up. Each image is read whole."""

    def epoch() -> int:
        return sum(image.numpy().ravel("K").view(np.uint32).max() >= 0 for batch in loader for image in batch["image"])

    with contextlib.redirect_stdout(None):
        loader = make()
    epoch()
    start, samples = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - start) < 2:
        samples += epoch()
    return samples / elapsed


def loading(name: str, write: Callable[[Path], None], data: Path) -> Iterator[str]:
    folder = prepared(data / name, write)
    ways = [partial(theirs, name, folder, workers, on_tensors) for workers in (0, 2, 4) for on_tensors in (False, True)]
    best = max(ways, key=partial(in_fresh_process, rate))
    rounds = [[in_fresh_process(rate, make) for make in (partial(ours, name, folder), best)] for _ in range(3)]
    own, other = map(statistics.median, zip(*rounds, strict=True))
    how = f"{best.args[2]} workers, {'tensors' if best.args[3] else 'Pillow'}"
    yield "| recipe | samples/s | PyTorch's loader | speed |\n|---|---|---|---|"
    yield f"| {name} | {own:,.0f} | {other:,.0f} ({how}) | {own / other:.1f}x |"


def opening(path: Path, *, is_ours: bool) -> tuple[float, float]:
    """Seconds, and extra megabytes at the peak."""
    from pycocotools.coco import COCO

    before, start = status("VmRSS"), time.perf_counter()
    with contextlib.redirect_stdout(None):
        fb.open(path, fields=["boxes", "labels"])[0] if is_ours else COCO(path)
    return time.perf_counter() - start, status("VmHWM") - before


def coco(data: Path) -> Iterator[str]:
    names = [f"{number:012}.jpg" for number in range(120_000)]
    path = prepared(data / "coco", lambda folder: write_coco(folder / "a.json", names, 860_000)) / "a.json"
    path.read_bytes()
    yield f"| opening {path.stat().st_size / 1e6:.0f} MB | time | extra memory |\n|---|---|---|"
    for name in ("the first time", "again", "pycocotools"):
        seconds, megabytes = in_fresh_process(partial(opening, is_ours=name != "pycocotools"), path)
        yield f"| {name} | {seconds:.2f} s | {megabytes:,.0f} MB |"


def writing(folder: Path, *, is_ours: bool) -> float:
    """Megabytes a second."""
    latents, labels = np.random.default_rng(0).random((256, 4, 32, 32)).astype("f2"), np.arange(256)
    folder.mkdir(parents=True)
    start = time.perf_counter()
    if is_ours:
        with fb.Writer(folder / "latents", format="safetensors", shard_size="1GB") as out:
            for _ in range(512):
                out.write(latent=latents, label=labels)
    else:
        with (folder / "latents").open("wb", 0) as file:
            for _ in range(512):
                file.write(latents.data)
                file.write(labels.data)
            os.fsync(file.fileno())
    seconds = time.perf_counter() - start
    shutil.rmtree(folder)
    return 512 * (latents.nbytes + labels.nbytes) / 1e6 / seconds


def writer(data: Path) -> Iterator[str]:
    rounds = [[writing(data / "written", is_ours=is_ours) for is_ours in (True, False)] for _ in range(7)]
    own, plain = map(statistics.median, zip(*rounds, strict=True))
    yield f"| `Writer` | one file | share |\n|---|---|---|\n| {own:,.0f} MB/s | {plain:,.0f} MB/s | {own / plain:.0%} |"


def main() -> None:
    parts: dict[str, Callable[[Path], Iterator[str]]] = {
        "segmentation": partial(loading, "segmentation", write_segmentation),
        "ssd": partial(loading, "ssd", write_detection),
        "simclr": partial(loading, "simclr", partial(write_images, 320, (375, 500), ".jpg")),
        "coco": coco,
        "writer": writer,
    }
    for name, data in chosen(__doc__, parts):
        print(*parts[name](data), "", sep="\n", flush=True)


if __name__ == "__main__":
    main()
