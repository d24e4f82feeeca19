"""Changed bytes in any packed format or recording give an error or data: never a panic, an abort or a hang."""

import pickle

import forebay as fb
import h5py
import lmdb
import mne
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from eeg import gapped_edf, raw, write_edf
from helpers import photo, run_python

SCRIPT = """
    import os, random, resource, sys, warnings, forebay as fb
    warnings.simplefilter("ignore")
    resource.setrlimit(resource.RLIMIT_AS, (16 << 30, 16 << 30))
    os.environ["FOREBAY_MAX_BUFFER_BYTES"] = str(200 << 20)
    path, rng, failures = sys.argv[1], random.Random(int(sys.argv[3])), 0
    whole = open(path, "rb").read()
    # Padding says nothing.
    places = [at for at in range(len(whole)) if any(whole[max(at - 7, 0) : at + 2])]
    for _ in range(int(sys.argv[2])):
        data = bytearray(whole)
        for at in rng.sample(places, rng.choice([1, 1, 3])):
            data[at] = rng.choice([0, 1, 127, 255, data[at] ^ 1 << rng.randrange(8)])
        open(path, "wb").write(data)
        try:
            ds = fb.open(path, mode=rng.choice(["lazy", "mmap"]))
            errors = ds._native.check(0, min(len(ds), 30))
            if hasattr(ds, "recordings") and not errors:
                windows = ds.map(fb.signal.Resample(50)).windows(7, unit="samples", skip_bad=True)
                errors = windows._native.check(0, min(len(windows), 30))
        except fb.ForebayError as error:
            errors = [error]
        failures += bool(errors)
    print(failures)
"""
PIXELS = np.stack([photo(4, 5, i) for i in range(6)])
CONVERTED = {
    "zip": "lzma",
    "tar": None,
    "tgz": None,
    "h5": "gzip",
    "lmdb": None,
    "parquet": None,
    "tfrecord": None,
    "safetensors": None,
}
KINDS = [*CONVERTED, "h5py-earliest", "h5py-latest", "pyarrow-1.0", "pyarrow-2.0", "pickles"]


def write(kind, folder):
    path, (library, _, version) = folder / f"a.{kind}", kind.partition("-")
    if kind in CONVERTED:
        ds = fb.from_arrays(image=PIXELS, i=np.arange(6), text=list("abcdef")).map(
            lambda s: s | {"v": np.arange(s["i"]), "o": ["x"]}
        )
        fb.convert(ds, path, compression=CONVERTED[kind])
    elif library == "h5py":
        with h5py.File(path, "w", libver=version) as file:
            file.create_dataset("g/x", data=PIXELS, chunks=(2, 3, 5, 3), compression="lzf", shuffle=True)
            file.create_dataset("y", data=np.zeros(6, "i4,(2,)f4"), chunks=(4,), maxshape=(None,))
            file["text"] = list("abcdef")
    elif library == "pyarrow":
        columns = {
            "x": list(map(bytes, PIXELS)),
            "n": [1, None] * 3,
            "l": [[[1.0], None], []] * 3,
            "s": [{"t": "a"}] * 6,
        }
        pq.write_table(
            pa.table(columns),
            path,
            data_page_version=version,
            compression="none",
            use_dictionary=["s.t"],
            store_schema=False,
        )
    else:
        with lmdb.open(str(path), map_size=1 << 20) as environment, environment.begin(write=True) as entries:
            for i, pixels in enumerate(PIXELS):
                entries.put(b"%d" % i, pickle.dumps((pixels, i)))
    return path / "data.mdb" if path.is_dir() else path


@pytest.mark.parametrize("kind", KINDS)
def test_changed_bytes(tmp_path, kind):
    assert int(run_python(SCRIPT, write(kind, tmp_path), 400, 0)) > 20


def write_recording(name, folder):
    path, made = folder / name, raw(2, 60, annotations=[(0.1, 0.2, "a")])
    if name == "gaps.edf":
        gapped_edf(path)
    elif name == "rates.bdf":
        write_edf(path, ["C3", "C4"], 2, [20, 10], annotations=[(1, 0.5, "a")])
    elif name == "a-epo.fif":
        mne.make_fixed_length_epochs(made, 0.2).save(path)
    elif "fif" in name:
        made.save(path, buffer_size_sec=0.2)
    else:
        made.export(path.with_suffix(".vhdr"))
    return path


@pytest.mark.filterwarnings("ignore:Encountered data in")
@pytest.mark.parametrize("name", ["gaps.edf", "rates.bdf", "a_raw.fif", "a_raw.fif.gz", "a-epo.fif", "a.vhdr"])
def test_changed_bytes_of_a_recording(tmp_path, name):
    assert int(run_python(SCRIPT, write_recording(name, tmp_path), 1500, 0)) > 20
