"""Folders as data sets and tools leave them, and labels that are numbered in another way."""

import shlex

import numpy as np
import pytest
from PIL import Image
from sklearn.metrics import jaccard_score

import deteval
from deteval import semantic

# From cityscapesScripts' helpers/labels.py: the label id of each train id.
LABEL_IDS = np.array([7, 8, 11, 12, 13, 17, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 31, 32, 33])


def scenes(n_classes, n_images=4):
    """True labels from 0 up, and predictions of which about a tenth are wrong."""
    rng = np.random.default_rng(0)
    truth, noise = rng.integers(0, n_classes, (2, n_images, 24, 24), np.uint8)
    return truth, np.where(rng.random(truth.shape) < 0.1, noise, truth)


def mean_iou(truth, predicted):
    return pytest.approx(jaccard_score(truth.ravel(), predicted.ravel(), average="macro"))


def named(pattern, images):
    return {pattern.format(at): np.asarray(image, np.uint8) for at, image in enumerate(images)}


@pytest.fixture
def score(cli):
    def run(*words):
        done = cli("semantic", *words, "--strict", "--json", "-")
        assert done.status == 0, done.err
        return done.json["metrics"]["mIoU"]

    return run


@pytest.mark.parametrize("n_images", [1, 4])
@pytest.mark.parametrize(
    ("true_name", "name"),
    [
        ("tile_{}_mask.png", "tile_{}_pred.png"),
        ("north/tile_{}_segmentation.tif", "Tile_{}.bmp"),
        ("mask_{}.png", "pred_{}.tiff"),
        ("00{}.png", "out/{}.jpg.png"),
        ("{}/label.png", "{}/label.png"),
    ],
)
def test_names_are_joined(folders, score, true_name, name, n_images):
    truth, predicted = scenes(3, n_images)
    paths = folders(named(true_name, truth), named(name, predicted))
    assert score(*paths) == mean_iou(truth, predicted)


def test_names_of_other_images_are_not_joined(folders, cli):
    truth, predicted = scenes(3)
    run = cli("semantic", *folders(named("train_{}.png", truth), named("val_{}.png", predicted)))
    assert (run.status, "has no prediction" in run.err) == (2, True)


@pytest.mark.parametrize("line", ["a{}", "images/a{}.jpg", "images/a{0}.jpg masks/a{0}_mask.png"])
def test_an_image_list(folders, cli, score, tmp_path, line):
    truth, predicted = scenes(3)
    paths = folders(named("a{}_mask.png", truth), named("a{}.png", predicted[:3]))
    assert "--image-list" in cli("semantic", *paths).err
    (listing := tmp_path / "val.txt").write_text(f"{line.format(0)}\n{line.format(1)}\n")
    assert score(*paths, "--image-list", listing) == mean_iou(truth[:2], predicted[:2])
    with pytest.raises(deteval.InputError, match="names 'b7'"):
        semantic.evaluate(*paths, image_list=["a0", "b7"])


@pytest.mark.parametrize("flags", [[], ["--names", 19]])
@pytest.mark.parametrize("kind", ["labelIds", "labelTrainIds"])
@pytest.mark.parametrize("has_train_ids", [False, True])
def test_cityscapes(folders, score, kind, has_train_ids, flags):
    truth, predicted = scenes(19)
    stored = LABEL_IDS[truth] if kind == "labelIds" else truth.copy()
    stored[:, 0] = 4 if kind == "labelIds" else 255
    files = {}
    for split, city in (("val", "bonn"), ("train", "ulm")):
        for ending in (kind, "color", "instanceIds"):
            pattern = f"gtFine/{split}/{city}/{city}_00000{{}}_000019_gtFine_{ending}.png"
            files |= named(pattern, stored if ending == kind else 0 * stored)
    results = predicted if has_train_ids else LABEL_IDS[predicted]
    gt, dt = folders(files, named("bonn_00000{}_000019_leftImg8bit_0.png", results))
    for folder in (gt, gt / "gtFine/val"):
        assert score(folder, dt, *flags) == mean_iou(truth[:, 1:], predicted[:, 1:])


def test_a_void_class_of_cityscapes_is_a_miss(folders):
    paths = folders(
        named("bonn_0_{}_gtFine_labelIds.png", [[[7, 7, 26, 26, 1, 4]]]),
        named("bonn_0_{}.png", [[[7, 7, 0, 26, 7, 7]]]),
    )
    with pytest.warns(deteval.InputWarning, match="no-class-predicted"):
        result = semantic.evaluate(*paths)
    ious = {row["name"]: row["IoU"] for row in result.per_class() if row["pixels"]}
    assert ious == {"road": 1, "car": 1 / 2}


@pytest.mark.parametrize("flags", [[], ["--names", 150]])
@pytest.mark.parametrize(("true_start", "start"), [(1, 1), (1, 0), (0, 0)])
def test_ade20k(folders, score, true_start, start, flags):
    truth, predicted = scenes(150)
    stored = truth + true_start
    stored[:, 0] = 0 if true_start else 255
    files = named("annotations/validation/ADE_val_0000000{}.png", stored)
    files |= named("annotations/training/ADE_train_0000000{}.png", stored)
    paths = folders(files, named("ADE_val_0000000{}.png", predicted + start))
    assert score(*paths, *flags) == mean_iou(truth[:, 1:], predicted[:, 1:])


def test_voc(folders, cli, score):
    truth, predicted = scenes(21)
    truth[:, 0] = 255
    files = {}
    for name, labels in named("SegmentationClass/2007_00000{}.png", truth).items():
        files[name] = Image.fromarray(labels)
        files[name].putpalette(np.random.default_rng(0).bytes(768))
    files |= named("SegmentationObject/2007_00000{}.png", truth)
    gt, dt = folders(files, named("2007_00000{}.png", predicted[:2]))
    (lists := gt / "ImageSets/Segmentation").mkdir(parents=True)
    (lists / "val.txt").write_text("2007_000000\n2007_000001\n")
    (lists / "train.txt").write_text("2007_000002\n2007_000003\n")
    for folder in (gt, gt / "SegmentationClass"):
        assert score(folder, dt) == mean_iou(truth[:2, 1:], predicted[:2, 1:])
    (dt / "2007_000001.png").unlink()
    assert cli("semantic", gt, dt).status == 2


@pytest.mark.parametrize("labels", [LABEL_IDS, [0, 38, 75], [0, 128, 255], [2, 0, 3, 1], [1, 0]])
def test_another_numbering_is_refused_with_the_map_that_mends_it(folders, cli, score, labels):
    truth, predicted = scenes(len(labels), 8)
    paths = folders(named("{}.png", np.array(labels)[truth]), named("{}.png", predicted))
    run = cli("semantic", *paths)
    assert (run.status, "--accept class-mapping" in run.err) == (2, True)
    advice = shlex.split(run.err[run.err.index("--dt-class-map") :].partition(".")[0])
    assert score(*paths, *advice) == mean_iou(truth, predicted)


def test_evenly_spaced_greys_are_all_classes():
    truth, predicted = scenes(3)
    greys = np.array([0, 127, 255])
    result = semantic.evaluate(greys[truth], greys[predicted], strict=True)
    assert result.metrics["mIoU"] == mean_iou(truth, predicted)


@pytest.mark.parametrize("white", [1, 255])
def test_grey_levels_are_refused_beside_a_binary_mask(white):
    greys = np.arange(256).reshape(16, 16)
    for sides in ((greys, greys // 128 * white), (greys // 128 * white, greys)):
        with pytest.raises(deteval.InputError, match="threshold"):
            semantic.evaluate(*sides)


def test_classes_are_merged_on_both_sides(folders, cli, score):
    truth, predicted = scenes(3)
    expected = mean_iou(truth.clip(0, 1), predicted.clip(0, 1))
    paths = folders(named("{}.png", truth), named("{}.png", predicted))
    assert score(*paths, "--class-map", "2=1") == expected
    assert cli("semantic", *paths, "--class-map", "lorry=1").status == 2
    merges = {"car": "vehicle", "bus": "vehicle"}
    result = semantic.evaluate(truth, predicted, names=["road", "car", "bus"], class_map=merges)
    assert (result.classes, result.metrics["mIoU"]) == (("road", "vehicle"), expected)


@pytest.mark.filterwarnings("ignore::deteval.InputWarning")
def test_a_few_blocks_that_fit_by_chance_get_their_number():
    for seed in range(150):
        rng = np.random.default_rng(seed)
        n_classes, n_images = rng.integers(2, 6), rng.integers(1, 4)
        truth, predicted = (
            np.kron(rng.integers(0, n_classes, (n_images, 2, 2)), np.ones((4, 4), int))
            for _ in range(2)
        )
        assert semantic.evaluate(truth, predicted).metrics["mIoU"] == mean_iou(truth, predicted)
