"""Finding copies of training pictures that were planted among generated ones."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageEnhance, ImageOps

import deteval
from deteval._analysis.audit import copies

Turn = Image.Transpose
BOX = [10, 10, 50, 50]
# What is done to a picture, and the orientation that it has then.
CHANGES = {
    "recompressed": (lambda image: image, "same"),
    "smaller": (lambda image: image.resize((100, 75)), "same"),
    "stretched": (lambda image: image.resize((416, 416)), "same"),
    "brighter": (lambda image: ImageEnhance.Brightness(image).enhance(1.2), "same"),
    "grey": (ImageOps.grayscale, "same"),
    "mirrored": (ImageOps.mirror, "flipped left to right"),
    "flipped": (ImageOps.flip, "flipped upside down"),
    "left": (lambda image: image.transpose(Turn.ROTATE_90), "turned left"),
    "half": (lambda image: image.transpose(Turn.ROTATE_180), "turned half"),
    "right": (lambda image: image.transpose(Turn.ROTATE_270), "turned right"),
    "transposed": (lambda image: image.transpose(Turn.TRANSPOSE), "flipped and turned left"),
}


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def scene(seed):
    """Ellipses of random colours on a smooth background."""
    rng = np.random.default_rng(seed)
    image = Image.fromarray(rng.integers(0, 256, (4, 5, 3), np.uint8)).resize((240, 180))
    for _ in range(12):
        corner, colour = rng.integers(0, (200, 140)), tuple(rng.integers(0, 256, 3).tolist())
        ImageDraw.Draw(image).ellipse([*corner, *(corner + rng.integers(10, 60, 2))], colour)
    return image


def save(folder, pictures, **options):
    Path(folder).mkdir(parents=True, exist_ok=True)
    for name, picture in pictures.items():
        picture.save(Path(folder, name), **options)


def write_coco(path, names):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    document = {
        "images": [{"id": at, "file_name": name} for at, name in enumerate(names, 1)],
        "annotations": [
            {"id": at, "image_id": at, "category_id": 1, "bbox": BOX}
            for at in range(1, len(names) + 1)
        ],
        "categories": [{"id": 1, "name": "thing"}],
    }
    Path(path).write_text(json.dumps(document))


def audited(test, train, **options):
    save("shots", test, **options)
    save("seen", train)
    write_coco("gt.json", test)
    return deteval.audit(deteval.read("gt.json"), against="seen", images="shots")


def pairs(leaks):
    return {leak["file_name"]: leak["copy_of"] for leak in leaks}


# Both splits number their pictures from 0. Only the test set's second is a copy, of the third.
TRAIN = {f"{at}.jpg": scene(at) for at in range(3)}
TEST = {"0.jpg": scene(10), "1.jpg": ImageOps.mirror(scene(2))}
LEAK = {"1.jpg": "2.jpg"}


def test_each_kind_of_copy_is_found_with_its_orientation():
    train = {f"{name}.png": scene(at) for at, name in enumerate(CHANGES)}
    test = {f"{name}.jpg": change(train[f"{name}.png"]) for name, (change, _) in CHANGES.items()}
    test |= {f"new{at}.jpg": scene(100 + at) for at in range(20)}
    leaks = audited(test, train, quality=50).leaks
    assert [(leak["file_name"], leak["copy_of"], leak["orientation"]) for leak in leaks] == [
        (f"{name}.jpg", f"{name}.png", orientation) for name, (_, orientation) in CHANGES.items()
    ]


def test_the_orientation_is_that_of_the_pictures_as_shown():
    exif = Image.Exif()
    exif[0x0112] = 6  # to be shown turned right
    test = {"a.jpg": scene(0).transpose(Turn.ROTATE_90)}
    assert [leak["orientation"] for leak in audited(test, TRAIN, exif=exif).leaks] == ["same"]


def test_pictures_of_16_bits_are_not_clipped_to_white():
    deep = [Image.fromarray(np.asarray(scene(at).convert("L"), np.uint16) * 200) for at in (0, 9)]
    assert pairs(audited({"a.png": deep[0], "b.png": deep[1]}, TRAIN).leaks) == {"a.png": "0.jpg"}


def test_blank_pictures_do_not_pair():
    def blanks(seed):
        noise = np.random.default_rng(seed).integers(0, 6, (256, 256), np.uint8)
        ramp = Image.fromarray(np.asarray(Image.linear_gradient("L")) // 2 + noise)
        white = Image.new("L", (64, 64), 255)
        return {"white.png": white, "dark.png": Image.fromarray(noise), "ramp.png": ramp}

    audit = audited(blanks(0), blanks(1))
    assert audit.leaks == []
    assert "Too nearly blank to be told from others: 3 test pictures." in audit.notes


def test_frames_of_a_fixed_camera_pair_only_with_their_copies():
    def frame(step):
        image, x, y = scene(0), 10 + 20 * (step % 10), 20 + 40 * (step // 10)
        is_bright = np.mean(image.convert("L").crop((x, y, x + 10, y + 14))) > 128
        image.paste("black" if is_bright else "white", (x, y, x + 10, y + 14))
        return image

    train = {f"{step}.jpg": frame(step) for step in range(0, 40, 2)}
    test = {f"{step}.jpg": frame(step) for step in range(1, 40, 2)}
    test["copy.jpg"] = frame(14).resize((200, 200))
    assert pairs(audited(test, train).leaks) == {"copy.jpg": "14.jpg"}


def test_identical_pictures_are_compared_once_each(monkeypatch):
    compare, calls = copies._compare, []
    monkeypatch.setattr(copies, "_compare", lambda *pair: calls.append(0) or compare(*pair))
    same = dict.fromkeys((f"{at:02}.jpg" for at in range(30)), scene(0))
    assert pairs(audited(same, same).leaks) == dict.fromkeys(same, "00.jpg")
    assert len(calls) == 30


def test_the_index_holds_equal_descriptors_once():
    descriptors = np.ones((50_000, 4), np.float32)
    assert (copies.nearest(descriptors, descriptors) == [0] + [-1] * 7).all()


def test_one_file_on_both_sides_is_a_leak_even_if_blank():
    save("all", {"a.png": Image.new("L", (64, 64)), "b.png": scene(1), "c.png": scene(2)})
    save("all", {"d.png": scene(3), "e.png": scene(4)})
    write_coco("test.json", ["a.png", "b.png", "c.png"])
    write_coco("other.json", ["a.png", "b.png", "d.png", "e.png"])
    audit = deteval.audit(deteval.read("test.json"), against="other.json", images="all")
    assert pairs(audit.leaks) == {"a.png": "a.png", "b.png": "b.png"}


def test_a_test_set_that_was_left_in_the_training_labels_leaks_whole():
    save("all", {f"{at}.png": scene(at) for at in range(5)})
    write_coco("test.json", ["0.png", "1.png"])
    write_coco("train.json", [f"{at}.png" for at in range(5)])
    audit = deteval.audit(deteval.read("test.json"), against="train", images="all")
    assert pairs(audit.leaks) == {"0.png": "0.png", "1.png": "1.png"}


def yolo():
    for split, pictures in {"train": TRAIN, "val": TEST}.items():
        save(f"set/images/{split}", pictures)
        Path("set/labels", split).mkdir(parents=True)
        for name in pictures:
            Path("set/labels", split, name).with_suffix(".txt").write_text("0 .5 .5 .2 .2\n")
    Path("set/data.yaml").write_text("train: images/train\nval: images/val\nnames: [thing]\n")


def roboflow():
    for split, pictures in {"train": TRAIN, "valid": TEST}.items():
        save(f"set/{split}", pictures)
        write_coco(f"set/{split}/_annotations.coco.json", pictures)
    shutil.make_archive("export", "zip", "set")


def coco():
    for split, pictures in {"train2017": TRAIN, "val2017": TEST}.items():
        save(f"set/{split}", pictures)
        write_coco(f"set/annotations/instances_{split}.json", pictures)


@pytest.mark.parametrize(
    ("layout", "gt", "against"),
    [
        (yolo, "set/data.yaml", "train"),
        (yolo, "set", "train"),
        (yolo, "set/labels/val", "train"),
        (yolo, "set/data.yaml", "set/data.yaml"),
        (yolo, "set/data.yaml", "set"),
        (yolo, "set/data.yaml", "set/labels/train"),
        (yolo, "set/data.yaml", "set/images/train"),
        (roboflow, "set", "train"),
        (roboflow, "export.zip", "train"),
        (roboflow, "set/valid/_annotations.coco.json", "train"),
        (roboflow, "set/valid", "set"),
        (roboflow, "set/valid", "set/train/_annotations.coco.json"),
        (coco, "set/annotations/instances_val2017.json", "train"),
        (
            coco,
            "set/annotations/instances_val2017.json",
            "set/annotations/instances_train2017.json",
        ),
    ],
)
def test_the_training_pictures_are_found_in_each_layout(cli, layout, gt, against):
    layout()
    run = cli("audit", gt, "--against", against, "--json", "-")
    assert run.status == 0, run.err
    assert pairs(run.json["leaks"]) == LEAK
    assert "mmAP_without_leaks" not in run.json


def test_the_splits_of_voc_share_one_folder(cli, files):
    save(
        "voc/JPEGImages",
        {"a.jpg": scene(0), "b.jpg": scene(1), "c.jpg": scene(0), "d.jpg": scene(2)},
    )
    box = "<bndbox><xmin>1</xmin><ymin>1</ymin><xmax>9</xmax><ymax>9</ymax></bndbox>"
    xml = "<annotation><filename>{}.jpg</filename><object><name>x</name>{}</object></annotation>"
    files({f"voc/Annotations/{name}.xml": xml.format(name, box) for name in "abcd"})
    files({"voc/ImageSets/Main/train.txt": "a\nb\n", "voc/ImageSets/Main/test.txt": "c\nd\n"})
    run = cli("audit", "voc", "--split", "test", "--against", "train", "--json", "-")
    assert pairs(run.json["leaks"]) == {"c.jpg": "a.jpg"}


def test_a_data_set_that_validates_on_its_training_pictures_leaks_them_all(cli):
    yolo()
    Path("set/data.yaml").write_text("train: images/val\nval: images/val\nnames: [thing]\n")
    run = cli("audit", "set/data.yaml", "--against", "train", "--json", "-")
    assert pairs(run.json["leaks"]) == {name: name for name in TEST}


@pytest.mark.parametrize(
    ("against", "message"),
    [
        ("val", "include the whole test set itself"),
        ("set/images/val/", "include the whole test set itself"),
        ("set/labels/val", "include the whole test set itself"),
        ("trian", "trian is no file or folder"),
        ("empty", "No pictures of empty were found"),
    ],
)
def test_a_mistaken_training_set_is_refused(cli, against, message):
    yolo()
    os.mkdir("empty")
    run = cli("audit", "set/data.yaml", "--against", against)
    assert run.status == 2
    assert message in run.err
    assert "--against" in run.err


def test_test_pictures_do_not_stand_in_for_training_pictures_of_the_same_names():
    save("shots", TEST)
    write_coco("gt.json", TEST)
    write_coco("other.json", ["0.jpg"])
    with pytest.raises(deteval.InputError, match=r"No pictures of other\.json"):
        deteval.audit(deteval.read("gt.json"), against="other.json", images="shots")


def test_labels_without_pictures_ask_for_their_folder(cli):
    save("seen", TRAIN)
    write_coco("gt.json", TEST)
    run = cli("audit", "gt.json", "--against", "seen")
    assert run.status == 2
    assert "Pass --images with their folder" in run.err


def test_unusable_pictures_are_counted_on_each_side(cli):
    roboflow()
    os.remove("set/valid/0.jpg")
    Path("set/train/0.jpg").write_bytes(Path("set/train/0.jpg").read_bytes()[:900])
    Path("set/train/1.jpg").write_text("no picture")
    words = "audit", "set", "--against", "train"
    document = cli(*words, "--json", "-").json
    assert pairs(document["leaks"]) == LEAK
    counted = [(warning["code"], warning["count"]) for warning in document["warnings"]]
    assert counted == [("picture-unusable", 1), ("picture-unusable", 2)]
    assert cli(*words, "--strict").status == 2
    Path("set/train/2.jpg").write_text("")
    assert "3 of 3 training pictures" in cli(*words).err


def test_the_score_without_leaks_leaves_their_images_out(cli):
    roboflow()
    # Each model finds the object of one image: recall 0.5, at 51 of the 101 thresholds.
    for name, image in {"leaked.json": 2, "new.json": 1}.items():
        detection = {"image_id": image, "category_id": 1, "bbox": BOX, "score": 0.9}
        Path(name).write_text(json.dumps([detection]))
    words = "audit", "set/valid", "new.json", "leaked.json", "--against", "train"
    document = cli(*words, "--json", "-").json
    assert [model["mmAP"] for model in document["models"]] == pytest.approx([51 / 101] * 2)
    assert [model["mmAP_without_leaks"] for model in document["models"]] == pytest.approx([1, 0])
    assert document["mmAP_without_leaks"] == pytest.approx(1)
    text = cli(*words).out
    assert "Of 2 test pictures, 1 is a copy of a training picture." in text
    assert "the mmAP of leaked.json would be 0.0000, not 0.5050" in text


def test_the_score_is_undefined_if_every_image_leaked():
    audited({"a.jpg": scene(0)}, TRAIN)
    result = deteval.evaluate(
        "gt.json", [{"image_id": 1, "category_id": 1, "bbox": BOX, "score": 0.9}]
    )
    audit = deteval.audit(result, against="seen", images="shots")
    assert audit.to_dict()["mmAP_without_leaks"] is None
    assert "1 is a copy" in str(audit)


def test_a_notebook_shows_the_pairs_and_keeps_names_as_text():
    html = audited({"a&b.jpg": scene(0)}, TRAIN)._repr_html_()
    assert html.count("<img") == 2
    assert "a&amp;b.jpg and 0.jpg" in html


def test_the_training_labels_are_not_replaced(cli):
    roboflow()
    labels = "set/train/_annotations.coco.json"
    before = Path(labels).read_text()
    assert cli("audit", "set", "--against", labels, "--json", labels, "--overwrite").status == 2
    assert Path(labels).read_text() == before
