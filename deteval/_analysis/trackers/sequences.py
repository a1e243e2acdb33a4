"""Resamples the sequences of trackers. A track runs through its video, so none is divided."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Protocol, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike

from deteval._analysis.comparable import checked_baseline
from deteval._analysis.image_groups import MIN_GROUPS, NO_GROUPS, Groups
from deteval._analysis.intervals import Resampling
from deteval._data.id_tables import SEQUENCE_FIELDS
from deteval._utils import parallel
from deteval._utils.arrays import FloatArray, IndexArray
from deteval._utils.errors import Accept, Finding, InputError, short_repr
from deteval._utils.text import pluralize

ERROR_COUNTS = frozenset(["IDSW", "Frag", "CLR_FP", "CLR_FN", "IDFP", "IDFN", "ML"])
LOWER_IS_BETTER = ERROR_COUNTS | {"MLR", "FP_per_frame"}
# MOT17 has each video three times, once for each of its public detectors.
_PUBLIC_DETECTOR = re.compile(r"[-_](DPM|FRCNN|SDP)$", re.I)
_RESAMPLES_AT_ONCE = 1000


@runtime_checkable
class Tracked(Protocol):
    """What the analyses read of a result of `deteval.tracking.evaluate`."""

    @property
    def protocol(self) -> str: ...
    @property
    def class_names(self) -> tuple[str, ...]: ...
    @property
    def sequence_names(self) -> tuple[str, ...]: ...
    @property
    def notes(self) -> tuple[str, ...]: ...
    @property
    def warnings(self) -> tuple[Finding, ...]: ...
    def metrics_of(self, class_name: str | None = None) -> Mapping[str, float]: ...
    def resampled(
        self, metric: str, copies: ArrayLike, class_name: str | None = None
    ) -> FloatArray: ...


class SequenceDraws:
    """The same resamples of the sequences, for a tracker or for a baseline and a tracker."""

    def __init__(self, trackers: Sequence[Tracked], settings: Resampling) -> None:
        self._first = trackers[0]
        self.names = sorted(self._first.sequence_names)
        for other in trackers[1:]:
            _require_comparable(self._first, other)
        videos = [_PUBLIC_DETECTOR.sub("", name) for name in self.names]
        self._groups = Groups(
            np.unique(videos, return_inverse=True)[1].astype(np.int32), "sequence"
        )
        grouped = replace(settings, groups=self._groups)
        self.settings = replace(grouped, n_effective=self.n_effective(None))

    @cached_property
    def _copies(self) -> IndexArray:
        n_resamples, n_sequences = self.settings.resamples, len(self.names)
        return np.array([self.settings.copies(at, n_sequences) for at in range(n_resamples)])

    def values(self, tracker: Tracked, metric: str, class_name: str | None) -> FloatArray:
        """Return the metric on each resample. It is NaN where that has no object of the class."""
        copies = self._copies[:, np.argsort(np.argsort(tracker.sequence_names))]
        spans = parallel.chunks(len(copies), _RESAMPLES_AT_ONCE)
        values = [tracker.resampled(metric, copies[low:high], class_name) for low, high in spans]
        has_objects = self._copies @ _by_sequence(tracker, "GT_Dets", class_name) > 0
        return np.where(has_objects, np.concatenate(values), np.nan)

    def objects_by_video(self, class_name: str | None) -> FloatArray:
        """Count the objects of a class, or of all, in each of the videos that are drawn."""
        objects = _by_sequence(self._first, "GT_Dets", class_name)
        return np.bincount(self._groups.of_image, objects).astype(np.float64)

    def n_effective(self, class_name: str | None) -> float:
        """Return how many equal videos those of a class are worth, or NaN if they are too few."""
        objects = _by_sequence(self._first, "GT_Dets", class_name).astype(np.intp)
        sequence = np.arange(len(self.names), dtype=np.int32).repeat(objects)
        return float(self._groups.effective_counts(sequence, np.zeros_like(sequence), 1)[0])

    def findings(self) -> tuple[Finding, ...]:
        """Warn of too few sequences or resamples."""
        return tuple(
            replace(one, message=self.why_too_few()) if one.code == "few-groups" else one
            for one in self.settings.findings(len(self.names))
        )

    def why_too_few(self, class_name: str | None = None) -> str:
        """Say why the sequences give no interval."""
        videos = pluralize(int((self.objects_by_video(class_name) > 0).sum()), "video")
        return (
            f"The objects lie in {videos}, and an interval needs at least {MIN_GROUPS}, without "
            "most objects in one or two. Score more videos."
        )

    def notes(self) -> list[str]:
        """Say if sequences were drawn together."""
        if self._groups.count == len(self.names):
            return []
        return ["The -DPM, -FRCNN and -SDP copies of a video were resampled as one sequence."]


def require_sequence_groups(group_by: str | None) -> None:
    """Refuse a field of the images, since intervals that ignored it would be too narrow."""
    if group_by is not None and group_by.lower() not in (NO_GROUPS, *SEQUENCE_FIELDS):
        raise InputError(
            f"Trackers are resampled by whole sequences, not by {short_repr(group_by)}. "
            "Leave out group_by.",
            "unknown-group",
        )


def require_valid_baseline(baseline: Tracked, accept: Accept) -> None:
    """Refuse a baseline against which any tracker would pass."""
    n_rows = int(_by_sequence(baseline, "Dets", None).sum())
    checked_baseline(baseline.warnings, "the baseline", accept, n_rows, "tracks")


def _by_sequence(tracker: Tracked, count: str, class_name: str | None) -> FloatArray:
    """Return a count for each sequence, in the order of their names."""
    each = np.eye(len(tracker.sequence_names))[np.argsort(tracker.sequence_names)]
    return tracker.resampled(count, each, class_name)


def _require_comparable(a: Tracked, b: Tracked) -> None:
    is_one_video = len(a.sequence_names) == len(b.sequence_names) == 1  # named after its file
    sequences = set() if is_one_video else set(a.sequence_names) ^ set(b.sequence_names)
    if a.protocol != b.protocol:
        problem = f"under different rules, {a.protocol} and {b.protocol}"
    elif sequences:
        problem = f"on different sequences: only one has {short_repr(sorted(sequences))}"
    elif classes := set(a.class_names) ^ set(b.class_names):
        problem = f"on different classes: only one has {short_repr(sorted(classes))}"
    elif any(
        not np.array_equal(_by_sequence(a, count, name), _by_sequence(b, count, name))
        for count in ("GT_Dets", "GT_IDs")
        for name in a.class_names
    ):
        problem = "on different ground truth: the numbers of objects or tracks differ"
    else:
        return
    raise InputError(f"The trackers were scored {problem}. Score both alike.", "not-comparable")
