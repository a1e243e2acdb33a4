"""The values that options take. The command line reads them before NumPy is imported."""

from typing import Literal

BoxFormat = Literal["xyxy", "xywh", "cxcywh", "yxyx", "yxhw"]
Coordinates = Literal["pixels", "normalised", "percent", "thousandths"]
Resize = Literal["stretch", "letterbox", "pad", "short-side"]
ScorePosition = Literal["second", "last"]
IouType = Literal["bbox", "segm", "keypoints", "obb", "box3d", "boundary"]
MeansName = Literal["coco", "lvis", "map", "ultralytics"]  # summaries of the common matches
BenchmarkName = Literal[
    "kitti", "kitti-loose", "nuscenes", "crowdhuman", "citypersons", "widerface", "visdrone",
    "crowdpose",
]  # fmt: skip
ProtocolName = Literal[
    "coco", "voc07", "voc12", "lvis", "lvis-fixed", "openimages", "dota", "ultralytics",
    BenchmarkName,
]  # fmt: skip
Interpolation = Literal[
    "coco101", "voc11", "all_points", "uninterpolated", "trapezoid101", "trapezoid101_to_one"
]
ShapeKind = Literal["boxes", "outlines", "keypoints", "boxes3d"]  # what a reader is asked for

BOUNDARY_RATIO = 0.02  # the width of a boundary, as a share of the diagonal of its image
