"""The output of the commands with a table of classes: `classify`, `panoptic` and `semantic`."""

from __future__ import annotations

import argparse
from collections.abc import Iterable

from deteval._data.label_maps.result import SegmentationResult, cell
from deteval._utils.display import Table, as_lines
from deteval.cli.options import add_running_options
from deteval.cli.output import add_json_and_overwrite, emit_csv, write_output


def add_output_options(parser: argparse.ArgumentParser) -> argparse._ArgumentGroup:
    output = parser.add_argument_group("output")
    output.add_argument("--per-class", action="store_true", help="add a table of the classes")
    add_json_and_overwrite(output)
    output.add_argument("--csv", metavar="FILE", help="write the table of classes; - prints it")
    add_running_options(parser)
    return output


def print_result(
    result: SegmentationResult, arguments: argparse.Namespace, key: str, more: Iterable[str] = ()
) -> int:
    """Write the outputs. The printed table leaves out the classes whose `key` is undefined."""
    lines, classes = list(as_lines(result._blocks())), result.per_class()
    if arguments.per_class and classes:
        rows = [list(map(cell, row.values())) for row in classes if row[key] is not None]
        lines += ["", *as_lines([Table([list(classes[0]), *rows], (1,))])]
        if absent := len(classes) - len(rows):
            lines.append(f"{absent:,} more are in neither side, and are left out of the means.")
    if arguments.csv:
        emit_csv(arguments.csv, classes)
    write_output(arguments.json, result.to_dict, [] if arguments.csv == "-" else [*lines, *more])
    return 0
