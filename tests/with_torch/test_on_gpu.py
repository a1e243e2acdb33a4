"""The training-loop classes with CUDA tensors and NCCL, and the timing of work on a GPU."""

import json
import sys
from pathlib import Path

import pytest
from support.ranks import reports_of_two_ranks
from support.reference import run_pycocotools
from support.samples import feed, samples_of
from support.scenes import random_scene, with_keypoints, with_masks

import deteval

torch = pytest.importorskip("torch")
pytestmark = [
    pytest.mark.filterwarnings("ignore::deteval.InputWarning"),
    pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device"),
]
WHOLE_NUMBERS = ("labels", "iscrowd", "image_id")


def on_gpu(samples, dtype=torch.float64):
    def moved(key, value):
        if key in WHOLE_NUMBERS:
            return torch.tensor(value, dtype=torch.long, device="cuda")
        return torch.tensor(value, dtype=dtype, device="cuda", requires_grad=True)

    return [tuple({k: moved(k, v) for k, v in side.items()} for side in pair) for pair in samples]


@pytest.mark.parametrize("iou_type", ["bbox", "segm", "keypoints"])
def test_cuda_tensors_give_the_score_of_pycocotools(iou_type):
    shaped = {"segm": with_masks, "keypoints": with_keypoints}.get(iou_type, lambda scene, _: scene)
    scene = shaped(random_scene(1), 1)
    evaluator = deteval.Evaluator(box_format="xywh", iou_type=iou_type)
    result = feed(evaluator, on_gpu(samples_of(*scene, iou_type))).compute()
    assert result.mmap == run_pycocotools(*scene, iou_type).stats[0] > 0


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_under_autocast(dtype):
    found = {"boxes": [[0, 0, 10, 8]], "scores": [0.5], "labels": [1]}
    samples = on_gpu([(found, {"boxes": [[0, 0, 10, 10]], "labels": [1]})], dtype)
    with torch.autocast("cuda", dtype):
        result = feed(deteval.Evaluator(), samples).compute()
    assert result.mmap == pytest.approx(0.7)  # an IoU of 0.8 passes seven of the ten thresholds


def test_a_model_on_the_gpu_is_counted_and_waited_for():
    cost = deteval.cost.profile(torch.nn.Linear(64, 32).cuda(), (8, 64), runs=2)
    assert cost.macs == 8 * 64 * 32
    matrix = torch.ones(8192, 8192, device="cuda")
    latency = deteval.cost.measure_latency(lambda: matrix @ matrix, warmup=1, runs=2)
    assert torch.cuda.current_stream().query()  # nothing is still running
    assert torch.cuda.get_device_name() in latency.hardware


def run_rank(rank, folder):
    from deteval.integrations.torchmetrics import MeanAveragePrecision

    torch.cuda.set_device(rank % torch.cuda.device_count())
    torch.distributed.init_process_group("nccl", f"file://{folder}/store", rank=rank, world_size=2)
    samples = on_gpu(samples_of(*random_scene(3, images=13)))
    own = [samples[at] for at in torch.utils.data.DistributedSampler(samples)]
    metric = feed(MeanAveragePrecision("xywh").cuda(), own)
    pixels = deteval.semantic.Evaluator(names=2)
    pixels.update(*torch.tensor([[[[0, rank]]], [[[0, 1]]]], device="cuda"))
    scores = {
        "evaluator": feed(deteval.Evaluator(box_format="xywh"), own).compute(gather=True).mmap,
        "metric": metric.compute()["map"].item(),
        "pixel_accuracy": pixels.compute(gather=True).metrics["pixel_accuracy"],
    }
    metric.reset()
    scores["one_rank_idle"] = feed(metric, samples if rank else []).result().mmap
    Path(folder, f"{rank}.json").write_text(json.dumps(scores))
    torch.distributed.destroy_process_group()


def test_two_nccl_ranks_get_the_score_of_all_images(tmp_path):
    # NCCL lets two ranks share one GPU only if it takes them for two hosts.
    reports = reports_of_two_ranks(
        __file__, tmp_path, lambda rank: {"NCCL_SOCKET_IFNAME": "lo", "NCCL_HOSTID": f"host{rank}"}
    )
    mmap = run_pycocotools(*random_scene(3, images=13)).stats[0]
    expected = {"evaluator": mmap, "metric": mmap, "one_rank_idle": mmap, "pixel_accuracy": 3 / 4}
    assert reports == [pytest.approx(expected)] * 2


if __name__ == "__main__":
    run_rank(int(sys.argv[1]), sys.argv[2])
