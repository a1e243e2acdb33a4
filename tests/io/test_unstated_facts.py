"""What a table holds under an unusual name, and what neither side states."""

import pytest

import deteval


def test_a_column_of_train_and_test_names_the_split(tmp_path):
    header = "image,class,xmin,ymin,xmax,ymax"
    (tmp_path / "gt.csv").write_text(f"{header},folder\na,cat,1,1,9,9,test\nb,cat,1,1,9,9,train\n")
    (tmp_path / "dt.csv").write_text(f"{header},score\na,cat,1,1,9,9,0.9\n")
    result = deteval.evaluate(tmp_path / "gt.csv", tmp_path / "dt.csv", split="test")
    assert result.mmap == pytest.approx(1)


def test_both_box_formats_are_asked_about_at_once(tmp_path, cli):
    for side, line in (("gt", "cat 10 20 60 90"), ("dt", "cat 0.9 11 21 60 90")):
        (tmp_path / side).mkdir()
        (tmp_path / side / "a.txt").write_text(line)
    words = ["eval", tmp_path / "gt", tmp_path / "dt"]
    flags = ["--gt-box-format xyxy", "--dt-box-format xyxy"]
    message = cli(*words).err
    assert all(flag in message for flag in flags)
    result = deteval.evaluate(*words[1:], gt_box_format="xyxy", dt_box_format="xyxy")
    assert result.mmap == pytest.approx(1)  # the IoU is 49 * 69 / (50 * 70)
