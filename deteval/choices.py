"""The values that options take. The command line reads them before NumPy is imported."""

from typing import Literal

BoxFormat = Literal["xyxy", "xywh", "cxcywh", "yxyx", "yxhw"]
Coordinates = Literal["pixels", "normalised", "percent", "thousandths"]
Resize = Literal["stretch", "letterbox", "pad", "short-side"]
ScorePosition = Literal["second", "last"]
IouType = Literal["bbox", "segm", "keypoints", "obb"]
ProtocolName = Literal[
    "coco", "voc07", "voc12", "lvis", "lvis-fixed", "openimages", "dota", "ultralytics"
]
Interpolation = Literal[
    "coco101", "voc11", "all_points", "uninterpolated", "trapezoid101", "trapezoid101_to_one"
]
ShapeKind = Literal["boxes", "outlines", "keypoints"]  # what a reader is asked for
