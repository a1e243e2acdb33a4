"""Class names: from a list in a text file, a table, or a YOLO data set's YAML."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from deteval._data import Id, class_entries, parse_ids
from deteval._io.options import Names
from deteval._io.tables.header import column_key, split_line
from deteval._utils.decoding import parse_json, read_text
from deteval._utils.errors import InputError, Log, short_repr
from deteval._utils.files import extension_of, list_folder

Pairs = list[tuple[str, str]]  # of an id and a name, as they are written

_ID_HEADER = re.compile(r"(class|category|label|cat|cls)?(id|index|idx|number|no)|labelname|mid")
_NAME_HEADER = re.compile(
    r"(class|category|label|display)?names?|class(es)?|labels?|categor(y|ies)"
)
_ID = re.compile(r"\d+(\.0)?|/[mg]/\w+")
_NAMES_KEYS = ("names", "categories", "id2label", "detection_categories")
_MAX_YAML_BYTES = 1 << 22
_MAX_YAML_NESTING = 50
_MAX_YAML_ALIASES = 20
_NAMES_FILE = re.compile(
    r"((.*[-_.])?(classes|class_names)\.txt|.*\.names|_darknet\.labels|data(set)?\.ya?ml)(\.gz)?",
    re.IGNORECASE,
)


def read_names(source: Names) -> dict[Id, str]:
    """Return each class's name by its id. Those of a list are numbered from 0."""
    if not isinstance(source, str | os.PathLike):
        return {key: entry["name"] for key, entry in class_entries(source).items()}
    path = os.fspath(source)
    if (syntax := _syntax_of(path)) == "json":
        names = _names_in(path, parse_json(read_text(path), path))
    elif syntax in ("yaml", "yml"):
        names = _names_in(path, read_yaml(path))
    else:
        names = _listed_names(path, read_text(path))
    if not names:
        raise InputError(f"{path} holds no class names.", "no-names")
    return names


def _syntax_of(path: str) -> str:
    """Return the extension or, where there is none, as for a pipe, the one that the text shows."""
    if "." in os.path.basename(path):
        return extension_of(path)
    text = read_text(path)
    if re.match(r'\s*[\[{]\s*["{]', text):
        return "json"
    return "yaml" if re.search(r"^(names|nc) *:", text, re.M) else "txt"


def starts_with_header(path: str, names: Mapping[Id, str]) -> bool:
    """Whether the first name in a file, such as "name" or "classes", may be its header instead."""
    is_like_header = _NAME_HEADER.fullmatch(column_key(names.get(0, "")))
    return bool(is_like_header) and _syntax_of(path) in ("txt", "csv", "names")


def names_beside(folder: str, used: Sequence[Id], log: Log) -> str | None:
    """Find the file that names the classes of a folder of labels, if one clearly does."""
    for paths in name_files_near(folder):
        lists = {}
        for path in paths:
            try:
                lists[path] = read_names(path)
            except InputError as error:  # a stray file is skipped, but not a list in UTF-16
                if error.code == "encoding":
                    raise
        if lists:
            path, names = next(iter(lists.items()))
            agreed = all(value == names for value in lists.values())
            if agreed and names.keys() >= set(used):
                return path
            why = f"it lacks the ids {short_repr(sorted(set(used) - names.keys(), key=str))}"
            why = why if agreed else "another list beside it has other names"
            log.notes.append(f"The class names in {path} were not used: {why}.")
            return None
    return None


def name_files_near(folder: str) -> Iterator[list[str]]:
    """Yield the files that are named like lists of classes: in the folder, then in those above."""
    in_data_set = "labels" in os.path.abspath(folder).split(os.sep)[-2:]
    for up in range(2 + in_data_set):
        place = os.path.normpath(os.path.join(folder, *[os.pardir] * up))
        with suppress(InputError):
            names = filter(_NAMES_FILE.fullmatch, list_folder(place).files)
            yield [os.path.join(place, name) for name in names]
        if os.path.isfile(place):  # a zip file, which brings its own names or none
            return


def read_yaml(path: str) -> Any:
    """Read a YAML file, with every value as text: a class may be called `no` or `007`."""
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
        names = next((document[key] for key in _NAMES_KEYS if key in document), document)
        count = str(document.get("nc"))
        if (names is document or not names) and count.isdecimal() and len(count) < 7:
            return {index: str(index) for index in range(int(count))}
    if isinstance(names, list) and all(isinstance(value, dict) for value in names):
        names = {str(value.get("id")): value.get("name") for value in names}
    elif isinstance(names, list):
        names = dict(zip(map(str, range(len(names))), names, strict=True))
    if isinstance(names, dict) and all(type(value) in (str, int) for value in names.values()):
        ids = parse_ids(list(names), padded=True)
        if names is not document or all(isinstance(value, int) for value in ids):
            return dict(zip(ids, map(str, names.values()), strict=True))
    raise InputError(
        f"{path} needs `names` or `id2label`: a list of class names, or a mapping from id to name.",
        "no-names",
    )


def _listed_names(path: str, text: str) -> dict[Id, str]:
    """Parse one name per line, or a table of ids and names."""
    lines = [line.strip() if "\t" not in line else line for line in text.splitlines()]
    lines = [line for line in lines if line.strip(' \t,;"') and not re.match('# |```|"?sep=', line)]
    pairs = _table_of_names(lines)
    if pairs is None:
        names = (line.strip().rstrip(",;") for line in lines)
        return dict(enumerate(re.sub(r'^"(.*)"$', r"\1", name) for name in names))
    keys = parse_ids([key for key, _ in pairs], padded=True)
    if len(set(keys)) < len(keys):
        raise InputError(f"{path} gives an id twice: {short_repr(keys)}.", "duplicate-class")
    return dict(zip(keys, (name for _, name in pairs), strict=True))


def _table_of_names(lines: list[str]) -> Pairs | None:
    """Each line's id and name, if the lines have both."""
    for separator in ",;\t:| ":
        if not all(separator in line for line in lines[-2:]):
            continue
        rows = [split_line(line, separator) for line in lines]
        for at, header in enumerate(rows[:5]):  # it may stand under a title
            if (pairs := _under_header(header, rows[at + 1 :], separator)) is not None:
                return pairs
        if (pairs := _without_header(rows, separator)) is not None:
            return pairs
    return None


def _under_header(header: list[str], body: list[list[str]], separator: str) -> Pairs | None:
    keys = list(map(column_key, header))
    ids = [n for n, key in enumerate(keys) if _ID_HEADER.fullmatch(key)]
    names = [n for n, key in enumerate(keys) if _NAME_HEADER.fullmatch(key)]
    # Without a column of ids, an index from pandas, or else the order, numbers the names.
    ids = ids or [n for n, key in enumerate(keys[:1]) if not key or "unnamed" in key]
    names = [n for n in names if n not in ids[:1]] or [1] * (keys == ["", "0"])
    if not names or len(header) < 2:
        return None
    if separator == " ":  # the last column may hold blanks
        last = len(header) - 1
        body = [[*cells[:last], " ".join(cells[last:])] for cells in body]
    if any(len(cells) <= max(ids + names) for cells in body):
        return None
    if ids:
        return [(cells[ids[0]], cells[names[-1]]) for cells in body]
    return None if separator == " " else [(str(n), row[names[-1]]) for n, row in enumerate(body)]


def _without_header(rows: list[list[str]], separator: str) -> Pairs | None:
    """Parse rows in which the id stands first or last, and the rest is the name."""
    rows = [list(filter(None, row)) for row in rows]
    if any(len(row) < 2 for row in rows):
        return None
    for place, rest in ((0, slice(1, None)), (-1, slice(-1))):
        keys = [row[place] for row in rows]
        if all(map(_ID.fullmatch, keys)) and (separator != " " or _count_up(keys, place)):
            joint = ", " if separator == "," else separator
            return [(row[place], joint.join(row[rest])) for row in rows]
    return None


def _count_up(keys: list[str], place: int) -> bool:
    """Whether words set off by a blank are ids, and not parts of names such as "10 euro"."""
    numbers = parse_ids(keys, padded=True)
    counts = numbers in (list(range(len(keys))), list(range(1, len(keys) + 1)))
    return place == 0 and (counts or keys[0].startswith("/"))
