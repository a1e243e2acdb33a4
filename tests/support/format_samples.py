"""The least file of each format: its side, its name and its content."""

import json
from io import BytesIO

import pyarrow as pa
import pyarrow.parquet as pq


def as_bytes(content):
    content = content if isinstance(content, str | bytes) else json.dumps(content)
    return content.encode() if isinstance(content, str) else content


def parquet_bytes(**row):
    pq.write_table(pa.Table.from_pylist([row]), file := BytesIO())
    return file.getvalue()


# One box in each format: (25, 25) to (75, 50) on an image of 100 by 100 pixels.
BOX = [25, 25, 50, 25]
CORNERS = {"xmin": 25, "ymin": 25, "xmax": 75, "ymax": 50}
XY = {"x1": 25, "y1": 25, "x2": 75, "y2": 50}
CENTRED = {"x": 50, "y": 37.5, "width": 50, "height": 25}
RECORD = {"image_id": 1, "category_id": 1, "bbox": BOX}
XML_BOX = "".join(f"<{key}>{value}</{key}>" for key, value in CORNERS.items())
SAMPLES = {
    "coco": ("gt", "a.json", {"annotations": [RECORD]}),
    "ultralytics": ("dt", "a.json", [RECORD | {"image_id": "a", "file_name": "a.jpg", "score": 1}]),
    "labelme": ("gt", "set/a.json", {
        "imagePath": "a.jpg",
        "shapes": [{"label": "cat", "shape_type": "rectangle", "points": [[25, 25], [75, 50]]}],
    }),
    "cvat": ("gt", "a.xml", '<annotations><image id="0" name="a.jpg">'
             '<box label="cat" xtl="25" ytl="25" xbr="75" ybr="50"/></image></annotations>'),
    "voc": ("gt", "set/a.xml",
            f"<annotation><object><name>cat</name><bndbox>{XML_BOX}</bndbox></object></annotation>"),
    "openimages": ("gt", "a.csv", "ImageID,LabelName,XMin,XMax,YMin,YMax\na,cat,.25,.75,.25,.5\n"),
    "csv": ("gt", "a.csv", "image,class,xmin,ymin,xmax,ymax\na,cat,25,25,75,50\n"),
    "parquet": ("gt", "a.parquet", parquet_bytes(image="a", label="cat", **CORNERS)),
    "dota": ("gt", "set/a.txt", "25 25 75 25 75 50 25 50 cat 0\n"),
    "voc-results": ("dt", "set/comp4_det_test_cat.txt", "a 0.9 25 25 75 50\n"),
    "yolo": ("gt", "set/a.txt", "0 0.5 0.375 0.5 0.25\n"),
    "yolo-segment": ("gt", "set/a.txt", "0 .25 .25 .75 .25 .75 .5\n"),
    "yolo-pose": ("gt", "set/a.txt", "0 0.5 0.375 0.5 0.25 0.3 0.3 2 0.6 0.4 2\n"),
    "text": ("gt", "set/a.txt", "cat 25 25 50 25\n"),
    "label-studio": ("gt", "a.json", [{"data": {"image": "a.jpg"}, "annotations": [{"result": [{
        "original_width": 100, "original_height": 100,
        "value": {"x": 25, "y": 25, "width": 50, "height": 25, "rectanglelabels": ["cat"]},
    }]}]}]),
    "via": ("gt", "a.json", {"a.jpg1": {"filename": "a.jpg", "regions": [{
        "shape_attributes": {"name": "rect", "x": 25, "y": 25, "width": 50, "height": 25},
        "region_attributes": {"animal": "cat"},
    }]}}),
    "supervisely": ("gt", "set/a.jpg.json", {"size": {"width": 100, "height": 100}, "objects": [
        {"classTitle": "cat", "points": {"exterior": [[25, 25], [74, 49]]}}
    ]}),
    "createml": ("gt", "a.json", [
        {"image": "a.jpg", "annotations": [{"label": "cat", "coordinates": CENTRED}]}
    ]),
    "huggingface": ("gt", "metadata.jsonl",
                    {"file_name": "a.jpg", "objects": {"bbox": [BOX], "categories": [0]}}),
    "crowdhuman": ("gt", "a.odgt", {"ID": "a", "gtboxes": [{"tag": "person", "fbox": BOX}]}),
    "bdd100k": ("gt", "a.json", [{"name": "a.jpg", "labels": [{"category": "car", "box2d": XY}]}]),
    "darknet-json": ("dt", "result.json", [{"frame_id": 1, "filename": "a.jpg", "objects": [{
        "class_id": 0, "confidence": 0.9,
        "relative_coordinates": {"center_x": 0.5, "center_y": 0.375, "width": 0.5, "height": 0.25},
    }]}]),
    "darknet-log": ("dt", "result.txt", "a.jpg: Predicted in 9 milli-seconds.\n"
                    "cat: 90%\t(left_x:   25   top_y:   25   width:   50   height:   25)\n"),
    "megadetector": ("dt", "a.json", {"images": [{"file": "a.jpg", "detections": [
        {"category": "1", "conf": 0.9, "bbox": [0.25, 0.25, 0.5, 0.25]}
    ]}]}),
    "mmdetection": ("dt", "set/a.json",
                    {"labels": [0], "scores": [0.9], "bboxes": [[25, 25, 75, 50]]}),
    "text-table": ("gt", "a.txt", "a.jpg,0,0.5,0.375,0.5,0.25\n"),
    "roboflow": ("dt", "set/a.json",
                 {"predictions": [CENTRED | {"class": "cat", "confidence": 1}]}),
    "ultralytics-results": ("dt", "set/a.json",
                            [{"name": "cat", "class": 0, "confidence": 0.9, "box": XY}]),
    "records": ("dt", "a.json", [{"image": "a", "label": "cat", "score": 0.9} | CORNERS]),
    "kaggle": ("dt", "a.csv", "ImageId,PredictionString\na,cat 0.9 25 25 50 25\n"),
    "retinanet": ("gt", "a.csv", "a.jpg,25,25,75,50,cat\n"),
    "kitti": ("gt", "set/a.txt", "Car 0.00 0 -1.3 25 25 75 50 1.5 1.6 3.9 2.1 1.5 21.4 -1.2\n"),
    "widerface": ("dt", "set/a.txt", "a\n1\n25 25 50 25 0.9\n"),
    "visdrone": ("gt", "set/a.txt", "25,25,50,25,1,4,0,1\n"),
    "mot": ("gt", "gt.txt", "1,1,25,25,50,25,1,1,0.8\n"),
    "qwen2-vl": ("dt", "set/a.txt", "cat(250,250),(750,500)"),
    "qwen2.5-vl": ("dt", "a.jsonl", {
        "image": "a", "model": "Qwen2.5-VL-7B", "input_width": 200, "input_height": 200,
        "answer": '[{"bbox_2d": [50, 50, 150, 100], "label": "cat"}]',
    }),
    "qwen3-vl": ("dt", "a.jsonl", {
        "image": "a", "model": "Qwen/Qwen3-VL-8B",
        "answer": '[{"bbox_2d": [250, 250, 750, 500], "label": "cat"}]',
    }),
    "gemini": ("dt", "set/a.json", [{"box_2d": [250, 250, 500, 750], "label": "cat"}]),
    "paligemma": ("dt", "set/a.txt", "<loc0256><loc0256><loc0512><loc0768> cat"),
    "florence-2": ("dt", "set/a.json", {"<OD>": {"bboxes": [[25, 25, 75, 50]], "labels": ["cat"]}}),
    "deepseek-vl2": ("dt", "set/a.txt",
                     "<|ref|>cat<|/ref|><|det|>[[249.75, 249.75, 749.25, 499.5]]<|/det|>"),
    "moondream": ("dt", "set/a.json",
                  {"objects": [{"x_min": 0.25, "y_min": 0.25, "x_max": 0.75, "y_max": 0.5}]}),
}  # fmt: skip
PARSED_BY_US = [name for name in SAMPLES if name != "parquet"]  # which pyarrow parses


def write_sample(folder, name, content):
    """Write `content` as the file of a format's sample. Returns the path to give, and the file."""
    relative = SAMPLES[name][1]
    file = folder / relative
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(as_bytes(content))
    return folder / relative.partition("/")[0], file
