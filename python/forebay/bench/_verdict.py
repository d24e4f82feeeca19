"""From the rows to the advice for the whole dataset."""

from __future__ import annotations

import ast
import math
import os
import shutil
from typing import Any

from .._common import _report
from ._harness import Row, is_tie, undecided
from ._pipeline import code, open_code
from ._search import Search
from ._work import EXTENSIONS, Store

_STAGES = {
    "read": "reading and copying",
    "decode": "decoding",
    "steps": "the steps",
    "callable": "Python callables",
    "collate": "padding and stacking",
}
UNSETTLED = "The time ran out before the leaders were told apart: give it more seconds to be sure."
_SAVED = {"raw": "raw", "keep": "with the images as they are", "png": "with PNG images"}


def whole(search: Search, store: Store, cost: str = "disk_bytes") -> float:
    """One of a store's costs, for all samples."""
    return float(store.cost[cost] * (1 if store.is_whole else search.samples / len(search.work.part)))


def _speaks(search: Search, row: Row) -> bool:
    """Whether the whole dataset would be loaded as the part was in this row."""
    (store, setting), memory, probe = search.tried[row], search.budget.memory_bytes, search.work.probe
    size = search.size if store.kind != "converted" else whole(search, store)
    if store.place is not None and size > shutil.disk_usage(store.place).free:
        return False
    if setting.cache:
        return search.samples * probe.fixed_bytes <= memory / 2 and not (probe.thrashes and store.kind != "converted")
    if store.encoding == "zstd" and search.samples * probe.stored_bytes > memory / 4:
        return False  # its unpacked blocks would not stay in the block cache
    if probe.thrashes and store.kind != "converted":
        return setting.page_cache == "as found"
    if size <= memory * (0.5 if setting.mode == "eager" else 0.75):
        return setting.page_cache == "warm"
    return setting.page_cache != "warm"


def _baseline(search: Search) -> Row:
    """The row that says how the whole loads today."""
    own = [row for row in search.rows() if search.tried[row][0].kind != "converted"]
    own = [row for row in own if search.tried[row][1]._replace(page_cache="warm") == search.default]
    speaking = [row for row in own if _speaks(search, row)] or own
    # Data that was found in the page cache, though it would not stay there, is better known from its cold copy.
    return min(
        speaking,
        key=lambda row: (
            row.about["page_cache"] == "as found" and not row.median("storage_bytes") and not search.work.probe.thrashes
        ),
    )


def _effort(search: Search, row: Row) -> tuple[Any, ...]:
    store, setting = search.tried[row]
    changes = sum(own != usual for own, usual in zip(setting[:3], ("auto", search.cores, False), strict=True))
    return (
        ("as it is", "copied", "converted").index(store.kind),
        setting.cache,
        changes,
        store.cost["disk_bytes"] // 2**20,
    )


def _candidates(search: Search, today: Row) -> list[Row]:
    rows = [row for row in search.rows() if row is today or _speaks(search, row)]
    # A cold copy in the first place stands in for the source, and is no choice.
    return [row for row in rows if row is today or row.about["stored"] != "copied" or len(search.reading) > 1]


def choose(search: Search) -> tuple[Row, Row, list[Row]]:
    """Today's row, the best, and all that tie for the fastest. Of those, the best is the one with the least to do."""
    rows = _candidates(search, today := _baseline(search))
    fastest = max(rows, key=Row.median)
    tied = [row for row in rows if is_tie(row, fastest)]
    gains = [row for row in tied if not is_tie(row, today)]
    return today, today if today in tied or not gains else min(gains, key=lambda row: _effort(search, row)), tied


def _in_doubt(search: Search) -> list[Row]:
    """The rows that could yet change the advice: it is the best itself, or one with less to do, that may tie or not."""
    today, best, _ = choose(search)
    rows = undecided(_candidates(search, today))
    return [row for row in rows if row is today or _effort(search, row) <= _effort(search, best)]


def finalists(search: Search) -> list[Row]:
    """The rows to run again. Those that the verdict quotes get at least five runs."""
    today, best, tied = choose(search)
    quoted, doubts = [today, best, max(tied, key=Row.median)], _in_doubt(search)
    return (
        list(dict.fromkeys(quoted + doubts)) if doubts else [row for row in dict.fromkeys(quoted) if len(row.runs) < 5]
    )


def with_imports(lines: list[str], imports: list[str]) -> str:
    """The code, with a word on the names that only the user has."""
    tree = ast.parse("\n".join(imports + lines))
    known = {
        "ds",
        "loader",
        "dict",
        "slice",
        *(own.asname or own.name for own in ast.walk(tree) if isinstance(own, ast.alias)),
    }
    unknown = dict.fromkeys(own.id for own in ast.walk(tree) if isinstance(own, ast.Name) and own.id not in known)
    return "\n".join([*imports, "", *[f"# Yours: {', '.join(unknown)}."] * bool(unknown), *lines])


def _code(search: Search, best: Row, is_today: bool) -> str:
    (store, setting), pipeline, probe = search.tried[best], search.work.pipeline, search.work.probe
    store = search.as_it_is if is_today else store
    lines, folder = [], store.place if len(search.reading) > 1 else None
    if store.kind == "converted":
        target = os.path.join(folder or "", f"converted.{EXTENSIONS[store.format]}")
        ((option, value),) = store.options.items()
        source = pipeline.source_code(None) + code(pipeline.links[: store.baked])
        lines += [
            f"fb.convert({source}, {target!r}, {option}={value!r})  # once",
            f"ds = {open_code(target, setting.mode)}",
        ]
    else:
        lines += [f"# Once, copy the data into {folder!r}."] * (store.kind == "copied")
        lines.append(f"ds = {pipeline.source_code(setting.mode, folder)}{code(pipeline.links[: pipeline.stored])}")
    lines += [f"ds = ds{link.code()}" for link in search.work.links(store, setting.cache)]
    options = f", num_workers={setting.workers}" * (setting.workers != search.cores)
    lines += [f"ds = ds.tuples({', '.join(map(repr, pipeline.layout))})"] if pipeline.layout else []
    options += "".join(f", {name}={own!r}" for name, own in search.kept.items())
    options += ', collate=dict.fromkeys(ds.schema, "list")' * (not probe.stacks and "collate" not in search.kept)
    kind = "DataLoader" if search.is_for_torch else "fb.DataLoader"
    lines.append(f"loader = {kind}(ds, {probe.batch_size}, shuffle={setting.shuffle!r}{options})")
    used = [
        (name, own)
        for name, own in (("audio", "A"), ("signal", "S"), ("vision", "V"))
        if any(f".map({own}." in line for line in lines)
    ]
    imports = ["import forebay as fb", *(f"from forebay import {name} as {own}" for name, own in used)]
    imports += ["from forebay import Pad"] * ("Pad(value=" in options)
    imports += ["from forebay.torch import DataLoader"] * search.is_for_torch
    return with_imports(lines, imports + list(dict.fromkeys(filter(None, (link.imports() for link in pipeline.links)))))


def _change(search: Search, best: Row) -> str:
    store, setting = search.tried[best]
    place = f" in {store.place}" * (len(search.reading) > 1)
    saved = (
        _SAVED.get(store.encoding or "", f"with {store.encoding}")
        + ", after the fixed steps" * best.about["after_steps"]
    )
    changes = [f"convert it to {store.format}{place}, {saved}"] * (store.kind == "converted")
    changes += [f"copy it to {store.place}"] * (store.kind == "copied")
    changes += [f'use mode="{setting.mode}"'] * (
        setting.mode != ("auto" if store.kind == "converted" else search.default.mode)
    )
    changes += [f"use num_workers={setting.workers}"] * (setting.workers != search.cores)
    changes += ['use shuffle="blocks"'] * (setting.shuffle == "blocks")
    kept = _report.size(search.samples * search.work.probe.fixed_bytes)
    changes += [f"add cache(), which takes {kept} of memory and is filled in the first epoch"] * setting.cache
    text = ", and ".join(changes)
    return text[:1].upper() + text[1:]


def _bottleneck(search: Search, today: Row) -> tuple[str, str]:
    if search.work.step and today.median("waiting_fraction") < 0.05:
        return (
            "training",
            f"The bottleneck is the training step: it waits {today.median('waiting_fraction'):.1%} of the time.",
        )
    stage = max(_STAGES, key=lambda name: today.median(f"{name}_share"))
    text = f"The bottleneck is {_STAGES[stage]}: {today.median(f'{stage}_share'):.0%} of the loader's time"
    if stage == "read" and today.about["page_cache"] != "warm" and today.median("storage_bytes"):
        return (
            "storage",
            f"{text}, with {_report.size(today.median('storage_bytes') / today.median('seconds'))}/s from storage.",
        )
    share = today.median("bytes_per_second") / search.limits["copy_bytes_per_second"]
    return stage, text + f", at {share:.0%} of the speed at which this machine copies memory" * (stage == "read") + "."


def advise(search: Search) -> tuple[str, dict[str, Any]]:
    """The verdict in words, and in figures."""
    today, best, tied = choose(search)
    (bottleneck, first), store, gain = _bottleneck(search, today), search.tried[best][0], best.median() / today.median()
    advice: dict[str, Any] = {"bottleneck": bottleneck, "action": "leave", "speedup": gain}
    advice |= {"convert_seconds": None, "convert_bytes": None, "epochs_to_pay": None}
    if best is today:
        words = ["Leave it as it is: nothing else is clearly faster."]
    else:
        advice["action"] = {"as it is": "settings", "copied": "copy", "converted": "convert"}[store.kind]
        words = [f"{_change(search, best)}: {best.median():,.0f} samples/s, {gain:.1f} times today's."]
        words += [f"It is the simplest of {len(tied)} ways that are about as fast."] * (len(tied) > 1)
    advice["is_settled"] = not _in_doubt(search)
    words += [UNSETTLED] * (not advice["is_settled"]) + [first]
    # What converting would cost is said also where it is not the advice.
    packs = [
        row
        for row in search.rows()
        if row.about["stored"] == "converted" and _speaks(search, row) and not row.about["cache"]
    ]
    pack = best if advice["action"] in ("copy", "convert") else max(packs, key=Row.median, default=None)
    if pack is not None:
        store = search.tried[pack][0]
        seconds, size = whole(search, store, "write_seconds"), whole(search, store)
        if today.about["page_cache"] != "warm" and not search.work.step and not search.work.probe.thrashes:
            seconds = max(seconds, search.samples / today.median())  # the part was read from the page cache
        saved = 0 if is_tie(pack, today) else search.samples * (1 / today.median() - 1 / pack.median())
        epochs = math.ceil(seconds / saved) if saved > 0 else None
        advice |= {"convert_seconds": seconds, "convert_bytes": round(size), "epochs_to_pay": epochs}
        verb = (
            "Copying all of it"
            if store.kind == "copied"
            else f"Converting all of it to {store.format} ({store.encoding})"
        )
        pays = f"pays after {epochs} epoch{'s' * (epochs > 1)}" if epochs else "never pays"
        words.append(f"{verb} takes about {_report.duration(seconds)} and {_report.size(size)}, and {pays}.")
    if theirs := search.rows("pytorch"):
        ratio = next(iter(search.tried)).median() / max(map(Row.median, theirs))
        words.append(f"As it is, Forebay loads the part at {ratio:.1f} times the best of PyTorch's DataLoader.")
    if not _speaks(search, today):
        words.append("The whole does not fit in memory and no cold row could stand for it, so it may well be slower.")
    elif today.about["page_cache"] != "warm":
        words.append("The whole would not stay in memory, so warm rows count only for what would.")
    rows = [row for row in search.tried if row.runs]
    advice |= {"today": rows.index(today), "best": rows.index(best), "ties": list(map(rows.index, tied))}
    return " ".join(words), advice | {"code": _code(search, best, best is today)}
