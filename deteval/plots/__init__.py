"""Charts of results. Each function draws on the given Axes, or on new ones, and returns them."""

from deteval.plots._ap import class_ap, map_by_iou, standings
from deteval.plots._confusion import confusion_matrix
from deteval.plots._curves import f1_by_score, precision_recall, roc
from deteval.plots._diagnosis import detection_confusion, error_costs, reliability
from deteval.plots._timeline import timeline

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
    "timeline",
]
