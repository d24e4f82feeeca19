"""A loader's saved state. Users store it with their checkpoints, so every version of it stays readable."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from .. import _native
from .._common._errors import UsageError

VERSION = 1


class Identity(NamedTuple):
    """What must be the same for a position to mean the same samples."""

    length: int
    seed: int
    # "stored", "shuffle", "weights", "sampler", "batches", "stream", or "blocks-" or "shards-" and the layout's digest
    order: str
    sampler_world_size: int | None


class Position(NamedTuple):
    epoch: int
    position: int
    finished: bool


def dump(identity: Identity, position: Position, fingerprint: str | None) -> dict[str, Any]:
    # The seed is text, because JSON readers may round integers of 64 bits.
    return {
        "version": VERSION,
        **position._asdict(),
        **identity._asdict(),
        "seed": str(identity.seed),
    } | ({} if fingerprint is None else {"data": fingerprint})


def load(state: Mapping[str, Any], identity: Identity, fingerprint: Callable[[], str | None]) -> Position:
    malformed = UsageError("this is not the state of a Forebay loader. Pass what state_dict() returned.")
    if not isinstance(state, Mapping) or type(state.get("version")) is not int:
        raise malformed
    if state["version"] != VERSION:
        raise UsageError(f"this loader state has version {state['version']}. Upgrade Forebay to read it.")
    if not state.keys() >= {*Identity._fields, *Position._fields}:
        raise malformed
    for name, own in identity._asdict().items():
        if str(state[name]) != str(own):
            raise UsageError(
                f"the state was saved with {name} {state[name]}, and this loader has {own}, so the rest of the epoch "
                "would be other samples. Use the same data, seed and shuffle, or start an epoch with set_epoch()."
            )
    position = Position(state["epoch"], state["position"], state["finished"])
    most = 2**63 if identity.order in ("sampler", "batches", "stream") else identity.length
    if tuple(map(type, position)) != (int, int, bool) or not (
        0 <= position.epoch < 2**64 and 0 <= position.position <= most
    ):
        raise malformed
    if "data" in state and (own := fingerprint()) and not (agrees := _native.data_ids_agree(str(state["data"]), own)):
        if agrees is None:
            raise malformed
        raise UsageError(
            "the state was saved on other data of the same length, so the rest of the epoch would be other samples. "
            "Use the same data or a converted copy, or start an epoch with set_epoch(). "
            'To resume anyway, del state["data"].'
        )
    return position
