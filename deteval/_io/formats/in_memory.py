"""One object for each image, in a list, a stream or a mapping; or all detections in one array."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, ValuesView
from itertools import islice
from typing import Any

from deteval._data import Annotations, Categorical, Detections, Origin, encode_ids
from deteval._data.geometry import get_geometry
from deteval._data.padding import without_padding
from deteval._io.files.scores import SCORED_TRUTH
from deteval._io.format import ALL_SHAPES, Format, Source
from deteval._io.options import SourceOptions
from deteval._io.overrides import apply_overrides
from deteval._io.per_image.columns import (
    CONVENTIONS,
    ImageColumns,
    mixed_ids,
    repeats_in,
    reused_id,
    swapped_sides,
)
from deteval._io.per_image.frameworks import as_sample, is_data_set, is_sample
from deteval._io.per_image.samples import SampleOptions, read_samples, whole_if_possible
from deteval._utils.arrays import as_floats
from deteval._utils.errors import InputError, Log
from deteval._utils.text import pluralize

_ENOUGH = 100  # images to look at, of which the first may have only an id
_NEVER_IMAGES = ("annotations", "images", "categories")


def sniff(source: Source, options: SourceOptions) -> bool:
    data = source.data
    if isinstance(data, Iterator) or is_data_set(data):
        return True
    if isinstance(data, Mapping):
        if not data or is_sample(data) or any(key in data for key in _NEVER_IMAGES):
            return not data and options.is_detections
        data = data.values()
    if isinstance(data, list | tuple | ValuesView):
        some = list(islice(data, _ENOUGH))
        is_coco = bool(some) and isinstance(some[0], Mapping) and "category_id" in some[0]
        return not is_coco and any(map(is_sample, some))
    return len(getattr(data, "shape", ())) in (2, 3) and not hasattr(data, "columns")


def read(source: Source, options: SourceOptions) -> Annotations:
    data, name = source.data, "predictions" if options.is_detections else "targets"
    if len(shape := list(getattr(data, "shape", ()))) == 2:
        if shape[1] == 7 and options.is_detections and not hasattr(data, "orig_shape"):
            return _from_one_array(data, options)
        data = [data]
    box_format = options.box_format or "xyxy"
    sample_options = SampleOptions(
        name, options.is_detections, get_geometry(options.iou_type), box_format
    )
    columns, log = read_samples(data, sample_options), Log([], [])
    if (ids := columns.identities()) is None and any(key is not None for key in columns.image_ids):
        raise mixed_ids(columns.image_ids, name)
    _check_sides(columns, options, log)
    order = tuple(range(len(columns)) if ids is None else ids)
    if repeats := repeats_in(order):  # a sampler pads its last batch with earlier images
        if differing := columns.differing(repeats):
            advice = f"Give {name}[{differing[0]}] an id of its own."
            log.findings.append(reused_id(order[differing[0]], len(differing), name, advice))
        count = pluralize(len(repeats), "repeat")
        log.notes.append(f"Counted once in the {name}: {count} of an image.")
        columns = columns.without_images([later for later, _ in repeats])
    rows = columns.build(options.kind, name, list(dict.fromkeys(order)), box_format).with_log(log)
    is_ordered = not isinstance(data, Mapping)
    rows = rows.with_metadata(order=order if is_ordered else None, has_image_ids=ids is not None)
    return apply_overrides(rows, options._replace(box_format=None))


def _check_sides(columns: ImageColumns, options: SourceOptions, log: Log) -> None:
    """Refuse predictions without scores if it is the targets that have them."""
    if columns.had_scores and not options.is_detections:
        log.notes.append(SCORED_TRUTH)
    elif columns.lacks_scores and options.truth and SCORED_TRUTH in options.truth().metadata.notes:
        raise swapped_sides()


def _from_one_array(array: Any, options: SourceOptions) -> Detections:
    """Read pycocotools' array of results: image id, x, y, width, height, score and class."""
    if options.shapes != "boxes":
        raise options.lacks_shapes("The array")
    rows = as_floats(array, "predictions")
    try:
        images, classes = (
            Categorical(*encode_ids(whole_if_possible(rows[:, at]), f"column {at}"))
            for at in (0, 6)
        )
    except InputError as error:
        raise InputError(
            "An array of 7 columns must hold the image's id, x, y, width, height, the score and "
            f"the class, but {error} If it is of one image, put it in a list."
        ) from error
    detections = Detections.build(
        Origin("predictions"), images, classes, rows[:, 1:5].copy(), options.box_format or "xywh",
        score=rows[:, 5].copy(),
    )  # fmt: skip
    return apply_overrides(without_padding(detections), options._replace(box_format=None))  # type: ignore[return-value]


def _has_scores(data: Any) -> bool:
    if isinstance(data, Iterator):  # it cannot be looked into, and is as a rule a model's
        return True
    if is_data_set(data):
        data = data.annotations
    if len(shape := list(getattr(data, "shape", ()))) in (2, 3):
        return shape[-1] > 5
    samples = (
        as_sample(one, "boxes") for one in (data.values() if isinstance(data, Mapping) else data)
    )
    return any(isinstance(one, Mapping) and one.get("scores") is not None for one in samples)


FORMAT = Format(
    read,
    sniff,
    CONVENTIONS._replace(
        box_format_option=None,
        from_arrays=False,
        file_name_advice="give the file names as the keys",
    ),
    ALL_SHAPES,
    has_detections=lambda source: _has_scores(source.data),
    summary="Python objects, one per image",
)
