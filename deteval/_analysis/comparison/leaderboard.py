"""Rank any number of models, and mark those that the images cannot tell from the best."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, Unpack

import numpy as np

from deteval._analysis.intervals import Interval, Resampler, Resampling, headline_resampler
from deteval._analysis.misread import checked_model, shared_hints, with_advice
from deteval._analysis.pairing import joined_images
from deteval._data import Images
from deteval._detection.pipeline import Input, Options, evaluate_several
from deteval._detection.scores import DetectionScores
from deteval._utils import parallel
from deteval._utils.arrays import BoolArray, FloatArray
from deteval._utils.choices import IouType
from deteval._utils.errors import Finding, InputError, emit_warnings, short_repr
from deteval._utils.records import json_fields
from deteval._utils.text import pluralize
from deteval._utils.version import JSON_HEADER
from deteval.protocols import Protocol

_OPTION_IS_SHARED = (
    " Here that option would apply to every model: pass it to deteval.evaluate for this model "
    "alone, and give the result."
)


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
class Leaderboard:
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
        The `resamples`, `seed` and `confidence` that were used.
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

    def to_dict(self) -> dict[str, Any]:
        """Convert the leaderboard to JSON types, with None for undefined values.

        Returns
        -------
        dict
            What ``deteval compare`` writes for three models or more: see docs/compare.md.
        """
        notes = (note for result in self.results.values() for note in result.notes)
        return {
            **JSON_HEADER,
            "metric": self.metric,
            "models": [model.to_dict() for model in self.models],
            **asdict(self.resampling),
            "protocol": self.results[self.models[0].name].protocol.to_dict(),
            "notes": list(dict.fromkeys(map(str, notes))),
            "warnings": [finding.to_dict() for finding in self.warnings],
        }

    def __repr__(self) -> str:
        return f"<Leaderboard: {len(self.models)} models, {len(self.top)} in the top group>"

    def __str__(self) -> str:
        from deteval._analysis import decision_text as decisions
        from deteval._analysis import score_text as scores
        from deteval._utils import display as blocks

        shown = scores.with_warnings(decisions.of_leaderboard(self), self.warnings)
        return "\n".join(blocks.as_lines(shown))

    def _repr_html_(self) -> str:
        from deteval._analysis import decision_text as decisions
        from deteval._analysis import score_text as scores
        from deteval._utils import display as blocks

        return blocks.as_html(scores.with_warnings(decisions.of_leaderboard(self), self.warnings))


def leaderboard(
    gt: Input | None,
    models: Mapping[str, Input | DetectionScores],
    protocol: str | Protocol | None = None,
    iou_type: IouType | None = None,
    *,
    resamples: int = 1000,
    seed: int = 0,
    confidence: float = 0.95,
    **options: Unpack[Options],
) -> Leaderboard:
    """Rank models on the same resamples of the images.

    A model is "worse" only if it falls behind another by more than chance explains, allowing for
    the number of models. The truly best one thus stays in the top group with that `confidence`.

    Parameters
    ----------
    gt : path, data in memory, or None
        The ground truth, as for `evaluate`. It may be None if every model is a result.
    models : mapping
        Two or more, by name: detections as `evaluate` takes them, or its results.
    protocol : str or Protocol, optional
        The rules, as for `evaluate`, for the models that are not results yet.
    iou_type : str, optional
        The geometry that is compared, as for `evaluate`.
    resamples : int, default 1000
        The number of bootstrap resamples of the images, from 2 to 100,000.
    seed : int, default 0
        The seed of the resampling, 0 or more.
    confidence : float, default 0.95
        The level of the intervals and of the top group, between 0 and 1.
    **options
        The other keywords of `evaluate`. They apply to every model that is not a result, and
        `accept` to results too.

    Returns
    -------
    Leaderboard
        The models from the best down, with intervals and verdicts.

    Raises
    ------
    InputError
        If an input cannot be scored, a score is known to be wrong, or results differ in their
        ground truth or protocol.
    """
    settings = Resampling(resamples, seed, confidence)
    if not isinstance(models, Mapping) or len(models) < 2:
        raise InputError(f"models must map two names or more to models: got {short_repr(models)}.")
    raw = {name: dt for name, dt in models.items() if not isinstance(dt, DetectionScores)}
    if raw and gt is None:
        raise InputError(f"The model {short_repr(next(iter(raw)))} needs the ground truth.")
    given: dict[str, Any] = dict(models)
    scored = evaluate_several(gt, list(raw.values()), protocol, iou_type, **options) if raw else []
    shared = shared_hints(scored)
    for name, result in zip(raw, scored, strict=True):
        given[name] = with_advice(result, _OPTION_IS_SHARED, shared)
    strict, accept = options.get("strict", False), options.get("accept")
    results = {
        str(name): checked_model(result, f"model {short_repr(name)}", accept)
        for name, result in given.items()
    }
    new = dict.fromkeys(finding for name in raw for finding in results[str(name)].warnings)
    emit_warnings(new, strict=strict, accept=accept)
    with parallel.using(options.get("threads")):
        images = joined_images(results)
        draws, n_images = _resampled(list(results.values()), images, settings)
    findings = settings.findings(n_images)
    emit_warnings(findings, strict=strict, accept=accept)
    earlier = (finding for result in results.values() for finding in result.warnings)
    return Leaderboard(
        models=_standings(results, draws, settings),
        metric=next(iter(results.values())).headline.name,
        results=results,
        resampling=settings,
        warnings=tuple(dict.fromkeys((*earlier, *findings))),
    )


def clearly_behind(scores: FloatArray, draws: FloatArray, confidence: float) -> BoolArray:
    """Which models cannot be the best, by Gupta's subset selection on draws (resample, model).

    A model's largest deficit, in standard errors, is held against the largest that resampling
    gives by chance. The tail is that of a two-sided interval, so two models agree with `compare`.
    """
    draws, behind = draws[~np.isnan(draws).any(axis=1)], np.zeros(len(scores), bool)
    if len(draws) < 2:
        return behind
    noise = draws - draws.mean(axis=0)
    for model in range(len(scores)):
        chance = noise - noise[:, [model]]
        error = np.maximum(chance.std(axis=0, ddof=1), 1e-12)
        limit = np.quantile((chance / error).max(axis=1), (1 + confidence) / 2, method="weibull")
        behind[model] = ((scores - scores[model]) / error).max() > max(limit, 1)
    return behind


def _resampled(
    results: list[DetectionScores], images: Images, settings: Resampling
) -> tuple[FloatArray, int]:
    """Draws of shape (mmAP or headline, resample, model), and the images that have objects."""
    draws = np.full((2, settings.resamples, len(results)), np.nan)
    for at, result in enumerate(results):  # one at a time, which keeps its ranking in the cache
        model = Resampler(result, images, [])
        if model.has_interval[0]:
            draws[:, :, at] = settings.draw(model.statistics, len(images))[:, 0]
            if result.scorer is not None:
                own = settings.draw(headline_resampler(result, images), len(images))
                draws[1, :, at] = own[:, 0]
    return draws, model.n_images_with_objects


def _standings(
    results: Mapping[str, DetectionScores], draws: FloatArray, settings: Resampling
) -> tuple[Standing, ...]:
    names, headlines = list(results), [result.headline for result in results.values()]
    sign, values = (-1) ** headlines[0].lower_is_better, np.array([h.value for h in headlines])
    order = np.argsort(-sign * values, kind="stable").tolist()
    behind, best = clearly_behind(sign * values, sign * draws[1], settings.confidence), order[0]

    def standing(at: int) -> Standing:
        result, verdict = results[names[at]], "worse" if behind[at] else "inconclusive"
        if values[at] == values[best] and np.array_equal(draws[1, :, at], draws[1, :, best]):
            verdict = "equal"
        of_mmap, of_headline = (
            Interval(*np.clip(settings.interval(value, own), 0, 1).tolist())
            for value, own in zip((result.mmap, values[at]), draws[:, :, at], strict=True)
        )
        map50 = np.nan if result.protocol.find_threshold(0.5) is None else result.map_at(0.5)
        return Standing(
            names[at], result.mmap, map50, of_mmap, float(values[at]), of_headline,
            float(values[at] - values[best]), "best" if at == best else verdict,
        )  # fmt: skip

    return tuple(map(standing, order))
