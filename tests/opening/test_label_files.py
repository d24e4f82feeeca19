"""Label files as people save them."""

import json
import unicodedata

import forebay as fb
import numpy as np
import pytest
from helpers import numbered, numbers

NAMES = ["img1.png", "img2.png", "my pic é.png", "my pic10.png"]
LABELS = [2, 0, 1, 0]
ROWS = list(zip(NAMES, LABELS, strict=True))[::-1]


def labels_of(folder, **options):
    ds = fb.open(folder, **options)
    by_number = dict(zip(numbers(ds), ds.array("label").tolist(), strict=True))
    return [by_number[number] for number in range(len(ds))]


def lines(pattern, rows=ROWS):
    return "".join(pattern.format(*row) for row in rows)


@pytest.fixture
def folder(tmp_path):
    return numbered(tmp_path / "data", NAMES)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("separator", [",", ";", "\t", "|", " ", ", "])
@pytest.mark.parametrize(
    "top", ["", "File{0}Label\r\n", "Labels of my images, second try\r\n\r\nFILE_NAME{0}CLASS\r\n"]
)
def test_any_encoding_separator_and_header(folder, encoding, separator, top):
    (folder / "labels.csv").write_bytes((top.format(separator) + lines(f"{{}}{separator}{{}}\r\n")).encode(encoding))
    assert labels_of(folder) == LABELS
    assert list(fb.open(folder).schema) == ["image", "label"]


@pytest.mark.parametrize(
    "text",
    [
        "sep=;\nfile;label\n" + lines("{};{}\n"),
        "Title,,\n,,\nfile,label,\n" + lines("{},{},\n,,\n\n"),
        "label,path\n" + lines("{1},{0}\r"),
        ",file,label\n" + lines("7,{},{}\n"),
        '"file","label"\n' + lines('"./{}","{}"\n'),
        "file,label\n" + lines("C:\\Users\\me\\images\\{},{}.0\n"),
        lines("/old/place/{},{}\n") + lines("/old/place/{},{}\n", ROWS[:1]),
        lines("{},{}\n").upper(),
        unicodedata.normalize("NFD", lines("{},{}\n")).replace(" ", "\N{NO-BREAK SPACE}"),
        "id,label\n" + lines("{},{}\n").replace(".png", ""),
        "# made by a script\n" + lines("{}\t{}\n") + "# the end\n",
        "Datei;Klasse\n" + lines("{};{}\n"),
        json.dumps(dict(ROWS)),
        json.dumps({"labels": ROWS}),
        json.dumps([{"file_name": name, "label": label} for name, label in ROWS]),
        json.dumps({"file": NAMES, "label": LABELS}),
        json.dumps({name: {"label": label} for name, label in ROWS}),
        "\n\n".join(json.dumps({"Label": str(label), "image": name}) for name, label in ROWS),
    ],
    ids=lambda text: ascii(text[:24]),
)
def test_other_layouts(folder, text):
    (folder / "anything.txt").write_text(text)
    assert labels_of(folder) == LABELS


@pytest.mark.parametrize("top", ["", "label\n", "A title\n\nLabel\n", "Klasse\n"])
@pytest.mark.parametrize("pattern", ["{}\n", "{} \r\n", "{}.000e+00\n\n"])
def test_without_names_lines_follow_natural_order(tmp_path, top, pattern):
    numbered(tmp_path, [f"{i}.png" for i in range(12)])
    labels = [(5 * i) % 12 for i in range(12)]  # each of these is also the stem of a file
    (tmp_path / "y.csv").write_text(top + lines(pattern, [[label] for label in labels]))
    assert labels_of(tmp_path) == labels


@pytest.mark.parametrize("name", ["labels.csv", "anything.csv"])
@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-32", "cp1252"])
def test_other_encodings_are_refused_with_the_remedy(folder, name, encoding):
    (folder / name).write_bytes(lines("{},é{}\n", ROWS[2:]).encode(encoding))
    with pytest.raises(fb.FormatError, match=rf"{name}.*Save it as UTF-8"):
        fb.open(folder)


def test_a_lone_column_is_labels_even_if_it_could_be_names(tmp_path):
    (numbered(tmp_path, ["0.png", "1.png", "2.png"]) / "labels.txt").write_text("2\n0\n1\n")
    assert labels_of(tmp_path) == [2, 0, 1]


@pytest.mark.parametrize("count", [3, 5])
def test_without_names_the_counts_must_agree(folder, count):
    (folder / "y.txt").write_text("1\n" * count)
    with pytest.raises(fb.FormatError, match=rf"y\.txt.*{count} labels for 4 samples.*labels=False"):
        fb.open(folder)
    assert list(fb.open(folder, labels=False).schema) == ["image"]


def test_words_become_sorted_classes_and_other_columns_fields(folder):
    rows = zip(
        NAMES,
        ["dog", "big cat", "y", "dog"],
        ["1,5", "", "2", "3"],
        ["007", "12", "1", "2"],
        [1, 2, "", 4],
        strict=True,
    )
    (folder / "meta.csv").write_text("file;label;weight;code;age\n" + lines("{};{};{};{};{}\n", rows))
    ds = fb.open(folder).take(np.argsort(numbers(fb.open(folder))))
    assert (ds.classes, ds.array("label").tolist()) == (["big cat", "dog", "y"], [1, 0, 2, 1])
    np.testing.assert_array_equal(ds.array("weight"), [1.5, np.nan, 2, 3])
    assert (ds[0]["code"], ds[1]["weight"], ds[2]["age"], ds[3]["age"]) == ("007", None, None, 4)
    assert labels_of(folder, classes=["y", "dog", "big cat"]) == [1, 2, 0, 1]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1.234,5", "0,25"], [1234.5, 0.25]),
        (["1,234.5", "2"], [1234.5, 2]),
        (["1 234,5", "2"], [1234.5, 2]),
        (["1,234", "5,678"], ["1,234", "5,678"]),
        (["1.234", "0,5"], ["1.234", "0,5"]),
        (["1.2.3", "2"], ["1.2.3", "2"]),
    ],
)
def test_numbers_with_marks_are_read_only_where_they_are_certain(tmp_path, cells, expected):
    (numbered(tmp_path, ["a.png", "b.png"]) / "meta.csv").write_text(
        "file;label;x\na.png;0;{}\nb.png;1;{}".format(*cells)
    )
    assert fb.open(tmp_path).array("x").tolist() == expected


def test_a_label_file_overrides_folders_and_captions_do_not(tmp_path):
    numbered(tmp_path, ["a/0.png", "b/0.png"])
    (tmp_path / "meta.csv").write_text("file,label\nb/0.png,5\na/0.png,7\n")
    assert (labels_of(tmp_path), fb.open(tmp_path).classes) == ([7, 5], None)
    (tmp_path / "meta.csv").write_text('file,caption\nb/0.png,"two,\nlines"\na/0.png,one\n')
    assert [(s["label"], s["caption"]) for s in fb.open(tmp_path)] == [(0, "one"), (1, "two,\nlines")]
    (tmp_path / "meta.csv").write_text("file,label\n0.png,5\n")
    with pytest.raises(fb.FormatError, match=r"fits both a/0\.png and b/0\.png"):
        fb.open(tmp_path)


def test_rows_of_another_split_do_not_match(tmp_path):
    numbered(tmp_path, ["val/1.png", "val/2.png"])
    (tmp_path / "all.csv").write_text("train/1.png,9\nval/1.png,1\nval/2.png,2\ntrain/2.png,9\n")
    with pytest.warns(UserWarning, match="2 rows name files that are not among"):
        assert labels_of(tmp_path / "val", labels=tmp_path / "all.csv") == [1, 2]


def test_ids_that_a_spreadsheet_stripped_of_zeros_still_match(tmp_path):
    (numbered(tmp_path, ["001.png", "002.png"]) / "train.csv").write_text("id,breed\n2,pug\n1,pug\n")
    assert fb.open(tmp_path)[0]["breed"] == fb.open(tmp_path).classes[0] == "pug"


def test_each_shard_may_have_its_own(tmp_path):
    for shard in (0, 1):
        (numbered(tmp_path / str(shard), ["a.png"]) / "labels.csv").write_text(f"a.png,{shard + 5}\n")
    assert fb.open([tmp_path / "1", tmp_path / "0"]).array("label").tolist() == [6, 5]


def test_rows_of_one_file_are_labelled_by_line(tmp_path):
    np.save(tmp_path / "x.npy", np.zeros((3, 2)))
    (tmp_path / "y.json").write_text("[4, 5, 6]")
    assert fb.open(tmp_path / "x.npy", labels=tmp_path / "y.json").array("label").tolist() == [4, 5, 6]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (lines("{},{}\n", ROWS[:3]), r"no row for 1 of the samples: img1\.png"),
        (lines("{},{}\n") + "img1.png,9\n", "lines 4 and 5 disagree"),
        (lines("other_{},{}\n"), "none of the samples"),
        ("file,label\n\n" + lines("{},{}\n").replace(",2", ",l"), '"l" on line 6 is no number'),
        (lines("{},cat\n").replace("cat", "Cat", 1), 'also written "cat"'),
        ("file,label\n" + lines("{},{}\n").replace(",2", ",2,5"), "line 5 has 3 cells"),
        (lines("{},cat\n").replace("cat", "cat.", 1), "also written"),
        (lines("{},{}\n").replace(",2", ",inf"), "no number"),
        ('{"img1.png": 1,', "not valid JSON"),
        ("// labels\n[1,\n2,\n3,\n4]", "not valid JSON"),
    ],
)
def test_what_cannot_be_right_is_an_error(folder, text, cause):
    (folder / "labels.csv").write_text(text)
    with pytest.raises(fb.FormatError, match=rf"labels\.csv.*{cause}"):
        fb.open(folder)


def test_two_label_files_need_a_choice_and_a_list_of_names_is_none(folder):
    (folder / "list.txt").write_text("\n".join(NAMES))
    (folder / "info.json").write_text('{"name": "images", "year": 2020}')
    assert list(fb.open(folder).schema) == ["image"]
    for name in ("a.csv", "b.csv"):
        (folder / name).write_text(lines("{},{}\n"))
    with pytest.raises(fb.FormatError, match=r"a\.csv.*b\.csv"):
        fb.open(folder)
    assert labels_of(folder, labels="b.csv") == labels_of(f"{folder}/*.png", labels=folder / "a.csv") == LABELS
