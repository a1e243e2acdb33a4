# ruff: noqa: T201
"""The `CocoEvaluator` of torchvision and of the DETR family. It matches once, at the end."""

from __future__ import annotations

import copy
import io
from collections.abc import Iterator, Mapping, Sequence
from contextlib import redirect_stdout
from numbers import Integral
from typing import Any

import numpy as np

from deteval._data.shapes.masks import encode_bitmap
from deteval._utils.arrays import as_array
from deteval._utils.errors import InputError, short_repr
from deteval._utils.ranks import from_all_ranks
from deteval.compat import _reference as reference
from deteval.compat.coco import COCO, gc_paused
from deteval.compat.cocoeval import COCOeval

Prediction = dict[str, Any]  # one image's labels and scores, and its shapes under each IoU type


def _boxes(values: Any) -> Any:
    """Convert corners to x, y, width and height in their own precision, as the original does."""
    corners = (values if hasattr(values, "detach") else as_array(values, "boxes")).reshape(-1, 4)
    parts = corners[:, :2], corners[:, 2:] - corners[:, :2]
    return np.hstack([as_array(part, "boxes") for part in parts])


def _masks(values: Any) -> Any:
    masks = as_array(values > 0.5, "masks")
    return np.array([encode_bitmap(mask.reshape(mask.shape[-2:])) for mask in masks], object)


def _keypoints(values: Any) -> Any:
    return as_array(values, "keypoints").reshape(len(values), -1).copy()


# For each IoU type: the key of a prediction, the field of a COCO result, and the conversion.
_SHAPES = {
    "bbox": ("boxes", "bbox", _boxes),
    "segm": ("masks", "segmentation", _masks),
    "keypoints": ("keypoints", "keypoints", _keypoints),
}


class CocoEvaluator:
    """A replacement for the class in ``coco_eval.py``, with the same numbers and printed lines.

    Parameters
    ----------
    coco_gt : COCO
        The ground truth, as an object of deteval or of pycocotools. It is never changed. If it
        has RF-DETR's mapping ``label2cat``, that turns the model's labels into category ids.
    iou_types : list of str
        Any of "bbox", "segm" and "keypoints".
    max_dets : int, default 100
        The most detections of a class that count in an image, for boxes and masks. As in RF-DETR,
        every AP is taken at this limit.

    Attributes
    ----------
    coco_gt : COCO
        A copy of the ground truth.
    iou_types : list of str
        As given.
    max_dets : int
        As given.
    coco_eval : dict of str to COCOeval
        For each IoU type, its ``params`` and, once they are computed, its ``eval`` and ``stats``.
    img_ids : list
        The images that have arrived at this rank.
    """

    def __init__(self, coco_gt: Any, iou_types: Sequence[str], max_dets: int = 100) -> None:
        if not isinstance(iou_types, list | tuple) or not set(iou_types) <= _SHAPES.keys():
            raise InputError(
                f"iou_types must be a list of {', '.join(_SHAPES)}: got {short_repr(iou_types)}."
            )
        if not isinstance(max_dets, Integral) or max_dets < 1:
            raise InputError(f"max_dets must be 1 or more: got {short_repr(max_dets)}.")
        self.coco_gt: Any = _copy_of(coco_gt)
        self.iou_types: Sequence[str] = iou_types
        self.max_dets: int = max_dets
        self.cleanup()

    def cleanup(self) -> None:
        """Forget all images and results, as D-FINE and RT-DETR do before each evaluation."""
        self.coco_eval = {name: COCOeval(self.coco_gt, iouType=name) for name in self.iou_types}
        for name in self.coco_eval.keys() - {"keypoints"}:
            self.coco_eval[name].params.maxDets = [1, 10, self.max_dets]
        self.img_ids: list[Any] = []
        self._predictions: dict[Any, Prediction] = {}
        self._is_matched = False

    def update(self, predictions: Mapping[Any, Mapping[str, Any]]) -> None:
        """Keep a batch. Of an image that comes twice, the first arrival counts.

        Parameters
        ----------
        predictions : mapping
            By image id, a dict with ``scores``, ``labels``, and ``boxes`` as corners, ``masks`` or
            ``keypoints``.
        """
        batch = {
            key.item() if hasattr(key, "item") else key: self._copied(key, prediction)
            for key, prediction in predictions.items()
        }
        if unknown := [key for key in batch if key not in self.coco_gt.imgs]:
            raise InputError(
                f"The ground truth has no image {short_repr(unknown[0])}; its ids are "
                f"{short_repr(list(self.coco_gt.imgs))}. Check that both are of the same split.",
                "unknown-image",
            )
        self.img_ids += sorted(batch)
        for key, prediction in batch.items():
            self._predictions.setdefault(key, prediction)
        self._is_matched = False

    def synchronize_between_processes(self) -> None:
        """Gather the images of all ranks, and match them. Every rank must make this call."""
        predictions: dict[Any, Prediction] = {}
        for of_rank in reversed(from_all_ranks(self._predictions)):
            predictions |= of_rank
        self._match(predictions)

    def accumulate(self) -> None:
        """Compute the precision and recall arrays of each IoU type."""
        if not self._is_matched:
            self._match(self._predictions)
        for evaluation in self.coco_eval.values():
            evaluation.accumulate()

    def summarize(self) -> None:
        """Print the summary of each IoU type, and store it in its ``stats``."""
        for name, evaluation in self.coco_eval.items():
            print(f"IoU metric: {name}")
            if name == "keypoints" or self.max_dets == 100:
                evaluation.summarize()
            else:
                _summarize_at_largest_limit(evaluation)

    def _copied(self, image_id: Any, prediction: Mapping[str, Any]) -> Prediction:
        if not len(prediction):
            return {}
        needed = ("labels", "scores", *(_SHAPES[name][0] for name in self.iou_types))
        counts = {key: len(prediction[key]) if key in prediction else None for key in needed}
        if len(set(counts.values())) > 1 or None in counts.values():
            raise InputError(
                f"The prediction for image {short_repr(image_id)} needs equally many of each key: "
                f"got {counts}.",
                "missing-field",
            )
        if not counts["labels"]:
            return {}
        copied = {key: as_array(prediction[key], key).copy() for key in needed[:2]}
        if categories := getattr(self.coco_gt, "label2cat", None):
            copied["labels"] = np.array([categories.get(n, n) for n in copied["labels"].tolist()])
        for name in self.iou_types:
            key, _, convert = _SHAPES[name]
            copied[name] = convert(prediction[key])
        return copied

    def _match(self, predictions: Mapping[Any, Prediction]) -> None:
        for name, evaluation in self.coco_eval.items():
            with gc_paused(), redirect_stdout(io.StringIO()):
                results = list(_records(predictions, name))
                evaluation.cocoDt = COCO.loadRes(self.coco_gt, results) if results else COCO()
                evaluation.params.imgIds = sorted(predictions)
                evaluation.evaluate()
        self._is_matched = True


def _summarize_at_largest_limit(evaluation: COCOeval) -> None:
    """Summarize, and correct the first number, which pycocotools always takes at 100 detections."""
    with redirect_stdout(io.StringIO()) as printed:
        reference.COCOeval.summarize(evaluation)
    precision = evaluation.eval["precision"][..., 0, -1]
    defined = precision[precision > -1]
    evaluation.stats[0] = ap = defined.mean() if defined.size else -1
    first, rest = printed.getvalue().split("\n", 1)
    title, limit = first.partition("maxDets=")[0], evaluation.params.maxDets[-1]
    print(f"{title}maxDets={limit:>3d} ] = {ap:0.3f}\n{rest}", end="")


def _records(predictions: Mapping[Any, Prediction], iou_type: str) -> Iterator[dict[str, Any]]:
    field = _SHAPES[iou_type][1]
    for image_id, prediction in predictions.items():
        columns = (prediction[key].tolist() for key in ("labels", "scores", iou_type) if prediction)
        for label, score, shape in zip(*columns, strict=True):
            yield {"image_id": image_id, "category_id": label, field: shape, "score": score}


def _copy_of(coco: Any) -> Any:
    """Copy a `COCO`, with shallow copies of the annotations, whose values are never edited."""
    with gc_paused():
        return copy.deepcopy(coco, {id(record): dict(record) for record in coco.anns.values()})
