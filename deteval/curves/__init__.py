"""The second layer: one class's precision-recall curve, its envelope, and its AP."""

from deteval.curves.single import (
    PrecisionRecallCurve,
    average_precision,
    envelope,
    precision_recall_curve,
)

__all__ = ["PrecisionRecallCurve", "average_precision", "envelope", "precision_recall_curve"]
