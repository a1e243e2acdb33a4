"""What `diff` returns: the counts and the drift, overall, by class and by image."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from deteval._utils.arrays import json_number
from deteval._utils.display import Block, Table
from deteval._utils.errors import Finding
from deteval._utils.result import Result
from deteval._utils.text import fraction, pluralize

MAX_CLASSES = 10  # that are printed
_MAX_LINES = 5  # of the printed changes of class, and of the worst images
_COLUMNS = {
    "n_a": "A",
    "n_b": "B",
    "n_kept": "kept",
    "n_lost": "lost",
    "n_changed_class": "changed class",
    "n_added": "added",
}
Record = Mapping[str, Any]


@dataclass(frozen=True, eq=False, repr=False)
class Diff(Result):
    """How the boxes of B differ from those of A. Undefined numbers are NaN.

    Attributes
    ----------
    kept : float
        The share of A's boxes that B has too, in the same class.
    added : float
        The share of B's boxes for which A has none in any class.
    mean_iou, min_iou : float
        The overlap of the pairs of one class. For poses it is their OKS.
    mean_shift : tuple of float
        How far the centres of B's boxes lie from their partners' in x and y, in pixels.
    mean_score_change, max_score_change : float
        The mean of B's score minus A's over those pairs, and the largest change either way.
    counts : dict
        ``n_a`` and ``n_b``, the boxes that count; ``n_kept``, ``n_lost`` and ``n_changed_class``,
        which add up to ``n_a``; ``n_added``; and ``n_fell_below`` and ``n_rose_above``, the pairs
        whose score crossed the threshold.
    classes : tuple of dict
        The same for each class, with its ``id`` and ``name``. Those that differ most come first.
    class_changes : tuple of dict
        ``from``, ``to`` and ``count``, the commonest first.
    worst_images : tuple of dict
        As `classes`, for up to 100 images that differ.
    score : float or None
        The lowest score at which a box counts. None if all boxes do.
    iou : float
        The overlap at which two boxes are the same.
    iou_type : str
        The geometry that was compared.
    min_kept : float or None
        The share that `gate` requires.
    notes, warnings : tuple
        How the inputs were read, and what to look at.
    """

    kept: float
    added: float
    mean_iou: float
    min_iou: float
    mean_shift: tuple[float, float]
    mean_score_change: float
    max_score_change: float
    counts: Mapping[str, int]
    classes: tuple[Record, ...]
    class_changes: tuple[Record, ...]
    worst_images: tuple[Record, ...]
    score: float | None
    iou: float
    iou_type: str
    min_kept: float | None
    notes: tuple[str, ...]
    warnings: tuple[Finding, ...]

    @property
    def gate(self) -> Literal["pass", "fail"] | None:
        """Whether `kept` reaches `min_kept`, which an undefined share never does."""
        if self.min_kept is None:
            return None
        return "pass" if self.kept >= self.min_kept else "fail"

    def __repr__(self) -> str:
        return f"<Diff: kept {fraction(self.kept)}, added {fraction(self.added)}>"

    def _blocks(self, max_classes: int | None = MAX_CLASSES) -> Iterator[Block]:
        yield from map(str, self.notes)
        which = (
            "All boxes" if self.score is None else f"Boxes with a score of {self.score:g} or more"
        )
        yield f"{which} count, and are paired at an overlap of {self.iou:g} ({self.iou_type})."
        yield ""
        yield Table(list(self._summary()), left=(0, 2), has_header=False)
        if self.classes:
            yield from ("", _table("class", self.classes[:max_classes]))
        if max_classes and (hidden := len(self.classes[max_classes:])):
            yield f"... and {pluralize(hidden, 'more class', 'more classes')}"
        if changes := self.class_changes[:_MAX_LINES]:
            listed = (f"{one['from']} to {one['to']} ({one['count']:,})" for one in changes)
            yield from ("", f"Commonest changes of class: {', '.join(listed)}")
        if self.worst_images:
            yield from ("", _table("worst images", self.worst_images[:_MAX_LINES]))
        if self.gate:
            required = f"at least {self.min_kept:g} is required"
            yield from ("", f"Gate: {self.gate}. Kept is {fraction(self.kept)}, and {required}.")

    def _summary(self) -> Iterator[list[str]]:
        n = {name.removeprefix("n_"): f"{count:,}" for name, count in self.counts.items()}
        others = f"{n['lost']} lost, {n['changed_class']} changed class"
        yield ["kept", fraction(self.kept), f"{n['kept']} of A's {n['a']} boxes; {others}"]
        yield ["added", fraction(self.added), f"{n['added']} of B's {n['b']} boxes"]
        place = f"lowest {fraction(self.min_iou)}"
        if json_number(self.mean_shift[0]) is not None:
            place += "; mean shift {:+z.2f}, {:+z.2f} pixels".format(*self.mean_shift)
        yield ["mean IoU", fraction(self.mean_iou), place]
        if json_number(self.max_score_change) is not None:
            crossed = f"{n['fell_below']} fell below the threshold, {n['rose_above']} rose above"
            drift = f"mean {self.mean_score_change:+z.4f}; {crossed}"
            yield ["max score change", fraction(self.max_score_change), drift]

    def _json(self) -> dict[str, Any]:
        keys = {
            name: value for name, value in vars(self).items() if name not in ("notes", "warnings")
        }
        return {**_as_json(keys), "gate": self.gate}

    def _records(self) -> Sequence[Record]:
        return self.classes


def _table(title: str, records: Sequence[Record]) -> Table:
    rows = [
        [
            record["name"],
            *(f"{record[key]:,}" for key in _COLUMNS),
            fraction(record["mean_iou"], 3),
            fraction(record["max_score_change"], 3),
        ]
        for record in records
    ]
    return Table([[title, *_COLUMNS.values(), "mean IoU", "max score change"], *rows])


def _as_json(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _as_json(item) for key, item in value.items()}
    if isinstance(value, tuple):
        return list(map(_as_json, value))
    return json_number(value) if isinstance(value, float) else value
