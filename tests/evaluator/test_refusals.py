"""A loop raises for the caller's mistakes, and never for what the model predicts."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from support.inputs import codes
from support.mistakes import MISTAKES, generated
from support.reference import run_pycocotools
from support.samples import feed
from support.weak_models import UNTRAINED, coco_scene_of, samples_by_image

from deteval import Evaluator, InputError, InputWarning

pytestmark = pytest.mark.filterwarnings("ignore::deteval.InputWarning")


def image(image_id=None, left=0, score=0.9, hit=True, label=1):
    box = [[left, 0, left + 10, 10]]
    prediction = {"boxes": box if hit else [[50, 50, 60, 60]], "scores": [score], "labels": [label]}
    return prediction, {"boxes": box, "labels": [label], "image_id": image_id}


def refusal(call, *arguments, **options):
    with pytest.raises(InputError) as raised:
        call(*arguments, **options)
    return raised.value.code


@pytest.mark.parametrize("between", ["nothing", "compute", "pickle", "merge"])
def test_an_id_with_other_targets_is_refused_by_update(between):
    evaluator = feed(Evaluator(), [image(0), image(1, label=2)], 1)
    if between == "compute":
        evaluator.compute()
    elif between == "pickle":
        evaluator = pickle.loads(pickle.dumps(evaluator))
    elif between == "merge":
        evaluator = feed(Evaluator(), [image(7)]).merge(evaluator)
    before = pickle.dumps(evaluator)
    assert refusal(feed, evaluator, [image(2), image(1, left=5, label=2)]) == "image-id-reused"
    assert pickle.dumps(evaluator) == before
    assert feed(evaluator, [image(1, label=2), image(2, left=3)]).compute().mmap == pytest.approx(1)


def test_an_id_is_refused_within_a_batch_and_between_merged_evaluators():
    assert refusal(feed, Evaluator(), [image(0), image(0, left=5)]) == "image-id-reused"
    merged = feed(Evaluator(), [image(0)]).merge(feed(Evaluator(), [image(0, left=5)]))
    assert refusal(merged.compute) == "image-id-reused"


def test_targets_that_differ_only_in_their_masks_are_other_targets():
    def masked(row):
        mask = np.zeros((1, 4, 4), bool)
        mask[0, row] = True
        rows = {"masks": mask, "labels": [1]}
        return rows | {"scores": [1]}, rows | {"image_id": 0}

    evaluator = feed(Evaluator(iou_type="segm"), [masked(0), masked(0)], 1)
    assert refusal(feed, evaluator, [masked(1)]) == "image-id-reused"


def test_an_accepted_reuse_counts_the_first_arrival():
    evaluator = Evaluator(accept="image-id-reused", strict=True)
    result = feed(evaluator, [image(0), image(0, left=5, hit=False)], 1).compute()
    assert (result.n_images, result.mmap) == (1, pytest.approx(1))
    assert codes(result) == ["image-id-reused"]


@pytest.mark.parametrize("n_changed", [1, 6])
def test_a_forgotten_reset_is_refused_however_little_the_model_has_changed(n_changed):
    first = [image(key, hit=False) for key in range(6)]
    second = [image(key, hit=key < n_changed) for key in range(6)]
    evaluator = feed(Evaluator(), first + second)
    with pytest.raises(InputError, match=r"Call reset\(\)"):
        evaluator.compute()
    evaluator.reset()
    assert feed(evaluator, second).compute().recall[0, 0] == pytest.approx(n_changed / 6)


def after_sanity_check(keys, n_checked, order=list):
    checked = [image(key, hit=False) for key in keys[:n_checked]]
    return feed(Evaluator(), checked + [image(key) for key in order(keys)], 4)


@pytest.mark.parametrize("n_checked", [2, 8, 20])
@pytest.mark.parametrize("order", [list, reversed, lambda keys: keys[1::2] + keys[::2]])
def test_a_forgotten_reset_after_a_sanity_check_is_refused(n_checked, order):
    evaluator = after_sanity_check(list(range(40)), n_checked, order)
    if order is reversed:  # the repeats come last, as padding does, unless a new image follows
        feed(evaluator, [image(40)])
    assert refusal(evaluator.compute) == "image-id-reused"


def test_a_sanity_check_on_every_rank_is_refused():
    one, other = (after_sanity_check(list(range(rank, 40, 2)), 2) for rank in range(2))
    assert refusal(one.merge(other).compute) == "image-id-reused"


@pytest.mark.parametrize("n_ranks", [1, 2, 4])
def test_padding_to_full_batches_is_no_forgotten_reset(n_ranks):
    images = [image(key) for key in range(25)] + [image(key, score=0.5) for key in range(7)]
    batches = [images[at : at + 4] for at in range(0, 32, 4)]
    ranks = [Evaluator() for _ in range(n_ranks)]
    for at, batch in enumerate(batches):
        feed(ranks[at % n_ranks], batch, 4)
    for other in ranks[1:]:
        ranks[0].merge(other)
    assert ranks[0].compute().n_images == 25


@pytest.mark.parametrize(
    ("iou_type", "change"),
    [
        ("bbox", {"scores": [np.nan]}),
        ("bbox", {"boxes": [[0, 0, np.inf, 1]]}),
        ("keypoints", {"keypoints": np.full((1, 17, 3), np.nan)}),
        ("segm", {"masks": np.full((1, 12, 12), np.nan)}),
        ("obb", {"polygons": [[np.nan] * 8]}),
    ],
)
def test_a_diverged_model_gets_undefined_scores(iou_type, change):
    shapes = {"keypoints": np.arange(51).reshape(1, 17, 3), "polygons": [[0, 0, 9, 0, 9, 9, 0, 9]]}
    shapes["masks"] = np.ones((1, 12, 12))
    samples = [tuple(side | shapes for side in image(key)) for key in range(2)]
    samples[1][0].update(change)
    with pytest.warns(InputWarning, match="diverged.*drop_invalid=True"):
        result = feed(Evaluator(iou_type=iou_type), samples, 1).compute()
    assert np.isnan(result.mmap)
    assert "diverged" in str(result.undefined)
    rest = feed(Evaluator(iou_type=iou_type, drop_invalid=True), samples, 1).compute()
    assert rest.mmap == pytest.approx(51 / 101)


def test_a_diverged_model_hides_no_invalid_target():
    prediction, target = image(0, score=np.nan)
    inverted = target | {"boxes": [[9, 9, 1, 1]]}
    assert refusal(Evaluator().update, [prediction], [inverted]) == "negative-size"


def test_padding_of_a_tiny_set_is_no_forgotten_reset():
    ranks = [feed(Evaluator(), [image(rank % 2, score=0.9 - rank / 10)]) for rank in range(8)]
    for other in ranks[1:]:
        ranks[0].merge(other)
    assert pickle.loads(pickle.dumps(ranks[0])).compute().n_images == 2
    rounded = [image(0), image(0, score=0.900001), image(0, score=0.899999)]
    assert feed(Evaluator(), rounded).compute().n_images == 1


@pytest.mark.parametrize("expected", [4, range(1, 5)])
def test_missing_images_are_refused_unless_the_look_is_partial(expected):
    evaluator = feed(Evaluator(expected_images=expected, strict=True), [image(1), image(3)])
    with pytest.raises(InputError, match=r"2 of the 4 expected images .*partial=True"):
        evaluator.compute()
    result = evaluator.compute(partial=True)
    assert (result.mmap, codes(result)) == (pytest.approx(1), [])
    assert "Only 2 of 4 expected images arrived." in result.notes
    assert feed(evaluator, [image(2), image(4)]).compute().n_images == 4


def test_an_image_that_is_not_expected_is_refused_by_update():
    evaluator = feed(Evaluator(expected_images=[1, 2]), [image(1)])
    assert refusal(feed, evaluator, [image(9)]) == "unknown-image"
    assert evaluator.missing_images() == [2]


@pytest.mark.parametrize("partial", [False, True])
def test_extra_images_are_refused(partial):
    evaluator = feed(Evaluator(expected_images=1), [image(), image()])
    assert refusal(evaluator.compute, partial=partial) == "extra-images"


def test_a_sanity_check_need_not_show_every_chosen_class():
    evaluator = feed(Evaluator(classes=[1, 2]), [image(1), image(2, label=3, hit=False)])
    assert evaluator.compute(partial=True).mmap == pytest.approx(1)
    assert refusal(evaluator.compute) == "unknown-class"
    assert np.isnan(feed(Evaluator(classes=[2]), [image(1)]).compute(partial=True).mmap)


def test_a_renamed_class_that_the_model_has_yet_to_predict_stops_nothing():
    samples, renames = [image(1, label="vehicle")], {"truck": "vehicle"}
    assert feed(Evaluator(class_map=renames), samples).compute().mmap == pytest.approx(1)
    listed = feed(Evaluator(class_map=renames, names=["vehicle", "lorry"]), samples)
    assert refusal(listed.compute) == "unused-option"


@pytest.fixture(scope="module")
def trained():
    return generated(0, images=60, classes=5, one_size=True)


def scored(given, **options):
    return feed(Evaluator(box_format="xywh", **options), samples_by_image(given), 16).compute()


def literal_mmap(given):
    return pytest.approx(run_pycocotools(*coco_scene_of(given)).stats[0], abs=1e-12)


@pytest.mark.parametrize(
    ("mistake", "code"),
    [
        ("corners", "box-format"),
        ("fractions", "normalised-boxes"),
        ("classes shifted", "class-offset"),
    ],
)
def test_a_misreading_makes_the_scores_undefined_unless_it_is_accepted(trained, mistake, code):
    given = MISTAKES[mistake][0](trained)
    with pytest.warns(InputWarning, match=rf"\[{code}\].*undefined.*accept="):
        result = scored(given)
    assert np.isnan(list(result.to_flat_dict().values())).all()
    assert code in result.undefined["AP50"]
    assert scored(given, accept=[code]).mmap == literal_mmap(given)


def test_reversed_scores_and_fitted_scales_stay_warnings(trained):
    for code, given in {
        "reversed-scores": replace(trained, score=1 - trained.score),
        "resized-boxes": replace(trained, dt_boxes=trained.dt_boxes * 0.5),
    }.items():
        result = scored(given)
        assert (code in codes(result), result.mmap) == (True, literal_mmap(given))
        assert not any(finding.refuses for finding in result.warnings)


def test_boxes_that_are_normalised_on_both_sides_keep_their_score(trained):
    scale = np.tile(trained.sizes[0], 2)
    given = replace(trained, boxes=trained.boxes / scale, dt_boxes=trained.dt_boxes / scale)
    assert scored(given).mmap == literal_mmap(given)


def test_a_truth_that_is_known_to_be_misread_is_refused_before_any_training():
    truth = [image(0)[1], image(0, left=5)[1]]
    assert refusal(Evaluator, truth=truth) == "image-id-reused"


@pytest.mark.slow
@pytest.mark.parametrize("model", UNTRAINED)
def test_an_untrained_model_gets_its_low_number_where_image_sizes_are_known(trained, model):
    given = UNTRAINED[model](trained, np.random.default_rng(0))
    truth = coco_scene_of(given)[0]
    for entry, (width, height) in zip(truth["images"], given.sizes.tolist(), strict=True):
        entry |= {"width": width, "height": height}
    evaluator = Evaluator(box_format="xywh", truth=truth)
    evaluator.update({key: sides[0] for key, sides in enumerate(samples_by_image(given))})
    assert evaluator.compute().mmap == (literal_mmap(given) if len(given.score) else 0)


@pytest.mark.slow
@pytest.mark.parametrize("n_images", [2, 60])
@pytest.mark.parametrize("model", UNTRAINED)
def test_an_untrained_model_gets_its_low_number(trained, model, n_images):
    given = UNTRAINED[model](trained.first_images(n_images), np.random.default_rng(0))
    assert scored(given).mmap == (literal_mmap(given) if len(given.score) else 0)
