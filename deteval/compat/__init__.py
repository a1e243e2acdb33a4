"""Drop-in replacements for pycocotools' `COCO`, `COCOeval` and `mask`.

They give the same numbers and print the same lines. See `docs/compat.md`.
"""

from deteval.compat import mask
from deteval.compat.coco import COCO
from deteval.compat.cocoeval import COCOeval, Params
from deteval.compat.installation import install, uninstall

__all__ = ["COCO", "COCOeval", "Params", "install", "mask", "uninstall"]
