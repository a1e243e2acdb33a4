"""Ground truth and detections as builtins, for storing. The keys here are a stored format."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from importlib import import_module
from typing import Any

import numpy as np

from deteval._data.annotations import Annotations, Rows
from deteval._data.attributes import Attributes
from deteval._data.id_tables import Classes, IdTable, Images, sorted_ids
from deteval._data.origin import Conventions, Metadata, Origin
from deteval._utils.arrays import has_form
from deteval._utils.errors import Finding, Hint, Message, traits_of
from deteval._utils.states import packed, unpacked

_SHAPES = {
    "Masks": "masks",
    "Segmentations": "masks",
    "Polygons": "polygons",
    "Keypoints": "keypoints",
    "Boxes3D": "boxes3d",
}
_COLUMNS = (
    "image",
    "label",
    "boxes",
    "stated_area",
    "score",
    "crowd",
    "difficult",
    "ignore",
    "ids",
    "region",
    "stated_track",
    "benchmark_class",
)
_PROVENANCE = (
    "description",
    "box_format",
    "iou_type",
    "image_folders",
    "has_scores",
    "has_classes",
    "keypoint_shape",
    "sigmas",
    "first_frame",
)
# The stored key of each field of `Conventions`. A field may be renamed, but its key may not.
_CONVENTIONS = {
    "image_key": "image_key",
    "class_key": "class_key",
    "one_file_per_image": "one_file_per_image",
    "free_ids": "free_ids",
    "from_arrays": "from_arrays",
    "box_format_option": "box_format_option",
    "lends_names": "lends_names",
    "free_text_labels": "free_text_labels",
    "states_areas": "states_areas",
    "crowds_are_groups": "crowds_are_groups",
    "protocol": "protocol",
    "file_name_advice": "file_name_advice",
}


def rows_to_state(rows: Annotations) -> dict[str, Any]:
    origin, shapes = rows.origin, rows.shapes
    conventions = {key: getattr(rows.conventions, name) for name, key in _CONVENTIONS.items()}
    return {
        "images": _table_to_state(rows.images),
        "classes": _table_to_state(rows.classes),
        "columns": _columns_to_state((name, getattr(rows, name, None)) for name in _COLUMNS),
        "attributes": _columns_to_state(rows.attributes.items()),
        "shapes": None if shapes is None else [type(shapes).__name__, shapes.to_state()],
        "sized_by_shape": bool(rows.sized_by_shape),
        "normalised": bool(rows.normalised),
        "origin": {
            "name": str(origin.name),
            "unit": origin.unit,
            "files": list(map(str, origin.files)),
        },
        "places": _columns_to_state([("numbers", origin.numbers), ("file", origin.file)]),
        "conventions": conventions | {"file_name_advice": str(conventions["file_name_advice"])},
        "metadata": {name: getattr(rows.metadata, name) for name in _PROVENANCE},
    }


def rows_from_state(kind: type[Rows], state: Mapping[str, Any]) -> Rows:
    """Rebuild rows. A bad state raises ValueError, TypeError, LookupError or AttributeError."""
    columns, places = _columns_from_state(state["columns"]), _columns_from_state(state["places"])
    attributes, shapes = _columns_from_state(state["attributes"]), None
    if state["shapes"] is not None:
        name, arrays = state["shapes"]
        shapes = getattr(import_module(f"deteval._data.shapes.{_SHAPES[name]}"), name).from_state(
            arrays
        )
    about = state["origin"]
    origin = Origin(str(about["name"]), about["unit"], files=tuple(about["files"]), **places)
    if any(
        column.shape[:1] != columns["image"].shape
        for column in (*places.values(), *attributes.values())
    ):
        raise ValueError("its columns differ in length")
    metadata: Any = {k: tuple(v) if type(v) is list else v for k, v in state["metadata"].items()}
    field_names = {key: name for name, key in _CONVENTIONS.items()}
    return kind(
        images=_table_from_state(Images, state["images"]),
        classes=_table_from_state(Classes, state["classes"]),
        shapes=shapes,
        sized_by_shape=bool(state["sized_by_shape"]),
        normalised=bool(state["normalised"]),
        attributes=Attributes(attributes.copy),
        origin=origin,
        conventions=Conventions(
            **{field_names[key]: value for key, value in state["conventions"].items()}
        ),
        metadata=Metadata(**metadata),
        **columns,
    )


def message_to_state(message: str) -> list[Any]:
    """Keep the text and the hints apart, so that each front end can still word the options."""
    return [list(part) if isinstance(part, Hint) else str(part) for part in Message(message).parts]


def message_from_state(parts: list[Any]) -> Message:
    return Message(*(part if isinstance(part, str) else Hint(*part) for part in parts))


def finding_to_state(finding: Finding) -> list[Any]:
    return [finding.code, message_to_state(finding.message), int(finding.count), finding.tolerated]


def finding_from_state(state: list[Any]) -> Finding:
    code, parts, count, *tolerated = state
    # Version 1 had only warnings. Of those, a misread input is known to give a wrong score.
    is_tolerated = bool(tolerated[0]) if tolerated else not traits_of(str(code)).is_misreading
    return Finding(str(code), message_from_state(parts), int(count), is_tolerated)


def _table_to_state(table: IdTable) -> dict[str, Any]:
    declared = None if table.declared is None else packed(table.declared)
    return {"ids": list(table.ids), "fields": list(map(dict, table.fields)), "declared": declared}


def _table_from_state(kind: Any, state: Mapping[str, Any]) -> Any:
    ids, fields = tuple(state["ids"]), tuple(map(dict, state["fields"]))
    declared = None if state["declared"] is None else unpacked(state["declared"])
    is_valid = (
        set(map(type, ids)) <= {int, str} and ids == sorted_ids(ids) and len(fields) == len(ids)
    )
    if not is_valid or not (declared is None or has_form(declared, np.bool_, len(ids))):
        raise ValueError("a table of ids is not in order")
    return kind(ids, fields, declared)


def _columns_to_state(columns: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """An array of anything but numbers is kept as a list."""
    return {
        str(name): packed(column) if column.dtype.kind in "biuf" else column.tolist()
        for name, column in columns
        if column is not None
    }


def _columns_from_state(state: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: np.fromiter(column, object, len(column)) if type(column) is list else unpacked(column)
        for name, column in state.items()
    }
