"""MOTChallenge's text: one file per video, such as ``gt/gt.txt`` and ``det/det.txt``."""

from __future__ import annotations

import os
import re

import numpy as np

from deteval._data import (
    Annotations,
    Categorical,
    Conventions,
    Entries,
    GroundTruth,
    Metadata,
    class_entries,
    size_fields,
)
from deteval._data.distractors import (
    NO_CLASS,
    PEDESTRIAN,
    PEDESTRIAN_ENTRIES,
    are_custom_classes,
    class_flags,
    custom_classes_note,
    flags_by_class,
)
from deteval._io.format import Format, Source
from deteval._io.options import SourceOptions
from deteval._io.parsers.layouts import MAX_NORMALISED
from deteval._io.parsers.sequences import VideoFacts, frames_of_sequences, tracks_of_sequences
from deteval._io.parsers.text_files import (
    number_attributes,
    number_columns,
    numbered,
    quoted,
    read_text_rows,
    refuse_scores,
    require,
    usual_numbers,
)
from deteval._io.parsers.unscored import with_equal_scores
from deteval._io.sidecars.class_names import read_names
from deteval._io.tables.cells import Cells
from deteval._utils.errors import Log, suggest
from deteval._utils.files import is_file, read_bytes
from deteval._utils.text import pluralize

_FIELDS = "frame track left top width height score class visibility"
_WIDTHS = (7, 8, 9, 10)
_BARE_WIDTH = 6  # without a score or a flag
_SEQUENCE_KEYS = ("seqLength", "imWidth", "imHeight")


def sniff(source: Source, options: SourceOptions) -> bool:
    if (columns := usual_numbers(source, _WIDTHS)) is None:
        return False
    _, track, _, _, _, _, score, *rest = columns
    is_score = (np.abs(score) <= 1) | (track == -1) | np.any(np.equal(rest, -1), axis=0)
    return bool((_starts_as_mot(columns) & is_score).mean() > 0.8)


def has_bare_tracks(source: Source) -> bool:
    """Tell whether rows of six columns are a frame, a track and a box.

    They could be a class, a score and a box too, so only a caller that needs tracks may ask.
    """
    columns = usual_numbers(source, (_BARE_WIDTH,))
    return columns is not None and bool(_starts_as_mot(columns).mean() > 0.8)


def _starts_as_mot(columns: np.ndarray) -> np.ndarray:
    """Flag the rows that start with a frame, a track and a box in pixels."""
    frame, track, _, _, width, height = columns[:_BARE_WIDTH]
    is_in_pixels = np.minimum(width, height) > MAX_NORMALISED
    return np.asarray((frame % 1 == 0) & (frame >= 0) & (track % 1 == 0) & is_in_pixels)


def read(source: Source, options: SourceOptions) -> Annotations:
    text, log = source.load(read_text_rows), Log([], [])
    cells = text.cells
    require(cells, (cells.width >= _BARE_WIDTH) & (cells.width <= 10), _FIELDS)
    file = np.asarray(cells.origin.file)  # an empty field would shift those after it
    usual = np.bincount(file, cells.width)[file] / np.bincount(file)[file]
    require(cells, cells.width == usual.round(), "as many fields as the other rows have")
    is_bare = cells.width == _BARE_WIDTH
    score = np.where(is_bare, 1.0, cells.numbers(6, "the score"))
    # The benchmark cuts a flag to a whole number, so a few fractions are not yet scores.
    if 2 * np.count_nonzero(score % 1) > len(score):
        refuse_scores(cells, score, options)
    is_unflagged = np.abs(score) < 1
    label = _labels(cells, options)
    names = None if options.is_detections else _custom_names(source, options)
    if names is None and not options.is_detections and options.infers_classes:
        flags = flags_by_class(label, is_unflagged)
        if are_custom_classes(flags):
            names = {}
            log.notes.append(custom_classes_note(number for number, _ in flags))
    has_classes = names is not None or (options.is_detections and _uses_classes(label, options))
    classes = Categorical([1], np.zeros(len(cells), np.int32), PEDESTRIAN_ENTRIES)
    if has_classes:
        classes = numbered(np.abs(label) if names is not None else label)._replace(
            entries=names or None
        )
    attributes = {"track_id": 1} | (
        {"visibility": 8} if 9 in cells.width[:1] and not options.is_detections else {}
    )
    side_files = [] if options.is_detections else list(map(_seqinfo_path, cells.origin.files))
    metadata = Metadata(
        f"MOT text in {text.n_files}",
        text.findings,
        has_classes=has_classes,
        first_frame=1,
        side_paths=tuple(filter(None, side_files)),
    )
    rows = options.kind.build(
        cells.origin,
        frames_of_sequences(text, list(map(_read_seqinfo, side_files))),
        classes,
        number_columns(cells, 2, 4),
        options.box_format or "xywh",
        metadata,
        normalised=options.coordinates == "normalised",
        score=score,
        stated_track=tracks_of_sequences(text),
        crowd=is_unflagged,
        benchmark_class=None if has_classes else label,
        attributes=number_attributes(cells, attributes),
    )
    if options.is_detections and is_bare.any():
        return with_equal_scores(rows, quoted(cells, int(is_bare.argmax())))
    if options.is_detections or has_classes:
        return rows.with_log(log)
    if (doubtful := (np.abs(label) != PEDESTRIAN) & ~is_unflagged).any():
        message = (
            f"{quoted(cells, int(doubtful.argmax()))} is not flagged 0, but was not scored, since "
            f"MOTChallenge scores class 1 alone ({pluralize(int(doubtful.sum()), 'such row')}). "
        )
        advice = suggest("If the classes are your own, name them with {}.", "gt_names")
        log.warn("unread-lines", message + advice, int(doubtful.sum()))
    return rows.with_log(log)


def _seqinfo_path(path: str) -> str | None:
    """Find the ``seqinfo.ini`` of the sequence that ``gt/gt.txt`` belongs to."""
    folder = os.path.dirname(os.path.abspath(path))
    beside = os.path.join(os.path.dirname(folder), "seqinfo.ini")
    return beside if os.path.basename(folder) == "gt" and is_file(beside) else None


def _read_seqinfo(path: str | None) -> VideoFacts:
    """Read a sequence's length and size. The file is optional, and so is each of its keys."""
    content = read_bytes(path).decode(errors="replace") if path else ""
    patterns = (rf"(?im)^\s*{key}\s*=\s*([0-9]{{1,6}})\s*$" for key in _SEQUENCE_KEYS)
    length, width, height = (
        int(match[1]) if (match := re.search(pattern, content)) else 0 for pattern in patterns
    )
    return VideoFacts(length, size_fields(width, height))


def _labels(cells: Cells, options: SourceOptions) -> np.ndarray:
    """Return each row's class, or -1. Ground truth of ten fields has a position there instead."""
    values = cells.numbers(7, "the class")
    is_position = not options.is_detections and 10 in cells.width
    if is_position or not ((np.abs(values) < 2**31) & (values % 1 == 0)).all():
        return np.full(len(cells), NO_CLASS)
    return values.astype(np.int64)


def _uses_classes(label: np.ndarray, options: SourceOptions) -> bool:
    """Tell whether the detections' classes count. Against pedestrians alone, one class does not."""
    if not len(label) or label.min() < 0:
        return False
    if np.ptp(label) or options.truth is None:
        return bool(np.ptp(label))
    truth = options.truth()
    return truth.metadata.has_classes or (
        isinstance(truth, GroundTruth) and are_custom_classes(class_flags(truth))
    )


def _custom_names(source: Source, options: SourceOptions) -> Entries | None:
    """Return the user's classes, or None for MOTChallenge's. CVAT lists them in labels.txt."""
    if options.names is not None:
        return {}
    path = os.path.join(os.path.dirname(source.paths[0]), "labels.txt")
    return class_entries(dict(enumerate(read_names(path).values(), 1))) if is_file(path) else None


def has_detections(source: Source) -> bool | None:
    columns = usual_numbers(source, _WIDTHS)
    return None if columns is None else bool((columns[1] == -1).all() or (columns[6] % 1).any())


FORMAT = Format(
    read,
    sniff,
    Conventions(class_key="any"),
    fields=_FIELDS,
    has_detections=has_detections,
    paths_below={"gt": r"(.+/)?gt/gt\.txt", "dt": r"(.+/)?det/det\.txt"},
    summary="MOTChallenge text",
)
