import subprocess
import sys
import textwrap

import forebay as fb
import numpy as np
from PIL import Image

MODES = ["auto", "lazy", "mmap", "eager"]


def photo(height, width, seed=0):
    """Smooth colours with grain, so that both a shift and a blur would show."""
    rng = np.random.default_rng(seed)
    coarse = Image.fromarray(rng.integers(0, 256, (height // 8 + 2, width // 8 + 2, 3), np.uint8))
    smooth = np.asarray(coarse.resize((width, height), Image.BICUBIC), np.int16)
    return (smooth + rng.integers(-12, 13, smooth.shape)).clip(0, 255).astype(np.uint8)


def save(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    (pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)).save(path, **options)
    return path


def numbered(folder, names):
    """Pictures whose pixels all hold their place in `names`."""
    for number, name in enumerate(names):
        save(folder / name, np.full((4, 6, 3), number, np.uint8), format="PNG")
    return folder


def numbers(ds):
    return [int(sample["image"][0, 0, 0]) for sample in ds]


def counting(length):
    return fb.from_arrays(x=np.arange(length))


def order(loader):
    return [x for batch in loader for x in batch["x"].tolist()]


def assert_same(actual, expected):
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype.newbyteorder("="), expected.shape)
    np.testing.assert_array_equal(actual, expected)


def assert_close(actual, expected, levels=2):
    expected = np.asarray(expected)
    assert actual.shape == expected.shape
    assert np.abs(actual.astype(float) - expected.astype(float)).max() <= levels


def run_python(script, *arguments, **options):
    """Runs a script in a fresh interpreter, which must end well, and returns what it printed."""
    command = [sys.executable, "-W", "ignore", "-c", textwrap.dedent(script), *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=200, **options)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.strip()
