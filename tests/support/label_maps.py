"""Random label maps, and their counts and rims by definition."""

from collections import Counter

import numpy as np
from scipy import ndimage


def patches(rng, values, shape=(40, 50), count=9):
    """Rectangles of these values, painted over each other."""
    labels = np.full(shape, values[0])
    for value in rng.choice(values, count):
        (top, left), (height, width) = rng.integers(-8, 36, 2), rng.integers(4, 32, 2)
        labels[max(top, 0) : max(top + height, 0), max(left, 0) : max(left + width, 0)] = value
    return labels


def plain_pair_counts(truth, predicted):
    pairs = zip(truth.ravel().tolist(), predicted.ravel().tolist(), strict=True)
    return sorted(Counter(pairs).items())


def plain_rim(mask, ratio):
    depth = max(1, round(ratio * np.hypot(*mask.shape)))
    return mask & ~ndimage.minimum_filter(mask, 2 * depth + 1, mode="constant", cval=False)
