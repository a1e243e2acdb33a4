"""The result of scoring detections: the scores, with the methods that show and store them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from deteval._analysis.base import footer_lines
from deteval._data import Id
from deteval._detection.benchmarks import metric_set_of, metrics_of
from deteval._detection.benchmarks.base import BenchmarkScorer
from deteval._detection.scores import DetectionScores
from deteval._detection.unranked import UNRANKED_IOU
from deteval._utils.display import Block, Table, as_html
from deteval._utils.files import PathLike
from deteval._utils.records import records
from deteval._utils.result import Result, as_frame
from deteval._utils.text import fraction, pluralize
from deteval.aggregate import Metric
from deteval.protocols import Protocol

if TYPE_CHECKING:
    from pandas import DataFrame
    from PIL.Image import Image

    from deteval._report.gallery import Gallery

_FREQUENCIES = {"r": "rare", "c": "common", "f": "frequent"}
_MAX_SHOWN_CLASSES = 30


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class DetectionResult(DetectionScores, Result):
    """The scores of a detector, and the matches behind them.

    Scores are fractions from 0 to 1, and NaN where they are undefined.

    Attributes
    ----------
    protocol : Protocol
        The rules that were applied.
    classes : table
        The ``ids`` and ``names`` of the classes, in the order of every array by class.
    n_images : int
        The number of images, including those without objects.
    n_objects : ndarray of shape (n_classes,)
        The number of objects that there were to find.
    n_detections : ndarray of shape (n_classes,)
        The number of detections, before `max_dets` is applied.
    warnings : tuple
        What looks wrong in the input, each with a ``code``, ``message``, ``count`` and ``hints``.
    notes : tuple of str
        How the input was read and joined.
    """

    def to_pandas(
        self,
        table: Literal["classes", "images", "detections", "objects"] = "classes",
        *,
        iou: float | None = None,
        score: float | None = None,
    ) -> DataFrame:
        """Give the rows behind the scores as a data frame. It needs pandas.

        Parameters
        ----------
        table : {"classes", "images", "detections", "objects"}, default "classes"
            What a row stands for.
        iou : float, optional
            The overlap that a match needs. By default 0.5 or, if that was not scored, the first.
        score : float, optional
            Leave out detections that score less. By default all take part, and each class's
            precision, recall and F1 are at the score where its F1 is best.

        Returns
        -------
        pandas.DataFrame
            Detections and objects are in the order of ``matches.detections`` and ``matches.truth``.

        Notes
        -----
        The tables have these columns:

        - "classes": ``id``, ``name``, ``objects``, ``detections``, ``AP``, ``AP50``, ``AP75`` and
          ``AR``; the ``threshold``, with ``precision``, ``recall``, ``f1``, ``tp``, ``fp`` and
          ``fn`` there, counted as `deteval.thresholds` does; and the count of each type of error.
        - "images": ``image_id``, ``file_name``, ``width``, ``height``, ``objects``, ``detections``,
          ``tp``, ``fp``, ``fn``, ``precision``, ``recall``, ``f1``, and the images' own fields.
        - "detections": ``score``; ``status``, which is "true_positive", "false_positive", "ignored"
          or "left_out"; ``error``; and the ``object`` that it matched or aims at, as a row of the
          next table or -1, with ``object_class`` and ``iou``.
        - "objects": ``missed``, ``ignored`` and ``error``, which is "past_cap" if only the limit on
          detections lost it; the ``detection`` that found it, with its ``score`` and ``iou``;
          ``crowd``, ``difficult`` and any ``annotation_id``.

        The last two also have ``image_id``, ``file_name``, ``class_id``, ``class_name``, ``left``,
        ``top``, ``width``, ``height``, ``area`` and the rows' attributes.
        """
        from deteval._analysis.tables import Tables

        return as_frame(Tables(self, iou, score).get(table))

    def show(
        self,
        image: Id,
        images: PathLike | None = None,
        score: float | None = None,
        *,
        iou: float | None = None,
    ) -> Image:
        """Draw one image with its true positives, false positives and missed objects.

        Parameters
        ----------
        image : int or str
            The image's id or file name.
        images : path, optional
            The folder of pictures. By default, one that is known from the input. Without any, the
            shapes are drawn on a plain ground.
        score : float, optional
            The least score that is drawn. By default, the one with the best F1 over all classes.
        iou : float, optional
            The overlap that a match needs. By default 0.5 or, if that was not scored, the first.

        Returns
        -------
        PIL.Image.Image
            A notebook shows it inline. Elsewhere, call its ``save`` or ``show``.
        """
        from deteval._report.one_image import draw_image

        return draw_image(self, image, images, score, iou)

    def gallery(
        self,
        kind: str = "errors",
        images: PathLike | None = None,
        *,
        classes: Id | Sequence[Id] | None = None,
        n: int = 12,
        score: float | None = None,
        iou: float | None = None,
        baseline: DetectionScores | None = None,
    ) -> Gallery:
        """Show the worst errors of one kind, each as a crop with a caption that says why.

        Parameters
        ----------
        kind : str, default "errors"
            One of the explorer's lists, as its address names them: "alarms" and "misses" or a type
            of them, such as "duplicate" or "low-score"; "labels" for the likely label errors; or
            "hits". Any other name raises an error that lists them all.
        images : path, optional
            The folder of pictures. By default, one that is known from the input. Without any, the
            shapes are drawn on a plain ground.
        classes : id, name or list of them, optional
            By default, all.
        n : int, default 12
            How many to show. Detections come from the highest score, and objects from the largest.
        score, iou : float, optional
            As for `show`.
        baseline : DetectionResult, optional
            An older model, for the kinds "broke" and "fixed". It sets the default `score`.

        Returns
        -------
        Gallery
            A notebook shows it inline. Elsewhere, print it or call its ``save``.

        Examples
        --------
        >>> from deteval import evaluate
        >>> gt = {"annotations": [{"image_id": 1, "category_id": 1, "bbox": [0, 0, 10, 10]}]}
        >>> dt = [{"image_id": 1, "category_id": 1, "bbox": [0, 0, 10, 4], "score": 0.9}]
        >>> evaluate(gt, dt).gallery("localisation", score=0.5).cards[0].why
        'the right class, placed too loosely; IoU 0.400, needs 0.5'
        """
        from deteval._report.gallery import make_gallery

        results = [self] if baseline is None else [baseline, self]
        return make_gallery(results, kind, images, classes, n, score, iou)

    def save(self, path: PathLike, *, overwrite: bool = False, attributes: bool = True) -> None:
        """Write the result to one file, which `deteval.load` and every command can open.

        Parameters
        ----------
        path : path
            Any name; ``.deteval`` is the usual ending. An earlier saved result is replaced.
        overwrite : bool, default False
            Replace any other file too, but never an input.
        attributes : bool, default True
            Whether to keep the rows' attributes. If their file has changed since it was scored,
            saving is refused unless this is false.
        """
        from deteval._detection.saving import save

        save(self, path, overwrite, attributes)

    def _blocks(self) -> Iterator[Block]:
        return _summary(self)

    def _json(self) -> dict[str, Any]:
        return DetectionScores.to_dict(self)

    def _records(self) -> list[dict[str, Any]]:
        return self.per_class()

    def _repr_html_(self) -> str:
        """Show the summary, and the classes too unless they are too many to scroll past."""
        classes: Iterable[Block] = class_table(self)
        if len(self.classes) > _MAX_SHOWN_CLASSES:
            classes = [f'For the {len(self.classes):,} classes, call to_pandas("classes").']
        return as_html([*self._blocks_with_warnings(), *classes])


def _summary(result: DetectionScores) -> Iterator[Block]:
    protocol = result.protocol
    if result.scorer is not None:
        yield from (*_of_benchmark(result, result.scorer), "", *footer_lines(result))
        return
    if result.unranked:
        yield from _unranked(result.unranked)
    headline = [["mmAP", fraction(result.mmap), _thresholds(protocol)]]
    if (uncapped := result.mmap_without_cap) is not None:
        cap = f"{protocol.max_dets[-1]:,} detections per {protocol.cap_scope.replace('_', ' ')}"
        headline.append(["no limit", fraction(uncapped), f"mmAP without the limit of {cap}"])
    if protocol.find_threshold(0.5) is not None:
        headline.append(["mAP@0.5", fraction(result.map_at(0.5)), ""])
    meanings = {metric.name: _meaning(metric, protocol) for metric in metrics_of(protocol)}
    reasons = set(result.undefined.values())
    if len(reasons) == 1 and len(result.undefined) == len(result.metrics):
        yield f"Every score is undefined: {reasons.pop().rstrip('.')}."
    else:
        meanings |= result.undefined
    rows = [[name, fraction(value), meanings[name]] for name, value in result.metrics.items()]
    if len(rows) == 1 and not result.undefined:  # the headline once more
        rows = []
    yield Table([*headline, "", *rows] if rows else headline, (0, 2), has_header=False)
    yield from ("", *footer_lines(result))


def _of_benchmark(result: DetectionScores, scorer: BenchmarkScorer) -> Iterator[Block]:
    name, value, lower_is_better = result.headline
    yield f"{name}  {fraction(value)}" + ("  lower is better" if lower_is_better else "")
    for rows in scorer.tables(result.metrics):
        yield from ("", Table(rows, () if rows[0][0] else (0,)))
    for reason in dict.fromkeys(result.undefined.values()):
        names = [name for name, why in result.undefined.items() if why == reason]
        verb = "is" if len(names) == 1 else "are"
        yield f"{', '.join(names)} {verb} undefined: {reason.rstrip('.')}."


def _unranked(scores: dict[str, float]) -> list[Block]:
    tp, fp, fn = (int(scores[name]) for name in ("tp", "fp", "fn"))
    rows = [
        ["F1", fraction(scores["f1"]), f"IoU {UNRANKED_IOU:.2f}, all classes together"],
        [
            "precision",
            fraction(scores["precision"]),
            f"{tp:,} of {pluralize(tp + fp, 'detection')}",
        ],
        ["recall", fraction(scores["recall"]), f"{tp:,} of {pluralize(tp + fn, 'object')}"],
    ]
    caution = "No scores rank these detections, so AP depends on the order of images and boxes:"
    return [Table(rows, (0, 2), has_header=False), "", caution]


def class_table(result: DetectionScores, score: float | None = None) -> Iterator[Block]:
    """Tabulate the classes, with precision and recall at `score` or at each one's best score."""
    from deteval._analysis.tables import class_columns  # the summary alone does not need it

    columns, scores = class_columns(result, score), ("AP", "AP50", "AP75", "AR")
    at_best = {"threshold": "score", "precision": "precision", "recall": "recall", "f1": "F1"}
    at_best = at_best if "f1" in columns else {}
    if score is not None:  # it is the same in every row, and stated below the table
        at_best.pop("threshold", None)
    rows = [
        [
            str(row["id"]), row["name"], f"{row['objects']:,}", f"{row['detections']:,}",
            *(fraction(row[name]) for name in scores),
            *(fraction(row[name], 3) for name in at_best),
        ]
        for row in records(columns)
    ]  # fmt: skip
    header = ["id", "class", "objects", "detections", *scores, *at_best.values()]
    start = int(all(row[0] == row[1] for row in rows))  # ids that repeat the names say nothing
    yield Table([row[start:] for row in (header, *rows)], (1 - start,))
    if at_best:
        iou = result.protocol.threshold_names[result.protocol.find_threshold(0.5) or 0]
        lowest = "the score with the class's best F1" if score is None else f"the score {score:g}"
        yield f"Precision, recall and F1 are at IoU {iou}, from {lowest}."
    if diagnosed := metric_set_of(result.protocol).diagnosed:
        yield f"These are not the benchmark's own numbers. They are of {diagnosed}."
    if not result.n_objects.all():
        yield "A class without objects has no AP, and is left out of the means."


def _thresholds(protocol: Protocol) -> str:
    names = sorted(protocol.threshold_names)
    if len(names) <= 3:
        return f"IoU {', '.join(names)}"
    return f"IoU {names[0]} to {names[-1]}, {len(names)} thresholds"


def _meaning(metric: Metric, protocol: Protocol) -> str:
    if metric.quantity.endswith("at_best_f1"):
        return f"{metric.quantity.partition('_')[0]} at the score with the best mean F1"
    if metric.iou is not None:
        return f"IoU {metric.iou:.2f}"
    if metric.area:
        return f"{protocol.area_ranges[metric.area].name} objects"
    if metric.frequency:
        return f"{_FREQUENCIES[metric.frequency]} classes"
    if metric.quantity == "recall" and protocol.max_dets:
        scope = protocol.cap_scope.replace("_", " ")
        return f"recall with {pluralize(protocol.max_dets[metric.cap], 'detection')} per {scope}"
    return "all objects"
