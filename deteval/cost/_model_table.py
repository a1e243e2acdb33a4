"""Read a CSV table of models, whose cells are numbers or paths to deteval's results."""

from __future__ import annotations

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import combinations
from pathlib import Path
from typing import Any, NamedTuple

from deteval._analysis.comparable import checked_model
from deteval._detection.saving import load_scores
from deteval._detection.scores import DetectionScores
from deteval._io.tables.csv import read_table
from deteval._io.tables.header import column_key
from deteval._io.tables.numbers import parse_numbers
from deteval._utils.decoding import parse_json, read_text
from deteval._utils.errors import Accept, Finding, InputError, short_repr, suggest
from deteval._utils.files import PathLike, is_saved_result
from deteval._utils.text import pluralize
from deteval._utils.version import JSON_SCHEMA
from deteval.cost._quantities import (
    COSTS,
    FLOPS,
    FPS,
    LATENCY,
    MACS,
    Quantity,
    lower_bounds,
    split_unit,
)

SAVED_SUFFIX = ".deteval"
_NAMES = ("model", "name", "model_name", "method", "detector", "network", "architecture")
_ACCURACY = re.compile(
    r"(coco|box|mask|val|test)?(m{0,2}ap|top\d|acc|(macro|micro)?f1)(val|test|\d|acc|$)"
)
_PROFILES = ("profile", "cost")
_CLASSES = ("classes", "class_names", "num_classes", "n_classes")
# Papers often omit the unit. For each cost: the customary unit, and the value below which a column
# without a unit is assumed to be in it.
_CUSTOMARY = {"flops": ("g", 1e4), "macs": ("g", 1e4), "parameters": ("m", 1e3),
              "parameter_bytes": ("mb", 1e3)}  # fmt: skip
# Column names that select a result's main metric: mmAP for a detector, accuracy for a classifier.
_MAIN_METRICS = ("accuracy", "acc", "score", "eval", "classify", "map", "map5095", "map05095")


def numbered(names: Iterable[str]) -> list[str]:
    """Number the names that are repeated, as they are for one model at two input sizes."""
    distinct: dict[str, None] = {}
    uses = Counter[str]()
    for name in names:
        unused = name
        while unused in distinct:
            uses[name] += 1
            unused = f"{name} ({uses[name] + 1})"
        distinct[unused] = None
    return list(distinct)


def _is_accuracy(key: str) -> bool:
    return key in _MAIN_METRICS or bool(_ACCURACY.match(key))


class _ScoredClasses(NamedTuple):
    """The classes that a model's accuracy is a mean of, as far as they are stated."""

    n_classes: int
    names: frozenset[str] = frozenset()
    objects_by_id: frozenset[tuple[str, float]] = frozenset()

    @classmethod
    def parse(cls, cell: str) -> _ScoredClasses:
        """Read a cell that holds the number of classes, or a list of their names."""
        if number := re.fullmatch(r"(\d{1,3}(?:,\d{3})+|\d{1,9})(?:\.0+| classe?s?)?", cell):
            return cls(int(number[1].replace(",", "")))
        names = {name.strip(" []'\"").casefold() for name in re.split("[,;|]", cell)}
        names -= {"", "-", "n/a", "all"}  # these do not say which
        return cls(len(names), frozenset(names))

    def differs_from(self, other: _ScoredClasses) -> bool:
        """Whether the classes differ. The same labels under other names are the same classes."""
        if self.objects_by_id and self.objects_by_id == other.objects_by_id:
            return False
        are_named = bool(self.names and other.names)
        return self.n_classes != other.n_classes or (are_named and self.names != other.names)


class ModelTable:
    """The names, accuracy and costs of the models in a table, with NaN for what is unknown.

    `accuracy` names the column or metric to read. By default it is detected from the header.
    """

    def __init__(self, path: PathLike, accuracy: str | None, accept: Accept = None) -> None:
        known = [*_NAMES, *_MAIN_METRICS, *_PROFILES, "gflops", "params", accuracy or "ap"]
        self.table = read_table(path, known)
        if not len(self.table):
            raise InputError(f"{self.table.name} has a header, but no models under it.")
        self.requested, self.folder, self.accept = accuracy, Path(path).parent, accept
        self.cells = [self.table.text(column) for column in range(len(self.table.columns))]
        self.results: dict[Path, _ResultFile] = {}
        self.saved: dict[str, DetectionScores] = {}  # by the name of the model
        self.findings: list[Finding] = []
        # For each cost's key, the rows whose profile has only a lower bound of it.
        self.lower_bounds: dict[str, set[int]] = defaultdict(set)
        self.names = self._read_names()
        self.metric, self.accuracy = self._read_accuracy()
        self.costs = self._read_costs()

    def _is_path(self, cell: str) -> bool:
        """Whether a cell names a JSON file or a saved result, which may have any extension."""
        return cell.lower().endswith((".json", SAVED_SUFFIX)) or (
            bool(cell) and is_saved_result(str(self.folder / cell))
        )

    def _is_name(self, cell: str) -> bool:
        return cell[:1].isalpha() and not self._is_path(cell)

    def _read_names(self) -> list[str]:
        column = self.table.find(*_NAMES)
        if column is None:
            texts = [n for n, cells in enumerate(self.cells) if any(map(self._is_name, cells))]
            column = texts[0] if texts else self.table.require(*_NAMES)
        for row, name in enumerate(self.cells[column]):
            if not name:
                raise InputError(
                    f"{self.table.location(row)} names no model. Add the name, or remove the row; "
                    "units go in the header, as in latency (ms)."
                )
        return numbered(self.cells[column])

    def _read_accuracy(self) -> tuple[str, list[float]]:
        """Return the name of the metric, and each model's value as a fraction."""
        column = self._accuracy_column()
        header, cells = self.table.columns[column], self.cells[column]
        scores = self._as_fractions(column)
        metrics = set()
        for row in (row for row, cell in enumerate(cells) if self._is_path(cell)):
            result = self._result(row, column)
            metric, scores[row] = metric_of(
                result.document, self.requested or header, result.origin
            )
            if result.saved is not None:
                self.saved[self.names[row]] = checked_model(
                    result.saved, result.origin, self.accept
                )
            metrics.add(metric)
        if len(metrics) > 1:
            raise InputError(
                f"{self.table.name} mixes {' and '.join(sorted(metrics))}, which cannot be ranked "
                "together. Give detectors and classifiers a table each."
            )
        self._require_same_classes(column, scores)
        self._warn_if_mixed(
            [result.evaluation_conditions for result in self.results.values()],
            "mixed-protocols", "were scored under different rules or on different data",
        )  # fmt: skip
        return metrics.pop() if metrics else header, scores

    def _require_same_classes(self, column: int, scores: list[float]) -> None:
        """Refuse scores of different classes, going by each JSON file or a column of classes."""
        listed = self.table.find(*_CLASSES)
        stated: dict[_ScoredClasses, str] = {}  # each set of classes, with its first model
        for row, cell in enumerate(self.cells[column]):
            classes = self._result(row, column).classes if self._is_path(cell) else None
            if classes is None and listed is not None:
                classes = _ScoredClasses.parse(self.cells[listed][row])
            if classes is not None and classes.n_classes and not math.isnan(scores[row]):
                stated.setdefault(classes, self.names[row])
        for first, other in combinations(stated, 2):
            if first.differs_from(other):
                unshared = sorted(first.names ^ other.names) if first.names and other.names else []
                raise InputError(
                    f"{self.table.name}: {short_repr(stated[first])} was scored on "
                    f"{pluralize(first.n_classes, 'class', 'classes')} and "
                    f"{short_repr(stated[other])} on {other.n_classes:,}"
                    + (f", and only one of them on {short_repr(unshared)}" if unshared else "")
                    + ". Their scores cannot be ranked together. Score every model on the same "
                    "ground truth and classes, or give each set of classes its own table.",
                    "not-comparable",
                )

    def _read_costs(self) -> dict[str, list[float]]:
        """Return the values of each cost, by its key and in the order of `COSTS`.

        A number in the cost's column takes precedence over one derived from MACs or FPS, which
        takes precedence over a profile.
        """
        profiles = self.table.find(*_PROFILES)
        columns, stated = {} if profiles is None else {"profile": profiles}, {}
        for quantity in (*COSTS.values(), MACS, FPS):
            if located := self._cost_column(quantity):
                columns[quantity.key] = located[0]
                stated[quantity.key] = self._amounts(quantity, *located)
        costs: dict[str, list[float]] = {quantity.key: [] for quantity in COSTS.values()}
        for row in range(len(self.table)):
            numbers = {key: values[row] for key, values in stated.items() if values[row] > 0}
            if MACS.key in numbers:
                numbers.setdefault(FLOPS.key, 2 * numbers[MACS.key])
            if FPS.key in numbers:
                numbers.setdefault(LATENCY.key, 1000 / numbers[FPS.key])
            known = self._profiled(row, columns) | numbers
            for key, values in costs.items():
                values.append(known.get(key, math.nan))
        self._warn_if_mixed(
            [result.timing_conditions for result in self.results.values()],
            "mixed-timings", "were timed on different hardware, threads or batch sizes",
        )  # fmt: skip
        return costs

    def _accuracy_column(self) -> int:
        table = self.table
        if self.requested and (named := table.find(self.requested)) is not None:
            return named
        columns = [column for column, key in enumerate(table.keys) if _is_accuracy(key)]
        if self.requested:  # no column has this name, so it must be a metric of the JSON files
            columns = [column for column in columns if any(map(self._is_path, self.cells[column]))]
        filled = [column for column in columns if any(self.cells[column])]
        if not filled:
            name = self.requested or "accuracy, mAP or top1"
            raise InputError(
                f"{table.name} has no filled column named {name}; its columns are "
                f"{short_repr(list(table.columns))}. " + suggest("Choose one with {}.", "accuracy"),
                "missing-column",
            )
        return self._first_of(filled, suggest("Choose with {}.", "accuracy"))

    def _cost_column(self, quantity: Quantity) -> tuple[int, str] | None:
        """Return the column and the unit in its header, as in GFLOPs, Params (M) or latency_ms."""
        units = "|".join(quantity.units)
        pattern = re.compile(rf"({units})(?:{quantity.header_pattern})({units})")
        unit_by_column = {
            column: match[1] or match[2]
            for column, key in enumerate(self.table.keys)
            if (match := pattern.fullmatch(key))
        }
        if not unit_by_column:
            return None
        column = self._first_of(list(unit_by_column), "Rename those that are not wanted.")
        return column, unit_by_column[column]

    def _first_of(self, columns: list[int], advice: str) -> int:
        """Return the first of the columns, with a warning if there are several."""
        if len(columns) > 1:
            names = [self.table.columns[column] for column in columns]
            message = f"{self.table.name} has {short_repr(names)}; the first is used. " + advice
            self.findings.append(Finding("several-columns", message))
        return columns[0]

    def _numbers(self, column: int, words: list[str]) -> list[float]:
        """Parse the cells of a column. Paths and empty cells give NaN."""

        def whole_table() -> list[str]:
            return [split_unit(cell)[0] for cells in self.cells for cell in cells]

        words = ["" if self._is_path(word) else word for word in words]
        return parse_numbers(words, lambda row: self._location(row, column), whole_table).tolist()

    def _as_fractions(self, column: int) -> list[float]:
        """Read a column of fractions or percentages as fractions."""
        cells = self.cells[column]
        scores = self._numbers(column, cells)
        unitless = [row for row, cell in enumerate(cells) if "%" not in cell and scores[row] > 0]
        for row, score in enumerate(scores):
            if score < 0 or score > (100 if "%" not in cells[row] else 1):
                raise InputError(
                    f"{self._quoted(row, column)}. Write a fraction from 0 to 1, or a percentage."
                )
        percent_in_header = "%" in self.table.columns[column]
        if percent_in_header or any(scores[row] > 1 for row in unitless):
            for row in unitless:
                if scores[row] < 1 and not percent_in_header:
                    raise InputError(
                        f"{self._quoted(row, column)}, but other rows are above 1. "
                        "Write fractions throughout, or put % after the percentages.",
                        "ambiguous-number",
                    )
                scores[row] = round(scores[row] / 100, 15)
        return scores

    def _amounts(self, quantity: Quantity, column: int, header_unit: str) -> list[float]:
        """Read a column of costs in their base unit. A unit in a cell overrides the header."""
        cells = self.cells[column]
        parts = [(cell, "") if self._is_path(cell) else split_unit(cell) for cell in cells]
        numbers = self._numbers(column, [digits for digits, _ in parts])
        units = [unit for _, unit in parts]
        for row, (number, unit) in enumerate(zip(numbers, units, strict=True)):
            if unit not in quantity.units or number <= 0 or math.isinf(number):
                raise InputError(
                    f"{self._quoted(row, column)}. Write a number above 0, perhaps with a unit of "
                    f"{quantity.title}, or the path of a profile's JSON."
                )
        unitless = [n for n, unit in zip(numbers, units, strict=True) if not unit and n > 0]
        customary, limit = _CUSTOMARY.get(quantity.key, ("", 0))
        if not header_unit and unitless and max(unitless) < limit:
            header_unit, header = customary, self.table.columns[column]
            message = (
                f"{self.table.name}: {short_repr(header)} has no unit, and {unitless[0]:g} is read "
                f"as {quantity.text(quantity.in_base_unit(unitless[0], customary))}. To settle it, "
                f"name the column {short_repr(f'{header} ({customary.upper()})')}."
            )
            self.findings.append(Finding("unit-assumed", message, len(unitless)))
        return [
            quantity.in_base_unit(number, unit or header_unit)
            for number, unit in zip(numbers, units, strict=True)
        ]

    def _profiled(self, row: int, columns: dict[str, int]) -> dict[str, float]:
        """Return the costs from the profiles in a row, preferring one in the cost's own column."""
        costs: dict[str, float] = {}
        for key, column in columns.items():
            cell = self.cells[column][row]
            if self._is_path(cell) or (cell and key == "profile"):
                profile = self._result(row, column)
                measured = profile.costs()
                for incomplete in profile.lower_bounds:
                    self.lower_bounds[incomplete].add(row)
                costs = measured | costs | ({key: measured[key]} if key in measured else {})
        return costs

    def _result(self, row: int, column: int) -> _ResultFile:
        path = self.folder / self.cells[column][row]
        if path not in self.results:
            self.results[path] = _ResultFile(path, self._location(row, column))
        return self.results[path]

    def _location(self, row: int, column: int) -> str:
        return f"{self.table.location(row)}: {self.table.columns[column]}"

    def _quoted(self, row: int, column: int) -> str:
        """Start a sentence that says where a cell is and what it holds."""
        return f"{self._location(row, column)} is {short_repr(self.cells[column][row])}"

    def _warn_if_mixed(self, conditions: list[Any], code: str, what: str) -> None:
        stated = list(filter(None, conditions))
        if any(condition != stated[0] for condition in stated):
            message = f"The models of {self.table.name} {what}, so their figures may not compare."
            self.findings.append(Finding(code, message))


class _ResultFile:
    """A JSON file or a saved result. `location` describes the cell that names it, for messages."""

    def __init__(self, path: Path, location: str) -> None:
        self.origin = f"{location}: {path}"
        self.saved = load_scores(str(path)) if is_saved_result(str(path)) else None
        self.document = self.saved.to_dict() if self.saved else self._read_json(path, location)

    def _read_json(self, path: Path, location: str) -> dict[str, Any]:
        try:
            text = read_text(path)
        except InputError as error:
            message = f"{location}: " + error.message + " Paths start at the table's folder."
            raise InputError(message) from error
        document = parse_json(text, self.origin)
        if not isinstance(document, dict) or document.get("schema", JSON_SCHEMA) != JSON_SCHEMA:
            raise InputError(
                f"{self.origin} is not a result in schema {JSON_SCHEMA}. "
                "Use the JSON that deteval eval, classify or profile writes."
            )
        return document

    def costs(self) -> dict[str, float]:
        """Return the costs that the profile has in full. FLOPs are per frame, as in papers."""
        if FLOPS.key not in self.document:
            raise InputError(f"{self.origin} has no costs. Name the JSON of deteval profile here.")
        costs = {cost.key: _number(self.document.get(cost.key)) for cost in COSTS.values()}
        costs[FLOPS.key] /= max(1, _number(self.document.get("frames")))
        unknown = self.lower_bounds
        return {key: value for key, value in costs.items() if value > 0 and key not in unknown}

    @property
    def classes(self) -> _ScoredClasses | None:
        """The classes that have objects, or for a classifier samples; None if none is listed."""
        listed = self.document.get("classes")
        scored = [
            (row, size)
            for row in (listed if isinstance(listed, list) else ())
            if isinstance(row, dict)
            and (size := _number(row.get("objects", row.get("samples")))) > 0
        ]
        names = frozenset(str(row["name"]).casefold() for row, _ in scored if "name" in row)
        objects = frozenset((str(row["id"]), size) for row, size in scored if "id" in row)
        return _ScoredClasses(len(scored), names, objects) if scored else None

    @property
    def lower_bounds(self) -> set[str]:
        stored = self.document.get("warnings")
        entries = stored if isinstance(stored, list) else []
        return lower_bounds(str(entry.get("code")) for entry in entries if isinstance(entry, dict))

    @property
    def evaluation_conditions(self) -> list[Any]:
        keys = ("protocol", "images", "samples")
        return [self.document[key] for key in keys if key in self.document]

    @property
    def timing_conditions(self) -> list[Any]:
        timing, frames = _section(self.document, "timing"), self.document.get("frames")
        return [timing.get("hardware"), timing.get("threads"), frames] if timing else []


def metric_of(document: dict[str, Any], requested: str, origin: str) -> tuple[str, float]:
    """Return the name that a result's JSON uses for the requested metric, and its value."""
    metrics = {"mmAP": document["mmAP"]} if "mmAP" in document else {}
    metrics |= _section(document, "metrics")
    metrics |= {f"mAP@{iou}": value for iou, value in _section(document, "mAP").items()}
    names = {_metric_key(name): name for name in metrics}
    fallbacks = ["mmap", "accuracy"] if column_key(requested) in _MAIN_METRICS else []
    for key in (_metric_key(requested), *fallbacks):
        if key in names:
            return names[key], _number(metrics[names[key]])
    advice = "Name the JSON of deteval eval or classify here."
    if metrics:
        advice = suggest("Choose with {} from ", "accuracy") + ", ".join(metrics) + "."
    raise InputError(f"{origin} has no {short_repr(requested)}. " + advice)


def _section(document: dict[str, Any], key: str) -> dict[str, Any]:
    part = document.get(key)
    return part if isinstance(part, dict) else {}


def _metric_key(name: str) -> str:
    """Normalise a metric name, so that mAP@0.50, mAP@.5 and map50 are equal."""
    return column_key(re.sub(r"0?\.(\d\d?)$", lambda iou: iou[1].ljust(2, "0"), name))


def _number(value: object) -> float:
    return float(value) if isinstance(value, int | float) and abs(value) < 1e300 else math.nan
