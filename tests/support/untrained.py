"""Untrained models of the real frameworks, and data sets on which they score between 0 and 1.

The objects are model-labelled: some of a model's own detections, moved a little.
"""

import json

import numpy as np
import torch
from PIL import Image

WIDTH, HEIGHT = 256, 128  # powers of two, so that normalising a box loses nothing
IDS = [1, 2, 3, 4, 5]


def pictures(folder, ids=IDS):
    folder.mkdir(parents=True)
    rng = np.random.default_rng(0)
    for key in ids:
        blocks = Image.fromarray(rng.integers(0, 256, (4, 8, 3), np.uint8))
        blocks.resize((WIDTH, HEIGHT), Image.Resampling.NEAREST).save(folder / f"{key}.png")
    return [Image.open(folder / f"{key}.png").copy() for key in ids]


def tensor(picture):
    return torch.tensor(np.asarray(picture)).permute(2, 0, 1).contiguous() / 255


def settle_norms(module, images):
    """With its initial statistics, a deep network gives the same output for every picture."""
    for layer in module.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
    with torch.no_grad():
        module.train()(torch.stack(list(map(tensor, images))))
    module.eval()


def yolo(folder, images, kind=""):
    from ultralytics import YOLO

    torch.manual_seed(0)
    model = YOLO(f"yolo11n{kind}.yaml")
    settle_norms(model.model, images)
    for branch in model.model.model[-1].cv3:
        branch[-1].bias.data[:] = -20
        branch[-1].bias.data[:3] = -2
    torch.save({"model": model.model, "train_args": {"imgsz": WIDTH}}, path := folder / "model.pt")
    return path


def detr():
    """A small DETR of three classes, and its image processor."""
    import transformers

    torch.manual_seed(0)
    backbone = transformers.ResNetConfig(
        embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1], out_features=["stage2"]
    )
    sizes = {"d_model": 32, "encoder_ffn_dim": 32, "decoder_ffn_dim": 32, "num_queries": 20}
    layers = {"encoder_layers": 1, "decoder_layers": 2}
    config = transformers.DetrConfig(
        backbone_config=backbone, num_labels=3, init_std=0.4, **layers, **sizes
    )
    model = transformers.DetrForObjectDetection(config).eval()
    last = model.bbox_predictor.layers[-1]
    last.weight.data *= 0.1
    last.bias.data[2:] = -1
    size = {"height": HEIGHT // 2, "width": WIDTH // 2}
    return model, transformers.DetrImageProcessor(size=size)


def records(predictions, ids=IDS):
    """COCO results from a dict of corners, scores and labels for each image."""
    return [
        {"image_id": key, "category_id": int(label), "bbox": [x, y, u - x, v - y], "score": score}
        for key, found in zip(ids, predictions, strict=True)
        for (x, y, u, v), score, label in zip(
            *(found[name].tolist() for name in ("boxes", "scores", "labels")), strict=True
        )
    ]


def labelled_from(detections, path=None, ids=IDS):
    rng, objects = np.random.default_rng(1), []
    for key in ids:
        own = [one for one in detections if one["image_id"] == key and min(one["bbox"][2:]) > 8]
        for one in own[:12:2]:
            x, y, w, h = (np.array(one["bbox"]) + rng.integers(-2, 3, 4)).round().clip(0).tolist()
            w, h = min(w, WIDTH - x), min(h, HEIGHT - y)
            objects.append({
                "id": len(objects) + 1, "image_id": key, "category_id": one["category_id"],
                "bbox": [x, y, w, h], "area": w * h, "iscrowd": 0,
            })  # fmt: skip
    size = {"width": WIDTH, "height": HEIGHT}
    truth = {
        "images": [{"id": key, "file_name": f"{key}.png"} | size for key in ids],
        "annotations": objects,
        "categories": [{"id": key, "name": str(key)} for key in range(91)],
    }
    if path:
        path.write_text(json.dumps(truth))
    return truth
