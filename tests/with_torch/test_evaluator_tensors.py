import json
import sys
import types
from pathlib import Path

import numpy as np
import pytest
from support.ranks import reports_of_two_ranks
from support.samples import feed, samples_of, scores_of
from support.scenes import random_scene, with_keypoints, with_masks

import deteval
from deteval import Evaluator

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.filterwarnings("ignore::deteval.InputWarning")


def mapped(samples, convert):
    return [
        tuple({key: convert(key, value) for key, value in side.items()} for side in sides)
        for sides in samples
    ]


def as_tensors(samples, dtype=torch.float64):
    def convert(key, value):
        tensor = torch.tensor([value] if key == "image_id" else value)
        if key in ("boxes", "scores", "keypoints", "masks"):
            tensor = tensor.to(dtype).requires_grad_() * 1
        return tensor.unsqueeze(1) if key == "masks" else tensor

    return mapped(samples, convert)


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("iou_type", ["bbox", "segm", "keypoints"])
def test_tensors_score_as_their_values(iou_type, dtype):
    shaped = {"segm": with_masks, "keypoints": with_keypoints}.get(iou_type, lambda scene, _: scene)
    tensors = as_tensors(samples_of(*shaped(random_scene(1), 1), iou_type), dtype)
    arrays = mapped(tensors, lambda key, value: np.array(value.tolist()))
    with torch.autocast("cpu"):
        ours, expected = (
            feed(Evaluator(box_format="xywh", iou_type=iou_type), each).compute()
            for each in (tensors, arrays)
        )
    assert ours.mmap > 0
    assert scores_of(ours) == scores_of(expected)


def test_mixed_types_in_a_batch_are_not_rounded_and_tensors_are_copied():
    boxes = [torch.tensor([[0, 0, 1001, 1001]]), torch.ones(1, 4, dtype=torch.bfloat16)]
    score = torch.tensor([0.5], dtype=torch.float64)
    samples = [{"boxes": each, "labels": torch.tensor([1]), "scores": score} for each in boxes]
    evaluator = feed(Evaluator(), [(each, each) for each in [*samples, samples[0]]], 2)
    score.zero_()
    detections = evaluator.compute().matches.detections
    assert detections.boxes[:, 2].tolist() == [1001, 0, 1001]
    assert detections.score.tolist() == [0.5] * 3


def test_names_and_numbers_are_those_of_torchmetrics(monkeypatch):
    mean_ap = pytest.importorskip("torchmetrics.detection.mean_ap")
    # It needs torchvision only to turn boxes into xywh, which these already are.
    monkeypatch.setattr(mean_ap, "_TORCHVISION_AVAILABLE", True)
    stand_in = types.SimpleNamespace(box_convert=lambda boxes, **_: boxes)
    monkeypatch.setitem(sys.modules, "torchvision.ops", stand_in)
    samples = as_tensors(samples_of(*random_scene(5, images=30)))
    for _, target in samples:
        del target["image_id"]
        target["area"][::2] = 0
    grids = {
        "iou_thresholds": np.linspace(0.5, 0.95, 10).tolist(),
        "rec_thresholds": np.linspace(0, 1, 101).tolist(),
    }  # its own are rounded to float32
    metric = mean_ap.MeanAveragePrecision("xywh", class_metrics=True, **grids)
    theirs = feed(metric, samples).compute()
    ours = feed(Evaluator(box_format="xywh"), samples).compute().to_torchmetrics(per_class=True)
    assert list(ours) == list(theirs)
    for name, value in theirs.items():  # which are float32
        np.testing.assert_allclose(np.nan_to_num(ours[name], nan=-1), value, atol=1e-7)


ALONE = [{}, {"partial": True}, {"gather": False}, {"gather": False, "partial": True}]


def outcome(evaluator, **options):
    try:
        return evaluator.compute(**options).n_images
    except deteval.InputError as error:
        return error.code


def run_rank(rank, folder):
    """One of two processes: a padded epoch, then one in which rank 0 sees nothing."""
    torch.distributed.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=2)
    truth, detections = random_scene(3, images=13)
    samples = as_tensors(samples_of(truth, detections))
    ids = [each["id"] for each in truth["images"]]
    evaluator = Evaluator(box_format="xywh", names=truth["categories"], expected_images=ids)
    sampler = torch.utils.data.DistributedSampler(samples)
    for batch in torch.utils.data.DataLoader(samples, 3, sampler=sampler, collate_fn=list):
        feed(evaluator, batch)
    results = [evaluator.compute(gather=True), evaluator.compute(gather=True)]
    alone = [outcome(evaluator, **options) for options in ALONE]
    evaluator.reset()
    results.append(feed(evaluator, samples if rank else []).compute(gather=True))
    if rank:  # it has every image, so it may compute alone, and must not wait for the other
        alone.append(outcome(evaluator))
    report = {"scores": list(map(scores_of, results)), "notes": results[0].notes, "alone": alone}
    Path(folder, f"{rank}.json").write_text(json.dumps(report))
    torch.distributed.destroy_process_group()


def test_two_gloo_ranks_with_a_padding_sampler_give_the_files_result(tmp_path):
    loopback = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    reports = reports_of_two_ranks(__file__, tmp_path, lambda _: loopback)
    scene, by_chance = random_scene(3, images=13), ["duplicate-detection", "copied-labels"]
    expected = scores_of(deteval.evaluate(*scene, Evaluator().protocol, accept=by_chance))
    for report in reports:
        assert report["scores"] == [expected] * 3
        assert "Counted once: 1 repeat of an image." in report["notes"]
        assert report["alone"][:4] == ["one-rank", "one-rank", "missing-images", 7]
    assert reports[1]["alone"][4] == 13


if __name__ == "__main__":
    run_rank(int(sys.argv[1]), sys.argv[2])
