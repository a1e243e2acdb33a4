"""Metrics for binary, multi-class and multi-label classification.

`evaluate` computes all of them in one call. Each is also available as a plain function.
"""

from deteval.classification._comparison import CurveComparison
from deteval.classification._counts import Counts
from deteval.classification._evaluation import evaluate
from deteval.classification._label_metrics import (
    accuracy,
    confusion_counts,
    confusion_matrix,
    f_beta,
    false_positive_rate,
    kappa,
    macro_f1,
    macro_f1_of_means,
    miss_rate,
    precision,
    recall,
    specificity,
)
from deteval.classification._ranked import RocCurve, ScoreCurve
from deteval.classification._result import ClassificationResult
from deteval.classification._score_metrics import (
    average_precision,
    break_even,
    compare,
    precision_at_k,
    precision_recall_curve,
    recall_at_k,
    roc_auc,
    roc_curve,
    score_curve,
    sensitivity_at_specificity,
    specificity_at_sensitivity,
    top_k_accuracy,
)

__all__ = [
    "ClassificationResult",
    "Counts",
    "CurveComparison",
    "RocCurve",
    "ScoreCurve",
    "accuracy",
    "average_precision",
    "break_even",
    "compare",
    "confusion_counts",
    "confusion_matrix",
    "evaluate",
    "f_beta",
    "false_positive_rate",
    "kappa",
    "macro_f1",
    "macro_f1_of_means",
    "miss_rate",
    "precision",
    "precision_at_k",
    "precision_recall_curve",
    "recall",
    "recall_at_k",
    "roc_auc",
    "roc_curve",
    "score_curve",
    "sensitivity_at_specificity",
    "specificity",
    "specificity_at_sensitivity",
    "top_k_accuracy",
]
