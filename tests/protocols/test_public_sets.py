"""Every VOC, Open Images and DOTA value of the public sets, read from their own files."""

import json

import pytest

import deteval

VOC = {"11_point": "voc07", "all_point": "voc12"}


def results_of(folder):
    return json.loads((folder / "expected.json").read_text())["results"]


def assert_reproduced(result, expected, tolerance=1e-9):
    expected = expected if isinstance(expected, dict) else {"mAP": expected, "ap": {}}
    assert result.metrics["mAP"] == pytest.approx(expected["mAP"], abs=tolerance)
    ours = {row["name"]: row["AP"] for row in result.per_class()}
    assert {name: ours.get(name) for name in expected["ap"]} == pytest.approx(
        expected["ap"], abs=tolerance
    )


@pytest.mark.parametrize(
    "name", ["voc_toy_7", "voc_indoor_85", "voc_100_multiformat", "voc_yolox_2151"]
)
def test_voc(data, name):
    folder, checked = data / name, 0
    options = {
        "voc_toy_7": {"gt_box_format": "xywh", "dt_box_format": "xywh"},
        "voc_100_multiformat": {"dt_names": folder / "dt" / "classes.txt"},
        "voc_yolox_2151": {"image_list": folder / "images.txt"},
    }.get(name, {})
    for expected in results_of(folder):
        for key in VOC.keys() & expected["values"].keys():
            result = deteval.evaluate(
                folder / expected["gt"], folder / expected["dt"], VOC[key],
                iou=expected["iou_threshold"],
                rules={"ignore_difficult": "counted" not in expected.get("variant", "")}, **options,
            )  # fmt: skip
            assert_reproduced(result, expected["values"][key])
            checked += 1
    assert checked >= 2


def test_yolox_to_the_published_digits(data, cli):
    folder = data / "voc_yolox_2151"
    published = results_of(folder)[0]["values"]
    result = cli(
        "eval", folder / "gt.csv", folder / "dt", "--protocol", "voc12", "--json", "-"
    ).json
    assert round(100 * result["mmAP"], 2) == published["mAP_percent"] == 84.15
    ours = {row["name"]: round(100 * row["AP"], 2) for row in result["classes"]}
    assert ours == published["ap_percent"]


@pytest.mark.parametrize("name", ["openimages_unit_3", "openimages_1000"])
def test_open_images(data, name):
    folder = data / name
    for expected in results_of(folder):
        boxes, labels = (folder / each for each in expected["gt"])
        result = deteval.evaluate(
            boxes, folder / expected["dt"], "openimages", image_labels=labels,
            rules={"group_weight": expected["params"]["group_of_weight"]},
        )  # fmt: skip
        assert_reproduced(result, expected["values"])


@pytest.mark.parametrize(
    ("key", "interpolation"), [("11_point", "voc11"), ("all_point", "all_points")]
)
def test_dota(data, key, interpolation):
    folder = data / "dota_4"
    rules = {"interpolation": interpolation}
    result = deteval.evaluate(folder / "labelTxt", folder / "dt", "dota", rules=rules, strict=True)
    assert_reproduced(result, results_of(folder)[0]["values"][key]["ties_in_file_order"])
