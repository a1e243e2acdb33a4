"""The result of scoring a classifier."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from deteval._data import Id
from deteval._utils.arrays import FloatArray, json_number
from deteval._utils.display import Block, Table
from deteval._utils.errors import Finding, InputError
from deteval._utils.records import json_fields, records
from deteval._utils.result import Result
from deteval._utils.text import fraction, pluralize
from deteval.classification._counts import Counts, Normalise, Tally, normalised
from deteval.classification._ranked import ScoreCurve, class_score_curve
from deteval.classification._samples import MAX_MATRIX_CLASSES, Samples, class_index

_MAX_PRINTED_CLASSES = 12  # a wider confusion matrix does not fit a terminal


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ClassificationResult(Result):
    """The metrics of a classifier, as `evaluate` returns them.

    Metrics are fractions rather than percentages, and NaN where undefined. The result may share
    memory with the scores that were passed in, and `curve` reads them again.

    Attributes
    ----------
    metrics : dict of str to float
        Every summary metric by name. A plain key such as "recall" is the value of the positive
        class or, without one, the macro mean. docs/classification.md lists the keys.
    class_metrics : dict of str to ndarray of shape (n_classes,)
        The value of each metric for each class, in the order of `classes`.
    interpolation : str
        The rule by which average precision was computed.
    warnings : tuple of Finding
        What looked wrong in the input.
    notes : tuple of str
        How the input was interpreted, such as which class is positive.
    """

    metrics: dict[str, float]
    class_metrics: dict[str, FloatArray]
    interpolation: str
    warnings: tuple[Finding, ...]
    notes: tuple[str, ...]
    _samples: Samples

    @property
    def task(self) -> str:
        """The kind of problem: "binary", "multi_class" or "multi_label"."""
        if self._samples.multi_label:
            return "multi_label"
        return "binary" if len(self.classes) == 2 else "multi_class"

    @property
    def classes(self) -> tuple[Id, ...]:
        """The classes, in the order of every per-class array."""
        return self._samples.classes

    @property
    def positive(self) -> Id | None:
        """The class that `precision`, `roc_auc` and so on describe; None if they are means."""
        return None if self._samples.positive is None else self.classes[self._samples.positive]

    @property
    def n_samples(self) -> int:
        """The number of samples that were evaluated."""
        return len(self._samples.truth)

    @property
    def has_scores(self) -> bool:
        """Whether scores were given. Curves, ROC AUC and AP need them."""
        return self._samples.scores is not None

    @property
    def has_matrix(self) -> bool:
        """Whether there is a confusion matrix: single-label predictions, up to 5,000 classes."""
        is_possible = self._samples.has_predictions and not self._samples.multi_label
        return is_possible and len(self.classes) <= MAX_MATRIX_CLASSES

    @property
    def counts(self) -> Counts:
        """TP, FP, FN and TN of each class. Raises an `InputError` if a threshold is missing."""
        return self._samples.counts

    def confusion_matrix(self, normalise: Normalise | None = None) -> NDArray[Any]:
        """Count the samples of each true class by their predicted class.

        Parameters
        ----------
        normalise : {"truth", "prediction", "all"}, optional
            Divide by the sum of each row, of each column or of the whole matrix. A sum of 0 gives
            NaN. By default, the counts are returned.

        Returns
        -------
        ndarray of shape (n_classes, n_classes)
            Rows are the true classes and columns are the predicted classes.

        Raises
        ------
        InputError
            For multi-label data, for more than 5,000 classes, and if a threshold is missing.
        """
        return normalised(self._samples.confusion_matrix(), normalise)

    def curve(self, label: Id | None = None) -> ScoreCurve:
        """Compute the ROC and precision-recall curves of one class against the rest.

        Parameters
        ----------
        label : int or str, optional
            One of `classes` or, if those are names, an index. By default, the positive class.

        Returns
        -------
        ScoreCurve
            Both curves, and the metrics that are read from them.

        Raises
        ------
        InputError
            If there are no scores, or if there is neither a `label` nor a positive class.
        """
        if (chosen := self.positive if label is None else label) is None:
            raise InputError("Say which class's curve you want: see result.classes.")
        return class_score_curve(self._samples, class_index(self.classes, chosen, "label"))

    def per_class(self) -> list[dict[str, Any]]:
        """Tabulate the counts and metrics of each class.

        Returns
        -------
        list of dict
            One row per class, with the keys "id", "name", "samples", "tp", "fp", "fn", "tn" and
            those of `class_metrics`. Undefined values are None.
        """
        names = map(str, self.classes)
        columns = {"id": self.classes, "name": names, "samples": self._samples.support}
        counts: dict[str, Any] = {
            field.name: [None] * len(self.classes) for field in fields(Counts)
        }
        if self._samples.has_predictions:
            counts = vars(self.counts)
        return records(columns | counts | self.class_metrics)

    def _json(self) -> dict[str, Any]:
        threshold = self._samples.threshold
        return {
            "task": self.task,
            "samples": self.n_samples,
            "positive": self.positive,
            "threshold": None if threshold is None else json_number(threshold),
            "interpolation": self.interpolation,
            "metrics": json_fields(self.metrics),
            "confusion_matrix": self.confusion_matrix().tolist() if self.has_matrix else None,
            "classes": self.per_class(),
        }

    def _records(self) -> list[dict[str, Any]]:
        return self.per_class()

    def _blocks(self) -> Iterator[Block]:
        """Yield the overall metrics, the averages, the confusion matrix and the notes."""
        metrics, n_classes = self.metrics, len(self.classes)
        classes = pluralize(n_classes, "class", "classes")
        cells = {name: fraction(value) for name, value in metrics.items()}
        overall = ["accuracy", "kappa", "macro_f1", "macro_f1_of_means"]
        overall += [name for name in metrics if name.startswith("top")]
        defined = (name for name in overall if not math.isnan(metrics[name]))
        # Top-k accuracy is 1 for any model if there are at most k classes.
        trivial = {name for name in overall if name[3:].isdigit() and int(name[3:]) >= n_classes}
        remarks = dict.fromkeys(trivial, f"always, with {classes}")
        rows = [[name, cells[name], remarks.get(name, "")] for name in defined]
        yield Table(rows, left=(0, 2), has_header=False)
        yield ""
        prefixes = {average: f"{average}_" for average in ("macro", "micro", "weighted")}
        if self.positive is not None:
            prefixes = {f"class {self.positive}": "", **prefixes}
        rows = [
            [name, *(cells.get(prefix + name, "") for prefix in prefixes.values())]
            for name in self._defined_metrics()
        ]
        yield Table([["", *prefixes], *rows])
        yield ""
        if self.has_matrix and n_classes <= _MAX_PRINTED_CLASSES:
            yield _matrix_table(list(map(str, self.classes)), self.confusion_matrix())
            yield ""
        yield f"{self.task.replace('_', '-')}: {pluralize(self.n_samples, 'sample')}, {classes}"
        yield from self.notes

    def _class_table(self) -> Table:
        """Return the table that ``--per-class`` prints."""
        classes = self.per_class()
        counts = [
            name for name in ("samples", "tp", "fp", "fn", "tn") if classes[0][name] is not None
        ]
        redundant = ("false_positive_rate", "miss_rate")  # 1 - specificity and 1 - recall
        names = [name for name in self._defined_metrics() if name not in redundant]
        rows = [
            [row["name"], *(f"{row[n]:,}" for n in counts), *(fraction(row[n]) for n in names)]
            for row in classes
        ]
        return Table([["class", *counts, *names], *rows])

    def _defined_metrics(self) -> list[str]:
        """Return the names of the metrics that are defined for at least one class."""
        return [name for name, values in self.class_metrics.items() if not np.isnan(values).all()]

    def __repr__(self) -> str:
        names = ("accuracy", "macro_f1", "roc_auc")[: 2 + self.has_scores]
        parts = [f"{name} {self.metrics[name]:.4f}" for name in names]
        parts.append(pluralize(self.n_samples, "sample"))
        parts.append(pluralize(len(self.classes), "class", "classes"))
        if self.warnings:
            parts.append(pluralize(len(self.warnings), "warning"))
        return f"<ClassificationResult {self.task}: {', '.join(parts)}>"


def _matrix_table(names: list[str], matrix: Tally) -> Table:
    rows = [[name, *(f"{n:,}" for n in row)] for name, row in zip(names, matrix, strict=True)]
    if sum(map(len, names)) > 70:  # too wide for column headings, so number the classes
        rows = [[f"({index}) {row[0]}", *row[1:]] for index, row in enumerate(rows, 1)]
        names = [f"({index})" for index in range(1, len(rows) + 1)]
    return Table([["truth \\ prediction", *names], *rows])
