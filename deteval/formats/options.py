"""The options that say how input is read, and the names of the formats."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from numbers import Integral
from typing import Any, NamedTuple, TypedDict

from deteval._utils.files import PathLike
from deteval.data.annotations import GroundTruth
from deteval.data.ids import Id
from deteval.errors import InputError, short_repr
from deteval.shapes.boxes import BOX_FORMATS

Names = PathLike | Sequence[str] | Mapping[Id, str]

# Each format, and the other names that it goes by. Letter case and punctuation do not count.
FORMATS = {
    "coco": "json cocojson cocoresults mscoco jsonl jsonlines ndjson lvis",
    "ultralytics": "ultralyticsjson yolojson predictionsjson",
    "voc": "vocxml pascal pascalvoc pascalvocxml xml imagenet",
    "voc-results": "vocdevkit devkit vocdet vocresult voctxt",
    "yolo": "yolotxt yolotext darknet yolodarknet yolov5 yolov7 yolov8 yaml",
    "yolo-segment": "yoloseg yoloobb",
    "yolo-pose": "",
    "dota": "dotatxt dotatext task1",
    "text": "txt",
    "cvat": "cvatxml",
    "labelme": "labelmejson",
    "openimages": "openimage openimagescsv oid",
    "csv": "tsv table",
    "parquet": "pq",
}
# Formats whose image ids, where no file name comes with them, are the ground truth's own.
ID_FORMATS = frozenset({"coco", "arrays", "csv", "parquet"})
COORDINATES = ("pixels", "normalised")
SCORE_POSITIONS = ("second", "last")


class ReadOptions(TypedDict, total=False):
    """How the two sides are read and joined; :func:`deteval.evaluate` describes each."""

    gt_format: str | None
    dt_format: str | None
    gt_box_format: str | None
    dt_box_format: str | None
    gt_coordinates: str | None
    dt_coordinates: str | None
    dt_score_position: str | None
    gt_names: Names | None
    dt_names: Names | None
    dt_class_offset: int | None
    images: PathLike | None
    image_sizes: PathLike | Mapping[Id, tuple[float, float]] | None
    image_list: PathLike | Sequence[Id] | None
    image_labels: PathLike | None
    class_hierarchy: PathLike | Mapping[str, Any] | None


class Side(NamedTuple):
    """What a reader is told about the side that it reads. None: tell it from the files."""

    role: str  # "gt" or "dt"
    iou_type: str
    format: str | None
    box_format: str | None
    coordinates: str | None
    score_position: str | None
    truth: Callable[[], GroundTruth] | None = None  # waits for the other side

    @classmethod
    def of(cls, role: str, iou_type: str, options: Mapping[str, Any]) -> Side:
        def chosen(name: str, choices: Sequence[str]) -> str | None:
            given = options.get(f"{role}_{name}")
            word = None if given is None else str(given).lower().replace("ized", "ised")
            if word is not None and word not in choices:
                raise InputError(f"{role}_{name} is {short_repr(given)}: use {', '.join(choices)}.")
            return word

        given = options.get(f"{role}_format")
        return cls(
            role,
            iou_type,
            None if given in (None, "auto") else format_named(given),
            chosen("box_format", BOX_FORMATS),
            chosen("coordinates", COORDINATES),
            chosen("score_position", SCORE_POSITIONS),
        )

    @property
    def scored(self) -> bool:
        return self.role == "dt"

    def flag(self, name: str) -> str:
        return f"--{self.role}-{name}"


def format_named(given: object) -> str:
    """The format that a name or an alias stands for."""
    key = re.sub(r"[\W_]", "", str(given).lower())
    for name, aliases in FORMATS.items():
        if key in (name.replace("-", ""), *aliases.split()):
            return name
    raise InputError(
        f"Unknown format {short_repr(given)}: use {', '.join(FORMATS)}.", "unknown-format"
    )


def check_options(options: Mapping[str, Any]) -> None:
    for name in options.keys() - ReadOptions.__annotations__.keys():
        raise TypeError(
            f"unexpected keyword argument {name!r}; those for reading are "
            f"{', '.join(ReadOptions.__annotations__)}"
        )
    offset = options.get("dt_class_offset")
    if offset is not None and not isinstance(offset, Integral):
        raise InputError(f"dt_class_offset must be a whole number, not {short_repr(offset)}.")
