"""The columns of text that may hold the classes, in a table that has no column named so."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from deteval._io.tables.header import column_key
from deteval._io.tables.table import Table
from deteval._utils.arrays import IndexArray
from deteval._utils.errors import Finding, InputError, short_repr

_NEVER_CLASSES = ("split", "subset", "set", "fold")


class TextColumn(NamedTuple):
    name: str
    words: frozenset[str]
    repeats: bool  # some word is in several rows, so the column holds no ids
    varies_in_image: bool


@dataclass(frozen=True)
class NoClasses(Finding):
    """A warning that the join makes a refusal, if one of the columns proves to hold classes."""

    columns: Mapping[str, TextColumn] = field(default_factory=dict, compare=False, repr=False)


def no_classes(table: Table, unused: Sequence[str], image: IndexArray) -> NoClasses:
    """Describe the `unused` columns. `image` holds the index of each row's image."""
    columns = {}
    for name in unused:
        if column_key(name) not in _NEVER_CLASSES and _holds_text(table, name):
            words, codes = table.factorize(name)
            one_of_image = np.zeros(image.max(initial=0) + 1, codes.dtype)
            one_of_image[image] = codes
            varies = bool((one_of_image[image] != codes).any())
            distinct = frozenset(filter(None, words))
            columns[column_key(name)] = TextColumn(name, distinct, len(words) < len(codes), varies)
    message = (
        f"{table.name} has no column named class, so all rows were read as one class. If one "
        f"of {short_repr(unused)} holds the classes, rename it."
    )
    return NoClasses("no-classes", message, len(table), True, columns)


def _holds_text(table: Table, name: str) -> bool:
    try:
        table.numbers(name)
    except InputError:
        return True
    return False
