import base64
import io
import re

import numpy as np
import pytest
from PIL import Image
from support.pages import scenes_of
from support.scenes import random_scene, write_scene

import deteval
from deteval import Detections, GroundTruth

pytestmark = pytest.mark.filterwarnings("ignore::deteval.InputWarning")


def row_of(report, section, name):
    html = report.html.partition(f'<section id="{section}">')[2]
    row = re.search(rf'<th scope="row"[^>]*>{name}</th>(.*?)</tr>', html, re.DOTALL)[1]
    return [re.sub("<[^>]*>", "", cell).strip() for cell in re.split("<td[^>]*>", row)[1:]]


def test_the_page_shows_a_worked_example():
    # Of two cats, one is found at 0.9 and one is taken for a dog at 0.8. The dog is found at 0.7.
    boxes = [[0, 0, 50, 50], [100, 0, 150, 50], [200, 0, 250, 50]]
    truth = GroundTruth.from_arrays([1] * 3, ["cat", "cat", "dog"], boxes)
    found = Detections.from_arrays([1] * 3, ["cat", "dog", "dog"], boxes, [0.9, 0.8, 0.7])
    report = deteval.write_report(None, deteval.evaluate(truth, found, "voc12"))
    assert row_of(report, "thresholds", "dog")[:2] == ["0.700", "0.500"]
    assert "leaves 1 miss: 1 in the wrong class." in report.html


@pytest.mark.slow
def test_the_command_writes_what_the_other_commands_say(cli, demo, tmp_path):
    files, page = (*demo, demo[1].with_name("dt_b.json")), tmp_path / "out" / "r.html"
    flags = ("--resamples", 100, "--json", "-")
    shown = cli("report", *files, "-o", page, "--precision", 0.9, *flags).json
    first = shown["models"][0]
    cut = first["thresholds"]["overall"]["printed"]
    assert shown["compare"] == cli("compare", *files, *flags, "--score", cut).json
    assert first["diagnose"] == cli("diagnose", *demo, "--score", cut, "--json", "-").json
    assert first["thresholds"] == cli("thresholds", *demo, "--precision", 0.9, "--json", "-").json
    html = page.read_text("utf-8")
    assert "<title>Comparison of two detectors on 60 images</title>" in html
    assert not re.search(r'(src|href)="(?!#|data:)|url\(|@import', html)


@pytest.mark.parametrize("goal", ["--beta 2", "--precision 0.8 --by-bound --confidence 0.9"])
def test_every_goal_of_thresholds_can_be_reported(cli, demo, tmp_path, goal):
    flags = (*goal.split(), "--json", "-")
    (model,) = cli("report", *demo, "-o", tmp_path / "r.html", *flags).json["models"]
    assert model["thresholds"] == cli("thresholds", *demo, *flags).json
    assert model["thresholds"] != cli("thresholds", *demo, "--json", "-").json


@pytest.mark.parametrize(
    "flags",
    [
        "-o x.png",
        "--top 0",
        "--top 999",
        "--names a b",
        "--images nowhere",
        "--seed -1",
        "--max-size 0",
    ],
)
def test_bad_flags_get_one_message_and_no_file(cli, demo, tmp_path, monkeypatch, flags):
    monkeypatch.chdir(tmp_path)
    run = cli("report", *demo, *flags.split())
    assert (run.status, run.err.count("\n"), list(tmp_path.iterdir())) == (2, 1, [])


def test_an_input_is_not_overwritten(cli, tmp_path):
    gt, dt = write_scene(tmp_path, random_scene(0)[0], [])
    assert cli("report", gt, dt, "-o", dt).status == 2
    assert dt.read_text() == "[]"


def test_a_nil_change_has_no_sign():
    truth = GroundTruth.from_arrays(range(3000), [1] * 3000, [[0, 0, 9, 9]] * 3000)
    a, b = (
        Detections.from_arrays(
            range(3000), [1] * 3000, [[0, 0, 9, 9]] * 2999 + [last], [0.5] * 3000
        )
        for last in ([0, 0, 9, 9], [0, 0, 1, 1])
    )
    report = deteval.write_report(None, *(deteval.evaluate(truth, dt, "voc12") for dt in (a, b)))
    assert report.comparison.delta == pytest.approx(-1 / 3000)
    assert row_of(report, "comparison", "mmAP")[2] == "0.000"


@pytest.mark.slow
def test_pictures_fill_the_size_that_is_allowed(tmp_path):
    noise = np.random.default_rng(0).integers(0, 256, (500, 200, 400, 3), np.uint8)
    names = [f"{at}.jpg" for at in range(500)]
    for name, pixels in zip(names, noise, strict=True):
        Image.fromarray(pixels).save(tmp_path / name)
    counts = []
    for size in (1, 3):
        report = deteval.write_report(None, missed_on(names), images=tmp_path, max_size=size)
        counts.append(sum(picture is not None for picture in pictures_of(report)))
        assert 0.6e6 * size < len(report.html) < 1e6 * size
        assert f"the pictures of {counts[-1]} of the 500 images" in report.html
    assert counts[1] > 3 * counts[0]


def missed_on(names, width=40, height=20):
    truth = {
        "images": [
            {"id": at, "file_name": str(name), "width": width, "height": height}
            for at, name in enumerate(names)
        ],
        "annotations": [
            {"image_id": at, "category_id": 1, "bbox": [0, 0, 9, 9]} for at in range(len(names))
        ],
    }
    return deteval.evaluate(truth, [])


def pictures_of(report):
    urls = [scene["picture"] for scene in scenes_of(report).values()]
    return [url and Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2]))) for url in urls]


def test_missing_and_corrupt_pictures_are_noted_and_none_comes_from_outside(tmp_path):
    folder = tmp_path / "images"
    (folder / "sub").mkdir(parents=True)
    for name in ("images/sub/good.jpg", "images/deep.png", "up.png", "absolute.png", "linked.png"):
        Image.new("I;16" if "deep" in name else "RGB", (40, 20)).save(tmp_path / name)
    (folder / "corrupt.jpg").write_bytes((folder / "sub/good.jpg").read_bytes()[:300])
    (folder / "link.png").symlink_to(tmp_path / "linked.png")
    names = ["C:\\set\\good.jpg", "deep.png", "corrupt.jpg", "absent.jpg", "../up.png", "link.png"]
    result = missed_on([*names, tmp_path / "absolute.png"])
    with pytest.warns(deteval.InputWarning, match="picture-unusable.*corrupt.jpg"):
        report = deteval.write_report(None, result, images=folder)
    assert [image is not None for image in pictures_of(report)] == [True] * 2 + [False] * 5
    assert (
        report.warnings[-1].count
        == sum(bool(s["problem"]) for s in scenes_of(report).values())
        == 5
    )
    with pytest.raises(deteval.InputError, match="strict"):
        deteval.write_report(None, result, images=folder, strict=True)


@pytest.mark.slow
def test_pictures_are_turned_as_their_exif_says_unless_annotated_as_stored(tmp_path):
    stored, exif = Image.new("RGB", (40, 20)), Image.Exif()
    stored.paste("white", (0, 0, 20, 20))
    exif[0x0112] = 6  # a quarter turn clockwise: the left half becomes the top
    stored.save(tmp_path / "a.jpg", exif=exif, comment="private")
    (upright,) = pictures_of(
        deteval.write_report(None, missed_on(["a.jpg"], 20, 40), images=tmp_path)
    )
    assert upright.size == (20, 40)
    assert upright.getpixel((10, 5))[0] > 200 > 50 > upright.getpixel((10, 35))[0]
    assert not upright.getexif()
    assert "comment" not in upright.info
    (as_stored,) = pictures_of(deteval.write_report(None, missed_on(["a.jpg"]), images=tmp_path))
    assert as_stored.size == (40, 20)
    square = deteval.write_report(None, missed_on(["a.jpg"], 40, 40), images=tmp_path)
    assert "annotated as 40 by 40" in square.html


def test_a_name_that_fits_two_pictures_gets_neither(tmp_path):
    for folder in ("train", "val"):
        (tmp_path / folder).mkdir()
        Image.new("RGB", (40, 20)).save(tmp_path / folder / "a.jpg")
    report = deteval.write_report(None, missed_on(["a.jpg"]), images=tmp_path)
    assert pictures_of(report) == [None]
    assert "'train/a.jpg' or 'val/a.jpg'" in report.warnings[-1].message


def test_a_corrupt_picture_is_not_fatal_where_no_size_is_stated(cli, tmp_path):
    truth, found = random_scene(1)
    for image in truth["images"]:
        del image["width"], image["height"]
        (tmp_path / image["file_name"]).write_text("not a picture")
    files = write_scene(tmp_path, truth, found)
    run = cli("report", *files, "--images", tmp_path, "-o", tmp_path / "r.html")
    assert (run.status, "[picture-unusable]" in run.err) == (0, True)


def test_past_a_limit_only_the_commonest_classes_are_listed(demo, monkeypatch):
    monkeypatch.setattr("deteval._report.markup.MAX_LISTED_CLASSES", 2)
    result = deteval.evaluate(*demo)
    html = deteval.write_report(None, result, result, resamples=100).html
    assert "list the 2 with the most objects" in html
    assert set(re.findall(r'data-class="(\w+)"', html)) == {"person", "car"}
