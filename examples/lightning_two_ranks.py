"""Validate under Lightning on two ranks. The import is all that differs from torchmetrics.

python lightning_two_ranks.py weights.pt instances_val2017.json val2017
"""

import sys

import lightning
import torch
from torchvision import datasets, models, ops, transforms

from deteval.integrations.torchmetrics import MeanAveragePrecision


class Images(datasets.CocoDetection):
    def __getitem__(self, index: int) -> tuple[torch.Tensor, dict]:
        image, objects = super().__getitem__(index)
        boxes = torch.tensor([one["bbox"] for one in objects]).reshape(-1, 4)
        return image, {
            "image_id": self.ids[index],  # so that an image that pads a rank's share counts once
            "boxes": ops.box_convert(boxes, "xywh", "xyxy"),
            "labels": torch.tensor([one["category_id"] for one in objects]),
            **{key: torch.tensor([one[key] for one in objects]) for key in ("iscrowd", "area")},
        }


class Detector(lightning.LightningModule):
    def __init__(self, weights: str) -> None:
        super().__init__()
        self.model = models.detection.fasterrcnn_mobilenet_v3_large_320_fpn(weights_backbone=None)
        self.model.load_state_dict(torch.load(weights, weights_only=True))
        self.metric = MeanAveragePrecision()

    def validation_step(self, batch: list, index: int) -> None:
        images, targets = zip(*batch, strict=True)
        self.metric.update(self.model(images), targets)

    def on_validation_epoch_end(self) -> None:
        self.print(f"mmAP = {self.metric.compute()['map'].item()}")
        self.metric.reset()


if __name__ == "__main__":
    weights, annotations, images = sys.argv[1:]
    data = Images(images, annotations, transforms.ToTensor())
    trainer = lightning.Trainer(accelerator="cpu", devices=2, strategy="ddp", barebones=True)
    trainer.validate(Detector(weights), torch.utils.data.DataLoader(data, collate_fn=list))
