"""What Label Studio, VIA, Supervisely, CVAT and LabelMe hold besides upright boxes."""

import base64
import io
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image
from pycocotools import mask as codec
from support.inputs import codes

import deteval
from deteval import InputError
from deteval._data.shapes.masks import Masks, rle_of_patch
from deteval._io.parsers.labelling_tools.shapes import from_png

pytestmark = pytest.mark.filterwarnings("ignore::deteval.InputWarning")
WIDTH, HEIGHT = 40, 20
SIZES = {"a.jpg": (WIDTH, HEIGHT)}
PATCH = np.array([[0, 1, 1], [1, 1, 0]], bool)  # its top left is at 4, 2
TRIANGLE = [[4, 2], [20, 2], [4, 18]]
# A box of 10 by 5 from 8, 2, turned about that corner by the angle whose cosine is 0.8.
TURNED, ANGLE = [[8, 2], [16, 8], [13, 12], [5, 6]], np.arctan2(3, 4)
DEGREES = np.degrees(ANGLE)
# PATCH, as encoded by Label Studio's own label_studio_sdk.converter.brush.mask2rle.
BRUSH = list(bytes.fromhex("00000c80391bff0153009fff49804fffc2a1c000"))


def png(bitmap, wrap=bytes):
    Image.fromarray(bitmap).save(file := io.BytesIO(), "PNG")
    return base64.b64encode(wrap(file.getvalue())).decode()


def percent(points):
    return (np.array(points) * 100 / (WIDTH, HEIGHT)).tolist()


def region(value, kind="rectanglelabels", label="cat", **more):
    sizes = {"original_width": WIDTH, "original_height": HEIGHT}
    return {"type": kind, "from_name": "label", "value": value | {kind: [label]}, **sizes, **more}


def studio(*results):
    return {
        "gt.json": [
            {
                "data": {"image": "/data/upload/3/0a1b2c3d-a.jpg"},
                "annotations": [{"result": results}],
            }
        ]
    }


def via(*shapes, labels=("cat",)):
    regions = [
        {"shape_attributes": s, "region_attributes": {"kind": n}}
        for s, n in zip(shapes, labels, strict=True)
    ]
    return {"gt.json": {"_via_img_metadata": {"a.jpg9": {"filename": "a.jpg", "regions": regions}}}}


def supervisely(kind, **fields):
    objects = [{"classTitle": "cat", "geometryType": kind, **fields}]
    return {
        "gt/ds/ann/a.jpg.json": {"size": {"width": WIDTH, "height": HEIGHT}, "objects": objects}
    }


def cvat(elements):
    image = f'<image name="a.jpg" width="{WIDTH}" height="{HEIGHT}">{elements}</image>'
    return {"gt.xml": f"<annotations>{image}</annotations>"}


def labelme(*shapes):
    shapes = [{"label": "cat"} | shape for shape in shapes]
    return {"gt/a.json": {"shapes": shapes, "imageWidth": WIDTH, "imageHeight": HEIGHT}}


def path_of(contents):
    return next(iter(contents)).partition("/")[0]


def truth_of(files, contents, iou_type, **shape):
    """The ground truth as it was scored against one detection of this shape, and the result."""
    files(contents)
    found = deteval.Detections.from_arrays(["a.jpg"], ["cat"], None, [0.9], **shape)
    sigmas = [0.1] * 3 if iou_type == "keypoints" else None
    result = deteval.evaluate(
        path_of(contents), found, iou_type=iou_type, image_sizes=SIZES, sigmas=sigmas
    )
    return result.matches.truth, result


@pytest.mark.parametrize(
    "contents",
    [
        studio(region({"points": percent(TRIANGLE)}, "polygonlabels")),
        via({"name": "polygon", "all_points_x": [4, 20, 4], "all_points_y": [2, 2, 18]}),
        supervisely("polygon", points={"exterior": TRIANGLE, "interior": []}),
        cvat('<polygon label="cat" points="4,2;20,2;4,18"/>'),
        cvat(
            '<box label="cat" group_id="1" xtl="4" ytl="2" xbr="20" ybr="18"/>'
            '<polygon label="cat" group_id="1" points="4,2;20,2;4,18"/>'
        ),
        labelme({"points": TRIANGLE}),
    ],
)
def test_a_polygon(files, contents):
    rle = codec.merge(codec.frPyObjects([np.ravel(TRIANGLE).tolist()], HEIGHT, WIDTH))
    truth, result = truth_of(files, contents, "segm", masks=[rle])
    assert (len(truth), truth.shapes.counts(0), codes(result)) == (1, rle["counts"].decode(), [])


@pytest.mark.parametrize(
    "contents",
    [
        studio(region({"format": "rle", "rle": BRUSH}, "brushlabels")),
        supervisely("bitmap", bitmap={"origin": [4, 2], "data": png(PATCH, zlib.compress)}),
        cvat('<mask label="cat" rle="1, 4, 1" left="4" top="2" width="3" height="2"/>'),
        labelme({"shape_type": "mask", "points": [[4, 2], [6, 3]], "mask": png(PATCH)}),
    ],
)
def test_a_mask(files, contents):
    bitmap = np.zeros((HEIGHT, WIDTH), bool)
    bitmap[2:4, 4:7] = PATCH
    truth, result = truth_of(files, contents, "segm", masks=[bitmap])
    assert result.matches.at(0.95).overlap.tolist() == [1]
    assert truth.boxes.tolist() == [[4, 2, 3, 2]]


@given(
    arrays(bool, st.tuples(st.integers(1, 5), st.integers(1, 5))),
    st.integers(-3, 4),
    st.integers(-3, 4),
)
def test_the_rle_of_a_patch_equals_that_of_the_whole_image(patch, left, top):
    padded = np.zeros((14, 14), np.uint8)
    padded[top + 3 : top + 3 + len(patch), left + 3 : left + 3 + patch.shape[1]] = patch
    expected = codec.encode(np.asfortranarray(padded[3:6, 3:7]))["counts"].decode()
    assert Masks.from_user([rle_of_patch(patch, left, top, 4, 3)]).counts(0) == expected


def test_a_polygon_with_a_hole(files):
    outer, hole = [[4, 2], [14, 2], [14, 12], [4, 12]], [[6, 4], [9, 4], [9, 8], [6, 8]]
    contents = supervisely("polygon", points={"exterior": outer, "interior": [hole]})
    assert truth_of(files, contents, "segm", masks=[np.ones((HEIGHT, WIDTH), bool)])[
        0
    ].area.tolist() == [100 - 12]


@pytest.mark.parametrize(
    "contents",
    [
        studio(region({"x": 20, "y": 10, "width": 25, "height": 25, "rotation": DEGREES})),
        supervisely("oriented_bbox", points=[[5.5, 4.5], [14.5, 8.5]], angle=ANGLE),
        cvat(f'<box label="cat" xtl="5.5" ytl="4.5" xbr="15.5" ybr="9.5" rotation="{DEGREES}"/>'),
        labelme({"shape_type": "oriented_rectangle", "points": TURNED}),
        {
            "gt/a.xml": "<annotation><object><name>cat</name><robndbox><cx>10.5</cx><cy>7</cy>"
            f"<w>10</w><h>5</h><angle>{ANGLE}</angle></robndbox></object></annotation>"
        },
    ],
)
def test_a_turned_box(files, contents):
    truth, result = truth_of(files, contents, "obb", polygons=[TURNED])
    np.testing.assert_allclose(truth.shapes.points, TURNED)
    assert codes(result) == []
    np.testing.assert_allclose(deteval.read(path_of(contents)).boxes, [[5, 2, 11, 10]])


def test_an_upright_box_is_an_oriented_one_too(files):
    contents = via({"name": "rect", "x": 4, "y": 2, "width": 6, "height": 4})
    result = truth_of(files, contents, "obb", polygons=[[7, 4, 6, 4, 0]])[1]
    assert (result.mmap, codes(result)) == (pytest.approx(1), [])


@pytest.mark.parametrize(
    "contents",
    [
        studio(
            region(
                {"x": 50, "y": 50, "radiusX": 20, "radiusY": 20, "rotation": 90}, "ellipselabels"
            )
        ),
        via({"name": "ellipse", "cx": 20, "cy": 10, "rx": 8, "ry": 4, "theta": np.pi / 2}),
        cvat('<ellipse label="cat" cx="20" cy="10" rx="8" ry="4" rotation="90"/>'),
    ],
)
def test_an_ellipse(files, contents):
    truth = truth_of(files, contents, "obb", polygons=[TURNED])[0]
    np.testing.assert_allclose(truth.boxes, [[16, 2, 8, 16]])
    assert truth.area[0] == pytest.approx(np.pi * 8 * 4, rel=2e-3)


BOX = {"x": 0, "y": 0, "width": 50, "height": 100}
NODES = {"id1": {"label": "1"}, "id2": {"label": "2"}, "id3": {"label": "3"}}


@pytest.mark.parametrize(
    "contents",
    [
        studio(
            region({"x": 25, "y": 50, "width": 1}, "keypointlabels", "3", parentID="p"),
            region(BOX, id="p"),
            region({"x": 10, "y": 10, "width": 1}, "keypointlabels", "1"),
        ),
        via(
            {"name": "point", "cx": 10, "cy": 10},
            {"name": "point", "cx": 4, "cy": 2},
            {"name": "rect", "x": 0, "y": 0, "width": 20, "height": 20},
            labels=("3", "1", "cat"),
        ),
        supervisely("graph", nodes={"id3": {"loc": [10, 10]}, "id1": {"loc": [4, 2]}})
        | {"gt/meta.json": {"classes": [{"shape": "graph", "geometry_config": {"nodes": NODES}}]}},
        cvat(
            '<skeleton label="cat"><points label="3" points="10,10"/>'
            '<points label="2" outside="1" points="7,7"/>'
            '<points label="1" points="4,2"/></skeleton>'
        ),
        labelme(
            {"shape_type": "rectangle", "points": [[0, 0], [20, 20]], "group_id": 5},
            {"shape_type": "point", "label": "3", "points": [[10, 10]], "group_id": 5},
            {"shape_type": "point", "label": "1", "points": [[4, 2]], "group_id": 5},
        ),
    ],
)
def test_keypoints(files, contents):
    truth, result = truth_of(files, contents, "keypoints", keypoints=[[[4, 2], [9, 9], [10, 10]]])
    assert truth.shapes.points.tolist() == [[[4, 2, 2], [0, 0, 0], [10, 10, 2]]]
    assert result.map_at(0.95) == pytest.approx(1)


def point(name, x, y, **more):
    return {"shape_type": "point", "label": name, "points": [[x, y]], **more}


def test_named_keypoints_take_the_order_of_the_ground_truth(files):
    box = {"shape_type": "rectangle", "points": [[0, 0], [20, 20]], "score": 0.9}
    points = [point("head", 4, 2), point("tail", 15, 15)]
    files(labelme(box, *points) | {"dt/a.json": labelme(box, *points[::-1])["gt/a.json"]})
    result = deteval.evaluate("gt", "dt", iou_type="keypoints", sigmas=[0.1, 0.1])
    assert result.map_at(0.95) == pytest.approx(1)
    assert any("['head', 'tail']" in note for note in result.notes)


def test_keypoints_whose_object_or_order_is_in_doubt(files):
    boxes = [{"shape_type": "rectangle", "points": [[x, 0], [x + 20, 20]]} for x in (0, 10)]
    files(labelme(*boxes, point("head", 15, 5)))
    with pytest.raises(InputError, match="object 3: the point may belong to any of 2 boxes"):
        deteval.read("gt", iou_type="keypoints")
    files(labelme(*boxes, point("head", 5, 5), point("tail", 25, 5)))
    assert [f.code for f in deteval.read("gt", iou_type="keypoints").metadata.findings] == [
        "keypoint-order"
    ]


FOUND = {"dt.csv": "image,class,score,x1,y1,x2,y2\na.jpg,cat,0.9,0,0,20,20\nb.jpg,cat,1,0,0,5,5\n"}


def task(name, *annotations, **more):
    return {
        "data": {"image": f"s3://bucket/{name}.jpg?key=1", "site": "north"},
        "annotations": annotations,
        **more,
    }


def test_which_annotation_of_a_task_counts(files):
    right, wrong = {"result": [region(BOX)]}, {"result": [region(BOX | {"x": 50})]}
    skipped = task("b", {"result": [], "was_cancelled": True})
    for annotations, warned in [
        ([right | {"ground_truth": True}, wrong], []),
        (
            [right | {"updated_at": "2025-02"}, wrong | {"updated_at": "2025-01"}],
            ["several-annotations"],
        ),
    ]:
        files({"gt.json": [task("a", *annotations), skipped]} | FOUND)
        result = deteval.evaluate("gt.json", "dt.csv")
        assert (result.mmap, result.n_images, codes(result)) == (pytest.approx(1), 1, warned)
    files({"gt.json": [task("a", right), task("b")]})
    result = deteval.evaluate("gt.json", "dt.csv")
    assert (result.mmap, result.n_images, codes(result)) == (pytest.approx(1), 1, [])


def test_one_export_with_annotations_and_predictions(files):
    predicted = {"score": 0.3, "result": [region(BOX), region(BOX | {"x": 50}, score=0.8)]}
    files({"all.json": [task("a", {"result": [region(BOX)]}, predictions=[predicted])]})
    result = deteval.evaluate("all.json", "all.json")
    assert result.matches.detections.score.tolist() == [0.3, 0.8]
    assert result.mmap == pytest.approx(0.5)


def test_a_region_whose_label_and_answers_are_results_of_their_own(files):
    shape = region(BOX, id="r") | {"type": "rectangle", "value": BOX}
    answer = region(BOX, "choices", "yes", id="r") | {"from_name": "occluded"}
    files({"gt.json": [task("a", {"result": [shape, answer, region(BOX, "labels", id="r")]})]})
    rows = deteval.read("gt.json")
    assert (rows.classes.names, rows.attributes["occluded"].tolist()) == (("cat",), ["yes"])
    assert rows.images.fields[0]["site"] == "north"


def test_json_min(files):
    value = BOX | {"rectanglelabels": ["cat"], "original_width": WIDTH, "original_height": HEIGHT}
    about = {"annotator": 1, "annotation_id": 1, "lead_time": 2.5}
    records = [
        {"image": "/data/upload/1/0a1b2c3d-a.jpg", "id": 1, "boxes": [value]},
        {"image": "b.jpg", "id": 2},
    ]
    files({"gt.json": [record | about for record in records]} | FOUND)
    result = deteval.evaluate("gt.json", "dt.csv", strict=True)
    assert result.mmap == pytest.approx(0.5)


def test_the_class_of_a_via_region(files):
    def read(*attributes):
        shape = {"name": "rect", "x": "1", "y": "2", "width": "30", "height": "4"}
        regions = {
            str(n): {"shape_attributes": shape, "region_attributes": one}
            for n, one in enumerate(attributes)
        }
        files({"gt.json": {"a.jpg1": {"filename": "a.jpg", "regions": regions}}})
        return deteval.read("gt.json")

    assert read({}).boxes.tolist() == [[1, 2, 30, 4]]
    rows = read({"Class": {"cat": True, "dog": False}, "pose": "sitting"})
    assert (rows.classes.names, list(rows.attributes)) == (("cat",), ["pose"])
    with pytest.raises(InputError, match=r"\['animal', 'pose'\], and any may be the class"):
        read({"animal": "cat", "pose": "sitting"})
    with pytest.raises(InputError, match=r"object 2 .* there is no class name"):
        read({"animal": "cat"}, {})


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (studio(region({"x": 1, "y": 1, "height": 5})), "object 1 has no field 'width'"),
        (studio(region({"rle": BRUSH[:-3]}, "brushlabels")), "object 1 is not as Label Studio"),
        (via({"name": "polygon", "all_points_x": [1, 2, 3], "all_points_y": [1]}), "object 1"),
        (supervisely("bitmap", bitmap={"origin": [0, 0], "data": "AAAA"}), "no PNG in base64"),
        (
            cvat('<mask label="a" rle="0, 4" left="0" top="0" width="99999" height="99999"/>'),
            "limit",
        ),
        (cvat('<mask label="a" rle="0, 5" left="0" top="0" width="2" height="2"/>'), "do not fill"),
    ],
)
def test_a_spoilt_shape_is_named(files, contents, cause):
    files(contents)
    with pytest.raises(InputError, match=cause):
        deteval.read(path_of(contents), iou_type="segm")


def test_a_mask_that_pillow_finds_large_is_read_without_a_warning(monkeypatch, recwarn):
    bitmap = np.eye(4, dtype=bool)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10)
    assert (from_png(png(bitmap)) == bitmap).all()
    assert not [one for one in recwarn if one.category is Image.DecompressionBombWarning]
