"""argparse, with short errors, and with lists of numbers or codes that may precede the paths."""

from __future__ import annotations

import argparse
import os
import re
from functools import partial
from typing import Any, NoReturn

from deteval._utils.text import printable

BAD_INPUT = 2
HELP_FLAGS = frozenset({"-h", "--help", "--help-all"})
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", re.I)
_CODE = re.compile(r"[a-z]+(-[a-z]+)+")
_SCORE_FLAG = re.compile(r"--(conf|(min-)?score|threshold)")


class Parser(argparse.ArgumentParser):
    def __init__(self, **keywords: Any) -> None:
        # Abbreviations are off: a new flag would make an old script's short form ambiguous.
        # help.py writes the help. Without a usage line and a width, argparse would work them out.
        formatter = partial(argparse.HelpFormatter, width=80)
        super().__init__(
            allow_abbrev=False, add_help=False, usage="", formatter_class=formatter, **keywords
        )

    def error(self, message: str) -> NoReturn:
        lists = "|".join(self._number_lists())
        if lists and re.match(f"argument ({lists}): invalid", message):
            message += ". Give each number by itself, with a decimal point and spaces between"
        self.exit(BAD_INPUT, f"error: {printable(message)}. See '{self.prog} --help'.\n")

    def parse_command(self, words: list[str]) -> argparse.Namespace:
        # Otherwise an optional path would be given up at the first flag between the paths.
        is_mixed = "--" not in words and any(action.nargs == "?" for action in self._actions)
        parse = self.parse_known_intermixed_args if is_mixed else self.parse_known_args
        arguments, unknown = parse(self._with_lists_last(words))
        if unknown:
            self.error(f"unrecognized arguments: {' '.join(unknown)}{self._hint(unknown[0])}")
        return arguments

    def _number_lists(self) -> list[str]:
        numeric = (action for action in self._actions if action.type in (int, float))
        return [flag for action in numeric if action.nargs == "+" for flag in action.option_strings]

    def _with_lists_last(self, words: list[str]) -> list[str]:
        """Move lists to the end, or `--iou 0.5` would take the paths after it for thresholds."""
        items = dict.fromkeys(self._number_lists(), _NUMBER) | {"--accept": _CODE}
        item = None  # the pattern of the list that is being read
        kept: list[str] = []
        moved: list[str] = []
        for word, following in zip(words, [*words[1:], ""], strict=False):
            if word in items and items[word].fullmatch(following):
                item = items[word]
            elif item and (not item.fullmatch(word) or (item is _CODE and os.path.exists(word))):
                item = None
            (moved if item else kept).append(word)
        return words if "--" in words else kept + moved

    def _hint(self, word: str) -> str:
        from difflib import get_close_matches

        flags = [flag for action in self._actions for flag in action.option_strings]
        if _SCORE_FLAG.match(word) and "--score" in flags:
            return " (for a threshold on scores, pass --score)"
        close = get_close_matches(word.partition("=")[0], [*flags, *HELP_FLAGS], 1, 0.75)
        return f" (the nearest flag is {close[0]})" if close else ""
