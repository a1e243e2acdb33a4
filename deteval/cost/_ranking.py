"""Rank models by accuracy, and find the Pareto frontier and the best model within a budget."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from deteval._analysis.intervals import Interval, Resampling
from deteval._utils.display import Block, Table
from deteval._utils.errors import Finding
from deteval._utils.records import json_fields
from deteval._utils.result import Result
from deteval._utils.text import fraction, span
from deteval.cost._quantities import COSTS, CostName, describe_limits, rate_text
from deteval.cost._timing import Conditions

if TYPE_CHECKING:
    from deteval._analysis.comparison.leaderboard import Leaderboard

_NO_INTERVAL = Interval(math.nan, math.nan)


@dataclass(frozen=True)
class Candidate:
    """One model of a tradeoff. Unknown values are NaN.

    Attributes
    ----------
    name : str
        The name as it was given. A repeated name is numbered, as in "yolo (2)".
    accuracy : float
        The value of `Tradeoff.metric`, as a fraction.
    flops : float
        Floating-point operations per frame: two for each multiply-accumulate.
    latency_ms : float
        The time of one batch. For a model that was run, it includes pre- and post-processing.
    parameters : float
        The number of parameters.
    parameter_bytes : float
        The stored size of the parameters.
    on_frontier : bool
        Whether no other model is at least as good in both accuracy and cost, and better in one.
    within_budget : bool
        Whether the model meets every limit. An unknown cost does not meet its limit.
    interval : (float, float)
        The confidence interval of `accuracy`, for a model that was run or is a saved result.
    verdict : {"best", "equal", "inconclusive", "worse"} or None
        How its accuracy compares with the best model's, as in `deteval.leaderboard`.
    fps : float
        Frames per second at `latency_ms`, for a model that was run.
    network_share : float
        The fraction of `latency_ms` that is spent in the network, for a model that was run.
    """

    name: str
    accuracy: float
    flops: float
    latency_ms: float
    parameters: float
    parameter_bytes: float
    on_frontier: bool = False
    within_budget: bool = True
    interval: Interval = _NO_INTERVAL
    verdict: str | None = None
    fps: float = math.nan
    network_share: float = math.nan

    @property
    def rivals_best(self) -> bool:
        """Whether it is not ranked first, but the images cannot tell it from the model that is."""
        return self.verdict in ("equal", "inconclusive")

    def cost(self, name: CostName) -> float:
        """Return one of the model's costs by name.

        Parameters
        ----------
        name : {"flops", "latency", "parameters", "size"}
            The cost to return.

        Returns
        -------
        float
            The cost in FLOPs, milliseconds, parameters or bytes, or NaN if it is unknown.
        """
        return getattr(self, COSTS[name].key)


@dataclass(frozen=True, eq=False)
class Tradeoff(Result):
    """Models ranked by accuracy, with their costs.

    Attributes
    ----------
    models : tuple of Candidate
        The models, most accurate first. Of equally accurate models, the cheaper comes first.
    metric : str
        The name of the accuracy metric, such as "mmAP".
    cost : {"flops", "latency", "parameters", "size"}
        The cost that defines the frontier.
    budget : mapping of str to float
        The limit on each cost that has one, in FLOPs, milliseconds, parameters or bytes.
    sources : tuple of Path
        The results and profiles that the table names.
    warnings : tuple of Finding
        Missing values, assumed units, and results that may not be comparable.
    notes : tuple of str
        How the input of the models that were run was read.
    resampling : Resampling or None
        The `resamples`, `seed` and `confidence` of the intervals, if there are any.
    timing : Conditions or None
        The `hardware`, `batch` and number of `pictures` with which the models were timed, if
        they were run.
    """

    models: tuple[Candidate, ...]
    metric: str
    cost: CostName
    budget: Mapping[CostName, float]
    sources: tuple[Path, ...]
    warnings: tuple[Finding, ...]
    notes: tuple[str, ...] = ()
    resampling: Resampling | None = None
    timing: Conditions | None = None

    @property
    def frontier(self) -> tuple[Candidate, ...]:
        """The models on the Pareto frontier of accuracy and cost, most accurate first."""
        return tuple(model for model in self.models if model.on_frontier)

    @property
    def best(self) -> Candidate | None:
        """The most accurate model within the budget, or None if there is none."""
        scored = (model for model in self.models if not math.isnan(model.accuracy))
        return next((model for model in scored if model.within_budget), None)

    def _json(self) -> dict[str, Any]:
        return {
            "metric": self.metric,
            "cost": self.cost,
            "budget": {COSTS[name].key: limit for name, limit in self.budget.items()},
            "best": self.best and self.best.name,
            "frontier": [model.name for model in self.frontier],
            "models": self._records(),
            **(self.resampling.to_dict() if self.resampling else {}),
            **({"timing": asdict(self.timing)} if self.timing else {}),
        }

    def _records(self) -> list[dict[str, Any]]:
        return [
            json_fields(vars(model)) | {"interval": model.interval.to_list()}
            for model in self.models
        ]

    def _blocks(self) -> Iterator[Block]:
        columns = self._columns()
        rows = [
            [title for title, _ in columns],
            *map(list, zip(*(c for _, c in columns), strict=True)),
        ]
        yield Table(rows, left=(1, len(columns) - 2, len(columns) - 1))
        yield ""
        yield f"* No other model beats it on both {self.metric} and {COSTS[self.cost].title}."
        if any(model.rivals_best for model in self.models):
            yield f"~ These images cannot tell its {self.metric} from that of the best model."
        if limits := " and ".join(describe_limits(self.budget)):
            best = self.best
            yield f"Best within {limits}: {best.name}." if best else f"No model is within {limits}."
        if self.timing:
            yield self.timing.description
            if any(model.network_share > 0 for model in self.models):
                yield "The column network is the share of that time which the network itself takes."

    def _columns(self) -> list[tuple[str, list[str]]]:
        """Return the title and the cells of each column. A figure that no model has gets none."""
        models = self.models
        ranks = ["" if math.isnan(m.accuracy) else str(rank) for rank, m in enumerate(models, 1)]
        columns = [
            ("rank", ranks),
            ("model", [model.name for model in models]),
            (self.metric, [fraction(model.accuracy) for model in models]),
        ]
        if self.resampling and not all(math.isnan(model.interval.low) for model in models):
            title = f"{self.resampling.level} interval"
            columns.append((title, [span(model.interval) for model in models]))
        figures: list[tuple[str, str, Callable[[float], str]]] = [
            (cost.title, cost.key, cost.text) for cost in COSTS.values()
        ]
        if self.timing:  # these follow the latency
            figures[2:2] = [
                ("FPS", "fps", rate_text),
                ("network", "network_share", "{:.0%}".format),
            ]
        for title, key, text in figures:
            values = [getattr(model, key) for model in models]
            if any(value > 0 for value in values):
                columns.append((title, [text(value) if value > 0 else "n/a" for value in values]))
        marks = [("*" if m.on_frontier else "") + ("~" if m.rivals_best else "") for m in models]
        return [*columns, ("", marks), ("", list(map(self._budget_remark, models)))]

    def _budget_remark(self, model: Candidate) -> str:
        if self.budget and model is self.best:
            return "best within budget"
        if any(math.isnan(model.cost(name)) for name in self.budget):
            return "cost unknown"
        return "" if model.within_budget else "out of budget"


def with_standings(models: list[Candidate], board: Leaderboard, metric: str) -> list[Candidate]:
    """Add the intervals and verdicts of a leaderboard, as far as they are of this metric.

    A verdict compares with the best model, so it needs every model that has an accuracy.
    """
    standings = {standing.name: standing for standing in board.models}
    is_complete = all(m.name in standings or math.isnan(m.accuracy) for m in models)
    headline = next(iter(board.results.values())).headline
    is_headline = metric == headline.name and not headline.lower_is_better

    def completed(model: Candidate) -> Candidate:
        standing = standings.get(model.name)
        if standing and is_headline:
            verdict = standing.verdict if is_complete else None
            return replace(model, interval=standing.headline_interval, verdict=verdict)
        if standing and metric == "mmAP":
            return replace(model, interval=standing.interval)
        return model

    return list(map(completed, models))


def default_cost(models: list[Candidate]) -> CostName:
    """Choose FLOPs, or else the cost that is known for the most models."""
    known = {name: sum(model.cost(name) > 0 for model in models) for name in COSTS}
    if known["flops"] or known["latency"]:
        return "latency" if known["latency"] > known["flops"] else "flops"
    return max(known, key=known.__getitem__)


def ranked_models(
    models: list[Candidate], cost: CostName, budget: Mapping[CostName, float]
) -> tuple[Candidate, ...]:
    """Sort the models, and mark those on the frontier and those within the budget."""

    def sort_key(model: Candidate) -> tuple[float, ...]:
        return tuple(math.inf if math.isnan(v) else v for v in (-model.accuracy, model.cost(cost)))

    ranked = []
    cheapest: tuple[float, ...] = (math.inf, math.inf)  # the key of the cheapest model so far
    for model in sorted(models, key=sort_key):
        key = sort_key(model)
        on_frontier = math.inf not in key and (key[1] < cheapest[1] or key == cheapest)
        cheapest = key if on_frontier else cheapest
        within_budget = all(model.cost(name) <= limit for name, limit in budget.items())
        ranked.append(replace(model, on_frontier=on_frontier, within_budget=within_budget))
    if ranked[0].rivals_best:  # it is as accurate as the leaderboard's best, and cheaper
        verdicts = [model.verdict for model in ranked]
        tied = verdicts.index("best")
        ranked[tied] = replace(ranked[tied], verdict=verdicts[0])
        ranked[0] = replace(ranked[0], verdict="best")
    return tuple(ranked)
