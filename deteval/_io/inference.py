"""Reads and joins two inputs, and infers a layout that one leaves open from the fit of their boxes.

A reader names its candidates in an `OpenLayout`. Each candidate's rows are built from the numbers
that the `Source` has parsed already, and the candidate whose boxes clearly fit best is taken.
"""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any, NamedTuple, cast

import numpy as np

from deteval._data import Annotations, Detections, GroundTruth
from deteval._data.origin import OpenLayout
from deteval._io.box_sample import MATCH_IOU, BoxSample, far_more
from deteval._io.files.identify import open_source, read_source
from deteval._io.join import align
from deteval._io.options import ReadOptions, SourceOptions
from deteval._io.parsers.layouts import OpenLayoutError
from deteval._utils import parallel
from deteval._utils.arrays import FloatArray
from deteval._utils.errors import Hint, InputError, Log, Message
from deteval._utils.files import hold_if_pipe, is_pipe

Aligned = tuple[GroundTruth, Detections, Log]
_IOU_THRESHOLDS = np.linspace(MATCH_IOU, 0.95, 10)
_CLOSE_IOU = 0.75
_EDGE, _FAR = 0.05, 0.1  # shares of the image by which a box sticks out; unclipped ones do a little
_MIN_OUTSIDE = 5  # boxes, to rule out a layout


class Candidate(NamedTuple):
    """The rows of one input under one layout, and the options that would choose that layout."""

    options: tuple[Hint, ...]
    rows: Annotations


class Candidates(NamedTuple):
    """The ways in which one input can be read. There is just one if its layout is not open."""

    default: Annotations | InputError  # the error of a reader that assumes no layout
    layouts: list[Candidate]

    def default_rows(self) -> Any:
        if isinstance(self.default, InputError):
            raise InputError(self.default.message, self.default.code)
        return self.default

    def any_rows(self) -> Any:
        """Return rows with the input's images and classes, which no layout changes."""
        return self.layouts[0].rows if self.layouts else self.default_rows()

    @property
    def is_open(self) -> bool:
        return not self.layouts or bool(self.layouts[0].options)


class _Joined(NamedTuple):
    n_matched: int  # sampled detections that lie on an object
    n_close: int  # those that overlap it by `_CLOSE_IOU`
    options: tuple[Hint, ...]
    aligned: Aligned


def load_pair(
    gt: Any, dt: Any, iou_type: str, options: ReadOptions, drop_invalid: bool = False
) -> Aligned:
    """Return both inputs on the same tables, with the notes and warnings so far."""
    gt, dt = hold_pipes(gt, dt)
    for_truth = SourceOptions.of("gt", iou_type, options, drop_invalid)
    for_detections = SourceOptions.of("dt", iou_type, options, drop_invalid)
    reading = parallel.start(partial(read_candidates, gt, for_truth), with_progress=True)
    for_detections = for_detections._replace(truth=lambda: reading.result().any_rows())
    truth, detections = parallel.run_beside(reading, partial(read_candidates, dt, for_detections))
    join = partial(align, options=options, drop_invalid=drop_invalid, may_scale=True)
    if not truth.is_open and not detections.is_open:
        return join(truth.default_rows(), detections.default_rows())

    tried, errors = [], []
    for one, other in product(truth.layouts, detections.layouts):
        try:
            aligned = join(cast(GroundTruth, one.rows), cast(Detections, other.rows))
            fit = BoxSample.of(*aligned[:2]).as_read
        except InputError as error:  # a wrong layout may give rows that cannot be joined
            errors.append(error)
            continue
        n_close = int(np.sum(fit.overlap >= _CLOSE_IOU))
        tried.append(_Joined(fit.n_matched, n_close, one.options + other.options, aligned))
    tried.sort(key=lambda joined: -joined.n_matched)
    if len(tried) > 1 and far_more(tried[0].n_matched, tried[1].n_matched):
        counts = f"{tried[0].n_matched:,} sampled detections then lie on objects"
        return _choose(tried[0], f"{counts}, and at most {tried[1].n_matched:,} otherwise")
    # Large boxes overlap under any layout, but seldom closely. This needs one side that is known,
    # since corners that are read as sizes on both sides overlap more than they should.
    if len(tried) > 1 and truth.is_open != detections.is_open:
        n_close, n_other = tried[0].n_close, max(joined.n_close for joined in tried[1:])
        if far_more(n_close, n_other):
            counts = f"{n_close:,} sampled detections then fit objects closely"
            return _choose(tried[0], f"{counts}, and at most {n_other:,} otherwise")
    if len(tried) > 1 and (inside := _only_one_inside(tried)):
        return _choose(inside, "the boxes then lie in their images, and most leave them otherwise")

    problems = [one for one in (truth.default, detections.default) if isinstance(one, InputError)]
    if problems and not tried and len(set(map(str, errors))) == 1:
        problems.append(errors[0])  # no layout mends it, so the user would meet it next
    if len(problems) > 1:
        message = Message(problems[0].message, *(" " + one.message for one in problems[1:]))
        raise InputError(message, problems[0].code)
    inputs = truth.default_rows(), detections.default_rows()
    aligned = join(*inputs)
    if len(tried) > 1 and _score_alike(tried):
        assumed = [layout.finding for rows in inputs for layout in rows.metadata.open_layouts]
        findings = aligned[2].findings
        findings[:] = (replace(one, tolerated=True) if one in assumed else one for one in findings)
    return aligned


def read_ground_truth(
    gt: Any, iou_type: str, options: ReadOptions, drop_invalid: bool
) -> GroundTruth | Candidates:
    """Read the ground truth once for several calls of `load_pair`, which takes either result."""
    truth = read_candidates(
        hold_if_pipe(gt), SourceOptions.of("gt", iou_type, options, drop_invalid)
    )
    return truth if truth.is_open else cast(GroundTruth, truth.default)


def hold_pipes(gt: Any, dt: Any) -> tuple[Any, Any]:
    """Return the inputs in a form that can be read again. One program may be writing both pipes."""
    if not is_pipe(gt) or not is_pipe(dt):
        return hold_if_pipe(gt), hold_if_pipe(dt)
    return parallel.run_both(partial(hold_if_pipe, gt), partial(hold_if_pipe, dt))


def read_candidates(source: Any, options: SourceOptions) -> Candidates:
    if isinstance(source, Candidates):
        return source
    if isinstance(source, Iterator):  # a stream can be read only once
        source = read_source(source, options)
    elif isinstance(source, str | os.PathLike):
        source = open_source(source, options)  # it keeps what the reader has parsed
    return _expand(source, options, ())


def _expand(source: Any, options: SourceOptions, chosen: tuple[Hint, ...]) -> Candidates:
    """Build the rows under the `chosen` options, and then under each candidate that stays open."""
    default: Annotations | InputError
    try:
        default = rows = read_source(source, options)
        layout = _open_layout(rows)
        if layout is None:
            return Candidates(rows, [Candidate(chosen, rows)])
    except OpenLayoutError as error:
        default, layout = error, error.layout
    layouts = []
    for value in layout.candidates:
        hint = options.hint(layout.option, value)
        if hint.option not in dict(chosen):  # rows that are built already obey only some options
            changed: Any = {layout.option: value}
            with suppress(InputError):
                layouts += _expand(source, options._replace(**changed), (*chosen, hint)).layouts
    return Candidates(default, layouts)


def _open_layout(rows: Annotations) -> OpenLayout | None:
    """Return the first choice that the reader assumed, unless an option has answered it since."""
    metadata = rows.metadata
    return next((one for one in metadata.open_layouts if one.finding in metadata.findings), None)


def _choose(best: _Joined, reason: str) -> Aligned:
    """Return a candidate's rows, with a note on why it was taken."""
    flags = Message(best.options[0], *(Message(" and ", hint) for hint in best.options[1:]))
    note = "The layout was in doubt, and was read as with " + flags + f": {reason}."
    best.aligned[2].notes.append(note)
    return best.aligned


def _only_one_inside(tried: Sequence[_Joined]) -> _Joined | None:
    """Return the candidate whose boxes lie in their images, if the sizes rule out all others.

    No other may fit the objects better, since boxes made on larger copies leave the images too.
    """
    possible = [joined for joined in tried if not any(map(_leaves_images, joined.aligned[:2]))]
    if len(possible) != 1 or possible[0].n_matched < max(tried[0].n_matched, 1):
        return None
    is_inside = not any(np.any(_overshoot(rows) > _EDGE) for rows in possible[0].aligned[:2])
    return possible[0] if is_inside else None


def _leaves_images(rows: Annotations) -> bool:
    """Whether most boxes reach far beyond their images."""
    return bool(np.sum(_overshoot(rows) > _FAR) >= max(_MIN_OUTSIDE, len(rows) / 2))


def _overshoot(rows: Annotations) -> FloatArray:
    """Return how far each box sticks out, as a share of its image. It is NaN without a size."""
    with np.errstate(all="ignore"):
        boxes = (
            rows.boxes
            if rows.normalised
            else rows.boxes / np.tile(rows.images.sizes, 2)[rows.image]
        )
        return np.asarray(np.maximum(-boxes[:, :2], boxes[:, :2] + boxes[:, 2:] - 1).max(axis=1))


def _score_alike(tried: Sequence[_Joined]) -> bool:
    """Whether each detection passes the same IoU thresholds under all candidates.

    The ranking must be the same too, unless no detection matches, so that every AP is 0.
    """
    passed, rankings = [], []
    for truth, detections, _ in (joined.aligned for joined in tried):
        whole = BoxSample.of_rows(truth, detections, np.arange(len(detections), dtype=np.int32))
        passed.append(np.searchsorted(_IOU_THRESHOLDS, whole.as_read.overlap, side="right"))
        rankings.append(whole.predicted.rows)
    return not any(map(np.any, passed)) or all(
        np.array_equal(values, column[0]) for column in (passed, rankings) for values in column
    )
