"""Targets for the readers that are written in Python, and that no other tool duplicates.

Each takes any bytes, and fails unless they are read into something usable or refused with an
InputError.
"""

import tempfile
import warnings
import zipfile
from contextlib import contextmanager, suppress
from pathlib import Path

import deteval
from deteval._utils import parallel
from deteval._utils.files import RESULT_MEMBER
from support.format_samples import PARSED_BY_US, SAMPLES, as_bytes, write_sample

FIXTURES = Path(__file__).parents[2] / "fixtures"
IOU_TYPES = ("bbox", "segm", "keypoints", "obb")
SIZE = {"original_width": 40, "original_height": 20}
BRUSH = list(bytes.fromhex("00000c80391bff0153009fff49804fffc2a1c000"))
TRIANGLE = [[4, 2], [20, 2], [4, 18]]


def cvat(elements):
    return f'<annotations><image name="a" width="40" height="20">{elements}</image></annotations>'


def studio(value):
    return [{"data": {"image": "a.jpg"}, "annotations": [{"result": [SIZE | {"value": value}]}]}]


# The seeds: the format, the IoU type and the content.
WITH_BOXES = [(name, "bbox", SAMPLES[name][2]) for name in PARSED_BY_US]
WITH_SHAPES = [
    ("cvat", "segm", cvat('<mask label="a" rle="1, 4, 1" left="4" top="2" width="3" height="2"/>')),
    ("cvat", "obb", cvat('<box label="a" xtl="4" ytl="2" xbr="9" ybr="8" rotation="30"/>')),
    ("cvat", "keypoints", cvat('<skeleton label="a"><points label="1" points="4,2"/></skeleton>')),
    ("label-studio", "segm", studio({"format": "rle", "rle": BRUSH, "brushlabels": ["a"]})),
    ("label-studio", "segm", studio({"points": TRIANGLE, "polygonlabels": ["a"]})),
    ("labelme", "segm", {"imageWidth": 40, "imageHeight": 20, "shapes": [
        {"label": "a", "points": TRIANGLE},
        {"label": "a", "shape_type": "circle", "points": TRIANGLE[:2]},
    ]}),
    ("supervisely", "segm", {"size": {"width": 40, "height": 20}, "objects": [{
        "classTitle": "a", "geometryType": "polygon",
        "points": {"exterior": TRIANGLE, "interior": [[[5, 4], [8, 4], [5, 8]]]},
    }]}),
    ("yolo-segment", "segm", SAMPLES["yolo-segment"][2]),
    ("yolo-pose", "keypoints", SAMPLES["yolo-pose"][2]),
    ("dota", "obb", SAMPLES["dota"][2]),
]  # fmt: skip


@contextmanager
def read_or_refused():
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder,
        parallel.using(1),
        warnings.catch_warnings(action="ignore", category=deteval.InputWarning),
        suppress(deteval.InputError),
    ):
        yield Path(folder)


def labels(data):
    """The first byte chooses the format, and the second the IoU type and whether it is detected."""
    choice, setting = data[:2].ljust(2, b"\0")
    name = PARSED_BY_US[choice % len(PARSED_BY_US)]
    role = SAMPLES[name][0]
    with read_or_refused() as folder:
        path, _ = write_sample(folder, name, data[2:])
        format = None if setting & 4 else name
        rows = deteval.read(path, format, IOU_TYPES[setting & 3], scored=role == "dt")
        assert rows.boxes.shape == (len(rows), 4)
        assert all(len(column) == len(rows) for column in rows.attributes.values())


def saved_result(data):
    """The first byte chooses a stored sample. The rest takes the place of its JSON."""
    with read_or_refused() as folder:
        with (
            zipfile.ZipFile(stored_result((data or b"\0")[0])) as sample,
            zipfile.ZipFile(folder / "result", "w") as changed,
        ):
            for name in sample.namelist():
                changed.writestr(name, data[1:] if name == RESULT_MEMBER else sample.read(name))
        assert "mmAP" in deteval.load(folder / "result").to_dict()


def stored_result(choice):
    return FIXTURES / "stored" / f"{IOU_TYPES[choice & 3]}-1.deteval"


def settings(data):
    found = deteval.Detections.from_arrays([1] * 3, [1, 1, 2], [[0, 0, 9, 9]] * 3, [0.9, 0.5, 0.1])
    with read_or_refused() as folder:
        (folder / "settings.json").write_bytes(data)
        assert len(deteval.apply(folder / "settings.json", found)) <= len(found)


TARGETS = {"labels": labels, "saved": saved_result, "settings": settings}
SEEDS = {
    "labels": [
        bytes([PARSED_BY_US.index(name), IOU_TYPES.index(iou_type) | detected]) + as_bytes(content)
        for name, iou_type, content in WITH_BOXES + WITH_SHAPES
        for detected in (0, 4)
    ],
    "saved": [
        bytes([choice]) + zipfile.Path(stored_result(choice), RESULT_MEMBER).read_bytes()
        for choice in range(4)
    ],
    "settings": [(FIXTURES / "stored" / "settings-1.json").read_bytes()],
}
