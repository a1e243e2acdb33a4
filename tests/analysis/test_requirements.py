"""`check` measures what pycocotools and arithmetic give, and passes only what it has shown."""

import json
import math
from xml.etree import ElementTree

import numpy as np
import pytest
from support.reference import run_pycocotools, with_nan

import deteval
from deteval._analysis.intervals import Resampling

COCO_NAMES = "AP AP50 AP75 APs APm APl AR1 AR10 AR100 ARs ARm ARl".split()  # noqa: SIM905


@pytest.fixture(scope="module")
def street(fixtures):
    names = ("gt.json", "dt.json", "dt_b.json")
    return [json.loads((fixtures / "demo" / name).read_text("utf-8")) for name in names]


def rows_of(gt, dt, *require, **keywords):
    return deteval.check(gt, dt, require=require, **keywords).to_dict()["requirements"]


def part_of(truth, detections, image_ids, class_id=None):
    """The data set with these images, which may repeat, and perhaps only one class."""
    images = {image["id"]: image for image in truth["images"]}

    def copied(rows):
        rows = [row for row in rows if class_id in (None, row["category_id"])]
        return [
            row | {"image_id": at}
            for at, key in enumerate(image_ids, 1)
            for row in rows
            if row["image_id"] == key
        ]

    objects = [row | {"id": at} for at, row in enumerate(copied(truth["annotations"]), 1)]
    listed = [images[key] | {"id": at} for at, key in enumerate(image_ids, 1)]
    return truth | {"images": listed, "annotations": objects}, copied(detections)


def box(image, place=0, label=1, **fields):
    return {"image_id": image, "category_id": label, "bbox": [50 * place, 0, 40, 40], **fields}


def scene(n_images, fields=lambda _: {}, names=("cat",)):
    """One object of each class on each image."""
    images = [{"id": at, "width": 4000, "height": 99} | fields(at) for at in range(n_images)]
    objects = [box(at, one, one + 1) for at in range(n_images) for one in range(len(names))]
    return {
        "images": images,
        "categories": [{"id": at, "name": name} for at, name in enumerate(names, 1)],
        "annotations": [row | {"id": at} for at, row in enumerate(objects, 1)],
    }


def hits(images, label=1, score=0.9):
    return [box(int(at), label - 1, label, score=score - at / 1e5) for at in images]


def finding(n_found, n_images):
    """A model that finds the first objects, and has only faint false alarms on the other images."""
    return hits(range(n_found)) + [box(at, 5, score=0.01) for at in range(n_found, n_images)]


@pytest.mark.parametrize("light", [None, "night"])
@pytest.mark.parametrize("class_id", [None, 1])
def test_every_number_of_a_class_and_a_slice_is_that_of_pycocotools(street, class_id, light):
    truth, detections, _ = street
    images = [one["id"] for one in truth["images"] if light in (None, one["light"])]
    expected = with_nan(run_pycocotools(*part_of(truth, detections, images, class_id)).stats)
    where = {"class": class_id, "slice": light and "Light = NIGHT"}
    rows = rows_of(truth, detections, *({"metric": one, "min": 0} | where for one in COCO_NAMES))
    np.testing.assert_allclose(np.array([row["value"] for row in rows], float), expected, 1e-12)
    assert [row["verdict"] == "pass" for row in rows] == (~np.isnan(expected)).tolist()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*few-resamples")
@pytest.mark.parametrize("light", [None, "day"])
def test_paired_intervals_are_those_of_pycocotools_on_the_same_resamples(
    street, light, monkeypatch
):
    # The allowance for rare classes comes on top of the resamples, and has a test of its own.
    monkeypatch.setattr("deteval._analysis.comparison.rare_classes.MIN_IMAGES_OF_CLASS", 0)
    truth, old, new = street
    ids = np.array([one["id"] for one in truth["images"]])
    is_member = np.array([light in (None, one["light"]) for one in truth["images"]])

    def change(copies):
        images = ids.repeat(copies * is_member).tolist()
        a, b = (run_pycocotools(*part_of(truth, one, images)).stats for one in (old, new))
        return b - a

    settings = Resampling(resamples=3)
    estimates, draws = change(1), np.array([change(settings.copies(at, 60)) for at in range(3)])
    where = {"max_drop": 0, "slice": light and f"light={light}"}
    require = [{"metric": name} | where for name in COCO_NAMES]
    rows = rows_of(truth, new, *require, baseline=old, resamples=3)
    for row, estimate, column in zip(rows, estimates, draws.T, strict=True):
        expected = settings.interval(estimate, column)
        np.testing.assert_allclose(row["change_interval"], expected, atol=1e-12)


def test_a_slice_of_objects_is_scored_as_a_size_range(street):
    truth, detections, _ = street
    (row,) = rows_of(truth, detections, {"metric": "mmAP", "slice": "size=medium", "min": 0})
    assert row["value"] == pytest.approx(run_pycocotools(truth, detections).stats[4])


def test_counts_at_a_score():
    # Of 10 cats, 6 are found and 2 only below the score. Images 0 (twice) and 9 have false alarms.
    truth = scene(10, lambda at: {"half": at // 5}, ("cat", "dog"))
    false = [box(0, 5, score=0.5), box(0, 6, score=0.5), box(9, 5, score=0.5)]
    detections = [*hits(range(6)), *hits([6, 7], score=0.3), *false, *hits(range(10), 2)]
    names = ("precision", "recall", "f1", "false_alarms_per_image", "count_error")
    for where, expected in [
        ({}, [16 / 19, 16 / 20, 32 / 39, 0.3, 0.5]),
        ({"class": "cat"}, [6 / 9, 6 / 10, 12 / 19, 0.3, 0.5]),
        ({"class": "dog"}, [1, 1, 1, 0, 0]),
        ({"class": "cat", "slice": "half=1.0"}, [1 / 2, 1 / 5, 2 / 7, 0.2, 0.6]),
    ]:
        require = [{"metric": name, "score": 0.5, "min": 0} | where for name in names]
        assert [row["value"] for row in rows_of(truth, detections, *require)] == pytest.approx(
            expected
        )


@pytest.mark.parametrize(
    ("limits", "verdict"),
    [
        ({"min": 0.8}, "pass"),
        ({"min": 0.801}, "fail"),
        ({"max": 0.8}, "pass"),
        ({"max": 0.799}, "fail"),
        ({"min": 0.5, "max": 0.7}, "fail"),
        # 80 of 100 has a 95% interval of about 0.71 to 0.87.
        ({"min": 0.65, "by_bound": True}, "pass"),
        ({"min": 0.75, "by_bound": True}, "inconclusive"),
        ({"min": 0.81, "by_bound": True}, "fail"),
        ({"max": 0.85, "by_bound": True}, "inconclusive"),
        ({"max": 0.95, "by_bound": True}, "pass"),
        ({"min": 0.5, "max_drop": 0.5}, "inconclusive"),  # there is no baseline
        ({"min": 0.9, "max_drop": 0.5}, "fail"),
    ],
)
def test_floors_and_ceilings(limits, verdict):
    require = [{"metric": "recall", "score": 0.5} | limits]
    assert deteval.check(scene(100), finding(80, 100), require=require).gate == verdict


def test_a_perfect_score_on_few_objects_proves_little():
    require = [
        {"metric": "recall", "score": 0.5, "min": 0.9, "by_bound": True},
        {"metric": "mmAP", "min": 0.9, "by_bound": True},
        {"metric": "false_alarms_per_image", "score": 0.5, "max": 0.1, "by_bound": True},
    ]
    # A recall of 0.89 finds all of 30 objects 3 times in 100, and all of 100 almost never.
    for n_images, verdict in ((30, "inconclusive"), (100, "pass")):
        rows = rows_of(scene(n_images), hits(range(n_images)), *require)
        assert [row["verdict"] for row in rows] == [verdict] * 3


def test_a_lost_class_fails_and_is_named(street):
    truth, old, _ = street
    new = [row for row in old if row["category_id"] != 1]
    rows = rows_of(truth, new, {"metric": "mmAP", "class": "each", "max_drop": 0.02}, baseline=old)
    assert [row["class"] for row in rows] == [one["name"] for one in truth["categories"]]
    assert [row["verdict"] for row in rows] == ["fail"] + ["pass"] * 5


def test_lower_scores_fail_at_the_deployed_threshold_but_not_by_ap(street):
    truth, old, _ = street
    new = [row | {"score": row["score"] * 0.4} for row in old]
    require = (
        {"metric": "mmAP", "max_drop": 0},
        {"metric": "recall", "score": 0.3, "max_drop": 0.02},
    )
    assert [row["verdict"] for row in rows_of(truth, new, *require, baseline=old)] == [
        "pass",
        "fail",
    ]


def test_more_false_alarms_are_a_drop():
    clean = hits(range(40))
    noisy = clean + [box(at, 5, score=0.6) for at in range(40)]
    require = [{"metric": "false_alarms_per_image", "score": 0.5, "max_drop": 0.5}]
    assert deteval.check(scene(40), noisy, baseline=clean, require=require).gate == "fail"
    assert deteval.check(scene(40), clean, baseline=noisy, require=require).gate == "pass"


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*scores-cut-off")
def test_equal_models_seldom_fail_among_many_classes():
    truth, rng = scene(60, names=[f"class {at}" for at in range(40)]), np.random.default_rng(0)
    require = [{"metric": "recall", "class": "each", "score": 0.5, "max_drop": 0}]

    def model():
        found = (np.flatnonzero(rng.random(60) < 0.7) for _ in range(40))
        return [row for at, images in enumerate(found, 1) for row in hits(images, at)]

    gates = [
        deteval.check(truth, model(), baseline=model(), require=require, resamples=200).gate
        for _ in range(15)
    ]
    assert gates.count("fail") <= 2  # 1 - 0.975 ** 40 of them, 10 of 15, without the allowance


@pytest.mark.filterwarnings("ignore:.*few-groups")
def test_frames_of_a_video_count_together():
    # The model misses 4 whole clips of 20. That is 80 of 400 images, but only 4 of 20 trials.
    truth = scene(400, lambda at: {"video_id": at // 20, "camera": at // 200})
    require = [{"metric": "recall", "score": 0.5, "min": 0.72, "by_bound": True}]
    checks = [
        deteval.check(truth, finding(320, 400), require=require, group_by=field)
        for field in (None, "none", "camera")
    ]
    assert [one.gate for one in checks] == ["inconclusive", "pass", "inconclusive"]
    assert [one.to_dict()["groups"] for one in checks] == [20, 400, 2]
    assert "Too little is independent" in checks[2].requirements[0].reason


@pytest.mark.parametrize(
    ("requirement", "reason"),
    [
        ({"class": "cta"}, "nearest is 'cat'"),
        ({"class": "dog"}, "no objects to find"),
        ({"slice": "light=nigth"}, "nearest is 'night'"),
        ({"slice": "weather=rain"}, "no field or column 'weather'"),
        ({"metric": "APl"}, "no large objects"),
        ({"metric": "APl", "class": "each"}, "No class has"),
        ({"metric": "precision", "score": 0.99}, "no detections at this score"),
        ({"max_drop": 1}, "needs a baseline"),
        ({"slice": "light=night", "by_bound": True}, "rests on 3 images"),
    ],
)
def test_what_cannot_be_measured_never_passes(requirement, reason):
    truth = scene(40, lambda at: {"light": "night" if at < 3 else "day"})
    truth["categories"].append({"id": 2, "name": "dog"})
    (row,) = rows_of(truth, hits(range(40)), {"metric": "mmAP", "min": 0} | requirement)
    assert row["verdict"] == "inconclusive"
    assert reason in row["reason"]


@pytest.mark.filterwarnings("ignore::deteval.InputWarning")
def test_a_model_that_detects_nothing_fails():
    require = {"metric": "mmAP", "max_drop": 0.1}, {"metric": "recall", "score": 0.5, "min": 0.1}
    rows = rows_of(scene(40), [], *require, baseline=hits(range(40)))
    assert [(row["value"], row["verdict"]) for row in rows] == [(0, "fail")] * 2


@pytest.mark.parametrize(
    ("require", "message"),
    [
        ([], "no requirements"),
        ({"metric": "mmAP", "min": 0}, "list of tables"),
        ([{"metric": "mmAP"}], "sets no limit"),
        ([{"min": 0}], "metric must be"),
        ([{"metric": "ap50", "min": 0}], "nearest is 'AP50'"),
        ([{"metric": "mmAP", "maxdrop": 0}], "nearest is 'max_drop'"),
        ([{"metric": "mmAP", "min": "0.4"}], "min must be a finite number"),
        ([{"metric": "mmAP", "min": math.nan}], "min must be a finite number"),
        ([{"metric": "mmAP", "max_drop": 2}], "fraction from 0 to 1"),
        ([{"metric": "mmAP", "min": 0, "score": 0.5}], "Leave out score"),
        ([{"metric": "mmAP", "min": 0, "slice": "night"}], "slice must be"),
        ([{"metric": "mmAP", "min": 0}, {"metric": "f1", "min": 0}], "Requirement 2: f1 depends"),
    ],
)
def test_malformed_requirements_are_refused(require, message):
    with pytest.raises(deteval.InputError, match=message):
        deteval.check(scene(2), hits([0]), require=require)


@pytest.mark.parametrize("side", ["dt", "baseline"])
def test_a_misread_model_or_baseline_is_refused(street, side):
    truth, good, _ = street
    corners = [(row, *row["bbox"]) for row in good]
    bad = [row | {"bbox": [x, y, x + width, y + height]} for row, x, y, width, height in corners]
    models = {"dt": good, "baseline": good, side: bad}
    with pytest.raises(deteval.InputError, match="xyxy"):
        deteval.check(truth, **models, require=[{"metric": "mmAP", "max_drop": 0.01}])


@pytest.mark.filterwarnings("ignore::deteval.InputWarning")
def test_a_rise_of_a_benchmarks_miss_rate_is_a_drop():
    truth, require = scene(40, names=["person"]), [{"metric": "MR", "max_drop": 0.05}]
    good, poor = finding(38, 40), finding(10, 40)
    for new, old, gate in ((poor, good, "fail"), (good, poor, "pass")):
        assert deteval.check(truth, new, "crowdhuman", baseline=old, require=require).gate == gate


def test_the_command_exits_and_writes_its_reports(cli, files, tmp_path):
    name = "<b>@all|`x`&\x1b"
    truth = scene(40, names=[name])
    files({"secret/gt.json": truth, "secret/dt.json": finding(20, 40)})
    tables = [
        '[[require]]\nmetric = "recall"\nclass = "each"\nscore = 0.5\nmin = 0.5\n',
        '[[require]]\nmetric = "mmAP"\nmax_drop = 0.1\n',
        '[[require]]\nmetric = "mmAP"\nmin = 0.6\n',
    ]
    inputs = [tmp_path / "secret" / one for one in ("gt.json", "dt.json")]
    for count, status in enumerate((2, 0, 3, 1)):
        files({"deteval.toml": "".join(tables[:count])})
        run = cli("check", *inputs, "--markdown", "c.md", "--junit", "j.xml", "--json", "r.json")
        assert run.status == status, run.err
    assert "\x1b" not in run.out
    assert json.loads((tmp_path / "r.json").read_text())["requirements"][0]["class"] == name
    comment = (tmp_path / "c.md").read_text()
    assert r"| `` <b>@all\|`x`&\x1b `` |" in comment
    assert "secret" not in comment
    suite = ElementTree.parse(tmp_path / "j.xml").find("testsuite")
    assert [[one.tag for one in case] for case in suite] == [[], ["error"], ["failure"]]
    assert [suite.get(key) for key in ("tests", "failures", "errors")] == ["3", "1", "1"]
    files({"notes.txt": "mine"})
    for flag in ("--markdown", "--junit"):
        assert cli("check", *inputs, flag, "notes.txt").status == 2
    assert (tmp_path / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize(("factor", "score"), [(1, 40), (1, -1), (100, 0.8), (100, 400)])
def test_a_score_on_another_scale_is_refused(street, factor, score):
    truth, detections, _ = street
    result = deteval.evaluate(truth, [one | {"score": one["score"] * factor} for one in detections])
    ceiling = {"metric": "false_alarms_per_image", "max": 99}
    assert deteval.check(None, result, require=[ceiling | {"score": 0.4 * factor}]).gate == "pass"
    with pytest.raises(deteval.InputError, match="one scale"):
        deteval.check(None, result, require=[ceiling | {"score": score}])
    with pytest.raises(deteval.InputError, match="one scale"):
        deteval.compare(result, result, score=score, max_drop=0.01)


@pytest.mark.filterwarnings("ignore::deteval.InputWarning")
def test_a_gate_refuses_an_empty_baseline(street):
    empty, model = (deteval.evaluate(street[0], rows) for rows in ([], street[1]))
    with pytest.raises(deteval.InputError, match="no detections"):
        deteval.check(None, model, baseline=empty, require=[{"metric": "AP", "max_drop": 0.01}])
    with pytest.raises(deteval.InputError, match="no detections"):
        deteval.compare(empty, model, max_drop=0.01)
    assert deteval.compare(empty, model).mmap.verdict == "better"


@pytest.mark.parametrize(("name", "nearest"), [("mAP@0.5", "AP50"), ("mAP@.75", "AP75")])
def test_a_metric_as_compare_prints_it_gets_its_name(street, name, nearest):
    with pytest.raises(deteval.InputError, match=f"nearest is '{nearest}'"):
        rows_of(*street[:2], {"metric": name, "min": 0.5})


@pytest.mark.filterwarnings("ignore::deteval.InputWarning")
def test_a_change_allows_for_the_noise_of_rare_classes():
    """Only B finds the one dog. Resamples give a change of 0.5, or of 0 if they lack the dog."""
    truth = scene(40, names=("cat", "dog"))
    truth["annotations"] = truth["annotations"][:2] + truth["annotations"][2::2]
    a, b = (deteval.evaluate(truth, hits(range(40)) + dog) for dog in ([], hits([0], label=2)))
    margin = 1.959964 * 0.5 / math.sqrt(2)
    expected = pytest.approx([0.5 - math.hypot(0.5, margin), 0.5 + margin])
    change = deteval.compare(a, b)
    assert list(change.mmap.interval) == list(change.map50.interval) == expected
    drop = {"metric": "mmAP", "max_drop": 0.35}  # the lower end is -0.3545
    rows = rows_of(None, b, drop, drop | {"max_drop": 0.36}, baseline=a)
    assert [row["verdict"] for row in rows] == ["inconclusive", "pass"]
    assert deteval.compare(b, b).mmap.interval == (0, 0)


def test_group_by_says_that_it_takes_no_column_of_slices():
    slices = {at: {"site": at % 8} for at in range(40)}
    floor = {"metric": "mmAP", "min": 0.5, "by_bound": True}
    with pytest.raises(deteval.InputError, match="not from a table of slices"):
        rows_of(scene(40), hits(range(40)), floor, slices=slices, group_by="site")
