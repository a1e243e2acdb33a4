"""``deteval eval``: the scores."""

from __future__ import annotations

import argparse
from typing import get_args

from deteval._io.formats.coco.prefetch import prefetch
from deteval._utils import parallel
from deteval._utils.choices import BenchmarkName
from deteval._utils.outputs import CLASS_TABLE, SAVED_RESULT
from deteval.cli.inputs import add_inputs, complete_inputs
from deteval.cli.options import add_scoring_options, option_files
from deteval.cli.output import add_json_and_overwrite, guard_outputs
from deteval.cli.resampling import add_resampling_options

EXAMPLES = """\
  deteval eval gt.json dt.json
  deteval eval data.yaml labels/ --per-class --csv classes.csv
  deteval eval gt.json dt.json --protocol voc12 --json -
  deteval eval gt.json dt.json --iou 0.3 0.5 --max-dets 1 10 300
  deteval eval gt.json dt.json --classes person --save run.deteval
  deteval eval gt.json dt.json --verify"""
USUAL = """--per-class --json --csv --save --protocol --iou-type --iou --max-dets --classes
--images --interval --verify"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_inputs(parser)
    output = parser.add_argument_group("output")
    output.add_argument("--per-class", action="store_true", help="add a table of the classes")
    add_json_and_overwrite(output)
    output.add_argument("--csv", metavar="FILE", help="write the table of classes; - prints it")
    output.add_argument("--plots", metavar="DIR", help="draw PR curves and AP charts as PNG files")
    output.add_argument(
        "--save", metavar="FILE", help="save the result, to give in place of GT and DT"
    )
    output.add_argument(
        "--verify", action="store_true",
        help="check against pycocotools; exit 1 if it differs",
    )  # fmt: skip
    add_resampling_options(parser).add_argument(
        "--interval", action="store_true", help="add bootstrap confidence intervals"
    )
    add_scoring_options(parser)
    parser.add_argument_group("cluster").add_argument(
        "--scheduler", metavar="local|ADDRESS",
        help="score Parquet parts on Dask: start a local cluster, or join a scheduler",
    )  # fmt: skip


def run(arguments: argparse.Namespace) -> int:
    complete_inputs(arguments)
    gt, dt = arguments.gt, arguments.dt
    inputs = [gt, dt, *option_files(arguments)]
    guard_outputs(arguments, inputs, csv=CLASS_TABLE, save=SAVED_RESULT)
    is_benchmark = str(arguments.protocol).lower() in get_args(BenchmarkName)
    with parallel.using(arguments.threads):
        if arguments.scheduler is None and not is_benchmark:
            gt, dt = prefetch(gt, dt, arguments.iou_type or "bbox")
        from deteval.cli.scores import print_scores  # imports NumPy, while the files are scanned

        return print_scores(gt, dt, arguments)
