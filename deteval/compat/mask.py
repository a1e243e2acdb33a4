"""The mask functions of pycocotools, unchanged because they are already compiled."""

from deteval.compat._real_pycocotools import real_pycocotools

with real_pycocotools():
    from pycocotools.mask import area, decode, encode, frPyObjects, iou, merge, toBbox

__all__ = ["area", "decode", "encode", "frPyObjects", "iou", "merge", "toBbox"]
