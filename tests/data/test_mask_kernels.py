"""The kernels for masks, against pycocotools and against NumPy on whole bitmaps."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from pycocotools import mask as codec
from support.fuzz_targets import plain_runs
from support.masks import assert_like_bitmaps, plain_box, undrawn_masks

import deteval
from deteval._data.shapes.masks import Masks, encode_bitmap
from deteval._data.shapes.polygons import Polygons
from deteval._detection.matching.pairs import find_pairs
from deteval._utils.arrays import offsets_of

pytestmark = [
    pytest.mark.filterwarnings("ignore::deteval.InputWarning"),
    pytest.mark.filterwarnings("ignore:__array__ implementation"),  # in pycocotools' decode
]


def awkward_ring(rng, height, width):
    """A ring that may cross itself, leave the image, repeat a point or sit on rounding's edges."""
    count, size = rng.integers(3, 12), np.array([width, height])
    points = rng.uniform(-0.3, 1.3, (count, 2)) * size
    kind = rng.integers(7)
    if kind == 0:  # convex
        angles = np.sort(rng.uniform(0, 2 * np.pi, count))
        points = points[0] + np.c_[np.cos(angles), np.sin(angles)] * size / 2
    elif kind == 1:  # level and upright edges
        points = np.c_[points[:, 0].repeat(2), np.roll(points[:, 1].repeat(2), 1)]
    elif kind == 2:  # a sliver
        points[:, 0] = points[0, 0] + rng.uniform(-1, 1, count)
    elif kind == 3:
        points[0, rng.integers(2)] = rng.choice([-3000, 3000])
    elif kind == 4:
        points = points[rng.integers(count, size=count)]
    steps = rng.choice([1, 2, 5, 10, 1000])
    return ((points * steps).round() / steps).ravel().tolist()


def awkward_outlines(rng, count, height, width):
    counts = rng.choice([1, 1, 2, 4], count)
    return [[awkward_ring(rng, height, width) for _ in range(n_rings)] for n_rings in counts]


def as_masks(outlines, height, width):
    rings = Polygons.from_user([ring for outline in outlines for ring in outline])
    polygons = replace(rings, row_offsets=offsets_of(np.array(list(map(len, outlines)))))
    return undrawn_masks(polygons, [[height, width]] * len(outlines))


def drawn_by_pycocotools(outline, height, width):
    return codec.decode(codec.merge(codec.frPyObjects(outline, height, width)))


@pytest.mark.parametrize("seed", range(30))
def test_awkward_polygons_have_the_pixels_of_pycocotools(seed):
    rng = np.random.default_rng(seed)
    height, width = rng.choice([1, 2, 17, 60, 90], 2).tolist()
    outlines = awkward_outlines(rng, 25, height, width)
    bitmaps = [drawn_by_pycocotools(outline, height, width) for outline in outlines]
    masks = as_masks(outlines, height, width)
    assert_like_bitmaps(masks, bitmaps)
    assert_like_bitmaps(masks.encoded(), bitmaps)
    for row, bitmap in enumerate(bitmaps):
        assert masks.counts(row) == codec.encode(bitmap)["counts"].decode()


def test_a_mask_of_the_greatest_size():
    height, width = 65537, 65535  # 2**32 - 1 pixels
    corner = [width - 30, height - 20, width + 5, height - 20, width + 5, height + 5]
    masks = as_masks([[[*corner, width - 30, height + 5]]], height, width)
    assert masks.bounds().tolist() == [[width - 30, height - 20, 30, 20]]
    assert masks.shared_areas([0], masks.encoded(), [0]).tolist() == [600]


@pytest.mark.parametrize("seed", range(10))
def test_texts_with_long_repeats_and_faults(seed):
    """Runs of one byte are measured four columns at a time, if they are whole columns."""
    rng = np.random.default_rng(seed)
    for _ in range(100):
        height, runs = int(rng.integers(1, 12)), [int(rng.integers(30))]
        for _ in range(rng.integers(1, 4)):
            length = int(rng.integers(height + 1))
            runs += [length, height - length + int(rng.choice([0, 0, 1, 40]))] * rng.integers(1, 30)
        runs[-1] += -sum(runs) % height
        runs += [height] * rng.integers(2)
        size = [height, sum(runs) // height]
        mask = Masks.from_user([{"size": size, "counts": runs}])
        assert_like_bitmaps(mask, [np.repeat(np.arange(len(runs)) % 2, runs).reshape(size[::-1]).T])

        text = bytearray(mask.counts(0).encode())
        text[rng.integers(len(text))] = rng.integers(40, 120)
        changed = plain_runs(text)
        is_valid = changed is not None and sum(changed) == sum(runs)
        assert (Masks.from_user([{"size": size, "counts": bytes(text)}]).areas() >= 0) == is_valid


@pytest.mark.parametrize("height", [8, 40, 6000, 6001, 20000])
def test_smooth_outlines_that_meet_the_edges_or_vanish(height):
    rng = np.random.default_rng(height)
    for _ in range(60):
        start = rng.choice([0, height // 2, height], (2, 1))
        speeds = rng.integers(-2, 3, (2, 40)).cumsum(axis=1) + rng.choice([0, 0, height // 5])
        top, bottom = np.sort(start + speeds.cumsum(axis=1) - rng.integers(20), axis=0)
        bitmap = (top <= np.arange(height)[:, None]) & (np.arange(height)[:, None] < bottom)
        rle = codec.encode(np.asfortranarray(bitmap, np.uint8))
        mask = Masks.from_user([rle])
        assert mask.areas().tolist() == [bitmap.sum()]
        assert mask.bounds().tolist() == [plain_box(bitmap)]


@pytest.mark.parametrize("shape", [(1, 1), (1, 40), (40, 1), (33, 70), (0, 3), (3, 0)])
@pytest.mark.parametrize("share", [0, 0.02, 0.5, 0.98, 1])
def test_bitmaps_are_encoded_as_pycocotools_encodes_them(shape, share):
    inside = np.random.default_rng(0).random(shape) < share
    expected = codec.encode(np.asfortranarray(inside, np.uint8))
    strided = inside.repeat(2, axis=1)[:, ::2]
    odd_booleans = (inside * np.uint8(255)).view(bool)  # as Pillow gives them
    typed = [inside.astype(kind) for kind in (np.uint8, np.int64, np.float32)]
    for bitmap in (
        inside,
        np.asfortranarray(inside),
        strided,
        odd_booleans,
        *typed,
        255 * typed[0],
    ):
        assert encode_bitmap(bitmap) == expected


@pytest.mark.parametrize("threshold", [0.01, 0.3, 0.6])
def test_no_pair_is_lost_by_the_limits_on_boxes_and_areas(threshold):
    """Each image has one object and one detection, so they match if they overlap enough."""
    rng, size = np.random.default_rng(0), (12, 15)
    objects, detected = (awkward_outlines(rng, 400, *size) for _ in range(2))
    crowd = rng.random(400) < 0.2
    first, second = (
        [codec.encode(drawn_by_pycocotools(outline, *size)) for outline in side]
        for side in (detected, objects)
    )
    expected = codec.iou(first, second, crowd.tolist()).diagonal()
    records = [{"id": row + 1, "image_id": row, "category_id": 1} for row in range(400)]
    truth = {
        "images": [{"id": row, "height": size[0], "width": size[1]} for row in range(400)],
        "categories": [{"id": 1, "name": "a"}],
        "annotations": [
            record | {"segmentation": outline, "iscrowd": int(flag), "area": 1}
            for record, outline, flag in zip(records, objects, crowd, strict=True)
        ],
    }
    detections = [
        record | {"segmentation": rle, "score": 0.5}
        for record, rle in zip(records, first, strict=True)
    ]
    table = deteval.evaluate(truth, detections, iou_type="segm", iou=threshold).matches
    pairs = find_pairs(table.truth, table.detections, table.ranked, table.protocol, threshold)
    overlaps = np.zeros(400)
    overlaps[table.truth.image[pairs.object]] = pairs.overlap
    assert overlaps.tolist() == np.where(expected >= threshold, expected, 0).tolist()


def test_polygons_are_stored_and_joined_as_text():
    outlines = awkward_outlines(np.random.default_rng(0), 6, 20, 30)
    bitmaps = [drawn_by_pycocotools(outline, 20, 30) for outline in outlines]
    masks = as_masks(outlines, 20, 30)
    assert list(masks.to_state()) == ["text", "starts", "stops", "sizes"]
    for copy in (Masks.from_state(masks.to_state()), pickle.loads(pickle.dumps(masks))):
        assert copy.polygons is None
        assert_like_bitmaps(copy, bitmaps)
    joined = Masks.concatenate([masks.take(np.array([4, 1])), Masks.from_user(bitmaps[:1])])
    assert_like_bitmaps(joined, [bitmaps[4], bitmaps[1], bitmaps[0]])
