"""What deteval promises to keep: names, arguments, flags and JSON keys, one line each.

Run it from `tests/`, as `python -m support.surface`, to print the list.
"""

import argparse
import contextlib
import dataclasses
import importlib
import inspect
import io
import json
import tempfile
import typing
from pathlib import Path

import deteval
from deteval.cli import main
from deteval.cli.commands import COMMANDS

FIXTURES = Path(__file__).parents[2] / "fixtures"
# Members without an underscore that only other modules of the package use.
INTERNAL = {
    "Detections": {"noun", "normalised", "on_tables", "origin", "place", "shapes", "area"},
    "GroundTruth": {"noun", "normalised", "on_tables", "origin", "place", "shapes"},
    "MatchTable": {"counted", "outcomes", "pairs", "ranked"},
    "Protocol": {
        "area_index",
        "find_threshold",
        "sigmas_for",
        "threshold_index",
        "threshold_names",
    },
}
BUILT_BY_USERS = {"Evaluator", "InputError", "Protocol"}
# Objects whose keys come from the data.
BY_DATA = {"area_ranges", "mAP", "not_applicable", "undefined"}


def arguments(function):
    words = []
    for parameter in inspect.signature(function).parameters.values():
        if parameter.kind is parameter.KEYWORD_ONLY and "*" not in words:
            words.append("*")
        if parameter.kind is parameter.VAR_KEYWORD and "Unpack[" in str(parameter.annotation):
            (options,) = typing.get_args(eval(parameter.annotation, function.__globals__))
            words += [
                *(["*"] * ("*" not in words)),
                *(f"{k}=" for k in sorted(options.__annotations__)),
            ]
        elif parameter.name not in ("self", "cls"):
            words.append(parameter.name + "=" * (parameter.default is not parameter.empty))
    return f"({', '.join(words)})"


def members(name, kind):
    fields = (
        {each.name for each in dataclasses.fields(kind)}
        if dataclasses.is_dataclass(kind)
        else set()
    )
    ours = (base for base in kind.__mro__ if base.__module__.startswith("deteval"))
    names = fields.union(*map(vars, ours), getattr(kind, "__members__", ()))
    for member in sorted(names - INTERNAL.get(kind.__name__, set())):
        if not member.startswith("_"):
            value = getattr(kind, member, None)
            is_method = inspect.isfunction(value) or inspect.ismethod(value)
            yield f"{name}.{member}{arguments(value) if is_method else ''}"


def python_names(module=deteval):
    for short in module.__all__:
        name, value = f"{module.__name__}.{short}", getattr(module, short)
        if module.__name__ == "deteval.compat":  # the rest of its face is pycocotools'
            yield name
        elif inspect.ismodule(value):
            yield from python_names(value)
        elif inspect.isclass(value):
            yield name + (arguments(value) if short in BUILT_BY_USERS else "")
            yield from members(name, value)
        else:
            yield name + (arguments(value) if inspect.isfunction(value) else "")


def flags():
    for command in COMMANDS:
        parser = argparse.ArgumentParser(add_help=False)
        importlib.import_module(f"deteval.cli.{command}").add_arguments(parser)
        words = [word for action in parser._actions for word in action.option_strings]
        yield f"deteval {command}: {' '.join(sorted(words))}"


def key_paths(value, path=""):
    if isinstance(value, dict):
        for key, inner in value.items():
            yield f"{path}{key}"
            if key not in BY_DATA and key not in ("protocol", "against"):
                yield from key_paths(inner, f"{path}{key}.")
    elif isinstance(value, list):
        for inner in value:
            yield from key_paths(inner, path)


def json_of_each_command():
    gt, dt, other = (FIXTURES / "demo" / f"{name}.json" for name in ("gt", "dt", "dt_b"))
    with tempfile.TemporaryDirectory() as scratch:
        lines = {
            "eval": [gt, dt, "--verify", "--resamples", 50],
            "explain": [gt, dt, "--against", "voc07"],
            "diagnose": [gt, dt, "--slice-by", "light"],
            "thresholds": [gt, dt],
            "compare": [gt, dt, other, "--resamples", 50],
            "report": [gt, dt, "-o", f"{scratch}/report.html"],
            "convert": [gt, f"{scratch}/gt.csv", "--to", "csv"],
            "classify": [FIXTURES / "classification" / "animals.csv"],
            "profile": [
                FIXTURES / "cost" / "tiny.onnx",
                "--input-shape",
                1,
                3,
                32,
                32,
                "--runs",
                1,
            ],
            "tradeoff": [FIXTURES / "cost" / "models.csv"],
        }
        assert lines.keys() == COMMANDS.keys()
        for command, words in lines.items():
            with (
                contextlib.redirect_stdout(io.StringIO()) as out,
                contextlib.redirect_stderr(io.StringIO()) as err,
            ):
                status = main([command, *map(str, words), "--json", "-"])
            assert status == 0, err.getvalue()
            yield command, json.loads(out.getvalue())


def surface():
    keys = (
        f"JSON of {command}: {' '.join(sorted(set(key_paths(result))))}"
        for command, result in json_of_each_command()
    )
    return [*python_names(), *flags(), *keys]


if __name__ == "__main__":
    print(*surface(), sep="\n")
