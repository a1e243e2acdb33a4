"""``deteval predict``: run a model on pictures, and write its detections."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout

from deteval._api.predict import predict_and_write
from deteval._models.names import FORMS, parse_model
from deteval._models.runner import RunOptions
from deteval._utils.text import pluralize
from deteval.cli.options import add_accept_option
from deteval.cli.output import add_json_and_overwrite, guard_outputs, report_written

EXAMPLES = """\
  deteval predict ultralytics:best.pt data.yaml -o dt.json
  deteval predict hf:facebook/detr-resnet-50 images/ -o dt.json --batch 8
  deteval predict torchvision:maskrcnn_resnet50_fpn clip.mp4 -o dt.parquet
  deteval predict my_model.py:build data.yaml -o predicted/ --to yolo"""
USUAL = "-o --to --split --device --batch --input-size --min-score --overwrite"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help=FORMS)
    parser.add_argument("images", metavar="IMAGES", help="a folder, a data.yaml or a video")
    parser.add_argument(
        "-o",
        "--output",
        dest="out",
        required=True,
        metavar="FILE",
        help="where to write; a stopped run resumes when repeated",
    )
    parser.add_argument(
        "--to", metavar="FORMAT", help="the format to write; default: by the extension"
    )
    parser.add_argument("--split", metavar="NAME", help="the split of a data.yaml; default: val")
    add_model_options(parser)
    add_accept_option(parser)
    add_json_and_overwrite(parser)


def add_model_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("running a model")
    group.add_argument(
        "--device", metavar="NAME", help="such as cpu, cuda:1 or mps; default: a GPU, if any"
    )
    group.add_argument(
        "--batch", type=int, default=1, metavar="N", help="pictures run at once; default: 1"
    )
    group.add_argument(
        "--input-size", type=int, metavar="PIXELS", help="the size that the model resizes to"
    )
    group.add_argument(
        "--min-score",
        type=float,
        metavar="SCORE",
        help="the lowest score to keep; default: 0.001, or 0 for hf:",
    )


def run(arguments: argparse.Namespace) -> int:
    guard_outputs(arguments, [arguments.images, parse_model(arguments.model).path])
    options = RunOptions(arguments.device, arguments.input_size, arguments.min_score)
    # Anything that the model prints stays out of the JSON.
    with redirect_stdout(sys.stderr), _showing_notes():
        rows, findings = predict_and_write(
            arguments.model,
            arguments.images,
            arguments.out,
            arguments.to,
            arguments.split,
            options,
            arguments.batch,
            arguments.overwrite,
            arguments.accept,
        )
    summary = {
        "model": arguments.model,
        "iou_type": rows.metadata.iou_type,
        "detections": len(rows),
        "images": len(rows.images),
        "classes": len(rows.classes),
    }
    written = (
        f"Wrote {pluralize(len(rows), 'detection')} on {pluralize(len(rows.images), 'image')} to "
        f"{arguments.out}."
    )
    report_written(arguments.json, summary, rows.metadata.notes, findings, written)
    return 0


@contextmanager
def _showing_notes() -> Iterator[None]:
    """On Ctrl-C, print how to go on. The command line shows no traceback, which would have it."""
    try:
        yield
    except KeyboardInterrupt as stop:
        for note in getattr(stop, "__notes__", ()):
            print(note, file=sys.stderr)
        raise
