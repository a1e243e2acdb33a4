"""The options that say how input is read."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Literal, NamedTuple, Self, TypedDict, get_args

import numpy as np

from deteval._data import Annotations, Detections, GroundTruth, Id
from deteval._data.geometry import GEOMETRIES
from deteval._data.geometry.base import SCORE_BOXES
from deteval._data.shapes.boxes import box_areas, convert_boxes
from deteval._io.formats import format_named
from deteval._utils.arrays import FloatArray
from deteval._utils.choices import BoxFormat, Coordinates, Resize, ScorePosition, ShapeKind
from deteval._utils.errors import Finding, Hint, InputError, Message, short_repr, suggest
from deteval._utils.files import PathLike
from deteval._utils.missing import MISSING

Names = PathLike | Sequence[str] | Mapping[Id, str]
GRIDS = {"percent": 100, "thousandths": 1000}  # what an image's width and height count as


class ReadKeywords(TypedDict, total=False):
    """The fields of `ReadOptions` as keywords of a public function, for type checkers."""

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
    dt_image_offset: int | None
    dt_input_size: float | Sequence[float] | None
    dt_resize: Resize | None
    images: PathLike | None
    image_sizes: PathLike | Mapping[Id, tuple[float, float]] | None
    image_list: PathLike | Sequence[Id] | None
    image_labels: PathLike | None
    class_hierarchy: PathLike | Mapping[str, Any] | None
    classes: Sequence[Id] | None
    class_map: Mapping[Id, Id] | None
    split: str | None


@dataclass(frozen=True)
class ReadOptions:
    """How the two inputs are read and joined. `deteval.evaluate` describes each option."""

    gt_format: str | None = None
    dt_format: str | None = None
    gt_box_format: BoxFormat | None = None
    dt_box_format: BoxFormat | None = None
    gt_coordinates: Coordinates | None = None
    dt_coordinates: Coordinates | None = None
    dt_score_position: ScorePosition | None = None
    gt_names: Names | None = None
    dt_names: Names | None = None
    dt_class_offset: int | None = None
    dt_image_offset: int | None = None
    dt_input_size: float | Sequence[float] | None = None
    dt_resize: Resize | None = None
    images: PathLike | None = None
    image_sizes: PathLike | Mapping[Id, tuple[float, float]] | None = None
    image_list: PathLike | Sequence[Id] | None = None
    image_labels: PathLike | None = None
    class_hierarchy: PathLike | Mapping[str, Any] | None = None
    classes: Sequence[Id] | None = None
    class_map: Mapping[Id, Id] | None = None
    split: str | None = None

    @classmethod
    def parse(cls, keywords: Mapping[str, Any]) -> Self:
        """Check the keywords of a public function."""
        for name in keywords.keys() - ReadKeywords.__annotations__.keys():
            raise TypeError(
                f"unexpected keyword argument {name!r}; those for reading are "
                f"{', '.join(ReadKeywords.__annotations__)}"
            )
        for name in ("dt_class_offset", "dt_image_offset"):
            if (offset := keywords.get(name)) is not None and not isinstance(offset, Integral):
                raise InputError(f"{name} must be a whole number, not {short_repr(offset)}.")
        return cls(**keywords)


class SourceOptions(NamedTuple):
    """What a reader is told about its source. None means that the source has to show it."""

    role: Literal["gt", "dt"]
    iou_type: str = "bbox"
    format: str | None = None
    box_format: BoxFormat | None = None
    coordinates: Coordinates | None = None
    score_position: ScorePosition | None = None
    truth: Callable[[], GroundTruth] | None = None  # waits until the ground truth has been read
    grid: int | None = None  # a reader takes such numbers for pixels, and `apply_grid` divides
    names: Names | None = None
    drop_invalid: bool = False
    split: str | None = None

    @classmethod
    def of(
        cls,
        role: Literal["gt", "dt"],
        iou_type: str,
        options: ReadOptions,
        drop_invalid: bool = False,
    ) -> Self:
        def chosen(name: str, choices: Any) -> Any:
            given = getattr(options, f"{role}_{name}", None)
            word = None if given is None else str(given).lower().replace("ized", "ised")
            if word is not None and word not in get_args(choices):
                problem = f" is {short_repr(given)}: use {', '.join(get_args(choices))}."
                raise InputError(Message(Hint(f"{role}_{name}"), problem))
            return word

        given, coordinates = getattr(options, f"{role}_format"), chosen("coordinates", Coordinates)
        return cls(
            role,
            iou_type,
            None if given in (None, "auto") else format_named(given),
            chosen("box_format", BoxFormat),
            "pixels" if coordinates in GRIDS else coordinates,
            chosen("score_position", ScorePosition),
            grid=GRIDS.get(coordinates),
            names=getattr(options, f"{role}_names"),
            drop_invalid=drop_invalid,
            split=None if options.split is None else str(options.split),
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

    def lacks_shapes(self, name: str) -> InputError:
        problem = f"{name} has no {self.shapes}, so it cannot be scored as {self.iou_type}. "
        return InputError(problem + SCORE_BOXES, "missing-shape")

    def hint(self, name: str, value: object = None) -> Hint:
        """One of the options that exist for both inputs, as it is called for this one."""
        return Hint(f"{self.role}_{name}", value)


def apply_grid(rows: Annotations, options: SourceOptions) -> Annotations:
    """Turn percent or thousandths of the image into fractions of it."""
    if not options.grid:
        return rows
    factors = np.full((len(rows), 2), 1 / options.grid)
    shapes = None if rows.shapes is None else rows.shapes.scaled(factors)
    boxes, area = rows.boxes / options.grid, _areas_of_their_own(rows)
    description = rows.metadata.description.replace("pixels", f"0 to {options.grid}")
    rows = replace(rows, boxes=boxes, shapes=shapes, stated_area=area, normalised=True)
    return rows.with_metadata(description=description)


def apply_overrides(rows: Annotations, options: SourceOptions) -> Annotations:
    """Apply the box format and the coordinates in the options to rows that are built already.

    Boxes are converted once. If that has happened, an option that says otherwise is refused.
    """
    if options.box_format:  # it answers the reader's doubt
        findings = tuple(one for one in rows.metadata.findings if not _asks_for_box_format(one))
        rows = rows.with_metadata(findings=findings)
    if options.coordinates:
        rows = replace(rows, normalised=options.coordinates == "normalised")
    wanted, present = options.box_format, rows.metadata.box_format
    if wanted is None or wanted == present:
        return rows
    if present != "xywh":
        message = suggest("{} was not used: ", options.hint("box_format", wanted))
        message += f"the boxes of {rows.origin.name} were read as {present} already. "
        message += "Give the format where they are first read."
        finding = Finding("unused-option", message, len(rows), tolerated=not len(rows))
        return rows.with_metadata(findings=(*rows.metadata.findings, finding))
    area = _areas_of_their_own(rows)
    rows = replace(rows, boxes=convert_boxes(rows.boxes, wanted, "xywh"), stated_area=area)
    return rows.with_metadata(box_format=wanted)


def _asks_for_box_format(finding: Finding) -> bool:
    return sum(hint.option.endswith("_box_format") for hint in finding.hints) > 1


def _areas_of_their_own(rows: Annotations) -> FloatArray | None:
    """The stated areas. One that is the product of the last two numbers was misread with them."""
    area = rows.stated_area
    return None if area is None else np.where(area == box_areas(rows.boxes), MISSING, area)
