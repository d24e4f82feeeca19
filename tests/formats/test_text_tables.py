"""JSON Lines and CSV."""

import csv
import gzip
import json

import forebay as fb
import numpy as np
import pytest
import zstandard
from helpers import listed

ROWS = [
    {"id": i, "text": f'"é{i}"\n😀, x', "ids": list(range(i % 5)), "score": i / 2 if i % 3 else i} for i in range(3000)
]
PACKERS = {"": bytes, ".gz": gzip.compress, ".zst": zstandard.compress}


def rows(ds):
    return [{name: listed(value) for name, value in sample.items()} for sample in ds]


@pytest.mark.parametrize("suffix", PACKERS)
@pytest.mark.parametrize(("start", "end", "is_ascii"), [("", "\n", True), ("\ufeff", "\r\n\r\n", False)])
def test_json_lines(tmp_path, mode, suffix, start, end, is_ascii):
    for number, part in enumerate([ROWS[:1000], ROWS[1000:]]):
        text = start + end.join(json.dumps(own, ensure_ascii=is_ascii) for own in part) + end * number
        (tmp_path / f"{number}.jsonl{suffix}").write_bytes(PACKERS[suffix](text.encode()))
    for _ in range(2):
        assert rows(fb.open(tmp_path, mode=mode)[::-1]) == ROWS[::-1]


def test_what_only_a_late_line_shows(tmp_path):
    lines = [{"x": 1, "ids": [1]}] * 5000 + [{"ids": [0.5, 2], "late": "a", "x": 1.5}]
    (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, lines)))
    ds = fb.open(tmp_path / "a.jsonl")
    assert rows([ds[0], ds[-1]]) == [lines[0] | {"late": None}, lines[-1]]


def test_a_broken_line_is_named(tmp_path):
    (tmp_path / "a.jsonl").write_text('{"x": 1}\n' * 9 + '{"x": [2\n{"x": 3}\n')
    with pytest.raises(fb.ForebayError, match=r"(?s)a\.jsonl.*(line 10|sample 9)|sample 9.*a\.jsonl"):
        list(fb.open(tmp_path / "a.jsonl"))


@pytest.mark.parametrize("count", [30, 400_000])
@pytest.mark.parametrize(("delimiter", "encoding"), [(",", "utf-8"), (";", "utf-8-sig"), ("\t", "utf-8")])
def test_csv_of_any_size(tmp_path, count, delimiter, encoding):
    def row(i):
        return {"id": i, "text": f'"é{i}"\n, and; some\tmore words to fill the line', "x": 0.5 if i == count - 1 else i}

    with open(tmp_path / "a.csv", "w", newline="", encoding=encoding) as file:
        writer = csv.DictWriter(file, list(row(0)), delimiter=delimiter)
        writer.writeheader()
        writer.writerows(map(row, range(count)))
    ds, some = fb.open(tmp_path / "a.csv"), [0, 1, count // 2, count - 1]
    assert rows(ds.take(some)) == list(map(row, some))
    np.testing.assert_array_equal(ds.array("id"), np.arange(count))


@pytest.mark.parametrize("suffix", ["", ".gz"])
@pytest.mark.parametrize("last", ['"No," she said', "Fine"])
def test_a_stray_quote_takes_no_rows_with_it(tmp_path, suffix, last):
    sentences = ['"Hi there', "Yes", 'A 5" disk', last, "End"]
    text = "id\tsentence\n" + "".join(f"{i}\t{own}\n" for i, own in enumerate(sentences))
    (tmp_path / f"a.tsv{suffix}").write_bytes(PACKERS[suffix](text.encode()))
    assert fb.open(tmp_path / f"a.tsv{suffix}").array("sentence").tolist() == sentences
    (tmp_path / f"a.csv{suffix}").write_bytes(PACKERS[suffix](text.replace("\t", ",").encode()))
    with pytest.raises(fb.FormatError, match="quote in line 2"):
        fb.open(tmp_path / f"a.csv{suffix}")


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_line_ends_of_a_compressed_csv(tmp_path, end):
    (tmp_path / "a.csv.gz").write_bytes(
        gzip.compress(end.join(["A title", "", "x,y", "1,a", "", '2,"b"', ""]).encode())
    )
    assert rows(fb.open(tmp_path / "a.csv.gz")) == [{"x": 1, "y": "a"}, {"x": 2, "y": "b"}]
