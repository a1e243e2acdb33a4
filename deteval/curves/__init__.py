"""The precision-recall curve of one class, its envelope and its average precision (AP)."""

from deteval.curves._single import (
    PrecisionRecallCurve,
    average_precision,
    envelope,
    precision_recall_curve,
)

__all__ = ["PrecisionRecallCurve", "average_precision", "envelope", "precision_recall_curve"]
