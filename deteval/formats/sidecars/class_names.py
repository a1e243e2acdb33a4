"""Class names: from a list in a text file, a table, or a YOLO data set's YAML."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from deteval._utils.decoding import read_text
from deteval._utils.files import extension_of
from deteval.data import Id, class_entries, parse_ids
from deteval.errors import InputError, short_repr
from deteval.formats.options import Names

_MAX_YAML_BYTES = 1 << 22
_MAX_YAML_NESTING = 50
_MAX_YAML_ALIASES = 20
_NAMES_FILE = re.compile(
    r"(.*[-_.])?(classes|class_names)\.txt|.*\.names|_darknet\.labels|data(set)?\.ya?ml", re.I
)


def read_names(source: Names) -> dict[Id, str]:
    """Each class's name by its id. Those of a list are numbered from 0."""
    if not isinstance(source, str | os.PathLike):
        return {key: entry["name"] for key, entry in class_entries(source).items()}
    path = os.fspath(source)
    if extension_of(path) in ("yaml", "yml", "json"):
        names = _names_in(path, read_yaml(path))
    else:
        names = _listed_names(path, read_text(path))
    if not names:
        raise InputError(f"{path} holds no class names.", "no-names")
    return names


def names_beside(folder: str, used: Sequence[Id]) -> str | None:
    """The file that names the classes of a folder of labels, if one clearly does."""
    for paths in name_files_near(folder):
        found = {}
        for path in paths:
            with suppress(InputError):  # a stray file does no harm
                found[path] = read_names(path)
        if found:
            path, names = next(iter(found.items()))
            agreed = all(value == names for value in found.values())
            return path if agreed and names.keys() >= set(used) else None
    return None


def name_files_near(folder: str) -> Iterator[list[str]]:
    """The files that are named like lists of classes: in the folder, then in those above."""
    in_data_set = "labels" in os.path.abspath(folder).split(os.sep)[-2:]
    for up in range(2 + in_data_set):
        place = os.path.normpath(os.path.join(folder, *[os.pardir] * up))
        with suppress(OSError):
            names = sorted(filter(_NAMES_FILE.fullmatch, os.listdir(place)))
            yield [os.path.join(place, name) for name in names if not name.startswith(".")]


def read_yaml(path: str) -> Any:
    """A YAML file, with every value as text: a class may be called `no` or `007`."""
    import yaml

    text = read_text(path).replace("\t", "    ")
    try:
        if len(text) > _MAX_YAML_BYTES:
            raise InputError(f"{path} is too large to be a list of classes.", "too-large")
        depth = aliases = 0
        for event in yaml.parse(text, yaml.BaseLoader):
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            aliases += isinstance(event, yaml.AliasEvent)
            if depth > _MAX_YAML_NESTING or aliases > _MAX_YAML_ALIASES:
                raise InputError(
                    f"{path} nests more than {_MAX_YAML_NESTING} deep or has more than "
                    f"{_MAX_YAML_ALIASES} aliases, which is past the limit.",
                    "too-deep",
                )
        return yaml.load(text, yaml.BaseLoader)
    except yaml.YAMLError as error:
        reason = " ".join(str(error).replace('in "<unicode string>", ', "at ").split())
        raise InputError(f"{path} is not valid YAML: {reason}", "malformed-yaml") from error


def _names_in(path: str, document: Any) -> dict[Id, str]:
    names = document
    if isinstance(document, Mapping):
        names = document.get("names", document.get("categories", document))
    if isinstance(names, list) and all(isinstance(value, dict) for value in names):
        names = {str(value.get("id")): value.get("name") for value in names}
    elif isinstance(names, list):
        names = dict(zip(map(str, range(len(names))), names, strict=True))
    if isinstance(names, dict) and all(isinstance(value, str) for value in names.values()):
        ids = parse_ids(list(names), padded=True)
        if names is not document or all(isinstance(value, int) for value in ids):
            return dict(zip(ids, names.values(), strict=True))
    raise InputError(
        f"{path} needs `names`: a list of class names, or a mapping from id to name.", "no-names"
    )


def _listed_names(path: str, text: str) -> dict[Id, str]:
    """One name per line, or an id and a name."""
    if "\0" in text:
        raise InputError(f"{path} is not UTF-8 text. Save the file as UTF-8.", "encoding")
    lines = [line.strip() for line in text.splitlines() if line.strip(" \t,;")]
    lines = [line for line in lines if not line.startswith("# ")]
    if lines and re.fullmatch(r"\w*(id|index|labelname)\W+\w*(name|label|class)", lines[0], re.I):
        del lines[0]
    pairs = [re.fullmatch(r'(\d+|/[mg]/\w+)(?:\s*[:,;]\s*|\s+)"?(.+?)"?', line) for line in lines]
    keys = parse_ids([pair[1] for pair in pairs if pair], padded=True)
    # "10 euro" and "20 euro" are names; ids that only a blank sets off count from 0 or 1.
    marked = all(re.match(r"\S+?\s*[:,;\t]", line) for line in lines)
    counting = keys in (list(range(len(lines))), list(range(1, len(lines) + 1)))
    if len(keys) < len(lines) or not (marked or counting):
        return dict(enumerate(lines))
    if len(set(keys)) < len(keys):
        raise InputError(f"{path} gives an id twice: {short_repr(keys)}.", "duplicate-class")
    return dict(zip(keys, (pair[2] for pair in pairs if pair), strict=True))
