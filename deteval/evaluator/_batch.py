"""The predictions and the targets of the same images, in order of arrival."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from deteval._data import Id
from deteval._data.geometry.base import Geometry
from deteval._data.names import may_be_same_image
from deteval._io.per_image.columns import ImageColumns, mixed_ids, repeats_in, swapped_sides
from deteval._utils.errors import InputError, short_repr
from deteval._utils.text import pluralize


@dataclass(frozen=True, eq=False)
class Batch:
    image_ids: list[Id] | None  # None if they were not given
    predictions: ImageColumns
    targets: ImageColumns | None  # None if the ground truth was given beforehand

    def __len__(self) -> int:
        return len(self.predictions)

    @classmethod
    def of(cls, predictions: ImageColumns, targets: ImageColumns | None) -> Batch:
        """Check that the two sides are of the same images."""
        if targets is None:
            if (ids := predictions.identities()) is None:
                raise InputError(
                    "The predictions do not say which image each is of. Give a mapping from each "
                    "image's id or file name, or an 'image_id' in each dict.",
                    "missing-field",
                )
            return cls(ids, predictions, None)
        if len(predictions) != len(targets):
            raise InputError(
                f"predictions has {pluralize(len(predictions), 'image')} and targets has "
                f"{len(targets):,}. Give one dict per image on both sides, empty images too."
            )
        if targets.had_scores and predictions.lacks_scores:
            raise swapped_sides()
        _require_same("image_id", predictions.image_ids, targets.image_ids)
        if any(predictions.fields) and any(targets.fields):
            _require_same("file_name", predictions.file_names, targets.file_names)
        pairs = zip(targets.image_ids, predictions.image_ids, strict=True)
        image_ids = [other if one is None else one for one, other in pairs]
        if 0 < image_ids.count(None) < len(image_ids):
            raise mixed_ids(image_ids, "targets")
        return cls(None if None in image_ids else image_ids or None, predictions, targets)  # type: ignore[arg-type]

    @property
    def sides(self) -> list[ImageColumns]:
        return [self.predictions] if self.targets is None else [self.targets, self.predictions]

    @classmethod
    def concatenate(cls, parts: Sequence[Batch]) -> Batch:
        if len(parts) == 1:
            return parts[0]
        targets = [part.targets for part in parts if part.targets is not None]
        return cls(
            [image_id for part in parts for image_id in part.image_ids or ()] or None,
            ImageColumns.concatenate([part.predictions for part in parts]),
            ImageColumns.concatenate(targets) if targets else None,
        )

    def repeats(self) -> list[tuple[int, int]]:
        return repeats_in(self.image_ids or ())

    def without_repeats(self) -> Batch:
        if not (later := [at for at, _ in self.repeats()]):
            return self
        targets = None if self.targets is None else self.targets.without_images(later)
        ids = list(dict.fromkeys(self.image_ids or ()))
        return Batch(ids, self.predictions.without_images(later), targets)

    def to_state(self) -> dict[str, Any]:
        targets = None if self.targets is None else self.targets.to_state()
        return {
            "image_ids": self.image_ids,
            "predictions": self.predictions.to_state(),
            "targets": targets,
        }

    @classmethod
    def from_state(cls, state: Mapping[str, Any], geometry: Geometry) -> Batch:
        predicted, labelled = state["predictions"], state["targets"]
        if "image_fields" in state:  # version 1 kept only the targets' fields, and no names
            fields = state["image_fields"]
            common = {"image_ids": state["image_ids"] or [None] * len(fields), "names": []}
            predicted, labelled = (
                predicted | common | {"fields": [{}] * len(fields)},
                labelled | common | {"fields": fields},
            )
        targets = None if labelled is None else ImageColumns.from_state(labelled, geometry)
        return cls(state["image_ids"], ImageColumns.from_state(predicted, geometry), targets)


def _require_same(key: str, predicted: Sequence[Id | None], labelled: Sequence[Id | None]) -> None:
    for at, (one, other) in enumerate(zip(predicted, labelled, strict=True)):
        if one is not None and other is not None and not may_be_same_image(one, other):
            raise InputError(
                f"predictions[{at}] has the {key} {short_repr(one)} and targets[{at}] has "
                f"{short_repr(other)}. Give both sides in the same order."
            )
