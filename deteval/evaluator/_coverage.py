"""Finds the images that arrived twice, and those that never arrived."""

from __future__ import annotations

from collections.abc import Sequence

from deteval._data import Id, Images
from deteval._utils.errors import Finding, Log, short_repr, suggest
from deteval._utils.text import pluralize
from deteval._utils.training_loops import reused_with_other_predictions, reused_with_other_targets
from deteval.evaluator._batch import Batch

Expected = Images | int | None


class FirstArrivals:
    """The first targets that came with each id, so that `update` can tell when an id is reused."""

    def __init__(self, batches: Sequence[Batch] = ()) -> None:
        self._places: dict[Id, tuple[Batch, int]] = {}
        for batch in batches:
            self.add(batch)

    def add(self, batch: Batch) -> None:
        for at, image_id in enumerate(batch.image_ids or ()):
            self._places.setdefault(image_id, (batch, at))

    def check(self, batch: Batch) -> list[Finding]:
        """Report the ids of a batch that came before, in it or earlier, with other targets."""
        if batch.targets is None or batch.image_ids is None:
            return []
        reused = batch.targets.differing(batch.repeats())
        for at, image_id in enumerate(batch.image_ids):
            if image_id in self._places:
                earlier, first = self._places[image_id]
                assert earlier.targets is not None
                if earlier.targets.content(first) != batch.targets.content(at):
                    reused.append(at)
        return reused_with_other_targets([batch.image_ids[at] for at in sorted(set(reused))])


def check_repeats(
    batch: Batch, repeats: Sequence[tuple[int, int]], n_ranks: int = 1
) -> list[Finding]:
    """Report repeats that a sampler's padding does not explain."""
    if not repeats or (ids := batch.image_ids) is None:
        return []
    if reused := batch.targets.differing(repeats) if batch.targets else []:
        return reused_with_other_targets([ids[at] for at in reused])
    if len(repeats) < n_ranks:  # a sampler adds that many to give all ranks equal shares
        return []
    changed = batch.predictions.differing_beyond_rounding(repeats)
    n_images = len(batch) - len(repeats)
    # A model that detects little changes on few images, but a second epoch repeats them all.
    is_second_epoch = 2 * len(changed) > n_images or len(repeats) >= n_images
    is_mostly_changed = 2 * len(changed) > len(repeats)
    if changed and (
        is_second_epoch
        or _starts_again(repeats, len(batch))
        or (n_ranks == 1 and is_mostly_changed and _repeats_its_start(repeats, len(batch)))
    ):
        return reused_with_other_predictions([ids[at] for at in changed])
    return []


def _starts_again(repeats: Sequence[tuple[int, int]], n_arrivals: int) -> bool:
    """Tell whether some images come again straight away and in order, and new ones follow.

    That is an epoch after a sanity check, on any rank. Padding ends a rank's images instead.
    """
    first_of = dict(repeats)
    for start, first in repeats:
        length = start - first
        end = start + length
        if start - 1 in first_of or end in first_of or end >= n_arrivals:
            continue
        if all(first_of.get(at) == at - length for at in range(start, end)):
            return True
    return False


def _repeats_its_start(repeats: Sequence[tuple[int, int]], n_arrivals: int) -> bool:
    """Tell whether the first images come again among new ones, as in a shuffled epoch."""
    is_at_end = repeats[0][0] == n_arrivals - len(repeats)
    firsts = sorted(first for _, first in repeats)
    return not is_at_end and len(firsts) > 1 and firsts == list(range(len(firsts)))


def missing_ids(expected: Images, arrived: Sequence[Id]) -> list[Id]:
    seen = set(map(expected.resolve, arrived))
    return [image_id for image_id in expected.ids if image_id not in seen]


def count_of(expected: Expected) -> int | None:
    """Return the number of expected images, if there is one."""
    return len(expected) if isinstance(expected, Images) else expected


def check_count(
    n_arrived: int, n_expected: int, missing: Sequence[Id], partial: bool, log: Log
) -> None:
    """Report too few images, or too many. `missing` has the absent ids, if they are known."""
    if (n_missing := len(missing) or n_expected - n_arrived) < 0:
        message = (
            f"{pluralize(n_arrived, 'image')} arrived, {-n_missing:,} more than expected. Give "
            "each target its image_id, so that a sampler's padding counts once, and call reset() "
            "between epochs."
        )
        log.warn("extra-images", message, -n_missing)
    elif n_missing and partial:
        scored = n_expected - n_missing
        log.notes.append(f"Only {scored:,} of {pluralize(n_expected, 'expected image')} arrived.")
    elif n_missing:
        which = f": {short_repr(missing)}" if missing else ""
        problem = (
            f"{n_missing:,} of the {pluralize(n_expected, 'expected image')} never arrived{which}. "
            "Look for drop_last=True, for ranks that were not gathered, or for images that were "
            "skipped because they have no detections. "
        )
        advice = "To score only those that arrived, as in a sanity check, pass {} to compute."
        log.warn("missing-images", problem + suggest(advice, partial=True), n_missing)
