"""argparse, with short errors and with lists of numbers that may stand before the paths."""

from __future__ import annotations

import argparse
import re
from functools import partial
from typing import Any, NoReturn

from deteval.cli.terminal import printable

BAD_INPUT = 2
# With a width given, argparse does not import shutil, and with it three compressors, to find one.
_HELP = partial(argparse.RawDescriptionHelpFormatter, width=88)
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", re.I)
_SCORE_CUT = re.compile(r"--(conf|(min-)?score|threshold)")


class Parser(argparse.ArgumentParser):
    def __init__(self, **keywords: Any) -> None:
        # Abbreviations are off: a new flag would make an old script's short form ambiguous.
        super().__init__(formatter_class=_HELP, allow_abbrev=False, **keywords)

    def error(self, message: str) -> NoReturn:
        lists = "|".join(self._number_lists())
        if lists and re.match(f"argument ({lists}): invalid", message):
            message += ". Give each number by itself, with a decimal point and spaces between"
        self.exit(BAD_INPUT, f"error: {printable(message)}. See '{self.prog} --help'.\n")

    def parse_command(self, words: list[str]) -> argparse.Namespace:
        arguments, unknown = self.parse_known_args(self._with_lists_last(words))
        if unknown:
            self.error(f"unrecognized arguments: {' '.join(unknown)}{self._hint(unknown[0])}")
        return arguments

    def _number_lists(self) -> list[str]:
        numeric = (each for each in self._actions if each.type in (int, float))
        return [flag for each in numeric if each.nargs == "+" for flag in each.option_strings]

    def _with_lists_last(self, words: list[str]) -> list[str]:
        """Where it stands, `--iou 0.5` would take the paths after it for more thresholds."""
        flags, moving = self._number_lists(), False
        kept: list[str] = []
        moved: list[str] = []
        for word, following in zip(words, [*words[1:], ""], strict=False):
            starts = word in flags and _NUMBER.fullmatch(following)
            moving = bool(starts or (moving and _NUMBER.fullmatch(word)))
            (moved if moving else kept).append(word)
        return words if "--" in words else kept + moved

    def _hint(self, word: str) -> str:
        from difflib import get_close_matches

        flags = [flag for each in self._actions for flag in each.option_strings]
        if _SCORE_CUT.match(word) and "--rule" in flags:
            own = [flag for flag in flags if flag.endswith("score")]
            return f" (for a cut on scores, pass {' or '.join([*own, '--rule score_floor=S'])})"
        close = get_close_matches(word.partition("=")[0], flags, 1, 0.75)
        return f" (the nearest flag is {close[0]})" if close else ""
