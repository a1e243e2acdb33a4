"""Read a table of models, whose cells are numbers or paths to deteval's JSON."""

from __future__ import annotations

import math
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from deteval._utils.files import PathLike
from deteval.cost import quantities
from deteval.cost.quantities import COSTS, FLOPS, FPS, LATENCY, MACS, Quantity
from deteval.cost.saved import HEADLINE, SavedResult
from deteval.errors import InputError, short_repr
from deteval.findings import Finding
from deteval.tabular.csv import read_table
from deteval.tabular.numbers import parse_numbers

_NAMES = ("model", "name", "model_name", "method", "detector", "network", "architecture")
_ACCURACY = re.compile(
    r"(coco|box|mask|val|test)?(m{0,2}ap|top\d|acc|(macro|micro)?f1)(val|test|\d|acc|$)"
)
_PROFILES = ("profile", "cost")
# The unit that papers leave out, and the value below which a bare number cannot be meant as it is.
_CUSTOMARY = {"flops": ("g", 1e4), "macs": ("g", 1e4), "parameters": ("m", 1e3),
              "parameter_bytes": ("mb", 1e3)}  # fmt: skip


@dataclass(frozen=True)
class ModelTable:
    names: list[str]
    metric: str
    accuracy: list[float]
    costs: dict[str, list[float]]  # by key, in the order of COSTS; NaN where unknown
    sources: list[Path]  # the JSON files that were read
    findings: list[Finding]


def read_models(path: PathLike, accuracy: str | None) -> ModelTable:
    reader = _Reader(path, accuracy)
    names = reader.names()
    metric, scores = reader.accuracy()
    costs = reader.costs()
    return ModelTable(names, metric, scores, costs, list(reader.results), reader.findings)


def _is_path(cell: str) -> bool:
    return cell.lower().endswith(".json")


def _is_name(cell: str) -> bool:
    return cell[:1].isalpha() and not _is_path(cell)


class _Reader:
    def __init__(self, path: PathLike, wanted: str | None) -> None:
        known = [*_NAMES, *HEADLINE, *_PROFILES, "map", "gflops", "params", wanted or "ap"]
        self.table = read_table(path, known)
        if not len(self.table):
            raise InputError(f"{self.table.name} has a header, but no models under it.")
        self.wanted, self.folder = wanted, Path(path).parent
        self.cells = [self.table.text(column) for column in range(len(self.table.columns))]
        self.results: dict[Path, SavedResult] = {}
        self.findings: list[Finding] = []

    def names(self) -> list[str]:
        """A name that comes again, as for another input size, is numbered."""
        column = self.table.find(*_NAMES)
        if column is None:
            texts = (n for n, cells in enumerate(self.cells) if any(map(_is_name, cells)))
            column = next(texts, None)
        if column is None:
            column = self.table.require(*_NAMES)
        names, seen = [], Counter[str]()
        for row, name in enumerate(self.cells[column]):
            if not name:
                raise InputError(
                    f"{self.table.place(row)} names no model. Add the name, or remove the row; "
                    "units go in the header, as in latency (ms)."
                )
            seen[name] += 1
            names.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
        return names

    def accuracy(self) -> tuple[str, list[float]]:
        """The metric's name, and a fraction for each model."""
        column = self._accuracy_column()
        header, cells = self.table.columns[column], self.cells[column]
        scores = self._as_fractions(column)
        metrics = set()
        for row in (row for row, cell in enumerate(cells) if _is_path(cell)):
            metric, scores[row] = self._result(row, column).metric(self.wanted or header)
            metrics.add(metric)
        if len(metrics) > 1:
            raise InputError(
                f"{self.table.name} mixes {' and '.join(sorted(metrics))}, which cannot be ranked "
                "together. Give detectors and classifiers a table each."
            )
        self._warn_if_mixed(
            [result.scored_under for result in self.results.values()],
            "mixed-protocols", "were scored under different rules or on different data",
        )  # fmt: skip
        return metrics.pop() if metrics else header, scores

    def costs(self) -> dict[str, list[float]]:
        """A number in a cost's own column goes before a profile that is named elsewhere."""
        profiles = self.table.find(*_PROFILES)
        columns, stated = {} if profiles is None else {"profile": profiles}, {}
        for quantity in (*COSTS.values(), MACS, FPS):
            if found := self._cost_column(quantity):
                columns[quantity.key] = found[0]
                stated[quantity.key] = self._amounts(quantity, *found)
        costs: dict[str, list[float]] = {quantity.key: [] for quantity in COSTS.values()}
        for row in range(len(self.table)):
            own = {
                key: values[row] for key, values in stated.items() if not math.isnan(values[row])
            }
            derived = {}
            if MACS.key in own:
                derived[FLOPS.key] = 2 * own[MACS.key]
            if FPS.key in own:
                derived[LATENCY.key] = 1000 / own[FPS.key]
            known = self._profiled(row, columns) | derived | own
            for key, values in costs.items():
                values.append(known.get(key, math.nan))
        self._warn_if_mixed(
            [result.timed_under for result in self.results.values()],
            "mixed-timings", "were timed on different hardware, threads or batch sizes",
        )  # fmt: skip
        return costs

    def _accuracy_column(self) -> int:
        table = self.table
        if self.wanted and (named := table.find(self.wanted)) is not None:
            return named
        columns = [
            column
            for column, key in enumerate(table.keys)
            if key in HEADLINE or _ACCURACY.match(key)
        ]
        if self.wanted:  # then it is a key of the JSON files
            columns = [column for column in columns if any(map(_is_path, self.cells[column]))]
        filled = [column for column in columns if any(self.cells[column])]
        if not filled:
            raise InputError(
                f"{table.name} has no filled column named {self.wanted or 'accuracy, mAP or top1'}"
                f"; its columns are {short_repr(list(table.columns))}. Choose one with --accuracy.",
                "missing-column",
            )
        return self._first_of(filled, "Choose with --accuracy.")

    def _cost_column(self, quantity: Quantity) -> tuple[int, str] | None:
        """The column, and the unit in its header: GFLOPs, Params (M), latency_ms."""
        units = "|".join(quantity.units)
        pattern = re.compile(rf"({units})(?:{quantity.headers})({units})")
        found = {
            column: match[1] or match[2]
            for column, key in enumerate(self.table.keys)
            if (match := pattern.fullmatch(key))
        }
        if not found:
            return None
        column = self._first_of(list(found), "Rename those that are not wanted.")
        return column, found[column]

    def _first_of(self, columns: list[int], advice: str) -> int:
        if len(columns) > 1:
            names = [self.table.columns[column] for column in columns]
            message = f"{self.table.name} has {short_repr(names)}; the first is used. {advice}"
            self.findings.append(Finding("several-columns", message))
        return columns[0]

    def _numbers(self, column: int, words: list[str]) -> list[float]:
        """NaN for paths and empty cells."""

        def whole_table() -> list[str]:
            return [quantities.split_unit(cell)[0] for cells in self.cells for cell in cells]

        words = ["" if _is_path(word) else word for word in words]
        return parse_numbers(words, lambda row: self._place(row, column), whole_table).tolist()

    def _as_fractions(self, column: int) -> list[float]:
        cells = self.cells[column]
        scores = self._numbers(column, cells)
        bare = [row for row, cell in enumerate(cells) if "%" not in cell and scores[row] > 0]
        for row, score in enumerate(scores):
            if score < 0 or score > (100 if "%" not in cells[row] else 1):
                raise InputError(
                    f"{self._place(row, column)} is {short_repr(cells[row])}. "
                    "Write a fraction from 0 to 1, or a percentage."
                )
        marked = "%" in self.table.columns[column]
        if marked or any(scores[row] > 1 for row in bare):
            for row in bare:
                if scores[row] < 1 and not marked:
                    raise InputError(
                        f"{self._place(row, column)} is {short_repr(cells[row])}, but other rows are "
                        "above 1. Write fractions throughout, or put % after the percentages.",
                        "ambiguous-number",
                    )
                scores[row] = round(scores[row] / 100, 15)
        return scores

    def _amounts(self, quantity: Quantity, column: int, header_unit: str) -> list[float]:
        cells = self.cells[column]
        parts = [(cell, "") if _is_path(cell) else quantities.split_unit(cell) for cell in cells]
        numbers = self._numbers(column, [digits for digits, _ in parts])
        units = [unit for _, unit in parts]
        for row, (number, unit) in enumerate(zip(numbers, units, strict=True)):
            if unit not in quantity.units or number <= 0 or math.isinf(number):
                raise InputError(
                    f"{self._place(row, column)} is {short_repr(cells[row])}. Write a number above 0, "
                    f"perhaps with a unit of {quantity.title}, or the path of a profile's JSON."
                )
        bare = [n for n, unit in zip(numbers, units, strict=True) if not unit and n > 0]
        customary, least = _CUSTOMARY.get(quantity.key, ("", 0))
        if not header_unit and bare and max(bare) < least:
            header_unit, header = customary, self.table.columns[column]
            message = (
                f"{self.table.name}: {short_repr(header)} has no unit, and {bare[0]:g} is read as "
                f"{quantity.text(quantity.in_base_unit(bare[0], customary))}. To settle it, name "
                f"the column {short_repr(f'{header} ({customary.upper()})')}."
            )
            self.findings.append(Finding("unit-assumed", message, len(bare)))
        return [
            quantity.in_base_unit(number, unit or header_unit)
            for number, unit in zip(numbers, units, strict=True)
        ]

    def _profiled(self, row: int, columns: dict[str, int]) -> dict[str, float]:
        """The costs in the profiles that a row names; a cost's own column goes first."""
        costs: dict[str, float] = {}
        for key, column in columns.items():
            cell = self.cells[column][row]
            if _is_path(cell) or (cell and key == "profile"):
                found = self._result(row, column).costs()
                costs = found | costs | ({key: found[key]} if key in found else {})
        return costs

    def _result(self, row: int, column: int) -> SavedResult:
        path = self.folder / self.cells[column][row]
        if path not in self.results:
            self.results[path] = SavedResult.read(path, self._place(row, column))
        return self.results[path]

    def _place(self, row: int, column: int) -> str:
        return f"{self.table.place(row)}: {self.table.columns[column]}"

    def _warn_if_mixed(self, conditions: list[Any], code: str, what: str) -> None:
        stated = list(filter(None, conditions))
        if any(condition != stated[0] for condition in stated):
            message = f"The models of {self.table.name} {what}, so their figures may not compare."
            self.findings.append(Finding(code, message))
