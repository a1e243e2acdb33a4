"""Warnings about suspicious input, and notes on how the input was interpreted."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from deteval._utils.arrays import BoolArray
from deteval._utils.errors import Finding, short_repr, suggest
from deteval._utils.text import pluralize
from deteval.classification._samples import Samples, check_positive


def findings_of(samples: Samples) -> Iterator[Finding]:
    """The warnings of `evaluate`. docs/classification.md lists their codes."""
    yield from check_positive(samples)
    if not samples.has_predictions:
        yield samples.unknown_threshold()
        return
    commonest = int(samples.support.argmax())
    if not samples.multi_label and samples.counts.tp.sum() <= samples.support[commonest]:
        yield Finding(
            "majority-baseline",
            f"Accuracy {samples.accuracy:.4f} is no better than always answering the commonest "
            f"class, {short_repr(samples.classes[commonest])}, which gives "
            f"{samples.support[commonest] / len(samples.truth):.4f}.",
        )


def notes_of(samples: Samples, top1: float) -> Iterator[str]:
    """The notes of `evaluate`. `top1` is the top-1 accuracy, or NaN if there is none."""
    yield from samples.notes
    if samples.positive is not None:
        yield f"The positive class is {short_repr(samples.classes[samples.positive])}."
    if samples.threshold is not None:
        logits = samples.chosen_threshold is None and samples.threshold == 0
        reason = ", since negative scores suggest logits" if logits else ""
        yield f"A score of {samples.threshold:g} or more is a positive prediction{reason}."
    elif samples.scores_ndim == 2 and not samples.multi_label:
        if samples.score_range[0] < 0 or samples.score_range[1] > 1:
            advice = "For ROC and AP of the probabilities behind logits, use {}."
            yield "Scores were ranked as given. " + suggest(advice, softmax=True)
        if samples.predictions is None and not np.isnan(top1) and top1 != samples.accuracy:
            yield (
                "top1 and accuracy differ because best scores tie: a prediction is the first of "
                "the tied classes, while top-k ranks the last of them first, as scikit-learn does."
            )
    if (absent := samples.support == 0).any():
        yield f"Absent from the labels, and left out of the means: {_listed(samples, absent)}."
    if not samples.has_predictions:
        return
    counts = samples.counts
    if (unused := ~absent & (counts.tp + counts.fp == 0)).any():
        yield f"Never predicted, so precision counts as 0 in the means: {_listed(samples, unused)}."


def _listed(samples: Samples, selected: BoolArray) -> str:
    labels = [samples.classes[index] for index in np.flatnonzero(selected)]
    return f"{pluralize(len(labels), 'class', 'classes')}, {short_repr(labels)}"
