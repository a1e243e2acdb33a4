"""Starts to scan COCO files while the command line is still importing NumPy."""

from __future__ import annotations

import os
from concurrent.futures import Future

from deteval._io.formats.coco.scanning import Scan, fields_wanted, scan_file
from deteval._utils import parallel
from deteval._utils.choices import ShapeKind

# Scanning this much takes one core about as long as the imports take another.
_BYTES_DURING_IMPORTS = 128 << 20
# The shapes to scan for each `iou_type`. The registry of geometries would import NumPy.
_SHAPES: dict[str, ShapeKind] = {
    "bbox": "boxes",
    "keypoints": "keypoints",
    **dict.fromkeys(("segm", "obb", "boundary"), "outlines"),
}


class Prefetch(os.PathLike[str]):
    """The path of a JSON file, together with a scan of it that is under way."""

    def __init__(self, path: str, fields: int, scan: Future[Scan]) -> None:
        self._path, self._scans = path, {fields: scan}

    def __fspath__(self) -> str:
        return self._path

    def take(self, fields: int) -> Scan | None:
        """Hand over the scan, once. Return None if it failed or read other fields."""
        scan = self._scans.pop(fields, None)
        return None if scan is None or scan.exception() else scan.result()


def prefetch(gt: str, dt: str, iou_type: str) -> list[str | Prefetch]:
    """Return sources that replace the two paths. A file that is not COCO only wastes a scan."""
    sources: list[str | Prefetch] = [gt, dt]
    files = [path for path in (gt, dt) if path.lower().endswith(".json") and os.path.isfile(path)]
    if (threads := parallel.thread_count()) == 1 or iou_type not in _SHAPES:
        return sources
    if sum(map(os.path.getsize, files)) < _BYTES_DURING_IMPORTS:
        threads -= 1  # one core is left to the imports
    pool = parallel.background(threads, parallel.progress(), 2)
    for is_detections, path in enumerate((gt, dt)):
        if path in files:
            fields = fields_wanted(_SHAPES[iou_type], bool(is_detections))
            sources[is_detections] = Prefetch(path, fields, pool.submit(scan_file, path, fields))
    pool.shutdown(wait=False)
    return sources
