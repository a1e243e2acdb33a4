"""The video section. Switches are held to TrackEval's counts, and to tracks made for the test."""

import base64
import gzip
import itertools
import json
import re
import tarfile

import numpy as np
import pytest
from PIL import Image
from support.pages import unpacked, viewing

import deteval

pytestmark = pytest.mark.filterwarnings("ignore::deteval.InputWarning")


def video_of(html):
    return unpacked(base64.b64decode(re.search(r'data-part="core">(.*?)<', html)[1]))["video"]


def mot_line(frame, track, left, rest="0.9,-1,-1,-1"):
    return f"{frame},{track},{left + 2 * frame},40,30,60,{rest}\n"


@pytest.fixture
def clips(tmp_path):
    """Two walkers in two videos of 12 frames.

    In `hall`, tracker A follows walker 1 as 7 up to frame 4, and as 9 from frame 7. Tracker B
    follows it as 7 throughout, but in `yard` changes the id of walker 2 at frame 11.
    """
    frames = range(1, 13)
    ids = {
        ("a", "hall", 1): lambda frame: 7 if frame <= 4 else 9 if frame >= 7 else None,
        ("b", "yard", 2): lambda frame: 8 if frame <= 10 else 5,
    }
    for video in ("hall", "yard"):
        (folder := tmp_path / "gt" / video / "gt").mkdir(parents=True)
        rows = [(frame, walker, 100 * walker) for frame in frames for walker in (1, 2)]
        (folder / "gt.txt").write_text("".join(mot_line(*row, "1,1,1") for row in rows))
        for tracker in "ab":
            (tmp_path / tracker).mkdir(exist_ok=True)
            lines = [
                mot_line(frame, track, left)
                for frame, walker, left in rows
                if (track := ids.get((tracker, video, walker), lambda _, n=walker: n + 6)(frame))
            ]
            (tmp_path / tracker / f"{video}.txt").write_text("".join(lines))
    return tmp_path


@pytest.fixture
def write(cli, tmp_path):
    def run(*words):
        done = cli("report", *words, "-o", tmp_path / "r.html", "--resamples", "20")
        assert done.status == 0, done.err
        return tmp_path / "r.html"

    return run


def drawn(tab):
    """Each pane's caption and the captions on its picture, once the frame is drawn."""
    tab.settle().page.wait_for_selector("#panes[aria-busy=false]", state="attached")
    script = """(panes) => panes.map((pane) => [pane.querySelector("figcaption")?.textContent ?? "",
        [...pane.querySelectorAll(".caption")].map((each) => each.textContent).sort()])"""
    return tab.page.eval_on_selector_all("#panes figure", script)


SWITCH = [
    ["Frame 4, the last as #7", ["#7", "label #1"]],
    ["Frame 7, the first as #9", ["#9", "label #1"]],
]


@pytest.mark.parametrize("browser_name", ["chromium", "firefox"])
def test_a_switch_shows_both_sides_and_one_steps_on_from_it(clips, write, visit):
    tab = visit(write(clips / "gt", clips / "a").as_uri())
    assert drawn(tab) == SWITCH
    assert "By the mot17 rules" in tab.text("#video-summary")
    assert tab.texts("#sequence option") == ["hall (1 switch)", "yard (0 switches)"]
    assert tab.text("#switches button") == "#7 → #9 at frame 7 pedestrian 1, last matched at 4"
    tab.click("#frame-on")
    assert drawn(tab) == [SWITCH[0], ["Frame 8, 1 frame after the switch", ["#9", "label #1"]]]
    tab.press("ArrowLeft", "ArrowLeft")
    assert drawn(tab)[1] == ["Frame 6, 1 frame before the switch", ["label #1"]]
    tab.click("#frame-note button")
    assert drawn(tab) == [["", ["#8", "label #1"]]]
    assert (tab.count("#panes .mark.miss"), tab.count("#panes .mark.hit")) == (1, 1)
    assert drawn(tab.press("n")) == SWITCH


def test_a_reload_and_an_opened_frame_keep_the_place(clips, write, visit):
    tab = visit(write(clips / "gt", clips / "a").as_uri())
    before = drawn(tab.click("#frame-on"))
    tab.page.reload()
    assert drawn(tab) == before != SWITCH
    tab.click("#frame-note a")
    assert "hall/000008" in tab.text("#viewer-title")
    assert "pedestrian #9 0.90" in tab.text("#marks")
    assert drawn(tab.press("Escape")) == before


def test_frames_come_in_the_order_of_their_numbers(report_on):
    numbers = [10, 9, 100, 2]
    images = [{"id": at, "video_id": 3, "frame_id": n} for at, n in enumerate(numbers)]
    rows = [
        {"image_id": at, "category_id": 1, "bbox": [n, 0, 20, 20], "score": n / 100}
        for at, n in enumerate(numbers)
    ]
    tab = report_on(deteval.evaluate({"images": images, "annotations": rows}, rows), score=0)
    seen = []
    for _ in range(5):
        seen.append((drawn(tab)[0][1], tab.text("#frame-number")))
        tab.page.locator("#panes").press("ArrowRight")
    assert seen == [
        ([f"1 {n / 100:.2f}"], f"Frame {n} ({at} of 4)")
        for at, n in ((1, 2), (2, 9), (3, 10), (4, 100), (4, 100))
    ]
    tab.page.locator("#frame-slider").fill("1")
    assert drawn(tab)[0][1] == ["1 0.09"]
    assert not tab.page.is_visible("#switch-list")
    assert "switch" not in tab.text("#video-summary")


def test_photographs_have_no_video(report_on, demo):
    assert not report_on(deteval.evaluate(*demo)).page.is_visible("#video")


def test_two_served_trackers_on_their_pictures(clips, visit):
    for video in ("hall", "yard"):
        (folder := clips / "gt" / video / "img1").mkdir()
        for frame in range(1, 13):
            Image.new("RGB", (320, 240), (20 * frame, 0, 0)).save(folder / f"{frame:06d}.jpg")
    with viewing(clips / "gt", clips / "a", clips / "b", "--images", clips / "gt") as (address, _):
        tab = visit(address)
        assert drawn(tab) == [["A: " + caption, marks] for caption, marks in SWITCH]
        assert drawn(tab.click("#switch-on")) == [
            ["B: Frame 10, the last as #8", ["#8", "label #2"]],
            ["B: Frame 11, the first as #5", ["#5", "label #2"]],
        ]
        assert tab.page.input_value("#sequence") == "yard (1 switch)"
        pictures = [one.get_attribute("href") for one in tab.page.locator("#panes image").all()]
        assert pictures == ["images/21/picture", "images/22/picture"]  # after the 12 of the hall
        assert drawn(tab.click("#frame-note button")) == [
            ["A: a", ["#7", "#8"]],
            ["B: b", ["#5", "#7"]],
        ]


def test_a_switch_past_the_limit_on_detections_is_drawn(clips, write, visit):
    text = (clips / "a" / "hall.txt").read_text()
    (clips / "a" / "hall.txt").write_text(re.sub(r"(?m)^(\d+,[79],.*),0\.9,", r"\1,0.2,", text))
    assert drawn(visit(write(clips / "gt", clips / "a", "--max-dets", "1").as_uri())) == SWITCH


def test_a_small_file_keeps_the_frames_of_switches_and_says_what_it_lacks(tmp_path, write, visit):
    noise = np.random.default_rng(0)
    for frame in range(1, 121):
        pixels = noise.integers(0, 255, (300, 400, 3), dtype=np.uint8)
        Image.fromarray(pixels).save(tmp_path / f"{frame:06d}.jpg")
    frames = range(1, 121)
    (tmp_path / "gt.txt").write_text("".join(mot_line(n, 1, 0, "1,1,1") for n in frames))
    alarms = [mot_line(n, 50, 150) for n in range(1, 60)]  # which would fill the file
    tracks = [mot_line(n, 1 + (n > 100) + (n > 110), 0) for n in frames]
    (tmp_path / "dt.txt").write_text("".join(tracks + alarms))
    page = write(tmp_path / "gt.txt", tmp_path / "dt.txt", "--images", tmp_path, "--max-size", "1")
    tab = visit(page.as_uri())
    assert page.stat().st_size <= 1e6
    said = r"pictures of \d\d? of the 120 frames, with both sides of 2 of the 2 switches"
    assert re.search(said, tab.text("#video-summary"))
    assert (len(drawn(tab)), tab.count("#panes image")) == (2, 2)
    assert (len(drawn(tab.click("#switch-on"))), tab.count("#panes image")) == (2, 2)


def test_tracks_that_cannot_be_scored_leave_the_frames_and_a_reason(clips, write, visit):
    with (clips / "a" / "hall.txt").open("a") as file:
        file.write(mot_line(2, 7, 250))
    tab = visit(write(clips / "gt", clips / "a").as_uri())
    assert "the id 7 is in this frame twice" in tab.text("#video-summary")
    assert str(clips) not in tab.text("#video-summary")
    assert drawn(tab) == [["", ["#7", "#8"]]]


def test_the_flags_and_files_that_only_track_takes(clips, write, cli):
    (clips / "a" / "yard.txt").unlink()
    assert cli("report", clips / "gt", clips / "a", "-o", clips / "r.html").status != 0
    chosen = video_of(write(clips / "gt", clips / "a", "--sequences", "h*").read_text("utf-8"))
    (clips / "a" / "yard.txt").touch()  # no tracks, which for a detector is a run that has stopped
    whole = video_of(write(clips / "gt", clips / "a").read_text("utf-8"))
    assert [len(video["sequences"]) for video in (chosen, whole)] == [1, 2]
    for video in (chosen, whole):
        assert video["trackers"][0]["switches"] == [["hall", "pedestrian", "1", ["7", "9"], [3, 6]]]


def test_sequences_are_no_obstacle_to_a_detector(cli, demo, tmp_path):
    done = cli("report", *demo, "--sequences", "a", "-o", tmp_path / "r.html")
    assert (done.status, "--sequences is for trackers" in done.err) == (0, True)


def test_a_result_in_python_and_a_saved_one_have_their_switches(clips, write):
    result = deteval.evaluate(clips / "gt", clips / "a")
    result.save(clips / "a.deteval")
    for html in (
        deteval.write_report(None, result).html,
        write(clips / "a.deteval").read_text("utf-8"),
    ):
        assert video_of(html)["trackers"][0]["switches"] == [
            ["hall", "pedestrian", "1", ["7", "9"], [3, 6]]
        ]


def assert_switches_equal(html, results):
    """Compare the switches of each class and sequence with TrackEval's IDSW."""
    listed = [tuple(switch[1::-1]) for switch in video_of(html)["trackers"][0]["switches"]]
    expected = [
        (name, sequence)
        for name, sequences in results.items()
        if name.islower() and not name.startswith("cls_comb")
        for sequence, fields in sequences.items()
        if sequence != "COMBINED_SEQ"
        for _ in range(int(fields["IDSW"]))
    ]
    assert expected
    assert sorted(listed) == sorted(expected)


def unpack(archive, folder):
    with tarfile.open(archive) as packed:
        packed.extractall(folder, filter="data")
    return folder


@pytest.mark.slow
@pytest.mark.parametrize("run", range(4), ids=["mot17", "mot20", "mot15", "ties"])
def test_edge_cases_have_trackevals_switches(run, fixtures, tmp_path, write):
    stored = (fixtures / "tracking" / "edges_expected.json.gz").read_bytes()
    run = json.loads(gzip.decompress(stored))["runs"][run]
    folder = unpack(fixtures / "tracking" / "edges.tar.gz", tmp_path)
    flags = "--protocol", run["rules"], "--drop-invalid"  # some boxes are invalid as detections
    page = write(folder / run["gt"], folder / run["dt"], *flags)
    assert_switches_equal(page.read_text("utf-8"), run["results"])


def scores_on(html):
    """HOTA, IDF1 and the switches at the head of the section, as they are written."""
    return re.findall(r"<b>(.*?)</b>", re.search(r'(?s)id="tracker-scores".*?</dl>', html)[0])


def pages_by_route(write, gt, dt, **options):
    result = deteval.evaluate(gt, dt, **options)
    result.save(saved := dt.parent / "saved.deteval")
    return {
        "files": write(gt, dt).read_text("utf-8"),
        "python": deteval.write_report(None, result, resamples=20).html,
        "saved": write(saved).read_text("utf-8"),
    }


@pytest.mark.parametrize("name", ["mot15_tud", "mot17_val_half", "kitti", "bdd100k"])
def test_every_route_has_trackevals_scores(name, data, tmp_path, write):
    (run,) = json.loads((data / f"tracking_{name}" / "expected.json").read_text("utf-8"))["runs"]
    folder = unpack(data / f"tracking_{name}" / "inputs.tar.gz", tmp_path)
    inputs = folder / run["gt"], folder / run["dt"]
    metrics = deteval.tracking.evaluate(*inputs).metrics  # which other tests hold to TrackEval's
    expected = [f"{metrics['HOTA']:.3f}", f"{metrics['IDF1']:.3f}", f"{metrics['IDSW']:,}"]
    for route, html in pages_by_route(write, *inputs).items():
        assert scores_on(html) == expected, route
        assert_switches_equal(html, run["results"])


def test_the_first_screen_leads_to_the_scores_of_two_trackers(clips, write, visit):
    tab = visit(write(clips / "gt", clips / "a", clips / "b").as_uri())
    assert re.search(r"A changes an object's id 1 time .*B changes", tab.text("#tracker-line"))
    # Of 48 objects, A has 42 under their track's main id, in 46 boxes. B has 46, in 48.
    assert tab.texts("#tracker-scores b")[2:] == [f"{84 / 94:.3f}", f"{92 / 96:.3f}", "1", "1"]
    assert tab.text("h1") == "Comparison of two trackers on 24 images"
    assert "Detection grade (mmAP)" in tab.text("#how-good")  # the overall grade is HOTA
    tab.click("#tracker-line button")
    assert tab.page.evaluate("document.activeElement.textContent") == "Video"


@pytest.mark.parametrize(
    ("number", "switched"),
    [(-1, ["all classes"] * 2), (1, ["1"]), (2, ["2"])],
)
def test_mot_text_with_custom_classes_has_the_plain_rules(number, switched, tmp_path, write):
    rows = [(frame, walker) for frame in range(1, 13) for walker in (1, 2)]
    gt, dt = tmp_path / "gt.txt", tmp_path / "dt.txt"
    gt.write_text("".join(mot_line(n, one, 100 * one, f"1,{one},1") for n, one in rows))
    dt.write_text(
        "".join(mot_line(n, one + 5 * (n > 6), 100 * one, f"0.9,{number},-1,-1") for n, one in rows)
    )
    pages = pages_by_route(write, gt, dt, rules={"class_agnostic": number < 0})
    read = deteval.tracking.evaluate(deteval.read(gt), dt)
    assert (read.protocol, read.metrics["IDSW"]) == ("plain", len(switched))
    for route, html in pages.items():
        (tracker,) = video_of(html)["trackers"]
        assert tracker["rules"] == "plain", route
        assert [switch[1] for switch in tracker["switches"]] == switched, route
        assert scores_on(html) == scores_on(pages["files"]), route


def test_kitti_boxes_without_a_rotation_are_scored_in_the_image(tmp_path, write, cli):
    line = "{0} 0 Car 0 0 0.5 {1} 100 {2} 200 1.5 1.6 4 1 1.7 20 {3}\n"
    for name, rest in (("gt", "0.5"), ("dt", "-10 0.9")):
        lines = (line.format(n, 5 * n, 5 * n + 150, rest) for n in range(50))
        (tmp_path / f"{name}.txt").write_text("".join(lines))
    words = tmp_path / "gt.txt", tmp_path / "dt.txt", "--protocol", "kitti"
    assert cli("eval", *words).out.split()[:2] == ["Car/bbox/moderate/R40", "1.0000"]
    assert "--iou-type bbox" in cli("eval", *words[:2], "--iou-type", "box3d").err
    html = write(*words).read_text("utf-8")
    assert ("Car/bbox/moderate/R40" in html, "Car/3d" in html) == (True, False)


def spoil(rows, fault):
    """Give a tracker's rows one of the faults that `eval` refuses."""
    frame, _, left, top, width, height, score = rows.T
    if fault == "corners":
        width += left
        height += top
    elif fault == "resized":
        rows[:, 2:6] *= 0.8
    elif fault == "early":
        frame -= 1
    elif fault == "no score":
        score[9] = np.nan
    is_kept = {"stopped": frame <= 20, "strided": frame % 2 == 1}.get(fault, True)
    return rows[is_kept & (frame >= 1)]


FAULTS = [None, "corners", "resized", "early", "stopped", "strided", "no score"]


@pytest.mark.parametrize("flags", [(), ("--sequences", "*")])
@pytest.mark.parametrize("fault", FAULTS)
def test_what_track_accepts_is_still_checked_as_detections(fault, flags, tmp_path, cli):
    noise = np.random.default_rng(0)
    places = itertools.product(range(1, 61), range(1, 6))
    truth = np.array([(n, k, 200 * k + 12 * n, 90 * k, 60, 120, 1) for n, k in places], float)
    tracks = truth.copy()
    tracks[:, 2:6] += noise.normal(0, 0.5, (len(truth), 4))
    tracks[:, 6] = noise.uniform(0.5, 1, len(truth))
    inputs = tmp_path / "gt", tmp_path / "dt"
    sides = zip(inputs, (truth, spoil(tracks, fault)), (",1,1", ",-1,-1,-1"), strict=True)
    for folder, rows, rest in sides:
        folder.mkdir()
        np.savetxt(folder / "hall.txt", rows, "%d,%d" + ",%g" * 5 + rest)
    alone = cli("eval", *inputs)
    # `eval` refuses the output of a video without labels, which `track` leaves out.
    (inputs[1] / "yard.txt").write_text("".join(mot_line(n, 1, 0) for n in range(1, 200)))
    assert cli("eval", *inputs).status != 0
    done = cli("report", *inputs, *flags, "-o", tmp_path / "r.html", "--resamples", "20")
    assert (alone.status == 0) == (fault is None), alone.err
    assert (done.status == 0, (tmp_path / "r.html").exists()) == (fault is None,) * 2, done.err
    assert re.findall(r"--accept \S+", done.err) == re.findall(r"--accept \S+", alone.err)


def test_motchallenges_public_detections_are_no_unread_labels(clips, write):
    (folder := clips / "gt" / "hall" / "det").mkdir()
    (folder / "det.txt").write_text(mot_line(1, -1, 100))
    assert "unread-files" not in write(clips / "gt", clips / "a").read_text("utf-8")


def test_frames_that_only_track_finds_out_of_step_are_refused(tmp_path, cli):
    gt, dt = tmp_path / "gt.txt", tmp_path / "dt.txt"
    line = "{},1,{},40,100,200,{}\n".format
    gt.write_text("".join(line(n, 2 * n, "1,1,1") for n in range(1, 61)))
    dt.write_text("".join(line(n - 1, 2 * n, f"{n / 70},-1,-1,-1") for n in range(2, 61)))
    result = deteval.evaluate(gt, dt)
    assert "--dt-image-offset -1" in cli("report", gt, dt, "-o", tmp_path / "r.html").err
    assert not (tmp_path / "r.html").exists()
    with pytest.raises(deteval.InputError, match="seems to count frames from 0"):
        deteval.write_report(None, result)
    assert deteval.write_report(None, result, accept="image-offset", resamples=20).html
