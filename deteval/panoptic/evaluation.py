"""Score panoptic segmentation, from COCO's files or from a training loop."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from deteval._data.label_maps.accumulator import Accumulator, Arrivals, checksum
from deteval._data.label_maps.batches import paired
from deteval._data.label_maps.totals import Totals, total_of
from deteval._utils import parallel
from deteval._utils.choices import BOUNDARY_RATIO
from deteval._utils.errors import Accept, InputError, Log, emit_warnings, suggest
from deteval._utils.files import PathLike
from deteval._utils.params import check_fraction
from deteval.panoptic._matching import count_image
from deteval.panoptic._result import PanopticResult, scores_of
from deteval.panoptic._segments import Segmented, categories_of, from_memory

_NOTICEABLE = 5e-5  # a smaller difference does not show in four decimals


class Evaluator(Accumulator):
    """Scores panoptic segmentation batch by batch, and keeps only counts of segments.

    Parameters
    ----------
    categories : list or mapping
        COCO's list, whose entries have ``id``, ``isthing`` and perhaps ``name``. Or a mapping from
        each class's id to whether it is a thing.
    boundary : bool, default False
        Give boundary PQ, in which a pair's IoU is the smaller of its mask and boundary IoUs.
    boundary_ratio : float, optional
        The width of a boundary, as a share of the image's diagonal: 0.02 by default. It implies
        `boundary`.
    strict : bool, default False
        Raise an `InputError` instead of issuing a warning.
    accept : str or list of str, optional
        The codes of refusals to turn into warnings.

    Examples
    --------
    >>> def image(*ids):
    ...     return {"segmentation": [ids], "segments_info": [{"id": 1, "category_id": 7}]}
    >>> evaluator = Evaluator({7: True})
    >>> evaluator.update([image(1, 1, 1, 0)], [image(1, 1, 1, 1)])
    >>> evaluator.compute()
    <PanopticResult: PQ 0.7500, 1 image>
    """

    def __init__(
        self,
        categories: Any,
        *,
        boundary: bool = False,
        boundary_ratio: float | None = None,
        strict: bool = False,
        accept: Accept = None,
    ) -> None:
        self._categories = categories_of(categories, "categories")
        self._ratio = BOUNDARY_RATIO if boundary else None
        if boundary_ratio is not None:
            self._ratio = check_fraction(boundary_ratio, "boundary_ratio")
        listed = [
            {"id": key, "name": name, "isthing": is_thing}
            for key, (name, is_thing) in self._categories.items()
        ]
        rules = listed, self._ratio
        super().__init__(
            rules, categories=listed, boundary_ratio=self._ratio, strict=strict, accept=accept
        )

    def update(self, predictions: Any, targets: Any, *, image_ids: Any = None) -> None:
        """Add some images. If one is refused, none is added.

        Parameters
        ----------
        predictions, targets : list, stream, mapping or array
            For each image, a dict with ``segmentation``, each pixel's segment id or 0, and
            ``segments_info``, whose entries have ``id``, ``category_id`` and perhaps ``iscrowd``.
            Hugging Face's dicts and Detectron2's pairs are such. Or an array of shape
            (height, width, 2) with each pixel's class and instance, where any other class is void.
        image_ids : list, array or tensor, optional
            An id for each image, unique in the data set. An image that comes again counts once,
            also across ranks. The keys of a mapping serve as ids too, as does a target's
            ``image_id``.
        """
        batch = Arrivals()
        for pair in paired(_images(targets), _images(predictions), image_ids):
            truth = from_memory(pair.target, pair.places[0], self._categories)
            predicted = from_memory(pair.prediction, pair.places[1], self._categories)
            totals = count_image(truth, predicted, self._ratio, skip_empty=True)
            if pair.image_id is None:
                batch.unnamed.add(totals)
            else:
                batch.add_named(pair.image_id, totals, _checksum(truth), _checksum(predicted))
        self._add_batch(batch)

    def compute(self, *, gather: bool | None = None, group: Any = None) -> PanopticResult:
        """Score all that has arrived. The state stays, so updates may go on.

        Parameters
        ----------
        gather : bool, optional
            Score the images of all ranks of ``torch.distributed``, each of which must make this
            call. False scores this rank's alone. With several ranks, one of the two is required.
        group : ProcessGroup, optional
            The ranks to gather, if not all. It implies `gather`.

        Returns
        -------
        PanopticResult
            PQ, SQ and RQ, for all classes, things and stuff.
        """
        totals, findings = self._gathered(gather, group)
        return self._result(totals, Log([], findings))

    def _result(self, totals: Totals, log: Log) -> PanopticResult:
        scores = scores_of(totals.counts, self._categories)
        product = scores["metrics"]["SQ"] * scores["metrics"]["RQ"]
        if abs(scores["metrics"]["PQ"] - product) > _NOTICEABLE:
            log.notes.append(
                f"PQ is SQ x RQ for each class, but not for their means ({product:.4f}): each of "
                "the three is averaged alone, and a class without a match has an SQ of 0."
            )
        findings = [*log.findings, *totals.warnings()]
        return PanopticResult(
            n_images=totals.n_images,
            boundary_ratio=self._ratio,
            notes=tuple(log.notes),
            warnings=emit_warnings(findings, strict=self._strict, accept=self._accept),
            **scores,
        )


def evaluate(
    gt: Any,
    dt: Any,
    *,
    categories: Any = None,
    gt_folder: PathLike | None = None,
    dt_folder: PathLike | None = None,
    boundary: bool = False,
    boundary_ratio: float | None = None,
    strict: bool = False,
    accept: Accept = None,
    threads: int | None = None,
) -> PanopticResult:
    """Score predicted segments against true ones.

    Parameters
    ----------
    gt, dt : path, list, stream, mapping or array
        Two of COCO's panoptic JSON files. Or images in memory, as `Evaluator.update` takes
        them.
    categories : list or mapping, optional
        As for `Evaluator`. Images in memory need them; by default, those of the file `gt`.
    gt_folder, dt_folder : path, optional
        The folders of PNG files. By default, each JSON file's path without its extension.
    boundary : bool, default False
        Give boundary PQ, in which a pair's IoU is the smaller of its mask and boundary IoUs.
    boundary_ratio : float, optional
        The width of a boundary, as a share of the image's diagonal: 0.02 by default. It implies
        `boundary`.
    strict : bool, default False
        Raise an `InputError` instead of issuing a warning.
    accept : str or list of str, optional
        The codes of refusals to turn into warnings.
    threads : int, optional
        For reading files. By default one per core, up to 16.

    Returns
    -------
    PanopticResult
        PQ, SQ and RQ, for all classes, things and stuff.
    """
    settings: Any = {
        "boundary": boundary,
        "boundary_ratio": boundary_ratio,
        "strict": strict,
        "accept": accept,
    }
    if not (isinstance(gt, str | os.PathLike) and isinstance(dt, str | os.PathLike)):
        if categories is None:
            raise InputError(suggest("Images in memory need {}.", "categories"), "missing-field")
        scorer = Evaluator(categories, **settings)
        scorer.update(dt, gt)
        return scorer.compute(gather=False)
    from deteval.panoptic._files import PanopticFile, shared_images

    truth = PanopticFile(gt, gt_folder, "gt_folder")
    predicted = PanopticFile(dt, dt_folder, "dt_folder")
    if categories is None:
        categories_of(categories := truth.sections.get("categories"), truth.name)
    scorer, log = Evaluator(categories, **settings), Log([], [])

    def count(image: str) -> Totals:
        sides = (side.read(image, scorer._categories) for side in (truth, predicted))
        return count_image(next(sides), next(sides), scorer._ratio)

    with parallel.using(threads):
        return scorer._result(total_of(count, shared_images(truth, predicted, log)), log)


def _checksum(image: Segmented) -> int:
    segments = [(key, part.category, part.is_crowd) for key, part in sorted(image.segments.items())]
    return checksum(image.ids, segments)


def _images(images: Any) -> Any:
    is_one = (
        "segments_info" in images
        if isinstance(images, Mapping)
        else getattr(images, "ndim", 0) == 3
    )
    return [images] if is_one else images
