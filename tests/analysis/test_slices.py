import numpy as np
import pandas as pd
import pytest
from support.awkward import evaluate_awkward
from support.reference import run_pycocotools
from support.scenes import random_scene, write_scene

import deteval
from deteval import InputError, InputWarning
from deteval.protocols import PROTOCOLS

pytestmark = pytest.mark.filterwarnings("ignore::deteval.InputWarning")


def alone(truth, detections, ids):
    return truth | {
        "images": [each for each in truth["images"] if each["id"] in ids],
        "annotations": [each for each in truth["annotations"] if each["image_id"] in ids],
    }, [each for each in detections if each["image_id"] in ids]


@pytest.mark.slow
@pytest.mark.parametrize("protocol", sorted({*PROTOCOLS, "ultralytics-8.3.0"} - {"dota"}))
@pytest.mark.parametrize("iou", [0.5, 0.3])
def test_a_slice_equals_evaluating_its_images_alone(protocol, iou):
    truth, detections = random_scene(3, images=20)
    for at, image in enumerate(truth["images"]):
        image["camera"] = min(at, 1 + at % 2)
    for each, frequency in zip(truth["categories"], "rcfrcf", strict=True):
        each["frequency"] = frequency
    result = evaluate_awkward(truth, detections, protocol)
    slices = deteval.diagnose(result, iou=iou, score=0.4, slice_by="camera").slices
    assert [each.value for each in slices] == ["0", "1", "2"]
    for each in slices:
        ids = {image["id"] for image in truth["images"] if str(image["camera"]) == each.value}
        own = evaluate_awkward(*alone(truth, detections, ids), protocol)
        again = deteval.diagnose(own, iou=iou, score=0.4)
        assert each.metrics == pytest.approx(own.metrics, abs=1e-12, nan_ok=True)
        assert (each.mmap, each.map) == pytest.approx((own.mmap, again.map), abs=1e-12, nan_ok=True)
        assert each.kept.rows() == again.overall.rows()
        assert each.n_objects == own.n_objects.sum()


@pytest.fixture
def scene():
    fields = [
        {"tags": ["rain", "dusk"], "meta": {"site": 10}},
        {"tags": ["rain"], "meta": {"site": 9.0}},
        {"tags": None},
    ]
    truth = {
        "images": [
            {"id": at, "file_name": f"val/{name}.jpg", **fields[at - 1]}
            for at, name in enumerate("abc", 1)
        ],
        "annotations": [{"id": 1, "image_id": 1, "category_id": 1, "bbox": [0, 0, 9, 9]}],
    }
    return truth, [{"image_id": 2, "category_id": 1, "bbox": [0, 0, 9, 9], "score": 0.5}]


def groups(scene, **options):
    slices = deteval.diagnose(evaluate_awkward(*scene), **options).slices
    return [(each.value, each.images.tolist()) for each in slices]


def test_lists_nested_fields_and_missing_values(scene, tmp_path):
    files = write_scene(tmp_path, *scene)
    assert groups(files, slice_by="Tags") == [("dusk", [0]), ("rain", [0, 1]), (None, [2])]
    assert groups(files, slice_by="meta.site") == [("9", [1]), ("10", [0]), (None, [2])]


@pytest.mark.parametrize(
    "text",
    [
        "image_id,weather\n1,sun\n2,rain\n3,sun\n",
        "image_id,weather\n1,sun\n2,rain\n3,SUN\n2,N/A\n",
        "File Name;Weather\r\nc.jpg;sun\r\n\r\nb.jpg; rain\r\na.jpg;sun\r\n",
        "\ufeffOur images\n\nweather,image\nsun,a\nrain,b\nsun,val\\c.JPG\n",
        ",image_id,file_name,weather\n0,1.0,a.jpg,sun\n1,2.0,b.jpg,rain\n2,3.0,c.jpg,sun\n",
    ],
)
def test_tables_as_people_save_them(scene, tmp_path, text):
    (path := tmp_path / "slices.csv").write_bytes(text.encode())
    assert groups(scene, slices=path) == [("rain", [1]), ("sun", [0, 2])]


def test_a_mapping_with_an_unknown_image(scene):
    given = {"a.jpg": "x", "z.jpg": "y"}
    with pytest.warns(InputWarning, match="unknown-slice-images.*z.jpg"):
        assert groups(scene, slices=given) == [("x", [0]), (None, [1, 2])]
    with pytest.raises(InputError, match="refused as strict"):
        groups(scene, slices=given, strict=True)


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ({"slice_by": "weather"}, "unknown-slice"),
        ({"slices": {"z.jpg": "y"}}, "slice-images"),
        ({"slices": {1: [f"tag {at}" for at in range(1001)]}}, "too-many-slices"),
    ],
)
def test_refusals(scene, options, code):
    with pytest.raises(InputError) as caught:
        groups(scene, **options)
    assert caught.value.code == code


def test_the_command_picks_columns_and_keeps_the_table(cli, scene, tmp_path):
    (path := tmp_path / "slices.csv").write_text("image,weather,camera\na,sun,1\nb,rain,1\n")
    words = "diagnose", *write_scene(tmp_path, *scene), "--slices", path
    run = cli(*words, "--slice-by", "camera", "--slice-by", "tags", "--json", "-")
    assert [each["by"] for each in run.json["slices"]] == ["camera"] * 2 + ["tags"] * 3
    assert cli(*words, "--json", path).status == 2
    assert path.read_text().startswith("image,")


@pytest.mark.parametrize("seed", range(4))
def test_slices_by_size_are_pycocotools_size_ranges(seed):
    scene = random_scene(seed, images=30)
    slices = deteval.diagnose(evaluate_awkward(*scene), slice_by="size").slices
    stats = dict(zip(["small", "medium", "large"], run_pycocotools(*scene).stats[3:6], strict=True))
    assert {each.value: each.mmap for each in slices} == {k: v for k, v in stats.items() if v >= 0}


@pytest.mark.parametrize("iou", [0.5, 0.3])
@pytest.mark.parametrize("nested", [False, True])
def test_a_slice_of_objects_is_a_size_range_that_excuses_no_detection(iou, nested):
    """For pycocotools, the other objects get an area that lies outside every range."""
    truth, detections = random_scene(2, images=30)
    for at, each in enumerate(truth["annotations"]):
        fields = {"occluded": at % 3 == 0}
        each |= {"attributes": fields} if nested else fields
    result = evaluate_awkward(truth, detections)
    slices = deteval.diagnose(result, iou=iou, slice_by="Occluded").slices
    assert [(each.of, each.value) for each in slices] == [("objects", "False"), ("objects", "True")]
    for wanted, each in enumerate(slices):
        rows = enumerate(truth["annotations"])
        only = truth | {"annotations": [
            one if (at % 3 == 0) == wanted else one | {"area": 1e11} for at, one in rows
        ]}  # fmt: skip
        assert each.mmap == run_pycocotools(only, detections).stats[0]
        oracle = run_pycocotools(only, detections, iouThrs=np.array([iou]))
        precision = oracle.eval["precision"][..., 0, 2]
        assert each.map == pytest.approx(precision[precision >= 0].mean(), abs=1e-12)


def test_aspect_puts_objects_and_false_positives_in_the_same_bins():
    tall, wide, stray = [0, 0, 10, 40], [50, 0, 90, 10], [50, 50, 90, 60]
    targets = [{"boxes": [tall, wide], "labels": [1, 1]}]
    found = [{"boxes": [stray, tall], "labels": [1, 1], "scores": [0.9, 0.8]}]
    slices = deteval.diagnose(deteval.evaluate(targets, found), score=0, slice_by="aspect").slices
    counts = {each.value: [each.to_dict()[key] for key in ("tp", "fp", "fn")] for each in slices}
    assert counts == {"below 0.5": [1, 0, 0], "2 and more": [0, 1, 1]}


def by_values(values, slice_by="x"):
    """The number of images in each slice."""
    name = slice_by.partition(":")[0]
    targets = [{"boxes": [[0, 0, 9, 9]], "labels": [1], name: value} for value in values]
    result = deteval.evaluate(targets, [target | {"scores": [1]} for target in targets])
    return {
        one.value: len(one.images) for one in deteval.diagnose(result, slice_by=slice_by).slices
    }


def test_measurements_are_put_in_bins_and_labels_are_not():
    fifths = ["below 20", "20 to 40", "40 to 60", "60 to 80", "80 and more"]
    assert by_values([at + 0.25 for at in range(100)]) == dict.fromkeys(fifths, 20)
    assert by_values(range(100)) == dict.fromkeys(fifths, 20)
    assert len(by_values([at % 25 for at in range(150)])) == 25
    assert len(by_values(range(100), "camera_id")) == 100
    assert by_values([0.5, 1.5, 1.5]) == {"0.5": 1, "1.5": 2}


def test_edges_can_be_given():
    expected = {"below 10": 1, "10 to 50": 2, "50 and more": 1, None: 1}
    assert by_values([9, 10, 49.5, 50, None], "x:50,10") == expected
    with pytest.raises(InputError, match="'far', which is no number"):
        by_values([1, "far"], "x:10")


@pytest.mark.parametrize("form", ["column", "index", "filtered", "series", "parquet"])
def test_a_data_frame_groups_as_a_mapping_does(form, tmp_path):
    truth, detections = random_scene(1)
    mapping = {image["id"]: "ab"[at % 2] for at, image in enumerate(truth["images"])}
    frame = pd.DataFrame({"image_id": list(mapping), "slice": list(mapping.values())})
    frame.to_parquet(path := tmp_path / "slices.parquet")
    given = {
        "column": frame,
        "index": frame.set_index("image_id"),
        "filtered": frame.sort_values("slice"),
        "series": pd.Series(mapping),
        "parquet": path,
    }[form]
    result = deteval.evaluate(truth, detections)
    ours, expected = (deteval.diagnose(result, slices=one).to_dict() for one in (given, mapping))
    assert ours["slices"] == expected["slices"] != []
