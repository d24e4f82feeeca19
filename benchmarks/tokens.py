"""Padded rows beside `datasets`, planning a packing, and opening JSON Lines.

python benchmarks/tokens.py
"""

import json
import os
import statistics
import tempfile
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import datasets
import forebay as fb
import numpy as np
import pyarrow as pa
import torch
from forebay.torch import DataLoader


def documents(count: int, median: int) -> Any:
    rng = np.random.default_rng(0)
    ends = np.cumsum(np.r_[0, rng.lognormal(np.log(median), 0.6, count).astype(np.int64) + 1])
    return pa.LargeListArray.from_arrays(ends, np.resize(rng.integers(50_000, size=1 << 20, dtype=np.uint16), ends[-1]))


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def rate(loader: Iterable[Any], count: int) -> float:
    return count / statistics.median([seconds(lambda: sum(1 for _ in loader)) for _ in range(4)][1:])


def pad(rows: list[dict[str, Any]]) -> dict[str, Any]:
    ids = torch.nn.utils.rnn.pad_sequence([row["input_ids"] for row in rows], batch_first=True)
    return {"input_ids": ids, "label": torch.stack([row["label"] for row in rows])}


def padded_rows(folder: Path, count: int = 50_000) -> None:
    table = pa.table({"input_ids": documents(count, 200).cast(pa.list_(pa.int32())), "label": np.arange(count) % 2})
    datasets.Dataset(table).save_to_disk(folder)
    ours = rate(DataLoader(fb.open(folder), 64, shuffle=True, collate={"input_ids": "pad"}), count)
    ds = datasets.load_from_disk(folder).with_format("torch")
    options: dict[str, Any] = {"shuffle": True, "collate_fn": pad}
    theirs = max(
        rate(torch.utils.data.DataLoader(ds, 64, num_workers=own, persistent_workers=own > 0, **options), count)
        for own in (0, 2)
    )
    print(f"padded rows: {ours:,.0f}/s, datasets {theirs:,.0f}/s: {ours / theirs:.1f}x")


def packing(path: Path) -> None:
    table = pa.table({"input_ids": (lists := documents(10_000_000, 30))})
    with pa.ipc.new_file(path, table.schema) as out:
        out.write_table(table, max_chunksize=100_000)
    ds = fb.open(path)
    first, again = (seconds(lambda: ds.pack(2048)) for _ in range(2))
    filled = len(lists.values) / (2048 * len(ds.pack(2048)))
    print(f"packing 10 million documents: {first:.2f} s, again {again:.2f} s, {filled:.2%} filled")


def json_lines(path: Path) -> None:
    rng = np.random.default_rng(0)
    words = np.array(["water", "runs", "down", "to", "the", "forebay", '"quoted"', "é", "and\n", "stays"] + ["on"] * 9)
    rows = ({"id": i, "text": " ".join(rng.choice(words, rng.integers(20, 400))), "score": 0.5} for i in range(1000))
    block = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows).encode()
    with path.open("wb") as file:
        file.writelines(block for _ in range(10**9 // len(block)))
        os.fsync(file.fileno())
    first, again = (seconds(lambda: fb.open(path)) for _ in range(2))
    print(f"opening 1 GB of JSON Lines: {first:.2f} s, again {again:.3f} s")


if __name__ == "__main__":
    datasets.disable_progress_bars()
    measures: dict[str, Callable[[Path], None]] = {"a.jsonl": json_lines, "a.arrow": packing, "rows": padded_rows}
    for name, measure in measures.items():
        with tempfile.TemporaryDirectory() as scratch:
            os.environ["FOREBAY_CACHE_DIR"] = str(Path(scratch, "cache"))
            measure(Path(scratch, name))
