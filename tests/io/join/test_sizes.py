"""Sizes that disagree, and the options that take boxes back to their images."""

import pytest
from support.inputs import codes

import deteval

pytestmark = pytest.mark.filterwarnings("ignore::deteval.InputWarning")
IMAGE = {"id": 1, "file_name": "a.png", "width": 200, "height": 100}
RECORD = {"image_id": 1, "category_id": 0, "bbox": [20, 40, 60, 20]}
TRUTH = {"images": [IMAGE], "annotations": [RECORD]}


@pytest.mark.parametrize(
    ("box", "options"),
    [
        ([40, 160, 120, 80], {"dt_input_size": 400}),
        ([40, 120, 120, 60], {"dt_input_size": (400, 300), "dt_resize": "stretch"}),
        ([40, 180, 120, 40], {"dt_input_size": 400, "dt_resize": "letterbox"}),
        (
            [0.1, 0.45, 0.3, 0.1],
            {"dt_input_size": 400, "dt_resize": "letterbox", "dt_coordinates": "normalised"},
        ),
        ([40, 80, 120, 40], {"dt_input_size": 400, "dt_resize": "pad"}),
        ([80, 160, 240, 80], {"dt_input_size": 400, "dt_resize": "short-side"}),
        ([60, 120, 180, 60], {"dt_input_size": (400, 600), "dt_resize": "short-side"}),
        ([10, 40, 30, 20], {"dt_coordinates": "percent"}),
        ([400, 100, 600, 400], {"dt_coordinates": "thousandths", "dt_box_format": "yxyx"}),
        ([40, 20, 20, 60], {"dt_box_format": "yxhw"}),
    ],
)  # fmt: skip
def test_boxes_come_back_to_the_image(box, options):
    result = deteval.evaluate(TRUTH, [RECORD | {"bbox": box, "score": 1}], strict=True, **options)
    assert result.matches.detections.boxes[0] == pytest.approx(RECORD["bbox"])
    assert result.metrics["APm"] == pytest.approx(1)


@pytest.mark.parametrize(
    "options",
    [{"dt_resize": "pad"}, {"dt_input_size": 0}, {"dt_input_size": 9, "dt_resize": "crop"}],
)
def test_a_bad_input_size(options):
    with pytest.raises(deteval.InputError, match="dt_"):
        deteval.evaluate(TRUTH, [RECORD | {"score": 1}], **options)


@pytest.mark.parametrize(
    ("stated", "picture"), [((100, 200), (200, 100)), ((200, 100), (100, 200))]
)
def test_the_size_that_the_boxes_support_is_used(files, stated, picture):
    files({"images/a.png": picture, "dt/a.txt": "0 0.25 0.5 0.3 0.2 0.9"})
    truth = TRUTH | {"images": [IMAGE | dict(zip(("width", "height"), stated, strict=True))]}
    result = deteval.evaluate(truth, "dt", images="images", dt_format="yolo")
    assert (result.mmap, codes(result)) == (pytest.approx(1), ["size-mismatch"])


@pytest.mark.parametrize(("name", "given"), [("9", "10"), ("frame_009", "frame_010")])
def test_an_offset_of_the_images(files, name, given):
    header = "image,class,xmin,ymin,xmax,ymax"
    files(
        {"gt.csv": f"{header}\n{name},a,0,0,9,9", "dt.csv": f"{header},score\n{given},a,0,0,9,9,1"}
    )
    assert deteval.evaluate("gt.csv", "dt.csv", dt_image_offset=1).mmap == pytest.approx(1)


def test_a_background_image_has_the_name_of_its_picture(files):
    files({
        "images/a.png": (100, 100), "images/b.png": (100, 100), "gt/a.txt": "cat 10 10 30 30",
        "dt/a.txt": "cat 0.8 10 10 30 30", "dt/b.txt": "cat 0.9 10 10 30 30",
    })  # fmt: skip
    result = deteval.evaluate(
        "gt", "dt", images="images", gt_box_format="xyxy", dt_box_format="xyxy"
    )
    found = deteval.diagnose(result)
    assert found.label_error_rows()[0]["file_name"] == "b.png"
    assert found.worst_image_rows()[0]["file_name"] == "b.png"
