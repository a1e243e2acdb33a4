"""The timeline of a sequence's true tracks, coloured by the tracker's id that followed each."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from deteval._report.palette import FAINT, INK, PALETTE
from deteval._utils.errors import InputError, short_repr
from deteval._utils.params import check_choice, check_count
from deteval.plots._models import checked_result
from deteval.plots._style import finish, label_text, legend_below, new_axes
from deteval.tracking import TrackingResult

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_COLOURS = PALETTE[:-1]  # black is for the marks of switches
_MIN_LABELLED_SHARE = 0.03  # of the frames, for a bar to have room for its id


def timeline(
    result: TrackingResult,
    sequence: str | None = None,
    *,
    max_tracks: int = 40,
    ax: Axes | None = None,
) -> Axes:
    """Draw each true track as a bar over its frames, coloured by the id that followed it.

    Grey is a miss, and a black mark is an identity switch. Long bars carry the tracker's id.

    Parameters
    ----------
    result : TrackingResult
        From `deteval.tracking.evaluate`.
    sequence : str, optional
        By default, the one with the most switches.
    max_tracks : int, default 40
        Of more tracks, those that are broken into the most pieces are drawn.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.
    """
    result = checked_result(result, TrackingResult)
    if sequence is None:
        ranks = [(one["metrics"]["IDSW"], one["metrics"]["GT_Dets"]) for one in result.sequences]
        sequence = result.sequence_names[ranks.index(max(ranks))]
    check_choice(sequence, "sequence", result.sequence_names)
    tracks = _tracks(result, sequence)
    if not tracks:
        raise InputError(f"The sequence {short_repr(sequence)} has no objects that are scored.")
    places = {key: at for at, key in enumerate(tracks)}  # by class and id
    most_broken = sorted(tracks, key=lambda key: -len(tracks[key]))
    shown = most_broken[: check_count(max_tracks, "max_tracks")]
    shown.sort(key=lambda key: (tracks[key][0][0], places[key]))
    ax = ax or new_axes(9, 1.8 + 0.22 * len(shown))
    spans = [(row, *span) for row, key in enumerate(shown) for span in tracks[key]]
    _draw_spans(ax, spans)
    has_classes = len(result.class_names) > 1
    labels = [label_text(f"{name} {track}" if has_classes else track) for name, track in shown]
    ax.set_yticks(range(len(shown)), labels, fontsize=8)
    title = label_text(sequence, 60)
    if len(shown) < len(tracks):
        title += f": the {len(shown)} most broken of {len(tracks):,} tracks"
    ax.set(xlabel="frame", ylabel="true track", ylim=(len(shown) - 0.4, -0.6), title=title)
    ax.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    legend_below(ax)
    return finish(ax, None)


def _tracks(
    result: TrackingResult, sequence: str
) -> dict[tuple[str, object], list[tuple[int, int, object]]]:
    """Return the first frame, last frame and follower of each span, by class and true id."""
    table = result._timeline()
    rows = table["sequence"] == sequence
    names = ("class", "gt_id", "first_frame", "last_frame", "dt_id")
    tracks: dict[tuple[str, object], list[tuple[int, int, object]]] = {}
    for name, track, *span in zip(*(table[one][rows].tolist() for one in names), strict=True):
        tracks.setdefault((name, track), []).append(tuple(span))
    return tracks


def _draw_spans(ax: Axes, spans: list[tuple[int, int, int, object]]) -> None:
    """Draw bars, each given as its row, first frame, last frame and follower."""
    from matplotlib.collections import PolyCollection

    colours: dict[object, str] = {None: FAINT}
    last_follower: dict[int, object] = {}
    switches, bars = [], []
    n_frames = max(span[2] for span in spans) - min(span[1] for span in spans) + 1
    for row, first, last, follower in spans:
        left, right, low, high = first - 0.5, last + 0.5, row - 0.38, row + 0.38
        bars.append([(left, low), (right, low), (right, high), (left, high)])
        if follower is None:
            continue
        colours.setdefault(follower, _COLOURS[(len(colours) - 1) % len(_COLOURS)])
        if last_follower.get(row, follower) != follower:
            switches.append((left, row))
        last_follower[row] = follower
        if right - left >= _MIN_LABELLED_SHARE * n_frames:
            text = label_text(follower, 8)
            ax.text((left + right) / 2, row, text, ha="center", va="center_baseline", c="w", size=7)
    ax.add_collection(PolyCollection(bars, facecolors=[colours[span[3]] for span in spans]))
    ax.plot([], [], color=FAINT, linewidth=8, label="missed")
    marks = np.reshape(switches, (-1, 2)).T
    ax.plot(*marks, "|", color=INK, markersize=13, markeredgewidth=1.5, label="identity switch")
    ax.autoscale_view()
