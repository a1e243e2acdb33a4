"""A review in the page: marking, the marks' storage, and the table that goes to `audit`."""

import csv
import io
import json
from xml.etree import ElementTree

import pytest
from PIL import Image
from support.cats_and_dogs import CAT, DOG, among_hits, detection, label, truth_of
from support.pages import viewing
from support.scenes import write_scene

import deteval

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::deteval.InputWarning")]
OBJECTS = [
    label(CAT, [10, 20, 300, 200]),
    label(DOG, [40.5, 50.25, 100, 90], image=2),
    label(CAT, [5, 5, 50, 50], image=3),
]
DETECTIONS = [detection(DOG, 0.9, [400, 300, 80, 60], 3), detection(CAT, 0.8, [5, 5, 50, 50], 3)]


def result_of(objects=OBJECTS, detections=DETECTIONS):
    return deteval.evaluate(truth_of(objects), detections)


def verdicts(tab):
    script = "(all) => all.map((each) => each.dataset.verdict)"
    return tab.page.eval_on_selector_all("#cards .verdicts", script)


def download(tab, path):
    with tab.page.expect_download() as started:
        tab.click("#download")
    started.value.save_as(path)
    return list(csv.DictReader(io.StringIO(path.read_text("utf-8-sig"), newline="")))


def mark_all(tab):
    """The cards are the false alarm, the large miss and the small one."""
    tab.page.focus(".card")
    return tab.press("l", "n", "m", "n", "l")


def flagged_boxes(task):
    return [
        (
            image.get("name"),
            box.get("label"),
            [float(box.get(k)) for k in ("xtl", "ytl", "xbr", "ybr")],
        )
        for image in ElementTree.parse(task).iter("image")
        for box in image
        if box.get("label").startswith("CHECK")
    ]


def test_keys_and_buttons_mark_and_undo(report_on):
    tab = report_on(result_of(), score=0.5)
    assert tab.count("#review:visible") == 0
    assert verdicts(mark_all(tab)) == ["wrong label", "wrong model", "wrong label"]
    assert tab.text("#tally") == "3 marked wrong label: 2 · wrong model: 1"
    assert verdicts(tab.press("l")) == ["wrong label", "wrong model", ""]
    assert verdicts(tab.click("#cards [value='wrong model']")) == ["wrong model", "wrong model", ""]
    tab.click(".card >> nth=1").click("#viewer [value='wrong label']").press("n", "m")
    assert tab.text("#viewer [aria-pressed=true]").startswith("Wrong model")
    assert verdicts(tab) == ["wrong model", "wrong label", "wrong model"]
    assert tab.press("u").click("#viewer [data-undo]").text("#place b") == "2 of 3"
    tab.click("#close").click("#review [data-undo]")
    assert verdicts(tab) == ["wrong label", "wrong model", ""]
    assert verdicts(tab.click("#tally a")) == ["wrong label", "wrong model"]
    tab.page.focus("#search")
    assert verdicts(tab.press("l", "u")) == ["wrong label", "wrong model"]


def test_a_label_has_one_verdict_under_both_models(report_on):
    tab = report_on(result_of(), result_of(OBJECTS[::-1]), score=0.5).select(kind="misses")
    tab.click("#cards [value='wrong label']")
    assert verdicts(tab.select(kind="misses", model="A")) == ["wrong label", ""]


@pytest.mark.parametrize("with_detections", [False, True])
def test_audit_makes_a_task_of_the_wrong_labels(report_on, cli, tmp_path, with_detections):
    table, task = tmp_path / "review.csv", tmp_path / "task.xml"
    rows = download(mark_all(report_on(result_of(), score=0.5)), table)
    assert [(row["verdict"], row["image"], row["class"], row["marked"]) for row in rows] == [
        ("wrong label", "3.jpg", "dog", "detection"),
        ("wrong model", "1.jpg", "cat", "label"),
        ("wrong label", "2.jpg", "dog", "label"),
    ]
    files = write_scene(tmp_path, truth_of(OBJECTS[::-1]), DETECTIONS)[: 1 + with_detections]
    run = cli("audit", *files, "--review", table, "--export", task)
    assert (run.status, "2 wrong labels on 2 images" in run.out) == (0, True)
    assert flagged_boxes(task) == [
        ("2.jpg", "CHECK spurious", [40.5, 50.25, 140.5, 140.25]),
        ("3.jpg", "CHECK missing", pytest.approx([400, 300, 480, 360], abs=0.5)),
    ]
    deteval.audit(result_of(), review=table).export(tmp_path / "task.json")
    assert len(json.loads((tmp_path / "task.json").read_text())) == 2


def test_a_suspect_keeps_its_kind(report_on, tmp_path):
    result = among_hits([label(CAT), label(CAT, [101, 100, 99, 99])], [detection(CAT, 0.97)])
    tab = report_on(result).select(kind="repeated").click("#cards [value='wrong label']")
    download(tab, tmp_path / "review.csv")
    (marked,) = deteval.audit(result, review=tmp_path / "review.csv").marked
    assert (marked["kind"], marked["id"]) == ("duplicate", 2)


def test_names_stay_text_in_a_spreadsheet(report_on, tmp_path):
    truth = truth_of(OBJECTS)
    truth["categories"][1]["name"] = name = '=cmd|"é",\n:;@x'
    truth["images"][2]["file_name"] = "+1.jpg"
    result = deteval.evaluate(truth, DETECTIONS)
    rows = download(mark_all(report_on(result, score=0.5)), tmp_path / "review.csv")
    assert (rows[0]["image"], rows[0]["class"]) == ("'+1.jpg", "'=cmd|\"é\",\n:;'@x")
    marked = deteval.audit(result, review=tmp_path / "review.csv").marked
    assert [(one["class"], one["class_id"]) for one in marked] == [(name, DOG)] * 2


def test_a_table_in_fractions_fits_labels_that_have_sizes(report_on, tmp_path):
    for folder, line in {"gt": "0 0.5 0.5 0.2 0.4", "dt": "0 0.15 0.15 0.1 0.1 0.9"}.items():
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "a.txt").write_text(line)
    inputs = tmp_path / "gt", tmp_path / "dt"
    tab = report_on(deteval.evaluate(*inputs, gt_format="yolo", dt_format="yolo"), score=0.5)
    tab.page.focus(".card")
    download(tab.press("l", "n", "l"), tmp_path / "review.csv")
    (tmp_path / "pictures").mkdir()
    Image.new("RGB", (300, 100)).save(tmp_path / "pictures/a.png")
    sized = deteval.evaluate(
        *inputs, gt_format="yolo", dt_format="yolo", images=tmp_path / "pictures"
    )
    boxes = [one["bbox"] for one in deteval.audit(sized, review=tmp_path / "review.csv").marked]
    assert boxes == [pytest.approx([30, 10, 30, 10]), pytest.approx([120, 30, 60, 40])]


def test_marks_outlast_a_reload_and_stay_with_their_data(report_on, tmp_path):
    tab = mark_all(report_on(result_of(), score=0.5))
    other = result_of(detections=[detection(DOG, 0.7, [400, 300, 80, 60], 3)])
    deteval.write_report(tmp_path / "report.html", other, score=0.5)
    tab.page.reload()
    assert set(verdicts(tab.settle())) == {""}
    deteval.write_report(tmp_path / "report.html", result_of(), score=0.5, title="Again")
    tab.page.reload()
    assert verdicts(tab.settle()) == ["wrong label", "wrong model", "wrong label"]


@pytest.mark.parametrize("browser_name", ["chromium", "firefox"])
def test_under_view_marks_outlast_a_reload_and_nothing_is_written(visit, tmp_path):
    files = write_scene(tmp_path, truth_of(OBJECTS), DETECTIONS)
    with viewing(*files, "--score", 0.5, cwd=tmp_path) as (address, _):
        tab = mark_all(visit(address))
        tab.page.wait_for_selector("#thresholds", state="attached")
        tab.page.evaluate("location.reload()")
        tab.page.wait_for_selector("#review [data-undo]:disabled:visible")
        assert verdicts(tab.settle()) == ["wrong label", "wrong model", "wrong label"]
        tab.page.wait_for_selector("#thresholds", state="attached")
    assert sorted(tmp_path.iterdir()) == sorted(files)


def test_a_review_needs_no_storage(report_on, tmp_path):
    tab = report_on(result_of(), score=0.5)
    tab.page.add_init_script(
        "Object.defineProperty(window, 'localStorage', { get() { throw new Error('denied'); } })"
    )
    tab.page.reload()
    assert "does not keep the marks" in mark_all(tab.settle()).text("#review")
    assert len(download(tab, tmp_path / "review.csv")) == 3
