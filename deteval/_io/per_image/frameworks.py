"""Converts a framework's object for one image to a dict, as in docs/training.md.

Each framework is recognised by its attributes, and none is imported. A converter's `key` names
the shapes that are scored, so that no others need to be converted.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from deteval._data import Id
from deteval._data.names import IMAGE_EXTENSIONS, VIDEO_EXTENSIONS, bare_label
from deteval._data.shapes.boxes import convert_boxes
from deteval._data.shapes.masks import encode_bitmap
from deteval._data.shapes.polygons import Polygons
from deteval._io.parsers.layouts import MAX_NORMALISED
from deteval._io.per_image.columns import NO_CLASS
from deteval._io.per_image.padded_labels import PROCESSED_SIZE
from deteval._utils.arrays import BoolArray, as_array, as_floats
from deteval._utils.errors import InputError, short_repr
from deteval._utils.files import extension_of

_DETECTRON2_IMAGE_KEYS = ("image_id", "file_name")
_PIPELINE_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_ULTRALYTICS_VIDEOS = VIDEO_EXTENSIONS | {"asf", "gif", "ts"}
# What follows the box, by the number of columns: a target, a prediction, and a tracked one.
_ARRAY_COLUMNS = {5: ("labels",), 6: ("scores", "labels"), 7: ("track_id", "scores", "labels")}


class Converted(dict[str, Any]):
    """A dict whose boxes are corners in pixels, whatever box format the caller has named."""

    names: Mapping[Id, str] = {}  # of its labels

    def named(self, names: Mapping[Id, str]) -> Converted:
        self.names = names
        return self


def _size_entries(height_and_width: Any) -> dict[str, int]:
    height, width = as_array(height_and_width, "the image's size").ravel().tolist()[:2]
    return {"width": width, "height": height}


def _resized_mask(mask: Any, width: int, height: int) -> BoolArray:
    """Resize a binary mask, keeping the pixels that are more than half inside."""
    from PIL import Image

    picture = Image.fromarray((np.asarray(mask) > 0.5).astype(np.float32))
    return np.asarray(picture.resize((width, height), Image.Resampling.BILINEAR)) > 0.5


def is_sample(value: Any) -> bool:
    """Tell whether a value holds the rows of one image."""
    if isinstance(value, Mapping) and ("labels" in value or "boxes" in value):
        return True
    return any(recognises(value) for recognises, _ in _FRAMEWORKS)


def as_sample(value: Any, key: str) -> Any:
    """Convert a framework's object to a dict. Return anything else as it is."""
    if type(value) is dict and "labels" in value and "text_labels" not in value:
        return value
    for recognises, convert in _FRAMEWORKS:
        if recognises(value):
            return convert(value, key)
    return value


def _is_detectron2(value: Any) -> bool:
    instances = value.get("instances") if isinstance(value, Mapping) else value
    return hasattr(instances, "get_fields") and hasattr(instances, "image_size")


def _from_detectron2(value: Any, key: str) -> Converted:
    """Convert `Instances`, alone or in the dicts that the models take and return."""
    record = value if isinstance(value, Mapping) else {"instances": value}
    fields = {
        name.removeprefix("pred_").removeprefix("gt_"): getattr(field, "tensor", field)
        for name, field in record["instances"].get_fields().items()
    }
    if fields and not {"boxes", "classes"} <= fields.keys():
        raise InputError(f"These Instances need boxes and classes; they have {sorted(fields)}.")
    # A mapper's targets are of the resized image, and a model's predictions of the original.
    instances_size = _size_entries(record["instances"].image_size)
    size = {name: record.get(name, length) for name, length in instances_size.items()}
    scale = np.array(
        [size["width"] / instances_size["width"], size["height"] / instances_size["height"]]
    )
    shapes = {name: fields.pop(name, None) for name in ("masks", "keypoints", "keypoint_heatmaps")}
    sample = Converted(fields, labels=fields.get("classes", []), **size)
    sample |= {name: record[name] for name in _DETECTRON2_IMAGE_KEYS if name in record}
    sample.pop("classes", None)
    if len(sample["labels"]) == 0:
        return sample
    boxes = as_floats(fields["boxes"], "boxes")
    if boxes.shape[1] == 5:  # RotatedBoxes turn anticlockwise, in degrees
        turned = Polygons.from_user(boxes * [1, 1, 1, 1, -np.pi / 180]).points.reshape(-1, 4, 2)
        sample["polygons"] = turned * scale
        boxes = np.hstack([turned.min(axis=1), turned.max(axis=1)])
    sample["boxes"] = boxes * np.tile(scale, 2)
    if key == "keypoints" and shapes[key] is not None:
        points = as_floats(shapes[key], key).copy()
        # Its points are half a pixel further on than COCO's, as its own export knows.
        points[..., :2] = points[..., :2] * scale - 0.5
        sample[key] = points
    elif key == "masks" and shapes[key] is not None:
        sample[key] = _detectron2_masks(shapes[key], scale, **size)
    return sample


def _detectron2_masks(masks: Any, scale: Any, width: int, height: int) -> Any:
    if not hasattr(masks, "polygons"):
        is_resized = (scale != 1).any()
        return (
            [_resized_mask(as_array(m, "masks"), width, height) for m in masks]
            if is_resized
            else masks
        )
    from pycocotools import mask as codec

    rings = (
        [(np.reshape(ring, (-1, 2)) * scale).ravel().tolist() for ring in one]
        for one in masks.polygons
    )
    return [codec.merge(codec.frPyObjects(one, height, width)) for one in rings]


def _is_huggingface(value: Any) -> bool:
    if isinstance(value, Mapping):
        return any(key in value for key in ("class_labels", "text_labels", "segments_info"))
    is_listed = type(value) is list and bool(value) and isinstance(value[0], Mapping)
    return is_listed and "label" in value[0] and ("box" in value[0] or "mask" in value[0])


def _from_huggingface(value: Any, key: str) -> Converted:
    """Convert training labels, or the output of a pipeline or an image processor.

    That of `post_process_object_detection` is a plain dict already.
    """
    if type(value) is list:
        return _from_pipeline(value, key)
    if "class_labels" in value:
        return _from_labels(value, key)
    if "segments_info" in value:
        return _from_segments(value["segmentation"], value["segments_info"])
    # A model that was prompted with text. Its labels only number the prompts.
    words = value["text_labels"]
    labels = value["labels"] if words is None else list(map(bare_label, words))
    return Converted(boxes=value["boxes"], scores=value["scores"], labels=labels)


def _from_pipeline(detections: list[Any], key: str) -> Converted:
    sample = Converted(labels=[item["label"] for item in detections])
    if any(item.get("score") is not None for item in detections):
        sample["scores"] = [item.get("score") for item in detections]
    if "box" in detections[0]:
        sample["boxes"] = [
            [item["box"][corner] for corner in _PIPELINE_CORNERS] for item in detections
        ]
    if "mask" in detections[0]:
        sample["masks"] = [np.asarray(item["mask"]) > 0 for item in detections]
    return sample


def _from_segments(segmentation: Any, segments: list[Any]) -> Converted:
    """Convert a map of the segments' ids, or a binary map for each segment."""
    if segments and type(segmentation) is list and np.ndim(segmentation[0]) == 1:
        raise InputError(
            "The segmentation is lists of runs, which do not give the image's size. Post-process "
            "without return_coco_annotation=True."
        )
    maps = as_array(segmentation if segments else [], "segmentation")
    return Converted(
        labels=[segment["label_id"] for segment in segments],
        scores=[segment["score"] for segment in segments],
        masks=[
            maps[at] > 0 if maps.ndim == 3 else maps == one["id"] for at, one in enumerate(segments)
        ],
    )


def _from_labels(labels: Any, key: str) -> Converted:
    """Convert training labels, whose boxes are normalised and whose masks are resized."""
    if "orig_size" not in labels:
        problem = f"Labels with class_labels need orig_size; they have {short_repr(list(labels))}."
        raise InputError(f"{problem} Keep all that the image processor gives.", "missing-field")
    size = _size_entries(labels["orig_size"])
    resized = _size_entries(labels["size"]) if "size" in labels else size
    centred = as_floats(labels["boxes"], "boxes").reshape(-1, 4)
    if (centred > MAX_NORMALISED).any():
        raise InputError(
            f"Labels with class_labels must have normalised boxes: got {centred[0].tolist()}. "
            "Leave the image processor's do_convert_annotations on."
        )
    used = ("class_labels", "orig_size", "size", "masks", "keypoints")
    sample = Converted({name: labels[name] for name in labels if name not in used}, **size)
    sample["labels"] = labels["class_labels"]
    sample["boxes"] = convert_boxes(centred, "cxcywh", "xyxy") * np.tile(list(size.values()), 2)
    if "size" in labels:
        sample[PROCESSED_SIZE] = list(resized.values())
    if "area" in labels:
        growth = np.prod(list(size.values())) / np.prod(list(resized.values()))
        sample["area"] = as_floats(labels["area"], "area") * growth
    if key == "masks" and key in labels:
        sample[key] = [_resized_mask(mask, **size) for mask in as_array(labels[key], key)]
    return sample


def _is_classless(value: Any) -> bool:
    is_scored = isinstance(value, Mapping) and "scores" in value and "boxes" in value
    return is_scored and value.keys() <= {"scores", "boxes", "masks", "image_id", "file_name"}


def _from_classless(value: Any, key: str) -> dict[str, Any]:
    """Convert the results of a model that looks for one thing at a time, such as SAM 3."""
    return {**value, "labels": [NO_CLASS] * len(value["scores"])}


def _is_ultralytics(value: Any) -> bool:
    return hasattr(value, "orig_shape") and hasattr(value, "names")


def _from_ultralytics(results: Any, key: str) -> Converted:
    """Convert `Results` with boxes, masks, poses or oriented boxes."""
    turned = getattr(results, "obb", None)
    if (boxes := results.boxes if turned is None else turned) is None:
        raise InputError(
            "These Results have no boxes. For a classifier, see deteval.classification."
        )
    sample = _from_ultralytics_boxes(boxes, key)
    if _names_one_image(path := str(results.path or "")):
        sample["file_name"] = path
    elif extension_of(path) in _ULTRALYTICS_VIDEOS:
        sample["sequence"] = os.path.splitext(path)[0]
    if key == "keypoints" and results.keypoints is not None and len(boxes):
        sample[key] = results.keypoints.data
    elif key == "masks" and results.masks is not None:
        masks = (as_array(mask, key) for mask in results.masks.data)
        sample[key] = [encode_bitmap(_at_image_size(mask, *results.orig_shape)) for mask in masks]
    return sample.named(results.names)


def _names_one_image(path: str) -> bool:
    """Tell a file's name from what Ultralytics gives an array, or all frames of a source."""
    if (extension := extension_of(path)) in _ULTRALYTICS_VIDEOS:
        return False
    if extension in IMAGE_EXTENSIONS:
        return not re.fullmatch(r"image\d+\.jpg", path)
    return not re.fullmatch(r"\d*|(rtsp|rtmp|tcp|https?)[:_].*", path)  # a camera or a stream


def _is_ultralytics_boxes(value: Any) -> bool:
    return hasattr(value, "orig_shape") and hasattr(value, "cls")


def _from_ultralytics_boxes(boxes: Any, key: str) -> Converted:
    """Convert `Boxes` or `OBB`."""
    sample = Converted(boxes=boxes.xyxy, scores=boxes.conf, labels=boxes.cls)
    sample |= _size_entries(boxes.orig_shape)
    if boxes.id is not None:
        sample["track_id"] = as_array(boxes.id, "id").astype(int)
    if key == "polygons" and hasattr(boxes, "xyxyxyxy"):
        sample[key] = as_array(boxes.xyxyxyxy, key)
    return sample


def _is_ultralytics_summary(value: Any) -> bool:
    is_listed = type(value) is list and bool(value) and isinstance(value[0], Mapping)
    return is_listed and {"name", "class", "box"} <= value[0].keys()


def _from_ultralytics_summary(rows: list[Any], key: str) -> Converted:
    """Convert what `Results.summary` returns. A box has two corners, or four if it is oriented."""
    if key == "masks":
        raise InputError("summary() has only the outlines of masks. Give the Results themselves.")
    numbers = range(1, len(rows[0]["box"]) // 2 + 1)
    points = [[[row["box"][f"{axis}{n}"] for axis in "xy"] for n in numbers] for row in rows]
    corners = as_floats(points, "box")
    sample = Converted(
        boxes=np.hstack([corners.min(axis=1), corners.max(axis=1)]),
        scores=[row["confidence"] for row in rows],
        labels=[row["class"] for row in rows],
    )
    if "track_id" in rows[0]:
        sample["track_id"] = [row["track_id"] for row in rows]
    if key == "polygons" and len(numbers) == 4:
        sample[key] = corners
    elif key == "keypoints" and key in rows[0]:
        axes = [axis for axis in ("x", "y", "visible") if axis in rows[0][key]]
        sample[key] = as_floats([[row[key][axis] for axis in axes] for row in rows], key).swapaxes(
            1, 2
        )
    return sample.named({row["class"]: row["name"] for row in rows})


def _at_image_size(mask: Any, height: int, width: int) -> Any:
    """Undo a mask's letterbox. Without `retina_masks`, it is of the network's input."""
    if mask.shape == (height, width):
        return mask > 0.5
    scale = min(mask.shape[0] / height, mask.shape[1] / width)
    rows, columns = (max(round(side * scale), 1) for side in (height, width))
    top, left = (mask.shape[0] - rows) // 2, (mask.shape[1] - columns) // 2
    return _resized_mask(mask[top : top + rows, left : left + columns], width, height)


def _is_supervision(value: Any) -> bool:
    return hasattr(value, "xyxy") and hasattr(value, "class_id")


def _from_supervision(detections: Any, key: str) -> Converted:
    """Convert `Detections`."""
    sample, data = _supervision_rows(detections), detections.data
    sample |= {"boxes": detections.xyxy, "scores": detections.confidence}
    if detections.tracker_id is not None:
        sample["track_id"] = detections.tracker_id
    if key == "polygons" and "xyxyxyxy" in data:
        sample[key] = data["xyxyxyxy"]
    elif key == "masks" and detections.mask is not None:
        sample[key] = np.asarray(detections.mask)
    return sample


def _is_supervision_points(value: Any) -> bool:
    return hasattr(value, "xy") and hasattr(value, "class_id")


def _from_supervision_points(poses: Any, key: str) -> Converted:
    """Convert `KeyPoints`. As in supervision, a pose's default score is its points' mean."""
    sample, points = _supervision_rows(poses), as_floats(poses.xy, "xy")[..., :2]
    if not len(points):
        return sample
    # Older versions have only `confidence`, which is that of the points.
    of_points = getattr(poses, "keypoint_confidence" if hasattr(poses, "visible") else "confidence")
    scores, visible = (getattr(poses, name, None) for name in ("detection_confidence", "visible"))
    sample["scores"] = (
        of_points.mean(axis=1) if scores is None and of_points is not None else scores
    )
    is_visible = points.any(axis=2) if visible is None else visible
    sample["keypoints"] = np.dstack([points, 2 * is_visible])
    return sample


def _supervision_rows(rows: Any) -> Converted:
    """Convert the classes and the other data of `Detections` or `KeyPoints`."""
    data = dict(rows.data)
    labels, names = rows.class_id, data.pop("class_name", None)
    sample = Converted(getattr(rows, "metadata", None) or {}, **data)
    sample["labels"] = next(
        one for one in (labels, names, [NO_CLASS] * len(rows)) if one is not None
    )
    if labels is None or names is None:
        return sample
    return sample.named(dict(zip(labels.tolist(), map(str, names), strict=True)))


def is_data_set(value: Any) -> bool:
    """Tell whether a value is supervision's `DetectionDataset`."""
    return hasattr(value, "image_paths") and hasattr(value, "annotations")


def samples_of(data_set: Any, key: str) -> Iterator[Converted]:
    """Yield a data set's images in order. Iterating over it would load every picture."""
    names = dict(enumerate(data_set.classes))
    for path in data_set.image_paths:
        sample = _from_supervision(data_set.annotations[path], key)
        sample["file_name"] = str(path)
        yield sample.named(names)  # type: ignore[arg-type]


def _is_array(value: Any) -> bool:
    if type(value) is list:
        return not value or (type(value[0]) in (list, tuple) and len(value[0]) in _ARRAY_COLUMNS)
    shape = tuple(getattr(value, "shape", ()))
    return (len(shape) == 2 or shape == (0,)) and not hasattr(value, "columns")


def _from_array(value: Any, key: str) -> dict[str, Any]:
    """Convert an array or a tensor that has a row for each box."""
    rows = as_floats(value, "The array")
    if not len(rows):
        return {"labels": []}
    if rows.shape[1] not in _ARRAY_COLUMNS:
        raise InputError(
            f"The array has shape {rows.shape}. Each row must hold a box and a class or, for a "
            "prediction, a box, perhaps a track id, a score and a class."
        )
    return {
        "boxes": rows[:, :4],
        **dict(zip(_ARRAY_COLUMNS[rows.shape[1]], rows[:, 4:].T, strict=True)),
    }


# For each framework: the function that recognises its objects, and the one that converts them.
_FRAMEWORKS: tuple[tuple[Callable[[Any], bool], Callable[[Any, str], Any]], ...] = (
    (_is_detectron2, _from_detectron2),
    (_is_huggingface, _from_huggingface),
    (_is_classless, _from_classless),
    (_is_ultralytics, _from_ultralytics),
    (_is_ultralytics_boxes, _from_ultralytics_boxes),
    (_is_ultralytics_summary, _from_ultralytics_summary),
    (_is_supervision, _from_supervision),
    (_is_supervision_points, _from_supervision_points),
    (_is_array, _from_array),
)
