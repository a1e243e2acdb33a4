"""`tradeoff` and `profile` on the makers' own models, against PyTorch's counter of operations."""

import pytest
import torch
from support import untrained
from torch.utils.flop_counter import FlopCounterMode

from deteval.cost import profile, tradeoff

pytestmark = pytest.mark.filterwarnings("ignore::deteval.InputWarning")


def flops_of(network, *arguments):
    with torch.no_grad(), FlopCounterMode(display=False) as counter:
        network(*arguments)
    return counter.get_total_flops()


def test_ultralytics_as_weights_and_as_onnx(tmp_path):
    from ultralytics import YOLO

    pictures = untrained.pictures(tmp_path / "images")
    weights = untrained.yolo(tmp_path, pictures)
    export = YOLO(weights).export(format="onnx", imgsz=(128, 256), simplify=False)
    model = YOLO(weights)
    boxes = [result.boxes for result in model(pictures, conf=0.001, verbose=False)]
    outputs = [{"boxes": one.xyxy, "scores": one.conf, "labels": one.cls} for one in boxes]
    gt = untrained.labelled_from(untrained.records(outputs))
    network = model.model.fuse(verbose=False)
    flops = flops_of(network, torch.zeros(1, 3, 128, 256))  # the pictures are not made square
    names = [f"ultralytics:{weights}", f"ultralytics:{export}"]

    torch.set_num_threads(2)  # as Ultralytics would not leave it
    result = tradeoff(gt, names, images=tmp_path / "images", runs=2, warmup=0, resamples=100)
    square = profile(names[0], runs=1, warmup=0)
    threads = torch.get_num_threads()
    torch.set_num_threads(1)

    assert (threads, square.latency.threads) == (2, 2)
    assert square.flops == flops_of(network, torch.zeros(1, 3, 256, 256))
    parameters = sum(weight.numel() for weight in network.parameters())
    for candidate in result.models:
        assert candidate.accuracy == pytest.approx(result.models[0].accuracy, abs=0.01)
        assert 0 < candidate.accuracy < candidate.interval.high
        assert candidate.flops == flops
        assert candidate.parameters == pytest.approx(parameters, rel=0.01)  # ONNX stores anchors
        assert 0 < candidate.network_share < 1
    assert profile(names[1], runs=0).flops == flops


def test_torchvision_is_counted_on_what_it_resizes_to(tmp_path):
    from torchvision.models import get_model

    name, sizes = "fasterrcnn_mobilenet_v3_large_320_fpn", {"min_size": 64, "max_size": 128}
    pictures = untrained.pictures(tmp_path / "images", ids=[1, 2])
    torch.manual_seed(0)
    network = get_model(name, weights_backbone=None, num_classes=3, box_score_thresh=0.001, **sizes)
    untrained.settle_norms(network.backbone, pictures)
    for head in (network.rpn.head, network.roi_heads.box_predictor):
        for weight in head.parameters():
            weight.data *= 0.01  # so that the boxes stay near their anchors
    torch.save(network.eval().state_dict(), path := tmp_path / "model.pth")
    tensors = list(map(untrained.tensor, pictures))
    with torch.no_grad():
        detections = untrained.records([network([one])[0] for one in tensors], ids=[1, 2])
    gt = untrained.labelled_from(detections, ids=[1, 2])

    options = {"images": tmp_path / "images", "input_size": 64, "runs": 1, "warmup": 0}
    (model,) = tradeoff(gt, f"torchvision:{name}:{path}", resamples=100, **options).models
    assert model.flops == sum(flops_of(network, [one]) for one in tensors) / 2
    assert model.parameters == sum(weight.numel() for weight in network.parameters())
    assert 0 < model.accuracy < 1
    assert 0 < model.network_share < 1
