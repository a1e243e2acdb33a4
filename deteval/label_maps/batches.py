"""Pair the images of a batch of predictions with those of its targets."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from itertools import zip_longest
from typing import Any

from deteval.errors import InputError, short_repr

_NOTHING = object()


def paired(targets: Any, predictions: Any) -> Iterator[tuple[Any, Any, tuple[str, str]]]:
    """Each target and its prediction, with their places. Mappings go by key, and lists by order."""
    if isinstance(targets, Mapping) != isinstance(predictions, Mapping):
        raise InputError("Give the targets and the predictions both as mappings, or neither.")
    items: Iterable[tuple[Any, tuple[Any, Any]]]
    if isinstance(targets, Mapping):
        keys = dict.fromkeys([*targets, *predictions])
        items = (
            (key, (targets.get(key, _NOTHING), predictions.get(key, _NOTHING))) for key in keys
        )
    elif all(
        isinstance(side, Iterable) and not isinstance(side, str) for side in (targets, predictions)
    ):
        items = enumerate(zip_longest(targets, predictions, fillvalue=_NOTHING))
    else:
        raise InputError(
            f"Give two paths, or images on both sides: got {short_repr(targets)} and "
            f"{short_repr(predictions)}."
        )
    for key, (truth, found) in items:
        names = f"targets[{key!r}]", f"predictions[{key!r}]"
        if truth is _NOTHING or found is _NOTHING:
            raise InputError(
                f"There is no {names[found is _NOTHING]}. Give the same images on both sides.",
                "missing-partner",
            )
        yield truth, found, names
