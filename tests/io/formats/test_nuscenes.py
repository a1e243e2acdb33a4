import json
import math

import pytest
from support.benchmark_scenes import write_nuscenes

import deteval
from deteval._utils import blocks

pytestmark = pytest.mark.filterwarnings("ignore::deteval.InputWarning")


@pytest.fixture
def paths(tmp_path):
    return write_nuscenes(tmp_path, 1)


def changed(path, change):
    content = json.loads(path.read_text())
    change(content)
    path.write_text(json.dumps(content))


def first_box(content):
    return next(iter(content["results"].values()))[0]


@pytest.mark.parametrize("block", [200, 5000])
def test_any_layout_and_size_of_block_reads_alike(paths, monkeypatch, block):
    before = deteval.evaluate(*paths, "nuscenes").metrics
    content = json.loads(paths[1].read_text())
    content["meta"]["results"] = {"a": [{"size": "}, {"}]}
    for boxes in content["results"].values():
        boxes[:] = [dict(reversed(box.items())) | {"note": '} ], "x": [ {'} for box in boxes]
    paths[1].write_text(
        "\ufeff" + json.dumps(dict(reversed(content.items())), indent="\t"), "utf-8", newline="\r\n"
    )
    monkeypatch.setattr(blocks, "BLOCK_BYTES", block)
    assert (
        deteval.evaluate(paths[0].parent / "v1.0-trainval", paths[1], "nuscenes").metrics == before
    )


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"detection_name": "Unicorn"}, "record 1: the detection_name 'Unicorn' is not among car"),
        ({"attribute_name": "flying"}, "record 1: the attribute_name 'flying'"),
        ({"size": [1, 2]}, "record 1: its size is not 3 finite numbers"),
        ({"size": [1, -2, 1]}, "record 1 .* has a size below 0"),
        ({"translation": [1, math.nan, 2]}, "its translation is not 3 finite numbers"),
        ({"rotation": None}, "record 1: it has no rotation"),
        ({"detection_score": "0.5"}, "its detection_score is not a finite number"),
        ({"detection_score": -0.5}, "below 0"),
        ({"sample_token": "other"}, "not the key that it stands under"),
    ],
)
def test_a_bad_box_is_named(paths, fields, said):
    changed(paths[1], lambda content: first_box(content).update(fields))
    with pytest.raises(deteval.InputError, match=said):
        deteval.evaluate(*paths, "nuscenes")


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda c: c["results"].update(nowhere=[]), "lacks 1 of the 13 images"),
        (
            lambda c: c["results"][first_box(c)["sample_token"]].extend([first_box(c)] * 500),
            "allows 500",
        ),
        (lambda c: c["results"].update(a={"size": 1}), "expected a list of objects"),
        (lambda c: c.update(results=[first_box(c)]), "has no results"),
    ],
)
def test_bad_results_are_refused(paths, change, said):
    changed(paths[1], change)
    with pytest.raises(deteval.InputError, match=said):
        deteval.evaluate(*paths, "nuscenes")


@pytest.mark.parametrize("text", ["", " \n"])
def test_an_empty_file_is_called_empty(paths, text):
    paths[1].write_text(text)
    with pytest.raises(deteval.InputError, match="is empty"):
        deteval.evaluate(*paths, "nuscenes")


def test_a_sample_that_is_left_out_is_counted(paths):
    changed(paths[1], lambda content: content["results"].popitem())
    with pytest.raises(deteval.InputError, match="missing-results"):
        deteval.evaluate(*paths, "nuscenes")
    result = deteval.evaluate(*paths, "nuscenes", accept="missing-results")
    assert (result.n_images, result.warnings[0].code, result.warnings[0].count) == (
        11,
        "missing-results",
        1,
    )


def test_damaged_tables_are_named(paths):
    changed(paths[0] / "instance.json", list.pop)
    with pytest.raises(
        deteval.InputError, match=r"sample_annotation.json, record \d+: the instance"
    ):
        deteval.evaluate(*paths, "nuscenes")
    (paths[0] / "sample.json").write_text((paths[0] / "sample.json").read_text()[:500])
    with pytest.raises(deteval.InputError, match=r"sample.json, line \d+.*truncated"):
        deteval.evaluate(*paths, "nuscenes")
    (paths[0] / "ego_pose.json").unlink()
    with pytest.raises(deteval.InputError, match=r"lacks the tables ego_pose\.json"):
        deteval.evaluate(*paths, "nuscenes")


def test_samples_are_the_frames_of_their_scene(paths):
    images = deteval.read(paths[0], iou_type="box3d").images
    assert images.sequence == tuple(entry["scene"] for entry in images.fields)
    for scene in set(images.sequence):
        frames = images.frame[[name == scene for name in images.sequence]]
        assert sorted(frames) == list(range(len(frames)))
