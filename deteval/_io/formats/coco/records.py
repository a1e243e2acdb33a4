"""COCO annotations as raw columns: from the scanner, or from Python objects."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from deteval._data import Id, as_id
from deteval._data.flags import as_flags, parse_flag
from deteval._io.formats.coco import _scan
from deteval._io.formats.coco.scanning import ColumnBuffers
from deteval._utils.arrays import FloatArray, as_array
from deteval._utils.decoding import parse_values_in
from deteval._utils.errors import InputError, short_repr
from deteval._utils.ids import NULL_ID
from deteval._utils.missing import MISSING

# The type of each of the scanner's columns.
_TYPES = {
    **dict.fromkeys(("image_id", "category_id", "id"), "i8"),
    **dict.fromkeys(("score", "area", "num_keypoints", "keypoints", "numbers"), "f8"),
    **dict.fromkeys(("n_keypoints", "n_rings", "n_text", "ring_lengths"), "i4"),
    **dict.fromkeys(("flags", "outline", "text"), "u1"),
    "bbox": "4f8",
    "size": "2f8",
}
_FLAGS = {"iscrowd": _scan.CROWD, "difficult": _scan.DIFFICULT, "ignore": _scan.IGNORE}
ID_COLUMNS = ("image_id", "category_id", "id")
# Codes below this in an id column are not the id itself: see `Records.spelled`.
LOWEST_PLAIN_ID = -(2**62)
NUMPY_FLOATS = frozenset({np.float64, np.float32, np.float16})
_CONTAINERS = frozenset({tuple, np.ndarray})


@dataclass(frozen=True, eq=False)
class Records:
    """Flat columns. Lists of varying length lie end to end, with their lengths in a column."""

    columns: dict[str, NDArray[Any]]
    # Ids that are not plain integers: the code NO_ID + 1 + k stands for spelled[k].
    spelled: list[Id] = field(default_factory=list)
    keys: set[Any] = field(default_factory=set)  # of all the records, if they were in memory

    def __len__(self) -> int:
        return len(self.columns["image_id"])


def from_buffers(buffers: Mapping[str, memoryview], spelled: list[Id]) -> Records:
    """Wrap the scanner's output as records, without a copy."""
    return Records(
        {name: np.frombuffer(buffer, _TYPES[name]) for name, buffer in buffers.items()}, spelled
    )


def convert_irregular(
    source: bytes, fields: int, earlier: ColumnBuffers, file: str
) -> dict[str, bytes]:
    """Parse records that the scanner cannot, into columns that continue the `earlier` ones."""
    first = earlier.columns["image_id"].size // 8 + 1
    objects: list[object] = []
    try:
        objects += parse_values_in(source.decode("utf-8", "surrogatepass"))
    except ValueError as error:  # an integer of thousands of digits
        raise InputError(f"{file}, record {first + len(objects)}: {error}") from error
    records = from_objects(objects, fields, lambda row: f"{file}, record {first + row}")
    columns = dict(records.columns)
    for name in columns.keys() & ID_COLUMNS:
        is_spelled = (columns[name] > _scan.NO_ID) & (columns[name] < LOWEST_PLAIN_ID)
        columns[name] = columns[name] + len(earlier.spelled) * is_spelled
    earlier.spelled += records.spelled
    return {name: column.tobytes() for name, column in columns.items()}


def from_objects(objects: Sequence[Any], fields: int, location: Callable[[int], str]) -> Records:
    """Convert dicts in any accepted form to records. `location` names a row for a message."""
    keys = ["image_id", "category_id", "bbox"]
    if fields & _scan.SCORE:
        keys += ["score"]
    if fields & _scan.ANNOTATION:
        keys += ["id", "area", *_FLAGS]
    reader = _ObjectReader(objects, fields, location)
    columns = reader.read([*keys, *_shape_keys(fields)])
    if fields & _scan.ANNOTATION:
        flags = [as_flags(columns.pop(key), key) * np.uint8(bit) for key, bit in _FLAGS.items()]
        columns["flags"] = np.bitwise_or.reduce(flags)
    return Records(columns, reader.spelled, reader.keys)


def shape_fields(
    objects: Sequence[Any], fields: int, location: Callable[[int], str]
) -> dict[str, NDArray[Any]]:
    """Return the columns of `segmentation` and `keypoints`, if `fields` asks for them."""
    return _ObjectReader(objects, fields, location).read(_shape_keys(fields))


def field_values(objects: Sequence[Any], keys: Sequence[Any]) -> dict[str, list[Any]]:
    """Return each record's value of each field as it is, or None where it is absent."""
    from deteval._io.formats.coco import _dicts

    columns = {key: _dicts.Values() for key in keys}
    if columns:
        _dicts.copy_fields(objects, dict(columns))
    return {key: column.values for key, column in columns.items()}


def _shape_keys(fields: int) -> list[str]:
    keys = ["keypoints", "num_keypoints"] if fields & _scan.KEYPOINTS else []
    return [*keys, "segmentation"] if fields & _scan.SEGMENTATION else keys


class _ObjectReader:
    """Reads the usual form of each field with a kernel, and any other form value by value."""

    def __init__(self, objects: Sequence[Any], fields: int, location: Callable[[int], str]) -> None:
        self.objects, self.location = objects, location
        self.keeps_visibility = bool(fields & _scan.ANNOTATION)  # a detection's is never used
        self.spelled: list[Id] = []
        self.keys: set[Any] = set()

    def read(self, keys: list[str]) -> dict[str, NDArray[Any]]:
        """Return the columns of these fields. Of several faults, the first field's is raised."""
        usual, columns = self.usual_columns(keys), dict[str, NDArray[Any]]()
        for key in keys:
            columns |= usual.get(key) or self.unusual_columns(key)
        return columns

    def usual_columns(self, keys: list[str]) -> dict[str, dict[str, NDArray[Any]]]:
        """Return the columns of each field that has its usual form in every record."""
        from deteval._io.formats.coco import _dicts

        kinds: dict[str, Callable[..., _dicts.Column]] = {
            **dict.fromkeys(ID_COLUMNS, _dicts.Integers),
            **dict.fromkeys(_FLAGS, lambda types, _: _dicts.Numbers({*types, bool, np.bool_})),
            "bbox": _dicts.Boxes,
            "keypoints": partial(_dicts.Poses, keeps_visibility=self.keeps_visibility),
            "segmentation": _dicts.Outlines,
        }
        columns = {key: kinds.get(key, _dicts.Numbers)(NUMPY_FLOATS, _CONTAINERS) for key in keys}
        try:
            _dicts.copy_fields(self.objects, columns, self.keys)
        except TypeError:
            self.require_mappings()
            raise
        usual = {key: column.arrays(key) for key, column in columns.items() if column.is_regular}
        for key in usual.keys() & ID_COLUMNS:
            is_left_out = key == "id" and key not in self.keys
            if not is_left_out and usual[key][key].min(initial=0) < LOWEST_PLAIN_ID:
                del usual[key]
        # Unless a model gave every record a mask, "poly" may stand in for a segmentation.
        outlines = usual.get("segmentation") if "poly" in self.keys else None
        if outlines and (outlines["outline"] != _scan.COMPRESSED_RLE).any():
            del usual["segmentation"]
        return usual

    def unusual_columns(self, key: str) -> dict[str, NDArray[Any]]:
        if key in ID_COLUMNS:
            return {key: self.ids(key, required=key != "id")}
        if key in _FLAGS:
            return {key: np.array(self.converted(key, parse_flag, "0 or 1"), bool)}
        if key == "keypoints":
            return self.poses()
        if key == "segmentation":
            return self.outlines()
        return {key: self.numbers(key, (4,) if key == "bbox" else ())}

    def require_mappings(self) -> None:
        for row, item in enumerate(self.objects):
            if not isinstance(item, Mapping):
                raise InputError(
                    f"{self.location(row)}: expected an object with image_id, category_id and "
                    f"bbox, found {short_repr(item)}."
                ) from None

    def values(self, key: str) -> list[Any]:
        return field_values(self.objects, [key])[key]

    def converted(self, key: str, convert: Callable[[Any], Any], expected: str) -> list[Any]:
        converted = []
        for row, value in enumerate(self.values(key)):
            try:
                converted.append(convert(value))
            except (TypeError, ValueError, LookupError, OverflowError) as error:
                refusal = self.error(row, key, expected)
                raise InputError(refusal.message, getattr(error, "code", refusal.code)) from error
        return converted

    def error(self, row: int, key: str, expected: str) -> InputError:
        record = self.objects[row]
        location = self.location(row)
        if key != "image_id" and "image_id" in record:
            location += f" (image {short_repr(as_id(record['image_id']))})"
        if record.get(key) is None:
            message = f"{location}: there is no {key}; the fields are {short_repr(list(record))}."
            return InputError(f"{message} Every record needs one.", "missing-field")
        return InputError(f"{location}: {key} is {short_repr(record[key])}; it must be {expected}.")

    def ids(self, key: str, required: bool) -> NDArray[np.int64]:
        ids = self.values(key)
        if not set(map(type, ids)) <= {int, str}:
            ids = list(map(as_id, ids))
        if required and None in ids:
            nulls = (key in item and item[key] is None for item in self.objects)
            ids = [NULL_ID if is_null else one for one, is_null in zip(ids, nulls, strict=True)]
        if required and None in ids:
            raise self.error(ids.index(None), key, "a whole number or text")
        codes: dict[Id | None, int] = {None: _scan.NO_ID}
        for item in dict.fromkeys(ids):
            if item is not None:
                self.spelled.append(item)
                codes[item] = _scan.NO_ID + len(self.spelled)
        return np.fromiter(map(codes.__getitem__, ids), np.int64, len(ids))

    def numbers(self, key: str, shape: tuple[int, ...]) -> FloatArray:
        def convert(value: Any) -> FloatArray:
            numbers = _number_list(value)
            return numbers.reshape(shape) if len(numbers) else np.full(shape, MISSING)

        expected = "four numbers: x, y, width, height" if shape else "a number"
        return np.array(self.converted(key, convert, expected), np.float64).reshape(-1, *shape)

    def poses(self) -> dict[str, NDArray[Any]]:
        lists = self.converted("keypoints", _number_list, "a list of numbers")
        lengths, numbers = _end_to_end(lists)
        if not self.keeps_visibility:
            numbers = _without_visibilities(lengths, numbers)
        return {"n_keypoints": lengths, "keypoints": numbers}

    def outlines(self) -> dict[str, NDArray[Any]]:
        outlines = self.converted("segmentation", _outline, "polygons, an RLE or a binary array")
        corners = self.converted("poly", _outline, "a list of corners")
        pairs = zip(outlines, corners, strict=True)
        return _outline_columns([outline if outline[0] else other for outline, other in pairs])


def _number_list(value: Any) -> FloatArray:
    """Convert numbers, or their digits as text, to a flat array. None gives an empty one."""
    array = as_array([] if value is None else value, "value")
    if array.dtype.kind not in "iufUO":
        raise TypeError("not numbers")
    return array.astype(np.float64).ravel()


def _without_visibilities(lengths: NDArray[np.int32], numbers: FloatArray) -> FloatArray:
    if not (lengths % 3).any():
        return numbers.reshape(-1, 3)[:, :2].ravel()
    place = np.arange(len(numbers)) - np.repeat(np.cumsum(lengths) - lengths, lengths)
    return numbers[place % 3 != 2]


def _as_bytes(counts: str | bytes) -> bytes:
    return counts.encode("utf-8", "replace") if isinstance(counts, str) else counts


# The kind, the height and width, the rings and the RLE's text.
_Outline = tuple[int, Sequence[float] | FloatArray, list[FloatArray], bytes]


def _outline(value: Any) -> _Outline:
    if getattr(value, "ndim", 0) >= 2 and _is_bitmap(as_array(value, "segmentation")):
        from deteval._data.shapes.masks import encode_bitmap

        value = encode_bitmap(value)
    if isinstance(value, Mapping):
        size, counts = _number_list(value["size"]).reshape(2), value["counts"]
        if isinstance(counts, str | bytes):
            return _scan.COMPRESSED_RLE, size, [], _as_bytes(counts)
        return _scan.PLAIN_RLE, size, [_number_list(counts)], b""
    no_size = (MISSING, MISSING)
    if value is None or len(value) == 0:
        return _scan.NO_OUTLINE, no_size, [], b""
    rings = [value] if np.ndim(value[0]) == 0 else value
    return _scan.POLYGONS, no_size, [_number_list(ring) for ring in rings], b""


def _is_bitmap(array: NDArray[Any]) -> bool:
    return array.dtype in (np.bool_, np.uint8) or bool(np.isin(array, (0, 1)).all())


def _outline_columns(outlines: list[_Outline]) -> dict[str, NDArray[Any]]:
    kinds, sizes, rings, texts = zip(*outlines, strict=True) if outlines else [()] * 4
    ring_lengths, numbers = _end_to_end(list(chain.from_iterable(rings)))
    return {
        "outline": np.array(kinds, np.uint8),
        "size": np.array(sizes, np.float64).reshape(-1, 2),
        "n_rings": _lengths(rings),
        "n_text": _lengths(texts),
        "ring_lengths": ring_lengths,
        "numbers": numbers,
        "text": np.frombuffer(b"".join(texts), np.uint8),
    }


def _lengths(lists: Sequence[Any]) -> NDArray[np.int32]:
    return np.fromiter(map(len, lists), np.int32, len(lists))


def _end_to_end(lists: list[FloatArray]) -> tuple[NDArray[np.int32], FloatArray]:
    return _lengths(lists), np.concatenate([np.empty(0), *lists])
