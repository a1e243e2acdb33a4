"""Turns the track ids that a source states into one column of whole numbers."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from hashlib import blake2b
from typing import Any

import numpy as np
from numpy.typing import NDArray

from deteval._data.attributes import Attributes, flattened
from deteval._utils.arrays import read_only
from deteval._utils.ids import as_id

NO_TRACK = -1
# The attributes that hold a track. Readers use the first, and COCO files may have any.
TRACK_FIELDS = ("track_id", "tracker_id", "instance_id", "track")
_LARGEST = 2**62


def tracks_in(attributes: Mapping[str, NDArray[Any]]) -> NDArray[np.int64] | None:
    """Return the tracks that are among the attributes of some rows, or None."""
    columns = flattened(attributes)  # CVAT's COCO files have them under "attributes"
    name = next(filter(columns.__contains__, TRACK_FIELDS), None)
    return None if name is None else read_only(track_numbers(columns[name]))


def track_numbers(values: NDArray[Any]) -> NDArray[np.int64]:
    """Turn ids into whole numbers. An id that is absent or negative becomes `NO_TRACK`."""
    if values.dtype.kind in "biuf":
        is_id = (values >= 0) & (values < 2.0**63)
        return np.where(is_id, np.where(is_id, values, 0).astype(np.int64), NO_TRACK)
    return np.fromiter(map(_track_number, values.tolist()), np.int64, len(values))


def joined_tracks(parts: Sequence[Attributes]) -> Attributes:
    """Keep the tracks of several parts of one source, which are still read on first use."""
    return Attributes(partial(_joined, parts))


def _joined(parts: Sequence[Attributes]) -> dict[str, Any]:
    tracks = [numbers for numbers in map(tracks_in, parts) if numbers is not None]
    return {TRACK_FIELDS[0]: np.concatenate(tracks)} if tracks else {}


def _track_number(value: Any) -> int:
    """Return an id's number. Text gets one of its hash, which is the same in any subset of rows."""
    text = "" if (key := as_id(value)) is None else str(key).strip()
    digits = text.removeprefix("-")
    if not text or (text != digits and digits.isdecimal()):
        return NO_TRACK
    if text.isdecimal() and len(text) < 19:
        return int(text)
    digest = blake2b(text.encode(errors="replace"), digest_size=8).digest()
    return int.from_bytes(digest) % _LARGEST
