"""What each test needs, and what to say when a cohort does not have it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._common import _arguments
from .._common._errors import UsageError, warn
from .._common._report import listed
from ._labels import Labels, Positions, one_of

_OF_TWO = ("welch", "t", "mannwhitney", "permutation", "ols")
_OF_MANY = ("anova", "kruskal")
_OF_PAIRS = ("t", "wilcoxon", "permutation")


def options(test: str, correction: str | None, permutations: int, seed: int, workers: int | None) -> dict[str, Any]:
    """The engine's arguments."""
    known = ("fdr", "holm", "bonferroni", "maxt", "cluster", "none")
    if (
        one_of("correction", "none" if correction is None else correction, known) in ("maxt", "cluster")
        and test != "permutation"
    ):
        raise UsageError(
            f'correction="{correction}" comes from permutations. Pass test="permutation", which permutes t.'
        )
    return {
        "test": test,
        "correction": None if correction == "none" else correction,
        "permutations": _arguments.count("permutations", permutations, 1),
        "seed": _arguments.seed(seed),
        "threads": None if workers is None else _arguments.count("num_workers", workers),
        "predictors": [],
    }


def check_groups(test: str, by: str, groups: Mapping[Any, Positions]) -> None:
    one_of("test", test, dict.fromkeys(_OF_TWO + _OF_MANY + _OF_PAIRS))
    names = listed(map(repr, groups)) or "none"
    if test not in _OF_TWO + _OF_MANY:
        raise UsageError(f'test="{test}" is for paired(). For separate groups, use "mannwhitney".')
    if len(groups) < 2:
        raise UsageError(f"a comparison needs two groups, and {by!r} has {names}. Use a cohort that has both.")
    if len(groups) > 2 and test in _OF_TWO:
        advice = 'Choose two with groups=[first, second], or use "anova" or "kruskal".'
        raise UsageError(f'test="{test}" compares two groups, and {by!r} has {len(groups)}: {names}. {advice}')
    for name, members in groups.items():
        if len(members) < 2:
            raise UsageError(f"the {by} {name!r} has one subject, and a test needs two. Leave it out with groups=.")


def check_pairs(test: str, subjects: int) -> None:
    one_of("test", test, dict.fromkeys(_OF_TWO + _OF_MANY + _OF_PAIRS))
    if test not in _OF_PAIRS:
        raise UsageError(f'test="{test}" is for compare(). For pairs, use {listed(map(repr, _OF_PAIRS))}.')
    if subjects < 2:
        raise UsageError("this cohort has one subject, and a test needs two or more.")


def report_gaps(p: NDArray[np.float64], axes: Mapping[str, Labels]) -> None:
    """Warns of cells that could not be tested."""
    if (is_gap := np.isnan(p)).any():
        first = np.unravel_index(int(is_gap.argmax()), [len(labels) for labels in axes.values()])
        place = ", ".join(f"{name}={axes[name].values()[int(i)]!r}" for name, i in zip(axes, first, strict=True))
        warn(
            f"{is_gap.sum()} of {p.size} cells cannot be tested and are NaN{place and f', such as {place}'}: "
            "their values are constant or infinite, or a group has fewer than two. Corrections do not count them."
        )
