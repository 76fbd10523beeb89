"""Short ways to write an experiment's parts. Each gives the plain dictionary that Model.run sends."""

from collections.abc import Sequence
from numbers import Real
from typing import Unpack, cast

from yatbox.connection import Array
from yatbox.verbs import ExperimentRow, NnEdit, NnSource, Readout

Vector = Sequence[float] | Array


def row(text: str | Sequence[int] | Array, *edits: NnEdit, chat: bool = False) -> ExperimentRow:
    """A prompt, or tokens' ids with no start token added, and the edits that apply while it runs."""
    if isinstance(text, str):
        return {"prompt": text, "chat": chat, "edits": edits}
    return {"token_ids": text, "chat": chat, "edits": edits}


def edit(
    site: str,
    layer: int,
    *,
    position: int | None = None,
    only: Sequence[int] | Array | None = None,
    copy: int | Array | None = None,
    offset: int = 0,
    scale: float | Vector | None = None,
    shift: float | Vector | None = None,
    remove: Vector | None = None,
) -> NnEdit:
    """Change a site's vector at one position or at all, in only some heads or slots or in all.

    The steps apply in this order. copy takes the vector of an earlier row, or one of an array's, from the position
    that is offset further on. scale multiplies, shift adds, and remove projects a direction out.
    """
    source: NnSource | None = None
    if isinstance(copy, Real | int):
        source = {"row": cast(int, copy), "offset": offset}
    elif copy is not None:
        source = {"vectors": copy, "offset": offset}
    steps = {
        "position": position,
        "only": only,
        "copy": source,
        "scale": [scale] if isinstance(scale, Real) else scale,
        "shift": [shift] if isinstance(shift, Real) else shift,
        "remove": remove,
    }
    given = {name: step for name, step in steps.items() if step is not None}
    return cast(NnEdit, {"site": {"kind": site, "layer": layer}, **given})


def read(site: str, layer: int, /, **how: Unpack[Readout]) -> Readout:
    """Read a site after its edits. Keywords say where, as position=-1 does, and how to reduce it."""
    return {**how, "site": {"kind": site, "layer": layer}}


def logits(**how: Unpack[Readout]) -> Readout:
    """Read the model's logits."""
    return {**how, "of": "logits"}


def gradient(site: str, layer: int, /, **how: Unpack[Readout]) -> Readout:
    """Read, at a site, the gradient of the readout that has metric=True."""
    return {**read(site, layer, **how), "of": "gradients"}
