"""The options that say how input is read."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any, Literal, NamedTuple, Self, TypedDict, get_args

import numpy as np

from deteval._utils.arrays import MISSING
from deteval._utils.files import PathLike
from deteval.choices import BoxFormat, Coordinates, ScorePosition, ShapeKind
from deteval.data import Annotations, Detections, GroundTruth, Id
from deteval.errors import Finding, Hint, InputError, Message, short_repr, suggest
from deteval.formats import format_named
from deteval.geometry import GEOMETRIES
from deteval.shapes.boxes import box_areas, convert_boxes

Names = PathLike | Sequence[str] | Mapping[Id, str]


class ReadOptions(TypedDict, total=False):
    """How the two inputs are read and joined. :func:`deteval.evaluate` describes each option."""

    gt_format: str | None
    dt_format: str | None
    gt_box_format: BoxFormat | None
    dt_box_format: BoxFormat | None
    gt_coordinates: Coordinates | None
    dt_coordinates: Coordinates | None
    dt_score_position: ScorePosition | None
    gt_names: Names | None
    dt_names: Names | None
    dt_class_offset: int | None
    images: PathLike | None
    image_sizes: PathLike | Mapping[Id, tuple[float, float]] | None
    image_list: PathLike | Sequence[Id] | None
    image_labels: PathLike | None
    class_hierarchy: PathLike | Mapping[str, Any] | None


class SourceOptions(NamedTuple):
    """What a reader is told about its source. None means that the source has to show it."""

    role: Literal["gt", "dt"]
    iou_type: str = "bbox"
    format: str | None = None
    box_format: BoxFormat | None = None
    coordinates: Coordinates | None = None
    score_position: ScorePosition | None = None
    truth: Callable[[], GroundTruth] | None = None  # waits until the ground truth has been read

    @classmethod
    def of(cls, role: Literal["gt", "dt"], iou_type: str, options: Mapping[str, Any]) -> Self:
        def chosen(name: str, choices: Any) -> Any:
            given = options.get(f"{role}_{name}")
            word = None if given is None else str(given).lower().replace("ized", "ised")
            if word is not None and word not in get_args(choices):
                problem = f" is {short_repr(given)}: use {', '.join(get_args(choices))}."
                raise InputError(Message(Hint(f"{role}_{name}"), problem))
            return word

        given = options.get(f"{role}_format")
        return cls(
            role,
            iou_type,
            None if given in (None, "auto") else format_named(given),
            chosen("box_format", BoxFormat),
            chosen("coordinates", Coordinates),
            chosen("score_position", ScorePosition),
        )

    @property
    def is_detections(self) -> bool:
        return self.role == "dt"

    @property
    def kind(self) -> type[Annotations]:
        return Detections if self.is_detections else GroundTruth

    @property
    def title(self) -> str:
        return "detections" if self.is_detections else "ground truth"

    @property
    def shapes(self) -> ShapeKind:
        return GEOMETRIES[self.iou_type][1]

    def hint(self, name: str, value: object = None) -> Hint:
        """One of the options that exist for both inputs, as it is called for this one."""
        return Hint(f"{self.role}_{name}", value)


def check_options(options: Mapping[str, Any]) -> None:
    for name in options.keys() - ReadOptions.__annotations__.keys():
        raise TypeError(
            f"unexpected keyword argument {name!r}; those for reading are "
            f"{', '.join(ReadOptions.__annotations__)}"
        )
    offset = options.get("dt_class_offset")
    if offset is not None and not isinstance(offset, Integral):
        raise InputError(f"dt_class_offset must be a whole number, not {short_repr(offset)}.")


def apply_overrides(rows: Annotations, options: SourceOptions) -> Annotations:
    """Apply the box format and the coordinates in the options to rows that are built already.

    Boxes are converted once. If that has happened, an option that says otherwise gets a warning.
    """
    if options.coordinates:
        rows = replace(rows, normalised=options.coordinates == "normalised")
    wanted, present = options.box_format, rows.metadata.box_format
    if wanted is None or wanted == present:
        return rows
    if present != "xywh":
        message = suggest("{} was not used: ", options.hint("box_format", wanted))
        message += f"the boxes of {rows.origin.name} were read as {present} already."
        finding = Finding("unused-option", message, len(rows))
        return rows.with_metadata(findings=(*rows.metadata.findings, finding))
    area = rows.stated_area
    if area is not None:  # one that is the product of the last two numbers was misread with them
        area = np.where(area == box_areas(rows.boxes), MISSING, area)
    rows = replace(rows, boxes=convert_boxes(rows.boxes, wanted, "xywh"), stated_area=area)
    return rows.with_metadata(box_format=wanted)
