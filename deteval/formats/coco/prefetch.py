"""Starts to scan COCO files while the command line is still importing NumPy."""

from __future__ import annotations

import os
from concurrent.futures import Future
from functools import partial

from deteval._utils import parallel
from deteval.formats.coco.scanning import fields_wanted
from deteval.formats.coco.structure import Scan, scan_file
from deteval.geometry import GEOMETRIES


class Prefetch(os.PathLike[str]):
    """The path of a JSON file, together with a scan of it that is under way."""

    def __init__(self, path: str, wanted: int) -> None:
        self._path, self._wanted = path, wanted
        scan = partial(scan_file, path, wanted)
        self._future: Future[Scan] | None = parallel.start(scan, show_progress=True)

    def __fspath__(self) -> str:
        return self._path

    def take(self, wanted: int) -> Scan | None:
        """The scan, once. None if it is of no use, so that the file has to be read as usual."""
        future, self._future = self._future, None
        if future is None or future.exception() or wanted != self._wanted:
            return None
        return future.result()


def prefetch(path: str, iou_type: str, is_detections: bool) -> str | Prefetch:
    """A source to use in place of `path`. Only a guess that it is COCO JSON can be wasted."""
    if parallel.thread_count() > 1 and path.lower().endswith(".json") and os.path.isfile(path):
        return Prefetch(path, fields_wanted(GEOMETRIES[iou_type][1], is_detections))
    return path
