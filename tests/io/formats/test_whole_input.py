"""Every file, row and field that bears on a score is used, or is named."""

import json
import os
import threading

import pyarrow as pa
import pyarrow.parquet as parquet
import pytest
from support.inputs import NEEDS_POSIX, codes

import deteval

pytestmark = pytest.mark.filterwarnings("ignore::deteval.InputWarning")
TEXT = {"gt/a.txt": "0 0.5 0.5 0.2 0.2", "gt/b.txt": "0 0.3 0.3 0.2 0.2"}
FOUND = {"dt/a.txt": "0 0.5 0.5 0.2 0.2 0.9"}
HEADER = "image,class,xmin,ymin,xmax,ymax"
TABLE = {"dt.csv": f"{HEADER},score\na,cat,10,10,30,30,0.9\n"}
RECORD = {"image_id": 1, "category_id": 1, "bbox": [0, 0, 10, 10]}


def voc(filename, name="cat", more=""):
    box = "<bndbox><xmin>10</xmin><ymin>10</ymin><xmax>30</xmax><ymax>30</ymax></bndbox>"
    body = f"<filename>{filename}</filename><object><name>{name}</name>{box}{more}</object>"
    return f"<annotation>{body}</annotation>"


@pytest.mark.parametrize("name", ["c.txt.bz2", "more/c.txt", "c.xml", "c.npy"])
def test_a_file_that_is_passed_over(files, name):
    files(TEXT | FOUND | {f"gt/{name}": b"x"})
    (finding,) = deteval.evaluate("gt", "dt").warnings
    assert (finding.code, finding.count) == ("unread-files", 1)
    assert name in finding.message


@pytest.mark.parametrize("name", ["a.jpg", "images/a.png", "labels.cache", ".DS_Store", "a.xml"])
def test_a_file_that_holds_nothing_more_is_no_cause_for_alarm(files, name):
    files(TEXT | FOUND | {f"gt/{name}": (2, 2) if name.endswith("g") else b"x"})
    assert not deteval.evaluate("gt", "dt").warnings


@pytest.mark.parametrize(
    ("more", "code"),
    [
        ({"gt/b.xml": ""}, "empty-files"),
        ({"gt/a (1).xml": voc("a.jpg")}, "copied-files"),
        ({"gt/a - Copy.xml": voc("a.jpg")}, "copied-files"),
        ({"gt/b.xml": "<settings/>"}, "unread-files"),
        ({"gt/a (1).xml": voc("a (1).jpg")}, None),
        ({"gt/a.xml": voc(""), "gt/a (1).xml": voc("", "dog")}, None),
        ({"gt/b.xml": voc("b", more="<rotation>30</rotation>")}, "unread-rotation"),
    ],
)
def test_odd_xml_files(files, more, code):
    files({"gt/a.xml": voc("a.jpg")} | TABLE | more)
    assert codes(deteval.evaluate("gt", "dt.csv", accept=code)) == [code] * bool(code)


def test_a_copy_of_a_text_file(files):
    files(TEXT | FOUND | {"gt/a (1).txt": TEXT["gt/a.txt"]})
    assert codes(deteval.evaluate("gt", "dt", accept="copied-files")) == ["copied-files"]


def test_xml_in_the_encoding_that_it_declares(files):
    files({"a.xml": ('<?xml version="1.0" encoding="GBK"?>' + voc("a", "猫")).encode("gbk")})
    assert deteval.read("a.xml").classes.names == ("猫",)


def test_labelme_groups_and_ignored_shapes(files):
    shapes = [
        {"label": "cat", "shape_type": "rectangle", "points": [[0, 0], [4, 4]], "group_id": 1},
        {"label": "cat", "shape_type": "circle", "points": [[10, 10], [10, 12]], "group_id": 1},
        {"label": "__ignore__", "shape_type": "rectangle", "points": [[0, 0], [50, 50]]},
    ]
    files({"a.json": {"shapes": shapes}})
    rows = deteval.read("a.json")
    assert (rows.classes.names, rows.crowd.tolist()) == (("cat",), [False, True])
    assert rows.boxes.tolist() == [[0, 0, 12, 12], [0, 0, 50, 50]]


@pytest.mark.parametrize("second_frame", [0, 1])
def test_a_cvat_project_of_two_videos(files, second_frame):
    size = "<original_size><width>{1}</width><height>50</height></original_size>"
    task = "<task><id>{0}</id><name>v{0}</name>" + size + "</task>"
    track = (
        '<track label="cat" task_id="{}"><box frame="{}" xtl="1" ytl="1" xbr="5" ybr="5"/></track>'
    )
    meta = (
        f"<meta><project><tasks>{task.format(1, 100)}{task.format(2, 200)}</tasks></project></meta>"
    )
    tracks = track.format(1, 0) + track.format(2, second_frame)
    files({"gt.xml": f"<annotations>{meta}{tracks}</annotations>"})
    assert deteval.read("gt.xml").images.sizes.tolist() == [[100, 50], [200, 50]]


@pytest.mark.parametrize(
    "columns", ["video,frame", "video_id,frame_id", "sequence,image", "file,frame"]
)
def test_frames_of_several_videos_are_different_images(files, columns):
    header = f"{columns},class,xmin,ymin,xmax,ymax"
    # Of three objects, the first is found. The other detection is on a frame without objects.
    files({
        "gt.csv": f"{header}\na,1,cat,0,0,9,9\nb,1E+00,cat,20,20,29,29\na,2,cat,0,0,9,9",
        "dt.csv": f"{header},score\na,1,cat,0,0,9,9,0.9\nb,2,cat,0,0,9,9,0.8\nb,1,cat,0,0,9,9,0.7",
    })  # fmt: skip
    result = deteval.evaluate("gt.csv", "dt.csv")
    assert (result.n_images, result.mmap) == (4, pytest.approx(34 / 101))


def test_a_table_without_classes(files):
    files(TABLE | {"one.csv": "image,xmin,ymin,xmax,ymax,species\na,10,10,30,30,cat"})
    result = deteval.evaluate("one.csv", "dt.csv")
    assert (result.mmap, codes(result)) == (pytest.approx(1), ["no-classes"])
    files({"dt.csv": TABLE["dt.csv"] + "a,dog,50,50,60,60,0.1"})
    with pytest.raises(deteval.InputError, match="class_agnostic"):
        deteval.evaluate("one.csv", "dt.csv")
    pooled = deteval.evaluate("one.csv", "dt.csv", rules={"class_agnostic": True})
    assert pooled.mmap == pytest.approx(1)


@pytest.mark.parametrize(("angle", "expected"), [(0, []), (0.5, ["unread-rotation"])])
def test_a_rotation(files, angle, expected):
    truth = {"annotations": [RECORD | {"attributes": {"rotation": angle}}]}
    files(TABLE | {"gt.csv": f"{HEADER},Angle\na,cat,10,10,30,30,{angle}", "gt.json": truth})
    found = [RECORD | {"score": 1}]
    for pair in (("gt.csv", "dt.csv"), ("gt.json", found), (truth, found)):
        assert codes(deteval.evaluate(*pair, accept=expected)) == expected


def test_tables_that_were_joined_with_their_headers(files, cli):
    files({"gt.csv": f"{HEADER}\na,cat,1,1,3,3\n" * 2, "c.csv": "label,prediction\na,a\nb,b\n" * 2})
    assert deteval.read("gt.csv").boxes.tolist() == [[1, 1, 2, 2]] * 2
    assert cli("classify", "c.csv", "--json", "-").json["samples"] == 4
    files({"c.csv": "label,prediction\na,a\nprediction,label\nb,a\n"})
    assert "another order" in cli("classify", "c.csv").err


def test_partitioned_parquet(files):
    boxes = {"xmin": [10, 50], "ymin": [10, 50], "xmax": [30, 60], "ymax": [30, 60]}
    table = pa.table({"image": ["a", "a"], "class": ["big cat", "dog"], **boxes, "score": [1, 0.5]})
    parquet.write_to_dataset(table, "dt", partition_cols=["class", "image"])
    files({"gt.csv": f"{HEADER}\na,big cat,10,10,30,30\na,dog,50,50,60,60", "dt/_SUCCESS": ""})
    assert deteval.evaluate("gt.csv", "dt", strict=True).mmap == pytest.approx(1)


def test_the_upright_results_of_dota(files):
    files({"gt/P1.txt": "0 0 10 0 10 10 0 10 plane 0", "dt/Task2_plane.txt": "P1 0.9 0 0 10 10"})
    files({"dt/Task2_ship.txt": "", "dt/Task2_harbor.txt": "P1 0.1 0 0 10 10"})
    assert deteval.evaluate("gt", "dt", "voc07").mmap == pytest.approx(1)


def test_json_lines_of_another_kind_are_not_called_invalid(files):
    files({"dt.jsonl": '{"file": "a", "where": [1, 2, 3, 4]}\n' * 2})
    with pytest.raises(deteval.InputError, match=r"Its keys are \['file', 'where'\]"):
        deteval.evaluate({"annotations": [RECORD]}, "dt.jsonl")


def piped(name, text):
    os.mkfifo(name)
    threading.Thread(target=write, args=(name, text), daemon=True).start()
    return name


def write(name, text):
    with open(name, "w") as pipe:
        pipe.write(text)


@NEEDS_POSIX
def test_a_table_through_a_pipe(files):
    files({"gt.csv": f"{HEADER}\na,cat,10,10,30,30"})
    assert deteval.evaluate("gt.csv", piped("dt", TABLE["dt.csv"])).mmap == pytest.approx(1)


@NEEDS_POSIX
def test_explain_reads_a_pipe_once(files):
    record = RECORD | {"segmentation": [[0, 0, 10, 0, 10, 10, 0, 10]]}
    gt = piped("gt", json.dumps({"annotations": [record]}))
    dt = piped("dt", json.dumps([record | {"score": 1}]))
    assert deteval.explain(gt, dt, against="dota").end == pytest.approx(1)


@pytest.mark.parametrize("key", ["image_id", "category_id"])
def test_rows_with_a_null_id_can_be_left_out(files, key):
    truth, found = (
        {"annotations": [RECORD]},
        [RECORD | {"score": 0.5}, RECORD | {key: None, "score": 1}],
    )
    cells = ",1" if key == "image_id" else "1,"
    files({"dt.json": found, "dt.csv": f"{HEADER},score\n1,1,0,0,10,10,0.5\n{cells},0,0,10,10,1"})
    for dt in (found, "dt.json", "dt.csv"):
        with pytest.raises(deteval.InputError, match="drop_invalid"):
            deteval.evaluate(truth, dt)
        result = deteval.evaluate(truth, dt, drop_invalid=True)
        assert (result.mmap, codes(result)) == (pytest.approx(1), ["missing-field"])
        assert (result.n_images, len(result.classes)) == (1, 1)


@pytest.mark.parametrize("second_image", ["a", "b"])
def test_two_rows_whose_unknown_column_holds_the_other_inputs_class(files, second_image):
    rows = f"a,10,10,30,30,cat\n{second_image},50,50,60,60,dog"
    files(TABLE | {"two.csv": f"image,xmin,ymin,xmax,ymax,animal\n{rows}"})
    with pytest.raises(deteval.InputError, match="'animal' holds") as refusal:
        deteval.evaluate("two.csv", "dt.csv")
    assert refusal.value.code == "no-classes"
