"""One object for each image. The real frameworks are in with_frameworks/, but for Detectron2."""

from types import SimpleNamespace

import numpy as np
import pytest
from support.inputs import codes
from support.reference import assert_same_arrays, run_pycocotools
from support.samples import samples_of
from support.scenes import random_scene, write_scene

import deteval
from deteval import Evaluator, InputError

pytestmark = pytest.mark.filterwarnings("ignore::deteval.InputWarning")
XYWH = {"gt_box_format": "xywh", "dt_box_format": "xywh"}


@pytest.fixture(scope="module")
def scene():
    return random_scene(6)


@pytest.fixture(scope="module")
def by_image(scene):
    return {target["image_id"]: found for found, target in samples_of(*scene)}


def corners(found):
    boxes = np.reshape(found["boxes"], (-1, 4))
    return np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]])


def instances(size, **fields):
    return SimpleNamespace(image_size=size, get_fields=lambda: fields)


FORMS = {
    "dict": lambda found: found | {"boxes": corners(found)},
    "N x 6": lambda found: np.column_stack([corners(found), found["scores"], found["labels"]]),
    "N x 7": lambda found: np.insert(FORMS["N x 6"](found), 4, 77, axis=1),
    "lists": lambda found: FORMS["N x 6"](found).tolist(),
    "Instances": lambda found: {
        "instances": instances(
            (480, 640),
            pred_boxes=SimpleNamespace(tensor=corners(found)),
            scores=found["scores"],
            pred_classes=found["labels"],
        )
    },
}


@pytest.mark.parametrize("form", FORMS)
def test_predictions_in_memory_meet_labels_on_disk(form, scene, by_image, tmp_path):
    gt, oracle = write_scene(tmp_path, *scene)[0], run_pycocotools(*scene)
    found = {key: FORMS[form](one) for key, one in by_image.items()}
    assert_same_arrays(deteval.evaluate(gt, found), oracle)
    evaluator = Evaluator(truth=gt, rules={"zero_area": "keep"})
    for key, one in found.items():
        evaluator.update({key: one})
    assert_same_arrays(evaluator.compute(), oracle)


def test_lists_streams_and_files_in_any_pairing(scene, tmp_path):
    found, targets = map(list, zip(*samples_of(*scene), strict=True))
    with_ids = [
        one | {"image_id": other["image_id"]} for one, other in zip(found, targets, strict=True)
    ]
    gt, dt = write_scene(tmp_path, *scene)
    one_array = np.array(
        [[d["image_id"], *d["bbox"], d["score"], d["category_id"]] for d in scene[1]]
    )
    expected = run_pycocotools(*scene).stats[0]
    pairs = (
        (targets, found),
        (iter(targets), iter(found)),
        (targets, dt),
        (gt, with_ids),
        (gt, one_array),
    )
    for pair in pairs:
        assert deteval.evaluate(*pair, **XYWH).mmap == pytest.approx(expected, abs=1e-12)
    with pytest.raises(InputError, match="do not say which image"):
        deteval.evaluate(gt, found)
    with pytest.raises(InputError, match="one entry per image"):
        deteval.evaluate(targets, found[1:])


def test_images_that_never_arrive_are_refused_or_left_out(scene, by_image):
    evaluator, (last, *rest) = Evaluator(box_format="xywh", truth=scene[0]), by_image
    evaluator.update({key: by_image[key] for key in rest})
    with pytest.raises(InputError, match=rf"never arrived: \[{last}\].*partial=True"):
        evaluator.compute()
    result = evaluator.compute(partial=True)
    assert (evaluator.missing_images(), "missing-images" in codes(result)) == ([last], False)
    precision = run_pycocotools(*scene, imgIds=rest).eval["precision"][..., 0, 2]
    assert result.mmap == pytest.approx(precision[precision >= 0].mean(), abs=1e-12)


def test_padding_is_left_out_and_other_keys_are_kept():
    evaluator = Evaluator(target_box_format="xywh", ignore_label=-1)
    target = {"boxes": [[5, 5, 10, 10], [0] * 4], "labels": [3, -1], "occluded": [True, False]}
    evaluator.update(
        np.array([[[5, 5, 15, 13, 0.9, 3], [0, 0, 0, 0, 0, -1]]]),
        [target | {"file_name": "a.jpg", "weather": "rain"}],
    )
    result = evaluator.compute()
    assert (result.classes.ids, result.mmap) == ((3,), pytest.approx(0.7))
    assert result.to_pandas("objects")[["file_name", "occluded"]].values.tolist() == [
        ["a.jpg", True]
    ]
    assert result.to_pandas("images").weather.tolist() == ["rain"]


def test_hugging_faces_labels_are_brought_to_the_original_image():
    """The box is 40 by 40 there, so it is medium, although its stated area is of a quarter."""
    labels = {
        "class_labels": np.array([1]), "boxes": np.array([[0.25, 0.5, 0.125, 0.25]]),
        "orig_size": np.array([160, 320]), "size": np.array([80, 160]), "area": np.array([400.0]),
        "image_id": np.array([7]),
    }  # fmt: skip
    found = {"boxes": [[60, 60, 100, 100]], "scores": [0.9], "labels": [1]}
    result = deteval.evaluate([labels], [found])
    assert result.matches.truth.area.tolist() == [1600]
    assert result.metrics["APm"] == pytest.approx(1)


def test_detectron2s_targets_are_brought_to_the_original_image():
    target = instances((50, 100), gt_boxes=np.array([[10, 10, 20, 20]]), gt_classes=np.array([0]))
    found = instances(
        (100, 200), pred_boxes=np.array([[20, 20, 40, 40]]), scores=[1], pred_classes=[0]
    )
    evaluator = Evaluator()
    evaluator.update([{"instances": found}], [{"instances": target, "height": 100, "width": 200}])
    assert evaluator.compute().mmap == pytest.approx(1)


TWO_OBJECTS = [{"boxes": [[0, 0, 10, 10], [20, 20, 30, 30]], "labels": [1, 1]}]


def in_a_loop(targets, predictions):
    evaluator = Evaluator()
    evaluator.update(predictions, targets)
    return evaluator.compute()


@pytest.mark.parametrize("score", [deteval.evaluate, in_a_loop])
@pytest.mark.parametrize(
    "prediction",
    [
        {"boxes": [[0, 0, 10, 10]], "labels": [1]},
        np.array([[0, 0, 10, 10, 1]]),
        [{"label": 1, "box": {"xmin": 0, "ymin": 0, "xmax": 10, "ymax": 10}}],
    ],
)
def test_predictions_without_scores_rank_as_equals(score, prediction):
    result = score(TWO_OBJECTS, [prediction])
    assert codes(result) == ["no-scores"]
    assert result.unranked["f1"] == pytest.approx(2 / 3)


@pytest.mark.parametrize("score", [deteval.evaluate, in_a_loop])
def test_swapped_sides_are_not_taken_for_predictions_without_scores(score):
    with pytest.raises(InputError, match="come first in update"):
        score([TWO_OBJECTS[0] | {"scores": [0.9, 0.8]}], TWO_OBJECTS)


@pytest.mark.parametrize("score", [deteval.evaluate, in_a_loop])
def test_predictions_without_labels_are_of_the_only_class(score):
    predictions = [{"boxes": [[0, 0, 10, 10]], "scores": [0.9]}]
    assert score(TWO_OBJECTS, predictions).mmap == pytest.approx(51 / 101)
    with pytest.raises(InputError, match="class_agnostic"):
        score([TWO_OBJECTS[0] | {"labels": [1, 2]}], predictions)
