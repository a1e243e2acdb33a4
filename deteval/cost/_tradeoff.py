"""`tradeoff`, which weighs the models of a table, or models that it runs."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping, Sequence
from typing import Any, Unpack

from deteval._analysis import CONFIDENCE, RESAMPLES, SEED
from deteval._analysis.comparison.leaderboard import rank_models
from deteval._analysis.intervals import Resampling
from deteval._detection.pipeline import Input, Options, ScoringOptions
from deteval._models.names import FORMS, is_model_name
from deteval._models.runner import RunOptions
from deteval._utils import parallel
from deteval._utils.choices import IouType
from deteval._utils.errors import (
    Finding,
    InputError,
    check_accept,
    emit_warnings,
    short_repr,
    suggest,
)
from deteval._utils.files import PathLike, hold_if_pipe
from deteval._utils.params import require_count
from deteval.cost._model_runs import (
    ModelRun,
    RunPlan,
    SavedRuns,
    labelled_pictures,
    parse_models,
    run_models,
)
from deteval.cost._model_table import ModelTable
from deteval.cost._quantities import COSTS, CostName
from deteval.cost._ranking import Candidate, Tradeoff, default_cost, ranked_models, with_standings
from deteval.cost._timing import WARMUP
from deteval.protocols import Protocol

Budget = Mapping[CostName, float]
_GROUND_TRUTH = (".json", ".yaml", ".yml", ".xml")
_FOR_TABLES_TOO = ("strict", "accept", "threads")


def tradeoff(
    table: Input,
    models: str | Sequence[str] | None = None,
    *,
    accuracy: str | None = None,
    cost: CostName | None = None,
    max_flops: float | str | None = None,
    max_latency: float | str | None = None,
    max_parameters: float | str | None = None,
    max_size: float | str | None = None,
    device: str | None = None,
    batch: int = 1,
    input_size: int | None = None,
    min_score: float | None = None,
    warmup: int = WARMUP,
    runs: int | None = None,
    save: PathLike | None = None,
    overwrite: bool = False,
    resamples: int = RESAMPLES,
    seed: int = SEED,
    confidence: float = CONFIDENCE,
    group_by: str | None = None,
    protocol: str | Protocol | None = None,
    iou_type: IouType | None = None,
    **options: Unpack[Options],
) -> Tradeoff:
    """Rank models by accuracy, and weigh their accuracy against their cost.

    Given ground truth and `models`, each model in turn is run on all its pictures and scored. It
    is then counted and timed on up to 20 of them. Given a table alone, the figures are read.

    Parameters
    ----------
    table : path, or ground truth in memory
        With `models`, the ground truth, as for `deteval.evaluate`. Without, a CSV file with one
        row per model. A cell is a number, or the path of a saved result or of a JSON file from
        ``deteval eval``, ``classify`` or ``profile``, relative to the table's folder.
    models : list of str, optional
        The models to run, named as for `deteval.predict`, such as "ultralytics:best.pt".
    accuracy : str, optional
        A column of the table, or a metric of the results such as "AP50" or "top5". The default
        is mmAP, or in a table the first filled column that is named like an accuracy metric.
    cost : {"flops", "latency", "parameters", "size"}, optional
        The cost that defines the frontier. The default is FLOPs, or latency if that is known for
        more models. If no model has either, it is the cost that is known for the most models.
    max_flops, max_latency, max_parameters, max_size : float or str, optional
        The budget in FLOPs, milliseconds, parameters and bytes, or as text with a unit, such as
        "5G" or "100MB". A model at the limit is within it, but one with an unknown cost is not.
    device : str, optional
        Where the models run. The default is the accelerator, if there is one.
    batch : int, default 1
        The number of pictures that a model is given at once, when it is scored and timed.
    input_size : int, optional
        The size to which every model scales pictures, in place of its own.
    min_score : float, optional
        The lowest score that a model keeps, as for `deteval.predict`.
    warmup : int, default 5
        The number of untimed batches before the timed ones.
    runs : int, optional
        The number of timed batches, with the same default as in `measure_latency`. With 0, the
        models are not timed.
    save : path, optional
        A folder for each model's saved result, and for a table of them and their costs.
    overwrite : bool, default False
        Let those replace files of another kind.
    resamples : int, default 1000
        The number of bootstrap resamples of the images, for the intervals and the verdicts.
    seed : int, default 0
        The seed of the resampling.
    confidence : float, default 0.95
        The level of the intervals and the verdicts.
    group_by : str, optional
        The field whose value keeps images together in a resample, as for `deteval.leaderboard`.
    protocol : str or Protocol, optional
        The rules, as for `deteval.evaluate`.
    iou_type : str, optional
        The geometry that is compared, as for `deteval.evaluate`.
    **options
        The other keywords of `deteval.evaluate`, which apply to every model. `images` is the
        folder of the pictures, if they do not lie where the ground truth says or beside it.

    Returns
    -------
    Tradeoff
        The ranked models, the Pareto frontier and the best model within the budget.

    Raises
    ------
    InputError
        If an input cannot be read, a model cannot be run, its score is known to be wrong, no model
        of a table has the accuracy or a cost that is needed, or the models were scored on
        different classes.
    """
    if cost is not None and cost not in COSTS:
        raise InputError(f"The cost is one of {', '.join(COSTS)}, not {short_repr(cost)}.")
    limits = zip(COSTS, (max_flops, max_latency, max_parameters, max_size), strict=True)
    budget = {name: COSTS[name].parse_limit(limit) for name, limit in limits if limit is not None}
    settings = Resampling(resamples, seed, confidence, group_by)
    keywords: dict[str, Any] = {"protocol": protocol, "iou_type": iou_type, **options}
    scoring = ScoringOptions.parse(**keywords)
    check_accept(scoring.accept)
    require_count("batch", batch)
    require_count("warmup", warmup, 0)
    require_count("runs", runs, 0, optional=True)
    running = RunOptions(device, input_size, min_score)
    if isinstance(table, str) and is_model_name(table):
        raise InputError(f"Give the ground truth first, and then the models, such as {table}.")
    if not models:
        timing = {"batch": batch != 1 or None, "warmup": warmup != WARMUP or None, "runs": runs}
        _require_table(table, keywords | vars(running) | timing | {"save": save})
        with parallel.using(scoring.threads):
            return _of_table(table, accuracy, cost, budget, settings, scoring)

    names = parse_models([models] if isinstance(models, str) else models)
    gt = hold_if_pipe(table)
    labelled = labelled_pictures(gt, scoring)
    inputs = [*labelled.paths.values(), *(name.path for name in names.values())]
    folder = None if save is None else SavedRuns(os.fspath(save), list(names), inputs, overwrite)
    measured = []
    plan = RunPlan(running, batch, warmup, runs, accuracy, keywords)
    for run in run_models(gt, names, labelled, plan):
        measured.append(run)
        if folder:
            folder.add(run)
    with parallel.using(scoring.threads):
        return _of_runs(measured, cost, budget, settings, scoring)


def _of_runs(
    runs: list[ModelRun],
    cost: CostName | None,
    budget: Budget,
    settings: Resampling,
    scoring: ScoringOptions,
) -> Tradeoff:
    """Rank the models that were run."""
    results = {run.candidate.name: run.scores for run in runs}
    board, metric = rank_models(results, settings, scoring.strict, scoring.accept), runs[0].metric
    models = with_standings([run.candidate for run in runs], board, metric)
    cost = cost or default_cost(models)
    findings, notes = [], list(board.notes)
    for run in runs:
        notes += [f"{run.candidate.name}: {run.uncounted}"] if run.uncounted else []
        for name in dict.fromkeys([cost, *budget]):
            if math.isnan(run.candidate.cost(name)):
                reason = "It was not timed." if name == "latency" else run.uncounted
                message = (
                    f"{run.candidate.name} has no figure for {COSTS[name].title}. {reason} An "
                    "unknown cost meets no budget and is on no frontier."
                )
                findings.append(Finding("missing-figure", message, 1))
    devices = {run.candidate.name: run.device for run in runs if run.device and run.timing}
    if len({device.removesuffix(":0") for device in devices.values()}) > 1:
        message = f"The models were timed on different devices: {short_repr(devices)}. "
        findings.append(
            Finding("mixed-timings", message + suggest("Choose one with {}.", "device"))
        )
    emit_warnings(findings, strict=scoring.strict, accept=scoring.accept)
    return Tradeoff(
        models=ranked_models(models, cost, budget),
        metric=metric,
        cost=cost,
        budget=budget,
        sources=(),
        warnings=(*board.warnings, *findings),
        notes=tuple(notes),
        resampling=board.resampling,
        timing=runs[-1].timing,
    )


def _require_table(table: Any, options: Mapping[str, Any]) -> None:
    """Refuse what only a run of models could obey, since a table's figures are final."""
    advice = f"Give the ground truth, and then the models to run: {FORMS}."
    is_path = isinstance(table, str | os.PathLike)
    if not is_path or os.path.isdir(table) or str(table).lower().endswith(_GROUND_TRUTH):
        title = os.fspath(table) if is_path else short_repr(table)
        raise InputError(f"{title} is no CSV table of models. {advice}")
    for name, value in options.items():
        if name not in _FOR_TABLES_TOO and value is not None and value is not False and value != {}:
            raise InputError(suggest("{} does not apply to a table of models. ", name) + advice)


def _of_table(
    path: Any,
    accuracy: str | None,
    cost: CostName | None,
    budget: Budget,
    settings: Resampling,
    scoring: ScoringOptions,
) -> Tradeoff:
    """Rank the models of a table. Those that are saved results get intervals."""
    strict, accept = scoring.strict, scoring.accept
    table = ModelTable(path, accuracy, accept)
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
