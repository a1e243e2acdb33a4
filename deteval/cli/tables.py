"""Writes the tables of ``diagnose --tables DIR``."""

from __future__ import annotations

import argparse
import json
import os
from typing import Any

from deteval._analysis.diagnosis.result import Diagnosis
from deteval._analysis.tables import TABLES, Tables
from deteval._utils.outputs import CLASS_TABLE, ROW_TABLE, write_text
from deteval._utils.records import json_list
from deteval._utils.text import csv_text, printable
from deteval.cli.output import output_folder


def write_tables(arguments: argparse.Namespace, diagnosis: Diagnosis) -> str:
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
    """A column that Parquet can hold. Mixed or nested values become text."""
    types = set(map(type, cells)) - {type(None)}
    is_numbers = types <= {int, float} and all(abs(cell) < 2**63 for cell in filter(None, cells))
    if is_numbers or types in ({str}, {bool}):
        return cells
    return [
        cell if cell is None or isinstance(cell, str) else json.dumps(cell, default=str)
        for cell in cells
    ]
