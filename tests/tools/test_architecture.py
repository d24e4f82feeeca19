"""Imports point one way."""

import ast
import re

import pytest
from helpers import TESTS

FORMATS = TESTS.parent / "crates/formats/src"
PACKAGE = TESTS.parent / "python/forebay"
LAYERS = ["wire", "parts", "formats", "listing", "layouts", "open"]
PACKAGES = [
    "__version__",
    "_native",
    "_common",
    "vision",
    "signal",
    "audio",
    "_data",
    "_loading",
    "_writing",
    "_torch",
    "torch",
    "cohort",
    "bench",
    "cli",
]


def code(path):
    return re.sub(r"//.*", "", path.read_text())


def reached(path):
    """The modules that a file names from the root of its crate, by way of `crate::` or of `super::`."""
    own = path.relative_to(FORMATS).with_suffix("").parts
    own = own[:-1] if own[-1] == "mod" else own
    for start, names in re.findall(r"\b(crate::|(?:super::)+)(\{[^;]*\}|[\w:]+)", code(path).split("#[cfg(test)]")[0]):
        base = () if start == "crate::" else own[: len(own) - start.count("super")]
        yield from ((*base, *name.strip().split("::")) for name in names.strip("{}").split(","))


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_uses_only_those_before_it(layer):
    used = {module[0] for path in (FORMATS / layer).rglob("*.rs") for module in reached(path)}
    assert used
    assert used <= set(LAYERS[: LAYERS.index(layer) + 1])


def test_no_format_uses_another():
    names = {path.stem for path in (FORMATS / "formats").iterdir()} - {"mod"}
    for path in (FORMATS / "formats").rglob("*.rs"):
        own = path.relative_to(FORMATS / "formats").parts[0].removesuffix(".rs")
        assert own == "mod" or {module[1] for module in reached(path) if module[0] == "formats"} & names <= {own}, path


def test_only_a_store_touches_the_data():
    crates = TESTS.parent / "crates"
    users = {
        str(own.relative_to(crates)) for own in crates.glob("*/src/**/*.rs") if re.search(r"\bstd::fs\b", code(own))
    }
    # These need the host's own locks, mappings, renames and /proc.
    assert {own for own in users if not own.startswith(("core/src/storage", "remote/src/cache"))} == {
        "cohort/src/values/mod.rs",
        "core/src/limits.rs",
        "core/src/pages.rs",
        "forebay/src/convert/staging/disk.rs",
        "forebay/src/convert/staging/mod.rs",
        "formats/src/parts/index_cache.rs",
        "forebay/src/dataset/cache/ranks.rs",
        "forebay/src/dataset/cache/store.rs",
    }


def test_a_package_imports_only_those_before_it():
    for path in PACKAGE.rglob("*.py"):
        own = path.relative_to(PACKAGE).with_suffix("").parts
        imports = [
            node
            for node in ast.walk(ast.parse(path.read_text()))
            if isinstance(node, ast.ImportFrom) and node.level == len(own)
        ]
        used = {(node.module or alias.name).split(".")[0] for node in imports for alias in node.names}
        assert own[0].startswith("__") or used <= set(PACKAGES[: PACKAGES.index(own[0]) + 1]), path
