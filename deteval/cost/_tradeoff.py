"""`tradeoff`, which weighs the models of a table, or models that it runs."""

from __future__ import annotations

import math
from collections.abc import Mapping

from deteval._analysis.comparison.leaderboard import rank_models
from deteval._analysis.intervals import Resampling
from deteval._utils.errors import Accept, Finding, InputError, emit_warnings, short_repr
from deteval._utils.files import PathLike
from deteval.cost._model_table import ModelTable
from deteval.cost._quantities import COSTS, CostName
from deteval.cost._ranking import Candidate, Tradeoff, default_cost, ranked_models, with_standings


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
    return _of_table(ModelTable(table, accuracy), cost, budget, Resampling(), False, None)


def _of_table(
    table: ModelTable,
    cost: CostName | None,
    budget: Mapping[CostName, float],
    settings: Resampling,
    strict: bool,
    accept: Accept,
) -> Tradeoff:
    """Rank the models of a table. Those that are saved results get intervals."""
    rows = zip(table.names, table.accuracy, *table.costs.values(), strict=True)
    models = [Candidate(*row) for row in rows]
    cost = cost or default_cost(models)
    findings = table.findings + _check_figures(table, table.metric, table.accuracy, set())
    for name, quantity in COSTS.items():
        if name == cost or name in budget:
            values, incomplete = table.costs[quantity.key], table.lower_bounds[quantity.key]
            findings += _check_figures(table, quantity.title, values, incomplete)
    board = rank_models(table.saved, settings, strict, accept) if table.saved else None
    emit_warnings(findings, strict=strict, accept=accept)
    if board:
        models = with_standings(models, board, table.metric)
        findings += board.warnings
    return Tradeoff(
        ranked_models(models, cost, budget),
        table.metric,
        cost,
        budget,
        tuple(table.results),
        tuple(findings),
        resampling=board.resampling if board else None,
    )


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
