"""What the files settle beyond doubt is not asked, and what they leave open is."""

import json

import numpy as np
import pytest
from PIL import Image

import deteval

pytestmark = pytest.mark.filterwarnings("ignore::deteval.InputWarning")


def text_files(folder, start, boxes):
    folder.mkdir()
    for image, box in enumerate(boxes):
        (folder / f"{image}.txt").write_text(" ".join(map(str, [start, *box])))
    return folder


@pytest.mark.parametrize("name", ["images", "JPEGImages", "imgs"])
def test_sizes_come_from_the_pictures_beside_the_labels(tmp_path, name):
    (tmp_path / name).mkdir()
    Image.new("RGB", (200, 100)).save(tmp_path / name / "0.jpg")
    labels = text_files(tmp_path / "labels", 0, [(0.8, 0.8, 0.2, 0.2)])
    (dt := tmp_path / "dt.csv").write_text("image,class,score,x1,y1,x2,y2\n0,0,0.9,140,70,180,90")
    assert deteval.evaluate(labels, dt).mmap == pytest.approx(1)


@pytest.mark.parametrize("size", [500, 1000])
def test_stated_sizes_rule_out_a_layout_that_leaves_the_images(tmp_path, size):
    boxes = [(70 + n, 5 - n // 2, 499 - n, 470 + n * 7 % 30) for n in range(10)]
    rows = [",".join(map(str, [n, "cat", size, size, *box])) for n, box in enumerate(boxes)]
    gt, dt = tmp_path / "gt.csv", text_files(tmp_path / "dt", "cat 0.9", boxes)
    gt.write_text("\n".join(["image,class,image_width,image_height,x1,y1,x2,y2", *rows]))
    if size == 500:
        assert deteval.evaluate(gt, dt).mmap == pytest.approx(1)
    else:
        with pytest.raises(deteval.InputError, match="may be xyxy"):
            deteval.evaluate(gt, dt)


def test_large_boxes_are_settled_by_a_close_fit_and_class_names_are_asked_at_once(tmp_path):
    boxes = [(80 + n, 100 - n, 490 - n, 470 + n) for n in range(20)]
    rows = [",".join(map(str, [n, "cat", *box])) for n, box in enumerate(boxes)]
    gt, dt = tmp_path / "gt.csv", text_files(tmp_path / "dt", "0 0.9", boxes)
    gt.write_text("\n".join(["image,class,x1,y1,x2,y2", *rows]))
    with pytest.raises(deteval.InputError, match="dt_names"):
        deteval.evaluate(gt, dt)
    assert deteval.evaluate(gt, dt, dt_names=["cat"]).mmap == pytest.approx(1)


def test_many_large_boxes_that_are_never_inverted_are_corners(tmp_path):
    random = np.random.default_rng(0)
    boxes = np.hstack([random.integers(0, 250, (600, 2)), random.integers(150, 500, (600, 2))])
    boxes = boxes[np.all(boxes[:, 2:] > boxes[:, :2], axis=1)]
    truth = deteval.read(text_files(tmp_path / "gt", "bird", boxes))
    assert truth.boxes[:, 2:].sum() == (boxes[:, 2:] - boxes[:, :2]).sum()


def test_sizes_of_large_objects_with_some_thumbnails_stay_in_doubt(tmp_path):
    random = np.random.default_rng(0)
    boxes = np.hstack([random.integers(0, 200, (600, 2)), random.integers(200, 300, (600, 2))])
    boxes[::30] //= 5
    with pytest.raises(deteval.InputError, match="may be xyxy"):
        deteval.read(text_files(tmp_path / "gt", "bird", boxes))


def test_nested_json_is_not_asked_for_a_header(tmp_path):
    frames = [{"num": 1, "annotations": [{"x": 5, "y": 5, "width": 9, "height": 9}]}]
    path = tmp_path / "gt.json"
    path.write_text(json.dumps([{"frames": frames, "class": "video", "filename": "v"}]))
    with pytest.raises(deteval.InputError, match="one flat record for each box"):
        deteval.read(path)
