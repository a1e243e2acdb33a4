"""Pair the images of a batch of predictions with those of its targets."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from itertools import zip_longest
from typing import Any, NamedTuple

from deteval._data import encode_ids
from deteval._utils.errors import InputError, short_repr
from deteval._utils.ids import Id, as_id
from deteval._utils.text import pluralize

_NOTHING = object()


class ImagePair(NamedTuple):
    target: Any
    prediction: Any
    places: tuple[str, str]  # of the two, for messages
    image_id: Id | None


def paired(targets: Any, predictions: Any, image_ids: Any = None) -> Iterator[ImagePair]:
    """Pair each target with its prediction: mappings by key, and lists by order.

    An image's id is from `image_ids`, or else its key in a mapping, or its target's "image_id".
    """
    pairs = _pairs(targets, predictions)
    if image_ids is None:
        yield from pairs
        return
    single = as_id(image_ids)
    distinct, codes = encode_ids(image_ids if single is None else [single], "image_ids")
    for pair, code in zip_longest(pairs, codes.tolist()):
        if pair is None or code is None:
            raise InputError(
                f"image_ids has {pluralize(len(codes), 'id')}, but there are "
                f"{'fewer' if pair is None else 'more'} images. Give one id for each image.",
                "length-mismatch",
            )
        yield pair._replace(image_id=distinct[code])


def _pairs(targets: Any, predictions: Any) -> Iterator[ImagePair]:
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
    for key, (truth, prediction) in items:
        names = f"targets[{key!r}]", f"predictions[{key!r}]"
        if truth is _NOTHING or prediction is _NOTHING:
            raise InputError(
                f"There is no {names[prediction is _NOTHING]}. Give the same images on both sides.",
                "missing-partner",
            )
        stated = truth.get("image_id") if isinstance(truth, Mapping) else None
        name = key if isinstance(targets, Mapping) else stated
        image_id = as_id(name)
        if image_id is None and name is not None:  # such as a path or a tuple
            image_id = str(name)
        yield ImagePair(truth, prediction, names, image_id)
