"""The text of --help and --help-all: the examples first, and then the flags."""

from __future__ import annotations

import argparse
import textwrap
from collections.abc import Iterable, Iterator, Sequence

_WIDTH = 80
_FLAG_WIDTH = 24  # of the column of flags; a longer flag has a line to itself
_FORMS: dict[object, str] = {0: "", "?": "[{}]", "+": "{}...", "*": "[{}...]"}  # by `nargs`


def command_help(parser: argparse.ArgumentParser, usual: Sequence[str] | None) -> Iterator[str]:
    """Describe a command with its `usual` flags or, for None, with all of them in their groups."""
    paths = [action for action in parser._actions if not action.option_strings]
    flags = [action for action in parser._actions if action.option_strings]
    needed = [*paths, *(flag for flag in flags if flag.required)]
    yield from _wrapped(parser.description or "")
    yield from ("", parser.epilog or "", "")
    yield f"usage: {parser.prog} {' '.join(map(typed, needed))} [flags]"
    yield from _described(paths)
    if usual is not None:
        by_name = {name: flag for flag in flags for name in flag.option_strings}
        yield from ("", "usual flags:", *_described(by_name[name] for name in usual))
        yield from ("", f"'{parser.prog} --help-all' lists all {len(flags)} flags.")
        return
    for group in parser._action_groups:
        if members := [action for action in group._group_actions if action.option_strings]:
            yield from ("", f"{group.title}:", *_wrapped(group.description or "", "  "))
            yield from _described(members)


def typed(action: argparse.Action) -> str:
    """Show how a flag or a path is typed, such as ``--iou T...`` or ``[DT]``."""
    value = action.metavar or "|".join(action.choices or [action.dest.upper()])
    value = value if isinstance(value, str) else " ".join(value)
    words = [*action.option_strings[:1], _FORMS.get(action.nargs, "{}").format(value)]
    return " ".join(words).strip()


def _described(actions: Iterable[argparse.Action]) -> Iterator[str]:
    for action in actions:
        names = [*action.option_strings[1:], typed(action)]
        start = f"  {', '.join(names) if action.option_strings else action.metavar}"
        first, *rest = _wrapped(action.help or "", " " * _FLAG_WIDTH)
        if len(start) + 2 <= _FLAG_WIDTH:
            yield from (start + first[len(start) :], *rest)
        else:
            yield from (start, first, *rest)


def _wrapped(text: str, indent: str = "") -> list[str]:
    return textwrap.wrap(
        text, _WIDTH, initial_indent=indent, subsequent_indent=indent, break_on_hyphens=False
    )
