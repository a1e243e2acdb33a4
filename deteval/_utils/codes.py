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
    meaning: str
    remedy: str
    # What a refusal does in a training loop, where only the caller's mistakes may stop the run.
    in_loop: Literal["warns", "undefined", "raises"] = "warns"
    # It says that one input was read or joined wrongly, so a conversion would be wrong too.
    is_misreading: bool = False
    # Its evidence lies within one image, so every partition on a cluster checks for it.
    is_per_image: bool = False


SECTIONS: dict[str, dict[str, Code]] = {
    "Invalid rows": {
        "non-finite": Code(
            INVALID_ROW,
            "A box, score or area is NaN or infinite.",
            "Look for a diverged model or a half-precision overflow.",
        ),
        "missing-score": Code(
            INVALID_ROW,
            "A detection has no score, though others have. If none has, all rank as equals, "
            "unless the inputs seem swapped.",
            "Export scores. Give the ground truth first.",
        ),
        "missing-bbox": Code(
            INVALID_ROW,
            "A row has no box.",
            "Add boxes, or pass the `--iou-type` that the file holds.",
        ),
        "missing-area": Code(
            INVALID_ROW, "An object has no area, and none could be derived.", "Add the area."
        ),
        "missing-field": Code(
            INVALID_ROW,
            "A record lacks a field that it needs. `--drop-invalid` applies where its image or "
            "class is null or empty.",
            "Add the field that the message names.",
        ),
        "negative-size": Code(
            INVALID_ROW,
            "An object's width or height is below zero.",
            "Put its corners in order, or pass `--gt-box-format`.",
        ),
        "unknown-image": Code(
            INVALID_ROW,
            "A row is on an image that the ground truth does not list.",
            "Check that both sides are of one split and name images alike.",
        ),
    },
    "Other errors": {
        "no-annotations": Code(
            ERROR,
            "The ground truth has no objects. For arrays, which may be a batch of background "
            "images, this is a warning and every score is undefined.",
            "Use the labelled split.",
        ),
        "duplicate-image": Code(ERROR, "Two different images share an id.", "Give each its own."),
        "duplicate-class": Code(ERROR, "Two different classes share an id.", "Give each its own."),
        "unknown-image-size": Code(
            ERROR,
            "Normalised boxes need sizes in pixels, and none are known. It is a warning where a "
            "benchmark would clip to them.",
            "Pass `--images` or `--image-sizes`.",
        ),
        "too-many-detections": Code(
            ERROR, "A sample of nuScenes has more than 500 boxes.", "Keep those that score highest."
        ),
        "not-for-benchmark": Code(
            ERROR,
            "The task does not apply to a [benchmark](benchmarks.md) with a scorer of its own, or"
            " an older saved result holds only the rows that its benchmark kept.",
            "Use `eval` or another protocol, or save the result again.",
        ),
        "too-many-pairs": Code(
            ERROR,
            "More detections and objects overlap than the matcher's limit allows.",
            "Lower `--max-dets`, or raise the lowest `--iou`.",
        ),
        "output-exists": Code(
            ERROR,
            "An output would replace an input, or a file that is no earlier output of its kind.",
            "Choose another name, or pass `--overwrite`. An input is never replaced.",
        ),
        "missing-extra": Code(
            ERROR, "An optional dependency is not installed.", "Run the command in the message."
        ),
        "invalid-input": Code(
            ERROR, "Any other refusal.", "The message gives the place and the cause."
        ),
    },
    "Masks, keypoints and polygons": {
        "missing-shape": Code(
            INVALID_ROW,
            "Rows lack the geometry that is scored.",
            "Pass the `--iou-type` that the file holds.",
        ),
        "invalid-mask": Code(
            INVALID_ROW, "A mask is neither a binary array nor a sound RLE.", "Encode it again."
        ),
        "mask-size": Code(
            INVALID_ROW,
            "A mask's size is not its image's, or is past the limit.",
            "Resize masks to the original image.",
        ),
        "invalid-polygon": Code(
            INVALID_ROW,
            "An outline has a coordinate that is not finite, or is past the limit.",
            "Mend the outline.",
        ),
        "keypoint-count": Code(
            INVALID_ROW,
            "Rows, or the two sides, differ in their number of keypoints.",
            "Use one skeleton throughout.",
        ),
        "box-from-shape": Code(
            WARNING,
            "Rows have no box, so the box round each shape was scored.",
            "Pass `--iou-type` to score the shapes.",
        ),
        "shape-from-box": Code(
            REFUSAL,
            "Rows have no outline, so their box stands in. It is refused if no detection has one.",
            "Export the outlines, or pass `--iou-type bbox`.",
        ),
        "area-from-box": Code(
            WARNING,
            "Under the protocol that was named, objects without an `area` are scaled by their "
            "whole box.",
            "Give the areas, or pass `--rule keypoint_scale=box`.",
        ),
        "polygon-repaired": Code(
            WARNING,
            "An outline crosses itself, and was taken as all that it encloses.",
            "Put its corners in order.",
        ),
        "oriented-as-masks": Code(
            REFUSAL,
            "Detections with an `rbox` would be compared as masks.",
            "Pass `--iou-type obb`.",
        ),
    },
    "Errors in reading a file": {
        "malformed-json": Code(
            ERROR,
            "The file is not valid JSON, or is cut off.",
            "Mend it at the line given, or write it again.",
        ),
        "too-deep": Code(
            ERROR, "Brackets nest past the limit.", "Check that it is the right file."
        ),
        "too-large": Code(
            ERROR,
            "A text file, a folder of them, or a packed file is past the size limit.",
            "Use CSV or Parquet, or unpack it.",
        ),
        "empty-file": Code(ERROR, "A table has no header row.", "Check that it is the right file."),
        "missing-column": Code(
            ERROR, "A table lacks a column that is needed.", "Name it in the header row."
        ),
        "ragged-row": Code(
            ERROR,
            "A row has another number of cells than the header.",
            "Quote values that hold the separator.",
        ),
        "not-a-number": Code(ERROR, "A cell that should hold a number does not.", "Mend the cell."),
        "ambiguous-number": Code(
            ERROR,
            "A comma may mark decimals or thousands.",
            "Write a decimal point and no other mark.",
        ),
        "not-a-flag": Code(
            ERROR, "A flag is neither a number nor a word for yes or no.", "Write 1 or 0."
        ),
        "unknown-format": Code(
            ERROR,
            "The file is of no format that deteval reads.",
            "Pass the nearest format, which the message names, or save it as CSV.",
        ),
        "unknown-version": Code(
            ERROR,
            "A Parquet file, a saved result or a pickled `Evaluator` was written by a later "
            "deteval.",
            "Upgrade.",
        ),
        "damaged-result": Code(
            ERROR,
            "A saved result is cut short, or its parts do not fit each other.",
            "Copy it again, or score the files anew.",
        ),
        "unknown-split": Code(
            ERROR,
            "The data set has no split of the name given to `--split` or `--against`.",
            "Use one that the message lists.",
        ),
        "malformed-xml": Code(
            ERROR, "The file is not well-formed XML.", "Mend it at the place given."
        ),
        "xml-entity": Code(
            ERROR,
            "An XML file declares an entity, which could expand without limit.",
            "Remove the DOCTYPE.",
        ),
        "malformed-yaml": Code(ERROR, "The file is not valid YAML.", "Mend it at the place given."),
        "malformed-parquet": Code(ERROR, "The file cannot be read as Parquet.", "Write it again."),
        "malformed-row": Code(
            ERROR, "A line or an object does not have the form of its format.", "Mend it."
        ),
        "not-detections": Code(
            ERROR,
            "A YAML file is not a YOLO data set, or was given as the detections.",
            "Give it first, with `names` and `val`.",
        ),
        "no-label-files": Code(
            ERROR,
            "A folder holds no label files. For an empty folder of detections, this is a warning.",
            "Give the folder that holds them, or the `data.yaml`.",
        ),
        "no-images": Code(
            ERROR, "The `--images` folder, or a list of images, holds none.", "Check the path."
        ),
        "no-names": Code(
            ERROR,
            "Class names are needed, and none were found.",
            "Pass `--gt-names` or `--dt-names`.",
        ),
        "no-shared-images": Code(
            ERROR,
            "A file of image labels has none of the ground truth's images.",
            "Use that of the same split.",
        ),
        "invalid-image-size": Code(
            ERROR, "An image has no size above 0, or two sizes.", "Mend the row of `--image-sizes`."
        ),
        "ambiguous-layout": Code(
            ERROR,
            "The numbers of a row can be read in several ways, and the other input does not "
            "settle it.",
            "Pass the flag that the message names.",
        ),
        "ambiguous-image": Code(
            ERROR,
            "A name may stand for either of two images.",
            "Give images distinct names, the same on both sides.",
        ),
        "ambiguous-points": Code(
            ERROR,
            "A keypoint may belong to several boxes, or an object has it twice.",
            "Group each object's points with its box.",
        ),
        "ambiguous-classes": Code(
            ERROR, "Classes may be numbered from 0 or from 1.", "Pass `--dt-class-offset`."
        ),
        "invalid-hierarchy": Code(
            ERROR,
            "The class hierarchy is not in Open Images' form, or has none of the ground truth's "
            "classes.",
            "Give each entry a `LabelName`, and use the same labels in both.",
        ),
        "file": Code(
            ERROR,
            "A file is not there, or cannot be read or written.",
            "The message gives the system's reason.",
        ),
        "encoding": Code(ERROR, "A file is not UTF-8 text.", "Save it as UTF-8, or unpack it."),
    },
    "Warnings in reading, joining and converting": {
        "assumed-layout": Code(
            REFUSAL,
            "Boxes may be `xywh` or `cxcywh`, or the score may stand second or last. Scoring "
            "refuses only if the readings give different scores.",
            "Pass the flag that the message names.",
        ),
        "mixed-coordinates": Code(
            REFUSAL,
            "Some images' rows are in another unit or box format than the others.",
            "Convert them. Where the message offers it, `--drop-invalid` leaves them out.",
        ),
        "no-scores": Code(
            WARNING,
            "Detections have no scores, or only track ids, so [all rank as "
            "equals](language-models.md#without-scores).",
            "Save the scores too (in Ultralytics, `save_conf=True`).",
        ),
        "unread-files": Code(
            REFUSAL,
            "Files in or below a folder of labels were not read. It is a warning unless the other"
            " input has boxes on their images.",
            "Unpack or convert them, or pass `--drop-invalid`.",
        ),
        "empty-files": Code(
            REFUSAL,
            "XML or JSON files have no content.",
            "Write them again, delete them, or pass `--drop-invalid`.",
        ),
        "copied-files": Code(
            REFUSAL,
            "A file such as `a (1).xml` repeats another.",
            "Remove it, or pass `--drop-invalid`.",
        ),
        "unread-rotation": Code(
            REFUSAL,
            "Rows have a `rotation`, `angle` or `theta` other than 0, which scoring would pass "
            "over.",
            "Export polygons for `--iou-type obb`, or the boxes round them.",
        ),
        "no-classes": Code(
            REFUSAL,
            "A table has no class column, but an unused one. It is a warning unless that seems to"
            " hold classes.",
            "Call it `class`, or pass `--rule class_agnostic=true`.",
        ),
        "names-header": Code(
            WARNING,
            "The first line of a list of names may be a header. The message says how it was read.",
            "Remove the header, or number the lines.",
        ),
        "size-mismatch": Code(
            WARNING,
            "An image has two sizes, and the message says which was used. For label maps, it is "
            "an error.",
            "See [which is used](formats.md#sizes).",
        ),
        "wrong-count": Code(
            WARNING,
            "A file of WIDER FACE states another number of faces than it has.",
            "Write it again, if it was cut off.",
        ),
        "missing-results": Code(
            REFUSAL,
            "A benchmark's results have no entry for some images, or a sequence has no tracker "
            "output.",
            "Add empty ones, or choose with `--image-list` or `--sequences`.",
        ),
        "unread-lines": Code(
            WARNING,
            "Lines that hold no box went unread, or rows of MOT that have another class than 1.",
            "Mend or remove them, or name the classes.",
        ),
        "several-annotations": Code(
            WARNING,
            "Label Studio tasks have several annotations, and the latest was read.",
            "Mark one as the ground truth.",
        ),
        "keypoint-order": Code(
            WARNING,
            "Nothing says in which order named keypoints go, and they were not all drawn in one.",
            "Number their labels.",
        ),
        "unread-shapes": Code(
            WARNING, "Shapes of a kind that cannot be scored went unread.", "Redraw or remove them."
        ),
        "ambiguous-join": Code(
            REFUSAL,
            "The results' image ids are the ids of some images and the file names of others.",
            "Pass `--dt-format ultralytics` (names) or `--dt-format coco` (ids). In a table, call"
            " a column of names `file_name`.",
            is_misreading=True,
        ),
        "image-names-differ": Code(
            WARNING,
            "The sides share no file name, so images were joined by id.",
            "Check that they are the same images.",
        ),
        "few-shared-images": Code(
            REFUSAL,
            "Many images have detections but no ground truth, or the detections are of another "
            "split.",
            "Say which images count, with `--split`, `--image-list` or `--images`.",
        ),
        "class-names-differ": Code(
            REFUSAL,
            "A record's `category_name` is that of another id. It is a warning where sides that "
            "share no name were joined by id.",
            "Pass `--dt-names`, or `--dt-class-offset 0`.",
        ),
        "no-shared-classes": Code(
            REFUSAL,
            "The sides share no class, so nothing can match.",
            "Pass `--class-map`, `--dt-names` or `--dt-class-offset`. For `classify`, check "
            "`--label-column`.",
        ),
        "unused-option": Code(
            REFUSAL,
            "A box format was given for boxes that had been converted from another one already, "
            "or `--class-map` names a class that neither side has.",
            "Check the class's name. Give a box format where the boxes are first read: to "
            "`from_arrays` or `deteval.read`.",
            in_loop="raises",
        ),
        "not-converted": Code(
            WARNING,
            "The target format cannot hold part of the input.",
            "Keep the original, or choose another format.",
        ),
    },
    "Answers of language models": {
        "ambiguous-model": Code(
            ERROR,
            "The answers may be those of either of two models, whose scales differ.",
            "Pass `--dt-format`.",
        ),
        "unreadable-answers": Code(
            WARNING,
            "Answers are not in the model's syntax, and count as finding nothing.",
            "Read them: they may be refusals, or say that there is nothing.",
        ),
        "cut-off-answers": Code(
            WARNING,
            "Answers stop in the middle, so only their complete boxes count.",
            "Allow more tokens.",
        ),
        "unreadable-boxes": Code(
            WARNING,
            "Items lack a label or four numbers, and were left out.",
            "Show the syntax in the prompt.",
        ),
        "unknown-labels": Code(
            WARNING,
            "Labels are none of the ground truth's classes. Their boxes are false positives.",
            "Name the classes in the prompt.",
        ),
        "assumed-input-size": Code(
            WARNING,
            "Images are so large that Qwen2.5-VL's limit on pixels matters, and none was given.",
            "Give each record its `max_pixels`.",
        ),
    },
    "Warnings that a side was misread": {
        "box-format": Code(
            REFUSAL,
            "One side's boxes fit better in another layout: corners, centres, y before x, or "
            "width and height swapped.",
            "Pass `--dt-box-format` or `--gt-box-format`; for arrays, `box_format` or "
            "`target_box_format`.",
            in_loop="undefined",
            is_misreading=True,
        ),
        "normalised-boxes": Code(
            REFUSAL,
            "One side is in fractions, percent or thousandths of the image, or of a padded image,"
            " and was taken for pixels.",
            "Pass `--dt-coordinates` or `--gt-coordinates`, with `--images` or `--image-sizes` if"
            " need be. For Hugging Face's labels, pass `compute_metrics(image_processor)`.",
            in_loop="undefined",
            is_misreading=True,
        ),
        "resized-boxes": Code(
            REFUSAL,
            "The detections fit better under a scale or an offset: they are at the network's "
            "input size, in a letterbox or a crop, or were scaled with the image's sides swapped.",
            "Scale them back, or pass [`--dt-input-size` and `--dt-resize`](formats.md#sizes).",
            is_misreading=True,
        ),
        "mirrored-boxes": Code(
            REFUSAL,
            "They fit better when flipped sideways or upside down.",
            "Undo the flip, or count y from the top.",
            is_misreading=True,
        ),
        "image-offset": Code(
            REFUSAL,
            "They fit the images or frames up to five places away, or those of a list that was "
            "sorted as text.",
            "Mend the ids, or pass `--dt-image-offset`.",
            is_misreading=True,
        ),
        "class-offset": Code(
            REFUSAL,
            "The detections' class ids fit far better when shifted by a constant.",
            "Pass `--dt-class-offset`. If you passed one already, add the two.",
            in_loop="undefined",
            is_misreading=True,
        ),
        "class-mapping": Code(
            REFUSAL,
            "The predictions' classes are named or numbered differently from the ground truth's.",
            "Pass the flags in the message.",
            is_misreading=True,
        ),
        "reversed-scores": Code(
            REFUSAL,
            "The lower a score, the better its box fits.",
            "Give scores that rise with confidence.",
        ),
        "few-matches": Code(
            WARNING,
            "No other reading helps, and of 30 or more confident detections no more are near an "
            "object than chance gives.",
            "Check the split. An untrained model gets it too.",
        ),
    },
    "Warnings about the detections": {
        "unknown-class": Code(
            WARNING,
            "Rows of either side have a class that the ground truth's list lacks, and went "
            "unscored. As an error: `--classes` names a class that there is not. Without such a "
            "list, or with classes pooled, any class is accepted.",
            "Pass `--dt-class-offset` or `--dt-names`, or add the class.",
            is_misreading=True,
        ),
        "duplicate-detection": Code(
            REFUSAL,
            "Detections repeat exactly. It is refused if all of an image's do.",
            "Pass `--drop-invalid`. Look for a distributed sampler that pads its last batch.",
            is_per_image=True,
        ),
        "copied-labels": Code(
            REFUSAL,
            "Detections are exactly the objects of the ground truth and share one score, beside "
            "real detections.",
            "Export the detections alone (in Ultralytics, without `save_hybrid`).",
        ),
        "few-images": Code(
            REFUSAL,
            "Many images have no detections. It is refused if they or the others are one stretch,"
            " recur every n images, or are a small split.",
            "Finish the run, or pass `--image-list`.",
        ),
        "equal-scores": Code(
            WARNING,
            "Five or more detections all have one score, so their order in the input decides AP.",
            "Export confidences.",
        ),
        "scores-cut-off": Code(
            WARNING,
            "Objects were missed, and no score is below 0.55; or none is below 0.45, with fewer "
            "than three detections for four objects.",
            "Export with a threshold near 0.001.",
        ),
        "negative-detection-size": Code(
            WARNING,
            "A detection's width or height is below zero, so it matches nothing.",
            "Put its corners in order, or pass `--dt-box-format`.",
            is_per_image=True,
        ),
        "cap-limits-recall": Code(
            WARNING,
            "Images have more objects than the protocol admits detections. `eval` also prints the"
            " score without that limit.",
            "Raise `--max-dets`. Scores under different limits are not comparable.",
            is_per_image=True,
        ),
    },
    "Warnings about the ground truth": {
        "duplicate-object": Code(
            WARNING,
            "One in 200 objects or more repeat another exactly. Each copy counts, unless the "
            "protocol drops it.",
            "Remove them.",
            is_per_image=True,
        ),
        "padding-rows": Code(
            WARNING,
            "Objects have a box of zeros or of -1, or the unlisted class -1; or such detections "
            "repeat.",
            "Remove the rows that only fill a batch.",
            is_per_image=True,
        ),
        "placeholder-area": Code(
            REFUSAL,
            "Areas do not fit their boxes. If nearly all are so, the scores by size are "
            "undefined; only poses, which they scale, are refused.",
            "Correct or remove the areas. For poses, pass `--rule keypoint_scale=box`.",
            is_per_image=True,
        ),
        "duplicate-annotation-id": Code(
            WARNING,
            "Annotations share an id. Each is scored as its own object, where pycocotools loses "
            "some; `compat` refuses if that is over 1%.",
            "Give each its own id.",
        ),
        "similar-labels": Code(
            WARNING,
            "A list of classes keeps apart names that differ only in letter case, Unicode form or"
            " a full stop.",
            "Merge them with `--class-map`.",
        ),
        "ignore-flag": Code(
            WARNING,
            "Objects are marked `ignore`, which COCO JSON and the protocol that was named do not "
            "honour.",
            "Mark them `iscrowd`, or pass `--rule ignore_flagged=true`.",
            is_per_image=True,
        ),
        "crowd-flag": Code(
            WARNING,
            "Objects are marked `iscrowd`, which the protocol does not honour.",
            "Use `--protocol coco`, or remove them.",
            is_per_image=True,
        ),
        "no-negative-labels": Code(
            REFUSAL,
            "The protocol scores only verified classes, but no image lists absent ones, so false "
            "positives on absent classes go uncounted.",
            "Pass `--image-labels`, or use `--protocol coco`.",
            in_loop="raises",
        ),
        "model-as-truth": Code(
            REFUSAL,
            "The ground truth has scores, many of them below 0.1, so it is the output of a model.",
            "Give the ground truth first. To compare two outputs, use `deteval diff`.",
        ),
        "zero-size-object": Code(
            WARNING,
            "More than one object in 200 has no width or no height, so nothing can match it.",
            "Give them a size, or remove them.",
            is_per_image=True,
        ),
    },
    "Comparing models, and the report": {
        "not-comparable": Code(
            ERROR, "Results differ in their ground truth, classes or protocol.", "Score both alike."
        ),
        "few-images-to-resample": Code(
            WARNING,
            "The objects lie on fewer than 30 images, so intervals tend to be too narrow.",
            "Score more images.",
        ),
        "few-resamples": Code(
            WARNING,
            "With fewer than 100 resamples, an interval depends much on the seed.",
            "Pass `--resamples 1000`.",
        ),
        "picture-unusable": Code(
            WARNING,
            "An image has no picture, an unreadable one, or one of another shape than was "
            "annotated. `audit --against` then cannot check it.",
            "Check the folder given with `--images`.",
        ),
        "few-groups": Code(
            WARNING,
            "The objects lie in fewer than 5 independent groups, or mostly in one or two, so "
            "there is no interval or bound.",
            "Score more groups, or more or longer videos.",
        ),
        "unknown-group": Code(
            ERROR,
            "No image has the field of `--group-by`.",
            "Name one of the fields that the message lists, or pass `--group-by none`.",
        ),
    },
    "Diagnosis and thresholds": {
        "attributes-lost": Code(
            REFUSAL,
            "An input has changed or is gone since it was scored, so its attributes cannot be "
            "saved. For a table, it is a warning.",
            "Save before the file changes, or pass `attributes=False`.",
        ),
        "unknown-slice": Code(
            ERROR,
            "No field, attribute or column has the name given to `--slice-by`, or edges were "
            "given for text.",
            "Use one that the message lists, or pass `--slices`.",
        ),
        "too-many-slices": Code(
            ERROR,
            "A field or column has more than 1,000 different values.",
            "Group the values in a CSV file.",
        ),
        "slice-images": Code(
            ERROR,
            "The table of slices names none of the ground truth's images.",
            "Give their ids or file names.",
        ),
        "unknown-slice-images": Code(
            WARNING,
            "The table of slices names some images that the ground truth lacks.",
            "Check their spelling; they are in no slice.",
        ),
    },
    "Tuning": {
        "goal-out-of-reach": Code(
            WARNING,
            "No cut gives the precision or recall that was asked for, in some classes or in all "
            "together.",
            "Lower the goal, or accept the cut that the message names.",
        ),
        "bad-settings": Code(
            ERROR,
            "A file of settings has a wrong or missing field.",
            "Mend the field that is named, or tune again.",
        ),
        "untuned-class": Code(
            WARNING,
            "Detections have a class that the settings lack. It is an error if all have.",
            "Tune on this detector's output.",
        ),
    },
    "Classification": {
        "length-mismatch": Code(
            ERROR, "Labels and outputs differ in length.", "Give one of each a sample."
        ),
        "unknown-label": Code(
            ERROR, "A label is not among the classes.", "List it, or mend its spelling."
        ),
        "nan-score": Code(ERROR, "A score is NaN.", "Mend or drop the sample."),
        "positive-class": Code(
            REFUSAL,
            "Nothing says which of two classes a score column or a curve belongs to.",
            "Pass `--positive`.",
        ),
        "score-columns": Code(
            REFUSAL,
            "Columns that no label names were read as classes' scores, and their values "
            "contradict that.",
            "List the classes with `--classes`, or choose one model's column with "
            "`--score-column`.",
        ),
        "score-range": Code(
            WARNING,
            "Scores are neither probabilities nor logits, so what needs a threshold is undefined.",
            "Pass `--threshold`.",
        ),
        "majority-baseline": Code(
            WARNING,
            "Accuracy is no better than always answering the commonest class.",
            "Check that labels and outputs line up.",
        ),
    },
    "Panoptic and semantic segmentation": {
        "bad-image": Code(
            ERROR,
            "A file is no sound PNG, or an array does not hold a whole number for each pixel.",
            "Save it again; take the argmax of scores.",
        ),
        "colour-image": Code(
            ERROR,
            "A label map has colours, and the two sides do not use the same few.",
            "Save each pixel's class number, in a grey or palette PNG.",
        ),
        "missing-partner": Code(
            ERROR, "An image has no prediction.", "Give every image one, under the same name."
        ),
        "label-out-of-range": Code(
            ERROR,
            "A pixel's label is no class.",
            "Check `--names`, `--ignore` and `--reduce-zero-label`.",
        ),
        "no-class-predicted": Code(
            WARNING,
            "An ignored label, or in a loop one out of range, is predicted for pixels that count.",
            "Predict a class everywhere.",
        ),
        "binary-masks": Code(
            REFUSAL,
            "A side has grey levels, as probabilities or blurred masks do, which would be scored "
            "as classes.",
            "Pass `--threshold 128`, or `--ignore 255`.",
            in_loop="undefined",
        ),
        "label-offset": Code(
            REFUSAL,
            "Labels and predictions are numbered differently: one lower or higher, or as 0/1 and "
            "-1/1.",
            "Pass `--reduce-zero-label` or `--classes`, or renumber the predictions.",
            in_loop="undefined",
        ),
        "unlisted-segment": Code(
            ERROR,
            "A segment is in a PNG and not in its JSON, or the reverse. For the ground truth, it "
            "is a warning.",
            "Write both from the same ids.",
        ),
        "area-differs": Code(
            WARNING,
            "A true segment's stated area is not its count of pixels, which was used.",
            "Mend the area, if you compare with panopticapi.",
        ),
    },
    "Model cost": {
        "input-shape": Code(
            ERROR,
            "The model does not run on the inputs given.",
            "Check `--input-shape` and `--input-dtype`.",
        ),
        "macs-incomplete": Code(
            WARNING, "Some operations have no count.", "Read MACs and FLOPs as a lower bound."
        ),
        "shapes-unknown": Code(
            WARNING,
            "Some nodes' results have no known size.",
            "Read the memory access cost as a lower bound.",
        ),
        "parameters-hidden": Code(
            WARNING, "Frozen TorchScript hides its parameters.", "Count them before freezing."
        ),
        "not-timed": Code(
            WARNING,
            "Onnxruntime cannot run the model, so it was only counted.",
            "See the cause in the message.",
        ),
        "several-columns": Code(
            WARNING,
            "Several columns of a table, or fields of an answer's record, could serve, and the "
            "first was used.",
            "Choose one as the message says.",
        ),
        "unit-assumed": Code(
            WARNING,
            "A cost has no unit, and the customary one was assumed.",
            "Put the unit in the column's name.",
        ),
        "missing-figure": Code(
            WARNING,
            "A model lacks a figure, or has only a lower bound, and is left out where that counts.",
            "Fill in the cell.",
        ),
        "mixed-protocols": Code(
            WARNING,
            "Models were scored under different rules or on different data.",
            "Score all alike.",
        ),
        "mixed-timings": Code(
            WARNING,
            "Models were timed on different hardware, threads or batch sizes.",
            "Time all alike.",
        ),
        "pickle": Code(
            ERROR,
            "The file is a pickled checkpoint, which could run code, and is not loaded.",
            "Export it to ONNX, or name a factory that builds the model.",
        ),
    },
    "Running a model": {
        "model-failed": Code(
            ERROR,
            "A model could not be loaded, raised an error, or did not give one entry for each "
            "picture.",
            "See the cause in the message. Run an unusual model through `file.py:factory`.",
        ),
        "unreadable-picture": Code(
            ERROR,
            "A picture or a video cannot be decoded.",
            "Replace or remove it, and repeat the command, which goes on.",
        ),
    },
    "Tracking": {
        "no-tracks": Code(
            ERROR,
            "An input has boxes, but no track ids.",
            "Give a tracker's output, or name the column `track_id`.",
        ),
        "duplicate-track": Code(
            ERROR,
            "One id is in a frame twice.",
            "Write each run and each video to a file of its own.",
        ),
    },
    "In a training loop": {
        "mixed-image-ids": Code(
            ERROR,
            "Some images have an `image_id` and others have none.",
            "Give every image one, or none.",
        ),
        "protocol-mismatch": Code(
            ERROR, "Evaluators with different protocols were merged.", "Build them alike."
        ),
        "missing-images": Code(
            REFUSAL,
            "Some images of `expected_images` or `truth` never arrived.",
            "Look for `drop_last=True`. For part of an epoch, pass `compute(partial=True)`.",
            in_loop="raises",
        ),
        "one-rank": Code(
            REFUSAL,
            "In a distributed run, `compute()` was not told whether to gather the ranks.",
            "Pass `gather=True` on every rank, or `gather=False` if that was meant.",
            in_loop="raises",
        ),
        "extra-images": Code(
            REFUSAL,
            "More images arrived than the expected number.",
            "Give ids, so that padding counts once.",
            in_loop="raises",
        ),
        "image-id-reused": Code(
            REFUSAL,
            "An id came again with other targets, or an epoch's images came again with other "
            "predictions.",
            "Use ids that are unique in the data set. Call `reset()` between epochs.",
            in_loop="raises",
        ),
        "labels-cut": Code(
            REFUSAL,
            "Hugging Face's `Trainer` has truncated the labels of a short last batch.",
            "Call `keep_labels_whole(trainer)`.",
            in_loop="raises",
        ),
        "sigmoid-logits": Code(
            WARNING,
            "Without an image processor, outputs were read as a softmax but look like those of a "
            "sigmoid, so the scores are undefined.",
            "Pass `compute_metrics(image_processor)`.",
        ),
    },
    "Warnings of `deteval.compat`": {
        "annotation-id-zero": Code(
            WARNING,
            "The annotation with id 0 was found, and counts as missed.",
            "Number annotations from 1.",
        ),
        "detection-id-zero": Code(
            WARNING,
            "A detection with an id below 1 matched an object, which can then be found again.",
            "Number detections from 1, or use `loadRes`.",
        ),
        "headline-cap-missing": Code(
            WARNING,
            "`maxDets` lacks 100 (for keypoints, 20), so `stats[0]` is -1.",
            'Include it, or read `eval["precision"]`.',
        ),
        "unsorted-recalls": Code(
            WARNING, "`recThrs` does not ascend, so some precisions are 0.", "Sort it."
        ),
    },
    "On a cluster": {
        "no-scheduler": Code(
            ERROR,
            "The Dask scheduler cannot be joined or started.",
            'Check its address. In a script, start a local one under `if __name__ == "__main__"`.',
        ),
        "not-distributed": Code(
            ERROR, "An option needs one process.", "Leave out the option, or `--scheduler`."
        ),
        "workers-lost": Code(
            ERROR,
            "Workers kept dying on one task, as a rule for want of memory.",
            "Give each more, or write smaller row groups.",
        ),
    },
}
CODES = {name: code for section in SECTIONS.values() for name, code in section.items()}
