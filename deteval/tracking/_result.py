"""What `tracking.evaluate` returns. It holds counts, and derives every ratio from them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from deteval._utils.arrays import FloatArray, IndexArray, as_floats
from deteval._utils.display import Block, Table
from deteval._utils.errors import Finding, InputError
from deteval._utils.params import check_choice
from deteval._utils.result import Result, as_frame
from deteval._utils.text import fraction, pluralize
from deteval.tracking._counts import COUNTS, Counts, total
from deteval.tracking._events import KINDS, Columns
from deteval.tracking._metrics import (
    WHOLE_NUMBERS,
    Metrics,
    costs_of,
    derive,
    mean_over_classes,
    metrics_of,
    per_alpha,
)
from deteval.tracking._scoring import Part

if TYPE_CHECKING:
    from pandas import DataFrame

_PRINTED = ("HOTA", "DetA", "AssA", "MOTA", "IDF1", "IDSW", "Frag", "CLR_FP", "CLR_FN", "GT_Dets")
MAX_ROWS = 25  # of each printed table
Record = Mapping[str, Any]


class Scores(NamedTuple):
    """The parts of a result as columns, with one entry for each sequence and class."""

    sequence: IndexArray
    label: IndexArray
    counts: Counts
    events: Columns  # these two have the column `part`, an index into the arrays above
    spans: Columns

    @classmethod
    def of(cls, parts: Sequence[Part], sequences: Sequence[str], classes: Sequence[str]) -> Self:
        sequence, label = (
            {name: at for at, name in enumerate(one)} for one in (sequences, classes)
        )
        return cls(
            np.array([sequence[part.sequence] for part in parts], np.int32),
            np.array([label[part.class_name] for part in parts], np.int32),
            np.array([part.counts for part in parts], COUNTS),
            _stacked([part.events for part in parts]),
            _stacked([part.spans for part in parts]),
        )


@dataclass(frozen=True, eq=False, repr=False)
class TrackingResult(Result):
    """The scores of a tracker, and the frames in which it lost or changed an identity.

    Metrics have TrackEval's names, and are fractions or counts. As there, 0 / 0 is 0.

    Attributes
    ----------
    protocol : str
        The rules that were applied.
    class_names, sequence_names : tuple of str
        What was scored.
    notes, warnings : tuple
        How the inputs were read, and what to look at.
    """

    protocol: str
    class_names: tuple[str, ...]
    sequence_names: tuple[str, ...]
    notes: tuple[str, ...]
    warnings: tuple[Finding, ...]
    _scores: Scores
    _lengths: Mapping[str, int]  # of the sequences, in frames
    _groups: Mapping[str, Sequence[str]]  # the classes of each

    @cached_property
    def metrics(self) -> Metrics:
        """Every metric, with all sequences and classes pooled."""
        return self.metrics_of()

    @cached_property
    def class_average(self) -> Metrics:
        """The mean of each metric over the classes, such as BDD100K's mHOTA. Counts are added."""
        return mean_over_classes([record["metrics"] for record in self.classes])

    @cached_property
    def classes(self) -> tuple[Record, ...]:
        """The ``name`` and the ``metrics`` of each class."""
        return tuple({"name": name, "metrics": self.metrics_of(name)} for name in self.class_names)

    @cached_property
    def sequences(self) -> tuple[Record, ...]:
        """The ``name`` and the ``metrics`` of each sequence, with its classes pooled."""
        names = self.sequence_names
        return tuple({"name": name, "metrics": self.metrics_of(sequence=name)} for name in names)

    @property
    def costs(self) -> Metrics:
        """The HOTA lost to ``association`` and to ``detection``. With HOTA, they add up to 1.

        Association costs what the same matches would gain if every id were right.
        """
        return costs_of(total(self._scores.counts))

    def metrics_of(self, class_name: str | None = None, sequence: str | None = None) -> Metrics:
        """Give every metric of one class, one sequence, or one class in one sequence.

        Parameters
        ----------
        class_name : str, optional
            A class, or one of BDD100K's groups: HUMAN, VEHICLE or BIKE. By default, all.
        sequence : str, optional
            By default, all.

        Returns
        -------
        dict
            The metrics by name. They come from the summed counts, and are never a mean of scores.
        """
        metrics = metrics_of(
            self._total(class_name, sequence), is_one_sequence=sequence is not None
        )
        return metrics if sequence is None else metrics | {"Frames": self._lengths[sequence]}

    def per_alpha(
        self, class_name: str | None = None, sequence: str | None = None
    ) -> dict[str, FloatArray]:
        """Give HOTA and its parts at the 19 IoU thresholds from 0.05 to 0.95.

        Parameters
        ----------
        class_name, sequence : str, optional
            As for `metrics_of`.

        Returns
        -------
        dict of str to ndarray of shape (19,)
            The curves by name, with ``HOTA_TP``, ``HOTA_FN`` and ``HOTA_FP``.
        """
        return per_alpha(self._total(class_name, sequence))

    def resampled(
        self, metric: str, copies: ArrayLike, class_name: str | None = None
    ) -> FloatArray:
        """Compute a metric as if each sequence were there a given number of times.

        Parameters
        ----------
        metric : str
            A key of `metrics`.
        copies : array-like of shape (..., n_sequences)
            How often each of `sequence_names` counts, as in the resamples of a bootstrap.
        class_name : str, optional
            As for `metrics_of`.

        Returns
        -------
        ndarray of shape (...)
            One value for each row of `copies`. Nothing is matched again.
        """
        check_choice(metric, "metric", list(self.metrics))
        weights, n_sequences = as_floats(copies, "copies"), len(self.sequence_names)
        if weights.shape[-1:] != (n_sequences,) or not (weights >= 0).all():
            needed = f"one number of 0 or more for each of {pluralize(n_sequences, 'sequence')}"
            raise InputError(f"copies must end with an axis of {needed}: got {weights.shape}.")
        parts = self._parts(class_name, None)
        weights = weights[..., self._scores.sequence[parts]]
        return derive(total(self._scores.counts[parts], weights))[metric]

    def to_pandas(
        self, table: Literal["events", "timeline", "sequences", "classes"] = "events"
    ) -> DataFrame:
        """Give one of the result's tables as a data frame. It needs pandas.

        Parameters
        ----------
        table : {"events", "timeline", "sequences", "classes"}, default "events"
            The switches, fragments and transfers; the runs of frames in which a true track has
            one follower or none; or the metrics of each sequence or class.

        Returns
        -------
        pandas.DataFrame
            An event has ``sequence``, ``class``, ``kind``, ``frame``, ``gt_id`` and ``dt_id``, and
            the match before it in ``previous_frame``, ``previous_gt_id`` and ``previous_dt_id``.
            A run has ``sequence``, ``class``, ``gt_id``, ``first_frame``, ``last_frame`` and
            ``dt_id``.
        """
        check_choice(table, "table", ("events", "timeline", "sequences", "classes"))
        if table in ("events", "timeline"):
            return as_frame(self._events() if table == "events" else self._timeline())
        return as_frame([{"name": one["name"], **one["metrics"]} for one in getattr(self, table)])

    def __repr__(self) -> str:
        shown = (f"{name} {fraction(self.metrics[name])}" for name in ("HOTA", "MOTA", "IDF1"))
        return f"<TrackingResult: {', '.join(shown)}>"

    def _parts(self, class_name: str | None, sequence: str | None) -> NDArray[np.bool_]:
        """Flag the counts of a class or a group, in a sequence."""
        chosen = np.ones(len(self._scores.counts), bool)
        if class_name is not None:
            check_choice(str(class_name), "class", (*self.class_names, *self._groups))
            members = self._groups.get(class_name, [str(class_name)])
            chosen &= np.array([name in members for name in self.class_names])[self._scores.label]
        if sequence is not None:
            check_choice(sequence, "sequence", self.sequence_names)
            chosen &= self._scores.sequence == self.sequence_names.index(sequence)
        return chosen

    def _total(self, class_name: str | None, sequence: str | None) -> Counts:
        return total(self._scores.counts[self._parts(class_name, sequence)])

    def _named(self, table: Columns) -> Columns:
        """Replace the column `part` by the names of the sequence and the class."""
        columns, scores = dict(table), self._scores
        part = columns.pop("part")
        return {
            "sequence": np.array(self.sequence_names, object)[scores.sequence[part]],
            "class": np.array(self.class_names, object)[scores.label[part]],
            **columns,
        }

    def _events(self) -> Columns:
        events = self._scores.events
        order = np.lexsort((events["frame"], self._scores.sequence[events["part"]]))
        columns = self._named({name: column[order] for name, column in events.items()})
        return columns | {"kind": np.array(KINDS, object)[columns["kind"]]}

    def _timeline(self) -> Columns:
        columns = self._named(self._scores.spans)
        columns["dt_id"] = columns["dt_id"].astype(object)
        columns["dt_id"][~columns.pop("is_matched")] = None
        return columns

    def _event_counts(self) -> dict[str, int]:
        counts = np.bincount(self._scores.events["kind"], minlength=len(KINDS))
        return dict(zip(KINDS, counts.tolist(), strict=True))

    def _group_records(self) -> list[Record]:
        return [{"name": name, "metrics": self.metrics_of(name)} for name in self._groups]

    def _blocks(self, max_rows: int | None = MAX_ROWS) -> Iterator[Block]:
        yield from map(str, self.notes)
        overall = {"name": "all", "metrics": self.metrics}
        if len(self.class_names) > 1:
            mean = {"name": "mean of classes", "metrics": self.class_average}
            yield from _table("class", self.classes, [*self._group_records(), mean], max_rows)
        sequences = self.sequences if len(self.sequence_names) > 1 else ()
        yield from _table("sequence", sequences, [overall], max_rows)
        costs, events = self.costs, self._event_counts()
        yield ""
        yield (
            f"Association costs {fraction(costs['association'])} of HOTA, and detection "
            f"{fraction(costs['detection'])}: with every id right, these boxes would score "
            f"{fraction(1 - costs['detection'])}."
        )
        switches = pluralize(events["switch"], "switch", "switches")
        others = (pluralize(events[kind], kind) for kind in ("fragment", "transfer"))
        yield f"Events: {switches}, {' and '.join(others)}."

    def _json(self) -> dict[str, Any]:
        return {
            "protocol": self.protocol,
            "metrics": self.metrics,
            "class_average": self.class_average,
            "costs": self.costs,
            "events": self._event_counts(),
            "per_alpha": {name: curve.tolist() for name, curve in self.per_alpha().items()},
            "classes": list(self.classes),
            "class_groups": self._group_records(),
            "sequences": list(self.sequences),
        }

    def _records(self) -> Sequence[Record]:
        events = self._events()
        rows = zip(*(column.tolist() for column in events.values()), strict=True)
        return [dict(zip(events, row, strict=True)) for row in rows]


def _table(
    title: str, records: Sequence[Record], totals: Sequence[Record], max_rows: int | None
) -> Iterator[Block]:
    """Lay out some records and their totals. Of too many, those with the most objects are kept."""

    def cells(record: Record) -> list[str]:
        values = ((name, record["metrics"][name]) for name in _PRINTED)
        return [
            record["name"],
            *(f"{x:,}" if n in WHOLE_NUMBERS else fraction(x) for n, x in values),
        ]

    rows: list[Sequence[str]] = list(map(cells, records))
    if max_rows and len(rows) > max_rows:
        largest = sorted(records, key=lambda record: -record["metrics"]["GT_Dets"])[:max_rows]
        rows = [*map(cells, largest), f"... and {len(rows) - max_rows:,} more"]
    yield from ("", Table([[title, *_PRINTED], *rows, *map(cells, totals)]))


def _stacked(tables: Sequence[Columns]) -> Columns:
    columns = {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}
    lengths = [len(table["gt_id"]) for table in tables]
    return {"part": np.repeat(np.arange(len(tables)), lengths), **columns}
