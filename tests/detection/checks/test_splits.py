"""Detections of a random split are refused, and those of a cautious detector are not."""

import json

import numpy as np
import pytest

import deteval

N_IMAGES = 400


@pytest.fixture
def write(tmp_path):
    def pair(objects, detections):
        """Write (image, box) objects and (image, box, score) detections of one class."""
        annotations = [
            {"id": at, "image_id": image, "category_id": 1, "bbox": box}
            for at, (image, box) in enumerate(objects, 1)
        ]
        truth = {
            "images": [{"id": image, "width": 640, "height": 480} for image in range(N_IMAGES)],
            "categories": [{"id": 1, "name": "cat"}],
            "annotations": annotations,
        }
        rows = [
            {"image_id": image, "category_id": 1, "bbox": box, "score": score}
            for image, box, score in detections
        ]
        for name, content in (("gt.json", truth), ("dt.json", rows)):
            (tmp_path / name).write_text(json.dumps(content))
        return tmp_path / "gt.json", tmp_path / "dt.json"

    return pair


def scene(rng, most, size=lambda image: 60):
    return [
        (image, [100 * at + rng.uniform(0, 30), rng.uniform(0, 200), size(image), size(image)])
        for image in range(N_IMAGES)
        for at in range(rng.integers(1, most + 1))
    ]


def detect(rng, objects, lowest=0.3):
    return [(image, [box[0] + 0.3, *box[1:]], rng.uniform(lowest, 1)) for image, box in objects]


@pytest.mark.parametrize("share", [0.1, 0.2, 0.25])
@pytest.mark.parametrize("most", [1, 2, 5])
def test_a_random_split_is_refused_and_its_list_gives_the_score(write, share, most):
    rng = np.random.default_rng(0)
    objects, split = scene(rng, most), rng.permutation(N_IMAGES)[: int(share * N_IMAGES)].tolist()
    detections = detect(rng, [row for row in objects if row[0] in split])
    if most == 1:
        detections += [(image, [300, 300, 50, 50], rng.uniform(0, 0.1)) for image in split[::3]]
    paths = write(objects, detections)
    with pytest.raises(deteval.InputError, match=r"as on one split.*image_list"):
        deteval.evaluate(*paths)
    assert deteval.evaluate(*paths, image_list=split).mmap == 1


@pytest.mark.filterwarnings("ignore::deteval.InputWarning")
@pytest.mark.parametrize("recall", [0.1, 0.3, 0.6])
@pytest.mark.parametrize("most", [1, 2, 5])
@pytest.mark.parametrize("lowest", [0, 0.9])
def test_a_detector_that_misses_many_objects_gets_its_score(write, recall, most, lowest):
    rng = np.random.default_rng(0)
    objects = scene(rng, most)
    detections = detect(rng, [row for row in objects if rng.random() < recall], lowest)
    result = deteval.evaluate(*write(objects, detections))
    assert result.mmap == pytest.approx(len(detections) / len(objects), abs=0.011)


@pytest.mark.filterwarnings("ignore::deteval.InputWarning")
def test_a_detector_may_miss_all_images_of_small_objects(write):
    rng = np.random.default_rng(0)
    is_near = rng.random(N_IMAGES) < 0.3
    objects = scene(rng, 4, lambda image: 60 if is_near[image] else 12)
    detections = detect(rng, [row for row in objects if is_near[row[0]]])
    result = deteval.evaluate(*write(objects, detections))
    assert result.mmap == pytest.approx(len(detections) / len(objects), abs=0.011)


def test_points_among_the_objects_get_a_warning(write):
    rng = np.random.default_rng(0)
    objects = scene(rng, 1)
    points = [(image, [500, 400, 0, 0]) for image in range(N_IMAGES)]
    with pytest.warns(deteval.InputWarning, match="400 of 800 objects"):
        result = deteval.evaluate(*write(objects + points, detect(rng, objects)))
    assert result.mmap == pytest.approx(51 / 101)


def stretch_without_detections(lost, **image_fields):
    """100 images with two objects each, all found but on the images in `lost`."""
    images = [{"id": n} | {key: make(n) for key, make in image_fields.items()} for n in range(100)]
    objects = [
        {"image_id": n, "category_id": 1, "bbox": [x, 10 + n, 40, 50]}
        for n in range(100)
        for x in (10, 100)
    ]
    detections = [
        one | {"bbox": [one["bbox"][0], one["bbox"][1], 40, 49], "score": 0.1 + at / 300}
        for at, one in enumerate(objects)
        if one["image_id"] not in lost
    ]
    return {"images": images, "annotations": objects}, detections


def test_detections_that_list_their_images_have_seen_them_all():
    truth, detections = stretch_without_detections(range(50, 100))
    with pytest.raises(deteval.InputError, match="stopped early"):
        deteval.evaluate(truth, detections)
    with pytest.warns(deteval.InputWarning, match="found nothing there"):
        result = deteval.evaluate(truth, {"images": truth["images"], "annotations": detections})
    assert result.map_at(0.5) == pytest.approx(51 / 101)  # precision 1, up to recall 0.5


def test_a_detector_may_lose_sight_of_everything_for_some_frames():
    lost = range(40, 54)
    with pytest.raises(deteval.InputError, match="in a row"):
        deteval.evaluate(*stretch_without_detections(lost))
    video = stretch_without_detections(lost, video_id=lambda n: 1, frame_id=lambda n: n)
    with pytest.warns(deteval.InputWarning, match="few-images"):
        assert deteval.evaluate(*video).map_at(0.5) == pytest.approx(87 / 101)
