"""Score a torchvision detector batch by batch, against annotations that stay on disk.

python torchvision_loop.py weights.pt instances_val2017.json val2017
"""

import sys

import torch
from torchvision import datasets, models, transforms

from deteval import Evaluator

weights, annotations, images = sys.argv[1:]
model = models.detection.fasterrcnn_mobilenet_v3_large_320_fpn(weights_backbone=None).eval()
model.load_state_dict(torch.load(weights, weights_only=True))
data = datasets.CocoDetection(images, annotations, transforms.ToTensor())

evaluator = Evaluator(truth=annotations)
with torch.inference_mode():
    for image_id, (image, _) in zip(data.ids, data, strict=True):
        evaluator.update({image_id: model([image])[0]})
print(result := evaluator.compute(), f"\nmmAP = {result.mmap}")
