import json
import pickle
import struct
import zlib

import numpy as np
import pytest
from PIL import Image
from sklearn import metrics
from support.label_maps import patches

import deteval
from deteval import semantic

LABELS = np.array([[0, 1, 2], [3, 3, 1]], np.uint8)


def png(width, height, depth, rows):
    """A grey PNG, written by hand."""

    def chunk(kind, content):
        return (
            struct.pack(">I", len(content))
            + kind
            + content
            + struct.pack(">I", zlib.crc32(kind + content))
        )

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, depth, 0, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")


@pytest.mark.parametrize("named", [False, True])
def test_the_public_sample(data, cli, named):
    folder = data / "semantic_coco_2"
    expected = json.loads((folder / "expected.json").read_text())["metrics"]
    flags = ["--names", folder / "names.txt"] * named
    shown = cli("semantic", folder / "gt", folder / "dt", *flags, "--strict", "--json", "-").json
    by_class = {
        f"class/{row['id']}/IoU": row["IoU"] for row in shown["classes"] if row["IoU"] is not None
    }
    ours = (
        shown["metrics"] | by_class | {"pixels": shown["pixels"], "classes_in_mean": len(by_class)}
    )
    assert ours == pytest.approx(expected, abs=1e-9)


@pytest.mark.filterwarnings("ignore:y_pred contains classes", "ignore:.label-offset")
@pytest.mark.parametrize("ignore", [255, -100])
@pytest.mark.parametrize("lowered", [False, True])
def test_random_scenes_agree_with_scikit_learn(ignore, lowered):
    rng = np.random.default_rng(0)
    truth = np.array([patches(rng, [1, 0, 2, 3, 700, ignore]) for _ in range(6)])
    found = np.array([patches(rng, [0, 1, 2, 5, 700]) for _ in range(6)])
    kept = (truth != ignore) & ~(lowered & (truth == 0))
    pooled = truth[kept] - lowered, found[kept]
    settings = {"ignore": ignore, "reduce_zero_label": lowered}
    result = semantic.evaluate(truth, found, **settings)
    assert list(result.metrics.values())[:5] == pytest.approx([
        metrics.jaccard_score(*pooled, average="macro"),
        metrics.jaccard_score(*pooled, average="weighted"),
        metrics.accuracy_score(*pooled), metrics.balanced_accuracy_score(*pooled),
        metrics.f1_score(*pooled, average="macro"),
    ], abs=1e-12)  # fmt: skip
    assert (result.confusion_matrix() == metrics.confusion_matrix(*pooled)).all()
    first, second = semantic.Evaluator(**settings), semantic.Evaluator(**settings)
    first.update(found[:2, None].astype(np.float32), truth[:2])
    second.update(dict(reversed(list(enumerate(found[2:])))), dict(enumerate(truth[2:])))
    assert first.merge(pickle.loads(pickle.dumps(second))).compute().to_dict() == result.to_dict()


def test_its_state_does_not_grow():
    evaluator, sizes = semantic.Evaluator(names=4), []
    for count in (300, 3000):
        evaluator.update([LABELS] * count, [LABELS] * count)
        sizes.append(len(pickle.dumps(evaluator)))
    assert sizes[0] == sizes[1]


def test_a_prediction_that_is_no_class_counts_as_missed():
    with pytest.warns(deteval.InputWarning, match="no-class-predicted"):
        result = semantic.evaluate([[0, 0, 1, 1]], [[0, 255, 1, 1]])
    assert (result.labels, result.metrics["mIoU"]) == ((0, 1), (1 / 2 + 1) / 2)


def test_every_way_to_store_a_label_gives_its_number(folders):
    palette = Image.fromarray(LABELS)
    palette.putpalette([9, 200, 7, 255, 0, 0, 0, 0, 0, 3, 3, 3])
    grey = Image.fromarray(LABELS)
    stored = [palette, LABELS.astype(np.uint16), grey.convert("RGB"), grey.convert("LA"), LABELS]
    gt, dt = folders(
        {f"city/{at}.png": image for at, image in enumerate(stored)},
        {f"{at}.PNG": LABELS for at in range(5)},
    )
    (gt / "city/4.png").write_bytes(png(3, 2, 2, bytes([0, 0b00011000, 0, 0b11110100])))
    result = semantic.evaluate(gt, dt, strict=True)
    assert (result.confusion_matrix() == 5 * np.diag([1, 2, 1, 2])).all()
    assert (
        semantic.evaluate(
            *(side / "a.png" for side in folders({"a.png": LABELS > 1}, {"a.png": LABELS // 2}))
        ).metrics["mIoU"]
        == 1
    )


@pytest.mark.parametrize(
    ("found", "flags", "said"),
    [
        ({"a.png": np.dstack([LABELS, LABELS, LABELS + 1])}, [], "a.png is a colour image"),
        ({"a.png": LABELS.T.copy()}, [], "is 3 by 2 pixels, but"),
        ({"b.png": LABELS}, [], "a.png has no prediction of the same name"),
        ({"a.jpg": LABELS}, [], "holds no PNG files"),
        ({"a.png": LABELS}, ["--names", 3], "has the label 3, which is not among [0, 1, 2]"),
        ({"a.png": LABELS + 1}, ["--names", 4], "has the label 4"),
    ],
)
def test_bad_files_get_one_message(folders, cli, found, flags, said):
    run = cli("semantic", *folders({"a.png": LABELS}, found), *flags)
    assert (run.status, run.err.count("\n"), said in run.err) == (2, 1, True), run.err


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (png(100_000, 100_000, 8, b""), "past the limit"),
        (png(3, 2, 8, b"\0\1")[:-20], "cannot be read"),
        (b"", "cannot be read"),
    ],
)
def test_an_oversized_or_damaged_png_is_refused(folders, content, said):
    gt, dt = folders({"a.png": LABELS}, {"a.png": LABELS})
    (dt / "a.png").write_bytes(content)
    with pytest.raises(deteval.InputError, match=said):
        semantic.evaluate(gt, dt)


def test_a_spare_prediction_is_refused_only_if_its_truth_was_not_read(folders, cli):
    paths = folders({"a.png": LABELS}, {"a.png": LABELS, "b.png": LABELS})
    run = cli("semantic", *paths, "--json", "-")
    assert (run.json["metrics"]["mIoU"], "b.png has no ground truth" in run.err) == (1, True)
    folders({"b.jpg": LABELS}, {})
    run = cli("semantic", *paths)
    assert (run.status, "b.jpg has a prediction, but is no PNG" in run.err) == (2, True)
    assert cli("semantic", *paths, "--accept", "unread-files").status == 0


def mean_iou(truth, predicted):
    return metrics.jaccard_score(np.ravel(truth), np.ravel(predicted), average="macro")


MASK = np.array([[0, 0, 0, 1]] * 4, np.uint8)


@pytest.mark.parametrize("predicted", [0 * MASK, MASK, np.triu(MASK + 1).clip(0, 1)])
@pytest.mark.parametrize(("true_white", "white"), [(255, 255), (255, 1), (1, 255)])
@pytest.mark.parametrize("options", [{}, {"names": 2}, {"ignore": None}])
def test_binary_masks_have_one_object_class(folders, cli, predicted, true_white, white, options):
    truth, stored = [0 * MASK, MASK * true_white], [predicted * white] * 2
    expected = pytest.approx(mean_iou([0 * MASK, MASK], [predicted] * 2))
    paths = folders(*({"a.png": first, "b.png": second} for first, second in (truth, stored)))
    flags = [f"--{name}={value}" for name, value in options.items()]
    assert (
        cli("semantic", *paths, *flags, "--strict", "--json", "-").json["metrics"]["mIoU"]
        == expected
    )
    assert semantic.evaluate(truth, stored, strict=True, **options).metrics["mIoU"] == expected
    first, second = (semantic.Evaluator(strict=True, **options) for _ in range(2))
    first.update(stored[0], truth[0])
    second.update(stored[1], truth[1])
    assert first.merge(second).compute().metrics["mIoU"] == expected


def test_255_is_ignored_if_the_user_says_so_or_there_are_other_classes(folders, cli):
    paths = folders({"a.png": MASK * 255}, {"a.png": 0 * MASK})
    for flags in (["--ignore", 255], ["--names", 21]):
        run = cli("semantic", *paths, *flags, "--json", "-")
        assert (run.json["metrics"]["mIoU"], "[binary-masks]" in run.err) == (1, True)
    assert semantic.evaluate([MASK * 255, MASK], [0 * MASK, MASK]).metrics["mIoU"] == 1
    assert semantic.evaluate([[255, 256]], [[255, 255]], names=300).metrics["mIoU"] == 1 / 4


@pytest.mark.parametrize(
    ("options", "truth", "expected"),
    [
        ({"names": 256}, [[1, 1, 255, 255]], (2 / 3 + 1 / 2) / 2),
        ({"names": [f"c{n}" for n in range(256)]}, [[1, 1, 255, 255]], (2 / 3 + 1 / 2) / 2),
        ({"names": 256, "ignore": 255}, [[1, 1, 255, 255]], 1),
        ({"names": [*(f"c{n}" for n in range(255)), "void"]}, [[1, 1, 255, 255]], 1),
        ({"names": {0: "sky", 1: "road", 255: "border"}}, [[1, 1, 255, 255]], 1),
    ],
)
def test_255_is_a_class_if_the_names_run_up_to_it(options, truth, expected):
    result = semantic.evaluate(truth, [[1, 1, 1, 255]], **options)
    assert result.metrics["mIoU"] == pytest.approx(expected)


def test_255_is_a_class_among_lowered_labels_and_named_greys():
    lowered = semantic.evaluate(
        [[2, 2, 255, 255]], [[1, 1, 1, 254]], names=255, reduce_zero_label=True
    )
    assert lowered.metrics["mIoU"] == pytest.approx((2 / 3 + 1 / 2) / 2)
    names = {0: "cup", 128: "disc", 255: "background"}
    greys = semantic.evaluate([[0, 128, 255, 255]], [[0, 128, 128, 255]], names=names)
    assert greys.metrics["mIoU"] == pytest.approx((1 + 1 / 2 + 1 / 2) / 3)


def test_scores_are_not_compared_with_a_binary_mask(folders, cli):
    run = cli("semantic", *folders({"a.png": MASK * 255}, {"a.png": MASK * 200 + 3}))
    assert (run.status, "--accept binary-masks" in run.err) == (2, True)


@pytest.mark.parametrize("names", [None, ["unlabelled", "road", "car"]])
def test_an_ignored_label_is_no_class_even_if_it_has_a_name(names):
    with pytest.warns(deteval.InputWarning, match="no-class-predicted"):
        result = semantic.evaluate([[0, 1, 1, 2]], [[0, 0, 1, 2]], ignore=0, names=names)
    assert result.metrics["mIoU"] == (1 / 2 + 1) / 2


def test_class_0_is_scored_when_true_label_0_is_ignored_and_the_rest_are_lowered():
    result = semantic.evaluate(LABELS + 1, LABELS, ignore=0, reduce_zero_label=True, strict=True)
    assert result.metrics["mIoU"] == 1


def test_shifted_labels_are_refused(folders, cli):
    paths = folders({"a.png": LABELS + 1}, {"a.png": LABELS})
    run = cli("semantic", *paths)
    assert (run.status, run.out, "--reduce-zero-label" in run.err) == (2, "", True)
    for flags, expected in ((["--reduce-zero-label"], 1), (["--accept", "label-offset"], 0)):
        assert cli("semantic", *paths, *flags, "--json", "-").json["metrics"]["mIoU"] == expected
    with pytest.raises(deteval.InputError, match="Subtract 1 from the predictions"):
        semantic.evaluate(LABELS, LABELS + 1)


@pytest.mark.parametrize(("accept", "expected"), [(None, np.nan), ("label-offset", 0)])
def test_shifted_labels_leave_a_loop_running(accept, expected):
    evaluator = semantic.Evaluator(accept=accept)
    evaluator.update(LABELS, LABELS + 1)
    with pytest.warns(deteval.InputWarning, match="reduce_zero_label=True"):
        result = evaluator.compute()
    np.testing.assert_equal(list(result.metrics.values()), [expected] * 6)
    np.testing.assert_equal(result.class_metrics["IoU"], [expected] * 5)


def test_an_untrained_model_that_favours_a_neighbouring_class_gets_its_low_number():
    rng = np.random.default_rng(0)
    truth = rng.choice(4, (50, 50), p=[0.05, 0.05, 0.1, 0.8])
    predicted = rng.choice(4, (50, 50), p=[0.03, 0.03, 0.9, 0.04])
    result = semantic.evaluate(truth, predicted, strict=True)
    assert result.metrics["mIoU"] == pytest.approx(mean_iou(truth, predicted))


def test_a_prediction_out_of_range_does_not_stop_a_loop():
    evaluator = semantic.Evaluator(names=2)
    evaluator.update([[0, 7, 1, 1]], [[0, 0, 1, 1]])
    with pytest.warns(deteval.InputWarning, match="no-class-predicted.*predicts 7"):
        assert evaluator.compute().metrics["mIoU"] == (1 / 2 + 1) / 2


@pytest.mark.parametrize(
    "found",
    [np.random.default_rng(0).random((1, 4, 2, 3)), np.zeros((1, 4, 2, 3), int), [LABELS] * 2],
)
def test_a_refused_batch_adds_nothing(found):
    evaluator = semantic.Evaluator()
    with pytest.raises(deteval.InputError):
        evaluator.update(found, [LABELS])
    assert evaluator.compute().n_images == 0


@pytest.mark.slow
def test_tables_and_the_plot(folders, cli, tmp_path):
    paths = folders({"a.png": LABELS}, {"a.png": LABELS[::-1].copy()})
    (tmp_path / "names.txt").write_text("=road\ncar\nsky\ntree\nboat\n")
    words = ("semantic", *paths, "--names", tmp_path / "names.txt")
    assert "1 more are in neither side" in cli(*words, "--per-class", "--plots", tmp_path / "p").out
    assert (tmp_path / "p" / "confusion_matrix.png").exists()
    assert cli(*words, "--csv", "-").out.splitlines()[1].startswith("0,'=road,1,0,1,1,0")
