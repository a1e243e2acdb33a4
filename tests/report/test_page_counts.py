"""What the page counts under a selection equals what Python gives for it."""

import json

import numpy as np
import pytest
from support.detectors import simulate
from support.scenes import random_scene, with_keypoints, with_masks

import deteval
from deteval import Detections, GroundTruth
from deteval._analysis.diagnosis.error_types import NAMES
from deteval.protocols import COCO, PROTOCOLS

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::deteval.InputWarning")]
# The boxes of the scenes lie on a coarse grid, and their images list no absent classes.
BY_CHANCE = ["copied-labels", "duplicate-detection", "no-negative-labels"]
RULES = {name: rules.derive(iou_type="bbox") for name, rules in PROTOCOLS.items()} | {
    "segm": COCO.derive(iou_type="segm"),
    "keypoints": COCO.derive(iou_type="keypoints"),
    "obb": COCO.derive(iou_type="obb"),
    "one class": COCO.derive(class_agnostic=True),
    "no IoU 0.5": COCO.derive(iou_thresholds=[0.75, 0.3, 0.05]),
    "half a group": PROTOCOLS["openimages"].derive(group_weight=0.5),
    "uninterpolated": COCO.derive(interpolation="uninterpolated"),
    "to one": COCO.derive(interpolation="trapezoid101_to_one"),
}


def approx(value):
    return pytest.approx(value, abs=1e-12, nan_ok=True)


def totals(tab):
    kinds = tab.kinds()
    return kinds["hits"], kinds["alarms"], kinds["misses"]


def as_totals(counts):
    return counts.tp[0], counts.fp[0], counts.fn[0]


@pytest.mark.parametrize("name", RULES)
def test_every_protocol_and_geometry_at_any_threshold(report_on, name):
    scene = random_scene(3, images=30)
    shapes = {"segm": with_masks, "obb": with_masks, "keypoints": with_keypoints}.get(name)
    truth, found = shapes(scene, 3) if shapes else scene
    if name == "obb":
        for row in (*truth["annotations"], *found):
            x, y, w, h = row["bbox"]
            row["segmentation"] = [[x + 2, y, x + w + 3, y + 2, x + w + 1, y + h + 3, x, y + h + 1]]
    result = deteval.evaluate(truth, found, RULES[name], accept=BY_CHANCE)
    tab, scores = report_on(result), result.matches.detections.score
    assert tab.figure("mmap") == approx(result.mmap)
    ious = result.protocol.iou_thresholds
    for at, score in enumerate([0.0, float(np.sort(scores)[len(scores) // 2]), 0.77, 2.0]):
        iou = round(ious[3 * at % len(ious)], 12)
        expected = deteval.diagnose(result, iou=iou, score=score)
        kinds = tab.select(iou=iou, score=score).kinds()
        assert totals(tab) == as_totals(expected.overall)
        assert tab.figure("map") == approx(expected.map)
        assert tab.figure("precision") == approx(expected.overall.precision[0])
        types = expected.errors.detection_type[scores >= score]
        assert [kinds[kind] for kind in NAMES[:5]] == [(types == at).sum() for at in range(5)]
        if name != "half a group":
            assert kinds["missed"] == expected.errors.counts["missed"]
        matrix = expected.confusion.to_dict()
        labels = [*matrix["labels"][:-1], "no match"]
        assert tab.matrix() == {(labels[t], labels[p]): count for t, p, count in matrix["cells"]}
        rows = tab.table("class-table")
        for row in expected.per_class():
            shown = rows.get(row["name"], {"hits": 0, "alarms": 0, "misses": 0})
            assert [float(shown[key]) for key in ("hits", "alarms", "misses")] == [
                row[key] for key in ("tp", "fp", "fn")
            ]
        assert f"(D-ECE) {expected.calibration.ece:.3f}" in tab.text("#calibration")


@pytest.mark.parametrize("seed", [1, 2])
def test_sizes_and_slices(report_on, seed):
    truth, found = random_scene(seed, images=40)
    for at, image in enumerate(truth["images"]):
        image["light"] = "day" if at % 3 else "night"
    for at, row in enumerate(truth["annotations"]):
        row["occluded"] = "yes" if at % 4 else "no"
    result = deteval.evaluate(truth, found, accept=BY_CHANCE)
    tab = report_on(result, slice_by=["light", "occluded"])
    for iou, score in ((0.5, 0.3), (0.75, 0.0)):
        slices = deteval.diagnose(
            result, iou=iou, score=score, slice_by=["size", "light", "occluded"]
        ).slices
        rows = tab.select(iou=iou, score=score).table("group-table")
        for group in slices:
            name = f"{group.by}: {group.value}"
            where = {"size": group.value} if group.by == "size" else {"slice": name}
            tab.select(iou=iou, score=score, **where)
            listed = tuple(float(rows[name][key]) for key in ("hits", "alarms", "misses"))
            assert totals(tab) == listed == as_totals(group.kept)
            assert (tab.figure("mmap"), tab.figure("map")) == approx((group.mmap, group.map))
    night = [image["id"] for image in truth["images"] if image["light"] == "night"]
    label = int(result.n_objects.argmax())
    part = result.subset(images=night, classes=[result.classes.ids[label]])
    tab.select(slice="light: night", size="small", class_=result.classes.names[label])
    assert tab.figure("mmap") == approx(part.metrics["APs"])


def test_the_list_has_as_many_pictures_as_the_count_says(report_on, demo):
    tab = report_on(deteval.evaluate(*demo))
    for kind, count in tab.select(class_="car", iou=0.75).kinds().items():
        tab.select(class_="car", iou=0.75, kind=kind)
        assert tab.count(".card") == min(count, 12)
        assert tab.text("#shown").startswith(
            f"{min(count, 12):g} of {count:g} " if count else "There"
        )
    count = tab.select(class_="car", iou=0.75, kind="objects").kinds()["objects"]
    for _ in range(3):
        if tab.count("#more button"):
            tab.click("#more button")
    assert tab.count(".card") == count > 36
    (truth, detected), in_cell = next(
        item for item in tab.select().matrix().items() if len({*item[0], "no match"}) == 3
    )
    tab.click("#matrix .wrong a")
    assert tab.text("#gallery-title") == f"{truth}, detected as {detected}"
    assert tab.count(".card") == in_cell


def test_new_false_alarms_are_what_b_broke(report_on, demo):
    found = json.loads(demo[1].read_text())
    more = [
        {"image_id": 1 + at, "category_id": 2, "bbox": [630, 470, 9, 9], "score": 0.99}
        for at in range(40)
    ]
    tab = report_on(deteval.evaluate(*demo), deteval.evaluate(demo[0], [*more, *found]))
    kinds = tab.kinds()
    assert [kinds[key] for key in ("broke", "new-alarms", "lost", "fixed")] == [40, 40, 0, 0]
    assert tab.texts(".card strong") == ["car 0.99"] * 12


def test_lowered_scores_lose_their_objects(report_on, demo):
    found = json.loads(demo[1].read_text())
    lowered = [
        row | {"score": row["score"] * (0.3 if row["category_id"] == 2 else 1)} for row in found
    ]
    a, b = deteval.evaluate(*demo), deteval.evaluate(demo[0], lowered)
    cars = deteval.diagnose(a, score=0.573).per_class()[1]
    kinds = report_on(a, b, score=0.573).kinds()
    assert (kinds["lost"], kinds["gone-alarms"], kinds["found"]) == (cars["tp"], cars["fp"], 0)
    assert len(deteval.write_report(None, a, b, score=0.573).comparison.newly_lost) == cars["tp"]


def test_changes_equal_those_of_compare_though_the_objects_are_in_another_order(report_on, demo):
    truth = json.loads(demo[0].read_text())
    truth["annotations"].reverse()
    a, b = deteval.evaluate(*demo), deteval.evaluate(truth, demo[1].with_name("dt_b.json"))
    kinds = report_on(a, b).select(score=0.3, iou=0.75).kinds()
    expected = deteval.compare(a, b, iou=0.75, score=0.3, resamples=2)
    assert (kinds["found"], kinds["lost"]) == (len(expected.newly_found), len(expected.newly_lost))
    before, after = (deteval.diagnose(each, iou=0.75, score=0.3).overall.fp[0] for each in (a, b))
    assert kinds["new-alarms"] - kinds["gone-alarms"] == after - before


def test_the_page_opens_at_the_threshold_of_a_goal(report_on, demo):
    result = deteval.evaluate(*demo)
    expected = deteval.thresholds(result, precision=0.95).overall.rows()[0]
    tab = report_on(result, precision=0.95)
    assert float(tab.page.input_value("#score")) == float(expected["printed"])
    assert totals(tab) == (expected["tp"], expected["fp"], expected["fn"])


def test_any_of_400_classes_shows_its_errors(report_on):
    result = simulate(images=300, classes=400, objects=12).evaluate()
    tab, expected = report_on(result), deteval.diagnose(result)
    assert "30 of " in tab.text("#class-table p")
    for row in [row for row in expected.per_class() if row["fn"]][-5:]:
        tab.select(class_=row["name"])
        assert tab.count(".card svg") == min(row["fp"] + row["fn"], 12)
        assert (
            sum(n for (truth, _), n in tab.matrix().items() if truth == row["name"])
            == row["objects"]
        )
        assert tab.figure("map") == approx(row["AP_at_iou"])


def test_a_small_file_says_what_it_left_out(report_on, tmp_path):
    result = simulate(images=6000, false_alarms=8).evaluate()
    tab = report_on(result, max_size=1)
    assert (tmp_path / "report.html").stat().st_size < 1.7e6
    said = tab.text("#left-out")
    assert f"60,000 highest-scoring of {len(result.matches.ranked):,} detections" in said
    assert "of the 6,000 images" in said
    assert "does not hold the shapes of" in tab.text("#gallery-note")
    assert totals(tab) == as_totals(deteval.diagnose(result).overall)


def test_nothing_to_find_and_nothing_found(report_on):
    nothing = deteval.evaluate(random_scene(0)[0], [])
    assert totals(report_on(nothing, nothing)) == (0, 0, nothing.n_objects.sum())
    empty = GroundTruth.from_arrays([], [], np.empty((0, 4)))
    tab = report_on(
        deteval.evaluate(empty, Detections.from_arrays([1], [1], [[0, 0, 1, 1]], [7.5]))
    )
    assert (totals(tab), tab.text("#mmap"), tab.count(".card svg")) == ((0, 1, 0), "n/a", 1)
    assert "calibration does not apply" in tab.text("#charts")


def test_the_view_of_label_errors_lists_the_audits_likely_suspects(report_on, demo, fixtures):
    results = [deteval.evaluate(demo[0], dt) for dt in (demo[1], fixtures / "demo" / "dt_b.json")]
    for models in (results[:1], results):
        likely = [each for each in deteval.audit(models).suspects if each["suspicion"] >= 0.5]
        page = report_on(*models, top=100).page
        page.click('[data-kind="labels"]')
        page.wait_for_selector('body[aria-busy="false"] #cards .card >> text=Label:')
        assert page.inner_text('[data-kind="labels"] b') == str(len(likely))
        files = sorted(page.locator("#cards .file").all_inner_texts())
        assert files == sorted(each["file_name"] for each in likely)
