"""Joins the labels that a language model chose to the ground truth's classes."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from deteval._data import Classes, Detections, GroundTruth
from deteval._data.names import bare_label
from deteval._utils.errors import Log, short_repr
from deteval._utils.text import pluralize

_SHOWN = 6


def with_free_labels(
    truth: GroundTruth, detections: Detections, log: Log
) -> tuple[GroundTruth, Detections]:
    """Rename the labels to the classes' names. Any other becomes a class without objects.

    Its detections are then false positives. Leaving them out would flatter the precision.
    """
    known = truth.classes
    names = [
        next((word for word in (label, bare_label(label)) if known.ids_named(word)), None)
        or bare_label(label)
        or label
        for label in detections.classes.names
    ]
    detections = detections.reindex(detections.images, Classes.of(names), class_ids=names)
    counts = np.bincount(detections.label, minlength=len(detections.classes)).tolist()
    labels = zip(detections.classes.names, counts, strict=True)
    unknown = {name: count for name, count in labels if count and not known.ids_named(name)}
    if not unknown:
        return truth, detections
    commonest = sorted(unknown, key=unknown.__getitem__, reverse=True)[:_SHOWN]
    message = (
        f"{detections.origin.name} has {pluralize(len(unknown), 'label')} that the ground truth "
        f"lacks: {', '.join(f'{short_repr(name)} ({unknown[name]:,})' for name in commonest)}"
        f"{', and more' * (len(unknown) > _SHOWN)}. Their boxes count as false positives in "
        "precision and F1, and have no part in AP. Name the classes in the prompt, or rename these."
    )
    log.warn("unknown-labels", message, sum(unknown.values()))
    added = {known.unused_id(name): {"name": name} for name in unknown}
    classes = known.with_ids([*known.ids, *added]).with_fields(added)
    if classes.declared is not None:
        is_added = np.array([class_id in added for class_id in classes.ids])
        classes = replace(classes, declared=classes.declared | is_added)
    return truth.reindex(truth.images, classes), detections
