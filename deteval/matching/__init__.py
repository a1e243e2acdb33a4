"""The first layer: which detection matches which object, at each IoU threshold."""

from deteval.matching.functions import box_iou, match, match_boxes
from deteval.matching.table import Matches, MatchTable, Status

__all__ = ["MatchTable", "Matches", "Status", "box_iou", "match", "match_boxes"]
