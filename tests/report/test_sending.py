"""A report, a comment and a chart are made to be sent, so they name no folder."""

import base64
import html
import json
import re
import zlib

import pytest
from PIL import Image

import deteval
from deteval._analysis.short_paths import PathShortener, shortest_endings

pytestmark = pytest.mark.filterwarnings("ignore::deteval.InputWarning")
MARK = "WARD"
MODELS = [f"{MARK} runs/{MARK}/{name}/dt.csv" for name in ("old", "new", "third")]
READING = [
    *("--dt-names", f"{MARK}, {MARK} names/{MARK} (old)/names.txt"),
    *("--image-list", f"{MARK} lists/list.txt"),
]
TRUTH = f"{MARK}/O'{MARK} labels/gt.json"


@pytest.fixture
def root(files, tmp_path):
    """Each input and each image lies in marked folders, and the inputs earn warnings."""
    names = [f"/{MARK}/{MARK} {n}/{n}.png" for n in range(12)]
    truth = {
        "images": [
            {"id": n, "file_name": name, "width": 100, "height": 100}
            for n, name in enumerate(names)
        ],
        "categories": [{"id": 1, "name": "cat/dog"}],
        "annotations": [
            {"id": at + 1, "image_id": n, "category_id": 1, "bbox": [10, 10, 30, 30]}
            for at, n in enumerate([0, *range(12)])
        ],
    }
    contents = {TRUTH: json.dumps(truth), READING[1]: "cat/dog\n", READING[3]: "\n".join(names)}
    for at, path in enumerate(MODELS):
        rows = [f"{name},0,0.{50 + n},10,10,40,40" for n, name in enumerate(names) if n != at + 1]
        rows.append(f"{names[5]},0,0.1,60,60,50,50")
        contents[path] = "\n".join(["image,class,score,xmin,ymin,xmax,ymax", *rows])
    files(contents)
    (folder := tmp_path / f"{MARK} pictures" / "images" / MARK).mkdir(parents=True)
    Image.new("RGB", (100, 100)).save(folder / "1.png")
    return tmp_path


def decoded(page):
    """The page's text, with its packed data."""
    parts = re.findall(r'data-part="\w+">(.*?)</script>', page)
    data = b"".join(zlib.decompress(base64.b64decode(part)) for part in parts)
    return html.unescape(re.sub(r"base64,[\w+/=]+|data-part=.*", "", page)) + repr(data)


@pytest.mark.parametrize("is_absolute", [False, True])
def test_a_report(cli, root, is_absolute):
    words = [TRUTH, *MODELS[:2], *READING, "--images", f"{MARK} pictures/images"]
    words = [root / word if is_absolute and MARK in word else word for word in words]
    run = cli("report", *words, "--resamples", 20)
    assert (run.status, MARK in run.err) == (0, True)
    text = decoded((root / "report.html").read_text("utf-8"))
    assert not re.findall(f".{{,60}}(?:{MARK}|{root.name}).{{,60}}", text)
    assert all(name in text for name in ("old/dt.csv", "gt.json", "names.txt", '"11.png"'))


def test_a_report_of_a_saved_result(cli, root):
    names = root / f"{MARK} names" / f"my {MARK}" / "names.txt"
    names.parent.mkdir(parents=True)
    names.write_text("cat/dog")
    deteval.evaluate(root / TRUTH, root / MODELS[0], dt_names=names).save("run.deteval")
    text = decoded(deteval.write_report(None, deteval.load("run.deteval")).html)
    assert (MARK in text, root.name in text, "names.txt" in text) == (False, False, True)


@pytest.mark.parametrize("count", [2, 3])
def test_a_comment_and_its_chart(cli, root, monkeypatch, count):
    figures = []
    monkeypatch.setattr("deteval.cli.plots.save_figure", lambda figure, _: figures.append(figure))
    flags = ["--resamples", 20, "--markdown", "--plots", "charts"]
    run = cli("compare", TRUTH, *MODELS[:count], *READING, *flags)
    assert (run.status, MARK in run.err, MARK in run.out) == (0, True, False), run.out
    assert all(text in run.out for text in ("`old/dt.csv`", "`new/dt.csv`", "**Warning**"))
    labels = {label.get_text() for label in figures[0].axes[0].get_yticklabels()}
    assert labels == {path.split("/", 2)[2] for path in MODELS[:count]}


@pytest.mark.parametrize(
    ("paths", "endings"),
    [
        (["/a/b/c.json"], ["c.json"]),
        (["/a/x/labels/", "/a/y/labels"], ["x/labels", "y/labels"]),
        (["dt.json", "/a/new/dt.json"], ["dt.json", "new/dt.json"]),
        (["/a/b/c", "/a/b/c"], ["c", "c"]),
        (["/s/a/x/1", "/s/b/x/1", "/s/y/1"], ["a/x/1", "b/x/1", "y/1"]),
        ([r"C:\ward\a\1.jpg", r"C:\ward\b\1.jpg"], [r"a\1.jpg", r"b\1.jpg"]),
        (["/a/b", "a/b", ""], ["/a/b", "a/b", ""]),
    ],
)
def test_the_shortest_endings(paths, endings):
    assert shortest_endings(paths) == endings


@pytest.mark.parametrize(
    ("message", "shortened"),
    [
        ("/a/Client X/n.txt, line 3: see b/c.txt.", "n.txt, line 3: see c.txt."),
        ("a/one.txt is a copy of a/two.txt", "one.txt is a copy of two.txt"),
        ("(image 'Ward 7/a b.jpg') and ['x\\\\y.jpg']", "(image 'a b.jpg') and ['y.jpg']"),
        ("'/data/Ward-7-of-the-...ry-long-name.jpg'", "'ry-long-name.jpg'"),
        ('Pass images="/a/b/val".', 'Pass images="val".'),
        ("The class 'cat/dog' has 1/3: see docs/formats.md.", None),
    ],
)
def test_paths_that_no_result_records(message, shortened):
    box = {"image_id": 1, "category_id": 1, "bbox": [0, 0, 9, 9]}
    truth = {"annotations": [box], "categories": [{"id": 1, "name": "cat/dog"}]}
    result = deteval.evaluate(truth, [box | {"score": 1}])
    assert PathShortener([result])(message) == (shortened or message)
