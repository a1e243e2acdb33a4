"""The one input that the drop-in refuses: many annotations that share their ids."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import numpy as np

from deteval._utils.errors import InputError, short_repr
from deteval._utils.text import pluralize
from deteval.compat._lazy_annotations import LazyAnnotations
from deteval.compat._reference import INPUT_ERRORS, is_inherited
from deteval.compat.coco import lazy_annotations_of

_CODE = "duplicate-annotation-id"
_TOLERATED_SHARE = 0.01  # published data sets have a few repeats, and their scores rest on them

accepted: set[str] = set()  # the codes given to `install`, while it is in effect


def refuse_shared_ids(truth: Any, params: Any) -> None:
    """Raise if pycocotools would score other annotations in place of over 1% of the objects."""
    objects: list[Any] = []
    replaced: list[Any] = []
    with suppress(*INPUT_ERRORS):  # for unusual input, pycocotools' own error follows
        if _CODE not in accepted and _has_many_repeats(truth):
            objects = [one for key in set(params.imgIds) for one in truth.imgToAnns.get(key, ())]
            replaced = [one for one in objects if not _is_same(one, truth.anns[one["id"]])]
    if len(replaced) > _TOLERATED_SHARE * len(objects):
        raise InputError(
            f"{len(replaced):,} of {pluralize(len(objects), 'annotation')} share their id with a "
            f"later one, such as the id {short_repr(replaced[0]['id'])}. pycocotools scores the "
            "later one in place of each, so its number is wrong. Give each annotation an id that "
            "is unique in the whole file, or use deteval.evaluate, which needs none. For "
            f'pycocotools\' number regardless, call deteval.compat.install(accept=["{_CODE}"]).',
            _CODE,
        )


def _has_many_repeats(truth: Any) -> bool:
    """Judge the whole data set, since a single repeat would be over 1% of one batch."""
    if not is_inherited(truth, "getAnnIds", "loadAnns"):
        return False
    if (lazy := lazy_annotations_of(truth)) is None:
        total, distinct = len(truth.dataset["annotations"]), len(truth.anns)
    elif isinstance(lazy, LazyAnnotations) and not lazy.are_results:
        ids = np.sort(lazy.scanned.records.columns["id"])
        total, distinct = len(ids), 1 + int(np.count_nonzero(np.diff(ids)))
    else:
        return False
    return total - distinct > _TOLERATED_SHARE * total


def _is_same(one: Any, other: Any) -> bool:
    """An annotation that is listed twice stands in for itself, which changes no score."""
    keys = ("image_id", "category_id", "bbox", "area")
    return one is other or all(np.array_equal(one.get(key), other.get(key)) for key in keys)
