"""The rules that apply where the user has named none, and what naming them gives.

Expected values come from pycocotools, or from arithmetic that stands beside them.
"""

import json
import math
from pathlib import Path

import numpy as np
import pytest
from support.reference import run_pycocotools

import deteval
from deteval import Detections, GroundTruth, InputError
from deteval._detection.pipeline import evaluate_several
from deteval._detection.scores import without_scores
from deteval.matching import match

pytestmark = pytest.mark.filterwarnings("ignore::deteval._utils.errors.InputWarning")

COMMANDS = ["eval", "diagnose", "thresholds", "tune", "audit", "explain"]
ANALYSES = [deteval.diagnose, deteval.thresholds, deteval.tune, deteval.audit]
THIRD, HALF = 34 / 101, 51 / 101  # COCO's AP of a perfect ranking that ends at such a recall


def dataset(objects, n_images=2, n_classes=1, **image_fields):
    annotations = [
        {"id": number, "category_id": 1, "iscrowd": 0, "area": row["bbox"][2] * row["bbox"][3]}
        | row
        for number, row in enumerate(objects, 1)
    ]
    return {
        "images": [{"id": n, "width": 700, "height": 700} | image_fields for n in range(n_images)],
        "annotations": annotations,
        "categories": [{"id": n, "name": f"class {n}"} for n in range(1, n_classes + 1)],
    }


def grid(n_objects, n_images=2):
    """Objects that do not touch each other, of slightly different sizes."""
    return [
        {"image_id": image, "bbox": [n % 20 * 30 + image, n // 20 * 40, 20 + n % 5, 25 + image]}
        for image in range(n_images)
        for n in range(n_objects)
    ]


def detected(objects):
    """One detection for each object, off by a tenth of a pixel, with scores from 0.9 down."""
    return [
        {
            "image_id": row["image_id"],
            "category_id": row.get("category_id", 1),
            "bbox": [row["bbox"][0] + 0.1, *row["bbox"][1:]],
            "score": 0.9 - n / (1.2 * len(objects)),
        }
        for n, row in enumerate(objects)
    ]


def csv_of(records, *columns):
    lines = [",".join(["image_id,class,left,top,width,height", *columns])]
    for row in records:
        cells = [row["image_id"], "thing", *row["bbox"], *(row[name] for name in columns)]
        lines.append(",".join(map(str, cells)))
    return "\n".join(lines)


@pytest.fixture
def pair(tmp_path, monkeypatch):
    """Write both sides as JSON, or as CSV where they are text, into the current folder."""
    monkeypatch.chdir(tmp_path)

    def write(*sides):
        paths = []
        for name, side in zip(("gt", "dt"), sides, strict=True):
            paths.append(f"{name}.csv" if isinstance(side, str) else f"{name}.json")
            Path(paths[-1]).write_text(side if isinstance(side, str) else json.dumps(side))
        return paths

    return write


@pytest.fixture
def dense(pair):
    """A perfect detector of 300 objects in each image."""
    return pair(dataset(grid(300)), detected(grid(300)))


def test_the_score_without_the_cap_stands_beside_cocos(cli, dense):
    result = deteval.evaluate(*dense)
    assert (result.mmap, result.mmap_without_cap) == (pytest.approx(THIRD), 1)
    written = cli("eval", *dense, "--json", "-", "--save", "run.deteval").json
    assert (written["mmAP"], written["mmAP_without_cap"]) == (pytest.approx(THIRD), 1)
    for inputs in (dense, ["run.deteval"]):
        assert cli("eval", *inputs).out.splitlines()[1].startswith("no limit  1.0000")


def test_a_cap_that_does_not_matter_is_not_mentioned(cli, demo):
    assert deteval.evaluate(*demo).mmap_without_cap is None
    assert "mmAP_without_cap" not in cli("eval", *demo, "--json", "-").json


@pytest.mark.parametrize(
    ("keywords", "flags", "recall"),
    [
        ({}, [], 1),
        ({"protocol": "coco"}, ["--protocol", "coco"], 1 / 3),
        ({"max_dets": [1, 10, 100]}, ["--max-dets", 1, 10, 100], 1 / 3),
        ({"rules": {"max_dets": 150}}, ["--rule", "max_dets=150"], 1 / 2),
    ],
)
def test_thresholds_are_chosen_without_a_cap_that_nobody_chose(cli, dense, keywords, flags, recall):
    result, recall = deteval.evaluate(*dense, **keywords), pytest.approx(recall)
    assert deteval.thresholds(result).overall.recall[0] == recall
    assert deteval.diagnose(result).overall.recall[0] == recall
    assert result.to_pandas("classes")["recall"][0] == recall
    assert cli("thresholds", *dense, *flags, "--json", "-").json["overall"]["recall"] == recall


def test_tuning_sees_the_detections_past_the_cap(cli, pair):
    found = [row | {"score": 0.9 - n % 300 / 400} for n, row in enumerate(detected(grid(300)))]
    paths = pair(dataset(grid(300)), found)
    assert deteval.tune(deteval.evaluate(*paths)).after["recall"] == 1
    assert cli("tune", *paths, "--json", "-").json["after"]["recall"] == 1
    capped = cli("tune", *paths, "--max-dets", 100, "--json", "-").json
    assert capped["after"]["recall"] == pytest.approx(1 / 3)


def test_thresholds_do_not_warn_of_a_cap_that_they_lift(cli, dense):
    cli("eval", *dense, "--save", "run.deteval")
    for inputs in (dense, ["run.deteval"], ["run.deteval", "--iou", 0.5]):
        run = cli("thresholds", *inputs, "--strict", "--json", "-")
        assert (run.json["overall"]["recall"], run.json["warnings"]) == (1, [])


def test_a_cap_that_classes_share_is_lifted_under_a_named_protocol(pair):
    objects = grid(400)
    lists = {"neg_category_ids": [], "not_exhaustive_category_ids": []}
    result = deteval.evaluate(*pair(dataset(objects, **lists), detected(objects)), "lvis")
    chosen = deteval.thresholds(result, strict=True)
    assert (result.metrics["AR@300"], chosen.overall.recall[0]) == (0.75, 1)


def test_the_diagnosis_counts_objects_past_the_cap_apart(cli, pair):
    objects = grid(300)
    paths = pair(dataset(objects), detected(objects[:299] + objects[300:599]))
    written = cli("diagnose", *paths, "--slice-by", "size", "--json", "-").json
    assert {row["type"]: row["count"] for row in written["errors"]}["missed"] == 2
    assert written["mAP_at_iou"] == pytest.approx(THIRD)
    assert written["past_cap"] == {"count": 398, "cost": pytest.approx(100 / 101 - THIRD)}
    assert written["summary"][0].startswith("Detections past the limit would find 398 more objects")
    assert written["at_score"]["fn"] == sum(group["fn"] for group in written["slices"]) == 2
    errors = deteval.evaluate(*paths).to_pandas("objects")["error"].value_counts()
    assert errors.to_dict() == {"past_cap": 398, "missed": 2}


def test_the_audit_suspects_no_label_that_is_found_past_the_cap(dense):
    assert deteval.audit(deteval.evaluate(*dense)).suspects == []


@pytest.fixture
def half_ignored():
    objects = [row | {"ignore": n % 2} for n, row in enumerate(grid(4))]
    return objects, detected(objects[::2])


def test_a_tables_ignore_flag_is_honoured(cli, pair, half_ignored):
    objects, found = half_ignored
    paths = pair(csv_of(objects, "ignore"), csv_of(found, "score"))
    result = deteval.evaluate(*paths)
    assert (result.mmap, result.warnings) == (1, ())
    assert "4 objects marked ignore" in cli("eval", *paths).out
    assert deteval.thresholds(result).overall.recall[0] == 1
    assert deteval.explain(*paths).start == 1
    assert not match(*map(deteval.read, paths)).at(0.5).missed.any()
    for flags in (["--protocol", "coco"], ["--rule", "ignore_flagged=false"], ["--verify"]):
        assert cli("eval", *paths, *flags, "--json", "-").json["mmAP"] == pytest.approx(HALF)


def test_cocos_ignore_flag_is_not_read_as_in_pycocotools(pair, half_ignored):
    objects, found = half_ignored
    result = deteval.evaluate(*pair(dataset(objects), found))
    assert result.mmap == run_pycocotools(dataset(objects), found).stats[0] < 1
    assert [finding.code for finding in result.warnings] == ["ignore-flag"]


@pytest.fixture
def unchecked_class():
    """Each image has one class. The best detection is of the class that was not checked there."""
    objects = [row | {"category_id": row["image_id"] + 1} for row in grid(1)]
    false = {"image_id": 1, "category_id": 1, "bbox": [300, 300, 20, 20], "score": 0.95}
    return objects, [false, *detected(objects)]


def test_an_lvis_file_gets_the_rules_of_lvis(cli, pair, unchecked_class):
    objects, found = unchecked_class
    truth = dataset(objects, 2, 2, neg_category_ids=[], not_exhaustive_category_ids=[])
    paths = pair(truth, found)
    result = deteval.evaluate(*paths)
    assert (result.protocol, result.mmap) == (deteval.protocols.LVIS, pytest.approx(1))
    assert "LVIS's rules apply" in cli("eval", *paths).out
    assert deteval.evaluate(*paths, max_dets=5).protocol.max_dets == (5,)
    for command in ("diagnose", "thresholds", "explain"):
        assert cli(command, *paths, "--json", "-").json["protocol"]["name"] == "lvis"
    for flags in (["--protocol", "coco"], ["--verify"]):
        run = cli("eval", *paths, *flags, "--json", "-")
        assert (run.status, run.json["mmAP"]) == (0, run_pycocotools(truth, found).stats[0])


@pytest.mark.parametrize("command", COMMANDS)
def test_a_protocol_that_lacks_its_negative_labels_is_refused(cli, pair, unchecked_class, command):
    paths = pair(dataset(unchecked_class[0], 2, 2), unchecked_class[1])
    run = cli(command, *paths, "--protocol", "openimages")
    assert (run.status, run.out) == (2, "")
    assert "--image-labels" in run.err
    accepted = cli(command, *paths, "--protocol", "openimages", "--accept", "no-negative-labels")
    assert accepted.status == 0


def test_negative_labels_are_needed_only_where_a_class_is_absent(pair, unchecked_class):
    paths = pair(dataset(unchecked_class[0], 2, 2), unchecked_class[1])
    for refused in (
        lambda: deteval.explain(*paths, against="openimages"),
        lambda: match(*map(deteval.read, paths), "openimages"),
    ):
        with pytest.raises(InputError) as error:
            refused()
        assert error.value.code == "no-negative-labels"
    assert deteval.evaluate(dataset(grid(2)), detected(grid(2)), "openimages").mmap == 1


@pytest.fixture
def crossed_ships(files):
    """A ship and a detection across it, with the same upright box and an IoU of 1/17."""
    files({"labels/a.txt": "10 0 100 90 90 100 0 10 ship 0\n"})
    files({"results/Task1_ship.txt": "a 0.9 90 0 100 10 10 100 0 90\n"})
    return "labels", "results"


def test_dota_is_scored_by_its_oriented_boxes(cli, crossed_ships):
    result = deteval.evaluate(*crossed_ships)
    assert (result.protocol.iou_type, result.mmap) == ("obb", 0)
    assert evaluate_several(crossed_ships[0], crossed_ships[1:], None, None)[0].mmap == 0
    assert {score.iou_type for score in deteval.explain(*crossed_ships).scores} == {"obb"}
    assert match(*(deteval.read(path, None, "obb") for path in crossed_ships)).at().missed.all()
    for flags, expected in (([], 0), (["--iou-type", "bbox"], 1), (["--protocol", "coco"], 1)):
        written = cli("eval", *crossed_ships, *flags, "--json", "-").json
        assert written["mmAP"] == pytest.approx(expected)


def test_dota_stays_upright_where_a_side_has_only_boxes(files, crossed_ships):
    files({"dt.csv": "image,class,xmin,ymin,xmax,ymax,score\na,ship,0,0,100,100,0.9\n"})
    for sides in (("labels", "dt.csv"), map(deteval.read, crossed_ships)):
        result = deteval.evaluate(*sides)
        assert (result.protocol.iou_type, result.mmap) == ("bbox", pytest.approx(1))


def poses(shift=0.0):
    """Two people whose keypoints span a quarter of their boxes, and results without boxes."""
    points = np.array([[60 + 3 * n, 60 + 7 * (n % 8), 2] for n in range(17)], float)
    objects = [
        {"image_id": n, "bbox": [40, 40, 100, 100], "keypoints": points.ravel().tolist()}
        | {"num_keypoints": 17}
        for n in range(2)
    ]
    moved = (points + np.array([shift, 0, 0])).ravel().tolist()
    found = [{"image_id": n, "category_id": 1, "keypoints": moved, "score": 0.9} for n in range(2)]
    return dataset(objects), found


def test_poses_without_boxes_are_scored_as_poses(cli, pair):
    truth, found = poses(3)
    paths = pair(truth, found)
    expected = run_pycocotools(truth, found, "keypoints").stats.tolist()
    for sides in (paths, poses(3)):
        result = deteval.evaluate(*sides)
        np.testing.assert_array_equal(np.nan_to_num([*result.metrics.values()], nan=-1), expected)
        assert result.warnings == ()
    assert cli("diagnose", *paths, "--json", "-").json["protocol"]["iou_type"] == "keypoints"
    for flags in (["--iou-type", "bbox"], ["--protocol", "coco"], ["--verify"]):
        assert cli("eval", *paths, *flags, "--json", "-").json["mmAP"] == 0


def test_shapes_are_scored_as_boxes_if_the_truth_has_only_boxes():
    truth, found = poses()
    for annotation in truth["annotations"]:
        del annotation["keypoints"], annotation["num_keypoints"]
    result = deteval.evaluate(truth, found)
    assert result.protocol.iou_type == "bbox"
    assert "box-from-shape" in [finding.code for finding in result.warnings]


def test_masks_without_boxes_are_scored_as_masks():
    lower = np.tril(np.ones((20, 20), bool))
    truth = GroundTruth.from_arrays([1], [1], masks=[lower])
    found = Detections.from_arrays([1], [1], None, [0.9], masks=[lower.T])  # they share a diagonal
    assert deteval.evaluate(truth, found).mmap == 0
    assert match(truth, found).protocol.iou_type == "segm"
    assert deteval.evaluate(truth, found, iou_type="bbox").mmap == pytest.approx(1)


@pytest.mark.parametrize("iou_type", ["segm", "boundary", "obb"])
def test_boxes_are_not_scored_as_shapes(cli, pair, iou_type):
    triangle = {"segmentation": [[0, 0, 20, 0, 0, 25]]}
    found = detected(grid(1))
    truth = dataset([row | triangle for row in grid(1)])
    run = cli("eval", *pair(truth, found), "--iou-type", iou_type)
    assert (run.status, run.out) == (2, "")
    assert "--iou-type bbox" in run.err
    assert "--accept shape-from-box" in run.err
    result = deteval.evaluate(truth, [found[0] | triangle, found[1]], iou_type=iou_type)
    assert ("shape-from-box", 1) in [(one.code, one.count) for one in result.warnings]


def test_upright_boxes_on_both_sides_are_oriented_boxes_too(pair):
    paths = pair(dataset(grid(2)), detected(grid(2)))
    assert deteval.evaluate(*paths, iou_type="obb").mmap == 1
    assert not match(*map(deteval.read, paths), "dota").at().missed.any()


@pytest.mark.parametrize("n_lacking", [1, 2])
def test_a_pose_without_an_area_takes_a_share_of_its_box(cli, pair, n_lacking):
    def with_area(area):
        truth, found = poses(6)
        for annotation in truth["annotations"][:n_lacking]:
            annotation["area"] = area
            if area is None:
                del annotation["area"]
        return truth, found

    share, whole = (run_pycocotools(*with_area(a), "keypoints").stats[0] for a in (5300, 10000))
    assert share < whole
    paths = pair(*with_area(None))
    result = deteval.evaluate(*paths, iou_type="keypoints")
    assert (result.mmap, result.warnings) == (share, ())
    for flags in (["--protocol", "coco"], ["--rule", "keypoint_scale=area"]):
        run = cli("eval", *paths, "--iou-type", "keypoints", *flags, "--json", "-")
        assert run.json["mmAP"] == whole


@pytest.mark.parametrize("area", [0, 1])
def test_placeholder_areas_leave_the_scores_by_size_undefined(cli, pair, area):
    truth, found = dataset([row | {"area": area} for row in grid(3)]), detected(grid(3)[:4])
    expected, paths = run_pycocotools(truth, found).stats, pair(truth, found)
    cli("eval", *paths, "--save", "run.deteval")
    for result in (deteval.evaluate(*paths), deteval.load("run.deteval").subset([0, 1])):
        assert result.mmap == expected[0]
        assert list(result.undefined) == ["APs", "APm", "APl", "ARs", "ARm", "ARl"]
        assert "do not give their sizes" in result.undefined["APs"]
    assert deteval.audit(result).classes[0]["small"] is None
    assert cli("diagnose", *paths, "--slice-by", "size").status == 2
    for flags in (["--protocol", "coco"], ["--verify"], ["--rule", "by_size=true"]):
        assert cli("eval", *paths, *flags, "--json", "-").json["metrics"]["APs"] == expected[3]


def test_poses_with_placeholder_areas_get_advice_that_helps():
    truth, found = poses()
    for annotation in truth["annotations"]:
        annotation["area"] = 0
    found[0]["keypoints"][0] += 0.1
    (finding,) = deteval.evaluate(truth, found, accept="placeholder-area").warnings
    assert deteval.evaluate(truth, found, **dict(finding.hints)).mmap == pytest.approx(1)


def test_some_placeholder_areas_leave_cocos_numbers():
    truth = dataset([row | {"area": 1} if n % 2 else row for n, row in enumerate(grid(3))])
    found = detected(grid(3)[:4])
    assert deteval.evaluate(truth, found).metrics["APs"] == run_pycocotools(truth, found).stats[3]


def test_the_table_of_classes_is_at_the_given_score(cli, pair):
    objects = grid(2)
    false = {"image_id": 0, "category_id": 1, "bbox": [300, 300, 20, 20], "score": 0.2}
    paths = pair(dataset(objects), [*detected(objects), false])
    run = cli("eval", *paths, "--score", 0.1, "--per-class", "--csv", "classes.csv")
    (row,) = (line for line in run.out.splitlines() if "class 1" in line)
    assert row.split()[-3:] == ["0.800", "1.000", "0.889"]
    assert "from the score 0.1." in run.out
    assert Path("classes.csv").read_text().split(",")[-3] == "0.8"


@pytest.fixture
def corners(demo, pair):
    """The demo, with detections that hold corners where COCO has widths and heights."""
    truth, found = (json.loads(path.read_text()) for path in demo)
    for row in found:
        x, y, width, height = row["bbox"]
        row["bbox"] = [x, y, x + width, y + height]
    return pair(truth, found)


@pytest.mark.parametrize(
    "words",
    [
        ["eval", "--save", "out"],
        ["diagnose", "--tables", "out"],
        ["thresholds"],
        ["tune", "-o", "out"],
        ["audit", "--export", "out"],
        ["explain"],
    ],
    ids=COMMANDS,
)
def test_a_misread_side_is_refused_before_anything_is_written(cli, corners, words):
    command = [words[0], *corners, *words[1:], "--json", "scores.json"]
    run = cli(*command)
    assert (run.status, run.out) == (2, "")
    assert "--dt-box-format xyxy" in run.err
    assert sorted(path.name for path in Path().iterdir()) == ["dt.json", "gt.json"]
    assert cli(*command, "--accept", "box-format").status == 0
    assert "box-format" in Path("scores.json").read_text()


def test_functions_that_read_refuse_a_misread_side_unless_it_is_accepted(corners):
    rows = [deteval.read(path) for path in corners]
    for function in (deteval.explain, match):
        with pytest.raises(InputError) as error:
            function(*rows)
        assert error.value.code == "box-format"
        with pytest.warns(deteval.InputWarning, match="box-format"):
            function(*rows, accept=["box-format"])


def test_verifying_compares_what_eval_refuses(cli, corners):
    run = cli("eval", *corners, "--verify", "--json", "-")
    assert (run.status, run.json["verify"]["agrees"]) == (0, True)
    assert "box-format" in [finding["code"] for finding in run.json["warnings"]]


@pytest.mark.filterwarnings("error::deteval.InputWarning")
def test_several_models_hold_their_findings_and_emit_none(corners, demo):
    misread, valid = evaluate_several(corners[0], [corners[1], demo[1]], None, None, strict=True)
    assert (misread.warnings[0].code, misread.warnings[0].refuses) == ("box-format", True)
    assert valid.warnings == ()


@pytest.mark.parametrize(
    "use",
    [
        *ANALYSES,
        deteval.intervals,
        lambda result: result.curve(result.classes.ids[0]),
        lambda result: result.coco_arrays(),
        lambda result: result.to_pandas("detections"),
        lambda result: (result.save("run.deteval"), deteval.tune(deteval.load("run.deteval"))),
    ],
)
def test_withheld_scores_are_not_analysed(demo, files, use):
    result = without_scores(deteval.evaluate(*demo), "the classes are offset")
    with pytest.raises(InputError, match="the classes are offset"):
        use(result)


def test_withheld_scores_stay_undefined_in_a_subset_and_can_be_shown(demo):
    result = without_scores(deteval.evaluate(*demo), "the classes are offset")
    assert math.isnan(result.subset(classes=result.classes.ids[:1]).mmap)
    assert "the classes are offset" in result._repr_html_()
