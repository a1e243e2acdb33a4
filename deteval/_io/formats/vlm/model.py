"""What a family of models provides: its syntax and its scale."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from deteval._utils.choices import BoxFormat


class Parsed(NamedTuple):
    """What one answer says."""

    numbers: Sequence[Any] = ()  # four for each box, as numbers or as their digits
    labels: Sequence[str] = ()  # empty for a box that has none
    scores: Sequence[Any] = ()  # for each box or, if any lacks one, for none
    n_dropped: int = 0  # the items that are no box
    is_cut_off: bool = False
    is_understood: bool = True  # it has boxes, or says in its syntax that there are none
    in_pixels: bool = False  # whatever the model's grid


class Model(NamedTuple):
    title: str
    parse: Callable[[Any], Parsed]  # takes text, or the JSON values that were saved of it
    marks: bytes  # a pattern that shows its syntax, also where that is escaped in a JSON string
    grid: int | None = 1000  # what the image's sides count as; None for pixels of the model's input
    box_format: BoxFormat = "xyxy"
    offset: float = 0  # added to each number on the grid
    # Without a grid: from the images' sizes and the least and most pixels, the input's sizes.
    resize: Callable[..., Any] | None = None


def as_text(answer: Any) -> str:
    """The text of an answer that may have been saved as a list of one, as decoders return it."""
    if type(answer) is list and all(type(part) is str for part in answer):
        return "\n".join(answer)
    return answer if type(answer) is str else repr(answer)
