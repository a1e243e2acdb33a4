"""Input as it was downloaded: gzip files, zip files, and the folders of an export."""

import gzip
import io
import json
import os
import re
import threading
import zipfile

import pytest
from PIL import Image
from support.inputs import NEEDS_POSIX, codes

import deteval
from deteval import InputError
from deteval._utils import archives

FOUND = "image,class,score,x1,y1,x2,y2\na,cat,0.9,25,25,75,50\n"
COCO = {
    "images": [{"id": 0, "file_name": "a.jpg", "width": 100, "height": 100}],
    "categories": [{"id": 1, "name": "cat"}],
    "annotations": [{"id": 1, "image_id": 0, "category_id": 1, "bbox": [25, 25, 50, 25]}],
}
YOLO = "0 0.5 0.375 0.5 0.25\n"


def zipped(members):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            if name.endswith(".jpg"):
                Image.new("L", content).save(picture := io.BytesIO(), "JPEG")
                archive.writestr(name, picture.getvalue())
            else:
                archive.writestr(
                    name, content if isinstance(content, str | bytes) else json.dumps(content)
                )
    return packed.getvalue()


EXPORTS = {
    "roboflow-yolo": {
        "README.roboflow.txt": "Exported on 12 May 2025",
        "data.yaml": "train: ../train/images\nval: ../valid/images\nnames: ['cat']\n",
        "train/labels/b.txt": YOLO,
        "valid/images/a_jpg.rf.0123456789abcdef0123456789abcdef.jpg": (100, 100),
        "valid/labels/a_jpg.rf.0123456789abcdef0123456789abcdef.txt": YOLO,
    },
    "roboflow-coco": {
        "README.dataset.txt": "A data set",
        "train/_annotations.coco.json": COCO | {"annotations": []},
        "valid/_annotations.coco.json": COCO,
        "valid/a.jpg": (100, 100),
    },
    "label-studio-yolo": {
        "classes.txt": "cat\n",
        "notes.json": {"categories": [{"id": 0, "name": "cat"}]},
        "images/0a1b2c3d-a.jpg": (100, 100),
        "labels/0a1b2c3d-a.txt": YOLO,
    },
    "cvat-coco": {"annotations/instances_default.json": COCO, "images/default/a.jpg": (100, 100)},
    "cvat-ultralytics": {
        "data.yaml": "names: {0: cat}\npath: .\ntrain: train.txt\n",
        "train.txt": "data/images/train/a.jpg\n",
        "images/train/a.jpg": (100, 100),
        "labels/train/a.txt": YOLO,
    },
    "supervisely": {
        "project/meta.json": {"classes": []},
        "project/ds0/img/a.jpg": (100, 100),
        "project/ds0/ann/a.jpg.json": {
            "size": {"width": 100, "height": 100},
            "objects": [{"classTitle": "cat", "points": {"exterior": [[25, 25], [74, 49]]}}],
        },
    },
    "windows": {"set\\gt.json": COCO},
}


@pytest.mark.parametrize("tool", EXPORTS)
def test_an_export_as_it_was_downloaded(files, tool):
    files({"export.zip": zipped(EXPORTS[tool]), "dt.csv": FOUND})
    assert deteval.evaluate("export.zip", "dt.csv", strict=True).mmap == pytest.approx(1)


def test_a_path_into_a_zip_file_chooses_the_split(files):
    files(
        {
            "e.zip": zipped({f"{split}/gt.json": COCO for split in ("train", "test")}),
            "dt.csv": FOUND,
        }
    )
    with pytest.raises(InputError, match=r"\['test', 'train'\].*e.zip[/\\]test"):
        deteval.evaluate("e.zip", "dt.csv")
    for path in ("e.zip/test", "e.zip/test/gt.json"):
        assert deteval.evaluate(path, "dt.csv").mmap == pytest.approx(1)
    with pytest.raises(InputError, match="holds no file 'val'"):
        deteval.evaluate("e.zip/val", "dt.csv")


def test_a_zip_file_that_was_replaced_is_read_anew(files):
    for count in (1, 3):
        files({"e.zip": zipped({"a.txt": YOLO * count})})
        assert len(deteval.read("e.zip")) == count


def test_no_output_replaces_the_zip_file_that_is_read(files, cli):
    files({"e.zip": (packed := zipped({"gt.json": COCO}))})
    assert "is an input" in cli("convert", "e.zip/gt.json", "e.zip", "--to", "coco").err
    with pytest.raises(InputError, match="is an input"):
        deteval.write(deteval.read("e.zip"), "e.zip", "coco")
    with open("e.zip", "rb") as file:
        assert file.read() == packed


@NEEDS_POSIX
def test_gzip_in_a_folder_in_a_pipe_and_as_output(files, cli):
    files({"gt/a.txt.gz": gzip.compress(b"cat 25 25 50 25\n"), "dt.csv": FOUND})
    os.mkfifo("pipe")

    def feed():
        with open("pipe", "wb") as pipe:
            pipe.write(gzip.compress(FOUND.encode()))

    threading.Thread(target=feed, daemon=True).start()
    result = deteval.evaluate("gt", "pipe", gt_box_format="xywh")
    assert (result.mmap, codes(result)) == (pytest.approx(1), [])
    assert cli("convert", "dt.csv", "dt.json.gz", "--to", "coco").status == 0
    with gzip.open("dt.json.gz") as file:
        assert json.load(file)["annotations"][0]["bbox"] == [25, 25, 50, 25]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.json.gz", gzip.compress(json.dumps(COCO).encode())[:-20], "Cannot unpack a.json.gz"),
        ("a.zip", zipped({"gt.json": COCO})[:-30], "Cannot unpack a.zip"),
        (
            "a.zip",
            re.sub(rb"(?<=PK\x01\x02....)\0", b"\1", zipped({"gt.json": COCO})),
            "password",
        ),
        ("a.zip", zipped({"a.jpg": (8, 8)}), "holds no label files"),
        (
            "a.tar.gz",
            gzip.compress(b"gt.json".ljust(257, b"\0") + b"ustar\0" + bytes(300)),
            "is a tar archive. Unpack it",
        ),
        ("a.zip", zipped({"a/" * 101 + "b.txt": YOLO}), "100 deep"),
        ("a.xlsx", zipped({"xl/workbook.xml": "<workbook/>"}), "Save its sheet as CSV"),
    ],
    ids=range(7),
)
def test_what_cannot_be_unpacked(files, name, content, cause):
    files({name: content})
    with pytest.raises(InputError, match=cause):
        deteval.read(name)


@pytest.mark.parametrize("name", ["one.zip", "many.zip", "one.gz", "many.gz"])
def test_a_file_that_unpacks_past_the_limit_is_refused(files, monkeypatch, name):
    monkeypatch.setattr(archives, "_ALWAYS_ALLOWED_BYTES", 1 << 20)
    blank = b" " * (1 << 19)
    contents = {
        "one.zip": zipped({"a.txt": blank * 8}),
        "many.zip": zipped({f"{n}.txt": blank for n in range(8)}),
        "one.gz": gzip.compress(blank * 8),
        "many.gz": gzip.compress(blank) * 8,
    }
    files({name: contents[name]})
    with pytest.raises(InputError, match="unpacks to more than the limit"):
        deteval.read(name)
