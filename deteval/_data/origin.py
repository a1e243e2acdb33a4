"""Where rows came from, and what their source says about them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from deteval._utils.arrays import FloatArray, offsets_of
from deteval._utils.choices import BoxFormat
from deteval._utils.errors import Finding, Log
from deteval._utils.ids import Id


@dataclass(frozen=True, eq=False)
class Origin:
    """The file and position of each row, so that a message can point at one."""

    name: str  # a path, or a phrase for data in memory
    unit: str = "row"  # what `numbers` counts: row, record, line or object
    numbers: NDArray[Any] | None = None  # each row's number; None if they count from 1
    files: tuple[str, ...] = ()  # the files of a folder
    file: NDArray[Any] | None = None  # each row's index into `files`

    @classmethod
    def in_files(cls, name: str, unit: str, files: Sequence[str], file: NDArray[Any]) -> Origin:
        """Build the origin of rows that are grouped by file, and count from 1 in each."""
        numbers = np.arange(1, len(file) + 1) - offsets_of(np.bincount(file))[file]
        return cls(name, unit, numbers, tuple(files), file)

    def location(self, row: int) -> str:
        name = self.name if self.file is None else self.files[self.file[row]]
        return f"{name}, {self.unit} {row + 1 if self.numbers is None else self.numbers[row]}"

    def take(self, rows: NDArray[Any]) -> Origin:
        numbers = rows + 1 if self.numbers is None else self.numbers[rows]
        return replace(self, numbers=numbers, file=None if self.file is None else self.file[rows])


class Conventions(NamedTuple):
    """What the rest of the package may know about a format. It never sees the format's name."""

    # What identifies an image: an id that is the ground truth's own, a name or number from a row,
    # or a file's stem, which is a name even where it is a number.
    image_key: Literal["id", "name", "stem"] = "name"
    # What identifies a class: an id of the detector's choosing, an index into a list of names,
    # a name, or whichever of these the rows hold.
    class_key: Literal["id", "index", "name", "any"] = "name"
    one_file_per_image: bool = False
    # The user chose the ids, so an input that shares none with the other may be meant that way.
    free_ids: bool = False
    from_arrays: bool = False  # mistakes are fixed in the caller's code, not by reading options
    box_format_option: str | None = None  # if it is not one of the reading options
    lends_names: bool = False  # if true, class names are copied to ground truth that has only ids
    free_text_labels: bool = False  # a language model chose the words
    states_areas: bool = True
    crowds_are_groups: bool = False  # the crowd flag marks a box around a group of objects
    protocol: str | None = None  # the benchmark that the format belongs to
    file_name_advice: str = "name their column file_name"  # if image ids are file names


ARRAYS = Conventions(
    "id",
    "any",
    free_ids=True,
    from_arrays=True,
    box_format_option="box_format",
    file_name_advice="give the file names as the image ids",
)


class OpenLayout(NamedTuple):
    """A choice that the numbers of a source leave open, and the candidates for it."""

    finding: Finding  # what the user is told if nothing decides between the candidates
    option: str  # the field of `SourceOptions` that makes the choice
    candidates: tuple[str, ...]  # its possible values


@dataclass(frozen=True)
class Provenance:
    """What a source was, and how it was read. A saved result stores these fields."""

    description: str = ""  # the format and layout in words; empty for data in memory
    _: KW_ONLY
    box_format: BoxFormat = "xywh"  # of the numbers in the source
    iou_type: str = "bbox"  # the geometry that they were read for
    image_folders: tuple[str, ...] = ()  # where the images may be, for their sizes and for pictures
    has_scores: bool = True  # if not, all are 1
    has_classes: bool = True  # if not, all rows are of one class without a name
    keypoint_shape: tuple[int, int] | None = None  # the keypoints, and the numbers for each
    sigmas: tuple[float, ...] = ()
    first_frame: int | None = None  # the number that the format gives a video's first frame


@dataclass(frozen=True, kw_only=True)
class SideFiles:
    """What a source points to, and reading has still to apply. Options overrule it.

    `deteval._io.join.side_files` applies these fields, and then resets them.
    """

    names_file: str | None = None  # a list of class names that lies beside the labels
    image_list: tuple[Id, ...] | None = None  # the images that count
    list_title: str = ""  # where that list is from
    chooses_images: bool = False  # on detections: the list applies to the ground truth


@dataclass(frozen=True)
class Metadata(SideFiles, Provenance):
    """All that rows know of their source. The fields added here last for one run only."""

    findings: tuple[Finding, ...] = ()
    notes: tuple[str, ...] = ()  # of use only when the rows are scored
    _: KW_ONLY
    format: str = ""  # its name in the registry
    open_layouts: tuple[OpenLayout, ...] = ()  # the choices that the reader had to assume
    # The side files that were applied, and the files in the options. No output may replace one.
    side_paths: tuple[str, ...] = ()
    split: str | None = None  # of the data set, if one was chosen
    lists_every_image: bool = False  # on detections: the benchmark wants an entry for each image
    order: tuple[Id, ...] | None = None  # of the images, if they were given as a list
    has_image_ids: bool = True  # if not, the images are numbered by their place in that list
    # The size of a network's input for each image's size, if the boxes are in its pixels.
    input_sizes: Callable[[FloatArray, Log], FloatArray] | None = None
    class_names: tuple[tuple[Id, str], ...] = ()  # some that stood, unused, beside the ids
    # On joined detections: the findings about the classes of both inputs. They do not hold where
    # classes are pooled, and advice from the fit of the boxes comes before them.
    class_findings: tuple[Finding, ...] = ()
    # On joined detections: each name that the detector has for a class, after its joined id.
    detector_names: tuple[tuple[Id, str], ...] = ()
    # Each class id that the detections' source uses, with the id that it was joined to.
    joined_classes: tuple[tuple[Id, Id], ...] = ()
    # Whether shapes were passed over. It is a function where finding out takes time.
    has_unread_shapes: bool | Callable[[], bool] = False

    def _replace(self, **changes: Any) -> Self:
        return replace(self, **changes)

    @property
    def paths(self) -> tuple[str, ...]:
        """The paths of all side files, whether they have been applied or not."""
        return (*self.side_paths, self.names_file) if self.names_file else self.side_paths

    def without_side_files(self, *paths: str) -> Self:
        """Forget what the source points to, except for its paths, to which `paths` are added."""
        side_paths = tuple(dict.fromkeys((*self.paths, *paths)))
        return replace(self, side_paths=side_paths, **vars(SideFiles()))
