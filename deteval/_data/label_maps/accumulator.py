"""What the panoptic and semantic evaluators share: image ids, merging, ranks and pickling."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import deflate

from deteval._data.label_maps.pixels import LabelMap
from deteval._data.label_maps.totals import Totals, sum_totals
from deteval._utils.errors import Accept, Finding, InputError, check_accept, enforce
from deteval._utils.ids import Id
from deteval._utils.ranks import shares_to_score
from deteval._utils.states import require_known_version
from deteval._utils.text import pluralize
from deteval._utils.training_loops import reused_with_other_predictions, reused_with_other_targets

_STATE_SCHEMA = 2


class NamedImage(NamedTuple):
    """An image with an id. Its counts are kept apart, since another rank may have it too."""

    target_checksum: int
    prediction_checksum: int
    totals: str  # as JSON, which takes a tenth of the memory of the objects


def checksum(labels: LabelMap, details: object = None) -> int:
    """Fingerprint a label map and its details, to recognise it when its id comes again."""
    start = deflate.crc32(repr((labels.shape, details)).encode())
    return deflate.crc32(labels.to_array().astype("<i4", copy=False).ravel().data, start)


@dataclass
class Arrivals:
    """The images that an evaluator has seen. Only the first arrival of an id counts."""

    unnamed: Totals = field(default_factory=Totals)
    named: dict[Id, NamedImage] = field(default_factory=dict)
    # The ids that came again with other content. The dicts serve as ordered sets.
    other_targets: dict[Id, None] = field(default_factory=dict)
    other_predictions: dict[Id, None] = field(default_factory=dict)

    def add_named(self, image_id: Id, totals: Totals, target: int, prediction: int) -> None:
        """Add one image, given the checksums of its target and its prediction."""
        image = NamedImage(target, prediction, json.dumps(totals.to_state(), separators=(",", ":")))
        if self.named.setdefault(image_id, image).target_checksum != target:
            self.other_targets[image_id] = None

    def conflicts_with(self, other: Arrivals) -> list[Id]:
        """Return the ids that would have two different targets if `other` were added."""
        return [*other.other_targets, *self.differing(other, "target_checksum")]

    def differing(self, other: Arrivals, attribute: str) -> list[Id]:
        """Return the ids that both have, with different values of this `NamedImage` field."""
        return [
            image_id
            for image_id, image in other.named.items()
            if getattr(self.named.get(image_id, image), attribute) != getattr(image, attribute)
        ]

    def add(self, other: Arrivals) -> None:
        self.other_targets |= dict.fromkeys(self.conflicts_with(other))
        self.other_predictions |= other.other_predictions
        self.unnamed.add(other.unnamed)
        for image_id, image in other.named.items():
            self.named.setdefault(image_id, image)

    def totals(self) -> Totals:
        whole = sum_totals([self.unnamed])
        for image in self.named.values():
            whole.add(Totals.from_state(json.loads(image.totals)))
        return whole

    def findings(self) -> list[Finding]:
        # A sampler's padding repeats a few images, whose predictions may differ by rounding.
        if self.other_targets or 2 * len(self.other_predictions) <= len(self.named):
            return reused_with_other_targets(list(self.other_targets))
        return reused_with_other_predictions(list(self.other_predictions))

    def __len__(self) -> int:
        return self.unnamed.n_images + len(self.named)


class Accumulator:
    """The base of both evaluators.

    `rules` must be equal for two evaluators to merge. `settings` are the constructor's other
    keywords, as builtins.
    """

    def __init__(self, rules: object, *, strict: bool, accept: Accept, **settings: Any) -> None:
        self._rules, self._strict, self._accept = rules, strict, check_accept(accept)
        self._settings = settings | {"strict": strict, "accept": sorted(self._accept)}
        self._arrivals = Arrivals()

    def merge(self, other: Self) -> Self:
        """Add the images of another evaluator to this one. An id that both have counts once.

        Parameters
        ----------
        other : Evaluator
            One with the same settings. It is not changed.

        Returns
        -------
        Evaluator
            This evaluator.
        """
        if type(other) is not type(self) or other._rules != self._rules:
            raise InputError("The evaluators differ. Build both alike.", "protocol-mismatch")
        enforce(
            reused_with_other_targets(self._arrivals.conflicts_with(other._arrivals)), self._accept
        )
        self._arrivals.add(other._arrivals)
        return self

    def reset(self) -> None:
        """Forget every image, and keep the settings."""
        self._arrivals = Arrivals()

    def _add_batch(self, batch: Arrivals) -> None:
        arrivals = self._arrivals
        enforce(reused_with_other_targets(arrivals.conflicts_with(batch)), self._accept)
        repeated = arrivals.differing(batch, "prediction_checksum")
        arrivals.other_predictions |= dict.fromkeys(repeated)
        arrivals.add(batch)

    def _gathered(self, gather: bool | None, group: Any) -> tuple[Totals, list[Finding]]:
        """Return the totals to score, and the caller's mistakes with ranks and ids."""
        shares, findings = shares_to_score(self._arrivals, gather, group, len(self._arrivals))
        arrivals = Arrivals()
        for share in shares:
            arrivals.add(share)
        return arrivals.totals(), findings + arrivals.findings()

    def __getstate__(self) -> dict[str, Any]:
        """Return only builtins, so that the classes behind them are free to change."""
        arrivals = self._arrivals
        return {
            "schema": _STATE_SCHEMA,
            "settings": self._settings,
            **arrivals.unnamed.to_state(),
            "named": [(image_id, *image) for image_id, image in arrivals.named.items()],
            "other_targets": list(arrivals.other_targets),
            "other_predictions": list(arrivals.other_predictions),
        }

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        require_known_version("This evaluator", state.get("schema"), _STATE_SCHEMA)
        if state["schema"] == 1:
            state = self._upgraded(state)
        type(self).__init__(self, **state["settings"])
        self._arrivals = Arrivals(
            Totals.from_state(state),
            {image_id: NamedImage(*image) for image_id, *image in state["named"]},
            dict.fromkeys(state["other_targets"]),
            dict.fromkeys(state["other_predictions"]),
        )

    @staticmethod
    def _upgraded(state: Mapping[str, Any]) -> dict[str, Any]:
        """Convert a state of version 1, which has no image ids."""
        return {**state, "named": [], "other_targets": [], "other_predictions": []}

    def __repr__(self) -> str:
        task = type(self).__module__.split(".")[1]
        return f"<Evaluator {task}: {pluralize(len(self._arrivals), 'image')}>"
