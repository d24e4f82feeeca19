import io
import struct
import subprocess
import sys
import tarfile
import textwrap
import zipfile
from pathlib import Path

import forebay as fb
import numpy as np
from PIL import Image

TESTS = Path(__file__).parent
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
    """Images whose pixels all hold their place in `names`."""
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
    assert (done.returncode, done.stderr) == (0, ""), done.stderr
    return done.stdout.strip()


def plain(value):
    """A value in a form that `==` compares exactly, with its type and shape."""
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype.name, value.shape, value.tobytes()
    if isinstance(value, dict):
        return {name: plain(inner) for name, inner in value.items()}
    return [plain(inner) for inner in value] if isinstance(value, list | tuple) else value


def everything(samples):
    return [plain(sample) for sample in samples]


def encoded(pixels, format="PNG"):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, format)
    return file.getvalue()


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def flat(number):
    """A PNG whose pixels all hold `number`."""
    return encoded(np.full((4, 6, 3), number, np.uint8))


def pack(path, members, **options):
    """Writes (name, bytes) pairs as a ZIP, a TAR or a folder, by the extension of `path`."""
    members = members.items() if isinstance(members, dict) else members
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w", **options) as archive:
            for name, data in members:
                archive.writestr(name, data)
    elif path.suffix in (".tar", ".tgz"):
        with tarfile.open(path, "w:gz" if path.suffix == ".tgz" else "w", **options) as archive:
            for name, data in members:
                member = tarfile.TarInfo(name)
                member.size = len(data)
                archive.addfile(member, io.BytesIO(data))
    else:
        for name, data in members:
            (path / name).parent.mkdir(parents=True, exist_ok=True)
            (path / name).write_bytes(data)
    return path


def flip_byte(path, at):
    """Changes the byte at an offset, or the first of some bytes that the file has."""
    data = bytearray(path.read_bytes())
    data[data.index(at) if isinstance(at, bytes) else at] ^= 0x55
    path.write_bytes(data)


def cut(path, size):
    path.write_bytes(path.read_bytes()[:size])


def listed(value):
    """Arrays as lists, with NaN as None, which is how pyarrow gives a null."""
    value = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
    if isinstance(value, list):
        return [listed(inner) for inner in value]
    return None if value != value else value


def tone(seconds, rate, channels=1, seed=0):
    """Float32 (channels, time): rising tones in a little noise."""
    rng, times = np.random.default_rng(seed), np.arange(round(seconds * rate)) / rate
    pitches = rng.uniform(200, 900, (channels, 1))
    waves = 0.4 * np.sin(2 * np.pi * pitches * times * (1 + times)) + rng.normal(0, 0.02, (channels, len(times)))
    return waves.astype(np.float32)


def megatron(path, sequences, bounds=None, dtype="uint16"):
    """Writes an .idx and its .bin."""
    sizes, bounds = np.array(list(map(len, sequences)), "i4"), range(len(sequences) + 1) if bounds is None else bounds
    offsets = (np.cumsum(sizes, dtype="i8") - sizes) * np.dtype(dtype).itemsize
    head = struct.pack("<9sQBQQ", b"MMIDIDX", 1, {"uint16": 8, "int32": 4}[dtype], len(sizes), len(bounds))
    path.with_suffix(".idx").write_bytes(head + sizes.tobytes() + offsets.tobytes() + np.array(bounds, "i8").tobytes())
    np.concatenate(sequences).astype(dtype).tofile(path.with_suffix(".bin"))
    return path.with_suffix(".idx")
