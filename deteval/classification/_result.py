"""The result of scoring a classifier."""

from __future__ import annotations

from dataclasses import dataclass, fields
from typing import Any

from numpy.typing import NDArray

from deteval._data import Id
from deteval._utils.arrays import FloatArray, json_number
from deteval._utils.errors import Finding, InputError
from deteval._utils.records import json_fields, records
from deteval._utils.text import pluralize
from deteval._utils.version import JSON_HEADER
from deteval.classification._counts import Counts, Normalise, normalised
from deteval.classification._ranked import ScoreCurve, class_score_curve
from deteval.classification._samples import MAX_MATRIX_CLASSES, Samples, class_index


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ClassificationResult:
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

    def to_dict(self) -> dict[str, Any]:
        """Convert the result to JSON types.

        Returns
        -------
        dict
            The keys are listed in docs/classification.md. Undefined values are None.
        """
        threshold = self._samples.threshold
        return {
            **JSON_HEADER,
            "task": self.task,
            "samples": self.n_samples,
            "positive": self.positive,
            "threshold": None if threshold is None else json_number(threshold),
            "interpolation": self.interpolation,
            "metrics": json_fields(self.metrics),
            "confusion_matrix": self.confusion_matrix().tolist() if self.has_matrix else None,
            "classes": self.per_class(),
            "warnings": [finding.to_dict() for finding in self.warnings],
            "notes": list(map(str, self.notes)),
        }

    def __repr__(self) -> str:
        names = ("accuracy", "macro_f1", "roc_auc")[: 2 + self.has_scores]
        parts = [f"{name} {self.metrics[name]:.4f}" for name in names]
        parts.append(pluralize(self.n_samples, "sample"))
        parts.append(pluralize(len(self.classes), "class", "classes"))
        if self.warnings:
            parts.append(pluralize(len(self.warnings), "warning"))
        return f"<ClassificationResult {self.task}: {', '.join(parts)}>"
