"""Sequences, frames and tracks: from each format, through the join, and back into files."""

import json
from types import SimpleNamespace

import numpy as np
import pytest

import deteval
from deteval import InputError

pytestmark = pytest.mark.filterwarnings("ignore::deteval.InputWarning")
N_FRAMES = 12
SEQINFO = f"[Sequence]\nname=clip\nseqLength={N_FRAMES}\nimWidth=1000\nimHeight=500\n"


def left(place):
    """One object moves so slowly that a wrong frame still matches, at an IoU of 0.82."""
    return 100 + 10 * place


def mot(first=1, ending="1,1,1", track=5, places=range(N_FRAMES)):
    return "".join(f"{at + first},{track},{left(at)},50,100,200,{ending}\n" for at in places)


def tracked(first=1, **changes):
    return mot(first, "0.9,-1,-1,-1", **changes)


def kitti(ending=""):
    rest = f"1.5 1.6 3.9 2 1 21 -1.2 {ending}\n"
    return "".join(
        f"{at} 5 Car 0 0 -10 {left(at)} 50 {left(at) + 100} 250 {rest}" for at in range(N_FRAMES)
    )


def cvat():
    boxes = "".join(
        f'<box frame="{at}" xtl="{left(at)}" ytl="50" xbr="{left(at) + 100}" ybr="250" '
        'outside="0" occluded="0" keyframe="1"/>'
        for at in range(N_FRAMES)
    )
    return (
        "<annotations><version>1.1</version><meta><task><name>clip</name><start_frame>0"
        f"</start_frame><stop_frame>{N_FRAMES - 1}</stop_frame><original_size><width>1000</width>"
        "<height>500</height></original_size></task></meta>"
        f'<track id="5" label="person">{boxes}</track></annotations>'
    )


def coco(frame_key, track_key, first):
    places = range(N_FRAMES)
    return {
        "videos": [{"id": 3, "name": "clip"}],
        "images": [{"id": at + 2, "video_id": 3, frame_key: at + first} for at in places],
        "categories": [{"id": 1, "name": "person"}],
        "annotations": [
            {"id": at + 1, "image_id": at + 2, "category_id": 1, "bbox": [left(at), 50, 100, 200]}
            | {track_key: 5}
            for at in places
        ],
    }


def bdd100k(video_key, frame_key, track):
    frames = [
        {"name": f"clip-{at + 1:07d}.jpg", video_key: "clip", frame_key: at}
        | {"labels": [{"id": track, "category": "car", "box2d": corners(at)}]}
        for at in range(N_FRAMES)
    ]
    return json.dumps(frames)


def corners(place):
    return {"x1": left(place), "y1": 50, "x2": left(place) + 100, "y2": 250}


def table(header, row):
    rows = (row.format(at, *corners(at).values()) for at in range(N_FRAMES))
    return "\n".join([header, *rows]) + "\n"


class Boxes(SimpleNamespace):
    def __len__(self):
        return len(self.xyxy)


def results(path="videos/clip.mp4", count=N_FRAMES):
    """Stand in for Ultralytics' `model.track`, which has no id for its first frame here."""
    for at in range(count):
        boxes = Boxes(
            xyxy=np.array([list(corners(at).values())], float),
            conf=np.array([0.9]),
            cls=np.array([0.0]),
            id=np.array([7.0]) if at else None,
            orig_shape=(500, 1000),
        )
        yield SimpleNamespace(boxes=boxes, path=path, names={0: "person"}, orig_shape=(500, 1000))


def places_of(rows):
    return [(rows.images.sequence[at], rows.images.frame[at]) for at in rows.image.tolist()]


VISDRONE = mot(ending="1,4,0,0")
SINK = "x_min,y_min,x_max,y_max,class_id,confidence,tracker_id,frame_number"
SOURCES = {
    "mot": ("clip/gt/gt.txt", mot(), "clip", 1),
    "bytetrack": ("clip.txt", tracked(0, track="5.0"), "clip", 0),
    "boxmot": ("clip.txt", mot(ending="0.9,2,-1"), "clip", 1),
    "sportsmot": ("clip/gt/gt.txt", mot().replace(",", ", "), "clip", 1),
    "kitti": ("clip.txt", kitti(), "clip", 0),
    "visdrone": ("clip.txt", VISDRONE, "clip", 1),
    "cvat": ("labels.xml", cvat(), "clip", 0),
    "coco-bytetrack": ("a.json", coco("frame_id", "track_id", 1), "clip", 1),
    "coco-mmtracking": ("a.json", coco("frame_id", "instance_id", 0), "clip", 0),
    "coco-tao": ("a.json", coco("frame_index", "track_id", 0), "clip", 0),
    "bdd100k": ("a.json", bdd100k("videoName", "frameIndex", "00005"), "clip", 0),
    "bdd100k-old": ("a.json", bdd100k("video_name", "index", 5), "clip", 0),
    "table": (
        "a.csv",
        table("video,frame,track_id,class,x1,y1,x2,y2", "clip.mp4,{},5,car,{},{},{},{}"),
        "clip",
        0,
    ),
    "csv-sink": ("a.csv", table(SINK, "{1},{2},{3},{4},0,0.9,5,{0}"), None, 0),
}


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("target", [None, "coco", "csv", "parquet"])
def test_each_format_gives_its_frames_and_tracks_and_converting_keeps_them(files, source, target):
    path, content, sequence, first = SOURCES[source]
    files({path: content})
    rows = deteval.read(path)
    if target:
        deteval.write(rows, converted := "out." + target.replace("coco", "json"), target)
        rows = deteval.read(converted)
    if (source, target) == ("csv-sink", "coco"):  # a list of results has only the frames' ids
        assert rows.images.ids == tuple(range(N_FRAMES))
        return
    assert places_of(rows) == [(sequence, first + at) for at in range(N_FRAMES)]
    assert rows.track.tolist() == [5] * N_FRAMES


def test_tracks_that_are_text_agree_between_parts_of_the_rows(files):
    rows = "".join(f"1,{track},car,0,0,9,9\n" for track in ("a-1", "b-1", "", "-1", "a-1"))
    files({"a.csv": "frame,track_id,class,x1,y1,x2,y2\n" + rows})
    truth = deteval.read("a.csv")
    first, second, *others = truth.track.tolist()
    assert first != second
    assert others == [-1, -1, first]
    parts = [truth.take([1]), truth.take([4, 2])]
    assert type(truth).concatenate(parts).track.tolist() == [second, first, -1]


def test_pictures_have_no_sequence_frame_or_track():
    truth = deteval.GroundTruth.from_arrays([1], ["cat"], [[0, 0, 9, 9]])
    assert (truth.images.sequence, truth.images.frame.tolist()) == ((None,), [-1])
    assert truth.track is None


def test_a_frame_without_labels_joins_its_video_and_is_saved(files):
    files({"clip/gt/gt.txt": mot(places=range(10)), "run.txt": tracked(track=8)})
    deteval.evaluate("clip/gt/gt.txt", "run.txt").save("result.deteval")
    table = deteval.load("result.deteval").matches
    assert places_of(table.detections) == [("clip", 1 + at) for at in range(N_FRAMES)]
    assert (set(table.truth.track), set(table.detections.track)) == ({5}, {8})


def test_seqinfo_gives_the_frames_without_objects_and_their_size(files):
    files({"clip/gt/gt.txt": mot(places=[3]), "clip/seqinfo.ini": SEQINFO})
    images = deteval.read("clip/gt/gt.txt").images
    assert images.frame.tolist() == list(range(1, N_FRAMES + 1))
    assert images.sizes.tolist() == [[1000, 500]] * N_FRAMES


def saved_text(ids):
    return {
        f"labels/clip_{at + 1}.txt": f"0 {(left(at) + 50) / 1000} 0.3 0.1 0.4 0.9 {track}\n"
        for at, track in enumerate(ids)
    }


TRUTHS = {
    "mot": ({"clip/gt/gt.txt": mot(), "clip/seqinfo.ini": SEQINFO}, "clip/gt/gt.txt"),
    "cvat": ({"a.xml": cvat()}, "a.xml"),
    "coco": ({"a.json": coco("frame_id", "track_id", 1)}, "a.json"),
}
DETECTIONS = {
    "stream": results,
    "list": lambda: list(results()),
    "from-0.txt": lambda: "from-0.txt",
    "from-1.txt": lambda: "from-1.txt",
}


@pytest.mark.parametrize("truth", TRUTHS)
@pytest.mark.parametrize("detections", DETECTIONS)
def test_frames_are_joined_whether_they_count_from_0_or_1(files, truth, detections):
    files(TRUTHS[truth][0] | {"from-0.txt": tracked(0), "from-1.txt": tracked(1)})
    assert deteval.evaluate(TRUTHS[truth][1], DETECTIONS[detections]()).mmap == pytest.approx(1)


@pytest.mark.parametrize("first", [0, 1])
def test_a_mapping_from_frames_to_results(files, first):
    files({"gt.txt": mot()})
    result = deteval.evaluate("gt.txt", dict(enumerate(results(), first)))
    assert result.mmap == pytest.approx(1)
    assert result.matches.detections.track.tolist() == [-1] + [7] * (N_FRAMES - 1)


@pytest.mark.parametrize("truth", ["mot", "cvat"])
@pytest.mark.parametrize("first_id", ["1", ""])
def test_ultralytics_saved_tracks_with_only_the_id_1(files, truth, first_id):
    files(TRUTHS[truth][0] | saved_text([first_id] + ["1"] * (N_FRAMES - 1)))
    result = deteval.evaluate(TRUTHS[truth][1], "labels", dt_names=["person"])
    assert result.mmap == pytest.approx(1)
    assert sorted(result.matches.detections.track) == [int(first_id or -1)] + [1] * (N_FRAMES - 1)


def test_a_list_of_images_adds_frames_to_the_video(files):
    listed = "".join(f"{frame:06d}.jpg\n" for frame in range(1, N_FRAMES + 1))
    files({"gt.txt": mot(places=range(10)), "run.txt": tracked(0), "list.txt": listed})
    result = deteval.evaluate("gt.txt", "run.txt", image_list="list.txt")
    assert result.matches.at(0.95).status.tolist() == [1] * 10 + [0] * 2


def test_a_stream_of_several_videos_counts_the_frames_of_each(files):
    files({"gt/a/gt/gt.txt": mot(places=range(5)), "gt/b/gt/gt.txt": mot()})
    stream = iter([*results("b.mp4"), *results("a.mp4", 5)])
    assert deteval.evaluate("gt", stream).mmap == pytest.approx(1)


def test_supervisions_tracker_ids(files):
    files({"gt.txt": mot()})
    frames = [
        Boxes(
            xyxy=one.boxes.xyxy,
            confidence=one.boxes.conf,
            class_id=np.array([1]),
            tracker_id=np.array([4 if at else -1]),
            data={},
        )
        for at, one in enumerate(results())
    ]
    result = deteval.evaluate("gt.txt", frames)
    assert result.mmap == pytest.approx(1)
    assert result.matches.detections.track.tolist() == [-1] + [4] * (N_FRAMES - 1)


def test_a_stream_with_too_few_frames_is_refused(files):
    files({"gt.txt": mot()})
    with pytest.raises(InputError, match=r"have 6 frames, but gt.txt labels 12"):
        deteval.evaluate("gt.txt", results(count=6))


@pytest.mark.parametrize("first", [0, 1])
def test_frames_that_may_count_from_0_or_1_are_refused_until_the_user_says(files, first):
    files({"a.xml": cvat(), "run.txt": tracked(first, places=range(2, 10))})
    with pytest.raises(InputError, match="may count from 0 or from 1"):
        deteval.evaluate("a.xml", "run.txt")
    result = deteval.evaluate("a.xml", "run.txt", dt_image_offset=first)
    assert result.matches.at(0.95).status.tolist() == [1] * 8


def test_a_tracker_that_counts_from_0_and_starts_late_is_refused(files):
    files({"gt.txt": mot(), "run.txt": tracked(0, places=range(2, N_FRAMES))})
    with pytest.raises(InputError, match="dt_image_offset=-1"):
        deteval.evaluate("gt.txt", "run.txt")
    result = deteval.evaluate("gt.txt", "run.txt", dt_image_offset=-1)
    assert result.matches.at(0.95).status.tolist() == [1] * 10


def test_a_video_without_labels_is_refused_unless_its_file_is_there(files):
    files({f"gt/{name}/gt/gt.txt": mot() for name in "ab"})
    files({f"dt/{name}.txt": tracked() for name in "abc"})
    with pytest.raises(InputError, match=r"no labels for 1 video of dt: \['c'\]"):
        deteval.evaluate("gt", "dt")
    files({"gt/c/gt/gt.txt": ""})
    status = deteval.evaluate("gt", "dt").matches.at(0.5).status.tolist()
    assert status == [1] * (2 * N_FRAMES) + [0] * N_FRAMES
