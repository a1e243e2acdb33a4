"""The ranks of a run under ``torch.distributed``, which is never imported here."""

from __future__ import annotations

import sys
from typing import Any, TypeVar

from deteval._utils.errors import Finding, Hint, suggest
from deteval._utils.text import pluralize

Item = TypeVar("Item")


def distributed_ranks() -> Any:
    """Return the module ``torch.distributed`` in a distributed run, and otherwise None."""
    ranks = sys.modules.get("torch.distributed")
    return ranks if ranks and ranks.is_available() and ranks.is_initialized() else None


def from_all_ranks(item: Item, group: Any = None) -> list[Item]:
    """Return each rank's item, in the order of the ranks. Every rank must make this call."""
    if (ranks := distributed_ranks()) is None:
        return [item]
    items: list[Any] = [None] * ranks.get_world_size(group)
    ranks.all_gather_object(items, item, group=group)
    return items


def shares_to_score(
    share: Item, gather: bool | None, group: Any, n_images: int, n_expected: int | None = None
) -> tuple[list[Item], list[Finding]]:
    """Apply an evaluator's `gather` and `group`, and return the shares that it must merge.

    If the caller has chosen neither way, a finding says that this rank has only some images.
    """
    if gather or group is not None:
        return from_all_ranks(share, group), []
    return [share], check_one_rank(n_images, n_expected) if gather is None else []


def check_one_rank(n_images: int, n_expected: int | None = None) -> list[Finding]:
    """Report that only this rank's images are scored, unless they are all that are expected."""
    ranks = distributed_ranks()
    if ranks is None or ranks.get_world_size() == 1 or n_images == n_expected:
        return []
    problem = (
        f"Rank {ranks.get_rank()} of {ranks.get_world_size()} has only its own share, "
        f"{pluralize(n_images, 'image')}. "
    )
    advice = suggest(
        "To score all images, pass {} to compute on every rank. If this rank has them all, "
        "pass {}.",
        Hint("gather", True),
        Hint("gather", False),
    )
    return [Finding("one-rank", problem + advice, n_images)]
