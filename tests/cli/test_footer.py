"""Every command says how its files were read, and gives advice that it can take."""

import json

import pytest

import deteval


@pytest.mark.parametrize("command", ["diagnose", "thresholds", "compare"])
def test_notes_and_protocol_are_given(cli, demo, tmp_path, command):
    cut = tmp_path / "cut.json"
    cut.write_text(json.dumps([r for r in json.loads(demo[1].read_text()) if r["score"] > 0.3]))
    files = [demo[0], cut, cut] if command == "compare" else [demo[0], cut]
    notes = cli("eval", demo[0], cut, "--json", "-").json["notes"]
    assert any("No score is below" in note for note in notes)
    assert cli(command, *files, "--json", "-").json["notes"] == notes
    text = cli(command, *files).out
    assert all(each in text for each in ("coco protocol, bbox", *notes))


def test_a_flag_for_one_model_points_to_a_saved_result(cli, demo, tmp_path):
    records = json.loads(demo[1].read_text())
    shifted = tmp_path / "shifted.json"
    shifted.write_text(json.dumps([r | {"category_id": r["category_id"] + 1} for r in records]))
    assert "for this file alone" in cli("compare", *demo, shifted).err
    assert "for this file alone" not in cli("compare", demo[0], shifted, shifted).err


@pytest.mark.parametrize("name", ["diagnose", "thresholds"])
def test_files_in_place_of_a_result(demo, name):
    with pytest.raises(deteval.InputError, match=r"result of deteval.evaluate\(gt, dt\)"):
        getattr(deteval, name)(demo[1])


def test_two_detections_do_not_judge_calibration():
    box = {"image_id": 1, "category_id": 1, "bbox": [0, 0, 10, 10]}
    boxes = [box, box | {"image_id": 2}]
    found = [each | {"score": 0.5 + each["image_id"] / 10} for each in boxes]
    summary = deteval.diagnose(deteval.evaluate({"annotations": boxes}, found)).summary
    assert summary[-1].endswith("precision 1.000 and recall 1.000.")


def test_an_evaluator_is_advised_no_flag():
    evaluator = deteval.Evaluator(names=["cat"])
    target = {"boxes": [[0, 0, 9, 9]], "labels": [0]}
    evaluator.update([target | {"labels": [1], "scores": [0.9]}], [target])
    with pytest.warns(deteval.InputWarning, match="counts from 0"):
        assert not any("--" in each.message for each in evaluator.compute().warnings)
