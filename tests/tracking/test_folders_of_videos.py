"""A folder is read one video at a time, and must be scored as one run all the same."""

import numpy as np
import pytest

from deteval import InputError, tracking

FRAMES = range(1, 31)
NAMES = ["person", "bicycle", "car"]


def walk(track, tail, frames=FRAMES, shift=0):
    """MOT rows of a box that moves to the right, in a lane of its own."""
    return "".join(f"{f + shift},{track},{6 * f},{200 * abs(track)},40,100{tail}\n" for f in frames)


def truth(track, label=1):
    return walk(track, f",1,{label},1")


def output(track, label=-1, **keywords):
    return walk(track, f",0.9,{label},-1", **keywords)


def counts(*arguments, **keywords):
    metrics = tracking.evaluate(*arguments, **keywords).metrics
    return metrics["CLR_TP"], metrics["CLR_FP"], metrics["CLR_FN"]


def refusal(*arguments, **keywords):
    with pytest.raises(InputError) as caught:
        tracking.evaluate(*arguments, **keywords)
    return caught.value


@pytest.fixture
def pedestrians(files):
    files({"gt/a/gt/gt.txt": truth(1), "gt/b/gt/gt.txt": truth(1)})
    return files


@pytest.mark.parametrize("options", [{"dt_names": NAMES}, {"class_map": {0: "person"}}])
@pytest.mark.parametrize(
    ("second", "n_matched"),
    [(output(1, 2), 30), (output(2, 2), 30), (output(1, 0), 60), ("", 30)],
    ids=["cars on people", "cars", "people", "empty"],
)
def test_the_only_class_of_one_video_is_not_the_only_class(pedestrians, options, second, n_matched):
    pedestrians({"dt/a.txt": output(1, 0) + output(2, 2), "dt/b.txt": second})
    assert counts("gt", "dt", **options) == (n_matched, 0, 60 - n_matched)


def test_a_lone_class_counts_unless_it_is_given_another_name(pedestrians):
    pedestrians({"dt/a.txt": output(1, 2), "dt/b.txt": output(1, 2)})
    assert counts("gt", "dt") == (60, 0, 0)
    assert refusal("gt", "dt", dt_names=NAMES).code == "no-shared-classes"


def test_a_class_map_is_unused_only_if_no_video_has_the_class(pedestrians):
    pedestrians({"dt/a.txt": output(1, 0), "dt/b.txt": output(1, 2)})
    assert counts("gt", "dt", class_map={0: "person", 2: "person"}) == (60, 0, 0)
    assert refusal("gt", "dt", class_map={0: "person", 7: "car"}).code == "unused-option"


@pytest.mark.parametrize("name", ["person", "pedestrian"])
def test_class_1_is_no_pedestrian_if_class_0_is(pedestrians, name):
    pedestrians({"dt/a.txt": output(1, 0) + output(2, 1), "dt/b.txt": output(1, 1)})
    assert counts("gt", "dt", class_map={0: name}) == (30, 0, 30)


def test_one_video_may_have_only_unconfirmed_boxes(pedestrians):
    pedestrians({"dt/a.txt": output(1), "dt/b.txt": output(-1)})
    assert counts("gt", "dt") == (30, 0, 30)
    pedestrians({"dt/a.txt": output(-1)})
    assert refusal("gt", "dt").code == "no-tracks"


def test_videos_that_count_their_frames_differently_are_refused(pedestrians):
    pedestrians({"dt/a.txt": output(1, shift=-1), "dt/b.txt": output(1)})
    error = refusal("gt", "dt")
    assert error.code == "image-offset"
    assert "b.txt seems to count frames from 1" in str(error)


def test_a_note_names_two_lone_videos_of_different_names(files):
    files({"gt/a/gt/gt.txt": truth(1), "dt/b.txt": output(1)})
    assert "'b' was scored against 'a'" in " ".join(tracking.evaluate("gt", "dt").notes)


def test_mot_text_of_six_columns(pedestrians):
    pedestrians({"dt/a.txt": "", "dt/b.txt": walk(1, ""), "bare.txt": walk(1, "")})
    assert counts("gt", "dt") == (30, 0, 30)
    assert counts("gt/b/gt/gt.txt", "dt/b.txt", dt_format="mot") == (30, 0, 0)
    assert counts("bare.txt", "dt/b.txt") == (30, 0, 0)


def test_the_notes_say_what_was_done(files):
    classed = output(1, 1) + output(2, 2) + output(3, 3)
    files({"gt.txt": truth(1) + truth(2, 2), "bare.txt": output(1), "dt.txt": classed})
    pooled, by_class = (
        " ".join(tracking.evaluate("gt.txt", dt).notes) for dt in ("bare.txt", "dt.txt")
    )
    assert "scored as one" in pooled
    assert "names given" not in pooled
    assert "lacks them: ['3']" in by_class
    assert "AP" not in by_class


def as_table(videos, last, has_classes):
    """Put the MOT rows of all videos into one CSV. `last` names their seventh column."""
    lines = [f"sequence,frame,track_id,left,top,width,height,{last},class".split(",")]
    lines += [[name, *row.split(",")[:8]] for name, text in videos.items() for row in text.split()]
    return "".join(",".join(line if has_classes else line[:-1]) + "\n" for line in lines)


@pytest.mark.filterwarnings("ignore:.*no-classes")
@pytest.mark.parametrize("has_classes", [False, True])
@pytest.mark.parametrize("seed", range(6))
def test_a_folder_is_scored_as_the_same_rows_in_one_table(files, seed, has_classes):
    random = np.random.default_rng(seed)
    labels, tracks = {"a": truth(1) + truth(2, 2)}, {}
    tracks["a"] = output(1, 1 if has_classes else -1)
    for name in "bcd":
        classes = random.choice([1, 2, 3], random.integers(1, 3), replace=False).tolist()
        labels[name] = "".join(truth(label, label) for label in classes)
        tracks[name] = "".join(
            output(track, label if has_classes else -1, frames=FRAMES[: random.integers(20, 31)])
            for label in classes
            for track in [-label if label == 1 and random.random() < 0.5 else label]
        )
    files({f"gt/{name}/gt/gt.txt": text for name, text in labels.items()})
    files({f"dt/{name}.txt": text for name, text in tracks.items()})
    files({"gt.csv": as_table(labels, "flag", True)})
    files({"dt.csv": as_table(tracks, "score", has_classes)})
    folder, table = tracking.evaluate("gt", "dt"), tracking.evaluate("gt.csv", "dt.csv")
    assert sorted(folder.class_names) == sorted(table.class_names)
    for name in table.class_names:
        assert folder.metrics_of(name) == pytest.approx(table.metrics_of(name))
