"""Input as trackers and labelling tools write it gets the right number, or a clear refusal."""

import json

import numpy as np
import pytest

from deteval import InputError, evaluate, plots, read, tracking

FRAMES = range(1, 41)


def walk(track, frames=FRAMES, *, y=0, shift=0, tail="1,1,1", speed=6):
    """MOT rows of a box that moves to the right. `shift` is added to the frames' numbers."""
    return "".join(f"{f + shift},{track},{speed * f},{y},40,100,{tail}\n" for f in frames)


def output(track, frames=FRAMES, tail="0.9,-1,-1,-1", **keywords):
    return walk(track, frames, tail=tail, **keywords)


def kitti_tracks(*kinds, score=""):
    """KITTI's rows of boxes side by side. A kind of None leaves its place empty."""
    line = "{0} {1} {2} 0 0 0.5 {3} 100 {4} 200 1.5 1.6 4 1 1.7 20 0.5{5}\n".format
    rows = ((f, k, kind) for f in range(40) for k, kind in enumerate(kinds) if kind)
    return "".join(line(*row, 300 * row[1], 300 * row[1] + 99, score) for row in rows)


def counts(result):
    return tuple(result.metrics[name] for name in ("CLR_TP", "CLR_FP", "CLR_FN", "IDSW"))


def refusal(*arguments, **keywords):
    with pytest.raises(InputError) as caught:
        tracking.evaluate(*arguments, **keywords)
    return caught.value


@pytest.fixture
def two_videos(files):
    files({"gt/a/gt/gt.txt": walk(1), "gt/b/gt/gt.txt": walk(1), "dt/a.txt": output(5)})
    return files


@pytest.fixture
def result(fixtures):
    return tracking.evaluate(fixtures / "tracking" / "gt", fixtures / "tracking" / "dt")


def test_a_sequence_without_output_is_refused_unless_its_file_is_empty(two_videos):
    error = refusal("gt", "dt")
    assert (error.code, error.hints[0]) == ("missing-results", ("sequences", ["a"]))
    assert counts(tracking.evaluate("gt", "dt", sequences="a")) == (40, 0, 0, 0)
    assert counts(tracking.evaluate("gt", "dt/a.txt")) == (40, 0, 0, 0)
    with pytest.warns(UserWarning, match="missing-results"):
        assert counts(tracking.evaluate("gt", "dt", accept="missing-results")) == (40, 0, 40, 0)
    two_videos({"dt/b.txt": "", "dt/c.txt": output(1)})
    assert counts(tracking.evaluate("gt", "dt")) == (40, 0, 40, 0)


def test_one_video_shows_for_all_that_frames_count_from_zero(two_videos):
    two_videos({"dt/a.txt": output(5, shift=-1), "dt/b.txt": output(5, FRAMES[3:], shift=-1)})
    result = tracking.evaluate("gt", "dt")
    assert (counts(result), result.metrics["MOTP"]) == ((77, 0, 3, 0), 1)


def test_frames_from_zero_that_only_the_fit_shows_are_refused(files):
    files({"gt.txt": walk(1), "dt.txt": output(5, FRAMES[3:], shift=-1)})
    error = refusal("gt.txt", "dt.txt")
    assert (error.code, error.hints[0]) == ("image-offset", ("dt_image_offset", -1))
    assert tracking.evaluate("gt.txt", "dt.txt", dt_image_offset=-1).metrics["MOTP"] == 1


def test_a_tracker_that_lags_and_misses_both_ends_is_scored(files):
    files({"gt.txt": walk(1), "dt.txt": output(5, FRAMES[:-3], shift=1)})
    assert counts(tracking.evaluate("gt.txt", "dt.txt")) == (37, 0, 3, 0)


def test_frames_past_the_stated_length(files):
    info = "[Sequence]\nseqLength=30\n"
    files({"a/gt/gt.txt": walk(1, FRAMES[:25]), "a/seqinfo.ini": info, "a.txt": output(5)})
    assert refusal("a", "a.txt").code == "unknown-image"
    with pytest.warns(UserWarning, match="Left out: 10 detections"):
        result = tracking.evaluate("a", "a.txt", drop_invalid=True)
    assert (counts(result), result.metrics["CLR_Frames"]) == ((25, 5, 0, 0), 30)


@pytest.mark.parametrize("side", ["gt.txt", "dt.txt"])
def test_an_id_twice_in_a_frame(files, side):
    texts = {"gt.txt": walk(1), "dt.txt": output(1)}
    files(texts | {side: texts[side] + (walk if side == "gt.txt" else output)(1, [7], y=300)})
    error = refusal("gt.txt", "dt.txt")
    assert error.code == "duplicate-track"
    assert f"{side}, line 41" in str(error)
    assert f"{side}, line 7" in str(error)


def test_unconfirmed_boxes_are_left_out_and_a_detector_is_refused(files):
    strays = output(-1, y=300) + output(-1, y=600)
    files({"gt.txt": walk(1), "dt.txt": output(10**12) + strays, "det.txt": strays})
    assert counts(tracking.evaluate("gt.txt", "dt.txt")) == (40, 0, 0, 0)
    assert refusal("gt.txt", "det.txt").code == "no-tracks"


def test_classes_of_ones_own_in_mot_text(files):
    truth = walk(1, tail="1,1,1") + walk(2, y=300, tail="1,2,1")
    classed = output(1, tail="0.9,1,-1") + output(2, FRAMES[:30], "0.9,2,-1", y=300)
    files({"gt.txt": truth, "dt.txt": classed, "bare.txt": output(1) + output(2, y=300)})
    result = tracking.evaluate("gt.txt", "dt.txt")
    assert {one["name"]: one["metrics"]["MOTA"] for one in result.classes} == {"1": 1, "2": 0.75}
    assert counts(tracking.evaluate("gt.txt", "dt.txt", classes=[2])) == (30, 0, 10, 0)
    assert counts(tracking.evaluate("gt.txt", "bare.txt")) == (80, 0, 0, 0)


def test_boxmot_with_several_classes_is_not_scored_by_its_bicycles(files):
    tracked = output(1, tail="0.9,0,-1") + output(2, tail="0.9,1,-1", y=300)
    files({"gt.txt": walk(1), "dt.txt": tracked, "names.txt": "person\nbicycle\n"})
    assert refusal("gt.txt", "dt.txt").code in ("class-offset", "class-mapping")
    assert counts(tracking.evaluate("gt.txt", "dt.txt", dt_names="names.txt")) == (40, 0, 0, 0)


def test_named_classes_against_pedestrians(files):
    def frames(*labels):
        boxes = ([[6 * f, 0, 6 * f + 40, 100], [0, 300, 40, 400]] for f in FRAMES)
        return [{"boxes": one, "labels": list(labels), "track_id": [1, 2]} for one in boxes]

    files({"gt.txt": walk(1)})
    assert counts(tracking.evaluate("gt.txt", frames("person", "dog"))) == (40, 0, 0, 0)
    assert counts(tracking.evaluate("gt.txt", frames("cow", "cow"))) == (40, 40, 0, 0)
    assert refusal("gt.txt", frames("cow", "dog")).code == "no-shared-classes"
    renamed = tracking.evaluate("gt.txt", frames("cow", "dog"), class_map={"cow": "pedestrian"})
    assert counts(renamed) == (40, 0, 0, 0)


def test_corners_in_mot_text_are_refused(files):
    rows = [(f, i, 200 * i + 3 * f, 150 * i) for f in FRAMES for i in (1, 2, 3)]
    truth = "".join(f"{f},{i},{x},{y},40,100,1,1,1\n" for f, i, x, y in rows)
    corners = "".join(f"{f},{i},{x},{y},{x + 40},{y + 100},0.9,-1,-1,-1\n" for f, i, x, y in rows)
    files({"gt.txt": truth, "dt.txt": corners})
    assert refusal("gt.txt", "dt.txt").hints[0] == ("dt_box_format", "xyxy")


def test_tables_with_videos_classes_and_ids_as_text(files):
    def table(ids, score):
        rows = (
            f"{video},{f},{ids(video, f)},cow,{f},0,{f + 40},100{score}\n"
            for video in ("barn", "field")
            for f in range(10)
        )
        return f"sequence,frame,track_id,class,x1,y1,x2,y2{score and ',score'}\n" + "".join(rows)

    tracked = table(lambda video, f: "y" if video == "field" and f > 5 else "x", ",0.9")
    files({"gt.csv": table(lambda *_: "Daisy", ""), "dt.csv": tracked})
    result = tracking.evaluate("gt.csv", "dt.csv")
    assert (result.protocol, counts(result)) == ("plain", (20, 0, 0, 1))
    (event,) = result.to_pandas().values.tolist()
    assert event == ["field", "cow", "switch", 6, "Daisy", "y", 5, "Daisy", "x"]
    assert counts(tracking.evaluate("gt.csv", "dt.csv", sequences="b*")) == (10, 0, 0, 0)


def test_cvat_tracks_against_ultralytics_saved_text(files):
    boxes = "".join(
        f'<box frame="{f}" xtl="{10 * f}" ytl="0" xbr="{10 * f + 40}" ybr="100" outside="0"/>'
        for f in range(6)
    )
    task = (
        "<size>6</size><labels><label><name>cow</name></label></labels>"
        "<original_size><width>200</width><height>100</height></original_size>"
    )
    xml = (
        f"<annotations><version>1.1</version><meta><task>{task}</task></meta>"
        f'<track id="0" label="cow">{boxes}</track></annotations>'
    )
    saved = {
        f"labels/clip_{f + 1}.txt": f"0 {(10 * f + 20) / 200} 0.5 0.2 1 0.9 {3 + (f > 3)}\n"
        for f in (0, 1, 2, 4, 5)
    }
    files({"gt.xml": xml, **saved})
    result = tracking.evaluate("gt.xml", "labels", dt_names=["cow"])
    assert (counts(result), result.metrics["MOTP"]) == ((5, 0, 1, 1), pytest.approx(1))


def test_costs_of_an_id_that_changes_halfway_and_of_a_miss(files):
    files({"gt.txt": walk(1), "dt.txt": output(1, FRAMES[:10]) + output(2, FRAMES[10:20])})
    result = tracking.evaluate("gt.txt", "dt.txt")
    # DetA is 1/2. AssA is 10/40, and would be 20/40 with one id.
    assert result.metrics["HOTA"] == pytest.approx((1 / 8) ** 0.5)
    assert result.costs == pytest.approx({"association": 0.5 - (1 / 8) ** 0.5, "detection": 0.5})
    assert result.to_pandas("timeline").iloc[:, 3:].values.tolist() == [
        [1, 10, 1],
        [11, 20, 2],
        [21, 40, None],
    ]


def test_resampling_equals_scoring_the_copies(result, fixtures, files):
    for copy, name in (("a", "corridor"), ("b", "corridor"), ("c", "crossing")):
        for side, path in (("gt", "{}/gt/gt.txt"), ("dt", "{}.txt")):
            text = (fixtures / "tracking" / side / path.format(name)).read_text()
            files({f"{side}/{path.format(copy)}": text})
    for metric, value in tracking.evaluate("gt", "dt").metrics.items():
        expected = [value, result.metrics[metric]]
        assert result.resampled(metric, [[2, 1], [1, 1]]) == pytest.approx(expected)
    with pytest.raises(InputError, match="each of 2 sequences"):
        result.resampled("HOTA", [1, 1, 1])


def test_the_timeline_gives_an_id_one_colour_and_marks_the_switches(result):
    ax = plots.timeline(result)
    first, second, third, fourth = ax.collections[0].get_facecolor().tolist()
    assert (ax.get_title(), first, second) == ("crossing", fourth, third)
    assert first != second
    np.testing.assert_array_equal(ax.lines[-1].get_xydata(), [[10.5, 0], [10.5, 1]])


def test_the_command_writes_its_outputs_again_but_never_over_an_input(
    cli, fixtures, files, tmp_path
):
    inputs = fixtures / "tracking" / "gt", fixtures / "tracking" / "dt"
    for _ in range(2):
        run = cli("track", *inputs, "--events", "e.csv", "--plots", "charts", "--json", "-")
        assert run.status == 0
    assert [one["name"] for one in json.loads(run.out)["sequences"]] == ["corridor", "crossing"]
    assert run.json["events"] == {"switch": 3, "fragment": 1, "transfer": 2}
    assert "corridor,pedestrian,switch,13,2,3,8,2,2" in (tmp_path / "e.csv").read_text()
    assert (tmp_path / "charts" / "timeline_crossing.png").is_file()
    files({"gt.txt": walk(1), "dt.txt": output(1)})
    assert cli("track", "gt.txt", "dt.txt", "--events", "dt.txt", "--overwrite").status == 2


def test_the_protocol_of_detection_in_the_settings_is_not_the_trackers(cli, files):
    files({"gt.txt": walk(1), "dt.txt": output(1), "deteval.toml": 'protocol = "voc12"\n'})
    assert cli("track", "gt.txt", "dt.txt", "--json", "-").json["protocol"] == "mot17"


def test_motchallenges_rules_hold_if_stated_or_if_another_video_shows_them(files):
    labels = walk(1) + walk(2, y=300, tail="1,7,1")
    files({"gt/a.txt": labels, "dt/a.txt": output(1) + output(2, y=300)})
    with pytest.warns(UserWarning, match="unread-lines"):
        assert counts(tracking.evaluate("gt", "dt", "mot17")) == (40, 0, 0, 0)
    files({"gt/b.txt": walk(1) + walk(2, y=300, tail="0,7,1"), "dt/b.txt": output(1)})
    with pytest.warns(UserWarning, match="unread-lines"):
        assert counts(tracking.evaluate("gt", "dt")) == (80, 0, 0, 0)


@pytest.mark.filterwarnings("ignore:.*equal-scores")
def test_a_saved_result_of_kitti_has_its_rules(files):
    tracked = kitti_tracks("Car", "Car", score=" 0.9")
    files({"gt.txt": kitti_tracks("Car", "Van"), "dt.txt": tracked})
    evaluate("gt.txt", "dt.txt").save("a.deteval")
    result = tracking.evaluate("a.deteval", "a.deteval")  # a car on a van is ignored
    assert (result.protocol, counts(result)) == ("kitti", (40, 0, 0, 0))


@pytest.mark.parametrize(("kind", "false_positives"), [("Van", 0), ("Truck", 40)])
def test_a_car_on_a_class_that_kitti_does_not_score_is_no_wrong_name(files, kind, false_positives):
    labels, tracked = kitti_tracks(kind, "Pedestrian"), kitti_tracks("Car", score=" 0.9")
    files({"gt.txt": labels, "dt.txt": tracked})
    assert counts(tracking.evaluate("gt.txt", "dt.txt")) == (0, false_positives, 40, 0)


def test_classes_that_are_swapped_are_refused_beside_a_van(files):
    tracked = kitti_tracks(None, "Pedestrian", "Car", score=" 0.9")
    files({"gt.txt": kitti_tracks("Van", "Car", "Pedestrian"), "dt.txt": tracked})
    assert refusal("gt.txt", "dt.txt").code == "class-mapping"


@pytest.mark.filterwarnings("ignore:.*(equal-scores|unread-lines)")
@pytest.mark.parametrize(
    ("protocol", "expected"), [("mot17", (40, 40, 0, 0)), ("mot15", (120, 0, 0, 0))]
)
def test_stated_mot_rules_hold_for_labels_that_were_read_or_saved(files, protocol, expected):
    labels = walk(1) + walk(2, y=300, tail="1,7,1") + walk(3, y=600, tail="1,3,1")
    files({"gt.txt": labels, "dt.txt": output(1) + output(2, y=300) + output(3, y=600)})
    evaluate("gt.txt", "dt.txt", rules={"class_agnostic": True}).save("a.deteval")
    # In MOT17, the box on the static person is ignored, and that on the car is false.
    for pair in [("gt.txt", "dt.txt"), (read("gt.txt"), "dt.txt"), ("a.deteval", "a.deteval")]:
        assert counts(tracking.evaluate(*pair, protocol)) == expected
