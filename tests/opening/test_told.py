"""What the user can say about labels, and tables as the source."""

import io
import pickle

import forebay as fb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from forebay import cli
from helpers import flat, npy, numbers, pack

COLUMNS = {
    "image_id": ["c", "a", "b"],
    "age": [61, 40, 75],
    "diagnosis": ["nevus", "nevus", "melanoma"],
    "dark": [1, 0, 1],
}


@pytest.fixture
def contest(tmp_path):
    files = {"train/a.png": flat(0), "train/b.png": flat(1), "train/c.png": flat(2), "test/d.png": flat(3)}
    tables = {"train.csv": pd.DataFrame(COLUMNS).to_csv(index=False).encode(), "test.csv": b"image_id,age\nd,30"}
    return pack(tmp_path / "contest", files | tables | {"sample_submission.csv": b"image_id,target\nd,0"})


def test_a_competition_opens_in_one_call(contest):
    by_table = fb.open(contest / "train.csv", label="diagnosis")
    assert (numbers(by_table), list(by_table.schema)) == ([2, 0, 1], ["image", "label", "age", "dark"])
    for ds in [
        by_table.take([1, 2, 0]),
        fb.open(contest, labels="train.csv", label="diagnosis"),
        fb.open(contest, root="train", label="diagnosis"),
        fb.open(contest / "train", labels=contest / "train.csv", label="Diagnosis", match="image_id"),
    ]:
        assert (numbers(ds), ds.classes, ds.array("label").tolist()) == ([0, 1, 2], ["melanoma", "nevus"], [1, 0, 1])


@pytest.mark.parametrize(
    "make", [dict, pd.DataFrame, pl.DataFrame, pa.table, lambda own: pd.DataFrame(own).set_index("image_id")]
)
def test_frames_as_labels_and_as_the_source(contest, make):
    ds = pickle.loads(pickle.dumps(fb.open(contest / "train", labels=make(COLUMNS), label=["dark", "age"])))
    assert (ds.array("label").tolist(), ds.array("label").dtype, ds.classes) == (
        [[0, 40], [1, 75], [1, 61]],
        np.float32,
        ["dark", "age"],
    )
    if make is not dict:
        assert numbers(fb.open(make(COLUMNS), files=contest)) == [2, 0, 1]


@pytest.mark.parametrize(
    "labels",
    [
        {"b": 5, "a.png": 7, "c": np.int64(6)},
        pd.Series([7, 5, 6], ["a", "b", "c"]),
        [7, 5, 6],
        np.array([7, 5, 6]),
        {"label": [7, 5, 6]},
    ],
)
def test_labels_by_name_or_in_order(contest, labels):
    assert fb.open(contest / "train", labels=labels).array("label").tolist() == [7, 5, 6]


def test_gaps_and_dates_in_a_frame():
    frame = pd.DataFrame({"n": pd.array([1, None]), "day": pd.to_datetime(["2020-01-02", None]), "word": ["007", None]})
    assert list(fb.open(frame)) == [{"n": 1, "day": "2020-01-02T00:00:00", "word": "007"}, dict.fromkeys(frame)]


def test_a_given_table_selects_unless_its_names_may_be_wrong(contest):
    assert numbers(fb.open(contest / "train", labels={"c": 1, "a": 0})) == [0, 2]
    with pytest.raises(fb.FormatError, match=r"b\.png.*bb"):
        fb.open(contest / "train", labels={"c": 1, "a": 0, "bb": 1})


@pytest.mark.parametrize(
    ("cells", "separator"),
    [(["b a", "", "c"], " "), (["['b', 'a']", "[]", "['c']"], ","), ([["b", "a"], [], ["c"]], " ")],
)
def test_several_classes_in_a_cell(contest, cells, separator):
    ds = fb.open(
        contest / "train", labels={"id": ["a", "b", "c"], "tags": cells}, label="tags", label_separator=separator
    )
    assert (ds.classes, ds.array("label").tolist(), ds.array("label").dtype) == (
        ["a", "b", "c"],
        [[1, 1, 0], [0, 0, 0], [0, 0, 1]],
        np.float32,
    )


def test_stored_fields_become_the_label_or_none_does(tmp_path):
    np.savez(tmp_path / "a.npz", label=[1, 0], tree=["oak", "elm"], height=[3.5, 2], id=[20, 10])
    ds = fb.open(tmp_path / "a.npz", label="tree")
    assert (ds[0], ds.classes) == ({"original_label": 1, "height": 3.5, "id": 20, "label": 1}, ["elm", "oak"])
    assert fb.open(tmp_path / "a.npz", label=["height", "id"], fields=["label"]).array("label").tolist() == [
        [3.5, 20],
        [2, 10],
    ]
    assert "label" not in fb.open(tmp_path / "a.npz", label=False).schema
    assert fb.open(tmp_path / "a.npz", labels={"id": [10, 20], "label": [5, 6]}).array("label").tolist() == [6, 5]
    with pytest.raises(ValueError, match=r'"tre".*"tree"'):
        fb.open(tmp_path / "a.npz", label="tre")


def test_rows_are_matched_by_their_numbers_or_by_line_only_when_told(tmp_path):
    np.save(tmp_path / "x.npy", np.zeros(3))
    table = {"index": [2, 0, 1], "label": [7, 5, 6]}
    with pytest.raises(fb.FormatError, match="index"):
        fb.open(tmp_path / "x.npy", labels=table)
    labels = [fb.open(tmp_path / "x.npy", labels=table, match=how).array("label").tolist() for how in ("index", "line")]
    assert labels == [[5, 6, 7], [7, 5, 6]]


def test_a_table_names_files_of_several_kinds(tmp_path, mode):
    files = {"p/1.png": flat(1), "p/2.png": flat(2), "m/1.png": flat(5), "v/1.npy": npy(np.ones(2))}
    table = b"A title\nphoto;mask;vector;n\np\\2.png;;v/1.npy;1,5\np/1.png;m/1.png;v/1.npy;2\np/2.png;m/1.png;v/1.npy;3"
    ds = fb.open(pack(tmp_path, files | {"all.csv": table, "one.csv": b"v/1.npy,4"}) / "all.csv", mode=mode)
    assert {name: own.kind for name, own in ds.schema.items() if own.kind != "array"} == {
        "photo": "image",
        "mask": "mask",
    }
    assert [(own["photo"].flat[0], own["mask"] is None, own["vector"].sum(), own["n"]) for own in ds] == [
        (2, True, 2, 1.5),
        (1, False, 2, 2),
        (2, False, 2, 3),
    ]
    assert list(fb.open(tmp_path / "one.csv").schema) == ["data", "label"]


def test_a_table_whose_files_are_absent_says_so(contest, tmp_path):
    (contest / "train/b.png").unlink()
    with pytest.raises(fb.FormatError, match='"b" on line 4 names no file'):
        fb.open(contest / "train.csv")
    with pytest.raises(fb.FormatError, match="no column names files"):
        fb.open(contest / "train.csv", files=contest / "test")
    with pytest.warns(UserWarning, match="files="):
        assert fb.open(pack(tmp_path / "alone", {"a.csv": b"file\nx.png"}) / "a.csv")[0] == {"file": "x.png"}


def test_a_table_of_numbers_is_as_pandas_reads_it(tmp_path):
    text = "a,b\n1,0.5\n2,-3e2\n"
    (tmp_path / "a.csv").write_text(text)
    assert list(fb.open(tmp_path / "a.csv")) == pd.read_csv(io.StringIO(text)).to_dict("records")


@pytest.mark.parametrize("option", [{"match": "id"}, {"files": "."}, {"label_separator": " "}, {"label": []}])
def test_an_option_without_effect_is_refused(contest, option):
    with pytest.raises(ValueError, match=next(iter(option))):
        fb.open(contest / "train", **option)


def test_paths_of_files_and_of_members(tmp_path):
    members = {"a/0.png": flat(0), "b/1.png": flat(1)}
    ds = fb.concat([fb.open(pack(tmp_path / name, members)) for name in ("x", "x.tar")])[1:].with_path()
    assert ds.array("path").tolist() == [
        f"{tmp_path}/x/b/1.png",
        f"{tmp_path}/x.tar::a/0.png",
        f"{tmp_path}/x.tar::b/1.png",
    ]
    assert fb.from_arrays(x=[1]).with_path("file")[0] == {"x": 1, "file": None}


def test_info_explains(contest, capsys):
    assert cli.main(["info", str(contest), "--labels", "train.csv", "--label", "diagnosis"]) == 0
    text = fb.open(contest, labels="train.csv", label="diagnosis").explain()
    assert text.strip() in capsys.readouterr().out
    assert all(word in text for word in ("folder", "image_id", "diagnosis", "test/d.png", "sample_submission.csv"))
