"""Some fields of a long list of JSON records, as columns. A table may have millions."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import closing
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from deteval._io.formats.coco import _scan
from deteval._io.formats.coco.scanning import JsonText
from deteval._io.formats.nuscenes import _records
from deteval._utils.arrays import FloatArray, IndexArray, is_missing
from deteval._utils.blocks import scan_blocks
from deteval._utils.errors import InputError, short_repr
from deteval._utils.files import reporting_os_errors
from deteval._utils.missing import MISSING

TEXT = 0  # the width of a field that holds no numbers
_BEFORE_RECORD = re.compile(rb"\}[^{}]{1,200}(?=\{)")


class JsonColumns:
    """Some fields of a list of JSON records, as columns.

    `fields` gives each field's width. With `grouped`, the lists are the values of an object.
    `start` is the offset of the opening bracket, and `end` the offset after the closing one.
    """

    def __init__(
        self, text: JsonText, start: int, fields: Mapping[str, int], grouped: bool
    ) -> None:
        self.name, self._fields = text.name, fields
        slots = np.cumsum([0, *(max(width, 1) for width in fields.values())])
        self._slots = dict(zip(fields, map(slice, slots[:-1], slots[1:]), strict=True))
        numbers, group_rows, count = [np.empty((0, slots[-1]))], [np.empty(0, np.int32)], 0
        texts: list[list[Any]] = [[] for _ in range(len(fields) + 1)]
        first, token = text.next_token(start + 1)
        self.end = first + 1
        if grouped and token == b"{":
            raise text.error(_scan.BAD_KEY, first)
        if token != (b"}" if grouped else b"]"):
            keys = [(f'"{key}"'.encode(), width) for key, width in fields.items()]
            scan = partial(_records.scan, keys, grouped, MISSING)
            with closing(scan_blocks(text, first, _BEFORE_RECORD, scan)) as blocks:
                for base, block, _ in blocks:
                    if block.fault != _scan.SOUND:
                        raise text.error(block.fault, base + block.reached)
                    values, strings, rows = block.columns()
                    numbers.append(np.frombuffer(values).reshape(-1, slots[-1]))
                    group_rows.append(np.frombuffer(rows, np.int32) + count)
                    count, self.end = count + len(numbers[-1]), base + block.reached
                    for column, (ends, content) in zip(texts, strings, strict=True):
                        buffers = [None, pa.py_buffer(ends), pa.py_buffer(content)]
                        column.append(
                            pa.Array.from_buffers(pa.binary(), len(ends) // 4 - 1, buffers)
                        )
                    if block.is_last:
                        break
                else:
                    raise text.error(_scan.BAD_VALUE, text.size)
        self._numbers = np.concatenate(numbers)
        *columns, groups = (pa.chunked_array(column, pa.binary()) for column in texts)
        self._texts = dict(zip(fields, columns, strict=True))
        self.groups = _decoded(groups)
        self.group_sizes = np.diff(np.append(np.concatenate(group_rows), [count])).astype(np.int32)

    @classmethod
    def of_table(cls, path: str, fields: Mapping[str, int]) -> JsonColumns:
        with reporting_os_errors("read", path):
            text = JsonText(path)
            start, token = text.first_token()
            if token != b"[":
                raise text.error(_scan.NO_RECORD, start)
            table = cls(text, start, fields, grouped=False)
            text.require_end(table.end)
        return table

    def __len__(self) -> int:
        return len(self._numbers)

    def numbers(self, key: str, *, required: bool = True) -> FloatArray:
        """Return a field's values, of shape (record, width), or (record,) for a single number."""
        values, width = self._numbers[:, self._slots[key]], self._fields[key]
        if not np.isfinite(values).all():
            if required:
                self.refuse(is_missing(values[:, 0].copy()), f"it has no {key}", "missing-field")
            form = {TEXT: "text", 1: "a finite number"}.get(width, f"{width} finite numbers")
            is_odd = ~np.isfinite(values) if required else np.isinf(values)
            self.refuse(is_odd.any(axis=1), f"its {key} is not {form}", "malformed-row")
        return values if width > 1 else values[:, 0]

    def words(self, key: str) -> list[str]:
        return _decoded(self._text(key))

    def equals(self, key: str, texts: Sequence[str], places: IndexArray) -> Any:
        """Tell whether each record's text equals the one at its index in `texts`."""
        written = pa.array([json.dumps(text)[1:-1] for text in texts], pa.binary())
        return pc.equal(self._text(key), written.take(places)).to_numpy().astype(bool)

    def places_in(
        self, key: str, other: JsonColumns | Sequence[str], rows: Any = None
    ) -> IndexArray:
        """Return each text's index in a list, or among a table's tokens; -1 for an empty text."""
        if isinstance(other, JsonColumns):
            known, title = other._text("token").combine_chunks(), f"the tokens of {other.name}"
        else:
            known, title = pa.array(other, pa.binary()), ", ".join(filter(None, other))
        text = self._text(key) if rows is None else self._text(key).take(rows)
        places = pc.index_in(text, value_set=known).fill_null(-1).to_numpy()
        unknown = (places < 0) & (pc.binary_length(text).to_numpy() > 0)
        if unknown.any():
            at = int(unknown.argmax())
            excerpt = short_repr(_decoded(text.slice(at, 1))[0])
            row = at if rows is None else int(rows[at])
            message = f"{self.name}, record {row + 1}: the {key} {excerpt} is not among {title}."
            raise InputError(message, "malformed-row")
        return places

    def links_to(
        self, key: str, other: JsonColumns | Sequence[str], rows: Any = None
    ) -> IndexArray:
        """Do as `places_in`, but refuse an empty text."""
        places = self.places_in(key, other, rows)
        empty = np.zeros(len(self), bool)
        empty[slice(None) if rows is None else rows] = places < 0
        self.refuse(empty, f"its {key} is empty", "missing-field")
        return places

    def refuse(self, flagged: Any, problem: str, code: str) -> None:
        if flagged.any():
            count = int(flagged.sum())
            more = f" ({count:,} such records)" if count > 1 else ""
            raise InputError(f"{self.name}, record {flagged.argmax() + 1}: {problem}{more}.", code)

    def _text(self, key: str) -> Any:
        self.numbers(key)
        return self._texts[key]


def _decoded(texts: Any) -> list[str]:
    """Decode JSON strings, whose escapes the scanner leaves as they are."""
    return json.loads(b"[%s]" % b",".join(b'"%s"' % text for text in texts.to_pylist()))
