"""The first layer: which detection took which object, at each IoU threshold."""

from deteval.matching.on_arrays import match, match_boxes
from deteval.matching.table import Matches, MatchTable, Status
from deteval.shapes.boxes import box_iou

__all__ = ["MatchTable", "Matches", "Status", "box_iou", "match", "match_boxes"]
