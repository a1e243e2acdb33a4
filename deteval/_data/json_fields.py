"""The fields of a long list of images, kept as their JSON text until they are asked for."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence, Set
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from deteval._utils.arrays import FloatArray, OffsetArray


class JsonFields(Sequence[Mapping[str, Any]]):
    """Each image's fields. Scoring needs only `sizes` and `keys`, and the fields of a few images.

    `text` holds valid JSON objects, each followed by a comma, which start at `offsets`. `order` has
    the object of each image, `sizes` each image's width and height, and `keys` every object's keys.
    """

    def __init__(
        self,
        text: NDArray[np.uint8],
        offsets: OffsetArray,
        order: NDArray[Any],
        sizes: FloatArray,
        keys: Set[str],
    ) -> None:
        self._text, self._offsets, self._order = text, offsets, order
        self.sizes, self.keys = sizes, keys

    def __len__(self) -> int:
        return len(self._order)

    def __getitem__(self, row: Any) -> Any:
        if isinstance(row, slice) or "_parsed" in vars(self):
            return self._parsed[row]
        start, stop = self._offsets[self._order[row] :][:2].tolist()
        return json.loads(self._text[start : stop - 1].tobytes())

    def __iter__(self) -> Iterator[Mapping[str, Any]]:
        return iter(self._parsed)

    @cached_property
    def _parsed(self) -> tuple[Mapping[str, Any], ...]:
        objects = json.loads(b"".join([b"[", self._text[:-1].data, b"]"]))
        return tuple(map(objects.__getitem__, self._order.tolist()))
