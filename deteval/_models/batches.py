"""Turns what a model gives for a batch into columns, and all batches into detections."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple, Self

from deteval._data import Classes, Detections, Id
from deteval._data.geometry import get_geometry
from deteval._data.id_tables import class_entries
from deteval._io.per_image.columns import ImageColumns
from deteval._io.per_image.frameworks import as_sample
from deteval._io.per_image.samples import SampleOptions, read_samples
from deteval._models.pictures import Picture, Pictures
from deteval._models.runner import Runner, reporting_failures
from deteval._utils.errors import InputError

_SHAPES = ("segm", "keypoints", "obb", "box3d")  # in the order of looking for them


class Batch(NamedTuple):
    """The detections of consecutive pictures. Masks are compressed."""

    columns: ImageColumns
    iou_type: str  # "bbox" if there are no detections

    @classmethod
    def run(cls, runner: Runner, pictures: Sequence[Picture], name: str) -> Self:
        """Run the model that is called `name`, and keep none of its tensors."""
        places = [entry.get("file_name") or f"frame {entry['frame']}" for entry, _ in pictures]
        fields = [
            {**entry, "width": picture.width, "height": picture.height}
            for entry, picture in pictures
        ]
        among = f"the batch that starts with {places[0]}" if places[1:] else places[0]
        with reporting_failures(f"{name} failed on {among}"):
            outputs = runner([picture for _, picture in pictures])
        iou_type = runner.iou_type or _shapes_in(outputs)
        options = SampleOptions(name, True, get_geometry(iou_type))
        columns = read_samples(dict(zip(places, outputs, strict=True)), options)
        columns = replace(
            columns,
            # Only values of the rows are kept, such as tracks. The model knows no picture's name.
            fields=[
                {key: value for key, value in stated.items() if isinstance(value, list)} | entry
                for stated, entry in zip(columns.fields, fields, strict=True)
            ],
            names={key: columns.names[key] for key in columns.class_ids if key in columns.names},
        )
        if not len(columns.label):
            return cls(replace(columns, shapes=None), "bbox")
        return cls(columns, iou_type)

    def agrees_with(self, other: Batch) -> bool:
        """Tell whether two runs on the same pictures differ only by rounding."""
        one, two = self.columns, other.columns
        if (self.iou_type, list(one.fields)) != (other.iou_type, list(two.fields)):
            return False
        pairs = [(image, image + len(one)) for image in range(len(one))]
        return not ImageColumns.concatenate([one, two]).differing_beyond_rounding(pairs)


def _shapes_in(outputs: Sequence[Any]) -> str:
    """Find the kind of shape that a user's model gives beside its boxes."""
    for iou_type in _SHAPES:
        key = get_geometry(iou_type).key
        with suppress(InputError, LookupError, TypeError):  # reading the boxes reports it
            samples = (as_sample(output, key) for output in outputs)
            if any(isinstance(one, Mapping) and one.get(key) is not None for one in samples):
                return iou_type
    return "bbox"


def as_detections(
    batches: Sequence[Batch], runner: Runner, pictures: Pictures, name: str
) -> Detections:
    """Join the batches. The result lists every picture, and every class that the model has."""
    kinds = sorted({batch.iou_type for batch in batches if len(batch.columns.label)})
    if len(kinds) > 1:
        problem = f"{name} gave {' for some pictures and '.join(kinds)} for others."
        raise InputError(f"{problem} Give the same shapes for all.", "model-failed")
    iou_type = kinds[0] if kinds else runner.iou_type or "bbox"
    columns = ImageColumns.concatenate([batch.columns for batch in batches])
    if not kinds and (shape_type := get_geometry(iou_type).shape_type):
        columns = replace(columns, shapes=shape_type.from_user([]))
    rows = columns.build(Detections, name, pictures.ids(len(columns)), "xyxy")
    rows = with_all_classes(rows, runner.class_names)
    first_frame = 0 if rows.images.are_frames else None
    return rows.with_metadata(iou_type=iou_type, first_frame=first_frame)


def with_all_classes(rows: Detections, names: Mapping[int, str]) -> Detections:
    """List the model's classes. A label that is text, and has no number, is its own id.

    A number that the model did not give could be taken for the id of another class in the labels.
    """
    entries = dict(class_entries(dict[Id, str](names.items())))
    numbers: dict[Id, Id] = {entry["name"]: key for key, entry in entries.items() if entry}
    ids = [numbers.get(key, key) for key in rows.classes.ids]
    for key, entry in zip(ids, rows.classes.fields, strict=True):
        entries.setdefault(key, {"name": key} if isinstance(key, str) else dict(entry))
    return rows.reindex(rows.images, Classes.of((), entries), class_ids=ids)
