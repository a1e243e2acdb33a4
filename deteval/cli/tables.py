"""Writes the tables of ``diagnose --tables DIR``."""

from __future__ import annotations

import argparse
import json
import os
from collections.abc import Iterable
from typing import Any

from deteval._utils.files import csv_text, write_text
from deteval._utils.records import json_list
from deteval._utils.text import printable
from deteval.analysis.diagnosis import Diagnosis
from deteval.analysis.tables import TABLES, Tables
from deteval.cli.output import paths_in


def write_tables(
    arguments: argparse.Namespace, found: Diagnosis, inputs: Iterable[str | None]
) -> str:
    """Write every table, and return a line that lists the files."""
    paths = paths_in(arguments.tables, "--tables", TABLES, arguments.table_format, inputs)
    tables = Tables(found.result, found.iou, arguments.score, found.background_iou)
    for name, path in paths.items():
        columns = {key: _one_type(json_list(cells)) for key, cells in tables.get(name).items()}
        if path.endswith(".csv"):
            write_text(path, csv_text(list(columns), zip(*columns.values(), strict=True)))
        else:
            from deteval.tabular.arrow import write_parquet

            write_parquet(path, columns, None)
    names = ", ".join(map(os.path.basename, paths.values()))
    return printable(f"Tables in {arguments.tables}: {names}")


def _one_type(cells: list[Any]) -> list[Any]:
    """A column that Parquet can hold. Mixed or nested values become text."""
    types = set(map(type, cells)) - {type(None)}
    is_numbers = types <= {int, float} and all(abs(cell) < 2**63 for cell in filter(None, cells))
    if is_numbers or types in ({str}, {bool}):
        return cells
    return [
        cell if cell is None or isinstance(cell, str) else json.dumps(cell, default=str)
        for cell in cells
    ]
