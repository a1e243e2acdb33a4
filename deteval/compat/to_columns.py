"""The rows that pycocotools would score, as the engine's columns.

Images and classes are numbered by their place in `params`, which is also the order of ties.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, repeat
from numbers import Integral
from operator import itemgetter
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from deteval._utils.arrays import FloatArray, IndexArray, is_missing
from deteval.compat.coco import held_annotations
from deteval.compat.lazy_annotations import LazyAnnotations
from deteval.compat.reference import fall_back_on_error, is_inherited, require
from deteval.data.annotations import Detections, GroundTruth, Origin
from deteval.data.tables import Classes, Images
from deteval.errors import pluralize, short_repr
from deteval.findings import Finding
from deteval.formats.coco import _scan

Kind = TypeVar("Kind", GroundTruth, Detections)
Fields = dict[str, Any]

_INTEGERS = {int, np.int64, np.int32}
_DOUBLES = {*_INTEGERS, float, np.float64}
_NUMBERS = {*_DOUBLES, np.float32, np.float16}
_FLAGS = {*_NUMBERS, bool, np.bool_, np.uint8}


@dataclass(frozen=True, eq=False)
class Side(Generic[Kind]):
    rows: Kind
    ids: NDArray[np.int64]
    findings: list[Finding]


def read_side(coco: Any, kind: type[Kind], params: Any) -> Side[Kind]:
    fields, findings = _fields(coco, kind is GroundTruth, params)
    ids, image, label = fields.pop("ids"), fields["image"], fields["label"]
    if params.iouType == "segm":
        require(is_inherited(coco, "annToRLE"), "annToRLE is overridden")
        fields["boxes"] = np.zeros((len(ids), 4))
    # Rows outside `params` are given place 0 until they are dropped.
    fields |= {"image": image.clip(0), "label": label.clip(0)}
    rows = kind(
        images=_images(coco, params, image),
        classes=Classes.of(range(len(params.catIds))),
        origin=Origin(f"{kind.noun}s"),
        **fields,
    )
    inside = (image >= 0) & (label >= 0)
    if not (params.useCats and inside.all()):
        chosen = np.flatnonzero(inside)
        if not params.useCats:  # pooled class by class, which decides ties
            chosen = chosen[np.argsort(label[chosen], kind="stable")]
        rows, ids = rows.take(chosen), ids[chosen]
    return Side(rows, ids, findings)


def _fields(coco: Any, is_truth: bool, params: Any) -> tuple[Fields, list[Finding]]:
    filters_as_usual = is_inherited(coco, "getAnnIds", "loadAnns")
    if filters_as_usual and (held := held_annotations(coco)):
        with fall_back_on_error("evaluate"):
            return _from_columns(held, is_truth, params), []
    filters = {"imgIds": params.imgIds}
    if params.useCats:  # pycocotools searches these once for each annotation
        filters["catIds"] = set(_plain(params.catIds)) if filters_as_usual else params.catIds
    ids = coco.getAnnIds(**filters)
    fields = _from_dicts(coco.loadAnns(ids), is_truth, params)
    # Only by way of a shared id can the filter on images let another image's annotation through.
    count = len(ids) - len(set(ids)) or int((fields["image"] < 0).sum())
    message = (
        f"Annotations share ids ({pluralize(count, 'repeat')}). As in pycocotools, the last with "
        "each id is scored in place of the others. Give each its own id."
    )
    return fields, [Finding("duplicate-annotation-id", message, count)] if count else []


def _from_columns(held: LazyAnnotations, is_truth: bool, params: Any) -> Fields:
    require(held.are_results != is_truth, "results are given as ground truth, or the reverse")
    scanned = held.scanned
    columns = scanned.records.columns
    fields: Fields = {"boxes": held.boxes, "area": held.area}
    for name, key, listed in _id_columns(params):
        used, index = scanned.ids(key)
        fields[name] = _places(used, listed).take(index)
    if params.iouType != "bbox":
        fields["shapes"] = scanned.shapes(params.iouType)
    if not is_truth:
        return fields | {"ids": np.arange(1, len(held.area) + 1), "score": columns["score"]}
    ids, flags = columns["id"], columns["flags"]
    require(not is_missing(held.area).any(), "an annotation has no area")
    require(np.diff(np.sort(ids)).all(), "annotations share an id")
    require(params.iouType == "segm" or np.isfinite(held.boxes).all(), "a bbox is not finite")
    require(held.states_crowds, "an annotation has no iscrowd")
    return fields | {"ids": ids} | _roles(flags & _scan.CROWD != 0, flags & _scan.IGNORE != 0)


def _from_dicts(annotations: list[Any], is_truth: bool, params: Any) -> Fields:
    def values(key: str) -> list[Any]:
        return list(map(itemgetter(key), annotations))

    fields: Fields = {
        "ids": _numbers(values("id"), "id", _INTEGERS, np.int64),
        "area": _numbers(values("area"), "area", {*_NUMBERS, np.uint32}),
    }
    for name, key, listed in _id_columns(params):
        fields[name] = _places(values(key), listed)
    if params.iouType == "segm":
        from deteval.compat.shapes import outlines_of

        fields["shapes"] = outlines_of(values("segmentation"))
    elif params.iouType == "bbox":
        fields["boxes"] = _table(values("bbox"), "bbox", 4, _NUMBERS)
    else:  # pycocotools computes OKS in the precision of its input
        from deteval.shapes.keypoints import Keypoints

        count = len(params.kpt_oks_sigmas)
        points = _table(values("keypoints"), "keypoints", 3 * count, _DOUBLES)
        labelled, fields["boxes"] = np.ones(len(points)), np.zeros((len(points), 4))
        if is_truth:
            labelled = _numbers(values("num_keypoints"), "num_keypoints", _NUMBERS)
            fields["boxes"] = _table(values("bbox"), "bbox", 4, _DOUBLES)
        fields["shapes"] = Keypoints(points.reshape(-1, count, 3), labelled == 0)
    if not is_truth:
        return fields | {"score": _numbers(values("score"), "score", _NUMBERS)}
    crowd = _numbers(values("iscrowd"), "iscrowd", _FLAGS)
    require(((crowd == 0) | (crowd == 1)).all(), "an iscrowd is neither 0 nor 1")
    # `_ignore` shows that pycocotools has been here, and that `ignore` is its own note.
    ignore = [bool(each.get("ignore")) and "_ignore" not in each for each in annotations]
    return fields | _roles(crowd == 1, np.array(ignore, bool))


def _roles(crowd: NDArray[np.bool_], ignore: NDArray[np.bool_]) -> Fields:
    return {"crowd": crowd, "ignore": ignore, "difficult": np.zeros(len(crowd), bool)}


def _id_columns(params: Any) -> list[tuple[str, str, Sequence[Any]]]:
    return [("image", "image_id", params.imgIds), ("label", "category_id", params.catIds)]


def _plain(ids: Iterable[Any]) -> list[Any]:
    """With Python's integers for NumPy's, which compare far more slowly."""
    return [int(each) if type(each) is np.int64 else each for each in ids]


def _places(ids: Sequence[Any], listed: Sequence[Any]) -> IndexArray:
    """Where each id stands in a list of `params`, or -1."""
    place = dict(zip(_plain(listed), range(len(listed)), strict=True))
    require(len(place) == len(listed), "params lists an id twice")
    return np.fromiter(map(place.get, ids, repeat(-1)), np.int32, len(ids))


def _numbers(values: list[Any], key: str, types: set[Any], dtype: type = float) -> NDArray[Any]:
    odd = set(map(type, values)) - types
    require(not odd, f"{key} holds {short_repr(odd)}")
    return np.fromiter(values, dtype, len(values))


def _table(rows: list[Any], key: str, width: int, types: set[Any]) -> FloatArray:
    require(set(map(type, rows)) <= {list, np.ndarray}, f"a {key} is no list")
    require(set(map(len, rows)) <= {width}, f"a {key} does not have {width} numbers")
    return _numbers(list(chain.from_iterable(rows)), key, types).reshape(-1, width)


def _images(coco: Any, params: Any, image: IndexArray) -> Images:
    """For masks, each side's own list gives the size of every image that it has a row on."""
    entries: list[dict[str, Any]] = [{}] * len(params.imgIds)
    if params.iouType == "segm":
        for place in np.flatnonzero(np.bincount(image[image >= 0])).tolist():
            entry = coco.imgs[params.imgIds[place]]
            entries[place] = sides = {key: entry[key] for key in ("width", "height")}
            require(all(isinstance(side, Integral) for side in sides.values()), "odd image size")
    return Images(tuple(range(len(entries))), tuple(entries))
