"""`predict` with a user's factory, whose model finds the bright patch of each picture."""

import json
import os
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import deteval

FACTORY = """
import os
from pathlib import Path
import numpy as np

def find(picture):
    pixels = np.asarray(picture)
    with open("calls.log", "a") as log:
        log.write(f"{picture.width}\\n")
    if str(picture.width) == os.environ.get("STOP_AT"):
        raise KeyboardInterrupt
    inside = pixels.max(axis=2) > 127
    if not inside.any():
        return {"boxes": [], "scores": [], "labels": []}, inside
    y, x = inside.nonzero()
    box = [x.min(), y.min(), x.max() + 1, y.max() + 1]
    label = int(pixels[inside].mean(axis=0).argmax())
    score = float(os.environ.get("SCORE", 0.9))
    return {"boxes": [box], "scores": [score], "labels": [label]}, inside

def boxes(device=None):
    print("loading")
    detect = lambda pictures: [find(picture)[0] for picture in pictures]
    detect.class_names = ["red", "green", "blue"]
    return detect

def words():
    def named(sample):
        return sample | {"labels": [["red", "green", "blue"][at] for at in sample["labels"]]}
    return lambda pictures: [named(find(picture)[0]) for picture in pictures]

def masks():
    def masked(sample, inside):
        return sample | {"masks": inside[None]} if sample["labels"] else sample
    detect = lambda pictures: [masked(*find(picture)) for picture in pictures]
    detect.class_names = ["red", "green", "blue"]
    return detect

def many():
    boxes = np.tile([1.0, 2.0, 30.0, 40.0], (500, 1)) / 3
    sample = {"boxes": boxes, "scores": np.linspace(0, 1, 500), "labels": np.zeros(500, int)}
    return lambda pictures: [sample] * len(pictures)

def too_few():
    return lambda pictures: []

def failing():
    return lambda pictures: 1 / 0

def needs_a_package():
    import a_package_that_is_absent
"""
# Each picture's name, width and colour. It has a patch at (8, 4) to (24, 20), unless it is black.
SCENES = [
    ("a", 40, "black"),
    ("b", 41, "red"),
    ("c", 42, "blue"),
    ("d", 43, "red"),
    ("e", 44, "blue"),
]
CLASSES = ["blue", "red"]  # numbered otherwise than the model's


def paint(path, width, colour):
    picture = Image.new("RGB", (width, 32))
    picture.paste(colour, (8, 4, 24, 20))
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    picture.save(path)


@pytest.fixture(autouse=True)
def _data_set(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    Path("model.py").write_text(FACTORY)
    Path("data.yaml").write_text(f"val: images/val\ntest: test.txt\nnames: {CLASSES}\n")
    Path("test.txt").write_text("images/val/c.png\nimages/val/b.png\n")
    Path("labels/val").mkdir(parents=True)
    images, objects = [], []
    for number, (name, width, colour) in enumerate(SCENES):
        paint(f"images/val/{name}.png", width, colour)
        images.append({"id": 9 - number, "file_name": f"{name}.png", "width": width, "height": 32})
        if colour in CLASSES:
            label = CLASSES.index(colour)
            line = f"{label} {16 / width} {12 / 32} {16 / width} 0.5\n"
            Path(f"labels/val/{name}.txt").write_text(line)
            shapes = {"bbox": [8, 4, 16, 16], "segmentation": [[8, 4, 24, 4, 24, 20, 8, 20]]}
            ids = {"id": number, "image_id": 9 - number, "category_id": label + 1}
            objects.append({**ids, **shapes, "area": 256, "iscrowd": 0})
    classes = [{"id": at, "name": name} for at, name in enumerate(CLASSES, 1)]
    truth = {"images": images, "annotations": objects, "categories": classes}
    Path("gt.json").write_text(json.dumps(truth))


def widths_run():
    """Return the widths of the pictures that the model has got since the last call."""
    log = Path("calls.log")
    widths = list(map(int, log.read_text().split())) if log.exists() else []
    log.unlink(missing_ok=True)
    return widths


def stop_at(width, monkeypatch, **options):
    with monkeypatch.context() as patch:
        patch.setenv("STOP_AT", str(width))
        with pytest.raises(KeyboardInterrupt):
            deteval.predict("model.py:boxes", "images/val", "dt.json", **options)
    widths_run()


@pytest.mark.parametrize("truth", ["gt.json", "data.yaml"])
@pytest.mark.parametrize("factory", ["boxes", "words"])
@pytest.mark.parametrize(
    "output",
    [
        "dt.json",
        "dt.json.gz",
        "dt.csv",
        "dt.parquet",
        "dt.xml",
        "dt.json --to label-studio",
        "out --to yolo",
        "out --to voc",
    ],
)
def test_each_format_joins_the_labels_without_flags(cli, truth, factory, output):
    run = cli("predict", f"model.py:{factory}", "data.yaml", "--batch", 2, "-o", *output.split())
    assert run.status == 0, run.err
    run = cli("eval", truth, output.split()[0], "--json", "-")
    assert run.status == 0, run.err
    assert run.json["mmAP"] == pytest.approx(1)


@pytest.mark.parametrize("truth", ["gt.json", "data.yaml"])
@pytest.mark.parametrize("images", ["images", "images/val", "data.yaml"])
def test_detections_in_memory_join_the_labels(truth, images):
    result = deteval.evaluate(truth, deteval.predict("model.py:boxes", images))
    assert (result.mmap, result.warnings) == (pytest.approx(1), ())


def test_the_file_lists_every_picture_and_class(cli):
    run = cli("predict", "model.py:boxes", "images/val", "-o", "dt.json", "--json", "-")
    assert (run.json["detections"], run.json["images"]) == (4, 5)
    written = json.loads(Path("dt.json").read_text())
    sizes = [(image["file_name"], image["width"], image["height"]) for image in written["images"]]
    assert sizes == [(f"{name}.png", width, 32) for name, width, _ in SCENES]
    assert [entry["name"] for entry in written["categories"]] == ["red", "green", "blue"]
    assert [record["bbox"] for record in written["annotations"]] == [[8, 4, 16, 16]] * 4
    assert not list(Path().glob(".*"))


@pytest.mark.parametrize("output", ["dt.json", "dt.parquet", None])
def test_a_factory_may_give_masks(output):
    detections = deteval.predict("model.py:masks", "images/val", output)
    for iou_type in ("segm", "bbox"):
        result = deteval.evaluate("gt.json", output or detections, iou_type=iou_type)
        assert result.mmap == pytest.approx(1)


def test_a_model_that_finds_nothing_scores_zero():
    deteval.predict("model.py:boxes", "images/val/a.png", "dt.json")
    assert json.loads(Path("dt.json").read_text())["annotations"] == []
    assert deteval.evaluate("gt.json", "dt.json").mmap == 0


def test_a_split_may_be_a_list():
    deteval.predict("model.py:boxes", "data.yaml", "dt.json", split="test")
    assert widths_run() == [42, 41]
    assert deteval.evaluate("data.yaml", "dt.json", split="test").mmap == pytest.approx(1)


def test_numbered_pictures_keep_their_numbers_as_ids():
    paint("coco/000000000139.png", 40, "red")
    paint("coco/000000000285.png", 40, "red")
    assert deteval.predict("model.py:boxes", "coco").images.ids == (139, 285)


def test_exif_is_applied():
    exif = Image.Exif()
    exif[0x0112] = 6  # shown a quarter turn clockwise
    Image.open("images/val/b.png").save("turned.png", exif=exif)
    detections = deteval.predict("model.py:boxes", "turned.png")
    assert detections.images.sizes.tolist() == [[32, 41]]
    assert detections.boxes.tolist() == [[32 - 20, 8, 16, 16]]


def test_sixteen_bits_are_scaled_and_not_clipped():
    levels = np.full((32, 40), 1000, np.uint16)
    levels[4:20, 8:24] = 60000
    Image.fromarray(levels).save("deep.png")
    assert deteval.predict("model.py:boxes", "deep.png").boxes.tolist() == [[8, 4, 16, 16]]


def test_a_stopped_run_goes_on(monkeypatch, cli):
    deteval.predict("model.py:boxes", "images/val", "whole.json")
    stop_at(43, monkeypatch)
    assert not Path("dt.json").exists()
    run = cli("predict", "model.py:boxes", "images/val", "-o", "dt.json")
    assert "stopped after 3 pictures" in run.out
    assert widths_run() == [41, 43, 44]  # one is run again, to see that the model is the same
    assert Path("dt.json").read_bytes() == Path("whole.json").read_bytes()
    assert not list(Path().glob(".*"))


def test_a_journal_that_ends_anywhere_gives_the_same_file(monkeypatch):
    deteval.predict("model.py:boxes", "images/val", "whole.json")
    stop_at(43, monkeypatch)
    journal = Path(".dt.json.journal")
    content = journal.read_bytes()
    for length in range(0, len(content), 97):
        journal.write_bytes(content[:length] + b"\xff" * (length % 2 * 40))
        deteval.predict("model.py:boxes", "images/val", "dt.json")
        assert Path("dt.json").read_bytes() == Path("whole.json").read_bytes()


@pytest.mark.parametrize("change", ["option", "file", "weights"])
def test_another_model_starts_anew(monkeypatch, change):
    stop_at(43, monkeypatch)
    if change == "file":
        Path("model.py").write_text(FACTORY + "\n")
    elif change == "weights":
        monkeypatch.setenv("SCORE", "0.5")
    device = "cpu" if change == "option" else None
    detections = deteval.predict("model.py:boxes", "images/val", "dt.json", device=device)
    assert widths_run()[-5:] == [40, 41, 42, 43, 44]
    assert set(detections.score) == {0.5 if change == "weights" else 0.9}


def test_a_changed_picture_is_run_again(monkeypatch):
    stop_at(44, monkeypatch)
    paint("images/val/c.png", 50, "red")
    deteval.predict("model.py:boxes", "images/val", "dt.json")
    assert widths_run() == [41, 50, 43, 44]


@pytest.mark.parametrize("length", [0, 60])
def test_an_unreadable_picture_is_named_and_the_run_goes_on_without_it(cli, length):
    Path("images/val/d.png").write_bytes(Path("images/val/d.png").read_bytes()[:length])
    run = cli("predict", "model.py:boxes", "images/val", "-o", "dt.json")
    assert run.status == 2
    assert f"Cannot read the picture {os.path.join('images/val', 'd.png')}" in run.err
    assert widths_run() == [40, 41, 42]
    Path("images/val/d.png").unlink()
    assert cli("predict", "model.py:boxes", "images/val", "-o", "dt.json").status == 0
    assert widths_run() == [41, 44]


@pytest.mark.parametrize(
    "output",
    [
        "gt.json",
        "labels/val --to yolo",
        "images --to yolo --overwrite",
        "model.py --to csv --overwrite",
        "images/val/b.png --to coco --overwrite",
        "test.txt --to csv --split test --overwrite",
        "labels --to coco",
        "gt.json --to yolo",
        "gt.json/dt.json",
        "dt.unknown",
    ],
)
def test_the_output_is_refused_before_the_model_loads(cli, output):
    before = {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}
    run = cli("predict", "model.py:boxes", "data.yaml", "-o", *output.split())
    assert (run.status, "loading" in run.err) == (2, False)
    assert {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()} == before


def test_only_the_same_model_replaces_its_file(cli):
    for factory, status in [("boxes", 0), ("boxes", 0), ("words", 2)]:
        assert cli("predict", f"model.py:{factory}", "images", "-o", "dt.json").status == status
    assert cli("predict", "model.py:words", "images", "-o", "dt.json", "--overwrite").status == 0


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("best.pt images", "give the model as ultralytics:best.pt"),
        ("yolo:best images", "No module named 'yolo'"),
        ("hf: images", "names no model"),
        ("ultralytics:absent.pt images", "absent.pt does not exist"),
        ("model.py:absent images", "has no attribute 'absent'"),
        ("model.py:needs_a_package images", "Install that package"),
        ("model.py:failing images/val", "failed on a.png: ZeroDivisionError"),
        ("model.py:too_few images", "a list with one entry each"),
        ("model.py:words images --device cpu", "leave out --device"),
        ("model.py:boxes images --batch 0", "--batch must be a whole number"),
        ("model.py:boxes images --min-score 25", "--min-score must be from 0 to 1"),
        ("model.py:boxes images --split test", "names no splits"),
        ("model.py:boxes data.yaml --split train", "--split train was not found"),
        ("model.py:boxes labels", "No picture was found"),
        ("model.py:boxes absent", "absent does not exist"),
    ],
)
def test_a_mistake_gets_one_error_and_leaves_nothing(cli, words, message):
    run = cli("predict", *words.split(), "-o", "dt.json")
    assert run.status == 2
    assert message in " ".join(run.err.split())
    assert not list(Path().glob("*dt.json*"))


@pytest.mark.parametrize(
    ("model", "package"),
    [
        ("hf:a/b", "transformers"),
        ("ultralytics:gt.json", "ultralytics"),
        ("torchvision:a", "torch"),
    ],
)
def test_a_missing_package_is_named(monkeypatch, model, package):
    for name in ("torch", "torchvision", "transformers", "ultralytics"):
        monkeypatch.setitem(sys.modules, name, None)
    monkeypatch.setattr(os, "environ", os.environ.copy())
    with pytest.raises(deteval.InputError, match=f"pip install {package}"):
        deteval.predict(model, "images")


def test_a_model_given_as_detections_gets_the_command_that_runs_it(cli):
    Path("my best.pt").write_bytes(b"PK\x03\x04")
    run = cli("eval", "data.yaml", "my best.pt")
    assert run.status == 2
    assert "deteval predict 'ultralytics:my best.pt' IMAGES" in " ".join(run.err.split())


def test_memory_grows_only_by_the_columns():
    peaks = []
    for count in (20, 20, 100):  # the first run imports
        for number in range(count):
            paint(f"set{count}/{number}.png", 400, "red")
        tracemalloc.start()
        deteval.predict("model.py:many", f"set{count}", "dt.json")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert (peaks[2] - peaks[1]) / (80 * 500) < 200  # bytes a detection; a dict of one takes 500
