"""The page answers on its first screen, keeps its controls in view, and prints whole."""

import json
import re

import pytest
from support.cats_and_dogs import CAT, DOG, detection, label, truth_of
from support.detectors import simulate
from support.pages import viewing
from support.scenes import random_scene, with_keypoints

import deteval
from deteval import Detections, GroundTruth
from deteval._analysis.diagnosis.advice import TITLES
from deteval.protocols import COCO

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::deteval.InputWarning")]
LAPTOP, PHONE = {"width": 1366, "height": 768}, {"width": 390, "height": 844}
on_both = pytest.mark.parametrize("screen", [LAPTOP, PHONE], ids=["laptop", "phone"])
A4_WIDTH = 703  # in pixels, between the margins
SETTINGS = """
[[require]]
metric = "mmAP"
min = 0.4
[[require]]
metric = "recall"
class = "car"
score = 0.4
min = 0.99
[[require]]
metric = "mmAP"
max_drop = 0.01
"""


def model(cats, dogs, alarms=0, height=100, dog_score=0.9):
    """Of 20 images with a cat and a dog each, find the first ones, and add false dogs."""
    places = {"cat": [0, 0, 100, 100], "dog": [200, 0, 300, 100]}
    truth = GroundTruth.from_arrays(
        [*range(20)] * 2, ["cat"] * 20 + ["dog"] * 20, [places["cat"]] * 20 + [places["dog"]] * 20
    )
    boxes = [[0, 0, 100, height]] * cats + [[200, 0, 300, height]] * dogs
    found = Detections.from_arrays(
        [*range(cats), *range(dogs), *range(alarms)],
        ["cat"] * cats + ["dog"] * (dogs + alarms),
        boxes + [[400, 0, 500, 100]] * alarms,
        [0.9] * cats + [dog_score] * dogs + [0.6] * alarms,
    )
    return deteval.evaluate(truth, found, accept=["copied-labels"])


def is_in_view(tab, selector):
    box, screen = tab.page.locator(f"{selector} >> visible=true").first, tab.page.viewport_size
    x, y, width, height = (box.bounding_box()[key] for key in ("x", "y", "width", "height"))
    return 0 <= y <= screen["height"] - height and 0 <= x <= screen["width"] - width


@pytest.fixture
def two_models(cli, demo, demo_pictures, tmp_path):
    """A report with everything that a first screen can hold: it also lacks pictures, and warns."""
    (tmp_path / "settings.toml").write_text(SETTINGS)
    files = *demo, demo[1].with_name("dt_b.json")
    flags = ["--config", tmp_path / "settings.toml", "--resamples", 100]
    (tmp_path / "few").mkdir()
    for picture in sorted(demo_pictures.iterdir())[1:]:
        (tmp_path / "few" / picture.name).write_bytes(picture.read_bytes())
    page = tmp_path / "both.html"
    assert cli("report", *files, *flags, "--images", tmp_path / "few", "-o", page).status == 0
    return page.as_uri(), files, flags


def test_one_model_in_plain_numbers(report_on):
    tab = report_on(model(cats=18, dogs=10, alarms=7), score=0.5)
    assert tab.text(".lead") == "The model finds 28 of 40 objects and raises 7 false alarms."
    assert tab.texts("#how-good td")[:2] == ["70%", "80%"]
    assert tab.texts("#weakest li") == ["dog: 10 of 20 found, 7 false alarms"]
    assert tab.text("#first p").startswith("Start with the 12 objects with no detection. ")
    assert tab.click("#first a").text("#gallery-title") == "Misses: undetected"
    assert tab.count("#cards .card") == 12
    assert tab.click("#weakest a").kinds()["errors"] == 10 + 7


def test_a_better_model_that_lost_objects_says_so(report_on):
    a, b = model(cats=20, dogs=20, height=52), model(cats=20, dogs=6, alarms=3)
    tab = report_on(a, b, score=0.5)
    assert tab.text(".lead") == (
        "B is better than A overall. But at the same threshold, B finds 14 fewer objects and "
        "raises 3 more false alarms."
    )
    assert tab.texts("#how-good td")[:4] == ["100%", "65%", "0", "3"]
    assert tab.text("#worse ul") == "dog: B finds 6 of 20, and A finds 20"
    assert report_on(a, a).text("#worse ul") == "No class has fewer hits or more false alarms."


def test_a_class_that_the_threshold_hides_comes_first(report_on):
    """The dogs' AP is perfect, so nothing that is measured in AP names them."""
    a, b = model(cats=12, dogs=20), model(cats=12, dogs=20, dog_score=0.2)
    for tab in (report_on(b, score=0.5), report_on(a, b, score=0.5)):
        assert tab.texts("#weakest li") == ["dog: 0 of 20 found, 0 false alarms"]
        first, second = (" ".join(text.split()) for text in tab.texts("#first p"))
        assert first == (
            "Lower the threshold of dog to 0.200: that gives 20 of 20 found, 0 false alarms."
        )
        assert second.startswith("Then take the 8 objects with no detection. ")
        assert tab.click("#first a").kinds()["hits"] == 20


def test_a_hidden_class_gets_only_a_threshold_that_meets_the_goal(report_on):
    """Every threshold that finds the 20 dogs keeps 7 false ones too."""
    result = model(cats=12, dogs=20, alarms=7, dog_score=0.2)
    assert "Lower the threshold" in report_on(result, score=0.5).text("#first")
    assert "Lower the threshold" not in report_on(result, score=0.5, precision=0.9).page.content()


def test_no_class_that_does_better_than_the_whole_is_among_the_weakest(report_on, demo):
    """People have an AP below the mean, but a better recall and precision than the whole set."""
    tab = report_on(deteval.evaluate(*demo))

    def f1(text):
        hits, objects, alarms = map(int, re.findall(r"\d+", text))
        return 2 * hits / (hits + objects + alarms)

    *classes, size = map(f1, tab.texts("#weakest li"))
    assert classes == sorted(classes)
    assert max(*classes, size) < f1(tab.text(".lead"))
    name, counts = tab.text("#weakest li").split(": ")
    assert f"The weakest class is '{name}': {counts}." in tab.texts(".diagnosis li")


def test_the_count_of_false_alarms_says_which_classes_it_leaves_out(report_on, tmp_path):
    lines = {"gt": "cat 0 0 50 50", "dt": "cat 0.9 0 0 50 45\nlamp 0.95 60 60 90 90"}
    for side, text in lines.items():
        (tmp_path / side).mkdir()
        (tmp_path / side / "a.txt").write_text(text)
    from_text = deteval.evaluate(
        tmp_path / "gt", tmp_path / "dt", gt_box_format="xyxy", dt_box_format="xyxy"
    )
    found = [detection(CAT, 0.9), detection(7, 0.95, [300, 0, 50, 50])]
    from_coco = deteval.evaluate(truth_of([label(CAT)]), found, accept=["unknown-class"])
    for results in ([from_text], [from_coco], [from_text, from_text]):
        lead = report_on(*results).text(".lead")
        assert lead.endswith("false alarms, not counting classes that the labels do not list.")


def test_a_class_without_labels_is_named_though_no_grade_counts_it(report_on):
    found = [detection(CAT, 0.9), *(detection(DOG, 0.95, [300, at, 50, 50]) for at in range(9))]
    tab = report_on(deteval.evaluate(truth_of([label(CAT)]), found, accept=["copied-labels"]))
    assert tab.text("#weakest ul") == "dog: no labels, 9 false alarms"
    assert tab.text("#first p").startswith("Label dog, or drop its detections. ")


def test_a_model_without_detections_is_told_so(report_on, demo):
    tab = report_on(deteval.evaluate(demo[0], []))
    assert tab.text("#weakest ul") == "It finds no object of any class."
    assert tab.text("#first p").startswith("There are no detections at all. ")
    assert "or more" not in tab.text("#how-good")


def test_equal_scores_get_no_advice_about_scores(report_on):
    result = model(cats=18, dogs=10)
    tab = report_on(result)
    assert "or more" not in tab.text("#how-good")
    assert tab.text("#first p").endswith("with no detection. Add examples like these objects.")
    assert "score 0.95 or more" in report_on(result, score=0.95).text("#how-good")


def test_a_benchmarks_grade_is_told_from_the_counts(report_on, demo):
    tab = report_on(deteval.evaluate(*demo, "crowdhuman", classes=["person"]))
    assert "Benchmark grade" in tab.text("#how-good")
    assert tab.text("#how-good .note").endswith(
        "The grade is the benchmark's own, and lower is better. The counts are of 2-D boxes, by "
        "simpler rules."
    )
    assert "Counts and mAP" in tab.texts(".settings dt")


@pytest.mark.parametrize(("dogs", "is_named"), [(20, True), (2, False)])
def test_the_limit_is_named_only_if_it_costs_most(report_on, dogs, is_named):
    """Of the 20 cats, one scores below the 100 false alarms that fill its image."""
    rows = [(0, "cat", 0, 0.05), *((0, "cat", 400 + at, 0.1) for at in range(100))]
    rows += [(at, "cat", 0, 0.9) for at in range(1, 20)]
    rows += [(at, "dog", 200, 0.9) for at in range(dogs)]
    truth = model(cats=1, dogs=1).matches.truth
    images, names, lefts, scores = zip(*rows, strict=True)
    found = Detections.from_arrays(images, names, [[x, 0, x + 100, 90] for x in lefts], scores)
    tab = report_on(deteval.evaluate(truth, found))
    assert ("past the limit" in tab.text("#first")) == is_named


@on_both
def test_the_first_screen_holds_the_answers_and_pictures(visit, two_models, screen):
    tab = visit(two_models[0], screen)
    tab.page.wait_for_selector(".frame image >> visible=true")
    parts = ".lead", "#how-good", "#worse", "#weakest", "#first", "#requirements", ".frames"
    assert [part for part in parts if not is_in_view(tab, part)] == []
    assert tab.text("#advice .warnings") == "1 warning"
    assert "picture-unusable" in tab.click(".warnings summary").text("#advice .warnings")


def test_the_verdicts_are_those_of_check(cli, visit, two_models):
    address, (gt, a, b), flags = two_models
    comment = cli("check", gt, b, "--baseline", a, *flags, "--markdown").out.replace("`", "")
    lines = (line.replace("|", " ").split() for line in comment.splitlines() if "|" in line)
    rows = list(lines)[2:]
    assert [row[0] for row in rows] == ["pass", "fail", "pass"]
    with viewing(gt, a, b, *flags) as (served, _):
        for tab in (visit(address), visit(served)):
            summary = "2 of 3 requirements met by B. Failed: recall of car."
            assert tab.text("#requirements") == summary
            shown = tab.click("#requirements summary").page.locator("#requirements tbody tr")
            assert [text.split() for text in shown.all_inner_texts()] == rows


def test_verdicts_from_python(report_on):
    result = model(cats=18, dogs=10)
    require = [{"metric": "recall", "class": "each", "score": 0.5, "min": 0.5}]
    tab = report_on(result, check=deteval.check(None, result, require=require))
    assert tab.text("#requirements") == "2 of 2 requirements met."
    assert report_on(result).count("#requirements") == 0
    with pytest.raises(deteval.InputError, match=r"result of deteval\.check"):
        deteval.write_report(None, result, check=require)


def test_a_failed_requirement_names_its_slice(report_on, demo):
    result = deteval.evaluate(*demo)
    require = [{"metric": "mmAP", "slice": "light=night", "min": 0.99}]
    tab = report_on(result, check=deteval.check(None, result, require=require))
    assert tab.text("#requirements").endswith("Failed: mmAP in light=night.")


def test_requirements_of_another_protocol_do_not_stop_a_report(cli, demo, tmp_path):
    (settings := tmp_path / "settings.toml").write_text('[[require]]\nmetric = "APs"\nmin = 0.1')
    page = tmp_path / "page.html"
    run = cli("report", *demo, "--config", settings, "--protocol", "voc12", "-o", page)
    assert (run.status, "leaves out the requirements" in run.err) == (0, True)
    assert 'id="requirements"' not in page.read_text("utf-8")


def test_the_title_says_what_the_page_is(report_on, demo):
    result = deteval.evaluate(*demo)
    assert report_on(result).text("h1") == "Evaluation of a detector on 60 images"
    named = report_on(result, result, names=["v1", "v2"])
    assert named.page.title() == "Comparison of v1 and v2 on 60 images"


def test_terms_are_explained_and_only_those_in_use(report_on, demo):
    tab = report_on(deteval.evaluate(*demo))
    for words in ("Overall grade (mmAP)", "overlap it by 50% (IoU)", "Objects found (recall)"):
        assert words in tab.text("#how-good")
    assert {"IoU", "mmAP", "mAP", "AP", "F1"} <= set(tab.texts(".terms dt"))
    assert "OKS" not in tab.text("body")
    poses = with_keypoints(random_scene(3, images=30), 3)
    tab = report_on(deteval.evaluate(*poses, iou_type="keypoints", accept=["duplicate-detection"]))
    assert "match its joints by 50% (OKS)" in tab.text("#how-good")
    assert ("OKS" in tab.texts(".terms dt"), "IoU" in tab.text("body")) == (True, False)


def test_kinds_have_the_terminals_names_and_no_two_alike(cli, report_on, demo):
    tab, printed = report_on(deteval.evaluate(*demo)), cli("diagnose", *demo).out
    script = "(span) => [...span.childNodes].find((node) => node.nodeType === 3).data"
    for key, title in TITLES.items():
        assert tab.page.eval_on_selector(f"[data-kind={key}] span", script).lower() == title
        assert re.search(rf"^{title} +\d", printed, re.MULTILINE)
    assert {text.lower() for text in tab.texts(".errors span > b")} == set(TITLES.values())
    for text in (tab.text("#kinds") + tab.text("#errors"), printed):
        assert not re.search(r"\b(missed|both|mend)\b", text, re.IGNORECASE)
    assert re.search(r"^no match +\d", printed, re.MULTILINE)


def test_only_links_look_like_links(report_on, demo):
    tab = report_on(deteval.evaluate(*demo))
    colours = "(all) => all.map((element) => getComputedStyle(element).color)"
    of_links = set(tab.page.eval_on_selector_all("#advice a", colours))
    assert of_links.isdisjoint(tab.page.eval_on_selector_all(".scope", colours))
    assert (len(of_links), tab.count("#advice a + a")) == (1, 0)


def test_the_matrix_names_its_axes(report_on):
    tab = report_on(model(cats=18, dogs=10))
    left, top, cell = (
        tab.page.locator(f"#confusion {part}").first.bounding_box()
        for part in (">> text=Labelled as", ">> text=Detected as", "table")
    )
    assert left["x"] < cell["x"]
    assert top["y"] < cell["y"]


def test_blank_frames_say_why(report_on, demo, demo_pictures):
    result = deteval.evaluate(*demo)
    caption = "(frame) => getComputedStyle(frame, '::after').content"
    tab = report_on(result)
    assert tab.page.eval_on_selector("#cards .frame", caption) == '"No picture given"'
    assert "--images" in tab.text("#no-pictures")
    tab = report_on(result, images=demo_pictures)
    assert tab.page.eval_on_selector("#cards .frame", caption) == "none"
    assert tab.count("#no-pictures") == 0


def test_settings_are_folded_and_only_those_that_apply(report_on, demo):
    truth = json.loads(demo[0].read_text())
    truth["annotations"] = [row for row in truth["annotations"] if not row["iscrowd"]]
    tab = report_on(deteval.evaluate(truth, demo[1], "voc12"))
    assert tab.count(".settings:visible") == 0
    assert tab.texts(".settings dt") == ["Protocol", "Shapes", "IoU thresholds", "AP"]
    tab = report_on(deteval.evaluate(*demo, COCO.derive(pixel_offset=1)))
    rules = dict(zip(tab.texts(".settings dt"), tab.texts(".settings dd"), strict=True))
    assert (rules["pixel_offset"], rules["Size small"]) == ("1.0", "0 to 1,024 square pixels")
    assert ("Crowds" in rules, "sigmas" in rules) == (True, False)


@on_both
def test_the_controls_stay_in_view_and_lead_to_the_comparison(visit, two_models, screen):
    tab = visit(two_models[0], screen).click("[data-section=comparison]")
    assert is_in_view(tab, "#comparison h2")
    assert all(is_in_view(tab, f"#comparison thead th >> nth={at}") for at in range(5))
    tab.click("[data-section=thresholds]")
    parts = "#models", "#precision", "#recall", "#thresholds h2"
    tab.page.locator("#precision").scroll_into_view_if_needed()
    assert [part for part in parts if not is_in_view(tab, part)] == []
    dock, heading = (tab.page.locator(part).bounding_box() for part in (".dock", parts[-1]))
    assert dock["y"] == 0
    assert dock["height"] <= heading["y"]
    assert tab.page.evaluate("document.documentElement.scrollWidth") <= screen["width"]


def test_every_column_of_every_table_is_printed(report_on, tmp_path):
    from pypdf import PdfReader

    a = b = simulate(images=200, classes=40).evaluate()
    require = [{"metric": "mmAP", "min": 0.99, "by_bound": True, "max_drop": 0.01}]
    check = deteval.check(None, b, baseline=a, require=require, resamples=20)
    tab = report_on(a, b, check=check, slice_by="size")
    tab.page.pdf(path=tmp_path / "page.pdf", format="A4")
    sheets = PdfReader(tmp_path / "page.pdf").pages
    printed = re.sub(r"\s", "", "".join(sheet.extract_text() for sheet in sheets))
    tab.page.set_viewport_size({"width": A4_WIDTH, "height": 1000})
    tab.page.emulate_media(media="print")
    tab.page.evaluate("dispatchEvent(new Event('beforeprint'))")
    tables = tab.page.locator("table:visible").all()
    assert len(tables) == 8
    assert tab.count("#matrix thead th") == 16
    for table in tables:
        box = table.bounding_box()
        assert box["x"] + box["width"] <= A4_WIDTH
        for row in ("thead tr", "tbody tr >> nth=0", "tbody tr >> nth=-1"):
            cells = table.locator(row).locator("th, td").all_inner_texts()
            assert re.sub(r"\s", "", "".join(cells)) in printed
