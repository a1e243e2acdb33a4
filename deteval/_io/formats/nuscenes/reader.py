"""Reads nuScenes' ground truth from a folder such as v1.0-trainval, and its file of results."""

from __future__ import annotations

import os
from collections import Counter
from typing import Any

import numpy as np

from deteval._data import Attributes, Categorical, Detections, GroundTruth, Metadata, Origin
from deteval._data.shapes.boxes3d import Boxes3D
from deteval._io.format import Source
from deteval._io.formats.coco.scanning import JsonText
from deteval._io.formats.nuscenes.conventions import (
    ATTRIBUTES,
    CLASS_OF_CATEGORY,
    RACK,
    RANGES,
    yaws,
)
from deteval._io.formats.nuscenes.records import TEXT, JsonColumns
from deteval._io.parsers.special_rows import refuse_repeated_images
from deteval._utils.arrays import FloatArray, IndexArray
from deteval._utils.errors import InputError, short_repr
from deteval._utils.files import reporting_os_errors
from deteval._utils.missing import MISSING

BOX_FIELDS = {"translation": 3, "size": 3, "rotation": 4}
_TABLES = {
    "sample": {"timestamp": 1, "scene_token": TEXT},
    "scene": {"name": TEXT},
    "sample_annotation": BOX_FIELDS
    | dict.fromkeys(("sample_token", "instance_token", "attribute_tokens", "prev", "next"), TEXT)
    | {"num_lidar_pts": 1, "num_radar_pts": 1},
    "instance": {"category_token": TEXT},
    "category": {"name": TEXT},
    "attribute": {"name": TEXT},
    "sample_data": {"is_key_frame": 1}
    | dict.fromkeys(("sample_token", "calibrated_sensor_token", "ego_pose_token"), TEXT),
    "calibrated_sensor": {"sensor_token": TEXT},
    "sensor": {"channel": TEXT},
    "ego_pose": {"translation": 3},
}
_LONGEST_STEP = 1.5  # seconds between two annotations that still give a velocity
MAX_BOXES = 500  # of one sample, by the benchmark's rules
_RESULT_FIELDS = BOX_FIELDS | {"velocity": 2, "detection_score": 1, "num_pts": 1}
_RESULT_FIELDS |= dict.fromkeys(("sample_token", "detection_name", "attribute_name"), TEXT)


def boxes_of(records: JsonColumns) -> Boxes3D:
    """Build 3-D boxes. nuScenes gives a size as width, length and height."""
    size, rotation = records.numbers("size"), records.numbers("rotation")
    return Boxes3D(
        np.column_stack([records.numbers("translation"), size[:, [1, 0, 2]], yaws(rotation)])
    )


def classes_of(codes: IndexArray) -> Categorical:
    return Categorical(list(RANGES), codes, {name: {"name": name} for name in RANGES}, True)


def read_tables(source: Source) -> GroundTruth:
    folders = sorted({os.path.dirname(path) for path in source.paths})
    if len(folders) > 1:
        raise InputError(f"{source.name} holds several versions. Give one, as in {folders[-1]}.")
    paths = {name: os.path.join(folders[0], f"{name}.json") for name in _TABLES}
    if absent := [os.path.basename(path) for path in paths.values() if path not in source.paths]:
        raise InputError(
            f"{source.name} lacks the tables {', '.join(absent)}. Give the whole folder, such as "
            "v1.0-trainval.",
            "no-label-files",
        )
    tables = {
        name: JsonColumns.of_table(paths[name], fields | {"token": TEXT})
        for name, fields in _TABLES.items()
    }
    objects, samples = tables["sample_annotation"], tables["sample"]
    sample, boxes = objects.links_to("sample_token", samples), boxes_of(objects)
    category = tables["instance"].links_to("category_token", tables["category"])
    category = category[objects.links_to("instance_token", tables["instance"])]
    categories = tables["category"].words("name")
    places = {name: at for at, name in enumerate(RANGES)}
    label = np.array(
        [places.get(CLASS_OF_CATEGORY.get(name, ""), -1) for name in categories], np.int32
    )
    kept = np.flatnonzero(label[category] >= 0)
    is_double = (objects.numbers("attribute_tokens") > 1) & (label[category] >= 0)
    objects.refuse(is_double, "it has more than one attribute", "malformed-row")
    entries = _samples(tables)
    is_rack = np.isin(categories, RACK)[category]
    racks = np.hstack([boxes.values[is_rack, :6], objects.numbers("rotation")[is_rack]])
    for at, rack in zip(sample[is_rack].tolist(), racks.tolist(), strict=True):
        entries[at].setdefault("bicycle_racks", []).append(rack)
    velocity = _velocities(objects, boxes, 1e-6 * samples.numbers("timestamp")[sample])
    names = np.array([*tables["attribute"].words("name"), ""], object)
    attributes = {
        "velocity_x": velocity[kept, 0],
        "velocity_y": velocity[kept, 1],
        "attribute": names[objects.places_in("attribute_tokens", tables["attribute"])[kept]],
        "points": (objects.numbers("num_lidar_pts") + objects.numbers("num_radar_pts"))[kept],
    }
    tokens = samples.words("token")
    note = f"{len(objects) - len(kept):,} annotations are of categories that are not detected."
    return GroundTruth.build(
        Origin(objects.name, "record").take(kept),
        Categorical(tokens, sample[kept], dict(zip(tokens, entries, strict=True)), True),
        classes_of(label[category[kept]]),
        np.full((len(kept), 4), MISSING),
        metadata=Metadata("nuScenes' tables", notes=(note,) if len(kept) < len(objects) else ()),
        shapes=boxes.take(kept),
        attributes=Attributes(attributes.copy),
    )


def _samples(tables: dict[str, JsonColumns]) -> list[dict[str, Any]]:
    """Return each sample's scene, and the car's position at its key frame of the top LiDAR."""
    samples, data = tables["sample"], tables["sample_data"]
    is_top = np.isin(tables["sensor"].words("channel"), "LIDAR_TOP")
    is_top = is_top[tables["calibrated_sensor"].links_to("sensor_token", tables["sensor"])]
    rows = np.flatnonzero(data.numbers("is_key_frame"))
    rows = rows[is_top[data.links_to("calibrated_sensor_token", tables["calibrated_sensor"], rows)]]
    poses = tables["ego_pose"].numbers("translation")[:, :2]
    places = np.full((len(samples), 2), np.nan)
    places[data.links_to("sample_token", samples, rows)] = poses[
        data.links_to("ego_pose_token", tables["ego_pose"], rows)
    ]
    samples.refuse(
        np.isnan(places[:, 0]), f"{data.name} has no key frame of LIDAR_TOP for it", "missing-field"
    )
    scene = samples.links_to("scene_token", tables["scene"]).tolist()
    names = tables["scene"].words("name")
    lengths = Counter(scene)
    return [
        {"scene": names[at], "scene_samples": lengths[at], "ego_x": x, "ego_y": y}
        for at, (x, y) in zip(scene, places.tolist(), strict=True)
    ]


def _velocities(objects: JsonColumns, boxes: Boxes3D, seconds: FloatArray) -> FloatArray:
    """Estimate velocities from the previous and next annotations; NaN if none is near in time."""
    rows = np.arange(len(objects))
    links = np.array([objects.places_in(key, objects) for key in ("prev", "next")])
    first, last = np.where(links >= 0, links, rows)
    n_links, elapsed = (links >= 0).sum(axis=0), seconds[last] - seconds[first]
    is_known = (elapsed != 0) & (elapsed <= _LONGEST_STEP * n_links)
    moved = boxes.centres[last, :2] - boxes.centres[first, :2]
    return moved / np.where(is_known, elapsed, np.nan)[:, None]


def read_results(source: Source) -> Detections:
    records = _scan_results(source)
    samples, sizes = records.groups, records.group_sizes
    refuse_repeated_images(source.name, samples, "sample")
    if (sizes > MAX_BOXES).any():
        raise InputError(
            f"{source.name}: the sample {short_repr(samples[sizes.argmax()])} has {sizes.max():,} "
            f"boxes, and nuScenes allows {MAX_BOXES}. Keep those that score highest.",
            "too-many-detections",
        )
    sample = np.repeat(np.arange(len(samples), dtype=np.int32), sizes)
    is_misplaced = ~records.equals("sample_token", samples, sample)
    records.refuse(
        is_misplaced, "its sample_token is not the key that it stands under", "malformed-row"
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


def _scan_results(source: Source) -> JsonColumns:
    results: list[JsonColumns] = []

    def read(key: str, position: int, token: bytes) -> int:
        if key != "results" or token != b"{":
            return text.value_end(position)
        results.append(JsonColumns(text, position, _RESULT_FIELDS, grouped=True))
        return results[-1].end

    with reporting_os_errors("read", source.path):
        text = JsonText(source.path)
        start, token = text.first_token()
        if token == b"{":
            text.require_end(text.walk_object(start, read))
    if not results:
        raise InputError(
            f"{source.name} has no results: an object with a list of boxes for each sample.",
            "missing-field",
        )
    return results[-1]
