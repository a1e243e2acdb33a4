"""What the page says is true, and a card shows the evidence that put it in its list."""

import json

import numpy as np
import pytest
from support.cats_and_dogs import CAT, DOG, among_hits, detection, label, truth_of
from support.pages import viewing

import deteval

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::deteval.InputWarning")]


def opened(tab):
    return tab.click(".card").text("#marks [aria-current=true]")


def test_a_cell_shows_the_detection_that_made_it(report_on):
    result = among_hits(
        [label(CAT)], [detection(DOG, 0.9), detection(CAT, 0.1, [102, 100, 99, 99])]
    )
    tab = report_on(result, score=0.2).click("#matrix .wrong a")
    assert sorted(tab.texts(".card .caption")) == ["cat", "dog 0.90"]
    words = "Miss: taken for dog detection: dog 0.90; IoU 1.000"
    assert words in tab.text(".card .words")
    assert words in opened(tab)


def test_a_card_names_the_threshold_only_where_it_is_not_reached(report_on):
    found = [detection(DOG, 0.9), detection(CAT, 0.9, [100, 100, 100, 25], 2)]
    tab = report_on(among_hits([label(CAT), label(CAT, image=2)], found), score=0.2)
    for kind, words in {
        "wrong-class": "detected as dog 0.90; IoU 1.000",
        "loosely-placed": "detected as cat 0.90; IoU 0.250, needs 0.5",
    }.items():
        assert tab.select(kind=kind).text(".card .words > span") == words


def test_a_false_alarm_on_a_crowd_is_not_said_to_lie_on_nothing(report_on):
    found = [detection(DOG, 0.9), detection(DOG, 0.8, [300, 300, 50, 50])]
    tab = report_on(among_hits([label(CAT, iscrowd=1)], found), score=0.2).select(kind="background")
    reasons = ["on an ignored label of cat", "on no labelled object"]
    assert tab.texts("#cards .words > span") == reasons


def test_a_placeholder_is_not_shown_as_a_score(report_on):
    result = deteval.evaluate(truth_of([label(CAT)]), [detection(DOG, -1)])
    assert report_on(result).select(kind="alarms").text(".card strong") == "dog"
    assert [card.name for card in result.gallery("alarms").cards] == ["dog"]


def test_a_name_cannot_reverse_the_numbers_after_it(report_on):
    truth = truth_of([label(CAT)])
    truth["categories"][1]["name"] = "dog\u202e"
    tab = report_on(deteval.evaluate(truth, [detection(DOG, 0.9)]), score=0.5)
    assert r"detected as dog\u202e 0.90; IoU 1.000" in opened(tab.select(kind="misses"))
    assert "\u202e" not in tab.page.text_content("main") + tab.page.text_content("#viewer")


@pytest.mark.parametrize("is_of_b", [False, True])
def test_a_suspect_shows_the_evidence_of_the_audit(report_on, is_of_b):
    objects = [
        label(CAT),
        label(CAT, image=2),
        label(DOG, image=3),
        label(DOG, [101, 100, 99, 99], 3),
    ]
    found = [
        detection(DOG, 0.99),
        detection(CAT, 0.01, [101, 100, 99, 99]),
        detection(CAT, 0.98, [100, 100, 100, 55], 2),
        detection(DOG, 0.97, image=3),
        *(detection(DOG, 0.011 + at / 1e4, [500, 300, 50, 50], at) for at in range(10, 70)),
    ]
    results = [among_hits(objects, found)]
    if is_of_b:  # A has weaker evidence, and the labels in another order
        results.insert(0, among_hits(objects[::-1], [detection(DOG, 0.5), *found[1:]]))
    tab = report_on(*results, score=0.005)
    for kind, words in {
        "mislabelled": "mislabelled? confidently detected as another class; detection: dog 0.99",
        "loose-label": "loosely drawn? confidently detected a little way off; detection: cat 0.98",
        "repeated": "Label: repeated? another label has nearly its shape; label: dog",
    }.items():
        assert words in tab.select(kind=kind).text(".card .words")
        assert "Found" not in tab.text(".card .words")
        assert tab.count(".card .mark:not(.faint)") == 2
        assert words in opened(tab)


def test_a_miss_whose_detection_another_label_took(report_on):
    result = among_hits([label(CAT), label(CAT, [100, 100, 100, 60])], [detection(CAT, 0.9)])
    words = report_on(result).select(kind="missed").text(".card .words")
    assert "another label took that detection; detection: cat 0.90; IoU 0.600" in words


def test_poses_without_keypoints_are_no_repeats(report_on):
    points = np.c_[np.linspace(110, 190, 17), np.linspace(110, 190, 17), np.full(17, 2)]
    pose = {"keypoints": points.ravel().tolist(), "num_keypoints": 17, "area": 9000}
    blank = {"keypoints": [0] * 51, "num_keypoints": 0, "area": 9000}
    objects = [label(CAT, **pose), label(CAT, [150, 150, 80, 80], **blank)]
    objects += [label(CAT, image=2, **pose), label(CAT, [99, 99, 101, 101], 2, **pose)]
    found = [{"image_id": 1, "category_id": CAT, "keypoints": pose["keypoints"], "score": 434.59}]
    tab = report_on(deteval.evaluate(truth_of(objects), found, iou_type="keypoints"))
    assert tab.select(kind="repeated").texts(".card .file") == ["2.jpg"]
    assert "Scores are fractions" not in tab.text("footer")


@pytest.mark.parametrize("browser_name", ["chromium", "firefox"])
def test_a_pose_with_its_sides_swapped(report_on):
    x, y = np.r_[150, np.tile([190, 110], 8)], np.r_[100, np.repeat(np.arange(110, 190, 10), 2)]
    points = np.c_[x, y, np.full(17, 2)]
    swapped, shifted = points.copy(), points.copy()
    swapped[5:, 0] = 300 - x[5:]  # the 12 joints below the head
    shifted[5:, 1] += 100
    pose = {"keypoints": points.ravel().tolist(), "num_keypoints": 17, "area": 9000}
    found = [
        {"image_id": image, "category_id": CAT, "keypoints": joints.ravel().tolist(), "score": 0.9}
        for image, joints in ((1, swapped), (2, shifted))
    ]
    truth = truth_of([label(CAT, image=image, **pose) for image in (1, 2)])
    tab = report_on(deteval.evaluate(truth, found, iou_type="keypoints"), score=0.5)
    first, second = tab.select(kind="alarms").texts(".card .words")
    assert "needs 0.5; left and right are swapped; 12 joints off" in first
    assert "needs 0.5; 12 joints off" in second
    tab.click(".card")
    drawn = [
        tab.page.get_attribute(f"#stage .detections .joints.{kind}", "d").count("M")
        for kind in ("left", "right", "off")
    ]
    assert drawn == [8, 8, 12]


def test_two_models_share_one_threshold_and_the_verdict_says_what_got_worse(report_on, demo):
    better = json.loads(demo[1].with_name("dt_b.json").read_text())
    for row in better:
        row["score"] *= 0.3 if row["category_id"] == 2 else 1
    tab = report_on(deteval.evaluate(*demo), deteval.evaluate(demo[0], better))
    score = tab.page.input_value("#score")
    for model in "AB":
        tab.select(model=model)
        rates = f"precision {tab.figure('precision'):.3f} and recall {tab.figure('recall'):.3f}"
        assert (
            f"Scores of {score} or more give {rates}" in tab.texts(".diagnosis")["AB".index(model)]
        )
    cars = deteval.diagnose(deteval.evaluate(*demo), score=float(score)).per_class()[1]
    loss = f"car: B finds 0 of {cars['objects']}, and A finds {cars['tp']}"
    assert loss == tab.text("#worse li")


def test_background_is_only_a_type_of_false_alarm(report_on):
    result = among_hits([label(CAT)], [detection(CAT, 0.9, [100, 100, 100, 30])])
    tab = report_on(result, score=0.2).click("#matrix tbody tr:last-child a")
    assert tab.text("#gallery-title") == "cat detections that match no label"
    assert (tab.count(".card"), tab.kinds()["background"]) == (1, 0)
    assert "background" not in tab.text("#confusion").lower()


def test_the_advice_links_to_the_detections_that_it_counts(report_on):
    alarms = [detection(DOG, 0.97 - at / 100, image=at) for at in (1, 2, 3)]
    duplicate = [detection(CAT, 0.99, image=4), detection(CAT, 0.98, [101, 100, 99, 99], 4)]
    tab = report_on(among_hits([label(CAT), label(CAT, image=4)], alarms + duplicate))
    score = tab.page.input_value("#score")
    assert "under 3 confident detections" in tab.text("#advice")
    tab.click("#first >> text=confident detections")
    assert tab.texts(".card .file") == ["1.jpg", "2.jpg", "3.jpg"]
    assert tab.texts(".card .words b") == ["Label: mislabelled?", *["Label: missing?"] * 2]
    assert tab.page.input_value("#score") == score


def test_the_heading_and_the_list_agree(report_on, demo):
    tab = report_on(deteval.evaluate(*demo))
    assert tab.select(kind="labels", size="small").text("#gallery-note .scope") == "All classes"
    tab.select().click("#matrix .wrong a").click("#class-table tbody th a")
    assert tab.text("#gallery-title") == "All errors"
    assert {text.split()[0] for text in tab.texts(".card strong")} == {tab.text("#chips bdi")}


def crowded():
    """Return 120 objects on one image and their detections, of which the protocol scores 100."""
    boxes = [[50 * (at % 12), 45 * (at // 12), 40, 40] for at in range(120)]
    found = [detection(CAT, 0.9 - at / 200, box) for at, box in enumerate(boxes)]
    return truth_of([label(CAT, [x + 1, y, w, h]) for x, y, w, h in boxes]), found


def test_objects_past_the_limit_on_detections_are_named_so(report_on):
    result = deteval.evaluate(*crowded(), accept=["cap-limits-recall"])
    tab = report_on(result, accept=["cap-limits-recall"])
    expected = deteval.thresholds(result).overall.rows()[0]["printed"]
    assert float(tab.page.input_value("#score")) == float(expected) <= 0.9 - 119 / 200
    assert "leave out 20 detections past the protocol" in tab.text("#figures-scope")
    for iou in (0.5, 0.75):
        kinds = tab.select(iou=iou, kind="misses").kinds()
        assert (kinds["missed"], kinds["past-limit"], kinds["hits"]) == (0, 20, 100)
    assert "Miss: past the limit" in tab.text(".card .words")


def test_view_names_flags(visit, tmp_path):
    for name, content in zip(("gt.json", "dt.json"), crowded(), strict=True):
        (tmp_path / name).write_text(json.dumps(content))
    words = tmp_path / "gt.json", tmp_path / "dt.json", "--accept", "cap-limits-recall"
    with viewing(*words) as (address, _):
        tab = visit(address)
        tab.page.wait_for_selector("#advice .warnings")
        tab.click("#advice .warnings summary")
        for part in ("#advice .warnings", "#first"):
            assert "--max-dets" in tab.text(part)
        assert "max_dets=" not in tab.text("#advice")
