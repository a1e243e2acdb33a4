"""Charts of results. Each function draws on the given Axes, or on new ones, and returns them."""

from deteval.report.plots.ap import class_ap, map_by_iou
from deteval.report.plots.confusion import confusion_matrix
from deteval.report.plots.curves import precision_recall, roc
from deteval.report.plots.diagnosis import detection_confusion, error_costs, reliability
from deteval.report.plots.leaderboard import standings
from deteval.report.plots.thresholds import f1_by_score

__all__ = [
    "class_ap",
    "confusion_matrix",
    "detection_confusion",
    "error_costs",
    "f1_by_score",
    "map_by_iou",
    "precision_recall",
    "reliability",
    "roc",
    "standings",
]
