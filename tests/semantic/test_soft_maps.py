"""Probabilities and blurred masks are refused, and score as binary masks with a threshold."""

import numpy as np
import pytest

from deteval import InputError, semantic

ROWS = np.arange(40)[:, None].repeat(40, axis=1)
TRUE, PREDICTED = ROWS < 20, ROWS < 10
MIOU = (10 / 20 + 20 / 30) / 2


def soft(mask, spread):
    noise = np.random.default_rng(0).integers(0, spread, mask.shape)
    return np.where(mask, 255 - noise, noise)


def with_a_grey_row(mask):
    return np.where(ROWS == 0, 200, mask * 255)


STYLES = {
    "ones": lambda mask: mask * 1,
    "white": lambda mask: mask * 255,
    "grey row": with_a_grey_row,
    "compressed": lambda mask: soft(mask, 6),
    "soft": lambda mask: soft(mask, 28),
}
BINARY = {"ones", "white"}


@pytest.mark.parametrize(
    ("true", "predicted"), [(a, b) for a in STYLES for b in STYLES if not {a, b} <= BINARY]
)
def test_the_advice_for_soft_maps_gives_the_right_number(folders, cli, true, predicted):
    maps = STYLES[true](TRUE), STYLES[predicted](PREDICTED)
    paths = folders(*({"a.png": values.astype(np.uint8)} for values in maps))
    run = cli("semantic", *paths)
    assert (run.status, "--threshold 128" in run.err) == (2, True)
    run = cli("semantic", *paths, "--threshold", 128, "--strict", "--json", "-")
    assert run.json["metrics"]["mIoU"] == pytest.approx(MIOU)


def test_a_threshold_keeps_names_and_ignored_pixels():
    result = semantic.evaluate(
        [[0, 0, 1, 1, 255]], [[3, 99, 100, 255, 0]], threshold=100, names=["sky", "bird"]
    )
    assert (result.classes, result.metrics["mIoU"]) == (("sky", "bird"), 1)


def test_a_threshold_is_refused_for_several_classes():
    with pytest.raises(InputError, match="is for binary masks"):
        semantic.evaluate([[0, 1, 2, 255]], [[0, 1, 2, 2]], threshold=128)


def test_many_classes_with_ignored_pixels_are_no_soft_map():
    labels = np.arange(1600).reshape(40, 40) % 182
    truth = np.where(ROWS < 25, 255, labels)
    assert semantic.evaluate(truth, labels, strict=True).metrics["mIoU"] == 1
