"""``deteval diagnose``: sort the errors into types, and show what each costs."""

from __future__ import annotations

import argparse
import json
import os
import textwrap
from typing import Any

from deteval._analysis.diagnosis.diagnose import diagnose
from deteval._analysis.diagnosis.result import Diagnosis, details
from deteval._analysis.tables import TABLES, Tables
from deteval._utils import parallel
from deteval._utils.display import LINE_WIDTH, as_lines
from deteval._utils.outputs import CLASS_TABLE, ROW_TABLE, write_text
from deteval._utils.params import check_count
from deteval._utils.records import json_list
from deteval._utils.text import csv_text, printable
from deteval.cli.inputs import add_inputs, complete_inputs, result_of
from deteval.cli.options import add_operating_score, add_scoring_options, option_files
from deteval.cli.output import add_json_and_overwrite, guard_outputs, output_folder, write_output

EXAMPLES = """\
  deteval diagnose gt.json dt.json
  deteval diagnose gt.json dt.json --score 0.25 --per-class --plots charts
  deteval diagnose gt.json dt.json --slice-by weather --slice-by size
  deteval diagnose run.deteval --tables tables
  deteval diagnose gt.json dt.json --slices cameras.csv --json diagnosis.json"""
USUAL = "--score --slice-by --slices --per-class --top --json --plots --tables --iou-type --classes"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_inputs(parser)
    group = parser.add_argument_group("diagnosis", "At IoU 0.5, or else the first of --iou.")
    add_operating_score(group, "for precision, recall and confusion; default: the best F-beta's")
    group.add_argument(
        "--beta",
        type=float,
        default=1.0,
        metavar="B",
        help="the weight of recall in F-beta; default: 1",
    )
    group.add_argument(
        "--background-iou",
        type=float,
        metavar="T",
        help="below this IoU, a false positive is background; default: 0.1",
    )
    group.add_argument(
        "--confident", type=float, metavar="S",
        help="the lowest score at which a detection disputes a label; default: any",
    )  # fmt: skip
    group.add_argument(
        "--bins", type=int, default=10, metavar="N", help="score bins for calibration; default: 10"
    )
    group.add_argument(
        "--slice-by", action="append", default=[], metavar="FIELD",
        help="score groups: by a field of images or objects, a column of --slices, size, area or "
        "aspect; FIELD:10,50 gives the edges of bins; may be repeated",
    )  # fmt: skip
    group.add_argument("--slices", metavar="TABLE", help="a table of images and their groups")
    output = parser.add_argument_group("output")
    output.add_argument("--per-class", action="store_true", help="add a table of the classes")
    output.add_argument(
        "--top", type=int, metavar="N",
        help="how many images, mix-ups and label errors to list; default: 5, and 20 in JSON",
    )  # fmt: skip
    add_json_and_overwrite(output)
    output.add_argument(
        "--plots", metavar="DIR", help="draw error costs, confusion and reliability as PNG files"
    )
    output.add_argument(
        "--tables", metavar="DIR", help="write tables of classes, images, detections and objects"
    )
    output.add_argument(
        "--table-format", choices=("csv", "parquet"), type=str.lower, default="csv",
        help="the format of --tables; default: csv",
    )  # fmt: skip
    add_scoring_options(parser, has_score=True)


def run(arguments: argparse.Namespace) -> int:
    complete_inputs(arguments)
    inputs = [arguments.gt, arguments.dt, arguments.slices, *option_files(arguments)]
    guard_outputs(arguments, inputs)
    top = None if arguments.top is None else check_count(arguments.top, "--top")
    result = result_of(arguments.gt, arguments.dt, arguments)
    names = ("score", "beta", "background_iou", "confident", "bins", "slice_by", "slices", "strict")
    with parallel.using(arguments.threads):
        diagnosis = diagnose(
            result, **{name: getattr(arguments, name) for name in (*names, "accept")}
        )
    lines = [
        line for text in diagnosis.summary for line in textwrap.wrap(printable(text), LINE_WIDTH)
    ]
    lines += as_lines(details(diagnosis, top or 5, arguments.per_class))
    if arguments.plots:
        from deteval.cli.plots import write_diagnosis_plots

        lines += ["", write_diagnosis_plots(arguments.plots, diagnosis, arguments.overwrite)]
    if arguments.tables:
        lines += ["", _write_tables(arguments, diagnosis)]
    write_output(arguments.json, lambda: diagnosis.to_dict(top or 20), lines)
    return 0


def _write_tables(arguments: argparse.Namespace, diagnosis: Diagnosis) -> str:
    """Write every table, and return a line that lists the files."""
    kinds = {
        f"{name}.{arguments.table_format}": CLASS_TABLE if name == "classes" else ROW_TABLE
        for name in TABLES
    }
    tables = Tables(diagnosis.result, diagnosis.iou, arguments.score, diagnosis.background_iou)
    with output_folder(arguments.tables, kinds, arguments.overwrite) as draft:
        for name, file_name in zip(TABLES, kinds, strict=True):
            columns = {key: _one_type(json_list(cells)) for key, cells in tables.get(name).items()}
            path = os.path.join(draft, file_name)
            if path.endswith(".csv"):
                write_text(path, csv_text(list(columns), zip(*columns.values(), strict=True)))
            else:
                from deteval._io.tables.arrow import write_parquet

                write_parquet(path, columns, None)
    return printable(f"Tables in {arguments.tables}: {', '.join(kinds)}")


def _one_type(cells: list[Any]) -> list[Any]:
    """Return a column that Parquet can hold. Mixed or nested values become text."""
    types = set(map(type, cells)) - {type(None)}
    is_numbers = types <= {int, float} and all(abs(cell) < 2**63 for cell in filter(None, cells))
    if is_numbers or types in ({str}, {bool}):
        return cells
    return [
        cell if cell is None or isinstance(cell, str) else json.dumps(cell, default=str)
        for cell in cells
    ]
