"""One kind of invalid row, and the two ways to report it: as an error, or as rows left out."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from deteval._data.annotations import Annotations, Detections
from deteval._utils.arrays import BoolArray, FloatArray, is_missing
from deteval._utils.errors import Finding, InputError, suggest
from deteval._utils.text import pluralize


@dataclass(frozen=True, eq=False)
class InvalidRows:
    code: str
    rows: Annotations
    flagged: BoolArray
    describe: Callable[[int], str]  # what is wrong with one row
    advice: str
    total: int | None = None  # the real count, where the flagged rows are only examples

    @property
    def count(self) -> int:
        return int(self.flagged.sum()) if self.total is None else self.total

    def message(self) -> str:
        row = int(self.flagged.argmax())
        others = f" ({pluralize(self.count, self.rows.noun)} in all)" if self.count > 1 else ""
        return f"{self.rows.location(row)}: {self.describe(row)}{others}."

    def to_error(self) -> InputError:
        remedy = suggest(" To leave such rows out, pass {}.", drop_invalid=True)
        return InputError(f"{self.message()} " + self.advice + remedy, self.code)

    def to_finding(self) -> Finding:
        message = f"{self.message()} Left out: {pluralize(self.count, self.rows.noun)}."
        return Finding(self.code, message, self.count)


def invalid_numbers(rows: Annotations) -> Iterator[InvalidRows]:
    """Yield the rows with a box, an area or a score that is absent or not finite."""
    other = ("score", rows.score) if isinstance(rows, Detections) else ("area", rows.areas())
    for name, values in (("bbox", rows.boxes), other):
        if not np.isfinite(values).all():
            table: Any = values.reshape(len(rows), -1)
            code = {"bbox": "missing-bbox", "area": "missing-area", "score": "missing-score"}[name]
            absent, needed = np.all(is_missing(table), axis=1), f"Every {rows.noun} needs one."
            describe = partial(_describe_number, name, values)
            yield InvalidRows(code, rows, absent, describe, needed)
            odd = ~np.isfinite(table).all(axis=1)
            yield InvalidRows(
                "non-finite", rows, odd, describe, "Only finite numbers can be scored."
            )


def _describe_number(name: str, values: FloatArray, row: int) -> str:
    if is_missing(values[row : row + 1]).all():
        return f"there is no {name}"
    return f"the {name} is {values[row].tolist()}".replace("nan", "NaN")


@dataclass(frozen=True)
class FilteredRows(Finding):
    """The warning about saved rows that a benchmark had filtered, which few protocols can score."""

    summary: str = ""  # that of the benchmark's protocol


class InvalidRowsError(Exception):
    """Stops the preparation of shapes at rows that it cannot handle. It never reaches a user."""

    def __init__(self, invalid: InvalidRows) -> None:
        super().__init__(invalid.code)
        self.invalid = invalid


def stop_at(
    rows: Annotations, flagged: BoolArray, code: str, describe: Callable[[int], str], advice: str
) -> None:
    """Raise `InvalidRowsError` if any row is flagged."""
    if flagged.any():
        raise InvalidRowsError(InvalidRows(code, rows, flagged, describe, advice))


@contextmanager
def refusing_invalid_rows() -> Iterator[None]:
    """Turn `InvalidRowsError` into the user's error, for a job that leaves no row out."""
    try:
        yield
    except InvalidRowsError as error:
        message = f"{error.invalid.message()} Correct or remove it."
        raise InputError(message, error.invalid.code) from None
