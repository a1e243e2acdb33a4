"""What arrived twice, and what never arrived."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from deteval.data import Id, Images
from deteval.errors import Finding, Hint, pluralize, short_repr, suggest
from deteval.evaluator.batch import Batch

Expected = Images | int | None


def check_repeats(batch: Batch, repeats: Sequence[tuple[int, int]]) -> Iterator[Finding]:
    """Repeats that a sampler's padding does not explain."""
    if not repeats or batch.image_ids is None:
        return
    if others := batch.targets.differing(repeats) if batch.targets else []:
        yield Finding(
            "image-id-reused",
            f"The image_id {short_repr(batch.image_ids[others[0]])} came again with other targets "
            f"({pluralize(len(others), 'image')} in all), and only its first arrival counts. Give "
            "each image an id that is its own in the whole data set, not only in a batch or rank.",
            len(others),
        )
    # Padding repeats a few images, whose predictions may differ in their last digits.
    elif 2 * len(others := batch.predictions.differing(repeats)) > len(batch) - len(repeats):
        yield Finding(
            "image-id-reused",
            f"{pluralize(len(others), 'image')} came again with other predictions, such as "
            f"{short_repr(batch.image_ids[others[0]])}, and only the first arrival of each counts. "
            "Call reset() between epochs.",
            len(others),
        )


def missing_ids(expected: Images, arrived: Sequence[Id]) -> list[Id]:
    seen = set(map(expected.resolve, arrived))
    return [image_id for image_id in expected.ids if image_id not in seen]


def missing_images_finding(count: int, total: int, missing: Sequence[Id]) -> Finding:
    which = f": {short_repr(missing)}" if missing else ""
    return Finding(
        "missing-images",
        f"{count:,} of the {pluralize(total, 'expected image')} never arrived{which}. The scores "
        "are those of the rest. Look for drop_last=True, or for ranks that were not gathered.",
        count,
    )


def check_expected(batch: Batch, expected: Expected) -> Iterator[Finding]:
    if expected is None:
        return
    missing = missing_ids(expected, batch.image_ids or ()) if isinstance(expected, Images) else []
    total = len(expected) if isinstance(expected, Images) else expected
    count = len(missing) if isinstance(expected, Images) else expected - len(batch)
    if count > 0:
        yield missing_images_finding(count, total, missing)
    elif count < 0:
        yield Finding(
            "extra-images",
            f"{pluralize(len(batch), 'image')} arrived, {-count:,} more than expected. Give each "
            "target its image_id, so that a sampler's padding counts once, and call reset() "
            "between epochs.",
            -count,
        )


def check_one_rank(ranks: Any, n_images: int, expected: Expected) -> Iterator[Finding]:
    """`ranks` is the module ``torch.distributed``, or None outside a distributed run."""
    n_expected = len(expected) if isinstance(expected, Images) else expected
    if ranks is not None and ranks.get_world_size() > 1 and n_images != n_expected:
        yield Finding(
            "one-rank",
            f"These scores are of rank {ranks.get_rank()}'s share alone, "
            f"{pluralize(n_images, 'image')}, in a run of {ranks.get_world_size()} ranks. "
            + suggest(
                "For all images, pass {} on every rank; if this rank has them all, {}.",
                Hint("gather", True),
                Hint("gather", False),
            ),
            n_images,
        )
