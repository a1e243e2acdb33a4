"""The images with suspects, as a task for a labelling tool."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from deteval._data import Categorical, GroundTruth, Images, Origin, class_entries
from deteval._data.regions import region_flags


def with_flags(
    truth: GroundTruth, suspects: Sequence[dict[str, Any]], images: Images
) -> GroundTruth:
    """Return the suspects' images with an extra box on each, whose class says what to check."""
    flagged = images.with_ids(suspect["image_id"] for suspect in suspects)
    objects = truth.take(~region_flags(truth)).reindex(flagged, truth.classes)
    flags = [f"CHECK {suspect['kind']}" for suspect in suspects]
    names = [*truth.classes.names, *dict.fromkeys(flags)]
    label = np.r_[objects.label, [names.index(flag, len(truth.classes)) for flag in flags]]
    image = np.r_[objects.image, flagged.positions([suspect["image_id"] for suspect in suspects])]
    boxes = np.concatenate([objects.boxes, np.reshape([one["bbox"] for one in suspects], (-1, 4))])
    padding = np.zeros(len(suspects), bool)
    entries = dict(zip(flagged.ids, flagged.fields, strict=True))
    task = GroundTruth.build(
        Origin(truth.origin.name),
        Categorical(flagged.ids, image.astype(np.int32), entries, True),
        Categorical(range(len(names)), label.astype(np.int32), class_entries(names), True),
        boxes,
        crowd=np.r_[objects.crowd, padding],
        difficult=np.r_[objects.difficult, padding],
    )
    task = replace(task, normalised=truth.normalised)
    return task.with_metadata(image_folders=truth.metadata.image_folders)
