"""Drop-in replacements for pycocotools' `COCO`, `COCOeval` and `mask`, and for `CocoEvaluator`.

They give the same numbers and print the same lines. See `docs/compat.md`.
"""

from deteval.compat import mask
from deteval.compat.coco import COCO
from deteval.compat.coco_evaluator import CocoEvaluator
from deteval.compat.cocoeval import COCOeval, Params
from deteval.compat.installation import install, uninstall

__all__ = ["COCO", "COCOeval", "CocoEvaluator", "Params", "install", "mask", "uninstall"]
