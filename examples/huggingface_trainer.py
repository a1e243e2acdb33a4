"""Evaluate DETR with Hugging Face's Trainer. Training logs the same numbers at each evaluation.

python huggingface_trainer.py facebook/detr-resnet-50 instances_val2017.json val2017
"""

import sys
import tempfile

from torchvision.datasets import CocoDetection
from transformers import AutoImageProcessor, AutoModelForObjectDetection, Trainer, TrainingArguments

from deteval.integrations.huggingface import compute_metrics, keep_labels_whole

checkpoint, annotations, images = sys.argv[1:]
processor, data = AutoImageProcessor.from_pretrained(checkpoint), CocoDetection(images, annotations)


def collate(indices: list[int]) -> dict:
    pictures, objects = zip(*(data[index] for index in indices), strict=True)
    targets = [
        {"image_id": data.ids[index], "annotations": listed}
        for index, listed in zip(indices, objects, strict=True)
    ]
    return dict(processor(list(pictures), annotations=targets, return_tensors="pt"))


with tempfile.TemporaryDirectory() as folder:
    trainer = Trainer(
        AutoModelForObjectDetection.from_pretrained(checkpoint),
        TrainingArguments(folder, remove_unused_columns=False, report_to="none"),
        data_collator=collate,
        compute_metrics=compute_metrics(processor),
    )
    keep_labels_whole(trainer)  # by itself, Trainer truncates the labels of a short last batch
    print(f"mmAP = {trainer.evaluate(range(len(data)))['eval_map']}")
