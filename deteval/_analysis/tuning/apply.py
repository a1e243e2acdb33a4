"""Apply settings to detections: suppress, calibrate, and drop those below the threshold."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, Unpack, cast

import numpy as np

from deteval._analysis.tuning.isotonic import calibrated
from deteval._analysis.tuning.settings import Settings, read_settings
from deteval._data import Classes, Detections
from deteval._data.invalid_rows import invalid_numbers, refusing_invalid_rows, stop_at
from deteval._detection.matching.suppression import survivors
from deteval._io.join.coordinates import in_pixels
from deteval._io.join.sizes import find_sizes
from deteval._io.options import ReadKeywords, ReadOptions
from deteval._io.read import read_alone
from deteval._io.unread_shapes import with_shapes_read
from deteval._utils.arrays import BoolArray, FloatArray, IndexArray, is_missing
from deteval._utils.errors import Accept, InputError, Log, emit_warnings, short_repr, suggest
from deteval._utils.files import PathLike, hold_if_pipe
from deteval._utils.text import pluralize


def apply(
    settings: PathLike | Mapping[str, Any],
    dt: Any,
    *,
    cuts: bool = True,
    strict: bool = False,
    accept: Accept = None,
    **options: Unpack[ReadKeywords],
) -> Detections:
    """Post-process detections with the settings that `tune` chose.

    Parameters
    ----------
    settings : path or mapping
        A file of settings, or a tuning's ``settings``.
    dt : path, or data in memory
        Raw detections, with the classes numbered or named as they were when tuning.
    cuts : bool, default True
        Drop the detections below their class's cut. Turn it off to measure AP afterwards.
    strict : bool, default False
        Raise an `InputError` instead of issuing a warning.
    accept : str or sequence of str, optional
        The codes of refusals to turn into warnings.
    **options
        The keywords of `read`, such as `dt_format` and `image_sizes`.

    Returns
    -------
    Detections
        Those that are kept, in their order and with their calibrated scores, their shapes and
        their attributes. `evaluate` and `write` take them.

    Raises
    ------
    InputError
        If the settings or the detections cannot be read, or they have no class in common.
    """
    chosen, log = read_settings(settings), Log([], [])
    reading = ReadOptions.parse(options)
    rows = read_raw(chosen, dt, chosen.rules.iou_type, reading, log)
    scores, kept = post_process(chosen, rows, cuts, reading, log)
    emit_warnings(log.findings, strict=strict, accept=accept)
    return with_shapes_read(replace(rows, score=scores).take(kept))


def read_raw(
    settings: Settings, dt: Any, iou_type: str, options: ReadOptions, log: Log
) -> Detections:
    """Read detections, in the box format that was stated for such files when tuning."""
    for name in ("dt_class_offset", "class_map"):
        if getattr(options, name):
            problem = "Settings hold the detector's own class ids, so leave out {}."
            raise InputError(suggest(problem, name))
    dt, reading = list(dt) if isinstance(dt, Iterator) else hold_if_pipe(dt), Log([], [])
    rows = cast(Detections, read_alone(dt, iou_type, True, options, reading))
    tuned_format, box_format, _ = settings.input
    is_open = options.dt_box_format is None and rows.metadata.format == tuned_format
    if is_open and box_format not in (None, rows.metadata.box_format):
        log.notes.append(f"The boxes were read as {box_format}, as they were when tuning.")
        return read_raw(settings, dt, iou_type, replace(options, dt_box_format=box_format), log)
    log.notes.extend(reading.notes)
    log.findings.extend([*reading.findings, *rows.metadata.findings])
    return rows


def post_process(
    settings: Settings, rows: Detections, cuts: bool, options: ReadOptions, log: Log
) -> tuple[FloatArray, BoolArray]:
    """Return each detection's new score, and whether it is kept."""
    kept, entry = _unsuppressed(settings, rows, options, log), _entries(settings, rows, log)
    maps = {at: item.calibration for at, item in enumerate(settings.classes) if item.calibration}
    score = calibrated(rows.score, entry, maps)
    if cuts:
        limits = [*(item.threshold for item in settings.classes), settings.default_threshold]
        kept &= ~(score < np.array(limits, float)[entry])  # None becomes NaN, which keeps all
    return score, kept


def _unsuppressed(settings: Settings, rows: Detections, options: ReadOptions, log: Log) -> Any:
    rules, geometry = settings.rules, settings.rules.geometry
    if settings.suppression is not None and geometry.needs_pixels(rules):
        every = np.ones(len(rows.images), bool)
        rows = replace(
            rows, images=find_sizes(rows, every, options, rows.metadata.image_folders)[0]
        )
        rows = rows if rows.images.lack_size[rows.image].any() else in_pixels(rows)
        geometry.require_pixels(rows, rules)
    with refusing_invalid_rows():
        if settings.suppression is not None:
            rows, findings = geometry.prepare(rows, rules)
            log.findings.extend(findings)
        else:  # only suppression needs boxes
            rows = replace(rows, boxes=np.where(is_missing(rows.boxes), 0, rows.boxes))
        for invalid in invalid_numbers(rows):
            stop_at(rows, invalid.flagged, invalid.code, invalid.describe, invalid.advice)
    if settings.suppression is None:
        return np.ones(len(rows), bool)
    return survivors(rows, rules, [settings.suppression])[0]


def _entries(settings: Settings, rows: Detections, log: Log) -> IndexArray:
    """Find each row's class in the settings, by its name or its id. Unknown ones come last."""
    known = Classes.of((), {item.id: {"name": item.name} for item in settings.classes})
    places = {item.id: at for at, item in enumerate(settings.classes)}

    def place(key: Any, name: str) -> int:
        by_id = known.resolve(key)
        if by_id in places and (settings.input.classes_by_id or isinstance(by_id, str)):
            return places[by_id]
        named = known.ids_named(name) if rows.classes.states_names and known.has_names else []
        return places.get(by_id if by_id in named or not named else named[0], len(places))

    entry = np.array(list(map(place, rows.classes.ids, rows.classes.names)), np.int32)[rows.label]
    if count := int((is_unknown := entry == len(places)).sum()):
        names = [rows.classes.names[label] for label in np.unique(rows.label[is_unknown])]
        problem = (
            f"{rows.origin.name} has {pluralize(count, 'detection')} of the classes "
            f"{short_repr(names)}, and the settings are for {short_repr(list(known.ids))}. "
        )
        if count == len(rows):
            raise InputError(problem + "Tune on this detector's output.", "untuned-class")
        effect = "They keep their scores, and get the default threshold."
        log.warn("untuned-class", problem + effect, count)
    return entry
