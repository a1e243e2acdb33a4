"""No usual mistake that halves mAP@0.5 gets a score from files, and any that matters is named.

With -s, these tests print their counts. DETEVAL_TEST_SEED chooses other scenes.
"""

from dataclasses import replace

import numpy as np
import pytest
from support.advice import pasted_flags
from support.mistakes import (
    GENERATED,
    MISTAKES,
    REAL,
    SEED,
    generated,
    planted,
    real,
    through_evaluator,
    through_files,
    write_files,
)

import deteval

pytestmark = pytest.mark.filterwarnings("ignore::deteval.InputWarning")
ROUTES = pytest.mark.parametrize("route", [through_files, through_evaluator])
SHAPES = list(GENERATED)
# Faults of the labels themselves, which pycocotools scores as they are.
LITERAL = {"labels repeated", "padding of class -1", "padding of the first class"}
# These refuse whatever they cost, unless so few images could have been left empty by chance.
ALWAYS_REFUSED = {"scores reversed", "labels copied"}
PARTIAL_RUNS = {"a run stopped halfway", "a run stopped late", "one rank's share"}
# Without the images' sizes, these still make the scores of a loop undefined.
UNDEFINED_IN_LOOP = {"corners", "centres", "corners in the labels", "fractions", "classes shifted"}


def judge(given, route, folder):
    """Return the mistakes that are not named, and those that get a score which they should not."""
    clean, outcomes = planted(given, route, folder)
    assert not clean.is_withheld
    assert len(outcomes) > len(MISTAKES) / 2
    unnamed = {
        name
        for name, outcome in outcomes.items()
        if not any(words in outcome.said for words in MISTAKES[name][1].split("|"))
    }
    # The gain is estimated on a sample, so a little more than a half is asked for.
    grave = {name for name, outcome in outcomes.items() if clean.at_half > 2.2 * outcome.at_half}
    if route is through_evaluator:
        due = grave & UNDEFINED_IN_LOOP
    elif len(given.sizes) > 10:
        due = grave - LITERAL | ALWAYS_REFUSED | PARTIAL_RUNS
    else:
        due = grave - LITERAL - PARTIAL_RUNS | ALWAYS_REFUSED
    scored = {name for name, outcome in outcomes.items() if not outcome.is_withheld}
    n_planted, n_withheld = len(outcomes), len(outcomes) - len(scored)
    print(f"{route.__name__}: planted {n_planted}, withheld {n_withheld}, unnamed {len(unnamed)}")
    return unnamed, due & scored


@ROUTES
@pytest.mark.parametrize("shape", SHAPES)
def test_generated_sets(tmp_path, shape, route):
    assert judge(generated(SEED, **GENERATED[shape]), route, tmp_path) == (set(), set())


@ROUTES
@pytest.mark.parametrize("n_images", [10, None])
@pytest.mark.parametrize("name", REAL)
def test_real_sets(data, tmp_path, name, n_images, route):
    given = real(data, name)
    unnamed, scored = judge(given.first_images(n_images) if n_images else given, route, tmp_path)
    # Without the images' sizes, 19 boxes, most of them in the middle, do not show this flip.
    if (name, n_images, route) == ("voc_100_multiformat", 10, through_evaluator):
        unnamed -= {"upside down"}
    assert (unnamed, scored) == (set(), set())


def assert_shuffle_is_mended(cli, folder, given, order, tolerance):
    """A shuffle keeps most of the score, or is refused with flags that bring the score back."""
    clean = through_files(given, folder)
    paths = write_files(replace(given, dt_label=np.r_[0, order][given.dt_label]), folder)
    run = cli("eval", *paths, "--json", "-")
    if run.status == 0:
        assert run.json["metrics"]["AP50"] > 0.55 * clean.at_half
        return
    mended = cli("eval", *paths, *pasted_flags(run.err), "--json", "-")
    assert mended.json["mmAP"] == pytest.approx(clean.mmap, abs=tolerance)


@pytest.mark.parametrize("seed", range(20))
def test_shuffled_classes_where_the_model_detects_only_four(cli, data, tmp_path, seed):
    given = real(data, "coco_blood_cells_segm")
    order, used = np.array(given.classes), np.unique(given.label) - 1
    order[used] = np.random.default_rng([SEED, seed]).permutation(order[used])
    assert_shuffle_is_mended(cli, tmp_path, given, order, 1e-9)


@pytest.mark.parametrize("seed", range(20))
def test_shuffled_classes_in_a_small_scene_that_is_mostly_one_class(cli, tmp_path, seed):
    given = generated(seed, images=8, objects=4, recall=1, confusion=0, false_alarms=0)
    given = replace(
        given,
        label=np.where(given.image == 0, given.label, 1),
        dt_label=np.where(given.dt_image == 0, given.dt_label, 1),
    )
    order = np.roll(given.classes, 1 + seed % 5)
    assert_shuffle_is_mended(cli, tmp_path, given, order, 1e-9)


def both_as_corners(given):
    return MISTAKES["corners"][0](MISTAKES["corners in the labels"][0](given))


def one_image_late(given):
    return replace(given, dt_image=given.dt_image + 1)


def last_images_twice(given):
    return given.keep(np.r_[np.arange(len(given.score)), np.flatnonzero(given.dt_image > 50)])


PLANTS = {name: plant for name, (plant, _) in MISTAKES.items()} | {
    "corners on both sides": both_as_corners,
    "one image late": one_image_late,
    "corners and classes": lambda s: MISTAKES["corners"][0](MISTAKES["classes shifted"][0](s)),
    "centres in fractions": lambda s: MISTAKES["centres"][0](MISTAKES["fractions"][0](s)),
    "resized and permuted": lambda s: MISTAKES["resized"][0](MISTAKES["classes permuted"][0](s)),
    "images repeated": last_images_twice,
}


@pytest.fixture
def scene():
    given = generated(SEED, images=60)
    return given.keep(given.dt_image < 59)  # so that the detections can move to the next image


@pytest.mark.parametrize(
    "name",
    [
        "corners", "centres in the labels", "corners with y before x", "fractions", "percent",
        "percent in the labels", "a grid of 1000", "resized", "short side resized", "letterboxed",
        "classes shifted", "corners on both sides", "one image late", "images repeated",
        "classes permuted", "corners and classes", "centres in fractions", "resized and permuted",
    ],
)  # fmt: skip
def test_the_flags_of_a_refusal_give_the_true_score(cli, tmp_path, scene, name):
    clean = through_files(scene, tmp_path).mmap
    paths = write_files(PLANTS[name](scene), tmp_path)
    refused = cli("eval", *paths)
    assert (refused.status, refused.out) == (2, "")
    run = cli("eval", *paths, *pasted_flags(refused.err), "--json", "-")
    assert run.json["metrics"]["AP"] == pytest.approx(clean, abs=0.003)
    assert len(run.json["warnings"]) == (name == "images repeated")  # it counts the copies


@pytest.mark.parametrize(
    ("name", "stated", "code"),
    [
        ("corners", {"dt_box_format": "xywh"}, "box-format"),
        ("centres in the labels", {"gt_box_format": "xywh"}, "box-format"),
        ("fractions", {"dt_coordinates": "pixels"}, "normalised-boxes"),
        ("classes shifted", {"dt_class_offset": 0}, "class-offset"),
        ("one image late", {"dt_image_offset": 0}, "image-offset"),
        ("a run stopped halfway", {"image_list": list(range(60))}, "few-images"),
    ],
)
def test_what_the_user_states_is_obeyed(tmp_path, scene, name, stated, code):
    paths = write_files(PLANTS[name](scene), tmp_path)
    result = deteval.evaluate(*paths, **stated)
    assert result.warnings[0].code == code
    assert result.mmap == deteval.evaluate(*paths, accept=code).mmap


def test_a_statement_about_one_input_does_not_excuse_the_other(tmp_path, scene):
    paths = write_files(PLANTS["corners"](scene), tmp_path)
    with pytest.raises(deteval.InputError, match='dt_box_format="xyxy"'):
        deteval.evaluate(*paths, gt_box_format="xywh", dt_coordinates="pixels")


def test_an_advised_offset_includes_the_one_that_was_given(tmp_path, scene):
    paths = write_files(replace(scene, dt_label=scene.dt_label + 3), tmp_path)
    result = deteval.evaluate(*paths, dt_class_offset=1)
    assert dict(result.warnings[0].hints) == {"dt_class_offset": 3}


def test_a_gain_of_less_than_double_is_a_warning(tmp_path):
    given = generated(SEED, images=300, classes=12)
    swapped = np.array([0, 1, 2, 4, 3, *range(5, 13)])[given.dt_label]
    outcome = through_files(replace(given, dt_label=swapped), tmp_path)
    assert "ordered differently" in outcome.said
    assert not outcome.is_withheld


def test_the_images_that_were_run_can_be_listed(tmp_path, scene):
    clean = through_files(scene.first_images(30), tmp_path).mmap
    paths = write_files(PLANTS["a run stopped halfway"](scene), tmp_path)
    with pytest.raises(deteval.InputError, match="image_list="):
        deteval.evaluate(*paths)
    assert deteval.evaluate(*paths, image_list=list(range(30))).mmap == clean


def test_advice_that_gains_nothing_is_not_given(tmp_path):
    given = generated(0, images=300, classes=200)
    given = given.keep(given.dt_label == 1)  # one class of 200, numbered 5 too low
    outcome = through_files(replace(given, dt_label=given.dt_label - 5), tmp_path)
    assert "lie on objects of category" not in outcome.said


@pytest.mark.parametrize("first", ["xyxy", "xywh"])
def test_an_evaluator_with_two_box_formats_is_told_both(first):
    given = MISTAKES["corners"][0](generated(0, images=1, objects=40))
    found = {"boxes": given.dt_boxes, "labels": given.dt_label, "scores": given.score}

    def compute(**options):
        evaluator = deteval.Evaluator(**options)
        evaluator.update([found], [{"boxes": given.boxes, "labels": given.label}])
        return evaluator.compute()

    try:
        hints = [
            hint for hint in compute(box_format=first).warnings[0].hints if hint[0] != "accept"
        ]
    except deteval.InputError as error:
        hints = error.hints[:1]
    assert {"box_format": first} | dict(hints) == {
        "box_format": "xyxy",
        "target_box_format": "xywh",
    }
    assert not compute(box_format="xyxy", target_box_format="xywh").warnings
