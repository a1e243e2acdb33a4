"""Where a command's results go: the terminal, `--json` and other files."""

from __future__ import annotations

import argparse
import json
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import chain
from typing import Any

from deteval._utils.archives import archive_of
from deteval._utils.files import csv_text, write_text
from deteval.cli.terminal import print_lines
from deteval.errors import InputError


def add_json_option(parser: argparse.ArgumentParser | argparse._ArgumentGroup) -> None:
    parser.add_argument(
        "--json", metavar="FILE", help="write the result as JSON; with -, print only that"
    )


def protect_inputs(inputs: Iterable[str | None], outputs: Iterable[str | None]) -> None:
    """Refuse, before any work, an output that would replace an input or another output."""
    targets = [path for path in outputs if path]
    if len({os.path.realpath(path) for path in targets}) < len(targets):
        raise InputError(f"Two outputs go to the same place: {', '.join(targets)}.")
    if not (existing := list(filter(os.path.exists, targets))):
        return
    reached = chain.from_iterable(map(_reached_from, filter(None, inputs)))
    sources = list(filter(os.path.exists, reached))
    for target in existing:
        if any(_is_part_of(target, source) for source in sources):
            raise InputError(
                f"{target} is an input, and would be overwritten. Choose another name."
            )


def paths_in(
    folder: str, flag: str, names: Iterable[str], extension: str, inputs: Iterable[str | None]
) -> dict[str, str]:
    """Where each named output goes, in the folder that `flag` gave."""
    if os.path.exists(folder) and not os.path.isdir(folder):
        raise InputError(f"{flag} needs a folder, and {folder} is a file.")
    paths = {name: os.path.join(folder, f"{name}.{extension}") for name in names}
    protect_inputs(inputs, paths.values())
    return paths


def _reached_from(source: str) -> Iterator[str]:
    """The source, and the files and folders that are read along with it."""
    yield archive_of(source) or source
    if os.path.isdir(source):
        from deteval.formats.sidecars.class_names import name_files_near

        yield from chain.from_iterable(name_files_near(source))
    elif source.lower().endswith((".yaml", ".yml")):
        from deteval.formats.sidecars.class_names import read_yaml
        from deteval.formats.yolo.dataset import find_split

        for name in ("val", "test", "train"):
            with suppress(InputError):  # it may be there for its names alone
                if isinstance(document := read_yaml(source), dict):
                    split = find_split(source, document, name)
                    yield from (*split.lists, *split.label_folders)


def _is_part_of(target: str, source: str) -> bool:
    """Whether a file is the source itself or, in a folder, one of the files that fill it."""
    if not os.path.isdir(source) or os.path.isdir(target):
        return os.path.samefile(target, source)
    folder = os.path.dirname(os.path.realpath(target))
    if not (folder + os.sep).startswith(os.path.join(os.path.realpath(source), "")):
        return False
    kinds = [os.path.splitext(name)[1].lower() for name in os.listdir(folder)]
    own = os.path.splitext(target)[1].lower()
    return kinds.count(own) > 1 or len(kinds) == 1


def emit(target: str, text: str) -> None:
    """Write to a file or, for "-", to standard output."""
    if target == "-":
        print_lines(*text.removesuffix("\n").replace("\r\n", "\n").removesuffix("\r").split("\n"))
    else:
        write_text(target, text)


def emit_csv(target: str, rows: list[dict[str, Any]]) -> None:
    """Write records as a table, whose header is their keys."""
    emit(target, csv_text(list(rows[0]) if rows else [], [list(row.values()) for row in rows]))


def write_output(
    json_target: str | None, to_dict: Callable[[], dict[str, Any]], lines: Iterable[str]
) -> None:
    """Write the JSON if it is wanted, and print the lines unless the JSON takes their place."""
    if json_target:
        emit(json_target, _json_text(to_dict()) + "\n")
    if json_target != "-" and (text := list(lines)):
        print_lines(*text)


def _json_text(value: Any, indent: str = "") -> str:
    """Indented JSON, with each list of plain values on one line: a matrix may have millions."""
    inner = indent + "  "
    if isinstance(value, dict) and value:
        items = (f"{json.dumps(str(key))}: {_json_text(v, inner)}" for key, v in value.items())
        return f"{{\n{inner}" + f",\n{inner}".join(items) + f"\n{indent}}}"
    if isinstance(value, list) and value and isinstance(value[0], dict | list):
        items = (_json_text(item, inner) for item in value)
        return f"[\n{inner}" + f",\n{inner}".join(items) + f"\n{indent}]"
    return json.dumps(value, allow_nan=False)
