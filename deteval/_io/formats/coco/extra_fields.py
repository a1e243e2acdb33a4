"""Looks through a sample of COCO records for further fields that bear on their meaning."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from deteval._data import Id, as_id
from deteval._io.format import Source
from deteval._io.formats.coco.document import Document
from deteval._io.parsers.special_rows import ROTATIONS, rotation_finding, unread_rotation
from deteval._utils.errors import Finding
from deteval._utils.files import read_bytes

_SAMPLE_SIZE = 500  # records
_WINDOWS = 12
_NOT_ZERO = rb'\s*:\s*"?-?[0.]*[1-9]'


def rotations(source: Source, document: Document) -> list[Finding]:
    """CVAT writes a turned box as it was before the turn, with the angle among its attributes."""
    if document.objects is not None:
        sample = document.objects[:: len(document.objects) // _SAMPLE_SIZE + 1]
        if not unread_rotation(list(map(_with_attributes, sample)), str):
            return []
        return unread_rotation(
            list(map(_with_attributes, document.objects)), document.origin.location
        )
    sample = b"".join(source.windows(_WINDOWS))  # a tool that writes the field does so throughout
    for field in ROTATIONS:
        key = b'"%b"' % field.encode()
        if key in sample and (turned := re.findall(key + _NOT_ZERO, read_bytes(source.path))):
            return [rotation_finding(source.name, field, len(turned))]
    return []


def _with_attributes(record: Mapping[str, Any]) -> Mapping[str, Any]:
    return {**record, **inner} if isinstance(inner := record.get("attributes"), dict) else record


def names_beside_ids(source: Source, document: Document) -> tuple[tuple[Id, str], ...]:
    """Some of the class names that tools such as SAHI write into each record."""
    records = list((document.objects or ())[:_SAMPLE_SIZE])
    if b'"category_name"' in source.head:
        for text in re.findall(
            rb'\{[^{}]*"category_name"[^{}]*\}', b"}".join(source.windows(_WINDOWS))
        ):
            with suppress(ValueError):  # a window may cut a record in two
                records.append(json.loads(text))
    pairs = ((as_id(item.get("category_id")), item.get("category_name")) for item in records)
    return tuple({(key, name): 0 for key, name in pairs if key is not None and type(name) is str})
