"""The verdicts on a set of requirements, as text, JSON, Markdown and JUnit XML."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any
from xml.etree import ElementTree

from deteval._analysis.comparison import markdown
from deteval._analysis.intervals import Resampling
from deteval._analysis.requirements.judge import Outcome, worst_verdict
from deteval._utils.display import Block, Table
from deteval._utils.errors import Finding
from deteval._utils.result import Result
from deteval._utils.text import fraction, pluralize, printable, span

_OPENINGS = {"pass": "Gate passed", "fail": "Gate failed", "inconclusive": "Gate inconclusive"}
_TEXT_COLUMNS = ("verdict", "metric", "class", "slice", "required", "why")
_USERS_COLUMNS = ("metric", "class", "slice", "why")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Check(Result):
    """The verdicts on a team's requirements, as `deteval.check` returns them.

    Attributes
    ----------
    requirements : tuple of Outcome
        One entry for each requirement, and for each class of one with ``class = "each"``. It has
        the `requirement`, its `measurement`, the `verdict` and, unless it passes, the `reason`.
    resampling : Resampling or None
        The `resamples`, `seed`, `confidence` and `group_by`; None if no interval was needed.
    notes : tuple of str
        What was scored, and how the input was read.
    warnings : tuple of Finding
        The warnings about the input and the resampling.
    """

    requirements: tuple[Outcome, ...]
    resampling: Resampling | None
    notes: tuple[str, ...]
    warnings: tuple[Finding, ...]

    @classmethod
    def _joined(cls, parts: Sequence[Check]) -> Check:
        """Join the verdicts on a detector and on a tracker, in the order of the requirements."""
        first, *others = sorted(parts, key=lambda part: part.resampling is None)
        outcomes = (outcome for part in parts for outcome in part.requirements)
        methods = (f"For tracking: {line}" for part in others for line in part._method())
        return cls(
            requirements=tuple(sorted(outcomes, key=lambda one: one.requirement.number)),
            resampling=first.resampling,
            notes=tuple(dict.fromkeys([*methods, *(n for part in parts for n in part.notes)])),
            warnings=tuple(dict.fromkeys(one for part in parts for one in part.warnings)),
        )

    @property
    def gate(self) -> str:
        """The worst of the verdicts: "fail", then "inconclusive", then "pass"."""
        return worst_verdict(outcome.verdict for outcome in self.requirements)

    @property
    def conclusion(self) -> str:
        """The gate and the number of each verdict, as a sentence."""
        counts = self._counts()
        return (
            f"{_OPENINGS[self.gate]}: of {pluralize(len(self.requirements), 'requirement')}, "
            f"{counts['pass']:,} passed, {counts['fail']:,} failed and "
            f"{counts['inconclusive']:,} could not be decided."
        )

    def __repr__(self) -> str:
        return f"<Check: {self.gate}, {pluralize(len(self.requirements), 'requirement')}>"

    def _counts(self) -> Counter[str]:
        return Counter(outcome.verdict for outcome in self.requirements)

    def _json(self) -> dict[str, Any]:
        settings = self.resampling.to_dict() if self.resampling else {}
        return {"gate": self.gate, "requirements": self._records(), **settings}

    def _records(self) -> list[dict[str, Any]]:
        return [outcome.to_dict() for outcome in self.requirements]

    def _blocks(self) -> Iterator[Block]:
        records = [_cells(outcome) for outcome in self.requirements]
        # As columns, the baseline and the change would make the table too wide for a terminal.
        changes = [{key: one.pop(key) for key in ("baseline", "change")} for one in records]
        header, *body = _rows(records)
        rows: list[Sequence[str]] = [header]
        for row, change, outcome in zip(body, changes, self.requirements, strict=True):
            against = ", ".join(f"{key} {text}" for key, text in change.items() if text)
            rows += [row, *(f"  {line}" for line in (against, outcome.reason) if line)]
        yield Table(rows, left=_text_columns(header))
        yield ""
        yield self.conclusion
        yield from self._method()
        yield from self.notes

    def _table(self, shorten: Callable[[str], str]) -> list[list[str]]:
        """Return the header and the rows of a page's table, without folders in the reasons."""
        return _rows([_cells(one) | {"why": shorten(one.reason)} for one in self.requirements])

    def _method(self) -> Iterator[str]:
        if settings := self.resampling:
            yield (
                f"{settings.level} intervals, from {settings.resamples:,} resamples of "
                f"{settings.units} (seed {settings.seed})."
            )

    def _markdown(self, shorten: Callable[[str], str]) -> str:
        """Return a comment for a pull request. `shorten` removes the folders from a message."""
        records = [_cells(one) | {"why": shorten(one.reason)} for one in self.requirements]
        for record in records:
            for key in filter(record.get, _USERS_COLUMNS):
                record[key] = markdown._code(record[key]).replace("|", r"\|")
        rows = _rows(records)
        paragraphs = [
            f"**{self.conclusion}**",
            markdown._table(rows, _text_columns(rows[0])),
            *markdown._warnings(self.warnings, shorten),
            "<details><summary>How it was measured</summary>",
            *map(markdown._code, [*self._method(), *map(shorten, self.notes)]),
            "</details>",
        ]
        return "\n\n".join(paragraphs) + "\n"

    def _junit(self, shorten: Callable[[str], str]) -> str:
        """Return JUnit XML. What is inconclusive is an error, as CI would let a skip pass."""
        counts, uses = self._counts(), Counter[str]()
        totals = {"tests": counts.total(), "failures": counts["fail"]}
        totals["errors"] = counts["inconclusive"]
        attributes = {"name": "deteval check"} | {key: str(n) for key, n in totals.items()}
        root = ElementTree.Element("testsuites", attributes)
        suite = ElementTree.SubElement(root, "testsuite", attributes)
        for outcome in self.requirements:
            cells = {key: printable(cell) for key, cell in _cells(outcome).items() if cell}
            reason = printable(shorten(outcome.reason))
            name = ", ".join(cells[key] for key in _TEXT_COLUMNS[1:] if key in cells)
            uses[name] += 1
            name += f" ({uses[name]})" if uses[name] > 1 else ""  # CI merges tests of one name
            case = ElementTree.SubElement(suite, "testcase", classname="deteval", name=name)
            if outcome.verdict != "pass":
                tag = "failure" if outcome.verdict == "fail" else "error"
                element = ElementTree.SubElement(case, tag, type=outcome.verdict, message=reason)
                element.text = "\n".join(f"{key}: {cell}" for key, cell in cells.items())
        ElementTree.indent(root)
        body = ElementTree.tostring(root, "unicode")
        return f'<?xml version="1.0" encoding="UTF-8"?>\n{body}\n'


def _rows(records: list[dict[str, str]]) -> list[list[str]]:
    """Return the header and the rows of a table, without the columns that are empty."""
    header = [key for key in records[0] if any(record[key] for record in records)]
    return [header, *([record[key] for key in header] for record in records)]


def _text_columns(header: list[str]) -> list[int]:
    return [at for at, name in enumerate(header) if name in _TEXT_COLUMNS]


def _number(value: float) -> str:
    return f"{value:,}" if isinstance(value, int) else fraction(value)


def _cells(outcome: Outcome) -> dict[str, str]:
    required, measured = outcome.requirement, outcome.measurement
    limits = [
        f"{key} {limit:g}{' by bound' if required.by_bound and key != 'max_drop' else ''}"
        for key, limit in required.limits.items()
    ]
    has_change = not math.isnan(measured.change.low)
    return {
        "verdict": outcome.verdict,
        "metric": required.metric + ("" if required.score is None else f" at {required.score:g}"),
        "class": measured.class_name or "",
        "slice": required.slice or "",
        "required": ", ".join(limits),
        "value": _number(measured.value),
        "interval": span(measured.interval) if required.by_bound else "",
        "baseline": "" if math.isnan(measured.baseline) else _number(measured.baseline),
        "change": span(measured.change, "+.4f") if has_change else "",
    }
