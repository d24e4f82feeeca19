"""Damages files in turn and reads each, under a cap on memory. Prints how often that gave an error.

damage.py TRIES FILE SOURCE [FILE SOURCE ...]
"""

import os
import random
import resource
import sys
from pathlib import Path

import forebay as fb


def damaged(whole, places, rng):
    data, at = bytearray(whole), rng.choice(places)
    match rng.randrange(8):
        case 0:
            del data[at:]
        case 1:
            data[at : at + rng.randrange(3)] = data[rng.choice(places) :][: rng.randrange(9)]
        case _:
            for at in rng.choices(places, k=rng.choice([1, 1, 3])):
                data[at] = rng.choice([0, 1, 127, 255, data[at] ^ 1 << rng.randrange(8)])
    return data


def errors_in(source, mode):
    try:
        ds = fb.open(source, mode=mode)
        errors = ds._native.check(0, min(len(ds), 30))
        if hasattr(ds, "recordings") and not errors:
            windows = ds.map(fb.signal.Resample(50)).windows(7, unit="samples", skip_bad=True)
            errors = windows._native.check(0, min(len(windows), 30))
        return errors
    except fb.ForebayError as error:
        return [error]
    except FileNotFoundError as error:
        assert source.endswith((".vhdr", ".json")), "only a header or an index names other files"
        return [error]


resource.setrlimit(resource.RLIMIT_AS, (16 << 30, 16 << 30))
os.environ["FOREBAY_MAX_BUFFER_BYTES"] = str(200 << 20)
rng, failures = random.Random(int(os.environ.get("SEED", 0))), 0
for path, source in zip(map(Path, sys.argv[2::2]), sys.argv[3::2], strict=True):
    whole = path.read_bytes()
    # Padding says nothing, and the middle of a large file little.
    ends = range(len(whole)) if len(whole) < 50_000 else [*range(3000), *range(len(whole) - 3000, len(whole))]
    places = [at for at in ends if any(whole[max(at - 7, 0) : at + 2])]
    for _ in range(int(sys.argv[1]) if places else 0):
        path.write_bytes(damaged(whole, places, rng))
        failures += bool(errors_in(source, rng.choice(["lazy", "mmap"])))
    path.write_bytes(whole)
print(failures)
