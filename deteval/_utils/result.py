"""The base class of every result: it prints, shows in a notebook, and gives a dict and a table."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from deteval._utils.display import Block, as_html, as_lines
from deteval._utils.errors import Finding
from deteval._utils.extras import import_extra
from deteval._utils.version import JSON_HEADER

if TYPE_CHECKING:
    from pandas import DataFrame


class Result(ABC):
    """A subclass has `warnings` and `notes`, and supplies its text, its JSON keys and its rows."""

    if TYPE_CHECKING:  # at run time, a property here would become the default of a dataclass field

        @property
        def warnings(self) -> Sequence[Finding]: ...

        @property
        def notes(self) -> Sequence[str]: ...

    @abstractmethod
    def _blocks(self) -> Iterable[Block]:
        """Return the lines and tables that the command prints, without the warnings."""

    @abstractmethod
    def _json(self) -> dict[str, Any]:
        """Return the keys of the JSON, without the header, the notes and the warnings."""

    @abstractmethod
    def _records(self) -> Sequence[Mapping[str, Any]]:
        """Return the rows of the main table."""

    def to_dict(self) -> dict[str, Any]:
        """Convert the result to JSON types, with None for undefined values.

        Returns
        -------
        dict
            What its command writes with ``--json``. The manual lists the keys with the command.
        """
        return self._document(self._json())

    def to_pandas(self) -> DataFrame:
        """Give the main table of the result as a data frame. It needs pandas.

        Returns
        -------
        pandas.DataFrame
            A row is a class for `Diagnosis`, `Thresholds`, `Comparison` and `Diff`, a model for
            `Leaderboard`, a score for `Intervals` and `Tuning`, a protocol for `Explanation`, a
            requirement for `Check`, and a suspect for `Audit`.
        """
        return as_frame(self._records())

    def __str__(self) -> str:
        return "\n".join(as_lines(self._blocks_with_warnings()))

    def _repr_html_(self) -> str:
        return as_html(self._blocks_with_warnings())

    def _all_warnings(self) -> Sequence[Finding]:
        """Return the warnings to show and store. An analysis may add those about its input."""
        return self.warnings

    def _blocks_with_warnings(self) -> list[Block]:
        """Repeat the warnings after the text, as they may have scrolled away or been filtered."""
        return [*self._blocks(), *(f"warning: {item.message}" for item in self._all_warnings())]

    def _document(self, keys: Mapping[str, Any]) -> dict[str, Any]:
        """Put the header before these JSON keys, and the notes and warnings after them."""
        return {
            **JSON_HEADER,
            **keys,
            "notes": list(map(str, self.notes)),
            "warnings": [finding.to_dict() for finding in self._all_warnings()],
        }


def as_frame(table: Sequence[Mapping[str, Any]] | Mapping[str, Any]) -> DataFrame:
    """Convert records, or columns by name, to a data frame."""
    return import_extra("pandas", "pandas").DataFrame(table, copy=True)
