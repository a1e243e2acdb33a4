"""``deteval compare``: is B better than A, or which of several models is best."""

from __future__ import annotations

import argparse
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

from deteval._analysis.comparison import markdown
from deteval._analysis.comparison.compare import check_limits, compare
from deteval._analysis.comparison.leaderboard import Leaderboard
from deteval._analysis.comparison.result import MAX_CLASSES, Comparison, most_changed
from deteval._analysis.intervals import Resampling
from deteval._analysis.short_paths import PathShortener, shortest_endings
from deteval._api.analyses import leaderboard
from deteval._utils.display import Block, as_lines
from deteval._utils.errors import InputError, suggest
from deteval._utils.outputs import COMMENT, RANKING
from deteval.cli.inputs import require_saved
from deteval.cli.models import evaluate_each, model_paths, named_paths
from deteval.cli.options import add_operating_score, add_scoring_options, option_files
from deteval.cli.output import (
    GATE_STATUS,
    add_json_and_overwrite,
    emit,
    emit_csv,
    guard_outputs,
    write_output,
)
from deteval.cli.resampling import add_resampling_options, resampling_keywords
from deteval.cli.trackers import (
    add_sequences_option,
    compare_tracker_files,
    note_unused,
    wants_trackers,
)

EXAMPLES = """\
  deteval compare gt.json old.json new.json
  deteval compare gt.json runs/*.json --csv ranking.csv --plots charts
  deteval compare old.deteval new.deteval
  deteval compare gt.json old.json new.json --max-drop 0.05 --markdown pr.md
  deteval compare gt.json old.json new.json --score 0.3 --json changes.json
  deteval compare MOT17/train old_tracks new_tracks --track"""
USUAL = (
    "--max-drop --score --track --per-class --markdown --csv --plots --json --group-by --iou-type"
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "gt", metavar="GT", help="the ground truth; leave it out if the models are saved results"
    )
    parser.add_argument(
        "models", metavar="MODEL", nargs="+",
        help="the detections of a baseline A and a candidate B; three or more are ranked",
    )  # fmt: skip
    parser.add_argument(
        "--track",
        action="store_true",
        help="compare two trackers by HOTA; a --protocol such as mot17 implies it",
    )
    add_sequences_option(parser)
    add_resampling_options(parser).add_argument(
        "--max-drop", type=float, metavar="D",
        help="a gate: exit 1 if the headline, or F1 at --score, clearly drops by more than D, or "
        "a class loses over half of its AP; 3 if a drop is undecided; else 0",
    )  # fmt: skip
    output = parser.add_argument_group("output")
    output.add_argument(
        "--per-class", action="store_true",
        help=f"list every class, not only the {MAX_CLASSES} that changed most",
    )  # fmt: skip
    add_operating_score(
        output, "for precision, recall, the gate's F1 and the objects found and lost"
    )
    output.add_argument(
        "--markdown", nargs="?", const="-", metavar="FILE",
        help="write a comment for a pull request; without FILE, print only that",
    )  # fmt: skip
    output.add_argument("--csv", metavar="FILE", help="write the ranking as a table, for tradeoff")
    output.add_argument("--plots", metavar="DIR", help="draw the ranking as a PNG file")
    add_json_and_overwrite(output)
    add_scoring_options(parser, has_score=True)


def run(arguments: argparse.Namespace) -> int:
    paths = model_paths(arguments.gt, arguments.models)
    if len(paths) < 2:
        require_saved(arguments.gt, "B")
        paths = [arguments.gt, *paths]
    inputs = [arguments.gt, *paths, *filter(None, option_files(arguments))]
    guard_outputs(arguments, inputs, markdown=COMMENT, csv=RANKING)
    Resampling(**resampling_keywords(arguments))  # a bad flag is refused before any work
    check_limits(arguments.max_drop, arguments.score)
    if wants_trackers(arguments):
        return _run_on_trackers(arguments, paths)
    note_unused(arguments, ["sequences"], "trackers")
    if len(paths) > 2:
        _refuse_flags_of_two(arguments)
    is_ranked = len(paths) > 2 or arguments.csv or arguments.plots
    if is_ranked and len(set(paths)) < len(paths):
        raise InputError(f"{max(paths, key=paths.count)} is given twice. Give each model once.")
    results = evaluate_each(arguments, paths)
    shorten = PathShortener(results, named_paths(arguments))
    keywords = {name: getattr(arguments, name) for name in ("strict", "accept", "threads")}
    keywords |= resampling_keywords(arguments)
    comparison = None
    if len(paths) == 2:  # it may refuse, so it comes before any file is written
        comparison = compare(
            results[0], results[1], max_drop=arguments.max_drop, score=arguments.score, **keywords
        )
    if is_ranked:
        board = leaderboard(None, dict(zip(paths, results, strict=True)), **keywords)
        _write_ranking(board, arguments)
    if comparison is not None:
        _write_comparison(comparison, paths, shorten, arguments)
        return GATE_STATUS[comparison.gate or "pass"]
    comment = markdown.of_leaderboard(_with_short_names(board), shorten)
    _write(arguments, board.to_dict, comment, board._blocks())
    return 0


def _run_on_trackers(arguments: argparse.Namespace, paths: Sequence[str]) -> int:
    comparison = compare_tracker_files(arguments, paths)
    shorten = PathShortener([], [arguments.gt, *paths, *named_paths(arguments)])
    blocks = comparison._blocks([f"A: {paths[0]}", f"B: {paths[1]}"])
    _write(arguments, comparison.to_dict, comparison._markdown(paths, shorten), blocks)
    return GATE_STATUS[comparison.gate or "pass"]


def _refuse_flags_of_two(arguments: argparse.Namespace) -> None:
    for name in ("max_drop", "score", "per_class"):
        if (value := getattr(arguments, name)) is not None and value is not False:
            raise InputError(suggest("{} is for two models. Leave it out, or give two.", name))


def _with_short_names(board: Leaderboard) -> Leaderboard:
    """Remove the folders from the models' names, for a comment or a chart that others will see."""
    names = dict(zip(board.results, shortest_endings(list(board.results)), strict=True))
    return replace(
        board,
        models=tuple(replace(model, name=names[model.name]) for model in board.models),
        results={names[path]: result for path, result in board.results.items()},
    )


def _write_ranking(board: Leaderboard, arguments: argparse.Namespace) -> None:
    if arguments.plots:
        from deteval.cli.plots import write_leaderboard_plots

        write_leaderboard_plots(arguments.plots, _with_short_names(board), arguments.overwrite)
    if arguments.csv:
        emit_csv(arguments.csv, board._records())


def _write_comparison(
    comparison: Comparison,
    paths: Sequence[str],
    shorten: PathShortener,
    arguments: argparse.Namespace,
) -> None:
    most = None if arguments.per_class else MAX_CLASSES
    classes = most_changed(comparison, most)
    comment = markdown.of_comparison(comparison, classes, paths, shorten)
    blocks = comparison._blocks(most, [f"A: {paths[0]}", f"B: {paths[1]}"])
    _write(arguments, comparison.to_dict, comment, blocks)


def _write(
    arguments: argparse.Namespace,
    to_dict: Callable[[], dict[str, Any]],
    comment: Iterable[str],
    blocks: Iterable[Block],
) -> None:
    if arguments.markdown:
        emit(arguments.markdown, "\n\n".join(comment) + "\n")
    is_replaced = "-" in (arguments.markdown, arguments.csv)
    write_output(arguments.json, to_dict, () if is_replaced else as_lines(blocks))
