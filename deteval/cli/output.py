"""Where a command's results go: the terminal, `--json` and other files."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from deteval._utils.errors import Finding, InputError
from deteval._utils.outputs import RESULT_JSON, Inputs, Kind, atomic_folder, guard, write_text
from deteval._utils.text import csv_text, indented_json, printable
from deteval._utils.version import JSON_HEADER
from deteval.cli.terminal import print_lines

GATE_STATUS = {"pass": 0, "fail": 1, "inconclusive": 3}


def add_json_and_overwrite(parser: argparse.ArgumentParser | argparse._ArgumentGroup) -> None:
    parser.add_argument(
        "--json", metavar="FILE", help="write the result as JSON; with -, print only that"
    )
    parser.add_argument(
        "--overwrite", action="store_true", help="let outputs replace any file but an input"
    )


def guard_outputs(arguments: argparse.Namespace, inputs: Inputs, **kinds: Kind) -> None:
    """Check, before any work, the output of --json and of the other flags that are named."""
    inputs, kinds = list(inputs), {"json": RESULT_JSON, **kinds}
    targets = {flag: path for flag in kinds if (path := getattr(arguments, flag))}
    paths = [*targets.values(), *filter(None, [getattr(arguments, "out", None)])]
    if len(set(map(os.path.realpath, paths))) < len(paths):
        raise InputError(f"Two outputs go to the same place: {', '.join(paths)}.")
    for flag, path in targets.items():
        if path != "-" or flag == "save":
            guard(path, kinds[flag], inputs, arguments.overwrite)


@contextmanager
def output_folder(folder: str, kinds: Mapping[str, Kind], overwrite: bool) -> Iterator[str]:
    """Give a place for the files of `kinds`, which then appear in the folder all at once."""
    for name, kind in kinds.items():
        guard(os.path.join(folder, name), kind, (), overwrite)
    with atomic_folder(folder) as draft:
        yield draft


def report_written(
    json_target: str | None,
    summary: Mapping[str, Any],
    notes: Sequence[str],
    findings: Iterable[Finding],
    conclusion: str,
) -> None:
    """Say what a command that writes a data set has done."""
    warnings = [finding.to_dict() for finding in findings]
    record = {**JSON_HEADER, **summary, "notes": list(map(str, notes)), "warnings": warnings}
    write_output(json_target, lambda: record, map(printable, [*notes, conclusion]))


def emit(target: str, text: str) -> None:
    """Write to a file or, for "-", to standard output."""
    if target == "-":
        lines = text.removesuffix("\n").replace("\r\n", "\n").removesuffix("\r").split("\n")
        is_terminal = sys.stdout is not None and sys.stdout.isatty()  # a pipe gets the exact text
        print_lines(*(map(printable, lines) if is_terminal else lines))
    else:
        write_text(target, text)


def emit_csv(target: str, rows: list[dict[str, Any]]) -> None:
    """Write records as a table, whose header is their keys."""
    emit(target, csv_text(list(rows[0]) if rows else [], [list(row.values()) for row in rows]))


def write_output(
    json_target: str | None, to_dict: Callable[[], dict[str, Any]], lines: Iterable[str]
) -> None:
    """Write the JSON if it is requested, and print the lines unless the JSON takes their place."""
    if json_target:
        emit(json_target, indented_json(to_dict()) + "\n")
    if json_target != "-" and (text := list(lines)):
        print_lines(*text)
