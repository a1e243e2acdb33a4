"""Finding one's way in the page: searching, stepping, typing, and keeping one's place."""

from itertools import product

import pytest
from PIL import Image
from support.cats_and_dogs import CAT, DOG, detection, label, truth_of
from support.pages import viewing
from support.scenes import write_scene

import deteval

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::deteval.InputWarning")]
LONG_NAME = "Gate_North-" + "a_rather_long_name_" * 6 + "0007.jpg"
FAR = [400, 300, 80, 60]


def scene():
    """Each of 30 images has a hit, a false alarm and a miss. Image 7 has a long name."""
    images = range(1, 31)
    truth = truth_of(
        [label(*row, at) for at in images for row in ((CAT, FAR), (DOG, [9, 9, 99, 99]))]
    )
    truth["categories"][0]["name"] = "tennis_racket"
    truth["images"][6]["file_name"] = LONG_NAME
    truth["images"].append({"id": 99, "file_name": "empty.jpg", "width": 640, "height": 480})
    hits = [detection(CAT, 0.99, FAR, at) for at in images]
    return truth, hits + [detection(DOG, 0.9 - at / 100, [200, 200, 50, 50], at) for at in images]


@pytest.fixture
def tab(report_on):
    return report_on(deteval.evaluate(*scene()), score=0.5)


def offers(tab, text):
    tab.page.fill("#search", text)
    return tab.texts("#search-options li")


def scrolled(tab):
    return tab.page.evaluate("scrollY")


def history(tab):
    return tab.page.evaluate("history.length")


def focused_card(tab):
    script = "[...document.querySelectorAll('.card')].indexOf(document.activeElement)"
    return tab.page.evaluate(script)


def test_a_class_is_found_however_its_words_are_joined(tab):
    for text in ("tennis racket", "Tennis-Racket", "racket tennis"):
        assert offers(tab, text) == ["tennis_racket"]
    assert tab.press("Enter").texts(".chip bdi") == ["tennis_racket"]
    assert offers(tab, "unicorn") == ["No class or image has such a name"]


def test_an_image_is_found_by_part_of_its_name(tab):
    (name,) = offers(tab, "north 0007")
    assert tab.press("Enter").text("#viewer-title") == name == LONG_NAME
    tab.click("#close")
    assert offers(tab, "3.j") == ["3.jpg", "13.jpg", "23.jpg", "List the 3 images"]
    assert tab.press("ArrowUp", "Enter").texts(".card .file") == ["3.jpg", "13.jpg", "23.jpg"]
    assert tab.text(".card strong") == "1 hit, 1 false alarm, 1 miss"


def test_all_images_are_listed_with_their_whole_names(tab):
    assert tab.click("#all-images a").text("#shown") == "12 of 31 images shown."
    tab.click("#more button")
    titles = tab.page.eval_on_selector_all(".card .file", "(all) => all.map((e) => e.title)")
    assert titles == [image["file_name"] for image in scene()[0]["images"]]


def test_a_class_narrows_the_list_of_images(report_on):
    result = deteval.evaluate(truth_of([label(CAT), label(DOG, image=3)]), [detection(CAT, 0.9)])
    tab = report_on(result).select(kind="images", class_="dog")
    assert tab.texts(".card .file") == ["3.jpg"]
    assert tab.click("#all-images a").count(".card") == 3


def test_on_a_phone_the_first_pictures_open_their_place_in_the_list(tab):
    tab.page.set_viewport_size({"width": 390, "height": 844})
    assert tab.click("#glance a >> nth=1").text("#place b") == "2 of 60"
    assert tab.count("#marks [aria-current=true], #alert:visible") == 1


def test_on_a_phone_the_toolbar_answers_beside_itself(tab):
    tab.page.set_viewport_size({"width": 390, "height": 844})
    tab.page.locator("#more").scroll_into_view_if_needed()
    for box, answer in (("#score", "#score-fault"), ("#search", "#search-options")):
        tab.page.fill(box, "50")
        assert 0 < tab.page.locator(answer).bounding_box()["y"] < 120


def test_an_image_without_labels_keeps_its_extension(report_on, tmp_path):
    for folder in ("images/val", "labels/val", "dt"):
        (tmp_path / folder).mkdir(parents=True)
    for name in ("a.jpg", "empty.png"):
        Image.new("RGB", (64, 48)).save(tmp_path / "images/val" / name)
    (tmp_path / "labels/val/a.txt").write_text("0 0.5 0.5 0.2 0.2")
    (tmp_path / "dt/a.txt").write_text("0 0.5 0.5 0.2 0.2 0.9")
    (tmp_path / "data.yaml").write_text("val: images/val\nnames: [cat]\n")
    tab = report_on(deteval.evaluate(tmp_path / "data.yaml", tmp_path / "dt"))
    assert tab.select(kind="images").texts(".card .file") == ["a.jpg", "empty.png"]


def test_the_chosen_row_alone_stands_out(tab):
    assert tab.select(image="1.jpg").count("#stage .mark:not(.faint)") == 4
    tab.click("#marks button:has(.miss)")
    strong = tab.page.locator("#stage .mark:not(.faint)")
    assert strong.get_attribute("data-mark") == "A-object-1"
    assert (tab.count("#stage .spotlight"), tab.texts("#stage .caption")) == (1, ["dog"])


def test_an_ignored_mark_gives_its_class_and_the_reason(report_on):
    small = [300, 10, 20, 20]
    objects = [label(CAT, iscrowd=1), label(DOG, FAR), label(DOG, small)]
    found = [detection(CAT, 0.9), detection(DOG, 0.8, FAR), detection(CAT, 0.7, [500, 9, 9, 9])]
    tab = report_on(deteval.evaluate(truth_of(objects), found), score=0.5)
    rows = tab.select(image="1.jpg", size="medium").texts("#marks button:has(.ignored)")
    assert [row.partition(";")[0] for row in rows] == [
        "cat (ignored)Ignoredit is a crowd",
        "dog (ignored)Ignoredit is not of the chosen size or slice",
        "cat 0.90Ignoredit lies on an ignored label (it is a crowd)",
        "cat 0.70Ignoredit is not of the chosen size or slice",
    ]


@pytest.mark.parametrize(("box", "text"), [("#search", "tennis"), ("#score", "0.555")])
def test_typing_does_not_scroll(tab, box, text):
    tab.page.evaluate("document.querySelector('.card').scrollIntoView()")
    before, place = scrolled(tab), tab.page.locator(box).bounding_box()
    tab.page.mouse.click(place["x"] + 9, place["y"] + 9, click_count=3)
    tab.page.keyboard.type(text, delay=20)
    assert tab.settle().page.input_value(box) == text
    assert scrolled(tab) == before > 0


def test_the_first_click_after_typing_a_threshold_counts(tab):
    tab.page.fill("#score", "0.805")
    tab.page.click("#kinds [data-kind=alarms]", delay=100)
    assert tab.settle().text("#shown").startswith("9 of 9 shown")


@pytest.mark.parametrize("text", ["50", "-1", "high"])
def test_a_threshold_off_the_scale_is_refused(tab, text):
    before = tab.kinds()
    tab.page.fill("#score", "")
    tab.page.keyboard.type(text)
    assert tab.press("Enter").kinds() == before
    assert tab.text("#score-fault:visible").startswith("Type a score from 0 to 1.")
    tab.page.fill("#score", "0.7")
    assert tab.settle().count("#score-fault:visible") == 0
    assert tab.select(score=50).text("#score-fault:visible").endswith("For 50%, type 0.5.")


def test_stepping_keeps_its_place_and_stops_at_the_ends(tab):
    tab.select(kind="errors", score=0.875).click(".card")
    assert tab.press("p").text("#place") == "1 of 32 This is the first"
    tab.press("n", "n").click("#marks button:has(.miss)")
    assert tab.text("#place b") == "3 of 32"
    tab.page.evaluate("document.activeElement.blur()")
    assert tab.press("n").text("#place b") == "4 of 32"
    assert tab.press(*"n" * 29).text("#place") == "32 of 32 This is the last"
    assert focused_card(tab.press("Escape").settle()) == 31


def test_keys_step_through_the_cards_and_ask_for_more(tab):
    tab.page.focus("#kinds [data-kind=alarms]")
    assert focused_card(tab.press("Enter")) == 0
    assert focused_card(tab.press("Tab", "ArrowRight", "n", "p")) == 2
    assert (focused_card(tab.press(*"n" * 11)), tab.count(".card")) == (13, 30)


def test_closing_and_sliding_do_not_fill_the_history(tab):
    start = history(tab.click("#kinds [data-kind=alarms]"))
    for _ in range(3):
        tab.click(".card").press("n").click("#close").page.wait_for_url("**#kind=alarms")
    tab.page.focus("#score-slider")
    tab.press(*["ArrowRight"] * 5)
    assert history(tab) == start + 1
    tab.page.go_back()
    assert tab.settle().page.input_value("#score") == "0.5"
    tab.page.go_back()
    assert tab.settle().text("#gallery-title") == "All errors"


def test_a_reload_keeps_the_place_and_the_cards(tab):
    tab.click("#more button").page.locator(".card").nth(30).scroll_into_view_if_needed()
    before = scrolled(tab)
    tab.page.wait_for_function("() => history.state?.top === scrollY")
    tab.page.reload()
    assert (tab.settle().count(".card"), scrolled(tab.settle())) == (36, before)
    tab.click(".card >> nth=30").page.reload()
    assert tab.settle().text("#place b") == "31 of 60"


def test_a_stopped_server_is_named_where_the_pictures_would_be(visit, tmp_path):
    with viewing(*write_scene(tmp_path, *scene()), "--score", 0.5) as (address, process):
        tab = visit(address)
        tab.page.wait_for_selector("#thresholds", state="attached")
        process.terminate()
        process.wait()
    assert "The server does not answer" in tab.click("#more button").text(".card >> nth=-1")
    assert "The server does not answer" in tab.click(".card >> nth=-1").text("#viewer-note")
    tab.faults[:] = [fault for fault in tab.faults if "ERR_CONNECTION_REFUSED" not in fault]


def test_captions_cover_neither_heads_nor_small_shapes(report_on):
    person, small = (
        [20, 0, 150, 480],
        [[250 + 24 * x, 99 + 24 * y, 20, 20] for x, y in product(range(9), repeat=2)],
    )
    found = [detection(CAT, 0.9, box) for box in (person, *small)]
    tab = report_on(deteval.evaluate(truth_of([label(DOG, [600, 9, 20, 20])]), found), score=0.5)
    tab.select(image="1.jpg")
    frame = tab.page.locator("#stage .blank").bounding_box()
    scale, captions = 640 / frame["width"], tab.page.locator("#stage .caption rect").all()
    assert len(captions) > 5
    for caption, (x, y, width, height) in product(captions[:12], [[20, 0, 150, 120], *small[::4]]):
        place = caption.bounding_box()
        left, top = (place["x"] - frame["x"]) * scale, (place["y"] - frame["y"]) * scale
        across = min(left + place["width"] * scale, x + width) - max(left, x)
        down = min(top + place["height"] * scale, y + height) - max(top, y)
        assert min(across, down) < 3


@pytest.mark.parametrize("size", [(390, 844), (844, 390)])
def test_on_a_phone_an_opened_image_is_large_and_has_its_key(tab, size):
    tab.page.set_viewport_size(dict(zip(("width", "height"), size, strict=True)))
    assert tab.click(".card").page.locator("#stage").bounding_box()["height"] > 290
    for part in ("#viewer .key", "#next", "#close", "#viewer [value='wrong model']"):
        box = tab.page.locator(part).bounding_box()
        assert box["x"] + box["width"] <= size[0]
        assert box["y"] + box["height"] <= size[1]
