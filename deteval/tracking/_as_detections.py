"""Joins the rows that count for a tracker, of all its videos, into inputs of a detector's kind."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from deteval._data import Classes, Detections, GroundTruth, Id, Images, Origin, Rows
from deteval._data.attributes import Attributes
from deteval.tracking._scoring import Part, id_spellings


def as_detections(
    parts: Sequence[Part], sources: tuple[str, str]
) -> tuple[GroundTruth, Detections]:
    """Return the objects and boxes of parts that have kept their rows, on shared tables."""
    kept = [part.rows for part in parts if part.rows]
    entries: dict[Id, dict[str, Any]] = {}
    image_ids: list[list[Id]] = []  # of each part's rows; "" for the images of other sequences
    for part, (truth, _, frames) in zip(parts, kept, strict=True):
        image_ids.append([""] * len(truth.images))
        for at, frame in frames.items():
            image_ids[-1][at] = key = f"{part.sequence}/{frame:06d}"
            entries[key] = {**truth.images.fields[at], "sequence": part.sequence, "frame": frame}
    file_names = [entry["file_name"] for entry in entries.values() if entry.get("file_name")]
    if len(set(file_names)) < len(file_names):  # each video has a 000001.jpg
        entries = {key: entry | {"file_name": None} for key, entry in entries.items()}
    images, classes = Images.of((), entries), Classes.of(part.class_name for part in parts)
    labels = classes.positions([part.class_name for part in parts])

    def joined(sides: Sequence[Rows], source: str) -> dict[str, Any]:
        places = zip(sides, image_ids, strict=True)
        tracks = [track for rows in sides for track in _as_spelt(rows)]
        return {
            "images": images,
            "classes": classes,
            "image": np.concatenate([images.recode(rows.image, ids) for rows, ids in places]),
            "label": np.repeat(labels, list(map(len, sides))),
            "boxes": np.concatenate([rows.boxes for rows in sides]),
            "normalised": sides[0].normalised,
            "origin": Origin(source, "counted box"),
            "attributes": Attributes({"track_id": tracks}.copy),
        }

    objects = joined([one.truth for one in kept], sources[0])
    objects |= {
        name: np.full(len(objects["boxes"]), v) for name, v in GroundTruth._defaults.items()
    }
    score = np.concatenate([one.detections.score for one in kept])
    if np.isnan(score).all():  # the tracker gives no scores
        score = np.ones(len(score))
    boxes = joined([one.detections for one in kept], sources[1])
    return GroundTruth(**objects), Detections(**boxes, score=score)


def _as_spelt(rows: Rows) -> list[Id]:
    spellings = id_spellings(rows)
    return [spellings.get(number, number) for number in np.asarray(rows.track).tolist()]
