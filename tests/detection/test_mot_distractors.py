"""MOTChallenge's distractors. The expected values follow from its rules, as TrackEval has them."""

import pytest

import deteval

pytestmark = pytest.mark.filterwarnings("ignore::deteval.InputWarning")
PEDESTRIAN = "1,1,10,10,40,100,1,1,1\n"
ON_PEDESTRIAN = "1,-1,10,10,40,100,0.5,-1,-1,-1\n"


def other(label, flag=0, left=200):
    return f"1,2,{left},10,60,100,{flag},{label},1\n"


def detection(box="200,10,60,100", score=0.9):
    return f"1,-1,{box},{score},-1,-1,-1\n"


def test_the_reader_gives_every_row_with_its_class_and_flag(files):
    files({"gt.txt": other(3) + PEDESTRIAN + other(7) + other(1)})
    truth = deteval.read("gt.txt")
    assert truth.benchmark_class.tolist() == [3, 1, 7, 1]
    assert truth.crowd.tolist() == [True, False, True, True]


@pytest.mark.parametrize("protocol", ["coco", "voc12"])
@pytest.mark.parametrize(
    ("sequence", "label", "expected"),
    [
        *(("MOT17-02", label, 1) for label in (2, 7, 8, 12)),
        *(("MOT17-02", label, 0.5) for label in (1, 3, 6, 13)),
        ("MOT20-01", 6, 1),
    ],
)
def test_which_classes_excuse_a_detection(files, protocol, sequence, label, expected):
    files({f"{sequence}/gt/gt.txt": PEDESTRIAN + other(label)})
    files({"det.txt": ON_PEDESTRIAN + detection()})
    result = deteval.evaluate(f"{sequence}/gt/gt.txt", "det.txt", protocol)
    assert result.mmap == pytest.approx(expected)


@pytest.mark.parametrize(
    ("labels", "detections"),
    [
        pytest.param(other(7), detection("210,20,20,40"), id="inside-it"),
        pytest.param(other(7), detection() + detection("201,10,60,100"), id="a-second-box"),
        pytest.param(other(7, left=205) + other(3), detection(), id="a-car-fits-better"),
    ],
)
def test_a_distractor_excuses_only_the_box_that_is_assigned_to_it(files, labels, detections):
    files({"gt.txt": PEDESTRIAN + labels, "det.txt": ON_PEDESTRIAN + detections})
    assert deteval.evaluate("gt.txt", "det.txt").mmap == pytest.approx(0.5)


def test_cvats_export_has_no_distractors(files):
    files({"gt/gt.txt": PEDESTRIAN + other(2, flag=1), "gt/labels.txt": "cow\nsheep\n"})
    files({"run.txt": "1,1,10,10,40,100,0.5,1,-1\n1,2,200,10,60,100,0.9,2,-1\n"})
    result = deteval.evaluate("gt/gt.txt", "run.txt")
    assert (result.n_objects.tolist(), result.mmap) == ([1, 1], pytest.approx(1))


def test_a_saved_result_keeps_the_distractors_for_other_detections(files):
    files({"gt.txt": PEDESTRIAN + other(7), "a.txt": ON_PEDESTRIAN})
    files({"b.txt": ON_PEDESTRIAN + detection()})
    deteval.evaluate("gt.txt", "a.txt").save("a.deteval")
    assert deteval.load("a.deteval").n_objects.tolist() == [1]
    assert deteval.evaluate("a.deteval", "b.txt").mmap == pytest.approx(1)


def test_converting_leaves_out_cars_and_makes_regions_of_distractors(files):
    files({"gt.txt": PEDESTRIAN + other(3, left=400) + other(7)})
    with pytest.warns(deteval.InputWarning, match="1 distractor"):
        deteval.write(deteval.read("gt.txt"), "gt.json", "coco")
    truth = deteval.read("gt.json")
    assert (truth.boxes[:, 0].tolist(), truth.crowd.tolist()) == ([10, 200], [False, True])


def test_a_flag_is_cut_to_a_whole_number(files):
    files({"gt.txt": PEDESTRIAN + other(1, flag=0.9) + other(1, flag=1, left=400)})
    assert deteval.read("gt.txt", scored=False).crowd.tolist() == [False, True, False]


def test_the_evaluator_applies_the_same_rules(files):
    files({"gt.txt": PEDESTRIAN + other(7)})
    evaluator = deteval.Evaluator(truth="gt.txt")
    boxes = [[10, 10, 50, 110], [200, 10, 260, 110]]
    evaluator.update([{"image_id": 1, "boxes": boxes, "scores": [0.5, 0.9], "labels": [1, 1]}])
    assert evaluator.compute().mmap == pytest.approx(1)


@pytest.fixture
def custom_classes(files):
    """Write one object of class 1 and two of class 2, and a detection on one of each."""
    labels = PEDESTRIAN + other(2, flag=1) + "1,3,400,10,60,100,1,2,1\n"
    run = "1,1,10,10,40,100,0.5,1,-1\n1,2,200,10,60,100,0.9,2,-1\n"
    files({"gt.txt": labels, "run.txt": run, "bare.txt": ON_PEDESTRIAN + detection()})


def test_classes_that_are_not_flagged_0_are_all_scored(custom_classes):
    result = deteval.evaluate("gt.txt", "run.txt", "voc12", strict=True)
    assert (result.n_objects.tolist(), result.mmap) == ([1, 2], pytest.approx((1 + 1 / 2) / 2))
    assert "The classes [1, 2] are not MOTChallenge's" in " ".join(result.notes)
    result.save("a.deteval")
    assert deteval.load("a.deteval").mmap == pytest.approx(0.75)


def test_custom_classes_are_converted(custom_classes):
    deteval.write(deteval.read("gt.txt"), "gt.json", "coco")
    truth = deteval.read("gt.json")
    assert (truth.label.tolist(), truth.crowd.any()) == ([0, 1, 1], False)


def test_detections_without_classes_are_refused_with_the_flag_that_pools_them(custom_classes):
    with pytest.raises(deteval.InputError, match=r"bare\.txt states no classes") as caught:
        deteval.evaluate("gt.txt", "bare.txt", "voc12")
    pooled = deteval.evaluate("gt.txt", "bare.txt", "voc12", **dict(caught.value.hints))
    assert pooled.mmap == pytest.approx(2 / 3)


def test_detections_without_classes_are_of_the_chosen_class(custom_classes):
    assert deteval.evaluate("gt.txt", "bare.txt", "voc12", classes=[2]).mmap == pytest.approx(1 / 2)
    with pytest.raises(deteval.InputError, match="states no classes"):
        deteval.evaluate("gt.txt", "bare.txt", classes=[1, 2])


@pytest.mark.parametrize("label", [0, 3])
def test_a_lone_custom_class_is_that_of_detections_without_classes(files, label):
    files({"gt.txt": other(label, flag=1), "det.txt": detection()})
    assert deteval.evaluate("gt.txt", "det.txt", strict=True).mmap == pytest.approx(1)
