"""Starts on a command's files from a glance at its words, since parsing them needs NumPy."""

from __future__ import annotations

import os
from contextlib import suppress
from itertools import pairwise

from deteval import parallel
from deteval.formats import ahead

_SCORING_COMMANDS = ("eval", "explain", "diagnose", "thresholds", "compare", "report")
# With these the files may be read in another way, on fewer threads, or not at all.
_OVERRIDES = {"--gt-format", "--dt-format", "--scheduler", "--threads", "--help", "-h"}
_TEXT_TABLES = (".csv", ".tsv")


def read_ahead(words: list[str]) -> None:
    parts = [part for word in words for part in word.split("=", int(word.startswith("--")))]
    flags = {flag: value for flag, value in pairwise(parts) if flag.startswith("--")}
    # What follows a flag is taken for its value. If it is a file, the head start is merely lost.
    paths = [word for before, word in pairwise(parts) if not {before, word} & flags.keys()]
    if len(paths) < 2 or words[0] not in _SCORING_COMMANDS or not _OVERRIDES.isdisjoint(parts):
        return
    iou_type = flags.get("--iou-type", "obb" if flags.get("--protocol") == "dota" else "bbox")
    if parallel.thread_count() == 1:
        return
    sides = (paths[0], False), (paths[1], True)
    if scans := [call for path, scored in sides if (call := _scanning(path, iou_type, scored))]:
        ahead.start(*scans)
    if ".parquet" in map(_extension, paths[:2]):
        from deteval.cli.preloading import preload_pyarrow

        preload_pyarrow()
    # Only now, since this imports NumPy. The ground truth is too small to gain by it.
    if iou_type == "bbox" and (taking := _taking_detections(paths[1])):
        ahead.start(taking)


def _scanning(path: str, iou_type: str, scored: bool) -> ahead.Call | None:
    if _extension(path) in (".json", ".jsonl"):
        from deteval.formats.coco.scanning import SHAPE_FIELDS, fields_wanted
        from deteval.formats.coco.structure import scan_file

        if iou_type in SHAPE_FIELDS:
            return scan_file, path, fields_wanted(iou_type, scored)
    if _extension(path) in _TEXT_TABLES:
        from deteval.formats.column_names import HEADERS, box_and_score
        from deteval.formats.grid import scan_table

        return scan_table, path, HEADERS, box_and_score
    return None


def _taking_detections(path: str) -> ahead.Call | None:
    if _extension(path) in _TEXT_TABLES:
        from deteval.formats.csv_boxes import take_csv

        return take_csv, path, True
    if _extension(path) == ".parquet":
        with suppress(ImportError):  # the reader reports it
            from deteval.formats.parquet import take_parquet

            return take_parquet, path, (path,), True
    return None


def _extension(path: str) -> str | None:
    return os.path.splitext(path)[1].lower() if os.path.isfile(path) else None
