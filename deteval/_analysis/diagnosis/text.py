"""The sections of a diagnosis."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from deteval._analysis.diagnosis.advice import MEANINGS
from deteval._analysis.diagnosis.diagnose import Diagnosis
from deteval._analysis.diagnosis.error_types import NAMES
from deteval._analysis.score_text import footer_lines, with_warnings
from deteval._utils.display import Block, Table
from deteval._utils.text import amount, fraction

_MAX_MATRIX_CLASSES = 10
_MAX_NAME = 10  # characters in a column heading of the matrix


def overview(found: Diagnosis) -> list[Block]:
    warnings = (*found.result.warnings, *found.warnings)
    return with_warnings([*found.summary, *details(found)], warnings)


def details(found: Diagnosis, top: int = 5, per_class: bool = False) -> list[Block]:
    """All that follows the summary, with an empty line before each section."""
    sections = [
        _errors(found),
        _measures(found),
        _confusion(found, top),
        _slices(found),
        _worst_images(found, top),
        _label_errors(found, top),
        _classes(found) if per_class else (),
        footer_lines(found.result),
    ]
    return [block for section in sections if (blocks := list(section)) for block in ("", *blocks)]


def _errors(found: Diagnosis) -> Iterator[Block]:
    counts, costs, matches = found.errors.counts, found.errors.costs, found.matches
    rows = [
        [name, f"{counts[name]:,}", fraction(costs[name]), MEANINGS[name]]
        for name in sorted(NAMES, key=lambda name: -costs[name])
    ]
    if past_cap := found.errors.past_cap:
        meaning = "objects that only a detection past the cap finds"
        rows.append(
            ["past the cap", f"{past_cap:,}", fraction(found.errors.past_cap_cost), meaning]
        )
    totals = {"false_positives": matches.false_positive, "false_negatives": matches.missed}
    for name, flags in totals.items():
        label = f"all {name.replace('_', ' ')}"
        rows.append([label, f"{flags.sum():,}", fraction(costs[name]), ""])
    yield f"Errors at IoU {found.iou:g}, at any score"
    yield Table([["type", "count", "cost", ""], *rows], left=(0, 3))
    yield "A cost is the mAP gained by fixing that type alone. Costs do not add up."


def _measures(found: Diagnosis) -> Iterator[Block]:
    kept, lrp = found.overall.rows()[0], found.lrp.means
    tp, fp, fn = (amount(kept[name]) for name in ("tp", "fp", "fn"))
    parts = ", ".join(f"{name.replace('_', ' ')} {fraction(lrp[name])}" for name in list(lrp)[1:])
    calibration = ["n/a", "scores lie outside 0 to 1"]
    if found.calibration and found.kept_calibration:
        of_kept = f"{fraction(found.kept_calibration.ece)} for scores of {found.score} or more"
        calibration = [fraction(found.calibration.ece), of_kept]
    rows = [
        ["precision", fraction(kept["precision"]), f"{tp} true and {fp} false positives"],
        ["recall", fraction(kept["recall"]), f"{fn} false negatives"],
        [f"F{found.overall.beta:g}", fraction(kept["f_beta"]), ""],
        ["oLRP", fraction(lrp["olrp"]), parts],
        ["miss rate", fraction(found.log_average_miss_rate), "log-average"],
        ["D-ECE", *calibration],
    ]
    kept_rows = [f"At scores of {found.score} or more", *rows[:3]]
    yield Table([*kept_rows, "", "Over all scores; lower is better", *rows[3:]], (0, 2), False)


def _confusion(found: Diagnosis, top: int) -> Iterator[Block]:
    confusion = found.confusion
    if confusion.background <= _MAX_MATRIX_CLASSES:
        names = [*confusion.classes.names, "background"]
        header = [
            name if len(name) <= _MAX_NAME else f"{name[: _MAX_NAME - 2]}.." for name in names
        ]
        cells = [[f"{count:,}" for count in row] for row in confusion.matrix().tolist()]
        cells[-1][-1] = "-"
        yield f"Confusion at scores of {found.score} or more; rows are truth"
        rows = [[name, *row] for name, row in zip(names, cells, strict=True)]
        yield Table([["", *header], *rows])
    elif mix_ups := confusion.mix_ups(top):
        rows = [[true, predicted, f"{count:,}"] for true, predicted, count in mix_ups]
        yield f"Commonest mix-ups at scores of {found.score} or more"
        yield Table([["truth", "taken for", "count"], *rows], left=(0, 1))


def _slices(found: Diagnosis) -> Iterator[Block]:
    counts, scores = ("images", "objects", "classes"), ("mmAP", "mAP_at_iou", "precision", "recall")
    rows = [
        [
            row["by"], row["value"] or "(none)", *(amount(row[name]) for name in counts),
            *(fraction(row[name]) for name in scores),
        ]
        for row in (group.to_dict() for group in found.slices)
    ]  # fmt: skip
    header = ["by", "value", *counts, "mmAP", f"mAP@{found.iou:g}", *scores[2:]]
    if rows:
        yield "Slices"
        yield Table([header, *rows], left=(0, 1))
    if any(group.of == "objects" for group in found.slices):
        yield "In a slice of objects, the other objects are ignored. Compare such slices by recall."


def _worst_images(found: Diagnosis, top: int) -> Iterator[Block]:
    rows = [
        [*(amount(row[name]) for name in ("fp", "fn", "tp")), _image(row)]
        for row in found.worst_image_rows(top)
    ]
    if rows:
        yield f"Worst images ({len(rows):,} of {len(found.worst_images):,} with errors)"
        yield Table([["FP", "FN", "TP", "image"], *rows], left=(3,))


def _label_errors(found: Diagnosis, top: int) -> Iterator[Block]:
    rows = [
        [
            fraction(row["score"], 3), row["class"], row["labelled"] or "(nothing)",
            " ".join(f"{value:.5g}" for value in row["bbox"]), _image(row),
        ]
        for row in found.label_error_rows(top)
    ]  # fmt: skip
    if rows:
        yield f"Likely label errors ({len(rows):,} of {len(found.label_errors):,})"
        header = ["score", "detected", "labelled", "x y width height", "image"]
        yield Table([header, *rows], left=(1, 2, 3, 4))


def _classes(found: Diagnosis) -> Iterator[Block]:
    scores = ("AP_at_iou", "precision", "recall", "f_beta")
    rows = [
        [
            row["name"], amount(row["objects"]), *(fraction(row[name], 3) for name in scores),
            fraction(row["lrp"]["olrp"], 3), fraction(row["log_average_miss_rate"], 3),
            *map(amount, row["errors"].values()),
        ]
        for row in found.per_class()
    ]  # fmt: skip
    header = ["class", "objects", f"AP@{found.iou:g}", *scores[1:3], f"F{found.overall.beta:g}"]
    header += ["oLRP", "miss rate"]
    yield Table([[*header, "cls", "loc", "both", "dupe", "bkg", "missed"], *rows])


def _image(row: dict[str, Any]) -> str:
    return str(row["file_name"] or row["image_id"])
