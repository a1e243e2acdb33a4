import pytest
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


@pytest.mark.parametrize("protocol", sorted({*PROTOCOLS, "ultralytics-8.3.0"} - {"dota"}))
@pytest.mark.parametrize("iou", [0.5, 0.3])
def test_a_slice_equals_evaluating_its_images_alone(protocol, iou):
    truth, detections = random_scene(3, images=20)
    for at, image in enumerate(truth["images"]):
        image["camera"] = min(at, 1 + at % 2)
    for each, frequency in zip(truth["categories"], "rcfrcf", strict=True):
        each["frequency"] = frequency
    result = deteval.evaluate(truth, detections, protocol)
    slices = deteval.diagnose(result, iou=iou, score=0.4, slice_by="camera").slices
    assert [each.value for each in slices] == ["0", "1", "2"]
    for each in slices:
        ids = {image["id"] for image in truth["images"] if str(image["camera"]) == each.value}
        own = deteval.evaluate(*alone(truth, detections, ids), protocol)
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
    slices = deteval.diagnose(deteval.evaluate(*scene), **options).slices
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
        ({"slices": {1: list(range(1001))}}, "too-many-slices"),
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
