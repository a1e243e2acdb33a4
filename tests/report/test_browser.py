"""The page in headless Chromium, opened from a file."""

import json
import os
import shutil

import pytest
from PIL import Image

import deteval

MARKUP = '</script><img src=x onerror="document.title=1"><b>&amp;{{7*7}}'
FLAGS = [
    "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
    "--disable-component-update", "--disable-sync",
]  # fmt: skip
pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::deteval.InputWarning")]


@pytest.fixture(scope="module")
def browser():
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser"))), None)
    if program is None:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("no chromium is on PATH")
    from playwright.sync_api import sync_playwright

    is_root = hasattr(os, "geteuid") and os.geteuid() == 0  # the sandbox does not start as root
    with sync_playwright() as driver:
        chromium = driver.chromium.launch(
            executable_path=program, args=FLAGS, chromium_sandbox=not is_root
        )
        yield chromium
        chromium.close()


@pytest.fixture(scope="module")
def written(demo, tmp_path_factory):
    """A report on two models, with markup in every name. One picture in three is readable."""
    folder, truth = tmp_path_factory.mktemp("report"), json.loads(demo[0].read_text())
    truth["categories"][0]["name"] = MARKUP
    truth["categories"].append({"id": 99, "name": "unseen"})
    for image in truth["images"]:
        image |= {"file_name": f"<i onclick='x'>&{image['id']}.png", "light": MARKUP}
        if image["id"] % 3 == 0:
            Image.new("RGB", (64, 48), "green").save(folder / image["file_name"])
        elif image["id"] % 3 == 1:
            (folder / image["file_name"]).write_text("not a picture")
    first, second = (json.loads(demo[1].with_name(n).read_text()) for n in ("dt.json", "dt_b.json"))
    second.append(second[0] | {"category_id": 99})
    report = deteval.write_report(
        folder / "report.html", deteval.evaluate(truth, first), deteval.evaluate(truth, second),
        images=folder, title=MARKUP, names=["old", MARKUP], slice_by="light", resamples=100,
    )  # fmt: skip
    return (folder / "report.html").as_uri(), report, truth, second


@pytest.fixture
def page(browser, written):
    page, faults = browser.new_page(), []
    page.set_default_timeout(10_000)
    page.on("console", lambda message: faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.on("request", lambda request: faults.append(request.url))
    page.goto(written[0])
    yield page
    page.close()
    assert [url for url in faults if not url.startswith("data:")] == [written[0]]


def names_in(page, section):
    return page.locator(f"#{section} tr[data-class]:visible > th").all_text_contents()


def drawn(card):
    return [card.locator(f".mark.{kind}").count() for kind in ("hit", "alarm", "miss")]


def test_sorting_by_mouse_and_keyboard(page, written):
    rows = [row for row in written[1].comparison.b.per_class() if row["objects"]]
    by_ap = [row["name"] for row in sorted(rows, key=lambda row: (round(row["AP"], 3), -row["id"]))]
    head = page.locator("#classes").get_by_role("button", name="AP", exact=True)
    head.click()
    assert names_in(page, "classes") == [*by_ap[::-1], "unseen"]
    page.keyboard.press("Enter")
    assert page.locator("#classes [aria-sort=ascending]").inner_text() == "AP"
    assert (names_in(page, "classes")[0], names_in(page, "classes")[-1]) == (by_ap[0], "unseen")
    page.locator("#classes").get_by_role("button", name="Detections").click()
    by_count = sorted(rows, key=lambda row: -row["detections"])  # 151 comes before 68
    assert names_in(page, "classes")[:-1] == [row["name"] for row in by_count]
    page.locator("#comparison").get_by_role("button", name="B \N{MINUS SIGN} A").click()
    assert names_in(page, "comparison")[::5] == ["car", "dog"]  # the one loss comes last


def test_the_class_filter(page):
    page.select_option("#class-filter", label="dog")
    assert [names_in(page, name) for name in ("classes", "thresholds", "comparison")] == [
        ["dog"]
    ] * 3
    marks = page.locator("#images figure:visible .mark title").all_text_contents()
    assert marks
    assert all(mark.startswith("dog") for mark in marks)
    assert page.locator("#curves .model:visible path.chosen").text_content() == "dog"
    page.select_option("#class-filter", label="All classes")
    assert len(names_in(page, "classes")) == 7


def test_the_slider_shows_what_scoring_again_at_that_score_finds(page, written):
    _, report, truth, detections = written
    card, slider = page.locator("#images figure:visible").first, page.get_by_role("slider")
    worst = report.diagnoses[1].worst_image_rows(1)[0]
    assert drawn(card) == [worst["tp"], worst["fp"], worst["fn"]]
    objects = [row for row in truth["annotations"] if row["image_id"] == worst["image_id"]]
    seen = set()
    for score in (0.1, 0.8, 0):
        slider.fill(str(score)) if score else slider.press("Home")
        kept = [d for d in detections if d["image_id"] == worst["image_id"] and d["score"] >= score]
        again = deteval.evaluate(truth | {"annotations": objects}, kept).matches.at(0.5)
        expected = [
            mask.sum() for mask in (again.true_positive, again.false_positive, again.missed)
        ]
        assert drawn(card) == expected
        assert card.locator(".tally").inner_text().startswith(f"{expected[1]} false alarm")
        seen.add(tuple(expected))
    assert len(seen) > 1


def test_the_model_switch_and_the_changes(page, written):
    comparison = written[1].comparison
    headline = page.locator("#summary .figures:visible dd").first
    assert headline.inner_text() == f"{comparison.b.mmap:.3f}"
    page.locator("[name=model]:checked").press("ArrowLeft")
    assert headline.inner_text() == f"{comparison.a.mmap:.3f}"
    broken = page.locator("#changes figure").first
    name = broken.locator(".file").inner_text()
    lost = sum(row["file_name"] == name for row in comparison.newly_lost.to_list())
    for frame, kind in zip(broken.locator(".frame").all(), ("hit", "miss"), strict=True):
        assert frame.locator(".mark:not(.aside)").count() == lost > 0
        assert frame.locator(f".{kind}:not(.aside)").count() == lost


def test_markup_in_names_shows_as_text(page):
    assert page.title() == page.locator("h1").inner_text() == MARKUP
    assert MARKUP in names_in(page, "classes")
    assert page.locator(".file").first.inner_text().startswith("<i onclick='x'>&")
    assert any(MARKUP in text for text in page.locator(".mark title").all_text_contents())
    assert page.locator("img, [onclick], [onerror]").count() == 0


def test_pictures_show_or_are_noted(page):
    for card in page.locator("#images figure:visible").all():
        number = int(card.locator(".file").inner_text().partition("&")[2].removesuffix(".png"))
        note = ["", "The picture cannot be read.", "No picture of this name was found."][number % 3]
        assert "".join(card.locator(".problem").all_text_contents()) == note
        assert card.locator("image").count() == (not note)


def test_nothing_overflows_a_phone(page):
    page.set_viewport_size({"width": 360, "height": 700})
    page.locator("#images .frame:visible").first.click()
    assert page.locator("figure.large").count() == 1
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    # A window of zero width, such as a collapsed preview pane, must not cause an error either.
    page.set_viewport_size({"width": 1, "height": 1})
    page.evaluate("dispatchEvent(new Event('resize'))")
