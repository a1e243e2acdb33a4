"""Masks, kept compressed: no bitmap is ever built."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from deteval._data.shapes import _rle
from deteval._data.shapes.base import Shapes
from deteval._data.shapes.polygons import Polygons
from deteval._utils import parallel
from deteval._utils.arrays import (
    BoolArray,
    FloatArray,
    IndexArray,
    OffsetArray,
    as_array,
    has_form,
    offsets_of,
)
from deteval._utils.errors import InputError
from deteval._utils.states import packed

MAX_PIXELS = 2**32 - 1  # in one mask: COCO's run lengths have 32 bits
MAX_SIDE = 2**20
MAX_COORDINATE = 1e7
_MASKS_PER_TASK = 1 << 11
_STORED_FIELDS = "text", "starts", "stops", "sizes"


@dataclass(frozen=True, eq=False, repr=False)
class Masks(Shapes):
    """Masks as compressed RLEs, each of which is a slice of one shared text.

    A row without text may have polygons instead. They are drawn only when their pixels are needed,
    to the same pixels as in pycocotools, and their coordinates must be within MAX_COORDINATE.
    """

    kind = "outlines"

    text: NDArray[np.uint8]
    starts: OffsetArray
    stops: OffsetArray
    sizes: OffsetArray  # (row, 2): height and width; zeros where the row has no mask
    polygons: Polygons | None = None

    @classmethod
    def from_text(
        cls, text: bytes | NDArray[np.uint8], lengths: NDArray[Any], sizes: OffsetArray
    ) -> Self:
        offsets = offsets_of(lengths)
        shaped = np.ascontiguousarray(sizes, np.int64).reshape(-1, 2)
        return cls(np.frombuffer(text, np.uint8), offsets[:-1], offsets[1:], shaped)

    @classmethod
    def from_runs(cls, runs: OffsetArray, offsets: OffsetArray, sizes: OffsetArray) -> Self:
        stops = np.empty(len(sizes), np.int64)
        return cls.from_text(_rle.compress(runs, offsets, stops), np.diff(stops, prepend=0), sizes)

    @classmethod
    def from_user(cls, masks: Any) -> Self:
        """Encode binary arrays of shape (height, width), or copy COCO's RLE dicts."""
        if hasattr(masks, "detach"):  # a tensor leaves its device in one transfer
            masks = as_array(_binary(masks), "masks")
        texts, sizes = [], []
        for row, mask in enumerate(masks):
            try:
                rle = mask if isinstance(mask, Mapping) else encode_bitmap(_binary(mask))
                sizes.append(np.array(rle["size"], np.int64).reshape(2))
                texts.append(_text_of(rle["counts"]))
            except (TypeError, ValueError, LookupError, OverflowError) as error:
                raise InputError(
                    f"masks[{row}] must be a binary array of shape (height, width), or an RLE "
                    f"with size and counts ({error}).",
                    "invalid-mask",
                ) from error
        lengths = np.array(list(map(len, texts)), np.int64)
        return cls.from_text(b"".join(texts), lengths, np.array(sizes, np.int64))

    def __len__(self) -> int:
        return len(self.starts)

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self.encoded(), name) for name in _STORED_FIELDS}

    def to_state(self) -> dict[str, Any]:
        return {name: packed(array) for name, array in self.__getstate__().items()}

    def is_consistent(self) -> bool:
        starts, stops = self.starts, self.stops
        return (
            has_form(self.text, np.uint8, -1)
            and has_form(starts, np.int64, -1)
            and has_form(stops, np.int64, len(self))
            and has_form(self.sizes, np.int64, len(self), 2)
            and self.polygons is None
            and bool(((starts >= 0) & (starts <= stops) & (stops <= len(self.text))).all())
        )

    def take(self, rows: NDArray[Any]) -> Self:
        polygons = None if self.polygons is None else self.polygons.take(rows)
        sizes = self.sizes.take(rows, axis=0)
        return type(self)(self.text, self.starts[rows], self.stops[rows], sizes, polygons)

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        parts = [part.encoded() for part in parts]
        shifts = offsets_of(np.array([len(part.text) for part in parts]))
        shifted = list(zip(parts, shifts, strict=False))
        return cls(
            np.concatenate([part.text for part in parts]),
            np.concatenate([part.starts + shift for part, shift in shifted]),
            np.concatenate([part.stops + shift for part, shift in shifted]),
            np.concatenate([part.sizes for part in parts]),
        )

    def encoded(self) -> Self:
        """Return the same masks, with a text for each polygon too."""
        return self if self.polygons is None else self._with_polygons_drawn

    def compacted(self) -> Self:
        return self._written()

    def areas(self) -> FloatArray:
        """Count each mask's pixels. A corrupt RLE gives -1."""
        return self.encoded().estimates.areas

    def bounds(self) -> FloatArray:
        return self.encoded().estimates.boxes

    def shared_areas(
        self, rows: NDArray[Any], other: Masks, other_rows: NDArray[Any]
    ) -> FloatArray:
        shared, (first, second) = np.empty(len(rows)), np.array([rows, other_rows], np.int64)
        _rle.intersect(self._source(), first, other._source(), second, shared)
        return shared

    def overlaps(
        self,
        rows: IndexArray,
        labelled: Masks,
        objects: IndexArray,
        crowd: BoolArray,
        floor: float = 0.0,
        rim_ratio: float | None = None,
    ) -> FloatArray:
        """Compute the IoU of pairs of a detection and an object. Below `floor`, it may give 0.

        `crowd` flags the rows of `labelled`. A `rim_ratio` compares rims, and allows no floor.
        """
        detected, ious = self.encoded(), np.empty(len(rows))
        labelled = vars(labelled).get("_with_polygons_drawn", labelled)  # decoding costs less
        (areas, boxes), (least_areas, object_boxes) = detected.estimates, labelled.estimates
        first = detected._source(rim_ratio), rows, areas, boxes
        second = labelled._source(rim_ratio), objects, least_areas, object_boxes
        _rle.overlaps(*first, *second, np.ascontiguousarray(crowd).view(np.uint8), floor, ious)
        return ious

    def rims(self, ratio: float) -> Self:
        """Keep the band inside each outline, whose width is `ratio` of the image's diagonal."""
        return self._written(ratio)

    def counts(self, row: int) -> str:
        masks = self.encoded()
        return masks.text[masks.starts[row] : masks.stops[row]].tobytes().decode("latin-1")

    def coco_fields(self, row: int) -> dict[str, Any]:
        return {"segmentation": {"size": self.sizes[row].tolist(), "counts": self.counts(row)}}

    @cached_property
    def estimates(self) -> Estimates:
        """Measure the masks without drawing any polygon."""
        areas, boxes = np.empty(len(self)), np.empty((len(self), 4))
        spans = parallel.chunks(len(self), 8 * _MASKS_PER_TASK)
        parallel.map_all(
            lambda span: _rle.measure(self._source(), *span, areas, boxes), spans, "Measuring masks"
        )
        return Estimates(areas, boxes)

    @cached_property
    def _with_polygons_drawn(self) -> Self:
        return self._written(stage="Drawing masks")

    def _written(self, rim_ratio: float | None = None, stage: str | None = None) -> Self:
        """Write the text of every mask, or of its rim, into one new array."""

        def encode(span: tuple[int, int]) -> tuple[bytes, OffsetArray]:
            stops = np.empty(span[1] - span[0], np.int64)
            return _rle.encode(self._source(rim_ratio), span[0], stops), np.diff(stops, prepend=0)

        spans = parallel.chunks(len(self), _MASKS_PER_TASK)
        texts, lengths = zip(*parallel.map_all(encode, spans, stage), strict=True)
        return self.from_text(b"".join(texts), np.concatenate(lengths), self.sizes)

    def _source(self, rim_ratio: float | None = None) -> _rle.Source:
        rings = self.polygons
        arrays = None if rings is None else (rings.points, rings.ring_offsets, rings.row_offsets)
        return _rle.Source(self.text, self.starts, self.stops, self.sizes, arrays, rim_ratio)


class Estimates(NamedTuple):
    """The areas and boxes of masks. They are exact for an RLE, and limits for a polygon."""

    areas: FloatArray  # a polygon's is 0, and a corrupt RLE's is -1
    boxes: FloatArray  # a polygon's may be larger than its pixels need


@dataclass(frozen=True, eq=False, repr=False)
class Segmentations(Shapes):
    """COCO's field as it is read: a row has polygons, a mask or neither.

    Polygons become masks only once the images' sizes are known.
    """

    kind = "outlines"

    polygons: Polygons
    masks: Masks

    def __len__(self) -> int:
        return len(self.masks)

    def to_state(self) -> dict[str, Any]:
        return {"polygons": self.polygons.to_state(), "masks": self.masks.to_state()}

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        shapes = cls(Polygons.from_state(state["polygons"]), Masks.from_state(state["masks"]))
        if not shapes.is_consistent():
            raise ValueError("there are not as many polygons as masks")
        return shapes

    def is_consistent(self) -> bool:
        return len(self.polygons) == len(self.masks)

    def take(self, rows: NDArray[Any]) -> Self:
        return type(self)(self.polygons.take(rows), self.masks.take(rows))

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        polygons = Polygons.concatenate([part.polygons for part in parts])
        return cls(polygons, Masks.concatenate([part.masks for part in parts]))

    def compacted(self) -> Self:
        return type(self)(self.polygons, self.masks.compacted())

    def bounds(self) -> FloatArray:
        return self.polygons.bounds() + self.masks.bounds()

    def areas(self) -> FloatArray:
        return self.polygons.areas() + self.masks.areas()

    def scaled(self, factors: FloatArray) -> Self:
        return type(self)(self.polygons.scaled(factors), self.masks)

    def coco_fields(self, row: int) -> dict[str, Any]:
        return (self.masks if self.masks.sizes[row].any() else self.polygons).coco_fields(row)


def _text_of(counts: Any) -> bytes:
    """Return the counts of an RLE as compressed text, whichever form they have."""
    if isinstance(counts, str | bytes):
        return counts.encode() if isinstance(counts, str) else counts
    runs = np.array(counts, np.int64).ravel().clip(-1, MAX_PIXELS + 1)
    return _rle.compress(runs, np.array([0, len(runs)]), np.empty(1, np.int64))


def _binary(mask: Any) -> Any:
    """Threshold probabilities at 0.5, on their own device. Other masks stay as they are."""
    if "float" not in str(getattr(mask, "dtype", "")) or 0 in mask.shape:
        return mask
    low, high = mask.min().item(), mask.max().item()
    if not 0 <= low <= high <= 1:
        message = f"The masks hold values from {low:g} to {high:g}. Give binary masks or"
        raise InputError(f"{message} probabilities; for logits, pass masks > 0.", "invalid-mask")
    return mask > 0.5


def encode_bitmap(mask: Any) -> dict[str, Any]:
    """Return the RLE of one binary array, which may have a leading axis of length 1."""
    bitmap = as_array(mask, "mask")
    bitmap = bitmap[0] if bitmap.ndim == 3 and len(bitmap) == 1 else bitmap
    if bitmap.ndim != 2:
        raise ValueError(f"its shape is {bitmap.shape}")
    if len(bitmap) == 1 and bitmap.size >= 6 and len(np.unique(bitmap)) > 2:
        raise ValueError("it looks like a polygon: encode it with pycocotools.mask.frPyObjects")
    if bitmap.size > MAX_PIXELS:
        raise ValueError(f"it has more than {MAX_PIXELS:,} pixels")
    inside = _as_zeros_and_ones(bitmap)
    (height, width), by_column = inside.shape, inside.flags.f_contiguous
    counts = _rle.encode_bitmap(inside.ravel("F" if by_column else "C"), height, width, by_column)
    return {"size": [height, width], "counts": counts}


def _as_zeros_and_ones(bitmap: NDArray[Any]) -> NDArray[np.uint8]:
    """Return a mask as bytes, and without a copy if it has that form already."""
    if bitmap.dtype.itemsize == 1 and bitmap.view(np.uint8).max(initial=0) <= 1:
        return bitmap.view(np.uint8)
    inside = bitmap != 0
    full = bitmap.max(initial=1) if bitmap.dtype.kind in "iu" else 1  # 255, say
    if (inside & (bitmap != full)).any():
        raise ValueError("it holds values between inside and outside: threshold it first")
    return inside.view(np.uint8)


def rle_of_patch(bitmap: BoolArray, left: int, top: int, width: int, height: int) -> dict[str, Any]:
    """Return the uncompressed RLE of an image that is empty except for one patch."""
    inside = bitmap[max(-top, 0) : max(height - top, 0), max(-left, 0) : max(width - left, 0)]
    x, y = np.nonzero(np.diff(inside.T, axis=1, prepend=False, append=False))
    edges, repeats = np.unique((x + max(left, 0)) * height + y + max(top, 0), return_counts=True)
    # A run that ends at the foot of a column goes on at the head of the next.
    edges = edges[(repeats == 1) & (edges < width * height)]
    counts = np.diff(edges, prepend=0, append=width * height)
    return {"size": [height, width], "counts": counts.tolist()}
