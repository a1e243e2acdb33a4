"""Rank models by accuracy, and find the Pareto frontier and the best model within a budget."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from deteval._utils.display import Block, Table
from deteval._utils.errors import Finding, InputError, emit_warnings, short_repr
from deteval._utils.files import PathLike
from deteval._utils.records import json_fields
from deteval._utils.result import Result
from deteval._utils.text import fraction
from deteval.cost._model_table import ModelTable
from deteval.cost._quantities import COSTS, CostName, describe_limits


@dataclass(frozen=True)
class Candidate:
    """One model of the table. Unknown values are NaN.

    Attributes
    ----------
    name : str
        The name in the table. A repeated name is numbered, as in "yolo (2)".
    accuracy : float
        The value of `Tradeoff.metric`, as a fraction.
    flops : float
        Floating-point operations per frame: two for each multiply-accumulate.
    latency_ms : float
        The time of one forward pass.
    parameters : float
        The number of parameters.
    parameter_bytes : float
        The stored size of the parameters.
    on_frontier : bool
        Whether no other model is at least as good in both accuracy and cost, and better in one.
    within_budget : bool
        Whether the model meets every limit. An unknown cost does not meet its limit.
    """

    name: str
    accuracy: float
    flops: float
    latency_ms: float
    parameters: float
    parameter_bytes: float
    on_frontier: bool = False
    within_budget: bool = True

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
        The JSON files that the table names.
    warnings : tuple of Finding
        Missing values, assumed units, and results that may not be comparable.
    """

    models: tuple[Candidate, ...]
    metric: str
    cost: CostName
    budget: Mapping[CostName, float]
    sources: tuple[Path, ...]
    warnings: tuple[Finding, ...]
    notes = ()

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
        }

    def _records(self) -> list[dict[str, Any]]:
        return [json_fields(vars(model)) for model in self.models]

    def _blocks(self) -> Iterator[Block]:
        known = {n: q for n, q in COSTS.items() if any(model.cost(n) > 0 for model in self.models)}
        rows = [["rank", "model", self.metric, *(q.title for q in known.values()), "", ""]]
        best = self.best
        for rank, model in enumerate(self.models, 1):
            verdict = "" if model.within_budget else "out of budget"
            if any(math.isnan(model.cost(name)) for name in self.budget):
                verdict = "cost unknown"
            if model is best:
                verdict = "best within budget"
            place = "" if math.isnan(model.accuracy) else str(rank)
            costs = [
                q.text(model.cost(n)) if model.cost(n) > 0 else "n/a" for n, q in known.items()
            ]
            marks = ["*" if model.on_frontier else "", verdict if self.budget else ""]
            rows.append([place, model.name, fraction(model.accuracy), *costs, *marks])
        yield Table(rows, left=(1, len(rows[0]) - 1))
        yield ""
        cost_title = COSTS[self.cost].title
        yield f"* No other model beats it on both {self.metric} and {cost_title}."
        if limits := " and ".join(describe_limits(self.budget)):
            yield f"Best within {limits}: {best.name}." if best else f"No model is within {limits}."


def tradeoff(
    table: PathLike,
    *,
    accuracy: str | None = None,
    cost: CostName | None = None,
    max_flops: float | str | None = None,
    max_latency: float | str | None = None,
    max_parameters: float | str | None = None,
    max_size: float | str | None = None,
) -> Tradeoff:
    """Rank the models of a table by accuracy, and weigh their accuracy against their cost.

    Parameters
    ----------
    table : path
        A CSV file with one row per model. A cell is a number, or the path of a JSON file from
        ``deteval eval``, ``classify`` or ``profile``, relative to the table's folder.
    accuracy : str, optional
        A column of the table, or a metric of the JSON files such as "AP50" or "top5". The default
        is the first filled column that is named like an accuracy metric.
    cost : {"flops", "latency", "parameters", "size"}, optional
        The cost that defines the frontier. The default is FLOPs, or latency if that is known for
        more models. If no model has either, it is the cost that is known for the most models.
    max_flops, max_latency, max_parameters, max_size : float or str, optional
        The budget in FLOPs, milliseconds, parameters and bytes, or as text with a unit, such as
        "5G" or "100MB". A model at the limit is within it, but one with an unknown cost is not.

    Returns
    -------
    Tradeoff
        The ranked models, the Pareto frontier and the best model within the budget.

    Raises
    ------
    InputError
        If the table cannot be read, no model has the accuracy or a cost that is needed, or the
        models were scored on different classes.
    """
    if cost is not None and cost not in COSTS:
        raise InputError(f"The cost is one of {', '.join(COSTS)}, not {short_repr(cost)}.")
    limits = zip(COSTS, (max_flops, max_latency, max_parameters, max_size), strict=True)
    budget = {name: COSTS[name].parse_limit(limit) for name, limit in limits if limit is not None}
    parsed = ModelTable(table, accuracy)
    cost = cost or _default_cost(parsed)
    rows = zip(parsed.names, parsed.accuracy, *parsed.costs.values(), strict=True)
    models = [Candidate(*row) for row in rows]
    findings = parsed.findings + _check_figures(parsed, parsed.metric, parsed.accuracy, set())
    for name, quantity in COSTS.items():
        if name == cost or name in budget:
            values, incomplete = parsed.costs[quantity.key], parsed.lower_bounds[quantity.key]
            findings += _check_figures(parsed, quantity.title, values, incomplete)
    emit_warnings(findings)
    ranked = _ranked(models, cost, budget)
    return Tradeoff(ranked, parsed.metric, cost, budget, tuple(parsed.results), tuple(findings))


def _check_figures(
    table: ModelTable, title: str, values: list[float], lower_bounds: set[int]
) -> list[Finding]:
    """Report the models that lack a figure which is needed. The table must have it for some.

    `lower_bounds` has the rows whose profile counted only a part of it.
    """
    source = table.table.name
    unknown = [row for row, value in enumerate(values) if math.isnan(value)]
    missing = [table.names[row] for row in unknown if row not in lower_bounds]
    incomplete = [table.names[row] for row in unknown if row in lower_bounds]
    if len(missing) == len(values):
        raise InputError(
            f"{source} gives no {title} for any model. Its columns may be named "
            "accuracy, GFLOPs, latency (ms), parameters (M), size (MB) and profile.",
            "missing-column",
        )
    findings = []
    if missing:
        message = f"{source} gives no {title} for {short_repr(missing)}: left out where it counts."
        findings.append(Finding("missing-figure", message, len(missing)))
    if incomplete:
        message = (
            f"The profile of {short_repr(incomplete)} has only a lower bound of the {title}, as "
            "its warnings say. An unknown cost meets no budget and is on no frontier: write the "
            "full figure in the table, or compare by another cost."
        )
        findings.append(Finding("missing-figure", message, len(incomplete)))
    return findings


def _default_cost(table: ModelTable) -> CostName:
    known = {name: sum(value > 0 for value in table.costs[q.key]) for name, q in COSTS.items()}
    if known["flops"] or known["latency"]:
        return "latency" if known["latency"] > known["flops"] else "flops"
    return max(known, key=known.__getitem__)


def _ranked(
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
    return tuple(ranked)
