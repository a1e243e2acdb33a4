"""Everything that the page counts from: one or two models, on shared images and classes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from deteval._analysis.audit.evidence import similar_labels
from deteval._analysis.audit.suspects import (
    KINDS,
    LIKELY,
    Suspects,
    find_suspects,
    suspects_of_model,
)
from deteval._analysis.comparable import checked_model, pair_objects, require_same_protocol
from deteval._analysis.comparison.paired_detections import Placed, pair_detections
from deteval._analysis.diagnosis.groups import Group, groups_of, size_groups
from deteval._analysis.short_paths import PathShortener, shortest_endings
from deteval._data import Classes, Id, Images
from deteval._data.ranking import places_in_group
from deteval._data.shapes.keypoints import Keypoints
from deteval._detection.scores import DetectionScores
from deteval._report.analyses import PageSettings, working_score
from deteval._report.explorer.model import PageModel
from deteval._report.explorer.review import review_keys
from deteval._report.explorer.video import Video
from deteval._report.pictures import PictureFolder
from deteval._utils import parallel
from deteval._utils.arrays import IndexArray, OffsetArray
from deteval._utils.files import PathLike
from deteval.curves._interpolation import RECALL_GRIDS


class Explorer:
    """The data of a page. It holds up to `limit` detections of each model, or all for None."""

    def __init__(
        self, results: Sequence[DetectionScores], settings: PageSettings, limit: int | None = None
    ) -> None:
        require_same_protocol(results[0], results[-1])
        results = [
            checked_model(
                result, f"model {letter}" if results[1:] else "the model", settings.accept
            )
            for letter, result in zip("AB", results, strict=False)
        ]
        self.results, self.shorten = results, PathShortener(results, settings.option_files)
        self.protocol, self.settings = results[0].protocol, settings
        self.images = Images.of((), _entries([result.matches.truth.images for result in results]))
        self.classes = Classes.of((), _entries([result.classes for result in results]))
        self.image_names = _distinct(
            shortest_endings(self.images.names), shortest_endings(list(map(str, self.images.ids)))
        )
        self.class_names = _distinct(self.classes.names, self.classes.ids)
        self.counterparts: OffsetArray | None = None
        if len(results) == 2:
            self.counterparts = pair_objects(results[0], results[1], self.images)
        self.models = [PageModel(result, self.images, self.classes, limit) for result in results]
        self.scores = parallel.map_all(lambda m: working_score(m.deployed, settings), self.models)
        self.video = Video.of(results, self.images, settings)
        self._sizes = [size_groups(model.table) for model in self.models]
        self._slices = [
            groups_of(model.table, settings.slices, settings.slice_by)[0] for model in self.models
        ]

    @property
    def score(self) -> float:
        """The score threshold at which the page opens, which is the same for both models."""
        return self.scores[0]

    @property
    def has_joints(self) -> bool:
        return self.protocol.geometry.shape_type is Keypoints

    def picture_folder(self, folder: PathLike) -> PictureFolder:
        return PictureFolder(folder, self.models[0].table.truth, self.images.ids)

    def core(self, names: Sequence[str]) -> dict[str, Any]:
        """Return the data that the first screen needs."""
        protocol, matched = self.protocol, self.models[0].matched
        models = zip(self.models, names, self.scores, strict=True)
        return {
            "classes": self.class_names,
            "images": self.image_names,
            "ious": [round(iou, 12) for iou in protocol.iou_thresholds],
            "firstIou": protocol.threshold_index(matched.iou),
            "overlapName": protocol.geometry.overlap_name,
            "interpolation": protocol.interpolation,
            "recallGrids": RECALL_GRIDS,
            "score": self.score,
            "review": review_keys(self.models, [*self.image_names, *self.class_names]),
            "pageLength": self.settings.top,
            "groups": [
                {"name": name, "of": group.of, "isSize": at < len(self._sizes[0])}
                for at, (name, group) in enumerate(self._groups[0].items())
            ],
            "models": [m.columns() | {"name": name, "score": score} for m, name, score in models],
            "counterparts": self.counterparts,
            "video": self.video and self.video.columns(self.shorten),
            "suspects": self.suspect_columns,
            "twins": None if self.twins is None else self._ranks_in_image(self.twins),
        }

    def layers(self) -> list[dict[str, Any]]:
        """Return each model's data for the other IoU thresholds and for the groups."""
        return [
            model.layers([groups.get(name) for name in self._groups[0]])
            for model, groups in zip(self.models, self._groups, strict=True)
        ]

    @cached_property
    def twins(self) -> IndexArray | None:
        """For each detection of B, the same one of A, or -1."""

        def placed(model: PageModel) -> Placed:
            return model.table.detections.boxes[model.rows], model.image, model.label

        if len(self.models) == 1:
            return None
        return pair_detections(placed(self.models[1]), placed(self.models[0]), len(self.images))

    @cached_property
    def suspects(self) -> Suspects:
        """The likely label errors, on the evidence of all models."""
        matched, results = zip(*((m.matched, m.result) for m in self.models), strict=True)
        if len(self.models) == 1:
            suspects = suspects_of_model(*matched, *results)
            suspects = suspects._replace(image=self.models[0].image_places[suspects.image])
        else:
            suspects = find_suspects(matched, results, self.images)
        return suspects.take(suspects.suspicion >= LIKELY)

    @cached_property
    def suspect_columns(self) -> dict[str, IndexArray]:
        """Each suspect and its evidence, in the rows of the model with the most evidence.

        `row` is the label, or the detection where a label is missing. `evidence` is the detection
        that speaks against the label, or the label that it repeats, or -1.
        """
        suspects = self.suspects
        row, evidence = suspects.object.copy(), np.full(len(suspects.object), -1)
        for at, model in enumerate(self.models):
            selected = suspects.best_model == at
            evidence[selected] = model.places[suspects.detection_rows[selected, at]]
            if at and self.counterparts is not None:
                selected &= row >= 0
                row[selected] = self.counterparts[row[selected]]
        is_missing, is_repeat = suspects.object < 0, suspects.kind == KINDS.index("duplicate")
        row[is_missing], evidence[is_missing] = evidence[is_missing], -1
        if is_repeat.any():
            evidence[is_repeat] = self._most_similar_labels()[row[is_repeat]]
        columns = {
            "kind": suspects.kind,
            "model": suspects.best_model,
            "row": row,
            "evidence": evidence,
        }
        return {name: column[row >= 0].astype(np.int32) for name, column in columns.items()}

    def _most_similar_labels(self) -> IndexArray:
        """Return, for each label of A, the label that has most nearly its shape, or -1."""
        truth = self.models[0].table.truth
        first, second, overlap = similar_labels(truth, self.protocol)
        order = np.argsort(np.r_[overlap, overlap], kind="stable")
        similar = np.full(len(truth), -1, np.int32)
        similar[np.r_[first, second][order]] = np.r_[second, first][order]  # the last one stays
        return similar

    @cached_property
    def _groups(self) -> list[dict[str, Group]]:
        """Each model's groups by name. A slice by size is one of the sizes."""
        named = []
        for sizes, slices in zip(self._sizes, self._slices, strict=True):
            groups = {str(group.value): group for group in sizes}
            for group in slices:
                if (group.by, group.of) != ("size", "objects") or group.value not in groups:
                    groups[slice_name(group.by, group.value)] = group
            named.append(groups)
        return named

    def _ranks_in_image(self, rows: IndexArray) -> IndexArray:
        """Give A's detections by their rank in their image, which takes a third of the bytes."""
        return np.append(places_in_group(self.models[0].image, len(self.images)), [-1])[rows]


def slice_name(by: str, value: str | None) -> str:
    return f"{by}: {'(none)' if value is None else value}"


def _entries(tables: Sequence[Images | Classes]) -> dict[Id, Any]:
    """Merge the images or classes of the results, which differ if the ground truth lists none."""
    return {
        key: entry for table in tables for key, entry in zip(table.ids, table.fields, strict=True)
    }


def _distinct(names: Sequence[str], ids: Sequence[Id]) -> list[str]:
    """Add the id to names that occur twice, since the page's URLs identify things by name."""
    uses = Counter(names)
    return [
        name if uses[name] == 1 else f"{name} ({key})" for name, key in zip(names, ids, strict=True)
    ]
