"""A run that did not see a whole video is refused, and a tracker that loses objects is scored."""

import tarfile

import pytest

from deteval import InputError, tracking

FRAMES = range(1, 101)
TRUE, TRACKED = "1,1,1", "0.9,-1,-1,-1"


def lanes(tracks, tail, frames=FRAMES, size=80):
    """MOT rows of boxes that move to the right, each in a lane of its own."""
    return "".join(
        f"{f},{k},{6 * f},{100 * k},{size},{size},{tail}\n" for f in frames for k in tracks
    )


def found_and_missed(*arguments, **keywords):
    metrics = tracking.evaluate(*arguments, **keywords).metrics
    return metrics["CLR_TP"], metrics["CLR_FN"]


def refusal(*arguments, **keywords):
    with pytest.raises(InputError, match="seems to be incomplete") as caught:
        tracking.evaluate(*arguments, **keywords)
    assert caught.value.code == "few-images"
    return caught.value


@pytest.mark.parametrize(
    ("frames", "problem"),
    [
        (FRAMES[:50], "no boxes in frames 51 to 100"),
        (FRAMES[50:], "no boxes in frames 1 to 50"),
        (FRAMES[::2], "only one frame in 2"),
    ],
)
def test_a_run_on_half_of_the_frames_is_refused_unless_accepted(files, cli, frames, problem):
    files({"gt.txt": lanes(range(3), TRUE), "dt.txt": lanes(range(3), TRACKED, frames)})
    done = cli("track", "gt.txt", "dt.txt")
    assert (done.status, problem in done.err, "--accept few-images" in done.err) == (2, True, True)
    done = cli("track", "gt.txt", "dt.txt", "--accept", "few-images", "--json", "-")
    assert done.json["metrics"]["MOTA"] == 0.5


def test_a_file_that_ends_within_a_frame_is_refused(files):
    tracked = lanes(range(3), TRACKED, FRAMES[:50]) + lanes([0], TRACKED, [51])
    files({"gt.txt": lanes(range(3), TRUE), "dt.txt": tracked})
    assert "frames 52 to 100" in str(refusal("gt.txt", "dt.txt"))


def test_one_video_of_a_table_that_stops_is_refused(files):
    def table(last, lengths):
        rows = (
            f"{name},{f},id{k},{6 * f},{100 * k},80,80{last and ',0.9'}\n"
            for name, length in lengths.items()
            for f in range(length)
            for k in range(3)
        )
        return f"sequence,frame,track_id,left,top,width,height{last}\n" + "".join(rows)

    files({"gt.csv": table("", {"a": 80, "b": 80}), "dt.csv": table(",score", {"a": 40, "b": 80})})
    assert refusal("gt.csv", "dt.csv").hints[0] == ("sequences", ["b"])
    assert found_and_missed("gt.csv", "dt.csv", sequences="b") == (240, 0)


@pytest.mark.parametrize(
    ("labels", "tracked", "expected"),
    [
        pytest.param(
            lanes(range(2), TRUE), lanes(range(2), TRACKED, FRAMES[:50]), (100, 100), id="two"
        ),
        pytest.param(
            lanes(range(9), TRUE, FRAMES[:40]),
            lanes(range(9), TRACKED, FRAMES[:20]),
            (180, 180),
            id="a short clip",
        ),
        pytest.param(
            lanes(range(9), TRUE),
            lanes(range(9), TRACKED, [*FRAMES[:20], *FRAMES[80:]]),
            (360, 540),
            id="it recovers",
        ),
        pytest.param(
            lanes(range(9), TRUE),
            lanes(range(9), TRACKED, [*FRAMES[:20], *FRAMES[40:60]]),
            (360, 540),
            id="it has had such gaps",
        ),
        pytest.param(
            lanes(range(4), TRUE),
            "".join(lanes([k], TRACKED, FRAMES[: 30 + 10 * k]) for k in range(4)),
            (180, 220),
            id="one by one",
        ),
        pytest.param(
            lanes(range(9), TRUE, FRAMES[:50]) + lanes(range(10, 19), TRUE, FRAMES[50:], size=20),
            lanes(range(9), TRACKED, FRAMES[:50]),
            (450, 450),
            id="only small objects remain",
        ),
        pytest.param(
            lanes(range(9), TRUE, FRAMES[:50]) + lanes(range(10, 19), "1,2,1", FRAMES[50:]),
            lanes(range(9), "0.9,1,-1", FRAMES[:50]),
            (450, 450),
            id="only another class remains",
        ),
        pytest.param(
            lanes(range(9), TRUE),
            lanes(range(9), TRACKED, FRAMES[:50]) + lanes([-1], TRACKED, FRAMES[50:]),
            (450, 450),
            id="unconfirmed boxes show that it ran",
        ),
        pytest.param(
            lanes(range(9), TRUE, FRAMES[::5]),
            lanes(range(9), TRACKED, FRAMES[::5]),
            (180, 0),
            id="the labels skip frames too",
        ),
    ],
)
def test_a_tracker_may_lose_objects(files, labels, tracked, expected):
    files({"gt.txt": labels, "dt.txt": tracked})
    assert found_and_missed("gt.txt", "dt.txt") == expected


def test_entries_without_boxes_show_that_the_tracker_ran(files):
    def frame(f, tracks):
        boxes = [[6 * f, 100 * k, 6 * f + 80, 100 * k + 80] for k in tracks]
        return {"boxes": boxes, "labels": [1] * len(tracks), "track_id": list(tracks)}

    files({"gt.txt": lanes(range(9), TRUE)})
    frames = [frame(f, range(9 if f <= 50 else 0)) for f in FRAMES]
    assert found_and_missed("gt.txt", frames) == (450, 450)


@pytest.fixture
def one_video_tracked(files):
    files({"gt/a.txt": lanes(range(6), TRUE), "dt/a.txt": lanes(range(6), TRACKED)})
    return files


def test_an_empty_file_for_a_busy_video_is_refused_once(one_video_tracked):
    one_video_tracked({"gt/b.txt": lanes(range(6), TRUE)})
    with pytest.warns(UserWarning, match="missing-results"):
        assert found_and_missed("gt", "dt", accept="missing-results") == (600, 600)
    one_video_tracked({"dt/b.txt": ""})
    assert refusal("gt", "dt").hints[0] == ("sequences", ["a"])
    with pytest.warns(UserWarning, match="few-images"):
        assert found_and_missed("gt", "dt", accept="few-images") == (600, 600)


@pytest.mark.parametrize(
    "labels",
    [lanes(range(3), TRUE), lanes(range(15), TRUE, FRAMES[:20]), lanes(range(9), TRUE, size=20)],
    ids=["few objects", "a short clip", "small objects"],
)
def test_an_empty_file_may_be_a_video_without_tracks(one_video_tracked, labels):
    one_video_tracked({"gt/b.txt": labels, "dt/b.txt": ""})
    assert found_and_missed("gt", "dt") == (600, labels.count("\n"))


@pytest.mark.parametrize("share", [0, 0.5])
def test_each_public_video_that_is_cut_short_is_refused(data, tmp_path, share):
    with tarfile.open(data / "tracking_mot17_val_half" / "inputs.tar.gz") as packed:
        packed.extractall(tmp_path, filter="data")
    paths = sorted((tmp_path / "dt").glob("*.txt"))[1:]
    for path in paths:
        rows = [(int(row.split(",")[0]), row) for row in path.read_text().splitlines(True)]
        end = share * max(rows)[0]
        path.write_text("".join(row for frame, row in rows if frame <= end))
    assert f"for {len(paths)} sequence" in str(refusal(tmp_path / "gt", tmp_path / "dt"))
