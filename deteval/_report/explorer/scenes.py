"""A scene is what the page draws on one image: each model's shapes, and how they overlap."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from deteval._analysis.audit.review_table import image_key
from deteval._data.geometry.base import Drawing
from deteval._data.ranking import group_rows
from deteval._data.regions import distinct_regions, region_flags
from deteval._report.explorer.data import Explorer
from deteval._report.explorer.model import TRUE_POSITIVE, PageModel
from deteval._report.explorer.poses import Poses
from deteval._report.explorer.review import ReviewNotes
from deteval._report.explorer.video import TrackIds
from deteval._report.pictures import Picture
from deteval._utils.arrays import BoolArray, FloatArray, IndexArray, take_ragged

_SHORTEST_SIDE = 2000  # shapes are in whole units, so a smaller image is scaled up to this
_FARTHEST = 1e8


class Scenes:
    """Builds the scenes of images.

    `shown` flags each model's detections to draw. `limit` is the maximum number of objects, and of
    detections, on one image.
    """

    def __init__(
        self, explorer: Explorer, shown: Sequence[BoolArray] | None = None, limit: int | None = None
    ) -> None:
        self._explorer = explorer
        flags = shown or [np.ones(len(model.rows), bool) for model in explorer.models]
        self._models = [
            _Shapes(model, explorer, drawn, limit)
            for model, drawn in zip(explorer.models, flags, strict=True)
        ]

    def of(self, images: IndexArray, pictures: Mapping[int, Picture]) -> list[dict[str, Any]]:
        sizes = np.array([self._size(at, pictures.get(at)) for at in images.tolist()])
        zoom = np.maximum(_SHORTEST_SIDE / sizes.max(axis=1), 1)
        frames = np.maximum(sizes * zoom[:, None], 1).round()
        by_model = [model.on(images, frames, frames / sizes) for model in self._models]
        return [
            {
                "image": image,
                "key": image_key(self._explorer.images.ids[image]),
                "size": sizes[at].tolist(),
                "frame": frames[at].astype(int).tolist(),
                "zoom": float(f"{zoom[at]:.4g}"),
                "models": [shapes[at] for shapes in by_model],
                "picture": pictures.get(image, Picture()).url,
                "problem": self._problem(pictures.get(image, Picture())),
            }
            for at, image in enumerate(images.tolist())
        ]

    def _problem(self, picture: Picture) -> str | None:
        return picture.problem and self._explorer.shorten(picture.problem)

    def _size(self, image: int, picture: Picture | None) -> FloatArray:
        """Return the size that coordinates refer to, or else one that holds all boxes."""
        if not np.isnan(size := self._explorer.images.sizes[image]).any():
            return size
        if picture and picture.size:
            return np.array(picture.size, float)
        if self._explorer.models[0].table.truth.normalised:
            return np.array([640.0, 480.0])
        boxes = np.vstack([model.boxes_on(image) for model in self._models])
        reach = np.nan_to_num(boxes[:, :2] + boxes[:, 2:]).max(axis=0, initial=0)
        return np.clip(np.maximum(reach, reach.max() / 4) * 1.03, 1e-6, _FARTHEST)


class _Shapes:
    """One model's rows by image. Errors come first, so that a limit drops them last."""

    def __init__(
        self, model: PageModel, explorer: Explorer, shown: BoolArray, limit: int | None
    ) -> None:
        self._model, self._limit = model, limit
        truth, layer, n_images = model.table.truth, model.first_layer, len(explorer.images)
        is_copy = region_flags(truth) & ~distinct_regions(truth)
        is_found = model.matched.object_scores >= explorer.score
        is_error = (layer.outcome < TRUE_POSITIVE) & (model.score >= explorer.score)
        self._by_image = [
            _grouped(model.object_image, ~is_copy, ~is_found, n_images),
            _grouped(model.image, shown, is_error, n_images),
        ]
        self._ids = {}
        if explorer.video:
            self._ids = {"objects": TrackIds(truth), "detections": TrackIds(model.table.detections)}
            tracked = self._ids["detections"].is_tracked & (model.places[:-1] < 0)
            on_image = model.image_places[model.table.detections.image]
            self._unscored = _grouped(on_image, tracked, tracked, n_images)
        self._poses = Poses(model.table) if explorer.has_joints else None
        pairs, self._notes = model.table.pairs, ReviewNotes(model)
        self._paired = model.places[model.table.ranked[pairs.position]] + 1  # 0: it is not held
        self._pairs = group_rows(self._paired, len(model.rows) + 1)

    def boxes_on(self, image: int) -> FloatArray:
        objects, places = (
            rows[starts[image] : starts[image + 1]] for rows, starts in self._by_image
        )
        table = self._model.table
        return np.vstack(
            [table.truth.boxes[objects], table.detections.boxes[self._model.rows[places]]]
        )

    def on(
        self, images: IndexArray, frames: FloatArray, scales: FloatArray
    ) -> list[dict[str, Any]]:
        table = self._model.table
        scenes: list[dict[str, Any]] = [{"objects": {}, "detections": {}} for _ in images]
        for side, (rows, starts) in zip(("objects", "detections"), self._by_image, strict=True):
            taken, offsets = take_ragged(starts, images)
            owner = np.repeat(np.arange(len(images)), np.diff(offsets))
            kept = np.arange(len(taken)) - offsets[owner] < (self._limit or len(taken))
            for at in np.unique(owner[~kept]).tolist():
                scenes[at]["omitted"] = True
            chosen, owner = rows[taken[kept]], owner[kept]
            scale = (frames if table.truth.normalised else scales)[owner]
            if side == "objects":
                shapes = _shapes(table.protocol.geometry.draw(table.truth, chosen), scale)
            else:
                drawing = table.protocol.geometry.draw(table.detections, self._model.rows[chosen])
                shapes = _shapes(drawing, scale)
                self._add_overlaps(shapes, chosen)
            self._notes.add(shapes, chosen, is_truth=side == "objects")
            self._add_joints(shapes, chosen, is_truth=side == "objects")
            if self._ids:
                self._ids[side].add(
                    shapes, chosen if side == "objects" else self._model.rows[chosen]
                )
            for at, row, shape in zip(owner.tolist(), chosen.tolist(), shapes, strict=True):
                scenes[at][side][row] = shape
        if self._ids:
            self._add_unscored(scenes, images, frames if table.truth.normalised else scales)
        return scenes

    def _add_unscored(
        self, scenes: list[dict[str, Any]], images: IndexArray, scales: FloatArray
    ) -> None:
        """Add a tracker's boxes past the limit on detections, since tracking has no such limit."""
        (rows, starts), detections = self._unscored, self._model.table.detections
        taken, offsets = take_ragged(starts, images)
        chosen, owner = rows[taken], np.repeat(np.arange(len(images)), np.diff(offsets))
        shapes = _shapes(Drawing(detections.boxes[chosen]), scales[owner])
        self._ids["detections"].add(shapes, chosen)
        for at, shape in zip(owner.tolist(), shapes, strict=True):
            scenes[at].setdefault("unscored", []).append(shape)

    def _add_joints(self, shapes: list[dict[str, Any]], chosen: IndexArray, is_truth: bool) -> None:
        """Add the sides of poses, and compare detections with the nearest object of their class."""
        if self._poses is None:
            return
        model = self._model
        rows = chosen if is_truth else model.rows[chosen]
        self._poses.add_sides(shapes, rows, is_truth)
        if not is_truth:
            self._poses.add_errors(shapes, rows, model.nearest(model.matched.iou)[0].object[rows])

    def _add_overlaps(self, shapes: list[dict[str, Any]], places: IndexArray) -> None:
        """Add each detection's nearest objects of its class and of others, and all it may match."""
        model, pairs = self._model, self._model.table.pairs
        rows = model.rows[places]
        for key, nearest in zip(("same", "other"), model.nearest(model.matched.iou), strict=True):
            near = np.flatnonzero(nearest.object[rows] >= 0)
            columns = nearest.object[rows[near]].tolist(), floored(nearest.overlap[rows[near]])
            for at, *pair in zip(near.tolist(), *columns, strict=True):
                shapes[at][key] = pair
        taken, offsets = take_ragged(self._pairs[1], places + 1)
        owner = np.repeat(np.arange(len(places)), np.diff(offsets)).tolist()
        chosen = self._pairs[0][taken]
        more = zip(
            owner, pairs.object[chosen].tolist(), floored(pairs.overlap[chosen]), strict=True
        )
        for at, *pair in more:
            if pair != shapes[at].get("same"):
                shapes[at].setdefault("more", []).append(pair)


def _grouped(
    image: IndexArray, shown: BoolArray, first: BoolArray, n_images: int
) -> tuple[IndexArray, Any]:
    rows = np.r_[np.flatnonzero(shown & first), np.flatnonzero(shown & ~first)].astype(np.int32)
    order, starts = group_rows(image[rows], n_images)
    return rows[order], starts


def floored(overlaps: FloatArray) -> list[float]:
    """Round overlaps down, so that one below the threshold is never shown as reaching it."""
    return (np.floor(overlaps * 1000 + 1e-9) / 1000).tolist()


def _shapes(drawing: Drawing, scales: FloatArray) -> list[dict[str, Any]]:
    def placed(points: FloatArray, scale: FloatArray) -> Any:
        with np.errstate(over="ignore"):
            return np.nan_to_num(points * scale).clip(-_FARTHEST, _FARTHEST).round().astype(int)

    boxes = placed(drawing.boxes, np.tile(scales, 2)).tolist()
    shapes: list[dict[str, Any]] = [{"box": box} for box in boxes]
    for at, shape in enumerate(shapes):
        if drawing.rings is not None:
            shape["rings"] = [
                placed(ring, scales[at]).ravel().tolist() for ring in drawing.rings[at]
            ]
        for key, parts in (("points", drawing.points), ("bones", drawing.bones)):
            if parts is not None:
                shape[key] = placed(parts[at], scales[at]).ravel().tolist()
        if drawing.masks is not None:
            shape["mask"] = [*drawing.masks.sizes[at].tolist(), drawing.masks.counts(at)]
    return shapes
