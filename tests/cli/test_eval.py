import csv
import json
import os
import shutil
import subprocess
import sys

import pytest
from support.reference import run_pycocotools
from support.scenes import random_scene, with_masks, write_scene

import deteval
from deteval._api.result import DetectionResult

NAMES = ["AP", "AP50", "AP75", "APs", "APm", "APl", "AR1", "AR10", "AR100", "ARs", "ARm", "ARl"]


@pytest.fixture(scope="module")
def stats(demo):
    return run_pycocotools(*(json.loads(path.read_text()) for path in demo)).stats.tolist()


@pytest.fixture
def one_box(tmp_path):
    def write(name="cat", annotation_id=1, **annotation):
        box = {"image_id": 1, "category_id": 1, "bbox": [0, 0, 5, 5]}
        truth = {
            "images": [{"id": 1}],
            "annotations": [box | {"id": annotation_id, "area": 25, "iscrowd": 0} | annotation],
            "categories": [{"id": 1, "name": name}],
        }
        return write_scene(tmp_path, truth, [box | {"score": 0.5}])

    return write


def test_the_summary_leads_with_the_headline(cli, demo, stats):
    run = cli("eval", *demo, "--per-class")
    words = [line.split()[:2] for line in run.out.splitlines() if line]
    expected = zip(["mmAP", "mAP@0.5", *NAMES], [*stats[:2], *stats], strict=True)
    assert words[:14] == [[name, f"{value:.4f}"] for name, value in expected]
    assert "traffic light" in run.out
    assert (run.status, run.err) == (0, "")
    assert f"mmAP {stats[0]:.4f}, mAP@0.5 {stats[1]:.4f}" in repr(deteval.evaluate(*demo))


def test_json_and_csv(cli, demo, stats, tmp_path):
    result = cli("eval", *demo, "--json", "-", "--csv", tmp_path / "classes.csv").json
    assert list(result["metrics"].items()) == list(zip(NAMES, stats, strict=True))
    assert (result["schema"], result["mmAP"], result["mAP"]["0.75"]) == (1, stats[0], stats[2])
    assert list(result["mAP"]) == [f"0.{step}" for step in range(50, 100, 5)]
    assert result == deteval.evaluate(*demo).to_dict()
    with open(tmp_path / "classes.csv", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [float(row["AP"]) for row in rows] == [each["AP"] for each in result["classes"]]


def test_an_empty_range_has_a_reason(cli, one_box):
    assert "n/a  no large objects (area 9216 px^2 or more)" in cli("eval", *one_box()).out
    assert cli("eval", *one_box(), "--json", "-").json["metrics"]["APl"] is None


def test_names_stay_text(cli, one_box):
    paths = one_box("=1+1\x1b[2J")
    assert "=1+1\\x1b[2J" in cli("eval", *paths, "--per-class").out
    assert ",'=1+1" in cli("eval", *paths, "--csv", "-").out


def test_verify_agrees_under_other_settings(cli, demo):
    flags = "--iou", 0.3, 0.5, "--max-dets", 2, 300, "--area-range", "tiny", 0, 400
    run = cli("eval", *demo, "--verify", *flags)
    assert run.status == 0
    assert "Largest difference: 0 (they agree)" in run.out


def test_verify_explains_annotation_id_zero(cli, one_box):
    run = cli("eval", *one_box(annotation_id=0), "--verify", "--json", "-")
    assert (run.status, run.json["verify"]["metrics"]["AP"]) == (0, 0)
    assert run.json["verify"]["renumbered"]["AP"] == run.json["mmAP"] == pytest.approx(1)
    assert "annotation id 0" in cli("eval", *one_box(annotation_id=0), "--verify").out


def test_verify_takes_files_that_pycocotools_cannot(cli, one_box):
    run = cli("eval", *one_box(area=None), "--verify")
    assert run.status == 0
    assert "as deteval read them" in run.out


@pytest.mark.parametrize(
    "text", [{"annotation_id": "0"}, {"iscrowd": "0"}, {"category_id": "1"}, {"image_id": "1"}]
)
def test_verify_raises_no_alarm_over_values_spelled_as_text(cli, one_box, text):
    run = cli("eval", *one_box(**text), "--verify", "--json", "-")
    assert (run.status, run.json["verify"]["metrics"]["AP"]) == (0, pytest.approx(1))


def test_verify_survives_a_polygon_that_pycocotools_refuses(cli, one_box):
    gt, dt = one_box(segmentation=[[0, 0, 5, 0, 5, 5, 0, 5]])
    truth = json.loads(gt.read_text())
    truth["images"][0] |= {"width": 9, "height": 9}
    truth["annotations"].append(truth["annotations"][0] | {"id": 2, "segmentation": [[1, 2]]})
    gt.write_text(json.dumps(truth))
    assert "they agree" in cli("eval", gt, dt, "--iou-type", "segm", "--verify").out


def test_verify_follows_the_reading_options(cli, demo, fixtures):
    for words in (
        (*demo, "--dt-class-offset", 1),
        (fixtures / "formats/yolo_gt", fixtures / "formats/yolo_dt"),
    ):
        run = cli("eval", *words, "--verify")
        assert (run.status, "as deteval read them" in run.out) == (0, True)


@pytest.mark.parametrize(
    ("gt", "target"),
    [("data.yaml", "labels/val/a.txt"), ("data.yaml", "val.txt"), ("labels/val", "data.yaml")],
)
def test_an_input_that_another_points_to_is_not_overwritten(cli, tmp_path, gt, target):
    files = {
        "data.yaml": "names: [cat]\nval: val.txt\n",
        "val.txt": "images/val/a.jpg\n",
        "labels/val/a.txt": "0 0.5 0.5 0.2 0.2\n",
        "dt/a.txt": "0 0.5 0.5 0.2 0.2 0.9\n",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    words = "eval", tmp_path / gt, tmp_path / "dt", "--csv"
    assert cli(*words, tmp_path / target).status == 2
    assert "would be overwritten" in cli(*words, tmp_path / target, "--overwrite").err
    assert (tmp_path / target).read_text() == files[target]
    assert [cli(*words, tmp_path / "classes.csv").status for _ in range(2)] == [0, 0]


def test_a_dead_link_among_the_labels_does_not_stop_a_second_run(cli, fixtures, tmp_path):
    folder = shutil.copytree(fixtures / "formats", tmp_path / "formats")
    (folder / "yolo_gt" / "old.names").symlink_to("nowhere")
    words = "eval", folder / "yolo_gt", folder / "yolo_dt", "--json", tmp_path / "result.json"
    assert [cli(*words).status for _ in range(2)] == [0, 0]


def test_no_input_is_overwritten(cli, fixtures, tmp_path):
    folder = shutil.copytree(fixtures / "formats", tmp_path / "formats")
    words = "eval", folder / "yolo_gt", folder / "yolo_dt", "--image-sizes", folder / "sizes.csv"
    for target in (folder / "sizes.csv", min((folder / "yolo_gt").glob("*.txt"))):
        assert "would be overwritten" in cli(*words, "--csv", target).err
    for _ in range(2):  # an earlier result beside the labels is not one of them
        assert cli(*words, "--json", folder / "yolo_dt" / "result.json").status == 0


def test_verify_fails_on_a_difference(cli, demo, monkeypatch):
    monkeypatch.setattr(DetectionResult, "_mean", lambda self, metric: 0.5)
    run = cli("eval", *demo, "--verify")
    assert run.status == 1
    assert "THEY DIFFER" in run.out


@pytest.mark.parametrize("machine", ["arm64", "x86_64"])
def test_a_difference_in_masks_on_arm_is_explained(cli, machine, monkeypatch, tmp_path):
    paths = write_scene(tmp_path, *with_masks(random_scene(1), 1))
    monkeypatch.setattr("platform.machine", lambda: machine)
    monkeypatch.setattr(DetectionResult, "_mean", lambda self, metric: 0.5)
    run = cli("eval", *paths, "--iou-type", "segm", "--verify")
    assert (run.status, "On ARM" in run.out) == (1, machine == "arm64")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["GT", "absent.json"], "absent.json"),
        (["DT", "GT"], "ground truth"),
        (["GT", "DT", "--json", "DT"], "would be overwritten"),
        (["GT", "DT", "--iou", "50"], "fractions"),
        (["GT", "DT", "--threads", "0"], "at least 1"),
    ],
)
def test_bad_use_gets_one_line(cli, one_box, words, message):
    paths = dict(zip(("GT", "DT"), one_box(), strict=True))
    run = cli("eval", *(paths.get(word, word) for word in words))
    assert (run.status, run.out, run.err.count("\n")) == (2, "", 1)
    assert message in run.err


def test_help_has_examples(cli):
    assert "deteval eval gt.json dt.json" in cli("--help").out
    assert "examples:\n  deteval eval" in cli("eval", "--help").out


def test_a_terminal_shows_progress_and_a_pipe_does_not(demo):
    program = "from deteval.cli import run, terminal; terminal._QUIET_SECONDS = 0; run()"
    command = [sys.executable, "-c", program, "eval", *demo]
    options = {"stdout": subprocess.DEVNULL, "env": os.environ | {"TERM": "xterm"}, "check": True}
    assert subprocess.run(command, stderr=subprocess.PIPE, **options).stderr == b""
    screen, terminal = pytest.importorskip("pty").openpty()
    subprocess.run(command, stderr=terminal, **options)
    assert b"%" in os.read(screen, 1 << 16)
    os.close(screen)
    os.close(terminal)


def test_a_protocol_with_one_number_prints_only_the_headline(cli, one_box):
    blocks = cli("eval", *one_box(), "--protocol", "voc12").out.split("\n\n")
    assert [line.split()[0] for line in blocks[0].splitlines()] == ["mmAP", "mAP@0.5"]
    assert blocks[1].startswith("voc12 protocol")


def test_arguments_are_parsed_before_numpy_is_imported():
    """The scan of COCO files pays only because it runs during that import."""
    program = "import sys, deteval.cli.eval; print('numpy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "False\n"


def test_output_to_the_null_device_is_not_printed(demo):
    command = [sys.executable, "-m", "deteval", "eval", *demo, "--json", os.devnull]
    printed = subprocess.run(command, capture_output=True, check=True).stdout
    assert printed.startswith(b"mmAP")
