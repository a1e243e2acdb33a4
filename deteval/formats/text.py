"""Boxes in text files: YOLO, one file an image, and the VOC devkit's one file a class."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from deteval._utils.arrays import BoolArray, FloatArray, IndexArray
from deteval.data.annotations import GroundTruth
from deteval.errors import InputError, pluralize, short_repr
from deteval.findings import Finding
from deteval.formats.folders import sibling_folder
from deteval.formats.infer import (
    FIELDS,
    box_layout,
    is_normalised,
    misfit,
    sample_rows,
    stray_pixels,
)
from deteval.formats.options import Side
from deteval.formats.reading import Categorical, Reading, build_rows, parse_ids
from deteval.formats.sidecars.class_names import names_beside
from deteval.formats.text_files import (
    DEVKIT_NAME,
    TextRows,
    class_of,
    is_number,
    ragged_numbers,
    read_text_rows,
    require,
    unscored,
)
from deteval.shapes.boxes import BOX_FORMATS
from deteval.tabular.cells import Cells

_MAX_NAME_WORDS = 8
_YOLO_FORMATS = ("yolo", "ultralytics", "yolo-segment", "yolo-pose")


class _Fields(NamedTuple):
    """What follows the first word of each row."""

    boxes: FloatArray
    form: str  # the row's fields in words, with {} for the box
    score: FloatArray | None = None
    difficult: BoolArray | None = None
    layout: str | None = None
    findings: tuple[Finding, ...] = ()


def read_text_boxes(name: str, paths: Sequence[str], side: Side) -> Reading:
    text = read_text_rows(name, paths)
    if _is_dota(text, side):
        from deteval.formats.yolo.labels import read_dota

        return read_dota(text, side)
    if side.iou_type != "bbox":
        from deteval.formats.yolo.labels import read_yolo_shapes

        return read_yolo_shapes(name, text, side)
    cells, marked = _without_difficult_word(text.cells, side)
    start = _first_number(cells)
    words, codes = cells.words(0, start - 1)
    if _is_one_file_a_class(text, words, side):
        return _read_devkit(text, Categorical(parse_ids(words), codes), start, side)
    classes = Categorical(parse_ids(words, padded=True), codes)
    numbered = all(isinstance(each, int) for each in classes.ids)
    fields = _fields(cells, start, numbered, side)
    normalised = is_normalised(fields.boxes, side)
    yolo = side.format in _YOLO_FORMATS or (numbered and side.format != "text")
    yolo = yolo and (normalised or not len(cells))
    origin = replace(cells.origin, format="yolo" if yolo else "text")
    layout, findings = fields.layout, list[Finding]()
    if layout is None and yolo and side.format:
        layout = side.box_format or "cxcywh"
    elif layout is None:
        usual = "cxcywh" if yolo else None
        layout, findings = box_layout(fields.boxes, normalised, side, origin, usual)
    findings += [*text.findings, *fields.findings]
    findings += stray_pixels(fields.boxes, origin) if normalised else []
    score = fields.score
    if side.scored and score is None:
        score = np.ones(len(cells))
        findings += unscored(cells)
    rows = build_rows(
        side, origin, text.by_file(), classes, fields.boxes, layout, normalised=normalised,
        score=score, difficult=marked if fields.difficult is None else fields.difficult,
    )  # fmt: skip
    how = (
        f"{'YOLO text' if yolo else 'text'} in {pluralize(len(text.stems), 'file')} "
        f"(class {fields.form.format(FIELDS[layout])}; {'normalised' if normalised else 'pixels'})"
    )
    folder = name if os.path.isdir(name) else os.path.dirname(name) or os.curdir
    return Reading(
        rows,
        how,
        tuple(findings),
        names=names_beside(folder, classes.ids) if numbered else None,
        image_folders=(sibling_folder(folder, "labels", "images"),),
    )


def _is_dota(text: TextRows, side: Side) -> bool:
    if side.format not in (None, "dota"):
        return False
    head = text.cells.take(np.arange(min(len(text.cells), 1)))
    labels = bool(len(head) and head.width[0] >= 9 and is_number(head, 0) & ~is_number(head, 8))
    if side.scored and labels:
        raise InputError(
            f"{head.origin.place(0)}: {short_repr(head.line(0))} is a DOTA label, which has no score. "
            "Give the ground truth first.",
            "not-detections",
        )
    if side.scored and not side.format:
        if text.stems and all(stem.lower().startswith("task1_") for stem in text.stems):
            return True
        truth = side.truth() if side.truth and (text.cells.width == 10).all() else None
        return truth is not None and _named_after_classes(text.stems, text.cells.words(0)[0], truth)
    return labels or side.format == "dota"


def _without_difficult_word(cells: Cells, side: Side) -> tuple[Cells, BoolArray | None]:
    if not (cells.initials(cells.width - 1) | 32 == ord("d")).any():
        return cells, None
    words, codes = cells.words(cells.width - 1)
    marked = np.array([word.lower() == "difficult" for word in words])[codes]
    if side.scored and marked.any():
        raise InputError(
            f"{cells.origin.place(int(marked.argmax()))} is marked difficult, as ground truth is. "
            "Give the ground truth first.",
            "not-detections",
        )
    return replace(cells, width=cells.width - marked), marked


def _first_number(cells: Cells) -> IndexArray:
    """The column at which each row's numbers start. A name before them may hold spaces."""
    start = np.ones(len(cells), np.int32)
    named = np.flatnonzero(np.isnan(cells.plain_numbers(0)) & (cells.width > 5))
    some = cells.take(named)
    for column in range(1, min(int(some.width.max(initial=0)) - 4, _MAX_NAME_WORDS)):
        start[named[(column < some.width - 4) & ~is_number(some, column)]] = column + 1
    return start


def _is_one_file_a_class(text: TextRows, words: Sequence[str], side: Side) -> bool:
    if not side.scored or side.format == "voc-results":
        return side.scored
    if side.format not in (None, "voc") or not text.stems:
        return False
    if all((found := DEVKIT_NAME.fullmatch(stem)) and found[1] for stem in text.stems):
        return True
    if side.truth is None or text.cells.width.min(initial=6) < 6:
        return False
    return _named_after_classes(text.stems, words, side.truth())


def _named_after_classes(stems: Sequence[str], words: Sequence[str], truth: GroundTruth) -> bool:
    names = set(truth.classes.names)
    of_classes = sum(class_of(stem) in names and not stem.isdigit() for stem in stems)
    return of_classes > len(stems) / 2 and names.isdisjoint(words)


def _read_devkit(text: TextRows, images: Categorical, start: IndexArray, side: Side) -> Reading:
    cells = text.cells
    require(cells, cells.width - start == 5, "an image, a score and x1 y1 x2 y2")
    boxes, layout = _numbers(cells, start + 1), side.box_format or "xyxy"
    rows = build_rows(
        side, replace(cells.origin, format="voc-results"), images,
        text.by_file()._replace(ids=parse_ids([class_of(stem) for stem in text.stems])),
        boxes, layout, normalised=is_normalised(boxes, side),
        score=cells.numbers(start, "the score"),
    )  # fmt: skip
    how = f"VOC results in {pluralize(len(text.stems), 'file')} (image score {FIELDS[layout]})"
    return Reading(rows, how, tuple(text.findings))


def _fields(cells: Cells, start: IndexArray, numbered: bool, side: Side) -> _Fields:
    counts = cells.width - start
    expected = "a class, a box and a score" if side.scored else "a class and a box"
    require(cells, counts >= 4, expected)
    most = int(counts.max(initial=4))
    if side.format == "yolo-pose":
        score = cells.numbers(cells.width - 1, "the score") if side.scored else None
        return _Fields(_numbers(cells, start), "{} keypoints" + " score" * side.scored, score)
    if side.scored and side.format != "yolo-segment" and _ends_in_track_id(cells, counts, 6):
        score = cells.numbers(start + 4, "the score")
        if np.all((score >= 0) & (score <= 1)):
            return _Fields(_numbers(cells, start), "{} score track", score)
    if most > 5:
        require(cells, (counts <= 5) | numbered, expected)
        return _outlines(cells, counts, side)
    if most == 4:
        return _Fields(_numbers(cells, start), "{}")
    if side.scored:
        require(cells, counts == 5, f"{expected}, as the other rows have")
        return _scored(cells, start, numbered, side)
    mark = np.where(counts == 5, cells.numbers(start + 4, "the last field"), 0)
    require(cells, (mark == 0) | (mark == 1), f"{expected}. If these are detections, give the "
             "ground truth first")  # fmt: skip
    return _Fields(_numbers(cells, start), "{} difficult", difficult=mark == 1)


def _scored(cells: Cells, start: IndexArray, numbered: bool, side: Side) -> _Fields:
    position, findings = side.score_position, list[Finding]()
    if position is None:
        rows = np.arange(len(cells))[sample_rows(len(cells))]
        possible = _score_positions(_numbers(cells.take(rows), start[rows], 5), numbered, side)
        position = possible[0] if possible else ""
        doubt = (
            f"{cells.origin.place(0)}: in {short_repr(cells.line(0))}, as in the other rows, the score "
            "may stand second or last. Pass --dt-score-position second or --dt-score-position last."
        )
        if not possible:
            raise InputError(doubt, "ambiguous-layout")
        if len(possible) > 1:
            findings.append(Finding("assumed-layout", f"{doubt} It was read as last.", len(cells)))
    last = position == "last"
    if last and _ends_in_track_id(cells, cells.width - start, 5):
        message = (
            f"{cells.origin.place(0)}: in {short_repr(cells.line(0))}, as in the other rows, the last "
            "number looks like a track id. It was read as the score, so AP may say little. Save "
            "the scores too (in Ultralytics, save_conf=True)."
        )
        findings.append(Finding("no-scores", message, len(cells)))
    return _Fields(
        _numbers(cells, start + (not last)),
        "{} score" if last else "score {}",
        cells.numbers(start + 4 * last, "the score"),
        findings=tuple(findings),
    )


def _ends_in_track_id(cells: Cells, counts: IndexArray, count: int) -> bool:
    """Whether rows of `count` numbers end in whole ones from 1 up, none twice in a file."""
    if not len(cells) or np.any(counts != count):
        return False
    if not cells.take(np.arange(1)).plain_numbers(cells.width[:1] - 1)[0] >= 1:
        return False  # the usual case, told without reading the column
    last = cells.plain_numbers(cells.width - 1)
    if not (np.all(np.isfinite(last) & (last >= 1) & (last == np.floor(last))) and last.max() > 1):
        return False
    if count == 5 and last.min() > 1 and last.max() <= 100:  # scores in percent
        return False
    return len(np.unique(np.column_stack([np.asarray(cells.origin.file), last]), axis=0)) == len(
        last
    )


def _score_positions(numbers: FloatArray, numbered: bool, side: Side) -> list[str]:
    """Where the score stands; both places if it is likely last; none if there is no telling."""
    numbers = numbers[np.isfinite(numbers).all(axis=1)]
    boxes = {"last": numbers[:, :4], "second": numbers[:, 1:]}
    scores = {"last": numbers[:, 4], "second": numbers[:, 0]}
    stated = "last" if side.format in _YOLO_FORMATS else "second" if side.format else None
    fractions = [each for each in scores if np.all((scores[each] >= 0) & (scores[each] <= 1))]
    if not is_normalised(numbers[:, 1:4], side):
        return fractions if len(fractions) == 1 else [stated] if stated else []
    if len(fractions) == 1 and not is_normalised(numbers[:, ::4], side):
        return [each for each in scores if each not in fractions]  # scores in percent
    layouts = [side.box_format] if side.box_format else BOX_FORMATS

    def lead(layouts: Sequence[str]) -> float:
        last, second = (min(misfit(boxes[each], layout) for layout in layouts) for each in boxes)
        return second - last

    yolo = numbered and side.box_format in (None, "cxcywh")
    ahead = lead(["cxcywh"] if yolo else layouts)
    if ahead > 0.05 or (ahead < -0.05 and not (yolo and len(numbers) < 5 and stated != "second")):
        return ["last" if ahead > 0 else "second"]
    return [stated] if stated else ["last", "second"] if yolo else []


def _outlines(cells: Cells, counts: IndexArray, side: Side) -> _Fields:
    """The boxes round YOLO polygons. Rows of four numbers among them are boxes already."""
    long = int(np.argmax(counts > 5))
    if side.format != "yolo-segment" and counts.min() == counts.max():
        raise InputError(
            f"{cells.origin.place(long)}: {short_repr(cells.line(long))} has {counts[long]} numbers "
            "after the class, which is more than a box. To score the boxes round polygons or "
            f"oriented boxes, pass {side.flag('format')} yolo-segment; for the boxes of pose "
            f"labels, {side.flag('format')} yolo-pose. To score the shapes themselves, pass "
            "--iou-type segm, obb or keypoints.",
            "ambiguous-layout",
        )
    spare = int(side.scored and counts[long] % 2 == 1)
    require(cells, counts % 2 == spare, "a class and a box or a polygon" + " and a score" * spare)
    numbers, offsets = ragged_numbers(cells, 1, spare)
    points, heads = numbers.reshape(-1, 2), offsets[:-1] // 2
    low, high = np.minimum.reduceat(points, heads), np.maximum.reduceat(points, heads)
    if side.format != "yolo-segment":
        require(
            cells, np.all(high <= 1.5, axis=1) | (counts <= 5), "a box, or a normalised polygon"
        )
    boxes = np.hstack([(low + high) / 2, high - low])
    plain = counts <= 5
    boxes[plain] = np.hstack([points[heads[plain]], points[heads[plain] + 1]])
    score = cells.numbers(cells.width - 1, "the score") if spare else None
    return _Fields(boxes, "polygon" + " score" * spare + ", as its box", score, layout="cxcywh")


def _numbers(cells: Cells, start: IndexArray, count: int = 4) -> FloatArray:
    numbers = np.empty((len(cells), count))
    for column in range(count):
        numbers[:, column] = cells.numbers(start + column, "a coordinate")
    return numbers
