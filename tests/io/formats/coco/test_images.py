"""A data set's list of images, which is scanned into columns where it has the usual form."""

import json
import pickle

import pytest
from support.json_twin import assert_agreement

import deteval
from deteval._utils import blocks

OBJECT = {"image_id": 3, "category_id": 1, "bbox": [0, 0, 5, 5], "id": 1}
IMAGES = [{"id": 30 - n, "file_name": f"é{n}.jpg", "width": 10 + n, "height": 9} for n in range(30)]
LISTS = {
    "usual": IMAGES,
    "empty": [],
    "a key of the last alone": [*IMAGES, {"id": 99, "neg_category_ids": [{"id": 5, "width": 1}]}],
    "many keys": [image | {f"{image['id']}.{n}": 0 for n in range(5)} for image in IMAGES],
    "odd sizes": [{"id": 3, "width": -1, "height": None}, {"id": 4, "width": 1e999}, {"id": 5}],
    "a size in text": [*IMAGES, {"id": 99, "width": "64", "height": True}],
    "an id in text": [*IMAGES, {"id": "a"}],
    "odd numbers for ids": [*IMAGES, {"id": -1}, {"id": 40.0}, {"id": 2**70}],
    "a repeated id": [*IMAGES, IMAGES[3]],
    "no id": [*IMAGES, {"width": 1}],
    "no object": [*IMAGES, 7],
    "a long entry": [*IMAGES, {"id": 99, "caption": "}, {" * 2000}],
}


def data_set(images):
    return {"images": images, "annotations": [OBJECT], "categories": [{"id": 1, "name": "a"}]}


def images_read(source):
    try:
        truth = deteval.read(source, "coco")
    except deteval.InputError as error:
        return error.code
    images = pickle.loads(pickle.dumps(truth)).images
    return images.ids, images.file_names, repr(images.sizes), list(images.fields), truth.image[0]


@pytest.mark.parametrize("block_bytes", [100, 1 << 20])
@pytest.mark.parametrize("name", LISTS)
def test_a_file_gives_the_images_of_its_parsed_dict(name, block_bytes, tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", block_bytes)
    content, path = data_set(LISTS[name]), tmp_path / "gt.json"
    assert_agreement(path, json.dumps(content, ensure_ascii=False).encode())
    assert images_read(path) == images_read(content)


def test_the_fields_outlast_the_file(tmp_path):
    (path := tmp_path / "gt.json").write_text(json.dumps(data_set(IMAGES)))
    truth = deteval.read(path)
    path.write_text("gone")
    assert truth.images.file_names[:2] == ("é29.jpg", "é28.jpg")


def test_scoring_parses_only_a_few_images(tmp_path):
    (path := tmp_path / "gt.json").write_text(json.dumps(data_set(IMAGES)))
    result = deteval.evaluate(path, [OBJECT | {"score": 1}])
    assert result.mmap == pytest.approx(1)
    assert "_parsed" not in vars(result.matches.truth.images.fields)
