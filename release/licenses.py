"""Prints the licences of the crates that a wheel holds, each text once.

python release/licenses.py PLATFORM ...
"""

from __future__ import annotations

import json
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from typing import Any

NAMES = ("LICENSE", "LICENCE", "COPYING", "NOTICE", "UNLICENSE", "COPYRIGHT")


def linked(platforms: list[str]) -> list[dict[str, Any]]:
    """The crates of others that the extension needs, apart from those that only build or test it."""
    filters = [f"--filter-platform={platform}" for platform in platforms]
    found = json.loads(subprocess.check_output(["cargo", "metadata", "--locked", "--format-version=1", *filters]))
    packages, nodes = ({own["id"]: own for own in part} for part in (found["packages"], found["resolve"]["nodes"]))
    queue = [key for key, own in packages.items() if own["name"] == "forebay-bindings"]
    for key in queue:
        needed = (own["pkg"] for own in nodes[key]["deps"] if any(not use["kind"] for use in own["dep_kinds"]))
        queue += [own for own in needed if own not in queue]
    return sorted((packages[key] for key in queue if packages[key]["source"]), key=lambda own: own["name"])


def texts(crate: dict[str, Any]) -> list[str]:
    """With those of any C library that it carries."""
    files = sorted(Path(crate["manifest_path"]).parent.rglob("*"))
    files = [path for path in files if path.name.upper().startswith(NAMES) and path.suffix != ".rs" and path.is_file()]
    found = [path.read_text("utf-8", "replace").strip() for path in files]
    return found or [f"It has no licence file. Its source is at {crate['repository']}."]


def main() -> None:
    holders = defaultdict[str, dict[str, None]](dict)
    for crate in linked(sys.argv[1:]):
        for text in texts(crate):
            holders[text][f"{crate['name']} {crate['version']} ({crate['license']})"] = None
    for text, names in holders.items():
        print("=" * 80, *names, "", text, "", sep="\n")


if __name__ == "__main__":
    main()
