"""Accuracy against cost: the ranking, the frontier and the best model within a budget."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from deteval._utils.arrays import json_number
from deteval._utils.files import PathLike
from deteval.cost.model_table import ModelTable, read_models
from deteval.cost.quantities import COSTS
from deteval.errors import InputError, short_repr
from deteval.findings import Finding, emit_warnings
from deteval.version import JSON_HEADER


@dataclass(frozen=True)
class Candidate:
    """One model of the table. What is unknown is NaN."""

    name: str
    accuracy: float
    flops: float
    latency_ms: float
    parameters: float
    parameter_bytes: float
    on_frontier: bool = False  # no other is as good on both axes and better on one
    within_budget: bool = True

    def cost(self, name: str) -> float:
        """The "flops", "latency", "parameters" or "size"."""
        return getattr(self, COSTS[name].key)


@dataclass(frozen=True, eq=False)
class Tradeoff:
    """Models from the most accurate down; among equals, the cheaper comes first."""

    models: tuple[Candidate, ...]
    metric: str  # what `accuracy` is
    cost: str  # the other axis
    budget: Mapping[str, float]  # by the cost's name
    sources: tuple[Path, ...]  # the JSON files that the table names
    warnings: tuple[Finding, ...]

    @property
    def frontier(self) -> tuple[Candidate, ...]:
        return tuple(model for model in self.models if model.on_frontier)

    @property
    def best(self) -> Candidate | None:
        """The most accurate model within the budget, if any is."""
        scored = (model for model in self.models if not math.isnan(model.accuracy))
        return next((model for model in scored if model.within_budget), None)

    def to_dict(self) -> dict[str, Any]:
        """The ranking as JSON's types, with None for unknown."""
        return {
            **JSON_HEADER,
            "metric": self.metric,
            "cost": self.cost,
            "budget": {COSTS[name].key: limit for name, limit in self.budget.items()},
            "best": self.best and self.best.name,
            "frontier": [model.name for model in self.frontier],
            "models": [
                {k: json_number(v) if isinstance(v, float) else v for k, v in vars(model).items()}
                for model in self.models
            ],
            "warnings": [finding.to_dict() for finding in self.warnings],
        }


def tradeoff(
    table: PathLike,
    *,
    accuracy: str | None = None,
    cost: str | None = None,
    max_flops: float | str | None = None,
    max_latency: float | str | None = None,
    max_parameters: float | str | None = None,
    max_size: float | str | None = None,
) -> Tradeoff:
    """Rank the models of a table by accuracy, and weigh it against their cost.

    Parameters
    ----------
    table : path of a CSV file
        One model a row. Cells are numbers, or paths to the JSON of eval, classify and profile.
    accuracy : str, optional
        A column of the table, or a metric of the JSON files such as "AP50" or "top5".
    cost : {"flops", "latency", "parameters", "size"}, optional
        By default the first of FLOPs and latency that is known for the most models.
    max_flops, max_latency, max_parameters, max_size : number or str, optional
        The budget, in FLOPs, milliseconds, parameters and bytes, or as text: "5G", "100MB".
        A model at the limit is within it; one whose cost is unknown is not.
    """
    if cost is not None and cost not in COSTS:
        raise InputError(f"The cost is one of {', '.join(COSTS)}, not {short_repr(cost)}.")
    limits = zip(COSTS, (max_flops, max_latency, max_parameters, max_size), strict=True)
    budget = {name: COSTS[name].budget(limit) for name, limit in limits if limit is not None}
    read = read_models(table, accuracy)
    cost = cost or _best_known_cost(read)
    models = [
        Candidate(*row) for row in zip(read.names, read.accuracy, *read.costs.values(), strict=True)
    ]
    findings = list(read.findings)
    needed = {read.metric: read.accuracy}
    needed |= {COSTS[name].title: read.costs[COSTS[name].key] for name in (cost, *budget)}
    for title, values in needed.items():
        lacking = [name for name, v in zip(read.names, values, strict=True) if math.isnan(v)]
        if len(lacking) == len(models):
            raise InputError(
                f"{table} gives no {title} for any model. Its columns may be named accuracy, "
                "GFLOPs, latency (ms), parameters (M), size (MB) and profile.",
                "missing-column",
            )
        if lacking:
            message = (
                f"{table} gives no {title} for {short_repr(lacking)}: left out where it counts."
            )
            findings.append(Finding("missing-figure", message, len(lacking)))
    emit_warnings(findings)
    ranked = _ranked(models, cost, budget)
    return Tradeoff(ranked, read.metric, cost, budget, tuple(read.sources), tuple(findings))


def _best_known_cost(read: ModelTable) -> str:
    known = {name: sum(value > 0 for value in read.costs[q.key]) for name, q in COSTS.items()}
    choices = ("flops", "latency") if known["flops"] or known["latency"] else COSTS
    return max(choices, key=known.__getitem__)


def _ranked(
    models: list[Candidate], cost: str, budget: Mapping[str, float]
) -> tuple[Candidate, ...]:
    def place(model: Candidate) -> tuple[float, ...]:
        return tuple(math.inf if math.isnan(v) else v for v in (-model.accuracy, model.cost(cost)))

    ranked = []
    cheapest: tuple[float, ...] = (math.inf, math.inf)  # the place of the cheapest so far
    for model in sorted(models, key=place):
        here = place(model)
        unbeaten = math.inf not in here and (here[1] < cheapest[1] or here == cheapest)
        cheapest = here if unbeaten else cheapest
        fits = all(model.cost(name) <= limit for name, limit in budget.items())
        ranked.append(replace(model, on_frontier=unbeaten, within_budget=fits))
    return tuple(ranked)
