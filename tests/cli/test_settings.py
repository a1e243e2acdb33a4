"""The settings file stands for flags, and for the ground truth."""

import inspect
import subprocess
import sys

import pytest

import deteval
from deteval._io.options import OPTIONS
from deteval.cli.settings import flags_by_key

BOX = {"image_id": 1, "category_id": 1, "bbox": [20, 20, 10, 10]}
TRUTH = {
    "images": [{"id": 1, "width": 99, "height": 99, "site": "a"}],
    "categories": [{"id": 1, "name": "cat"}, {"id": 2, "name": "dog"}],
    "annotations": [BOX | {"id": 1}],
}
# IoU 0.8 meets 7 of COCO's 10 thresholds, and IoU 1 meets all.
NEAR, EXACT = [BOX | {"bbox": [20, 20, 10, 8], "score": 0.9}], [BOX | {"score": 0.9}]


@pytest.fixture
def project(files):
    files({"data/gt.json": TRUTH, "a.json": NEAR, "b.json": EXACT, "c.json": NEAR})
    return lambda text, name="deteval.toml": files({name: text})


def mmap(cli, *words):
    run = cli("eval", *words, "--json", "-")
    assert run.status == 0, run.err
    return round(run.json["mmAP"], 6)


def test_the_keys_are_the_keywords_of_evaluate():
    keywords = set(inspect.signature(deteval.evaluate).parameters) - {"dt", "reading"}
    others = "slices", "sequences", "group_by", "require"
    assert set(flags_by_key()) == {*keywords, *OPTIONS, *others}


def test_flags_win_and_the_file_can_be_left_out(cli, project):
    project('\ufeffgt = "data/gt.json"\r\niou = 0.5\r\n'.encode())
    assert mmap(cli, "a.json") == mmap(cli, "data/gt.json", "a.json") == 1
    assert mmap(cli, "--iou", 0.9, "a.json") == 0
    assert mmap(cli, "data/gt.json", "a.json", "--no-config") == 0.7
    assert "deteval.toml, and used gt, iou" in cli("eval", "a.json").err


def test_a_flag_wins_over_the_same_rule(cli, project):
    project('gt = "data/gt.json"\nrules = { iou_thresholds = [0.9], score_floor = 0.1 }')
    assert mmap(cli, "a.json") == 0
    assert mmap(cli, "a.json", "--iou", 0.5, "--score", 0.5) == 1


def test_paths_start_at_the_folder_of_the_file(cli, project):
    project('gt = "gt.json"\nimage_list = "list.txt"', "data/team.toml")
    project("1\n", "data/list.txt")
    assert mmap(cli, "a.json", "--config", "data/team.toml") == 0.7


def test_pyproject_is_read_only_with_its_table(cli, project):
    project("[project\nbroken", "pyproject.toml")
    assert cli("eval", "data/gt.json", "a.json").err == ""
    project('[project]\nname = "x"\n[tool.deteval]\ngt = "data/gt.json"', "pyproject.toml")
    assert mmap(cli, "a.json") == 0.7
    project('gt = "data/gt.json"\niou = [0.5]')
    assert mmap(cli, "a.json") == 1


def test_values_may_stand_in_place_of_files_and_repeated_flags(cli, project):
    project(
        'gt = "data/gt.json"\nimage_list = [1]\nclass_map = { cat = "pet", dog = "pet" }\n'
        'classes = "pet"\narea_ranges = { tiny = [0, 256] }\niou_type = "bbox"\nstrict = false'
    )
    result = cli("eval", "a.json", "--json", "-").json
    assert [one["name"] for one in result["classes"]] == ["pet"]
    assert result["metrics"]["AP_tiny"] == pytest.approx(0.7)


def test_commands_take_the_detections_alone(cli, project):
    project('gt = "data/gt.json"')
    for truth in ([], ["data/gt.json"]):
        pair = cli("compare", *truth, "a.json", "b.json", "--json", "-").json
        assert pair["delta"] == pytest.approx(0.3)
        ranked = cli("compare", *truth, "a.json", "b.json", "c.json", "--json", "-").json
        assert len(ranked["models"]) == 3
        assert cli("report", *truth, "a.json", "b.json").status == 0
        for command in ("diagnose", "thresholds", "explain", "audit"):
            run = cli(command, *truth, "a.json")
            assert (run.status, "used gt" in run.err) == (0, not truth), run.err
    project(TRUTH, "other.json")
    assert "used none" in cli("compare", "other.json", "a.json", "b.json").err


def test_a_saved_result_is_not_read_a_second_time(cli, project):
    project([BOX | {"category_id": 2, "score": 0.9}], "shifted.json")
    project('gt = "data/gt.json"\ndt_class_offset = 1\n[[require]]\nmetric = "mmAP"\nmin = 1')
    assert mmap(cli, "shifted.json", "--save", "run.deteval") == mmap(cli, "run.deteval") == 1
    assert cli("check", "run.deteval").status == 0
    assert cli("check", "shifted.json", "--baseline", "run.deteval").status == 0
    assert cli("check", "run.deteval", "--baseline", "shifted.json").status == 0


def test_group_by_alone_does_not_ask_eval_for_intervals(cli, project):
    project('gt = "data/gt.json"\ngroup_by = "site"')
    assert "intervals" not in cli("eval", "a.json", "--json", "-").json
    assert "used gt, group_by" in cli("eval", "a.json", "--interval").err


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("clas_map = {}", "no key 'clas_map'. The nearest is 'class_map'"),
        ("max-dets = 5", "The nearest is 'max_dets'"),
        ('model = "run.py:make"', "no key 'model'"),
        ('iou = "0.5"', "iou must be a number"),
        ("max_dets = [1, 2.5]", "max_dets must be a whole number"),
        ("threads = true", "threads must be a whole number"),
        ('strict = "no"', "strict must be true or false"),
        ("gt = 5", "gt must be text"),
        ("images = [1]", "images must be text"),
        ("classes = []", "classes must be"),
        ('iou_type = "boxes"', "iou_type must be one of bbox"),
        ('class_map = ["a"]', "class_map must be a table"),
        ('class_map = { a = ["b"] }', "class_map.a must be one name"),
        ("area_ranges = { tiny = 5 }", "area_ranges.tiny must be two numbers"),
        ('[require]\nmetric = "mmAP"', "[[require]]"),
        ('[[require]]\nmetric = "mmAP"\nmin = 0\ngt = "x"', "above the first [[require]]"),
        (r'gt = "data\labels"', "forward slashes"),
    ],
)
def test_a_mistake_is_one_error_that_names_the_key(cli, project, text, message):
    project(text)
    run = cli("eval", "data/gt.json", "a.json")
    assert (run.status, run.err.count("\n")) == (2, 1)
    assert run.err.startswith("error: deteval.toml")
    assert message in run.err
    assert cli("eval", "--help").status == 0


def test_no_output_replaces_the_settings(cli, project, tmp_path):
    project('gt = "data/gt.json"')
    assert cli("eval", "a.json", "--json", "deteval.toml", "--overwrite").status == 2
    assert (tmp_path / "deteval.toml").read_text() == 'gt = "data/gt.json"'


def test_without_settings_nothing_is_imported_for_them(project):
    project('[project]\ndependencies = ["deteval"]', "pyproject.toml")
    code = (
        "import sys; from deteval.cli import main; main(['eval', 'data/gt.json', 'a.json']);"
        "sys.exit('tomllib' in sys.modules or 'deteval.cli.settings' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)


def test_a_saved_baseline_is_compared_under_the_class_map(cli, project):
    project('gt = "data/gt.json"\nclass_map = { cat = "pet", dog = "pet" }')
    assert cli("eval", "a.json", "--save", "a.deteval").status == 0
    run = cli("compare", "a.deteval", "b.json", "--json", "-")
    assert run.status == 0, run.err
    assert run.json["delta"] == pytest.approx(1 - 0.7)


def test_an_error_names_the_key_that_caused_it(cli, project):
    project('gt = "data/gt.json"\nclass_map = { cow = "pet" }')
    assert "(class_map in deteval.toml) renames" in cli("eval", "a.json").err
    assert "--class-map renames" in cli("eval", "a.json", "--class-map", "hen=pet").err
