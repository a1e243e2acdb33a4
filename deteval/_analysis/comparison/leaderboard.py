"""Rank any number of models, and mark those that the images cannot tell from the best."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

import numpy as np

from deteval._analysis.comparable import joined_images
from deteval._analysis.comparison.rare_classes import rare_parts
from deteval._analysis.intervals import Interval, Resampler, Resampling
from deteval._detection.scores import DetectionScores
from deteval._utils.arrays import BoolArray, FloatArray
from deteval._utils.display import Block, Table
from deteval._utils.errors import Accept, Finding, emit_warnings
from deteval._utils.records import json_fields
from deteval._utils.result import Result
from deteval._utils.text import fraction, pluralize, span

_VERDICTS = {"inconclusive": "may be the best", "equal": "equal to the best"}


@dataclass(frozen=True)
class Standing:
    """One model's row of a leaderboard."""

    name: str
    mmap: float
    map50: float
    interval: Interval
    headline: float
    headline_interval: Interval
    delta: float
    verdict: str

    def to_dict(self) -> dict[str, Any]:
        scores = json_fields({"mmAP": self.mmap, "mAP50": self.map50, "headline": self.headline})
        return {
            "name": self.name,
            **scores,
            "interval": self.interval.to_list(),
            "headline_interval": self.headline_interval.to_list(),
            **json_fields({"delta": self.delta}),
            "verdict": self.verdict,
        }


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Leaderboard(Result):
    """Models from the best down, as `deteval.leaderboard` returns them.

    Attributes
    ----------
    models : tuple of Standing
        Each has its `name`, `mmap`, `map50` and the `interval` of mmAP. `headline`, with its
        `headline_interval`, is the number that is ranked by, and `delta` is its difference from
        the best model's. The `verdict` is "best", "equal", "inconclusive" or "worse".
    metric : str
        The name of the headline: "mmAP", except for a benchmark with a scorer of its own.
    results : dict
        Each model's `DetectionResult`, by name.
    resampling : Resampling
        The `resamples`, `seed`, `confidence` and `group_by` that were used.
    warnings : tuple of Finding
        The warnings of every result, and those of the resampling.
    """

    models: tuple[Standing, ...]
    metric: str
    results: dict[str, DetectionScores]
    resampling: Resampling
    warnings: tuple[Finding, ...]

    @property
    def top(self) -> tuple[str, ...]:
        """The names of the models that may be the best."""
        return tuple(model.name for model in self.models if model.verdict != "worse")

    @property
    def conclusion(self) -> str:
        """The verdicts as a sentence."""
        best, rivals = self.models[0].name, len(self.top) - 1
        if not rivals:
            return f"{best} has the best {self.metric}, and every other model is worse."
        others = pluralize(rivals, "other")
        return f"{best} leads in {self.metric}, but these images cannot tell {others} from it."

    @property
    def notes(self) -> tuple[str, ...]:
        """How the input of the models was read."""
        return tuple(dict.fromkeys(note for one in self.results.values() for note in one.notes))

    def _json(self) -> dict[str, Any]:
        return {
            "metric": self.metric,
            "models": [model.to_dict() for model in self.models],
            **self.resampling.to_dict(),
            "protocol": self.results[self.models[0].name].protocol.to_dict(),
        }

    def _records(self) -> list[dict[str, Any]]:
        listed = []
        for row in (model.to_dict() for model in self.models):
            low, high = row["headline_interval"]
            scores = {"mmAP": row["mmAP"], "mAP50": row["mAP50"], self.metric: row["headline"]}
            verdict = {"low": low, "high": high, "verdict": row["verdict"]}
            listed.append({"model": row["name"], **scores, **verdict})
        return listed

    def _blocks(self) -> list[Block]:
        return [self.conclusion, "", Table(self._rows(), left=(0, 1, 5)), "", self._method()]

    def _rows(self) -> list[list[str]]:
        level = self.resampling.level
        rows = [["", "model", self.metric, f"{level} interval", "from the best", "verdict"]]
        for place, model in enumerate(self.models, 1):
            scores = fraction(model.headline), span(model.headline_interval)
            delta = f"{model.delta:+.4f}" if place > 1 else ""
            verdict = _VERDICTS.get(model.verdict, model.verdict)
            rows.append([str(place), model.name, *scores, delta, verdict])
        return rows

    def _method(self) -> str:
        return (
            f"All models share {self.resampling.resamples:,} resamples of "
            f"{self.resampling.units}, so one can be worse although the intervals overlap. "
            "The verdicts allow for the number of models."
        )

    def __repr__(self) -> str:
        return f"<Leaderboard: {len(self.models)} models, {len(self.top)} in the top group>"


def rank_models(
    results: dict[str, DetectionScores], settings: Resampling, strict: bool, accept: Accept
) -> Leaderboard:
    """Score all results on the same resamples, and rank them by their headline."""
    images = joined_images(results)
    settings = settings.over(list(results.values()), images)
    draws = np.full((2, settings.resamples, len(results)), np.nan)  # of the headline and of mmAP
    for at, result in enumerate(results.values()):  # one at a time keeps its ranking in the cache
        model = Resampler(result, images, [])
        if model.has_interval[0]:
            draws[:, :, at] = settings.draw(model.statistics, len(images)).T[:2]
    findings = settings.findings(model.n_images_with_objects)
    emit_warnings(findings, strict=strict, accept=accept)
    earlier = (finding for result in results.values() for finding in result.warnings)
    parts = rare_parts(list(results.values()), images, settings)
    return Leaderboard(
        models=_standings(results, draws, parts, settings),
        metric=result.headline.name,
        results=results,
        resampling=settings,
        warnings=tuple(dict.fromkeys((*earlier, *findings))),
    )


def clearly_behind(
    scores: FloatArray, draws: FloatArray, settings: Resampling, parts: FloatArray
) -> BoolArray:
    """Flag the models that cannot be the best, by Gupta's subset selection.

    `draws` has the shape (resample, model). A model's largest deficit, in standard errors, is
    compared with the largest that resampling gives by chance. The tail is that of a two-sided
    interval, as in `compare`. The errors include the noise of rare classes, from their `parts`.
    """
    draws, behind = draws[~np.isnan(draws).any(axis=1)], np.zeros(len(scores), bool)
    if len(draws) < 2 or settings.has_too_few_groups:
        return behind
    noise, level = draws - draws.mean(axis=0), (1 + settings.confidence) / 2
    for model in range(len(scores)):
        chance = noise - noise[:, [model]]
        error = np.maximum(chance.std(axis=0, ddof=1), 1e-12)
        limit = np.quantile((chance / error).max(axis=1), level, method="weibull")
        limit = max(float(limit), 1)
        limit *= settings.widening(NormalDist().cdf(min(limit, 6)))
        unseen = np.linalg.norm(parts - parts[model], axis=1)
        behind[model] = ((scores - scores[model]) / np.hypot(error, unseen)).max() > limit
    return behind


def _standings(
    results: Mapping[str, DetectionScores],
    draws: FloatArray,
    parts: FloatArray,
    settings: Resampling,
) -> tuple[Standing, ...]:
    names, headlines = list(results), [result.headline for result in results.values()]
    sign, values = (-1) ** headlines[0].lower_is_better, np.array([h.value for h in headlines])
    order = np.argsort(-sign * values, kind="stable").tolist()
    behind, best = clearly_behind(sign * values, sign * draws[0], settings, parts), order[0]

    def standing(at: int) -> Standing:
        result, verdict = results[names[at]], "worse" if behind[at] else "inconclusive"
        if values[at] == values[best] and np.array_equal(draws[0, :, at], draws[0, :, best]):
            verdict = "equal"
        of_headline = settings.interval(values[at], draws[0, :, at]).clipped()
        of_mmap = settings.interval(result.mmap, draws[1, :, at]).clipped()
        map50 = np.nan if result.protocol.find_threshold(0.5) is None else result.map_at(0.5)
        return Standing(
            names[at], result.mmap, map50, of_mmap, float(values[at]), of_headline,
            float(values[at] - values[best]), "best" if at == best else verdict,
        )  # fmt: skip

    return tuple(map(standing, order))
