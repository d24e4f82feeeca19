"""A small sound file of every kind, to be damaged. `python tests/specimens.py FOLDER` writes the fuzzers' seeds."""

import gzip
import json
import pickle
import shutil
import struct
import sys
import tarfile
import tempfile
from pathlib import Path

import eeglabio.raw
import forebay as fb
import h5py
import lmdb
import mne
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import scipy.io
import soundfile
import torch
import zarr
from eeg import gapped_edf, quietly, raw, write_edf
from helpers import TESTS, megatron, npy, pack, photo, save, tone

PIXELS = np.stack([photo(4, 5, i) for i in range(6)])


def converted(path):
    ds = fb.from_arrays(image=PIXELS, i=np.arange(6), text=list("abcdef"))
    ds = ds.map(lambda s: s | {"v": np.arange(s["i"]), "o": ["x"]})
    fb.convert(ds, path, compression={".zip": "lzma", ".h5": "gzip"}.get(path.suffix))


def by_h5py(path):
    with h5py.File(path, "w", libver=path.stem) as file:
        file.create_dataset("g/x", data=PIXELS, chunks=(2, 3, 5, 3), compression="lzf", shuffle=True)
        file.create_dataset("y", data=np.zeros(6, "i4,(2,)f4"), chunks=(4,), maxshape=(None,))
        file["text"] = list("abcdef")


def by_pyarrow(path):
    columns = {"x": list(map(bytes, PIXELS)), "n": [1, None] * 3, "l": [[[1.0], None], []] * 3, "s": [{"t": "a"}] * 6}
    options = {"compression": "none", "use_dictionary": ["s.t"], "store_schema": False}
    pq.write_table(pa.table(columns), path, data_page_version=path.stem, **options)


def with_links(path):
    folder = pack(path.parent / "d", {"cat/0.npy": npy(PIXELS[0]), "cat/1\nü.npy": npy(PIXELS[1])})
    (folder / "dog").symlink_to("cat")
    (folder / "cat/2.npy").symlink_to("../dog/0.npy")
    (folder / "cat/3.npy").hardlink_to(folder / "cat/0.npy")
    with tarfile.open(path, "w") as archive:
        archive.add(folder, "set")
        archive.add(folder / "cat/1\nü.npy", "set/cat/0.npy")


def with_types_and_links(path):
    with h5py.File(path, "w", libver="latest") as file:
        kind = [("c", "c8"), ("e", h5py.enum_dtype({"a": 0, "b": 1}, "i2")), ("v", "f2", (2,)), ("b", "?")]
        file.create_dataset("g/x", data=np.zeros(6, kind), chunks=(4,), shuffle=True)
        file.update({f"g/{i}": h5py.SoftLink("./x") for i in range(9)}, alias=h5py.SoftLink("/g/0"))


def with_metadata(path):
    table = pa.Table.from_pandas(pd.DataFrame({"d": pd.to_timedelta(range(6), "s")}).rename_axis("row"))
    tensors = pa.FixedShapeTensorArray.from_numpy_ndarray(PIXELS.transpose(0, 2, 1, 3))
    pq.write_table(table.append_column("t", tensors), path, write_statistics=False)


def delta_log(path):
    path.parent.mkdir(exist_ok=True)
    pq.write_table(pa.table({"x": [1, 2]}), path.parent.parent / "a.parquet")
    actions = [{"add": {"path": "a.parquet"}, "protocol": None}, {"protocol": {"readerFeatures": ["timestampNtz"]}}]
    if path.suffix == ".json":
        path.write_text("\n".join(map(json.dumps, [*actions, {"remove": {"path": "b%20c.parquet"}}])))
    else:
        pq.write_table(pa.Table.from_pylist(actions), path)


def with_lists(path):
    torch.save({"pairs": [(torch.ones(i + 1), i) for i in range(3)], "gaps": [1, None, 0.5]}, path)


def pickles(path):
    with lmdb.open(str(path), map_size=1 << 20) as environment, environment.begin(write=True) as entries:
        for i, pixels in enumerate(PIXELS):
            entries.put(b"%d" % i, pickle.dumps((pixels, i)))


def by_torch(path):
    tensors = {"x": torch.from_numpy(PIXELS)[:, ::2], "more": [torch.arange(6.0), np.arange(6)], "epoch": 3}
    torch.save(tensors, path, _use_new_zipfile_serialization=path.stem == "zip")


def brainvision(path):
    quietly(recording().export, path.with_suffix(".vhdr"))


def recording():
    return raw(2, 60, annotations=[(0.1, 0.2, "a")])


def labels(text, encoding="utf-8"):
    def write(path):
        pack(path.parent, {f"{i}.npy": npy(np.zeros(1)) for i in (1, 2, 10)} | {path.name: text.encode(encoding)})

    return write


def eeglab(path):
    arguments = (
        np.ones((2, 60)),
        100.0,
        ["C3", "C4"],
        np.eye(2, 3) / 10,
        [["a", "b"], np.array([0.1, 0.3]), np.zeros(2)],
    )
    eeglabio.raw.export_set(str(path), *arguments, fmt="v7.3" if path.stem == "7.3" else "v5")
    if path.stem == "packed":
        fields = {name: own for name, own in scipy.io.loadmat(path).items() if not name.startswith("__")}
        scipy.io.savemat(path, {"EEG": fields}, do_compression=True)


# In the order in which the fuzz target numbers them.
SIDECARS = {
    "sub-1_events.tsv": 'onset\tduration\ttrial_type\tvalue\n1\tn/a\t"a\t1\n2.5\t1\tb\t2\n',
    "sub-1_channels.tsv": "name\ttype\tstatus\nC3\tEEG\tbad\n",
    "sub-1_electrodes.tsv": "name\tx\ty\tz\nC3\t1\t2\t3\n",
    "sub-1_coordsystem.json": '{"EEGCoordinateSystem": "CTF", "EEGCoordinateUnits": "mm"}',
    "a.csv_bi": "# version = 1\nchannel,start_time,stop_time,label\nTERM,1,2.5,seiz\n",
    "chb01-summary.txt": "File Name: chb01_01.edf\nSeizure Start Time: 1 seconds\nSeizure End Time: 3 seconds\n",
}


def idx(path):
    data = struct.pack(">4B3I", 0, 0, 0x0B, 3, 4, 3, 2) + np.arange(24, dtype=">i2").tobytes()
    path.write_bytes(gzip.compress(data) if path.suffix == ".gz" else data)


def feather(path):
    columns = {"n": [1, None] * 3, "l": [[[1.0], None], []] * 3, "s": [{"t": "a"}] * 6, "ids": [[1, 2], [3]] * 3}
    table = pa.table(columns | {"d": pa.array(list("ababab")).dictionary_encode()})
    pyarrow.feather.write_feather(table, path, compression=path.stem, chunksize=4)


def json_lines(path):
    text = "".join(json.dumps({"ids": [i] * i, "text": "é\n", "x": i / 2, "o": {"a": [i]}}) + "\n" for i in range(6))
    path.write_bytes(gzip.compress(text.encode()) if path.suffix == ".gz" else text.encode())


def zarr_array(path):
    folder = next(own for own in path.parents if own.suffix == ".zarr")
    options = {"chunks": (2, 3), "shards": (4, 6), "compressors": zarr.codecs.BloscCodec(cname="lz4")}
    zarr.create_array(folder, data=np.arange(360, dtype="i2").reshape(6, 60) // 9, **options)


def image(**options):
    return lambda path: save(path, photo(33, 40), **options)


# By fuzz target and file name.
# In the order of the fuzz target's choices. Each is of a.png, which is 6 by 4.
ANNOTATIONS = {
    "coco.json": """{"images": [{"id": 1, "file_name": "a.png", "height": 4, "width": 6}],
        "categories": [{"id": 2, "name": "ant"}], "annotations": [
        {"id": 1, "image_id": 1, "category_id": 2, "segmentation": [[0, 0, 5, 1, 2, 3.5]], "keypoints": [1, 2, 2]},
        {"id": 2, "image_id": 1, "category_id": 2, "segmentation": {"size": [4, 6], "counts": "52a0"}},
        {"id": 3, "image_id": 1, "category_id": 2, "bbox": [1, 1, 2, 2], "iscrowd": 1}]}""",
    "yolo.txt": "0 0.5 0.5 0.2 0.4\n1 0.1 0.1 0.9 0.2 0.5 0.8\n",
    "data.yaml": "path: .\ntrain: [images]\nnc: 2\nnames:\n  0: ant\n  1: bee\n",
    "voc.xml": """<annotation><size><width>6</width><height>4</height></size><object><name>ant</name>
        <bndbox><xmin>1</xmin><ymin>1</ymin><xmax>4</xmax><ymax>3</ymax></bndbox></object></annotation>""",
}

SPECIMENS = {
    "archive": dict.fromkeys(["a.zip", "a.tar", "a.tgz"], converted) | {"links.tar": with_links},
    "arrow": dict.fromkeys(["uncompressed.arrow", "lz4.arrow"], feather),
    "audio": {
        f"a.{suffix}": lambda path: soundfile.write(path, tone(0.2, 8000).T, 8000)
        for suffix in ("wav", "flac", "mp3", "ogg", "aiff")
    },
    "jsonl": dict.fromkeys(["a.jsonl", "a.jsonl.gz"], json_lines),
    "mds": {"shard.00000.mds": lambda path: shutil.copy(TESTS / "fixtures/mds/plain" / path.name, path)},
    "megatron": {"a.idx": lambda path: megatron(path, [[1, 2], [3], [4, 5, 6]])},
    "zarr": dict.fromkeys(["a.zarr/zarr.json", "a.zarr/c/0/0"], zarr_array),
    "brainvision": dict.fromkeys(["a.vhdr", "a.vmrk"], brainvision),
    "delta": {f"_delta_log/{0:020}.{kind}": delta_log for kind in ("json", "checkpoint.parquet")},
    "edf": {
        "gaps.edf": gapped_edf,
        "rates.bdf": lambda path: write_edf(path, ["C3", "C4"], 2, [20, 10], annotations=[(1, 0.5, "a")]),
    },
    "eeglab": dict.fromkeys(["5.set", "packed.set", "7.3.set"], eeglab),
    "fif": {
        **dict.fromkeys(["a_raw.fif", "a_raw.fif.gz"], lambda path: recording().save(path, buffer_size_sec=0.2)),
        "a-epo.fif": lambda path: mne.make_fixed_length_epochs(recording(), 0.2).save(path),
    },
    "hdf5": {"a.h5": converted, "earliest.h5": by_h5py, "latest.h5": by_h5py, "links.h5": with_types_and_links},
    "idx": {"a-idx3-ubyte": idx, "a-idx3-ubyte.gz": idx},
    "labels": {
        "labels.csv": labels('# a title\nfile;label;weight\n1.npy;cat;0,5\n"2.npy";dog;1,5\n10.npy;cat;\n'),
        "labels.tsv": labels("1\t3\r\n2\t4\r\n10\t3\r\n", "utf-16"),
        "labels.json": labels(json.dumps({"labels": [["1.npy", 0], ["2.npy", 1], ["10.npy", 2]]})),
        "labels.jsonl": labels("".join(f'{{"file": "{i}.npy", "label": "a", "box": [1.5]}}\n' for i in (1, 2, 10))),
    },
    "lmdb": {"a.lmdb": converted, "pickles": pickles},
    "npy": {
        "a.npy": lambda path: np.save(path, np.asfortranarray(PIXELS, ">i2")),
        "columns.npy": lambda path: np.save(path, np.zeros(3, [("a", "U2"), ("b", [("c", "f4", (2,))])])),
        "a.npz": lambda path: np.savez_compressed(path, x=PIXELS, y=np.arange(6)),
    },
    "parquet": {
        "a.parquet": converted,
        "1.0.parquet": by_pyarrow,
        "2.0.parquet": by_pyarrow,
        "arrow.parquet": with_metadata,
    },
    "pickle": {
        "zip.pt": by_torch,
        "legacy.pt": by_torch,
        "lists.pt": with_lists,
        "a.pkl": lambda path: path.write_bytes(pickle.dumps({"x": PIXELS, "y": [1] * 6})),
    },
    "image": {
        **{f"a.{suffix}": image() for suffix in ("jpg", "png", "webp", "tif", "bmp")},
        "progressive.jpg": image(progressive=True),
    },
    "jpeg": {
        "large.jpg": lambda path: save(path, photo(200, 210) // 8, quality=30, restart_marker_rows=4),
        "tall.jpg": lambda path: save(path, photo(104, 72) // 4, quality=20, subsampling=0, optimize=True),
    },
    "safetensors": {"a.safetensors": converted},
    "tfrecord": {"a.tfrecord": converted},
}

# The files that one input of a fuzz target makes.
PARTS = {
    "brainvision": ["a.vhdr", "a.vmrk", "a.eeg"],
    "megatron": ["a.idx", "a.bin"],
    "zarr": ["a.zarr/zarr.json", "a.zarr/c/0/0"],
}


def write(target, name, folder):
    """Returns the file to damage, and what to open."""
    path = folder / name
    SPECIMENS[target][name](path)
    source = {
        "labels": folder,
        "delta": folder,
        "zarr": folder / "a.zarr",
        "brainvision": path.with_suffix(".vhdr"),
    }.get(target, path)
    return path / "data.mdb" if path.is_dir() else path, source


def seeds():
    for target, names in SPECIMENS.items():
        for name in names:
            with tempfile.TemporaryDirectory() as folder:
                path, _ = write(target, name, Path(folder))
                parts = [Path(folder, own) for own in PARTS.get(target, [path])]
                yield target, path.name if "/" in name else name, b"\f".join(part.read_bytes() for part in parts)
    yield "stores", "url", b"https://me:key@host:1/a%20b/{0..1}.tar?sig=x"
    for file in range(3):
        yield "index", str(file), bytes([file, 255, 255, 40, 0, 1])
    for number, (name, text) in enumerate(SIDECARS.items()):
        yield "sidecars", name, bytes([number]) + text.encode()
    for number, (name, text) in enumerate(ANNOTATIONS.items()):
        yield "annotations", name, bytes([number]) + text.encode()
    yield "state", "a", struct.pack("<4B3Q", 4, 2, 1, 9, 1, 8, 5)


if __name__ == "__main__":
    for target, name, data in seeds():
        pack(Path(sys.argv[1], target), {name: data})
