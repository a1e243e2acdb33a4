"""Lists of class names, as people save them."""

import pytest
from support.inputs import codes

import deteval

pytestmark = pytest.mark.filterwarnings("ignore::deteval.InputWarning")
LABELS = {"gt/a.txt": "0 0.2 0.2 0.1 0.1\n1 0.6 0.6 0.2 0.2"}


@pytest.mark.parametrize(
    "text",
    [
        "cat\nbig dog", "cat,\nbig dog,", '"cat"\n"big dog"', "name\ncat\nbig dog",
        '"id","name"\n"0","cat"\n"1","big dog"', '"0","cat"\n"1","big dog"',
        "sep=;\nid;name\n0;cat\n1;big dog", "id,name,\n0,cat,\n1,big dog,", "0,cat,,\n1,big dog,,",
        "name,id\nbig dog,1\ncat,0", "big dog,1\ncat,0", ",name\n0,cat\n1,big dog",
        ",0\n0,cat\n1,big dog", ",id,name\n0,1,big dog\n1,0,cat", "0 cat\n1 big dog",
        "0: cat\n1: big dog", "id\tname\n0\tcat\n1\tbig dog", "id name\n0 cat\n1 big dog",
        "Our classes\n\nClass ID,Class Name,Colour\n0,cat,red\n1,big dog,blue",
        "```csv\nid,name\n0,cat\n1,big dog\n```", "name,colour\ncat,red\nbig dog,blue",
    ],
)  # fmt: skip
def test_lists_and_tables(files, text):
    files(LABELS | {"list.txt": text})
    assert deteval.read("gt", gt_names="list.txt").classes.names == ("cat", "big dog")


@pytest.mark.parametrize(
    "names",
    [
        ("name", "address"),
        ("10 euro", "20 euro"),
        ("size 1", "size 2"),
        ("tench, Tinca", "ray, eagle"),
    ],
)
def test_names_that_look_like_tables(files, names):
    files(LABELS | {"gt/classes.txt": "\n".join(names)})
    assert deteval.read("gt").classes.names == names


def test_a_header_is_named(files):
    files(LABELS | {"gt/classes.txt": "name\ncat\ndog", "dt/a.txt": "0 0.2 0.2 0.1 0.1 0.9"})
    assert "names-header" in codes(deteval.evaluate("gt", "dt"))


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252", "gbk"])
def test_a_list_in_another_encoding_is_refused_by_name(files, encoding):
    files(LABELS | {"gt/classes.txt": "café\ndog".encode(encoding)})
    with pytest.raises(deteval.InputError, match=r"classes\.txt.*UTF-8"):
        deteval.read("gt")


def test_classes_that_share_a_name_are_named(files):
    files(LABELS | {"dt/a.txt": "0 0.2 0.2 0.1 0.1 0.9"})
    result = deteval.evaluate("gt", "dt", gt_names=["pet", "pet"], dt_format="yolo")
    assert codes(result) == ["similar-labels"]


@pytest.mark.slow
def test_a_json_file_is_not_read_as_yaml(files):
    padding = [{"id": n, "bbox": [1, 2, 3, 4]} for n in range(200_000)]  # past YAML's size limit
    categories = [{"id": 0, "name": "cat"}, {"id": 1, "name": "dog"}]
    files(LABELS | {"gt.json": {"annotations": padding, "categories": categories}})
    assert deteval.read("gt", gt_names="gt.json").classes.names == ("cat", "dog")


def test_a_name_with_a_leading_space_survives_conversion(files, cli):
    rows = [{"image_id": 1, "category_id": n, "bbox": [20 * n, 0, 10, 10]} for n in (1, 2)]
    files({
        "gt.json": {
            "images": [{"id": 1, "file_name": "a.jpg", "width": 100, "height": 100}],
            "categories": [{"id": 1, "name": " cat"}, {"id": 2, "name": "big  dog"}],
            "annotations": rows,
        },
        "dt.json": [row | {"score": 0.9} for row in rows],
    })  # fmt: skip
    assert cli("convert", "gt.json", "labels", "--to", "yolo").status == 0
    assert cli("convert", "dt.json", "found", "--to", "yolo", "--gt", "gt.json").status == 0
    for pair in (("labels", "found"), ("gt.json", "found")):
        assert deteval.evaluate(*pair).mmap == pytest.approx(1)


def test_two_unicode_spellings_in_one_file_are_one_class():
    box = {"image_id": 1, "bbox": [0, 0, 10, 10]}
    categories = [{"id": 1, "name": "caf\u00e9"}, {"id": 2, "name": "cafe\u0301"}]
    truth = {"categories": categories, "annotations": [box | {"category_id": 1}]}
    assert deteval.evaluate(truth, [box | {"category_id": 2, "score": 1}]).mmap == pytest.approx(1)


@pytest.mark.parametrize("in_file", [False, True])
def test_a_name_beside_an_id_that_disagrees(files, in_file):
    box = {"image_id": 1, "bbox": [0, 0, 10, 10], "category_id": 1}
    truth = {
        "categories": [{"id": 1, "name": "cat"}, {"id": 2, "name": "dog"}],
        "annotations": [box],
    }
    for name, expected in (("cat", []), ("dog", ["class-names-differ"])):
        found = [box | {"score": 1, "category_name": name}]
        files({"dt.json": found})
        dt = "dt.json" if in_file else found
        assert codes(deteval.evaluate(truth, dt, accept=expected)) == expected
