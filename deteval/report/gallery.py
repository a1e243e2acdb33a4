"""Chooses the images that a report shows, and lists what the page's script draws on each."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import numpy as np

from deteval._utils.arrays import BoolArray, FloatArray, IndexArray, json_number
from deteval._utils.files import PathLike
from deteval.analysis.comparison import ChangedObjects, Comparison
from deteval.analysis.diagnosis import Diagnosis
from deteval.data import Classes, Id
from deteval.data.ranking import group_rows
from deteval.errors import Finding, pluralize, short_repr, suggest
from deteval.geometry.base import Drawing
from deteval.matching.selection import labels_of
from deteval.report.pictures import Picture, load_pictures

_SIDE = 1000  # a frame's longer side, in the whole units that shapes are drawn in
_MAX_ROWS = 1000  # objects, and detections, of one image
_MAX_CORNERS = 32
_MAX_CLASS_IMAGES = 100
_MAX_CLASS_MARKS = 40_000  # what the images for single classes may add to the page
_LABEL_CARDS = 6
_CHANGE_CARDS = 6


@dataclass(frozen=True)
class Card:
    """One model on one image. Focused rows stand out, and are drawn whatever their score."""

    model: int
    image: Id
    caption: str = ""
    objects: list[int] = field(default_factory=list)
    detections: list[int] = field(default_factory=list)
    only_class: int | None = None  # the card is shown only when the filter is on this class


class _Model:
    """A diagnosis, with its rows grouped by image."""

    def __init__(self, found: Diagnosis, classes: Classes) -> None:
        self.found, table = found, found.result.matches
        self.truth, self.detections = table.truth, table.detections
        self.counts = table.counted[0]
        place = classes.positions(found.result.classes.ids)
        self.object_class = place[labels_of(self.truth, table.protocol)]
        self.detection_class = place[labels_of(self.detections, table.protocol)]
        self.found_at = np.append(self.detections.score, np.nan)[found.matches.found_by]
        self._true_or_false = ~found.matches.ignored
        self._groups = [
            group_rows(item.image, len(item.images)) for item in (self.truth, self.detections)
        ]

    def rows(self, image_id: Id) -> tuple[IndexArray, IndexArray]:
        """The image's objects, and its true and false detections from the highest score down."""
        at = self.truth.images.index[image_id]
        objects, detections = (rows[starts[at] : starts[at + 1]] for rows, starts in self._groups)
        detections = detections[self._true_or_false[detections]]
        return objects, detections[np.argsort(-self.detections.score[detections], kind="stable")]

    def draw(self, objects: IndexArray, detections: IndexArray) -> tuple[Drawing, Drawing]:
        geometry = self.found.result.protocol.geometry
        return geometry.draw(self.truth, objects), geometry.draw(self.detections, detections)

    def worst_by_class(self) -> Iterator[tuple[int, Id]]:
        """Each class's worst image, then each one's second worst, and so on."""
        score, n_images = self.found.score, len(self.truth.images)
        missed = self.counts & ~(self.found_at >= score)
        false = self.found.matches.false_positive & (self.detections.score >= score)
        labels = np.r_[self.object_class[missed], self.detection_class[false]].astype(np.int64)
        images = np.r_[self.truth.image[missed], self.detections.image[false]]
        cells, errors = np.unique(labels * n_images + images, return_counts=True)
        label, image = np.divmod(cells[np.lexsort((-errors, cells // max(n_images, 1)))], n_images)
        rank = np.arange(len(label)) - np.searchsorted(label, label)
        for at in np.lexsort((-np.bincount(labels)[label], rank)):
            if rank[at] < 3:
                yield int(label[at]), self.truth.images.ids[image[at]]


class Gallery:
    """The cards of a report. `classes` is the table of the page's class filter."""

    def __init__(
        self,
        diagnoses: Sequence[Diagnosis],
        comparison: Comparison | None,
        classes: Classes,
        top: int,
        folder: PathLike | None,
    ) -> None:
        self._models = [_Model(item, classes) for item in diagnoses]
        self.worst = [self._worst(model, top) for model in range(len(diagnoses))]
        self.labels = [self._labels(model) for model in range(len(diagnoses))]
        self.fixed = self._changes(comparison.newly_found, "found") if comparison else []
        self.broken = self._changes(comparison.newly_lost, "lost") if comparison else []
        groups = (*self.worst, *self.labels, *self.fixed, *self.broken)
        self._cards = [card for group in groups for card in group]
        self.names: dict[Id, str] = {}
        for model in self._models:
            self.names |= zip(model.truth.images.ids, model.truth.images.names, strict=True)
        ids = list(dict.fromkeys(card.image for card in self._cards))
        self.pictures = dict.fromkeys(ids, Picture())
        if folder is not None:
            self.pictures = load_pictures(folder, self._models[0].truth, ids)
        self.keys = {item: key for key, item in enumerate(ids)}

    @property
    def warnings(self) -> tuple[Finding, ...]:
        faulty = {key: picture.problem for key, picture in self.pictures.items() if picture.problem}
        if not faulty:
            return ()
        first, problem = next(iter(faulty.items()))
        message = (
            f"Of the {pluralize(len(self.pictures), 'image')} in the report, {len(faulty):,} lack "
            f"a fitting picture. For {short_repr(self.names[first])}, {problem}. "
            + suggest("Check the folder given with {}.", "images")
        )
        return (Finding("picture-unusable", message, len(faulty)),)

    def to_script(self) -> list[dict[str, Any]]:
        """By key, each image's frame, picture and, for each model that shows it, marks."""
        cards: dict[Id, dict[int, list[Card]]] = {item: {} for item in self.keys}
        for card in self._cards:
            cards[card.image].setdefault(card.model, []).append(card)
        images = []
        for image_id, by_model in cards.items():
            frame, scale = self._frame(image_id, [self._models[item] for item in by_model])
            marks = {
                model: _marks(self._models[model], image_id, scale, chosen)
                for model, chosen in by_model.items()
            }
            images.append({"frame": frame, "picture": self.pictures[image_id].url, "marks": marks})
        return images

    def _worst(self, index: int, top: int) -> list[Card]:
        model = self._models[index]
        worst = [model.truth.images.ids[item] for item in model.found.worst_images[:top]]
        cards, added, marks = [Card(index, item) for item in worst], set(), 0
        for label, image_id in model.worst_by_class():
            if image_id in worst:
                continue
            if image_id not in added:
                added.add(image_id)
                marks += sum(map(len, model.rows(image_id)))
            spent = max(len(added) / _MAX_CLASS_IMAGES, marks / _MAX_CLASS_MARKS)
            if spent > 1 / len(self._models):
                break
            cards.append(Card(index, image_id, only_class=label))
        return cards

    def _labels(self, index: int) -> list[Card]:
        found, cards = self._models[index].found, []
        disputed = found.label_errors
        for at, row in enumerate(found.label_error_rows(_LABEL_CARDS)):
            other = int(disputed.object[at])
            label = "no label" if other < 0 else f"labelled {row['labelled']}"
            caption = f"Detected {row['class']} at {row['score']:.3g}; {label}"
            focus = [other] * (other >= 0), [int(disputed.detection[at])]
            cards.append(Card(index, row["image_id"], caption, *focus))
        return cards

    def _changes(self, changed: ChangedObjects, verb: str) -> list[list[Card]]:
        """Both models on the images where the scores of the changed objects add up highest."""
        truth = changed.truth
        image = truth.image[changed.rows]
        images, group = np.unique(image, return_inverse=True)
        weight = np.bincount(group, changed.scores - changed.scores.min(initial=0))
        pairs = []
        for at in images[np.argsort(-weight, kind="stable")[:_CHANGE_CARDS]]:
            chosen = image == at
            caption = f"{pluralize(int(chosen.sum()), 'object')} newly {verb}"
            rows = enumerate((changed.rows[chosen], changed.rows_of_b[chosen]))
            image_id = truth.images.ids[at]
            pairs.append([Card(model, image_id, caption, mine.tolist()) for model, mine in rows])
        return pairs

    def _frame(self, image_id: Id, models: Sequence[_Model]) -> tuple[list[int], FloatArray]:
        """The frame's size, and the factors from the image's coordinates to the frame's."""
        truth = models[0].truth
        size = truth.images.sizes[truth.images.index[image_id]]
        if np.isnan(size).any():
            size = np.array(self.pictures[image_id].size or (4, 3), float)
            if not self.pictures[image_id].size and not truth.normalised:  # hold every box
                drawn = (model.draw(*model.rows(image_id)) for model in models)
                boxes = np.vstack([drawing.boxes for drawing in chain.from_iterable(drawn)])
                reach = np.nan_to_num(boxes[:, :2] + boxes[:, 2:]).max(axis=0, initial=1e-9)
                size *= min((reach / size).max(), 1e300) * 1.03
        frame = np.maximum(size / size.max() * _SIDE, 1)
        return frame.round().astype(int).tolist(), frame if truth.normalised else frame / size


def _marks(model: _Model, image_id: Id, scale: FloatArray, cards: Sequence[Card]) -> dict[str, Any]:
    """See `marksOf` in templates/page.js for the columns."""
    all_objects, all_detections = model.rows(image_id)
    focus = [row for card in cards for row in card.objects]
    finders = model.found.matches.found_by[focus].tolist()
    objects = _limited(all_objects, focus)
    detections = _limited(all_detections, [row for c in cards for row in c.detections] + finders)
    drawn_objects, drawn_detections = model.draw(objects, detections)
    object_columns = (
        objects.tolist(),
        model.object_class[objects].tolist(),
        _shapes(drawn_objects, scale),
        map(json_number, model.found_at[objects].tolist()),
        model.counts[objects].astype(int).tolist(),
    )
    detection_columns = (
        detections.tolist(),
        model.detection_class[detections].tolist(),
        _shapes(drawn_detections, scale),
        model.detections.score[detections].tolist(),
        model.found.errors.detection_type[detections].tolist(),
        model.found.matches.object[detections].tolist(),
    )
    return {
        "objects": list(zip(*object_columns, strict=True)),
        "detections": list(zip(*detection_columns, strict=True)),
        "omitted": len(all_objects) + len(all_detections) - len(objects) - len(detections),
    }


def _limited(rows: IndexArray, needed: list[int]) -> IndexArray:
    kept: BoolArray = np.arange(len(rows)) < _MAX_ROWS
    return rows if kept.all() else rows[kept | np.isin(rows, needed[:_MAX_ROWS])]


def _shapes(drawing: Drawing, scale: FloatArray) -> list[list[Any]]:
    """Each row's box and, for polygons and keypoints, the SVG path to draw."""

    def placed(points: FloatArray) -> list[Any]:
        with np.errstate(over="ignore"):
            units = np.nan_to_num(points.reshape(-1, 2) * scale).clip(-9 * _SIDE, 9 * _SIDE)
        return units.round().astype(int).reshape(points.shape).tolist()

    boxes = placed(drawing.boxes)
    for box, rings in zip(boxes, drawing.rings or (), strict=False):
        corners = (placed(ring[:: len(ring) // _MAX_CORNERS + 1].ravel()) for ring in rings)
        box.append("".join(f"M{' '.join(map(str, ring))}z" for ring in corners if ring))
    for box, points in zip(boxes, drawing.points or (), strict=False):
        box += ["", "".join(f"M{x} {y}h0" for x, y in placed(points))]
    return boxes
