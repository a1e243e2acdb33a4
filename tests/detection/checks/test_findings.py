"""Each warning fires on its fault, counts the rows, and keeps quiet on the innocent twin."""

from dataclasses import replace

import numpy as np
import pytest
from support.detectors import found, simulate

import deteval
from deteval._data.annotations import Detections, GroundTruth
from deteval._detection.pipeline import score_aligned
from deteval._io.join import align
from deteval.protocols import COCO

SCENE = simulate(images=200)
N_OBJECTS, N_DETECTIONS = len(SCENE.boxes), len(SCENE.score)
FIRST_THREE = np.arange(N_OBJECTS) < 3


def counts(result):
    return {code: finding.count for code, finding in found(result).items()}


def with_columns(**columns):
    return SCENE.but(columns=columns)


def test_the_scene_is_clean():
    result = SCENE.evaluate()
    assert (result.warnings, result.notes) == ((), ())


@pytest.mark.parametrize("decimals", [1, 9], ids=["tied scores", "distinct scores"])
@pytest.mark.parametrize("images", [1, 200])
def test_repeated_images(decimals, images):
    scene = SCENE.but(score=SCENE.score.round(decimals))
    again = np.flatnonzero(scene.dt_image < images)
    result = scene.keep(np.r_[np.arange(N_DETECTIONS), again, again]).evaluate()
    assert counts(result) == {"duplicate-detection": 2 * len(again)}
    assert f"row {N_DETECTIONS + 1} (image 0)" in result.warnings[0].message
    assert result.warnings[0].refuses


def test_repeated_images_can_be_left_out():
    twice = SCENE.keep(np.r_[np.arange(N_DETECTIONS), np.flatnonzero(SCENE.dt_image % 9 == 0)])
    result = twice.evaluate(drop_invalid=True)
    assert counts(result) == {"duplicate-detection": len(twice.score) - N_DETECTIONS}
    assert not result.warnings[0].refuses
    assert result.metrics == SCENE.evaluate().metrics


def test_repeated_images_are_seen_past_the_cap():
    twice = SCENE.keep(np.tile(np.arange(N_DETECTIONS), 2))
    assert found(twice.evaluate(COCO.derive(max_dets=[2])))["duplicate-detection"].refuses


@pytest.mark.parametrize("drop_invalid", [False, True])
def test_some_repeats_in_an_image_are_the_detector_s_false_positives(drop_invalid):
    first = np.unique(SCENE.dt_image, return_index=True)[1]
    again = first[np.bincount(SCENE.dt_image)[SCENE.dt_image[first]] > 1]
    result = SCENE.keep(np.r_[np.arange(N_DETECTIONS), again]).evaluate(drop_invalid=drop_invalid)
    assert not found(result)["duplicate-detection"].refuses
    assert result.n_detections.sum() == N_DETECTIONS + len(again)


def with_labels(scene, score):
    return scene.but(
        dt_image=np.r_[scene.dt_image, scene.image],
        dt_label=np.r_[scene.dt_label, scene.label],
        dt_boxes=np.r_[scene.dt_boxes, scene.boxes],
        score=np.r_[scene.score * 0.9, np.full(len(scene.image), score)],
    )


@pytest.mark.parametrize(
    ("recall", "score", "refuses"),
    [(0.85, 1, True), (0.85, 0.95, True), (0, 1, True), (0, 0.95, False)],
)
def test_labels_among_the_detections(recall, score, refuses):
    result = with_labels(simulate(recall=recall), score).evaluate()
    assert found(result)["copied-labels"].refuses == refuses


def test_labels_with_empty_boxes_may_be_scored_against_themselves():
    scene = SCENE.but(boxes=np.where(FIRST_THREE[:, None], [5, 5, 0, 9], SCENE.boxes))
    assert "copied-labels" not in found(with_labels(scene.keep([]), 1).evaluate())


def test_one_twin_among_thousands_is_chance():
    assert not SCENE.keep(np.r_[np.arange(N_DETECTIONS), 5]).evaluate().warnings


@pytest.mark.parametrize("column", ["dt_label", "score"])
def test_a_box_may_return_with_another_class_or_score(column):
    twice = SCENE.keep(np.tile(np.arange(N_DETECTIONS), 2))
    other = SCENE.dt_label % 6 + 1 if column == "dt_label" else SCENE.score / 2
    twice = twice.but(**{column: np.r_[getattr(SCENE, column), other]})
    for protocol in (COCO, COCO.derive(class_agnostic=True)):
        assert not twice.evaluate(protocol).warnings


@pytest.mark.parametrize("chosen", [range(3), range(50), range(0, 200, 2), range(0, 200, 7)])
def test_detections_on_a_subset(chosen):
    result = SCENE.keep(np.isin(SCENE.dt_image, chosen)).evaluate()
    assert counts(result) == {"few-images": 200 - len(chosen)}
    assert result.warnings[0].refuses


def test_detections_on_scattered_images_are_a_warning():
    is_chosen = np.random.default_rng(0).random(200) < 0.3
    assert not found(SCENE.keep(is_chosen[SCENE.dt_image]).evaluate())["few-images"].refuses


def test_a_stretch_of_classes_that_the_model_lacks_is_a_warning():
    scene = SCENE.but(label=np.where(SCENE.image < 100, SCENE.label, 7), class_ids=[*range(1, 8)])
    assert not found(scene.keep(scene.dt_image < 100).evaluate())["few-images"].refuses


@pytest.mark.filterwarnings("ignore::deteval.InputWarning")
@pytest.mark.parametrize("form", ["list", "folder"])
def test_an_empty_entry_shows_that_the_detector_saw_the_image(files, form):
    def boxes(image):
        return [[10 + image, 10, 60, 60], [100, 100, 150 + image, 150]]

    truth = [{"boxes": boxes(image), "labels": [0, 0]} for image in range(40)]
    detections = [
        {"boxes": boxes(image), "labels": [0, 0], "scores": [0.9, 0.1]} for image in range(20)
    ]
    detections += [{"boxes": [], "labels": [], "scores": []}] * 20
    options = {}
    if form == "folder":
        for folder, start, count in (("gt", "cat", 40), ("dt", "cat 0.1", 20)):
            for image in range(40):
                lines = [" ".join(map(str, [start, *box])) for box in boxes(image)]
                files({f"{folder}/{image:02}.txt": "\n".join(lines) if image < count else ""})
        truth, detections, options = "gt", "dt", {"gt_box_format": "xyxy", "dt_box_format": "xyxy"}
    result = deteval.evaluate(truth, detections, **options)
    assert "few-images" in found(result)
    assert result.mmap == pytest.approx(51 / 101)


def test_a_run_that_stopped_short():
    scene = simulate(images=100, false_alarms=60)
    assert counts(scene.keep(scene.dt_image < 90).evaluate()) == {"few-images": 10}
    scene = simulate(images=100, objects=1, recall=1, false_alarms=0)
    assert counts(scene.keep(scene.dt_image < 40).evaluate()) == {"few-images": 60}


def test_images_named_differently():
    result = SCENE.but(n_images=400, dt_image=SCENE.dt_image + 200).evaluate()
    assert "name their images alike" in found(result)["few-images"].message


def test_background_images_need_no_detections():
    assert not SCENE.but(n_images=5000).evaluate().warnings


def test_equal_scores():
    assert counts(SCENE.but(score=np.ones(N_DETECTIONS)).evaluate()) == {
        "equal-scores": N_DETECTIONS
    }


@pytest.mark.parametrize("cut", [0.5, 0.6, 0.8])
def test_a_high_cut(cut):
    kept = SCENE.score >= cut
    assert counts(SCENE.keep(kept).evaluate()) == {"scores-cut-off": kept.sum()}


def test_a_usual_cut_is_a_note():
    result = SCENE.keep(SCENE.score >= 0.25).evaluate()
    assert not result.warnings
    assert "below 0.25" in result.notes[0]


def test_high_scores_are_no_cut_if_all_is_found_or_they_are_not_probabilities():
    perfect = simulate(recall=1, jitter=0, confusion=0, false_alarms=0)
    for scene in (perfect.but(score=0.9 + perfect.score / 10), SCENE.but(score=SCENE.score + 0.9)):
        result = scene.evaluate()
        assert (result.warnings, result.notes) == ((), ())


def test_negative_sizes_of_detections():
    boxes = SCENE.dt_boxes.copy()
    boxes[[4, 9], [2, 3]] *= -1
    assert counts(SCENE.but(dt_boxes=boxes).evaluate()) == {"negative-detection-size": 2}


def test_unknown_classes():
    label = np.where(np.arange(N_DETECTIONS) % 100 == 0, 77, SCENE.dt_label)
    scene = SCENE.but(dt_label=label)
    assert counts(scene.evaluate()) == {"unknown-class": (label == 77).sum()}
    assert not scene.evaluate(listed=False).warnings


@pytest.mark.parametrize("scope", ["image_and_class", "image", "class"])
def test_a_cap_below_the_number_of_objects(scope):
    scene = simulate(images=4, objects=60, classes=2, sides=(10, 30), recall=1, false_alarms=100)
    key = {
        "image_and_class": scene.image * 10 + scene.label,
        "image": scene.image,
        "class": scene.label,
    }
    sizes = np.bincount(key[scope])
    capped = COCO.derive(cap_scope=scope, max_dets=[30])
    assert counts(scene.evaluate(capped)) == {"cap-limits-recall": (sizes[sizes > 30] - 30).sum()}
    assert not scene.evaluate(capped.derive(max_dets=[sizes.max()])).warnings


@pytest.mark.parametrize(("crowded", "expected"), [(21, {}), (26, {"cap-limits-recall": 6})])
def test_one_crowded_image_among_many(crowded, expected):
    scene = simulate(images=3000, objects=1, classes=1, recall=1, false_alarms=0)
    image = np.where(scene.image < crowded, 0, scene.image)
    result = scene.but(image=image, dt_image=image).evaluate(COCO.derive(max_dets=[20]))
    assert counts(result) == expected


def test_a_cap_that_is_never_reached_limits_nothing():
    scene = simulate(images=4, objects=150, classes=1, sides=(10, 30), recall=0.4)
    assert not scene.evaluate().warnings


@pytest.mark.parametrize("area", [0, 1, -1, 100, 640 * 480])
def test_placeholder_areas(area):
    scene = with_columns(stated_area=np.full(N_OBJECTS, float(area)))
    assert counts(scene.evaluate())["placeholder-area"] == N_OBJECTS
    if area >= 0:
        assert not scene.evaluate(COCO.derive(area_ranges={})).warnings


def test_areas_of_outlines_are_no_placeholders():
    area = SCENE.boxes[:, 2:].prod(axis=1) * np.linspace(0.02, 1, N_OBJECTS)
    area[5] = 0.5
    assert not with_columns(stated_area=area).evaluate().warnings
    area[:100] = 0
    assert counts(with_columns(stated_area=area).evaluate()) == {"placeholder-area": 100}


@pytest.mark.parametrize("spell", [int, str])
def test_duplicate_annotation_ids(spell):
    kind = np.int64 if spell is int else object
    ids = np.array([spell(each) for each in range(N_OBJECTS, 0, -1)], kind)
    assert not with_columns(ids=ids).evaluate().warnings
    ids[[10, 20]] = ids[3]
    result = with_columns(ids=ids).evaluate()
    assert counts(result) == {"duplicate-annotation-id": 2}
    assert "row 11 " in result.warnings[0].message
    assert "row 4 " in result.warnings[0].message


def test_absent_ids_are_not_duplicates():
    assert not with_columns(ids=np.array([1] + [None] * (N_OBJECTS - 1))).evaluate().warnings


def test_ignore_flag():
    scene = with_columns(ignore=FIRST_THREE)
    assert counts(scene.evaluate()) == {"ignore-flag": 3}
    assert not scene.evaluate(COCO.derive(ignore_flagged=True)).warnings
    assert not with_columns(ignore=FIRST_THREE, crowd=FIRST_THREE).evaluate().warnings


def test_crowd_flag():
    scene = with_columns(crowd=FIRST_THREE)
    assert counts(scene.evaluate(COCO.derive(crowds="object"))) == {"crowd-flag": 3}
    assert not scene.evaluate().warnings


def test_verified_classes_need_negative_labels():
    federated = COCO.derive(verified_only=True)
    assert counts(SCENE.evaluate(federated)) == {"no-negative-labels": 200}
    assert not SCENE.evaluate(federated, image_fields={"neg_category_ids": []}).warnings


LVIS_FIELDS = {"neg_category_ids": [], "not_exhaustive_category_ids": []}


@pytest.mark.parametrize(
    ("scene", "reading", "advice", "switches"),
    [
        (with_columns(difficult=FIRST_THREE), {}, "voc12", {"ignore_difficult": True}),
        (with_columns(crowd=FIRST_THREE), {"source": "openimages"}, "openimages",
         {"crowds": "group"}),
        (SCENE, {"image_fields": LVIS_FIELDS}, "lvis", {"verified_only": True}),
    ],
)  # fmt: skip
def test_ground_truth_of_another_protocol_is_a_note(scene, reading, advice, switches):
    result = scene.evaluate(**reading)
    assert not result.warnings
    assert [f'protocol="{advice}"' in note for note in result.notes] == [True]
    assert not scene.evaluate(COCO.derive(**switches), **reading).notes


def test_absurdly_large_boxes_do_not_upset_the_checks():
    truth, detections = SCENE.sides()
    huge = replace(detections, boxes=detections.boxes * 1e150)
    assert score_aligned(truth, huge, COCO).mmap == 0


@pytest.mark.parametrize(
    ("objects", "detected", "warned"),
    [
        (["cat", "Cat"], "cat", False),  # they are joined as one class
        (["caf\u00e9", "cafe\u0301"], "dog", False),
        (["cat", "dog"], "cat.", True),
        (["cat", "cats"], "cat", False),
        (["k", "K"], "k", False),
    ],
)
def test_one_class_in_two_spellings(objects, detected, warned):
    truth = GroundTruth.from_arrays([1, 1], objects, [[0, 0, 9, 9], [20, 20, 40, 40]])
    detections = Detections.from_arrays([1], [detected], [[0, 0, 9, 9]], [0.1])
    assert ("similar-labels" in found(score_aligned(*align(truth, detections)[:2], COCO))) == warned


def test_a_score_floor_says_what_it_left_out():
    notes = SCENE.evaluate(replace(COCO, score_floor=0.5)).notes
    assert f"{(SCENE.score <= 0.5).sum():,} of {N_DETECTIONS:,} detections" in " ".join(notes)


@pytest.mark.parametrize(("ids", "noted"), [([0, 1], True), ([1, 0], False), (["a", 0], False)])
def test_a_found_annotation_with_id_zero_is_noted(ids, noted):
    boxes = [[0, 0, 9, 9], [20, 20, 9, 9]]
    rows = [{"image_id": 1, "category_id": 1, "bbox": box} for box in boxes]
    truth = {"annotations": [row | {"id": own} for row, own in zip(rows, ids, strict=True)]}
    notes = deteval.evaluate(truth, [rows[0] | {"score": 0.1}]).notes
    assert ("id 0" in " ".join(notes)) == noted
