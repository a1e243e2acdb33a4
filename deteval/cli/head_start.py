"""Starts on a command's files from a glance at its words, since parsing them needs NumPy."""

from __future__ import annotations

import os
from itertools import pairwise

from deteval import parallel
from deteval.formats import ahead

_SCORING_COMMANDS = ("eval", "explain", "diagnose", "thresholds", "compare", "report")
# With these the files may be read in another way, or on fewer threads.
_OVERRIDES = {"--gt-format", "--dt-format", "--scheduler", "--threads"}


def read_ahead(words: list[str]) -> None:
    parts = [part for word in words for part in word.split("=", int(word.startswith("--")))]
    flags = {flag: value for flag, value in pairwise(parts) if flag.startswith("--")}
    # What follows a flag is taken for its value. If it is a file, the head start is merely lost.
    paths = [word for before, word in pairwise(parts) if not {before, word} & flags.keys()]
    if len(paths) < 2 or words[0] not in _SCORING_COMMANDS or not _OVERRIDES.isdisjoint(flags):
        return
    iou_type = flags.get("--iou-type", "obb" if flags.get("--protocol") == "dota" else "bbox")
    calls = [_reading(paths[0], iou_type, scored=False), _reading(paths[1], iou_type, scored=True)]
    if any(calls) and parallel.thread_count() > 1:
        ahead.start(*filter(None, calls))


def _reading(path: str, iou_type: str, scored: bool) -> ahead.Call | None:
    extension = os.path.splitext(path)[1].lower() if os.path.isfile(path) else None
    if extension in (".json", ".jsonl"):
        from deteval.formats.coco.scanning import SHAPE_FIELDS, fields_wanted
        from deteval.formats.coco.structure import scan_file

        if iou_type in SHAPE_FIELDS:
            return scan_file, path, fields_wanted(iou_type, scored)
    if extension in (".csv", ".tsv"):
        from deteval.formats.column_names import HEADERS
        from deteval.formats.grid import scan_table

        return scan_table, path, HEADERS
    return None
