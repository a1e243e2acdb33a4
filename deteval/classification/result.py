"""The result of scoring a classifier."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from deteval._utils.arrays import FloatArray, json_number
from deteval.classification.counts import Counts, normalised
from deteval.classification.ranked import ScoreCurve, class_score_curve
from deteval.classification.samples import MAX_MATRIX_CLASSES, Samples, class_index
from deteval.data.ids import Id
from deteval.errors import InputError, pluralize
from deteval.findings import Finding
from deteval.version import JSON_HEADER


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ClassificationResult:
    """Scores as fractions, with NaN for undefined. It refers to the caller's scores for curves."""

    metrics: dict[str, float]
    class_metrics: dict[str, FloatArray]  # each of shape (class,)
    interpolation: str
    warnings: tuple[Finding, ...]
    notes: tuple[str, ...]  # how the input was read
    _samples: Samples

    @property
    def task(self) -> str:
        """ "binary", "multi_class" or "multi_label"."""
        if self._samples.multi_label:
            return "multi_label"
        return "binary" if len(self.classes) == 2 else "multi_class"

    @property
    def classes(self) -> tuple[Id, ...]:
        return self._samples.classes

    @property
    def positive(self) -> Id | None:
        """The class that `precision`, `roc_auc` and the like are about; None for macro means."""
        return None if self._samples.positive is None else self.classes[self._samples.positive]

    @property
    def n_samples(self) -> int:
        return len(self._samples.truth)

    @property
    def has_scores(self) -> bool:
        return self._samples.scores is not None

    @property
    def has_matrix(self) -> bool:
        """False for multi-label data, and for more than 5,000 classes."""
        return not self._samples.multi_label and len(self.classes) <= MAX_MATRIX_CLASSES

    @property
    def counts(self) -> Counts:
        return self._samples.counts

    def confusion_matrix(self, normalise: str | None = None) -> NDArray[Any]:
        """Rows are truth. Counts, or shares of each "truth", each "prediction" or of "all"."""
        return normalised(self._samples.matrix(), normalise)

    def curve(self, label: Id | None = None) -> ScoreCurve:
        """The ROC and PR curves of one class against the rest; by default, the positive one."""
        if (chosen := self.positive if label is None else label) is None:
            raise InputError("Say which class's curve you want: see result.classes.")
        return class_score_curve(self._samples, class_index(self.classes, chosen, "label"))

    def per_class(self) -> list[dict[str, Any]]:
        """One row a class: id, name, samples, tp, fp, fn, tn and each metric; None if undefined."""
        table: dict[str, Any] = {
            "id": self.classes,
            "name": map(str, self.classes),
            "samples": self.counts.support.tolist(),
            **{name: column.tolist() for name, column in vars(self.counts).items()},
            **{name: map(json_number, each.tolist()) for name, each in self.class_metrics.items()},
        }
        return [dict(zip(table, row, strict=True)) for row in zip(*table.values(), strict=True)]

    def to_dict(self) -> dict[str, Any]:
        """The result as JSON's types, with None for undefined."""
        threshold = self._samples.threshold
        return {
            **JSON_HEADER,
            "task": self.task,
            "samples": self.n_samples,
            "positive": self.positive,
            "threshold": None if threshold is None else json_number(threshold),
            "interpolation": self.interpolation,
            "metrics": {name: json_number(value) for name, value in self.metrics.items()},
            "confusion_matrix": self.confusion_matrix().tolist() if self.has_matrix else None,
            "classes": self.per_class(),
            "warnings": [finding.to_dict() for finding in self.warnings],
            "notes": list(map(str, self.notes)),
        }

    def __repr__(self) -> str:
        names = ("accuracy", "macro_f1", "roc_auc")[: 2 + self.has_scores]
        parts = [f"{name} {self.metrics[name]:.4f}" for name in names]
        parts += [
            pluralize(self.n_samples, "sample"),
            pluralize(len(self.classes), "class", "classes"),
        ]
        if self.warnings:
            parts.append(pluralize(len(self.warnings), "warning"))
        return f"<ClassificationResult {self.task}: {', '.join(parts)}>"
