"""Labels and predictions that code the same two classes differently."""

from itertools import permutations

import pytest

from deteval import InputError, classification

pytestmark = pytest.mark.filterwarnings("ignore::deteval.InputWarning")

TRUTH = [0, 0, 0, 0, 0, 1, 1, 1]
PREDICTED = [0, 0, 0, 1, 1, 1, 1, 0]  # 5 are right; 2 true positives, 2 false, and 1 missed


def coded(pair, values):
    return [pair[value] for value in values]


@pytest.mark.parametrize(
    ("ours", "theirs"), list(permutations([(0, 1), ("False", "True"), ("no", "yes")], 2))
)
def test_answers_are_translated(ours, theirs):
    metrics = classification.evaluate(coded(ours, TRUTH), coded(theirs, PREDICTED)).metrics
    assert (metrics["accuracy"], metrics["precision"]) == (5 / 8, 2 / 4)


@pytest.mark.parametrize(("ours", "theirs"), list(permutations([(0, 1), (-1, 1), (1, 2)], 2)))
@pytest.mark.parametrize("scores", [None, PREDICTED])
def test_different_numberings_are_refused(ours, theirs, scores):
    with pytest.raises(InputError, match="predictions"):
        classification.evaluate(coded(ours, TRUTH), coded(theirs, PREDICTED), scores)


def test_the_refusal_gives_both_readings_and_listed_classes_are_obeyed():
    outliers = coded((1, -1), PREDICTED)
    with pytest.raises(InputError, match=r"\(3 of 8 are then right\), or 1 for -1 and 0 for 1 \(5"):
        classification.evaluate(TRUTH, outliers)
    result = classification.evaluate(TRUTH, outliers, classes=[-1, 0, 1])
    assert result.metrics["accuracy"] == 1 / 8


@pytest.mark.parametrize(("ours", "theirs"), list(permutations([(0, 1), (-1, 1), (0, 255)], 2)))
def test_two_samples_are_enough_for_a_numbering_that_skips_a_number(ours, theirs):
    with pytest.raises(InputError, match="nothing says which is which"):
        classification.evaluate(list(ours), list(theirs))


def test_a_few_samples_that_may_be_of_three_classes_are_scored_with_a_warning():
    result = classification.evaluate([0, 1, 1], [1, 1, 2])
    assert result.metrics["accuracy"] == 1 / 3
    assert "label-offset" in [finding.code for finding in result.warnings]
