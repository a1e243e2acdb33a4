"""Reads a settings file, and fills in what a command line leaves out.

The keys and their types derive from the scoring flags, so a new flag is a key as well.
"""

from __future__ import annotations

import argparse
import os
import tomllib
from collections.abc import Mapping, Sequence
from typing import Any, get_args, get_origin, get_type_hints

from deteval._analysis.requirements.requirement import nearest_of, parse_requirements, wrong_type
from deteval._io.options import OPTIONS, ReadKeywords, SourceOptions
from deteval._models.names import is_model_name
from deteval._utils.choices import ProtocolName
from deteval._utils.decoding import read_text
from deteval._utils.errors import Hint, InputError, option_wording, short_repr
from deteval._utils.files import is_pipe, is_saved_result
from deteval.cli.options import add_scoring_options, scoring_keywords
from deteval.cli.parser import Parser
from deteval.cli.resampling import resampling_keywords
from deteval.cli.terminal import as_flag, print_message

_PATHS = ("gt", "slices", *(name for name, option in OPTIONS.items() if option.path))
_REPEATED_FLAGS = {"rules": "rule", "area_ranges": "area_range"}  # each use gives one entry
_TYPES: dict[Any, tuple[tuple[type, ...], str]] = {
    int: ((int,), "a whole number"),
    float: ((int, float), "a number"),
}
_FEWEST_PATHS = {"compare": 3, "audit": 1}  # with the ground truth; other commands need two


def parse_with_settings(
    command: str, parser: Parser, words: list[str], default_file: str | None
) -> argparse.Namespace:
    """Parse a command line, and take what it does not state from the settings file."""
    positionals = [action for action in parser._actions if not action.option_strings]
    required = [action for action in positionals if action.required]
    for action in required:  # whether a path is missing depends on the settings
        action.required = False
    first = parser.parse_command(words)
    for action in required:
        action.required = True
    if command == "tradeoff" and not any(map(is_model_name, _paths(positionals, first))):
        return parser.parse_command(words)  # a table's figures are final
    path = None if first.no_config else first.config or default_file
    settings = None if path is None else read_settings(path, is_named=bool(first.config))
    if settings is None:
        return parser.parse_command(words)
    used = []
    if "gt" in settings and _lacks_truth(command, positionals, first, settings):
        words, used = [settings["gt"], *words], ["gt"]
    arguments = parser.parse_command(words)
    actions = {action.dest: action for action in parser._actions}
    for key, value in _for_inputs(settings, _paths(positionals, arguments), arguments).items():
        if _fill_in(arguments, key, value, actions.get(_REPEATED_FLAGS.get(key, key))):
            used.append(key)
    print_message("note", f"Read the settings in {path}, and used {', '.join(used) or 'none'}.")

    def as_flag_or_key(hint: Hint) -> str:
        is_from_file = hint.option in used and hint.value is None
        return as_flag(hint) + (f" ({hint.option} in {path})" if is_from_file else "")

    option_wording.set(as_flag_or_key)  # until the command ends
    return arguments


def read_settings(path: str, *, is_named: bool = True) -> dict[str, Any] | None:
    """Return the checked settings, as the values of flags. A pyproject.toml may have none."""
    text = read_text(path)
    try:
        document = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        advice = " Write paths with forward slashes." if "\\" in text else ""
        raise InputError(f"{path} is not valid TOML: {error}.{advice}") from None
    tools = document.get("tool")
    if isinstance(tools, dict) and isinstance(tools.get("deteval"), dict):
        document = tools["deteval"]
    elif os.path.basename(path) == "pyproject.toml":
        if is_named:
            raise InputError(f"{path} has no table [tool.deteval]. Put the settings under one.")
        return None
    flags, folder = flags_by_key(), "" if is_pipe(path) else os.path.dirname(path)
    try:
        settings = {key: _checked(key, value, flags) for key, value in document.items()}
    except InputError as error:
        raise InputError(f"{path}: " + error.message, error.code) from None
    for key in _PATHS:
        if isinstance(settings.get(key), str):
            settings[key] = os.path.join(folder, os.path.expanduser(settings[key]))
    return settings


def flags_by_key() -> dict[str, argparse.Action]:
    """Return a flag for each key. Those of the keywords of `evaluate` are the real ones."""
    parser = Parser()
    add_scoring_options(parser)
    keywords = scoring_keywords(parser.parse_args([]))
    actions = {action.dest: action for action in parser._actions}
    flags = {key: actions[_REPEATED_FLAGS.get(key, key)] for key in (*keywords, *_REPEATED_FLAGS)}
    others = ("gt", "slices", "group_by", "require")
    flags["sequences"] = argparse.Action([], "sequences", nargs="+")
    return {key: argparse.Action([], key) for key in others} | flags


def _checked(key: str, value: Any, flags: Mapping[str, argparse.Action]) -> Any:
    """Check one setting, and return it as its flag would hold it."""
    if key not in flags:
        raise InputError(f"There is no key {short_repr(key)}. {nearest_of(key, flags)}")
    flag, option = flags[key], OPTIONS.get(key)
    if key == "require":
        parse_requirements(value)
        return value
    if key in _REPEATED_FLAGS or (option and option.flag_type is dict):
        return _checked_table(key, value)
    if flag.nargs == 0:
        if not isinstance(value, bool):
            raise wrong_type(key, "true or false", value)
        return value
    if option and option.path and _can_stand_for_file(key, value):
        return value
    if flag.nargs != "+":
        return _checked_word(key, value, flag)
    if not (values := value if isinstance(value, list) else [value]) and key != "accept":
        raise wrong_type(key, "left out, or hold at least one value", value)
    return [_checked_word(key, one, flag) for one in values]


def _checked_word(key: str, value: Any, flag: argparse.Action) -> Any:
    """Check a single value against the type and the choices of its flag."""
    types, expected = _TYPES.get(flag.type, ((str,), "text in quotes"))
    if key in OPTIONS and OPTIONS[key].selects:  # a class or a split may be a number
        types = (str, int)
    if type(value) not in types or value == "":
        raise wrong_type(key, expected + (", or a list of such" if flag.nargs else ""), value)
    word = flag.type(value) if flag.choices and callable(flag.type) else value
    if flag.choices and word not in flag.choices:
        raise wrong_type(key, f"one of {', '.join(flag.choices)}", value)
    return word


def _checked_table(key: str, table: Any) -> Any:
    if not isinstance(table, dict):
        raise wrong_type(key, "a table, such as { name = value }", table)
    if key == "rules":
        return table
    for name, value in table.items():
        if key == "area_ranges":
            types = list(map(type, value)) if isinstance(value, list) else []
            if len(types) != 2 or not {int, float}.issuperset(types):
                raise wrong_type(f"{key}.{name}", "two numbers, such as [0, 256]", value)
        elif type(value) not in (str, int):
            raise wrong_type(f"{key}.{name}", "one name or id", value)
    return [[name, *ends] for name, ends in table.items()] if key == "area_ranges" else table


def _can_stand_for_file(key: str, value: Any) -> bool:
    """Whether the value is a list or a table, and `evaluate` takes such in place of this file."""
    origins: list[Any] = [get_origin(one) for one in get_args(get_type_hints(ReadKeywords)[key])]
    containers = tuple(origin for origin in origins if origin in (Sequence, Mapping))
    return isinstance(value, containers) and not isinstance(value, str)


def _paths(positionals: list[argparse.Action], arguments: argparse.Namespace) -> list[str]:
    values = (getattr(arguments, action.dest) for action in positionals)
    return [path for one in values if one for path in (one if isinstance(one, list) else [one])]


def _lacks_truth(
    command: str,
    positionals: list[argparse.Action],
    arguments: argparse.Namespace,
    settings: Mapping[str, Any],
) -> bool:
    """Whether the paths on the command line are detections alone."""
    if not (paths := _paths(positionals, arguments)) or is_model_name(paths[0]):
        return True
    if os.path.realpath(paths[0]) == os.path.realpath(settings["gt"]):
        return False
    if is_saved_result(paths[0]):  # its classes are renamed already, so B needs the original ones
        is_pair = command == "compare" and len(paths) == 2
        return is_pair and "class_map" in settings and not is_saved_result(paths[1])
    if len(paths) < _FEWEST_PATHS.get(command, 2):
        return True
    has_room = len(paths) < len(positionals) or positionals[-1].nargs in ("+", "*")
    return has_room and _has_detections(paths[0])


def _has_detections(path: str) -> bool:
    """Whether a file or folder holds a model's output. A pipe is not read, as that uses it up."""
    from deteval._data import Detections
    from deteval._io.files.identify import holds_detections, open_source
    from deteval._io.read import read_either

    if is_pipe(path):
        return False
    options = SourceOptions("dt")
    try:
        source = open_source(path, options._replace(role="gt"))
        is_scored = holds_detections(source, options)
        if is_scored is None:
            return isinstance(read_either(source, options, None), Detections)
    except InputError:  # the command reports it, in the place where the user put the path
        return False
    return is_scored


def _for_inputs(
    settings: Mapping[str, Any], paths: list[str], arguments: argparse.Namespace
) -> dict[str, Any]:
    """Leave out the keys on how to read files where saved results stand for those files."""
    gt, *models = paths
    models += filter(None, [getattr(arguments, "baseline", None)])
    is_gt_saved = is_saved_result(gt)
    are_models_saved = all(map(is_saved_result, models or [gt]))

    def applies(key: str) -> bool:
        if key not in OPTIONS or key in ("images", "classes"):
            return key != "gt"
        if key.startswith("dt_"):
            return not are_models_saved
        return not is_gt_saved or not (are_models_saved or key.startswith(("gt_", "split")))

    return {key: value for key, value in settings.items() if applies(key)}


def _fill_in(
    arguments: argparse.Namespace, key: str, value: Any, flag: argparse.Action | None
) -> bool:
    """Set an argument that no flag has set. Returns whether the setting is used."""
    name = _REPEATED_FLAGS.get(key, key)
    if name not in arguments:
        return False
    if key == "protocol" and _is_of_another_task(value, flag, arguments):
        return False
    current = getattr(arguments, name)
    if key == "accept":  # a refusal's advice adds one code
        value = [*value, *(current or ())]
    elif key == "rules":  # each rule is a setting of its own, and some have a flag besides
        flags = vars(arguments) | {"iou_thresholds": arguments.iou}
        flags["area_ranges"] = arguments.area_range
        value = [*(item for item in value.items() if flags.get(item[0]) is None), *(current or ())]
    elif (current is not None and current is not False) or (
        key == "group_by" and _wants_no_intervals(arguments)
    ):
        return False
    setattr(arguments, name, value)
    return True


def _is_of_another_task(
    protocol: str, flag: argparse.Action | None, arguments: argparse.Namespace
) -> bool:
    """Whether the protocol is one of detection and the command tracks, or the reverse."""
    if flag and flag.choices:
        return protocol.lower() not in flag.choices
    if "sequences" in arguments or protocol.lower() in get_args(ProtocolName):
        return False
    from deteval._api.trackers import is_for_trackers_only

    return is_for_trackers_only(protocol)


def _wants_no_intervals(arguments: argparse.Namespace) -> bool:
    """Whether intervals are optional and were not asked for. A setting alone must not ask."""
    return not getattr(arguments, "interval", True) and not resampling_keywords(arguments)
