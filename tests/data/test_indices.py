"""The loops over columns of indices, each beside NumPy."""

import numpy as np
import pytest

from deteval import GroundTruth
from deteval._data.id_tables import Images, encode_integers, look_up
from deteval._io.box_sample import rows_in

RNG = np.random.default_rng(0)
COLUMNS = {
    "empty": np.empty(0, np.int64),
    "ascending runs": np.repeat(np.arange(3000), 3),
    "few": RNG.integers(-2, 3, 500),
    "many": RNG.integers(-(2**63), 2**63 - 1, 20_000).repeat(2)[RNG.permutation(40_000)],
    "equal low bits": RNG.integers(0, 5000, 9000) << 40,
}


@pytest.mark.parametrize("name", COLUMNS)
def test_encoding(name):
    distinct, codes = encode_integers(COLUMNS[name])
    expected = np.unique(COLUMNS[name], return_inverse=True)
    assert (distinct.tolist(), codes.tolist()) == (expected[0].tolist(), expected[1].tolist())


@pytest.mark.parametrize("name", COLUMNS)
def test_counting_and_choosing_rows_by_image(name):
    ids = COLUMNS[name]
    truth = GroundTruth.from_arrays(ids, np.zeros_like(ids), np.ones((len(ids), 4)))
    assert truth._per_image.tolist() == np.unique(ids, return_counts=True)[1].tolist()
    images = np.arange(0, len(truth.images), 3)
    assert rows_in(truth, images).tolist() == np.flatnonzero(truth.image % 3 == 0).tolist()


def test_looking_up():
    table = np.array([5, -1, 7], np.int32)
    assert look_up(table, np.array([2, 0, -1, 1])).tolist() == [7, 5, 7, -1]
    with pytest.raises(IndexError):
        look_up(table, np.array([3]))


def test_positions_of_numbers():
    images = Images.of([9, -4, 2])
    assert images.number_positions(np.array([-5, -4, 2, 3, 9, 10])).tolist() == [
        -1,
        0,
        1,
        -1,
        2,
        -1,
    ]
    assert [Images.of(ids).numbers for ids in ([], [1, "a"], [1, 2**63])] == [None] * 3
