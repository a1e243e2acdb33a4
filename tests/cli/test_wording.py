"""Messages and printed text say what happened, once, and in full."""

import errno
import sys
from pathlib import Path

import pytest

import deteval
from deteval._utils.errors import Finding, emit_warnings, suggest
from deteval.cli import main

DEMO = [str(Path(__file__).parents[2] / "fixtures/demo" / name) for name in ("gt.json", "dt.json")]
TRUTH = "image,class,xmin,ymin,xmax,ymax\na,cat,0,0,9,9\n"


def test_strict_names_every_warning_with_its_code_and_keeps_the_hints():
    findings = [
        Finding("not-converted", "One."),
        Finding("size-mismatch", suggest("Pass {}.", "images")),
        Finding("image-names-differ", "Accepted."),
    ]
    with pytest.raises(deteval.InputError) as refusal:
        emit_warnings(findings, strict=True, accept="image-names-differ")
    assert str(refusal.value) == (
        "[not-converted] One. [size-mismatch] Pass images=. (2 warnings, refused as strict.)"
    )
    assert [hint.option for hint in refusal.value.hints] == ["images"]


def test_a_full_disk_names_the_output(monkeypatch, capsys):
    def write(text):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(sys.stdout, "write", write)
        assert main(["eval", *DEMO]) == 2
    assert "Cannot write to standard output: No space left" in capsys.readouterr().err


def test_a_chosen_score_is_stated_once_so_that_the_classes_fit_one_table(cli):
    lines = cli("eval", *DEMO, "--score", "0.5", "--per-class").out.splitlines()
    (header,) = (line for line in lines if line.startswith("id "))
    assert header.split()[-4:] == ["AR", "precision", "recall", "F1"]


def test_renamed_classes_are_listed_in_words(cli):
    run = cli("eval", *DEMO, "--class-map", "car=vehicle", "bus=vehicle")
    assert "on both sides: 'car' to 'vehicle', 'bus' to 'vehicle'." in run.out


def test_a_single_detection_without_a_score_has_no_equals(files, cli):
    files({"gt.csv": TRUTH, "dt.csv": TRUTH.replace("9,9", "9,8")})
    assert "has no score, so it counts as 1." in cli("eval", "gt.csv", "dt.csv").err


def test_convert_goes_by_the_extension(files, cli):
    files({"gt.csv": TRUTH})
    assert cli("convert", "gt.csv", "gt.json").out.rstrip().endswith("as coco.")
    assert "--to yolo" in cli("convert", "gt.csv", "labels").err


@pytest.mark.filterwarnings("ignore::deteval.InputWarning")
def test_the_reason_why_all_scores_are_undefined_is_printed_once():
    evaluator = deteval.Evaluator()
    evaluator.update(
        [{"boxes": [[0, 0, 9, 9]], "labels": [0], "scores": [float("nan")]}],
        [{"boxes": [[0, 0, 9, 9]], "labels": [0]}],
    )
    result = evaluator.compute()
    lines = [line for line in str(result).splitlines() if not line.startswith("warning: ")]
    assert " ".join(lines).count(result.undefined["AP"][:20]) == 1
