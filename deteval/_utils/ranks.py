"""The ranks of a run under ``torch.distributed``, which is never imported here."""

from __future__ import annotations

import sys
from typing import Any, TypeVar

Item = TypeVar("Item")


def distributed_ranks() -> Any:
    """The module ``torch.distributed``, in a distributed run. Otherwise None."""
    ranks = sys.modules.get("torch.distributed")
    return ranks if ranks and ranks.is_available() and ranks.is_initialized() else None


def from_all_ranks(item: Item, group: Any = None) -> list[Item]:
    """Each rank's item, in the order of the ranks. Every rank must make this call."""
    if (ranks := distributed_ranks()) is None:
        return [item]
    items: list[Any] = [None] * ranks.get_world_size(group)
    ranks.all_gather_object(items, item, group=group)
    return items
