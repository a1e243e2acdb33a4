"""`predict` with a user's factory, whose model finds the bright patch of each picture."""

import json
import os
import sys
import tracemalloc
from pathlib import Path
from types import MappingProxyType

import numpy as np
import pytest
from PIL import Image

import deteval
from deteval._models.runners.ultralytics import _Predictor
from deteval.cost import tradeoff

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

def french():
    def named(sample):
        return sample | {"labels": [["rouge", "vert", "bleu"][at] for at in sample["labels"]]}
    return lambda pictures: [named(find(picture)[0]) for picture in pictures]

def from_json():
    detect = boxes()
    detect.class_names = {"0": "red", "1": "green", "2": "blue"}
    return detect

def nameless():
    detect = boxes()
    detect.class_names = None
    return detect

def filtered():
    extra = {"boxes": [[0, 0, 2, 2]], "scores": [0.1], "labels": [0]}
    def detect(picture):
        sample = find(picture)[0]
        return extra if os.environ.get("LOOSE") and not sample["labels"] else sample
    return lambda pictures: list(map(detect, pictures))

def moving():
    os.chdir("repo")
    return words()

def quits():
    raise SystemExit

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


@pytest.mark.slow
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
    stop_at(44, monkeypatch)
    assert not Path("dt.json").exists()
    run = cli("predict", "model.py:boxes", "images/val", "-o", "dt.json")
    assert "stopped after 4 pictures" in run.out
    assert widths_run() == [
        40,
        41,
        43,
        44,
    ]  # three are run again, to see that the model is the same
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
    detections = deteval.predict("model.py:boxes", "images/val", "dt.json")
    assert widths_run() == [40, 41, 50, 43, 44]
    assert "after 2 pictures" in detections.metadata.notes[-1]


@pytest.mark.parametrize("length", [0, 60])
def test_an_unreadable_picture_is_named_and_the_run_goes_on_without_it(cli, length):
    Path("images/val/d.png").write_bytes(Path("images/val/d.png").read_bytes()[:length])
    run = cli("predict", "model.py:boxes", "images/val", "-o", "dt.json")
    assert run.status == 2
    assert f"Cannot read the picture {os.path.abspath('images/val/d.png')}" in run.err
    assert widths_run() == [40, 41, 42]
    Path("images/val/d.png").unlink()
    assert "after 3 pictures" in cli("predict", "model.py:boxes", "images/val", "-o", "dt.json").out


@pytest.mark.parametrize(
    "output",
    [
        "gt.json",
        "labels/val --to yolo",
        "labels/val --to yolo --overwrite",
        "labels/val --to yolo --overwrite --split test",
        "labels --to yolo --overwrite",
        "labels/val/b.txt --to csv --overwrite",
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
        ("model.py:quits images", "called sys.exit(None)"),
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


@pytest.mark.slow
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


@pytest.mark.parametrize("output", ["dt.json", "dt.csv", "dt.parquet", None])
def test_classes_without_numbers_are_joined_only_by_name(output):
    detections = deteval.predict("model.py:french", "images/val", output)
    with pytest.raises(deteval.InputError, match="class_map"):
        deteval.evaluate("gt.json", output or detections)
    class_map = {"rouge": "red", "bleu": "blue"}
    result = deteval.evaluate("gt.json", output or detections, class_map=class_map)
    assert result.mmap == pytest.approx(1)


@pytest.mark.parametrize("output", ["dt.json", "dt.csv", "dt.parquet", None])
@pytest.mark.parametrize("prefix", [None, "IMG_"])
def test_pictures_without_numbers_are_joined_only_by_name(output, prefix):
    truth = json.loads(Path("gt.json").read_text())
    for image in truth["images"]:
        image["id"], name = image["id"] - 4, image.pop("file_name")
        image |= {"file_name": prefix + name} if prefix else {}
    for record in truth["annotations"]:
        record["image_id"] -= 4
    detections = deteval.predict("model.py:boxes", "images/val", output)
    with pytest.raises(deteval.InputError, match=r"b\.png") as refusal:
        deteval.evaluate(truth, output or detections)
    assert refusal.value.code == "no-shared-images" or output in ("dt.csv", "dt.parquet")


@pytest.mark.parametrize("setup", ["", "import sys; sys.path.append({!r})"])
def test_each_factory_imports_its_own_modules(setup):
    for folder, score in [("one", 0.25), ("two", 0.75)]:
        home = Path(folder, "lib" if setup else "").resolve()
        (home / "parts").mkdir(parents=True)
        (home / "parts/config.py").write_text(f"SCORE = {score}")
        Path(folder, "model.py").write_text(
            f"{setup.format(str(home))}\nfrom parts.config import SCORE\n"
            "sample = {'boxes': [[0, 0, 9, 9]], 'scores': [SCORE], 'labels': ['red']}\n"
            "build = lambda: lambda pictures: [sample]"
        )
        assert set(deteval.predict(f"{folder}/model.py:build", "images").score) == {score}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::deteval.InputWarning")
def test_tradeoff_gives_each_factory_its_own_modules():
    for folder, left in [("one", 8), ("two", 23)]:
        Path(folder).mkdir()
        Path(folder, "settings.py").write_text(f"LEFT = {left}")
        Path(folder, "model.py").write_text(
            "import os\nfrom settings import LEFT\nos.chdir(os.path.dirname(__file__))\n"
            "def detect(picture):\n"
            "    red, _, blue = picture.getpixel((9, 9))\n"
            "    labels = ['red'] if red else ['blue'] if blue else []\n"
            "    n = len(labels)\n"
            "    return {'boxes': [[LEFT, 4, 24, 20]] * n, 'scores': [0.5] * n, 'labels': labels}\n"
            "build = lambda: lambda pictures: list(map(detect, pictures))"
        )
    result = tradeoff("data.yaml", ["one/model.py:build", "two/model.py:build"], runs=0)
    assert sorted(model.accuracy for model in result.models) == pytest.approx([0, 1])


def test_a_factory_may_change_the_working_folder():
    Path("repo").mkdir()
    Path("repo/dt.json").write_text("kept")
    deteval.predict("model.py:moving", "images/val", "dt.json")
    assert Path("repo/dt.json").read_text() == "kept"
    assert Path("repo/calls.log").exists()  # the model ran in its own folder
    assert deteval.evaluate("gt.json", "dt.json").mmap == pytest.approx(1)


def test_a_looser_filter_starts_anew(monkeypatch):
    monkeypatch.setenv("STOP_AT", "43")
    with pytest.raises(KeyboardInterrupt):
        deteval.predict("model.py:filtered", "images/val", "dt.json")
    monkeypatch.delenv("STOP_AT")
    monkeypatch.setenv("LOOSE", "1")
    assert len(deteval.predict("model.py:filtered", "images/val", "dt.json")) == 5


def test_names_that_a_format_cannot_hold_are_refused_before_the_run():
    paint("images/other/b.png", 40, "red")
    with pytest.raises(deteval.InputError, match="cannot have a file of its own"):
        deteval.predict("model.py:boxes", "images", "out", to="yolo")
    assert widths_run() == []


def test_class_names_may_have_text_for_keys_or_be_none():
    assert list(deteval.predict("model.py:from_json", "images").classes.names) == [
        "red",
        "green",
        "blue",
    ]
    assert deteval.predict("model.py:nameless", "images").classes.ids == (0, 2)


def test_tradeoff_refuses_a_callable():
    with pytest.raises(deteval.InputError, match="given by its name"):
        tradeoff("data.yaml", [print])


def test_pictures_that_suppression_had_no_time_for_are_run_again():
    class Boxes(list):
        speed = MappingProxyType({"inference": 1, "postprocess": 2100})

    runner = object.__new__(_Predictor)
    runner._fixed_batch = None
    runner._predictor = lambda batch: [Boxes(batch[:1]), *(Boxes() for _ in batch[1:])]
    assert runner.run(["a", "b", "c"]) == [["a"], ["b"], ["c"]]


def test_label_files_number_names_as_the_data_set_does():
    Path("data.yaml").write_text("val: images/val\nnames: {0: red, 1: green, 2: blue}\n")
    deteval.predict("model.py:words", "data.yaml", "out", to="yolo")
    assert [Path(f"out/{name}.txt").read_text()[0] for name in "bc"] == ["0", "2"]
    with pytest.raises(deteval.InputError, match="numbers its classes"):
        deteval.predict("model.py:french", "data.yaml", "french", to="yolo")
    deteval.predict("model.py:french", "data.yaml", "voc", to="voc")


def test_no_class_numbers_are_invented_for_a_plain_folder():
    with pytest.raises(deteval.InputError, match=r"no data\.yaml with names"):
        deteval.predict("model.py:words", "images/val", "out", to="yolo")
    assert not Path("out").exists()
    deteval.predict("model.py:boxes", "images/val", "numbered", to="yolo")
    assert Path("numbered/classes.txt").read_text().split() == ["red", "green", "blue"]


@pytest.mark.parametrize("model", ["ultralytics:best.pt", "hf:a/b", "model.py:boxes"])
def test_a_named_model_given_as_detections_gets_the_command_that_runs_it(cli, model):
    assert f"deteval predict {model} IMAGES" in " ".join(cli("eval", "gt.json", model).err.split())


def test_an_interrupted_run_says_how_to_go_on(monkeypatch):
    monkeypatch.setenv("STOP_AT", "43")
    with pytest.raises(KeyboardInterrupt, match=r"after picture 3\. Repeat the run"):
        deteval.predict("model.py:boxes", "images/val", "dt.json")
