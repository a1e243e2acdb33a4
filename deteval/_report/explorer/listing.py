"""The page's lists of errors, for Python. A test holds them to web/kinds.js and web/listing.js."""

from __future__ import annotations

from enum import IntEnum
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from deteval._analysis.audit.suspects import KINDS as SUSPICIONS
from deteval._analysis.diagnosis.error_types import ErrorType
from deteval._analysis.ranked_matches import MatchesAtIou
from deteval._report.explorer.data import Explorer
from deteval._report.explorer.model import PAST_LIMIT, TRUE_POSITIVE, MatchLayer
from deteval._utils.arrays import IndexArray

Side = Literal["objects", "detections"]


class Fate(IntEnum):
    """What became of an object."""

    CLASSIFICATION = 0
    LOCALISATION = 1
    LOW_SCORE = 2
    MISSED = 3
    PAST_LIMIT = 4
    FOUND = 5
    IGNORED = 6


class Kind(NamedTuple):
    """A list of the page, and what it holds."""

    title: str
    meaning: str = ""
    outcomes: tuple[int, ...] = ()  # the types of false alarm
    fates: tuple[int, ...] = ()
    changes: tuple[str, ...] = ()  # from model A to model B
    suspicions: tuple[str, ...] = ()  # the audit's kinds of label error

    @property
    def heading(self) -> str:
        return f"{self.title}: {self.meaning}" if self.meaning else self.title


_ALARMS, _MISSES = tuple(range(ErrorType.MISSED)), tuple(range(Fate.FOUND))
KINDS = {
    "broke": Kind("What B broke", changes=("lost", "new-alarms")),
    "lost": Kind("Newly lost", "objects that only A finds", changes=("lost",)),
    "new-alarms": Kind("New false alarms", "only B raises them", changes=("new-alarms",)),
    "fixed": Kind("What B fixed", changes=("found", "gone-alarms")),
    "found": Kind("Newly found", "objects that only B finds", changes=("found",)),
    "gone-alarms": Kind("False alarms gone", "only A raises them", changes=("gone-alarms",)),
    "errors": Kind("All errors", outcomes=_ALARMS, fates=_MISSES),
    "alarms": Kind("False alarms", outcomes=_ALARMS),
    "background": Kind("Background", "on no labelled object", (ErrorType.BACKGROUND,)),
    "localisation": Kind(
        "Localisation", "the right class, placed too loosely", (ErrorType.LOCALISATION,)
    ),
    "classification": Kind(
        "Classification", "well placed, the wrong class", (ErrorType.CLASSIFICATION,)
    ),
    "both": Kind("Class and place", "the wrong class, and placed too loosely", (ErrorType.BOTH,)),
    "duplicate": Kind("Duplicate", "on an object already found", (ErrorType.DUPLICATE,)),
    "misses": Kind("Misses", fates=_MISSES),
    "low-score": Kind("Low score", "found, but below the threshold", fates=(Fate.LOW_SCORE,)),
    "loosely-placed": Kind(
        "Loosely placed", "detected with too little overlap", fates=(Fate.LOCALISATION,)
    ),
    "wrong-class": Kind("Wrong class", "detected as something else", fates=(Fate.CLASSIFICATION,)),
    "missed": Kind(
        "Undetected", "no detection covers it, or another label took it", fates=(Fate.MISSED,)
    ),
    "past-limit": Kind(
        "Past the limit",
        "found only by a detection past the protocol\N{RIGHT SINGLE QUOTATION MARK}s limit, "
        "which is not scored",
        fates=(Fate.PAST_LIMIT,),
    ),
    "hits": Kind("Hits", fates=(Fate.FOUND,)),
    "objects": Kind("All objects", fates=(*_MISSES, Fate.FOUND)),
    "labels": Kind("Likely label errors", suspicions=SUSPICIONS),
    "unlabelled": Kind(
        "Missing label", "confidently detected, and without a label", suspicions=("missing",)
    ),
    "mislabelled": Kind(
        "Mislabelled", "confidently detected as another class", suspicions=("wrong_class",)
    ),
    "loose-label": Kind(
        "Loosely drawn", "confidently detected a little way off", suspicions=("loose_box",)
    ),
    "spurious": Kind("Spurious", "nothing is detected there", suspicions=("spurious",)),
    "repeated": Kind("Repeated", "another label has nearly its shape", suspicions=("duplicate",)),
}


class RowList(NamedTuple):
    """Some of a model's rows: detections by their place in the page's order, or objects."""

    model: int
    side: Side
    rows: IndexArray
    suspicion: str | None = None


class State(NamedTuple):
    """One model at the thresholds of a listing."""

    matched: MatchesAtIou
    layer: MatchLayer
    is_alarm: NDArray[np.bool_]  # (detection,)
    fates: NDArray[np.int64]  # (object,)


class Listing:
    """The lists at one score threshold and one IoU threshold, which by default is the page's."""

    def __init__(self, explorer: Explorer, score: float, iou: float | None = None) -> None:
        self.explorer, self.score = explorer, score
        self.states = [self._state(at, iou) for at in range(len(explorer.models))]

    def of(self, name: str, model: int) -> list[RowList]:
        """Return the lists of a kind. Detections fall in score, and objects in size."""
        kind, state = KINDS[name], self.states[model]
        if kind.changes:
            return [self._changes[change] for change in kind.changes]
        if kind.suspicions:
            models = range(len(self.states))
            return [self._suspects(one, at) for one in kind.suspicions for at in models]
        is_listed = state.is_alarm & np.isin(state.layer.outcome, kind.outcomes)
        largest = self.explorer.models[model].largest_first.astype(np.int32)
        return [
            RowList(model, "detections", np.flatnonzero(is_listed).astype(np.int32)),
            RowList(model, "objects", largest[np.isin(state.fates[largest], kind.fates)]),
        ]

    def images(self, listed: RowList) -> IndexArray:
        model = self.explorer.models[listed.model]
        return (model.object_image if listed.side == "objects" else model.image)[listed.rows]

    def labels(self, listed: RowList) -> IndexArray:
        model = self.explorer.models[listed.model]
        return (model.object_label if listed.side == "objects" else model.label)[listed.rows]

    def _state(self, at: int, iou: float | None) -> State:
        model = self.explorer.models[at]
        matched = model.matched if iou is None else MatchesAtIou.of(model.result, iou)
        layer = model.layer_of(matched)
        fates = {
            Fate.IGNORED: matched.weight == 0,
            Fate.FOUND: (matched.matches.found_by >= 0) & (matched.object_scores >= self.score),
            Fate.LOW_SCORE: matched.matches.found_by >= 0,
            Fate.PAST_LIMIT: layer.reason == PAST_LIMIT,
            Fate.CLASSIFICATION: layer.reason == ErrorType.CLASSIFICATION,
            Fate.LOCALISATION: layer.reason == ErrorType.LOCALISATION,
        }
        is_alarm = (layer.outcome < TRUE_POSITIVE) & (model.score >= self.score)
        return State(matched, layer, is_alarm, np.select([*fates.values()], [*fates], Fate.MISSED))

    def _suspects(self, suspicion: str, model: int) -> RowList:
        columns = self.explorer.suspect_columns
        is_listed = (columns["kind"] == SUSPICIONS.index(suspicion)) & (columns["model"] == model)
        side: Side = "detections" if suspicion == "missing" else "objects"
        return RowList(model, side, columns["row"][is_listed], suspicion)

    @cached_property
    def _changes(self) -> dict[str, RowList]:
        (a, b), twins = self.states, np.asarray(self.explorer.twins)
        largest = self.explorer.models[0].largest_first
        largest = largest[a.fates[largest] != Fate.IGNORED]
        in_b = np.asarray(self.explorer.counterparts)[largest].astype(np.int32)
        by_a, by_b = a.fates[largest] == Fate.FOUND, b.fates[in_b] == Fate.FOUND
        is_new = b.is_alarm & ~np.append(a.is_alarm, False)[twins]
        stays = np.zeros(len(a.is_alarm) + 1, bool)  # the last stands for "no twin"
        stays[twins[b.is_alarm]] = True
        is_gone = a.is_alarm & ~stays[:-1]
        return {
            "lost": RowList(1, "objects", in_b[by_a & ~by_b]),
            "found": RowList(1, "objects", in_b[by_b & ~by_a]),
            "new-alarms": RowList(1, "detections", np.flatnonzero(is_new).astype(np.int32)),
            "gone-alarms": RowList(0, "detections", np.flatnonzero(is_gone).astype(np.int32)),
        }
