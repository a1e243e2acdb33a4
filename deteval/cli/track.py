"""``deteval track``: HOTA, MOTA and IDF1."""

from __future__ import annotations

import argparse
from functools import partial

from deteval._utils.display import as_lines
from deteval._utils.outputs import Kind
from deteval._utils.text import csv_text
from deteval.cli.options import (
    add_reading_options,
    add_running_options,
    option_files,
    reading_keywords,
)
from deteval.cli.output import add_json_and_overwrite, emit, guard_outputs, write_output
from deteval.tracking import TrackingResult, evaluate
from deteval.tracking._result import MAX_ROWS
from deteval.tracking._rules import RULES

EXAMPLES = """\
  deteval track MOT17/train results
  deteval track gt.txt tracker.txt --events events.csv --plots charts
  deteval track MOT17/train results --protocol mot20 --json scores.json"""
USUAL = "--protocol --sequences --per-class --json --events --plots"
_KEYWORDS = ("protocol", "sequences", "drop_invalid", "strict", "accept", "threads")
_EVENTS = Kind("a table of events", rb"sequence,class,kind,frame,gt_id,dt_id,")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("gt", metavar="GT", help="the true tracks: a file or a folder")
    parser.add_argument("dt", metavar="DT", help="the tracker's output")
    rules = parser.add_argument_group("rules")
    rules.add_argument(
        "--protocol",
        type=str.lower,
        choices=RULES,
        help="the rules; default: those of the files' benchmark, or else plain",
    )
    rules.add_argument(
        "--sequences",
        nargs="+",
        action="extend",
        metavar="NAME",
        help="score only these; a name may be a pattern, such as '*-FRCNN'",
    )
    output = parser.add_argument_group("output")
    output.add_argument(
        "--per-class",
        action="store_true",
        help=f"list every class and sequence, not only the {MAX_ROWS} largest",
    )
    add_json_and_overwrite(output)
    output.add_argument(
        "--events", metavar="FILE", help="write each switch, fragment and transfer as CSV"
    )
    output.add_argument("--plots", metavar="DIR", help="draw the timeline of each sequence")
    add_reading_options(parser)
    add_running_options(parser).add_argument(
        "--drop-invalid", action="store_true", help="leave out and count rows that are invalid"
    )


def run(arguments: argparse.Namespace) -> int:
    inputs = [arguments.gt, arguments.dt, *option_files(arguments)]
    guard_outputs(arguments, inputs, events=_EVENTS)
    keywords = {name: getattr(arguments, name) for name in _KEYWORDS}
    result = evaluate(arguments.gt, arguments.dt, **keywords, **reading_keywords(arguments))
    lines = list(as_lines(result._blocks(None if arguments.per_class else MAX_ROWS)))
    if arguments.events:
        events = result._events()
        rows = zip(*(column.tolist() for column in events.values()), strict=True)
        emit(arguments.events, csv_text(list(events), rows))
    if arguments.plots:
        lines.append(_write_timelines(arguments.plots, result, arguments.overwrite))
    write_output(arguments.json, result.to_dict, [] if arguments.events == "-" else lines)
    return 0


def _write_timelines(folder: str, result: TrackingResult, overwrite: bool) -> str:
    import re

    from deteval.cli.plots import write_charts
    from deteval.plots import timeline

    charts = {}
    for record in result.sequences:
        stem = "timeline_" + re.sub(r"[^\w.-]", "_", record["name"])[-100:]
        while stem in charts:
            stem += "_"
        if record["metrics"]["GT_Dets"]:
            charts[stem] = partial(timeline, result, record["name"])
    return write_charts(folder, charts, overwrite)
