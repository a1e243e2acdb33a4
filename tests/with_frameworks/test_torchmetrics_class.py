"""The drop-in beside torchmetrics' own class, and among its other tools."""

import pickle

import numpy as np
import pytest
import torch
from support.mistakes import MISTAKES, generated
from support.reference import run_pycocotools
from support.samples import samples_of
from support.scenes import random_scene, with_masks
from support.weak_models import UNTRAINED, coco_scene_of, samples_by_image
from torchmetrics import MetricCollection, detection

from deteval import Evaluator, InputError
from deteval.integrations.torchmetrics import MeanAveragePrecision

pytestmark = pytest.mark.filterwarnings("ignore")
# torchmetrics' own defaults are rounded to float32.
COCO = {
    "iou_thresholds": np.linspace(0.5, 0.95, 10).tolist(),
    "rec_thresholds": np.linspace(0, 1, 101).tolist(),
}
TYPES = {"labels": torch.long, "iscrowd": torch.long, "masks": torch.bool}


def batches(scene, iou_type="bbox", left_out=("image_id",)):
    def tensors(sample):
        kept = {key: value for key, value in sample.items() if key not in left_out}
        return {k: torch.tensor(v, dtype=TYPES.get(k, torch.float64)) if k != "image_id" else v
                for k, v in kept.items()}  # fmt: skip

    pairs = [tuple(map(tensors, pair)) for pair in samples_of(*scene, iou_type)]
    return [
        list(map(list, zip(*pairs[at : at + 5], strict=True))) for at in range(0, len(pairs), 5)
    ]


def computed(metric, given):
    for batch in given:
        metric.update(*batch)
    return metric.compute()


def assert_alike(ours, theirs):
    assert ours.keys() == theirs.keys()
    for key, expected in theirs.items():
        if key.endswith("ious"):
            assert ours[key].keys() == expected.keys()
            for cell, overlaps in expected.items():
                torch.testing.assert_close(ours[key][cell], overlaps)
        else:
            torch.testing.assert_close(ours[key], expected, atol=1e-7, rtol=0, msg=key)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"class_metrics": True, "extended_summary": True},
        {"class_metrics": True, "average": "micro"},
        {"iou_thresholds": [0.3, 0.75], "max_detection_thresholds": [2, 5, 100]},
        {"rec_thresholds": [0, 0.25, 0.5, 1], "class_metrics": True},
    ],
    ids=str,
)
def test_boxes_as_torchmetrics_scores_them(seed, options):
    given, options = batches(random_scene(seed)), {"box_format": "xywh"} | COCO | options
    ours, theirs = MeanAveragePrecision(**options), detection.MeanAveragePrecision(**options)
    assert_alike(computed(ours, given), computed(theirs, given))


@pytest.mark.parametrize("iou_type", ["segm", ("bbox", "segm")])
@pytest.mark.parametrize("left_out", [("image_id",), ("image_id", "area")])
def test_masks_as_torchmetrics_scores_them(iou_type, left_out):
    given = batches(with_masks(random_scene(1), 1), "segm", left_out)
    given = [
        list(
            map(
                list,
                zip(*(p for p in zip(*batch, strict=True) if len(p[1]["labels"])), strict=True),
            )
        )
        for batch in given
    ]  # torchmetrics loses an image without masks
    options = {"box_format": "xywh", "iou_type": iou_type} | COCO
    ours, theirs = MeanAveragePrecision(**options), detection.MeanAveragePrecision(**options)
    assert_alike(computed(ours, given), computed(theirs, given))


def test_settings_that_are_assigned_later_count_and_map_is_at_100():
    boxes = torch.tensor([[20.0 * at, 0, 20 * at + 10, 10] for at in range(200)])
    target = {"boxes": boxes, "labels": torch.zeros(200).long(), "image_id": torch.zeros(200)}
    prediction = target | {"boxes": boxes + 1, "scores": torch.linspace(1, 0.1, 200)}
    numbers = []
    for kind in (MeanAveragePrecision, detection.MeanAveragePrecision):
        metric = kind(class_metrics=True, **COCO)
        assert metric.warn_on_many_detections
        metric.update([prediction], [target])
        metric.iou_thresholds, metric.max_detection_thresholds = [0.5, 0.75], [100, 300, 1000]
        numbers.append(metric.compute())
    assert_alike(*numbers)
    assert numbers[0]["map"] == pytest.approx(51 / 202)


def test_an_image_id_for_each_box_is_passed_over():
    rows = {"boxes": torch.tensor([[0.0, 0, 9, 9], [20, 20, 30, 30]]), "labels": torch.ones(2)}
    rows |= {"scores": torch.tensor([0.9, 0.8]), "image_id": torch.tensor([7, 7])}
    images = [rows, {key: values[:1] for key, values in rows.items()}]
    assert computed(MeanAveragePrecision(), [(images, images)])["map"] == pytest.approx(1)


def test_by_default_it_gives_the_numbers_of_pycocotools():
    scene = random_scene(4)
    given, metric = batches(scene, left_out=()), MeanAveragePrecision("xywh")
    numbers = list(computed(metric, [*given, given[0]]).values())[:12]
    stats = run_pycocotools(*scene).stats
    assert numbers == torch.tensor(stats, dtype=torch.float32).tolist()
    assert metric.result().mmap == stats[0]


def test_ids_that_do_not_tell_images_apart_are_not_read():
    given = batches(random_scene(4))
    expected = computed(MeanAveragePrecision("xywh"), given)
    for _, targets in given:
        for at, target in enumerate(targets):
            target["image_id"] = at
    assert_alike(computed(MeanAveragePrecision("xywh"), given), expected)


@pytest.mark.parametrize("on_step", [False, True])
def test_a_call_scores_its_batch_and_keeps_it(on_step):
    options = {"box_format": "xywh", "dist_sync_on_step": on_step} | COCO
    ours, theirs = MeanAveragePrecision(**options), detection.MeanAveragePrecision(**options)
    for batch in batches(random_scene(2)):
        assert_alike(ours(*batch), theirs(*batch))
    assert_alike(ours.compute(), theirs.compute())
    assert ours.plot()[1].has_data()


def test_copies_are_apart_and_reset_forgets():
    first, *rest = batches(random_scene(2))
    metric = MeanAveragePrecision("xywh")
    alone = computed(metric, [first])
    copies = [metric.clone(), pickle.loads(pickle.dumps(metric)), metric.clone().to(torch.float16)]
    whole = computed(metric, rest)
    assert whole["map"] != alone["map"]
    for copy in copies:
        assert_alike(computed(copy, rest), whole)
    metric.reset()
    assert metric.compute()["map"] == -1
    assert_alike(computed(metric, [first]), alone)


def test_in_a_collection():
    def collection(kind):
        loose = COCO | {"iou_thresholds": [0.3]}
        return MetricCollection(
            {"a": kind("xywh", **COCO), "b": kind("xywh", **loose)}, prefix="val/"
        )

    given = batches(random_scene(3))
    kinds = MeanAveragePrecision, detection.MeanAveragePrecision
    assert_alike(*(computed(collection(kind).clone(), given) for kind in kinds))


@pytest.mark.parametrize(
    "options",
    [{"average": "mean"}, {"box_format": "xy"}, {"iou_type": "box"}, {"rec_thresholds": [1, 0]}],
)
def test_bad_arguments_are_refused_at_once(options):
    with pytest.raises(InputError):
        MeanAveragePrecision(**options)


def fed(given, **options):
    samples = samples_by_image(given)
    metric = MeanAveragePrecision("xywh", **options)
    metric.update(*zip(*samples, strict=True))
    return metric


@pytest.mark.parametrize("options", [{}, {"rec_thresholds": [0, 1], "extended_summary": True}])
def test_a_class_offset_makes_the_scores_undefined(options):
    given = MISTAKES["classes shifted"][0](generated(0, images=60, classes=5))
    metric = fed(given, **options)
    with pytest.warns(UserWarning, match="class-offset"):
        numbers = metric.compute()
    assert {numbers[key].max().item() for key in numbers.keys() - {"classes", "ious"}} == {-1}
    assert "class-offset" in metric.result().undefined["AP50"]
    literal = run_pycocotools(*coco_scene_of(given)).stats[0]
    assert fed(given, accept=["class-offset"]).result().mmap == pytest.approx(literal, abs=1e-12)


@pytest.mark.parametrize("model", UNTRAINED)
def test_an_untrained_model_gets_its_low_number(model):
    given = UNTRAINED[model](generated(0, images=30, one_size=True), np.random.default_rng(0))
    expected = run_pycocotools(*coco_scene_of(given)).stats[0] if len(given.score) else 0
    assert fed(given).compute()["map"].item() == pytest.approx(expected, abs=1e-7)


def test_a_forgotten_reset_is_refused():
    given = generated(0, images=10)
    metric = fed(UNTRAINED["random boxes"](given, np.random.default_rng(0)))
    metric.update(*zip(*samples_by_image(given), strict=True))
    with pytest.raises(InputError, match=r"Call reset\(\)"):
        metric.compute()


def test_in_lightnings_sanity_check_and_with_limited_batches():
    import lightning

    given, logged = generated(0, images=12, classes=3), []
    untrained = UNTRAINED["collapsed queries"](given, np.random.default_rng(0))

    class Module(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.weight = torch.nn.Parameter(torch.ones(1))
            self.metric, self.evaluator = (
                MeanAveragePrecision("xywh"),
                Evaluator(box_format="xywh", expected_images=12),
            )

        def training_step(self, batch, index):
            return self.weight.sum()

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.1)

        def validation_step(self, batch, index):
            samples = samples_by_image(untrained if self.trainer.sanity_checking else given)
            for scorer in (self.metric, self.evaluator):
                scorer.update(*zip(*(samples[key] for key in batch.tolist()), strict=True))

        def on_validation_epoch_end(self):
            logged.append(
                [self.metric.compute()["map"].item(), self.evaluator.compute(partial=True).mmap]
            )
            self.metric.reset()
            self.evaluator.reset()

    loader = torch.utils.data.DataLoader(range(12), 2)
    quiet = dict.fromkeys(("logger", "enable_checkpointing", "enable_progress_bar"), False)
    trainer = lightning.Trainer(accelerator="cpu", max_epochs=2, limit_val_batches=3, **quiet)
    trainer.fit(Module(), loader, loader)
    seen = untrained.first_images(4), given.first_images(6), given.first_images(6)
    expected = [[run_pycocotools(*coco_scene_of(one)).stats[0]] * 2 for one in seen]
    np.testing.assert_allclose(logged, expected, atol=1e-7)


def on_rank(rank, folder):
    from deteval.compat import COCO, CocoEvaluator

    torch.distributed.init_process_group("gloo", f"file://{folder}/ranks", rank=rank, world_size=3)
    scene = random_scene(4)
    own = batches(scene, left_out=())[rank::2] if rank < 2 else []
    metric, truth = MeanAveragePrecision("xywh"), COCO()
    assert metric.compute()["map"] == -1
    metric.reset()
    numbers = [computed(metric, own)["map"].item(), metric.result().mmap]
    truth.dataset = scene[0]
    truth.createIndex()
    evaluator = CocoEvaluator(truth, ["bbox"])
    for predictions, targets in own:
        for found, target in zip(predictions, targets, strict=True):
            boxes = found["boxes"].reshape(-1, 4).clone()
            boxes[:, 2:] += boxes[:, :2]
            evaluator.update({target["image_id"]: found | {"boxes": boxes}})
    evaluator.synchronize_between_processes()
    evaluator.accumulate()
    evaluator.summarize()
    np.save(folder / f"{rank}.npy", [*numbers, evaluator.coco_eval["bbox"].stats[0]])
    torch.distributed.destroy_process_group()


def test_every_rank_gets_the_whole_score_though_one_has_no_image(tmp_path):
    torch.multiprocessing.start_processes(on_rank, (tmp_path,), 3, start_method="fork")
    expected = run_pycocotools(*random_scene(4)).stats[0]
    for rank in range(3):
        assert np.load(tmp_path / f"{rank}.npy").tolist() == pytest.approx([expected] * 3, abs=1e-7)
