"""Decide which images belong together, and so are resampled and held out together.

The frames of a video, or the scans of a patient, repeat each other's errors. Treated as
independent, they would make every interval too narrow.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from statistics import NormalDist
from typing import Any

import numpy as np

from deteval._data import Images
from deteval._data.id_tables import SEQUENCE_FIELDS
from deteval._detection.matching.table import MatchTable
from deteval._io.tables.header import column_key
from deteval._utils.arrays import BoolArray, FloatArray, IndexArray, OffsetArray
from deteval._utils.errors import Finding, InputError, short_repr, suggest
from deteval._utils.text import pluralize

NO_GROUPS = "none"
MIN_GROUPS = 5  # fewer say too little about how much groups differ
MIN_EFFECTIVE_GROUPS = 3  # the same for groups of unequal size; see `Groups.effective_counts`
_MANY_SEQUENCES = 10  # fewer are divided into blocks of frames
_MAX_BLOCKS = 20  # more would narrow an interval by at most 6%, and risk missing a slow drift
# The length of a block, in multiples of the number of frames that an error lasts.
_USUAL_LENGTH, _SHORTEST_LENGTH = 8, 2


@dataclass(frozen=True, eq=False)
class Groups:
    """A division of the images into groups that are taken to be independent of each other."""

    of_image: IndexArray  # the groups are numbered from 0, without gaps
    by: str | None = None  # the field; None if every image stands alone
    block_length: int | None = None  # in frames, if sequences were divided
    # Neighbouring blocks share some errors, so their variance is too low by this factor.
    variance_factor: float = 1.0

    @classmethod
    def independent(cls, n_images: int) -> Groups:
        return cls(np.arange(n_images, dtype=np.int32))

    @cached_property
    def count(self) -> int:
        return int(self.of_image.max(initial=-1)) + 1

    @property
    def description(self) -> str:
        """A phrase such as "the images" or "20 sequences"."""
        if self.by is None:
            return "the images"
        if self.block_length is not None:
            blocks = pluralize(self.count, "block")
            return f"{blocks} of about {pluralize(self.block_length, 'frame')}"
        if self.by == "sequence":
            return pluralize(self.count, "sequence")
        return f"{pluralize(self.count, 'group')} of images by {short_repr(self.by)}"

    def to_dict(self) -> dict[str, Any]:
        return {"groups": self.count, "group_by": self.by, "block_length": self.block_length}

    def too_few(self) -> Finding:
        """Build the warning that these groups cannot decide anything."""
        message = (
            f"Too little is independent to estimate the uncertainty: it would rest on "
            f"{self.description}, and the objects must be spread over at least {MIN_GROUPS}. "
            + ("Score more or longer videos." if self.by == "sequence" else "Score more groups.")
        )
        return Finding("few-groups", message, self.count)

    def take(self, images: BoolArray) -> Groups:
        """Return the groups of the flagged images."""
        of_image = np.unique(self.of_image[images], return_inverse=True)[1].astype(np.int32)
        return Groups(of_image, self.by, self.block_length, self.variance_factor)

    def sums(self, image: IndexArray, label: IndexArray, n_labels: int) -> FloatArray:
        """Return, by label, the groups with rows, the rows, and the sum of their squared counts."""
        cells, sizes = np.unique(self._cells(image, label), return_counts=True)
        powers = (sizes.astype(float) ** power for power in range(3))
        return np.array([np.bincount(cells // self.count, one, n_labels) for one in powers])

    def effective_counts(self, image: IndexArray, label: IndexArray, n_labels: int) -> FloatArray:
        """Count, for each label, the equal groups that its rows are worth, by Kish's formula.

        The rows are objects or detections. The count is NaN where the groups are too few to
        decide anything, and infinite for independent images, which need no correction.
        """
        if self.by is None:
            return np.full(n_labels, np.inf)
        present, total, squares = self.sums(image, label, n_labels)
        effective = total**2 / np.maximum(squares, 1)
        is_enough = (present >= MIN_GROUPS) & (effective >= MIN_EFFECTIVE_GROUPS)
        return np.where(is_enough, effective, np.nan)

    def design_effects(
        self, image: IndexArray, label: IndexArray, is_success: BoolArray, n_labels: int
    ) -> FloatArray:
        """Return, by label, how many times the groups multiply the variance of a success rate.

        Without failures, nothing shows how they cluster. So one more is assumed, of the kind that
        takes a whole group with it.
        """
        cells, cell = np.unique(self._cells(image, label), return_inverse=True)
        trials, successes = np.bincount(cell), np.bincount(cell, is_success)
        of_cell = cells // self.count
        total = np.maximum(np.bincount(of_cell, trials, n_labels), 1)
        rate = np.bincount(of_cell, successes, n_labels) / total
        observed = np.bincount(of_cell, (successes - rate[of_cell] * trials) ** 2, n_labels)
        group_size = np.bincount(of_cell, trials**2, n_labels) / total
        return np.maximum((observed + group_size) / (total * rate * (1 - rate) + 1), 1)

    def _cells(self, image: IndexArray, label: IndexArray) -> OffsetArray:
        """Number each row's combination of label and group."""
        return label.astype(np.int64) * self.count + self.of_image[image]

    def widening(self, n_effective: float, level: float) -> float:
        """Return how much a bootstrap understates the quantile at `level`, given few groups."""
        if not math.isfinite(n_effective):
            return 1.0 if n_effective > 0 else math.nan
        degrees, level = n_effective - 1, max(level, 0.6)  # the ratio below is 0/0 at 0.5
        spread = math.sqrt(self.variance_factor * n_effective / degrees)
        return spread * student_quantile(level, degrees) / NormalDist().inv_cdf(level)


@lru_cache(maxsize=1024)
def student_quantile(level: float, degrees: float) -> float:
    """Return a quantile, above the median, of Student's t distribution.

    The angle of t / sqrt(degrees) has the density cos ** (degrees - 1), which is integrated.

    >>> round(student_quantile(0.975, 4), 3)
    2.776
    """
    edges = np.linspace(0, min(math.pi / 2, 10 / math.sqrt(degrees)), 2001)
    mass = np.r_[0, np.cumsum(np.cos((edges[1:] + edges[:-1]) / 2) ** (degrees - 1))]
    return math.sqrt(degrees) * math.tan(np.interp(2 * level - 1, mass / mass[-1], edges))


def check_group_by(group_by: object) -> None:
    if group_by is not None and not (isinstance(group_by, str) and group_by):
        raise InputError(
            f'group_by must name a field of the images, or be "{NO_GROUPS}": '
            f"got {short_repr(group_by)}."
        )


def group_images(models: Sequence[MatchTable], images: Images, group_by: str | None) -> Groups:
    """Group `images`, which include those of every model, by a field or by their sequences.

    An image without a value stands alone. Unless a field is named, a few sequences are divided
    into blocks of frames, whose length follows how long the errors of the models last.
    """
    check_group_by(group_by)
    if group_by is not None and group_by.lower() == NO_GROUPS:
        return Groups.independent(len(images))
    described = _with_fields(images, models)
    by, values = _field(described, group_by) if group_by else ("sequence", described.sequence)
    if not any(values):
        return Groups.independent(len(images))
    numbers: dict[str | int, int] = {}
    keys = (value or position for position, value in enumerate(values))
    of_image = np.array([numbers.setdefault(key, len(numbers)) for key in keys], np.int32)
    if len(numbers) == len(images):
        return Groups.independent(len(images))
    sizes = np.bincount(of_image).astype(float)
    if group_by or len(images) ** 2 / (sizes**2).sum() >= _MANY_SEQUENCES:
        return Groups(of_image, by)
    return _blocks(models, described, of_image)


def _with_fields(images: Images, models: Sequence[MatchTable]) -> Images:
    """Give each image the fields that the ground truth of any model has for it."""
    tables = [model.truth.images for model in models]
    first = tables[0].fields
    if all(
        table.ids == images.ids and (table.fields is first or [*table.fields] == [*first])
        for table in tables
    ):
        return tables[0]
    for table in reversed(tables):
        images = images.with_fields(dict(zip(table.ids, table.fields, strict=True)))
    return images


def _field(images: Images, name: str) -> tuple[str, Sequence[str | None]]:
    """Find a field whatever its case and punctuation. Return its name, and its values as text."""
    known = sorted({str(key) for key in images.field_names})
    if name == "sequence" and not set(known).isdisjoint(SEQUENCE_FIELDS):
        return name, images.sequence
    alike = [key for key in known if column_key(key) == column_key(name)]
    by = name if name in known else next(iter(alike), name)
    values = [_text(entry.get(by)) for entry in images.fields]
    if not any(values):
        listed = ", ".join(short_repr(key) for key in known if key != by)
        raise InputError(
            f"No image has a value of {short_repr(name)} to group by. Groups come from the ground "
            "truth alone, not from a table of slices. "
            + (f"Its images' fields are {listed}. " if listed else "Its images have no fields. ")
            + suggest("Name a field of the ground truth's images, or pass {}.", group_by=NO_GROUPS),
            "unknown-group",
        )
    return by, values


def _text(value: object) -> str | None:
    """Spell a value so that 7, 7.0 and "7" are one group. A missing value gives None."""
    if isinstance(value, float) and (math.isnan(value) or value.is_integer()):
        return None if math.isnan(value) else str(int(value))
    return None if value is None else str(value).strip() or None


def _blocks(models: Sequence[MatchTable], images: Images, sequence: IndexArray) -> Groups:
    """Divide each sequence into runs of frames that are much longer than an error lasts."""
    order = np.lexsort((images.frame, sequence))
    sizes = np.bincount(sequence)
    in_videos = order[sizes[sequence[order]] > 1]
    errors = np.array([_errors_by_image(model, images) for model in models])
    if len(models) > 1:  # what all models get wrong cancels out of a comparison
        errors -= errors.mean(axis=0)
    duration = max(_duration(errors[:, kind, in_videos], sequence[in_videos]) for kind in range(2))
    n_frames = len(in_videos)
    length = max(n_frames / _MAX_BLOCKS, _USUAL_LENGTH * duration)
    n_blocks = np.ceil(np.round(sizes / min(length, n_frames / MIN_GROUPS), 6))
    n_blocks = np.minimum(n_blocks, sizes // (_SHORTEST_LENGTH * duration))
    n_blocks = np.maximum(n_blocks, 1).astype(np.int64)
    if n_blocks.max() == 1:
        return Groups(sequence, "sequence")
    place = np.empty(len(images), np.int64)
    place[order] = np.arange(len(images)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    block = (np.cumsum(n_blocks) - n_blocks)[sequence] + place * n_blocks[sequence] // sizes[
        sequence
    ]
    length = n_frames / n_blocks[sizes > 1].sum()
    # Blocks miss half this share of the variance if correlation decays exponentially. The other
    # half is a margin for slower decay, and for a duration that is underestimated by chance.
    missed = min((duration - 1 / duration) / length, 0.5)
    return Groups(block.astype(np.int32), "sequence", round(length), 1 / (1 - missed))


def _errors_by_image(table: MatchTable, images: Images) -> FloatArray:
    """Return by how much each image has more hits, and more false positives, than is usual.

    Hits are summed over the IoU thresholds. A false positive counts by the share of the hits that
    it outranks, as only those lose precision.
    """
    outcomes = table.outcomes
    position = images.positions(table.truth.images.ids)
    image = position[table.detections.image[table.ranked]]
    thresholds = range(outcomes.n_thresholds)
    per_pair = np.sum([outcomes.flags(outcomes.true_positive, 0, at) for at in thresholds], axis=0)
    hits = np.bincount(image[outcomes.position], per_pair, len(images))
    objects = np.bincount(position[table.truth.image[table.counted[0]]], minlength=len(images))
    is_false = ~outcomes.ignore_if_unmatched[0]
    is_false[outcomes.position[outcomes.matched[0].any(axis=0)]] = False
    hit_scores = np.sort(outcomes.score[outcomes.position[per_pair > 0]])
    outranked = np.searchsorted(hit_scores, outcomes.score[is_false], "right")
    false = np.bincount(image[is_false], outranked / max(len(hit_scores), 1), len(images))
    share = objects / max(objects.sum(), 1)
    return np.array([hits - share * hits.sum(), false - share * false.sum()])


def _duration(errors: FloatArray, sequence: IndexArray) -> float:
    """Estimate how many frames an error lasts: the integrated autocorrelation time.

    `errors` has the shape (model, frame), with the frames of each sequence together and in order.
    The correlations are summed up to the first pair of lags that is not positive (Geyer, 1992).
    """
    parts = np.split(errors, np.flatnonzero(np.diff(sequence)) + 1, axis=1)
    covariance = np.zeros(2 * (max(part.shape[1] for part in parts) // 2 + 1))
    for part in parts:
        n_frames = part.shape[1]
        power = (np.abs(np.fft.rfft(part, 2 * n_frames)) ** 2).sum(axis=0)
        covariance[:n_frames] += np.fft.irfft(power)[:n_frames]
    if covariance[0] < 1e-12:
        return 1.0
    pairs = covariance.reshape(-1, 2).sum(axis=1) / covariance[0]
    summed = pairs[np.logical_and.accumulate(pairs > 0)]
    # The errors are measured from their own mean, which lowers the covariance at every lag.
    visible = max(1 - 4 * len(summed) / len(sequence), 0.25)
    return max((2 * float(summed.sum()) - 1) / visible, 1.0)
