"""Runs a command line. A command is a module with `add_arguments`, `run` and `EXAMPLES`."""

from __future__ import annotations

import argparse
import gc
import os
import sys
import warnings
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module

from deteval.cli.parser import BAD_INPUT, Parser
from deteval.cli.terminal import options_as_flags, print_message, progress_bar
from deteval.errors import InputError, InputWarning
from deteval.version import __version__

COMMANDS = {
    "eval": "score detections: mmAP, mAP@0.5 and the protocol's own numbers",
    "explain": "show why protocols give different scores for the same detections",
    "diagnose": "say what the errors are, what each kind costs, and what to fix first",
    "thresholds": "choose where to cut scores, for each class and for all",
    "compare": "tell whether model B is better than model A, or rank many, with intervals",
    "tune": "choose suppression, calibration and cuts, and measure them on other images",
    "apply": "post-process detections with the settings that tune chose",
    "audit": "rank likely label errors, and export them for review",
    "report": "write one HTML file that opens offline and can be mailed",
    "view": "explore every error of a whole set, with its pictures, in a browser",
    "convert": "write ground truth or detections in another format",
    "panoptic": "score panoptic segmentation: PQ, SQ and RQ",
    "semantic": "score semantic segmentation: mIoU, accuracies and Dice",
    "classify": "score a classifier: accuracy, F1, kappa, top-k, ROC and AP",
    "profile": "measure a model's parameters, operations, memory traffic and speed",
    "tradeoff": "rank models by accuracy against cost, and draw the chart",
}
_RUN_USER_CODE = {"profile"}  # which must be timed under Python's and NumPy's usual settings
CLOSED_PIPE = 141


@options_as_flags()
def main(argv: Sequence[str] | None = None, *, owns_process: bool = False) -> int:
    """Run one command, and return its exit status."""
    try:
        arguments = _parse(list(sys.argv[1:] if argv is None else argv), owns_process)
        with warnings.catch_warnings(), progress_bar():
            warnings.simplefilter("always", InputWarning)
            warnings.showwarning = lambda message, *_, **__: print_message("warning", str(message))
            status: int = arguments.run(arguments)
        return status
    except BrokenPipeError:
        return CLOSED_PIPE
    except (InputError, OSError) as error:
        message = str(error)
    except MemoryError:
        message = "Out of memory."
    with suppress(OSError):  # stderr may be what failed
        print_message("error", message)
    return BAD_INPUT


def _parse(words: list[str], owns_process: bool) -> argparse.Namespace:
    if not words or words[0] not in COMMANDS:
        overview = _overview()
        overview.parse_command(words)  # which prints help, the version or an error, and exits
        overview.error("give the command first")
    name, job = words[0], COMMANDS[words[0]]
    if owns_process and name not in _RUN_USER_CODE:
        gc.set_threshold(100_000)
        # A thread that is back from a kernel would wait 5 ms for its turn, longer than most take.
        sys.setswitchinterval(1e-4)
        # NumPy would start a spinning thread for each core, for algebra that is never used.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    module = import_module(f"deteval.cli.{name}")  # the others stay unimported
    parser = Parser(
        prog=f"deteval {name}",
        description=f"{job[0].upper()}{job[1:]}.",
        epilog=f"examples:\n{module.EXAMPLES}",
    )
    module.add_arguments(parser)
    parser.set_defaults(run=module.run)
    return parser.parse_command(words[1:])


def _overview() -> Parser:
    parser = Parser(
        prog="deteval",
        description="Exact, fast evaluation of object detectors.",
        epilog="example:\n  deteval eval gt.json dt.json --per-class\n\n"
        "See 'deteval COMMAND --help' for each command's options and examples.",
    )
    parser.add_argument("--version", action="version", version=f"deteval {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, job in COMMANDS.items():
        commands.add_parser(name, help=job)
    return parser
