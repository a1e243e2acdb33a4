"""KITTI, VisDrone, MOT, CrowdHuman and BDD100K as files, scored under the usual protocols."""

import json

import pytest
from support.inputs import codes

import deteval
from deteval import InputError

pytestmark = pytest.mark.filterwarnings("ignore::deteval.InputWarning")
HEADER = "image,class,score,x1,y1,x2,y2\n"


def kitti(name, box, ending=""):
    return f"{name} 0.25 1 -10 {box} 1.5 1.6 3.9 2 1 21 -1.2 {ending}\n"


KITTI = {
    "gt/000001.txt": kitti("Car", "0 0 50 50")
    + kitti("Traffic cone", "60 0 90 50")
    + kitti("dontcare", "100 100 300 300")
}
IN_REGION = "".join(f"1,{name},0.9,110,110,150,150\n" for name in ("car", "traffic cone", "tram"))
FOUND = {"dt.csv": HEADER + IN_REGION + "1,car,0.5,0,0,50,50\n1,traffic cone,0.5,60,0,90,50\n"}


@pytest.mark.parametrize("protocol", ["coco", "voc07", "voc12", "ultralytics", "openimages"])
def test_a_region_excuses_every_class_under_every_protocol(files, protocol):
    files(KITTI | FOUND)
    names = sorted({*deteval.read("gt").classes.names, "tram"})
    result = deteval.evaluate("gt", "dt.csv", protocol, gt_names=names)
    assert result.matches.at(0.5).status[:3].max() < 0
    assert (result.map_at(0.5), result.n_objects.sum()) == (pytest.approx(1, abs=0.006), 2)
    assert "crowd-flag" not in codes(result)


def test_models_with_different_classes_are_compared_on_regions(files):
    files(KITTI | FOUND | {"other.csv": HEADER + "1,car,0.5,0,0,50,50\n"})
    one, other = (deteval.evaluate("gt", name) for name in ("dt.csv", "other.csv"))
    assert len(deteval.compare(one, other, resamples=10).newly_lost) == 1
    assert len(deteval.compare(other, one, resamples=10).newly_found) == 1
    assert len(deteval.evaluate(one.matches.truth, "dt.csv").matches.truth) == len(
        one.matches.truth
    )


def test_regions_become_crowds_or_are_left_out(files, cli):
    files(KITTI | FOUND)
    assert cli("convert", "gt", "gt.json", "--to", "coco", "--strict").status == 0
    assert deteval.read("gt.json").crowd.tolist() == [False, False, True, True]
    assert "1 ignore region" in cli("convert", "gt", "voc", "--to", "voc").err
    assert len(deteval.read("voc")) == 2


def test_kittis_other_fields_and_its_tracking_files(files):
    files(
        KITTI
        | {
            "0004.txt": "7 3 " + kitti("Car", "0 0 50 50"),
            "dt/1.txt": kitti("Car", "0 0 5 5", "0.3"),
        }
    )
    attributes = deteval.read("gt").attributes
    assert [attributes[name][0] for name in ("truncated", "occluded", "z")] == [0.25, 1, 21]
    rows = deteval.read("0004.txt")
    assert (rows.images.ids, rows.attributes["track_id"].tolist()) == ((7,), [3])
    assert deteval.read("dt").score.tolist() == [0.3]
    with pytest.raises(InputError, match="Give the ground truth first"):
        deteval.evaluate("dt", "gt")


def test_visdrones_classes(files):
    lines = ["0,0,50,50,1,4,0,0,", "60,0,30,50,0,4,0,0", "100,100,50,50,0,11,0,0"]
    found = ["a,car,0.9,60,0,90,50", "a,car,0.8,100,100,150,150", "a,car,0.7,0,0,50,50"]
    files({"gt/a.txt": "\n".join(lines), "dt.csv": HEADER + "\n".join(found)})
    result = deteval.evaluate("gt", "dt.csv")
    # An object with a score of 0 excuses its own class, and "others" excuse none.
    assert result.matches.at(0.5).status.tolist() == [-1, 0, 1]
    assert dict(zip(result.classes.names, result.n_objects, strict=True)) == {"car": 1, "others": 0}


def test_a_visdrone_video(files):
    truth = "1,1,0,0,50,50,1,4,0,0\n2,2,0,0,50,50,1,1,0,1\n"
    files(
        {"gt/v.txt": truth, "dt/v.txt": "1,-1,0,0,50,50,0.9,4,-1,-1\n2,-1,0,0,50,50,0.8,4,-1,-1\n"}
    )
    assert deteval.evaluate("gt", "dt").ap[:, 0] == pytest.approx([0, 1])


MOT = "1,1,0,0,50,50,1,1,1\n1,2,100,0,50,50,0,8,1\n1,3,200,0,50,50,0,3,1\n2,1,5,0,50,50,1,1,0.5\n"


def test_which_rows_of_mot_count(files):
    found = "".join(
        f"1,-1,{x},0,50,50,{score}\n" for x, score in ((0, 2.5), (100, 1.5), (200, -0.5))
    )
    files({"seq/gt/gt.txt": MOT, "seq/det/det.txt": found, "seq/seqinfo.ini": "[Sequence]"})
    result = deteval.evaluate("seq", "seq")
    assert result.matches.at(0.5).status.tolist() == [1, 0]  # a car excuses nothing
    assert result.n_objects.tolist() == [2]


def test_mot_sequences_are_told_apart_and_people_are_picked_out(files):
    files({"gt/A/gt/gt.txt": MOT, "gt/B/gt/gt.txt": "3,1,0,0,50,50,1,1,1\n"})
    files({"dt/A.txt": "1,1,0,0,50,50,0.9,-1,-1,-1\n3,1,0,0,50,50,0.8,-1,-1,-1\n", "dt/B.txt": ""})
    assert deteval.evaluate("gt", "dt").matches.at(0.5).status.tolist() == [1, 0]
    files(
        {
            "dt.csv": HEADER
            + "B/img1/000003.jpg,person,1,0,0,50,50\nA/img1/000001.jpg,car,1,0,0,50,50\n"
        }
    )
    assert deteval.evaluate("gt", "dt.csv").matches.at(0.5).status.tolist() == [1]  # no cars


@pytest.mark.parametrize(
    "text",
    [
        '"1","1","1441","7","50","50","1","1","0.5"',
        "1;1;1.441;7,0;50;50;1;1;0,5",
        "1\t1\t1441 7 50 50 1",
    ],
)
def test_mot_as_a_spreadsheet_saves_it(files, text):
    files({"gt.txt": text})
    assert deteval.read("gt.txt").boxes.tolist() == [[1441, 7, 50, 50]]


def test_an_empty_field_does_not_shift_the_others(files):
    files({"det.txt": "1,-1,0,0,50,50,,-1,-1,-1\n" + "1,-1,0,0,50,50,0.5,-1,-1,-1\n" * 5})
    with pytest.raises(InputError, match=r"line 1: .* as many fields"):
        deteval.read("det.txt")


def test_files_with_different_separators(files):
    files({"gt/a.txt": "0;0;50;50;1;4;0;0", "gt/b.txt": "0,0,50,50,1,4,0,0"})
    assert len(deteval.read("gt")) == 2


def test_mot_with_classes_of_ones_own(files):
    files({"gt/gt.txt": "1,1,0,0,50,50,1,1,1\n1,2,100,0,50,50,1,2,1\n"})
    assert deteval.read("gt").classes.ids == (1, 2)
    files({"gt/labels.txt": "cow\nsheep\n"})
    rows = deteval.read("gt")
    assert (rows.classes.names, rows.crowd.any(), rows.metadata.findings) == (
        ("cow", "sheep"),
        False,
        (),
    )


def test_crowdhumans_results(files):
    people = [
        {"tag": "person", "fbox": [0, 0, 50, 50], "vbox": [0, 0, 9, 9], "head_attr": {"ignore": 1}},
        {"tag": "person", "fbox": [100, 0, 50, 50], "extra": {"ignore": 1, "occ": 1}},
    ]
    found = [{"box": [x, 0, 50, 50], "score": 0.9, "tag": 1} for x in (0, 100)]
    files({"gt.odgt": {"ID": "a,b", "gtboxes": people}, "dt.odgt": {"ID": "a,b", "dtboxes": found}})
    result = deteval.evaluate("gt.odgt", "dt.odgt", strict=True)
    assert result.matches.at(0.5).status.tolist() == [1, -1]
    assert result.matches.truth.attributes["vbox"][0] == [0, 0, 9, 9]


def test_bdd100ks_crowds_and_distractors(files):
    def label(category, x, **attributes):
        return {
            "category": category,
            "attributes": attributes,
            "box2d": {"x1": x, "y1": 0, "x2": x + 50, "y2": 50},
        }

    labels = [
        label("car", 0, occluded=True),
        label("car", 100, crowd=True),
        label("other vehicle", 200),
    ]
    frames = [
        {"name": "a.jpg", "attributes": {"weather": "rainy"}, "labels": labels},
        {"name": "b.jpg"},
    ]
    files(
        {
            "gt.json": {"frames": frames},
            "one/a.json": {"name": "a", "frames": [{"objects": labels}]},
        }
    )
    for path in ("gt.json", "one"):
        rows = deteval.read(path)
        assert (rows.classes.names, rows.crowd.tolist()) == (("car",), [False, True, True])
        assert rows.attributes["occluded"].tolist() == [True, None, None]
    assert [entry["weather"] for entry in deteval.read("gt.json").images.fields] == ["rainy", None]


def test_the_samples_of_the_benchmarks_are_read_whole(data):
    lines = (data / "crowdhuman_synthetic" / "gt.odgt").read_text().splitlines()
    count = sum(len(json.loads(line)["gtboxes"]) for line in lines)
    result = deteval.evaluate(
        *(data / "crowdhuman_synthetic" / f"{side}.odgt" for side in ("gt", "dt"))
    )
    assert (len(result.matches.truth), result.n_images) == (count, len(lines))
