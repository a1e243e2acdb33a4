"""`apply` writes the kept records as they came, with new scores."""

import json
import os
from pathlib import Path

import pytest

import deteval

# Class 1 has its scores halved, and then needs 0.3. Class 2 keeps its scores, and needs 0.5.
SETTINGS = Path(__file__).parents[3] / "fixtures" / "stored" / "settings-1.json"
BASE = {"image_id": 1, "track_id": 7, "note": "é", "segmentation": [[0, 0, 9, 0, 9, 9]]}
RAW = [
    BASE | {"category_id": 1, "bbox": [0, 0, 9, 9], "score": 0.8, "keypoints": [1, 2, 0.25]},
    BASE | {"category_id": 1, "bbox": [0, 0, 9, 8], "score": 0.7},  # suppressed
    BASE | {"category_id": 2, "bbox": [20, 0, 9, 9], "score": 0.4},  # below its threshold
    BASE | {"category_id": 2, "bbox": [40, 0, 9, 9], "score": 0.6},
]
KEPT = [RAW[0] | {"score": 0.4}, RAW[3]]
KITTI = "{} 0 0 -1.5 {} 10.00 {} 50.00 1.5 1.6 3.9 1 1.5 20 0.10 {}\n"


def apply(cli, *words):
    run = cli("apply", SETTINGS, *words, "--strict")
    assert run.status == 0, run.err


def dataset(records):
    categories = [{"id": 1, "name": "cat"}, {"id": 2, "name": "dog"}]
    images = [{"id": 1, "file_name": "a.jpg", "score": 0.1}]
    return {"info": {"v": 1}, "images": images, "annotations": records, "categories": categories}


def by_image(records):
    objects = [
        {"class_id": record["category_id"], "confidence": record["score"], "tag": [1]}
        | dict(zip(("left", "top", "width", "height"), record["bbox"], strict=True))
        for record in records
    ]
    return [{"image": "a.jpg", "objects": objects}, {"image": "b.jpg", "objects": []}]


@pytest.mark.parametrize("wrap", [list, dataset, by_image])
def test_json_keeps_every_field(wrap, files, cli):
    files({"dt.json": wrap(RAW)})
    apply(cli, "dt.json", "out.json")
    assert json.loads(Path("out.json").read_text("utf-8")) == wrap(KEPT)


@pytest.mark.parametrize("order", [slice(None), slice(None, None, -1), slice(3)])
def test_coco_records_keep_their_text(order, files, cli):
    def text(records):
        return json.dumps(records, separators=(" ,", ":")).replace("0.6", "6.0E-1") + "\n"

    files({"dt.json": text(RAW[order])})
    apply(cli, "dt.json", "out.json")
    kept = [record for record in [KEPT[0], None, None, KEPT[1]][order] if record]
    assert Path("out.json").read_text() == text(kept)


def test_json_lines_stay_lines(files, cli):
    files({"dt.jsonl": "\n".join(map(json.dumps, RAW))})
    apply(cli, "dt.jsonl", "out.jsonl")
    assert list(map(json.loads, Path("out.jsonl").read_text("utf-8").splitlines())) == KEPT


@pytest.mark.parametrize(
    ("name", "lines"),
    [
        (
            "dt.csv",
            [
                "\ufeff,image,class,xmin,ymin,xmax,ymax,conf,raw,note\r\n",
                ('0,a.jpg,1,0,0,9,9,{},0.8,"x,\r\n""y"""\r\n', "0.8", "0.4"),
                ('1,a.jpg,2,20,0,29,9,{},0.4,"two\nlines"\r\n', "0.4", None),
                "2,b.jpg,,,,,,,,\r\n",
                "3,a.jpg,2,40.0,0,49,9,0.60,0.6,",
            ],
        ),
        (
            "dt.csv",
            [
                "Run 3\nscore;image;class;xmin;ymin;xmax;ymax\n",
                ("{};a.jpg;1;0,5;0;9;9\n", "0,8", "0,4"),
                ("{};a.jpg;2;20;0;29;9\n", "0,4", None),
            ],
        ),
        (
            "dt.tsv",
            [
                "image\tclass\tnote\txmin\tymin\txmax\tymax\tscore\n",
                ("a b.jpg\t1\t\t0\t0\t9\t9\t{}\n", "80%", "0.4"),
                ("a b.jpg\t2\t\t20\t0\t29\t9\t{}\n", "40%", None),
            ],
        ),
        (
            "det.txt",
            [
                ("1,5,10,10,20,40,{},-1,-1,-1\n", "0.8", "0.4"),
                ("2,6,10,10,20,40,{},-1,-1,-1\n", "0.5", None),
            ],
        ),
        (
            "dt/000001.txt",
            [
                (KITTI.format("cat", 10, 30, "{}"), "0.8", "0.4"),
                (KITTI.format("dog", 50, 90, "{}"), "0.4", None),
            ],
        ),
        (
            "dt/labels/a.txt",
            [
                "# class cx cy w h score track\n",
                ("1 0.8 0.8 0.1 0.1 {} 3\n", "0.8", "0.4"),
                ("2 0.2 0.2 0.1 0.1 {} 4\n", "0.4", None),
                "2  0.50 0.5 0.1 0.1 0.60 5\n",
            ],
        ),
        (
            "dt/a.txt",
            [
                ("1 0.1 0.1 0.8 0.1 0.8 0.8 {}\n", "0.8", "0.4"),
                ("2 0.1 0.1 0.3 0.1 0.3 0.3 0.1 0.3 {}\n", "0.4", None),
            ],
        ),
    ],
)
def test_lines_keep_every_other_byte(name, lines, files, cli):
    def text(side):
        parts = (("{}", line, line) if isinstance(line, str) else line for line in lines)
        return "".join(part[0].format(part[side]) for part in parts if part[side]).encode()

    files({name: text(1)})
    given, out = name.split("/")[0], "out_" + name
    apply(cli, given, "out_" + given)
    assert Path(out).read_bytes() == text(2)


def test_a_folder_keeps_its_empty_files_and_its_names(files, cli):
    box = "0.5 0.5 0.1 0.1"
    given = {"a.txt": f"1 {box} 0.8\n", "b.txt": f"2 {box} 0.4\n", "c.txt": ""}
    given["classes.txt"] = "bird\ncat\ndog\n"
    files({f"dt/{name}": text for name, text in given.items()})
    apply(cli, "dt", "out", "--dt-format", "yolo")
    written = {path.name: path.read_text() for path in Path("out").iterdir()}
    assert written == given | {"a.txt": f"1 {box} 0.4\n", "b.txt": ""}


def test_parquet_keeps_its_columns_and_metadata(files, cli):
    import pyarrow as pa
    from pyarrow import parquet

    def table(records):
        rows = [{key: record[key] for key in RAW[1]} for record in records]
        return pa.Table.from_pylist(rows, metadata={"run": "3"})

    parquet.write_table(table(RAW), "dt.parquet")
    apply(cli, "dt.parquet", "out.parquet", "--dt-box-format", "xywh")
    written = parquet.read_table("out.parquet")
    assert written.to_pylist() == table(KEPT).to_pylist()
    assert written.schema.metadata[b"run"] == b"3"


def test_classes_that_are_not_chosen_are_left_out(files, cli):
    files({"dt.json": RAW})
    apply(cli, "dt.json", "out.json", "--classes", "2")
    assert json.loads(Path("out.json").read_text("utf-8")) == KEPT[1:]


def test_what_cannot_be_filtered_asks_for_a_format(files, cli):
    files({"dt.csv": "image_id,PredictionString\na,1 0.8 10 10 5 5 2 0.4 30 30 5 5\n"})
    words = "apply", SETTINGS, "dt.csv", "out.csv", "--dt-box-format", "xywh"
    run = cli(*words)
    assert (run.status, "--to coco" in run.err, os.path.exists("out.csv")) == (2, True, False)
    assert cli(*words, "--to", "csv").status == 0
    assert deteval.read("out.csv").score.tolist() == [0.4]


def test_a_name_of_another_kind_of_file_is_refused(files, cli):
    files({"dt.json": RAW})
    advice = "End it in .json or, for that format, pass --to csv."
    assert advice in cli("apply", SETTINGS, "dt.json", "out.csv").err


def test_the_function_keeps_shapes_and_attributes(files):
    files({"dt.json": RAW})
    kept = deteval.apply(SETTINGS, "dt.json")
    assert (len(kept.shapes), kept.attributes["track_id"].tolist()) == (2, [7, 7])
    deteval.write(kept, "out.json", "coco", strict=True)
    assert json.loads(Path("out.json").read_text("utf-8")) == KEPT


def test_a_row_may_start_with_an_empty_cell(files, cli):
    text = "note,image,class,xmin,ymin,xmax,ymax,conf\n,a.jpg,1,0,0,9,9,{}\n"
    files({"dt.csv": text.format(0.8)})
    apply(cli, "dt.csv", "out.csv")
    assert Path("out.csv").read_text() == text.format(0.4)
