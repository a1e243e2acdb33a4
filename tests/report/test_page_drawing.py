"""What the page draws on a picture, in each geometry."""

import io

import numpy as np
import pytest
from PIL import Image

import deteval

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::deteval.InputWarning")]
in_both = pytest.mark.parametrize("browser_name", ["chromium", "firefox"])
GROUND = (40, 90, 60)
ZOOM = 10  # from the image's 200 pixels to the page's 2,000 units


@pytest.fixture
def draw(report_on, tmp_path):
    """Open one image of 200 by 100 pixels, with these objects and detections."""
    Image.new("RGB", (200, 100), GROUND).save(tmp_path / "a.png")

    def opened(objects, detections, iou_type="bbox", **selection):
        where = {"image_id": 1, "category_id": 1}
        truth = {
            "images": [{"id": 1, "file_name": "a.png", "width": 200, "height": 100}],
            "categories": [{"id": 1, "name": "cat"}, {"id": 2, "name": "dog"}],
            "annotations": [where | {"id": at} | row for at, row in enumerate(objects, 1)],
        }
        found = [where | {"score": 0.89} | row for row in detections]
        result = deteval.evaluate(truth, found, iou_type=iou_type)
        return report_on(result, images=tmp_path, score=0.5).select(image="a.png", **selection)

    return opened


def colour_at(tab, x, y):
    frame = tab.page.locator("#stage .blank").bounding_box()
    screen = Image.open(io.BytesIO(tab.page.screenshot())).convert("RGB")
    return screen.getpixel(
        (frame["x"] + frame["width"] * x / 200, frame["y"] + frame["height"] * y / 100)
    )


def is_bare(colour):
    return np.abs(np.subtract(colour, GROUND)).max() < 8


def extent(tab, selector):
    script = "(path) => { const b = path.getBBox(); return [b.x, b.y, b.width, b.height]; }"
    return tab.page.eval_on_selector(f"#stage {selector}", script)


@in_both
def test_boxes(draw):
    tab = draw(
        [{"bbox": [20, 20, 40, 40]}], [{"bbox": [20, 20, 40, 10]}, {"bbox": [100, 0, 100, 100]}]
    )
    assert extent(tab, ".miss .line") == [20 * ZOOM, 20 * ZOOM, 40 * ZOOM, 40 * ZOOM]
    said = tab.text("#marks")
    assert (
        "False alarm: localisation the right class, placed too loosely; IoU 0.250, needs 0.5"
        in said
    )
    assert "Miss: loosely placed detected as cat 0.89; IoU 0.250, needs 0.5" in said
    assert is_bare(colour_at(tab, 150, 50))  # a large false alarm leaves the picture as it is


@in_both
def test_a_caption_at_the_edge_is_whole(draw):
    tab = draw([{"bbox": [20, 20, 40, 40]}], [{"bbox": [197, 0, 3, 3]}])
    for frame in ("#stage", ".card svg"):
        outer = tab.page.locator(frame).first.bounding_box()
        caption = tab.page.locator(f"{frame} .caption.alarm text").first
        inner = caption.bounding_box()
        assert caption.text_content() == "cat 0.89"
        assert inner["x"] + inner["width"] <= outer["x"] + outer["width"]
        assert inner["y"] >= outer["y"] - 1


def test_the_label_under_a_wrong_class_shows_when_that_class_is_chosen(draw):
    box = {"bbox": [20, 20, 40, 40]}
    tab = draw([box], [box | {"category_id": 2}], class_="dog")
    assert (
        sorted(tab.texts(".card .caption"))
        == sorted(tab.texts("#stage .caption"))
        == ["cat", "dog 0.89"]
    )


@in_both
def test_masks_keep_their_holes(draw):
    from pycocotools import mask as codec

    ring = np.zeros((100, 200), np.uint8, order="F")
    ring[20:60, 30:70], ring[30:50, 40:60] = 1, 0
    rle = codec.encode(ring)
    triangle = {"segmentation": [[100, 10, 140, 10, 100, 90]], "area": 1600}
    tab = draw([triangle], [{"segmentation": rle | {"counts": rle["counts"].decode()}}], "segm")
    tab.click("#show-captions")
    assert extent(tab, ".alarm .line") == [30, 20, 40, 40]
    bare = [is_bare(colour_at(tab, *at)) for at in ((35, 40), (50, 40), (108, 30), (135, 80))]
    assert bare == [False, True, False, True]


@in_both
def test_skeletons_leave_out_absent_points(draw):
    points = np.c_[np.linspace(100, 180, 17), np.linspace(20, 80, 17), np.full(17, 2)]
    found = points + np.array([6, 0, 0])
    found[:5] = 0
    label = {"keypoints": points.ravel().tolist(), "bbox": [100, 20, 80, 60], "area": 4800}
    tab = draw([label], [{"keypoints": found.ravel().tolist()}], "keypoints")
    assert extent(tab, ".detections .extent")[:2] == pytest.approx(found[5, :2] * ZOOM, abs=1)
    paths = tab.page.eval_on_selector_all(
        "#stage .line.points", "(all) => all.map((p) => p.getAttribute('d'))"
    )
    assert sorted(path.count("M") for path in paths) == [12, 17]
    assert tab.page.get_attribute("#stage .objects .line:not(.extent)", "d").count("M") == 19
    assert "OKS 0." in tab.text("#marks")
    assert "IoU" not in tab.text("#viewer") + tab.text(".toolbar") + tab.text("#summary")


@in_both
def test_rotated_outlines(draw):
    diamond = [100, 10, 140, 50, 100, 90, 60, 50]
    tab = draw([{"segmentation": [diamond]}], [{"segmentation": [[0, 0, 9, 0, 9, 9, 0, 9]]}], "obb")
    corners = tab.page.get_attribute("#stage .miss .line", "d")[1:-1].split(",")
    assert list(map(int, corners)) == [value * ZOOM for value in diamond]
    assert is_bare(colour_at(tab, 100, 50))
