"""COCO annotations as raw columns: from the scanner, or from Python objects."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from deteval._data import Id, as_id
from deteval._data.flags import parse_flag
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


@dataclass(frozen=True, eq=False)
class Records:
    """Flat columns. Lists of varying length lie end to end, with their lengths in a column."""

    columns: dict[str, NDArray[Any]]
    # Ids that are not plain integers: the code NO_ID + 1 + k stands for spelled[k].
    spelled: list[Id] = field(default_factory=list)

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
    reader = _ObjectReader(objects, location)
    columns: dict[str, NDArray[Any]] = {}
    for key in ("image_id", "category_id"):
        columns[key] = reader.ids(key, required=True)
    columns["bbox"] = reader.numbers("bbox", (4,))
    if fields & _scan.SCORE:
        columns["score"] = reader.numbers("score")
    if fields & _scan.ANNOTATION:
        columns["id"] = reader.ids("id", required=False)
        columns["area"] = reader.numbers("area")
        flags = [reader.flags(key) * np.uint8(bit) for key, bit in _FLAGS.items()]
        columns["flags"] = np.bitwise_or.reduce(flags)
    if fields & (_scan.KEYPOINTS | _scan.SEGMENTATION):
        columns |= shape_fields(objects, fields, location)
    return Records(columns, reader.spelled)


def shape_fields(
    objects: Sequence[Any], fields: int, location: Callable[[int], str]
) -> dict[str, NDArray[Any]]:
    """Return the columns of `segmentation` and `keypoints`, if `fields` asks for them."""
    reader, columns = _ObjectReader(objects, location), dict[str, NDArray[Any]]()
    if fields & _scan.KEYPOINTS:
        lengths, numbers = reader.number_lists("keypoints")
        columns["num_keypoints"] = reader.numbers("num_keypoints")
        columns["n_keypoints"] = lengths
        if not fields & _scan.ANNOTATION:  # a detection's visibilities are never used
            numbers = _without_visibilities(lengths, numbers)
        columns["keypoints"] = numbers
    if fields & _scan.SEGMENTATION:
        columns |= _compressed_masks(reader.values("segmentation")) or reader.outlines()
    return columns


class _ObjectReader:
    def __init__(self, objects: Sequence[Any], location: Callable[[int], str]) -> None:
        self.objects, self.location = objects, location
        self.spelled: list[Id] = []
        if not all(issubclass(kind, Mapping) for kind in set(map(type, objects))):
            row = next(row for row, item in enumerate(objects) if not isinstance(item, Mapping))
            raise InputError(
                f"{location(row)}: expected an object with image_id, category_id and bbox, "
                f"found {short_repr(objects[row])}."
            )

    def values(self, key: str) -> list[Any]:
        return [item.get(key) for item in self.objects]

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
        values = self.values(key)
        if (
            set(map(type, values)) == {int}
            and LOWEST_PLAIN_ID <= min(values) <= max(values) < 2**63
        ):
            return np.array(values, np.int64)
        ids = [as_id(value) for value in values]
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
        return np.array([codes[item] for item in ids], np.int64)

    def numbers(self, key: str, shape: tuple[int, ...] = ()) -> FloatArray:
        values = self.values(key)
        if all(value is None for value in values):
            return np.full((len(values), *shape), MISSING)
        if (usual := _plain_numbers(values, shape)) is not None:
            return usual

        def convert(value: Any) -> FloatArray:
            numbers = _number_list(value)
            return numbers.reshape(shape) if len(numbers) else np.full(shape, MISSING)

        expected = "four numbers: x, y, width, height" if shape else "a number"
        return np.array(self.converted(key, convert, expected), np.float64).reshape(-1, *shape)

    def number_lists(self, key: str) -> tuple[NDArray[np.int32], FloatArray]:
        """Return the length of each record's list, and all their numbers concatenated."""
        values = self.values(key)
        if set(map(type, values)) == {list}:
            numbers = _plain_numbers(list(chain.from_iterable(values)), ())
            if numbers is not None:
                return _lengths(values), numbers
        return _end_to_end(self.converted(key, _number_list, "a list of numbers"))

    def outlines(self) -> dict[str, NDArray[Any]]:
        outlines = self.converted("segmentation", _outline, "polygons, an RLE or a binary array")
        corners = self.converted("poly", _outline, "a list of corners")
        pairs = zip(outlines, corners, strict=True)
        return _outline_columns([outline if outline[0] else other for outline, other in pairs])

    def flags(self, key: str) -> NDArray[np.bool_]:
        return np.array(self.converted(key, parse_flag, "0 or 1"), bool)


def _plain_numbers(values: list[Any], shape: tuple[int, ...]) -> FloatArray | None:
    """Convert ordinary numbers, or lists of them, in one step. Return None for other values."""
    if shape:
        if not set(map(type, values)) <= {list, tuple} or set(map(len, values)) != set(shape):
            return None
        values = list(chain.from_iterable(values))
    if not set(map(type, values)) <= {float, int, np.float64, np.float32, np.int64, np.int32}:
        return None
    try:
        return np.fromiter(values, np.float64, len(values)).reshape(-1, *shape)
    except OverflowError:
        return None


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


def _compressed_masks(values: list[Any]) -> dict[str, NDArray[Any]] | None:
    """Convert a model's compressed RLEs in one step. Return None if any value is something else."""
    if set(map(type, values)) != {dict}:
        return None
    sizes = _plain_numbers([value.get("size") for value in values], (2,))
    texts = [value.get("counts") for value in values]
    if sizes is None or not set(map(type, texts)) <= {str, bytes}:
        return None
    texts = list(map(_as_bytes, texts))
    return _outline_columns([]) | {
        "outline": np.full(len(values), _scan.COMPRESSED_RLE, np.uint8),
        "size": sizes,
        "n_rings": np.zeros(len(values), np.int32),
        "n_text": _lengths(texts),
        "text": np.frombuffer(b"".join(texts), np.uint8),
    }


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
