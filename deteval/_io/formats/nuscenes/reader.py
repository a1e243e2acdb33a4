"""Reads nuScenes' ground truth from a folder such as v1.0-trainval, and its file of results.

A table may have millions of records, so only the needed fields are scanned, into columns.
"""

from __future__ import annotations

import json
import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import closing
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from deteval._data import Attributes, Categorical, Detections, GroundTruth, Metadata, Origin
from deteval._data.shapes.boxes3d import Boxes3D
from deteval._io.format import Source
from deteval._io.formats.coco import _scan
from deteval._io.formats.coco.scanning import JsonText
from deteval._io.formats.nuscenes import _records
from deteval._io.formats.nuscenes.conventions import (
    ATTRIBUTES,
    CLASS_OF_CATEGORY,
    RACK,
    RANGES,
    yaws,
)
from deteval._io.parsers.special_rows import refuse_repeated_images
from deteval._utils.arrays import FloatArray, IndexArray, is_missing
from deteval._utils.blocks import scan_blocks
from deteval._utils.errors import InputError, short_repr
from deteval._utils.files import reporting_os_errors
from deteval._utils.missing import MISSING

TEXT = 0  # the width of a field that holds no numbers
_BEFORE_RECORD = re.compile(rb"\}[^{}]{1,200}(?=\{)")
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


class JsonColumns:
    """Some fields of a list of JSON records, as columns.

    `fields` gives each field's width. With `grouped`, the lists are the values of an object.
    `start` is the offset of the opening bracket, and `end` the offset after the closing one.
    """

    def __init__(
        self, text: JsonText, start: int, fields: Mapping[str, int], grouped: bool
    ) -> None:
        self.name, self._fields = text.name, fields
        slots = np.cumsum([0, *(max(width, 1) for width in fields.values())])
        self._slots = dict(zip(fields, map(slice, slots[:-1], slots[1:]), strict=True))
        numbers, group_rows, count = [np.empty((0, slots[-1]))], [np.empty(0, np.int32)], 0
        texts: list[list[Any]] = [[] for _ in range(len(fields) + 1)]
        first, token = text.next_token(start + 1)
        self.end = first + 1
        if grouped and token == b"{":
            raise text.error(_scan.BAD_KEY, first)
        if token != (b"}" if grouped else b"]"):
            keys = [(f'"{key}"'.encode(), width) for key, width in fields.items()]
            scan = partial(_records.scan, keys, grouped, MISSING)
            with closing(scan_blocks(text, first, _BEFORE_RECORD, scan)) as blocks:
                for base, block, _ in blocks:
                    if block.fault != _scan.SOUND:
                        raise text.error(block.fault, base + block.reached)
                    values, strings, rows = block.columns()
                    numbers.append(np.frombuffer(values).reshape(-1, slots[-1]))
                    group_rows.append(np.frombuffer(rows, np.int32) + count)
                    count, self.end = count + len(numbers[-1]), base + block.reached
                    for column, (ends, content) in zip(texts, strings, strict=True):
                        buffers = [None, pa.py_buffer(ends), pa.py_buffer(content)]
                        column.append(
                            pa.Array.from_buffers(pa.binary(), len(ends) // 4 - 1, buffers)
                        )
                    if block.is_last:
                        break
                else:
                    raise text.error(_scan.BAD_VALUE, text.size)
        self._numbers = np.concatenate(numbers)
        *columns, groups = (pa.chunked_array(column, pa.binary()) for column in texts)
        self._texts = dict(zip(fields, columns, strict=True))
        self.groups = _decoded(groups)
        self.group_sizes = np.diff(np.append(np.concatenate(group_rows), [count])).astype(np.int32)

    @classmethod
    def of_table(cls, path: str, fields: Mapping[str, int]) -> JsonColumns:
        with reporting_os_errors("read", path):
            text = JsonText(path)
            start, token = text.first_token()
            if token != b"[":
                raise text.error(_scan.NO_RECORD, start)
            table = cls(text, start, fields, grouped=False)
            text.require_end(table.end)
        return table

    def __len__(self) -> int:
        return len(self._numbers)

    def numbers(self, key: str, *, required: bool = True) -> FloatArray:
        """Return a field's values, of shape (record, width), or (record,) for a single number."""
        values, width = self._numbers[:, self._slots[key]], self._fields[key]
        if not np.isfinite(values).all():
            if required:
                self.refuse(is_missing(values[:, 0].copy()), f"it has no {key}", "missing-field")
            form = {TEXT: "text", 1: "a finite number"}.get(width, f"{width} finite numbers")
            is_odd = ~np.isfinite(values) if required else np.isinf(values)
            self.refuse(is_odd.any(axis=1), f"its {key} is not {form}", "malformed-row")
        return values if width > 1 else values[:, 0]

    def words(self, key: str) -> list[str]:
        return _decoded(self._text(key))

    def equals(self, key: str, texts: Sequence[str], places: IndexArray) -> Any:
        """Tell whether each record's text equals the one at its index in `texts`."""
        written = pa.array([json.dumps(text)[1:-1] for text in texts], pa.binary())
        return pc.equal(self._text(key), written.take(places)).to_numpy().astype(bool)

    def places_in(
        self, key: str, other: JsonColumns | Sequence[str], rows: Any = None
    ) -> IndexArray:
        """Return each text's index in a list, or among a table's tokens; -1 for an empty text."""
        if isinstance(other, JsonColumns):
            known, title = other._text("token").combine_chunks(), f"the tokens of {other.name}"
        else:
            known, title = pa.array(other, pa.binary()), ", ".join(filter(None, other))
        text = self._text(key) if rows is None else self._text(key).take(rows)
        places = pc.index_in(text, value_set=known).fill_null(-1).to_numpy()
        unknown = (places < 0) & (pc.binary_length(text).to_numpy() > 0)
        if unknown.any():
            at = int(unknown.argmax())
            excerpt = short_repr(_decoded(text.slice(at, 1))[0])
            row = at if rows is None else int(rows[at])
            message = f"{self.name}, record {row + 1}: the {key} {excerpt} is not among {title}."
            raise InputError(message, "malformed-row")
        return places

    def links_to(
        self, key: str, other: JsonColumns | Sequence[str], rows: Any = None
    ) -> IndexArray:
        """Do as `places_in`, but refuse an empty text."""
        places = self.places_in(key, other, rows)
        empty = np.zeros(len(self), bool)
        empty[slice(None) if rows is None else rows] = places < 0
        self.refuse(empty, f"its {key} is empty", "missing-field")
        return places

    def refuse(self, flagged: Any, problem: str, code: str) -> None:
        if flagged.any():
            count = int(flagged.sum())
            more = f" ({count:,} such records)" if count > 1 else ""
            raise InputError(f"{self.name}, record {flagged.argmax() + 1}: {problem}{more}.", code)

    def _text(self, key: str) -> Any:
        self.numbers(key)
        return self._texts[key]


def _decoded(texts: Any) -> list[str]:
    """Decode JSON strings, whose escapes the scanner leaves as they are."""
    return json.loads(b"[%s]" % b",".join(b'"%s"' % text for text in texts.to_pylist()))


def _boxes_of(records: JsonColumns) -> Boxes3D:
    """Build 3-D boxes. nuScenes gives a size as width, length and height."""
    size, rotation = records.numbers("size"), records.numbers("rotation")
    return Boxes3D(
        np.column_stack([records.numbers("translation"), size[:, [1, 0, 2]], yaws(rotation)])
    )


def _classes_of(codes: IndexArray) -> Categorical:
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
    sample, boxes = objects.links_to("sample_token", samples), _boxes_of(objects)
    category = tables["instance"].links_to("category_token", tables["category"])
    instance = objects.links_to("instance_token", tables["instance"])
    category = category[instance]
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
        _classes_of(label[category[kept]]),
        np.full((len(kept), 4), MISSING),
        metadata=Metadata("nuScenes' tables", notes=(note,) if len(kept) < len(objects) else ()),
        shapes=boxes.take(kept),
        stated_track=instance[kept],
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
    entries = [
        {"scene": names[at], "scene_samples": lengths[at], "ego_x": x, "ego_y": y}
        for at, (x, y) in zip(scene, places.tolist(), strict=True)
    ]
    seen = Counter[int]()
    for row in np.argsort(samples.numbers("timestamp"), kind="stable").tolist():
        entries[row]["frame"] = seen[scene[row]]
        seen[scene[row]] += 1
    return entries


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
        _classes_of(records.links_to("detection_name", list(RANGES))),
        np.full((len(records), 4), MISSING),
        metadata=Metadata(
            "nuScenes' results",
            image_list=tuple(samples),
            list_title=source.name,
            chooses_images=True,
        ),
        score=score,
        shapes=_boxes_of(records),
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
