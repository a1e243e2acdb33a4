"""`compute_metrics` under the real `Trainer`, against pycocotools on the same detections."""

import json
import sys
from pathlib import Path

import pytest
import torch
from support import untrained
from support.ranks import reports_of_two_ranks
from support.reference import run_pycocotools
from support.untrained import HEIGHT, WIDTH
from transformers import Trainer, TrainingArguments

from deteval import InputError
from deteval.integrations.huggingface import compute_metrics, keep_labels_whole

pytestmark = pytest.mark.filterwarnings("ignore")
IDS = list(range(1, 11))
KEYS = [f"eval_map{end}" for end in ("", "_50", "_75", "_small", "_medium", "_large")]
APART = {"eval_do_concat_batches": False}


class Job:
    """A model and ten images, which have up to six objects. The third has none."""

    def __init__(self, folder):
        self.folder, self.pictures = folder, untrained.pictures(folder / "images", IDS)
        self.model, self.processor = untrained.detr()
        with torch.no_grad():
            output = self.model(**self.processor(self.pictures, return_tensors="pt"))
        predictions = self.processor.post_process_object_detection(
            output, 0, [(HEIGHT, WIDTH)] * len(IDS)
        )
        self.detections = untrained.records(predictions, IDS)
        self.truth = untrained.labelled_from(self.detections, ids=IDS)
        self.keep(lambda one: one["image_id"] != 3)

    def keep(self, is_kept):
        self.truth["annotations"] = list(filter(is_kept, self.truth["annotations"]))

    def objects(self, image_id):
        return [one for one in self.truth["annotations"] if one["image_id"] == image_id]

    def collate(self, indices):
        targets = [{"image_id": IDS[at], "annotations": self.objects(IDS[at])} for at in indices]
        pictures = [self.pictures[at] for at in indices]
        return dict(self.processor(pictures, annotations=targets, return_tensors="pt"))

    def trainer(self, batch_size, metrics=None, **options):
        arguments = TrainingArguments(
            self.folder,
            per_device_eval_batch_size=batch_size,
            remove_unused_columns=False,
            report_to="none",
            use_cpu=True,
            **options,
        )
        metrics = metrics or compute_metrics(self.processor)
        return Trainer(self.model, arguments, self.collate, compute_metrics=metrics)

    def expected(self, n_images):
        truth = self.truth | {"images": self.truth["images"][:n_images]}
        detections = [one for one in self.detections if one["image_id"] in IDS[:n_images]]
        stats = run_pycocotools(truth, detections).stats
        assert 0.02 < stats[0] < 0.98
        return pytest.approx(stats[:6].tolist(), abs=1e-9)


@pytest.fixture
def job(tmp_path):
    return Job(tmp_path)


def numbers(trainer, n_images):
    logs = json.loads(json.dumps(trainer.evaluate(range(n_images)), allow_nan=False))
    return [logs[key] for key in KEYS]


@pytest.mark.parametrize(
    "options",
    [{}, APART, {"batch_eval_metrics": True}, {"eval_use_gather_object": True}],
    ids=str,
)
@pytest.mark.parametrize(("n_images", "batch_size"), [(9, 8), (10, 8), (5, 8), (10, 3), (4, 1)])
def test_whole_labels_give_the_right_number_at_any_batch_size(job, n_images, batch_size, options):
    trainer = keep_labels_whole(job.trainer(batch_size, **options))
    assert numbers(trainer, n_images) == job.expected(n_images)


def test_training_evaluates_at_every_epoch(job):
    trainer = keep_labels_whole(
        job.trainer(8, learning_rate=0, num_train_epochs=2, save_strategy="no")
    )
    trainer.train_dataset, trainer.eval_dataset = range(2), range(9)
    trainer.args.eval_strategy = "epoch"
    trainer.train()
    logged = [[logs[key] for key in KEYS] for logs in trainer.state.log_history if KEYS[0] in logs]
    assert logged == [job.expected(9)] * 2


@pytest.mark.parametrize("options", [APART, {"batch_eval_metrics": True}], ids=str)
@pytest.mark.parametrize(("n_images", "batch_size"), [(9, 8), (10, 8), (4, 8), (10, 4)])
def test_truncated_labels_are_refused(job, n_images, batch_size, options):
    with pytest.raises(InputError, match="keep_labels_whole") as refusal:
        numbers(job.trainer(batch_size, **options), n_images)
    assert refusal.value.code == "labels-cut"


def test_an_accepted_truncation_leaves_the_last_image_out(job):
    metrics = compute_metrics(job.processor, accept=["labels-cut"])
    assert numbers(job.trainer(8, metrics, **APART), 9) == job.expected(8)


@pytest.mark.parametrize("options", [APART, {"batch_eval_metrics": True}], ids=str)
@pytest.mark.parametrize(
    ("n_images", "batch_size", "most"), [(10, 8, 1), (10, 8, 2), (2, 2, 2), (10, 5, 5), (10, 1, 6)]
)
def test_labels_that_lost_nothing_are_not_refused(job, n_images, batch_size, most, options):
    kept = [one for key in IDS for one in job.objects(key)[:most]]
    job.keep(kept.__contains__)
    assert numbers(job.trainer(batch_size, **options), n_images) == job.expected(n_images)


def test_joined_labels_are_refused(job):
    with pytest.raises(InputError, match="has joined the labels"):
        numbers(job.trainer(1), 2)


def test_detr_needs_no_processor_and_classes_get_their_own_keys(job):
    assert numbers(keep_labels_whole(job.trainer(8, compute_metrics)), 10) == job.expected(10)
    metrics = compute_metrics(id2label={0: "a", 1: "b", 2: "c"})
    logs = keep_labels_whole(job.trainer(8, metrics)).evaluate(range(10))
    by_class = [logs[key] for name in "abc" if (key := f"eval_map_{name}") in logs]
    assert sum(by_class) / len(by_class) == pytest.approx(logs["eval_map"])


def test_a_sigmoids_outputs_without_a_processor_give_undefined_scores(job):
    job.model.class_labels_classifier.bias.data -= 50
    with pytest.warns(UserWarning, match=r"compute_metrics\(image_processor\)"):
        assert numbers(keep_labels_whole(job.trainer(8, compute_metrics)), 10) == [-1] * 6


ON_RANKS = [(9, 8, {}), (10, 8, {}), (10, 2, APART), (7, 1, {"batch_eval_metrics": True})]


def run_rank(rank, folder):
    torch.distributed.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=2)
    job, report = Job(Path(folder, str(rank))), []
    for n_images, batch_size, options in ON_RANKS:
        trainer = keep_labels_whole(job.trainer(batch_size, ddp_backend="gloo", **options))
        assert trainer.accelerator.num_processes == 2
        report.append(numbers(trainer, n_images))
    Path(folder, f"{rank}.json").write_text(json.dumps(report))
    torch.distributed.destroy_process_group()


def test_two_processes_give_the_number_of_one(job, tmp_path):
    def variables(rank):
        return {
            "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
            "MASTER_ADDR": "127.0.0.1",
            **dict.fromkeys(("RANK", "LOCAL_RANK"), rank),
            **dict.fromkeys(("WORLD_SIZE", "LOCAL_WORLD_SIZE"), "2"),
        }

    expected = [job.expected(n_images) for n_images, _, _ in ON_RANKS]
    assert reports_of_two_ranks(__file__, tmp_path, variables) == [expected] * 2


if __name__ == "__main__":
    run_rank(int(sys.argv[1]), sys.argv[2])
