"""Class names that are probably one class, typed in two ways."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator

from deteval._data.names import fold_case
from deteval._utils.errors import Finding, short_repr


def similar_labels(labels: Iterable[object]) -> Iterator[Finding]:
    spellings: dict[str, object] = {}
    for label in labels:
        key = fold_case(str(label)).rstrip(".")
        if (first := spellings.setdefault(key, label)) != label:
            yield Finding(
                "similar-labels",
                f"{short_repr(first)} and {short_repr(label)} were scored as different classes. "
                "If they are one, spell them alike.",
            )
            return


def shared_names(names: Iterable[str]) -> Iterator[Finding]:
    for name, count in Counter(names).most_common(1):
        if count > 1:
            yield Finding(
                "similar-labels",
                f"{count:,} classes have the name {short_repr(name)}, and were scored apart. If "
                "they are one, give them one id.",
            )
