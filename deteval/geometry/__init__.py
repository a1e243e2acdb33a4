"""Overlaps of boxes and of other shapes."""

from deteval.geometry.boxes import box_iou, convert_boxes

__all__ = ["box_iou", "convert_boxes"]
