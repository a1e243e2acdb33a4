"""Write the charts of ``--plots DIR``."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from deteval import plots
from deteval._analysis.comparison.leaderboard import Leaderboard
from deteval._analysis.diagnosis.result import Diagnosis
from deteval._api.result import DetectionResult
from deteval._utils.errors import InputError
from deteval._utils.outputs import CHART
from deteval._utils.text import printable
from deteval.classification import ClassificationResult
from deteval.cli.output import output_folder
from deteval.cli.terminal import print_message
from deteval.plots._style import save_figure
from deteval.semantic import SemanticResult

Charts = Mapping[str, Callable[[], Any]]  # by file name, a function that draws and returns axes


def write_detection_plots(folder: str, result: DetectionResult, overwrite: bool) -> str:
    charts = (plots.precision_recall, plots.class_ap, plots.map_by_iou, plots.f1_by_score)
    return write_charts(
        folder, {plot.__name__: partial(plot, result) for plot in charts}, overwrite
    )


def write_diagnosis_plots(folder: str, diagnosis: Diagnosis, overwrite: bool) -> str:
    charts = (plots.error_costs, plots.detection_confusion, plots.reliability)
    return write_charts(
        folder, {plot.__name__: partial(plot, diagnosis) for plot in charts}, overwrite
    )


def write_classification_plots(
    folder: str, models: Mapping[str, ClassificationResult], overwrite: bool
) -> str:
    """Write the charts. The curves show all models, and the other charts only the first."""
    first = next(iter(models.values()))
    charts = {}
    if first.has_matrix:
        charts["confusion_matrix"] = partial(plots.confusion_matrix, first)
    if first.has_scores:
        curves = models if len(models) > 1 else first
        charts["roc"] = partial(plots.roc, curves)
        charts["precision_recall"] = partial(plots.precision_recall, curves)
        charts["class_ap"] = partial(plots.class_ap, first)
    return write_charts(folder, charts, overwrite)


def write_semantic_plots(folder: str, result: SemanticResult, overwrite: bool) -> str:
    chart = partial(plots.confusion_matrix, result, normalise="truth")
    return write_charts(folder, {"confusion_matrix": chart}, overwrite)


def write_leaderboard_plots(folder: str, board: Leaderboard, overwrite: bool) -> str:
    return write_charts(folder, {"leaderboard": partial(plots.standings, board)}, overwrite)


def write_charts(folder: str, charts: Charts, overwrite: bool) -> str:
    """Write each chart that can be drawn, and return a line that lists the files."""
    drawn, kinds = [], {f"{name}.png": CHART for name in charts}
    with output_folder(folder, kinds, overwrite) as draft:
        for name, draw in zip(kinds, charts.values(), strict=True):
            try:
                figure = draw().figure
            except InputError as error:
                print_message("warning", f"{name} was not drawn. {error}")
                continue
            save_figure(figure, os.path.join(draft, name))
            drawn.append(name)
    return printable(f"Plots in {folder}: {', '.join(drawn) or 'none'}")
