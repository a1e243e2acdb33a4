"""Runs a command line.

A command is a module with `add_arguments`, `run`, `EXAMPLES` and `USUAL`, which lists the flags
that its --help shows.
"""

from __future__ import annotations

import argparse
import gc
import os
import sys
import warnings
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from itertools import takewhile
from typing import NoReturn

from deteval._utils.errors import InputError, InputWarning, short_repr
from deteval._utils.files import recording_reads
from deteval._utils.version import __version__
from deteval.cli.parser import BAD_INPUT, HELP_FLAGS, Parser
from deteval.cli.terminal import options_as_flags, print_lines, print_message, progress_bar

_GROUPS = {
    "get a score": {
        "eval": "score detections: mmAP, mAP@0.5 and the protocol's own numbers",
        "predict": "run a model on pictures or a video, and write its detections",
        "track": "score a multi-object tracker: HOTA, MOTA and IDF1",
        "panoptic": "score panoptic segmentation: PQ, SQ and RQ",
        "semantic": "score semantic segmentation: mIoU, accuracies and Dice",
        "classify": "score a classifier: accuracy, F1, kappa, top-k, ROC and AP",
    },
    "understand it": {
        "diagnose": "say what the errors are, what they cost, and what to fix first",
        "view": "explore every error, with its picture, in a browser",
        "report": "write the explorer as one HTML file that opens offline",
        "explain": "show why protocols give the same detections different scores",
    },
    "choose a model": {
        "compare": "tell whether model B is better than model A, or rank many",
        "check": "judge a model against the requirements in deteval.toml, for CI",
        "diff": "compare two sets of boxes, such as a model's and its export's",
        "profile": "measure a model's parameters, operations, memory and speed",
        "tradeoff": "rank models by accuracy against cost, and draw the chart",
    },
    "prepare it for use": {
        "thresholds": "choose score thresholds, for each class and for all",
        "tune": "choose suppression, calibration and thresholds together",
        "apply": "post-process detections with the settings that tune chose",
    },
    "work on the data": {
        "audit": "rank likely label errors, and export them for review",
        "convert": "write ground truth or detections in another format",
    },
}
COMMANDS = {name: job for group in _GROUPS.values() for name, job in group.items()}
# These must run, and be timed, under Python's and NumPy's usual settings.
_RUN_USER_CODE = {"predict", "profile", "tradeoff"}
CLOSED_PIPE = 141


@options_as_flags()
def main(argv: Sequence[str] | None = None, *, owns_process: bool = False) -> int:
    """Run one command, and return its exit status."""
    try:
        with warnings.catch_warnings(), progress_bar(), recording_reads():
            arguments = _parse(list(sys.argv[1:] if argv is None else argv), owns_process)
            warnings.simplefilter("always", InputWarning)
            warnings.filterwarnings("ignore", module=r"PIL\.")  # we say what is wrong with pictures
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
        _answer_without_command(words)
    name, *words = words
    if owns_process and name not in _RUN_USER_CODE:
        gc.set_threshold(100_000)
        # A thread that is back from a kernel would wait 5 ms for its turn, longer than most take.
        # Without this, PQ takes about a tenth longer in benchmarks/segmentation.py.
        sys.setswitchinterval(1e-4)
        # NumPy would start a spinning thread for each core, for algebra that is never used.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    parser = parser_of(name)
    if requests := HELP_FLAGS.intersection(takewhile("--".__ne__, words)):
        from deteval.cli.help import command_help

        usual = import_module(f"deteval.cli.{name}").USUAL.split()
        print_lines(*command_help(parser, None if "--help-all" in requests else usual))
        parser.exit()
    return _with_any_settings(name, parser, words)


def parser_of(name: str) -> Parser:
    """Build a command's parser. A command that scores against ground truth takes settings too."""
    module, job = import_module(f"deteval.cli.{name}"), COMMANDS[name]  # no other is imported
    parser = Parser(
        prog=f"deteval {name}",
        description=f"{job[0].upper()}{job[1:]}.",
        epilog=f"examples:\n{module.EXAMPLES}",
    )
    module.add_arguments(parser)
    parser.set_defaults(run=module.run)
    if {action.dest for action in parser._actions} >= {"gt", "gt_format", "protocol"}:
        source = parser.add_argument_group(
            "settings", "deteval.toml, or [tool.deteval] of pyproject.toml, is read. Flags win."
        ).add_mutually_exclusive_group()
        source.add_argument("--config", metavar="FILE", help="read the settings from this file")
        source.add_argument("--no-config", action="store_true", help="read no settings")
    return parser


def _with_any_settings(name: str, parser: Parser, words: list[str]) -> argparse.Namespace:
    """Parse a command's words, with the settings file if the command takes one."""
    if all(action.dest != "config" for action in parser._actions):
        return parser.parse_command(words)
    default_file = _default_settings()
    if default_file is None and not any(word.startswith("--config") for word in words):
        return parser.parse_command(words)
    from deteval.cli.settings import parse_with_settings

    return parse_with_settings(name, parser, words, default_file)


def _default_settings() -> str | None:
    """Find the working folder's settings, without parsing a pyproject.toml that has none."""
    if os.path.isfile("deteval.toml"):
        return "deteval.toml"
    with suppress(OSError), open("pyproject.toml", "rb") as file:
        if b"tool.deteval" in file.read().translate(None, b"\"' \t"):
            return "pyproject.toml"
    return None


def _answer_without_command(words: list[str]) -> NoReturn:
    """Print the list of commands or the version, or say what is wrong with the first word."""
    parser, first = Parser(prog="deteval"), words[0] if words else "--help"
    if first not in (*HELP_FLAGS, "--version"):
        parser.error(_unknown_command(words))
    print_lines(*([f"deteval {__version__}"] if first == "--version" else _overview()))
    parser.exit()


def _unknown_command(words: list[str]) -> str:
    from difflib import get_close_matches

    word = words[0]
    if os.path.exists(word):
        return f"give a command before the files, as in 'deteval eval {word} ...'"
    if word.startswith("-") and COMMANDS.keys() & words:
        return "give the command first"
    nearest = get_close_matches(word.lower(), [*COMMANDS, "--help", "--version"], 1)
    advice = f"The nearest is {nearest[0]}" if nearest else f"There are {', '.join(COMMANDS)}"
    return f"invalid choice of command: {short_repr(word)}. {advice}"


def _overview() -> list[str]:
    lines = [
        "Exact, fast evaluation of object detectors.",
        "",
        "example:",
        "  deteval eval gt.json dt.json --per-class",
    ]
    for title, group in _GROUPS.items():
        lines += ["", f"{title}:", *(f"  {name:<12}{job}" for name, job in group.items())]
    return [
        *lines,
        "",
        "'deteval COMMAND --help' shows a command's examples and usual flags.",
        "'deteval --version' prints the version.",
    ]
