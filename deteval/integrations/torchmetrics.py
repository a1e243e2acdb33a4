"""torchmetrics' `MeanAveragePrecision`, on deteval's engine."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any, Literal

import numpy as np
import torch
from torchmetrics import Metric

from deteval._api.result import DetectionResult
from deteval._data.shapes.boxes import convert_boxes
from deteval._data.shapes.masks import Masks
from deteval._io.per_image.columns import ImageColumns
from deteval._utils.arrays import FloatArray, as_array, as_floats
from deteval._utils.choices import BoxFormat
from deteval._utils.errors import Accept, InputError, check_accept, emit_warnings, short_repr
from deteval._utils.ranks import distributed_ranks
from deteval._utils.states import state_to_bytes, states_from_bytes
from deteval.aggregate import defined_mean
from deteval.compat._per_image import overlaps
from deteval.curves._classes import coco_arrays
from deteval.curves._interpolation import RECALL_GRIDS
from deteval.evaluator._batch import Batch
from deteval.evaluator._scoring import BatchScorer, apply_refusals, loop_rules
from deteval.protocols import resolve_protocol

__all__ = ["MeanAveragePrecision"]


class MeanAveragePrecision(Metric):  # type: ignore[misc]
    """COCO's AP and AR, with the arguments and keys of torchmetrics' class of this name.

    Its numbers are those of pycocotools. docs/training.md lists where torchmetrics' differ.

    Parameters
    ----------
    box_format : {"xyxy", "xywh", "cxcywh"}, default "xyxy"
        The format of the boxes on both sides, in pixels.
    iou_type : str or tuple of str, default "bbox"
        "bbox", "segm", "keypoints" or "obb". With several, each key starts with its type.
    iou_thresholds, rec_thresholds : list of float, optional
        The IoU thresholds, and the recalls at which precision is taken. By default, COCO's.
    max_detection_thresholds : list of int, optional
        The caps on detections, by default 1, 10 and 100. ``map`` is taken at 100 if that is one
        of them, and otherwise at the largest, like the other APs.
    class_metrics : bool, default False
        Whether to fill ``map_per_class`` and ``mar_100_per_class``.
    extended_summary : bool, default False
        Whether to add ``ious``, ``precision``, ``recall`` and ``scores``.
    average : {"macro", "micro"}, default "macro"
        "micro" takes all classes as one.
    backend : str, optional
        Accepted so that a call needs no change. It has no effect.
    accept : list of str, optional
        The codes of refusals that are to be warnings instead, as for `deteval.Evaluator`.
    **kwargs
        The keywords of every ``torchmetrics.Metric``, such as ``sync_on_compute``.
    """

    is_differentiable = False
    higher_is_better = True
    full_state_update = False
    plot_lower_bound = 0.0
    plot_upper_bound = 1.0
    warn_on_many_detections = True  # the original's switch, which has no effect here

    def __init__(
        self,
        box_format: BoxFormat = "xyxy",
        iou_type: str | Sequence[str] = "bbox",
        iou_thresholds: Sequence[float] | None = None,
        rec_thresholds: Sequence[float] | None = None,
        max_detection_thresholds: Sequence[int] | None = None,
        class_metrics: bool = False,
        extended_summary: bool = False,
        average: Literal["macro", "micro"] = "macro",
        backend: str = "pycocotools",
        *,
        accept: Accept = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._accept = check_accept(accept)
        if average not in ("macro", "micro"):
            raise InputError(f'average must be "macro" or "micro": got {short_repr(average)}.')
        convert_boxes([], box_format, "xywh")  # which refuses an unknown format now
        self.box_format, self.average = box_format, average
        self.class_metrics, self.extended_summary = class_metrics, extended_summary
        self.iou_type = (iou_type,) if isinstance(iou_type, str) else tuple(iou_type)
        self.iou_thresholds = iou_thresholds
        self.max_detection_thresholds = max_detection_thresholds
        first = self._scorers[0].protocol
        self.iou_thresholds = list(first.iou_thresholds)
        self.max_detection_thresholds = list(first.max_dets)
        self.rec_thresholds = _recalls(rec_thresholds).tolist()
        # Each update is one tensor of bytes, which torchmetrics can copy, move and gather.
        self.add_state("batches", default=[], dist_reduce_fx="cat")

    @property
    def _scorers(self) -> list[BatchScorer]:
        """One scorer for each IoU type. As in the original, settings may be assigned later."""
        rules = _as_tuple(self.iou_thresholds), _as_tuple(self.max_detection_thresholds)
        return [_scorer(name, self.box_format, *rules) for name in self.iou_type or [""]]

    def update(self, preds: Any, target: Any) -> None:
        """Check and copy a batch.

        Parameters
        ----------
        preds, target : list
            For each image, a dict as torchmetrics takes it, or all else that `Evaluator` takes.
        """
        preds, target = (
            list(images) if isinstance(images, Iterator) else images for images in (preds, target)
        )
        batches = _with_mask_areas([scorer.read(preds, target) for scorer in self._scorers])
        content = state_to_bytes([batch.to_state() for batch in batches])
        self.batches.append(torch.frombuffer(bytearray(content), dtype=torch.uint8))

    def compute(self) -> dict[str, Any]:
        """Score all that has arrived, on all ranks.

        Returns
        -------
        dict of str to Tensor
            ``map``, ``map_50``, ``mar_100`` and the rest, with -1 for what is undefined.
        """
        return self._summary(self.batches, warns=True)

    def forward(self, preds: Any, target: Any) -> dict[str, Any]:
        """Add a batch, and score it by itself.

        Parameters
        ----------
        preds, target : list
            As for `update`.

        Returns
        -------
        dict of str to Tensor
            What `compute` would give for this batch alone.
        """
        if self.dist_sync_on_step:
            return dict(super().forward(preds, target))
        self.update(preds, target)  # the inherited way copies all earlier batches at every step
        return self._summary(self.batches[-1:], warns=False)

    def result(self, iou_type: str | None = None) -> DetectionResult:
        """Give deteval's own result, to diagnose, draw or save. Every rank must make this call.

        Parameters
        ----------
        iou_type : str, optional
            One of the metric's IoU types. By default, the first.

        Returns
        -------
        DetectionResult
            The scores class by class at COCO's recalls, and the matches behind them.
        """
        if iou_type not in (None, *self.iou_type):
            raise InputError(f"{short_repr(iou_type)} is not among the types {self.iou_type}.")
        at = self.iou_type.index(iou_type or self.iou_type[0])
        with self.sync_context(self.dist_sync_fn, should_sync=self.sync_on_compute):
            return self._score(self._scorers[at], self._joined(self.batches)[at], warns=False)

    def sync(self, *args: Any, **kwargs: Any) -> None:
        """Gather the states of all ranks.

        Parameters
        ----------
        *args, **kwargs
            As for ``torchmetrics.Metric.sync``.
        """
        if isinstance(self.batches, list):  # a rank without images must send bytes too
            self.batches[:] = [_one_tensor(self.batches).to(self.device)]
        super().sync(*args, **kwargs)

    def plot(self, val: Any = None, ax: Any = None) -> Any:
        """Plot one or several results, as every metric of torchmetrics does.

        Parameters
        ----------
        val : dict or list of dict, optional
            What `compute` gave. By default it is called.
        ax : matplotlib.axes.Axes, optional
            The axes to draw on.

        Returns
        -------
        tuple
            The figure and the axes.
        """
        from torchmetrics.utilities.plot import plot_single_or_multi_val

        return plot_single_or_multi_val(
            self.compute() if val is None else val, ax, True, 0.0, 1.0, name=type(self).__name__
        )

    def _joined(self, stored: Any) -> list[Batch]:
        """Join the stored updates into one batch for each IoU type."""
        updates = list(states_from_bytes(_one_tensor(stored).numpy().data))
        joined = []
        for at, scorer in enumerate(self._scorers):
            parts = [Batch.from_state(states[at], scorer.protocol.geometry) for states in updates]
            batch = Batch.concatenate(list(filter(len, parts)) or [scorer.read([], [])])
            assert batch.targets is not None
            # torchmetrics never reads ids. They count an image once only if they tell all apart.
            if len(batch.image_ids or ()) < len(batch) or batch.targets.differing(batch.repeats()):
                batch = replace(batch, image_ids=None)
            joined.append(batch)
        return joined

    def _score(self, scorer: BatchScorer, batch: Batch, warns: bool) -> DetectionResult:
        ranks = distributed_ranks()
        result = scorer.score(batch, n_ranks=1 if ranks is None else ranks.get_world_size())
        result = apply_refusals(result, self._accept)
        emit_warnings(result.warnings if warns and len(batch) else ())
        return result

    def _summary(self, stored: Any, warns: bool) -> dict[str, Any]:
        summary: dict[str, Any] = {}
        for name, scorer, batch in zip(
            self.iou_type, self._scorers, self._joined(stored), strict=True
        ):
            by_class = result = self._score(scorer, batch, warns)
            if self.average == "micro":
                assert batch.targets is not None
                sides = _as_one_class(batch.predictions), _as_one_class(batch.targets)
                result = self._score(scorer, Batch(batch.image_ids, *sides), warns=False)
            numbers = self._numbers(result)
            if result is not by_class:
                numbers |= {k: v for k, v in self._numbers(by_class).items() if "per_class" in k}
            values = {
                key: _tensor(value if self.class_metrics or "per_class" not in key else -1).float()
                for key, value in numbers.items()
            }
            if self.extended_summary:
                values |= self._extended(result, batch)
            prefix = f"{name}_" if len(self.iou_type) > 1 else ""
            summary |= {prefix + key: value for key, value in values.items()}
        ids = by_class.classes.ids
        are_numbers = all(isinstance(class_id, int) for class_id in ids)
        return summary | {"classes": torch.tensor(ids, dtype=torch.int32) if are_numbers else ids}

    def _numbers(self, result: DetectionResult) -> dict[str, Any]:
        numbers = result.to_torchmetrics(per_class=True)
        del numbers["classes"]
        protocol, limits = result.protocol, result.protocol.max_dets
        # pycocotools takes its first number at 100 detections, and the others at the largest limit.
        headline = limits.index(100) if 100 in limits else len(limits) - 1
        has_usual_recalls = np.array_equal(_recalls(self.rec_thresholds), RECALL_GRIDS["coco101"])
        if has_usual_recalls and headline == len(limits) - 1:
            return numbers
        by_limit = self._arrays(result).precision.mean(axis=1)  # (threshold, class, area, limit)
        ap, overall = by_limit[..., -1], by_limit[:, :, 0, headline]
        numbers |= {"map": defined_mean(overall), "map_per_class": overall.mean(axis=0)}
        for percent in (50, 75):
            if (at := protocol.find_threshold(percent / 100)) is not None:
                numbers[f"map_{percent}"] = defined_mean(ap[at, :, 0])
        for at, size in enumerate(protocol.area_ranges[1:], 1):
            numbers[f"map_{size.name}"] = defined_mean(ap[..., at])
        return numbers

    def _arrays(self, result: DetectionResult) -> Any:
        recalls = _recalls(self.rec_thresholds)
        arrays = coco_arrays(result.matches.outcomes, result.protocol.max_dets, recalls)
        if np.isnan(result.mmap):  # the matches would give the scores that the result withholds
            return type(arrays)(*(np.full_like(array, np.nan) for array in arrays))
        return arrays

    def _extended(self, result: DetectionResult, batch: Batch) -> dict[str, Any]:
        """Return the extended summary. The keys of `ious` number the images in order of arrival."""
        images = result.matches.truth.images.ids
        arrival = {key: at for at, key in enumerate(dict.fromkeys(batch.image_ids or images))}
        matrices = overlaps(result.matches, [arrival[key] for key in images], result.classes.ids)
        ious = {key: _tensor(iou).float() if len(iou) else iou for key, iou in matrices.items()}
        arrays = self._arrays(result)._asdict()
        return {"ious": ious, **{name: _tensor(array) for name, array in arrays.items()}}


def _as_tuple(values: Any) -> tuple[Any, ...] | None:
    return None if values is None else tuple(as_array(values, "thresholds").ravel().tolist())


@lru_cache(maxsize=16)
def _scorer(iou_type: Any, box_format: BoxFormat, iou: Any, max_dets: Any) -> BatchScorer:
    protocol = resolve_protocol("coco", iou_type, iou=iou, max_dets=max_dets)
    protocol = protocol.derive(**loop_rules(protocol))
    # A run must not end at a model's NaN, so invalid rows are left out with a warning.
    return BatchScorer(protocol, box_format, box_format, drop_invalid=True, checks_ids=False)


def _recalls(thresholds: Sequence[float] | None) -> FloatArray:
    if thresholds is None:
        return RECALL_GRIDS["coco101"]
    recalls = as_floats(thresholds, "rec_thresholds").ravel()
    if not len(recalls) or not (np.diff(recalls, prepend=0, append=1) >= 0).all():
        raise InputError(f"rec_thresholds must ascend from 0 to 1: got {short_repr(thresholds)}.")
    return recalls


def _with_mask_areas(batches: list[Batch]) -> list[Batch]:
    """Where masks are scored, an object without an area has its mask's for every IoU type."""
    shapes = (batch.targets.shapes for batch in batches if batch.targets is not None)
    masks = next((shape for shape in shapes if isinstance(shape, Masks)), None)
    if masks is None or len(batches) == 1:
        return batches

    def with_areas(targets: Any) -> ImageColumns:
        stated = targets.columns["area"]
        areas = np.where(stated > 0, stated, masks.areas())
        return replace(targets, columns={**targets.columns, "area": areas})

    return [replace(batch, targets=with_areas(batch.targets)) for batch in batches]


def _as_one_class(side: ImageColumns) -> ImageColumns:
    return replace(side, class_ids=(0,), label=np.zeros_like(side.label), names={})


def _one_tensor(stored: Any) -> Any:
    """Join the state, which is a list of tensors except while it is synced."""
    parts = stored if isinstance(stored, list) else [stored]
    return torch.cat([torch.empty(0, dtype=torch.uint8), *(part.cpu() for part in parts)])


def _tensor(values: Any) -> Any:
    return torch.from_numpy(np.array(np.nan_to_num(values, nan=-1), np.float64))
