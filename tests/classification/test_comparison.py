import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from deteval import InputError
from deteval.classification import compare, roc_curve

LABELS = [1, 1, 1, 1, 0, 0, 0, 0]
SURE_OF_HALF = [9, 8, 1, 0, 5, 4, 3, 2]  # ROC: (0, 0.5), (1, 0.5), (1, 1)
STEADY = [6, 5, 4, 3, 9, 8, 1, 0]  # ROC: (0.5, 0), (0.5, 1), (1, 1)


def test_curves_that_cross():
    found = compare(LABELS, SURE_OF_HALF, STEADY)
    assert found.verdict == "cross"
    assert found.crossings == ((0.5, 0.5, 0.5, "b"),)
    assert (found.at_high_specificity, found.at_high_sensitivity) == ("a", "b")


def test_a_crossing_inside_a_tie():
    found = compare([1, 1, 1, 0, 0], [9, 1, 1, 5, 5], [0] * 5)  # the diagonal meets TPR 1/3
    (crossing,) = found.crossings
    assert crossing[:3] == pytest.approx((1 / 3, 2 / 3, 3 / 5))


def test_equal_and_enclosing_curves():
    assert compare(LABELS, STEADY, np.exp(STEADY)).verdict == "equal"
    found = compare(LABELS, STEADY, LABELS)
    assert (found.verdict, found.crossings) == ("b_encloses_a", ())
    assert (found.at_high_specificity, found.at_high_sensitivity) == ("b", "b")


def test_one_lucky_sample_does_not_win_the_end_of_the_curve():
    labels = [1] * 50 + [0] * 50
    lucky, good = [9] + [1] * 99, [5] * 50 + [9] + [1] * 49
    assert compare(labels, lucky, good).at_high_specificity == "b"
    assert compare(labels, lucky, good, high=1).at_high_specificity == "a"


@pytest.mark.slow
@given(st.lists(st.tuples(st.booleans(), st.integers(0, 4), st.integers(0, 4)), max_size=12))
def test_the_verdict_is_that_of_the_roc_curves_heights(rows):
    labels, a, b = zip(*rows, (True, 2, 2), (False, 2, 2), strict=True)
    grid = np.linspace(1e-6, 1 - 1e-6, 2000)
    gap = np.subtract(*(np.interp(grid, *roc_curve(labels, scores)[:2]) for scores in (a, b)))
    verdicts = ["equal", "a_encloses_b", "b_encloses_a", "cross"]
    expected = verdicts[int(gap.max() > 1e-9) + 2 * int(gap.min() < -1e-9)]
    assert compare(labels, a, b).verdict == expected


def test_labels_of_one_class_are_refused():
    with pytest.raises(InputError, match="positives and negatives"):
        compare([1, 1], [0.1, 0.2], [0.2, 0.1])
