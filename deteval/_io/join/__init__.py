"""The one join: puts ground truth and detections on the same images, coordinates and classes."""

from __future__ import annotations

import os
from dataclasses import replace

import numpy as np

from deteval._data import Detections, GroundTruth, Id
from deteval._data.annotations import BeforeJoin
from deteval._data.regions import for_detected_classes
from deteval._io.join.classes import join_classes, unlabelled_classes
from deteval._io.join.coordinates import same_coordinates
from deteval._io.join.images import join_images, pair_by_position
from deteval._io.join.selection import chosen_classes
from deteval._io.join.side_files import complete_detections, complete_truth
from deteval._io.options import ReadOptions
from deteval._utils.errors import Log


def align(
    truth: GroundTruth,
    detections: Detections,
    options: ReadOptions | None = None,
    *,
    drop_invalid: bool = False,
    may_scale: bool = False,
) -> tuple[GroundTruth, Detections, Log]:
    """Put both inputs on the same tables, and return the notes and warnings so far with them.

    Rows keep their order, and are dropped only where a list of images or `drop_invalid` leaves
    them out. With `may_scale`, detections on images of another stated size are scaled, which a
    caller that joins a sample of the rows for the rest cannot allow.
    """
    options, log = options or ReadOptions(), Log([], [])
    for title, rows in (("Ground truth", truth), ("Detections", detections)):
        if description := rows.metadata.description:
            log.notes.append(f"{title}: {rows.origin.name}, read as {description}.")
        log.findings.extend(rows.metadata.findings)
    from_files = bool(log.notes)
    log.notes.extend(dict.fromkeys(truth.metadata.notes + detections.metadata.notes))

    n_empty = len(detections.images) - np.count_nonzero(detections._per_image)
    truth, detections = pair_by_position(truth, detections, log)
    if (chosen := detections.metadata).chooses_images:
        truth = truth.with_metadata(image_list=chosen.image_list, list_title=chosen.list_title)
    as_read, (truth, all_images) = truth, complete_truth(truth, options, options.gt_names, log)
    if log.findings:
        from deteval._io.join.odd_files import resolve_odd_files

        is_listed = all_images is not None
        truth, detections = resolve_odd_files(
            as_read, truth, detections, log, is_listed=is_listed, drop_invalid=drop_invalid
        )
    truth, detections, images_by = join_images(
        truth, detections, all_images, options, log, may_scale
    )
    truth, detections = same_coordinates(truth, detections, options, log)
    unnamed = detections
    detections = complete_detections(detections, truth, options, options.dt_names, log)
    before_join, labelled = _before_join(unnamed, detections, options), truth.classes
    truth, detections, classes_by = join_classes(truth, detections, log, options)
    detections = detections.with_metadata(joined_classes=_joined_classes(unnamed, detections))
    unlabelled = unlabelled_classes(labelled, truth, detections, log, options)
    before_join = before_join._replace(unlabelled=unlabelled, n_empty_images=int(n_empty))
    detections = replace(detections, before_join=before_join)
    if from_files:
        images_by, classes_by = (
            "name" if by == "id" and table.ids and not str(table.ids[0]).isdigit() else by
            for by, table in ((images_by, truth.images), (classes_by, truth.classes))
        )  # to a reader, an id that is text is a name
        log.notes.append(f"Images were joined by {images_by}, and classes by {classes_by}.")
    truth = for_detected_classes(truth, detections)
    if options.classes is not None:
        classes = chosen_classes(truth.classes, options.classes, log.notes)
        truth, detections = (
            truth.reindex(truth.images, classes),
            detections.reindex(truth.images, classes),
        )
    if folder := options.images:  # for pictures of the result
        truth = truth.with_metadata(image_folders=(os.path.abspath(folder),))
    return truth, detections, log


def _before_join(unnamed: Detections, named: Detections, options: ReadOptions) -> BeforeJoin:
    """Record the detector's names, given its rows before and after side files named them."""
    classes, names = named.classes, {}
    if classes.has_names:
        names = {
            old: classes.names[classes.index[new]] for old, new in _joined_classes(unnamed, named)
        }
    is_numbered = options.dt_names is not None or options.dt_class_offset is not None
    return BeforeJoin(names, is_numbered, options.dt_box_format)


def _joined_classes(before: Detections, joined: Detections) -> tuple[tuple[Id, Id], ...]:
    """Pair each class id that the detections use before the join with its id after it."""
    labels = np.full(len(before.classes), -1, np.int32)
    labels[before.label] = joined.label
    pairs = zip(before.classes.ids, labels.tolist(), strict=True)
    return tuple((old, joined.classes.ids[label]) for old, label in pairs if label >= 0)
