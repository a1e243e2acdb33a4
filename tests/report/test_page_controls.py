"""The page under a user's hands, as a file and from its server, in two browsers."""

import json
import shutil

import pytest
from support.pages import viewing
from support.scenes import write_scene

import deteval

MARKUP = '</script><img src=x onerror="document.title=1"><b>&amp;{{7*7}}#"\\'
PHONE = {"width": 375, "height": 700}
pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::deteval.InputWarning")]
in_both = pytest.mark.parametrize("browser_name", ["chromium", "firefox"])


@pytest.fixture(scope="module")
def inputs(demo, demo_pictures, tmp_path_factory):
    """The words of a command on two models, with markup in every kind of name."""
    folder, truth = tmp_path_factory.mktemp("inputs"), json.loads(demo[0].read_text())
    truth["categories"][0]["name"] = MARKUP
    for image in truth["images"]:
        name = f"<i onclick='x'>&{image['id']}.jpg"
        shutil.copy(demo_pictures / image["file_name"], folder / name)
        image |= {"file_name": name, "light": MARKUP if image["light"] == "day" else "night"}
    files = write_scene(folder, truth, json.loads(demo[1].read_text()))
    flags = ["--images", folder, "--title", MARKUP, "--names", "old", MARKUP, "--slice-by", "light"]
    return [*files, demo[1].with_name("dt_b.json"), *flags, "--resamples", 1000]


@pytest.fixture(scope="module", params=["report", "view"])
def address(request, inputs, tmp_path_factory):
    if request.param == "view":
        with viewing(*inputs) as (served, _):
            yield served
    else:
        path = tmp_path_factory.mktemp("report") / "report.html"
        assert deteval.cli.main(["report", *map(str, inputs), "-o", str(path)]) == 0
        yield path.as_uri()


def region(tab):
    return [float(number) for number in tab.page.get_attribute("#stage", "viewBox").split()]


@in_both
def test_names_with_markup_stay_text(visit, address):
    tab = visit(address).select(class_=MARKUP, slice=f"light: {MARKUP}", kind="misses")
    tab.page.wait_for_selector("#thresholds")
    assert tab.page.title() == tab.text("h1") == MARKUP
    assert tab.texts(".chip bdi") == list(tab.table("class-table")) == [MARKUP]
    assert tab.texts("#thresholds tr[data-class]:visible th") == [MARKUP]
    assert tab.text(".card strong") == MARKUP
    assert tab.click(".card").text("#viewer-title").startswith("<i onclick='x'>&")
    assert tab.count("img, i[onclick], b:text('{{7*7}}'), #alert:visible") == 0


@in_both
def test_the_address_holds_the_selection(visit, address):
    tab = visit(address)
    first = tab.kinds()
    tab.click("#models label").click("#class-table [data-column=alarms] a >> nth=1")
    tab.page.select_option("#iou", label="0.75")
    tab.page.fill("#score", "0,3")
    chosen = tab.press("Enter").kinds()
    scope = "Model A · car · IoU 0.75 · scores from 0.3"
    assert (tab.text("#gallery-title"), tab.text("#class-scope").lower()) == (
        "False alarms",
        scope.lower(),
    )
    opened = tab.click(".card").text("#viewer-title")
    mailed = visit(tab.page.url)
    assert (mailed.kinds(), mailed.text("#viewer-title")) == (chosen, opened)
    tab.page.evaluate("history.back()")
    tab.page.wait_for_selector("#viewer", state="hidden")
    assert tab.settle().kinds() == chosen != first
    assert tab.click("#reset").kinds() == first
    assert "class unicorn" in tab.select(class_="unicorn").text("#alert")


@in_both
def test_the_keyboard_reaches_everything(visit, address):
    tab = visit(address)
    tab.page.focus("#search")
    tab.press("b", "ArrowDown", "Enter")
    assert tab.texts(".chip bdi") == ["bus"]
    before = tab.figure("recall")
    tab.page.focus("#score-slider")
    assert tab.press("Home").figure("recall") > before
    tab.page.focus("[data-kind=alarms]")
    tab.press("Enter").press("Escape", "Tab", "Enter")
    assert tab.text("#gallery-title") == "False alarms: background"
    tab.press("Enter")
    assert "False alarm: background" in tab.text("#marks [aria-current=true]")
    whole = region(tab.press("0"))
    closer = region(tab.press("+", "+"))
    assert closer[2] < whole[2] / 2
    assert region(tab.press("ArrowRight"))[0] > closer[0]
    address_of_first = tab.page.url
    assert tab.press("n").page.url != address_of_first == tab.press("p").page.url
    tab.press("Escape").page.wait_for_function("!location.hash.includes('image=')")
    assert tab.page.evaluate("document.activeElement.matches('.card')")
    tab.page.focus("#group-table [data-key=recall]")
    recalls = [row["recall"] for row in tab.press("Enter").table("group-table").values()]
    defined = [value for value in recalls if value != "n/a"]
    assert defined == sorted(defined, reverse=True)


@in_both
def test_on_a_phone(visit, address):
    tab = visit(address, PHONE)
    tab.page.wait_for_selector("#thresholds")
    assert tab.page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    tab.click("[data-kind=classification]")
    assert 0 <= tab.page.locator("#gallery-title").bounding_box()["y"] < PHONE["height"] / 2
    assert "on a label of" in tab.text(".card")
    small = tab.page.locator(".card").first.bounding_box()["width"]
    assert tab.click(".card").page.locator("#stage").bounding_box()["width"] > 2 * small
    assert region(tab.click("#zoom-fit"))[2] > region(tab.click("#zoom-in"))[2]
    assert tab.click("#close").count("#viewer:visible") == 0


def test_the_wheel_zooms_a_drag_pans_and_a_click_chooses(visit, address):
    tab = visit(address).select(kind="errors", layout="images").click(".card")
    whole, mouse = region(tab), tab.page.mouse
    alarm = tab.page.locator("#stage .caption.alarm").first.bounding_box()
    mouse.click(alarm["x"] + 5, alarm["y"] + 5)
    assert tab.settle().count("#marks [aria-current=true]") == 1
    assert region(tab) == whole
    mouse.move(500, 450)
    mouse.wheel(0, -400)
    closer = region(tab.settle())
    mouse.down()
    mouse.move(400, 450, steps=3)
    mouse.up()
    assert closer[2] < whole[2] / 2
    assert region(tab)[0] > closer[0]
    for side in ("objects", "detections"):
        assert tab.count(f"#stage .{side}") > 0
        assert tab.click(f"#show-{side}").count(f"#stage .{side}") == 0


def test_print_names_the_selection_and_repeats_headings(report_on, tmp_path):
    from pypdf import PdfReader
    from support.detectors import simulate

    tab = report_on(simulate(images=200, classes=150).evaluate()).select(size="large", score=0.3)
    tab.page.pdf(path=tmp_path / "page.pdf")
    sheets = [sheet.extract_text() for sheet in PdfReader(tmp_path / "page.pdf").pages]
    assert all("large objects · IoU 0.5 · scores from 0.3" in sheet for sheet in sheets)
    assert sum("AP@0.5 Objects" in sheet for sheet in sheets) >= 3
