"""Drop-in replacements for pycocotools' `COCO`, `COCOeval` and `mask`, and for `CocoEvaluator`.

They give the same numbers and print the same lines. See `docs/compat.md`.
"""

from deteval.compat import mask
from deteval.compat._coco_evaluator import CocoEvaluator
from deteval.compat._installation import install, uninstall
from deteval.compat.coco import COCO
from deteval.compat.cocoeval import COCOeval, Params

__all__ = ["COCO", "COCOeval", "CocoEvaluator", "Params", "install", "mask", "uninstall"]
