"""The chart of accuracy against cost, with a bubble for each model."""

from __future__ import annotations

import math
import textwrap
from collections import Counter
from typing import TYPE_CHECKING, Any

import numpy as np

from deteval._report.palette import INK, MUTED, PALETTE
from deteval._utils.arrays import FloatArray
from deteval._utils.errors import InputError
from deteval.cost import Candidate, Tradeoff
from deteval.cost._quantities import describe_limits, rate_text, with_prefix
from deteval.plots import _style as style
from deteval.plots._labels import place_labels

if TYPE_CHECKING:
    from matplotlib.axes import Axes


_AXES = {
    "flops": ("GFLOPs (2 \N{MULTIPLICATION SIGN} multiply-accumulates)", 1e9),
    "latency": ("Latency (ms)", 1.0),
    "parameters": ("Parameters (millions)", 1e6),
    "size": ("Size (MB)", 1e6),
}
_FRONTIER, _BEST, _BEATEN = PALETTE[0], PALETTE[1], MUTED
_LARGEST_AREA, _PLAIN_AREA = 1400.0, 40.0  # in square points
_MAX_LABELS = 60
_RING: dict[str, Any] = {"facecolors": "none", "edgecolors": INK, "linestyle": "--", "lw": 0.8}
_RING_GAP = 5.0  # added to a bubble's diameter, in points
_CAPTION_WIDTH = 130  # in characters


def plot_tradeoff(result: Tradeoff) -> Axes:
    """Plot accuracy against cost on a new figure, with one bubble per model.

    The area of a bubble is proportional to the number of parameters. At most 60 models are
    labelled, starting with the best within the budget and those on the frontier. A bar shows a
    model's interval, and a dashed ring that the images cannot tell it from the most accurate.

    Parameters
    ----------
    result : Tradeoff
        The result of `deteval.cost.tradeoff`. Models without an accuracy or without the
        chosen cost are left out.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Raises
    ------
    InputError
        If no model has both an accuracy and the chosen cost.
    """
    models = [m for m in result.models if m.cost(result.cost) > 0 and not math.isnan(m.accuracy)]
    if not models:
        raise InputError(f"Nothing to draw: no model has both {result.metric} and {result.cost}.")
    title, unit = _AXES[result.cost]
    points = np.array([(model.cost(result.cost) / unit, model.accuracy) for model in models])
    parameters = np.array([model.parameters for model in models])
    scale = _LARGEST_AREA / np.fmax.reduce(parameters)
    areas = np.nan_to_num(parameters * scale, nan=_PLAIN_AREA)
    best = result.best if result.budget else None
    colours = [_BEST if m is best else _FRONTIER if m.on_frontier else _BEATEN for m in models]

    growth = np.interp(len(models), [6, 25, _MAX_LABELS], [1, 1.45, 2])
    ax = style.new_axes(8.5 * growth, 5.4 * growth)
    frontier = points[[model.on_frontier for model in models]]
    ax.plot(*frontier.T, color=_FRONTIER, linewidth=2, alpha=0.25, zorder=1)
    x, y = points.T
    ax.scatter(x, y, s=areas, color=colours, alpha=0.45, zorder=2)
    ax.scatter(x, y, s=7, color=colours, linewidths=0, zorder=3)
    _add_intervals(ax, models, points, areas, colours)
    if len(unknown := points[np.isnan(parameters)]) and scale > 0:
        x, y = unknown.T
        ax.scatter(x, y, s=_PLAIN_AREA, color=INK, marker="x", lw=0.8, zorder=3)
    if result.cost in result.budget:
        ax.axvline(result.budget[result.cost] / unit, color=_BEST, linestyle="--", linewidth=1)
    _scale_axes(ax, points[:, 0], title)
    ax.set_ylabel(style.label_text(result.metric.replace("(%)", "").strip(" %")))
    _add_legend(ax, result, models, colours, scale)
    _add_caption(ax, result, models)
    rings = np.array([_RING_GAP if model.rivals_best else 0 for model in models])
    _add_labels(ax, models, points, (np.sqrt(areas) + rings) / 2, best)
    return ax


def _add_intervals(
    ax: Axes, models: list[Candidate], points: FloatArray, areas: FloatArray, colours: list[str]
) -> None:
    for model, x, colour in zip(models, points[:, 0], colours, strict=True):
        if not math.isnan(model.interval.low):
            ax.plot([x, x], model.interval, color=colour, linewidth=1.2, marker="_", ms=7, zorder=3)
    if any(rivals := [model.rivals_best for model in models]):
        x, y = points[rivals].T
        rings = (np.sqrt(areas[rivals]) + _RING_GAP) ** 2
        ax.scatter(x, y, s=rings, zorder=3, **_RING)


def _add_caption(ax: Axes, result: Tradeoff, drawn: list[Candidate]) -> None:
    """Say how the models were timed, and which are missing, for a reader who has only the chart."""
    if not result.timing:
        return
    text = result.timing.description
    if missing := [model.name for model in result.models if not any(model is m for m in drawn)]:
        text += f" Not drawn, for lack of a figure: {', '.join(missing)}."
    lines = (style.label_text(line, _CAPTION_WIDTH) for line in textwrap.wrap(text, _CAPTION_WIDTH))
    figure: Any = ax.figure
    figure.supxlabel("\n".join(lines), x=0.01, ha="left", fontsize=8, color=INK, alpha=0.75)


def _scale_axes(ax: Axes, costs: FloatArray, title: str) -> None:
    from matplotlib.ticker import LogLocator, NullFormatter

    spread = costs.max() / costs.min()
    ax.margins(0.14, 0.12)
    if spread > 15:
        title += ", log scale"
        ax.set_xscale("log")
        ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if spread < 3000 else (1,)))
        ax.xaxis.set_major_formatter("{x:g}")
        ax.xaxis.set_minor_formatter(NullFormatter())
    else:
        ax.set_xlim(left=max(ax.get_xlim()[0], 0))
    ax.ticklabel_format(axis="y", useOffset=False)
    ax.set_xlabel(title)


def _add_legend(
    ax: Axes, result: Tradeoff, models: list[Candidate], colours: list[str], scale: float
) -> None:
    from matplotlib.lines import Line2D

    def bubble(label: str, colour: str, area: float = 60, **options: Any) -> Line2D:
        options.setdefault("marker", "o")
        size = math.sqrt(area)
        return Line2D([], [], ls="", ms=size, alpha=0.6, color=colour, label=label, **options)

    limits = "\nand ".join(describe_limits(result.budget))
    kinds = {_FRONTIER: "Unbeaten", _BEATEN: "Beaten on both axes", _BEST: f"Best within\n{limits}"}
    handles: list[Any] = [
        bubble(label, colour) for colour, label in kinds.items() if colour in colours
    ]
    if result.cost in result.budget:
        handles.append(Line2D([], [], color=_BEST, linestyle="--", linewidth=1, label="Budget"))
    if result.resampling and not all(math.isnan(model.interval.low) for model in models):
        handles.append(bubble(f"{result.resampling.level} interval", INK, 250, marker="|"))
    if any(model.rivals_best for model in models):
        handles.append(ax.scatter([], [], s=150, label="Not told apart\nfrom the best", **_RING))
    if scale > 0:
        parameters = np.array([model.parameters for model in models])
        decade = 10 ** math.floor(math.log10(largest := np.nanmax(parameters)))
        top = max(step * decade for step in (0.5, 1, 2, 5) if step * decade <= largest)
        handles += [
            bubble(f"{with_prefix(count)} parameters", INK, count * scale, mfc="none")
            for count in (top / 10, top)
        ]
        if np.isnan(parameters).any():
            handles.append(bubble("Parameters unknown", INK, _PLAIN_AREA, marker="x"))
    ax.legend(
        handles=handles, loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize=9,
        labelspacing=1.9, handlelength=4,
    )  # fmt: skip


def _add_labels(
    ax: Axes, models: list[Candidate], points: FloatArray, radii: FloatArray, best: Candidate | None
) -> None:
    """Name the bubbles. This freezes the layout, so it must be the last thing that is drawn."""
    priority = [(model is not best, not model.on_frontier) for model in models]
    owners = sorted(range(len(models)), key=priority.__getitem__)[:_MAX_LABELS]
    short_names = Counter(style.label_text(models[owner].name, 44) for owner in owners)
    texts = []
    for model in (models[owner] for owner in owners):
        name = style.label_text(model.name, 44)
        if short_names[name] > 1:
            name = style.label_text(model.name, 90)
        if model.fps > 0:
            name += f"\n{rate_text(model.fps)} FPS"
        texts.append(ax.text(
            0, 0, name, fontsize=9, color=INK, ha="center", va="center", zorder=5,
            weight="bold" if model.on_frontier or model is best else "normal", in_layout=False,
            bbox={"facecolor": "white", "alpha": 0.7, "linewidth": 0, "pad": 0.5},
        ))  # fmt: skip
    figure: Any = style.finish(ax).figure
    figure.draw_without_rendering()
    # Labels are placed in page coordinates, so nothing may move from here on.
    figure.set_layout_engine("none")
    ax.set_autoscale_on(False)
    pixels = figure.dpi / 72
    bubbles = np.column_stack([ax.transData.transform(points) / pixels, radii])
    sizes = np.array([text.get_window_extent().size for text in texts]) / pixels + (3, 3)
    drawn = [line.get_transform().transform(line.get_xydata()) / pixels for line in ax.lines]
    segments = np.concatenate([np.stack([path[:-1], path[1:]], axis=1) for path in drawn])
    boxes, anchors = place_labels(bubbles, owners, sizes, ax.bbox.extents / pixels, segments)
    to_data = ax.transData.inverted().transform
    for owner, text, box, anchor in zip(owners, texts, boxes, anchors, strict=True):
        text.set_position(tuple(to_data((box[:2] + box[2:]) / 2 * pixels)))
        line = np.array([points[owner], to_data(anchor * pixels)])
        ax.plot(*line.T, color=INK, linewidth=0.5, alpha=0.7, zorder=4)
