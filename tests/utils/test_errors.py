"""A hint is data, which each front end words in its own terms."""

import pickle

import pytest

import deteval
from deteval import InputError


def test_python_hears_of_keywords_and_the_shell_of_flags(fixtures, cli):
    paths = [fixtures / "cases" / "xyxy-as-xywh" / name for name in ("gt.json", "dt.json")]
    with pytest.warns(deteval.InputWarning, match='dt_box_format="xyxy"'):
        (warning,) = deteval.evaluate(*paths, accept="box-format").warnings
    assert warning.hints == (("dt_box_format", "xyxy"),)
    run = cli("eval", *paths, "--json", "-", "--accept", "box-format")
    assert "--dt-box-format xyxy" in " ".join(run.err.split())
    assert "dt_box_format=" not in run.err
    assert run.json["warnings"][0]["hints"] == [{"option": "dt_box_format", "value": "xyxy"}]
    assert deteval.evaluate(*paths, **dict(warning.hints)).warnings == ()


def test_an_error_keeps_its_code_and_hints_between_processes(fixtures):
    with pytest.raises(InputError) as caught:
        deteval.evaluate(fixtures / "formats" / "yolo_gt", fixtures / "formats" / "dt.csv")
    error = pickle.loads(pickle.dumps(caught.value))
    assert error.code == "unknown-image-size"
    assert [hint.option for hint in error.hints] == ["images", "image_sizes"]
    assert str(error) == str(caught.value)


def test_text_of_the_user_is_never_taken_for_an_option(cli, tmp_path):
    (path := tmp_path / "images={}.csv").write_text(
        "image,class,x1,y1,x2,y2\na,cat,0,0,9,images=\n"
    )
    message = "".join(cli("eval", path, path).err.split())
    assert "images={}.csv" in message
    assert "'images='" in message
