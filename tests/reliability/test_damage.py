"""Changed or missing bytes give an error or data: never a panic, an abort, a hang or a huge allocation."""

import json
import random
import shutil

import forebay as fb
import pytest
from helpers import TESTS, counting, order, run_python
from specimens import SPECIMENS, write

JOB = (TESTS / "jobs/damage.py").read_text()


@pytest.mark.parametrize(("target", "name"), [(target, name) for target in SPECIMENS for name in SPECIMENS[target]])
def test_a_file_of_each_kind(tmp_path, target, name):
    tries = 1200 if target in ("edf", "fif", "brainvision") else 400
    assert int(run_python(JOB, tries, *write(target, name, tmp_path))) > 5


def test_real_files(samples, tmp_path):
    shutil.copytree(samples, tmp_path / "all", copy_function=shutil.copyfile, ignore=shutil.ignore_patterns("*.tsv"))
    files = [path for path in sorted(tmp_path.rglob("*")) if path.is_file() and path.stat().st_size < 500_000]
    assert int(run_python(JOB, 6, *(path for path in files for _ in range(2)))) > len(files)


def test_a_loader_state_is_refused_or_followed():
    loader, rng = fb.DataLoader(counting(23), 4, shuffle=True, num_workers=0), random.Random(0)
    next(iter(loader))
    sound, refused = loader.state_dict(), 0
    odd = [None, True, -1, 0, 22, 23, 24, 2**63, 2**64 - 1, 2**64, 1.5, float("nan"), "", "7", [], {}]
    for _ in range(1000):
        state = sound | {name: rng.choice(odd) for name in rng.sample(list(sound), rng.choice([1, 1, 2]))}
        if rng.random() < 0.1:
            del state[rng.choice(list(state))]
        try:
            loader.load_state_dict(state)
        except fb.ForebayError:
            refused += 1
            continue
        for _ in range(2):
            batches, rest = len(loader), order(loader)
            assert (len(set(rest)), batches) == (len(rest), -(-len(rest) // 4)), json.dumps(state)
    assert 100 < refused < 950
