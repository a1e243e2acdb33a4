"""Why a row is in its list: the detection or label that put it there, and that in words."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from deteval._analysis.diagnosis.error_types import ErrorType
from deteval._data.regions import distinct_regions, region_flags
from deteval._report.explorer.listing import KINDS, Fate, Kind, Listing, RowList
from deteval._report.explorer.model import TRUE_POSITIVE
from deteval._report.explorer.poses import Poses
from deteval._report.explorer.scenes import floored
from deteval._utils.text import pluralize

_PARTS = [kind for kind in KINDS.values() if kind.meaning]  # each holds one type of row


class Evidence(NamedTuple):
    verdict: str
    why: str
    objects: list[int]  # rows of the model's ground truth; a listed one comes first
    detections: list[int]  # likewise, of its detections


class Explainer:
    """Explains the rows of one model."""

    def __init__(self, listing: Listing, model: int) -> None:
        self._explorer, self._score, self._index = listing.explorer, listing.score, model
        self._model, self._state = listing.explorer.models[model], listing.states[model]
        self._iou, self._matches = self._state.matched.iou, self._state.matched.matches
        self._same, self._other = self._model.nearest(self._iou)

    def explain(self, listed: RowList, row: int) -> Evidence:
        if listed.suspicion:
            return self._suspect(listed.suspicion, row)
        return self.object(row) if listed.side == "objects" else self._alarm(row)

    def name(self, side: str, row: int) -> str:
        """Name an object by its class, and a detection, by its row, with its score too."""
        table = self._model.table
        if side == "objects":
            return table.truth.classes.names[table.truth.label[row]]
        name = table.detections.classes.names[table.detections.label[row]]
        if not self._model.has_scores:
            return name
        score = float(table.detections.score[row])
        # As many digits as show on which side of the threshold the score lies.
        texts = (f"{score:.{digits}f}" for digits in range(2, 12))
        shown = (text for text in texts if (float(text) >= self._score) == (score >= self._score))
        return f"{name} {next(shown, score)}"

    def object(self, row: int) -> Evidence:
        fate, finder = self._state.fates[row], int(self._matches.found_by[row])
        if fate == Fate.FOUND:
            return Evidence("Found", self._detected(finder, row), [row], [finder])
        if fate == Fate.IGNORED:
            return Evidence("Ignored", "it need not be found", [row], [])
        kind = next(kind for kind in _PARTS if fate in kind.fates)
        verdict, facts = _titled("Miss", kind), []
        if fate == Fate.LOW_SCORE:
            facts.append(f"needs a score of {self._score:g}")
        elif fate == Fate.PAST_LIMIT:
            facts.append(kind.meaning)
            finder = int(self._model.unlimited_at(self._iou).found_by[row])
        elif fate == Fate.MISSED and (finder := self._taken(row)) >= 0:
            why = "another label took that detection"
            return Evidence(verdict, self._shown(why, finder, row), [row], [finder])
        elif (finder := self._attempt(row, fate)) < 0:
            return Evidence(verdict, "no detection covers it", [row], [])
        return Evidence(verdict, "; ".join([self._detected(finder, row), *facts]), [row], [finder])

    def _alarm(self, place: int) -> Evidence:
        row, outcome = int(self._model.rows[place]), self._state.layer.outcome[place]
        kind = next(kind for kind in _PARTS if outcome in kind.outcomes)
        verdict = _titled("False alarm", kind)
        is_of_class = outcome in (ErrorType.LOCALISATION, ErrorType.DUPLICATE)
        aim = int((self._same if is_of_class else self._other).object[row])
        if outcome == ErrorType.BACKGROUND and (behind := self._ignored_behind(row)) >= 0:
            # One that lay wholly on an ignored label of its class would be ignored too.
            extent = "partly on" if self._is_of_class(row, behind) else "on"
            why = f"{extent} an ignored label of {self.name('objects', behind)}"
            return Evidence(verdict, why, [behind], [row])
        if outcome == ErrorType.BACKGROUND or aim < 0:
            return Evidence(verdict, kind.meaning, [], [row])
        where = kind.meaning if is_of_class else f"on a label of {self.name('objects', aim)}"
        detections = [row]
        if outcome == ErrorType.DUPLICATE and (finder := int(self._matches.found_by[aim])) >= 0:
            detections.append(finder)
        return Evidence(verdict, "; ".join([where, *self._fit(row, aim)]), [aim], detections)

    def _ignored_behind(self, detection: int) -> int:
        """Return the first ignored label whose box holds the centre of a detection's, or -1."""
        table = self._model.table
        truth, geometry = table.truth, table.protocol.geometry
        is_ignored = (self._model.matched.weight == 0) & (
            truth.image == table.detections.image[detection]
        )
        rows = np.flatnonzero(is_ignored & (~region_flags(truth) | distinct_regions(truth)))
        if not len(rows):
            return -1
        boxes = geometry.draw(truth, rows.astype(np.int32)).boxes
        (box,) = geometry.draw(table.detections, np.array([detection], np.int32)).boxes
        offsets = box[:2] + box[2:] / 2 - boxes[:, :2]
        holds = ((offsets >= 0) & (offsets <= boxes[:, 2:])).all(axis=1)
        return int(rows[holds.argmax()]) if holds.any() else -1

    def _is_of_class(self, detection: int, row: int) -> bool:
        matched = self._state.matched
        return bool(matched.label[detection] == matched.object_label[row])

    def _suspect(self, suspicion: str, row: int) -> Evidence:
        kind = next(kind for kind in _PARTS if suspicion in kind.suspicions)
        verdict = f"Label: {kind.title.lower().removesuffix(' label')}?"
        columns = self._explorer.suspect_columns
        if suspicion == "missing":
            return Evidence(verdict, kind.meaning, [], [int(self._model.rows[row])])
        is_it = (columns["row"] == row) & (columns["model"] == self._index) & (columns["kind"] > 0)
        if (evidence := int(columns["evidence"][is_it][0])) < 0:
            return Evidence(verdict, kind.meaning, [row], [])
        if suspicion == "duplicate":
            why = f"{kind.meaning}; label: {self.name('objects', evidence)}"
            return Evidence(verdict, why, [row, evidence], [])
        detection = int(self._model.rows[evidence])
        return Evidence(verdict, self._shown(kind.meaning, detection, row), [row], [detection])

    def _attempt(self, row: int, fate: int) -> int:
        """Return the highest-scoring detection that aims at an object and is no hit, or -1."""
        rows, outcome = self._model.rows, self._state.layer.outcome
        if fate == Fate.CLASSIFICATION:
            aims = (self._other.object[rows] == row) & (outcome == ErrorType.CLASSIFICATION)
        else:
            aims = (self._same.object[rows] == row) & (outcome != TRUE_POSITIVE)
        return int(rows[aims.argmax()]) if aims.any() else -1

    def _taken(self, row: int) -> int:
        """Return the highest-scoring hit that fits an object and counts for another, or -1."""
        table, matched = self._model.table, self._state.matched
        fits = (table.pairs.object == row) & (table.pairs.overlap >= self._iou)
        rows = table.ranked[table.pairs.position[fits]]
        is_of_class = matched.label[rows] == matched.object_label[row]
        rows = rows[self._matches.true_positive[rows] & is_of_class]
        return int(rows[table.detections.score[rows].argmax()]) if len(rows) else -1

    def _detected(self, detection: int, row: int) -> str:
        facts = self._fit(detection, row)
        return "; ".join([f"detected as {self.name('detections', detection)}", *facts])

    def _shown(self, why: str, detection: int, row: int) -> str:
        """Follow a finding about an object with the detection that shows it."""
        facts = self._fit(detection, row, has_threshold=False)
        return "; ".join([why, f"detection: {self.name('detections', detection)}", *facts])

    def _fit(self, detection: int, row: int, has_threshold: bool = True) -> list[str]:
        """Say how well a detection fits an object, where the matcher has measured that."""
        table = self._model.table
        paired = np.flatnonzero(table.pairs.object == row)
        paired = paired[table.ranked[table.pairs.position[paired]] == detection]
        overlaps = table.pairs.overlap[paired].tolist()
        for nearest in (self._same, self._other):
            if nearest.object[detection] == row:
                overlaps.append(nearest.overlap[detection])
        if not overlaps:
            return []
        facts = [f"{table.protocol.geometry.overlap_name} {floored(np.array(overlaps))[0]:.3f}"]
        if has_threshold and overlaps[0] < self._iou:
            facts[0] += f", needs {self._iou:g}"
        if self._explorer.has_joints:
            pose: dict[str, Any] = {}
            Poses(table).add_errors([pose], np.array([detection]), np.array([row]))
            if pose["isSwapped"]:
                facts.append("left and right are swapped")
            if pose["off"]:
                facts.append(f"{pluralize(len(pose['off']), 'joint')} off")
        return facts


def _titled(whole: str, kind: Kind) -> str:
    return f"{whole}: {kind.title.lower()}"
