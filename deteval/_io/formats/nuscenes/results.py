"""The detections, from a file whose `results` has a list of boxes for each sample."""

from __future__ import annotations

from collections import Counter

import numpy as np

from deteval._data import Attributes, Categorical, Detections, Metadata, Origin
from deteval._io.format import Source
from deteval._io.formats.coco.scanning import JsonText
from deteval._io.formats.nuscenes.conventions import ATTRIBUTES, RANGES
from deteval._io.formats.nuscenes.records import TEXT, Records
from deteval._io.formats.nuscenes.tables import BOX_FIELDS, boxes_of, classes_of
from deteval._utils.errors import InputError, short_repr
from deteval._utils.files import reporting_os_errors
from deteval._utils.missing import MISSING

MAX_BOXES = 500  # of one sample, by the benchmark's rules
_FIELDS = BOX_FIELDS | {"velocity": 2, "detection_score": 1, "num_pts": 1}
_FIELDS |= dict.fromkeys(("sample_token", "detection_name", "attribute_name"), TEXT)


def read_results(source: Source) -> Detections:
    records = _scan(source)
    samples, sizes = records.groups, records.group_sizes
    if len(set(samples)) < len(samples):
        twice = short_repr(Counter(samples).most_common(1)[0][0])
        raise InputError(f"{source.name} lists the sample {twice} twice.", "duplicate-image")
    if (sizes > MAX_BOXES).any():
        raise InputError(
            f"{source.name}: the sample {short_repr(samples[sizes.argmax()])} has {sizes.max():,} "
            f"boxes, and nuScenes allows {MAX_BOXES}. Keep those that score highest.",
            "too-many-detections",
        )
    sample = np.repeat(np.arange(len(samples), dtype=np.int32), sizes)
    is_astray = ~records.equals("sample_token", samples, sample)
    records.refuse(
        is_astray, "its sample_token is not the key that it stands under", "malformed-row"
    )
    score = records.numbers("detection_score")
    records.refuse(
        score < 0, "its detection_score is below 0, which nuScenes refuses", "malformed-row"
    )
    velocity, points = (records.numbers(key, required=False) for key in ("velocity", "num_pts"))
    attributes = {
        "velocity_x": velocity[:, 0].copy(),
        "velocity_y": velocity[:, 1].copy(),
        "attribute": np.array(ATTRIBUTES, object)[records.places_in("attribute_name", ATTRIBUTES)],
    } | ({} if np.isnan(points).all() else {"points": points.copy()})
    return Detections.build(
        Origin(source.name, "record"),
        Categorical(samples, sample, {token: {} for token in samples}),
        classes_of(records.links_to("detection_name", list(RANGES))),
        np.full((len(records), 4), MISSING),
        metadata=Metadata(
            "nuScenes' results",
            image_list=tuple(samples),
            list_title=source.name,
            chooses_images=True,
        ),
        score=score,
        shapes=boxes_of(records),
        attributes=Attributes(attributes.copy),
    )


def _scan(source: Source) -> Records:
    found: list[Records] = []

    def read(key: str, position: int, token: bytes) -> int:
        if key != "results" or token != b"{":
            return text.value_end(position)
        found.append(Records(text, position, _FIELDS, grouped=True))
        return found[-1].end

    with reporting_os_errors("read", source.path):
        text = JsonText(source.path)
        start, token = text.first_token()
        if token == b"{":
            text.require_end(text.walk_object(start, read))
    if not found:
        raise InputError(
            f"{source.name} has no results: an object with a list of boxes for each sample.",
            "missing-field",
        )
    return found[-1]
