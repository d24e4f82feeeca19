"""Measures Forebay beside the fast loaders of others, on the data of loading.py, and prints a table.

    python benchmarks/rivals.py [rows] [jpeg-crop] [jpeg-crop-float] [jpeg-float] [--data FOLDER]

Each reads every sample once an epoch, on all cores, and must deliver batches of the same type and size. One that is not
installed is listed as not run. They install with:

    apt install libavdevice59 libopencv-dev libturbojpeg0-dev
    pip install dataio-rs grain litdata nvidia-dali-cuda120 spdl turboloader
    pip install assertpy fastargs numba pytorch_pfn_extras terminaltables && pip install --no-deps ffcv
"""

from __future__ import annotations

import importlib.util
import math
import random
import tarfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from measuring import Epoch, chosen, in_fresh_process, in_turns, prepared
from numpy.typing import NDArray
from workloads import CORES, MEAN, STD, WORKLOADS, files, shuffled

BATCH = {"rows": 256, "jpeg-crop": 64, "jpeg-crop-float": 64, "jpeg-float": 32}


def with_opencv(workload: str, file: str | bytes) -> Any:
    import cv2

    cv2.setNumThreads(0)
    stored = np.fromfile(file, np.uint8) if isinstance(file, str) else np.frombuffer(file, np.uint8)
    pixels: Any = cv2.imdecode(stored, cv2.IMREAD_COLOR_RGB)
    if workload == "jpeg-float":
        planes = cv2.resize(pixels, (800, 360)).transpose(2, 0, 1).astype(np.float32, order="C")
        planes -= np.array(MEAN, np.float32)[:, None, None] * 255
        planes /= np.array(STD, np.float32)[:, None, None] * 255
        return planes
    tall, wide = pixels.shape[:2]
    draws = (
        (random.uniform(0.08, 1) * tall * wide, math.exp(random.uniform(-1, 1) * math.log(4 / 3))) for _ in range(10)
    )
    boxes = ((round(math.sqrt(area / aspect)), round(math.sqrt(area * aspect))) for area, aspect in draws)
    height, width = next((box for box in boxes if box[0] <= tall and box[1] <= wide), (tall, wide))
    top, left = random.randint(0, tall - height), random.randint(0, wide - width)
    crop = cv2.resize(pixels[top : top + height, left : left + width], (224, 224))
    return cv2.flip(crop, 1) if random.getrandbits(1) else crop


def grain(workload: str, folder: Path) -> Epoch:
    import grain

    reading, source = grain.ReadOptions(CORES, 2 * CORES), grain.MapDataset.source(files(folder))
    work = partial(with_opencv, workload)
    return lambda: source.shuffle(random.getrandbits(30)).map(work).batch(BATCH[workload]).to_iter_dataset(reading)


def spdl(workload: str, folder: Path) -> Epoch:
    from spdl.pipeline import PipelineBuilder

    paths = files(folder)

    def epoch() -> Iterator[NDArray[Any]]:
        builder = PipelineBuilder().add_source(shuffled(len(paths), BATCH[workload]))
        builder.pipe(lambda part: np.stack([with_opencv(workload, paths[i]) for i in part]), concurrency=CORES)
        with (pipeline := builder.add_sink(2).build(num_threads=CORES)).auto_stop():
            yield from pipeline

    return epoch


def dataio(workload: str, folder: Path) -> Epoch:
    import dataio

    pixels, paths = dataio.slot("image").decode_image(mode="rgb"), files(folder)
    if workload == "jpeg-crop":
        steps = pixels.random_resized_crop(h=224, w=224, interp="bilinear").hflip()
    else:
        steps = pixels.resize(h=360, w=800, interp="bilinear").normalize("imagenet")
    pipeline = dataio.pipeline(steps, dataio.batch(BATCH[workload], prefetch=4))

    def epoch() -> Iterator[NDArray[Any]]:
        records = [{"key": path, "image": path} for path in random.sample(paths, len(paths))]
        with pipeline.bind(records).run("numpy", concurrency="auto") as batches:
            yield from (batch["image"] for batch in batches)

    return epoch


def dali(workload: str, folder: Path) -> Epoch:
    from nvidia.dali import Pipeline, fn

    with Pipeline(BATCH[workload], CORES, device_id=None) as pipeline:
        stored, _ = fn.readers.file(files=files(folder), shuffle_after_epoch=True)
        if workload == "jpeg-crop":
            crops = fn.decoders.image_random_crop(stored, device="cpu", random_area=[0.08, 1.0])
            result = fn.flip(fn.resize(crops, size=[224, 224]), horizontal=fn.random.coin_flip())
        else:
            small = fn.resize(fn.decoders.image(stored, device="cpu"), size=[360, 800])
            result = fn.crop_mirror_normalize(small, mean=[255 * x for x in MEAN], std=[255 * x for x in STD])
        pipeline.set_outputs(result)
    batches = math.ceil(len(files(folder)) / BATCH[workload])
    return lambda: (np.asarray(pipeline.run()[0].as_tensor()) for _ in range(batches))


def images(workload: str, folder: Path) -> list[NDArray[Any]]:
    from PIL import Image

    return (
        list(np.load(folder / "x.npy"))
        if workload == "rows"
        else [np.asarray(Image.open(own)) for own in files(folder)]
    )


def write_ffcv(workload: str, source: Path, folder: Path) -> None:
    from ffcv.fields import RGBImageField
    from ffcv.writer import DatasetWriter

    field = RGBImageField("raw" if workload == "rows" else "jpg", jpeg_quality=90)
    writer = DatasetWriter(str(folder / "data.beton"), {"image": field}, num_workers=1)
    writer.from_indexed_dataset([(own,) for own in images(workload, source)])


def ffcv(workload: str, folder: Path) -> Epoch:
    from ffcv import loader, transforms
    from ffcv.fields import decoders

    crop = [decoders.RandomResizedCropRGBImageDecoder((224, 224)), transforms.RandomHorizontalFlip()]
    steps = {"image": [decoders.SimpleRGBImageDecoder()] if workload == "rows" else crop}
    batches = loader.Loader(
        str(folder / "data.beton"),
        BATCH[workload],
        CORES,
        order=loader.OrderOption.RANDOM,
        drop_last=False,
        pipelines=steps,
    )
    return lambda: (images for (images,) in batches)


def write_litdata(workload: str, source: Path, folder: Path) -> None:
    from litdata.streaming import Cache

    cache = Cache(str(folder), chunk_bytes="16MB")
    for index, item in enumerate(images(workload, source) if workload == "rows" else files(source)):
        cache[index] = Path(item).read_bytes() if isinstance(item, str) else item
    cache.done()
    cache.merge()


def litdata(workload: str, folder: Path) -> Epoch:
    import litdata
    from torch import multiprocessing

    transform = {} if workload == "rows" else {"transform": partial(with_opencv, workload)}
    ds = litdata.StreamingDataset(str(folder), shuffle=True, drop_last=False, **transform)
    workers = {"num_workers": CORES, "multiprocessing_context": multiprocessing.get_context("fork")}
    batches = litdata.StreamingDataLoader(ds, batch_size=BATCH[workload], **(workers if transform else {}))
    return lambda: (batch.numpy() for batch in batches)


def write_tar(_: str, source: Path, folder: Path) -> None:
    with tarfile.open(folder / "data.tar", "w") as archive:
        for number, path in enumerate(files(source)):
            archive.add(path, f"{number:06}.jpg")


def turboloader(workload: str, folder: Path) -> Epoch:
    import turboloader

    steps = {"image_size": 224, "train_aug": True, "transform": turboloader.ImageNetNormalize()}
    batches = turboloader.DataLoader(
        str(folder / "data.tar"), BATCH[workload], output_format="pytorch", shuffle=True, **steps
    )
    return lambda: (np.asarray(images) for images, _ in batches)


class Rival(NamedTuple):
    """`write` converts the data into the rival's own format beforehand."""

    module: str
    load: Callable[[str, Path], Epoch]
    workloads: tuple[str, ...] = ("jpeg-crop", "jpeg-float")
    write: Callable[[str, Path, Path], None] | None = None


RIVALS = {
    "dataio-rs": Rival("dataio", dataio),
    "DALI on CPU": Rival("nvidia.dali", dali),
    "Grain with OpenCV": Rival("grain", grain),
    "SPDL with OpenCV": Rival("spdl", spdl),
    "FFCV, converted": Rival("ffcv", ffcv, ("rows", "jpeg-crop"), write_ffcv),
    "LitData, converted": Rival("litdata", litdata, ("rows", "jpeg-crop"), write_litdata),
    "TurboLoader, from a TAR": Rival("turboloader", turboloader, ("jpeg-crop-float",), write_tar),
}


def is_installed(module: str) -> bool:
    return all(importlib.util.find_spec(name) for name in dict.fromkeys([module.partition(".")[0], module]))


def ours(workload: str, folder: Path) -> Epoch:
    return WORKLOADS[workload].loaders["forebay"](folder)


def compare(workload: str, data: Path) -> Iterator[str]:
    source = prepared(data / workload, WORKLOADS[workload].write)
    loaders = {"Forebay": partial(ours, workload, source)}
    for name, rival in RIVALS.items():
        if workload in rival.workloads and not is_installed(rival.module):
            yield f"| `{workload}` | {name} | not run | |"
        elif workload in rival.workloads:
            write = rival.write and partial(in_fresh_process, rival.write, workload, source)
            folder = prepared(data / f"{workload}-{rival.module}", write) if write else source
            loaders[name] = partial(rival.load, workload, folder)
    runs = in_turns(list(loaders.values()))
    for name, run in zip(loaders, runs, strict=True):
        if run.batch_megabytes != runs[0].batch_megabytes:
            raise SystemExit(f"{name} delivers batches of another size.")
        rate = run.samples_per_second
        yield f"| `{workload}` | {name} | {rate:,.0f} | {runs[0].samples_per_second / rate:.2f}x |"


def main() -> None:
    header = "| workload | loader | samples/s | Forebay beside it |\n" + "|---" * 4 + "|\n"
    for name, data in chosen(__doc__, BATCH):
        print(header + "\n".join(compare(name, data)), flush=True)
        header = ""


if __name__ == "__main__":
    main()
