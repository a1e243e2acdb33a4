"""KITTI's rules on cases that are worked out by hand."""

import pytest

import deteval

pytestmark = pytest.mark.filterwarnings("ignore::deteval.InputWarning")


def line(name="Car", x=0, score="", left=100):
    return f"{name} 0 0 0.5 {left} 100 {left + 100} 200 1.5 2 4 {x} 1.5 20 0 {score}\n"


def frames(files, labels, results, count=80):
    files(
        {
            f"{side}/{at:06}.txt": text
            for side, text in (("gt", labels), ("dt", results))
            for at in range(count)
        }
    )


def test_the_looser_limits(files):
    frames(files, line(), line(x=1, score=0.9))  # 3 of its 4 metres overlap: an IoU of 3 / 5
    strict, loose = (
        deteval.evaluate("gt", "dt", name).metrics for name in ("kitti", "kitti-loose")
    )
    keys = [f"Car/{kind}/easy/R40" for kind in ("bbox", "bev", "3d")]
    assert ([strict[key] for key in keys], [loose[key] for key in keys]) == ([1, 0, 0], [1, 1, 1])
    in_space = deteval.evaluate("gt", "dt", iou_type="box3d", iou=0.5)
    assert in_space.matches.at(0.5).overlap == pytest.approx([0.6] * 80)


def test_few_objects_fill_few_places(files):
    frames(files, line(), line(score=0.9), count=11)
    assert deteval.evaluate("gt", "dt", "kitti").headline == ("Car/3d/moderate/R40", 10 / 40, False)


@pytest.mark.parametrize(("other", "expected"), [("Van", 1), ("Truck", 0.5)])
def test_a_van_excuses_a_car_even_where_only_cars_are_chosen(files, other, expected):
    frames(files, line() + line(other, 9, left=400), line(score=0.5) + line("car", 9, 0.9, 400))
    for chosen in ({}, {"classes": ["Car"]}):
        assert deteval.evaluate("gt", "dt", "kitti", **chosen).headline.value == expected


def test_frames_without_a_file_of_results_are_named(files, tmp_path):
    frames(files, line(), line(score=0.9))
    for at in range(0, 80, 20):
        (tmp_path / f"dt/{at:06}.txt").unlink()
    with pytest.raises(deteval.InputError) as refusal:
        deteval.evaluate("gt", "dt", "kitti")
    finding = deteval.evaluate("gt", "dt", "kitti", accept=refusal.value.code).warnings[0]
    assert (finding.code, finding.count) == ("missing-results", 4)
    listed = [path.stem for path in (tmp_path / "dt").iterdir()]
    assert deteval.evaluate("gt", "dt", "kitti", image_list=listed).headline.value == 1


def test_changed_rules_do_not_pass_in_silence(files):
    frames(files, line(), line(score=0.9))
    assert "follow its own rules" in " ".join(deteval.evaluate("gt", "dt", "kitti", iou=0.3).notes)


def test_a_class_that_the_benchmark_does_not_score_is_refused(tmp_path):
    line = "{} 0 0 0 10 10 110 110 1.5 1.6 4 0 1.5 20 0"
    for side, lines in (
        ("gt", [line.format("Van"), line.format("Car")]),
        ("dt", [line.format("Car") + " 0.9"]),
    ):
        (tmp_path / side).mkdir()
        (tmp_path / side / "000000.txt").write_text("\n".join(lines))
    with pytest.raises(deteval.InputError, match=r"none of the objects of \['Van'\]"):
        deteval.evaluate(tmp_path / "gt", tmp_path / "dt", "kitti", classes=["Van"])


def test_cars_on_vans_alone_are_not_taken_for_a_wrong_name(files):
    labels, walker = line("Van") + line("Pedestrian", 9, left=400), line("Pedestrian", 9, 0.9, 400)
    frames(files, labels, line(score=0.5) + walker)
    assert deteval.evaluate("gt", "dt", "kitti").metrics["Pedestrian/bbox/easy/R40"] == 1
