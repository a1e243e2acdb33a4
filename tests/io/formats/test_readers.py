"""Each reader, on the scene in fixtures/formats and on files that go wrong."""

import json
import re
import shutil
from itertools import product

import numpy as np
import pytest
from PIL import Image
from support.inputs import load

import deteval
from deteval import InputError
from deteval._io.sidecars.class_names import read_names

pytestmark = pytest.mark.filterwarnings("ignore::deteval.InputWarning")

# Three cats, found by the first and third detection: precision 1 up to recall 1/3, which is 34
# grid points, then 2/3 for 33 more. The traffic light is found with an IoU of 0.65.
AP50 = ((34 + 33 * 2 / 3) / 101 + 1) / 2
TRUTHS = ["voc", "yolo_gt", "labelme", "cvat.xml", "gt.csv"]
DETECTIONS = ["yolo_dt", "text_dt", "dt.csv"]
NUMBER = r"(\d)\.(\d)"
VARIANTS = {
    "plain": lambda text, _: text,
    "windows": lambda text, _: "\ufeff" + text.replace("\n", "\r\n\r\n"),
    "tabs": lambda text, mark: text.replace(mark, "\t").replace("c\tl", "c l") if mark else text,
    "semicolons": lambda text, mark: (
        re.sub(NUMBER, r"\1,\2", text.replace(mark, ";").replace("c;l", "c l")) if mark else text
    ),
    "title": lambda text, mark: f"Boxes of 3 May\n\n{text}" if mark else text,
    "upper": lambda text, mark: (
        re.sub("^.*", lambda m: m[0].upper(), text) if mark == "," else text
    ),
    "non-ascii": lambda text, _: text.replace("cat", "猫é"),
}


@pytest.fixture
def files(tmp_path):
    def write(contents):
        for name, text in contents.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text if isinstance(text, str) else json.dumps(text))
        return tmp_path

    return write


@pytest.mark.slow
@pytest.mark.parametrize("variant", VARIANTS)
def test_every_pairing_reads_alike_however_it_was_saved(fixtures, tmp_path, variant):
    home = shutil.copytree(fixtures / "formats", tmp_path / "home")
    for path in [each for each in home.rglob("*") if each.is_file()]:
        mark = {".txt": " ", ".csv": ","}.get(path.suffix) if path.stem != "classes" else None
        path.write_bytes(VARIANTS[variant](path.read_text(), mark).encode())
        if variant == "upper" and path.parent != home:
            path.rename(path.with_suffix(path.suffix.upper()))
    for folder in ("voc", "yolo_gt", "yolo_dt", "labelme"):
        (home / folder / ".DS_Store").write_bytes(b"\0\0\0\1Bud1")
        (home / folder / "README.txt").write_text("Exported on 3 May 2024\n")
        shutil.copy(home / "classes.txt", home / folder)
    for gt, dt in product(TRUTHS, DETECTIONS):
        result = deteval.evaluate(
            home / gt, home / dt, image_sizes=home / "sizes.csv", strict=True,
            dt_box_format="xyxy" if dt == "text_dt" else None,
        )  # fmt: skip
        assert result.map_at(0.5) == pytest.approx(AP50), (gt, dt)
        assert result.n_images == 3


BOX = {"gt/a.txt": "0 0.5 0.5 0.2 0.2\n"}
FOUND = {"dt/a.txt": "0 0.5 0.5 0.2 0.2 0.9\n"}
TABLE = "image,class,xmin,ymin,xmax,ymax,score\n"
ENTITIES = '<!DOCTYPE a [<!ENTITY x "y">]><annotation><filename>&x;</filename></annotation>'


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ({"gt/a.txt": "cat 10 10 50 60\n"}, 'gt_box_format="xyxy" or gt_box_format="xywh"'),
        ({"dt/a.txt": "0 90 10 10 50 60\n"}, "dt_score_position="),
        ({"dt/a.txt": "0 0.9 100 10 20 60\n"}, "image_sizes="),
        ({"dt/a.txt": "cat 0.5 0.5 0.2 0.2 0.9\n"}, "dt_"),
        ({"gt/a.txt": "0 0.5 0.5 0.2 0.2\n0 0.5 0.5 0.2\n"}, "a.txt, line 2: found"),
        ({"gt/b.txt": "0 0.5 0.5\n"}, "b.txt, line 1: found"),
        ({"gt/a.txt": "0 0.5 0.5 0.2 0.2\n\n0 0.5 0.5 0.2 x\n"}, "line 3: a coordinate is 'x'"),
        ({"gt/a.txt": "0 0.5 0.5 0.2 0.2 0.9\n"}, "ground truth first"),
        ({"gt/a.txt": "0 .1 .1 .3 .1 .3 .3 .1 .3\n"}, 'gt_format="yolo-segment"'),
        ({"dt/a.txt": "", "dt/b.txt": FOUND["dt/a.txt"]}, "share no image"),
        ({"gt/a.xml": ENTITIES}, "Entities are refused"),
        ({"gt/a.xml": "<annotation><object>"}, "not well-formed"),
        ({"dt/a.txt": "", "dt/all.csv": "", "dt/b.csv": ""}, "2 csv files"),
    ],
)
def test_a_refusal_names_the_cause(files, contents, message):
    home = files(BOX | FOUND | contents)
    with pytest.raises(InputError, match=message):
        deteval.evaluate(home / "gt", home / "dt")


@pytest.mark.parametrize(
    ("contents", "code"),
    [
        ({"dt/a.txt": "0 0.5 0.5 0.2 0.2\n"}, "no-scores"),
        ({"dt/a.txt": "0 0.5 0.5 0.2 0.2 0.3\n"}, "assumed-layout"),
        ({"gt/journal.txt": "Checked on Monday\n"}, "unread-lines"),
        ({f"dt/{name}.txt": "0 0.5 0.5 0.2 0.2 0.8\n" for name in "bc"}, "few-shared-images"),
    ],
)
def test_what_is_doubtful_is_scored_with_a_warning(files, contents, code):
    home = files(BOX | FOUND | contents)
    result = deteval.evaluate(home / "gt", home / "dt", accept="assumed-layout")
    assert (result.mmap, result.warnings[0].code) == (pytest.approx(1), code)


def test_large_boxes_by_size_are_not_taken_for_corners(files):
    rng = np.random.default_rng(0)
    boxes = np.hstack([rng.integers(0, 50, (300, 2)), rng.integers(60, 200, (300, 2))])
    home = files({"gt/a.txt": "".join(f"cat {x} {y} {w} {h}\n" for x, y, w, h in boxes)})
    with pytest.raises(InputError, match="gt_box_format="):
        load(home / "gt", [])


@pytest.mark.parametrize(
    ("text", "format"),
    [
        ("0 .4 .4 .6 .4 .6 .6 .4 .6\n", "yolo-obb"),
        ("0 .4 .4 .6 .5 .5 .6\n1 .2 .2 .1 .1\n", None),
        ("0 .5 .5 .2 .2 .1 .1 2 .9 .9 2\n", "yolo-pose"),
    ],
)
def test_longer_yolo_rows_give_their_boxes(files, text, format):
    home = files(FOUND | {"gt/a.txt": text})
    boxes = load(home / "gt", home / "dt", gt_format=format).truth.boxes
    assert boxes[0] == pytest.approx([0.4, 0.4, 0.2, 0.2])


@pytest.mark.parametrize("ids", [(0, 11), (1, 12), (1, 13)])
def test_ultralytics_numberings_and_numeric_stems(files, ids):
    found = [
        {"image_id": 42, "category_id": each, "bbox": [x, 40, 20, 20], "score": 0.9}
        for each, x in zip(ids, (40, 0), strict=True)
    ]
    home = files({"gt/000042.txt": "0 .5 .5 .2 .2\n11 .1 .5 .2 .2\n", "dt.json": found})
    result = deteval.evaluate(home / "gt", home / "dt.json", image_sizes={42: (100, 100)})
    assert result.mmap == pytest.approx(1)


def test_a_numbering_that_nothing_shows_is_refused(files):
    found = [{"image_id": "a", "category_id": 1, "bbox": [0, 0, 5, 5], "score": 0.9}]
    with pytest.raises(InputError, match="dt_class_offset="):
        load(files(BOX) / "gt", found, image_sizes={"a": (100, 100)})


def test_stems_are_not_taken_for_coco_ids(files):
    box = {"category_id": 1, "bbox": [0, 0, 9, 9]}
    gt = {
        "images": [{"id": 1, "file_name": "x/002.jpg"}, {"id": 2, "file_name": "x/001.jpg"}],
        "annotations": [{"image_id": 1, **box}],
    }
    home = files({"dt.json": [{"image_id": 2, "file_name": "002.jpg", **box, "score": 0.5}]})
    assert deteval.evaluate(gt, home / "dt.json").mmap == pytest.approx(1)


def test_a_stem_that_two_images_share_is_refused(files):
    rows = "x/a.jpg,0,0,0,9,9,1\ny/a.jpg,0,0,0,9,9,1\n"
    home = files({"gt.csv": TABLE + rows, "dt.csv": TABLE + "a,0,0,0,9,9,1\n"})
    with pytest.raises(InputError, match=r"may be 'x/a\.jpg' or 'y/a\.jpg'"):
        load(home / "gt.csv", home / "dt.csv")


def test_results_named_after_their_classes(fixtures, files):
    home = files({"dt/cat.txt": "a .9 20 10 60 50\nc .85 10 10 30 30\nb .7 200 100 300 180\n",
                  "dt/traffic light.txt": "a .8 100 20 120 59\n"})  # fmt: skip
    assert deteval.evaluate(fixtures / "formats/voc", home / "dt").map_at(0.5) == pytest.approx(
        AP50
    )


def test_an_image_list_chooses_the_images(fixtures, files):
    sides = fixtures / "formats/gt.csv", fixtures / "formats/dt.csv"
    result = deteval.evaluate(*sides, image_list=files({"val.txt": "im/a.jpg\nd\n"}) / "val.txt")
    assert (result.n_images, result.n_detections.sum(), result.map_at(0.5)) == pytest.approx(
        (2, 2, 1)
    )


@pytest.mark.parametrize("extension", ["jpg", "png", "tif", "webp"])
def test_a_data_set_with_rotated_and_background_images(files, extension):
    home = files({
        "data.yaml": "val: ../valid/images\nnames: [no]\n",
        "valid/labels/a.txt": BOX["gt/a.txt"], "valid/images/Thumbs.db": "",
    })  # fmt: skip
    exif = Image.Exif()
    exif[0x0112] = 6
    for stem in "ab":
        Image.new("RGB", (100, 50)).save(home / f"valid/images/{stem}.{extension}", exif=exif)
    truth = load(home / "data.yaml", []).truth
    assert truth.boxes.tolist() == [[20, 40, 10, 20]]
    assert (truth.classes.names, truth.images.ids) == (("no",), ("a", "b"))


def test_cvat_and_labelme_outlines(files):
    shapes = [
        {"label": "a", "points": [[10, 10], [13, 14]], "shape_type": "circle"},
        {"label": "a", "points": [[0, 0], [4, 0], [4, 4]], "group_id": 1},
        {"label": "a", "points": [[8, 8], [9, 8], [9, 9]], "group_id": 1},
        {"label": "a", "points": [[1, 1]], "shape_type": "point"},
    ]
    cvat = """<annotations><image name="a.jpg"><polygon label="a" points="0,0;4,0;4,9"/>
        <box label="a" xtl="0" ytl="4" xbr="10" ybr="6" rotation="90"/></image></annotations>"""
    home = files({"a.json": {"shapes": shapes}, "a.xml": cvat})
    truth, _, _, findings = load(home / "a.json", [])
    assert truth.boxes.tolist() == [[5, 5, 10, 10], [0, 0, 9, 9]]
    assert [each.code for each in findings] == ["unread-shapes"]
    np.testing.assert_allclose(
        load(home / "a.xml", []).truth.boxes, [[0, 0, 4, 9], [4, 0, 2, 10]], atol=1e-12
    )


@pytest.mark.parametrize(
    "text",
    [
        "filename,width,height,class,xmin,ymin,xmax,ymax\na.jpg,100,100,cat,10,20,40,60",
        "image_id,category_id,name,x,y,w,h\na,3,cat,10,20,30,40",
        "Image,Label,X Center,Y Center,Width,Height\na,cat,25,40,30,40",
        "img,class,x0,y0,x1,y1,img_w,img_h\na,cat,.1,.2,.4,.6,100,100",
        "image,label,left,top,width,height,original_width,original_height\na,cat,.1,.1,.3,.2,100,200",
        'image,label,bbox\na,cat,"[10, 20, 30, 40]"\nb,cat,"[0, 90, 30, 40]"\nc,,',
    ],
)
def test_columns_are_known_by_their_usual_names(files, text):
    truth = load(files({"gt.csv": text}) / "gt.csv", []).truth
    assert truth.boxes[0] == pytest.approx([10, 20, 30, 40])
    assert truth.classes.names == ("cat",)


def test_names_files(files):
    home = files({"a.txt": "1: cat\n3: big dog\n", "b.txt": "10 euro\n20 euro\n",
                  "bomb.yaml": "a: &a [x]\nnames: [" + "*a," * 99 + "]"})  # fmt: skip
    assert read_names(home / "a.txt") == {1: "cat", 3: "big dog"}
    assert read_names(home / "b.txt") == {0: "10 euro", 1: "20 euro"}
    with pytest.raises(InputError, match="aliases"):
        read_names(home / "bomb.yaml")


def test_unknown_keywords_and_formats_are_refused(demo):
    with pytest.raises(TypeError, match="dt_fromat"):
        deteval.evaluate(*demo, dt_fromat="coco")
    with pytest.raises(InputError, match="Unknown format 'kitten'"):
        deteval.evaluate(*demo, gt_format="kitten")


@pytest.mark.parametrize(
    ("name", "layout", "row"),
    [
        ("a.txt", "{}", "{} {} {} {} {}\n"),
        (
            "a.xml",
            "<annotation>{}</annotation>",
            "<object><name>{}</name><bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax>"
            "<ymax>{}</ymax></bndbox></object>",
        ),
    ],
)
def test_a_class_is_one_however_its_accent_is_composed(tmp_path, name, layout, row):
    rows = row.format("caf\u00e9", 5, 5, 10, 10) + row.format("cafe\u0301", 20, 20, 40, 40)
    (gt := tmp_path / name).write_text(layout.format(rows), encoding="utf-8")
    (dt := tmp_path / "dt.csv").write_text(
        "image,class,xmin,ymin,xmax,ymax,score\n"
        "a,caf\u00e9,5,5,10,10,0.9\na,caf\u00e9,20,20,40,40,0.8\n",
        encoding="utf-8",
    )
    result = deteval.evaluate(gt, dt, gt_box_format="xyxy")
    assert (result.mmap, len(result.classes)) == (pytest.approx(1), 1)
