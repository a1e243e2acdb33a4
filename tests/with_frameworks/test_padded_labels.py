"""Labels that Hugging Face's image processors have padded, with a model that is perfect."""

from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image
from transformers import DetrImageProcessor, RTDetrImageProcessor, YolosImageProcessor

import deteval
from deteval.integrations.huggingface import compute_metrics

pytestmark = pytest.mark.filterwarnings("ignore")
SIZES = [(400, 200), (200, 400), (300, 300)] * 8
CORNERS = np.random.default_rng(0).uniform(0, 1, (24, 2)) * np.subtract(SIZES, 40)
BOXES = [[*corner, 40, 40] for corner in CORNERS.tolist()]  # all of medium size
EDGES = {"shortest_edge": 100, "longest_edge": 200}
PADDING = {
    "batch": DetrImageProcessor(size=EDGES),
    "yolos": YolosImageProcessor(size=EDGES),
    "fixed": DetrImageProcessor(
        size={"max_height": 150, "max_width": 150}, pad_size={"height": 150, "width": 150}
    ),
}
STRETCHING = RTDetrImageProcessor(size={"height": 150, "width": 150})


def evaluation(processor, batch_size=4, has_learnt_padding=False):
    outputs, labels = [], []
    for start in range(0, len(SIZES), batch_size):
        batch = range(start, start + batch_size)
        objects = [
            {"image_id": at, "annotations": [{"bbox": BOXES[at], "area": 1600, "category_id": 0}]}
            for at in batch
        ]
        pictures = [Image.new("RGB", SIZES[at]) for at in batch]
        labels.append(processor(pictures, annotations=objects, return_tensors="pt")["labels"])
        boxes = [[np.add(BOXES[at], [20, 20, 0, 0]) / np.tile(SIZES[at], 2)] for at in batch]
        if has_learnt_padding:
            boxes = [one["boxes"].numpy() for one in labels[-1]]
        outputs.append(({}, np.float32([[[at / 9, 0]] for at in batch]), np.float32(boxes)))
    return SimpleNamespace(predictions=outputs, label_ids=labels)


def by_size(numbers):
    return pytest.approx([numbers[key] for key in ("map", "map_small", "map_medium")])


@pytest.mark.parametrize("has_learnt_padding", [False, True])
@pytest.mark.parametrize("processor", [*PADDING.values(), STRETCHING], ids=[*PADDING, "stretch"])
def test_the_processor_undoes_the_padding(processor, has_learnt_padding):
    given = evaluation(processor, has_learnt_padding=has_learnt_padding)
    assert by_size(compute_metrics(processor)(given)) == [1, -1, 1]


@pytest.mark.parametrize("name", PADDING)
def test_without_the_processor_padded_labels_give_undefined_scores(name):
    with pytest.warns(deteval.InputWarning, match=r"padded.*compute_metrics\(image_processor\)"):
        assert compute_metrics(evaluation(PADDING[name], has_learnt_padding=True))["map"] == -1


@pytest.mark.parametrize("processor", [PADDING["batch"], PADDING["yolos"], STRETCHING])
def test_labels_without_padding_need_no_processor(processor):
    assert by_size(compute_metrics(evaluation(processor, batch_size=1))) == [1, -1, 1]


def test_evaluate_refuses_padded_labels_and_its_advice_helps():
    def score(processor):
        labels = [one for batch in evaluation(processor).label_ids for one in batch]
        predictions = [{"boxes": [box], "scores": [0.9], "labels": [0]} for box in BOXES]
        return deteval.evaluate(labels, predictions, dt_box_format="xywh").mmap

    def one_by_one(pictures, annotations, return_tensors):
        options = {"return_tensors": return_tensors, "do_pad": False}
        outputs = (
            PADDING["batch"]([picture], annotations=[objects], **options)
            for picture, objects in zip(pictures, annotations, strict=True)
        )
        return {"labels": [output["labels"][0] for output in outputs]}

    with pytest.raises(deteval.InputError, match="do_pad=False"):
        score(PADDING["batch"])
    assert score(one_by_one) == pytest.approx(1)


@pytest.mark.parametrize("processor", [None, STRETCHING])
def test_logits_that_are_nan_give_undefined_scores(processor):
    given = evaluation(STRETCHING)
    given.predictions[2][1][0] = np.nan
    with pytest.warns(deteval.InputWarning, match="diverged"):
        assert compute_metrics(given, processor)["map"] == -1
