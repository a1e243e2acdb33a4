"""The diagnosis of a result, and the sections of its text."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from deteval._analysis.audit.suspects import LabelErrors
from deteval._analysis.base import Analysis, footer_lines
from deteval._analysis.diagnosis import advice
from deteval._analysis.diagnosis.advice import MEANINGS, TITLES
from deteval._analysis.diagnosis.error_types import NAMES, Errors
from deteval._analysis.diagnosis.measures import Calibration, Confusion, OptimalLrp
from deteval._analysis.diagnosis.slices import Slice
from deteval._analysis.operating_points import Counts, json_counts
from deteval._detection.matching.table import Matches
from deteval._detection.scores import DetectionScores
from deteval._utils.arrays import FloatArray, json_number
from deteval._utils.display import Block, Table
from deteval._utils.errors import Finding
from deteval._utils.params import check_count
from deteval._utils.records import json_list, records
from deteval._utils.text import amount, fraction
from deteval.aggregate import defined_mean

_MAX_MATRIX_CLASSES = 10
_MAX_NAME = 10  # characters in a column heading of the matrix


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Diagnosis(Analysis):
    """The errors of a result at one IoU threshold, as `deteval.diagnose` returns them.

    Arrays follow the rows of `result.matches.detections` and `result.matches.truth`, the images of
    the ground truth, or `result.classes`. The measures are defined in docs/diagnose.md.

    Attributes
    ----------
    result : DetectionResult
        The result that was diagnosed.
    iou : float
        The IoU threshold of a true positive.
    background_iou : float
        The IoU below which a false positive counts as being on background.
    matches : Matches
        The outcome of each detection and object at `iou`.
    errors : Errors
        The `counts` and `costs` by type of error, the same per class, and each error's type.
        `past_cap` counts the objects that only a detection past the cap finds.
    lrp : OptimalLrp
        The optimal localisation-recall-precision error of each class, with its components.
    miss_rate : ndarray of shape (n_classes,)
        The log-average miss rate of each class.
    calibration : Calibration or None
        The calibration of all true and false positives; None if any score is outside [0, 1].
    score : float
        The score threshold of `by_class`, `by_image`, `confusion` and `kept_calibration`. These
        count the detections past the cap too, unless the cap was chosen.
    by_class, by_image : Counts
        The arrays `tp`, `fp`, `fn`, `precision`, `recall` and `f_beta`, per class and per image.
    confusion : Confusion
        The non-zero cells of the confusion matrix. `matrix()` gives the dense form.
    kept_calibration : Calibration or None
        As `calibration`, for the detections that score at least `score`.
    label_errors : LabelErrors
        The detections that suggest a missing label or a wrong class, as `deteval.audit` finds them.
    slices : tuple of Slice
        The metrics of each group of images or objects; empty without `slice_by` or `slices`.
    warnings : tuple of Finding
        The warnings of the diagnosis. Those about the input are in `result`.
    """

    result: DetectionScores
    iou: float
    background_iou: float
    matches: Matches
    errors: Errors
    lrp: OptimalLrp
    miss_rate: FloatArray
    calibration: Calibration | None
    score: float
    by_class: Counts
    by_image: Counts
    confusion: Confusion
    kept_calibration: Calibration | None
    label_errors: LabelErrors
    slices: tuple[Slice, ...]
    warnings: tuple[Finding, ...]
    _kept: advice.AtScore
    _steps: advice.FirstSteps

    @property
    def map(self) -> float:
        """The mAP at `iou`, from which costs are measured."""
        return defined_mean(self.errors.ap)

    @property
    def overall(self) -> Counts:
        """The counts of all classes at `score`, pooled into one entry."""
        return self.by_class.total()

    @property
    def log_average_miss_rate(self) -> float:
        """The mean of `miss_rate` over the classes that have objects."""
        return defined_mean(self.miss_rate)

    @cached_property
    def summary(self) -> tuple[str, ...]:
        """A few plain sentences on what to fix first."""
        errors, kept, steps, names = self.errors, self._kept, self._steps, self.result.classes.names
        if steps.lacks_detections:
            return (advice.NO_DETECTIONS,)
        on_limit = tuple(advice.on_cap(errors, self.iou))
        return (
            *advice.on_benchmark(self.result),
            *(on_limit if steps.is_limit_first else ()),
            *advice.on_hidden(steps.hidden, names),
            *advice.on_errors(errors, self.iou, self.confusion, kept, steps),
            *(() if steps.is_limit_first else on_limit),
            *advice.on_threshold(
                self.overall, self.score, self.kept_calibration, steps.has_threshold
            ),
            *advice.on_misses(kept, steps.has_threshold),
            *advice.on_classes(errors, self.by_class, names),
            *advice.on_slices(self.slices),
            *(advice.on_labels(self.label_errors) if steps.checks_labels else ()),
        )

    @cached_property
    def worst_images(self) -> NDArray[np.intp]:
        """The indices of the images with errors at `score`, from the most errors to the fewest."""
        errors = self.by_image.fp + self.by_image.fn
        return np.lexsort((self.by_image.tp, -errors))[: np.count_nonzero(errors)]

    def per_class(self) -> list[dict[str, Any]]:
        """List the measures of each class.

        Returns
        -------
        list of dict
            One record per class: its id, name, objects and AP, the counts and ratios at `score`,
            errors and costs by type, LRP and miss rate. Undefined values are None.
        """
        errors, classes = self.errors, self.result.classes
        columns = {
            "id": classes.ids,
            "name": classes.names,
            "objects": self.result.n_objects,
            "AP_at_iou": errors.ap,
            **self.by_class.columns(),
            "errors": records(dict(zip(NAMES, errors.class_counts, strict=True))),
            "costs": records(dict(zip(NAMES, errors.class_costs, strict=True))),
            "lrp": self.lrp.rows(),
            "log_average_miss_rate": self.miss_rate,
        }
        return records(columns)

    def worst_image_rows(self, top: int = 20) -> list[dict[str, Any]]:
        """List the images with the most false positives and false negatives at `score`.

        Parameters
        ----------
        top : int, default 20
            The maximum number of images, 1 or more.

        Returns
        -------
        list of dict
            "image_id", "file_name", "tp", "fp" and "fn" of each image, worst first.
        """
        worst = self.worst_images[: check_count(top, "top")]
        counts = {name: getattr(self.by_image, name)[worst] for name in ("tp", "fp", "fn")}
        rows = records({name: json_counts(values) for name, values in counts.items()})
        return [self._image(image) | row for image, row in zip(worst, rows, strict=True)]

    def label_error_rows(self, top: int = 20) -> list[dict[str, Any]]:
        """List the confident detections that suggest a missing or wrong label.

        Parameters
        ----------
        top : int, default 20
            The maximum number of detections, 1 or more.

        Returns
        -------
        list of dict
            By descending score: "kind" ("unlabelled" or "wrong-class"), "image_id", "file_name",
            "score", "class" and "bbox" (x, y, width, height). "labelled" and "annotation_id" are
            the class and id of the object in doubt, or None.
        """
        truth, detections = self.result.matches.truth, self.result.matches.detections
        names, rows = truth.classes.names, self.label_errors.detection[: check_count(top, "top")]
        return [
            {
                "kind": "unlabelled" if other < 0 else "wrong-class",
                **self._image(detections.image[row]),
                "score": float(detections.score[row]),
                "class": names[detections.label[row]],
                "bbox": json_list(detections.boxes[row]),
                "labelled": None if other < 0 else names[truth.label[other]],
                "annotation_id": None if other < 0 or truth.ids is None else truth.ids.item(other),
            }
            for row, other in zip(rows, self.label_errors.object, strict=False)
        ]

    def to_dict(self, top: int = 20) -> dict[str, Any]:
        """Convert the diagnosis to JSON types, with None for undefined values.

        Parameters
        ----------
        top : int, default 20
            The maximum number of worst images and of label errors, 1 or more.

        Returns
        -------
        dict
            What ``deteval diagnose`` writes as JSON. The keys are listed in docs/diagnose.md.
        """
        return self._document(self._json(top))

    def _json(self, top: int = 20) -> dict[str, Any]:
        costs, labels = self.errors.costs, self.label_errors
        return {
            "protocol": self.result.protocol.to_dict(),
            "summary": list(self.summary),
            "iou": self.iou,
            "background_iou": self.background_iou,
            "mAP_at_iou": json_number(self.map),
            "errors": self.errors.rows(),
            "past_cap": {
                "count": self.errors.past_cap,
                "cost": json_number(self.errors.past_cap_cost),
            },
            "false_positive_cost": json_number(costs["false_positives"]),
            "false_negative_cost": json_number(costs["false_negatives"]),
            "at_score": {"score": self.score, "beta": self.overall.beta, **self.overall.rows()[0]},
            "confusion": self.confusion.to_dict(),
            "lrp": self.lrp.to_dict(),
            "log_average_miss_rate": json_number(self.log_average_miss_rate),
            "calibration": self.calibration and self.calibration.to_dict(),
            "kept_calibration": self.kept_calibration and self.kept_calibration.to_dict(),
            "worst_images": self.worst_image_rows(top),
            "label_errors": {
                "confident": json_number(labels.confident),
                "count": len(labels),
                "top": self.label_error_rows(top),
            },
            "slices": [group.to_dict() for group in self.slices],
            "classes": self.per_class(),
        }

    def __repr__(self) -> str:
        costs = ", ".join(f"{name} {self.errors.costs[name]:.4f}" for name in NAMES)
        return f"<Diagnosis of mAP@{self.iou:g} {self.map:.4f}: {costs}>"

    def _records(self) -> list[dict[str, Any]]:
        return self.per_class()

    def _blocks(self) -> list[Block]:
        return [*self.summary, *details(self)]

    def _image(self, image: Any) -> dict[str, Any]:
        images = self.result.matches.truth.images
        return {"image_id": images.ids[image], "file_name": images.file_names[image]}


def details(diagnosis: Diagnosis, top: int = 5, per_class: bool = False) -> list[Block]:
    """Return all that follows the summary, with an empty line before each section."""
    sections = [
        _errors(diagnosis),
        _measures(diagnosis),
        _confusion(diagnosis, top),
        _slices(diagnosis),
        _worst_images(diagnosis, top),
        _label_errors(diagnosis, top),
        _classes(diagnosis) if per_class else (),
        footer_lines(diagnosis.result),
    ]
    return [block for section in sections if (blocks := list(section)) for block in ("", *blocks)]


def _errors(diagnosis: Diagnosis) -> Iterator[Block]:
    counts, costs, matches = diagnosis.errors.counts, diagnosis.errors.costs, diagnosis.matches
    rows = [
        [TITLES[name], f"{counts[name]:,}", fraction(costs[name]), MEANINGS[name]]
        for name in sorted(NAMES, key=lambda name: -costs[name])
    ]
    if past_cap := diagnosis.errors.past_cap:
        meaning = "objects that only a detection past the limit finds"
        rows.append(
            ["past the limit", f"{past_cap:,}", fraction(diagnosis.errors.past_cap_cost), meaning]
        )
    for label, name, flags in (
        ("all false alarms", "false_positives", matches.false_positive),
        ("all misses", "false_negatives", matches.missed),
    ):
        rows.append([label, f"{flags.sum():,}", fraction(costs[name]), ""])
    yield f"Errors at IoU {diagnosis.iou:g}, at any score"
    yield Table([["type", "count", "cost", ""], *rows], left=(0, 3))
    yield "A cost is the mAP gained by fixing that type alone. Costs do not add up."


def _measures(diagnosis: Diagnosis) -> Iterator[Block]:
    kept, lrp = diagnosis.overall.rows()[0], diagnosis.lrp.means
    tp, fp, fn = (amount(kept[name]) for name in ("tp", "fp", "fn"))
    parts = ", ".join(f"{name.replace('_', ' ')} {fraction(lrp[name])}" for name in list(lrp)[1:])
    calibration = ["n/a", "scores lie outside 0 to 1"]
    if diagnosis.calibration and diagnosis.kept_calibration:
        of_kept = (
            f"{fraction(diagnosis.kept_calibration.ece)} for scores of {diagnosis.score} or more"
        )
        calibration = [fraction(diagnosis.calibration.ece), of_kept]
    rows = [
        ["precision", fraction(kept["precision"]), f"hits {tp}, false alarms {fp}"],
        ["recall", fraction(kept["recall"]), f"misses {fn}"],
        [f"F{diagnosis.overall.beta:g}", fraction(kept["f_beta"]), ""],
        ["oLRP", fraction(lrp["olrp"]), parts],
        ["miss rate", fraction(diagnosis.log_average_miss_rate), "log-average"],
        ["D-ECE", *calibration],
    ]
    kept_rows = [f"At scores of {diagnosis.score} or more", *rows[:3]]
    yield Table([*kept_rows, "", "Over all scores; lower is better", *rows[3:]], (0, 2), False)


def _confusion(diagnosis: Diagnosis, top: int) -> Iterator[Block]:
    confusion = diagnosis.confusion
    if confusion.background <= _MAX_MATRIX_CLASSES:
        names = [*confusion.classes.names, "no match"]
        header = [
            name if len(name) <= _MAX_NAME else f"{name[: _MAX_NAME - 2]}.." for name in names
        ]
        cells = [[f"{count:,}" for count in row] for row in confusion.matrix().tolist()]
        cells[-1][-1] = "-"
        yield f"Confusion at scores of {diagnosis.score} or more; rows are truth"
        rows = [[name, *row] for name, row in zip(names, cells, strict=True)]
        yield Table([["", *header], *rows])
    elif mix_ups := confusion.mix_ups(top):
        rows = [[true, predicted, f"{count:,}"] for true, predicted, count in mix_ups]
        yield f"Commonest mix-ups at scores of {diagnosis.score} or more"
        yield Table([["truth", "taken for", "count"], *rows], left=(0, 1))


def _slices(diagnosis: Diagnosis) -> Iterator[Block]:
    counts, scores = ("images", "objects", "classes"), ("mmAP", "mAP_at_iou", "precision", "recall")
    rows = [
        [
            row["by"], row["value"] or "(none)", *(amount(row[name]) for name in counts),
            *(fraction(row[name]) for name in scores),
        ]
        for row in (group.to_dict() for group in diagnosis.slices)
    ]  # fmt: skip
    header = ["by", "value", *counts, "mmAP", f"mAP@{diagnosis.iou:g}", *scores[2:]]
    if rows:
        yield "Slices"
        yield Table([header, *rows], left=(0, 1))
    if any(group.of == "objects" for group in diagnosis.slices):
        yield "In a slice of objects, the other objects are ignored. Compare such slices by recall."


def _worst_images(diagnosis: Diagnosis, top: int) -> Iterator[Block]:
    rows = [
        [*(amount(row[name]) for name in ("fp", "fn", "tp")), _image(row)]
        for row in diagnosis.worst_image_rows(top)
    ]
    if rows:
        yield f"Worst images ({len(rows):,} of {len(diagnosis.worst_images):,} with errors)"
        yield Table([["false alarms", "misses", "hits", "image"], *rows], left=(3,))


def _label_errors(diagnosis: Diagnosis, top: int) -> Iterator[Block]:
    rows = [
        [
            fraction(row["score"], 3), row["class"], row["labelled"] or "(nothing)",
            " ".join(f"{value:.5g}" for value in row["bbox"]), _image(row),
        ]
        for row in diagnosis.label_error_rows(top)
    ]  # fmt: skip
    if rows:
        yield f"Labels to check ({len(rows):,} of {len(diagnosis.label_errors):,})"
        header = ["score", "detected", "labelled", "x y width height", "image"]
        yield Table([header, *rows], left=(1, 2, 3, 4))


def _classes(diagnosis: Diagnosis) -> Iterator[Block]:
    scores = ("AP_at_iou", "precision", "recall", "f_beta")
    rows = [
        [
            row["name"], amount(row["objects"]), *(fraction(row[name], 3) for name in scores),
            fraction(row["lrp"]["olrp"], 3), fraction(row["log_average_miss_rate"], 3),
            *map(amount, row["errors"].values()),
        ]
        for row in diagnosis.per_class()
    ]  # fmt: skip
    header = [
        "class",
        "objects",
        f"AP@{diagnosis.iou:g}",
        *scores[1:3],
        f"F{diagnosis.overall.beta:g}",
    ]
    header += ["oLRP", "miss rate"]
    yield Table([[*header, "cls", "loc", "cls+loc", "dupe", "bkg", "undet"], *rows])


def _image(row: dict[str, Any]) -> str:
    return str(row["file_name"] or row["image_id"])
