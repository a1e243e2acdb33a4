"""``deteval diagnose``: sort the errors into types, and show what each costs."""

from __future__ import annotations

import argparse
import textwrap
from collections.abc import Iterator
from typing import Any

from deteval._utils import parallel
from deteval._utils.params import check_count
from deteval.analysis.diagnosis import Diagnosis, diagnose
from deteval.analysis.error_types import NAMES
from deteval.analysis.summary_text import MEANINGS
from deteval.cli.footer import footer_lines
from deteval.cli.options import add_scoring_options, option_files, scoring_keywords
from deteval.cli.output import add_json_option, protect_inputs, write_output
from deteval.cli.terminal import amount, fraction, printable, table
from deteval.evaluation import evaluate

EXAMPLES = """\
  deteval diagnose gt.json dt.json
  deteval diagnose gt.json dt.json --score 0.25 --per-class --plots charts
  deteval diagnose gt.json dt.json --slice-by weather
  deteval diagnose gt.json dt.json --slices cameras.csv --json diagnosis.json"""
_MAX_MATRIX_CLASSES = 10
_MAX_NAME = 10  # characters in a column heading of the matrix


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("gt", metavar="GT", help="the ground truth")
    parser.add_argument("dt", metavar="DT", help="the detections")
    group = parser.add_argument_group("diagnosis", "At IoU 0.5, or else the first of --iou.")
    group.add_argument(
        "--score", type=float, metavar="S",
        help="keep scores of S or more for precision, recall and confusion; default: best F-beta",
    )  # fmt: skip
    group.add_argument("--beta", type=float, default=1.0, metavar="B", help="of F-beta; default: 1")
    group.add_argument("--background-iou", type=float, metavar="T", help="default: 0.1")
    group.add_argument(
        "--confident", type=float, metavar="S",
        help="the least score that may dispute a label; default: the median of true positives",
    )  # fmt: skip
    group.add_argument(
        "--bins", type=int, default=10, metavar="N", help="for calibration; default: 10"
    )
    group.add_argument(
        "--slice-by", action="append", default=[], metavar="FIELD",
        help="score groups of images, by an image field or a column of --slices; may be repeated",
    )  # fmt: skip
    group.add_argument("--slices", metavar="CSV", help="a table of images and their groups")
    output = parser.add_argument_group("output")
    output.add_argument("--per-class", action="store_true", help="add a table of the classes")
    output.add_argument(
        "--top", type=int, metavar="N",
        help="how many images, mix-ups and label errors to list; default: 5, and 20 in JSON",
    )  # fmt: skip
    add_json_option(output)
    output.add_argument(
        "--plots", metavar="DIR", help="draw error costs, confusion and reliability as PNG files"
    )
    add_scoring_options(parser)


def run(arguments: argparse.Namespace) -> int:
    inputs = [arguments.gt, arguments.dt, arguments.slices, *option_files(arguments)]
    protect_inputs(inputs, [arguments.json])
    top = None if arguments.top is None else check_count(arguments.top, "--top")
    result = evaluate(arguments.gt, arguments.dt, **scoring_keywords(arguments))
    names = ("score", "beta", "background_iou", "confident", "bins", "slice_by", "slices", "strict")
    with parallel.using(arguments.threads):
        found = diagnose(result, **{name: getattr(arguments, name) for name in names})
    sections = [
        (line for text in found.summary for line in textwrap.wrap(printable(text), 100)),
        _errors(found),
        _measures(found),
        _confusion(found, top or 5),
        _slices(found),
        _worst_images(found, top or 5),
        _label_errors(found, top or 5),
    ]
    if arguments.per_class:
        sections.append(_classes(found))
    sections.append(footer_lines(result))
    if arguments.plots:
        from deteval.cli.plots import write_diagnosis_plots

        sections.append(iter([write_diagnosis_plots(arguments.plots, found, filter(None, inputs))]))
    lines = [line for section in map(list, sections) if section for line in ("", *section)]
    write_output(arguments.json, lambda: found.to_dict(top or 20), lines[1:])
    return 0


def _errors(found: Diagnosis) -> Iterator[str]:
    counts, costs, matches = found.errors.counts, found.errors.costs, found.matches
    rows = [
        [name, f"{counts[name]:,}", fraction(costs[name]), MEANINGS[name]]
        for name in sorted(NAMES, key=lambda name: -costs[name])
    ]
    totals = {"false_positives": matches.false_positive, "false_negatives": matches.missed}
    for name, flags in totals.items():
        label = f"all {name.replace('_', ' ')}"
        rows.append([label, f"{flags.sum():,}", fraction(costs[name]), ""])
    yield f"Errors at IoU {found.iou:g}, at any score"
    yield from table([["type", "count", "cost", ""], *rows], left=(0, 3))
    yield "A cost is the mAP gained by fixing that type alone. Costs do not add up."


def _measures(found: Diagnosis) -> Iterator[str]:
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
    lines = table(rows, left=(0, 2))
    yield from (f"At scores of {found.score} or more", *lines[:3])
    yield from ("", "Over all scores; lower is better", *lines[3:])


def _confusion(found: Diagnosis, top: int) -> Iterator[str]:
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
        yield from table([["", *header], *rows])
    elif mix_ups := confusion.mix_ups(top):
        rows = [[true, predicted, f"{count:,}"] for true, predicted, count in mix_ups]
        yield f"Commonest mix-ups at scores of {found.score} or more"
        yield from table([["truth", "taken for", "count"], *rows], left=(0, 1))


def _slices(found: Diagnosis) -> Iterator[str]:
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
        yield from ("Slices", *table([header, *rows], left=(0, 1)))


def _worst_images(found: Diagnosis, top: int) -> Iterator[str]:
    rows = [
        [*(amount(row[name]) for name in ("fp", "fn", "tp")), _image(row)]
        for row in found.worst_image_rows(top)
    ]
    if rows:
        yield f"Worst images ({len(rows):,} of {len(found.worst_images):,} with errors)"
        yield from table([["FP", "FN", "TP", "image"], *rows], left=(3,))


def _label_errors(found: Diagnosis, top: int) -> Iterator[str]:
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
        yield from table([header, *rows], left=(1, 2, 3, 4))


def _classes(found: Diagnosis) -> Iterator[str]:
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
    yield from table([[*header, "cls", "loc", "both", "dupe", "bkg", "missed"], *rows])


def _image(row: dict[str, Any]) -> str:
    return str(row["file_name"] or row["image_id"])
