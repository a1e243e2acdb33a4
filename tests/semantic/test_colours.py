"""Masks that show each class in a colour."""

import re

import numpy as np
import pytest

PALETTE = np.array([[0, 0, 0], [0, 128, 0], [128, 0, 0], [224, 224, 192]], np.uint8)
TRUTH, PREDICTED = np.array([[0, 0, 1], [1, 2, 2]]), np.array([[0, 1, 1], [1, 2, 2]])


def test_the_same_colours_on_both_sides_are_classes(folders, cli):
    black = PALETTE[0 * TRUTH]
    sides = ({"a.png": black, "b.png": PALETTE[labels]} for labels in (TRUTH, PREDICTED))
    report = cli("semantic", *folders(*sides), "--json", "-").json
    assert report["metrics"]["mIoU"] == pytest.approx((7 / 8 + 2 / 3 + 1) / 3)
    assert [row["name"] for row in report["classes"]] == ["#000000", "#008000", "#800000"]


def test_a_colour_that_is_never_predicted_may_be_void_or_a_class(folders, cli):
    paths = folders({"a.png": PALETTE[[[0, 3, 1], [1, 2, 2]]]}, {"a.png": PALETTE[PREDICTED]})
    offers = re.search(
        r"--ignore their numbers: (\d+)\..* it (\w+)", cli("semantic", *paths).err
    ).groups()
    runs = [cli("semantic", *paths, "--ignore", label, "--json", "-") for label in offers]
    assert [run.json["metrics"]["mIoU"] for run in runs] == pytest.approx([1, (2 + 2 / 3) / 4])


@pytest.mark.parametrize(
    ("predicted", "flags", "reason"),
    [
        (PALETTE[PREDICTED][..., ::-1].copy(), [], "the truth lacks ['#000080']"),
        (PREDICTED.astype(np.uint8), [], "the truth lacks"),
        (PALETTE[PREDICTED], ["--names", 3], "which number each class has"),
    ],
)
def test_colours_that_leave_the_classes_open_are_refused(folders, cli, predicted, flags, reason):
    run = cli("semantic", *folders({"a.png": PALETTE[TRUTH]}, {"a.png": predicted}), *flags)
    assert (run.status, reason in run.err) == (2, True)


def test_a_photograph_is_no_mask(folders, cli):
    photograph = {"a.png": np.random.default_rng(0).integers(0, 256, (20, 20, 3), np.uint8)}
    assert "too many colours" in cli("semantic", *folders(photograph, photograph)).err


def test_white_is_the_colour_of_the_label_255(folders, cli):
    truth = PALETTE[TRUTH]
    truth[0, 1] = 255
    paths = folders({"a.png": truth}, {"a.png": PALETTE[PREDICTED]})
    assert cli("semantic", *paths, "--ignore", 255, "--json", "-").json["metrics"]["mIoU"] == 1
