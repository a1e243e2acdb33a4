"""`compute_metrics` for the `Trainer` of Hugging Face's transformers."""

from __future__ import annotations

import math
from collections.abc import Mapping
from itertools import pairwise
from types import SimpleNamespace
from typing import Any

import numpy as np

from deteval._api.result import DetectionResult
from deteval._data.shapes.boxes import convert_boxes
from deteval._detection.scores import without_scores
from deteval._utils.arrays import as_array, as_floats
from deteval._utils.errors import Finding, InputError, check_accept, emit_warnings, short_repr
from deteval.evaluator import Evaluator
from deteval.integrations._padding import Unpadding
from deteval.integrations._trainer_labels import (
    check_last_batch,
    has_lost_widths,
    is_packed,
    pack,
    unpack,
)

__all__ = ["compute_metrics", "keep_labels_whole"]

_KEEP_BATCHES = (
    "Trainer has joined the labels of different images, which cannot be undone. Call "
    "deteval.integrations.huggingface.keep_labels_whole(trainer), or set "
    "eval_do_concat_batches=False in its TrainingArguments."
)
_NOT_DETR = (
    "These outputs are not DETR's, whose last class means no object. Let the model's own "
    "processor read them: pass compute_metrics(image_processor) to Trainer."
)


def keep_labels_whole(trainer: Any) -> Any:
    """Make a ``Trainer`` hand all labels to `compute_metrics`, on any batch size and devices.

    ``Trainer`` takes every tensor for one with a row for each image. It therefore truncates the
    objects in a short last batch, and cannot gather them from several devices. After this call,
    its ``prediction_step`` gives labels that do have a row for each image, padded to one length,
    and of the model's outputs only the logits and the boxes. Training is not affected.

    Parameters
    ----------
    trainer : transformers.Trainer
        The trainer of an object detector, or of any subclass. It is changed in place.

    Returns
    -------
    transformers.Trainer
        The same trainer.
    """
    step = trainer.prediction_step

    def prediction_step(*args: Any, **kwargs: Any) -> tuple[Any, Any, Any]:
        loss, outputs, labels = step(*args, **kwargs)
        if outputs is None or not isinstance(labels, list | tuple):
            return loss, outputs, labels
        return loss, _logits_and_boxes(outputs), pack(labels)

    trainer.prediction_step = prediction_step
    # Under eval_use_gather_object, it would gather only the keys of the padded labels.
    trainer.gather_function = trainer.accelerator.gather_for_metrics
    return trainer


def compute_metrics(
    evaluation: Any = None,
    image_processor: Any = None,
    threshold: float = 0.0,
    id2label: Mapping[int, str] | None = None,
    **options: Any,
) -> Any:
    """Score a detector for a ``Trainer`` on which `keep_labels_whole` has been called.

    Give ``Trainer`` this function itself, or what it returns when called without an evaluation, as
    in ``compute_metrics(image_processor)``. The latter also serves ``batch_eval_metrics=True``.

    Parameters
    ----------
    evaluation : EvalPrediction, optional
        The model's outputs and the labels, as ``Trainer`` passes them.
    image_processor : optional
        The model's own, which turns its outputs into detections and tells how much of a label is
        padding. Without it, outputs are read as those of DETR and YOLOS: a softmax whose last
        class means no object. Padded labels then make the scores undefined.
    threshold : float, default 0
        Only detections that score more are kept. AP needs them all.
    id2label : mapping, optional
        The names of the classes. With them, ``map_NAME`` and ``mar_100_NAME`` are added.
    **options
        Any keywords of `deteval.Evaluator`, such as `classes`, `max_dets` or `accept`.

    Returns
    -------
    dict of str to float, or a function that gives one
        ``map``, ``map_50``, ``mar_100`` and the rest of torchmetrics' keys. What is undefined is
        -1, because the logs are JSON, which has no NaN.
    """
    if hasattr(evaluation, "post_process_object_detection"):
        evaluation, image_processor = None, evaluation
    metrics = _Metrics(image_processor, threshold, id2label, options)
    return metrics if evaluation is None else metrics(evaluation)


class _Metrics:
    def __init__(
        self, processor: Any, threshold: float, id2label: Any, options: Mapping[str, Any]
    ) -> None:
        self._processor, self._threshold = processor, threshold
        # A configuration that was read from JSON has its numbers as text.
        self._names = id2label and {int(key): name for key, name in id2label.items()}
        self._accept = check_accept(options.get("accept"))
        self._evaluator = Evaluator(
            names=self._names or None, **{**options, "accept": self._accept}
        )
        self._unpadding = Unpadding(processor)
        # Only all images together show whether the model's boxes follow the padding.
        self._detected: list[Any] = []
        self._labels: list[Any] = []
        self._n_queries = self._n_denying = 0
        self._batch_sizes: list[int] = []  # of batches whose labels Trainer may have truncated

    def __call__(self, evaluation: Any, compute_result: bool | None = None) -> dict[str, float]:
        """`compute_result` is None unless ``Trainer`` calls this for each batch."""
        if not hasattr(evaluation, "label_ids"):
            raise InputError(
                "compute_metrics takes Trainer's EvalPrediction, or an image processor for "
                f"object detection: got {short_repr(evaluation)}."
            )
        outputs, labels = evaluation.predictions, evaluation.label_ids
        if compute_result is not None or is_packed(labels):
            outputs, labels = [outputs], [labels]
        elif not isinstance(labels, list) or any(
            isinstance(label, Mapping) and not is_packed(label) for label in labels
        ):
            raise InputError(_KEEP_BATCHES)
        try:
            for output, targets in zip(outputs, labels, strict=True):
                self._update(output, targets)
            if compute_result is False:
                return {}
            if self._batch_sizes:
                findings = check_last_batch(labels[-1], self._batch_sizes)
                emit_warnings(findings, accept=self._accept)
            numbers = self._numbers(self._result())
        except BaseException:
            self._reset()
            raise
        self._reset()
        return numbers

    def _update(self, output: Any, targets: Any) -> None:
        if is_packed(targets):
            targets = unpack(targets)
        else:
            self._batch_sizes.append(len(targets))
        if not has_lost_widths(targets):
            self._detected += self._detections(output, targets)
            self._labels += targets

    def _result(self) -> DetectionResult:
        self._evaluator.update(*self._unpadding.apply(self._detected, self._labels))
        result = self._evaluator.compute(gather=False)  # Trainer has gathered the ranks
        # Under a sigmoid, most queries deny every class. Under a softmax, one class is likely.
        if 2 * self._n_denying <= self._n_queries:
            return result
        emit_warnings([Finding("sigmoid-logits", f"{_NOT_DETR} The scores are undefined.")])
        return without_scores(result, _NOT_DETR)

    def _reset(self) -> None:
        self._evaluator.reset()
        self._detected, self._labels, self._batch_sizes = [], [], []
        self._n_queries = self._n_denying = 0

    def _detections(self, output: Any, targets: Any) -> Any:
        logits, boxes = (
            as_array(part, "outputs").astype(np.float32) for part in _logits_and_boxes(output)
        )
        if not all("orig_size" in target for target in targets):
            message = "The labels need orig_size. Keep all that the image processor gives."
            raise InputError(message, "missing-field")
        sizes = np.array(
            [as_floats(target["orig_size"], "orig_size").ravel() for target in targets]
        )
        if sizes.shape != (len(logits), 2):
            raise InputError(
                f"A batch has outputs for {len(logits):,} images, and labels for {len(sizes):,}. "
                "Trainer cannot gather labels from several devices by itself: call "
                "deteval.integrations.huggingface.keep_labels_whole(trainer)."
            )
        if self._processor is None:
            _require_spare_class(logits, targets)
            self._n_queries += logits[..., 0].size
            self._n_denying += int((logits.max(axis=-1) < -1).sum())
            detections = list(map(self._from_softmax, logits, boxes, sizes))
        else:
            detections = self._from_processor(logits, boxes, sizes)
        # The threshold drops scores that are NaN, which would hide that the model has diverged.
        have_diverged = [not (of_image < np.inf).all() for of_image in logits]
        return list(map(_with_nan_if, have_diverged, detections))

    def _from_processor(self, logits: Any, boxes: Any, sizes: Any) -> Any:
        import torch

        return self._processor.post_process_object_detection(
            SimpleNamespace(logits=torch.tensor(logits), pred_boxes=torch.tensor(boxes)),
            threshold=self._threshold,
            target_sizes=torch.tensor(sizes).long(),
        )

    def _from_softmax(self, logits: Any, boxes: Any, size: Any) -> dict[str, Any]:
        with np.errstate(invalid="ignore"):
            weights = np.exp(logits - logits.max(axis=1, keepdims=True), dtype=np.float64)
        chances = (weights / weights.sum(axis=1, keepdims=True))[:, :-1]
        kept = chances.max(axis=1) > self._threshold
        return {
            "boxes": convert_boxes(boxes[kept], "cxcywh", "xyxy") * np.tile(size[::-1], 2),
            "scores": chances[kept].max(axis=1),
            "labels": chances[kept].argmax(axis=1),
        }

    def _numbers(self, result: DetectionResult) -> dict[str, float]:
        numbers = result.to_torchmetrics()
        by_class = result.to_torchmetrics(per_class=bool(self._names))
        for key in sorted(by_class.keys() - numbers.keys() - {"classes"}):
            for at in np.flatnonzero(result.n_objects):
                name = f"{key.removesuffix('_per_class')}_{result.classes.names[at]}"
                if name in numbers:  # such as for a class called "small"
                    name += f"_{result.classes.ids[at]}"
                numbers[name] = by_class[key][at]
        return {name: -1.0 if math.isnan(value) else value for name, value in numbers.items()}


def _with_nan_if(has_diverged: bool, detections: Any) -> Any:
    """Add a detection whose score is NaN, for the evaluator to report."""
    if not has_diverged:
        return detections
    row = {"boxes": [0, 0, 1, 1], "scores": math.nan, "labels": 0}
    return {key: [*detections[key].tolist(), value] for key, value in row.items()}


def _logits_and_boxes(output: Any) -> tuple[Any, Any]:
    """``Trainer`` drops the names of a model's outputs, but these two come first and together."""
    parts = list(output.values() if isinstance(output, Mapping) else output)
    for logits, boxes in pairwise(parts):
        shapes = [tuple(getattr(part, "shape", ())) for part in (logits, boxes)]
        if len(shapes[0]) == 3 and shapes[1] == (*shapes[0][:2], 4):
            return logits, boxes
    raise InputError(
        "The model's outputs have no logits and pred_boxes, as those of object detection have: "
        f"their shapes are {short_repr([getattr(part, 'shape', None) for part in parts])}."
    )


def _require_spare_class(logits: Any, targets: Any) -> None:
    """Under a softmax, the last class means no object, so no label may have it."""
    labels = (as_array(target.get("class_labels", []), "class_labels") for target in targets)
    if any((label >= logits.shape[-1] - 1).any() for label in labels):
        raise InputError(_NOT_DETR)
