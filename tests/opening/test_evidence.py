"""A reading needs evidence. Without it there is an error, and each call that it offers works."""

import gzip
import json
import pickle
import re
import struct
import unicodedata
import warnings

import forebay as fb
import h5py
import numpy as np
import pytest
from helpers import assert_same, flat, npy, pack
from hypothesis import given, settings
from hypothesis import strategies as st

KINDS = ["elm", "oak", "ash", "oak", "elm", "ash"]
CODES = [1, 2, 0, 2, 1, 0]
ORDER = [4, 1, 5, 0, 3, 2]


def images(pattern, count=6):
    return {pattern.format(i=i, kind=KINDS[i % 6], half=i % 2): flat(i) for i in range(count)}


def rows(pattern, head="", order=ORDER):
    lines = (pattern.format(i=i, kind=KINDS[i], code=CODES[i], half=i % 2, n=100 + i) for i in order)
    return "\n".join([head, *lines]).encode()


def field(ds, name):
    return [np.asarray(sample[name]).tolist() for sample in sorted(ds, key=lambda sample: sample["image"].flat[0])]


def offered(error):
    """The datasets of the calls in an error."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return [eval(call, {"fb": fb}) for call in re.findall(r"^  (fb\.open\(.*)$", str(error), re.MULTILINE)]


FLAT = images("t{i}.png")
CLEAR = {
    "a class beside a box": rows("t{i}.png,1,{n},{kind}", "file,x,y,Class"),
    "numbers and names that agree": rows("t{i}.png,{kind},{code}", "file,class_name,class_id"),
    "a lone column": rows("t{i},{kind}", "id,species"),
    "a lone column after pandas' index": rows("{n},t{i},{kind}", ",id,species"),
    "an index and no header": rows("{n}\t{code}.0\tt{i}.png"),
    "a comment for a header": rows("t{i}.png {kind}", "# file label"),
    "a total below": rows("t{i}.png,{kind}", "file,label") + b"\nTotal,6",
    "pandas' JSON": json.dumps({"id": {i: f"t{i}" for i in ORDER}, "label": {i: KINDS[i] for i in ORDER}}).encode(),
    "COCO": json.dumps(
        {
            "images": [{"id": 9 - i, "file_name": f"t{i}.png"} for i in range(6)],
            "annotations": [{"id": i, "image_id": 9 - i, "category_id": CODES[i]} for i in ORDER],
        }
    ).encode(),
}


@pytest.mark.parametrize("container", ["folder", "a.zip"])
@pytest.mark.parametrize("name", CLEAR)
def test_a_table_that_shows_its_label(tmp_path, name, container):
    assert field(fb.open(pack(tmp_path / container, FLAT | {"all.txt": CLEAR[name]})), "label") == CODES


@pytest.mark.parametrize(
    ("name", "table"),
    [
        ("all.csv", rows("t{i}.png,{half}", "file,SubjectID")),
        ("all.csv", rows("t{i}.png,{half},{kind}", "file,age,species")),
        ("all.csv", rows("t{i}.png,{half},{code}", "file,x,y")),
        ("folds.txt", rows("t{i}.png {half}")),
        ("all.tsv", rows("t{i}.png\tthe tree number {i}")),
        ("sample_submission.csv", rows("t{i}.png,0", "id,label")),
        ("class_names.txt", b"ash\nelm\noak"),
        ("metadata.json", b'{"name": "trees", "year": 2020}'),
    ],
)
def test_a_table_that_shows_none_gives_none(tmp_path, name, table):
    ds = fb.open(pack(tmp_path, FLAT | {name: table}))
    assert "label" not in ds.schema
    assert name in ds.explain()


DOUBTS = {
    "two label columns": FLAT | {"a.csv": rows("t{i}.png,{kind},{half}", "file,class,target")},
    "no header": FLAT | {"a.csv": rows("t{i}.png,{half},{code}")},
    "two tables": FLAT | {"a.csv": rows("t{i}.png,{kind}"), "b.csv": rows("t{i}.png,{half}")},
    "numbers within names": images("scan_10{i}.png") | {"a.csv": rows("{n},{kind}", "id,label")},
    "two columns of ids": images("{i}.png", 2) | {"a.csv": b"one,other,label\n0,1,5\n1,0,6"},
    "bare numbers": FLAT | {"times.txt": rows("{n}")},
    "a row too few": FLAT | {"a.csv": rows("t{i}.png,{kind}", order=ORDER[1:])},
    "a row too many": images("t{i}.png", 5) | {"a.csv": rows("t{i}.png,{kind}")},
    "several classes": FLAT | {"a.csv": rows("t{i}.png,{kind}", "file,tags").replace(b"4.png,elm", b"4.png,elm|oak")},
    "a list against folders": images("{kind}/t{i}.png") | {"a.txt": rows("{kind}/t{i}.png {half}")},
    "splits": {
        name.replace("0/", "train/").replace("1/", "val/"): own for name, own in images("{half}/{i}.png").items()
    },
    "subjects": images("subject_{half}/{i}.png"),
    "two levels": {f"{top}/{kind}/{i}.png": flat(i) for top in ("north", "south") for i, kind in enumerate(KINDS)},
    "an image beside folders": images("{kind}/{i}.png") | {"cover.png": flat(9)},
    "a mask too few": images("images/{i}.png") | images("masks/{i}.png", 5),
    "two formats": FLAT | {"mean.npy": npy(np.zeros(3))},
}


@pytest.mark.parametrize("name", DOUBTS)
def test_a_doubt_is_refused_and_every_offered_call_works(tmp_path, name):
    with pytest.raises(fb.FormatError) as raised:
        fb.open(pack(tmp_path, DOUBTS[name]))
    datasets = offered(raised.value)
    assert len(datasets) > 1
    assert len({(ds.explain(), *ds.schema, *(ds.classes or ())) for ds in datasets}) == len(datasets)
    assert all(list(ds) for ds in datasets)


def test_an_offered_call_keeps_the_options_that_were_given(tmp_path):
    pack(tmp_path, images("data/scan_10{i}.png") | {"a.csv": rows("{n},{kind},{half}", "id,species,site")})
    with pytest.raises(fb.FormatError) as raised:
        fb.open(tmp_path / "data", labels=tmp_path / "a.csv", label="species")
    assert [field(ds, "label") for ds in offered(raised.value)] == [CODES, [CODES[i] for i in ORDER]]


def test_a_table_is_found_in_a_folder_of_its_own_and_around_a_root(tmp_path):
    pack(tmp_path, images("all/images/t{i}.png") | {"all/notes/labels.csv": rows("t{i}.png,{kind}")})
    assert field(fb.open(tmp_path), "label") == CODES
    pack(tmp_path, {"metadata.csv": rows("t{i}.png,{half}", "file_name,label")})
    assert field(fb.open(tmp_path, root="all/images"), "label") == [0, 1] * 3
    assert "label" not in fb.open(tmp_path / "all/images").schema


def test_the_tables_of_splits_do_not_join_them_unasked(tmp_path):
    for split, order in (("train", ORDER[:4]), ("test", ORDER[4:])):
        pack(
            tmp_path / split,
            {f"{i}.png": flat(i) for i in order} | {"metadata.csv": rows("{i}.png,{kind}", "file,label", order)},
        )
    with pytest.raises(fb.FormatError, match="splits"):
        fb.open(tmp_path)
    assert field(fb.open(tmp_path, classes=False), "label") == CODES
    assert field(fb.open(tmp_path / "test"), "label") == [0, 2]


def test_splits_number_their_classes_alike(tmp_path):
    pack(
        tmp_path,
        images("all/t{i}.png")
        | {"train.txt": rows("t{i}.png {kind}", order=[0, 2, 5]), "val.txt": rows("t{i}.png {kind}", order=[1, 3, 4])},
    )
    train, val = (fb.open(tmp_path / "all", labels=tmp_path / f"{split}.txt") for split in ("train", "val"))
    assert (train.classes, field(train, "label"), field(val, "label")) == (["ash", "elm", "oak"], [1, 0, 0], [2, 2, 1])


def test_masks_are_paired_by_name(tmp_path):
    ds = fb.open(pack(tmp_path, images("images/{i}.png") | images("masks/{i}_mask.png")))
    assert [(name, own.kind) for name, own in ds.schema.items()] == [("image", "image"), ("mask", "mask")]
    assert [(sample["image"].flat[0], sample["mask"].flat[0]) for sample in ds] == [(i, i) for i in range(6)]


def test_groups_that_may_be_samples_need_a_choice(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        for i in (1, 2, 10):
            file[f"case{i}/x"] = np.full((4, 2), i)
    with pytest.raises(fb.FormatError) as raised:
        fb.open(tmp_path / "a.h5")
    by_name, by_row = offered(raised.value)
    assert ([(own["name"], own["x"].sum()) for own in by_name], len(by_row)) == (
        [("case1", 8), ("case2", 16), ("case10", 80)],
        4,
    )
    assert fb.open(
        tmp_path / "a.h5", rows="names", labels={"case10": 7, "case1": 5, "case2": 6}, match="column1"
    ).array("label").tolist() == [5, 6, 7]


@pytest.mark.parametrize("end", ["", ".gz"])
@pytest.mark.parametrize(("code", "dtype"), {8: "u1", 9: "i1", 11: ">i2", 12: ">i4", 13: ">f4", 14: ">f8"}.items())
def test_idx_files(tmp_path, mode, code, dtype, end):
    def idx(code, array):
        data = struct.pack(f">4B{array.ndim}I", 0, 0, code, array.ndim, *array.shape) + array.tobytes()
        return gzip.compress(data) if end else data

    x, name = np.arange(72).reshape(6, 4, 3).astype(dtype), f"t10k-images-idx3-ubyte{end}"
    pack(tmp_path, {name: idx(code, x), f"t10k-labels-idx1-ubyte{end}": idx(8, np.uint8(CODES))})
    with pytest.raises(fb.FormatError) as raised:
        fb.open(tmp_path, mode=mode)
    (ds,) = offered(raised.value)
    assert_same(fb.open(tmp_path / name, mode=mode).array("data"), x)
    assert ds.array("label").tolist() == CODES
    with pytest.raises(fb.FormatError, match="incomplete"):
        fb.open(pack(tmp_path, {name: idx(code, x)[:-12]}) / name)


def test_pickled_batches(tmp_path):
    x = np.arange(24, dtype=np.uint8).reshape(6, 4)
    batches = {f"batch_{i}": pickle.dumps({b"data": x[i : i + 3], b"labels": CODES[i : i + 3]}) for i in (0, 3)}
    ds = fb.open(pack(tmp_path, batches), rows=True, label="labels")
    assert (ds.array("data").tolist(), ds.array("label").tolist()) == (x.tolist(), CODES)


def test_numbers_that_json_and_spreadsheets_lack(tmp_path):
    cells = [float("nan"), float("inf"), -float("inf"), 1.5, 2, "NaN"]
    lines = [
        json.dumps({"file": f"t{i}.png", "x": cells[i % 5], "v": [cells[i % 5]], "note": cells[5]}) for i in range(6)
    ]
    ds = fb.open(pack(tmp_path / "a", FLAT | {"metadata.jsonl": "\n".join(lines).encode()}))
    np.testing.assert_array_equal([ds.array("x"), ds.array("v")[:, 0]], [[*cells[:5], np.nan]] * 2)
    assert ds[0]["note"] == "NaN"
    (tmp_path / "b.csv").write_text("ratio,n\n" + "0.5,1\n" * 10 + "#DIV/0!,l\n")
    with pytest.raises(fb.FormatError, match=r'"n", "l" on line 12'):
        fb.open(tmp_path / "b.csv")
    assert fb.open(tmp_path / "b.csv", fields=["ratio"])[10] == {"ratio": None}


def test_a_class_is_one_however_it_is_composed(tmp_path):
    table = "".join(f"t{i}.png,{unicodedata.normalize(['NFC', 'NFD'][i % 2], 'érable')}\n" for i in range(6))
    ds = fb.open(pack(tmp_path, FLAT | {"labels.csv": table.encode()}))
    assert (ds.classes, len(ds.where(label=unicodedata.normalize("NFD", "érable")))) == (["érable"], 6)


FOLDERS = st.sampled_from(
    ["", "", "a/", "b/", "a/c/", "b/c/", "train/", "val/", "masks/", "images/", "fold1/", ".git/"]
)
FILES = st.tuples(FOLDERS, st.integers(0, 4), st.sampled_from([".png"] * 8 + ["_mask.png", ".txt", ".npy", ".xyz"]))


@settings(max_examples=300, deadline=None, derandomize=True, database=None)
@given(
    st.lists(FILES, min_size=1, max_size=12, unique=True),
    st.none() | st.sets(st.integers(0, 14), max_size=2),
    st.booleans(),
    st.sampled_from(["folder", "a.zip"]),
)
def test_every_file_and_row_is_used_or_explained(tmp_path_factory, files, flaws, is_given, container):
    names = ["".join(map(str, parts)) for parts in files]
    members = {name: {"png": flat(1), "npy": npy(np.zeros(2))}.get(name[-3:], b"some words") for name in names}
    listed = [
        name
        for at, name in enumerate([*names, "gone.png"])
        if name.endswith("png") and (at in (flaws or ())) == (name == "gone.png")
    ]
    if flaws is not None and listed:
        members["labels.csv"] = "".join(f"{name},{at}\n" for at, name in enumerate(listed)).encode()
    source = pack(tmp_path_factory.mktemp("d") / container, members)
    options = {"labels": "labels.csv"} if is_given and "labels.csv" in members else {}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            ds = fb.open(source, **options)
        except fb.FormatError:
            return
    text = ds.explain()
    used, left_out = map(int, re.search(r"files: (\d+) used, (\d+) left out", text).groups())
    named = [name for line in re.findall(r"left out: \d+ \(.*\): (.*)", text) for name in line.split(", ")]
    hidden = [name for name in members if name.startswith(".git/")]
    assert used + left_out == len(members) + (container != "folder") - max(len(hidden) - 1, 0) * (container == "folder")
    assert len(named) == left_out
    paths = {re.split("::|folder/", path)[-1] for path in ds.select(next(iter(ds.schema))).with_path().array("path")}
    assert not paths & set(named)
    assert options or all(name.startswith(".git") or not name.endswith("png") for name in named), text
    if found := re.search(r"labels\.csv: (\d+) rows, matched by[^;]*(?:; left out: (\d+))?", text):
        assert int(found[1]) + int(found[2] or 0) == len(listed)
