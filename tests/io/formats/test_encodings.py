"""Text is UTF-8, with or without a byte-order mark. Anything else gets one error."""

import bz2
import codecs
import json
import pickle

import pytest

import deteval

TRUTH = {
    "images": [{"id": 1, "file_name": "a.jpg", "width": 100, "height": 100}],
    "categories": [{"id": 1, "name": "café"}],
    "annotations": [{"id": 1, "image_id": 1, "category_id": 1, "bbox": [10, 20, 30, 40]}],
}
TEXTS = {
    "gt.json": json.dumps(TRUTH, ensure_ascii=False),
    "gt.csv": '"image",class,xmin,ymin,xmax,ymax\na.jpg,café,10,20,40,60\n',
    "headless.csv": "a.jpg,10,20,40,60,café\n",
    "a.txt": "café 10 20 40 60\n",
}


@pytest.mark.parametrize("name", TEXTS)
def test_a_byte_order_mark_is_skipped(files, name):
    files({name: codecs.BOM_UTF8 + TEXTS[name].encode()})
    truth = deteval.read(name, gt_box_format="xyxy" if name == "a.txt" else None)
    assert (truth.boxes.tolist(), truth.classes.names) == ([[10, 20, 30, 40]], ("café",))
    assert truth.images.names in (["a.jpg"], ["a"])


@pytest.mark.parametrize("name", TEXTS)
@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le", "utf-16-be"])
def test_another_encoding_is_refused(files, name, encoding):
    files({name: TEXTS[name].encode(encoding)})
    with pytest.raises(deteval.InputError, match=name):
        deteval.read(name)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
@pytest.mark.parametrize("text", ["€ note\ncoin\n", "note\n€ coin\n"])
def test_a_list_of_names_gets_the_one_error(files, text, encoding):
    files({"gt/a.txt": "0 0.2 0.2 0.1 0.1", "names.txt": text.encode(encoding)})
    with pytest.raises(deteval.InputError, match=r"names\.txt, line \d: .* is not UTF-8 text"):
        deteval.evaluate("gt", "gt", gt_names="names.txt")


@pytest.mark.parametrize("name", ["gt.csv", "gt.json", "gt.pkl"])
@pytest.mark.parametrize(
    "content",
    [
        ("€," + TEXTS["gt.csv"]).encode("cp1252"),
        TEXTS["gt.csv"].encode("utf-16"),
        pickle.dumps(TRUTH),
    ],
    ids=["euro", "utf-16", "pickle"],
)
def test_the_error_has_the_place_and_the_remedy(files, name, content):
    files({name: content})
    with pytest.raises(deteval.InputError, match=r"line 1.*not UTF-8 text\. Save") as raised:
        deteval.read(name)
    assert raised.value.code == "encoding"


def test_classify_gives_the_same_error(files, cli):
    files({"outputs": bz2.compress(b"x")})
    assert "is not UTF-8 text" in cli("classify", "outputs").err
