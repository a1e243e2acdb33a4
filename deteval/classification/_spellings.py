"""Join labels that are spelled differently and mean one class, such as "Cat" and "cat"."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from deteval._data import Id
from deteval._data.names import class_key

_MAX_SYMBOL_LENGTH = 2  # "A" and "a" can be two classes, as they are in character recognition


def joined_spellings(sides: Sequence[Sequence[Id]], listed: Sequence[Id] = ()) -> dict[Id, Id]:
    """Map each label that is another spelling of a class to that class.

    `sides` has the distinct labels of the truth, and then those of the predictions. A class is
    spelled as in `listed`, or else as on the first side that has it. Names stay apart if both are
    listed, or if they are symbols of one or two letters and one side has both.
    """
    groups: dict[str, dict[Id, None]] = defaultdict(dict)
    for labels in (listed, *sides):
        for label in labels:
            if isinstance(label, str) and (key := _key(label)):
                groups[key][label] = None
    classes, side_sets = set(listed), list(map(set, sides))
    spellings: dict[Id, Id] = {}
    for key, names in groups.items():
        used_together = any(len(side.intersection(names)) > 1 for side in side_sets)
        are_symbols = used_together and len(key) <= _MAX_SYMBOL_LENGTH
        if not are_symbols and len(classes.intersection(names)) <= 1:
            first, *others = names
            spellings |= dict.fromkeys(others, first)
    return spellings


def _key(name: str) -> str:
    """As for the classes of a detector, but a sign counts: "AB-" is not "AB", nor "-1" "1"."""
    name = name.strip().removesuffix(".")
    is_signed = name.startswith("-") or name.endswith("-")
    return f"{class_key(name)}-" if is_signed else class_key(name)
