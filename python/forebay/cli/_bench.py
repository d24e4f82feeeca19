"""Measures the ways to store and load the data here, and says which to use. DATA may be a module:name, or absent."""

from __future__ import annotations

import argparse
import contextlib
import sys

from .. import audio, vision
from .._common import _arguments
from .._common._errors import UsageError
from .._common._steps import Step
from .._data import _open
from .._data._dataset import Dataset
from . import _measuring, _steps
from ._common import Report, open_options, positive, prepared, source

_CROP = 224


def _seconds(text: str) -> float:
    if not 0 < float(text) < 1e6:
        raise argparse.ArgumentTypeError("the time must be positive")
    return float(text)


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--batch-size", type=positive, help="default: 64, or fewer if samples are large")
    parser.add_argument(
        "--steps", help='as in "Resize(256), CenterCrop(224)", or "none" (default for photos: a random crop and flip)'
    )
    parser.add_argument("--step-ms", type=float, default=0.0, help="the time of a training step")
    parser.add_argument("--seconds", type=_seconds, default=60.0, help="the time to take in all (default: 60)")
    parser.add_argument("--scratch-size", metavar="SIZE", default="2GB", help="the most to write (default: 2GB)")
    parser.add_argument(
        "--memory", metavar="SIZE", help="what training will have for its data (default: this machine's)"
    )
    _measuring.add_flags(parser)


def _usual_steps(ds: Dataset) -> list[Step]:
    """Photos get the usual crop. Small images of one size, such as CIFAR's, are loaded as they are."""
    if _steps.has_sound(ds):
        return [audio.Mono(), audio.Resample(16_000), audio.RandomCrop(1.0), audio.MelSpectrogram(n_mels=80)]
    if not len(ds) or "image" not in ds.schema or ds.schema["image"].kind != "image":
        return []
    shapes = {ds[i * len(ds) // 8]["image"].shape for i in range(8)}
    is_small = len(shapes) == 1 and max(shapes.pop()) <= _CROP
    return [] if is_small else [vision.RandomResizedCrop(_CROP), vision.RandomHorizontalFlip()]


def run(arguments: argparse.Namespace) -> Report:
    from ..bench import _bench, _example, _named
    from ..bench._harness import Harness

    budget = _bench.budget(arguments.seconds, arguments.scratch_size, arguments.memory)
    if len(arguments.data) == 1 and _named.is_name(name := arguments.data[0]):
        if arguments.steps is not None or open_options(arguments):
            raise UsageError(f"{name} is measured as it is. Leave out --steps and the flags for opening.")
        with _measuring.tidy(arguments), contextlib.redirect_stdout(sys.stderr):
            given = _named.Named(name).make()
            report = _bench.of_anything(given, arguments.scratch, budget, arguments.batch_size, arguments.step_ms, name)
        return _measuring.finish(report, arguments)
    lead = "" if arguments.data else "A generated example"
    with (
        _measuring.tidy(arguments),
        Harness(arguments.scratch, list(map(_arguments.place, arguments.data))) as harness,
    ):
        data = source(arguments) or _example.kept()
        ds = prepared(_open.open(data, **open_options(arguments)), arguments)
        ds, modes = (
            ds.map(*(_usual_steps(ds) if arguments.steps is None else _steps.parse(arguments.steps, ds))),
            [arguments.mode] if arguments.mode else _bench.MODES,
        )
        report = _bench.measure(harness, ds, modes, budget, arguments.batch_size, arguments.step_ms, lead)
    return _measuring.finish(report, arguments)
