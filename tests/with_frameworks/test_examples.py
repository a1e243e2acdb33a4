"""Each program of examples/ prints what pycocotools gives for the same model's detections."""

import json
import re
import subprocess
import sys
from pathlib import Path

import nbclient
import nbformat
import pytest
import torch
from support import untrained
from support.reference import run_pycocotools
from support.untrained import HEIGHT, IDS, WIDTH, labelled_from, records

EXAMPLES = Path(__file__).parents[2] / "examples"
pytestmark = pytest.mark.filterwarnings("ignore")


def printed_mmap(name, *arguments):
    command = [sys.executable, EXAMPLES / name, *arguments]
    run = subprocess.run(command, capture_output=True, text=True, cwd=arguments[-1].parent)
    assert run.returncode == 0, run.stderr
    (number,) = re.findall(r"mmAP = (\S+)", run.stdout)
    return float(number)


def expected_mmap(truth, detections):
    mmap = run_pycocotools(truth, detections).stats[0]
    assert 0.02 < mmap < 0.98
    return mmap


def test_ultralytics(tmp_path):
    from ultralytics import YOLO

    folder = tmp_path / "images" / "val"
    weights = untrained.yolo(tmp_path, untrained.pictures(folder))
    boxes = [one.boxes for one in YOLO(weights).predict(folder, conf=0.001, verbose=False)]
    found = records({"boxes": b.xyxy, "scores": b.conf, "labels": b.cls} for b in boxes)
    truth = labelled_from(found)
    (labels := tmp_path / "labels" / "val").mkdir(parents=True)
    for one in truth["annotations"]:
        x, y, w, h = one["bbox"]
        box = (x + w / 2) / WIDTH, (y + h / 2) / HEIGHT, w / WIDTH, h / HEIGHT
        with (labels / f"{one['image_id']}.txt").open("a") as file:
            print(one["category_id"], *box, file=file)
    (data := tmp_path / "data.yaml").write_text(
        f"val: images/val\nnames: {list(map(str, range(80)))}"
    )
    ours = printed_mmap("ultralytics_stream.py", weights, data, folder)
    assert ours == pytest.approx(expected_mmap(truth, found), abs=1e-12)


@pytest.fixture(scope="module")
def faster_rcnn(tmp_path_factory):
    """The arguments of the two programs that run it, and its score."""
    from torchvision.models.detection import fasterrcnn_mobilenet_v3_large_320_fpn

    folder = tmp_path_factory.mktemp("torchvision")
    images = untrained.pictures(folder / "images")
    torch.manual_seed(0)
    model = fasterrcnn_mobilenet_v3_large_320_fpn(weights_backbone=None).eval()
    untrained.settle_norms(model.backbone, images)
    model.roi_heads.box_predictor.cls_score.bias.data[1:4] = 4
    torch.save(model.state_dict(), folder / "weights.pt")
    with torch.no_grad():
        found = records(model([untrained.tensor(image)])[0] for image in images)
    truth = labelled_from(found, folder / "gt.json")
    return (folder / "weights.pt", folder / "gt.json", folder / "images"), expected_mmap(
        truth, found
    )


def test_torchvision(faster_rcnn):
    arguments, expected = faster_rcnn
    assert printed_mmap("torchvision_loop.py", *arguments) == pytest.approx(expected, abs=1e-12)


def test_lightning_on_two_ranks_counts_the_padding_once(faster_rcnn):
    arguments, expected = faster_rcnn
    assert len(IDS) % 2
    assert printed_mmap("lightning_two_ranks.py", *arguments) == pytest.approx(expected, abs=1e-7)


@pytest.fixture(scope="module")
def detr(tmp_path_factory):
    folder = tmp_path_factory.mktemp("detr")
    images = untrained.pictures(folder / "images")
    model, processor = untrained.detr()
    for part in (model, processor):
        part.save_pretrained(folder / "model")
    predictions = []
    for image in images:
        with torch.no_grad():
            output = model(**processor(image, return_tensors="pt"))
        predictions += processor.post_process_object_detection(output, 0, [(HEIGHT, WIDTH)])
    found = records(predictions)
    truth = labelled_from(found, folder / "gt.json")
    return (folder / "model", folder / "gt.json", folder / "images"), truth, found


def test_hugging_face(detr):
    arguments, truth, found = detr
    ours = printed_mmap("huggingface_trainer.py", *arguments)
    assert ours == pytest.approx(expected_mmap(truth, found), abs=1e-12)


def test_the_notebook(demo):
    notebook = nbformat.read(EXAMPLES / "tour.ipynb", 4)
    nbclient.NotebookClient(notebook, resources={"metadata": {"path": EXAMPLES}}).execute()
    shown = [cell.outputs[-1].data for cell in notebook.cells if cell.cell_type == "code"]
    assert ["text/html" in data for data in shown] == [True, True, False, True, False]
    assert "image/png" in shown[2]
    oracle = run_pycocotools(*(json.loads(path.read_text()) for path in demo))
    assert float(shown[-1]["text/plain"]) == oracle.stats[0]
