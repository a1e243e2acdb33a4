"""Decide what each label means: a class, ignored, or the object of a binary mask."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Integral
from typing import Any, Literal

from deteval._io.options import checked_class_map
from deteval._io.sidecars.class_names import read_names
from deteval._utils.errors import InputError, Log, short_repr, suggest
from deteval._utils.params import check_count
from deteval._utils.text import pluralize
from deteval.classification._samples import MAX_MATRIX_CLASSES

Ignore = int | Sequence[int] | Literal["auto"] | None
# The number of pixels by true and predicted label. A prediction of None is no class.
Pixels = Counter[tuple[int, int | None]]

WHITE = 255  # the usual label of ignored pixels, and of the object in a binary mask
MID_GREY = 128
_GREY_LEVELS = range(3, 10)  # how many classes are saved as evenly spaced greys
_VOID_NAME = re.compile(r"void|ignore.*|unlabell?ed", re.IGNORECASE)


@dataclass(frozen=True)
class LabelRules:
    """The user's options about labels. Rules that are equal count pixels alike."""

    names: dict[int, int | str] | None
    ignored: frozenset[int]  # true labels, before any are lowered
    reduce_zero_label: bool
    ignore_is_stated: bool = field(compare=False)
    predicted_labels: dict[int, int] = field(default_factory=dict)  # the user's renumbering

    @classmethod
    def parse(cls, names: Any, ignore: Any, reduce_zero_label: bool) -> LabelRules:
        classes = _class_names(names)
        if isinstance(ignore, str) and ignore == "auto":
            default = () if _reaches_white(classes or {}, bool(reduce_zero_label)) else (WHITE,)
            return cls(classes, frozenset(default), bool(reduce_zero_label), False)
        is_list = isinstance(ignore, list | tuple | set | range)
        labels = ignore if is_list else [] if ignore is None else [ignore]
        if not all(isinstance(label, Integral) for label in labels):
            raise InputError(
                f"ignore must be a whole number, a list of them or None: got {short_repr(ignore)}."
            )
        return cls(classes, frozenset(map(int, labels)), bool(reduce_zero_label), True)

    def is_ignored(self, true_label: int) -> bool:
        return true_label in self.ignored or (self.reduce_zero_label and true_label == 0)

    def is_listed(self, label: int) -> bool:
        """Whether a label, numbered as the predictions are, is in the range of the classes."""
        return label >= 0 if self.names is None else label in self.names

    def is_class(self, predicted: int) -> bool:
        return self.is_listed(predicted) and predicted not in self._ignored_classes

    def may_be_predicted(self, predicted: int) -> bool:
        """Whether a predicted label has a meaning, even if that is "no class"."""
        is_object = predicted in (1, WHITE) and self._object_label is not None
        return self.is_listed(predicted) or predicted in self.ignored or is_object

    @cached_property
    def valid_labels(self) -> tuple[frozenset[int], frozenset[int]]:
        """The usual true and predicted labels that need no check. Others may be valid too."""
        classes = self.names or range(WHITE + 1)
        truth = frozenset(label + self.reduce_zero_label for label in classes) | self.ignored
        return truth, frozenset(filter(self.is_class, classes))

    @cached_property
    def _ignored_classes(self) -> frozenset[int]:
        """The ignored labels, numbered as the predictions are."""
        if not self.reduce_zero_label:
            return self.ignored
        return frozenset(label - 1 for label in self.ignored) | (self.ignored & {WHITE})

    @cached_property
    def _object_label(self) -> int | None:
        """The class of the object if the maps are binary masks. None if the options forbid that."""
        if self.reduce_zero_label or (self.ignore_is_stated and self.ignored & {0, 1, WHITE}):
            return None
        if self.names is None:
            return WHITE
        return max(self.names) if set(self.names) in ({0, 1}, {0, WHITE}) else None

    def out_of_range(self, name: str, label: int, *, in_loop: bool) -> InputError:
        known = "0 or more" if self.names is None else f"among {short_repr(list(self.names))}"
        may_be_grey = not in_loop and len(self.names or ()) == 2
        return InputError(
            f"{name} has the label {label}, which is not {known}. "
            + suggest("Check {}, {} and {}.", "names", "ignore", "reduce_zero_label")
            + (suggest(" For grey levels, give {}.", "threshold") if may_be_grey else ""),
            "label-out-of-range",
        )

    def for_grey_classes(self, by_label: Pixels, log: Log) -> LabelRules:
        """Make 255 a class if the truth has evenly spaced greys up to it, as 0, 128 and 255."""
        if self.ignore_is_stated or (self.names and WHITE not in self.names):
            return self
        levels = sorted({truth for truth, _ in by_label})
        if len(levels) not in _GREY_LEVELS:
            return self
        step = WHITE / (len(levels) - 1)
        if levels[-1] != WHITE or any(abs(n - at * step) > 2 for at, n in enumerate(levels)):
            return self
        log.notes.append(f"The true labels are evenly spaced greys, {levels}, so 255 is a class.")
        return replace(self, ignored=frozenset(), ignore_is_stated=True)

    def by_class(self, by_label: Pixels, log: Log, *, in_loop: bool) -> Pixels:
        """Turn the counts of the labels as they are stored into those of the scored classes."""
        truth, predicted = {pair[0] for pair in by_label}, {pair[1] for pair in by_label}
        true_aliases, predicted_aliases = self._binary_aliases(truth, predicted, log, in_loop)
        true_classes = {
            label: label - self.reduce_zero_label for label in truth if not self.is_ignored(label)
        } | true_aliases
        predicted_classes = {
            label: label for label in predicted if label is not None and self.is_class(label)
        } | predicted_aliases
        pixels: Pixels = Counter()
        for (true_label, predicted_label), count in by_label.items():
            if true_label in true_classes:
                pair = true_classes[true_label], predicted_classes.get(predicted_label)
                pixels[pair] = pixels.get(pair, 0) + count
        if n_ignored := by_label.total() - pixels.total():
            log.notes.append(f"Left out for their true label: {pluralize(n_ignored, 'pixel')}.")
        return pixels

    def _binary_aliases(
        self, truth: set[int], predicted: set[int | None], log: Log, in_loop: bool
    ) -> tuple[dict[int, int], dict[int | None, int]]:
        """For binary masks, map the true and the predicted labels of the object to its class."""
        truth = truth - (self.ignored - {0, WHITE})
        # A stored state of version 1 lacks the predictions of ignored pixels.
        object_label = None if None in predicted else self._object_label
        if truth == {0, WHITE} and object_label is not None:
            log.notes.append("The truth has only 0 and 255, so 255 and 1 were read as the object.")
            if others := sorted(predicted - {0, 1, WHITE} - self.ignored):  # type: ignore[type-var]
                log.warn(
                    "binary-masks",
                    f"The truth has only 0 and 255, but the predictions have {short_repr(others)}. "
                    + threshold_advice(others[-1] or 0, in_loop=in_loop)
                    + suggest(" If 255 marks the pixels to leave out, pass {}.", ignore=WHITE),
                )
            return {WHITE: object_label}, {1: object_label, WHITE: object_label}
        if truth == {0, WHITE} and WHITE in self.ignored:
            log.warn(
                "binary-masks",
                "The truth has only 0 and 255, and 255 was ignored, so only class 0 was scored.",
                tolerated=True,
            )
        if object_label is None or not truth <= {0, 1, WHITE}:
            return {}, {}
        has_three_classes = WHITE in truth and WHITE not in self.ignored
        if WHITE in predicted and predicted <= {0, WHITE} and not has_three_classes:
            log.notes.append("The predictions have only 0 and 255, so 255 was read as the object.")
            return {}, {WHITE: 1 if 1 in truth else object_label}
        return {}, {1: WHITE} if self.names and object_label == WHITE else {}


def threshold_advice(highest: int, *, in_loop: bool) -> str:
    """Say how to score soft maps, whose predictions run up to `highest`."""
    start = "To score one object against the background, "
    # If no prediction reaches the middle, their scale is unknown, and so is a fitting level.
    if in_loop or 1 < highest < MID_GREY:
        return start + "apply a threshold."
    return start + suggest("pass {}.", threshold=MID_GREY if highest <= WHITE else 2**15)


def renumbering(dt_class_map: Any) -> dict[int, int]:
    """Check a user's table from predicted labels to true ones."""
    table = checked_class_map(dt_class_map, "dt_class_map") or {}
    if not all(re.fullmatch(r"-?[0-9]+", str(label)) for pair in table.items() for label in pair):
        problem = f" must map whole numbers to whole numbers: got {short_repr(table)}."
        raise InputError(suggest("{}", "dt_class_map") + problem)
    return {int(old): int(new) for old, new in table.items()}


def _reaches_white(names: Mapping[int, int | str], reduce_zero_label: bool) -> bool:
    """Tell whether the classes run up to the true label 255, which is then one of them.

    A table that jumps to 255, or a list that is padded up to "void", only names the ignored label.
    """
    last = WHITE - reduce_zero_label
    is_named = last - 1 in names and last in names and not _VOID_NAME.fullmatch(str(names[last]))
    return is_named or last + 1 in names


def _class_names(names: Any) -> dict[int, int | str] | None:
    if names is None:
        return None
    if isinstance(names, Integral):
        require_few(count := check_count(names, "names"))
        return {label: label for label in range(count)}
    is_stored = isinstance(names, Mapping) and all(key == name for key, name in names.items())
    by_label: Any = dict(names) if is_stored else read_names(names)
    if not by_label or not all(isinstance(label, int) for label in by_label):
        raise InputError(f"Names need whole numbers for their labels: got {short_repr(by_label)}.")
    return by_label


def require_few(n_classes: int) -> None:
    if n_classes > MAX_MATRIX_CLASSES:
        raise InputError(
            f"There are {n_classes:,} classes, past the limit of {MAX_MATRIX_CLASSES:,}. Check "
            "that the pixels are classes, and not instances.",
            "too-large",
        )
