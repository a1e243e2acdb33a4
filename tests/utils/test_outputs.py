"""No output replaces an input or somebody's file, and a folder appears whole or not at all."""

import json
import os
import shutil
from pathlib import Path

import pytest

import deteval
from deteval._utils import outputs

pytestmark = pytest.mark.filterwarnings("ignore::deteval.InputWarning")

# Each way of writing a result: the command up to its output, and the output's name.
RESULTS = [
    ("eval gt.json dt.json --json", "out.json"),
    ("eval gt.json dt.json --json", "out.json.gz"),
    ("eval gt.json dt.json --csv", "out.csv"),
    ("eval gt.json dt.json --save", "out.deteval"),
    ("diagnose gt.json dt.json --json", "out.json"),
    ("thresholds gt.json dt.json --json", "out.json"),
    ("explain gt.json dt.json --json", "out.json"),
    ("tune gt.json dt.json -o", "out.json"),
    ("audit gt.json dt.json --export", "out.xml"),
    ("audit gt.json dt.json --export", "out.json"),
    ("audit gt.json --export", "out.xml"),
    ("audit gt.json --export", "out.json"),
    ("compare gt.json dt.json dt_b.json --resamples 100 --markdown", "out.md"),
    ("compare gt.json dt.json dt_b.json dt_c.json --resamples 100 --markdown", "out.md"),
    ("compare gt.json dt.json dt_b.json --resamples 100 --csv", "out.csv"),
    ("report gt.json dt.json -o", "out.html"),
    ("classify animals.csv --csv", "out.csv"),
    ("classify animals.csv --json", "out.json"),
    ("semantic segmentation/gt_labels segmentation/dt_labels --csv", "out.csv"),
    ("panoptic segmentation/gt.json segmentation/dt.json --csv", "out.csv"),
    *(("tradeoff models.csv -o", f"out.{ending}") for ending in ("png", "svg", "pdf", "jpg")),
]


@pytest.fixture(autouse=True)
def inputs(fixtures, tmp_path, monkeypatch):
    for name in ("gt.json", "dt.json", "dt_b.json"):
        shutil.copy(fixtures / "demo" / name, tmp_path)
    shutil.copy(tmp_path / "dt.json", tmp_path / "dt_c.json")
    shutil.copy(fixtures / "classification" / "animals.csv", tmp_path)
    shutil.copytree(fixtures / "segmentation", tmp_path / "segmentation")
    (tmp_path / "models.csv").write_text("model,mmAP,GFLOPs\nsmall,0.3,10\nlarge,0.4,90\n")
    monkeypatch.chdir(tmp_path)


def contents(folder="."):
    return {str(path): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.mark.slow
@pytest.mark.parametrize(("command", "name"), RESULTS)
def test_a_result_replaces_only_an_earlier_one_of_its_kind(cli, command, name):
    words = [*command.split(), name]
    shutil.copy("dt_b.json", name)
    before = contents()
    run = cli(*words)
    assert (run.status, run.out, contents()) == (2, "", before)
    assert f"{name} exists already" in run.err
    assert "--overwrite" in run.err

    assert cli(*words, "--overwrite").status == 0
    assert Path(name).read_bytes() != before[name]
    assert cli(*words).status == 0


@pytest.mark.parametrize("flag", ["--json", "--markdown", "--csv"])
def test_a_wildcard_after_a_flag_does_not_cost_the_first_model(cli, flag):
    before = contents()
    assert cli("compare", "gt.json", flag, "dt.json", "dt_b.json", "dt_c.json").status == 2
    assert contents() == before


def test_one_kind_of_result_does_not_replace_another(cli):
    assert cli("eval", "gt.json", "dt.json", "--save", "a.deteval").status == 0
    assert cli("tune", "gt.json", "dt.json", "-o", "settings.json").status == 0
    before = contents()
    for target in ("a.deteval", "settings.json"):
        assert cli("eval", "gt.json", "dt.json", "--json", target).status == 2
        assert cli("compare", "gt.json", "dt.json", "dt_b.json", "--markdown", target).status == 2
    assert contents() == before


def test_a_ranking_with_costs_added_by_hand_is_kept(cli):
    Path("out.csv").write_text("model,mmAP,mAP50,low,high,verdict,GFLOPs\na,1,1,1,1,best,90\n")
    assert cli("compare", "gt.json", "dt.json", "dt_b.json", "--csv", "out.csv").status == 2


def test_a_task_that_came_back_from_review_is_kept(cli):
    assert cli("audit", "gt.json", "dt.json", "--export", "task.json").status == 0
    tasks = json.loads(Path("task.json").read_text())
    Path("task.json").write_text(json.dumps([{"id": 1} | task for task in tasks]))
    assert cli("audit", "gt.json", "dt.json", "--export", "task.json").status == 2


def test_an_empty_file_as_from_mktemp_is_replaced(cli):
    Path("out").touch()
    assert cli("eval", "gt.json", "dt.json", "--json", "out").status == 0
    assert json.loads(Path("out").read_text())["images"] == 60


@pytest.mark.parametrize("more", [[], ["--overwrite"]])
@pytest.mark.parametrize(
    "command",
    [
        "eval gt.json dt.json --json gt.json",
        "eval gt.json dt.json --save link.json",
        "eval set dt.json --json set/instances_val.json",
        "eval voc dt.json --split test --csv voc/ImageSets/Main/test.txt",
        "diagnose table dt.json --tables table",
        "convert gt.json gt.json --to coco",
        "convert set set/instances_val.json --to coco",
        "convert voc/Annotations voc/Annotations --to voc",
    ],
)
def test_what_was_read_is_never_replaced(cli, command, more):
    os.symlink("dt.json", "link.json")
    for folder in ("set", "table", "voc/ImageSets/Main"):
        os.makedirs(folder)
    shutil.copy("gt.json", "set/instances_val.json")
    Path("set/README.md").write_text("The labels.")
    truth = deteval.read("gt.json")
    deteval.write(truth, "table/objects.csv", "csv")
    deteval.write(truth, "voc/Annotations", "voc")
    stems = [path.stem for path in Path("voc/Annotations").glob("*.xml")]
    Path("voc/ImageSets/Main/test.txt").write_text("\n".join(stems))
    if command.startswith("eval voc"):
        cli("convert", "dt.json", "by_name.csv", "--to", "csv", "--gt", "gt.json")
        command = command.replace("dt.json", "by_name.csv")
    before = contents()
    run = cli(*command.split(), *more)
    assert run.status == 2
    assert "would be overwritten" in run.err or (not more and "exists already" in run.err)
    assert contents() == before


@pytest.mark.parametrize("target", ["gt.json", "dt.json", "dt_b.json"])
@pytest.mark.parametrize(
    "write",
    [
        lambda result, path, **more: result.save(path, **more),
        lambda result, path, **more: deteval.write_report(path, result, **more),
        lambda result, path, **more: deteval.tune(result).save(path, **more),
        lambda result, path, **more: deteval.audit(result).export(path, **more),
    ],
    ids=["save", "report", "settings", "export"],
)
def test_python_s_writers_have_the_same_guard(write, target):
    result, before = deteval.evaluate("gt.json", "dt.json"), contents()
    with pytest.raises(deteval.InputError) as refusal:
        write(result, target)
    assert (refusal.value.code, contents()) == ("output-exists", before)
    if target == "dt_b.json":
        write(result, target, overwrite=True)
        write(result, target)
        assert Path(target).read_bytes() != before[target]
    else:
        with pytest.raises(deteval.InputError, match="is an input"):
            write(result, target, overwrite=True)


@pytest.mark.parametrize(
    ("format", "name"),
    [("coco", "out.json"), ("csv", "out.csv.gz"), ("parquet", "out.parquet"), ("yolo", "out")],
)
def test_converted_data_replaces_nothing_that_differs(cli, format, name):
    words = ["convert", "gt.json", name, "--to", format]
    assert cli(*words).status == 0
    first = contents()
    assert cli(*words).status == 0
    refused = cli(*words, "--classes", "person")
    assert (refused.status, contents()) == (2, first)
    assert "--overwrite" in refused.err

    assert cli(*words, "--classes", "person", "--overwrite").status == 0
    assert deteval.read(name).classes.names == ("person",)
    assert not list(Path().rglob(".*"))


def test_a_replaced_folder_keeps_no_label_file_of_the_old_one(cli):
    assert cli("convert", "gt.json", "fresh", "--to", "yolo").status == 0
    os.mkdir("labels")
    Path("labels/other.txt").write_text("0 0.5 0.5 0.1 0.1\n")
    assert cli("convert", "gt.json", "labels", "--to", "yolo", "--overwrite").status == 0
    assert sorted(os.listdir("labels")) == sorted(os.listdir("fresh"))


def test_a_folder_with_pictures_is_never_replaced(cli):
    os.mkdir("images")
    Path("images/a.jpg").write_bytes(b"a picture")
    run = cli("convert", "gt.json", "images", "--to", "yolo", "--overwrite")
    assert (run.status, os.listdir("images")) == (2, ["a.jpg"])
    assert "a.jpg" in run.err


@pytest.mark.slow
@pytest.mark.parametrize("table_format", ["csv", "parquet"])
def test_folders_of_results_are_written_again_and_keep_other_files(cli, table_format):
    words = ["diagnose", "gt.json", "dt.json", "--tables", "out", "--table-format", table_format]
    assert cli(*words, "--plots", "out").status == 0
    Path("out/notes.txt").write_text("mine")
    before = contents("out")
    assert cli(*words, "--plots", "out").status == 0
    assert contents("out") == before

    Path(f"out/images.{table_format}").write_text("image,width,height\n")
    before = contents("out")
    assert cli(*words).status == 2
    assert contents("out") == before


@pytest.mark.parametrize("stop_at", range(5))
@pytest.mark.parametrize("earlier", [None, {}, {"a.txt": "old", "kept.md": "mine"}])
def test_an_interrupt_leaves_a_folder_whole_or_as_it_was(monkeypatch, earlier, stop_at):
    if earlier is not None:
        os.mkdir("out")
    for name, text in (earlier or {}).items():
        Path("out", name).write_text(text)
    rename, calls = os.rename, iter(range(100))

    def interrupted(source, target):
        rename(source, target)
        if next(calls) == stop_at:
            raise KeyboardInterrupt

    monkeypatch.setattr(os, "rename", interrupted)
    new = {"a.txt": "1", "b.txt": "2", "c.txt": "3"}
    try:
        outputs.write_folder("out", new)
        allowed = [(earlier or {}) | new]
    except KeyboardInterrupt:
        allowed = [earlier] if earlier else [{}, new]
    assert {path.name: path.read_text() for path in Path("out").glob("*")} in allowed
    assert not list(Path().rglob(".*"))


def test_the_working_folder_is_filled_and_not_swapped(cli, monkeypatch):
    os.mkdir("labels")
    monkeypatch.chdir("labels")
    assert cli("convert", "../gt.json", ".", "--to", "yolo").status == 0
    assert "classes.txt" in os.listdir()
