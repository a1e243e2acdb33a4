"""Each usual mistake that moves mmAP by a tenth is named, and sound input draws no warning.

With -s, these tests print the counts that docs/warnings.md gives.
"""

from dataclasses import replace

import pytest
from support.mistakes import (
    GENERATED,
    MISTAKES,
    REAL,
    WEAK_MODELS,
    generated,
    planted,
    real,
    through_evaluator,
    through_files,
)

import deteval

ROUTES = pytest.mark.parametrize("route", [through_files, through_evaluator])
SHAPES = [
    pytest.param(name, marks=[pytest.mark.slow] * (name != "10 images")) for name in GENERATED
]


def unnamed(given, route, folder):
    assert not route(given, folder).warnings
    outcomes = planted(given, route, folder)
    missed = {name: said for name, (is_named, said) in outcomes.items() if not is_named}
    print(f"planted {len(outcomes)}, named {len(outcomes) - len(missed)}")
    assert len(outcomes) > len(MISTAKES) / 2
    return missed


@ROUTES
@pytest.mark.parametrize("shape", SHAPES)
def test_generated_sets(tmp_path, shape, route):
    assert unnamed(generated(0, **GENERATED[shape]), route, tmp_path) == {}


@ROUTES
@pytest.mark.slow
@pytest.mark.parametrize("n_images", [10, None])
@pytest.mark.parametrize("name", REAL)
def test_real_sets(data, tmp_path, name, n_images, route):
    given = real(data, name)
    given = given.first_images(n_images) if n_images else given
    # Without the images' sizes, 19 boxes, most of them in the middle, do not show this flip.
    is_too_little = (name, n_images, route) == ("voc_100_multiformat", 10, through_evaluator)
    assert unnamed(given, route, tmp_path).keys() <= ({"upside down"} if is_too_little else set())


@ROUTES
@pytest.mark.parametrize("shape", SHAPES[:-1])
def test_weak_early_and_single_class_models_draw_no_warning(tmp_path, shape, route):
    models = {name: generated(0, **GENERATED[shape] | weak) for name, weak in WEAK_MODELS.items()}
    good = generated(0, **GENERATED[shape])
    models["knows one class"] = good.keep(good.dt_label == 2)
    models["one class in all"] = generated(0, **GENERATED[shape] | {"classes": 1})
    print(f"sound {len(models)}")
    said = {name: route(model, tmp_path).warnings for name, model in models.items()}
    assert {name: warnings for name, warnings in said.items() if warnings} == {}


@pytest.mark.filterwarnings("ignore::deteval.InputWarning")
@pytest.mark.parametrize(
    "name",
    [
        "corners", "centres in the labels", "corners with y before x", "fractions", "percent",
        "percent in the labels", "a grid of 1000", "resized", "short side resized", "letterboxed",
        "classes shifted",
    ],
)  # fmt: skip
def test_the_option_that_a_warning_gives_restores_the_score(tmp_path, name):
    given = generated(0, images=60)
    clean = through_files(given, tmp_path).mmap
    hints = through_files(MISTAKES[name][0](given), tmp_path).warnings[0].hints
    result = deteval.evaluate(tmp_path / "gt.json", tmp_path / "dt.json", **dict(hints))
    assert (result.mmap, result.warnings) == (pytest.approx(clean, abs=0.003), ())


@pytest.mark.filterwarnings("ignore::deteval.InputWarning")
def test_the_option_for_images_that_are_out_of_step(tmp_path):
    given = generated(0, images=60)
    given = given.keep(given.dt_image < 59)
    clean = through_files(given, tmp_path).mmap
    (finding,) = through_files(replace(given, dt_image=given.dt_image + 1), tmp_path).warnings
    result = deteval.evaluate(tmp_path / "gt.json", tmp_path / "dt.json", **dict(finding.hints))
    assert result.mmap == clean


def test_advice_that_gains_nothing_is_not_given(tmp_path):
    given = generated(0, images=300, classes=200)
    given = given.keep(given.dt_label == 1)  # one class of 200, numbered 5 too low
    result = through_files(replace(given, dt_label=given.dt_label - 5), tmp_path)
    assert [finding.code for finding in result.warnings if finding.code.startswith("class")] == []


@pytest.mark.filterwarnings("ignore::deteval.InputWarning")
@pytest.mark.parametrize("first", ["xyxy", "xywh"])
def test_an_evaluator_with_two_box_formats_is_told_both(first):
    given = MISTAKES["corners"][0](generated(0, images=1, objects=40))
    found = {"boxes": given.dt_boxes, "labels": given.dt_label, "scores": given.score}

    def compute(**options):
        evaluator = deteval.Evaluator(**options)
        evaluator.update([found], [{"boxes": given.boxes, "labels": given.label}])
        return evaluator.compute()

    try:
        hints = compute(box_format=first).warnings[0].hints
    except deteval.InputError as error:
        hints = error.hints[:1]
    assert {"box_format": first} | dict(hints) == {
        "box_format": "xyxy",
        "target_box_format": "xywh",
    }
    assert not compute(box_format="xyxy", target_box_format="xywh").warnings
