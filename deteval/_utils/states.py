"""Stored state: builtins and arrays, in forms that need no pickle and outlast NumPy's versions."""

from __future__ import annotations

import json
import operator
import re
from collections.abc import Callable, Iterator, Mapping
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from deteval._utils.errors import InputError, short_repr


def require_known_version(subject: str, version: object, latest: int) -> None:
    """Refuse something that was stored in a format version that this release cannot read."""
    if version not in range(1, latest + 1):
        raise unknown_version(subject, version, latest)


def unknown_version(subject: str, version: object, latest: int) -> InputError:
    """Return the error for a format version that this release cannot read."""
    return InputError(
        f"{subject} has format version {short_repr(version)}, and this deteval reads up to "
        f"version {latest}. Upgrade deteval.",
        "unknown-version",
    )


def packed(array: NDArray[Any]) -> dict[str, Any]:
    """Return an array as builtins, since NumPy's pickles name modules that other versions lack."""
    return {"dtype": array.dtype.str, "shape": array.shape, "bytes": array.tobytes()}


def unpacked(state: Mapping[str, Any]) -> NDArray[Any]:
    if not re.fullmatch(r"[<>|][biuf]\d+", state["dtype"]):
        raise ValueError(f"an array holds {state['dtype']!r}, not numbers")
    stored = np.frombuffer(state["bytes"], state["dtype"]).reshape(state["shape"])
    return stored.astype(stored.dtype.newbyteorder("="))


def split_state(state: Any) -> tuple[bytes, list[bytes]]:
    """Return a state as JSON, and the bytes of its arrays, to which the JSON refers by number."""
    blocks: list[bytes] = []

    def encode(value: Any) -> Any:
        if isinstance(value, bytes):
            blocks.append(value)
            return {"$block": len(blocks) - 1}
        if isinstance(value, Mapping):
            return dict(value)
        if isinstance(value, set | frozenset):
            return sorted(value, key=str)
        return value.tolist() if hasattr(value, "tolist") else str(value)

    return json.dumps(state, default=encode, skipkeys=True).encode(), blocks


def join_state(text: bytes, block: Callable[[int], Any]) -> Any:
    """Reverse `split_state`. `block` gives the bytes of the array with a given number."""
    used: set[int] = set()

    def decode(entry: dict[str, Any]) -> Any:
        if "$block" not in entry:
            return entry
        # Otherwise a small file could fill the memory with copies of one array.
        if (number := operator.index(entry["$block"])) in used:
            raise ValueError(f"array {number} is used twice")
        used.add(number)
        return block(number)

    return json.loads(text, object_hook=decode)


def state_to_bytes(state: Any) -> bytes:
    """Write the number of parts, their lengths and the parts. States may be put end to end."""
    text, blocks = split_state(state)
    lengths = [len(blocks) + 1, len(text), *map(len, blocks)]
    return b"".join([np.array(lengths, "<i8").tobytes(), text, *blocks])


def states_from_bytes(content: memoryview) -> Iterator[Any]:
    start = 0
    while start < len(content):
        count = int.from_bytes(content[start : start + 8], "little")
        lengths = np.frombuffer(content, "<i8", count, start + 8).tolist()
        edges = list(accumulate(lengths, initial=start + 8 * (count + 1)))
        text, *blocks = (content[low:high] for low, high in pairwise(edges))
        yield join_state(bytes(text), blocks.__getitem__)
        start = edges[-1]
