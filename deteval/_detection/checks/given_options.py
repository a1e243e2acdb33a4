"""Adapts the findings to the options that the user passed, which are always obeyed."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from deteval._io.options import ReadOptions
from deteval._utils.errors import Finding, Hint, Message, traits_of

# The options with which a user states how an input is read, and which images are scored.
_LAYOUT = frozenset(
    {
        "gt_box_format",
        "dt_box_format",
        "gt_coordinates",
        "dt_coordinates",
        "dt_input_size",
        "dt_image_offset",
        "dt_class_offset",
        "dt_names",
    }
)
_IMAGES = frozenset({"image_list"})


def obey_options(findings: Iterable[Finding], options: ReadOptions) -> list[Finding]:
    """Turn each refusal into a warning if all that it would change was stated in `options`.

    The checks see the rows after the options have been applied. Their advice is therefore added
    to the stated value, so that it can be pasted in its place.
    """
    stated = {name: value for name, value in vars(options).items() if value is not None}
    return [_obeying(finding, stated) for finding in findings]


def _obeying(finding: Finding, stated: Mapping[str, Any]) -> Finding:
    advised = {hint.option for hint in finding.hints}
    if advised.isdisjoint(stated):
        return finding
    parts = (
        _in_total(part, stated) if isinstance(part, Hint) else part
        for part in Message(finding.message).parts
    )
    contradicted = advised & (_LAYOUT if traits_of(finding.code).is_misreading else _IMAGES)
    is_stated = bool(contradicted) and contradicted <= stated.keys()
    is_stated &= "class_map" not in advised  # no other option states which class is which
    return replace(finding, message=Message(*parts), tolerated=finding.tolerated or is_stated)


def _in_total(hint: Hint, stated: Mapping[str, Any]) -> Hint:
    """Combine the advised value with the one that was stated."""
    if hint.value is None or hint.option not in stated:
        return hint
    value = stated[hint.option]
    if hint.option == "dt_image_offset":
        return hint._replace(value=value + hint.value)
    if hint.option == "class_map":  # a class is renamed only once, so chains are followed here
        followed = {old: hint.value.get(new, new) for old, new in value.items()}
        added = {old: new for old, new in hint.value.items() if old not in value.values()}
        return hint._replace(value=followed | added)
    return hint
