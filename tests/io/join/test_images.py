"""Images whose ids are the file names of other images. Every detection is exact, so AP is 1."""

import json
from itertools import permutations

import numpy as np
import pytest

import deteval

pytestmark = pytest.mark.filterwarnings("ignore::deteval.InputWarning")

FILES = dict(enumerate(sorted(f"{number}.jpg" for number in range(1, 13)), 1))


def truth(kind=int):
    return {
        "images": [{"id": kind(i), "file_name": name} for i, name in FILES.items()],
        "categories": [{"id": 1, "name": "a"}],
        "annotations": [{"id": i, "image_id": kind(i), **box(i)} for i in FILES],
    }


def box(i):
    return {"category_id": 1, "bbox": [50 * i, 0, 40, 40]}


@pytest.mark.parametrize("kinds", [(str, str), (int, str), (str, int), (int, int)])
@pytest.mark.parametrize("options", [{}, {"dt_box_format": "xywh"}])
@pytest.mark.parametrize("stray", [False, True])
def test_bare_ids_are_ids(kinds, options, stray):
    found = [{"image_id": kinds[1](i), **box(i), "score": 1 / i} for i in FILES]
    found += [{**found[0], "category_id": 9}] * stray
    assert deteval.evaluate(truth(kinds[0]), found, **options).mmap == pytest.approx(1)


def scored(tmp_path, id_of, **options):
    found = [
        {"image_id": id_of(i), "file_name": name, **box(i), "score": 1 / i}
        for i, name in FILES.items()
    ]
    (tmp_path / "dt.json").write_text(json.dumps(found))
    result = deteval.evaluate(truth(), tmp_path / "dt.json", **options)
    return round(result.mmap, 9), "ambiguous-join" in [each.code for each in result.warnings]


def test_one_id_that_is_a_stem_does_not_make_ultralytics(tmp_path):
    assert scored(tmp_path, int) == (1, False)


def test_stems_that_are_ids_too_are_reported(tmp_path):
    def stem(i):
        return int(FILES[i].removesuffix(".jpg"))

    assert scored(tmp_path, stem) == (1, True)
    assert scored(tmp_path, stem, dt_format="ultralytics") == (1, False)
    assert scored(tmp_path, stem, dt_format="coco", accept="ambiguous-join")[0] < 0.5


@pytest.mark.parametrize("order", list(permutations(["image_id", "file_name", "score"])))
@pytest.mark.parametrize("spell", [int, "{:06}".format])
@pytest.mark.parametrize("indent", [None, 2])
def test_stems_are_seen_in_any_order_of_keys(tmp_path, order, spell, indent):
    found = []
    for i, name in FILES.items():
        given = {"image_id": spell(int(name[:-4])), "file_name": f"val/{name}", "score": 1 / i}
        found.append(box(i) | {key: given[key] for key in order})
    (tmp_path / "dt.json").write_text(json.dumps(found, indent=indent))
    assert deteval.evaluate(truth(), tmp_path / "dt.json").mmap == pytest.approx(1)


@pytest.mark.parametrize("column", ["file_name", "Filename", "image name", "stem", "path"])
@pytest.mark.parametrize("width", [1, 6])
def test_numbers_in_a_column_of_file_names_are_names(tmp_path, column, width):
    rows = [f"{name[:-4]:0>{width}},a,{50 * i},0,40,40,{1 / i}" for i, name in FILES.items()]
    (tmp_path / "dt.csv").write_text("\n".join([f"{column},class,left,top,w,h,score", *rows]))
    assert deteval.evaluate(truth(), tmp_path / "dt.csv", strict=True).mmap == pytest.approx(1)


def test_label_files_join_by_name_though_their_numbers_are_ids_too(tmp_path):
    (tmp_path / "gt").mkdir()
    for i, name in FILES.items():
        (tmp_path / "gt" / f"{name[:-4]}.txt").write_text(f"a {50 * i} 0 40 40\n")
    found = truth()
    found["annotations"] = [each | {"score": 1 / each["id"]} for each in found["annotations"]]
    result = deteval.evaluate(tmp_path / "gt", found, gt_box_format="xywh")
    assert result.mmap == pytest.approx(1)


def video(id_of_frame, speed, seed=0):
    """Files from 0 and ids from 1. An object moves on, and is found in all but the end frames."""
    noise = np.random.default_rng(seed).normal(0, 1, (60, 4))
    boxes = np.array([[10 + speed * frame, 10, 60, 100] for frame in range(60)])
    gt = {
        "images": [{"id": n + 1, "file_name": f"clip/{n:06}.jpg"} for n in range(60)],
        "annotations": [
            {"id": n + 1, "image_id": n + 1, "category_id": 1, "bbox": boxes[n].tolist()}
            for n in range(60)
        ],
    }
    found = (boxes + noise).tolist()
    return gt, [
        {"image_id": id_of_frame(n), "category_id": 1, "bbox": found[n], "score": 1 / n}
        for n in range(1, 59)
    ]


def doubts(*sides):
    result = deteval.evaluate(*sides, accept="ambiguous-join")
    return [finding.message for finding in result.warnings if finding.code == "ambiguous-join"]


@pytest.mark.parametrize("speed", [3, 100])
def test_bare_stems_are_reported_if_the_boxes_fit_them_better(speed):
    (message,) = doubts(*video(lambda frame: frame, speed))
    assert "joined by id, to 'clip/000000.jpg', but may be 'clip/000001.jpg'" in message
    gt, dt = video(lambda frame: frame, speed)
    assert deteval.evaluate(gt, dt, dt_format="ultralytics", strict=True).map_at(0.5) > 0.95


@pytest.mark.parametrize("speed", [0, 3, 100])
@pytest.mark.parametrize("seed", range(10))
def test_true_ids_of_frames_get_no_warning(speed, seed):
    assert doubts(*video(lambda frame: frame + 1, speed, seed)) == []
