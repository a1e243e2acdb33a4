import copy
import pickle
import subprocess
import sys
import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.reference import assert_same_arrays, run_pycocotools
from support.samples import feed, flagged, samples_of, scores_of
from support.scenes import random_scene, with_keypoints, with_masks

import deteval
from deteval import Evaluator, InputError
from deteval.protocols import PROTOCOLS

pytestmark = pytest.mark.filterwarnings("ignore::deteval.InputWarning")
# On a coarse grid, detections repeat each other and the objects, and some images have none.
BY_CHANCE = ["duplicate-detection", "copied-labels", "few-images"]
BOX = [[0, 0, 10, 10]]


def pair(image_id=None, score=0.9, hit=True):
    prediction = {"boxes": BOX if hit else [[50, 50, 60, 60]], "scores": [score], "labels": [1]}
    return prediction, {"boxes": BOX, "labels": [1], "image_id": image_id}


def codes(result):
    return [each.code for each in result.warnings]


@pytest.mark.slow
@settings(max_examples=60)
@given(st.integers(0, 1000), st.sampled_from(sorted(PROTOCOLS)), st.randoms(use_true_random=False))
def test_any_batching_order_and_merging_gives_the_files_result(seed, protocol, random):
    truth, detections = flagged(random_scene(seed), seed)
    samples = samples_of(truth, detections)
    samples += random.sample(samples, random.randint(0, 3))
    random.shuffle(samples)
    options = {"protocol": protocol, "iou_type": "bbox", "accept": BY_CHANCE}
    evaluators = [
        Evaluator(box_format="xywh", names=truth["categories"], **options)
        for _ in range(random.randint(1, 4))
    ]
    while samples:
        size = random.randint(1, 5)
        feed(random.choice(evaluators), samples[:size], size)
        del samples[:size]
    while len(evaluators) > 1:
        other = evaluators.pop(random.randrange(len(evaluators)))
        random.choice(evaluators).merge(pickle.loads(pickle.dumps(other)))
    expected = deteval.evaluate(truth, detections, **options, rules={"zero_area": "derive"})
    assert scores_of(evaluators[0].compute()) == scores_of(expected)


@pytest.mark.parametrize("seed", [0, 2, 4])
@pytest.mark.parametrize("iou_type", ["bbox", "segm", "keypoints"])
def test_every_geometry_equals_pycocotools(iou_type, seed):
    scene = random_scene(seed)
    shaped = {"segm": with_masks, "keypoints": with_keypoints}.get(iou_type)
    truth, detections = shaped(scene, seed) if shaped else scene
    for each in truth["annotations"]:
        each["area"] = each["area"] or 1
    evaluator = Evaluator(box_format="xywh", iou_type=iou_type, names=truth["categories"])
    samples = samples_of(truth, detections, iou_type)
    evaluator = pickle.loads(pickle.dumps(feed(evaluator, samples + samples[:2], 5)))
    assert_same_arrays(evaluator.compute(), run_pycocotools(truth, detections, iou_type))


def test_oriented_boxes():
    # Half of a diamond's bounding square lies in it.
    evaluator = Evaluator("dota", iou=[0.49, 0.51])
    evaluator.update(
        [{"polygons": np.array([[5, 5, 10, 10, 0]]), "scores": [1], "labels": ["ship"]}],
        [{"polygons": [[5, 0, 10, 5, 5, 10, 0, 5]], "labels": ["ship"]}],
    )
    np.testing.assert_allclose(pickle.loads(pickle.dumps(evaluator)).compute().ap, [[1, 0]])


def test_mask_probabilities_are_cut_at_one_half_and_sized_without_their_boxes():
    truth = np.zeros((1, 50, 50), bool)
    truth[0, :10, :10] = True
    soft = np.full((2, 1, 50, 50), 0.5, np.float32)
    soft[0, 0, 30:40, 30:40] = soft[1, 0, :10, :10] = 0.51
    prediction = {"masks": soft, "scores": [0.9, 0.8], "labels": [1, 1]}
    prediction["boxes"] = [[0, 0, 50, 50]] * 2
    evaluator = feed(Evaluator(iou_type="segm"), [(prediction, {"masks": truth, "labels": [1]})])
    assert evaluator.compute().metrics["APs"] == pytest.approx(0.5)


@pytest.mark.parametrize(("hits", "expected"), [((True, False), 51), ((False, True), 25.5)])
def test_without_ids_arrival_breaks_ties(hits, expected):
    first, second = (feed(Evaluator(), [pair(hit=hit)]) for hit in hits)
    assert first.merge(second).compute().mmap == pytest.approx(expected / 101)


@pytest.mark.parametrize("ids", [(10, 9), ("b", "a"), (np.array([10]), np.int32(9)), ([10], 9.0)])
def test_with_ids_the_lower_id_breaks_ties(ids):
    evaluator = feed(Evaluator(), [pair(ids[0], hit=False), pair(ids[1])])
    assert evaluator.compute().mmap == pytest.approx(51 / 101)


@pytest.mark.parametrize(
    "empty", [[], np.empty(0), np.empty((0, 4)), np.empty((1, 0)), np.empty((0, 1, 9, 9))]
)
@pytest.mark.parametrize("iou_type", ["bbox", "segm", "keypoints", "obb"])
def test_empty_arrays_of_any_shape(iou_type, empty):
    keys = ("boxes", "scores", "labels", "masks", "keypoints", "polygons", "area", "iscrowd")
    nothing = dict.fromkeys(keys, empty)
    evaluator = feed(Evaluator(iou_type=iou_type), [(nothing, nothing), ({}, {})], 1)
    result = evaluator.compute()
    assert (result.n_images, codes(result)) == (2, ["no-annotations"])


@pytest.mark.parametrize("iou_type", ["bbox", "segm", "keypoints", "obb"])
def test_no_images_give_undefined_scores(iou_type):
    evaluator = Evaluator(iou_type=iou_type)
    evaluator.update([], [])
    assert evaluator.compute().to_dict()["mmAP"] is None


def test_squeezed_and_float_columns():
    prediction = {"boxes": np.array(BOX[0]), "scores": np.float32(0.5), "labels": np.ones((1, 1))}
    assert feed(Evaluator(), [(prediction, pair()[1])]).compute().mmap == pytest.approx(1)


def test_an_area_of_zero_or_none_is_the_boxes():
    box = [[0, 0, 100, 100]]
    found = {"boxes": box, "scores": [1], "labels": [1]}
    targets = [{"boxes": box, "labels": [1], "area": area} for area in ([0], None, [5])]
    result = feed(Evaluator(), [(found, each) for each in targets]).compute()
    assert result.matches.truth.area.tolist() == [10_000, 10_000, 5]


def test_values_are_copied_and_left_as_they_were():
    samples = samples_of(*random_scene(1))
    before = copy.deepcopy(samples)
    evaluator = feed(Evaluator(box_format="xywh"), samples, 1)
    np.testing.assert_equal(samples, before)
    for sample in (each for sides in samples for each in sides):
        for value in sample.values():
            if isinstance(value, np.ndarray):
                value[...] = 0
    expected = feed(Evaluator(box_format="xywh"), before).compute()
    assert scores_of(evaluator.compute()) == scores_of(expected)


@pytest.mark.parametrize(
    ("side", "change", "message"),
    [
        (0, {"scores": None, "conf": [1]}, r"predictions\[1\] has no 'scores'.*Rename 'conf'"),
        (0, {"scores": [1, 2]}, r"predictions\[1\]\['scores'\] has shape \(2,\)"),
        (0, {"scores": ["high"]}, r"predictions\[1\]\['scores'\] must be numbers"),
        (0, {"scores": None}, r"predictions\[1\] has no 'scores'"),
        (0, {"labels": [1.5]}, r"predictions\[1\]\['labels'\]\[0\] is 1.5"),
        (0, {"labels": []}, r"predictions\[1\]\['boxes'\] has shape \(1, 4\)"),
        (0, {"image_id": 4}, r"predictions\[1\] has the image_id 4"),
        (1, {"boxes": [[0, 0, 1, 1, 1]]}, r"targets\[1\]\['boxes'\] has shape \(1, 5\)"),
        (1, {"boxes": [[9, 9, 1, 1]]}, r"targets\[1\], row 1 .*box_format=\"xywh\""),
        (1, {"boxes": None, "masks": []}, r"targets\[1\] has no 'boxes'.*iou_type=\"segm\""),
        (1, {"labels": None}, r"targets\[1\] has no 'labels'"),
        (1, {"iscrowd": ["maybe"]}, r"targets\[1\]\['iscrowd'\]\[0\] is 'maybe': write 1 or 0"),
        (1, {"area": [np.nan]}, r"targets\[1\], row 1 .* area"),
        (1, {"image_id": None}, r"targets\[1\] has no 'image_id'"),
        (1, {"image_id": [1, 2]}, r"targets\[1\]\['image_id'\] is \[1, 2\]"),
    ],
)
def test_a_refused_batch_names_the_sample_and_changes_nothing(side, change, message):
    evaluator = feed(Evaluator(), [pair(1)])
    before = pickle.dumps(evaluator)
    faulty = pair(3)
    faulty[side].update(change)
    with pytest.raises(InputError, match=message):
        feed(evaluator, [pair(2), faulty])
    assert pickle.dumps(evaluator) == before


@pytest.mark.parametrize(
    ("iou_type", "found", "message"),
    [
        ("segm", np.ones((1, 5, 4), bool), r"predictions\[0\], row 1 .*\[5, 4\]"),
        ("segm", np.full((1, 4, 4), -3.0), r"predictions\[0\]: .* logits"),
        ("segm", np.ones((2, 4, 4), bool), r"predictions\[0\]: there are 2 masks for 1 label"),
        ("segm", [{"size": [4, 4], "counts": "1"}], r"predictions\[0\], row 1 .* corrupt"),
        ("keypoints", np.ones((1, 5, 3)), r"predictions\[0\], row 1 .* 5 keypoints"),
    ],
)
def test_faulty_shapes_are_refused_at_once(iou_type, found, message):
    key, shape = ("masks", (1, 4, 4)) if iou_type == "segm" else ("keypoints", (1, 17, 3))
    prediction, target = pair()
    with pytest.raises(InputError, match=message):
        Evaluator(iou_type=iou_type).update(
            [prediction | {key: found}], [target | {key: np.ones(shape)}]
        )


def test_a_change_of_skeleton_is_refused():
    def poses(count):
        return [tuple(each | {"keypoints": np.ones((1, count, 3))} for each in pair())]

    with pytest.raises(InputError, match="sigmas"):
        feed(Evaluator(iou_type="keypoints"), poses(5))
    evaluator = feed(Evaluator("ultralytics", iou_type="keypoints"), poses(5))
    with pytest.raises(InputError, match=r"earlier images.*keypoints: \[5, 6\]"):
        feed(evaluator, poses(6))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(pair(), "in a list"), (([pair()[0]], []), "1 image and targets has 0"), (([1], [1]), "dict")],
)
def test_arguments_of_the_wrong_kind(arguments, message):
    with pytest.raises(InputError, match=message):
        Evaluator().update(*arguments)


def test_drop_invalid_counts_what_it_leaves_out():
    result = feed(Evaluator(drop_invalid=True), [pair(1), pair(2, score=np.nan)]).compute()
    assert (codes(result), result.mmap) == (["non-finite"], pytest.approx(51 / 101))


def test_merging_refuses_other_protocols_names_and_mixed_ids():
    evaluator = feed(Evaluator(names=["a", "b"]), [pair(1)])
    before = pickle.dumps(evaluator)
    for other, message in [
        (Evaluator(iou=0.5), "iou_thresholds"),
        (Evaluator(names=["b", "a"]), "class names"),
        (feed(Evaluator(), [pair()]), "image_id"),
        ([Evaluator()], "one Evaluator"),
    ]:
        with pytest.raises(InputError, match=message):
            evaluator.merge(other)
    with pytest.raises(InputError, match="image_id"):
        feed(evaluator, [pair()])
    assert pickle.dumps(evaluator) == before


def test_merged_and_copied_evaluators_go_their_own_ways():
    other = feed(Evaluator(), [pair(1)])
    merged, copied = Evaluator().merge(other), copy.copy(other)
    feed(other, [pair(2)])
    feed(merged, [pair(3), pair(4)])
    assert [each.compute().n_images for each in (copied, other, merged)] == [1, 2, 3]
    other.reset()
    assert repr(other) == "<Evaluator coco bbox: 0 images>"
    assert feed(other, [pair()]).compute(gather=True).n_images == 1


def test_padding_counts_once_without_a_warning():
    result = feed(Evaluator(), [pair(1), pair(2), pair(3), pair(1, hit=False)]).compute()
    assert (result.n_images, result.mmap, codes(result)) == (3, pytest.approx(1), [])
    assert result.notes == ("Counted once: 1 repeat of an image.",)


@pytest.mark.parametrize(
    ("options", "expected"),
    [({}, 1), ({"protocol": "coco"}, 51 / 101), ({"rules": {"ignore_flagged": False}}, 51 / 101)],
)
def test_ignore_flags_are_honoured_unless_the_rules_are_named(options, expected):
    target = {"boxes": [*BOX, [20, 20, 30, 30]], "labels": [1, 1], "ignore": [0, 1]}
    evaluator = feed(Evaluator(**options), [(pair()[0], target)])
    assert pickle.loads(pickle.dumps(evaluator)).compute().mmap == pytest.approx(expected)


def test_lvis_targets_get_lvis_rules_with_the_callers_changes():
    """Nobody has looked for class 1 in the second image, so a detection there is no mistake."""
    lists = {"neg_category_ids": [], "not_exhaustive_category_ids": []}
    samples = [
        (pair(score=0.5)[0], pair()[1] | lists),
        (pair()[0], {"boxes": BOX, "labels": [2], **lists, "neg_category_ids": [3]}),
    ]
    stated, named = (feed(Evaluator(name, iou=0.6), samples).compute() for name in (None, "coco"))
    assert (stated.ap[0].tolist(), named.ap[0].tolist()) == (pytest.approx([1]), [0.5])
    assert (stated.protocol.iou_thresholds, stated.protocol.zero_area) == ((0.6,), "derive")


def test_labels_may_be_the_names():
    prediction, target = pair()
    evaluator = feed(Evaluator(names=["cat", "dog"]), [(prediction, target | {"labels": ["dog"]})])
    np.testing.assert_allclose(evaluator.compute().ap[:, 0], [np.nan, 1])


def test_every_key_can_be_a_file_of_mlflows_store(tmp_path):
    names = ["Canine (13)", "a", "a/b", "..", "Car", "car", "car 5", "50%", "猫", "x" * 300]
    flat = feed(Evaluator(names=names), [pair(1)]).compute().to_flat_dict()
    assert [key.removeprefix("AP/") for key in flat if key.startswith("AP/")] == [
        *("Canine 13", "a", "a_b", "_", "Car 4", "car 5", "car 5_", "50_", "猫", "x" * 200)
    ]
    assert flat["AP_mean"] == flat["AP/a"] == pytest.approx(1)
    for key in flat:
        (tmp_path / key).parent.mkdir(exist_ok=True)
        (tmp_path / key).touch(exist_ok=False)


def test_keys_for_loggers():
    names = {1: "person", 2: "crane", 3: "crane"}
    result = feed(Evaluator(names=names), [pair(1), pair(2, 0.1, hit=False)]).compute()
    flat = result.to_flat_dict("val")
    assert flat["val/mmAP"] == flat["val/AP50"] == pytest.approx(51 / 101)
    assert flat["val/AP/person"] == pytest.approx(51 / 101)
    assert list(flat)[-2:] == ["val/AP/crane 2", "val/AP/crane 3"]
    assert {type(each) for each in flat.values()} == {float}
    assert list(result.to_flat_dict("val_", per_class=False))[-1] == "val_ARl"
    renamed = result.to_torchmetrics()
    np.testing.assert_array_equal(list(renamed.values()), list(result.metrics.values()))
    assert (renamed["map_50"], renamed["mar_100"]) == (pytest.approx(51 / 101), 0.5)


def test_torch_is_not_imported():
    program = (
        "import sys, deteval; evaluator = deteval.Evaluator();"
        f"evaluator.update([{pair()[0]}], [{pair()[1]}]); evaluator.compute(gather=True);"
        "sys.exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


@pytest.mark.parametrize(("rules", "size"), [(None, "APl"), ({"zero_area": "keep"}, "APs")])
def test_the_result_reports_what_an_area_of_zero_meant(rules, size):
    evaluator = deteval.Evaluator("coco", rules=rules)
    rows = {"boxes": [[0, 0, 200, 200]], "labels": [1]}
    evaluator.update([rows | {"scores": [0.9]}], [rows | {"area": [0]}])
    with warnings.catch_warnings(action="ignore"):
        result = evaluator.compute()
    assert result.metrics[size] == pytest.approx(1)
    assert result.protocol.zero_area == ("keep" if rules else "derive")
