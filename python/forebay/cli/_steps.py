"""The flag `--steps`."""

from __future__ import annotations

import ast

from .. import audio, signal, vision
from .._common._errors import UsageError
from .._common._steps import Step
from .._data._dataset import Dataset


def has_sound(ds: Dataset) -> bool:
    return any(field.kind == "audio" for field in ds.schema.values())


def parse(text: str, ds: Dataset) -> list[Step]:
    """Calls of native steps with literal arguments. Nothing else is evaluated. `ds` decides whose crop is meant."""
    modules = (vision, signal, audio) if has_sound(ds) else (audio, vision, signal)
    known = {name: getattr(module, name) for module in modules for name in module.__all__}

    def value(node: ast.expr) -> object:
        if isinstance(node, ast.List):
            return list(map(value, node.elts))
        return step(node) if isinstance(node, ast.Call) else ast.literal_eval(node)

    def step(node: ast.expr) -> Step:
        call = node if isinstance(node, ast.Call) else ast.Call(node, [], [])
        name = ast.unparse(call.func).rpartition(".")[2]
        made: Step = known[name](*map(value, call.args), **{str(own.arg): value(own.value) for own in call.keywords})
        return made

    try:
        listed = ast.parse(f"[{'' if text.lower() == 'none' else text}]", mode="eval").body
        return list(map(step, listed.elts if isinstance(listed, ast.List) else [listed]))
    except (SyntaxError, KeyError, TypeError, ValueError) as error:
        advice = f'Write them as in "Resize(256), CenterCrop(224)". There are: {", ".join(known)}.'
        raise UsageError(f"--steps {text!r} cannot be read ({type(error).__name__}: {error}). {advice}") from None
