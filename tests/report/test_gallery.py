"""`result.gallery`: captions by arithmetic, crops by their pixels, and lists by the page."""

import json

import numpy as np
import pytest
from PIL import Image

import deteval
from deteval._report.explorer.listing import KINDS

pytestmark = pytest.mark.filterwarnings("ignore::deteval.InputWarning")
CAT, DOG = 1, 2
BLUE, ORANGE = (0, 114, 178), (213, 94, 0)


def scored(objects, detections, name="a.png", **keywords):
    """Score one image of 400 by 300 pixels. A row is its class, its shape and any score."""

    def record(label, shape, score=None):
        fields = shape if isinstance(shape, dict) else {"bbox": shape}
        return {"image_id": 1, "category_id": label, **fields} | ({"score": score} if score else {})

    truth = {
        "images": [{"id": 1, "file_name": name, "width": 400, "height": 300}],
        "categories": [{"id": CAT, "name": "cat"}, {"id": DOG, "name": "dog"}],
        "annotations": [record(*row) | {"id": at} for at, row in enumerate(objects, 1)],
    }
    return deteval.evaluate(truth, [record(*row) for row in detections], **keywords)


@pytest.fixture
def result():
    """Squares of 40 pixels in a row, each with another fault."""
    objects = [(CAT, [50 * at, 0, 40, 40]) for at in range(6)]
    detections = [
        (CAT, [0, 0, 40, 40], 0.99),
        (CAT, [0, 0, 40, 30], 0.9),
        (CAT, [50, 0, 40, 10], 0.8),
        (DOG, [100, 0, 40, 40], 0.7),
        (DOG, [150, 0, 40, 8], 0.6),
        (CAT, [200, 0, 40, 40], 0.499),
        (DOG, [300, 200, 40, 40], 0.55),
    ]
    return scored(objects, detections)


@pytest.mark.parametrize(
    ("kind", "name", "why"),
    [
        ("background", "dog 0.55", "on no labelled object"),
        ("localisation", "cat 0.80", "placed too loosely; IoU 0.250, needs 0.5"),
        ("classification", "dog 0.70", "on a label of cat; IoU 1.000"),
        ("both", "dog 0.60", "on a label of cat; IoU 0.200, needs 0.5"),
        ("duplicate", "cat 0.90", "on an object already found; IoU 0.750"),
        ("low-score", "cat", "detected as cat 0.499; IoU 1.000; needs a score of 0.5"),
        ("loosely-placed", "cat", "detected as cat 0.80; IoU 0.250, needs 0.5"),
        ("wrong-class", "cat", "detected as dog 0.70; IoU 1.000"),
        ("hits", "cat", "detected as cat 0.99; IoU 1.000"),
    ],
)
def test_a_card_says_why_it_is_listed(result, kind, name, why):
    (card,) = result.gallery(kind, score=0.5).cards
    assert (card.name, card.image) == (name, "a.png")
    assert card.why.endswith(why)


def test_classes_thresholds_and_length(result):
    def names(*words, **keywords):
        return [card.name for card in result.gallery(*words, score=0.5, **keywords).cards]

    assert names("alarms", classes="dog") == ["dog 0.70", "dog 0.60", "dog 0.55"]
    assert names("errors", n=3) == ["cat 0.90", "cat", "cat 0.80"]
    assert names("localisation", iou=0.22) == []  # which was not scored, and which 0.25 reaches
    assert result.gallery("misses", score=0.5, n=2).summary.startswith("2 of 5 · all classes")
    assert result.gallery("missed", classes=[DOG]).summary.startswith("None · dog")


def test_misses_that_are_no_fault_of_a_box():
    pair = [(CAT, [0, 0, 40, 40]), (CAT, [0, 0, 40, 30])]
    (card,) = scored(pair, [(CAT, [0, 0, 40, 40], 0.9)]).gallery("missed", score=0.5).cards
    assert card.why == "another label took that detection; detection: cat 0.90; IoU 0.750"
    crowd = [(CAT, [3 * at, 200, 2, 2], 0.9) for at in range(100)]
    limited = scored(pair[:1], [*crowd, (CAT, [0, 0, 40, 40], 0.6)])
    (card,) = limited.gallery("past-limit", score=0.5).cards
    assert card.why.startswith("detected as cat 0.60; found only by a detection past")


@pytest.mark.parametrize(
    ("label", "box", "why"),
    [
        (DOG, [110, 110, 20, 20], "on an ignored label of cat"),
        (CAT, [80, 80, 42, 42], "partly on an ignored label of cat"),  # 22 of 42 on each axis
        (DOG, [80, 80, 38, 38], "on no labelled object"),
    ],
)
def test_a_false_alarm_on_a_crowd_says_so(label, box, why):
    objects = [(CAT, {"bbox": [100, 100, 99, 99], "iscrowd": 1}), (DOG, [0, 0, 9, 9])]
    (card,) = scored(objects, [(label, box, 0.9)]).gallery("background", score=0.5).cards
    assert card.why == why


def test_an_unknown_kind_lists_the_kinds(result):
    with pytest.raises(deteval.InputError, match="no kind 'mised'") as error:
        result.gallery("mised")
    assert [line.split()[0] for line in str(error.value).splitlines()[1:]] == list(KINDS)
    with pytest.raises(deteval.InputError, match="baseline"):
        result.gallery("broke")
    with pytest.raises(deteval.InputError, match="the classes are"):
        result.gallery(classes="cow")


SQUARE = [300, 200, 340, 200, 340, 240, 300, 240]
POSE = [value for at in range(17) for value in (300 + 40 * (at % 2), 200 + 2.5 * at, 2)]


@pytest.mark.parametrize(
    ("iou_type", "shape"),
    [
        ("bbox", {}),
        ("segm", {"segmentation": [SQUARE]}),
        ("boundary", {"segmentation": [SQUARE]}),
        ("obb", {"segmentation": [SQUARE]}),
        ("keypoints", {"keypoints": POSE, "num_keypoints": 17}),
    ],
)
@pytest.mark.parametrize("zoom", [1, 3])
def test_a_crop_has_its_shape_on_its_part_of_the_picture(iou_type, shape, zoom, tmp_path):
    pixels = np.zeros((300, 400, 3), np.uint8)
    pixels[200:240, 300:340] = (0, 255, 0)
    Image.fromarray(pixels).resize((400 * zoom, 300 * zoom), 0).save(tmp_path / "a.png")
    shape = shape | {"bbox": [300, 200, 40, 40], "area": 1600}
    result = scored([(CAT, shape)], [(DOG, shape, 0.1)], iou_type=iou_type)
    crop = np.asarray(result.gallery("misses", tmp_path, score=0.5).cards[0].picture).astype(int)
    # The square is 1 / 1.7 of the crop's 270 pixels high, in its middle.
    is_green = crop[..., 1] - crop[..., 0] > 100
    rows, columns = (np.flatnonzero(is_green[56:214].any(axis=axis)) for axis in (1, 0))
    assert len(rows) > 140
    assert (columns[0], columns[-1]) == pytest.approx((101, 259), abs=6)
    assert (crop[70:200, 95:108] == BLUE).all(axis=2).any()
    assert not crop[:, :80].any()


def test_without_its_picture_a_crop_is_plain_and_a_named_folder_is_warned_of(result, tmp_path):
    Image.new("RGB", (400, 300)).save(tmp_path / "other.png")
    with pytest.warns(deteval.InputWarning, match="picture-unusable.*Of 1 crop, 1 lack"):
        (card,) = result.gallery("background", tmp_path, score=0.5).cards
    assert ORANGE in {colour for _, colour in card.picture.getcolors(10_000)}


def test_it_is_saved_as_a_page_or_a_picture_and_replaces_only_a_gallery(tmp_path):
    name = "<script>\x1b.png"
    gallery = scored([(CAT, [0, 0, 9, 9])], [(DOG, [50, 50, 9, 9], 0.9)], name).gallery(score=0.5)
    for path in (tmp_path / "g.html", tmp_path / "g.png"):
        gallery.save(path)
        gallery.save(path)
    page = (tmp_path / "g.html").read_text("utf-8")
    assert (page.count("<img"), "<script" in page, "&lt;script&gt;" in page) == (2, False, True)
    assert "\x1b" not in page + repr(gallery)
    assert Image.open(tmp_path / "g.png").width > 2 * 360
    Image.new("RGB", (4, 4)).save(tmp_path / "photo.png")
    with pytest.raises(deteval.InputError, match="not a gallery"):
        gallery.save(tmp_path / "photo.png")
    with pytest.raises(deteval.InputError, match=r"\.html or \.png"):
        gallery.save(tmp_path / "g.pdf")


# The page gives a line to each model, from A. The gallery joins them, from B.
CAPTIONS = """(cards) => cards.map((card) => [...card.querySelectorAll(":scope > b")]
    .map((kind) => `${kind.textContent}; ${kind.nextSibling.textContent}`).reverse().join(". "))"""


@pytest.mark.slow
@pytest.mark.parametrize("n_models", [1, 2])
def test_every_kind_is_the_pages(report_on, demo, n_models):
    truth = json.loads(demo[0].read_text("utf-8"))
    truth["annotations"].append(truth["annotations"][0] | {"id": 10**6})  # a repeated label
    models = [demo[1], demo[1].with_name("dt_b.json")][:n_models]
    *older, result = results = [deteval.evaluate(truth, model) for model in models]
    tab = report_on(*results)
    script = "async () => (await import('deteval/kinds.js')).kindsOf({ models: [0, 1] })"
    on_page = {
        key: kind
        for key, kind in tab.page.evaluate(script).items()
        if kind.keys() & {"outcomes", "fates", "changes", "suspects"}  # of objects or detections
    }
    assert [(key, kind.title, kind.meaning) for key, kind in KINDS.items()] == [
        (key, kind.get("listedAs", kind["title"]), kind.get("meaning", ""))
        for key, kind in on_page.items()
    ]
    counts = tab.kinds()
    assert counts["labels"] > 0
    assert any("ignored label" in card.why for card in results[0].gallery("background").cards)
    for key, kind in KINDS.items():
        if kind.changes and not older:
            continue
        gallery = result.gallery(key, baseline=older[0] if older else None)
        assert gallery.total == counts.get(key, gallery.total), key
        tab.select(kind=key)
        shown = zip(tab.texts("#cards .words strong"), tab.texts("#cards .file"), strict=True)
        assert [(card.name, card.image) for card in gallery.cards] == list(shown), key
        captions = tab.page.eval_on_selector_all("#cards .words", CAPTIONS)
        assert [f"{card.verdict}; {card.why}" for card in gallery.cards] == captions, key
