"""One kind of invalid row, and how it is put to the user: refused, or left out and counted."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from deteval._utils.arrays import BoolArray
from deteval.data.annotations import Annotations
from deteval.errors import InputError, pluralize
from deteval.findings import Finding


@dataclass(frozen=True, eq=False)
class InvalidRows:
    code: str
    rows: Annotations
    flagged: BoolArray
    describe: Callable[[int], str]  # what is wrong with one row
    advice: str
    total: int | None = None  # where the flagged rows only stand for others, the number of those

    @property
    def count(self) -> int:
        return int(self.flagged.sum()) if self.total is None else self.total

    def message(self) -> str:
        row = int(self.flagged.argmax())
        others = f" ({pluralize(self.count, self.rows.noun)} in all)" if self.count > 1 else ""
        return f"{self.rows.place(row)}: {self.describe(row)}{others}."

    def refusal(self) -> InputError:
        return InputError(
            f"{self.message()} {self.advice} To leave such rows out, pass --drop-invalid "
            "(drop_invalid=True).",
            self.code,
        )

    def left_out(self) -> Finding:
        message = f"{self.message()} Left out: {pluralize(self.count, self.rows.noun)}."
        return Finding(self.code, message, self.count)


class FaultyShapesError(Exception):
    """Stops the building of shapes at rows that it cannot go on with. It never reaches a user."""

    def __init__(self, fault: InvalidRows) -> None:
        super().__init__(fault.code)
        self.fault = fault
