"""Images whose ids are the file names of other images. Every detection is exact, so AP is 1."""

import json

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
    assert scored(tmp_path, stem, dt_format="coco")[0] < 0.5
