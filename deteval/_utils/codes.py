"""Every code that an error or a warning can have, with its effect on a run.

Refusals, ``--accept`` and the list in docs/warnings.md all follow from this table.
"""

from __future__ import annotations

from enum import Enum
from typing import Literal, NamedTuple


class Effect(Enum):
    """What happens, by default, to a run in which a code comes up."""

    ERROR = "error"  # the input cannot be scored
    INVALID_ROW = "invalid row"  # an error, unless `drop_invalid` leaves the row out
    REFUSAL = "refusal"  # the score would be wrong; `accept` makes it a warning
    WARNING = "warning"  # advice about a score that is right


ERROR, INVALID_ROW, REFUSAL, WARNING = Effect


class Code(NamedTuple):
    """The traits of one code."""

    effect: Effect
    meaning: str  # what went wrong, for the manual; the message says what to do
    # What a refusal does in a training loop, where only the caller's mistakes may stop the run.
    in_loop: Literal["warns", "undefined", "raises"] = "warns"
    # It says that one input was read or joined wrongly, so a conversion would be wrong too.
    is_misreading: bool = False
    # Its evidence lies within one image, so every partition on a cluster checks for it.
    is_per_image: bool = False


SECTIONS: dict[str, dict[str, Code]] = {
    "Invalid rows": {
        "non-finite": Code(INVALID_ROW, "A box, score or area is NaN or infinite."),
        "missing-score": Code(INVALID_ROW, "A detection has no score, though others have."),
        "missing-bbox": Code(INVALID_ROW, "A row has no box."),
        "missing-area": Code(INVALID_ROW, "An object has no area, and none can be derived."),
        "missing-field": Code(INVALID_ROW, "A record lacks a required field."),
        "negative-size": Code(INVALID_ROW, "An object's width or height is negative."),
        "unknown-image": Code(INVALID_ROW, "A row's image is not in the ground truth."),
        "missing-shape": Code(INVALID_ROW, "Rows lack the geometry that is scored."),
        "invalid-mask": Code(INVALID_ROW, "A mask is neither a binary array nor valid RLE."),
        "mask-size": Code(INVALID_ROW, "A mask is too large, or not of its image's size."),
        "invalid-polygon": Code(
            INVALID_ROW, "An outline's coordinate is not finite, or too large."
        ),
        "keypoint-count": Code(INVALID_ROW, "Rows differ in their number of keypoints."),
    },
    "Files": {
        "file": Code(ERROR, "A file is missing, or cannot be read or written."),
        "encoding": Code(ERROR, "A file is not UTF-8 text."),
        "output-exists": Code(ERROR, "An output would replace an input or an unrelated file."),
        "unknown-format": Code(ERROR, "The file is in no format that deteval reads."),
        "unknown-version": Code(ERROR, "A later deteval wrote the file."),
        "damaged-result": Code(ERROR, "A saved result is truncated or inconsistent."),
        "malformed-json": Code(ERROR, "The file is not valid JSON."),
        "malformed-xml": Code(ERROR, "The file is not well-formed XML."),
        "malformed-yaml": Code(ERROR, "The file is not valid YAML."),
        "malformed-parquet": Code(ERROR, "The file is not valid Parquet."),
        "malformed-row": Code(ERROR, "A line or record does not follow its format."),
        "xml-entity": Code(ERROR, "XML declares an entity, which could expand without limit."),
        "too-deep": Code(ERROR, "Brackets are nested too deeply."),
        "too-large": Code(ERROR, "The input exceeds a [size limit](limits.md)."),
        "empty-file": Code(ERROR, "A table has no header row."),
        "missing-column": Code(ERROR, "A table lacks a required column."),
        "ragged-row": Code(ERROR, "A row has more or fewer cells than the header."),
        "not-a-number": Code(ERROR, "A cell should hold a number, but does not."),
        "ambiguous-number": Code(ERROR, "A comma may mark decimals or thousands."),
        "not-a-flag": Code(ERROR, "A cell should say yes or no, but does not."),
        "unknown-split": Code(ERROR, "The data set has no such split."),
        "not-detections": Code(ERROR, "A file cannot serve for the side that it was given as."),
        "no-label-files": Code(ERROR, "A folder holds no label files."),
        "no-images": Code(ERROR, "A folder or list of images is empty."),
        "no-names": Code(ERROR, "Class names are needed, but none were found."),
        "invalid-hierarchy": Code(ERROR, "The class hierarchy is malformed, or of other classes."),
        "ambiguous-layout": Code(ERROR, "A row's numbers can be read in several ways."),
        "ambiguous-points": Code(ERROR, "A keypoint fits several boxes, or occurs twice."),
        "assumed-layout": Code(REFUSAL, "The box format or the score's position is undecided."),
        "mixed-coordinates": Code(REFUSAL, "Images differ in their unit or box format."),
        "unread-files": Code(REFUSAL, "Files in a folder of labels were not read."),
        "empty-files": Code(REFUSAL, "XML or JSON files are empty."),
        "copied-files": Code(REFUSAL, "A file such as `a (1).xml` repeats another."),
        "unread-rotation": Code(REFUSAL, "Boxes have a rotation that scoring would ignore."),
        "no-classes": Code(REFUSAL, "A table's class column was not recognised."),
        "names-header": Code(WARNING, "The first line of a list of names may be a header."),
        "wrong-count": Code(WARNING, "A WIDER FACE file misstates its number of faces."),
        "unread-lines": Code(
            WARNING, "Lines without a box, or of other MOT classes, were skipped."
        ),
        "unread-shapes": Code(WARNING, "Shapes that cannot be scored were skipped."),
        "several-annotations": Code(
            WARNING, "Of a Label Studio task's annotations, the latest was read."
        ),
        "several-columns": Code(
            WARNING, "Several columns or fields could serve, and the first was used."
        ),
        "keypoint-order": Code(WARNING, "The order of named keypoints is unclear."),
        "not-converted": Code(WARNING, "The target format cannot hold part of the input."),
    },
    "Joining the two inputs": {
        "duplicate-image": Code(ERROR, "Two images share an id."),
        "duplicate-class": Code(ERROR, "Two classes share an id."),
        "ambiguous-image": Code(ERROR, "A name fits two images."),
        "ambiguous-classes": Code(ERROR, "Classes may be numbered from 0 or from 1."),
        "unknown-image-size": Code(
            ERROR, "Normalised boxes need the images' sizes, which are unknown."
        ),
        "invalid-image-size": Code(ERROR, "An image's size is not positive, or is contradicted."),
        "no-shared-images": Code(ERROR, "The image-level labels are of other images."),
        "ambiguous-join": Code(REFUSAL, "Image ids may be ids or file names.", is_misreading=True),
        "few-shared-images": Code(REFUSAL, "Many images have detections but no ground truth."),
        "missing-results": Code(REFUSAL, "A benchmark's results lack some images or sequences."),
        "class-names-differ": Code(REFUSAL, "The inputs give one class id different names."),
        "no-shared-classes": Code(REFUSAL, "The inputs share no class, so nothing can match."),
        "unused-option": Code(
            REFUSAL, "A box format or class map that was given cannot apply.", in_loop="raises"
        ),
        "image-names-differ": Code(WARNING, "No file names agree, so images were joined by id."),
        "size-mismatch": Code(WARNING, "The inputs give one image two sizes."),
        "unknown-class": Code(
            WARNING,
            "Rows of a class that the ground truth does not list were not scored.",
            is_misreading=True,
        ),
    },
    "Misread boxes and classes": {
        "box-format": Code(
            REFUSAL,
            "Boxes fit better in another format, such as corners.",
            in_loop="undefined",
            is_misreading=True,
        ),
        "normalised-boxes": Code(
            REFUSAL,
            "Fractions of the image were taken for pixels.",
            in_loop="undefined",
            is_misreading=True,
        ),
        "resized-boxes": Code(
            REFUSAL,
            "Detections fit better when scaled or shifted, as after a letterbox.",
            is_misreading=True,
        ),
        "mirrored-boxes": Code(REFUSAL, "Detections fit better when flipped.", is_misreading=True),
        "image-offset": Code(REFUSAL, "Detections fit other images better.", is_misreading=True),
        "class-offset": Code(
            REFUSAL,
            "Class ids fit better when shifted by a constant.",
            in_loop="undefined",
            is_misreading=True,
        ),
        "class-mapping": Code(
            REFUSAL, "The inputs name or number their classes differently.", is_misreading=True
        ),
        "reversed-scores": Code(REFUSAL, "Lower scores go with better boxes."),
        "few-matches": Code(WARNING, "Detections match no better than chance."),
    },
    "Detections": {
        "too-many-detections": Code(
            ERROR, "A nuScenes sample has more boxes than the benchmark allows."
        ),
        "too-many-pairs": Code(ERROR, "Too many detections and objects overlap for the matcher."),
        "duplicate-detection": Code(REFUSAL, "Detections repeat exactly.", is_per_image=True),
        "copied-labels": Code(REFUSAL, "The ground truth is mixed in among the detections."),
        "few-images": Code(REFUSAL, "Many images have no detections, as after an unfinished run."),
        "shape-from-box": Code(REFUSAL, "Rows have no outline, so their boxes would be scored."),
        "oriented-as-masks": Code(REFUSAL, "Oriented boxes would be compared as masks."),
        "box-from-shape": Code(
            WARNING, "Rows have no box, so their shapes' bounding boxes were scored."
        ),
        "polygon-repaired": Code(
            WARNING, "A self-crossing outline was taken as all that it encloses."
        ),
        "no-scores": Code(WARNING, "Detections have no scores, so all rank equally."),
        "equal-scores": Code(WARNING, "All scores are equal, so the input's order decides AP."),
        "scores-cut-off": Code(
            WARNING, "Low-scoring detections seem to have been removed, which lowers AP."
        ),
        "negative-detection-size": Code(
            WARNING, "A detection has a negative size, and matches nothing.", is_per_image=True
        ),
        "cap-limits-recall": Code(
            WARNING,
            "Images have more objects than `max_dets` allows detections.",
            is_per_image=True,
        ),
    },
    "Ground truth": {
        "no-annotations": Code(ERROR, "The ground truth has no objects."),
        "model-as-truth": Code(REFUSAL, "The ground truth seems to be a model's output."),
        "placeholder-area": Code(
            REFUSAL, "Stated areas do not fit their boxes.", is_per_image=True
        ),
        "no-negative-labels": Code(
            REFUSAL,
            "The protocol needs classes verified as absent, and none are listed.",
            in_loop="raises",
        ),
        "duplicate-object": Code(WARNING, "Objects repeat exactly.", is_per_image=True),
        "duplicate-annotation-id": Code(
            WARNING, "Annotations share an id. Each is scored, unlike in pycocotools."
        ),
        "padding-rows": Code(WARNING, "Rows seem only to fill a batch.", is_per_image=True),
        "zero-size-object": Code(
            WARNING, "Objects have no width or height, so nothing matches them.", is_per_image=True
        ),
        "area-from-box": Code(WARNING, "Poses without an area were scaled by their boxes."),
        "similar-labels": Code(
            WARNING, "Class names differ only in case, Unicode form or a full stop."
        ),
        "ignore-flag": Code(
            WARNING, "The protocol does not honour the objects' `ignore` flag.", is_per_image=True
        ),
        "crowd-flag": Code(
            WARNING, "The protocol does not honour the objects' `iscrowd` flag.", is_per_image=True
        ),
    },
    "Answers of language models": {
        "ambiguous-model": Code(ERROR, "The answers fit two models whose scales differ."),
        "unreadable-answers": Code(
            WARNING, "Answers in an unknown syntax count as finding nothing."
        ),
        "cut-off-answers": Code(
            WARNING, "Answers are truncated, so only their complete boxes count."
        ),
        "unreadable-boxes": Code(WARNING, "Items without a label or four numbers were skipped."),
        "unknown-labels": Code(WARNING, "Boxes with unknown labels count as false positives."),
        "assumed-input-size": Code(
            WARNING, "Qwen2.5-VL's limit on pixels matters, and was assumed."
        ),
    },
    "Analyses": {
        "not-for-benchmark": Code(
            ERROR, "The task does not apply to this [benchmark](benchmarks.md)."
        ),
        "not-comparable": Code(ERROR, "Results differ in their ground truth, classes or protocol."),
        "unknown-group": Code(ERROR, "No image has the field of `--group-by`."),
        "unknown-slice": Code(ERROR, "The field of `--slice-by` is missing, or cannot be binned."),
        "too-many-slices": Code(ERROR, "A field has too many different values."),
        "slice-images": Code(ERROR, "The table of slices names no known image."),
        "bad-settings": Code(ERROR, "The settings of `tune` have a wrong or missing field."),
        "attributes-lost": Code(
            REFUSAL, "An input changed after scoring, so its attributes are lost."
        ),
        "unknown-slice-images": Code(WARNING, "The table of slices names some unknown images."),
        "few-images-to-resample": Code(
            WARNING, "With so few images, intervals tend to be too narrow."
        ),
        "few-resamples": Code(WARNING, "With so few resamples, intervals depend on the seed."),
        "few-groups": Code(WARNING, "Too few independent groups remain for an interval."),
        "picture-unusable": Code(
            WARNING, "A picture is missing, unreadable, or not of the annotated shape."
        ),
        "goal-out-of-reach": Code(WARNING, "No threshold gives the requested precision or recall."),
        "untuned-class": Code(WARNING, "The settings of `tune` lack a class of the detections."),
    },
    "Classification, segmentation and tracking": {
        "length-mismatch": Code(ERROR, "Labels and outputs differ in length."),
        "unknown-label": Code(ERROR, "A label is not among the classes."),
        "nan-score": Code(ERROR, "A score is NaN."),
        "positive-class": Code(REFUSAL, "It is unclear which of two classes is positive."),
        "score-columns": Code(
            REFUSAL, "Columns that were read as scores seem to be something else."
        ),
        "score-range": Code(
            WARNING, "Scores are neither probabilities nor logits, so no threshold is known."
        ),
        "majority-baseline": Code(
            WARNING, "Accuracy is no better than always answering the commonest class."
        ),
        "bad-image": Code(ERROR, "A label map is no valid PNG or integer array."),
        "colour-image": Code(ERROR, "The label maps' colours cannot be taken for classes."),
        "missing-partner": Code(ERROR, "An image has no prediction."),
        "label-out-of-range": Code(ERROR, "A pixel's label is not a class."),
        "unlisted-segment": Code(ERROR, "A PNG and its JSON list different segments."),
        "binary-masks": Code(
            REFUSAL, "Grey levels of soft masks would be scored as classes.", in_loop="undefined"
        ),
        "label-offset": Code(
            REFUSAL, "Labels and predictions are numbered differently.", in_loop="undefined"
        ),
        "no-class-predicted": Code(WARNING, "Pixels that count are predicted as no class."),
        "area-differs": Code(
            WARNING, "A segment's stated area is wrong, so its pixels were counted."
        ),
        "no-tracks": Code(ERROR, "An input has no track ids."),
        "duplicate-track": Code(ERROR, "A track id occurs twice in one frame."),
    },
    "Running and profiling a model": {
        "model-failed": Code(ERROR, "A model failed to load or run, or gave unusable output."),
        "unreadable-picture": Code(ERROR, "A picture or video cannot be decoded."),
        "pickle": Code(ERROR, "A pickled checkpoint could run code, so it is not loaded."),
        "input-shape": Code(ERROR, "The model does not run on these inputs."),
        "macs-incomplete": Code(
            WARNING, "Some operations were not counted, so FLOPs are a lower bound."
        ),
        "shapes-unknown": Code(
            WARNING, "Some sizes are unknown, so memory traffic is a lower bound."
        ),
        "parameters-hidden": Code(WARNING, "Frozen TorchScript hides its parameters."),
        "not-timed": Code(WARNING, "Onnxruntime cannot run the model, so it was not timed."),
        "unit-assumed": Code(WARNING, "A cost has no unit, so the customary one was assumed."),
        "missing-figure": Code(WARNING, "A model lacks a figure, and is not ranked by it."),
        "mixed-protocols": Code(
            WARNING, "Models were scored under different rules or on different data."
        ),
        "mixed-timings": Code(WARNING, "Models were timed under different conditions."),
    },
    "Training loops": {
        "mixed-image-ids": Code(ERROR, "Only some images have an `image_id`."),
        "protocol-mismatch": Code(ERROR, "Evaluators with different protocols were merged."),
        "missing-images": Code(REFUSAL, "Some expected images never arrived.", in_loop="raises"),
        "extra-images": Code(REFUSAL, "More images arrived than were expected.", in_loop="raises"),
        "one-rank": Code(
            REFUSAL, "`compute()` was not told whether to gather the ranks.", in_loop="raises"
        ),
        "image-id-reused": Code(
            REFUSAL, "An image id came again with other targets or predictions.", in_loop="raises"
        ),
        "labels-cut": Code(
            REFUSAL, "Hugging Face's `Trainer` truncated the last batch's labels.", in_loop="raises"
        ),
        "sigmoid-logits": Code(
            WARNING, "Sigmoid outputs were read as a softmax, so scores are undefined."
        ),
    },
    "`deteval.compat`": {
        "annotation-id-zero": Code(
            WARNING, "The annotation with id 0 was found, but counts as missed."
        ),
        "detection-id-zero": Code(
            WARNING, "A detection's id is below 1, so its object can match again."
        ),
        "headline-cap-missing": Code(
            WARNING, "`maxDets` lacks the usual limit, so `stats[0]` is -1."
        ),
        "unsorted-recalls": Code(WARNING, "`recThrs` does not ascend, so some precisions are 0."),
    },
    "Clusters, and other errors": {
        "no-scheduler": Code(ERROR, "The Dask scheduler cannot be joined or started."),
        "not-distributed": Code(ERROR, "An option cannot be used on a cluster."),
        "workers-lost": Code(ERROR, "Workers kept dying on one task, usually from lack of memory."),
        "missing-extra": Code(ERROR, "An optional dependency is not installed."),
        "invalid-input": Code(ERROR, "Anything else that is wrong with the input."),
    },
}
CODES = {name: code for section in SECTIONS.values() for name, code in section.items()}
