"""Tells results whose image ids are file stems, as Ultralytics writes them, from COCO's."""

from __future__ import annotations

import os
import re

from deteval._utils.files import reporting_os_errors

_WINDOWS, _WINDOW_BYTES = 64, 1 << 14
_ID = rb'"image_id"\s*:\s*+"?+0*+([^",}]{0,255}?)"?\s*+(?=[,}])'
_STEM = rb'"file_name"\s*:\s*"(?:[^"]*[/\\])?0*+([^"/\\]*)\.\w+"'
_IN_ONE_RECORD = rb"[^{}]{0,1000}?"


def has_stems_for_ids(path: str, head: bytes) -> bool:
    """Whether each image id is the stem of the file name beside it, in windows all over the file.

    Reading every record would take longer than scoring them.
    """
    if b'"file_name"' not in head or not (first := _pairs(head)) or first[0][0] != first[0][1]:
        return False
    with reporting_os_errors("read", path), open(path, "rb") as file:
        size = os.path.getsize(path)
        for start in range(0, size, max(size // _WINDOWS, _WINDOW_BYTES)):
            file.seek(start)
            if any(one != other for one, other in _pairs(file.read(_WINDOW_BYTES))):
                return False
    return True


def _pairs(text: bytes) -> list[tuple[bytes, bytes]]:
    id_first, stem_first = _ID + _IN_ONE_RECORD + _STEM, _STEM + _IN_ONE_RECORD + _ID
    return re.findall(id_first, text) or re.findall(stem_first, text)
