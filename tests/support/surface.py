"""What deteval promises to keep: names, arguments, flags and JSON keys, one line each.

Run it from `tests/`, as `python -m support.surface`, to print the list.
"""

import argparse
import contextlib
import dataclasses
import functools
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
from deteval.cli.options import add_scoring_options
from deteval.integrations.huggingface import compute_metrics

FIXTURES = Path(__file__).parents[2] / "fixtures"
# Members without an underscore that only other modules of the package use.
OF_ALL_ROWS = {
    *("build", "concatenate", "conventions", "location", "metadata", "noun", "origin", "reindex"),
    *(
        "shapes",
        "sized_by_shape",
        "stated_area",
        "stated_track",
        "with_class_list",
        "with_log",
        "with_metadata",
    ),
}
INTERNAL = {
    "Detections": {*OF_ALL_ROWS, "before_join", "never_false"},
    "GroundTruth": {*OF_ALL_ROWS, "benchmark_class", "region"},
    "DetectionResult": {"has_matches", "scorer"},
    "MatchTable": {"counted", "outcomes", "pairs", "ranked"},
    "Protocol": {
        "area_index",
        "find_threshold",
        "for_truth",
        "from_state",
        "geometry",
        "refuse_benchmark",
        "threshold_index",
        "threshold_names",
        "to_state",
    },
}
BUILT_BY_USERS = {"Evaluator", "InputError", "Protocol"}
# Objects whose keys come from the data,
BY_DATA = {"area_ranges", "mAP", "not_applicable", "not_counted", "parameter_bytes_by_dtype"}
# and those that are listed elsewhere.
BY_DATA |= {"undefined", "protocol", "against", "eval", "diagnose", "thresholds", "compare"}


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


def is_ours(kind):
    return inspect.isclass(kind) and kind.__module__.startswith("deteval")


def members(kind):
    names = set().union(*(vars(base) for base in kind.__mro__ if is_ours(base)))
    if dataclasses.is_dataclass(kind):
        names |= {each.name for each in dataclasses.fields(kind)}
    for name in sorted(names - INTERNAL.get(kind.__name__, set())):
        value = getattr(kind, name, None)
        if not name.startswith("_"):
            yield name + (
                arguments(value) if inspect.isfunction(value) or inspect.ismethod(value) else ""
            )


def python_names(module, classes):
    """The module's names; `classes` collects those that it exports or that its functions return."""
    for short in module.__all__:
        name, value = f"{module.__name__}.{short}", getattr(module, short)
        if module.__name__ == "deteval.compat":  # the rest of its face is pycocotools'
            yield name
        elif inspect.ismodule(value):
            yield from python_names(value, classes)
        elif inspect.isfunction(value):
            classes.add(value.__globals__.get(value.__annotations__.get("return")))
            yield name + arguments(value)
        else:
            classes.add(value if is_ours(value) else None)
            yield name + (arguments(value) if short in BUILT_BY_USERS else "")


def flags_of(add_arguments):
    parser = argparse.ArgumentParser(add_help=False)
    add_arguments(parser)
    return {word for action in parser._actions for word in action.option_strings}


def flags():
    shared = flags_of(functools.partial(add_scoring_options, has_score=True))
    yield f"SHARED: {' '.join(sorted(shared))}"
    for command in COMMANDS:
        own = flags_of(importlib.import_module(f"deteval.cli.{command}").add_arguments)
        words = sorted(own - shared | {"SHARED"} if own >= shared else own)
        yield f"deteval {command}: {' '.join(words)}"


def key_paths(value, path=""):
    if isinstance(value, dict):
        for key, inner in value.items():
            yield f"{path}{key}"
            if key not in BY_DATA:
                yield from key_paths(inner, f"{path}{key}.")
    elif isinstance(value, list):
        for inner in value:
            yield from key_paths(inner, path)


def json_of_each_command():
    gt, dt, other = (FIXTURES / "demo" / f"{name}.json" for name in ("gt", "dt", "dt_b"))
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "required.toml").write_text('[[require]]\nmetric = "mmAP"\nmin = 0.1\n')
        Path(scratch, "model.py").write_text(
            "def build():\n"
            "    one = {'boxes': [[0, 0, 4, 1]], 'scores': [1], 'labels': ['car']}\n"
            "    return lambda pictures: [one] * len(pictures)\n"
        )
        pictures = FIXTURES / "segmentation" / "gt"
        lines = {
            "predict": [f"{scratch}/model.py:build", pictures, "-o", f"{scratch}/run.json"],
            "track": [FIXTURES / "tracking" / side for side in ("gt", "dt")],
            "check": [gt, dt, "--config", f"{scratch}/required.toml"],
            "eval": [gt, dt, "--verify", "--resamples", 50],
            "explain": [gt, dt, "--against", "voc07"],
            "diagnose": [gt, dt, "--slice-by", "light"],
            "thresholds": [gt, dt],
            "diff": [dt, other],
            "compare": [gt, dt, other, "--resamples", 50],
            "tune": [gt, dt, "-o", f"{scratch}/settings.json"],
            "apply": [f"{scratch}/settings.json", dt, f"{scratch}/kept.json"],
            "audit": [gt, dt],
            "report": [gt, dt, "-o", f"{scratch}/report.html"],
            "convert": [gt, f"{scratch}/gt.csv", "--to", "csv"],
            "panoptic": [FIXTURES / "segmentation" / f"{side}.json" for side in ("gt", "dt")],
            "semantic": [FIXTURES / "segmentation" / f"{side}_labels" for side in ("gt", "dt")],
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
        assert lines.keys() == COMMANDS.keys() - {"view"}  # which writes no JSON
        lines["compare of three"] = [gt, dt, other, f"{scratch}/kept.json", "--resamples", 50]
        lines["eval without scores"] = [FIXTURES / "formats" / n for n in ("voc", "answers.jsonl")]
        for command, words in lines.items():
            with (
                contextlib.redirect_stdout(io.StringIO()) as out,
                contextlib.redirect_stderr(io.StringIO()) as err,
            ):
                status = main([command.split()[0], *map(str, words), "--json", "-"])
            assert status == 0, err.getvalue()
            yield command, json.loads(out.getvalue())


def surface():
    keys = (
        f"JSON of {command}: {' '.join(sorted(set(key_paths(result))))}"
        for command, result in json_of_each_command()
    )
    classes = set()
    names = list(python_names(deteval, classes))
    inside = sorted(
        f"{each.__name__}: {', '.join(members(each))}" for each in classes if is_ours(each)
    )
    names.append(f"deteval.integrations.huggingface.compute_metrics{arguments(compute_metrics)}")
    names.append("deteval.integrations.huggingface.keep_labels_whole(trainer)")
    names.append("deteval.integrations.torchmetrics.MeanAveragePrecision")  # it needs torch
    return [*names, *inside, *flags(), *keys]


if __name__ == "__main__":
    print(*surface(), sep="\n")
