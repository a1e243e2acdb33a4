"""The options that say how input is read, each declared once.

The command line builds its flags from these fields, so this module does not import NumPy.
"""

# ruff: noqa: RUF009  (`_option` returns a dataclass field)
from __future__ import annotations

import math
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields
from numbers import Integral
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self, TypedDict, get_args

from deteval._io.formats import format_named
from deteval._utils.choices import BoxFormat, Coordinates, Resize, ScorePosition, ShapeKind
from deteval._utils.errors import Hint, InputError, Message, short_repr
from deteval._utils.files import HeldFile, PathLike, hold
from deteval._utils.ids import Id, as_id

if TYPE_CHECKING:
    from deteval._data import Annotations, GroundTruth

Role = Literal["gt", "dt"]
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


class Option(NamedTuple):
    """How one field of `ReadOptions` is checked and shown, and what it applies to."""

    help: str
    metavar: str | None = None
    choices: tuple[str, ...] = ()
    # Takes a value and the option's name. Returns the normalised value, or raises InputError.
    check: Callable[[Any, str], Any] | None = None
    flag_type: type = str  # of one word on the command line
    is_list: bool = False  # its flag takes several words
    path: Literal["file", "folder"] | None = None  # what it names, if it is given as a path
    needs_truth: bool = False  # it cannot be applied to detections alone
    names_classes: bool = False  # it overrules a list of class names that lies beside the labels
    selects: bool = False  # it chooses what is scored, and not how a file is understood


def _option(*arguments: Any, **traits: Any) -> Any:
    return field(default=None, metadata={"option": Option(*arguments, **traits)})


def _invalid(name: str, problem: str) -> InputError:
    return InputError(Message(Hint(name), f" {problem}."))


def as_labels(value: Any, name: str) -> list[Id]:
    """Accept one class name or id, or several, and return them as a list."""
    is_list = isinstance(value, Iterable) and not isinstance(value, str)
    labels = list(map(as_id, value if is_list else [value]))
    if not labels or None in labels:
        raise _invalid(name, f"must name classes: got {short_repr(value)}")
    return labels  # type: ignore[return-value]


def checked_class_map(value: Any, name: str = "class_map") -> dict[Id, Id] | None:
    if not value:
        return None
    if not isinstance(value, Mapping):
        raise _invalid(name, f"must map old classes to new ones: got {short_repr(value)}")
    return dict(zip(as_labels(value, name), as_labels(list(value.values()), name), strict=True))


def _check_format(value: Any, _: str) -> str | None:
    return None if value == "auto" else format_named(value)


def _check_offset(value: Any, name: str) -> int:
    if not isinstance(value, Integral):
        raise _invalid(name, f"must be a whole number, not {short_repr(value)}")
    return int(value)


def _check_size(value: Any, name: str) -> list[float]:
    from deteval._utils.arrays import as_floats

    lengths: list[float] = as_floats(value, name).ravel().tolist()
    if len(lengths) not in (1, 2) or not all(0 < length < math.inf for length in lengths):
        advice = "give a width and a height above 0, or one for both"
        raise _invalid(name, f"is {short_repr(value)}: {advice}")
    return lengths


@dataclass(frozen=True)
class ReadOptions:
    """How the two inputs are read and joined. `deteval.evaluate` describes each option in full.

    Construction checks and normalises the values, and reads the files that they name. None means
    that an option was not given.
    """

    gt_format: str | None = _option("the format of the ground truth", "FORMAT", check=_check_format)
    dt_format: str | None = _option("the format of the detections", "FORMAT", check=_check_format)
    gt_box_format: BoxFormat | None = _option(
        "the order of the numbers in an object's box", choices=get_args(BoxFormat)
    )
    dt_box_format: BoxFormat | None = _option(
        "the order of the numbers in a detection's box", choices=get_args(BoxFormat)
    )
    gt_coordinates: Coordinates | None = _option(
        "the unit of the objects' boxes", choices=get_args(Coordinates)
    )
    dt_coordinates: Coordinates | None = _option(
        "the unit of the detections' boxes", choices=get_args(Coordinates)
    )
    dt_score_position: ScorePosition | None = _option(
        "where the score stands in a line", choices=get_args(ScorePosition)
    )
    gt_names: Names | None = _option(
        "the ground truth's class names: one per line, or a data.yaml",
        "FILE",
        path="file",
        names_classes=True,
    )
    dt_names: Names | None = _option(
        "the detections' class names: one per line, or a data.yaml",
        "FILE",
        path="file",
        names_classes=True,
    )
    dt_class_offset: int | None = _option(
        "subtract N from the detections' class ids",
        "N",
        check=_check_offset,
        flag_type=int,
        names_classes=True,
    )
    dt_image_offset: int | None = _option(
        "subtract N from the detections' image ids",
        "N",
        check=_check_offset,
        flag_type=int,
        needs_truth=True,
    )
    dt_input_size: Sequence[float] | None = _option(
        "the network input's width and height, if the boxes were never scaled back",
        "N",
        check=_check_size,
        flag_type=float,
        is_list=True,
        needs_truth=True,
    )
    dt_resize: Resize | None = _option(
        "how each image was brought to that size; default: stretch",
        choices=get_args(Resize),
        needs_truth=True,
    )
    images: PathLike | None = _option(
        "the folder of pictures, for their sizes or to show them", "DIR", path="folder"
    )
    image_sizes: PathLike | Mapping[Id, tuple[float, float]] | None = _option(
        "a table of image, width and height", "CSV", path="file"
    )
    image_list: PathLike | Sequence[Id] | None = _option(
        "the images that count, one per line", "FILE", path="file", needs_truth=True
    )
    image_labels: PathLike | None = _option(
        "Open Images' image-level labels", "CSV", path="file", needs_truth=True
    )
    class_hierarchy: PathLike | Mapping[str, Any] | None = _option(
        "Open Images' class hierarchy", "JSON", path="file", needs_truth=True
    )
    classes: Sequence[Id] | None = _option(
        "score only these classes, by name or id",
        "NAME",
        check=as_labels,
        is_list=True,
        names_classes=True,
        selects=True,
    )
    class_map: Mapping[Id, Id] | None = _option(
        "rename classes on both sides, or merge them",
        "OLD=NEW",
        check=checked_class_map,
        flag_type=dict,
        is_list=True,
        names_classes=True,
        selects=True,
    )
    split: str | None = _option(
        "the split of a data set; default: val",
        "NAME",
        check=lambda value, _: str(value),
        selects=True,
    )

    def __post_init__(self) -> None:
        for name, value in self.stated().items():
            object.__setattr__(self, name, _normalised(value, name))

    @classmethod
    def parse(cls, keywords: Mapping[str, Any]) -> Self:
        """Build the options from the keywords of a public function, which may be misspelt."""
        for name in keywords.keys() - OPTIONS.keys():
            raise TypeError(
                f"unexpected keyword argument {name!r}; those for reading are {', '.join(OPTIONS)}"
            )
        return cls(**keywords)

    def stated(self, trait: str | None = None) -> dict[str, Any]:
        """Return the options that were given: all of them, or those with a trait of `Option`."""
        return {
            name: value
            for name, value in vars(self).items()
            if value is not None and (trait is None or getattr(OPTIONS[name], trait))
        }

    @property
    def paths(self) -> tuple[str, ...]:
        """The files that the options name."""
        return tuple(str(value) for value in vars(self).values() if isinstance(value, HeldFile))


OPTIONS: dict[str, Option] = {item.name: item.metadata["option"] for item in fields(ReadOptions)}


def _normalised(value: Any, name: str) -> Any:
    option = OPTIONS[name]
    if option.choices:
        if (word := as_choice(value)) not in option.choices:
            raise _invalid(name, f"is {short_repr(value)}: use {', '.join(option.choices)}")
        return word
    if option.path and isinstance(value, str | os.PathLike):
        # A file is read here, once, because it may be a pipe and several steps may need it.
        path = os.fspath(value)
        return hold(path) if path and option.path == "file" else path
    value = list(value) if isinstance(value, Iterator) else value
    return option.check(value, name) if option.check else value


def as_choice(value: object) -> str:
    """Spell a word as the choices do: in lower case, and "normalised" for "normalized"."""
    return str(value).lower().replace("ized", "ised")


class SourceOptions(NamedTuple):
    """What a reader is told about its source. None means that the source has to show it."""

    role: Role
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
    infers_classes: bool = True  # if not, the caller decides whether MOT's classes are the user's

    @classmethod
    def of(
        cls,
        role: Role,
        iou_type: str,
        options: ReadOptions,
        drop_invalid: bool = False,
        *,
        is_alone: bool = False,
    ) -> Self:
        """Pick one input's options. If it `is_alone`, either of a `gt_` and `dt_` pair applies."""

        def value(name: str) -> Any:
            prefixes = ("dt", "gt") if is_alone else (role,)
            values = (getattr(options, f"{prefix}_{name}", None) for prefix in prefixes)
            return next((value for value in values if value is not None), None)

        coordinates = value("coordinates")
        return cls(
            role,
            iou_type,
            value("format"),
            value("box_format"),
            "pixels" if coordinates in GRIDS else coordinates,
            value("score_position"),
            grid=GRIDS.get(coordinates),
            names=value("names"),
            drop_invalid=drop_invalid,
            split=options.split,
        )

    @property
    def is_detections(self) -> bool:
        return self.role == "dt"

    @property
    def kind(self) -> type[Annotations]:
        from deteval._data import Detections, GroundTruth

        return Detections if self.is_detections else GroundTruth

    @property
    def title(self) -> str:
        return "detections" if self.is_detections else "ground truth"

    @property
    def shapes(self) -> ShapeKind:
        from deteval._data.geometry import GEOMETRIES

        return GEOMETRIES[self.iou_type][1]

    def lacks_shapes(self, name: str) -> InputError:
        from deteval._data.geometry.base import SCORE_BOXES

        problem = f"{name} has no {self.shapes}, so it cannot be scored as {self.iou_type}. "
        return InputError(problem + SCORE_BOXES, "missing-shape")

    def hint(self, name: str, value: object = None) -> Hint:
        """Name an option of a `gt_` and `dt_` pair as it is called for this input."""
        return Hint(f"{self.role}_{name}", value)
